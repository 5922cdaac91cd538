"""Sentences and tables that several results share, among them a rule's gain in plain words."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

import numpy as np

from cutline.data.labels import infer_positive
from cutline.data.values import Label
from cutline.inference.baseline import Baseline, Breakdown
from cutline.inference.outcomes import Action
from cutline.measures import CATALOGUE, Counts, Goal
from cutline.measures.catalogue import COVERAGE, RISK
from cutline.measures.lookup import by_name
from cutline.messages import counted, format_count, format_share, format_value, plural, quoted
from cutline.report.summary import Grid, Summary, confusion
from cutline.report.tables import PartsTable, class_matrix, reweighed
from cutline.rules import BaseRule, Tuning
from cutline.rules.combined import Contribution
from cutline.rules.sql import shortest
from cutline.tally.disclosure import MIN_GROUP_ROWS

# Rows are counted out of a thousand, or out of more until this many of them are positive.
MIN_SHOWN = 10

PARTS = {"tuned": "tuned alike", "given": "at own thresholds", "thresholding": "from thresholding"}
MAIN_MEASURES = ("f1", "precision", "recall", "specificity", "accuracy", "flag_rate")


def class_name(pos_label: Label | None) -> str:
    """The positive class's own name, unless that is just 1, true or yes."""
    is_a_name = isinstance(pos_label, str) and infer_positive([pos_label]) is None
    return quoted(pos_label) if is_a_name else "positive"


def in_plain_words(
    rule: BaseRule,
    counts: Counts,
    pos_label: Label | None,
    parts: Breakdown | None,
    goal: Goal,
    *,
    is_estimate: bool,
) -> Iterator[str]:
    if not counts.positives:
        return

    def it(verb: str) -> str:
        return f"expect it to {verb}" if is_estimate else f"it {verb}s"

    if math.isnan(counts.total):
        if counts.flagged > 0:
            yield f"Expect {format_share(counts.tp / counts.flagged)} of its flags to be right."
    elif goal.is_about_answers and counts.flagged and not rule._needs.classes:
        yield (
            f"{sentence_case(it('answer'))} {format_share(counts.flagged / counts.total)} of "
            f"the rows, with {format_share(counts.fp / counts.flagged)} of those answers wrong. "
            f"Of all answers, {format_share(counts.negatives / counts.total)} would be."
        )
    elif goal.unit and counts.flagged and rule._needs.has_one_matrix:
        things = "positive pixels" if goal.has_true_negatives else "things to be found"
        yield (
            f"{sentence_case(it('find'))} {format_share(counts.tp / counts.positives)} of the "
            f"{things}, with {format_share(counts.tp / counts.flagged)} of its flags right."
        )
    elif rule._needs.classes:
        right = 1000 * counts.tp / counts.positives
        yield f"Of every 1,000 rows, {it('put')} {right:,.0f} in the right class."
    elif rule._needs.has_labels and counts.flagged:
        yield (
            f"{sentence_case(it('find'))} {format_share(counts.tp / counts.positives)} of the true "
            f"tags, with {format_share(counts.tp / counts.flagged)} of its tags right."
        )
    elif rule._needs.actions and parts and parts.kind == "action":
        yield from _of_actions(parts, pos_label, goal.prevalence)
    elif rule._needs.has_one_matrix and not rule._needs.has_labels:
        batch = _batch(counts)
        per_batch = counts.times(batch / counts.total)
        yield (
            f"Of every {batch:,} rows, {per_batch.positives:,.0f} are {class_name(pos_label)}. "
            f"{sentence_case(it('flag'))} {per_batch.tp:,.0f} of those, "
            f"and {per_batch.fp:,.0f} of the others."
        )


