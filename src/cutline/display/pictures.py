"""The picture that suits each kind of result."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from cutline.display.charts import Bar, Bars, Chart, Mark, Picture, Scale
from cutline.display.explorer import scores_chart, share_scale
from cutline.display.parts_table import PartsTable
from cutline.display.words import sentence_case
from cutline.labelling.pool import Pool
from cutline.measures import CATALOGUE, Measure
from cutline.messages import format_share, format_value
from cutline.monitoring.reading import Reading
from cutline.uncertainty.backdrop import Baseline
from cutline.uncertainty.estimate import Estimate
from cutline.uncertainty.profile import Profile

MOST_BARS = 24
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
    elif len(parts.names) <= MOST_BARS:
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
    if len(values) > MOST_BARS:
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
    pairs = list(zip(names, shares, strict=True))[:MOST_BARS]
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
        yield replace(chart, marks=[*chart.marks, *cuts])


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


def of_monitoring(
    whole: Reading, periods: Sequence[Reading], groups: Sequence[Reading]
) -> Iterator[Picture]:
    if len(periods) > 1:
        yield from _over_time(periods)
    largest = max(whole.strata, key=lambda stratum: stratum.rows.sum())
    then = np.cumsum(largest.reference.shares)[:-1]
    if len(then) > 1:
        now = np.cumsum(largest.rows)[:-1] / largest.rows.sum()
        edges = largest.reference.summary.edges
        marks = [
            Mark("dashes", edges, then, "other", "in tuning"),
            Mark("line", edges, now, "main", "now"),
        ]
        up = Scale("share of rows flagged", float(then[0]) / 3, 1, is_share=True, is_log=True)
        caption = "If nothing has changed, the lines lie together."
        caption += " This is for the largest group." if len(whole.strata) > 1 else ""
        yield Chart(
            "The scores, then and now", caption, Scale.holding("threshold", edges), up, marks
        )
    shown = sorted(groups, key=lambda group: group.change == "none")[: MOST_BARS // 2] or [whole]
    bars = []
    for own in shown:
        name = "" if own.name is None else f"{own.name}, "
        tone = "main" if own.change == "none" else "second"
        bars.append(Bar(f"{name}now", own.flag_rate, format_share(own.flag_rate), tone=tone))
        expected = own.expected_flag_rate
        bars.append(Bar(f"{name}expected", expected, format_share(expected), tone="other"))
    yield Bars("Share of rows flagged", "", bars)


def _over_time(periods: Sequence[Reading]) -> Iterator[Chart]:
    xs = np.arange(len(periods))
    across = Scale("", 0, len(periods) - 1, names=[str(period.name) for period in periods])
    rates, expected = np.array([(own.flag_rate, own.expected_flag_rate) for own in periods]).T
    marks = [
        Mark("dashes", xs, expected, "other", "expected"),
        Mark("line", xs, rates, "main", "flagged"),
    ]
    if (moved := np.array([period.change != "none" for period in periods])).any():
        marks.append(Mark("dots", xs[moved], rates[moved], "second large", "changed beyond chance"))
    up = Scale.holding("share of rows", 0, 1.1 * rates, 1.1 * expected, is_share=True)
    yield Chart("Flags over time", "", across, up, marks)
    if all(period.has_labels for period in periods):
        values, lows, highs = np.array(
            [(e.value, e.low, e.high) for e in (p.measures["precision"] for p in periods)]
        ).T
        marks = [
            Mark("area", xs, highs, "main", "range of chance", floor=lows),
            Mark("line", xs, values, "main"),
        ]
        caption = "The share of flags that are right, as estimated."
        yield Chart("Precision over time", caption, across, share_scale("precision"), marks)


def of_plan(pool: Pool) -> Iterator[Chart]:
    """By rank, since a plan spends most of its labels among the first few rows."""
    ranks = np.cumsum(pool.rows)
    across = Scale("rows, from the first to be flagged", 1, max(float(ranks[-1]), 10), is_log=True)
    found = {"labels": np.cumsum(pool.labelled), "positives among them": np.cumsum(pool.positives)}
    marks = [
        Mark("line", ranks, own, tone, name)
        for (name, own), tone in zip(found.items(), TONES, strict=False)
    ]
    caption = "Labels go where the threshold may be. Where the lines part, the positives run out."
    yield Chart(
        "Where the labels went",
        caption,
        across,
        Scale.holding("labels so far", 0, found["labels"]),
        marks,
    )
