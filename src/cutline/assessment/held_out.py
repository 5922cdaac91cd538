"""What tuning comes to on rows that it did not see."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cutline.assessment.bootstrap import BINS, Bootstrap, bootstrap
from cutline.assessment.estimate import Sampling
from cutline.assessment.judging import judged
from cutline.assessment.outcomes import BinaryOutcomes, Outcomes, class_row_weight
from cutline.assessment.profile import kept_cuts
from cutline.assessment.units import dealt_to_units, sums_by_unit
from cutline.errors import InfeasibleError, InputError
from cutline.inputs.splits import DEFAULT_FOLDS, Split, make_splits, splits_in_time
from cutline.measures.goal import Goal
from cutline.progress import track
from cutline.rules.record import Finding
from cutline.search.choice import Choice, counts_at
from cutline.tally.sources import groups_of, source_of
from cutline.tuning.binary import OneClassError, choose_for
from cutline.tuning.tune import tune_data


@dataclass(frozen=True)
class HeldOut:
    """Outcomes on unseen rows, how they were had, and how many tries gave no rule."""

    outcomes: Outcomes
    scheme: str
    tries: int
    failures: int
    bootstrap: Bootstrap | None = None

    @property
    def findings(self) -> list[Finding]:
        if not self.failures:
            return []
        message = (
            f"{self.failures:,} of {self.tries:,} resamples gave no rule, because a class was "
            "absent or a requirement could not be met. The estimate rests on the others."
        )
        return [Finding("failed_resamples", message, grave=self.failures > self.tries / 2)]


def by_bootstrap(
    data: Any, choice: Choice, goal: Goal, sampling: Sampling, *, paired: bool = False
) -> HeldOut:
    """Efron's leave-one-out bootstrap. With ``paired``, every system gets the same resamples."""
    goal = goal.for_two_classes()
    starts = kept_cuts(choice.tally, choice.cut, BINS)
    tally = choice.tally.merged(starts)
    independent = data.groups is None and len(tally.sums) <= 3
    if paired or not independent:
        by_unit = sums_by_unit(tally, data, sampling)
    else:
        by_unit = dealt_to_units(tally, sampling)
    found = bootstrap(
        tally, int(starts.searchsorted(choice.cut)), by_unit, data.scale, goal, sampling
    )
    row_weight = class_row_weight(tally)
    outcomes = BinaryOutcomes(found.out_of_bag, row_weight, independent, sampling, goal.prevalence)
    failures = int(np.isnan(found.thresholds).sum())
    return HeldOut(outcomes, "bootstrap", sampling.n_resamples, failures, found)


def by_splits(data: Any, goal: Goal, cv: Any, sampling: Sampling) -> HeldOut:
    """Tune on each split's first part and decide on its second."""
    if data.is_lazy:
        return _in_engine(data, goal, cv, sampling)
    splits, scheme = _splits(data, cv, sampling)
    tried = list(_rules(data, goal, splits))
    if not tried:
        raise InputError(
            "No split gave a rule: its tuning rows lack a class, or cannot meet the requirements. "
            "Use fewer or stratified splits, or more rows."
        )
    outcomes = judged(data, tried, goal, sampling)
    return HeldOut(outcomes, scheme, len(splits), len(splits) - len(tried))


def _in_engine(data: Any, goal: Goal, cv: Any, sampling: Sampling) -> HeldOut:
    if cv is not None:
        raise InputError("`cv` needs the rows in memory. Leave it out, or collect the frame first.")
    if data.task == "binary":
        return _each_group_apart(data, goal, sampling)
    from cutline.assessment.lazy import Folds

    folds = Folds(data, DEFAULT_FOLDS)
    rules = [
        tune_data(folds.training(fold), goal) for fold in track(range(DEFAULT_FOLDS), "Tuning")
    ]
    return HeldOut(folds.judged(rules, sampling), "splits", DEFAULT_FOLDS, 0)


def _each_group_apart(data: Any, goal: Goal, sampling: Sampling) -> HeldOut:
    """Groups are independent, so each is resampled alone. A small one barely moves the pool."""
    rule, parts = tune_data(data, goal), []
    own = rule.threshold
    for group, rows in groups_of(data):
        if group in own:
            parts.append(by_bootstrap(rows, choose_for(rows, goal), goal, sampling).outcomes.total)
        else:
            parts.append(counts_at(source_of(rows), rule.fallback.threshold, goal.direction))
    outcomes = BinaryOutcomes.of_parts(parts, source_of(data).overview(), sampling, goal.prevalence)
    return HeldOut(outcomes, "bootstrap", sampling.n_resamples, 0)


def shared_splits(data: Any, cv: Any, sampling: Sampling) -> Any:
    """``cv`` made repeatable: a generator or an unseeded splitter would differ at each use."""
    if cv is None or data.time is not None or isinstance(cv, int):
        return cv
    given = np.arange(data.origin.rows) if data.kept is None else np.flatnonzero(data.kept)
    return [(given[train], given[test]) for train, test in _splits(data, cv, sampling)[0]]


def _splits(data: Any, cv: Any, sampling: Sampling) -> tuple[list[Split], str]:
    if data.time is not None:
        return splits_in_time(data.time, data.groups, DEFAULT_FOLDS if cv is None else cv), "time"
    placeholder = np.zeros((data.origin.rows, 1))
    cv = DEFAULT_FOLDS if cv is None else cv
    rng = sampling.generator("folds")
    return make_splits(cv, placeholder, data.strata, data.groups, rng, kept=data.kept), "splits"


def _rules(data: Any, goal: Goal, splits: list[Split]) -> Iterator[tuple[Any, Any]]:
    for train, test in track(splits, "Tuning on each split"):
        try:
            yield tune_data(replace(data.take(train), groups=None, time=None), goal), test
        except (InfeasibleError, OneClassError):
            continue
