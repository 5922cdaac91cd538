"""The picture that suits each kind of result."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from cutline.inference.baseline import Baseline, Profile
from cutline.inference.estimate import Estimate
from cutline.measures import CATALOGUE, Measure
from cutline.messages import format_share, format_value
from cutline.report.charts import Bar, Bars, Chart, Mark, Picture, Scale
from cutline.report.explorer import scores_chart, share_scale
from cutline.report.parts_table import PartsTable
from cutline.report.words import sentence_case

MAX_BARS = 24
TONES = "main", "second", "third", "fourth", "other"
WHISKERS = "Each line is the range that chance allows."


def estimate_bars(title: str, estimates: Mapping[str, Estimate]) -> Bars:
    bars = [
        Bar(name, own.value, format_value(own.value), own.low, own.high)
        for name, own in estimates.items()
    ]
    return Bars(title, WHISKERS, bars)


def gain_bars(measure: Measure, own: Estimate, baseline: Baseline | None) -> Iterator[Bars]:
    if baseline:
        found = estimate_bars(
            f"{sentence_case(measure.words)}, beside the alternative", {"this rule": own}
        )
        other = Bar(baseline.name, baseline.value, format_value(baseline.value), tone="other")
        yield replace(found, bars=[*found.bars, other])


def of_parts(table: PartsTable, score: str, positive: str) -> Iterator[Picture]:
    parts = table.parts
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
            yield Bars(f"Threshold by {parts.kind}", "", bars)
    else:
        yield _by_part(table, table.measures[0])
        marks = [Mark("dots", recall, precision, "main")]
        caption = f"Each dot is one {parts.kind}. The best are at the top right."
        yield Chart(
            "Precision and recall", caption, share_scale("recall"), share_scale("precision"), marks
        )


def _by_part(table: PartsTable, measure: Measure) -> Picture:
    parts = table.parts
    values = table.values(measure)
    title = f"{sentence_case(measure.words)} by {parts.kind}"
    if len(values) > MAX_BARS:
        sizes = np.maximum(parts.counts.positives, 1)
        across = Scale("positive rows", 1, max(sizes.max(), 10), is_log=True)
        caption = f"Each dot is one {parts.kind}. Those with few positives are the least sure."
        return Chart(
            title,
            caption,
            across,
            Scale.holding(measure.words, 0, values),
            [Mark("dots", sizes, values, "main")],
        )
    unsure = (Estimate(value, math.nan, math.nan) for value in values)
    found = estimate_bars(
        title,
        dict(zip(map(str, parts.names), table.estimates.get(measure.name, unsure), strict=True)),
    )
    return found if table.estimates else replace(found, caption="")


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
        chart = scores_chart(parts.profile, score, positive)
        cuts = [
            Mark("line", [cut, cut], [-math.inf, math.inf], tone, f"threshold for {name}")
            for name, cut, tone in zip(parts.names, parts.thresholds, TONES[1:], strict=False)
            if cut is not None
        ]
        yield replace(chart, marks=[*chart.marks, *cuts], trail=None)


def overlaid(profiles: Mapping[str, Profile]) -> Iterator[Chart]:
    """Several systems' curves, each with a dot at its threshold."""
    for title, names in (
        ("ROC curves", ("fpr", "recall")),
        ("Precision and recall", ("recall", "precision")),
    ):
        across, up = (CATALOGUE[name] for name in names)
        marks = []
        for (name, profile), tone in zip(profiles.items(), TONES, strict=False):
            xs, ys = across(profile.counts), up(profile.counts)
            marks += [
                Mark("line", xs, ys, tone, name),
                Mark("dots", [xs[profile.cut]], [ys[profile.cut]], f"{tone} large"),
            ]
        if marks:
            caption = "Each dot is a system's tuned threshold."
            yield Chart(title, caption, share_scale(across.words), share_scale(up.words), marks)
