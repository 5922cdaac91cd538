"""Sentences and tables that several results share."""

import math
from collections.abc import Iterator, Mapping, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

from cutline.display.blocks import Grid, Summary, confusion
from cutline.display.gains import class_name
from cutline.display.parts_table import PartsTable, class_matrix
from cutline.inputs.same_value import Label
from cutline.measures import CATALOGUE, Counts, Goal
from cutline.measures.lookup import by_name
from cutline.messages import counted, format_count, format_value, quoted
from cutline.rules import BaseRule, Tuning
from cutline.rules.combined import Contribution
from cutline.uncertainty.backdrop import Breakdown
from cutline.uncertainty.by_action import Action

PARTS = {"tuned": "tuned alike", "given": "at own thresholds", "thresholding": "from thresholding"}
MOST_ROWS = 20
MAIN_MEASURES = ("f1", "precision", "recall", "specificity", "accuracy", "flag_rate")


def headline(rule: BaseRule, score: str | None = None) -> str:
    """The decision in a sentence."""
    return sentence_case(rule.describe(score or rule.score_column or "score"))


def sentence_case(words: str) -> str:
    return words[:1].upper() + words[1:]


def tags_a_row(rule: BaseRule, counts: Counts, labels: int) -> Iterator[str]:
    """A flood of tags can hide behind a good average, but not behind this."""
    if rule.needs.scores == "labels":
        given, true = (labels * tags / counts.total for tags in (counts.flagged, counts.positives))
        yield f"It gives {given:.2f} tags a row, where the truth has {true:.2f}."


def confusion_of(rule: BaseRule, counts: Counts, scope: str, pos_label: Label | None) -> list[Grid]:
    """Summed over classes, two by two would count each row once for every class."""
    return (
        [confusion(counts, f"Decisions{scope}", class_name(pos_label))]
        if rule.needs.has_one_matrix
        else []
    )


def rounded_outwards(low: float, high: float) -> str:
    """A range to six digits, which still holds all that it held."""
    ends = ((low, ROUND_FLOOR), (high, ROUND_CEILING))
    rounded = (Context(6, rounding).create_decimal(repr(end)) for end, rounding in ends)
    return " to ".join(f"{float(end):.6g}" for end in rounded)


def conditions(tuning: Tuning, goal: Goal, by_segment: bool) -> Iterator[str]:
    """What else shaped a rule."""
    if tuning.constraints:
        where = " in each group" if by_segment and not tuning.joint else ""
        how = "as estimated for the pool" if tuning.labelled else "as met on the tuning rows"
        if tuning.guarantee:
            rows = "this pool" if tuning.labelled else "new rows"
            how = f"guaranteed to hold on {rows} with probability {tuning.guarantee}"
        yield f"It keeps to {' and '.join(each.words for each in goal.constraints)}{where}, {how}."
    yield from _how_near(tuning)
    yield from population(tuning.prevalence)
    if (ratio := tuning.cost_ratio) and not (tuning.constraints or goal.measure.is_money):
        rounded = format_count(float(f"{ratio:.2g}"))
        alarms = "false alarm" if rounded == "1" else "false alarms"
        yield f"In effect, it treats one miss as costing {rounded} {alarms}."


def _how_near(tuning: Tuning) -> Iterator[str]:
    """Whether a joint search for the best on the tuning rows found it."""
    if not tuning.joint or tuning.method != "exact" or tuning.guarantee:
        return
    best = tuning.best_possible
    if best is None:
        yield "The thresholds were chosen together, and are a local optimum."
    elif math.isclose(best, tuning.value, rel_tol=1e-9):
        yield "The thresholds were chosen together, and no others do better on these rows."
    else:
        gap = format_value(abs(best - tuning.value))
        yield f"The thresholds were chosen together, and are within {gap} of the best here."


