"""Things that a system found, or failed to find: from a table, or from a field's own files."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from cutline.arrays import Bools
from cutline.data.binary import read_truth
from cutline.data.cautions import require_same_order
from cutline.data.checked import Origin, keep, read_keys, require_rows
from cutline.data.columns import Column, DataObject, in_memory, missing_mask, take_vector
from cutline.data.formats.coco import CocoFile
from cutline.data.formats.files import FilePath
from cutline.data.formats.matching import Source, match_coco, match_yolo
from cutline.data.formats.overlaps import Shape
from cutline.data.formats.trec import match_trec
from cutline.data.labels import Coded, with_usual_spellings
from cutline.data.numbers import as_numbers, score_scale
from cutline.data.units import UnitData, UnitEntries
from cutline.data.values import Label
from cutline.errors import InputError
from cutline.messages import Option, listed, quoted
from cutline.options import Options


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

    _source = Source()

    def _from(self, source: Source) -> Self:
        object.__setattr__(self, "_source", source)
        return self

    @classmethod
    def from_coco(
        cls, truth: CocoFile, detections: CocoFile, iou: float = 0.5, *, match: Shape | None = None
    ) -> Self:
        """Match detections to objects with pycocotools, which the ``coco`` extra installs.

        Parameters
        ----------
        truth, detections : path, or the parsed JSON
            COCO's annotations, and its results: a list, or a whole file. Either may be gzipped.
            Images and categories are matched by name where both have names. An image's id may
            also be its file's stem.
        iou : float
            The overlap from which a detection can match an object.
        match : {"box", "mask", "keypoints"}, optional
            What must overlap. By default the detections' keypoints, or else their masks, or else
            their boxes.

        Returns
        -------
        Detections
            With images as units, and categories by name. Detections of crowds and of objects that
            are marked ``ignore`` are left out, as are those that LVIS did not check for.
            For it, ``by`` and ``groups`` name a field of the truth's images, or have a value for
            each image in their order.
        """
        columns, source = match_coco(truth, detections, iou, match)
        return cls(**columns)._from(source)

    @classmethod
    def from_yolo(
        cls, truth: FilePath, detections: CocoFile, iou: float = 0.5, *, match: Shape | None = None
    ) -> Self:
        """Match YOLO's predictions to its labels, as `from_coco` does.

        Parameters
        ----------
        truth : path
            The folder of labels, with a text file for each image.
        detections : path
            Such a folder with confidences, or Ultralytics' ``predictions.json``. That is in pixels,
            so it needs the images, in a folder "images" beside "labels". So do keypoints.
        iou, match
            As for `from_coco`.

        Returns
        -------
        Detections
            Categories are named by a ``classes.txt`` among the labels, or else by their numbers.
        """
        columns, source = match_yolo(truth, detections, iou, match)
        return cls(**columns)._from(source)

    @classmethod
    def from_trec(cls, qrels: FilePath, run: FilePath) -> Self:
        """Judge a run's documents by TREC's qrels, or BEIR's.

        Parameters
        ----------
        qrels, run : path
            Text files, which may be gzipped.

        Returns
        -------
        Detections
            With queries as units. A grade of 1 or more is relevant, unless ``pos_label`` is another
            condition, such as ``">=2"``. A relevant document that was not retrieved is a miss, and
            an unjudged one is not relevant. Queries with no judgments are left out.
        """
        columns, source = match_trec(qrels, run)
        return cls(**columns)._from(source)


def _read_grades(
    labels: Column, source: Source, options: Options
) -> tuple[Bools, Label, Bools | None]:
    """Which kept lines are right; the positive class; and which lines are kept."""
    if options.pos_label is None:
        options = replace(options, pos_label=source.positive)
    if not source.has_unjudged:
        truth, _, positive, kept = read_truth(labels, [], options)
        return truth, positive, kept
    is_judged = ~missing_mask(labels.values)
    of_judged, _, positive, judged_kept = read_truth(keep(labels, is_judged), [], options)
    kept = np.ones(len(is_judged), dtype=bool)
    kept[is_judged] = True if judged_kept is None else judged_kept
    truth = np.zeros(len(is_judged), dtype=bool)
    truth[is_judged & kept] = of_judged
    return truth[kept], positive, None if judged_kept is None else kept


def read_detections(
    detections: Detections, options: Options, known: Iterable[str] = ()
) -> UnitData:
    """``known`` are the categories of a rule that is to be judged."""
    arguments = {name: vars(detections)[name] for name in ("y_true", "y_score", "unit", "category")}
    arguments |= {name: _of_each_line(detections, name, options) for name in ("by", "groups")}
    arguments = {name: argument for name, argument in arguments.items() if argument is not None}
    table = options.data if detections.data is None else detections.data
    require_same_order(arguments | {"data": table})
    table = in_memory(table, arguments.values())
    columns = {name: take_vector(argument, name, table) for name, argument in arguments.items()}
    require_rows(*columns.values())
    labels, scores = columns["y_true"], as_numbers(columns["y_score"])
    source = detections._source
    truth, positive, kept = _read_grades(labels, source, options)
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
        by_id: Iterable[Label] = dict(source.category_ids).values()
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
        unit="row" if units is None else source.unit,
        category_ids=source.category_ids,
        file_format=source.format,
        cautions=source.cautions,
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
    given, images = getattr(options, option), found._source.images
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
