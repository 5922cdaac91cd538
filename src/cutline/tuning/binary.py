"""Tuning one threshold on checked data."""

import math
from collections.abc import Iterable

from cutline.errors import InputError, counted, quoted
from cutline.findings.evidence import cost_ratio
from cutline.findings.on_cuts import of_choice, of_undefined
from cutline.inputs.binary_data import BinaryData, Origin
from cutline.inputs.numbers import ScoreScale
from cutline.measures.counts import Counts
from cutline.measures.goal import Goal
from cutline.rules.record import Finding, Tuning
from cutline.rules.threshold import Rule
from cutline.search.choice import Choice, choose
from cutline.tally.refine import Source
from cutline.tally.sources import source_of
from cutline.tally.tally import Tally


class OneClassError(InputError):
    """The rows lack a class. A resample that does is passed over."""


def tune_binary(data: BinaryData, goal: Goal) -> Rule:
    """The best threshold."""
    return rule_of(choose_for(data, goal), data, goal)


def choose_for(data: BinaryData, goal: Goal) -> Choice:
    """The best cut, with the tally that it was found on."""
    source = source_of(data)
    return choose(
        source, both_classes(source, data.origin, goal), data.scale, goal.for_two_classes()
    )


def rule_of(choice: Choice, data: BinaryData, goal: Goal) -> Rule:
    """A choice as a rule, with all that it remembers."""
    goal, origin, scale = goal.for_two_classes(), data.origin, data.scale
    counts = choice.counts
    value = float(goal.measure(counts.at_prevalence(goal.prevalence)))
    undefined = math.isnan(value)
    tuning = record(
        goal,
        origin,
        scale,
        counts,
        value=float(goal.value(counts)) if undefined else value,
        undefined=int(undefined),
        findings=[*of_choice(choice, scale, goal), *of_undefined(goal, undefined)],
        ratio=cost_ratio(choice, goal),
    )
    return Rule(choice.threshold, direction=goal.direction, tuning=tuning)


def both_classes(source: Source, origin: Origin, goal: Goal) -> Tally:
    """The first tally, in the goal's direction. With one class there is nothing to separate."""
    tally = source.overview().facing(descending=goal.direction == "higher")
    negatives, positives = tally.counts.tn[0], tally.counts.fn[0]
    if not (negatives and positives):
        absent = "negative" if positives else "positive"
        weight = " with any weight" if origin.weighted else ""
        raise OneClassError(
            f"There is only one class: no {absent} examples{weight} in "
            f"{counted(origin.rows, 'row')}, taking {quoted(origin.pos_label)} as positive. "
            "Add rows of both classes, or check `pos_label`."
        )
    return tally


def record(
    goal: Goal,
    origin: Origin,
    scale: ScoreScale,
    counts: Counts,
    *,
    value: float,
    undefined: int,
    findings: Iterable[Finding],
    ratio: float | None = None,
) -> Tuning:
    """What a rule of any kind remembers."""
    return Tuning(
        measure=goal.measure.name,
        method=goal.method,
        value=value,
        counts=Counts(counts.tp, counts.fp, counts.fn, counts.tn).plain(),
        rows=origin.rows,
        dropped=origin.dropped,
        weighted=origin.weighted,
        pos_label=origin.pos_label,
        label_column=origin.label_column,
        score_column=origin.score_column,
        score_range=(float(scale.low), float(scale.high)),
        zero_division=goal.zero_division,
        undefined=undefined,
        constraints=tuple(map(str, goal.constraints)),
        guarantee=goal.guarantee,
        prevalence=goal.prevalence,
        cost_ratio=ratio,
        findings=(*findings, *dropped_rows(origin)),
    )


def dropped_rows(origin: Origin) -> list[Finding]:
    """Rows left out on request are still counted."""
    if not origin.dropped:
        return []
    message = f"Left out {counted(origin.dropped, 'row')} as incomplete or ignored."
    return [Finding("dropped_rows", message)]
