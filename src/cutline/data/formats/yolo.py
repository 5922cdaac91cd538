"""YOLO's folders: a text file for each image, with a line for each object.

A line has a class, and then a box, a polygon, or a box and keypoints, as shares of the image's
sides. A prediction ends in its confidence. Lines become COCO's records, in pixels.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from cutline.data.formats.coco import Annotations, Json
from cutline.data.formats.files import ending_of, files_in, name_in, not_read, read_text
from cutline.data.formats.images import PICTURES, picture_size
from cutline.data.values import Label
from cutline.errors import InputError
from cutline.messages import counted, listed, quoted

Size: TypeAlias = tuple[int, int]

CLASS_FILES = "classes.txt", "_darknet.labels", "obj.names"
# Stretching an image changes no overlap, so boxes and polygons need no true size.
NOMINAL_SIZE = 1024, 1024
# A polygon or a box may reach a little beyond its image, as shares of the sides.
MAX_SHARE = 2.0
BOX = 4
# How many values stand before the text in a line of another format.
_OTHER_LINES = {(0, 15): "KITTI's format", (0, 16): "KITTI's format", (8, 10): "DOTA's format"}


class Line(NamedTuple):
    """``number`` is its place in the file, from 0. An object has no ``score``."""

    number: int
    category: int
    values: list[float]
    score: float | None


@dataclass(frozen=True)
class YoloFolder:
    """``files`` and ``lines`` go by the image's name. ``unread`` are the other files."""

    folder: Path
    files: Mapping[str, Path]
    lines: Mapping[str, list[Line]]
    names: Sequence[str] | None
    unread: Sequence[Path]

    @classmethod
    def of(cls, folder: Path, *, has_scores: bool) -> Self:
        if not folder.is_dir():
            raise InputError(f"{folder} is no folder. Give that of YOLO's text files.")
        every = list(files_in(folder))
        class_files = [path for path in every if path.name in CLASS_FILES]
        texts = [path for path in every if is_label_file(path)]
        files = {name_in(folder, path): path for path in texts}
        # Ultralytics puts them in a folder "labels", beside a run's pictures.
        if all(name.startswith("labels/") for name in files):
            files = {name.removeprefix("labels/"): path for name, path in files.items()}
        names = read_text(class_files[0])[0].strip().splitlines() if class_files else None
        lines = {name: _read_lines(path, has_scores) for name, path in files.items()}
        return cls(folder, files, lines, names, sorted({*every} - {*texts, *class_files[:1]}))

    def named_as(self, images: Collection[str]) -> Self:
        """YOLO writes its predictions into one folder, whatever subfolders the images are in."""
        stems = Counter(name.rpartition("/")[2] for name in images)
        whole = {stem: name for name in images if stems[stem := name.rpartition("/")[2]] == 1}
        names = [name if name in images else whole.get(name, name) for name in self.files]
        return replace(
            self,
            files=dict(zip(names, self.files.values(), strict=True)),
            lines=dict(zip(names, self.lines.values(), strict=True)),
        )

    @cached_property
    def pictures(self) -> dict[str, Path]:
        """Those beside the labels, or where YOLO looks: in "images", in the place of "labels"."""
        parts = self.folder.absolute().parts
        folders = [self.folder, self.folder / "images"]
        if "labels" in parts:
            last = len(parts) - 1 - parts[::-1].index("labels")
            folders.append(Path(*parts[:last], "images", *parts[last + 1 :]))
        for folder in filter(Path.is_dir, reversed(folders)):
            paths = (path for path in files_in(folder) if ending_of(path) in PICTURES)
            pictures = {name_in(folder, path): path for path in paths}
            if pictures.keys() & self.files.keys():
                return pictures
        return {}

    @cached_property
    def values_a_keypoint(self) -> Literal[0, 2, 3]:
        """0 if it holds no poses. All poses have one length, and their keypoints lie by the box."""
        rows = [line.values for lines in self.lines.values() for line in lines]
        if len({len(row) for row in rows}) != 1 or (extra := len(rows[0]) - BOX) < 2:
            return 0
        scores = [line.score for lines in self.lines.values() for line in lines]
        # Without a confidence, a turned box would lose its last value to one, and look like a pose.
        if extra == 3 and scores[0] is not None and _are_polygons(np.c_[rows, np.array(scores)]):
            return 0
        # A prediction has a confidence in the place of a keypoint's visibility.
        are_flags = all(flag in (0, 1, 2) for row in rows for flag in row[BOX + 2 :: 3])
        is_scored = scores[0] is not None
        if extra % 3 == 0 and (are_flags or extra % 2 or (is_scored and _by_the_box(rows, 3))):
            return 3
        return 2 if extra % 2 == 0 and _by_the_box(rows, 2) and not _are_polygons(rows) else 0

    def annotations(self, images: Sequence[str], size_of: Callable[[str], Size]) -> Annotations:
        """The labels as COCO records. ``images`` must include every image with a label file."""
        sizes = {name: size_of(name) for name in images}
        records = [
            self._record(name, line, sizes[name])
            for name, lines in self.lines.items()
            for line in lines
        ]
        described = [
            {"id": name, "file_name": f"{name}.txt", "width": width, "height": height}
            for name, (width, height) in sizes.items()
        ]
        categories: dict[str, Label] = {
            str(n): n for n in {record["category_id"] for record in records}
        }
        categories |= {str(n): name.strip() for n, name in enumerate(self.names or ())}
        others = [path.name for path in self.unread if path not in self.pictures.values()]
        unread = f"Did not read {counted(len(others), 'file')} in {self.folder}: "
        notes = [f"{unread}{listed(others, most=3)}."] if others else []
        return Annotations(
            str(self.folder), records, described, categories, bool(self.names), notes
        )

    def _record(self, image: str, line: Line, size: Size) -> Json:
        width, height = size
        record: Json = {"image_id": image, "category_id": line.category, "score": line.score}
        step = self.values_a_keypoint
        if len(line.values) == BOX or step:
            x, y, w, h = line.values[:BOX]
            record["bbox"] = [(x - w / 2) * width, (y - h / 2) * height, w * width, h * height]
        elif len(line.values) % 2 == 0:
            xs, ys = [x * width for x in line.values[::2]], [y * height for y in line.values[1::2]]
            record["bbox"] = [min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)]
            record["segmentation"] = [
                [coordinate for pair in zip(xs, ys, strict=True) for coordinate in pair]
            ]
        else:
            raise _wrong_length(self.files[image], line.number, line.score is not None)
        if step:
            record["keypoints"] = []
            for start in range(BOX, len(line.values), step):
                x, y, *shown = line.values[start : start + step]
                is_visible = shown[0] if shown else 2 * (x > 0 or y > 0)
                record["keypoints"] += [x * width, y * height, is_visible]
        return record

    def true_size(self, name: str) -> Size:
        if name not in self.pictures:
            raise InputError(
                f"YOLO's labels are shares of each image's size, and {self.folder} has no image "
                f'for {quoted(name)}. Put the images in a folder "images" beside "labels". Or '
                "for boxes and masks, give the predictions as text: save_txt=True save_conf=True."
            )
        return picture_size(self.pictures[name])


