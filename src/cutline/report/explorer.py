"""The slider through a score's thresholds, and the charts that follow it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cutline.arrays import Floats
from cutline.inference.baseline import Profile
from cutline.measures import CATALOGUE, Goal, Measure
from cutline.measures.lookup import by_name
from cutline.messages import format_count, format_share, format_value
from cutline.report.charts import Chart, Mark, Scale
from cutline.report.words import headline, sentence_case
from cutline.rules import Rule

_CELLS = {"tp": "Caught", "fn": "Missed", "fp": "False alarms", "tn": "Rightly passed"}
_COMPLEMENTS = {CATALOGUE["fpr"]: CATALOGUE["specificity"], CATALOGUE["recall"]: CATALOGUE["fnr"]}
NOT_ALLOWED = "breaks a requirement"


def share_scale(title: str) -> Scale:
    return Scale(title, 0, 1, is_share=True)


@dataclass(frozen=True)
class Explorer:
    """Every figure is computed here, so each measure has one definition: the library's.

    ``score`` and ``positive`` are what the user calls the score and the positive class.
    """

    title: str
    profile: Profile
    score: str
    positive: str

    @cached_property
    def goal(self) -> Goal:
        return replace(self.profile.goal.for_two_classes(), zero_division="skip")

    @cached_property
    def _measures(self) -> list[Measure]:
        required = (constraint.measure for constraint in self.goal.constraints)
        usual = (CATALOGUE[name] for name in ("precision", "recall", "flag_rate", "f1"))
        return list(by_name(self.goal.measure, *required, *usual).values())[:4]

    @property
    def names(self) -> list[str]:
        return [*_CELLS.values(), *(sentence_case(measure.words) for measure in self._measures)]

    @cached_property
    def stops(self) -> list[dict[str, object]]:
        """Sliding to the right always raises the threshold."""
        profile = self.profile
        values = [(each, each(profile.counts)) for each in self._measures]
        stops: list[dict[str, object]] = []
        for cut, threshold in enumerate(profile.thresholds):
            counts = profile.tally.counts.at(cut)
            cells = (
                round(cell) if profile.is_estimated else cell
                for cell in (getattr(counts, name) for name in _CELLS)
            )
            measures = (
                (format_share if each.exact_test else format_value)(own[cut])
                for each, own in values
            )
            stops.append(
                {
                    "rule": headline(Rule(threshold, direction=self.goal.direction), self.score),
                    "figures": [*map(format_count, cells), *measures],
                    "status": self._status(cut),
                    "broken": not self._allowed[cut],
                    "markers": [chart.marker(cut) for chart in self.charts],
                }
            )
        return stops[::-1] if profile.tally.descending else stops

    @property
    def chosen(self) -> int:
        profile = self.profile
        return len(profile.tally) - profile.cut if profile.tally.descending else profile.cut

    @cached_property
    def _allowed(self) -> Floats:
        return self.goal.feasible(self.profile.tally.counts).astype(float)

    def _status(self, cut: int) -> str:
        counts = self.profile.counts.at(cut)
        broken = [
            each.words for each in self.goal.constraints if not each.admits(each.measure(counts))
        ]
        if broken:
            return f"This breaks the requirement: {' and '.join(broken)}."
        kept = " and ".join(each.words for each in self.goal.constraints)
        return f"On these rows, this keeps to {kept}." if kept else ""

    @cached_property
    def charts(self) -> list[Chart]:
        profile = self.profile
        charts = [
            measure_chart(profile, self.goal, self.score),
            precision_recall_chart(profile),
            scores_chart(profile, self.score, self.positive),
            roc_chart(profile),
        ]
        if profile.has_probabilities and not profile.is_estimated:
            charts.append(reliability_chart(profile, self.score, self.positive))
            charts.append(decision_chart(profile))
        return charts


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
    for each in goal.constraints:
        if each.measure == measure:
            yield (0, each.bound) if each.is_floor else (each.bound, 1)
        elif each.measure == _COMPLEMENTS.get(measure):
            yield (1 - each.bound, 1) if each.is_floor else (0, 1 - each.bound)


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
    risks, own, everyone = profile.decision_curve()
    marks = [
        Mark(
            "dashes",
            risks,
            np.where(everyone >= 0, everyone, np.nan),
            "other",
            "acting on every row",
        ),
        Mark("line", risks, own, "main", "acting by the score"),
    ]
    caption = "The gain over doing nothing, for someone who would act at a given risk."
    axes = (
        Scale("risk at which acting is worthwhile", 0, 1),
        Scale.holding("net benefit", 0, np.maximum(own, 0)),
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
