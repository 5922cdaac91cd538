"""COCO's files: the truth's annotations, and a model's results."""

import json
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from numbers import Real
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from cutline.arrays import Bools, Floats, Indices
from cutline.data.formats.files import FilePath, not_read, read_text, refuse_by_name
from cutline.data.labels import Coded
from cutline.data.names import name_key
from cutline.data.values import Label
from cutline.errors import InputError
from cutline.messages import listed, quoted

Json: TypeAlias = dict[str, Any]
CocoFile: TypeAlias = FilePath | Mapping[str, Any] | Sequence[Mapping[str, Any]]

# Keys by which other tools' JSON is known, in the file's object or in its first record.
_OTHER_JSON = {
    ("shapes", "imagePath"): "LabelMe's JSON",
    ("segments_info",): "COCO's panoptic format",
    ("box", "confidence"): "what Ultralytics' to_json writes, with no images",
    ("data", "annotations", "id"): "Label Studio's JSON",
    ("predictions", "image"): "the JSON of Roboflow's hosted models",
    ("_via_img_metadata",): "VIA's JSON",
    ("imgHeight", "objects"): "Cityscapes' JSON",
    ("name", "labels"): "BDD100K's JSON",
    ("rbox", "poly"): "Ultralytics' JSON of turned boxes",
    ("caption",): "COCO's format for captions",
}
_SWAPPED = "Check that the truth and the detections are not swapped."


@dataclass(frozen=True)
class Annotations:
    """Objects or detections, as COCO's records. A bare list of results has no ``images``.

    ``categories`` has each one's name by the key of its id, if the file lists them. ``notes`` say
    how a file of another format was taken.
    """

    title: str
    records: Sequence[Json]
    images: Sequence[Json] | None = None
    categories: Mapping[str, Label] | None = None
    has_names: bool = True
    notes: Sequence[str] = field(default=())

    def coded(self, name: str) -> Coded:
        """A field that holds an id. The classes are its keys, in the order of the file."""
        places: dict[Any, int] = {}
        try:
            codes = [places.setdefault(record[name], len(places)) for record in self.records]
        except (KeyError, TypeError):
            lacking = self._first(lambda record: not isinstance(record.get(name), Real | str))
            raise InputError(f'{lacking} needs a number or a name as its "{name}".') from None
        return Coded(np.array(codes, dtype=np.intp), list(map(name_key, places)))

    @cached_property
    def image_ids(self) -> Coded:
        return self.coded("image_id")

    @cached_property
    def category_ids(self) -> Coded:
        return self.coded("category_id")

    @cached_property
    def scores(self) -> Floats:
        scores = _finite([record.get("score") for record in self.records])
        if scores is None:
            lacking = self._first(lambda record: _finite([record.get("score")]) is None)
            raise InputError(f'{lacking} needs a number as its "score". {_SWAPPED}')
        return scores

    @cached_property
    def has_boxes(self) -> bool:
        return all("bbox" in record for record in self.records)

    @cached_property
    def boxes(self) -> Floats:
        """With shape (records, 4). pycocotools would take a box of NaN for a miss."""

        def numbers_of(records: Sequence[Json]) -> Floats | None:
            try:
                boxes = list(map(itemgetter("bbox"), records))
                are_fours = set(map(len, boxes)) <= {4}
            except (KeyError, TypeError):
                return None
            return _finite(list(chain.from_iterable(boxes))) if are_fours else None

        if (boxes := numbers_of(self.records)) is None:
            wrong = self._first(lambda record: numbers_of([record]) is None)
            raise InputError(f'{wrong} needs four finite numbers as its "bbox", with no quotes.')
        return boxes.reshape(-1, 4)

    def marked(self, name: str) -> Bools:
        """A field of 0 or 1. pycocotools would take the text "0" for true."""
        marks = [record.get(name) or 0 for record in self.records]
        if any(mark not in (0, 1) for mark in marks):
            wrong = self._first(lambda record: (record.get(name) or 0) not in (0, 1))
            raise InputError(f'{wrong} needs 0 or 1 as its "{name}", with no quotes.')
        return np.array(marks, dtype=bool)

    def place(self, index: int) -> str:
        image = quoted(self.records[index].get("image_id"))
        return f"Record {index + 1:,} of {self.title}, for image {image},"

    def _first(self, is_wrong: Callable[[Json], bool]) -> str:
        return self.place(next(i for i, record in enumerate(self.records) if is_wrong(record)))

    @cached_property
    def image_places(self) -> Indices:
        """Each record's image, as a position among the file's own."""
        places = {name_key(image["id"]): place for place, image in enumerate(self.images or ())}
        ids = self.image_ids
        if absent := [key for key in ids.classes if key not in places]:
            raise InputError(
                f"{self.title} has annotations of the image_id {listed(absent, most=3)}, which its "
                '"images" lack. Add those images, or remove their annotations.'
            )
        return np.array([places[key] for key in ids.classes], dtype=np.intp)[ids.codes]