def is_label_file(path: Path) -> bool:
    return ending_of(path) == ".txt" and path.name not in CLASS_FILES


def _by_the_box(rows: Sequence[list[float]], step: int) -> bool:
    """Whether most points lie in the box that the first four values would be, or are unlabelled."""
    inside = [
        (abs(x - row[0]) <= row[2] * 0.6 and abs(y - row[1]) <= row[3] * 0.6) or x == y == 0
        for row in rows
        for x, y in zip(row[BOX::step], row[BOX + 1 :: step], strict=True)
    ]
    return sum(inside) > 0.9 * len(inside)


def _are_polygons(rows: ArrayLike) -> bool:
    """Whether the second pair of values lies by the other points, as no width and height would."""
    points = np.reshape(rows, (len(np.asarray(rows)), -1, 2))
    others = np.delete(points, 1, axis=1)
    reach = 1.5 * np.ptp(others, axis=1).max(axis=1)
    return bool(np.mean(np.abs(points[:, 1] - points[:, 0]).max(axis=1) <= reach) > 0.95)


def _read_lines(path: Path, has_scores: bool) -> list[Line]:
    lines = []
    for number, text in enumerate(read_text(path)[0].splitlines()):
        if not (words := text.split()):
            continue
        try:
            category, *values = map(float, words)
        except ValueError:
            raise _with_text(path, number, words) from None
        # A tracker adds each object's number after the confidence.
        if has_scores and len(values) == BOX + 2 and values[-1].is_integer() and values[-1] >= 1:
            values.pop()
        score = values.pop() if has_scores and values else None
        if len(values) < BOX or len(values) == BOX + 1:
            raise _wrong_length(path, number, has_scores)
        is_class = category.is_integer() and category >= 0
        if not (is_class and math.isfinite(sum(values, score or 0)) and max(values) <= MAX_SHARE):
            raise InputError(
                f"Line {number + 1:,} of {path} is {quoted(text)}. YOLO's has a class from 0, and "
                "then shares of the image's sides, from 0 to 1. Divide pixels by the sides."
            )
        lines.append(Line(number, int(category), values, score))
    return lines


def _wrong_length(path: Path, number: int, has_scores: bool) -> InputError:
    place = f"Line {number + 1:,} of {path} is no class with a box, a polygon or a pose"
    swapped = "and that the truth and the predictions are not swapped"
    if has_scores:
        return InputError(f"{place}, and a confidence. Check for save_conf=True, {swapped}.")
    return InputError(f"{place}. Check that it is whole, {swapped}.")


def _with_text(path: Path, number: int, words: list[str]) -> InputError:
    places = (place for place, word in enumerate(words) if word[0].isalpha())
    first = next(places, -1)
    if kind := _OTHER_LINES.get((first, len(words))):
        return not_read(path, kind)
    return InputError(
        f"Line {number + 1:,} of {path} is {quoted(' '.join(words))}, where YOLO's has only "
        "numbers, with points for decimals and spaces between. Correct it, or if the file holds "
        "no labels, move it out."
    )
