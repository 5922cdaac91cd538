"""Checked rows, where they came from, and their independent units."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from cutline.arrays import ALL_ROWS, Array, Bools, Floats, Indices, Selector
from cutline.data.cautions import Caution
from cutline.data.columns import (
    Column,
    column_names,
    intersected,
    is_missing,
    lazy_frame,
    missing_mask,
    require_same_length,
    take_vector,
)
from cutline.data.containers import ScorePair, read_scores, with_both_classes
from cutline.data.entries import Entries
from cutline.data.folds import DEFAULT_FOLDS, folds
from cutline.data.labels import Coded, encode, with_usual_spellings
from cutline.data.names import near_key
from cutline.data.numbers import (
    AS_DETECTIONS,
    DROP_REMEDY,
    as_numbers,
    in_all,
    non_negative,
    score_scale,
)
from cutline.data.shuffle import Fingerprints, Shuffle, fingerprint
from cutline.data.values import BETWEEN, Label, plain_label
from cutline.errors import InputError, OneClusterError
from cutline.measures import Measure
from cutline.messages import Message, Option, Row, Wording, beside, format_share
from cutline.options import Options
from cutline.tally.disclosure import MIN_GROUP_ROWS
from cutline.tally.strata import best_split
from cutline.tally.tally import LARGEST_EXACT_INTEGER, ScoreScale, Tally

# Missing scores are refused if their share among positives exceeds that among negatives by this
# much, and by this many standard errors (one-sided p of 0.0005).
LARGE_SHARE = 0.1
CLEAR_Z = 3.3

NOT_WHOLE = Message(
    "A frequency is a whole number. For other weights, use ", Option("sample_weight")
)
MAX_UNITS = 512
# Bounds units times labels, and draws times labels, and so memory and time.
MAX_LABEL_CELLS = 2_000_000


def with_intersections(options: Options) -> Options:
    """A lazy frame gets one more column, for the groups that several of its own make together."""
    frame = None if options.by is None else lazy_frame(options.data)
    if frame is None or not (names := intersected(options.by, column_names(options.data))):
        return options
    import narwhals as nw

    name = BETWEEN.join(names)
    joined = nw.concat_str(names, separator=BETWEEN).alias(name)
    return replace(options, by=name, data=frame.with_columns(joined).to_native())


def ignored_labels(options: Options) -> list[Label | None]:
    """The labels to leave out, with None for a missing one."""
    given = options.ignore_labels
    if given is None:
        return []
    labels = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
    return [None if is_missing(label) else plain_label(label) for label in labels]


def are_ignored(classes: Iterable[Any], options: Options) -> list[bool]:
    """For each class, whether it is some spelling of a label that is to be left out."""
    ignored = {near_key(label) for label in ignored_labels(options) if label is not None}
    return [bool(ignored) and near_key(label) in ignored for label in classes]


def kept_rows(labels: Coded | None, columns: list[Column], options: Options) -> Bools | None:
    """The rows left after ``drop_missing`` and ``ignore_labels``; None if that is all of them."""
    unwanted: list[Array] = []
    if labels is not None:
        codes = np.flatnonzero(are_ignored(labels.classes, options)).tolist()
        if options.drop_missing or None in ignored_labels(options):
            codes.append(-1)
        unwanted.append(np.isin(labels.codes, codes))
    if options.drop_missing:
        others = [read_scores(scores, options.data) for scores in options.alongside]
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
    raise InputError(
        f"{unscored[1]:,.0f} of the {totals[1]:,.0f} positives have no score, against "
        f"{negative_share:.0%} of the negatives, so leaving them out would overstate recall. If "
        "the model missed them, count them as misses: in place of ",
        Option("drop_missing", True),
        ", use ",
        AS_DETECTIONS,
        ". If the rule will never be asked about such rows, remove them from the table.",
    )


def checks_labelling(options: Options, n_rows: float, n_kept: float, kept_weight: float) -> bool:
    """Whether the rows that are left out may be those that nobody labelled.

    A label that is ignored counts as such if most rows have it. Weights that add up to about all
    the rows show that the user has corrected for the others.
    """
    leaves_out = options.drop_missing or None in ignored_labels(options) or n_kept < n_rows / 2
    is_corrected = options.sample_weight is not None and 0.75 < kept_weight / n_rows < 1.33
    return bool(leaves_out and n_kept < n_rows and options.checks_fit and not is_corrected)


def require_random_labels(tally: Tally) -> None:
    """Its two classes are the rows with no label and those with one, from the lowest score."""
    tally = tally.part(np.flatnonzero(tally.weight.any(axis=0)))
    split = best_split(tally.weight.sum(axis=0), tally.weight[1])
    if split.is_clear:
        raise InputError(
            f"The labelled rows are no random sample: {format_share(split.after)} of the scores "
            f"from {tally.low[split.place]:.4g} up have a label, and {format_share(split.before)} "
            "of the lower ones. Leaving out the others would bias the results (verification bias). "
            "Keep every row, and use ",
            Wording("cutline.PartialLabels(y_true, y_score).", "--partial-labels."),
            " Only if the others are of no concern, or you correct for them, remove them first.",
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
    """A column that sorts rows into segments, clusters or timestamps."""
    return None if column is None else complete_codes(column, encode(column), kept)


@dataclass(frozen=True)
class Origin:
    """Where checked data came from, for results and rule files to tell.

    ``labelled`` is set if only so many of the rows have labels, as those of a plan do. ``unit`` is
    what one of the ``rows`` is called.
    """

    rows: int
    dropped: int = 0
    pos_label: Label | None = None
    label_column: str | None = None
    score_column: str | None = None
    by_column: str | None = None
    weighted: bool = False
    clustered: bool = False
    labelled: int | None = None
    is_planned: bool = False
    cautions: tuple[Caution, ...] = ()
    score_pair: ScorePair | None = None
    background: Label | None = None
    pos_index: int | None = None
    unit: str = "row"
    category_ids: tuple[tuple[str, Label], ...] = ()
    file_format: str | None = None
    bit_depth: int | None = None

    @property
    def evidence(self) -> tuple[int, str]:
        """How many labelled things there are, and what one is called."""
        return (self.labelled, "label") if self.labelled else (self.rows, self.unit)


@dataclass(frozen=True, kw_only=True)
class CheckedData:
    """Complete rows with finite scores.

    ``segments`` are the user's ``by``. ``clusters`` are the user's ``groups``: rows that belong
    together. ``kept`` marks, among the rows as they were given, those that were not dropped. The
    names are those of labels or classes.
    ``frequency`` is how many observations each row stands for, until they are `repeated`.
    """

    # Lazy rows stay in their engine. They can be tallied, but not taken by position.
    is_lazy: ClassVar[bool] = False

    scale: ScoreScale
    origin: Origin
    names: tuple[Label, ...] = ()
    weights: Floats | None = None
    segments: Coded | None = None
    clusters: Coded | None = None
    time: Coded | None = None
    kept: Bools | None = None
    frequency: Indices | None = None

    @property
    def strata(self) -> Any:
        """The truth as a scikit-learn splitter sees it."""
        return None

    @property
    def has_segments(self) -> bool:
        return self.segments is not None

    @cached_property
    def by_segment(self) -> Mapping[Label, Self]:
        """The rows of each segment."""
        if self.segments is None:
            return {}
        parts = map(self.take, self.segments.members())
        return dict(zip(self.segments.classes, parts, strict=True))

    @cached_property
    def filled_segments(self) -> dict[Label, Self]:
        """Those that have any rows with weight."""
        return {name: part for name, part in self.by_segment.items() if part.n_counted}

    def with_usual_segments(self, known: Iterable[str]) -> Self:
        """With all spellings of a segment's name as one. A rule's ``known`` names stay apart."""
        if self.segments is None:
            return self
        return replace(self, segments=with_usual_spellings(self.segments, known))

    @property
    def n_counted(self) -> int:
        """How many rows have any weight."""
        return self.origin.rows if self.weights is None else int(np.count_nonzero(self.weights))

    @property
    def total_weight(self) -> float:
        return float(self.origin.rows if self.weights is None else self.weights.sum())

    def as_independent(self) -> Self:
        """For counts alone, which are the same whether or not rows come in clusters."""
        if not self.origin.clustered:
            return self
        return replace(self, clusters=None, origin=replace(self.origin, clustered=False))

    @property
    def is_tiny(self) -> bool:
        """Whether anything that a rule or a page kept of these rows could give one away."""
        return self.n_counted < MIN_GROUP_ROWS

    @property
    def truth_by_unit(self) -> Hashable:
        """What paired systems must agree on. Rows share one truth, so their number will do."""
        return self.origin.rows

    @property
    def counted(self) -> Self:
        """The rows in memory that have any weight."""
        return self if self.weights is None or self.weights.all() else self.take(self.weights > 0)

    def fingerprints(self) -> Fingerprints:
        """A hash of all that each row holds."""
        arrays = (getattr(self, field.name) for field in fields(self) if field.name != "kept")
        return fingerprint(*(array for array in arrays if isinstance(array, np.ndarray)))

    @cached_property
    def shuffle(self) -> Shuffle:
        """The random order by which tuning splits rows in memory."""
        clusters = None if self.clusters is None else self.clusters.codes
        return Shuffle.of(self.fingerprints(), clusters)

    def in_order_of_content(self) -> Self:
        """Sorted by `shuffle`, so that even what goes by position is the same for any order."""
        positions = self.shuffle.positions
        data = self
        if self.clusters is not None:
            data = replace(self, clusters=Coded(positions, list(range(positions.max() + 1))))
        return data.take(np.argsort(positions, kind="stable"))

    def folds(self, rng: np.random.Generator) -> Iterator[tuple[Self, Selector]]:
        """For each fold, the other folds' rows, and what selects its own."""
        splits = folds(self.strata, self.origin.rows, DEFAULT_FOLDS, self.clusters, rng)
        return ((self.take(train), test) for train, test in splits)

    def with_side_columns(self, side: dict[str, Column], kept: Bools | None) -> Self:
        if not side and kept is None:
            return self
        weights = read_weights(side.get("sample_weight"), kept)
        clusters = read_keys(side.get("groups"), kept)
        time = read_keys(side.get("time"), kept)
        dropped = 0 if kept is None else int((~kept).sum())
        origin = replace(self.origin, dropped=dropped)
        origin = replace(origin, weighted=weights is not None, clustered=clusters is not None)
        data = replace(self, weights=weights, clusters=clusters, time=time, kept=kept)
        if (by := side.get("by")) is not None:
            origin = replace(origin, by_column=by.name)
            data = replace(data, segments=read_keys(by, kept))
        if (column := side.get("frequency")) is None:
            return replace(data, origin=origin)
        if kept is not None:
            # A dropped row whose frequency is what is missing counts once.
            origin = replace(origin, dropped=int(np.nan_to_num(column.values[~kept], nan=1).sum()))
        return replace(data, origin=origin, frequency=read_frequency(keep(column, kept)))

    def repeated(self) -> Self:
        """With each row as often as its frequency says."""
        assert self.frequency is not None
        rows = np.repeat(np.arange(len(self.frequency)), self.frequency)
        data = replace(self, frequency=None).take(rows)
        scores = vars(data)["scores"]
        scale = score_scale(Column(getattr(scores, "values", scores), "y_score"))
        return replace(data, scale=scale, origin=replace(self.origin, rows=len(rows)))

    def take(self, rows: Selector) -> Self:
        """Some of the rows. They keep the scale of the whole."""
        if rows is ALL_ROWS:
            return self
        columns = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "kept"}
        parts: dict[str, Any] = {
            name: value[rows]
            for name, value in columns.items()
            if isinstance(value, np.ndarray | Coded | Entries)
        }
        origin = replace(self.origin, rows=len(parts["scores"]), dropped=0, cautions=())
        return replace(self, origin=origin, kept=None, **parts)