def _of_actions(
    parts: Breakdown, pos_label: Label | None, prevalence: float | None
) -> Iterator[str]:
    counts = parts.counts.at_prevalence(prevalence)
    batch = _batch(counts.at(0))
    per_batch = counts.times(batch / counts.total)
    shares = (
        f"{rows:,.0f} get {quoted(name)} ({positives:,.0f} of them {class_name(pos_label)})"
        for name, rows, positives in zip(parts.names, per_batch.flagged, per_batch.tp, strict=True)
    )
    yield f"Of every {batch:,} rows{'' if prevalence else ' like these'}, {', '.join(shares)}."
    if len(parts.names) > 2:
        ends = per_batch.flagged[0] + per_batch.flagged[-1]
        settled = format_share(ends / batch)
        yield f"Against reviewing every row, the first and last actions save {settled} of the work."


def _batch(counts: Counts) -> int:
    batch = 1000
    while batch * counts.positives < MIN_SHOWN * counts.total and batch < 10**7:
        batch *= 10
    return batch


def against(baseline: Baseline | None, rule: BaseRule, value: float, goal: Goal) -> Iterator[str]:
    """``value`` is the rule's, to set beside the baseline's."""
    if baseline is None or math.isnan(baseline.counts.total):
        return
    counts = baseline.counts.at_prevalence(goal.prevalence)
    name = baseline.name[0].upper() + baseline.name[1:]
    measure = goal.measure
    gain = measure.sign * (value - baseline.value)
    has_keys = rule._needs.has_labels or goal.unit
    is_plain = rule._needs.has_one_matrix and not has_keys and counts.positives
    if is_plain and counts.flagged and counts.unflagged and not goal.is_about_answers:
        scaled = counts.times(_batch(counts) / counts.total)
        yield f"{name} would flag {scaled.tp:,.0f} of those, and {scaled.fp:,.0f} of the others."
    is_of_all_rows = goal.joint or rule._needs.segments is None
    constraints = goal.for_two_classes().constraints if is_plain else goal.constraints
    checked = [
        constraint
        for constraint in constraints
        if is_of_all_rows
        and (
            is_plain
            or (goal.unit and constraint.measure.exact_test and not constraint.measure.average)
        )
    ]
    broken = [
        constraint.words
        for constraint in checked
        if not constraint.admits(constraint.measure(counts))
    ]
    if broken:
        yield f"{name} would not keep to {' and '.join(broken)}."
    elif measure.is_money:
        cost, other, saved = (
            format_count(float(f"{1000 * per_row:.3g}"))
            for per_row in (value, baseline.value, abs(gain))
        )
        outcome = f"a saving of {saved}" if gain >= 0 else f"a loss of {saved}"
        yield (
            f"Mistakes cost {cost} for every 1,000 rows, against {other} with {baseline.name}: "
            f"{outcome}."
        )
    elif not math.isnan(gain):
        size = format_value(abs(gain)) if abs(gain) >= 0.0005 else None
        outcome = f"{'gains' if gain > 0 else 'loses'} {size}" if size else "gains nothing"
        other = f"{baseline.name}, which has {format_value(baseline.value)}"
        other += " but may miss the requirements" if len(checked) < len(constraints) else ""
        yield f"In {measure.words} it {outcome} against {other}."
    if baseline.gain is not None and baseline.gain._has_width:
        is_clear = baseline.gain.low > 0 or baseline.gain.high < 0
        yield (
            f"The gain in {measure.words} over {baseline.name} is {baseline.gain}"
            f"{'' if is_clear else ', which is within noise'}."
        )


def headline(rule: BaseRule, score: str | None = None, goal: Goal | None = None) -> str:
    """The decision in a sentence."""
    words = rule.describe(score or rule.score_column or "score")
    return sentence_case(
        re.sub("^flag", "answer", words) if goal and goal.is_about_answers else words
    )


def sentence_case(words: str) -> str:
    return words[:1].upper() + words[1:]


def tags_a_row(rule: BaseRule, counts: Counts, labels: int) -> Iterator[str]:
    """A flood of tags can hide behind a good average, but not behind this."""
    if rule._needs.has_labels:
        given, true = (labels * tags / counts.total for tags in (counts.flagged, counts.positives))
        yield f"It gives {given:.2f} tags a row, where the truth has {true:.2f}."


