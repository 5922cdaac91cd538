"""What skl2onnx needs to convert a `PluginClassifier`: its model's graph, and then the rule's."""

import math
from typing import Any
from weakref import WeakSet

import numpy as np
from skl2onnx import update_registered_converter
from skl2onnx._parse import _parse_sklearn, _parse_sklearn_classifier
from skl2onnx.algebra import onnx_ops
from skl2onnx.common.data_types import DoubleTensorType
from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline, make_pipeline

from cutline.errors import InputError
from cutline.estimator.logistic import StandardisedLogistic
from cutline.rules import Rule

DOUBLE, INT64 = 11, 7
# A graph's probabilities are off by a few steps of its floats, so a threshold needs many more.
MIN_STEPS_OF_ROOM = 100
# Votes, as a forest's, can equal the threshold exactly, and must still reach it once rounded.
ROUNDING_ALLOWANCE = 1e-6
# The variables that `_parse` made. The converters of ensembles pass over it, and give features.
_PROBABILITIES: WeakSet[Any] = WeakSet()


def register(classifier: type) -> None:
    update_registered_converter(
        classifier,
        "CutlinePluginClassifier",
        calculate_linear_classifier_output_shapes,
        _convert,
        parser=_parse,
        options={
            "zipmap": [True, False, "columns"],
            "output_class_labels": [False, True],
            "nocl": [False, True],
        },
    )


def _parse(scope: Any, tuned: Any, inputs: Any, custom_parsers: Any = None) -> Any:
    """The model's probabilities are the rule's input."""
    model = tuned.estimator_
    model = model.estimator if isinstance(model, FrozenEstimator) else model
    if isinstance(model, StandardisedLogistic):
        model = make_pipeline(model.scaler_, model.model_)
    if tuned.rule_._needs.has_labels or not hasattr(model, "predict_proba"):
        raise InputError(
            "Only a model with predict_proba and one class a row converts whole. Convert "
            "estimator_, and apply rule_ to its scores."
        )
    if tuned.rule_._needs.has_way_out:
        raise InputError(
            "A way out has no ONNX form. Convert estimator_, and apply rule_ after it."
        )
    if any(options.get("raw_scores") for options in (scope.options or {}).values()):
        raise InputError(
            "The rule is for probabilities, so leave out skl2onnx's option raw_scores."
        )
    scope.add_options(id(model[-1] if isinstance(model, Pipeline) else model), {"zipmap": False})
    _, probabilities = _parse_sklearn(scope, model, inputs, custom_parsers)
    _PROBABILITIES.add(probabilities)
    return _parse_sklearn_classifier(scope, tuned, [probabilities])


def _threshold_in_graph(rule: Rule, probabilities: Any) -> float:
    threshold = rule.threshold
    if math.isinf(threshold):
        return threshold
    is_double = isinstance(probabilities.type, DoubleTensorType)
    step = float(np.finfo(np.float64 if is_double else np.float32).eps)
    # Probabilities pile up at 0 and 1, or wherever calibration has moved those. The edges of the
    # rule's histogram show that, since each has at least a few rows between it and the threshold.
    summary = rule.tuning.summary if rule.tuning else None
    landmarks = {0, 1, *(summary.edges if summary else ())} - {threshold}
    room = min(threshold, 1 - threshold, *(abs(threshold - landmark) for landmark in landmarks))
    if room < MIN_STEPS_OF_ROOM * step:
        raise InputError(
            f"The probabilities around the threshold, {threshold!r}, differ by less than the "
            "graph's floats can tell, so it would decide otherwise. Serve this model in Python, or "
            "fit one that is less sure of itself, such as logistic regression."
        )
    return (
        threshold if is_double else threshold - ROUNDING_ALLOWANCE * min(threshold, 1 - threshold)
    )


def _convert(scope: Any, operator: Any, container: Any) -> None:
    if operator.inputs[0] not in _PROBABILITIES:
        raise InputError(
            "skl2onnx cannot convert a PluginClassifier inside this estimator. Put it outermost, "
            "or last in a pipeline."
        )
    tuned = operator.raw_operator
    rule = tuned.rule_

    def node(name: str, *inputs: Any, **attributes: Any) -> Any:
        kind = getattr(onnx_ops, f"Onnx{name}")
        return kind(*inputs, op_version=container.target_opset, **attributes)

    scores = node("Cast", operator.inputs[0], to=DOUBLE)
    classes = tuned.classes_
    if rule._needs.has_one_score:
        positive = tuned._target.positive
        score = node("Gather", scores, np.array([positive]), axis=1)
        threshold = _threshold_in_graph(rule, operator.inputs[0])
        is_flagged = node("GreaterOrEqual", score, np.array([threshold], dtype=float))
        chosen = node("Cast", is_flagged, to=INT64)
        classes = classes[[1 - positive, positive]]
    else:
        scores = node("Log", scores) if rule.log_scale else scores
        chosen = node("ArgMax", node("Add", scores, np.array(rule.offsets, dtype=float)), axis=1)
    names = classes.astype(np.int64) if classes.dtype.kind in "biuf" else classes.astype(str)
    labels, probabilities = operator.outputs
    places = node("Reshape", chosen, np.array([-1]))
    node("Gather", names, places, output_names=[labels]).add_to(scope, container)
    node("Identity", operator.inputs[0], output_names=[probabilities]).add_to(scope, container)
