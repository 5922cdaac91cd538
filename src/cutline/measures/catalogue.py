"""The built-in measures: one definition each, and the names they answer to."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np

from cutline.errors import InputError, quoted, suggestion
from cutline.measures.costs import cost
from cutline.measures.counts import Counts
from cutline.measures.measure import Average, Measure


def _recall(c: Counts) -> Any:
    return c.tp / c.positives


def _specificity(c: Counts) -> Any:
    return c.tn / c.negatives


def _fpr(c: Counts) -> Any:
    return c.fp / c.negatives


def _fnr(c: Counts) -> Any:
    return c.fn / c.positives


def _precision(c: Counts) -> Any:
    return c.tp / c.flagged


def _npv(c: Counts) -> Any:
    return c.tn / (c.tn + c.fn)


def _accuracy(c: Counts) -> Any:
    return (c.tp + c.tn) / c.total


def _balanced_accuracy(c: Counts) -> Any:
    return (_recall(c) + _specificity(c)) / 2


def _youden(c: Counts) -> Any:
    return _recall(c) - _fpr(c)


def _gtppr(c: Counts) -> Any:
    return np.sqrt(_recall(c) * _precision(c))


def _gmean(c: Counts) -> Any:
    return np.sqrt(_recall(c) * _specificity(c))


def _hmean(c: Counts) -> Any:
    # In this form a rate of zero gives the limit, 0, where 2uv / (u + v) gives 0/0.
    return 2 / (1 / _recall(c) + 1 / _specificity(c))


def _qmean(c: Counts) -> Any:
    return 1 - (_fnr(c) ** 2 + _fpr(c) ** 2) / 2


def _jaccard(c: Counts) -> Any:
    return c.tp / (c.tp + c.fp + c.fn)


def _mcc(c: Counts) -> Any:
    # Written in rates, since a product of four counts can overflow.
    right = _recall(c) * _specificity(c) * _precision(c) * _npv(c)
    wrong = _fnr(c) * _fpr(c) * (c.fp / c.flagged) * (c.fn / (c.fn + c.tn))
    return np.sqrt(right) - np.sqrt(wrong)


def _kappa(c: Counts) -> Any:
    total = c.total
    s = c.map(lambda cell: cell / total)
    chance_disagreement = s.flagged * s.negatives + s.positives * (s.fn + s.tn)
    return 2 * (s.tp * s.tn - s.fp * s.fn) / chance_disagreement


def _flag_rate(c: Counts) -> Any:
    return c.flagged / c.total


def _flagged(c: Counts) -> Any:
    return c.flagged


@dataclass(frozen=True)
class FScore:
    """The formula of F-beta, as a class so that a search can recognise it and read beta."""

    beta: float

    def __call__(self, c: Counts) -> Any:
        hits = (1 + self.beta**2) * c.tp
        return hits / (hits + self.beta**2 * c.fn + c.fp)


CATALOGUE = {
    measure.name: measure
    for measure in (
        Measure("f1", FScore(1.0)),
        Measure("precision", _precision),
        Measure("recall", _recall),
        Measure("specificity", _specificity),
        Measure("npv", _npv),
        Measure("fpr", _fpr, greater_is_better=False),
        Measure("fnr", _fnr, greater_is_better=False),
        Measure("accuracy", _accuracy),
        Measure("balanced_accuracy", _balanced_accuracy),
        Measure("youden", _youden, unit=1.0),
        Measure("f2", FScore(2.0)),
        Measure("f0.5", FScore(0.5)),
        Measure("gtppr", _gtppr),
        Measure("gmean", _gmean),
        Measure("hmean", _hmean),
        Measure("qmean", _qmean, unit=1.0),
        Measure("jaccard", _jaccard),
        Measure("mcc", _mcc, unit=1.0),
        Measure("kappa", _kappa, unit=1.0),
        Measure("flag_rate", _flag_rate, greater_is_better=False),
        Measure("flagged", _flagged, greater_is_better=False),
    )
}

SYNONYMS = {
    "f1": "f f_measure f_score dice",
    "precision": "ppv positive_predictive_value",
    "recall": "tpr sensitivity true_positive_rate",
    "specificity": "tnr true_negative_rate",
    "npv": "negative_predictive_value",
    "fpr": "false_positive_rate fall_out",
    "fnr": "false_negative_rate miss_rate",
    "accuracy": "acc",
    "balanced_accuracy": "am bacc",
    "youden": "j youden_j youden_index j_index informedness",
    "gtppr": "g_tp_pr fowlkes_mallows",
    "gmean": "gm geometric_mean",
    "hmean": "hm",
    "qmean": "qm",
    "jaccard": "iou csi threat_score",
    "mcc": "matthews matthews_corrcoef phi",
    "kappa": "cohen_kappa cohens_kappa",
    "flag_rate": "alert_rate predicted_positive_rate",
    "flagged": "alerts",
}

_THRESHOLD_FREE = {
    "roc_auc": "auc auroc",
    "average_precision": "ap pr_auc auprc",
    "brier": "brier_score_loss brier_loss neg_brier",
    "log_loss": "cross_entropy neg_log_loss",
}


def _key(name: str) -> str:
    """Spellings such as "G-Mean", "g_mean" and "gmean_score" all mean the same."""
    return re.sub(r"[\s_/-]", "", name.casefold()).removesuffix("score")


_BY_KEY = {
    _key(spelling): CATALOGUE[name]
    for name, synonyms in SYNONYMS.items()
    for spelling in (name, *synonyms.split())
} | {_key(name): measure for name, measure in CATALOGUE.items()}
_THRESHOLD_FREE_KEYS = {
    _key(spelling): name
    for name, synonyms in _THRESHOLD_FREE.items()
    for spelling in (name, *synonyms.split())
}


def threshold_free_name(spelling: str) -> str | None:
    """The name of a measure of the scores themselves, if this is one."""
    return _THRESHOLD_FREE_KEYS.get(_key(spelling))


def find_measure(wanted: str | Measure) -> Measure:
    """The measure that a user named."""
    if isinstance(wanted, Measure):
        return wanted
    if not isinstance(wanted, str):
        raise InputError(
            f'`measure` must be a name such as "f1", a cutline.cost(...) or a function wrapped '
            f"in cutline.measure(...); got {quoted(wanted)}."
        )
    if wanted in CATALOGUE:
        return CATALOGUE[wanted]
    if fixed := re.fullmatch(r"cost\(fp=([0-9.e+-]+), fn=([0-9.e+-]+)\)", wanted):
        with suppress(ValueError):
            return cost(fp=float(fixed[1]), fn=float(fixed[2]))
    key = _key(wanted)
    for average in get_args(Average):
        if key.endswith(average) or key.startswith(average):
            base = _key(key.removesuffix(average).removeprefix(average))
            return averaged(_find_plain(base, wanted), average)
    return _find_plain(key, wanted)


def averaged(measure: Measure, average: Average) -> Measure:
    """The same formula, marked to be averaged."""
    return replace(measure, name=f"{measure.base_name}_{average}", average=average)


def _find_plain(key: str, spelling: str) -> Measure:
    if key in _BY_KEY:
        return _BY_KEY[key]
    if key in _THRESHOLD_FREE_KEYS:
        raise InputError(
            f"{spelling} judges the scores themselves and is independent of the threshold, so "
            'there is nothing to tune. Choose a measure of decisions, such as "f1" or "youden".'
        )
    if re.fullmatch(r"f[0-9]{0,6}\.?[0-9]{1,16}", key) and 0 < float(key[1:]) < 1e6:
        beta = float(key[1:])
        return Measure(f"f{np.format_float_positional(beta, trim='-')}", FScore(beta))
    raise InputError(f"Unknown measure {quoted(spelling)}. {suggestion(spelling, list(CATALOGUE))}")