def side_columns(options: Options, measure: Measure | None = None) -> dict[str, Column]:
    """The given columns other than labels and scores, by argument."""
    costs = measure.costs_by_row if measure else {}
    numeric = {name: getattr(options, name) for name in ("sample_weight", "frequency")} | costs
    keys = {"by": options.by, "groups": options.groups, "time": options.time}
    columns = {
        argument: take_vector(source, argument, options.data)
        for argument, source in (numeric | keys).items()
        if source is not None
    }
    return {name: as_numbers(c) if name in numeric else c for name, c in columns.items()}


def require_rows(labels: Column, scores: Column, *others: Column) -> None:
    """Refuse empty or unequal columns."""
    if scores.values.ndim == 0:
        raise InputError(f"{scores.title} must be an array or a list, with a score for each row.")
    require_same_length(labels, scores, *others)
    if not len(labels):
        raise InputError("There are no rows. Give at least one labelled row of each class.")


def read_frequency(column: Column) -> Indices:
    values = non_negative(column)
    if (odd := np.flatnonzero(values != np.floor(values))).size:
        fault = Message(f"{column.title} has {values[odd[0]]:g} ", column.at(odd[0]))
        raise InputError(fault, ". ", NOT_WHOLE)
    if not 0 < values.sum() <= LARGEST_EXACT_INTEGER:
        raise InputError(f"{column.title} sums to {values.sum():g}. It must be from 1 to 2**53.")
    return values.astype(np.intp)


