"""The files of detectors, segmenters and search engines: which they are, and what a rule keeps."""

import gzip
import json
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import compress
from pathlib import Path
from typing import Any, cast

import numpy as np

from cutline.arrays import Bools, Floats
from cutline.atomic import commit, replacing, will_build_on, will_read
from cutline.cli.files.header import is_number
from cutline.cli.flags import ObjectFlags
from cutline.cli.printing import say
from cutline.data.class_axis import of_one_class
from cutline.data.columns import DataObject
from cutline.data.detections import Detections
from cutline.data.formats.coco import annotations_in, read_json
from cutline.data.formats.files import ending_of, files_in, read_text, refuse_by_name
from cutline.data.formats.images import (
    LOSSY,
    VOLUMES,
    ImageFolder,
    is_image_file,
    key_in,
    open_volume,
    paired,
    read_image,
)
from cutline.data.formats.matching import IN_TEXT
from cutline.data.formats.overlaps import Shape
from cutline.data.formats.trec import RUN, read_run
from cutline.data.formats.yolo import CLASS_FILES, YoloFolder, is_label_file
from cutline.data.masks import MAX_CHANNELS, Masks
from cutline.data.names import match_names
from cutline.data.values import Label
from cutline.errors import InputError
from cutline.messages import counted, listed
from cutline.progress import track
from cutline.rules import BaseRule
from cutline.rules.masks import for_maps

STANDARD_OUTPUT = Path("/dev/stdout")


def holds_labels(folder: Path) -> bool:
    """Whether it is YOLO's. A folder of masks may have a stray text file, such as a licence."""
    files = list(files_in(folder)) if folder.is_dir() else []
    return sum(map(is_label_file, files)) > sum(map(is_image_file, files)) / 2


def holds_images(folder: Path) -> bool:
    return folder.is_dir() and any(map(is_image_file, files_in(folder)))


def _is_json(path: Path) -> bool:
    return ending_of(path).startswith(".json") or read_text(path)[0].lstrip()[:1] in ("{", "[")


def with_truth(file: Path, truth: Path, flags: ObjectFlags) -> DataObject:
    iou, match = 0.5 if flags.iou is None else flags.iou, cast(Shape | None, flags.match)
    if holds_labels(truth):
        return Detections.from_yolo(truth, file, iou, match=match)
    if not truth.is_dir() and _is_json(truth):
        return Detections.from_coco(truth, file, iou, match=match)
    if truth.is_dir():
        found: DataObject = _masks(ImageFolder.of(truth), ImageFolder.of(file))
    elif is_image_file(truth):
        raise InputError(
            f"{truth} is one file of masks. Give a folder, with a file for each image."
        )
    else:
        found = Detections.from_trec(truth, file)
    if flags.iou is not None or flags.match:
        raise InputError("--iou and --match are for boxes and the like. Leave them out.")
    return found


def _masks(masks: ImageFolder, maps: ImageFolder) -> Masks:
    for folder in (masks, maps):
        _announce(folder)
    return Masks(*paired(masks, maps))


def _announce(folder: ImageFolder) -> None:
    for path in filter(Path.is_symlink, folder.images.values()):
        will_read(path)
    _name_unread(folder.path, folder.unread)


def _name_unread(folder: Path, unread: Sequence[Path]) -> None:
    if unread:
        names = listed((str(path.relative_to(folder)) for path in unread), most=5)
        say(f"Did not read {counted(len(unread), 'file')} in {folder}: {names}.")


def own_format(rule: BaseRule, file: Path) -> Callable[[BaseRule, Path, Path | None], None] | None:
    """What writes the rule's decisions on detections, a run or maps. None for a table."""
    tuning = rule._record
    is_empty_folder = file.is_dir() and not any(files_in(file))
    if tuning.category_ids and (holds_labels(file) or is_empty_folder):
        return _filter_labels
    if rule._needs.has_images or holds_images(file):
        return _write_masks
    if tuning.category_ids and ending_of(file) in (".json", ".json.gz"):
        return _filter_results
    return (
        _filter_run if tuning.file_format == "trec" and file.is_file() and _is_run(file) else None
    )


