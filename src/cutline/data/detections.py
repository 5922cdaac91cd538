"""Things that a system found, or failed to find: from a table, or from COCO's files."""

import io
import json
import math
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from pathlib import Path, PureWindowsPath
from typing import Any, Self, TypeAlias, cast

import numpy as np

from cutline.data.binary import read_truth
from cutline.data.cautions import require_same_order
from cutline.data.checked import Origin, keep, read_keys, require_rows
from cutline.data.columns import DataObject, in_memory, take_vector
from cutline.data.labels import Coded, with_usual_spellings
from cutline.data.names import name_key
from cutline.data.numbers import as_numbers, score_scale
from cutline.data.units import UnitData, UnitEntries
from cutline.data.values import Label
from cutline.errors import InputError, must_be
from cutline.messages import Option, listed, quoted
from cutline.options import Options

Json: TypeAlias = dict[str, Any]
# For each detection or missed object: whether it is right, its score, its image and its category.
Match: TypeAlias = tuple[bool, float | None, int, Label | None]

# Among so many detections and objects, no match at all is a fault of the files.
MIN_TO_MATCH = 50


@dataclass(frozen=True, eq=False, repr=False)
class Detections(DataObject):
    """Found things, in the place of labels and scores. There are no true negatives.

    Parameters
    ----------
    y_true : array-like or str
        For each detection, whether it is right; and a positive for each thing that was missed.
    y_score : array-like or str
        Its confidence, or a missing value for a thing that was missed. A negative with no score
        counts for nothing, but stands for a unit that has nothing in it.
    unit : array-like or str, optional
        The image, document or query of each. Units are resampled whole, and ``_samples`` measures
        are means over them.
    category : array-like or str, optional
        The class of each, for ``_macro`` measures.
    data : data frame or dict, optional
        Where named columns are.

    Examples
    --------
    >>> found = cutline.Detections([1, 0, 1, 1], [0.9, 0.6, 0.7, None], unit=["a", "a", "b", "b"])
    >>> rule = cutline.tune(found)
    >>> rule.threshold, rule.counts.fn
    (0.65, 1)
    """

    y_true: Any
    y_score: Any
    _: KW_ONLY
    unit: Any = None
    category: Any = None
    data: Any = None

    # From COCO's files: the name of each category's id, and the record of each image.
    _category_ids = None
    _images = None

    @classmethod
    def from_coco(
        cls,
        truth: str | os.PathLike[str] | Mapping[str, Any],
        detections: str | os.PathLike[str] | Sequence[Mapping[str, Any]],
        iou: float = 0.5,
    ) -> Self:
        """Match detections to objects with pycocotools, which the ``coco`` extra installs.

        Parameters
        ----------
        truth, detections : path, or the parsed JSON
            COCO's annotations, and its results. Images may be named by their files' stems.
        iou : float
            The overlap from which a detection can match an object.

        Returns
        -------
        Detections
            With images as units, and categories by name. Detections in crowd regions are left out.
            For it, ``by`` and ``groups`` name a field of the truth's images, or have a value for
            each image in their order.
        """
        truth = read_json(truth)
        columns, category_ids = matched(truth, detections, iou)
        found = cls(**columns)
        object.__setattr__(found, "_category_ids", category_ids)
        object.__setattr__(found, "_images", cast(Json, truth)["images"])
        return found


