"""The slider through a score's thresholds, and the charts that follow it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from operator import eq

import numpy as np

from cutline.inference.baseline import Profile
from cutline.measures import CATALOGUE, Counts, Goal, Measure
from cutline.measures.catalogue import COVERAGE, RISK
from cutline.measures.lookup import by_name
from cutline.messages import format_beside, format_count, plural
from cutline.report.summary import Chart, Mark, Scale
from cutline.report.words import headline, sentence_case
from cutline.rules import BaseRule, Rule, Tuning
from cutline.rules.sql import shortest
from cutline.rules.summary import summarise

_CELLS = {"tp": "Caught", "fn": "Missed", "fp": "False alarms", "tn": "Rightly passed"}
_ANSWERS = {
    "tp": "Right answers",
    "fn": "Right, but withheld",
    "fp": "Wrong answers",
    "tn": "Wrong, and withheld",
}
_COMPLEMENTS = {CATALOGUE["fpr"]: CATALOGUE["specificity"], CATALOGUE["recall"]: CATALOGUE["fnr"]}
NOT_ALLOWED = "breaks a requirement"


def share_scale(title: str) -> Scale:
    return Scale(title, 0, 1, is_share=True)


@dataclass(frozen=True)
class Explorer:
    """Every figure is computed here, so each measure has one definition: the library's.

    ``score`` and ``positive`` are what the user calls the score and the positive class. ``rule`` is
    the one that the page is about, and ``tuning`` is a record of these rows, for any other.
    """

    title: str
    profile: Profile
    score: str
    positive: str
    rule: BaseRule
    tuning: Tuning

    def __post_init__(self) -> None:
        object.__setattr__(self, "profile", self.profile.for_page())

    @cached_property
    def goal(self) -> Goal:
        return replace(self.profile.goal.for_two_classes(), zero_division="skip")

    @cached_property
    def _measures(self) -> list[Measure]:
        required = (constraint.measure for constraint in self.goal.constraints)
        usual = [CATALOGUE[name] for name in ("precision", "recall", "flag_rate", "f1")]
        usual = [COVERAGE, RISK] if self.goal.is_about_answers else usual
        shown = by_name(self.goal.measure, *required, *usual).values()
        has_all = self.goal.has_true_negatives
        return [measure for measure in shown if has_all or not measure.needs_true_negatives][:4]

    @property
    def _cells(self) -> list[str]:
        return list(_CELLS)[: 4 if self.goal.has_true_negatives else 3]

    @property
    def names(self) -> list[str]:
        words = _ANSWERS if self.goal.is_about_answers else _CELLS
        return [
            *map(words.__getitem__, self._cells),
            *(sentence_case(measure.words) for measure in self._measures),
        ]

    @cached_property
    def _shown(self) -> tuple[Counts, str]:
        """The counts at each cut, which agree with the measures, and what they are counts of."""
        counts, prevalence = self.profile.counts, self.goal.prevalence
        if prevalence:
            rows = 10 ** math.ceil(math.log10(1000 / min(prevalence, 1 - prevalence)))
            basis = f"Expect these counts in {rows:,} rows with {prevalence * 100:.4g}% positive."
            return counts.times(rows / counts.total).map(np.round), basis
        if self.profile.is_estimated:
            return counts.map(np.round), "Expect these counts in the pool: they are estimates."
        weights = "sums of the weights of" if self.tuning.weighted else "counts for"
        return counts, f"These are {weights} the {plural(self.goal.unit or 'row')} at hand."

    @property
    def basis(self) -> str:
        return self._shown[1]

    @cached_property
    def stops(self) -> list[dict[str, object]]:
        """Sliding to the right always raises the threshold."""
        values = [(measure, measure(self.profile.counts)) for measure in self._measures]
        stops: list[dict[str, object]] = []
        for threshold, cut in self.profile.stops.items():
            cells = (getattr(self._shown[0], name)[cut] for name in self._cells)
            measures = (self._formatted(measure, by_cut[cut]) for measure, by_cut in values)
            status, is_broken = self._status(threshold, cut)
            stops.append(
                {
                    "threshold": shortest(threshold),
                    "rule": headline(
                        Rule(threshold, direction=self.goal.direction), self.score, self.goal
                    ),
                    "figures": [*map(format_count, cells), *measures],
                    "status": status,
                    "broken": is_broken,
                    "markers": [chart.marker(cut) for chart in (*self.charts, *self.more_charts)],
                    "edits": list(_edits(self.file, self._file_at(threshold, cut), [])),
                }
            )
        return stops

    def _formatted(self, measure: Measure, value: float) -> str:
        bounds = [
            constraint.bound
            for constraint in self.goal.constraints
            if constraint.measure == measure
        ]
        return format_beside(value, bounds, as_share=measure.exact_test is not None)

    @property
    def chosen(self) -> int:
        return list(self.profile.stops).index(self.profile.threshold)

    def _status(self, threshold: float, cut: int) -> tuple[str, bool]:
        """The status in words, and whether a requirement is broken or the guarantee lost."""
        counts = self.profile.counts.at(cut)
        constraints = self.goal.constraints
        broken = [
            constraint.words
            for constraint in constraints
            if not constraint.admits(constraint.measure(counts))
        ]
        status = f"This breaks the requirement: {' and '.join(broken)}." if broken else ""
        if constraints and not broken:
            status = f"On these rows, this keeps to {self.goal.requirements_in_words}."
        guarantee = self.rule._scale_tuning and self.rule._scale_tuning.guarantee
        if guarantee and threshold != self.profile.threshold:
            return f"The guarantee is lost: it is for the tuned threshold alone. {status}", True
        return status, bool(broken)

    @cached_property
    def file(self) -> dict[str, object]:
        """The rule's file, of which each stop has its edits."""
        return self._file_at(self.profile.threshold, self.profile.cut)

    def _file_at(self, threshold: float, cut: int) -> dict[str, object]:
        """A threshold that was picked by hand has no requirement, and no guarantee."""
        profile = self.profile
        saved_tuning = self.rule._scale_tuning
        # Categories that share a threshold are saved as that one, at every stop alike.
        is_as_tuned = threshold == profile.threshold and self.rule._needs.segments is None
        if is_as_tuned and saved_tuning and (saved_tuning.summary or self.goal.unit):
            return self.rule._file()
        # A plan's counts are only as sure as its labels make them.
        share = self.tuning.labelled and self.tuning.labelled / self.tuning.rows
        labelled = share * profile.tally.rows.sum(axis=0) if share else None
        summary = summarise(profile.tally, cut, threshold, self.goal.prevalence, labelled)
        tuning = replace(
            self.tuning,
            value=float(profile.goal.for_two_classes().value(profile.tally.counts.at(cut))),
            counts=Counts(*profile.tally.counts.at(cut).cells).plain(),
            summary=None if self.goal.unit else summary,
            constraints=(),
            guarantee=None,
            cost_ratio=None,
            findings=(),
        )
        rule = Rule(threshold, direction=self.goal.direction, tuning=tuning)
        return self.rule._deciding_by(rule)._file()

    @cached_property
    def charts(self) -> list[Chart]:
        if self.goal.is_about_answers:
            caption = "Answering more rows makes more of the answers wrong."
            chart = _trade_off(self.profile, "Risk against coverage", caption, COVERAGE, RISK)
            up = Scale.holding("risk", 0, 1.5 * RISK(self.profile.counts)[-1], is_share=True)
            return [replace(chart, y=up), scores_chart(self.profile, self.score, "right")]
        return [
            measure_chart(self.profile, self.goal, self.score),
            scores_chart(self.profile, self.score, self.positive),
        ]

    @cached_property
    def more_charts(self) -> list[Chart]:
        """For specialists, who must ask for them."""
        profile = self.profile
        charts = [precision_recall_chart(profile)]
        if not self.goal.has_true_negatives:
            return charts
        charts.append(roc_chart(profile))
        if profile.has_probabilities and not profile.is_estimated:
            charts.append(reliability_chart(profile, self.score, self.positive))
            charts.append(decision_chart(profile))
        return charts