def _finite(values: list[Any]) -> Floats | None:
    """NumPy would read text as a number."""
    if not all(issubclass(kind, Real) for kind in set(map(type, values))):
        return None
    try:
        numbers = np.array(values, dtype=float)
    except OverflowError:
        return None
    return numbers if np.isfinite(numbers).all() else None


def read_json(given: CocoFile) -> Any:
    if not isinstance(given, str | os.PathLike):
        return given
    text, _ = read_text(Path(given))
    try:
        return json.loads(text)
    except RecursionError:
        raise InputError(f"{given} is nested too deeply for COCO's format. Check it.") from None
    except ValueError as error:
        refuse_by_name(Path(given))
        remedy = "If it is cut short or damaged, export it again."
        raise InputError(f"{given} is no JSON file: {error}. {remedy}") from None


def title_of(given: CocoFile, role: str) -> str:
    return str(given) if isinstance(given, str | os.PathLike) else role


def read_truth_file(given: CocoFile) -> Annotations:
    title = title_of(given, "the truth")
    truth = annotations_in(read_json(given), title)
    if not truth.images or truth.categories is None:
        raise InputError(f'COCO\'s truth has "images" and "categories", unlike {title}. {_SWAPPED}')
    return truth


def read_results_file(given: CocoFile) -> Annotations:
    return annotations_in(read_json(given), title_of(given, "the detections"))


def annotations_in(content: Any, title: str) -> Annotations:
    """From a whole file's object, or a bare list of records."""
    whole = content if isinstance(content, Mapping) else {}
    records: Any = whole.get("annotations") if whole else content
    is_list = isinstance(records, list | tuple)
    for keys, kind in _OTHER_JSON.items():
        for candidate in (whole, *(records[:1] if is_list else ())):
            if (
                isinstance(candidate, Mapping)
                and set(keys) <= set(candidate)
                and "bbox" not in candidate
            ):
                raise not_read(title, kind)
    if not (is_list and all(issubclass(kind, Mapping) for kind in set(map(type, records)))):
        raise InputError(
            f'COCO\'s format is a list of records, or an object with such "annotations", unlike '
            f"{title}. Export it in that format."
        )
    images, categories = (_with_ids(whole, name, title) for name in ("images", "categories"))
    return Annotations(title, records, images, None if categories is None else _names(categories))


def _with_ids(whole: Mapping[str, Any], name: str, title: str) -> Sequence[Json] | None:
    if not (records := whole.get(name)):
        return None
    has_ids = isinstance(records, list | tuple) and all(
        isinstance(record, Mapping) and isinstance(record.get("id"), Real | str)
        for record in records
    )
    if not has_ids:
        raise InputError(f'The "{name}" of {title} must be a list of objects, each with an "id".')
    times = Counter(name_key(record["id"]) for record in records)
    if repeated := [key for key, count in times.items() if count > 1]:
        raise InputError(
            f'The "{name}" of {title} repeat the id {listed(repeated, most=3)}. List each once. '
            "If files were joined, number them anew."
        )
    return list(records)


def _names(categories: Sequence[Json]) -> dict[str, Label]:
    names = {name_key(category["id"]): _as_name(category) for category in categories}
    times = Counter(names.values())
    return {key: name if times[name] == 1 else f"{name} ({key})" for key, name in names.items()}


def _as_name(category: Json) -> Label:
    name = category.get("name") or category["id"]
    return name if isinstance(name, str | int) else str(name)
