"""`scorer`: a model's best value over thresholds, for searches and training loops."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NoReturn, Self

import numpy as np
from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRequest

from cutline.api.dispatch import prepare
from cutline.data.columns import width
from cutline.data.labels import positive_class
from cutline.data.values import plain_label
from cutline.errors import InfeasibleError, InputError, OneClassError
from cutline.estimator.training import raw_scores
from cutline.measures import Measure, ZeroDivision, find_measure
from cutline.measures.goal import Method, Requirements
from cutline.options import Options, make_goal
from cutline.rules import BaseRule
from cutline.rules.codec import name_for_loggers


def scorer(
    measure: str | Measure = "f1",
    *,
    subject_to: Requirements = None,
    guarantee: float | None = None,
    method: Method = "exact",
    prevalence: float | None = None,
    zero_division: ZeroDivision = 0,
    per_label: bool | None = None,
    min_labels: int | None = None,
    max_labels: int | None = None,
    pos_label: Any = None,
    drop_missing: bool = False,
    ignore_labels: Iterable[Any] | None = None,
    background: Any = None,
) -> "Scorer":
    """Score a model by the best value that any threshold gives it, for ``scoring=``.

    The threshold is chosen on the rows that are scored, so the value is optimistic. It ranks
    models fairly; to report one's value, use `validate`.

    Parameters
    ----------
    measure : str or Measure
        As in `tune`. As scikit-learn expects, one that is minimised is negated.
    subject_to, guarantee, method, prevalence, zero_division, per_label, min_labels, max_labels
        As in `tune`. A model that cannot meet the constraints gets the measure's worst value, and
        so does any model on rows of one class.
    pos_label : label, optional
        As in `tune`: it must be given unless the classes are a usual pair, such as 0 and 1.
    drop_missing, ignore_labels, background
        What to leave out, as in `tune`.

    Returns
    -------
    Scorer
        It gives no warnings, and can be pickled.

    Raises
    ------
    InputError
        If an option cannot be used.

    Examples
    --------
    >>> best_recall = cutline.scorer("recall", subject_to="precision>=0.9")
    >>> best_recall.of_scores([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9])
    0.5
    >>> best_recall.of_scores([1, 0], [0.1, 0.9])
    0.0
    """
    options = Options.of(locals())
    make_goal(measure, options).require_worth_tuning()
    return Scorer(measure, {name: getattr(options, name) for name in options.given()})


@dataclass(eq=False)
class Scorer:
    """Call it with a fitted model, features and labels. Greater is always better.

    Attributes
    ----------
    measure, options
        What `scorer` was given.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = [[0], [1], [2], [3]], [0, 0, 1, 1]
    >>> cutline.scorer("f1")(LogisticRegression().fit(X, y), X, y)
    1.0
    """

    measure: str | Measure
    options: dict[str, Any]
    _weight_request: bool | str | None = field(default=None, repr=False)

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """With metadata routing on, whether to take weights, or under which name."""
        if not get_config()["enable_metadata_routing"]:
            raise InputError(
                "set_score_request needs metadata routing. Turn it on with "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        self._weight_request = sample_weight
        return self

    def get_metadata_routing(self) -> Any:
        """As in scikit-learn, weights that are neither requested nor declined are an error."""
        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sample_weight", alias=self._weight_request)
        return request

    def _accept_sample_weight(self) -> bool:
        """scikit-learn asks each scorer of a multi-metric search, by this name."""
        return True

    def __getattr__(self, name: str) -> NoReturn:
        if name == "_score_func":
            raise _NoMetricOfDecisionsError(
                "A Cutline scorer chooses the threshold itself, so it cannot judge those of "
                "TunedThresholdClassifierCV. Use cutline.PluginClassifier(model, measure=...) in "
                "the place of both."
            )
        raise AttributeError(f"'Scorer' object has no attribute {name!r}")

    def __call__(self, estimator: Any, X: Any, y_true: Any, sample_weight: Any = None) -> float:
        scores: Any = raw_scores(estimator, X)
        classes = getattr(estimator, "classes_", None)
        row_options: dict[str, Any] = {"sample_weight": sample_weight}
        if width(y_true) == 1 and classes is not None:
            labels = [plain_label(label) for label in classes]
            if len(labels) == 1:
                raise InputError(
                    "The model knows one class. If it is a RidgeClassifierCV, whose leave-one-out "
                    "search gives no scorer the labels of two classes, add cv=5."
                )
            if len(labels) > 2:
                row_options["classes"] = tuple(labels)
            else:
                row_options["pos_label"] = positive_class(
                    labels, self.options.get("pos_label"), "y"
                )
                # A decision function is for the second class alone.
                both = scores if scores.shape[1:] == (2,) else np.column_stack([-scores, scores])
                scores = dict(zip(labels, both.T, strict=True))
        return self._value(y_true, scores, row_options)

    def of_scores(self, y_true: Any, y_score: Any = None, sample_weight: Any = None) -> float:
        """The same value from labels and scores, or from an `Accumulator` alone."""
        return self._value(y_true, y_score, {"sample_weight": sample_weight})

    # XGBoost minimises a metric unless its name starts as one of its own does, such as "pre".
    # A pickle finds a method by its name, so the name is an attribute too.
    of_scores.__name__ = "prefer_higher"
    prefer_higher = of_scores

    def metrics(
        self, y_true: Any, y_score: Any = None, sample_weight: Any = None, *, prefix: str = ""
    ) -> dict[str, float]:
        """The best threshold with its value and counts, as `BaseRule.metrics` gives them.

        The value is not negated. Where there is no threshold to choose, it is the worst there is,
        and stands alone.
        """
        measure, rule = self._tuned(y_true, y_score, {"sample_weight": sample_weight})
        if rule is None:
            return {name_for_loggers(measure.name, prefix): _worst(measure)}
        return rule.metrics(prefix)

    def _value(self, y_true: Any, y_score: Any, of_rows: dict[str, Any]) -> float:
        measure, rule = self._tuned(y_true, y_score, of_rows)
        return measure.sign * (_worst(measure) if rule is None else float(rule.value))

    def _tuned(
        self, y_true: Any, y_score: Any, of_rows: dict[str, Any]
    ) -> tuple[Measure, BaseRule | None]:
        """A metric must never stop training, so rows that allow no rule are no error."""
        options = Options(**(self.options | of_rows), checks_fit=False)
        try:
            family, rows = prepare(y_true, y_score, self.measure, options)
            return family.goal.measure, family.fit(rows).rule
        except (InfeasibleError, OneClassError):
            return find_measure(self.measure), None


class _NoMetricOfDecisionsError(InputError, AttributeError):
    """To code that only asks whether the attribute is there, it is not."""


def _worst(measure: Measure) -> float:
    return float(min(measure.bounds, key=lambda bound: measure.sign * bound))
