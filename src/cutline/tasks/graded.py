"""Ordered classes and one score: a cut point between each class and the next."""

from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from cutline.arrays import ALL_ROWS, Array, Floats, Selector
from cutline.errors import InputError, OneClassError
from cutline.findings.on_cuts import Ranking, weak_scores
from cutline.inputs.binary_data import BinaryData
from cutline.inputs.cautions import flip_direction
from cutline.inputs.coding import label_key
from cutline.measures import Counts
from cutline.measures.averages import over_classes
from cutline.messages import Message, Option, listed
from cutline.probability.calibration import expit
from cutline.probability.fitting import fit_calibration
from cutline.rules import Finding
from cutline.rules.grades import GradeRule
from cutline.search.cut_points import best_cut_points
from cutline.search.placing import place_threshold
from cutline.tally.marks import Marks
from cutline.tally.memory import Rows
from cutline.tally.tally import Tally
from cutline.tasks.multiclass import OneClassARow
from cutline.tasks.support import ORDERED, require_tunable_classes
from cutline.tasks.task import Tuned
from cutline.uncertainty.by_class import GradeOutcomes


class GradedTask(OneClassARow[GradeRule]):
    score_kind = "ordered classes"
    kind_of_outcomes = GradeOutcomes
    usual_measures = (
        "quadratic_kappa",
        "linear_kappa",
        "accuracy",
        "balanced_accuracy",
        "f1_macro",
    )

    def tune(self) -> Tuned[GradeRule]:
        goal = self.goal
        require_tunable_classes(goal, ORDERED)
        costs = self._costs()
        tally, weights = self._tally()
        if np.count_nonzero(weights.any(axis=1)) < 2:
            raise OneClassError("There is only one class. Add rows of the others.")
        aimed = self._expected(tally, weights) if goal.method == "smooth" else weights
        # The tally starts from the scores that get the highest class.
        starts = best_cut_points(aimed[:, ::-1], costs, against_chance=goal.measure.needs_order)
        cuts = (len(tally) - starts).tolist()
        rule = self._rule_from([place_threshold(tally, cut, self.data.scale) for cut in cuts])
        rule = replace(rule, tuning=self._tuning(rule, self._value(weights, cuts, costs)))
        return Tuned(rule.noting(self._about_scores(tally)))

    def rankings(self) -> list[Ranking]:
        remedy = Message(
            "Check ", Option("order"), ", or use ", flip_direction(self.goal.descending)
        )
        return [Ranking([self._tally()[0]], remedy=remedy)]

    def _alternative(self, rule: GradeRule) -> tuple[str, Any] | None:
        with suppress(InputError):
            return "rounding the score", self._rule_from(None)
        return None

    def _costs(self) -> Floats:
        measure = self.goal.measure
        if not measure.suits_order:
            raise InputError(
                f"Cut points cannot be tuned for {measure.name}. Choose quadratic_kappa, "
                "linear_kappa, accuracy or a cost matrix."
            )
        costs = measure.class_costs(self.data.names)
        return 1 - np.eye(len(self.data.names)) if costs is None else costs

    def _tally(self) -> tuple[Tally, Floats]:
        """The distinct scores, and each class's weight at each."""
        data = self.data if self.data.weights is None else self.data.take(self.data.weights > 0)
        scores, bins = np.unique(data.scores, return_inverse=True)
        classes = len(data.names)
        sums = np.bincount(data.truth * len(scores) + bins, data.weights, classes * len(scores))
        weights = sums.reshape(classes, -1).astype(np.float64)
        scores = scores + np.float64(0) if data.scale.fits_float else scores
        upper = weights[classes // 2 :].sum(axis=0)
        tally = Tally(scores, scores, np.array([[weights.sum(axis=0) - upper, upper]]))
        descending = self.goal.descending
        return tally.facing(descending=descending), weights[:, ::-1] if descending else weights

    def _expected(self, tally: Tally, weights: Floats) -> Floats:
        """From a curve, for each class, of the chance of that class or a higher one."""
        data = self.data
        at_least = np.zeros((len(weights) + 1, len(tally)))
        at_least[0] = 1
        for grade in np.flatnonzero(weights.any(axis=1)):
            truth = data.truth >= grade
            chance: Floats | float = 1.0
            if weights[:grade].any():
                rows = Rows.of(
                    BinaryData(
                        truth,
                        data.scores,
                        weights=data.weights,
                        scale=data.scale,
                        origin=data.origin,
                    )
                )
                own = rows.by_score().facing(descending=self.goal.descending)
                chance = expit(fit_calibration(own, data.scale).log_odds_of(tally.centres))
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

    def _about_scores(self, tally: Tally) -> list[Finding]:
        """By how well they part the upper classes from the lower."""
        remedy = Message("Check ", Option("order"), " and ", Option("direction"))
        finding = weak_scores(tally, tally.counts.at(0), "The data", remedy)
        return [finding] if finding and finding.code == "reversed_scores" else []

    def _rule_from(self, given: Any) -> GradeRule:
        """From the cut points. With none, numbers are rounded to the nearest class."""
        names = self.data.names
        if given is None:
            sizes = [name for name in names if not isinstance(name, str)]
            if sizes != sorted(sizes) or len(sizes) < len(names) or not self.goal.descending:
                raise InputError("These scores cannot be rounded to classes. Give the cut points.")
            given = [(low + high) / 2 for low, high in pairwise(sizes)]
        thresholds = tuple(given) if np.ndim(given) else (given,)
        return GradeRule(classes=names, thresholds=thresholds, direction=self.goal.direction)

    def _marks(self, rule: GradeRule, rows: Selector = ALL_ROWS) -> Marks:
        data = self.data.take(rows)
        if list(map(label_key, rule.classes)) != list(map(label_key, data.names)):
            fault = f"The rule is for {listed(rule.classes)}, in that order. Leave out "
            raise InputError(fault, Option("order"))
        return Marks.from_classes(data.truth, rule.chosen(data.scores), len(data.names))

    def _score_of_truth(self) -> Array:
        return self.data.scores
