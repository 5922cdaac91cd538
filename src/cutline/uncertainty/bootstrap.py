"""Choosing a threshold on each resampled tally, and judging it on the rows left out."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from cutline.arrays import Floats
from cutline.errors import InfeasibleError
from cutline.inputs.numbers import ScoreScale
from cutline.measures import Counts, Goal
from cutline.progress import track
from cutline.search.choice import choose
from cutline.tally.refine import Resolved
from cutline.tally.tally import AMOUNT, WEIGHT, Tally
from cutline.uncertainty.estimate import Sampling

BINS = 600
BATCH = 100
# A resample carries twice the noise of a sample, so the out-of-bag value alone is pessimistic.
# For a maximiser over thresholds, regret r grows as noise^(2/3), and the in-sample value lies 3r
# above the optimum. This share of the in-sample decisions therefore cancels the excess.
IN_SAMPLE_SHARE = (2 ** (2 / 3) - 1) / (2 ** (2 / 3) + 3)


@dataclass(frozen=True)
class Bootstrap:
    """For each resample: its threshold, and that threshold's value on all the rows (NaN if it
    gave no rule). For each unit: its mean counts over the resamples that left it out."""

    thresholds: Floats
    values: Floats
    out_of_bag: Counts


def bootstrap(
    tally: Tally, cut: int, by_unit: Floats, scale: ScoreScale, goal: Goal, sampling: Sampling
) -> Bootstrap:
    """``by_unit`` splits the thinned tally's sums into units: (channels, 2, units, bins)."""
    units = by_unit.shape[2]
    rng = sampling.generator("bootstrap")
    copies = rng.multinomial(units, np.full(units, 1 / units), sampling.n_resamples).astype(float)
    # A thinned bin stands as one score, so no resample goes back to the rows.
    points = tally.centres if scale.fits_float else tally.low
    tally = replace(tally, low=points, high=points)
    chosen = [
        _choose_in(tally, sums, scale, goal)
        for start in track(range(0, len(copies), BATCH), "Resampling")
        for sums in np.moveaxis(copies[start : start + BATCH] @ by_unit, 2, 0)
    ]
    thresholds = np.array([threshold for threshold, _ in chosen], float)
    cuts = np.array([chosen_cut for _, chosen_cut in chosen])
    values = np.where(np.isnan(thresholds), np.nan, goal.value(tally.counts.at(cuts)))
    left_out = ((copies == 0) & ~np.isnan(thresholds)[:, None]).astype(np.float64)
    times = left_out.sum(axis=0)[:, None]
    flags = left_out.T @ (np.arange(len(tally)) < cuts[:, None]) / np.maximum(times, 1)
    judged = times > 0
    flags += IN_SAMPLE_SHARE * (judged * (np.arange(len(tally)) < cut) - flags)
    return Bootstrap(thresholds, values, _counts(by_unit, flags, judged - flags))


def _choose_in(tally: Tally, sums: Floats, scale: ScoreScale, goal: Goal) -> tuple[float, int]:
    resample = replace(tally, sums=sums).part(np.flatnonzero(sums[0, 0] + sums[0, 1]))
    if resample.counts.fn[0] and resample.counts.tn[0]:
        with suppress(InfeasibleError):
            choice = choose(Resolved(resample), resample, scale, goal)
            return choice.threshold, int(tally.cut_at(choice.threshold))
    return np.nan, 0


def _counts(by_unit: Floats, flagged: Floats, unflagged: Floats) -> Counts:
    def from_channel(sums: Floats, amounts: Counts | None = None) -> Counts:
        (fp, tp), (tn, fn) = (np.einsum("cub,ub->cu", sums, part) for part in (flagged, unflagged))
        return Counts(tp, fp, fn, tn, amounts)

    amounts = from_channel(by_unit[AMOUNT]) if len(by_unit) > AMOUNT else None
    return from_channel(by_unit[min(WEIGHT, len(by_unit) - 1)], amounts)
