"""From a file of objects and one of detections, to a line for each detection and each miss."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any, Literal, NamedTuple

import numpy as np

from cutline.arrays import Array, Bools, Indices
from cutline.data.cautions import Caution
from cutline.data.formats import misreading
from cutline.data.formats.coco import (
    Annotations,
    CocoFile,
    Json,
    read_results_file,
    read_truth_file,
)
from cutline.data.formats.files import FilePath
from cutline.data.formats.overlaps import FIELDS, N_COCO_KEYPOINTS, Pairs, Scene, Shape
from cutline.data.formats.yolo import NOMINAL_SIZE, Size, YoloFolder
from cutline.data.labels import Coded
from cutline.data.names import match_names, name_key
from cutline.data.values import Label
from cutline.errors import InputError, must_be, one_of
from cutline.messages import Option, counted, listed, quoted

# Among so many detections and objects, no match at all is a fault of the files.
MIN_TO_MATCH = 50
# In a rule, the keys of classes as YOLO's text files number them, where its JSON adds 1.
IN_TEXT = "class {}"
_WORDS = {"box": "boxes", "mask": "masks", "keypoints": "keypoints"}


class Source(NamedTuple):
    """What files say beyond their lines. ``images`` are the records of the truth's."""

    format: Literal["coco", "yolo", "trec"] | None = None
    unit: str = "unit"
    cautions: tuple[Caution, ...] = ()
    category_ids: tuple[tuple[str, Label], ...] = ()
    images: Sequence[Json] | None = None
    positive: str | None = None
    has_unjudged: bool = False


class Lines(NamedTuple):
    """The arguments of `Detections`, and where they came from."""

    columns: Mapping[str, Array]
    source: Source


def _is_folder(given: object) -> bool:
    return isinstance(given, str | os.PathLike) and Path(given).is_dir()


def match_coco(truth: CocoFile, found: CocoFile, iou: float, match: Shape | None) -> Lines:
    objects = read_truth_file(truth)
    if not (isinstance(found, str | os.PathLike) and _is_folder(found)):
        return _Matching(objects, read_results_file(found), iou, match).lines()
    predictions = YoloFolder.of(Path(found), has_scores=True)
    by_stem = {_stem(image): image for image in objects.images or ()}

    def size_of(name: str) -> Size:
        image = by_stem.get(_stem({"file_name": f"{name}.txt"}), {})
        if not (image.get("width") and image.get("height")):
            raise InputError(f"{objects.title} has no image {quoted(name)} with a size. Add it.")
        return image["width"], image["height"]

    results = predictions.annotations(list(predictions.files), size_of)
    return _Matching(objects, results, iou, match, is_text=True).lines()


def match_yolo(truth: FilePath, found: CocoFile, iou: float, match: Shape | None) -> Lines:
    labels = YoloFolder.of(Path(truth), has_scores=False)
    if not labels.files:
        raise InputError(f"{truth} has no text files. Give the folder of YOLO's labels.")
    images = {**labels.files, **labels.pictures}
    if not (isinstance(found, str | os.PathLike) and _is_folder(found)):
        results = read_results_file(found)
        objects = labels.annotations(list(images), labels.true_size)
        return _Matching(objects, results, iou, match, may_count_from_one=True).lines()
    predictions = YoloFolder.of(Path(found), has_scores=True).named_as(images)
    unlabelled = [name for name in predictions.files if name not in images]
    if len(unlabelled) > len(predictions.files) / 2:
        raise InputError(
            f"{truth} has no file for most of {found}'s, such as {listed(unlabelled, most=3)}. "
            "Give the labels of the same images. For one with no objects, add an empty file."
        )
    needs_sizes = predictions.values_a_keypoint and match in (None, "keypoints")
    size_of = labels.true_size if needs_sizes else lambda _: NOMINAL_SIZE
    names = [*images, *unlabelled]
    objects, results = (folder.annotations(names, size_of) for folder in (labels, predictions))
    if unlabelled:
        empty = f"{counted(len(unlabelled), 'image')} ({listed(unlabelled, most=3)})"
        note = f"As in YOLO, {empty} with no file of labels are taken to have no objects."
        objects = replace(objects, notes=[*objects.notes, note])
    return _Matching(objects, results, iou, match, is_text=True).lines()


