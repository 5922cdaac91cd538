"""`PluginClassifier`: learn scores, then tune their threshold on held-out rows."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import accuracy_score
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from cutline.api.dispatch import prepare
from cutline.arrays import Array, Indices
from cutline.data.checked import read_keys, read_weights, side_columns
from cutline.data.columns import Column, require_same_length, take_vector
from cutline.data.folds import DEFAULT_FOLDS, Split, make_splits
from cutline.errors import InputError
from cutline.estimator.holdout import Holdout
from cutline.estimator.logistic import StandardisedLogistic
from cutline.estimator.target import Classes, read_target
from cutline.estimator.training import Training, raw_scores
from cutline.measures import Goal, Measure, ZeroDivision, find_measure
from cutline.measures.goal import Method, Requirements
from cutline.messages import counted
from cutline.options import Options, make_goal
from cutline.rules import BaseRule, Finding, warn_of


def _model_has(method: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(getattr(self, "estimator_", self._model()), method)


@dataclass(eq=False, repr=False)
class PluginClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier whose threshold is tuned for a measure, on rows its model has not seen.

    With ``method="exact", cv=Holdout(alpha), refit=False`` this is Algorithm 1 of Narasimhan,
    Vaish and Agarwal (2014). By default it pools the out-of-fold scores of five folds, tunes on
    them, and refits the model on every row.

    Parameters
    ----------
    estimator : estimator, optional
        Anything with ``predict_proba`` or ``decision_function``; X reaches it untouched. A
        ``FrozenEstimator`` is not fitted again, and all rows tune the threshold. The default is
        ridge logistic regression on standardised columns, its penalty chosen by log loss.
    measure, method, subject_to, prevalence, zero_division
        As in `tune`. ``method="prior"`` needs no held-out rows, so it fits the model once.
    guarantee : float, optional
        As in `tune`. It is about one model on rows it never saw, so it needs a
        ``FrozenEstimator``, or ``cv=Holdout(alpha), refit=False``.
    per_label, per_row, min_labels, max_labels
        As in `tune`. An estimator that cannot learn several labels is fitted once for each.
    otherwise : label, optional
        As in `tune`: what ``predict`` gives where the top class is not sure enough.
    pos_label : label, optional
        The class to flag. If it cannot be inferred, the rarer one is taken, with a warning.
    cv : int, splitter or list
        A number of stratified, shuffled folds, a splitter, or a list of (train, test) indices.
    refit : bool
        Fit the final model on all rows. If false, ``cv`` must give one split, whose model is kept.
    n_jobs : int, optional
        How many folds are fitted at once.
    rng : int or numpy.random.Generator
        Seeds the folds.

    Attributes
    ----------
    estimator_ : estimator
        The fitted model.
    rule_ : BaseRule
        The tuned rule, which applies to the positive class's probability, or else to the
        decision function turned so that high means positive.
    classes_ : ndarray
        The class labels.

    References
    ----------
    Narasimhan, Vaish and Agarwal (2014), "On the statistical consistency of plug-in classifiers
    for non-decomposable performance measures", NeurIPS.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(500, weights=[0.9], random_state=0)
    >>> model = cutline.PluginClassifier(measure="gmean").fit(X, y)
    >>> bool(model.threshold_ < 0.5)
    True
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sample_weight": True}

    estimator: Any = None
    _: KW_ONLY
    measure: str | Measure = "f1"
    method: Method = "smooth"
    subject_to: Requirements = None
    guarantee: float | None = None
    prevalence: float | None = None
    pos_label: Any = None
    zero_division: ZeroDivision = 0
    per_label: bool | None = None
    per_row: bool = False
    min_labels: int | None = None
    max_labels: int | None = None
    cv: Any = DEFAULT_FOLDS
    refit: bool = True
    n_jobs: int | None = None
    rng: Any = 0
    otherwise: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit the model and tune its threshold.

        Parameters
        ----------
        X, y : array-like
            The features, and a class or a row of 0/1 labels for each row.
        sample_weight : array-like, optional
            Weighs the rows, for the model and for the threshold.
        **params
            ``groups`` goes to the splitter, and any other argument to the model. With metadata
            routing on, each goes to whoever requests it.

        Returns
        -------
        PluginClassifier
            Itself, fitted.

        Raises
        ------
        InputError
            If the data or an option cannot be used.
        InfeasibleError
            If no threshold meets the constraints.
        """
        of_rows = {"sample_weight": sample_weight, "groups": params.get("groups")}
        options = Options.of(vars(self) | of_rows)
        goal = make_goal(self.measure, options)
        goal.require_worth_tuning()
        require_classes_alone(goal)
        if goal.guarantee is not None:
            self._require_one_model()
        if not goal.constraints:
            # Groups are then the splitter's concern alone.
            options = replace(options, groups=None)
        may_abstain = self.otherwise is not None or goal.is_about_answers
        y, target = read_target(y, self.pos_label, goal.measure, may_abstain=may_abstain)
        X, y = indexable(X, y)
        side = side_columns(options, goal.measure)
        require_same_length(Column(np.arange(y.shape[0]), "y"), *side.values())
        weights = read_weights(side.get("sample_weight"), None)
        routed = route(self, self._model(), weights, params)
        training = Training(target.adapted(self._model()), X, y, routed.model)
        splits, split_findings = self._splits(training, target, goal, routed.splitter)
        self.estimator_, rows, raw = self._fit_and_score(training, target, splits)
        if costs := {name: side[name].values[rows] for name in goal.measure.costs_by_row}:
            goal = replace(goal, measure=replace(goal.measure, **cast(dict[str, Any], costs)))
        row_options: dict[str, Any] = {
            name: side[name].values[rows] for name in ("sample_weight", "groups") if name in side
        }
        options = replace(options, **target.options | row_options, checks_fit=False)
        family, data = prepare(y[rows], target.scores(raw), goal.measure, options, target.needs)
        rule: BaseRule = family.fit_or_explain(data).rule
        self.rule_ = rule._noting([*target.findings, *routed.findings, *split_findings])
        self.classes_ = target.classes
        self._target = target
        warn_of(self.rule_.findings)
        return self

    def predict(self, X: Any) -> Any:
        """Class labels, by the tuned rule."""
        check_is_fitted(self, "rule_")
        scores = self._target.scores(raw_scores(self.estimator_, X))
        # The model's own scores cannot be on another scale, so there is none to warn of.
        return self._target.labels(self.rule_._without_tuning().predict(scores))

    @available_if(_model_has("predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        """The model's probabilities, unchanged."""
        check_is_fitted(self, "rule_")
        return self.estimator_.predict_proba(X)

    def decision_function(self, X: Any) -> Array:
        """Each score less its threshold, so that the sign is that of `predict`.

        As in scikit-learn, it is above 0 for ``classes_[1]``, or for a label that is given. Of
        several classes it is each one's score plus its offset, and the greatest is predicted.
        """
        check_is_fitted(self, "rule_")
        scores = self._target.scores(raw_scores(self.estimator_, X))
        return self._target.margins(self.rule_._without_tuning(), scores)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy, as for any classifier. A way out that is no true class counts as wrong."""
        given = self.predict(X)
        if self.rule_._needs.has_way_out:
            return float(np.average(given == np.ravel(y), weights=sample_weight))
        return float(accuracy_score(y, given, sample_weight=sample_weight))

    @property
    def threshold_(self) -> Any:
        """``rule_.threshold``."""
        return self.rule_.threshold

    @property
    def n_features_in_(self) -> Any:
        """The model's number of features."""
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        """The model's names of features."""
        return self.estimator_.feature_names_in_

    def get_metadata_routing(self) -> Any:
        """Which of fit's arguments go to the model, and which to the splitter."""
        # Cutline's own folds keep groups whole, so they ask for what GroupKFold asks for.
        splitter = self.cv if hasattr(self.cv, "split") else GroupKFold()
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        router.add(estimator=self._model(), method_mapping=_from_fit("fit"))
        return router.add(splitter=splitter, method_mapping=_from_fit("split"))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = replace(get_tags(self._model()).input_tags)
        with suppress(InputError):  # A bad measure is fit's to report.
            measure = find_measure(self.measure)
            tags.classifier_tags.multi_class = measure.suits_classes or measure.is_about_answers
            tags.classifier_tags.multi_label = measure.average is not None
        return tags

    def _model(self) -> Any:
        return StandardisedLogistic() if self.estimator is None else self.estimator

    def _require_one_model(self) -> None:
        frozen = isinstance(self.estimator, FrozenEstimator) and isinstance(self.cv, int | Holdout)
        if not (frozen or (isinstance(self.cv, Holdout) and not self.refit)):
            raise InputError(
                "A guarantee is not valid for a model that is refitted after tuning. Use "
                "cv=cutline.Holdout(0.5) with refit=False, or a FrozenEstimator."
            )

    def _splits(
        self, training: Training, target: Classes, goal: Goal, params: dict[str, Any]
    ) -> tuple[list[Split], list[Finding]]:
        """The usable splits. With none, one model scores the rows that it was given."""
        frozen = isinstance(self.estimator, FrozenEstimator)
        if (frozen and isinstance(self.cv, int)) or (goal.method == "prior" and self.refit):
            return [], []
        given = params.pop("groups", None)
        groups = None if given is None else take_vector(given, "groups")
        require_same_length(Column(np.arange(training.y.shape[0]), "y"), groups)
        clusters = read_keys(groups, None)
        splits = make_splits(self.cv, training.X, training.y, clusters, self.rng, **params)
        if not self.refit and len(splits) > 1:
            raise InputError(
                f"refit=False keeps the model of one split, but cv gives {len(splits)}. "
                "Use cv=cutline.Holdout(0.5)."
            )
        usable = [s for s in splits if frozen or target.is_learnable(training.y, s[0])]
        if len(usable) == len(splits):
            return splits, []
        if usable and target.is_learnable(training.y, np.concatenate([s[1] for s in usable])):
            skipped = counted(len(splits) - len(usable), "split")
            message = f"Skipped {skipped} whose training rows lack a class."
            return usable, [Finding("skipped_splits", message, grave=True)]
        if not isinstance(self.cv, int):
            raise InputError(
                "No split of cv has every class on both sides. Use a stratified splitter, or "
                "add rows of the rare class."
            )
        message = (
            "A class is too rare to hold any of it out, so the threshold was tuned on the "
            "model's own training rows and may not carry over. Label more rows."
        )
        return [], [Finding("tuned_in_sample", message, grave=True)]

    def _fit_and_score(
        self, training: Training, target: Classes, splits: list[Split]
    ) -> tuple[Any, Indices, Array]:
        """The final model, the rows that tune the threshold, and their scores."""
        if splits:
            model, raw = training.score_splits(splits, self.n_jobs, keep_model=not self.refit)
            model = training.fit() if self.refit else model
            rows = np.concatenate([test for _, test in splits])
        else:
            model = training.fit()
            rows = np.arange(training.y.shape[0])
            raw = raw_scores(model, training.X)
        target.check_known_to(model)
        return model, rows, raw


def _from_fit(callee: str) -> Any:
    return MethodMapping().add(caller="fit", callee=callee)


def require_classes_alone(goal: Goal) -> None:
    """``predict`` has only a model's scores for its classes, and gives only those classes."""
    measure = goal.measure
    if measure.needs_order or measure.needs_bands or (goal.per_row and measure.costs_by_row):
        raise InputError(
            f"PluginClassifier cannot tune this rule for {measure.name}. Get one score a row from "
            "scikit-learn's cross_val_predict, and give that to cutline.tune."
        )


@dataclass(frozen=True)
class Routed:
    """Who gets what."""

    model: dict[str, Any]
    splitter: dict[str, Any]
    findings: list[Finding] = field(default_factory=list)


def route(owner: Any, model: Any, weights: Any, params: dict[str, Any]) -> Routed:
    """Without routing, ``groups`` goes to the splitter and the rest to the model."""
    if get_config()["enable_metadata_routing"]:
        given = params if weights is None else params | {"sample_weight": weights}
        routed = process_routing(owner, "fit", **given)
        return Routed(dict(routed["estimator"]["fit"]), dict(routed["splitter"]["split"]))
    for_model = {name: value for name, value in params.items() if name != "groups"}
    for_splitter = {name: value for name, value in params.items() if name == "groups"}
    if weights is None or isinstance(model, FrozenEstimator):
        return Routed(for_model, for_splitter)
    if argument := _weight_argument(model):
        return Routed({argument: weights} | for_model, for_splitter)
    message = f"{type(model).__name__} takes no sample_weight, so only the threshold uses it."
    return Routed(for_model, for_splitter, [Finding("unweighted_model", message, grave=True)])


def _weight_argument(model: Any) -> str | None:
    if isinstance(model, Pipeline):
        # A sampler changes the rows, which their weights would no longer fit.
        if any(hasattr(step, "fit_resample") for _, step in model.steps):
            return None
        name, last_step = model.steps[-1]
        inner = _weight_argument(last_step)
        return inner and f"{name}__{inner}"
    if has_fit_parameter(model, "sample_weight"):
        return "sample_weight"
    # Voting and stacking hand it to each of their members.
    if members := [member for _, member in getattr(model, "estimators", ()) if member != "drop"]:
        takes_it = all(_weight_argument(member) == "sample_weight" for member in members)
        return "sample_weight" if takes_it else None
    # Searches and other wrappers hand their keyword arguments on to the model inside.
    passes_on = any(has_fit_parameter(model, name) for name in ("params", "fit_params"))
    return _weight_argument(model.estimator) if passes_on and hasattr(model, "estimator") else None


# With the onnx extra, skl2onnx converts it as it does any other estimator.
with suppress(ImportError):
    from cutline.estimator.onnx import register

    register(PluginClassifier)
