"""Tuning for rows that can have several labels."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from cutline.arrays import Bools
from cutline.errors import InputError
from cutline.findings.on_cuts import of_guarantee, of_prior
from cutline.findings.on_labels import among, of_labels, of_rarity, of_undefined_share, platypuses
from cutline.inputs.multilabel_data import MultilabelData
from cutline.measures.averages import for_labels, mean_of, over_labels
from cutline.measures.counts import CELLS, Counts
from cutline.measures.goal import Goal
from cutline.probability.decide import beta_of
from cutline.probability.fitting import fit_calibration
from cutline.rules.labels import LabelRule, ManyLabels, RowRule, bounded, off_threshold
from cutline.rules.record import Finding
from cutline.search import shared
from cutline.search.by_key import LabelSearch, each_alone, jointly
from cutline.search.choice import counts_at
from cutline.tally.label_sources import LabelRows, Marks, label_rows
from cutline.tally.sources import prefetch
from cutline.tally.tally import Tally
from cutline.tuning.binary import OneClassError, record


def tune_labels(data: MultilabelData, goal: Goal) -> ManyLabels:
    """The best rule of the shape that the goal asks for."""
    goal = _settled(goal)
    always = never = None
    if goal.bounds_labels and not goal.per_row:
        always, never = bounded(data.scores, goal.min_labels, goal.max_labels, goal.direction)
    rows = label_rows(data, always, never, descending=goal.direction == "higher")
    positives = rows.positives
    if not positives.any():
        raise OneClassError("No label has any positive examples. Add rows that have labels.")
    each = replace(goal, constraints=tuple(c for c in goal.constraints if not c.measure.average))
    overall = replace(goal, constraints=tuple(c for c in goal.constraints if c.measure.average))
    search = LabelSearch(rows, data.scale, each, (positives > 0) & (rows.stored > 0))
    common: dict[str, Any] = {
        "labels": data.names if data.is_lazy else data.scores.names,
        "direction": goal.direction,
        "min_labels": goal.min_labels,
        "max_labels": goal.max_labels,
        "long": data.long,
    }
    if goal.per_row:
        rule: ManyLabels = _row_rule(search, common)
        unmet = np.zeros(len(rows), dtype=bool)
    else:
        found, one = _thresholds(search, overall, always)
        thresholds = tuple(found.get(j, off_threshold(goal.direction)) for j in range(len(rows)))
        rule = LabelRule(thresholds=thresholds, shared=one, **common)
        unmet = (
            ~np.isin(np.arange(len(rows)), list(found)) & (positives > 0) & bool(each.constraints)
        )
    return _recorded(rule, rows, goal, [*_of_labels_off(data, goal, positives == 0, unmet)])


def _settled(goal: Goal) -> Goal:
    """Fill in the rule's shape, and refuse what cannot be done exactly or honestly."""
    measure = for_labels(goal.measure)
    average = measure.average
    per_label = average == "macro" if goal.per_label is None else goal.per_label
    alone = per_label and average == "macro"
    on_labels = [c for c in goal.constraints if not c.measure.average]
    averages = {c.measure.average for c in goal.constraints} - {None}
    refusals = {
        "A per-example measure ties a row's labels together, so it takes one shared threshold, "
        "or `per_row=True`; not `per_label=True`.": per_label and average == "samples",
        "`per_row=True` maximises each row's own value, so it needs a measure such as "
        "f1_samples, and takes no constraints.": goal.per_row
        and (average != "samples" or goal.constraints),
        "A per-example measure takes constraints on the micro average only, such as "
        "precision_micro>=0.9.": average == "samples" and on_labels,
        "A constraint applies to each label (precision>=0.9), or, unless each is tuned alone, "
        "to the micro average (precision_micro>=0.9).": averages - (set() if alone else {"micro"}),
        "`min_labels` forces flags that a label's constraints may forbid. "
        "Use one of the two.": goal.min_labels and on_labels,
        "With several labels, `guarantee` needs each label tuned alone: a _macro measure with a "
        "threshold for each label.": goal.guarantee and not alone,
        '`method="prior"` needs a _macro measure with a threshold for each label.': goal.method
        == "prior"
        and not alone,
    }
    for reason, applies in refusals.items():
        if applies:
            raise InputError(reason)
    return replace(goal, measure=measure, per_label=per_label)


