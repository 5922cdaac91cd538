"""Cutline turns a classifier's scores into decisions."""

from importlib import import_module
from typing import TYPE_CHECKING

from cutline.api.budget import budget
from cutline.api.calibrate import calibrate
from cutline.api.carry_over import carry_over
from cutline.api.compare import Comparison, Flips, Pair, System, compare
from cutline.api.curve import Curve, curve
from cutline.api.decide import decide
from cutline.api.evaluate import Evaluation, evaluate
from cutline.api.load import load
from cutline.api.monitor import monitor
from cutline.api.sample import Plan, sample
from cutline.api.save_report import save_report
from cutline.api.triage import triage
from cutline.api.tune import tune
from cutline.api.validate import Validation, validate
from cutline.api.watch import Watch
from cutline.errors import CutlineWarning, InfeasibleError, InputError
from cutline.findings.gate import Requirement
from cutline.labelling.outlook import Outlook
from cutline.measures.costs import Cost, CostMatrix, cost, cost_matrix
from cutline.measures.counts import Counts
from cutline.measures.custom import measure
from cutline.measures.measure import Measure
from cutline.monitoring.reading import Reading, Retuning
from cutline.probability.calibration import Calibration
from cutline.rules.bands import Bands
from cutline.rules.base import BaseRule
from cutline.rules.by_cost import CostRule
from cutline.rules.classes import ClassRule
from cutline.rules.combined import CombinedRule, Contribution
from cutline.rules.grades import GradeRule
from cutline.rules.groups import GroupRule
from cutline.rules.labels import LabelRule, RowRule
from cutline.rules.model import TableModel
from cutline.rules.record import Finding, Tuning
from cutline.rules.summary import ScoreSummary
from cutline.rules.threshold import Rule
from cutline.uncertainty.by_action import Action
from cutline.uncertainty.differences import Difference
from cutline.uncertainty.estimate import Estimate
from cutline.uncertainty.forecast import Period

__version__ = "0.1.0"
__all__ = [
    "Action",
    "Bands",
    "BaseRule",
    "Calibration",
    "ClassRule",
    "CombinedRule",
    "Comparison",
    "Contribution",
    "Cost",
    "CostMatrix",
    "CostRule",
    "Counts",
    "Curve",
    "CutlineWarning",
    "Difference",
    "Estimate",
    "Evaluation",
    "Finding",
    "Flips",
    "GradeRule",
    "GroupRule",
    "Holdout",
    "InfeasibleError",
    "InputError",
    "LabelRule",
    "Measure",
    "Outlook",
    "Pair",
    "Period",
    "Plan",
    "PluginClassifier",
    "Reading",
    "Requirement",
    "Retuning",
    "RowRule",
    "Rule",
    "ScoreSummary",
    "System",
    "TableModel",
    "Tuning",
    "Validation",
    "Watch",
    "budget",
    "calibrate",
    "carry_over",
    "compare",
    "cost",
    "cost_matrix",
    "curve",
    "decide",
    "evaluate",
    "load",
    "measure",
    "monitor",
    "plot",
    "sample",
    "save_report",
    "triage",
    "tune",
    "validate",
]

# scikit-learn and Matplotlib are slow to import, so what needs them is loaded on first use.
# A type checker must not see that hook, or it would accept any name at all.
if TYPE_CHECKING:
    from cutline import plot
    from cutline.estimator.classifier import PluginClassifier
    from cutline.estimator.holdout import Holdout
else:
    _LATE = {"PluginClassifier": "estimator.classifier", "Holdout": "estimator.holdout"}

    def __getattr__(name: str) -> object:
        if name == "plot":
            return import_module("cutline.plot")
        if name not in _LATE:
            raise AttributeError(f"module 'cutline' has no attribute {name!r}")
        return getattr(import_module(f"cutline.{_LATE[name]}"), name)


def __dir__() -> list[str]:
    return __all__