def _is_run(path: Path) -> bool:
    """By its first line, which in a table is a header."""
    try:
        refuse_by_name(path)
    except InputError:
        return False
    lines = (line.split() for line in read_text(path)[0].splitlines())
    first = next((words for words in lines if words and not words[0].startswith("#")), None)
    return first is None or (len(first) == len(RUN) and is_number(first[RUN.index("score")]))


def _kept(rule: BaseRule, scores: Floats, ids: Sequence[str], names: Mapping[str, Label]) -> Bools:
    """``names`` are those of the categories' ``ids``. Any other category takes the fallback."""
    if not len(scores):
        return np.zeros(0, dtype=bool)
    if rule._needs.segments is None:
        return np.asarray(rule.predict(scores))
    if unknown := sorted(set(ids) - set(names)):
        raise InputError(
            f"The rule was tuned on no category_id {listed(unknown, most=3)}. Number the "
            "categories as they were in tuning."
        )
    return np.asarray(rule.predict(scores, by=[names[key] for key in ids]))


def _write(output: Path | None, text: str, encoding: str) -> None:
    content = text.encode(encoding)
    is_packed = output is not None and output.suffix.lower() == ".gz"
    with replacing(output or STANDARD_OUTPUT) as draft:
        draft.write_bytes(gzip.compress(content, mtime=0) if is_packed else content)
    commit()


def _filter_results(rule: BaseRule, file: Path, output: Path | None) -> None:
    if output and ending_of(output) not in (".json", ".json.gz") and output != STANDARD_OUTPUT:
        raise InputError(f"Detections are written as COCO's JSON, so end {output} in .json.")
    will_build_on(file)
    content = read_json(file)
    found = annotations_in(content, str(file))
    names = _own_names(found.categories, dict(rule._record.category_ids))
    ids = found.category_ids
    if rule._record.file_format == "yolo" and not found.categories and ids.classes:
        _require_from_zero(
            rule, ids.classes, f"{file} may count classes from 1, unlike the text files of tuning"
        )
    flags = _kept(rule, found.scores, [ids.classes[code] for code in ids.codes], names)
    kept: Any = list(compress(found.records, flags))
    whole = content | {"annotations": kept} if isinstance(content, dict) else kept
    _write(output, json.dumps(whole) + "\n", "utf-8")
    say(f"Kept {len(kept):,} of {counted(len(flags), 'detection')}.")


def _require_from_zero(rule: BaseRule, ids: Collection[str], caveat: str) -> None:
    """Else each category could take its neighbour's threshold."""
    if rule._needs.segments is not None and "0" not in ids:
        raise InputError(f"{caveat}. Tune on the format that the rule will be applied to.")


def _own_names(
    in_file: Mapping[str, Label] | None, tuned: Mapping[str, Label]
) -> Mapping[str, Label]:
    """The file's names for its ids, if the rule knows any of them, or else the rule's."""
    places = match_names(list((in_file or {}).values()), list(dict.fromkeys(tuned.values())))
    return in_file if in_file and set(places) != {None} else tuned


def _without_lines(path: Path, dropped: Collection[int]) -> tuple[str, str]:
    text, encoding = read_text(path)
    lines = enumerate(text.splitlines(keepends=True))
    return "".join(line for number, line in lines if number not in dropped), encoding


def _filter_run(rule: BaseRule, file: Path, output: Path | None) -> None:
    will_build_on(file)
    run = read_run(file)
    flags = _kept(rule, run["score"].to_numpy(), (), {})
    _write(output, *_without_lines(file, set(run["line"].to_numpy()[~flags] - 1)))
    say(f"Kept {flags.sum():,} of {counted(len(flags), 'result')}.")


