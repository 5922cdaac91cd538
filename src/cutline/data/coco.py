"""COCO's annotations and results, matched by pycocotools, as the columns of `Detections`."""

import io
import json
import os
from collections import Counter
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path, PureWindowsPath
from typing import Any, TypeAlias

from cutline.data.values import Label, value_key
from cutline.errors import InputError, must_be
from cutline.messages import listed, quoted

Json: TypeAlias = dict[str, Any]
# For each detection or missed object: whether it is right, its score, its image and its category.
Match: TypeAlias = tuple[bool, float | None, int, Label | None]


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
        if not (has_ids and isinstance(result.get("score"), int | float)):
            raise InputError(
                f'Detection {place:,} needs an "image_id", a "category_id" and a number as its '
                '"score". Check that the truth and the detections are not swapped.'
            )
    return results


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
    rows += [(False, None, image, None) for image in range(len(truth["images"]))]
    columns = zip(("y_true", "y_score", "unit", "category"), zip(*rows, strict=True), strict=True)
    return {name: list(values) for name, values in columns}, tuple(names.items())


def _category_names(categories: list[Json]) -> dict[str, Label]:
    names: dict[str, Any] = {
        value_key(each["id"]): each.get("name", each["id"]) for each in categories
    }
    times = Counter(names.values())
    return {key: name if times[name] == 1 else f"{name} ({key})" for key, name in names.items()}


def _images_of(truth: Json, results: list[Json]) -> list[list[int]]:
    """Each result's image by its position, in each way of naming images that fits them all."""
    images = truth["images"]
    stems = (PureWindowsPath(image.get("file_name", "")).stem for image in images)
    spellings = [
        [value_key(image["id"]) for image in images],
        [str(int(stem)) if stem.isdecimal() else stem for stem in stems],
    ]
    given = [str(result["image_id"]) for result in results]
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
    categories = {key: place for place, key in enumerate(names)}
    places = {value_key(image["id"]): place for place, image in enumerate(truth["images"])}

    def indexed(annotations: list[Json], of_images: list[int]) -> COCO:
        """Numbered anew, since pycocotools takes an id of 0 for no match."""
        coco = COCO()
        coco.dataset = {
            "images": [image | {"id": place} for place, image in enumerate(truth["images"])],
            "categories": [{"id": place} for place in categories.values()],
            "annotations": [],
        }
        for number, (own, image) in enumerate(zip(annotations, of_images, strict=True), start=1):
            if (category := categories.get(value_key(own["category_id"]))) is None:
                raise InputError(
                    f"The category_id {quoted(own['category_id'])} is none of the truth's, which "
                    f"are {listed(names, most=5)}. Renumber them: one file may count from 0, and "
                    "the other from 1."
                )
            ids = {"id": number, "image_id": image, "category_id": category, "area": 1}
            coco.dataset["annotations"].append({"iscrowd": 0} | own | ids)
        coco.createIndex()
        return coco

    with redirect_stdout(io.StringIO()):
        objects = truth["annotations"]
        of_objects = [places[value_key(own["image_id"])] for own in objects]
        shape = "bbox" if "bbox" in results[0] else "segm"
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