def _edits(old: object, new: object, path: list[str]) -> Iterator[list[object]]:
    """What makes one JSON value into another: a path and a value, or a path and a splice."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in new:
            yield from _edits(old[key], new[key], [*path, key])
    elif old != new and isinstance(old, list) and isinstance(new, list):
        start = _shared(old, new)
        end = _shared(old[start:][::-1], new[start:][::-1])
        yield [path, new[start : len(new) - end], start, len(old) - start - end]
    elif old != new:
        yield [path, new]


def _shared(first: list[object], second: list[object]) -> int:
    """How many items two lists start with in common."""
    return sum(takewhile(bool, map(eq, first, second)))


def measure_chart(profile: Profile, goal: Goal, score: str) -> Chart:
    allowed = goal.feasible(profile.tally.counts)
    cuts = np.array(profile.thresholds, dtype=float)
    values = goal.value(profile.tally.counts)
    band = profile.band(replace(goal, zero_division=0))
    marks = [Mark("line", cuts, values, "main")]
    if band is not None:
        marks.insert(0, Mark("area", cuts, band[1], "main", "range of chance", floor=band[0]))
    if not allowed.all():
        top = np.where(allowed.repeat(2)[:-1], -math.inf, math.inf)
        marks.insert(0, Mark("area", cuts.repeat(2)[1:], top, "broken", NOT_ALLOWED))
    name = goal.measure.words
    up = (
        share_scale(name)
        if goal.measure.exact_test
        else Scale.holding(name, 0, values, [] if band is None else band)
    )
    across = Scale.holding(f"threshold on {score}", profile.tally.low, profile.tally.high)
    caption = "Where the line is flat, the exact threshold matters little."
    return Chart(
        f"{sentence_case(name)} at each threshold", caption, across, up, marks, (cuts, values)
    )


def precision_recall_chart(profile: Profile) -> Chart:
    caption = "Catching more costs more false alarms."
    measures = CATALOGUE["recall"], CATALOGUE["precision"]
    return _trade_off(profile, "Precision and recall", caption, *measures)


def roc_chart(profile: Profile) -> Chart:
    caption = "The nearer the top left corner, the better the scores."
    return _trade_off(profile, "ROC curve", caption, CATALOGUE["fpr"], CATALOGUE["recall"])


def _trade_off(profile: Profile, title: str, caption: str, across: Measure, up: Measure) -> Chart:
    xs, ys = (measure(profile.counts) for measure in (across, up))
    marks = [
        Mark("area", ends, 1, "broken", NOT_ALLOWED) for ends in _forbidden(profile.goal, across)
    ]
    marks += [
        Mark("area", [0, 1], high, "broken", NOT_ALLOWED, floor=low)
        for low, high in _forbidden(profile.goal, up)
    ]
    marks.append(Mark("line", xs, ys, "main"))
    return Chart(title, caption, share_scale(across.words), share_scale(up.words), marks, (xs, ys))


def _forbidden(goal: Goal, measure: Measure) -> Iterator[tuple[float, float]]:
    """The ranges of a share that a constraint rules out."""
    for constraint in goal.constraints:
        if constraint.measure == measure:
            yield (0, constraint.bound) if constraint.is_floor else (constraint.bound, 1)
        elif constraint.measure == _COMPLEMENTS.get(measure):
            yield (1 - constraint.bound, 1) if constraint.is_floor else (0, 1 - constraint.bound)


def reliability_chart(profile: Profile, score: str, positive: str) -> Chart:
    means, shares, lows, highs = profile.reliability()
    marks = [Mark("area", means, highs, "main", floor=lows)]
    across = Scale.holding(score, means)
    if profile.has_probabilities:
        marks.append(Mark("dashes", [0, 1], [0, 1], "other", "if they were exact"))
        across = Scale(score, 0, 1)
    marks += [Mark("line", means, shares, "main"), Mark("dots", means, shares, "main")]
    caption = f"How often rows with a given score were {positive}."
    axes = across, share_scale(f"share that is {positive}")
    return Chart("Scores as probabilities", caption, *axes, marks, (profile.thresholds, None))


def decision_chart(profile: Profile) -> Chart:
    risks, by_score, everyone = profile.decision_curve()
    marks = [
        Mark(
            "dashes",
            risks,
            np.where(everyone >= 0, everyone, np.nan),
            "other",
            "acting on every row",
        ),
        Mark("line", risks, by_score, "main", "acting by the score"),
    ]
    caption = "The gain over doing nothing, for someone who would act at a given risk."
    axes = (
        Scale("risk at which acting is worthwhile", 0, 1),
        Scale.holding("net benefit", 0, np.maximum(by_score, 0)),
    )
    return Chart("Decision curve", caption, *axes, marks, (profile.thresholds, None))


def scores_chart(profile: Profile, score: str, positive: str) -> Chart:
    marks = []
    for side, (tone, label) in enumerate((("other", "the others"), ("main", positive))):
        edges, shares = profile.histogram(side)
        marks.append(Mark("area", edges.repeat(2)[1:-1], shares.repeat(2), f"{tone} solid", label))
    up = Scale.holding("share of each kind", 0, *(mark.ys for mark in marks), is_share=True)
    caption = "Where the two overlap, any threshold makes mistakes."
    across = Scale.holding(score, edges)
    trail = profile.thresholds, None
    return Chart("How the scores are spread", caption, across, up, marks, trail)