@dataclass(frozen=True)
class _Matching:
    """``is_text`` is for YOLO's predictions. Ultralytics' JSON ``may_count_from_one``."""

    truth: Annotations
    found: Annotations
    iou: float
    match: Shape | None
    is_text: bool = False
    may_count_from_one: bool = False

    def lines(self) -> Lines:
        if not (isinstance(self.iou, int | float) and 0 < self.iou <= 1):
            raise must_be("iou", "above 0 and at most 1", self.iou)
        if not len(self.found.scores):
            raise InputError(f"There is no detection in {self.found.title}. Lower its limit.")
        scene, pairs = self._scene
        if scene.shape == "box":
            misreading.require_same_boxes(scene, are_centred=self.is_text)
        names, found, true = self._categories
        misreading.require_same_classes(scene, self._surest, found, true)
        self._require_known_categories()
        same_category = pairs.take(found[pairs.detection] == true[pairs.target])
        matched = scene.matches(same_category, true, self.iou)
        is_right = matched >= 0
        if not is_right.any() and len(found) + len(true) > MIN_TO_MATCH and not self._boxes_meet:
            raise InputError(
                "No detection matches any object. Check that both files are of the same images, "
                "and give each bbox as [x, y, width, height] in pixels."
            )
        counts = ~(np.append(scene.are_ignored, False)[matched] | self._are_unchecked(is_right))
        is_missed = ~scene.are_ignored
        is_missed[matched[is_right]] = False
        n_missed, n_images = is_missed.sum(), len(self.truth.images or ())
        # A negative with no score stands for each image, so that empty ones count.
        categories = np.r_[found[counts], true[is_missed], np.full(n_images, -1)]
        columns: dict[str, Array] = {
            "y_true": np.r_[is_right[counts], np.ones(n_missed, bool), np.zeros(n_images, bool)],
            "y_score": np.r_[self.found.scores[counts], np.full(n_missed + n_images, np.nan)],
            "unit": np.r_[scene.image[counts], self.truth.image_places[is_missed], :n_images],
            "category": np.array([*names, None], dtype=object)[categories],
        }
        notes = *self._notes(int((~counts).sum())), *self.truth.notes, *self.found.notes
        cautions = (Caution("read_as", " ".join(notes)),)
        kind: Literal["coco", "yolo"] = "yolo" if self.is_text else "coco"
        return Lines(columns, Source(kind, "image", cautions, self._ids, self.truth.images))

    def _notes(self, n_left_out: int) -> Iterator[str]:
        scene, _ = self._scene
        overlap = "a keypoint similarity (OKS)" if scene.shape == "keypoints" else "an IoU"
        yield f"Detections were matched by their {_WORDS[scene.shape]}, at {overlap} of {self.iou}."
        if scene.shape == "keypoints" and scene.n_keypoints != N_COCO_KEYPOINTS:
            yield f"Each keypoint's tolerance is 1/{scene.n_keypoints}, as in Ultralytics."
        if self._shift:
            yield "Their classes count from 1, and the labels' from 0."
        if n_left_out:
            left_out = counted(n_left_out, "detection")
            yield f"Left out {left_out} of crowds, ignored objects or unchecked categories."
        n_absent = len(self.truth.images or ()) - len(self.found.images or self.truth.images or ())
        if n_absent > 0 and not self.is_text:
            absent = counted(n_absent, "image")
            yield f"{self.found.title} lacks {absent} of the truth, whose objects count as missed."

    @cached_property
    def _shape(self) -> Shape:
        def has(file: Annotations, shape: Shape) -> bool:
            field = FIELDS[shape]
            return any(len(record.get(field) or ()) for record in file.records if field in record)

        if self.match is not None:
            one_of("match", self.match, tuple(FIELDS))
        finer: list[Shape] = ["keypoints", "mask"]
        shape = self.match or next(
            (candidate for candidate in finer if has(self.found, candidate)), "box"
        )
        for file in (self.found, self.truth) if shape != "box" else ():
            if file.records and not has(file, shape):
                fault = (
                    f"There are no {_WORDS[shape]} in {file.title} to match by. Add them, or use "
                )
                raise InputError(fault, Option("match", "box"))
        return shape

    @cached_property
    def _scene(self) -> tuple[Scene, Pairs]:
        """The scene and its pairs, under the reading of image ids that overlaps most objects.

        A number may be an id or a file name, and the wrong reading matches next to nothing.
        """
        readings = _image_readings(self.truth, self.found)
        scenes = [Scene(self.truth, self.found, reading, self._shape) for reading in readings]
        paired = ((scene, scene.pairs(self.iou)) for scene in scenes)
        return max(paired, key=lambda scene_and_pairs: len(np.unique(scene_and_pairs[1].target)))

    @property
    def _boxes_meet(self) -> bool:
        """If they do, the files belong together, however poor the masks or keypoints are."""
        scene, _ = self._scene
        if scene.shape == "box" or not (self.found.has_boxes and self.truth.has_boxes):
            return False
        return bool(len(replace(scene, shape="box").pairs(self.iou).target))

    @cached_property
    def _surest(self) -> Pairs:
        return misreading.surest_pairs(*self._scene)

    @cached_property
    def _shift(self) -> int:
        """Ultralytics' JSON counts classes from 0 or from 1, by its release."""
        if not self.may_count_from_one:
            return 0
        found, true = self.found.category_ids, self.truth.category_ids
        found_ids = [found.classes[code] for code in found.codes[self._surest.detection]]
        true_ids = [true.classes[code] for code in true.codes[self._surest.target]]
        gaps = [int(a) - int(b) for a, b in zip(found_ids, true_ids, strict=True) if a.isdecimal()]
        are_from_one = all(key.isdecimal() and int(key) for key in found.classes)
        return int(are_from_one and gaps.count(1) > gaps.count(0))

    @cached_property
    def _ids(self) -> tuple[tuple[str, Label], ...]:
        """The truth's name for each id that the detections may use."""
        true = dict(self.truth.categories or {})
        detected = self.found.categories or {}
        if self.truth.has_names and self.found.has_names:
            names = list(true.values())
            places = match_names(list(detected.values()), names)
            named = {
                key: names[at] for key, at in zip(detected, places, strict=True) if at is not None
            }
            if named:
                return tuple(named.items())
        if not self.truth.has_names:
            # Such labels list no classes, so a model may know some that they never use.
            keys = [key for key in (*self.found.category_ids.classes, *detected) if key.isdecimal()]
            true = {str(int(key) - self._shift): int(key) - self._shift for key in keys} | true
        if not self._shift:
            return tuple(true.items())
        in_text = ((IN_TEXT.format(key), name) for key, name in true.items())
        return (*((str(int(key) + 1), name) for key, name in true.items()), *in_text)

    @cached_property
    def _categories(self) -> tuple[list[Label], Indices, Indices]:
        """The category names, and each detection's and each object's position among them."""
        places: dict[Label, int] = {}

        def numbered(ids: Coded, names: Mapping[str, Label]) -> Indices:
            id_names = (names.get(key, f"unknown {key}") for key in ids.classes)
            return np.array([places.setdefault(name, len(places)) for name in id_names], int)[
                ids.codes
            ]

        true = numbered(self.truth.category_ids, self.truth.categories or {})
        found = numbered(self.found.category_ids, dict(self._ids))
        return list(places), found, true

    def _require_known_categories(self) -> None:
        true = self.truth.categories or {}
        for file, known in ((self.truth, true), (self.found, dict(self._ids))):
            if unknown := [key for key in file.category_ids.classes if key not in known]:
                name = (file.categories or {}).get(unknown[0])
                called = f", {quoted(name)}," if file.has_names and name else ""
                categories = (f"{key}: {name}" for key, name in true.items())
                raise InputError(
                    f"In {file.title}, the category_id {unknown[0]}{called} is none of the "
                    f"truth's, which are {listed(categories, most=5)}. Name or number them alike, "
                    "or remove the records of a category that the truth does not cover."
                )

    def _are_unchecked(self, is_right: Bools) -> Bools:
        """LVIS checks an image for some categories only, and not always for all their objects."""
        images = self.truth.images or ()
        if not any("neg_category_ids" in image for image in images):
            return np.zeros(len(is_right), dtype=bool)
        names, found, true = self._categories
        place = {name: place for place, name in enumerate(names)}
        of_id = {key: place.get(name) for key, name in (self.truth.categories or {}).items()}

        def cells(field: str) -> list[int]:
            listing = (
                (at, key) for at, image in enumerate(images) for key in image.get(field) or ()
            )
            placed = ((at, of_id.get(name_key(key))) for at, key in listing)
            return [at * len(names) + category for at, category in placed if category is not None]

        detected = self._scene[0].image * len(names) + found
        checked = np.r_[self.truth.image_places * len(names) + true, cells("neg_category_ids")]
        is_partial = np.isin(detected, cells("not_exhaustive_category_ids"))
        return np.asarray(~np.isin(detected, checked) | (is_partial & ~is_right))


