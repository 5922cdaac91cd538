"""COCO's files and folders of masks: reading them, and writing what a rule keeps of them."""

import json
import tempfile
from pathlib import Path

import numpy as np

from cutline.atomic import commit, will_read, write_text
from cutline.cli.printing import say
from cutline.data.columns import DataObject
from cutline.data.detections import Detections, read_results
from cutline.data.masks import Masks, read_image
from cutline.data.names import name_key
from cutline.errors import InputError
from cutline.messages import counted, listed, quoted
from cutline.progress import track
from cutline.rules import BaseRule
from cutline.rules.masks import for_maps


def images_in(folder: Path) -> dict[str, Path]:
    """The PNG and NPY files of a folder, by their names without the ending."""
    images: dict[str, Path] = {}
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        is_image = path.suffix.lower() in (".png", ".npy") and not path.name.startswith(".")
        if is_image and images.setdefault(path.stem, path) != path:
            raise InputError(f"{folder} has two images named {quoted(path.stem)}. Remove one.")
    return images


def with_truth(file: Path, truth: Path, iou: float | None) -> DataObject:
    for path in (file, truth):
        will_read(path)
    if not (file.is_dir() or truth.is_dir()):
        return Detections.from_coco(truth, file, 0.5 if iou is None else iou)
    if iou is not None:
        raise InputError("--iou is for matching detections, and not for masks. Leave it out.")
    maps, masks = images_in(file), images_in(truth)
    if not (maps and masks):
        raise InputError(f"{truth if maps else file} is no folder of PNG or NPY files. Give two.")
    for folder, lacking in ((truth, maps.keys() - masks), (file, masks.keys() - maps)):
        if lacking:
            raise InputError(
                f"{folder} has no image named {listed(sorted(lacking), most=3)}. Give each map a "
                "mask with the same name."
            )
    return Masks([masks[name] for name in maps], list(maps.values()))


def filter_detections(rule: BaseRule, file: Path, output: Path | None) -> None:
    """Write COCO's results again, with only those that the rule keeps."""
    will_read(file)
    if output and output.suffix.lower() != ".json":
        raise InputError(f"Detections are written as COCO's JSON, so end {output} in .json.")
    results = read_results(file)
    names = dict(rule._record.category_ids)
    ids = [name_key(each["category_id"]) for each in results]
    if unknown := sorted(set(ids) - set(names)):
        raise InputError(
            f"The rule was tuned on no category_id {listed(unknown, most=3)}. Number the "
            "categories as the truth did."
        )
    by = None if rule._needs.segments is None else [names[each] for each in ids]
    flags = rule.predict([each["score"] for each in results], by=by)
    kept = [each for each, is_kept in zip(results, flags, strict=True) if is_kept]
    write_text(output or "/dev/stdout", json.dumps(kept) + "\n")
    commit()
    say(f"Kept {len(kept):,} of {counted(len(results), 'detection')}.")


def write_masks(rule: BaseRule, folder: Path, output: Path | None) -> None:
    """A mask for each map, in its format. The folder appears whole, or not at all."""
    from PIL import Image

    if output is None or (output.exists() and (output.is_file() or any(output.iterdir()))):
        raise InputError("Give -o a new or empty folder for the masks.")
    if folder.resolve() in output.resolve().parents:
        raise InputError(
            f"Whatever is in {folder} is one of the inputs. Write the masks elsewhere."
        )
    if not (maps := images_in(folder)):
        raise InputError(f"The rule is for maps, and {folder} is no folder of PNG or NPY files.")
    rule = for_maps(rule)
    blank = 0
    with tempfile.TemporaryDirectory(dir=output.resolve().parent, prefix=".") as scratch:
        (draft := Path(scratch, "masks")).mkdir()
        for path in track(list(maps.values()), "Writing masks"):
            try:
                mask = rule.predict(read_image(path, str(path))[None])[0]
            except InputError as error:
                raise InputError(f"In {path}: ", error.message) from None
            blank += not mask.any()
            if path.suffix.lower() == ".npy":
                np.save(draft / f"{path.stem}.npy", mask)
            else:
                Image.fromarray(mask.astype(np.uint8) * 255).save(draft / path.name)
        draft.replace(output.resolve())
    say(f"Wrote {counted(len(maps), 'mask')}, of which {blank:,} are blank.")
