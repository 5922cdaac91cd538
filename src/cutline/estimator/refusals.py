"""Uses of `PluginClassifier` in which its predictions would not follow the tuned rule."""

import sys
import traceback
from types import FrameType

from cutline.errors import InputError
from cutline.measures import Goal


def require_classes_alone(goal: Goal) -> None:
    """``predict`` has only a model's scores for its classes, and gives only those classes."""
    measure = goal.measure
    if measure.needs_order or measure.needs_bands or (goal.per_row and measure.costs_by_row):
        raise InputError(
            f"PluginClassifier cannot tune this rule for {measure.name}. Get one score a row from "
            "scikit-learn's cross_val_predict, and give that to cutline.tune."
        )


def require_own_predict() -> None:
    """One-vs-rest cuts its members' scores itself, so a threshold inside it would be ignored."""
    if any(_is_one_vs_rest_fitting(frame) for frame, _ in traceback.walk_stack(sys._getframe())):
        raise InputError(
            "OneVsRestClassifier would ignore the tuned thresholds. Put it inside instead: "
            'PluginClassifier(OneVsRestClassifier(model), measure="f1_macro").'
        )


def _is_one_vs_rest_fitting(frame: FrameType) -> bool:
    # The same helper serves one-vs-one, which does go by each member's predict.
    is_helper = (
        frame.f_globals.get("__name__") == "sklearn.multiclass"
        and frame.f_code.co_name == "_fit_binary"
    )
    caller = frame.f_back.f_code.co_name if frame.f_back else None
    return is_helper and caller != "_fit_ovo_binary"
