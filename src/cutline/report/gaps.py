"""Gaps between groups in words: first what the evidence supports, and then the extremes."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Protocol

from cutline.data.values import Label
from cutline.inference.estimate import Estimate
from cutline.inference.gaps import Gap
from cutline.measures import Measure
from cutline.measures.averages import GapMeasure
from cutline.messages import format_value, joined, quoted
from cutline.report.summary import Grid

MAX_NAMED = 3


class Group(Protocol):
    def __getitem__(self, measure: Measure, /) -> Estimate: ...


def differences(
    gaps: Mapping[GapMeasure, Gap], groups: Mapping[Label, Group], tiny: Collection[Label]
) -> Iterator[str]:
    """A sentence for each gap that is beyond chance. The ``tiny`` groups' rates are not told."""
    for measure, gap in gaps.items():
        pairs = [pair for pair in gap.apart if not any(name in tiny for name in pair)]
        if not pairs:
            continue
        # Of equalized odds, the rate in which the clearest pair differs most.
        first, second = (groups[name] for name in pairs[0])
        rate = max(measure.rates, key=lambda rate: first[rate].value - second[rate].value)
        top = pairs[0][0]
        below = [
            f"{quoted(lower)} ({format_value(groups[lower][rate].value)})"
            for higher, lower in pairs
            if higher == top
        ]
        yield (
            f"The {rate.words} is {format_value(first[rate].value)} for {quoted(top)}, and clearly "
            f"lower for {joined(below, most=MAX_NAMED)}."
        )
    if gaps and not any(gap.apart for gap in gaps.values()):
        rates = dict.fromkeys(rate.words for measure in gaps for rate in measure.rates)
        yield f"No two groups differ beyond chance in {joined(list(rates), last='or')}."


def grid(gaps: Mapping[GapMeasure, Gap], tiny: Collection[Label]) -> Iterator[Grid]:
    """The extremes are often the smallest groups, so the clearest pair is named beside them."""

    def rows(hidden: Collection[Label]) -> list[list[str]]:
        def shown(name: Label | None) -> str:
            return "" if name is None else "a tiny group" if name in hidden else str(name)

        return [
            [
                measure.words,
                str(gap),
                " over ".join(map(shown, gap.apart[0])) if gap.apart else "none",
                shown(gap.highest),
                shown(gap.lowest),
            ]
            for measure, gap in gaps.items()
        ]

    if gaps:
        header = ["", "value", "clearest pair beyond chance", "highest", "lowest"]
        whole = Grid("Between the groups", header, rows(()))
        yield replace(whole, on_page=replace(whole, rows=rows(tiny))) if tiny else whole
