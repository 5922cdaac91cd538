"""The picture that suits each kind of result."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from cutline.inference.baseline import Baseline, Profile
from cutline.inference.estimate import Estimate
from cutline.measures import CATALOGUE, Measure
from cutline.messages import format_share, format_value, listed
from cutline.report.explorer import scores_chart, share_scale
from cutline.report.summary import Bar, Bars, Chart, Mark, Picture, Scale
from cutline.report.tables import PartsTable
from cutline.report.words import sentence_case
from cutline.rules.summary import ScoreSummary

MAX_BARS = 24
TONES = "main", "second", "third", "fourth", "fifth", "sixth", "seventh", "other"
WHISKERS = "Each line is the range that chance allows."


def estimate_bars(title: str, estimates: Mapping[str, Estimate], measure: Measure) -> Bars:
    bars = [
        Bar(name, estimate.value, format_value(estimate.value), estimate.low, estimate.high)
        for name, estimate in estimates.items()
    ]
    return Bars(title, WHISKERS, bars, full=float(measure.bounds[1] == 1))


def gain_bars(measure: Measure, estimate: Estimate, baseline: Baseline | None) -> Iterator[Bars]:
    if baseline:
        chart = estimate_bars(
            f"{sentence_case(measure.words)}, beside the alternative",
            {"this rule": estimate},
            measure,
        )
        other = Bar(baseline.name, baseline.value, format_value(baseline.value), tone="other")
        yield replace(chart, bars=[*chart.bars, other])


def of_parts(table: PartsTable, score: str, positive: str) -> Iterator[Picture]:
    table = table.for_page()
    parts = table.parts
    if not parts.names:
        return
    precision, recall = (table.values(CATALOGUE[name]) for name in ("precision", "recall"))
    if parts.kind == "action":
        yield from _of_actions(table, score, positive)
    elif parts.kind == "score":
        yield _share_bars(
            "What each score catches alone",
            f"Of the rows that are {positive}.",
            parts.names,
            recall,
        )
        yield _share_bars(
            "How often each is right", "Of the rows that it flags.", parts.names, precision
        )
    elif len(parts.names) <= MAX_BARS:
        yield from (_by_part(table, measure) for measure in table.measures[:4])
        if (
            parts.kind != "class"
            and None not in parts.thresholds
            and len(set(parts.thresholds)) > 1
        ):
            cuts = zip(parts.names, cast(Sequence[float], parts.thresholds), strict=True)
            bars = [
                Bar(str(name), cut, f"{cut:.4g}", tone="second")
                for name, cut in cuts
                if math.isfinite(cut)
            ]
            yield Bars(f"Threshold by {parts.kind}", "", bars, full=0)
    else:
        yield _by_part(table, table.measures[0])
        sizes = np.maximum(parts.counts.positives, 1)
        across = Scale("positive rows", 1, max(sizes.max(), 10), is_log=True)
        measure = table.measures[0]
        values = np.where(parts.counts.positives > 0, table.values(measure), np.nan)
        yield Chart(
            f"{sentence_case(measure.words)} and size",
            f"Each dot is one {parts.kind}. Those with few positives are the least sure.",
            across,
            Scale.holding(measure.words, 0, values),
            [Mark("dots", sizes, values, "main")],
        )


def _by_part(table: PartsTable, measure: Measure) -> Picture:
    parts = table.parts
    title = f"{sentence_case(measure.words)} by {parts.kind}"
    shown = table.order
    if len(shown) > MAX_BARS:
        shown = shown[: MAX_BARS // 2]
        title += f", the worst {len(shown)} of {len(parts.names):,}"
    unsure = [Estimate(value, math.nan, math.nan) for value in table.values(measure)]
    estimates = table.estimates.get(measure.name, unsure)
    chart = estimate_bars(
        title, {str(parts.names[place]): estimates[place] for place in shown}, measure
    )
    return chart if table.estimates else replace(chart, caption="")


def flag_rate_chart(
    title: str, summaries: Mapping[str, ScoreSummary], threshold: float, rule_name: str = "the rule"
) -> Chart:
    """Summaries with the same edges. The last is drawn as the main one."""
    marks = []
    for place, (name, summary) in enumerate(summaries.items(), start=1):
        shares = np.cumsum(summary.weights)[:-1] / sum(summary.weights)
        is_last = place == len(summaries)
        tone = "main" if is_last else "other"
        marks.append(Mark("line" if is_last else "dashes", summary.edges, shares, tone, name))
    least = min(float(np.min(marks[0].ys)), 0.1) / 3
    up = Scale("share of rows flagged", least, 1, is_share=True, is_log=True)
    rule = Mark("line", [threshold] * 2, [least, 1], "second", rule_name)
    return Chart(title, "", Scale.holding("threshold", marks[0].xs), up, [*marks, rule])


def _share_bars(title: str, caption: str, names: Sequence[object], shares: Sequence[float]) -> Bars:
    pairs = list(zip(names, shares, strict=True))[:MAX_BARS]
    return Bars(
        title, caption, [Bar(str(name), share, format_share(share)) for name, share in pairs]
    )


def _of_actions(table: PartsTable, score: str, positive: str) -> Iterator[Picture]:
    parts = table.parts
    rates, recall = (table.values(CATALOGUE[name]) for name in ("flag_rate", "recall"))
    yield _share_bars("Where all rows go", "", parts.names, rates)
    yield _share_bars(f"Where the rows that are {positive} go", "", parts.names, recall)
    if parts.profile:
        chart = scores_chart(parts.profile.for_page(), score, positive)
        cuts = [
            Mark("line", [cut, cut], [-math.inf, math.inf], tone, f"threshold for {name}")
            for name, cut, tone in zip(parts.names, parts.thresholds, TONES[1:], strict=False)
            if cut is not None
        ]
        yield replace(chart, marks=[*chart.marks, *cuts], trail=None)


def overlaid(profiles: Mapping[str, Profile]) -> Iterator[Chart]:
    """Several systems' curves, each with a dot at its threshold."""
    profiles = {name: profile.for_page() for name, profile in profiles.items()}
    for title, names in (
        ("ROC curves", ("fpr", "recall")),
        ("Precision and recall", ("recall", "precision")),
    ):
        across, up = (CATALOGUE[name] for name in names)
        marks = []
        for (name, profile), tone in zip(profiles.items(), TONES, strict=False):
            if across.needs_true_negatives and not profile.goal.has_true_negatives:
                continue
            xs, ys = across(profile.counts), up(profile.counts)
            marks += [
                Mark("line", xs, ys, tone, name),
                Mark("dots", [xs[profile.cut]], [ys[profile.cut]], f"{tone} large"),
            ]
        if marks:
            caption = "Each dot is a system's tuned threshold."
            if left_out := list(profiles)[len(TONES) :]:
                caption += f" There is no room for {listed(left_out)}."
            yield Chart(title, caption, share_scale(across.words), share_scale(up.words), marks)
