"""`curve` and `calibrate`: the counts at every cut, and the probability at every score."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cutline import progress
from cutline.arrays import Array, Floats
from cutline.data.binary import read_two_classes
from cutline.errors import InputError
from cutline.measures import CATALOGUE, Counts, Direction, Measure, ZeroDivision, find_measure
from cutline.measures.averages import over_two_classes
from cutline.measures.catalogue import DEFAULT_MEASURE
from cutline.measures.counts import CELLS
from cutline.options import Options, make_goal
from cutline.probability.calibration import Calibration, PairCalibration
from cutline.report.result import frame_of
from cutline.rules.expression import off_threshold
from cutline.rules.in_numpy import reaches
from cutline.rules.threshold import checked_threshold
from cutline.search.curves import fit_calibration
from cutline.tally.auc import roc_auc
from cutline.tally.sources import evenly_fine


@dataclass(frozen=True, eq=False, repr=False)
class Curve:
    """Every cut, from flagging nothing to flagging everything. ``curve["f1"]`` is a measure.

    Attributes
    ----------
    thresholds : ndarray
        Infinity, which flags nothing, and then each distinct score in the order of flagging.
    counts : Counts
        ``tp``, ``fp``, ``fn`` and ``tn``, each with a value for every threshold.
    dropped : int
        How many rows were left out on request.

    Examples
    --------
    >>> cutline.curve([0, 1], [0.2, 0.9]).to_frame("f1").columns
    ['threshold', 'tp', 'fp', 'fn', 'tn', 'f1']
    """

    thresholds: Array
    counts: Counts
    direction: Direction = "higher"
    zero_division: ZeroDivision = 0
    prevalence: float | None = None
    dropped: int = 0
    _is_whole: bool = True

    def __len__(self) -> int:
        return len(self.thresholds)

    def __getitem__(self, measure: str | Measure) -> Floats:
        if measure in CELLS:
            return np.asarray(getattr(self.counts, str(measure)))
        plain = over_two_classes(find_measure(measure), self.zero_division)
        return plain(self.counts.at_prevalence(self.prevalence), self.zero_division)

    def _ipython_key_completions_(self) -> list[str]:
        return [*CELLS, *CATALOGUE]

    def at(self, thresholds: float | Iterable[float]) -> "Curve":
        """The same curve at only these thresholds: a short table of options.

        Examples
        --------
        >>> cutline.curve([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9]).at([0.2, 0.5])["recall"]
        array([1. , 0.5])
        """
        if not self._is_whole:
            raise InputError("This curve has only some thresholds. Call at() on the whole one.")
        given = list(thresholds) if isinstance(thresholds, Iterable) else [thresholds]
        wanted = [checked_threshold(threshold) for threshold in given]
        scores = self.thresholds[1:]
        cuts = [np.count_nonzero(reaches(scores, cut, self.direction)) for cut in wanted]
        counts = self.counts.at(np.array(cuts, dtype=np.intp))
        return replace(self, thresholds=np.array(wanted), counts=counts, _is_whole=False)

    def to_frame(self, *measures: str | Measure, backend: Any = "polars") -> Any:
        """A table of thresholds, counts and the named measures, in Polars or another backend."""
        columns = {"threshold": self.thresholds} | {cell: self[cell] for cell in CELLS}
        columns |= {find_measure(measure).name: self[measure] for measure in measures}
        return frame_of(columns, backend)

    def __repr__(self) -> str:
        return f"<Curve: {len(self):,} cuts>"


@progress.showing()
def curve(
    y_true: Any,
    y_score: Any,
    *,
    data: Any = None,
    sample_weight: Any = None,
    pos_label: Any = None,
    drop_missing: bool = False,
    ignore_labels: Iterable[Any] | None = None,
    direction: Direction = "higher",
    zero_division: ZeroDivision = 0,
    prevalence: float | None = None,
) -> Curve:
    """The confusion matrix, and from it any measure, at every distinct score.

    Parameters
    ----------
    y_true, y_score : array-like or str
        Labels of two classes, and a finite score for each.
    data, sample_weight, pos_label, drop_missing, ignore_labels
        How to read the rows, as in `tune`.
    direction, zero_division, prevalence
        How to measure them, as in `tune`.

    Returns
    -------
    Curve
        Every cut, from flagging nothing to flagging everything.

    Raises
    ------
    InputError
        If the data or an option cannot be used.

    Examples
    --------
    >>> cuts = cutline.curve([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9])
    >>> cuts.thresholds
    array([inf, 0.9, 0.6, 0.4, 0.1])
    >>> cuts["recall"]
    array([0. , 0.5, 0.5, 1. , 1. ])
    """
    options = Options.of(locals())
    goal = make_goal(DEFAULT_MEASURE, options)
    rows = read_two_classes(y_true, y_score, options)
    tally = rows.source.by_score().facing(descending=goal.descending)
    # Integers too large for a float stay Python integers.
    scores = tally.low if tally.low.dtype.kind == "f" else tally.low.astype(object)
    thresholds = np.concatenate([[off_threshold(goal.direction)], scores])
    how = goal.direction, goal.zero_division, goal.prevalence
    return Curve(thresholds, tally.counts, *how, rows.origin.dropped)


@progress.showing()
def calibrate(
    y_true: Any,
    y_score: Any,
    *,
    data: Any = None,
    sample_weight: Any = None,
    pos_label: Any = None,
    drop_missing: bool = False,
    ignore_labels: Iterable[Any] | None = None,
) -> Calibration:
    """Fit a smooth curve of P(positive | score), on any score scale and in either direction.

    The curve is not forced to be monotone.

    Parameters
    ----------
    y_true, y_score : array-like or str
        Labels of two classes, and a finite score for each.
    data, sample_weight, pos_label, drop_missing, ignore_labels
        As in `tune`.

    Returns
    -------
    Calibration
        Its ``predict`` turns scores into probabilities.

    Raises
    ------
    InputError
        If the data cannot be used, or holds only one class.

    Examples
    --------
    >>> calibration = cutline.calibrate([0, 0, 0, 1] * 500 + [0, 1] * 500, [-2] * 2000 + [3] * 1000)
    >>> calibration.predict([-2, 3]).round(2)
    array([0.25, 0.5 ])
    """
    # A chance given the score is the same however rows were picked by their scores.
    rows = read_two_classes(y_true, y_score, Options.of(locals() | {"checks_fit": False}))
    rows.require_both_classes()
    tally = evenly_fine(rows.source, rows.overview(descending=True))
    fitted = fit_calibration(tally.facing(descending=roc_auc(tally) >= 0.5), rows.scale)
    pair = rows.origin.score_pair
    return fitted if pair is None else PairCalibration(**vars(fitted), pair=pair)