def read_detections(found: Detections, options: Options, known: Iterable[str] = ()) -> UnitData:
    """``known`` are the categories of a rule that is to be judged."""
    given = {name: vars(found)[name] for name in ("y_true", "y_score", "unit", "category")}
    given |= {name: _of_each_line(found, name, options) for name in ("by", "groups")}
    given = {name: own for name, own in given.items() if own is not None}
    table = options.data if found.data is None else found.data
    require_same_order(given | {"data": table})
    table = in_memory(table, given.values())
    columns = {name: take_vector(source, name, table) for name, source in given.items()}
    require_rows(*columns.values())
    labels, scores = columns["y_true"], as_numbers(columns["y_score"])
    truth, _, positive, kept = read_truth(labels, [], options)
    scores = keep(scores, kept)
    is_scored = ~np.isnan(scores.values)
    if not is_scored.any():
        raise InputError(f"{scores.title} has no score at all. Give those of the detections.")
    scale = score_scale(keep(scores, is_scored))
    descending = options.direction == "higher"
    levels, rising = np.unique(scores.values[is_scored].astype(float), return_inverse=True)
    bins = np.full(len(truth), len(levels))
    bins[is_scored] = len(levels) - 1 - rising if descending else rising
    levels = levels[::-1] if descending else levels

    units = read_keys(columns.get("unit"), kept)
    counts = is_scored | truth
    # With no units, each detection and each missed thing is its own.
    unit = np.cumsum(counts) - 1 if units is None else units.codes
    category = np.zeros(len(truth), dtype=np.intp)
    names: list[Label] = []
    if "category" in columns:
        categories = read_keys(keep(columns["category"], kept), counts)
        assert categories is not None
        # Categories that have ids of their own are apart, however they are spelt.
        by_id: Iterable[Label] = dict(found._category_ids or ()).values()
        categories = with_usual_spellings(categories, [*known, *by_id])
        category[counts], names = categories.codes, categories.classes
    order = np.flatnonzero(counts)[np.argsort((unit * (len(levels) + 1) + bins)[counts])]
    right = truth.astype(np.float64)
    entries = UnitEntries(unit, bins, category, 1 - right, right, 0 * right).take(order)
    origin = Origin(
        rows=int(unit.max()) + 1,
        dropped=0 if kept is None else int((~kept).sum()),
        pos_label=positive,
        label_column=labels.name,
        score_column=scores.name,
        by_column=columns["category"].name if names else None,
        clustered=units is not None or "groups" in columns,
        unit="row" if units is None else "image" if found._category_ids else "unit",
        category_ids=found._category_ids or (),
    )
    data = UnitData(
        scale=scale,
        origin=origin,
        names=tuple(names),
        entries=entries,
        low=levels,
        high=levels,
        descending=descending,
    )

    def of_each_unit(name: str) -> Coded | None:
        if (keys := read_keys(columns.get(name), kept)) is None:
            return None
        lines = counts if units is None else slice(None)
        of_unit = np.zeros(origin.rows, dtype=np.intp)
        of_unit[unit[lines]] = keys.codes[lines]
        if (of_unit[unit[lines]] != keys.codes[lines]).any():
            remedy = " parts some unit. Give all of a unit's rows one group."
            raise InputError(Option(name), remedy)
        return Coded(of_unit, keys.classes)

    return replace(data, segments=of_each_unit("by"), clusters=of_each_unit("groups"))


def _of_each_line(found: Detections, option: str, options: Options) -> Any:
    """The lines that COCO's files make are not the user's, so there a group is given by image."""
    given, images = getattr(options, option), found._images
    if given is None or images is None:
        return given
    if isinstance(given, str):
        if lacking := [image["id"] for image in images if image.get(given) is None]:
            fields = listed(images[0])
            fault = f" names a field of the truth's images, such as {fields}. "
            raise InputError(Option(option), fault, f"{listed(lacking)} have no {quoted(given)}.")
        given = [image[given] for image in images]
    values = take_vector(given, option).values
    if len(values) == len(images):
        return values[found.unit]
    if len(values) != len(found.unit):
        raise InputError(Option(option), f" needs a value for each of the {len(images):,} images.")
    return values


def read_json(given: Any) -> Any:
    if not isinstance(given, str | os.PathLike):
        return given
    try:
        return json.loads(Path(given).read_bytes())
    except ValueError as error:
        raise InputError(f"{given} is no JSON file: {error}. Give COCO's format.") from None


def read_results(given: Any) -> list[Json]:
    """Detections, each with a score."""
    results = read_json(given)
    results = results.get("annotations") if isinstance(results, Mapping) else results
    if not isinstance(results, list) or not results:
        raise InputError("The detections must be COCO's results: a list with at least one.")
    for place, result in enumerate(results, start=1):
        has_ids = isinstance(result, Mapping) and {"image_id", "category_id"} <= set(result)
        if not (has_ids and _is_finite(result.get("score"))):
            raise InputError(
                f'Detection {place:,} needs an "image_id", a "category_id" and a number as its '
                '"score". Check that the truth and the detections are not swapped.'
            )
    return results


