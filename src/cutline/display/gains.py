"""What a rule comes to, and what it gains, for someone who knows no measure by name."""

import math
from collections.abc import Iterator

from cutline.inputs.positives import infer_positive
from cutline.inputs.same_value import Label
from cutline.measures import Counts, Goal
from cutline.messages import format_count, format_share, format_value, quoted
from cutline.rules import BaseRule
from cutline.uncertainty.backdrop import Baseline, Breakdown

# Rows are counted out of a thousand, or out of more until this many of them are positive.
FEWEST_SHOWN = 10


def class_name(pos_label: Label | None) -> str:
    """The positive class's own name, unless that is just 1, true or yes."""
    is_a_name = isinstance(pos_label, str) and infer_positive([pos_label]) is None
    return quoted(pos_label) if is_a_name else "positive"


def in_plain_words(
    rule: BaseRule, counts: Counts, pos_label: Label | None, parts: Breakdown | None
) -> Iterator[str]:
    if not counts.positives:
        return
    if rule.needs.classes:
        right = 1000 * counts.tp / counts.positives
        yield f"Of every 1,000 rows, it puts {right:,.0f} in the right class."
    elif rule.needs.scores == "labels" and counts.flagged:
        yield (
            f"It finds {format_share(counts.tp / counts.positives)} of the true tags, and "
            f"{format_share(counts.tp / counts.flagged)} of the tags that it gives are right."
        )
    elif rule.needs.scores == "bands" and parts and parts.kind == "action":
        yield from _of_actions(parts, pos_label)
    elif rule.needs.has_one_matrix and rule.needs.scores != "labels":
        batch = _batch(counts)
        each = counts.times(batch / counts.total)
        yield (
            f"Of every {batch:,} rows, {each.positives:,.0f} are {class_name(pos_label)}. "
            f"It flags {each.tp:,.0f} of those, and {each.fp:,.0f} of the others."
        )


def _of_actions(parts: Breakdown, pos_label: Label | None) -> Iterator[str]:
    batch = _batch(parts.counts.at(0))
    each = parts.counts.times(batch / parts.counts.total)
    shares = (
        f"{rows:,.0f} get {quoted(name)} ({positives:,.0f} of them {class_name(pos_label)})"
        for name, rows, positives in zip(parts.names, each.flagged, each.tp, strict=True)
    )
    yield f"Of every {batch:,} rows like these, {', '.join(shares)}."
    if len(parts.names) > 2:
        ends = each.flagged[0] + each.flagged[-1]
        settled = format_share(ends / batch)
        yield f"Against reviewing every row, the first and last actions save {settled} of the work."


def _batch(counts: Counts) -> int:
    batch = 1000
    while batch * counts.positives < FEWEST_SHOWN * counts.total and batch < 10**7:
        batch *= 10
    return batch


def against(baseline: Baseline | None, rule: BaseRule, value: float, goal: Goal) -> Iterator[str]:
    """``value`` is the rule's, to set beside the baseline's."""
    if baseline is None:
        return
    counts = baseline.counts.at_prevalence(goal.prevalence)
    name = baseline.name[0].upper() + baseline.name[1:]
    measure = goal.measure
    gain = measure.sign * (value - baseline.value)
    is_plain = rule.needs.has_one_matrix and rule.needs.scores != "labels" and counts.positives
    if is_plain and counts.flagged and counts.unflagged:
        each = counts.times(_batch(counts) / counts.total)
        yield f"{name} would flag {each.tp:,.0f} of those, and {each.fp:,.0f} of the others."
    broken = []
    if is_plain and (goal.joint or rule.needs.segments is None):
        constraints = goal.for_two_classes().constraints
        broken = [each.words for each in constraints if not each.admits(each.measure(counts))]
    if broken:
        yield f"{name} would not keep to {' and '.join(broken)}."
    elif measure.is_money:
        own, other, saved = (
            format_count(float(f"{1000 * each:.3g}")) for each in (value, baseline.value, abs(gain))
        )
        outcome = f"a saving of {saved}" if gain >= 0 else f"a loss of {saved}"
        yield (
            f"Mistakes cost {own} for every 1,000 rows, against {other} with {baseline.name}: "
            f"{outcome}."
        )
    elif not math.isnan(gain):
        size = format_value(abs(gain)) if abs(gain) >= 0.0005 else None
        outcome = f"{'gains' if gain > 0 else 'loses'} {size}" if size else "gains nothing"
        other = f"{baseline.name}, which has {format_value(baseline.value)}"
        yield f"In {measure.words} it {outcome} against {other}."
