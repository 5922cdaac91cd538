"""Measures of the scores themselves, which no threshold changes: AUCs, and points on the curve.

The threshold of a point on the curve is itself estimated, so it is chosen again in each draw.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cutline.arrays import Floats, Indices, map_blocks
from cutline.data.checked import Units
from cutline.data.multilabel import MultilabelData
from cutline.errors import InputError
from cutline.inference.baseline import balanced_shares
from cutline.inference.estimate import (
    PRIOR_ROWS,
    Estimate,
    Sampling,
    SumsByUnit,
    cluster_weight,
    delong,
    unit_weights,
    weight_in_bins,
)
from cutline.measures import Counts, Goal
from cutline.tally.tally import SQUARE, WEIGHT, ScoreScale, Tally, cut_counts, kept_cuts

# The work is draws times thinned bins, so both trade precision for time. At 1,000 draws, 25 fall in
# each tail of a 95% interval. Thinning affects only the spread, and not the value.
DRAWS = 1000
BINS = 120
# Deferring the measures keeps the tally in memory, so a larger tally is measured at once.
MAX_DEFERRED_BINS = 20_000
# More than `BINS`, since each draw chooses its own cut and needs fine steps near the best one.
BINS_AROUND_A_POINT = 300
# Partial AUC is the area up to this false positive rate, unless another is named after an @.
USUAL_PART = 0.1

USUAL_K = (1, 3, 5)


def score_measures(
    tally: Tally,
    scale: ScoreScale,
    prevalence: float | None,
    sampling: Sampling,
    by_cluster: SumsByUnit | None,
) -> Mapping[str, Estimate]:
    """The measures of the scores. A small tally's are computed lazily, as most go unread."""
    if by_cluster is None and len(tally) <= MAX_DEFERRED_BINS:
        return _Deferred(tally, scale, prevalence, sampling)
    return _score_measures(tally, scale, prevalence, sampling, by_cluster)


@dataclass(frozen=True, eq=False)
class _Deferred(Mapping[str, Estimate]):
    tally: Tally
    scale: ScoreScale
    prevalence: float | None
    sampling: Sampling

    @cached_property
    def _found(self) -> dict[str, Estimate]:
        return _score_measures(self.tally, self.scale, self.prevalence, self.sampling, None)

    def __getitem__(self, name: str) -> Estimate:
        return self._found[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._found)

    def __len__(self) -> int:
        return len(self._found)


def _score_measures(
    tally: Tally,
    scale: ScoreScale,
    prevalence: float | None,
    sampling: Sampling,
    by_cluster: SumsByUnit | None,
) -> dict[str, Estimate]:
    """The measures of ranking; for probabilities, the Brier score and log loss too.

    The values come from the whole tally, and their spread from redrawing a thinned one.
    """
    starts = kept_cuts(tally, 0, BINS)
    thinned = tally.merged(starts)
    losses = _losses(tally, scale)
    thinned_losses = {
        name: _mean_in_bins(loss, tally.weight, starts) for name, loss in losses.items()
    }
    by_unit = None if by_cluster is None else by_cluster(thinned, sampling.generator("units"))
    drawn = redrawn(thinned, sampling, by_unit)
    parts = {
        name: float(name.partition("@")[2]) for name in sampling.asked if "partial_auc@" in name
    }
    parts["partial_auc"] = USUAL_PART

    def measured(weight: Floats, losses: dict[str, Floats]) -> dict[str, Floats]:
        return _statistics(weight, losses, prevalence) | along_roc(weight, parts)

    values = measured(tally.weight[:, None], losses)
    centres = measured(thinned.weight[:, None], thinned_losses)
    draws = measured(drawn, thinned_losses)
    opened = measured(drawn + prior_rows(tally, starts, by_unit, sampling), thinned_losses)
    estimates = {}
    for name, value in values.items():
        # The prior's rows are mostly mistakes, so they may only widen the interval.
        sets = [draws[name], opened[name]]
        greatest = np.inf if name == "log_loss" else parts.get(name, 1)
        shifted = np.clip(np.array(sets) + value - centres[name], 0, greatest)
        estimates[name] = sampling.interval(float(value[0]), *shifted)
    if sampling.classical:
        estimates["roc_auc"] = delong(tally, estimates["roc_auc"].value, sampling)
    return estimates


