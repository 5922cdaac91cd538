"""Sentences and tables that several results share."""

import math
from collections.abc import Iterator, Mapping, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any

from cutline.display.blocks import Grid, Summary, confusion
from cutline.measures import CATALOGUE, Counts, Goal
from cutline.messages import counted, format_count, format_value, quoted
from cutline.rules import BaseRule, Tuning
from cutline.rules.combined import Contribution
from cutline.uncertainty.by_action import Action

PARTS = {"tuned": "tuned alike", "given": "at own thresholds", "thresholding": "from thresholding"}
MOST_ROWS = 20
MAIN_MEASURES = ("f1", "precision", "recall", "specificity", "accuracy", "flag_rate")


def headline(rule: BaseRule, score: str | None = None) -> str:
    """The decision in a sentence."""
    words = rule.describe(score or rule.score_column or "score")
    return words[0].upper() + words[1:]


def in_plain_words(rule: BaseRule, counts: Counts) -> Iterator[str]:
    """What the decisions come to, for someone who knows no measure by name."""
    if rule.needs.classes:
        yield f"It chooses the right class for {counts.tp / counts.positives:.0%} of rows."
    elif rule.needs.has_one_matrix and counts.positives and counts.flagged:
        yield (
            f"It catches {counts.tp / counts.positives:.0%} of positives, and "
            f"{counts.tp / counts.flagged:.0%} of what it flags is positive."
        )


def tags_a_row(rule: BaseRule, counts: Counts, labels: int) -> Iterator[str]:
    """A flood of tags can hide behind a good average, but not behind this."""
    if rule.needs.scores == "labels":
        given, true = (labels * tags / counts.total for tags in (counts.flagged, counts.positives))
        yield f"It gives {given:.2f} tags a row, where the truth has {true:.2f}."


def confusion_of(rule: BaseRule, counts: Counts, scope: str) -> list[Grid]:
    """Summed over classes, two by two would count each row once for every class."""
    return [confusion(counts, f"Confusion matrix{scope}")] if rule.needs.has_one_matrix else []


def rounded_outwards(low: float, high: float) -> str:
    """A range to six digits, which still holds all that it held."""
    ends = ((low, ROUND_FLOOR), (high, ROUND_CEILING))
    rounded = (Context(6, rounding).create_decimal(repr(end)) for end, rounding in ends)
    return " to ".join(f"{float(end):.6g}" for end in rounded)


def conditions(tuning: Tuning, by_segment: bool) -> Iterator[str]:
    """What else shaped a rule."""
    if tuning.constraints:
        where = " in each group" if by_segment and not tuning.joint else ""
        how = "as estimated for the pool" if tuning.labelled else "as met on the tuning rows"
        if tuning.guarantee:
            rows = "this pool" if tuning.labelled else "new rows"
            how = f"guaranteed to hold on {rows} with probability {tuning.guarantee}"
        yield f"Subject to {' and '.join(tuning.constraints)}{where}, {how}."
    yield from _how_near(tuning)
    yield from population(tuning.prevalence)
    if ratio := tuning.cost_ratio:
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


def in_sample(tuning: Tuning) -> str:
    """The optimistic value, labelled as such."""
    positive = "" if tuning.pos_label is None else f", positive class {quoted(tuning.pos_label)}"
    if tuning.labelled:
        return (
            f"Going by {counted(tuning.labelled, 'label')}, {tuning.measure} is about "
            f"{format_value(tuning.value)} on all {counted(tuning.rows, 'row')} "
            f"({tuning.method} method{positive})."
        )
    return (
        f"In sample, which is optimistic, {tuning.measure} is {format_value(tuning.value)} "
        f"({counted(tuning.rows, 'row')}{positive}, {tuning.method} method)."
    )


def convention(zero_division: object, undefined: int) -> str:
    """How 0/0 was treated."""
    treated = "is skipped" if zero_division == "skip" else f"counts as {zero_division}"
    touched = counted(undefined, "value") if undefined else "no value here"
    return f"0/0 {treated}; that touches {touched}."


def worst_labels(labels: Sequence[Mapping[str, Any]]) -> Grid:
    """Every platypus, and the worst of the other labels."""
    shown = labels[: MOST_ROWS + sum(record["platypus"] for record in labels)]
    columns = ["f1", "precision", "recall", "flag_rate"]
    is_gated = any(record["verdict"] for record in labels)
    rows = [
        [
            f"{record['label']}{' (platypus)' if record['platypus'] else ''}",
            format_count(record["tp"] + record["fn"]),
            *(format_value(record[name]) for name in columns),
            *([record["verdict"] or ""] if is_gated else []),
        ]
        for record in shown
    ]
    title = f"Labels, worst first{_out_of(len(shown), len(labels))}"
    return Grid(title, ["", "positives", *columns, *(["verdict"] if is_gated else [])], rows)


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


def _out_of(shown: int, total: int) -> str:
    return f" ({shown:,} of {total:,})" if shown < total else ""


def parts_of(rule: BaseRule) -> list[Grid]:
    """The thresholds of a rule that has several."""
    if not (parts := rule.parts()):
        return []
    kind, name, words = parts
    shown = [[str(key), value] for key, value in list(words.items())[:MOST_ROWS]]
    return [Grid(f"By {kind}{_out_of(len(shown), len(words))}", [kind, name], shown)]


def rule_summary(rule: BaseRule, goal: Goal, beside: Mapping[str, Counts]) -> Summary:
    """A tuned rule on its own rows, beside other cuts of the same scores."""
    tuning = rule.tuning
    assert tuning is not None
    columns = {"tuned": tuning.counts, **beside}
    scaled = [counts.at_prevalence(tuning.prevalence) for counts in columns.values()]
    others = [float(goal.for_two_classes().value(counts)) for counts in beside.values()]
    values = {tuning.measure: [tuning.value, *others]}
    if rule.needs.classes:
        values.setdefault("accuracy", [tuning.counts.tp / tuning.counts.positives])
    for name in MAIN_MEASURES if rule.needs.has_one_matrix else ():
        values.setdefault(name, [float(CATALOGUE[name](counts)) for counts in scaled])
    rows = [[name, *map(format_value, row)] for name, row in values.items()]
    scope = "in sample, all labels together" if rule.needs.scores == "labels" else "in sample"
    scope = "estimated for the pool" if tuning.labelled else scope
    grids = confusion_of(rule, tuning.counts, f", {scope}")
    grids.append(Grid(f"Measures, {scope}", ["", *columns], rows))
    grids = parts_of(rule) + grids
    tags = tags_a_row(rule, tuning.counts, rule.needs.label_count)
    sentences = [in_sample(tuning), *tags, *conditions(tuning, rule.needs.segments is not None)]
    if tuning.undefined:
        sentences.append(convention(tuning.zero_division, tuning.undefined))
    return Summary(headline(rule), sentences, grids, rule.findings)
