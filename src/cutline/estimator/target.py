"""What is being predicted: its classes, and how a model's output lines up with them."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from cutline.arrays import Array, Bools, Floats, Indices
from cutline.data.checked import complete_codes
from cutline.data.columns import Column, to_array
from cutline.data.entries import names_of, read_entries
from cutline.data.labels import encode, infer_positive, positive_class
from cutline.data.multilabel import true_labels
from cutline.data.values import plain_label
from cutline.errors import InputError
from cutline.estimator.one_vs_rest import for_many_labels
from cutline.measures import Measure
from cutline.measures.averages import for_labels
from cutline.messages import listed, quoted
from cutline.rules import BaseRule, Finding
from cutline.rules.classes import ClassRule
from cutline.rules.needs import SOME_LABELS, Needs


@dataclass(frozen=True)
class Classes:
    """One class a row, in scikit-learn's order."""

    classes: Array
    findings: tuple[Finding, ...] = ()

    @property
    def options(self) -> dict[str, Any]:
        """What tuning must be told, to read the model's scores."""
        return {"classes": tuple(map(plain_label, self.classes))}

    @property
    def needs(self) -> Needs:
        """What the rule is to read, where the truth's shape could mislead."""
        return Needs()

    def adapted(self, model: Any) -> Any:
        """The model, in a form that can learn this target."""
        return model

    def scores(self, raw: Array) -> Any:
        """The scores that the rule applies to. Two classes may have one decision function."""
        return np.column_stack([-raw, raw]) if raw.ndim == 1 else raw

    def labels(self, decisions: Any) -> Any:
        """The rule's decisions as the user's labels. A way out may be of another type."""
        are_classes = set(decisions.tolist()) <= set(self.classes.tolist())
        return decisions.astype(self.classes.dtype) if are_classes else decisions

    def margins(self, rule: BaseRule, scores: Any) -> Floats:
        """What scikit-learn calls the decision function."""
        merits = cast(ClassRule, rule)._merits(scores)
        return np.asarray(merits[:, 1] - merits[:, 0]) if len(self.classes) == 2 else merits

    def is_learnable(self, y: Any, rows: Indices) -> bool:
        """Whether these rows hold every class."""
        return bool(np.isin(self.classes, y[rows]).all())

    def check_known_to(self, model: Any) -> None:
        if not np.array_equal(getattr(model, "classes_", self.classes), self.classes):
            raise InputError(
                f"The model knows the classes {listed(model.classes_)}, but y holds "
                f"{listed(self.classes)}. Label the rows as the model's were."
            )


@dataclass(frozen=True)
class TwoClasses(Classes):
    """``positive`` is the position of the class to flag."""

    positive: int = 1

    @property
    def options(self) -> dict[str, Any]:
        return {"pos_label": self.classes[self.positive]}

    def scores(self, raw: Array) -> Any:
        if raw.ndim == 2 and raw.shape[1] == 2:
            return raw[:, self.positive]
        return raw.ravel() if self.positive == 1 else -raw.ravel()

    def labels(self, decisions: Any) -> Any:
        return self.classes[np.where(decisions, self.positive, 1 - self.positive)]

    def margins(self, rule: BaseRule, scores: Any) -> Floats:
        margins = _signed_margins(scores, rule.threshold, rule.predict(scores))
        return margins if self.positive == 1 else -margins


@dataclass(frozen=True)
class Labels(Classes):
    """Several labels a row. Predictions take the dtype of the truth, and are sparse if it was."""

    dtype: Any = int
    is_sparse: bool = False

    @property
    def needs(self) -> Needs:
        return SOME_LABELS

    def adapted(self, model: Any) -> Any:
        return for_many_labels(model)

    def scores(self, raw: Array) -> Any:
        named = not np.array_equal(self.classes, np.arange(len(self.classes)))
        return dict(zip(self.classes.tolist(), raw.T, strict=True)) if named else raw

    def labels(self, decisions: Any) -> Any:
        matrix = to_array(decisions, "The decisions").astype(self.dtype)
        return sparse.csr_array(matrix) if self.is_sparse else matrix

    def margins(self, rule: BaseRule, scores: Any) -> Floats:
        flags = to_array(rule.predict(scores), "The decisions")
        # A rule for each row's best expected labels has no threshold, only a sign.
        thresholds = getattr(rule, "thresholds", 0.5)
        return _signed_margins(to_array(scores, "The scores"), thresholds, flags)

    def is_learnable(self, y: Any, rows: Indices) -> bool:
        return bool(y[rows].sum())

    def check_known_to(self, model: Any) -> None:
        """A model of many labels knows them by position only."""


def _signed_margins(scores: Array, thresholds: ArrayLike, flags: Bools) -> Floats:
    """Finite numbers that rise with the score, above 0 where flagged and below it elsewhere."""
    scores = scores.astype(np.float64)
    # Less an infinite threshold, all scores would tie. An arctangent keeps their order, within 2.
    beyond_reach = np.arctan(scores) - 2 * np.sign(thresholds)
    margins = np.where(np.isinf(thresholds), beyond_reach, scores - np.asarray(thresholds))
    # A score that equals its threshold is flagged, and bounds on a row's labels overrule it.
    least = np.finfo(np.float64).tiny
    return np.asarray(np.where(flags, np.maximum(margins, least), np.minimum(margins, -least)))


def read_target(
    y: Any, pos_label: Any, measure: Measure, *, may_abstain: bool = False
) -> tuple[Any, Classes]:
    """Check the labels. scikit-learn's own checks fix some of the wording."""
    if y is None:
        raise InputError("PluginClassifier requires y to be passed, but the target y is None.")
    values = y.tocsr() if sparse.issparse(y) else to_array(y, "y")
    if values.ndim == 2 and values.shape[1] > 1:
        for_labels(measure)
        true_labels(read_entries(values, "y"))
        names = np.array(names_of(y) or range(values.shape[1]))
        return values, Labels(names, dtype=values.dtype, is_sparse=sparse.issparse(y))
    column = Column(column_or_1d(y, warn=True), "y")
    complete_codes(column, encode(column), remedy="Fill it in, or leave such rows out.")
    check_classification_targets(column.values)
    if may_abstain and len(classes := np.unique(column.values)) > 1:
        return column.values, Classes(classes)
    return column.values, _classes(column.values, pos_label, measure)


def _classes(truth: Array, pos_label: Any, measure: Measure) -> Classes:
    classes, sizes = np.unique(truth, return_counts=True)
    labels = [plain_label(label) for label in classes]
    if len(labels) < 2:
        raise InputError(f"y holds one class or none: {listed(labels)}. Add rows of both classes.")
    if len(labels) > 2:
        if not measure.suits_classes:
            raise InputError(
                f"Only binary classification is supported by {measure.name}, and y holds "
                f'{listed(labels)}. Choose a measure such as "f1_macro" or "balanced_accuracy".'
            )
        return Classes(classes)
    if pos_label is None and infer_positive(labels) is None:
        # scikit-learn's own checks of a classifier require any two classes to fit.
        rarer = int(sizes[1] <= sizes[0])
        message = (
            f"Took {quoted(labels[rarer])} as the positive class, since it has {sizes[rarer]:,} "
            f"rows and {quoted(labels[1 - rarer])} has {sizes[1 - rarer]:,}. Set pos_label to be "
            "sure."
        )
        return TwoClasses(classes, (Finding("assumed_positive", message, grave=True),), rarer)
    return TwoClasses(classes, positive=labels.index(positive_class(labels, pos_label, "y")))
