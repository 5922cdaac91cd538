"""What a tuned rule of any family overstates on its own rows, as tuning again on folds shows."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import Any, cast

import numpy as np

from cutline.arrays import ALL_ROWS, Selector
from cutline.data.binary import OneScoreData
from cutline.data.checked import CheckedData, cluster_numbers
from cutline.data.folds import DEFAULT_FOLDS, folds
from cutline.errors import InfeasibleError, OneClassError
from cutline.families.base import AnyFamily, Trials
from cutline.inference.by_key import KeyedOutcomes, optimism_by_key
from cutline.inference.differences import NOT_TUNED, Retuned
from cutline.inference.estimate import Sampling
from cutline.inference.outcomes import BandOutcomes, BinaryOutcomes, Outcomes
from cutline.inference.validation import Forecast, moved_row_weight
from cutline.measures import Counts
from cutline.progress import track
from cutline.rules import BaseRule
from cutline.tally.tally import Tally, cut_counts, dealt

# Halves that are tuned on, to see how a value moves with the tuning rows.
RETUNES = 16
# The share of the rows that a fold is tuned on.
FOLD_SHARE = 1 - 1 / DEFAULT_FOLDS


def fit_on_each(
    family: AnyFamily, data: CheckedData, splits: Iterable[tuple[CheckedData, Selector]]
) -> Trials[Any]:
    """The rule of each split's tuning rows, if they have one, with the rows that it left out."""
    tried = []
    for train, test in track(splits, "Tuning on each split"):
        goal = family.goal.for_batch(train.origin.rows / data.origin.rows)
        with suppress(InfeasibleError, OneClassError):
            tried.append((replace(family, goal=goal).fit_for_fold(train), test))
    return tried


def _fit_on_folds(family: AnyFamily, data: CheckedData, sampling: Sampling) -> Trials[Any]:
    """Each fold's rule, tuned to serve about as many keys as that of all rows.

    A margin takes a certain number of rows, so at the same risk a fold would switch off keys that
    all the rows can serve. Its rule would then say little about the returned one.
    """
    if family.may_switch_off:
        family = replace(family, goal=family.goal.for_fewer_rows(FOLD_SHARE))
    return fit_on_each(family, data, data.folds(sampling.generator("folds")))


def retuned_on_halves(
    family: AnyFamily, data: CheckedData, returned: BaseRule, sampling: Sampling
) -> Retuned:
    """Retune on random halves, and score both the new rule and ``returned`` on each half.

    Random halves of a sample vary about as much as new samples would.
    """
    if not sampling.paired:
        return NOT_TUNED
    # A half's own margin would be wider than the sample's, and move it to where values vary less.
    negative, positive = family.goal.row_weight
    goal = replace(family.goal, row_weight=(negative / 2, positive / 2))
    family = replace(family, goal=goal)
    rng = sampling.generator("halves")
    values = np.full((RETUNES, 2), np.nan)
    for attempt in range(RETUNES):
        half, _ = folds(data.strata, data.origin.rows, 2, data.clusters, rng)[0]
        for rule, _ in fit_on_each(family, data, [(data.take(half), half)]):
            both = (
                family.outcomes(data, [(candidate, half)], sampling)
                for candidate in (rule, returned)
            )
            values[attempt] = [
                outcomes.value(goal.measure, goal.zero_division) for outcomes in both
            ]
    return Retuned(*values.T)


def gap_to_optimism(folds: int) -> float:
    """From how much better the folds' rules do on all rows than on unseen ones, to the optimism.

    Seen minus unseen is folds / (folds - 1) times all rows minus unseen. A fold's rule had fewer
    rows than the returned one, and optimism falls as rows to the power of 2/3.
    """
    return float((folds / (folds - 1)) ** (1 - 2 / 3))