def read_weights(column: Column | None, kept: Bools | None) -> Floats | None:
    """Checked sample weights, if any were given."""
    if column is None:
        return None
    weights = non_negative(keep(column, kept))
    if not weights.any():
        raise InputError(f"{column.title} is zero in every row. Give some rows a positive weight.")
    return weights


@dataclass(frozen=True)
class Units:
    """The independent unit of each row: its cluster, or else the row itself.

    Beyond a few hundred, units are pooled at random. Sums of independent units are independent too,
    so nothing is biased, and a resample costs the same at any size.
    """

    of_row: Indices
    count: int

    @classmethod
    def of(cls, data: CheckedData, rng: np.random.Generator, most: int = MAX_UNITS) -> "Units":
        """The same units for every system that is scored on these rows."""
        members = cluster_numbers(data)
        distinct = int(members.max()) + 1
        if data.clusters is not None:
            require_clusters(distinct)
        count = min(distinct, most)
        return cls((rng.permutation(distinct) % count)[members], count)

    @classmethod
    def for_tuning(cls, data: CheckedData, most: int = MAX_UNITS) -> "Units":
        """The same units for these rows in any order, and whatever their clusters are called."""
        of_row = data.shuffle.dealt(most)
        count = int(of_row.max()) + 1
        if data.clusters is not None:
            require_clusters(count)
        return cls(of_row, count)


def cluster_numbers(data: CheckedData) -> Indices:
    """Each row's cluster, numbered without gaps. With no ``groups``, each row is its own."""
    if data.clusters is None:
        return np.arange(data.origin.rows)
    return np.unique(data.clusters.codes, return_inverse=True)[1]


def require_clusters(count: int) -> None:
    if count < 2:
        reason = " puts all rows in one group, which shows nothing of how groups vary."
        raise OneClusterError(Option("groups"), reason, " Give at least two groups.")


def most_units(labels: int) -> int:
    return int(np.clip(MAX_LABEL_CELLS // labels, 32, MAX_UNITS))