def worst_group(table: PartsTable | None) -> Iterator[str]:
    has_tiny = bool(table and any(table.parts.are_tiny))
    table = table and table.for_page()
    if not (table and table.is_ranked and table.parts.kind in ("group", "category")):
        return
    parts, measure, place = table.parts, table.measures[0], table.order[0]
    if parts.rows:
        basis = counted(parts.rows[place], table.goal.unit or "row")
    elif measure.exact_test and measure.exact_test.whole == "negatives":
        basis = counted(parts.counts.negatives[place], "negative")
    else:
        basis = counted(parts.counts.positives[place], "positive")
    which = f"with {MIN_GROUP_ROWS} rows or more" if has_tiny else "here"
    yield (
        f"The worst {parts.kind} {which} is {quoted(parts.names[place])}, with {measure.words} of "
        f"{format_value(table.values(measure)[place])} on {basis}."
    )


def confusion_of(
    rule: BaseRule, counts: Counts, scope: str, pos_label: Label | None, goal: Goal
) -> list[Grid]:
    """Summed over classes, two by two would count each row once for every class."""
    if not rule._needs.has_one_matrix:
        return []
    if goal.prevalence is not None or goal.is_partly_labelled:
        counts = counts.at_prevalence(goal.prevalence).map(np.round)
    grid = confusion(counts, f"Decisions{scope}{reweighed(goal)}", class_name(pos_label))
    if goal.is_about_answers:
        rows = [[name, *row[1:]] for name, row in zip(("right", "wrong"), grid.rows, strict=True)]
        return [replace(grid, header=["the answer", "given", "withheld"], rows=rows)]
    if goal.has_true_negatives:
        return [grid]
    return [replace(grid, rows=[grid.rows[0], [*grid.rows[1][:2], ""]])]


def rounded_outwards(low: float, high: float) -> str:
    """A range to six digits, which still holds all that it held."""
    ends = ((low, ROUND_FLOOR), (high, ROUND_CEILING))
    rounded = (Context(6, rounding).create_decimal(repr(end)) for end, rounding in ends)
    return " to ".join(f"{float(end):.6g}" for end in rounded)


def conditions(rule: BaseRule, goal: Goal) -> Iterator[str]:
    """What else shaped a rule."""
    tuning, by_segment = rule._record, rule._needs.segments is not None
    is_for_labels = rule._needs.has_labels and any(c.is_for_each_key for c in goal.constraints)
    is_for_classes = rule._needs.has_way_out and any(
        not constraint.measure.is_about_answers for constraint in goal.constraints
    )
    if tuning.constraints:
        key = "group" if goal.has_true_negatives else "category"
        where = f" in each {key}" if by_segment and not (tuning.joint or goal.gaps) else ""
        if goal.gaps and goal.constraints and not tuning.joint:
            where = " (each group alone, but for gaps)"
        codes = {finding.code for finding in tuning.findings}
        if where and "small_groups" in codes:
            where += " with rows enough"
        if is_for_labels and "labels_off" in codes:
            where = " in each label"
        if where and codes & {"groups_off", "labels_off"}:
            where += " that is not switched off"
        given = " in each class that it gives" * is_for_classes
        if given and len(goal.constraints) > 1:
            given = f" (precision{given})"
        is_planned = tuning.labelled and not goal.is_partly_labelled
        how = "as estimated for all rows" if tuning.labelled else "as met on the tuning rows"
        if tuning.method == "smooth" and (goal.with_margin or goal.gaps):
            rows = "the pool" if is_planned else "new rows"
            one = "one" if len(tuning.constraints) > 1 else "it"
            how = "with a margin: at most one sample in five gives a rule that breaks "
            how += f"{one} on {rows}"
            how += f" in any one {key}" if where and by_segment and goal.constraints else ""
            how += " for any one label" if is_for_labels else ""
            how += " for a class, on average over the classes" if is_for_classes else ""
        if tuning.guarantee:
            rows = "this pool" if is_planned else "new rows"
            how = f"guaranteed to hold on {rows} with probability {tuning.guarantee}"
            how += ", by an asymptotic test" if goal.is_partly_labelled else ""
        yield f"It keeps to {goal.requirements_in_words}{given}{where}, {how}."
    yield from _how_near(tuning, goal)
    yield from population(tuning.prevalence)
    if (ratio := tuning.cost_ratio) and not (
        tuning.constraints or goal.measure.is_money or goal.is_about_answers
    ):
        rounded = format_count(float(f"{ratio:.2g}"))
        alarms = "false alarm" if rounded == "1" else "false alarms"
        yield f"In effect, it treats one miss as costing {rounded} {alarms}."