def population(prevalence: float | None) -> Iterator[str]:
    """Whom the measures are about, if not the rows as they are."""
    if prevalence:
        yield f"Measures are for a population with {prevalence * 100:.4g}% positives."


def in_sample(tuning: Tuning, goal: Goal) -> str:
    """The optimistic value, labelled as such."""
    positive = "" if tuning.pos_label is None else f", positive class {quoted(tuning.pos_label)}"
    value = format_value(tuning.value)
    rows = counted(tuning.rows, "row")
    how = f"{tuning.method} method{positive}"
    if tuning.labelled:
        labels = counted(tuning.labelled, "label")
        return f"Going by {labels}, {goal.measure.words} is about {value} on all {rows} ({how})."
    return f"On its own {rows}, which flatter it, {goal.measure.words} is {value} ({how})."


def convention(zero_division: object, undefined: int) -> str:
    """How 0/0 was treated."""
    treated = "is skipped" if zero_division == "skip" else f"counts as {zero_division}"
    return f"0/0 {treated}; that touches {counted(undefined, 'value')}."


def actions(by_action: Mapping[str, Action]) -> Grid:
    *_, last = by_action
    rows = [
        [name, *map(str, (own.share, own.purity, own.of_positives))]
        for name, own in by_action.items()
    ]
    title = f"Actions (purity is the share of positives, but for {quoted(last)} of negatives)"
    return Grid(title, ["", "share of rows", "purity", "share of positives"], rows)


def contributions(added: Sequence[Contribution]) -> Grid:
    rows = [[str(each.score), format_count(each.tp), format_count(each.fp)] for each in added]
    return Grid("What each score adds to the others' flags", ["", "true", "false"], rows)


def parts_of(rule: BaseRule) -> list[Grid]:
    """The thresholds of a rule that has several."""
    if not (parts := rule.parts()):
        return []
    kind, name, words = parts
    rows = [[str(key), value] for key, value in words.items()]
    return [Grid(f"By {kind}", [kind, name], rows, is_long=True)]


def parts_grids(table: PartsTable | None, scope: str) -> list[Grid]:
    return [*class_matrix(table.parts, scope), table.grid(scope)] if table else []


def rule_summary(
    rule: BaseRule, goal: Goal, beside: Mapping[str, Counts], parts: Breakdown | None = None
) -> Summary:
    """A tuned rule on its own rows, beside other cuts of the same scores."""
    tuning = rule.tuning
    assert tuning is not None
    scope = ", estimated for the pool" if tuning.labelled else ", on the tuning rows"
    grids = parts_grids(PartsTable(parts, goal) if parts else None, scope) or parts_of(rule)
    if rule.needs.has_one_matrix:
        scope += ", all labels together" if rule.needs.scores == "labels" else ""
        grids += confusion_of(rule, tuning.counts, scope, tuning.pos_label)
        grids.append(_measures_grid(tuning, goal, beside, scope))
    notes = [in_sample(tuning, goal), *conditions(tuning, goal, rule.needs.segments is not None)]
    if tuning.undefined:
        notes.append(convention(tuning.zero_division, tuning.undefined))
    tags = list(tags_a_row(rule, tuning.counts, rule.needs.label_count))
    return Summary(headline(rule), tags, grids, rule.findings, notes)


def _measures_grid(tuning: Tuning, goal: Goal, beside: Mapping[str, Counts], scope: str) -> Grid:
    columns = {"this rule": tuning.counts, **beside}
    scaled = [counts.at_prevalence(tuning.prevalence) for counts in columns.values()]
    own = [goal.measure, *(constraint.measure for constraint in goal.constraints)]
    plain = [each for each in own if not (each.average or each.costs_by_row)]
    rows = [
        [measure.words, *(format_value(float(measure(counts))) for counts in scaled)]
        for measure in by_name(*plain, *(CATALOGUE[name] for name in MAIN_MEASURES)).values()
    ]
    return Grid(f"Measures{scope}", ["", *columns], rows)