def _is_finite(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def matched(
    truth: Any, detections: Any, iou: float
) -> tuple[dict[str, Any], tuple[tuple[str, Label], ...]]:
    """The columns, and the name of each category's id."""
    if not (isinstance(iou, int | float) and 0 < iou <= 1):
        raise must_be("iou", "above 0 and at most 1", iou)
    truth, results = read_json(truth), read_results(detections)
    try:
        names = _category_names(truth["categories"])
        # Both ids and stems may be numbers. The wrong reading would match next to nothing.
        readings = [_matches(truth, results, own, names, iou) for own in _images_of(truth, results)]
    except (KeyError, TypeError, IndexError) as error:
        raise InputError(
            f"The files are not in COCO's format ({error!r}). The truth needs images, annotations "
            "and categories, and each annotation and detection a bbox or a segmentation."
        ) from None
    rows = max(
        readings, key=lambda own: sum(right and score is not None for right, score, *_ in own)
    )
    if len(rows) > MIN_TO_MATCH and not any(
        right and score is not None for right, score, *_ in rows
    ):
        raise InputError(
            "No detection matches any object. Give each bbox as [x, y, width, height] in pixels, "
            "and the categories as the truth numbers them."
        )
    rows += [(False, None, image, None) for image in range(len(truth["images"]))]
    columns = zip(("y_true", "y_score", "unit", "category"), zip(*rows, strict=True), strict=True)
    return {name: list(values) for name, values in columns}, tuple(names.items())


def _category_names(categories: list[Json]) -> dict[str, Label]:
    names: dict[str, Any] = {
        name_key(each["id"]): each.get("name") or each["id"] for each in categories
    }
    times = Counter(names.values())
    return {key: name if times[name] == 1 else f"{name} ({key})" for key, name in names.items()}


def _images_of(truth: Json, results: list[Json]) -> list[list[int]]:
    """Each result's image by its position, in each way of naming images that fits them all."""
    images = truth["images"]
    stems = (PureWindowsPath(image.get("file_name", "")).stem for image in images)
    spellings = [
        [name_key(image["id"]) for image in images],
        [str(int(stem)) if stem.isdecimal() else stem for stem in stems],
    ]
    given = [name_key(result["image_id"]) for result in results]
    keys = {own: str(int(own)) if own.isdecimal() else own for own in set(given)}
    readings = []
    for spelling in spellings:
        places = {key: place for place, key in enumerate(spelling)}
        if len(places) == len(images) and places.keys() >= set(keys.values()):
            readings.append([places[keys[own]] for own in given])
    if not readings:
        known = {*spellings[0], *spellings[1]}
        example = next((own for own in given if keys[own] not in known), given[0])
        raise InputError(
            f"A detection has the image_id {quoted(example)}, which is no id or file stem in the "
            f"truth. Its ids are {listed(spellings[0], most=3)}. Give the truth of these images."
        )
    return readings[:1] if readings[0] == readings[-1] else readings


def _require_shape(annotation: Json, shape: str) -> None:
    """pycocotools would take a box of NaN for a miss, and the text "0" for a crowd."""
    box = annotation["bbox"] if shape == "bbox" else (0, 0, 0, 0)
    is_crowd = annotation.get("iscrowd", 0)
    if not (all(map(_is_finite, box)) and len(box) == 4 and is_crowd in (0, 1)):
        raise InputError(
            f"In image {quoted(annotation['image_id'])}, an object has the bbox {list(box)} and "
            f"iscrowd {is_crowd!r}. Give four finite numbers, and 0 or 1, with no quotes."
        )


def _matches(
    truth: Json, results: list[Json], images: list[int], names: dict[str, Label], iou: float
) -> list[Match]:
    try:
        from pycocotools.coco import COCO
        from pycocotools.cocoeval import COCOeval
    except ImportError:
        raise InputError(
            "Matching needs pycocotools. Install it: pip install pycocotools"
        ) from None
    shape = "bbox" if "bbox" in results[0] else "segm"
    categories = {key: place for place, key in enumerate(names)}
    places = {name_key(image["id"]): place for place, image in enumerate(truth["images"])}

    def indexed(annotations: list[Json], of_images: list[int]) -> COCO:
        """Numbered anew, since pycocotools takes an id of 0 for no match."""
        coco = COCO()
        coco.dataset = {
            "images": [image | {"id": place} for place, image in enumerate(truth["images"])],
            "categories": [{"id": place} for place in categories.values()],
            "annotations": [],
        }
        for number, (own, image) in enumerate(zip(annotations, of_images, strict=True), start=1):
            if (category := categories.get(name_key(own["category_id"]))) is None:
                raise InputError(
                    f"The category_id {quoted(own['category_id'])} is none of the truth's, which "
                    f"are {listed(names, most=5)}. Renumber them: one file may count from 0, and "
                    "the other from 1."
                )
            _require_shape(own, shape)
            ids = {"id": number, "image_id": image, "category_id": category, "area": 1}
            coco.dataset["annotations"].append({"iscrowd": 0} | own | ids)
        coco.createIndex()
        return coco

    with redirect_stdout(io.StringIO()):
        objects = truth["annotations"]
        of_objects = [places[name_key(own["image_id"])] for own in objects]
        matching = COCOeval(indexed(objects, of_objects), indexed(results, images), shape)
        matching.params.iouThrs = [iou]
        matching.params.maxDets = [len(results)]
        matching.params.areaRng = [[0, 2]]
        matching.evaluate()
    rows: list[Match] = []
    labels = list(names.values())
    for own in filter(None, matching.evalImgs):
        where = int(own["image_id"]), labels[own["category_id"]]
        found = zip(own["dtMatches"][0], own["dtScores"], own["dtIgnore"][0], strict=True)
        rows += [(bool(match), score, *where) for match, score, in_crowd in found if not in_crowd]
        wanted = zip(own["gtMatches"][0], own["gtIgnore"], strict=True)
        rows += [(True, None, *where) for match, is_crowd in wanted if not (match or is_crowd)]
    return rows
