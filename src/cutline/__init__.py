"""Cutline turns a classifier's scores into decisions."""

from importlib import import_module
from typing import TYPE_CHECKING

from cutline.data.events import Events
from cutline.errors import CutlineWarning, InfeasibleError, InputError
from cutline.measures.costs import Cost, CostMatrix, cost, cost_matrix
from cutline.measures.counts import Counts
from cutline.measures.custom import measure
from cutline.measures.measure import Measure
from cutline.probability.calibration import Calibration
from cutline.rules.alarms import AlarmRule
from cutline.rules.bands import Bands
from cutline.rules.base import BaseRule
from cutline.rules.by_cost import CostRule
from cutline.rules.cascade import CascadeRule
from cutline.rules.classes import ClassRule
from cutline.rules.combined import CombinedRule, Contribution
from cutline.rules.grades import GradeRule
from cutline.rules.groups import GroupRule
from cutline.rules.labels import LabelRule, RowRule
from cutline.rules.masks import MaskRule
from cutline.rules.model import TableModel
from cutline.rules.record import Finding, Tuning
from cutline.rules.summary import ScoreSummary
from cutline.rules.threshold import Rule
from cutline.rules.top_class import TopClassRule

__version__ = "0.3.0"
__all__ = [
    "Accumulator",
    "Action",
    "AlarmRule",
    "Bands",
    "BaseRule",
    "Baseline",
    "Calibration",
    "CascadeRule",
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
    "Detections",
    "Difference",
    "Estimate",
    "Evaluation",
    "Events",
    "Finding",
    "Flips",
    "Gap",
    "GradeRule",
    "GroupRule",
    "Holdout",
    "Incident",
    "InfeasibleError",
    "InputError",
    "LabelRule",
    "MaskRule",
    "Masks",
    "Measure",
    "Outlook",
    "Pair",
    "PartialLabels",
    "Period",
    "Plan",
    "PluginClassifier",
    "Reading",
    "Requirement",
    "Retuning",
    "RowRule",
    "Rule",
    "ScoreSummary",
    "Scorer",
    "Stages",
    "System",
    "TableModel",
    "TopClassRule",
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
    "sample_size",
    "save_report",
    "scorer",
    "triage",
    "tune",
    "validate",
]

# The rest is loaded on first use, so that a service which only decides starts quickly, and needs
# only NumPy. A type checker must not see that hook, or it would accept any name at all.
if TYPE_CHECKING:
    from cutline.active.plan import Plan, sample
    from cutline.active.rounds import Outlook
    from cutline.api.budget import budget
    from cutline.api.carry_over import carry_over
    from cutline.api.compare import compare
    from cutline.api.comparison import Comparison, Flips, Pair, System
    from cutline.api.curve import Curve, calibrate, curve
    from cutline.api.decide import decide
    from cutline.api.evaluate import evaluate
    from cutline.api.evaluation import Evaluation
    from cutline.api.load import load
    from cutline.api.sample_size import sample_size
    from cutline.api.tune import triage, tune
    from cutline.api.validate import Validation, validate
    from cutline.data.accumulator import Accumulator
    from cutline.data.detections import Detections
    from cutline.data.masks import Masks
    from cutline.data.partial import PartialLabels
    from cutline.data.stages import Stages
    from cutline.estimator.classifier import PluginClassifier
    from cutline.estimator.holdout import Holdout
    from cutline.estimator.scoring import Scorer, scorer
    from cutline.inference.baseline import Baseline
    from cutline.inference.differences import Difference
    from cutline.inference.estimate import Estimate
    from cutline.inference.findings import Requirement
    from cutline.inference.gaps import Gap
    from cutline.inference.outcomes import Action
    from cutline.inference.validation import Period
    from cutline.monitoring.incident import Incident
    from cutline.monitoring.monitor import monitor
    from cutline.monitoring.reading import Reading, Retuning
    from cutline.monitoring.watch import Watch
    from cutline.report.result import save_report
else:
    _LATE = {
        "active.rounds": "Outlook",
        "active.plan": "Plan sample",
        "api.budget": "budget",
        "api.carry_over": "carry_over",
        "api.compare": "compare",
        "api.comparison": "Comparison Flips Pair System",
        "api.curve": "Curve calibrate curve",
        "api.decide": "decide",
        "api.evaluate": "evaluate",
        "api.evaluation": "Evaluation",
        "api.load": "load",
        "api.tune": "triage tune",
        "api.validate": "Validation validate",
        "data.detections": "Detections",
        "data.masks": "Masks",
        "data.accumulator": "Accumulator",
        "data.partial": "PartialLabels",
        "api.sample_size": "sample_size",
        "data.stages": "Stages",
        "estimator.classifier": "PluginClassifier",
        "estimator.holdout": "Holdout",
        "estimator.scoring": "Scorer scorer",
        "inference.baseline": "Baseline",
        "inference.differences": "Difference",
        "inference.gaps": "Gap",
        "inference.estimate": "Estimate",
        "inference.findings": "Requirement",
        "inference.outcomes": "Action",
        "inference.validation": "Period",
        "monitoring.monitor": "monitor",
        "monitoring.incident": "Incident",
        "monitoring.reading": "Reading Retuning",
        "monitoring.watch": "Watch",
        "report.result": "save_report",
    }

    def __getattr__(name: str) -> object:
        if name == "plot":
            return import_module("cutline.plot")
        for module, names in _LATE.items():
            if name in names.split():
                globals()[name] = getattr(import_module(f"cutline.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'cutline' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
