"""Which detections match which objects. pycocotools measures the overlaps, and does the matching.

Its own loop visits every image with every category. Here it is asked only about the detections
that overlap an object of their own category enough, since no other can match.
"""

import io
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from cutline.arrays import Bools, Floats, Indices
from cutline.data.formats.coco import Annotations, Json
from cutline.data.labels import Coded
from cutline.errors import InputError
from cutline.tally.tally import run_starts

Shape: TypeAlias = Literal["box", "mask", "keypoints"]
FIELDS: dict[Shape, str] = {"keypoints": "keypoints", "mask": "segmentation", "box": "bbox"}

# pycocotools counts an image's pixels in 32 bits.
MAX_PIXELS = 2**31
# A polygon is traced pixel by pixel, so one far beyond its image would exhaust the memory.
MAX_POLYGON_REACH = 10
N_COCO_KEYPOINTS = 17
# The share of its box that a person fills, as Ultralytics takes it where no area is given.
FILLED_SHARE = 0.53
# An image with more overlaps than this is matched by category, since the work is quadratic.
MAX_PAIRS_AT_ONCE = 64


class Pairs(NamedTuple):
    """Detections and objects of one image that overlap, by their positions in the files."""

    image: Indices
    detection: Indices
    target: Indices
    overlap: Floats

    def take(self, kept: Bools | Indices) -> "Pairs":
        image, detection, target, overlap = self
        return Pairs(image[kept], detection[kept], target[kept], overlap[kept])


def _from_pycocotools(name: str) -> ModuleType:
    try:
        return import_module(f"pycocotools.{name}")
    except ImportError:
        remedy = "Install it: pip install pycocotools"
        raise InputError(f"Matching needs pycocotools. {remedy}") from None


def _evaluator(kind: str) -> Any:
    with redirect_stdout(io.StringIO()):
        return _from_pycocotools("cocoeval").COCOeval(iouType=kind)


def box_overlaps(found: Floats, true: Floats, are_crowds: Bools) -> Floats:
    return np.asarray(_from_pycocotools("mask").iou(found, true, are_crowds.astype(np.uint8)))


