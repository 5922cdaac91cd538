"""What tuning flatters, as folds show it: for rules that no resampled tally could choose again."""

from functools import reduce

from cutline.inputs.splits import DEFAULT_FOLDS
from cutline.measures import Counts
from cutline.rules import BaseRule
from cutline.tasks.task import AnyTask
from cutline.uncertainty.estimate import Sampling
from cutline.uncertainty.forecast import Forecast
from cutline.uncertainty.outcomes import BinaryOutcomes


def gap_to_optimism(folds: int) -> float:
    """From how much better the folds' rules do on all rows than on unseen ones, to the optimism.

    Seen minus unseen is folds / (folds - 1) times all rows minus unseen. A fold's rule had fewer
    rows than the returned one, and optimism falls as rows to the power of 2/3.
    """
    return float((folds / (folds - 1)) ** (1 - 2 / 3))


def forecast_by_folds(
    task: AnyTask, rule: BaseRule, row_weight: Counts, sampling: Sampling
) -> Forecast:
    """For one flag a row. ``row_weight`` is how much moves as one among those right by luck."""
    returned = task.outcomes(rule, sampling)
    assert isinstance(returned, BinaryOutcomes)
    whole = returned.total
    tried = task.tuned_on_folds(sampling.generator("folds"))
    tries = min(DEFAULT_FOLDS, returned.unit_count)
    unseen = task.outcomes_by_part(tried, sampling).total if tried else None
    if unseen and unseen.positives and unseen.negatives:
        seen = reduce(Counts.plus, (task.outcomes(own, sampling).total for own, _ in tried))
        unseen = unseen.scaled(
            whole.positives / unseen.positives, whole.negatives / unseen.negatives
        )
        gap = seen.times(1 / len(tried)).minus(unseen)
        returned = returned.less(gap.times(gap_to_optimism(DEFAULT_FOLDS)), row_weight)
    retuned = task.retuned_on_halves(rule, sampling)
    return Forecast(returned, retuned, "splits", tries, tries - len(tried))
