"""The summaries in a rule that new scores can be held against."""

from dataclasses import dataclass

from cutline.errors import InputError
from cutline.inputs.same_value import Label
from cutline.messages import Wording
from cutline.rules.bands import Bands
from cutline.rules.base import BaseRule
from cutline.rules.groups import GroupRule
from cutline.rules.record import Tuning
from cutline.rules.summary import ScoreSummary
from cutline.rules.threshold import Rule


@dataclass(frozen=True)
class Watched:
    """``pooled`` is of all the tuning rows, cut where rows with no threshold of their own are.

    ``band`` is the action of ``rule``, if that is one of several.
    """

    rule: Rule | GroupRule
    tuning: Tuning
    pooled: ScoreSummary | None
    by_group: dict[Label, ScoreSummary]
    band: str | None


def watched(rule: BaseRule) -> Watched:
    """Of bands, the first: its summary shows a move anywhere in the scores."""
    if not isinstance(rule, BaseRule):
        raise InputError("monitor takes a rule first, such as tune, budget or load gives.")
    rule = rule.on_scores()
    band = None
    if isinstance(rule, Bands):
        band, rule = rule.bands[0]
    if not isinstance(rule, Rule | GroupRule):
        raise InputError(
            f"Only thresholds on one score can be monitored; this rule is to {rule.describe()}. "
            "Evaluate it on fresh labels, or make a budget for each score and monitor those."
        )
    pooled = _summary(rule.fallback) or _summary(rule)
    groups = rule.groups if isinstance(rule, GroupRule) else ()
    own = {name: summary for name, each in groups if (summary := _summary(each))}
    if rule.tuning is None or not (pooled or own):
        raise InputError(
            "This rule keeps no summary of its scores: an older Cutline saved it, or it was made "
            "or edited by hand. Tune it again on labelled rows. Or, to keep its decisions and "
            "watch only the scores, give past scores as both the old and the new to ",
            Wording("carry_over.", "cutline carry-over."),
        )
    return Watched(rule, rule.tuning, pooled, own, band)


def _summary(rule: BaseRule) -> ScoreSummary | None:
    return rule.tuning.summary if rule.tuning else None