def _how_near(tuning: Tuning, goal: Goal) -> Iterator[str]:
    """Whether a joint search for the best on the tuning rows found it."""
    is_joint = tuning.joint or (goal.gaps and goal.per_group)
    if not is_joint or tuning.method != "exact" or tuning.guarantee:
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


def in_sample(tuning: Tuning, goal: Goal, *, is_optimistic: bool = True) -> str:
    """The value on the tuning rows, called optimistic unless new rows are expected to do better."""
    positive = "" if tuning.pos_label is None else f", positive class {quoted(tuning.pos_label)}"
    value = format_value(tuning.value)
    rows = counted(tuning.rows, goal.unit or "row")
    how = f"{tuning.method} method{positive}"
    if tuning.labelled:
        labels = counted(tuning.labelled, "label")
        if math.isnan(tuning.value):
            return f"The {labels} leave {goal.measure.words} unknown on all {rows} ({how})."
        return f"Going by {labels}, {goal.measure.words} is about {value} on all {rows} ({how})."
    caveat = ", which is optimistic" if is_optimistic else ""
    return f"In sample, on {rows}, {goal.measure.words} is {value}{caveat} ({how})."


def convention(goal: Goal, undefined: int) -> str:
    """How 0/0 was treated."""
    treated = "is skipped" if goal.zero_division == "skip" else f"counts as {goal.zero_division}"
    what = "0/0, as of two empty masks," if goal.unit and goal.has_true_negatives else "0/0"
    return f"{what} {treated}; that touches {counted(undefined, 'value')}."


def actions(by_action: Mapping[str, Action]) -> Grid:
    *_, last = by_action
    rows = [
        [name, *map(str, (action.share, action.purity, action.of_positives))]
        for name, action in by_action.items()
    ]
    title = f"Actions (purity is the share of positives, but for {quoted(last)} of negatives)"
    return Grid(title, ["", "share of rows", "purity", "share of positives"], rows)


def contributions(added: Sequence[Contribution]) -> Grid:
    rows = [
        [str(contribution.score), format_count(contribution.tp), format_count(contribution.fp)]
        for contribution in added
    ]
    return Grid("What each score adds to the others' flags", ["", "true", "false"], rows)


def parts_of(rule: BaseRule) -> list[Grid]:
    """The thresholds of a rule that has several."""
    if not (parts := rule._parts()):
        return []
    kind, name, words = parts
    rows = [[str(key), value] for key, value in words.items()]
    return [Grid(f"By {kind}", [kind, name], rows, is_long=True)]


def parts_grids(table: PartsTable | None, scope: str) -> list[Grid]:
    return [*class_matrix(table.parts, scope), table.grid(scope)] if table else []


