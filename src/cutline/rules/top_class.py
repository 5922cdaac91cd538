"""The rule that gives a row's top class if it is sure enough, and otherwise a way out."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from cutline.arrays import Array, Bools, Floats, Indices
from cutline.data.columns import Column, require_same_length, take_vector
from cutline.data.labels import encode, positions
from cutline.data.numbers import score_scale
from cutline.data.values import Label
from cutline.errors import InputError
from cutline.measures import Direction
from cutline.messages import counted, quoted
from cutline.rules.base import OPERATORS, TwoModels
from cutline.rules.expressed import ExpressedRule
from cutline.rules.expression import Greatest, Score, off_threshold
from cutline.rules.in_numpy import merits, top_class
from cutline.rules.needs import Needs
from cutline.rules.record import Tuning
from cutline.rules.sql import shortest
from cutline.rules.summary import ScoreSummary, summarise
from cutline.rules.threshold import Rule, checked_threshold
from cutline.tally.sources import Rows, resolve_at

# The margin of a class that is always given, or never. It is finite, so that it can be counted.
WIDEST_MARGIN = 1e30


@dataclass(frozen=True, repr=False, kw_only=True)
class TopClassRule(ExpressedRule):
    """Give the best-scored class if its score reaches its threshold, and else ``otherwise``.

    Attributes
    ----------
    classes : tuple
        The classes, in the order of unnamed score columns.
    thresholds : tuple of float
        One for each class. It is infinite for a class that is always given, or never.
    otherwise : label
        The way out: a true class such as "other", or an action such as "abstain".
    offsets, log_scale
        As in `ClassRule`, if there are any. They choose the class, whose own score is then tested.
    direction : {"higher", "lower"}
        With ``"lower"`` the least score is the best, as for distances.

    Examples
    --------
    >>> rule = cutline.TopClassRule(classes=("a", "b"), thresholds=(0.7, 0.9), otherwise="ask")
    >>> rule.predict([[0.8, 0.2], [0.2, 0.8]]).tolist()
    ['a', 'ask']
    """

    kind: ClassVar[str] = "top class"

    classes: tuple[Label, ...]
    thresholds: tuple[float, ...]
    otherwise: Label
    offsets: tuple[float, ...] = ()
    log_scale: bool = False
    direction: Direction = "higher"
    tuning: Tuning | None = None

    def __post_init__(self) -> None:
        n_classes = len(self.classes)
        if not 1 < n_classes == len(self.thresholds):
            raise InputError("There must be two classes or more, and one threshold for each.")
        if len(self.offsets) not in (0, n_classes) or not np.isfinite(self.offsets).all():
            raise InputError("There must be one finite offset for each class, or none.")
        object.__setattr__(self, "thresholds", tuple(map(checked_threshold, self.thresholds)))

    @property
    def threshold(self) -> dict[Label, float]:
        """Each class's."""
        pairs = zip(self.classes, self.thresholds, strict=True)
        return {name: threshold for name, threshold in pairs if name != self.otherwise}

    @property
    def switched_off(self) -> frozenset[Label]:
        never = off_threshold(self.direction)
        return frozenset(name for name, threshold in self.threshold.items() if threshold == never)

    @property
    def _needs(self) -> Needs:
        width = len(self.classes)
        return Needs(False, classes=self.classes, width=width, otherwise=self.otherwise)

    @property
    def _verb(self) -> str:
        return "answer"

    def _reading_options(self) -> dict[str, object]:
        options = super()._reading_options() | {"otherwise": self.otherwise}
        background = self.tuning.background if self.tuning else None
        return options if background is None else options | {"background": background}

    def _express(self) -> Greatest:
        offsets = self.offsets or (0.0,) * len(self.classes)
        return Greatest(
            self.classes, offsets, self.direction, self.log_scale, self.thresholds, self.otherwise
        )

    def _merits(self, scores: Array) -> Floats:
        return merits(self._express(), scores)

    def _tops(self, y_score: Any, data: Any) -> tuple[Indices, Array]:
        return top_class(self._express(), self._reader.read(y_score, data, None).columns[Score()])

    def _as_margins(self, y_score: Any, y_true: Any, data: Any) -> tuple[Floats, Floats | None]:
        top, top_score = self._tops(y_score, data)
        if y_true is None:
            return self._margins(top, top_score), None
        labels = take_vector(y_true, "y_true", data)
        require_same_length(Column(top, "y_score"), labels)
        truth = encode(labels)
        places = positions(truth.classes, self._express().all_outcomes, "is no class of the rule")
        is_right = np.append(places, -1)[truth.codes] == top
        return self._margins(top, top_score), np.where(truth.codes < 0, np.nan, is_right)

    def _margins(self, top: Indices, top_score: Array) -> Floats:
        """By how much each score clears its class's threshold. A row is answered from 0 up."""
        never = off_threshold(self.direction)
        thresholds = np.array([self.threshold.get(name, never) for name in self.classes], float)
        margins = (top_score - thresholds[top]) * (1 if self.direction == "higher" else -1)
        return np.asarray(np.clip(margins, -WIDEST_MARGIN, WIDEST_MARGIN))

    def _monitored(self) -> tuple[None, Rule]:
        """The threshold of 0 on the margins."""
        tuning = self.tuning and replace(self.tuning, score_column=None, pos_label=True)
        return None, Rule(0.0, tuning=tuning)

    def _moved(self, scores: TwoModels) -> Self:
        """By the ranks of all rows' top scores, since one class has few rows to match on."""
        if any(self.offsets):
            return super()._moved(scores)
        moved = {old: scores.moved(old, self.direction) for old in set(self.thresholds)}
        return replace(self, thresholds=tuple(moved[old] for old in self.thresholds))

    def _parts(self) -> tuple[str, str, dict[Any, str]]:
        return "class", "threshold", {name: shortest(cut) for name, cut in self.threshold.items()}

    def describe(self, score: str = "score") -> str:
        chosen = f"the best-scored of {len(self.classes):,} classes"
        chosen += ", each with its own offset," if any(self.offsets) else ""
        first, *others = set(self.threshold.values())
        if not (others or math.isfinite(first)):
            given = quoted(self.otherwise) if self.switched_off else chosen.rstrip(",")
            return f"always give {given}"
        bound = shortest(first)
        if others:
            bound = f"that class's threshold ({counted(len(others) + 1, 'threshold')})"
        condition = f"its score {OPERATORS[self.direction]} {bound}"
        return f"give {chosen} if {condition}, and otherwise {quoted(self.otherwise)}"


def summary_of_margins(
    margins: Floats, is_right: Bools, weights: Floats | None, n_fitted: int = 0
) -> ScoreSummary:
    """What `monitor` holds new rows against.

    Each of ``n_fitted`` thresholds was set just clear of some wrong answer in these very rows, so
    new rows have about one more wrong answer above it. Over many classes that is far beyond chance.
    The square of that bias is therefore added to the variances, by shrinking the effective sizes.
    """
    rows = Rows(is_right, margins, score_scale(Column(margins, "margins")), weights)
    tally = resolve_at(rows, rows.finest().facing(descending=True), 0.0)
    summary = summarise(tally, int(tally.cut_at(0.0)), 0.0)
    if n_fitted <= 1:
        return summary

    def shrunk(sizes: tuple[float, ...], variance: float) -> tuple[float, ...]:
        design_effect = 1 + n_fitted**2 / (variance + n_fitted)
        return tuple(float(f"{size / design_effect:.6g}") for size in sizes)

    is_answered = margins >= 0
    sizes = summary.sizes or summary.weights
    return replace(
        summary,
        sizes=shrunk(sizes, len(margins) * is_answered.var()),
        labelled=shrunk(summary.labelled or sizes, int(np.count_nonzero(is_answered & ~is_right))),
    )