@dataclass(frozen=True)
class Scene:
    """Two files' records in the truth's images. ``image`` is each detection's."""

    truth: Annotations
    found: Annotations
    image: Indices
    shape: Shape

    @cached_property
    def are_crowds(self) -> Bools:
        return self.truth.marked("iscrowd")

    @cached_property
    def are_ignored(self) -> Bools:
        """The objects that need not be found. A detection that matches one counts for nothing."""
        ignored = self.are_crowds | self.truth.marked("ignore")
        if self.shape == "keypoints":
            points = (record.get("keypoints") or () for record in self.truth.records)
            ignored |= np.array([not any(keypoints[2::3]) for keypoints in points], dtype=bool)
        return ignored

    @cached_property
    def by_image(self) -> list[tuple[int, Indices, Indices]]:
        """Each image that has both, with its detections from the surest, and its objects."""
        places = list(range(len(self.truth.images or ())))
        scores = self.found.scores
        detections = Coded(self.image, places).members()
        objects = Coded(self.truth.image_places, places).members()
        return [
            (place, found[np.argsort(-scores[found], kind="stable")], true)
            for place, found, true in zip(places, detections, objects, strict=True)
            if len(found) and len(true)
        ]

    def pairs(self, least: float) -> Pairs:
        """Those that overlap by ``least`` or more, whatever their categories; the surest first."""
        none = np.zeros(0, dtype=np.intp)
        parts = [Pairs(none, none, none, np.zeros(0))]
        for image, found, true in self.by_image:
            overlaps = self._overlaps(image, found, true)
            rows, columns = np.nonzero(overlaps >= min(least, 1 - 1e-10))
            images = np.full(len(rows), image)
            parts.append(Pairs(images, found[rows], true[columns], overlaps[rows, columns]))
        return Pairs(*map(np.concatenate, zip(*parts, strict=True)))

    def _overlaps(self, image: int, found: Indices, true: Indices) -> Floats:
        if self.shape == "box":
            boxes = self.found.boxes[found], self.truth.boxes[true]
            return box_overlaps(*boxes, self.are_crowds[true])
        if self.shape == "keypoints":
            return self._similarities(found, true)
        sides = (self.found, found), (self.truth, true)
        codes = [[self._run_lengths(file, i, image) for i in places] for file, places in sides]
        if len({tuple(code["size"]) for side in codes for code in side}) > 1:
            raise InputError(
                f"{self.found.place(found[0])} has a mask of another size than the truth's. Export "
                "the masks at the images' own sizes."
            )
        return np.asarray(_from_pycocotools("mask").iou(*codes, self.are_crowds[true].tolist()))

    def _run_lengths(self, file: Annotations, index: int, image: int) -> Json:
        """A mask, from polygons or from either form of run lengths."""
        masks = _from_pycocotools("mask")
        record = file.records[index]
        given = record.get("segmentation")
        try:
            if isinstance(given, dict):
                height, width = given["size"]
                if not isinstance(given["counts"], list):
                    return {"size": [int(height), int(width)], "counts": given["counts"] * 1}
                if sum(given["counts"]) != height * width:
                    raise ValueError("its run lengths do not add up to its size")
                return dict(masks.frPyObjects(given, height, width))
            described = (self.truth.images or ())[image]
            height, width = int(described["height"]), int(described["width"])
            if not 0 < height * width < MAX_PIXELS:
                raise ValueError(f"an image must have under {MAX_PIXELS:,} pixels")
            polygons = _polygons(record, MAX_POLYGON_REACH * max(height, width))
            return dict(masks.merge(masks.frPyObjects(polygons, height, width)))
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise InputError(
                f'{file.place(index)} has no usable "segmentation": {cause}. Correct it, or match '
                "by boxes."
            ) from None

    @cached_property
    def n_keypoints(self) -> int:
        files = self.found, self.truth
        lengths = {
            len(record.get("keypoints") or ()) for file in files for record in file.records
        } - {0}
        if len(lengths) != 1 or min(lengths) % 3:
            raise InputError(
                'All "keypoints" must have one length, with x, y and a third value for each point. '
                f"Those of {self.found.title} and {self.truth.title} have {sorted(lengths)}."
            )
        return min(lengths) // 3

    @cached_property
    def _pose_evaluator(self) -> Any:
        evaluator = _evaluator("keypoints")
        evaluator.params.maxDets = [len(self.found.records)]
        if self.n_keypoints != N_COCO_KEYPOINTS:
            evaluator.params.kpt_oks_sigmas = np.full(self.n_keypoints, 1 / self.n_keypoints)
        return evaluator

    def _similarities(self, found: Indices, true: Indices) -> Floats:
        """Object keypoint similarity, which takes the place of the IoU."""

        def points(file: Annotations, index: int) -> Floats:
            given = file.records[index].get("keypoints") or [0] * 3 * self.n_keypoints
            if (values := np.array(given)).dtype.kind not in "iuf" or not np.isfinite(values).all():
                raise InputError(f'{file.place(index)} needs finite numbers as its "keypoints".')
            return values

        def target(index: int) -> Json:
            box = self.truth.boxes[index]
            area = self.truth.records[index].get("area") or FILLED_SHARE * box[2] * box[3]
            return {"keypoints": points(self.truth, index), "bbox": box, "area": float(area)}

        evaluator = self._pose_evaluator
        evaluator._dts[0, 0] = [{"keypoints": points(self.found, i), "score": 0} for i in found]
        evaluator._gts[0, 0] = list(map(target, true))
        return np.asarray(evaluator.computeOks(0, 0))

    def matches(self, pairs: Pairs, category: Indices, least: float) -> Indices:
        """Each detection's object, or -1. ``category`` is each object's, and its pairs' too."""
        evaluator = _evaluator("bbox")
        evaluator.params.iouThrs = [least]
        matched = np.full(len(self.found.records), -1)
        crowds, ignored = self.are_crowds.tolist(), self.are_ignored.tolist()
        for detections, targets, overlaps in _blocks(pairs, category):
            row_of = {detection: place for place, detection in enumerate(dict.fromkeys(detections))}
            column_of = {target: place for place, target in enumerate(sorted(set(targets)))}
            matrix = np.zeros((len(row_of), len(column_of)))
            matrix[
                [row_of[detection] for detection in detections],
                [column_of[target] for target in targets],
            ] = overlaps
            # Detections are in order already. pycocotools takes an id of 0 for no match.
            evaluator._dts[0, 0] = [
                {"id": detection + 1, "score": 0, "area": 1} for detection in row_of
            ]
            evaluator._gts[0, 0] = [
                {"id": target + 1, "area": 1, "iscrowd": crowds[target], "ignore": ignored[target]}
                for target in column_of
            ]
            evaluator.ious[0, 0] = matrix
            matched[list(row_of)] = (
                evaluator.evaluateImg(0, 0, (0, 2), len(row_of))["dtMatches"][0] - 1
            )
        return matched


def _blocks(pairs: Pairs, category: Indices) -> Iterator[tuple[list[int], list[int], Floats]]:
    """Sets of pairs that share no detection and no object with any other."""
    if not len(pairs.image):
        return
    is_crowded = np.bincount(pairs.image)[pairs.image] > MAX_PAIRS_AT_ONCE
    keys = pairs.image * (category.max() + 1) + category[pairs.target] * is_crowded
    order = np.argsort(keys, kind="stable")
    for block in np.split(order, run_starts(keys[order])[1:]):
        yield pairs.detection[block].tolist(), pairs.target[block].tolist(), pairs.overlap[block]


def _polygons(record: Json, reach: int) -> Sequence[list[float]]:
    """An object with a box alone fills it. pycocotools would take four numbers for a box."""
    outlines = record.get("segmentation")
    if not outlines:
        x, y, width, height = record["bbox"]
        outlines = [[x, y, x + width, y, x + width, y + height, x, y + height]]
    polygons = [np.array(outline, dtype=float).ravel() for outline in outlines]
    if not all(len(polygon) % 2 == 0 and (np.abs(polygon) < reach).all() for polygon in polygons):
        raise ValueError("a polygon must have pairs of coordinates, in or near the image")
    return [polygon.tolist() for polygon in polygons if len(polygon) > 4] or [[0.0] * 6]
