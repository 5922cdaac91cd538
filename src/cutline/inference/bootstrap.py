"""Choosing a threshold on each resampled tally, to estimate the optimism of its value."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from cutline.arrays import Bools, Floats, Indices
from cutline.errors import InfeasibleError
from cutline.inference.constants import FLOOR_VARIANCE_INFLATION
from cutline.inference.estimate import Sampling
from cutline.inference.posterior import class_row_weight
from cutline.measures import Counts, Goal
from cutline.progress import track
from cutline.search.choice import choose
from cutline.search.exact import place_threshold
from cutline.search.smooth import cuts_in_resamples
from cutline.tally.sources import Resolved
from cutline.tally.tally import ScoreScale, Tally, cut_counts

BINS = 600

# Near its best, a measure is a parabola plus a random walk, and choosing the highest point gains
# noise^(2/3). A resample has twice the noise, of which only its own half counts as its optimism:
# 2^(2/3) / 2 of a sample's. This factor makes up the rest.
SAMPLE_OVER_RESAMPLE = 2 ** (1 / 3)


@dataclass(frozen=True)
class Bootstrap:
    """``optimism`` is by how much the returned rule's counts exceed their true values.

    For each resample there is its threshold (NaN if it gave no rule), and that threshold's counts
    on all the rows (the returned rule's, if it gave none). ``held`` are the returned rule's counts
    on the resample.
    """

    thresholds: Floats
    counts: Counts
    held: Counts
    optimism: Counts

    @property
    def failures(self) -> int:
        return int(np.isnan(self.thresholds).sum())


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
    sums = np.moveaxis(copies @ by_unit, 2, 0)
    if goal.method == "smooth" and tally.counts.amounts is None:
        cuts = cuts_in_resamples(tally, sums, scale, goal)
        placed = {own: place_threshold(tally, own, scale) for own in set(cuts.tolist()) - {-1}}
        thresholds = np.array([placed.get(own, np.nan) for own in cuts.tolist()], float)
    else:
        chosen = [_choose_in(tally, own, scale, goal) for own in track(list(sums), "Resampling")]
        thresholds = np.array([threshold for threshold, _ in chosen], float)
        cuts = np.array([own for _, own in chosen])
    found = ~np.isnan(thresholds)
    cuts = np.where(found, cuts, cut)
    # A resample's cut looks better in it, and worse on the rows it left out, than on all the rows.
    # The two gaps agree where many rows lie near the cut. Where few do, they bracket the truth.
    gaps = []
    for weights, sign in ((copies, 1), (1.0 * (copies == 0), -1)):
        part = cut_counts(weights @ by_unit)
        excess = _mean_excess(part, tally.counts, cuts, found)
        # At a fixed cut the excess is zero but for the noise of these draws, which this takes out.
        noise = _mean_excess(part, tally.counts, np.full_like(cuts, cut), np.ones_like(found))
        gaps.append(excess.minus(noise).times(sign))
    optimism = gaps[0].plus(gaps[1]).times(SAMPLE_OVER_RESAMPLE / 2)
    held = cut_counts(by_unit).at(cut).map(lambda cell: copies @ cell)
    return Bootstrap(thresholds, tally.counts.at(cuts), held, optimism)


def variance_inflation(tally: Tally, goal: Goal) -> Counts:
    """The weight of one effective row among the decisions that the optimism stands for."""
    tests = (constraint.measure.exact_test for constraint in goal.constraints)
    rests_on_a_run = any(test and test.grows for test in tests)
    return class_row_weight(tally).times(FLOOR_VARIANCE_INFLATION if rests_on_a_run else 1)


def _mean_excess(part: Counts, actual: Counts, cuts: Indices, counted: Bools) -> Counts:
    """How far each resample's counts at its cut lie above those of all the rows, on average."""
    own = part.map(lambda cell: cell[np.arange(len(cuts)), cuts])
    counted = counted & (own.positives > 0) & (own.negatives > 0)
    own = own.at(counted)
    true = actual.at(cuts[counted])
    own = own.scaled(true.positives / own.positives, true.negatives / own.negatives)
    return own.minus(true).map(lambda cell: cell.sum() / max(len(cell), 1))


def _choose_in(tally: Tally, sums: Floats, scale: ScoreScale, goal: Goal) -> tuple[float, int]:
    resample = replace(tally, sums=sums).part(np.flatnonzero(sums[0, 0] + sums[0, 1]))
    if resample.counts.fn[0] and resample.counts.tn[0]:
        with suppress(InfeasibleError):
            choice = choose(Resolved(resample), resample, scale, goal)
            return choice.threshold, int(tally.cut_at(choice.threshold))
    return np.nan, 0
