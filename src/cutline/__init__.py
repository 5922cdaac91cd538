"""Cutline turns a classifier's scores into decisions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cutline.assessment.compare import compare
from cutline.assessment.evaluate import evaluate
from cutline.assessment.validate import validate
from cutline.errors import CutlineWarning, InfeasibleError, InputError
from cutline.measures.costs import cost, cost_matrix
from cutline.measures.custom import measure
from cutline.probability.decide import decide
from cutline.report.page import save_report
from cutline.rules.bands import Bands
from cutline.rules.loading import load
from cutline.rules.threshold import Rule
from cutline.tuning.calibrate import calibrate
from cutline.tuning.curve import curve
from cutline.tuning.tune import tune

if TYPE_CHECKING:
    from cutline import plot
    from cutline.estimator.classifier import PluginClassifier
    from cutline.estimator.holdout import Holdout

__version__ = "0.1.0"

__all__ = [
    "Bands",
    "CutlineWarning",
    "Holdout",
    "InfeasibleError",
    "InputError",
    "PluginClassifier",
    "Rule",
    "calibrate",
    "compare",
    "cost",
    "cost_matrix",
    "curve",
    "decide",
    "evaluate",
    "load",
    "measure",
    "plot",
    "save_report",
    "tune",
    "validate",
]

# scikit-learn and Matplotlib are slow to import, so what needs them is loaded on first use.
_LATE = {"PluginClassifier": "estimator.classifier", "Holdout": "estimator.holdout"}


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("cutline.plot")
    if name not in _LATE:
        raise AttributeError(f"module 'cutline' has no attribute {name!r}")
    return getattr(import_module(f"cutline.{_LATE[name]}"), name)


def __dir__() -> list[str]:
    return __all__
