"""Precision and recall among each row's k best labels, which no threshold changes."""

import numpy as np

from cutline.arrays import Floats, Indices, map_blocks
from cutline.errors import InputError
from cutline.inputs.multilabel_data import MultilabelData
from cutline.uncertainty.estimate import Estimate, Sampling
from cutline.uncertainty.units import Units, unit_weights

USUAL_K = (1, 3, 5)
DRAWS = 1000


def measures_at_k(
    data: MultilabelData, sampling: Sampling, *, descending: bool
) -> dict[str, Estimate]:
    """Means over rows. Recall leaves out rows with no true label. Ties go in label order."""
    asked = {
        int(name.partition("@")[2]) for name in sampling.asked if "auc" not in name and "@" in name
    }
    if 0 in asked:
        raise InputError("Precision and recall at k need a k of 1 or more.")
    rows, ranks = _ranks_of_hits(data, descending)
    units = Units.of(data, sampling)
    weights = np.ones(len(data.scores)) if data.weights is None else data.weights
    true = np.bincount(data.positives.rows, minlength=len(weights))
    drawn = unit_weights(
        np.bincount(units.of_row, weights, units.count)[None].astype(float), DRAWS, sampling
    )
    drawn = np.vstack([np.ones(units.count), drawn])
    half_rows = sampling.generator("half a row").gamma(0.5, size=DRAWS)

    def mean(values: Floats, counted: Floats) -> Estimate:
        sums, totals = (
            drawn @ np.bincount(units.of_row, each, units.count)
            for each in (values * counted, counted)
        )
        with np.errstate(invalid="ignore"):
            means = sums / totals
            # Half a row, all wrong or all right, keeps the interval open where rows are alike.
            added = half_rows * counted.max()
            with_miss = sums[1:] / (totals[1:] + added)
            with_hit = (sums[1:] + added) / (totals[1:] + added)
        return sampling.interval(float(means[0]), with_miss, with_hit)

    found = {}
    for k in sorted(asked | {k for k in USUAL_K if k <= data.scores.label_count}):
        hits = np.bincount(rows[ranks < k], minlength=len(weights))
        found[f"precision@{k}"] = mean(hits / k, weights)
        found[f"recall@{k}"] = mean(hits / np.maximum(true, 1), weights * (true > 0))
    return found


def _ranks_of_hits(data: MultilabelData, descending: bool) -> tuple[Indices, Indices]:
    """For each true label that has a score: its row, and how many labels come before it there."""
    scores = data.scores
    rows, labels = scores.places(data.hits)
    if scores.stored_rows is not None:
        order, in_order = scores.by_row(descending=descending)
        is_hit = data.hits[order]
        return scores.rows[order][is_hit], in_order[is_hit]
    matrix = scores.dense()
    own = scores.values[data.hits][:, None]

    def ranks(block: slice) -> Indices:
        others = matrix[rows[block]]
        is_better = others > own[block] if descending else others < own[block]
        is_earlier = np.arange(scores.label_count) < labels[block, None]
        return np.asarray((is_better | ((others == own[block]) & is_earlier)).sum(axis=1))

    return rows, np.concatenate([rows[:0], *map_blocks(ranks, len(rows), scores.label_count)])
