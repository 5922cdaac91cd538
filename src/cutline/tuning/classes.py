"""Tuning for one true class a row."""

from dataclasses import replace

import numpy as np

from cutline.arrays import Floats
from cutline.errors import InputError
from cutline.findings.on_labels import among, of_undefined_share
from cutline.inputs.multiclass_data import MulticlassData
from cutline.measures.averages import over_classes
from cutline.measures.costs import CostMatrix
from cutline.measures.counts import Counts
from cutline.measures.goal import Goal
from cutline.probability.calibration import expit
from cutline.probability.fitting import fit_calibration
from cutline.rules.classes import ClassRule
from cutline.search.offsets import Stakes, best_offsets
from cutline.tally.label_sources import Marks
from cutline.tally.memory import Rows
from cutline.tuning.binary import OneClassError, record


def tune_classes(data: MulticlassData, goal: Goal) -> ClassRule:
    """Offsets that do at least as well on these rows as the highest score does."""
    if goal.constraints or goal.method == "prior":
        option = "`subject_to`" if goal.constraints else '`method="prior"`'
        raise InputError(
            f"{option} does not apply to a score for each of several classes. Leave it out."
        )
    if data.weights is not None and not data.weights.all():
        data = replace(data.take(data.weights > 0), origin=data.origin)
    if len(np.unique(data.truth)) < 2:
        raise OneClassError("There is only one class. Add rows of the others.")
    classes = len(data.names)
    log_scale = data.scale.is_probability and goal.direction == "higher"
    rule = ClassRule(
        classes=data.names, offsets=(0.0,) * classes, log_scale=log_scale, direction=goal.direction
    )
    scores, seen = rule.merits(data.scores), _stakes(np.eye(classes)[data.truth], data, goal)
    stakes = _stakes(_probabilities(data, goal), data, goal) if goal.method == "smooth" else seen
    offsets = best_offsets(scores, stakes)
    # What the curves expect may fall short of argmax on these rows; then the offsets are shrunk.
    floor = seen.of(scores, 0 * offsets)
    shrunk = (offsets * share + 0.0 for share in (1, 0.75, 0.5, 0.25, 0))
    offsets = next(trial for trial in shrunk if seen.of(scores, trial) >= floor)
    rule = replace(rule, offsets=tuple(offsets.tolist()))
    return _recorded(rule, data, goal, goal.measure.sign * seen.of(scores, offsets))


def _stakes(truth: Floats, data: MulticlassData, goal: Goal) -> Stakes:
    def merit(counts: Counts) -> Floats:
        values = goal.measure.sign * over_classes(goal.measure, counts, goal.zero_division)
        return np.where(np.isnan(values), -np.inf, values)

    truth = truth if data.weights is None else truth * data.weights[:, None]
    price = goal.measure
    return Stakes(
        truth, truth @ price.among(data.names) if isinstance(price, CostMatrix) else None, merit
    )


def _probabilities(data: MulticlassData, goal: Goal) -> Floats:
    """Each class calibrated against the rest, then scaled to sum to 1."""
    columns = np.zeros(data.scores.shape)
    for position in np.unique(data.truth):
        scores = np.ascontiguousarray(data.scores[:, position])
        tally = Rows(data.truth == position, scores, data.scale, data.weights).by_score()
        curve = fit_calibration(tally.facing(descending=goal.direction == "higher"), data.scale)
        columns[:, position] = expit(curve.log_odds_of(scores))
    return np.asarray(columns / columns.sum(axis=1, keepdims=True))


def _recorded(rule: ClassRule, data: MulticlassData, goal: Goal, value: float) -> ClassRule:
    marks = Marks.of_classes(data.truth, rule.chosen(data.scores, data.names), len(data.names))
    counts = marks.by_label(data.weights).map(lambda cell: cell[0])
    undefined = int(np.isnan(goal.measure(counts)).sum()) if goal.measure.average == "macro" else 0
    findings = [
        *among("no_positives", data.names, counts.positives == 0, "no rows to tune on."),
        *among(
            "never_chosen",
            data.names,
            (counts.flagged == 0) & (counts.positives > 0),
            "never chosen.",
        ),
        *of_undefined_share(undefined, "label", goal.measure.name, goal.zero_division),
    ]
    total = counts.map(np.sum)
    tuning = record(
        goal, data.origin, data.scale, total, value=value, undefined=undefined, findings=findings
    )
    return replace(rule, tuning=tuning)
