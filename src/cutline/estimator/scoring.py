"""`scorer`: a model's best value over thresholds, for searches and training loops."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from cutline.errors import InfeasibleError
from cutline.estimator.training import raw_scores
from cutline.inputs.coding import positions
from cutline.inputs.same_value import plain_label
from cutline.inputs.shapes import width
from cutline.measures import Measure
from cutline.options import ScorerOptions, make_goal, takes_options, with_defaults
from cutline.tasks.door import read_task


@takes_options
def scorer(measure: str | Measure = "f1", **options: Unpack[ScorerOptions]) -> "Scorer":
    """Score a model by the best value that any threshold gives it, for ``scoring=``.

    The threshold is chosen on the rows that are scored, so the value is optimistic. It ranks
    models fairly; to report one's value, use `validate`.

    Parameters
    ----------
    measure : str or Measure
        As in `tune`. As scikit-learn expects, one that is minimised is negated.
    subject_to, guarantee, method, prevalence, zero_division, per_label, min_labels, max_labels
        As in `tune`. A model that cannot meet the constraints gets the measure's worst value.
    pos_label : label, optional
        By default the model's second class.
    drop_missing, ignore_labels
        Which rows to leave out, as in `tune`.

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
    make_goal(measure, with_defaults(options))
    return Scorer(measure, dict(options))


@dataclass(frozen=True)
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

    def __call__(self, estimator: Any, X: Any, y_true: Any, sample_weight: Any = None) -> float:
        scores = raw_scores(estimator, X)
        classes = getattr(estimator, "classes_", None)
        own: dict[str, Any] = {"sample_weight": sample_weight}
        if width(y_true) == 1 and classes is not None:
            labels = [plain_label(each) for each in classes]
            if len(labels) > 2:
                own["classes"] = tuple(labels)
            else:
                own["pos_label"] = self.options.get("pos_label")
                own["pos_label"] = labels[-1] if own["pos_label"] is None else own["pos_label"]
                # A decision function is for the second class alone.
                both = scores if scores.ndim == 2 else np.column_stack([-scores, scores])
                scores = both[
                    :, positions([own["pos_label"]], labels, "is no class of the model")[0]
                ]
        return self._best(y_true, scores, own)

    def of_scores(self, y_true: Any, y_score: Any, sample_weight: Any = None) -> float:
        """The same value from scores, as in an Optuna objective or LightGBM's ``feval``."""
        return self._best(y_true, y_score, {"sample_weight": sample_weight})

    def _best(self, y_true: Any, y_score: Any, own: dict[str, Any]) -> float:
        settings = with_defaults(self.options, own)
        goal = make_goal(self.measure, settings)
        sign = goal.measure.sign
        try:
            return sign * float(read_task(y_true, y_score, goal, settings).tune().rule.value)
        except InfeasibleError:
            return float(min(sign * bound for bound in goal.measure.bounds))
