"""What tuning comes to on rows that it did not see."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cutline.assessment.bootstrap import BINS, Bootstrap, bootstrap
from cutline.assessment.estimate import Sampling
from cutline.assessment.judging import judged, units_of
from cutline.assessment.outcomes import BinaryOutcomes, Outcomes, class_row_weight
from cutline.assessment.profile import kept_cuts
from cutline.assessment.units import dealt_to_units, sums_by_unit
from cutline.errors import InfeasibleError, InputError
from cutline.inputs.binary import BinaryData
from cutline.inputs.splits import Split, make_splits, splits_in_time
from cutline.measures.goal import Goal
from cutline.progress import track
from cutline.rules.record import Finding
from cutline.search.binary import Choice
from cutline.tuning.binary import OneClassError
from cutline.tuning.tune import tune_data

DEFAULT_FOLDS = 5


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
    if isinstance(data, BinaryData) and (paired or not independent):
        by_unit = sums_by_unit(tally, data, units_of(data, sampling))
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
    splits, scheme = _splits(data, cv, sampling)
    tried = list(_rules(data, goal, splits))
    if not tried:
        raise InputError(
            "No split gave a rule: its tuning rows lack a class, or cannot meet the requirements. "
            "Use fewer or stratified splits, or more rows."
        )
    outcomes = judged(data, tried, goal, sampling)
    return HeldOut(outcomes, scheme, len(splits), len(splits) - len(tried))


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