def along_roc(weight: Floats, parts: Mapping[str, float]) -> dict[str, Floats]:
    """The equal error rate, and the area up to each of some false positive rates, by name.

    The curve is straight across each bin. ``weight`` has shape (2, draws, bins).
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        across, up = weight / weight.sum(axis=-1, keepdims=True)
        fpr = np.cumsum(across, axis=-1) - across
        tpr = np.cumsum(up, axis=-1) - up
        measures = {}
        for name, most in parts.items():
            bins = slice(int(np.count_nonzero(fpr < most, axis=-1).max(initial=0)) + 1)
            width = np.clip(most - fpr[:, bins], 0, across[:, bins])
            rise = up[:, bins] * width / np.maximum(across[:, bins], 1e-300)
            measures[name] = (width * (tpr[:, bins] + rise / 2)).sum(axis=-1)
        # The curve crosses fpr = 1 - tpr in the last bin that starts with fpr + tpr < 1.
        at = np.arange(len(fpr)), np.maximum(np.count_nonzero(fpr + tpr < 1, axis=-1) - 1, 0)
        measures["eer"] = fpr[at] + across[at] * (1 - fpr[at] - tpr[at]) / (across[at] + up[at])
    return measures


def ranking_measures(weight: Floats) -> dict[str, Floats]:
    """ROC AUC and average precision, from each class's weight with shape (2, draws, bins)."""
    return _statistics(weight, {}, None)


def _mean_in_bins(loss: Floats, weight: Floats, starts: Indices) -> Floats:
    """Each class's mean loss in each thinned bin. With no row there, the loss at its start."""
    total = np.add.reduceat(weight, starts, axis=1)
    mean = np.add.reduceat(loss * weight, starts, axis=1) / np.maximum(total, 1e-300)
    return np.where(total > 0, mean, loss[:, starts])


def _losses(tally: Tally, scale: ScoreScale) -> dict[str, Floats]:
    """What a row of each class loses in each bin."""
    if not (scale.is_probability and tally.descending):
        return {}
    given_to_truth = np.array([1 - tally.centres, tally.centres])
    # As in scikit-learn, a certain mistake costs much but not infinitely much.
    tiny = np.finfo(scale.dtype if scale.dtype.kind == "f" else np.float64).eps.item()
    log_loss = -np.log(np.clip(given_to_truth, tiny, 1 - tiny))
    return {"brier": (1 - given_to_truth) ** 2, "log_loss": log_loss}


def _statistics(
    weight: Floats, losses: dict[str, Floats], prevalence: float | None
) -> dict[str, Floats]:
    """AUCs and mean losses for each draw. ``weight`` has shape (2, draws, bins)."""
    with np.errstate(divide="ignore", invalid="ignore"):
        totals = weight.sum(axis=-1, keepdims=True)
        if prevalence is not None:
            weight = weight / totals * np.array([1 - prevalence, prevalence])[:, None, None]
            totals = weight.sum(axis=-1, keepdims=True)
        fp, tp = np.cumsum(weight, axis=-1)
        shares = weight / totals
        outranked = 1 - fp / totals[0] + shares[0] / 2
        precision = np.nan_to_num(tp / (tp + fp))
        return {
            "roc_auc": np.minimum((shares[1] * outranked).sum(axis=-1), 1),
            "average_precision": np.minimum((shares[1] * precision).sum(axis=-1), 1),
            # The area under risk against coverage: the mean of the risk down to each row.
            "aurc": (weight.sum(axis=0) * (1 - precision)).sum(axis=-1) / totals.sum(axis=(0, 2)),
        } | {
            name: (weight * loss[:, None]).sum(axis=(0, 2)) / totals.sum(axis=(0, 2))
            for name, loss in losses.items()
        }


def redrawn(tally: Tally, sampling: Sampling, by_unit: Floats | None) -> Floats:
    """Bayesian bootstrap draws of the tally's weights, of shape (2, draws, bins)."""
    if by_unit is not None:
        sums = by_unit[min(WEIGHT, len(by_unit) - 1)]
        return np.asarray(unit_weights(sums.sum(axis=-1), DRAWS, sampling) @ sums)
    row_weight = (tally.channel(SQUARE) / np.maximum(tally.weight, 1e-300))[:, None]
    rows = tally.weight[:, None] / np.maximum(row_weight, 1e-300)
    return sampling.generator("scores").gamma(rows, row_weight, (2, DRAWS, len(tally)))


def prior_rows(tally: Tally, starts: Indices, by_unit: Floats | None, sampling: Sampling) -> Floats:
    """Half a pseudo-row of each class, so that even a perfect ranking has some uncertainty.

    The positive's bin is drawn from both classes' scores equally. The negative's is drawn from the
    positives' scores, where it lowers precision.
    """
    rng = sampling.generator("prior")
    least = np.zeros(2) if by_unit is None else cluster_weight(by_unit)
    weights = np.maximum(weight_in_bins(tally), least[:, None])
    either = balanced_shares(tally)
    prior = np.zeros((2, DRAWS, len(starts)))
    for side, shares in enumerate([tally.weight[1] if tally.weight[1].any() else either, either]):
        bins = rng.choice(len(tally), DRAWS, p=shares / shares.sum())
        thinned_bins = starts.searchsorted(bins, side="right") - 1
        prior[side, np.arange(DRAWS), thinned_bins] = rng.gamma(PRIOR_ROWS, weights[side, bins])
    return prior