def _thresholds(
    search: LabelSearch, overall: Goal, always: Bools | None
) -> tuple[dict[int, float], float | None]:
    """The thresholds of the labels that are on, and the shared one if there is one."""
    average, rows = overall.measure.average, search.rows
    if not search.live.any():
        return {}, None if overall.per_label else off_threshold(overall.direction)
    if overall.per_label:
        return (each_alone(search) if average == "macro" else jointly(search, overall)), None
    if average == "samples":
        one = shared.over_rows(search, overall, always)
    elif average == "micro" and not search.goal.constraints:
        one = shared.for_micro(search, overall)
    else:
        one = shared.over_labels(search, overall)

    def meets_constraints(label: int) -> bool:
        counts = counts_at(rows.source(label), one, overall.direction, rows.overview(label))
        return bool(search.goal.feasible(counts))

    on = (j for j in range(len(rows)) if not search.goal.constraints or meets_constraints(j))
    return dict.fromkeys(on, one), one


def _row_rule(search: LabelSearch, common: dict[str, Any]) -> RowRule:
    goal = search.goal
    beta = beta_of(goal.measure)
    curves = {
        label: fit_calibration(search.rows.by_score(label), search.scale, search.pooled_curve)
        for label in search.each("Calibrating labels")
    }
    calibrations = tuple(map(curves.get, range(len(search.rows))))
    return RowRule(calibrations=calibrations, beta=beta, zero_division=goal.zero_division, **common)


def _of_labels_off(
    data: MultilabelData, goal: Goal, empty: Bools, unmet: Bools
) -> Iterator[Finding]:
    own = goal.per_label or goal.per_row
    fate = "switched off" if own else "left to the shared threshold"
    yield from among("no_positives", data.names, empty, f"no positives to tune on, so {fate}.")
    needs = " and ".join(map(str, goal.constraints))
    text = f"cannot meet {needs}, so switched off. Relax it, or improve their scores."
    yield from among("labels_off", data.names, unmet, text, grave=True)


def _recorded(rule: ManyLabels, rows: LabelRows, goal: Goal, notes: list[Finding]) -> ManyLabels:
    data, measure = rows.data, goal.measure
    if data.is_lazy:
        counts = _counts_from_tallies(rule, rows)
    else:
        marks = Marks.of_labels(data, rule.flags(data.scores))
        counts = marks.by_label(data.weights).map(lambda cell: cell[0])
    total: Counts = counts.map(np.sum)
    if measure.average == "samples":
        parts, noun = marks.by_row(), "row"
        value = mean_of(
            measure(parts, goal.zero_division), 1.0 if data.weights is None else data.weights
        )
    else:
        parts, noun = (counts, "label") if measure.average == "macro" else (total, "average")
        value = over_labels(measure, counts, goal.zero_division)
    undefined = int(np.isnan(measure(parts)).sum())
    findings = [
        *of_labels(data.names, counts, platypuses(rows, counts)),
        *notes,
        *of_rarity(data.names, rows.positives, goal.method if goal.per_label else ""),
        *of_undefined_share(undefined, noun, measure.name, goal.zero_division),
        *of_prior(goal),
        *of_guarantee(goal, "label"),
    ]
    tuning = record(
        goal,
        data.origin,
        data.scale,
        total,
        value=float(value),
        undefined=undefined,
        findings=findings,
    )
    return replace(rule, tuning=tuning)


def _counts_from_tallies(rule: Any, rows: LabelRows) -> Counts:
    def holds_threshold(label: int, tally: Tally) -> Bools:
        threshold = rule.thresholds[label]
        return np.asarray((tally.low <= threshold) & (threshold <= tally.high))

    if rule.shared is not None:
        prefetch(rows.data, holds_threshold)
    each = [
        counts_at(rows.source(j), t, rule.direction, rows.overview(j))
        for j, t in enumerate(rule.thresholds)
    ]
    tp, fp, fn, tn = (np.array([getattr(counts, cell) for counts in each]) for cell in CELLS)
    return Counts(tp, fp, fn, tn)