def optimism_on_tally(
    tally: Tally, threshold_for: Callable[[Tally], float], rng: np.random.Generator
) -> Counts:
    """The optimism of a way to choose one threshold, by folds that need only the tally."""
    by_fold = dealt(tally, DEFAULT_FOLDS, rng)
    gaps = []
    for held_out in np.moveaxis(by_fold, 2, 0):
        others = np.maximum(tally.sums - held_out, 0)
        cut = tally.cut_at(threshold_for(replace(tally, sums=others).part(others[0].any(axis=0))))
        on_all = tally.counts.at(cut).times(1 / DEFAULT_FOLDS)
        gaps.append(on_all.minus(cut_counts(held_out).at(cut)))
    return reduce(Counts.plus, gaps).times(gap_to_optimism(DEFAULT_FOLDS))


def forecast_by_folds(
    family: AnyFamily, data: CheckedData, rule: BaseRule, sampling: Sampling
) -> Forecast:
    """The rule on its own rows, less the optimism that folds show."""
    returned = family.outcomes(data, [(rule, ALL_ROWS)], sampling)
    if isinstance(returned, KeyedOutcomes):
        return _forecast_unit_by_unit(family, data, rule, returned, sampling)
    assert isinstance(returned, BinaryOutcomes | BandOutcomes)
    tried = _fit_on_folds(family, data, sampling)
    tries = min(DEFAULT_FOLDS, returned.unit_count)
    if tried:
        tally = cast(OneScoreData, data).plain.overview(descending=family.goal.descending)
        inflation = moved_row_weight(tally, family.goal)
        held_out = family.outcomes(data, tried, sampling)
        on_all = [family.outcomes(data, [(other, ALL_ROWS)], sampling) for other, _ in tried]
        on_same_rows: Outcomes = returned
        if len(tried) < tries:
            on_same_rows = family.outcomes(data, [(rule, rows) for _, rows in tried], sampling)
        corrected = [
            _less_optimism(
                in_sample,
                _flag_sets(on_same_rows)[place],
                _flag_sets(held_out)[place],
                [_flag_sets(outcomes)[place] for outcomes in on_all],
                inflation,
            )
            for place, in_sample in enumerate(returned.flag_sets)
        ]
        if family.may_switch_off:
            by_fold = (
                _fold_corrections(
                    _changes(of_fold, returned),
                    _changes(
                        family.outcomes(data, [(fold_rule, rows)], sampling),
                        family.outcomes(data, [(rule, rows)], sampling),
                    ),
                )
                for (fold_rule, rows), of_fold in zip(tried, on_all, strict=True)
            )
            by_set = zip(corrected, zip(*by_fold, strict=True), strict=True)
            corrected = [part.with_error_of(gaps) for part, gaps in by_set]
        returned = returned.with_flag_sets(corrected)
    retuned = retuned_on_halves(family, data, rule, sampling)
    return Forecast(returned, retuned, "splits", tries, tries - len(tried))


def _flag_sets(outcomes: Outcomes) -> list[BinaryOutcomes]:
    return cast(BinaryOutcomes | BandOutcomes, outcomes).flag_sets


def _changes(of_fold: Outcomes, of_returned: Outcomes) -> list[Counts]:
    """What a fold's rule decides otherwise than the returned one, in each set of flagged rows."""
    both = zip(_flag_sets(of_fold), _flag_sets(of_returned), strict=True)
    return [fold.total.minus(returned.total) for fold, returned in both]


def _fold_corrections(on_all: list[Counts], held_out: list[Counts]) -> list[Counts]:
    """One fold's part of the optimism, from its `_changes` on all rows and on those it held out.

    The luck of a fold's rows cancels in the sum of the parts. Counting only changes takes it out of
    each part too.
    """
    both = zip(on_all, held_out, strict=True)
    gaps = (seen.times(1 / DEFAULT_FOLDS).minus(unseen) for seen, unseen in both)
    return [gap.times(gap_to_optimism(DEFAULT_FOLDS)) for gap in gaps]