def _filter_labels(rule: BaseRule, folder: Path, output: Path | None) -> None:
    with _new_folder(folder, output) as draft:
        predictions = YoloFolder.of(folder, has_scores=True)
        tuned = dict(rule._record.category_ids)
        prefix = IN_TEXT.format("")
        in_text = {key.removeprefix(prefix): tuned[key] for key in tuned if key.startswith(prefix)}
        class_names = {
            str(number): name.strip() for number, name in enumerate(predictions.names or ())
        }
        lines = [line for own_lines in predictions.lines.values() for line in own_lines]
        scores = np.array([line.score for line in lines], dtype=float)
        ids = [str(line.category) for line in lines]
        if ids and not class_names:
            _require_from_zero(
                rule,
                in_text or tuned,
                "YOLO's text counts classes from 0, unlike the JSON of tuning",
            )
        flags = _kept(rule, scores, ids, _own_names(class_names, in_text or tuned))
        are_kept = iter(flags)
        for name, path in predictions.files.items():
            dropped = {line.number for line in predictions.lines[name] if not next(are_kept)}
            text, encoding = _without_lines(path, dropped)
            _place_in(draft, folder, path).write_bytes(text.encode(encoding))
        for path in (path for path in files_in(folder) if path.name in CLASS_FILES):
            shutil.copyfile(path, _place_in(draft, folder, path))
    _name_unread(folder, predictions.unread)
    say(f"Kept {flags.sum():,} of {counted(len(flags), 'detection')}.")


@contextmanager
def _new_folder(source: Path, output: Path | None) -> Iterator[Path]:
    """A draft of the output, which appears whole or not at all."""
    if output is None or (output.exists() and (output.is_file() or any(output.iterdir()))):
        raise InputError("Give -o a new or empty folder.")
    if source.resolve() in output.resolve().parents:
        raise InputError(f"Whatever is in {source} is one of the inputs. Write elsewhere.")
    with tempfile.TemporaryDirectory(dir=output.resolve().parent, prefix=".") as scratch:
        (draft := Path(scratch, "draft")).mkdir()
        yield draft
        draft.replace(output.resolve())


def _place_in(draft: Path, folder: Path, path: Path) -> Path:
    place = draft / path.relative_to(folder)
    place.parent.mkdir(parents=True, exist_ok=True)
    return place


def _write_masks(rule: BaseRule, folder: Path, output: Path | None) -> None:
    """A mask for each map, in its format."""
    dimensions = getattr(rule, "dimensions", 3)
    rule = for_maps(rule)
    n_blank = 0
    with _new_folder(folder, output) as draft:
        is_empty = folder.is_dir() and not any(files_in(folder))
        maps = ImageFolder(folder, {}, []) if is_empty else ImageFolder.of(folder)
        _announce(maps)
        for path in track(list(maps.images.values()), "Writing masks"):
            scores = of_one_class(read_image(path, str(path)), rule._record.pos_label, str(path))
            sides = scores.squeeze().shape
            if len(sides) > dimensions and (min(sides) <= MAX_CHANNELS or len(sides) > 3):
                raise InputError(
                    f"{path} seems to have an axis for the classes, in its shape {sides}. Give one "
                    "class's channel, or a softmax."
                )
            try:
                mask = rule.predict(scores[None])[0]
            except InputError as error:
                raise InputError(f"In {path}: ", error.message) from None
            n_blank += not mask.any()
            _save_mask(mask, path, _place_in(draft, folder, path))
    say(f"Wrote {counted(len(maps.images), 'mask')}, of which {n_blank:,} are blank.")


def _save_mask(mask: Bools, source: Path, target: Path) -> None:
    """A lossy format would not keep it, so there it is a PNG."""
    from PIL import Image

    ending = ending_of(source)
    if ending == ".npy":
        with target.open("wb") as file:
            np.save(file, mask)
    elif ending == ".npz":
        # The array's name tells the order of its axes.
        with np.load(source) as arrays, target.open("wb") as file:
            named: dict[str, Any] = {key_in(arrays.files, source): mask}
            np.savez_compressed(file, **named)
    elif ending in VOLUMES:
        like = open_volume(source)
        volume = type(like)(mask.astype(np.uint8), like.affine, like.header)
        volume.set_data_dtype(np.uint8)
        volume.to_filename(target)
    else:
        pages = (mask.astype(np.uint8) * 255).reshape(-1, *mask.shape[-2:])
        first, *others = map(Image.fromarray, pages)
        more = {"save_all": True, "append_images": others} if others else {}
        first.save(target.with_suffix(".png") if ending in LOSSY else target, None, **more)