def rule_summary(
    rule: BaseRule,
    goal: Goal,
    beside: Mapping[str, Counts],
    parts: Breakdown | None = None,
    exact: BaseRule | None = None,
    baseline: Baseline | None = None,
    *,
    is_optimistic: bool = True,
) -> Summary:
    """A tuned rule on its own rows, beside other cuts of them and the ``exact`` optimum."""
    tuning = rule.tuning
    assert tuning is not None
    units = plural(goal.unit or "row")
    scope = ", estimated for all rows" if tuning.labelled else f", on the tuning {units}"
    table = PartsTable(parts, goal) if parts else None
    grids = parts_grids(table, scope) or parts_of(rule)
    if rule._needs.has_one_matrix:
        scope += ", all labels together" if rule._needs.has_labels else ""
        grids += confusion_of(rule, tuning.counts, scope, tuning.pos_label, goal)
        grid = _measures_grid(tuning, goal, beside, scope)
        is_mean = goal.unit and goal.measure.average in ("samples", "macro")
        grids.append(_with_tuned_mean(grid, tuning, goal, baseline) if is_mean else grid)
    terms = list(conditions(rule, goal))
    # What is required comes first among them, and belongs at the top.
    required = terms[: bool(tuning.constraints)]
    notes = [
        in_sample(tuning, goal, is_optimistic=is_optimistic),
        *_exact_optimum(rule, exact, goal),
        *terms[len(required) :],
    ]
    if tuning.undefined:
        notes.append(convention(goal, tuning.undefined))
    tags = tags_a_row(rule, tuning.counts, rule._needs.label_count)
    sentences = [*required, *worst_group(table), *tags]
    return Summary(headline(rule, goal=goal), sentences, grids, rule.findings, notes)


def _exact_optimum(rule: BaseRule, exact: BaseRule | None, goal: Goal) -> Iterator[str]:
    """So that nobody who checks by brute force is puzzled."""
    if exact is None:
        return
    units = plural(goal.unit or "row")
    if math.isclose(exact.value, rule.value, rel_tol=1e-9):
        yield f"The exact method does no better on these {units}."
        return
    where = f", at {shortest(exact.threshold)}" if isinstance(exact.threshold, int | float) else ""
    value = f"{goal.measure.words} of {format_value(exact.value)}"
    # For masks and a way out, the default has more to choose from, and may do better in sample.
    if rule._needs.has_images:
        what = "one plain threshold"
    elif goal.measure.sign * (exact.value - rule.value) < 0:
        what = "a simpler rule"
    else:
        what = f"best on these {units} alone"
    yield f"The exact method, which is {what}, has {value} on them{where}."


def _measures_grid(tuning: Tuning, goal: Goal, beside: Mapping[str, Counts], scope: str) -> Grid:
    columns = {"this rule": tuning.counts, **beside}
    scaled = [counts.at_prevalence(tuning.prevalence) for counts in columns.values()]
    goal_measures = [goal.measure, *(constraint.measure for constraint in goal.constraints)]
    plain = [measure for measure in goal_measures if not (measure.average or measure.costs_by_row)]
    usual = [CATALOGUE[name] for name in (MAIN_MEASURES[:3] if goal.unit else MAIN_MEASURES)]
    usual = [COVERAGE, RISK] if goal.is_about_answers else usual
    measures = list(by_name(*plain, *usual).values())
    if math.isnan(tuning.counts.total):
        # Partial labels leave one side of the threshold unknown.
        columns, scaled = {"this rule": tuning.counts}, scaled[:1]
        measures = [measure for measure in measures if not math.isnan(measure(scaled[0]))]
    rows = [
        [measure.words, *(format_value(float(measure(counts))) for counts in scaled)]
        for measure in measures
    ]
    return Grid(f"Measures{scope}", ["", *columns], rows, is_detail=True)


def _with_tuned_mean(grid: Grid, tuning: Tuning, goal: Goal, baseline: Baseline | None) -> Grid:
    """A mean over images or categories is no function of the summed counts, so it is added."""
    values = {"this rule": tuning.value} | ({baseline.name: baseline.value} if baseline else {})
    mean = [format_value(values[name]) if name in values else "" for name in grid.header[1:]]
    pooled = [[f"pooled {name}", *cells] for name, *cells in grid.rows]
    return replace(grid, rows=[[goal.measure.words, *mean], *pooled])