def _file_name(image: Mapping[str, Any]) -> PureWindowsPath:
    """It parts folders at either kind of slash. LVIS has only an address."""
    return PureWindowsPath(str(image.get("file_name") or image.get("coco_url") or ""))


def _plain(key: str) -> str:
    """Ultralytics writes the stem 000123 as the number 123."""
    return str(int(key)) if key.isdecimal() else name_key(key)


def _stem(image: Mapping[str, Any]) -> str:
    return _plain(_file_name(image).stem)


def _path(image: Mapping[str, Any]) -> str:
    name = _file_name(image)
    return f"{name.parent.as_posix()}/{name.stem}"


def _places(keys: Sequence[str], known: Sequence[str]) -> Indices | None:
    """None unless each key names just one of the known images."""
    places: dict[str, int] = {}
    for place, key in enumerate(known):
        places[key] = -1 if key in places else place
    found = np.array([places.get(key, -1) for key in keys], dtype=np.intp)
    return found if (found >= 0).all() else None


def _image_readings(truth: Annotations, found: Annotations) -> list[Indices]:
    """Each detection's image by its position, in each way of naming images that fits them all."""
    images = truth.images or ()
    stems = list(map(_stem, images))
    if found.images and all(map(_stem, found.images)) and all(stems):
        used, of_record = np.unique(found.image_places, return_inverse=True)
        used_images = [found.images[place] for place in used]
        for name_of in (_path, _stem):
            if (
                places := _places(list(map(name_of, used_images)), list(map(name_of, images)))
            ) is not None:
                return [places[of_record]]
        absent = next(image for image in used_images if stems.count(_stem(image)) != 1)
        raise InputError(
            f"{found.title} has the image {quoted(_file_name(absent).name)}, which names no one "
            f"image of the truth. That has {listed((_file_name(i).name for i in images), most=3)}. "
            "Give the truth of these images, under the same names."
        )
    keys = list(map(_plain, found.image_ids.classes))
    ids = [_plain(name_key(image["id"])) for image in images]
    names = [_plain(_file_name(image).name) for image in images]
    fitting = (_places(keys, known) for known in (ids, stems, names))
    readings = {tuple(reading.tolist()): reading for reading in fitting if reading is not None}
    if not readings:
        known = {*ids, *stems, *names}
        example = next((key for key in keys if key not in known), keys[0])
        raise InputError(
            f"A detection has the image_id {quoted(example)}, which is no id or file stem of one "
            f"image in the truth. Its ids are {listed(ids, most=3)}. Give these images' truth."
        )
    return [places[found.image_ids.codes] for places in readings.values()]
