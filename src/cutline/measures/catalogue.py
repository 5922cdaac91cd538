"""The built-in measures: an entry for each, with its formula, other names and properties."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np

from cutline.arrays import Floats
from cutline.errors import InputError
from cutline.measures.averages import mean_of
from cutline.measures.counts import CascadeCounts, Cell, Counts, EventCounts
from cutline.measures.measure import Measure, Proportion

End: TypeAlias = Literal["flag", "clear"]
ENDS: dict[End, str] = {
    "flag": "precision, fpr, specificity, flag_rate or flagged",
    "clear": "npv, recall or fnr",
}


@dataclass(frozen=True)
class FScore:
    """The formula of F-beta, as a class so that a search can recognise it and read beta."""

    beta: float

    def __call__(self, c: Counts) -> Cell:
        hits = (1 + self.beta**2) * c.tp
        return hits / (hits + self.beta**2 * c.fn + c.fp)


_recall = Proportion("tp", "positives")
_fnr = Proportion("fn", "positives")
_specificity = Proportion("tn", "negatives")
_fpr = Proportion("fp", "negatives")
_precision = Proportion("tp", "flagged", grows=1)
_fdr = Proportion("fp", "flagged", grows=1)
_npv = Proportion("tn", "unflagged", grows=-1)
_flag_rate = Proportion("flagged", "total")


def _accuracy(c: Counts) -> Cell:
    return c.correct / c.total


def _balanced_accuracy(c: Counts) -> Cell:
    return (_recall(c) + _specificity(c)) / 2


def _mean_of_odds(c: Counts) -> Cell:
    return (_recall(c) + _fpr(c)) / 2


def _youden(c: Counts) -> Cell:
    return _recall(c) - _fpr(c)


def _gtppr(c: Counts) -> Cell:
    return np.sqrt(_recall(c) * _precision(c))


def _gmean(c: Counts) -> Cell:
    return np.sqrt(_recall(c) * _specificity(c))


def _hmean(c: Counts) -> Cell:
    # In this form a rate of zero gives the limit, 0, where 2uv / (u + v) gives 0/0.
    return 2 / (1 / _recall(c) + 1 / _specificity(c))


def _qmean(c: Counts) -> Cell:
    return 1 - (_fnr(c) ** 2 + _fpr(c) ** 2) / 2


def _jaccard(c: Counts) -> Cell:
    return c.tp / (c.tp + c.fp + c.fn)


def _mcc(c: Counts) -> Cell:
    # Written in rates, since a product of four counts can overflow.
    right = _recall(c) * _specificity(c) * _precision(c) * _npv(c)
    wrong = _fnr(c) * _fpr(c) * (c.fp / c.flagged) * (c.fn / c.unflagged)
    return np.sqrt(right) - np.sqrt(wrong)


def _kappa(c: Counts) -> Cell:
    total = c.total
    shares = c.map(lambda cell: cell / total)
    chance_disagreement = shares.flagged * shares.negatives + shares.positives * shares.unflagged
    return 2 * (shares.tp * shares.tn - shares.fp * shares.fn) / chance_disagreement


def _lr_plus(c: Counts) -> Cell:
    return _recall(c) / _fpr(c)


def _lr_minus(c: Counts) -> Cell:
    # Flagging every row tells nothing, which is a ratio of 1. As 0/0 it would count as the best.
    tells_nothing = (c.unflagged == 0) & (c.tp > 0) & (c.fp > 0)
    return np.where(tells_nothing, 1.0, _fnr(c) / _specificity(c))


def _closest_to_corner(c: Counts) -> Cell:
    return _fnr(c) ** 2 + _fpr(c) ** 2


def _worse_error_rate(c: Counts) -> Cell:
    return np.maximum(_fnr(c), _fpr(c))


@dataclass(frozen=True)
class NetBenefit:
    """For someone who would act on any row whose ``risk`` of being positive is at least this."""

    risk: float

    def __call__(self, c: Counts) -> Cell:
        return (c.tp - c.fp * self.risk / (1 - self.risk)) / c.total


def net_benefit(risk: float) -> Measure:
    odds = risk / (1 - risk)
    return built_in(f"net_benefit@{risk:g}", NetBenefit(risk), bounds=(-odds, 1), unit=1.0)


def _flagged(c: Counts) -> Cell:
    return c.flagged


# Among several classes. One that never occurs has no recall, and is left out as in scikit-learn.
def _share_right(c: Counts) -> Cell:
    return mean_of(_recall(c), c.positives)


def _mean_recall(c: Counts) -> Cell:
    return mean_of(_recall(c))


def _geometric_mean_recall(c: Counts) -> Cell:
    return np.where((_recall(c) <= 0).any(axis=-1), 0, np.exp(mean_of(_log_recall(c))))


def _log_recall(c: Counts) -> Cell:
    return np.log(np.maximum(_recall(c), 1e-300))


def _share_found(c: Counts) -> Cell:
    return c.tp / c.total


# Most measures run from 0 to 1, and more is better. These say what differs from that.
built_in = partial(Measure, bounds=(0, 1), synonyms="")
_loss = partial(built_in, greater_is_better=False)
_signed = partial(built_in, bounds=(-1, 1), unit=1.0)
_UNBOUNDED = (0, math.inf)

_ENTRIES = (
    built_in("f1", FScore(1.0), synonyms="f f_measure f_score dice"),
    built_in("precision", _precision, synonyms="ppv positive_predictive_value"),
    built_in("recall", _recall, synonyms="tpr sensitivity true_positive_rate"),
    built_in("specificity", _specificity, synonyms="tnr true_negative_rate"),
    built_in("npv", _npv, synonyms="negative_predictive_value"),
    _loss("fpr", _fpr, synonyms="false_positive_rate fall_out fmr false_match_rate far"),
    _loss("fnr", _fnr, synonyms="false_negative_rate miss_rate fnmr false_non_match_rate frr"),
    _loss("fdr", _fdr, synonyms="false_discovery_rate"),
    built_in(
        "accuracy",
        _accuracy,
        synonyms="acc",
        multiclass_formula=_share_right,
        class_term=_share_found,
        as_costs=(1, 1),
        margin_on=Proportion("correct", "total"),
    ),
    built_in(
        "balanced_accuracy",
        _balanced_accuracy,
        synonyms="am bacc",
        multiclass_formula=_mean_recall,
        class_term=_recall,
        best_at_prior=True,
    ),
    _signed(
        "youden",
        _youden,
        synonyms="j youden_j youden_index j_index informedness",
        best_at_prior=True,
    ),
    built_in("f2", FScore(2.0)),
    built_in("f0.5", FScore(0.5)),
    built_in("gtppr", _gtppr, synonyms="g_tp_pr fowlkes_mallows"),
    built_in(
        "gmean",
        _gmean,
        synonyms="gm geometric_mean",
        multiclass_formula=_geometric_mean_recall,
        class_term=_log_recall,
        gains_from_chance=True,
    ),
    built_in("hmean", _hmean, synonyms="hm", gains_from_chance=True),
    built_in("qmean", _qmean, synonyms="qm", unit=1.0, gains_from_chance=True),
    built_in("jaccard", _jaccard, synonyms="iou csi threat_score"),
    _signed("mcc", _mcc, synonyms="matthews matthews_corrcoef phi"),
    _signed("kappa", _kappa, synonyms="cohen_kappa cohens_kappa"),
    _loss(
        "closest_to_corner",
        _closest_to_corner,
        synonyms="closest_topleft closest.topleft roc01",
        bounds=(0, 2),
        gains_from_chance=True,
    ),
    _loss(
        "worse_error_rate",
        _worse_error_rate,
        synonyms="eer equal_error_rate",
        gains_from_chance=True,
    ),
    _loss("flag_rate", _flag_rate, synonyms="alert_rate predicted_positive_rate selection_rate"),
    _loss("flagged", _flagged, synonyms="alerts", bounds=_UNBOUNDED, counts_rows=True),
    built_in("lr_plus", _lr_plus, synonyms="plr positive_likelihood_ratio", bounds=_UNBOUNDED),
    _loss("lr_minus", _lr_minus, synonyms="nlr negative_likelihood_ratio", bounds=_UNBOUNDED),
)
CATALOGUE = {measure.name: measure for measure in _ENTRIES}


DEFAULT_MEASURE = CATALOGUE["f1"]
# Its gap between groups is the average odds difference. Alone it is no goal, so it has no entry.
MEAN_OF_ODDS = built_in("mean_of_tpr_and_fpr", _mean_of_odds, said_as="mean of TPR and FPR")


@dataclass(frozen=True, repr=False)
class ReviewRate(Measure):
    """The share of rows that get neither the first action nor the last."""

    @property
    def needs_bands(self) -> bool:
        return True


def _for_one_threshold(c: Counts) -> Floats:
    raise InputError("review_rate is the share of rows between two thresholds. Use flag_rate.")


REVIEW_RATE = ReviewRate(
    "review_rate", _for_one_threshold, greater_is_better=False, bounds=(0, 1), synonyms=""
)


@dataclass(frozen=True, repr=False, kw_only=True)
class Special(Measure):
    """A mean that only the family for one kind of ``data`` can work out, and test."""

    data: str

    @property
    def is_testable(self) -> bool:
        return True

    @property
    def special_data(self) -> dict[str, str]:
        other = "Choose another, or for the cost of mistakes, cutline.cost(fp=..., fn=...)."
        return {self.data: f"{self.name} is for {self.data}, and not for {{}}. {other}"}


def _false_alarms(c: Counts) -> Cell:
    return c.fp


FALSE_ALARMS = Special(
    "false_alarms_per_unit",
    _false_alarms,
    greater_is_better=False,
    average="samples",
    unit=1.0,
    bounds=_UNBOUNDED,
    synonyms="fppi false_alarms_per_image false_positives_per_image fp_per_image",
    data="detections",
)


def _stage_cost(c: Counts) -> Cell:
    return c.cost / c.total if isinstance(c, CascadeCounts) else np.nan * c.total


def _accuracy_loss(c: Counts) -> Cell:
    return (c.last_tp - c.tp) / c.total if isinstance(c, CascadeCounts) else np.nan * c.total


_of_stages = partial(Special, greater_is_better=False, synonyms="", data="stages")
STAGE_COST = _of_stages("cost", _stage_cost, bounds=_UNBOUNDED, is_price=True)
ACCURACY_LOSS = _of_stages(
    "accuracy_loss", _accuracy_loss, is_against_last=True, unit=1.0, bounds=(-1, 1)
)


@dataclass(frozen=True)
class EventRate:
    """One attribute of `EventCounts` over another, of which ``per`` make one of the user's
    units."""

    part: str
    whole: str
    per: float = 1.0

    def __call__(self, c: Counts) -> Cell:
        if not isinstance(c, EventCounts):
            return np.nan * c.total
        return getattr(c, self.part) / getattr(c, self.whole) * self.per


_of_events = partial(Special, greater_is_better=False, bounds=_UNBOUNDED, data="events")
ALARMS_A_DAY = _of_events("false_alarms_per_day", EventRate("fp", "days"), synonyms="")
ALARMS_AN_HOUR = _of_events("false_alarms_per_hour", EventRate("fp", "days", 1 / 24), synonyms="")
ALARMS_A_SERIES = _of_events("false_alarms_per_series", EventRate("fp", "series"), synonyms="")
MEAN_DELAY = _of_events("mean_delay", EventRate("delay", "tp"), synonyms="delay")


@dataclass(frozen=True, repr=False)
class Selective(Measure):
    """For a model that may abstain: a flag is an answer, and a positive is a right one."""

    @property
    def is_about_answers(self) -> bool:
        return True


COVERAGE = Selective("coverage", _flag_rate, monotone=False, bounds=(0, 1), synonyms="answer_rate")
RISK = Selective(
    "risk",
    _fdr,
    greater_is_better=False,
    bounds=(0, 1),
    synonyms="selective_risk",
)


def end_of(measure: Measure) -> End:
    """Which end a measure judges. A positive that is reviewed is not missed."""
    if share := measure.exact_test:
        return "clear" if share.whole in ("positives", "unflagged") else "flag"
    if measure.counts_rows:
        return "flag"
    raise InputError(
        f"{measure.name} judges neither end of bands. The flagged end has {ENDS['flag']}, and the "
        f"cleared end has {ENDS['clear']}."
    )


@dataclass(frozen=True, repr=False, kw_only=True)
class WeightedKappa(Measure):
    """One minus the disagreement seen over that of chance (Cohen, 1968).

    Two classes disagree by the number of steps between them, to this ``power``.
    """

    power: int

    @property
    def needs_order(self) -> bool:
        return True

    def class_costs(self, classes: Sequence[Any]) -> Floats:
        return _disagreements(len(classes), self.power)


def _disagreements(classes: int, power: int) -> Floats:
    steps = np.arange(classes, dtype=float)
    return np.asarray(np.abs(steps[:, None] - steps) ** power)


@dataclass(frozen=True)
class _AmongClasses:
    power: int

    def __call__(self, c: Counts) -> Floats:
        assert c.amounts is not None
        costs = _disagreements(c.tp.shape[-1], self.power)
        by_chance = ((c.positives @ costs) * c.flagged).sum(axis=-1) / c.positives.sum(axis=-1)
        return np.asarray(1 - c.amounts.fp.sum(axis=-1) / by_chance)


def _for_one_class(c: Counts) -> Floats:
    raise InputError('Weighted kappa is for ordered classes. For two, use "kappa".')


def _weighted_kappa(name: str, power: int, synonyms: str) -> WeightedKappa:
    return WeightedKappa(
        name,
        _for_one_class,
        unit=1.0,
        bounds=(-1, 1),
        synonyms=synonyms,
        multiclass_formula=_AmongClasses(power),
        power=power,
    )


QUADRATIC_KAPPA = _weighted_kappa("quadratic_kappa", 2, "qwk quadratic_weighted_kappa")
LINEAR_KAPPA = _weighted_kappa("linear_kappa", 1, "linear_weighted_kappa")
