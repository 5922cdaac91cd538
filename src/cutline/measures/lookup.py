"""From the name that a user typed to a measure."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import cast, get_args

import numpy as np

from cutline.errors import InputError, must_be
from cutline.measures.averages import blend, gap_of
from cutline.measures.catalogue import (
    ACCURACY_LOSS,
    ALARMS_A_DAY,
    ALARMS_A_SERIES,
    ALARMS_AN_HOUR,
    CATALOGUE,
    COVERAGE,
    FALSE_ALARMS,
    LINEAR_KAPPA,
    MEAN_DELAY,
    MEAN_OF_ODDS,
    QUADRATIC_KAPPA,
    REVIEW_RATE,
    RISK,
    STAGE_COST,
    FScore,
    built_in,
    net_benefit,
)
from cutline.measures.costs import cost
from cutline.measures.measure import Average, Measure
from cutline.messages import quoted, suggestion

_THRESHOLD_FREE = {
    "roc_auc": "auc auroc",
    "average_precision": "ap pr_auc auprc",
    "brier": "brier_score_loss brier_loss neg_brier",
    "log_loss": "cross_entropy neg_log_loss",
    "partial_auc": "pauc",
    "eer": "equal_error_rate",
    "aurc": "area_under_risk_coverage",
}

# The criteria of fairness that compare one rate.
_CRITERIA = {
    "demographicparity": "flag_rate",
    "statisticalparity": "flag_rate",
    "disparateimpact": "flag_rate",
    "equalopportunity": "recall",
    "predictiveparity": "precision",
}

# In these a sign is part of the name, and no separator.
_SIGNED = {"lr+": "lr_plus", "lr-": "lr_minus", "lr\u2212": "lr_minus"}


def _key(name: str) -> str:
    """Spellings such as "G-Mean", "g_mean" and "gmean_score" all mean the same."""
    folded = name.casefold().strip()
    return re.sub(r"[\s_/-]", "", _SIGNED.get(folded, folded)).removesuffix("score")


# Beside the catalogue stand the measures that one threshold cannot be judged by.
_OTHERS = (
    QUADRATIC_KAPPA,
    LINEAR_KAPPA,
    REVIEW_RATE,
    FALSE_ALARMS,
    STAGE_COST,
    ACCURACY_LOSS,
    COVERAGE,
    RISK,
    ALARMS_A_DAY,
    ALARMS_AN_HOUR,
    ALARMS_A_SERIES,
    MEAN_DELAY,
)
_NAMED = CATALOGUE | {measure.name: measure for measure in _OTHERS}
_BY_KEY = {
    _key(spelling): measure
    for name, measure in _NAMED.items()
    for spelling in f"{name} {measure.synonyms}".split()
}
_THRESHOLD_FREE_KEYS = {
    _key(spelling): name
    for name, synonyms in _THRESHOLD_FREE.items()
    for spelling in (name, *synonyms.split())
}


def threshold_free_name(spelling: str) -> str | None:
    """The name of a measure of the scores themselves, if this is one."""
    if terms := operating_point_terms(spelling):
        return f"{terms[0].name}@{terms[1]}"
    stem, at, size = spelling.partition("@")
    name = _THRESHOLD_FREE_KEYS.get(_key(stem))
    if not at:
        return name
    if name == "partial_auc":
        return f"{name}@{_share_after(spelling):g}"
    ranked = _BY_KEY.get(_key(stem))
    is_at_k = ranked in (CATALOGUE["precision"], CATALOGUE["recall"]) and size.strip().isdecimal()
    return f"{ranked.name}@{int(size)}" if ranked and is_at_k else None


def _share_after(spelling: str) -> float:
    size = spelling.partition("@")[2].strip()
    with suppress(ValueError):
        if 0 < (share := float(size.removesuffix("%")) / (100 if size.endswith("%") else 1)) < 1:
            return share
    raise InputError(f"{quoted(spelling)} needs a share between 0 and 1, as in net_benefit@0.2.")


def find_measure(wanted: str | Measure, own: Iterable[Measure] = ()) -> Measure:
    """The measure that a user named. One of their ``own`` comes before a built-in one."""
    if isinstance(wanted, Measure):
        return wanted
    if not isinstance(wanted, str):
        forms = 'a name such as "f1", a cutline.cost(...) or a function in cutline.measure(...)'
        raise must_be("measure", forms, wanted)
    if found := by_name(*own).get(wanted) or CATALOGUE.get(wanted):
        return found
    if fixed := re.fullmatch(r"cost\(fp=([0-9.e+-]+), fn=([0-9.e+-]+)\)", wanted):
        with suppress(ValueError):
            return cost(fp=float(fixed[1]), fn=float(fixed[2]))
    if "+" in wanted.strip("+"):
        return blend([find_measure(term.strip()) for term in wanted.split("+")], wanted)
    key = _key(wanted)
    if key.startswith("netbenefit"):
        return net_benefit(_share_after(wanted))
    if key not in _BY_KEY and (gap := _find_gap(key)):
        return gap
    for average in (*get_args(Average), "weighted"):
        is_averaged = key.endswith(average) or key.startswith(average)
        if is_averaged and key != "weightedkappa":
            base = _key(key.removesuffix(average).removeprefix(average))
            return _averaged(_find_plain(base, wanted), average)
    return _find_plain(key, wanted)


def _find_gap(key: str) -> Measure | None:
    stem, form = re.split("(gap|difference|diff|ratio|)$", key, maxsplit=1)[:2]
    is_ratio = form == "ratio" or stem == "disparateimpact"
    if stem in ("equalizedodds", "equalisedodds"):
        return gap_of("equalized_odds", CATALOGUE["recall"], CATALOGUE["fpr"], is_ratio=is_ratio)
    if stem == "averageodds":
        gap = gap_of("average_odds", MEAN_OF_ODDS, is_ratio=is_ratio)
        return replace(gap, said_as=gap.name.replace("_", " "))
    rate = CATALOGUE.get(_CRITERIA.get(stem, "")) or (_BY_KEY.get(stem) if form else None)
    for average in (*get_args(Average), "weighted") if form and rate is None else ():
        if stem.endswith(average) and (base := _BY_KEY.get(_key(stem.removesuffix(average)))):
            rate = _averaged(base, average)
    if rate is None or rate.bounds != (0, 1) or (rate.special_data and not rate.needs_bands):
        return None
    return gap_of(rate.name, rate, is_ratio=is_ratio)


def operating_point_terms(spelling: object) -> tuple[Measure, str] | None:
    """Of "sensitivity@specificity=0.9": the first rate, and the constraint on the second."""
    form = (
        re.fullmatch(r"([^@]+)@([^<>=]+)[<>]?=(.+)", spelling)
        if isinstance(spelling, str)
        else None
    )
    if form is None:
        return None
    first, second = find_measure(form[1].strip()), find_measure(form[2].strip())
    if not (first.exact_test and second.exact_test):
        raise InputError(f"{quoted(spelling)} needs two rates, as in sensitivity@specificity=0.9.")
    return first, f"{second.name}{'>=' if second.greater_is_better else '<='}{form[3].strip()}"


def _averaged(measure: Measure, average: str) -> Measure:
    if measure.needs_order or measure.needs_bands:
        raise InputError(f'{measure.name} has no {average} average. Use "{measure.name}" itself.')
    return measure.weighted() if average == "weighted" else measure.averaged(cast(Average, average))


def _find_plain(key: str, spelling: str) -> Measure:
    if key in _BY_KEY:
        found = _BY_KEY[key]
        is_synonym = key != _key(found.name) and key == _key(spelling)
        return replace(found, said_as=spelling.strip().replace("_", " ")) if is_synonym else found
    if threshold_free_name(spelling) or key in _THRESHOLD_FREE_KEYS:
        raise InputError(
            f"{spelling} judges the scores themselves and is independent of the threshold, so "
            'there is nothing to tune. Choose a measure of decisions, such as "f1" or "youden".'
        )
    if re.fullmatch(r"f[0-9]{0,6}\.?[0-9]{1,16}", key) and 0 < float(key[1:]) < 1e6:
        beta = float(key[1:])
        return built_in(f"f{np.format_float_positional(beta, trim='-')}", FScore(beta))
    raise InputError(f"Unknown measure {quoted(spelling)}. {suggestion(spelling, list(_NAMED))}")


def by_name(*measures: Measure) -> dict[str, Measure]:
    """Measures to show. Of two with one name the first stays, so put the user's own first."""
    named: dict[str, Measure] = {}
    for measure in measures:
        named.setdefault(measure.name, measure)
    return named
