"""What is being predicted: its classes, and how a model's output lines up with them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from cutline.arrays import Array, Indices
from cutline.errors import InputError, listed, quoted
from cutline.inputs.columns import Column
from cutline.inputs.labels import encode, infer_positive, plain_label, positive_class
from cutline.inputs.rows import complete_codes
from cutline.rules.record import Finding


@dataclass(frozen=True)
class Target:
    """The classes in scikit-learn's order, and the position of the positive one."""

    classes: Array
    positive: int
    findings: tuple[Finding, ...] = ()

    @property
    def pos_label(self) -> Any:
        return self.classes[self.positive]

    def scores(self, raw: Array) -> Array:
        """The scores that the rule applies to."""
        if raw.ndim == 2 and raw.shape[1] == 2:
            return raw[:, self.positive]
        return raw.ravel() if self.positive == 1 else -raw.ravel()

    def labels(self, decisions: Array) -> Array:
        """The rule's decisions as the user's labels."""
        return np.asarray(self.classes[np.where(decisions, self.positive, 1 - self.positive)])

    def is_learnable(self, y: Array, rows: Indices) -> bool:
        """Whether these rows hold every class."""
        return bool(np.isin(self.classes, y[rows]).all())


def read_target(y: Any, pos_label: Any) -> tuple[Array, Target]:
    """Check the labels. scikit-learn's own checks fix some of the wording."""
    if y is None:
        raise InputError("PluginClassifier requires y to be passed, but the target y is None.")
    column = Column(column_or_1d(y, warn=True), "y")
    complete_codes(column, encode(column), remedy="Fill it in, or leave such rows out.")
    check_classification_targets(column.values)
    classes = np.unique(column.values)
    labels = [plain_label(label) for label in classes]
    if len(labels) < 2:
        raise InputError(f"y holds one class or none: {listed(labels)}. Add rows of both classes.")
    if len(labels) > 2:
        raise InputError(f"Only binary classification is supported, and y holds {listed(labels)}.")
    if pos_label is None and infer_positive(labels) is None:
        message = f"Took {quoted(labels[1])} as the positive class. Set `pos_label` to be sure."
        return column.values, Target(classes, 1, (Finding("assumed_positive", message),))
    return column.values, Target(classes, labels.index(positive_class(labels, pos_label, "y")))
