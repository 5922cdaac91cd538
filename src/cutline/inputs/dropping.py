"""Which rows take part: dropping incomplete ones only when told to."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from cutline.arrays import Array, Bools, Floats
from cutline.errors import InputError
from cutline.inputs.coding import Coded, encode
from cutline.inputs.columns import (
    Column,
    is_missing,
    missing_mask,
    require_same_length,
)
from cutline.inputs.containers import read_scores, with_both_classes
from cutline.inputs.numbers import DROP_REMEDY, in_all
from cutline.inputs.same_value import Label, plain_label
from cutline.messages import Message, Option, Row, Wording, beside
from cutline.options import Settings

# Missing scores are refused if their share among positives exceeds that among negatives by this
# much, and by this many standard errors (one-sided p of 0.0005).
LARGE_SHARE = 0.1
CLEAR_Z = 3.3


def ignored_labels(settings: Settings) -> list[Label | None]:
    """The labels to leave out, with None for a missing one."""
    given = settings["ignore_labels"]
    if given is None:
        return []
    labels = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
    return [None if is_missing(label) else plain_label(label) for label in labels]


def kept_rows(labels: Coded | None, columns: list[Column], settings: Settings) -> Bools | None:
    """The rows left after ``drop_missing`` and ``ignore_labels``; None if that is all of them."""
    unwanted: list[Array] = []
    if labels is not None:
        ignored = ignored_labels(settings)
        codes = [code for code, label in enumerate(labels.classes) if label in ignored]
        if settings["drop_missing"] or None in ignored:
            codes.append(-1)
        unwanted.append(np.isin(labels.codes, codes))
    if settings["drop_missing"]:
        others = [read_scores(scores, settings["data"]) for scores in settings["alongside"]]
        others = list(map(with_both_classes, others))
        if others:
            require_same_length(*columns, *others)
        gaps = (missing_mask(column.values) for column in (*columns, *others))
        unwanted += [np.asarray(gap.reshape(len(gap), -1).any(axis=1)) for gap in gaps]
    if not unwanted:
        return None
    kept: Bools = ~np.logical_or.reduce(unwanted)
    if not kept.any():
        raise InputError("Every row is incomplete or ignored, so none is left. Check the columns.")
    return None if kept.all() else kept


def require_missing_by_chance(unscored: Floats, scored: Floats) -> None:
    """Both count negatives and positives. Dropping a detector's misses would overstate recall."""
    totals = unscored + scored
    if not (totals.all() and unscored[1]):
        return
    negative_share, positive_share = unscored / totals
    overall = unscored.sum() / totals.sum()
    error = np.sqrt(overall * (1 - overall) * (1 / totals).sum())
    if positive_share - negative_share < max(LARGE_SHARE, CLEAR_Z * error):
        return
    as_misses = Wording(
        'tune(y, scores, "f1_micro", row_id=range(len(y)), label_name=[0] * len(y))',
        "--measure f1_micro --row-id row-number --label-name file-name",
    )
    raise InputError(
        f"{unscored[1]:,.0f} of the {totals[1]:,.0f} positives have no score, against "
        f"{negative_share:.0%} of the negatives, so leaving them out would overstate recall. If "
        "the model missed them, count them as misses: in place of ",
        Option("drop_missing", True),
        ", use ",
        as_misses,
        ". If the rule will never be asked about such rows, remove them from the table.",
    )


@dataclass(frozen=True, kw_only=True)
class _Subset(Column):
    kept: Bools

    def at(self, flat_index: int | np.integer) -> Message:
        given = np.flatnonzero(self.kept)
        return super().at(flat_index).with_each(Row, lambda row: Row(int(given[row.index])))


def keep(column: Column, kept: Bools | None) -> Column:
    """The kept rows of a column, whose errors still name the original index."""
    if kept is None:
        return column
    return _Subset(column.values[kept], column.title, column.name, kept=kept)


def complete_codes(
    column: Column, coded: Coded, kept: Bools | None = None, remedy: str = DROP_REMEDY
) -> Coded:
    """The kept rows of a coded column, none of which may be missing."""
    codes = coded.codes if kept is None else coded.codes[kept]
    if kept is not None:
        used = np.flatnonzero(np.bincount(codes + 1, minlength=len(coded.classes) + 1)[1:])
        renumbered = np.where(codes < 0, -1, np.searchsorted(used, codes))
        coded = replace(coded, codes=renumbered, classes=[coded.classes[code] for code in used])
    missing = np.flatnonzero(codes < 0)
    if missing.size:
        place = keep(column, kept).at(missing[0])
        rest = f"{in_all(missing.size)}{beside(coded.classes)}. "
        raise InputError(f"{column.title} has a missing value ", place, rest, remedy)
    return coded


def read_keys(column: Column | None, kept: Bools | None) -> Coded | None:
    """A column that sorts rows into segments, clusters or moments."""
    return None if column is None else complete_codes(column, encode(column), kept)