def _less_optimism(
    returned: BinaryOutcomes,
    on_same_rows: BinaryOutcomes,
    held_out: BinaryOutcomes,
    on_all: list[BinaryOutcomes],
    inflation: Counts,
) -> BinaryOutcomes:
    """Subtract the optimism of ``returned``.

    It is estimated from how much better the folds' rules do on all rows than on held-out rows.
    If some folds gave no rule, the held-out rows may be easier or harder than all. The returned
    rule ``on_same_rows`` shows by how much, and that is taken out.
    """
    whole, unseen = returned.total, held_out.total
    if not (unseen.positives and unseen.negatives):
        return returned
    to_whole = whole.positives / unseen.positives, whole.negatives / unseen.negatives
    luck = on_same_rows.total.scaled(*to_whole).minus(whole)
    unseen = unseen.scaled(*to_whole).minus(luck)
    seen = reduce(Counts.plus, (outcomes.total for outcomes in on_all)).times(1 / len(on_all))
    optimism = seen.minus(unseen).times(gap_to_optimism(DEFAULT_FOLDS))
    return returned.subtract_optimism(optimism, inflation)


def forecast_on_folds(
    family: AnyFamily, data: CheckedData, rule: BaseRule, sampling: Sampling
) -> Forecast:
    """What each fold's rule comes to on the rows that it left out."""
    tried = _fit_on_folds(family, data, sampling)
    tries = min(DEFAULT_FOLDS, int(cluster_numbers(data).max()) + 1)
    outcomes = family.outcomes(data, tried or [(rule, ALL_ROWS)], sampling)
    retuned = retuned_on_halves(family, data, rule, sampling)
    return Forecast(outcomes, retuned, "splits", tries, tries - len(tried), too_rare=not tried)


def _forecast_unit_by_unit(
    family: AnyFamily, data: CheckedData, rule: BaseRule, seen: KeyedOutcomes, sampling: Sampling
) -> Forecast:
    """`forecast_by_folds` in each unit, so that the interval has the correction's noise too."""
    tried = _fit_on_folds(family, data, sampling)
    if not tried:
        return Forecast(seen, NOT_TUNED, "splits", DEFAULT_FOLDS, DEFAULT_FOLDS, too_rare=True)

    def outcomes(trials: Trials[Any]) -> KeyedOutcomes:
        return cast(KeyedOutcomes, family.outcomes(data, trials, sampling))

    held_out = outcomes(tried)
    count = min(DEFAULT_FOLDS, held_out.unit_count)
    retuned = retuned_on_halves(family, data, rule, sampling)
    if len(tried) < count:
        return Forecast(held_out, retuned, "splits", count, count - len(tried))
    factor = gap_to_optimism(count)
    returned = seen.plus(held_out, factor)
    for fold_rule, _ in tried:
        returned = returned.plus(outcomes([(fold_rule, ALL_ROWS)]), -factor / count)
    return Forecast(returned, retuned, "splits", count)


def forecast_by_key(
    family: AnyFamily, data: CheckedData, rule: BaseRule, sampling: Sampling
) -> Forecast:
    """For a rule that switches off each label or category that cannot meet its constraints."""

    def outcomes(tried: BaseRule, rows: Selector) -> KeyedOutcomes:
        return cast(KeyedOutcomes, family.outcomes(data, [(tried, rows)], sampling))

    seen = outcomes(rule, ALL_ROWS)
    count = min(DEFAULT_FOLDS, seen.unit_count)
    tried = _fit_on_folds(family, data, sampling)
    if not tried:
        return Forecast(seen, NOT_TUNED, "splits", count, count, too_rare=True)
    factor = gap_to_optimism(count)
    returned, gaps = seen, []
    is_served_in = np.zeros((count, len(data.names)), dtype=bool)
    for fold, (fold_rule, rows) in enumerate(tried):
        held_out, on_all = outcomes(fold_rule, rows), outcomes(fold_rule, ALL_ROWS)
        share = held_out.size / on_all.size
        # For means over rows or units. The keys' counts are corrected below.
        returned = returned.plus(held_out, factor).plus(on_all, -factor * share)
        gaps.append(on_all.by_key.times(share).minus(held_out.by_key).times(factor))
        is_served_in[fold] = np.logical_not(on_all.is_off)
    optimism = optimism_by_key(seen.by_key, gaps, ~np.asarray(seen.is_off), is_served_in)
    returned = returned.with_keys(seen.by_key, optimism)
    retuned = retuned_on_halves(family, data, rule, sampling)
    return Forecast(returned, retuned, "splits", count, count - len(tried))