def measures_at_k(
    data: MultilabelData, sampling: Sampling, *, descending: bool
) -> dict[str, Estimate]:
    """Means over rows. Recall leaves out rows with no true label. Ties go in label order."""
    asked = {int(size) for name in sampling.asked if (size := name.partition("@")[2]).isdecimal()}
    if 0 in asked:
        raise InputError("Precision and recall at k need a k of 1 or more.")
    rows, ranks = _ranks_of_hits(data, descending)
    units = Units.of(data, sampling.generator("units"))
    weights = np.ones(len(data.scores)) if data.weights is None else data.weights
    true = np.bincount(data.positives.rows, minlength=len(weights))
    drawn = unit_weights(
        np.bincount(units.of_row, weights, units.count)[None].astype(float), DRAWS, sampling
    )
    drawn = np.vstack([np.ones(units.count), drawn])
    half_rows = sampling.generator("half a row").gamma(0.5, size=DRAWS)

    def mean(values: Floats, counted: Floats) -> Estimate:
        sums, totals = (
            drawn @ np.bincount(units.of_row, per_row, units.count)
            for per_row in (values * counted, counted)
        )
        with np.errstate(invalid="ignore"):
            means = sums / totals
            # Half a row, all wrong or all right, keeps the interval open where rows are alike.
            added = half_rows * counted.max()
            with_miss = sums[1:] / (totals[1:] + added)
            with_hit = (sums[1:] + added) / (totals[1:] + added)
        return sampling.interval(float(means[0]), with_miss, with_hit)

    estimates = {}
    for k in sorted(asked | {k for k in USUAL_K if k <= data.scores.label_count}):
        hits = np.bincount(rows[ranks < k], minlength=len(weights))
        estimates[f"precision@{k}"] = mean(hits / k, weights)
        estimates[f"recall@{k}"] = mean(hits / np.maximum(true, 1), weights * (true > 0))
    return estimates


def _ranks_of_hits(data: MultilabelData, descending: bool) -> tuple[Indices, Indices]:
    """For each true label that has a score: its row, and how many labels come before it there."""
    scores = data.scores
    rows, labels = scores.places(data.hits)
    if scores.stored_rows is not None:
        order, in_order = scores.by_row(descending=descending)
        is_hit = data.hits[order]
        return scores.rows[order][is_hit], in_order[is_hit]
    matrix = scores.dense()
    hit_scores = scores.values[data.hits][:, None]

    def ranks(block: slice) -> Indices:
        others = matrix[rows[block]]
        is_better = others > hit_scores[block] if descending else others < hit_scores[block]
        is_earlier = np.arange(scores.label_count) < labels[block, None]
        return np.asarray((is_better | ((others == hit_scores[block]) & is_earlier)).sum(axis=1))

    return rows, np.concatenate([rows[:0], *map_blocks(ranks, len(rows), scores.label_count)])


class Point(NamedTuple):
    """``draws`` are paired across systems, if they were made by unit."""

    estimate: Estimate
    draws: Floats


def _merits(counts: Counts, goal: Goal) -> Floats:
    return np.where(goal.feasible(counts), goal.merit(counts), -np.inf)


def _best(counts: Counts, goal: Goal) -> Floats:
    """The measure at the best feasible cut, or its worst bound if no cut is feasible."""
    worst = goal.measure.sign * goal.measure.bounds[0 if goal.measure.greater_is_better else 1]
    return np.asarray(goal.measure.sign * np.maximum(_merits(counts, goal).max(axis=-1), worst))


def operating_point(
    tally: Tally, goal: Goal, sampling: Sampling, by_unit: SumsByUnit | None
) -> Point:
    """The best of the goal's measure among the cuts that meet its one constraint."""
    starts = kept_cuts(tally, int(_merits(tally.counts, goal).argmax()), BINS_AROUND_A_POINT)
    thinned = tally.merged(starts)
    sums = None if by_unit is None else by_unit(thinned, sampling.generator("units"))
    drawn = redrawn(thinned, sampling, sums)
    opened = drawn + prior_rows(tally, starts, sums, sampling)
    draws, widened = (_best(cut_counts(weight[None]), goal) for weight in (drawn, opened))
    return Point(sampling.interval(float(_best(tally.counts, goal)), draws, widened), draws)
