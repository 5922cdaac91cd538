"""One true class a row: from a score for each class, or from cut points of one score."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from cutline.arrays import Array, Floats, Indices
from cutline.data.binary import BinaryData
from cutline.data.cautions import flip_direction
from cutline.data.classes import MulticlassData, read_multiclass, read_ordered
from cutline.data.labels import positions
from cutline.data.multilabel import Marks
from cutline.data.names import near_key
from cutline.errors import InputError, OneClassError
from cutline.families.base import RuleT, Trials, Tuned, record
from cutline.families.columns import ColumnFamily, about_labels
from cutline.families.findings import Ranking, check_alike, weak_scores
from cutline.families.inputs import Inputs
from cutline.families.support import ROW_OPTIONS
from cutline.inference.baseline import Breakdown
from cutline.inference.by_label import ClassOutcomes
from cutline.inference.drift import Signals, ranks_within
from cutline.inference.estimate import Sampling
from cutline.inference.findings import check_undefined_share
from cutline.inference.outcomes import Outcomes
from cutline.measures import Counts
from cutline.measures.averages import over_classes
from cutline.measures.costs import CostMatrix
from cutline.messages import Message, Option, listed
from cutline.probability.calibration import expit
from cutline.rules import Tuning
from cutline.rules.classes import ClassRule
from cutline.rules.grades import GradeRule
from cutline.search.by_key import stacked_keys
from cutline.search.classes import OffsetObjective, best_cut_points, best_offsets
from cutline.search.curves import fit_calibration
from cutline.search.exact import place_threshold
from cutline.search.pooling import fit_pooled
from cutline.search.smooth import Expected
from cutline.search.temperature import scaled_probabilities
from cutline.tally.sources import Rows, evenly_fine
from cutline.tally.tally import Tally

# So many classes show the common curve well enough, and bound its cost.
MAX_CLASSES_POOLED = 100
# Temperature scaling helps where rows are few. Beyond this many scores it would only cost time.
MAX_SCALED_CELLS = 100_000
# Curves have more freedom, so they fit their own rows better. Beyond this, a softmax is wrong.
MAX_LOG_LOSS_RATIO = 1.3


class ClassFamily(ColumnFamily[MulticlassData, RuleT]):
    """What families share whose rules choose one class for each row."""

    judging_options = frozenset({"subject_to", "joint"})
    reasons: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("subject_to", "guarantee"),
        "every row gets some class, so holding one class to a floor moves its errors to the others",
    )

    @abstractmethod
    def _marks(self, data: MulticlassData, rule: RuleT) -> Marks: ...

    @abstractmethod
    def _score_of_truth(self, data: MulticlassData) -> Array:
        """For each row, the score that speaks for its true class."""

    def _tuning(self, data: MulticlassData, rule: RuleT, value: float) -> Tuning:
        names = data.names
        measure = self.goal.measure
        counts = self._marks(data, rule).by_label(data.weights)
        undefined = int(np.isnan(measure(counts)).sum()) if measure.average == "macro" else 0
        is_absent = counts.positives == 0
        findings = [
            *about_labels("no_positives", names, is_absent, "no rows to tune on."),
            *about_labels(
                "never_chosen", names, (counts.flagged == 0) & ~is_absent, "never chosen."
            ),
            *check_undefined_share(undefined, "label", self.goal),
        ]
        return record(data, self.goal, counts.map(np.sum), value, undefined, findings)

    def outcomes(self, data: MulticlassData, tried: Trials[RuleT], sampling: Sampling) -> Outcomes:
        marked = [(self._marks(data.take(rows), rule), rows) for rule, rows in tried]
        outcomes = ClassOutcomes.from_marks(data, marked, sampling)
        return replace(outcomes, is_ordered="order" in self.special_measures)

    def drift_signals(self, data: MulticlassData) -> Signals:
        truth = data.truth
        commonness = np.bincount(truth)[truth] / len(truth)
        ranks = ranks_within(self._score_of_truth(data), truth)
        return Signals(commonness, ranks / np.sqrt(commonness), ranks)

    def breakdown(self, data: MulticlassData, rule: RuleT, sampling: Sampling) -> Breakdown:
        names = data.names
        marks = self._marks(data, rule)
        cells = marks.positives[1] * len(names) + marks.flagged[1]
        matrix = np.bincount(cells, data.weights, len(names) ** 2).reshape(len(names), -1)
        thresholds = (None, *(rule.threshold or {}).values())
        counts = marks.by_label(data.weights)
        return Breakdown("class", names, thresholds, counts, matrix.astype(float))

    def mistakes(self, data: MulticlassData, rule: RuleT, labels: Sequence[str]) -> Indices:
        return np.flatnonzero(~self._marks(data, rule).right)


class ClassOffsets(ClassFamily[ClassRule]):
    subject = "a score for each class"
    rule_types = (ClassRule,)
    options = ROW_OPTIONS | {"ignore_labels", "background"}
    special_measures = frozenset({"cost matrix"})
    default_measure = "f1_macro"
    usual_measures = ("f1_macro", "precision_macro", "accuracy", "balanced_accuracy", "gmean")

    def read(self, inputs: Inputs) -> MulticlassData:
        return read_multiclass(inputs.y_true, inputs.scores, inputs.options)

    def fit(self, data: MulticlassData) -> Tuned[ClassRule]:
        """Offsets that do at least as well on these rows as the highest score does."""
        if data.origin.background is not None and not self.goal.measure.average:
            reason = f" leaves a class out of an average, and {self.goal.measure.name} is none."
            raise InputError(Option("background"), reason, " Use f1_micro or f1_macro.")
        if data.weights is not None and not data.weights.all():
            data = replace(data.take(data.weights > 0), origin=data.origin)
        if len(np.unique(data.truth)) < 2:
            raise OneClassError("There is only one class. Add rows of the others.")
        log_scale = data.scale.is_probability and self.goal.descending
        rule = replace(self._rule_from(data, None), log_scale=log_scale)
        scores = rule._merits(data.scores)
        seen = self._objective(data, np.eye(len(data.names))[data.truth])
        floor = seen.at(scores, np.zeros(len(data.names)))
        objective = seen
        are_alike = False
        if self.goal.method == "smooth":
            probabilities, are_alike = self._probabilities(data)
            if scores.size <= MAX_SCALED_CELLS and len(data.names) <= MAX_CLASSES_POOLED:
                probabilities = _with_temperature(probabilities, scores, data)
            objective = self._objective(data, probabilities)
        offsets = np.zeros(len(data.names))
        if not (are_alike and objective.costs is None and data.averaged.all()):
            offsets = best_offsets(scores, objective, is_smooth=objective is not seen)
        # What the curves expect may fall short of argmax on these rows; then offsets are shrunk.
        shrunk = (offsets * share + 0.0 for share in (1, 0.75, 0.5, 0.25, 0))
        offsets = next(trial for trial in shrunk if seen.at(scores, trial) >= floor)
        value = self.goal.measure.sign * seen.at(scores, offsets)
        rule = replace(rule, offsets=tuple(offsets.tolist()))
        rule = replace(rule, tuning=self._tuning(data, rule, value))
        return Tuned(rule._noting(check_alike(rule.offsets, "classes") if are_alike else ()))

    def breakdown(self, data: MulticlassData, rule: ClassRule, sampling: Sampling) -> Breakdown:
        places = positions(data.names, rule.classes, "is no class of the rule")
        offsets = tuple(rule.offsets[place] for place in places)
        return replace(
            super().breakdown(data, rule, sampling), thresholds=offsets, are_offsets=True
        )

    def _alternative(self, data: MulticlassData, rule: ClassRule) -> tuple[str, Any]:
        return "taking the best score", None

    def _objective(self, data: MulticlassData, truth: Floats) -> OffsetObjective:
        truth = truth if data.weights is None else truth * data.weights[:, None]
        measure = self.goal.measure
        costs = truth @ measure.class_costs(data.names) if isinstance(measure, CostMatrix) else None
        return OffsetObjective(truth, costs, self.goal, data.averaged)

    def _probabilities(self, data: MulticlassData) -> tuple[Floats, bool]:
        """Each class calibrated against the rest, with pooling, then scaled to sum to 1."""

        def tally_of(columns: list[int]) -> Tally:
            truth = (data.truth[:, None] == columns).ravel()
            weights = None if data.weights is None else data.weights.repeat(len(columns))
            rows = Rows(truth, data.scores[:, columns].ravel(), data.scale, weights)
            return evenly_fine(rows, rows.overview().facing(descending=self.goal.descending))

        seen = np.unique(data.truth).tolist()
        stacks = stacked_keys((key, tally_of([key])) for key in seen)
        whole = tally_of(seen[:MAX_CLASSES_POOLED])
        common = fit_pooled(whole, [key_stack.stack for key_stack in stacks], data.scale)
        columns = np.zeros(data.scores.shape)
        for batch in stacks:
            expected = Expected.of(batch.stack, common.curve.axis, common)
            for place, key in enumerate(batch.keys):
                columns[:, key] = expit(
                    expected.calibration(place).log_odds_of(data.scores[:, key])
                )
        return np.asarray(columns / columns.sum(axis=1, keepdims=True)), common.are_alike

    def _rule_from(self, data: MulticlassData, given: Any) -> ClassRule:
        if given is not None:
            raise InputError(
                "Several classes take no threshold. Give a rule, or none for argmax. To judge a "
                "one-hot truth as tags, give a list with a threshold for each."
            )
        names = data.names
        return ClassRule(classes=names, offsets=(0.0,) * len(names), direction=self.goal.direction)

    def _marks(self, data: MulticlassData, rule: ClassRule) -> Marks:
        in_data = positions(rule.classes, data.names, "has no score column")
        chosen = in_data[rule._on_checked(data.scores[:, in_data])]
        return Marks.from_classes(data.truth, chosen, len(data.names))

    def _score_of_truth(self, data: MulticlassData) -> Array:
        return np.asarray(data.scores[np.arange(len(data.truth)), data.truth])


def _with_temperature(by_curves: Floats, merits: Floats, data: MulticlassData) -> Floats:
    """Average the calibration curves' probabilities with those of a temperature-scaled softmax.

    Curves suit any scores, while the softmax is more precise where it fits. The curves are used
    alone if the softmax's log loss is over `MAX_LOG_LOSS_RATIO` times theirs.
    """
    is_least = merits == merits.min()
    if 1 < is_least.sum() < merits.size:
        # A probability of 0, or a masked logit, counts as half of the least other probability.
        merits = np.maximum(merits, merits[~is_least].min() - np.log(2))
    by_softmax = scaled_probabilities(merits, data.truth, data.weights)
    rows = np.arange(len(merits))
    of_curves, of_softmax = (
        np.average(-np.log(probabilities[rows, data.truth] + 1e-12), weights=data.weights)
        for probabilities in (by_curves, by_softmax)
    )
    return (
        by_curves if of_softmax > MAX_LOG_LOSS_RATIO * of_curves else (by_curves + by_softmax) / 2
    )


class CutPoints(ClassFamily[GradeRule]):
    subject = "ordered classes"
    rule_types = (GradeRule,)
    options = ROW_OPTIONS | {"ignore_labels", "order"}
    special_measures = frozenset({"cost matrix", "order"})
    usual_measures = (
        "quadratic_kappa",
        "linear_kappa",
        "accuracy",
        "balanced_accuracy",
        "f1_macro",
    )

    def read(self, inputs: Inputs) -> MulticlassData:
        if inputs.scores.width > 1:
            raise InputError(
                "Ordered classes are cut from one score. From a probability for each class, take "
                "the expected class: the sum of each probability times its class's position."
            )
        return read_ordered(inputs.y_true, inputs.scores, inputs.options)

    def fit(self, data: MulticlassData) -> Tuned[GradeRule]:
        goal = self.goal
        costs = self._costs(data)
        tally, weights = self._tally(data)
        if np.count_nonzero(weights.any(axis=1)) < 2:
            raise OneClassError("There is only one class. Add rows of the others.")
        aimed = self._expected(data, tally, weights) if goal.method == "smooth" else weights
        # The tally starts from the scores that get the highest class.
        starts = best_cut_points(aimed[:, ::-1], costs, against_chance=goal.measure.needs_order)
        cuts = (len(tally) - starts).tolist()
        rule = self._rule_from(data, [place_threshold(tally, cut, data.scale) for cut in cuts])
        rule = replace(rule, tuning=self._tuning(data, rule, self._value(weights, cuts, costs)))
        # By how well the scores part the upper classes from the lower.
        remedy = Message("Check ", Option("order"), " and ", Option("direction"))
        weak = weak_scores(tally, tally.counts.at(0), "The data", remedy)
        return Tuned(rule._noting([weak] if weak and weak.code == "reversed_scores" else []))

    def rankings(self, data: MulticlassData) -> list[Ranking]:
        remedy = Message(
            "Check ", Option("order"), ", or use ", flip_direction(self.goal.descending)
        )
        return [Ranking([self._tally(data)[0]], remedy=remedy)]

    def _alternative(self, data: MulticlassData, rule: GradeRule) -> tuple[str, Any] | None:
        with suppress(InputError):
            return "rounding the score", self._rule_from(data, None)
        return None

    def _costs(self, data: MulticlassData) -> Floats:
        measure = self.goal.measure
        if not measure.suits_order:
            raise InputError(
                f"Cut points cannot be tuned for {measure.name}. Choose quadratic_kappa, "
                "linear_kappa, accuracy or a cost matrix."
            )
        costs = measure.class_costs(data.names)
        return 1 - np.eye(len(data.names)) if costs is None else costs

    def _tally(self, data: MulticlassData) -> tuple[Tally, Floats]:
        """The distinct scores, and each class's weight at each."""
        data = data if data.weights is None else data.take(data.weights > 0)
        scores, bins = np.unique(data.scores, return_inverse=True)
        classes = len(data.names)
        sums = np.bincount(data.truth * len(scores) + bins, data.weights, classes * len(scores))
        weights = sums.reshape(classes, -1).astype(np.float64)
        scores = scores + np.float64(0) if data.scale.fits_float else scores
        upper = weights[classes // 2 :].sum(axis=0)
        tally = Tally(scores, scores, np.array([[weights.sum(axis=0) - upper, upper]]))
        descending = self.goal.descending
        return tally.facing(descending=descending), weights[:, ::-1] if descending else weights

    def _expected(self, data: MulticlassData, tally: Tally, weights: Floats) -> Floats:
        """The expected weight of each class in each bin, from curves of P(class >= k | score)."""
        at_least = np.zeros((len(weights) + 1, len(tally)))
        at_least[0] = 1
        for grade in np.flatnonzero(weights.any(axis=1)):
            truth = data.truth >= grade
            chance: Floats | float = 1.0
            if weights[:grade].any():
                rows = BinaryData(
                    truth, data.scores, weights=data.weights, scale=data.scale, origin=data.origin
                ).source
                grade_tally = rows.by_score().facing(descending=self.goal.descending)
                chance = expit(fit_calibration(grade_tally, data.scale).log_odds_of(tally.centres))
            at_least[: grade + 1] = np.maximum(at_least[: grade + 1], chance)
        return np.asarray(-np.diff(at_least, axis=0) * weights.sum(axis=0))

    def _value(self, weights: Floats, cuts: list[int], costs: Floats) -> float:
        stretches = pairwise([weights.shape[1], *cuts, 0])
        confusion = np.array([weights[:, start:stop].sum(axis=1) for stop, start in stretches]).T
        tp = np.diag(confusion)
        fp = confusion.sum(axis=0) - tp
        fn = confusion.sum(axis=1) - tp
        paid = Counts(0, (confusion * costs).sum(axis=0), 0, 0)
        counts = Counts(tp, fp, fn, confusion.sum() - tp - fp - fn, paid)
        return float(over_classes(self.goal.measure, counts, self.goal.zero_division))

    def _rule_from(self, data: MulticlassData, given: Any) -> GradeRule:
        """From the cut points. With none, numbers are rounded to the nearest class."""
        names = data.names
        if given is None:
            sizes = [name for name in names if not isinstance(name, str)]
            if sizes != sorted(sizes) or len(sizes) < len(names) or not self.goal.descending:
                raise InputError("These scores cannot be rounded to classes. Give the cut points.")
            given = [(low + high) / 2 for low, high in pairwise(sizes)]
        thresholds = tuple(given) if np.ndim(given) else (given,)
        return GradeRule(classes=names, thresholds=thresholds, direction=self.goal.direction)

    def _marks(self, data: MulticlassData, rule: GradeRule) -> Marks:
        if list(map(near_key, rule.classes)) != list(map(near_key, data.names)):
            fault = f"The rule is for {listed(rule.classes)}, in that order. Leave out "
            raise InputError(fault, Option("order"))
        return Marks.from_classes(data.truth, rule._on_checked(data.scores), len(data.names))

    def _score_of_truth(self, data: MulticlassData) -> Array:
        return data.scores
