"""Things that a system found, or failed to find: boxes, spans and retrieved documents."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from cutline.data.binary import read_truth
from cutline.data.cautions import require_same_order
from cutline.data.checked import Origin, keep, read_keys, require_rows
from cutline.data.columns import DataObject, in_memory, take_vector
from cutline.data.labels import Coded
from cutline.data.numbers import as_numbers, score_scale
from cutline.data.units import UnitData, UnitEntries
from cutline.data.values import Label
from cutline.errors import InputError
from cutline.messages import Option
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

    # From COCO's files: the name of each category's id.
    _category_ids = None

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
        """
        from cutline.data.coco import matched

        columns, category_ids = matched(truth, detections, iou)
        found = cls(**columns)
        object.__setattr__(found, "_category_ids", category_ids)
        return found


def read_detections(found: Detections, options: Options) -> UnitData:
    given = {name: vars(found)[name] for name in ("y_true", "y_score", "unit", "category")}
    given = {
        name: own for name, own in (given | {"groups": options.groups}).items() if own is not None
    }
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
    groups = read_keys(columns.get("groups"), kept)
    if groups is None:
        return data
    counted = counts if units is None else slice(None)
    of_unit = np.zeros(origin.rows, dtype=np.intp)
    of_unit[unit[counted]] = groups.codes[counted]
    if (of_unit[unit[counted]] != groups.codes[counted]).any():
        raise InputError(Option("groups"), " parts some unit. Give all of a unit's rows one group.")
    return replace(data, clusters=Coded(of_unit, groups.classes))
