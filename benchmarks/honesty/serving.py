"""The cells that test accumulators, and rules under a cap."""

import numpy as np

import cutline
from benchmarks.honesty.intervals import RESAMPLES, against_truth

NEW_ROWS = 200_000


def accumulated(design, tuned, pool, rows, rng, **options):
    sample = design(pool, rows, rng)
    seen = cutline.Accumulator()
    seen.update(sample.truth, sample.scores, **sample.options)
    if tuned:
        result = cutline.validate(seen, n_resamples=RESAMPLES, rng=rng, **options)
    else:
        result = cutline.evaluate(seen, rule=float(pool.cut_flagging(pool.share)))
    return result, against_truth(result, sample.cells(result.rule))


def capped(days, pool, rows, rng):
    """The cap allows half as many flags as the threshold. The truth is that of new such days."""
    threshold = float(pool.cut_flagging(pool.share))
    size = rows // days
    most = max(round(pool.share * size / 2), 1)
    day = np.arange(days * size) // size
    result = cutline.evaluate(
        *pool.draw(rng, len(day)), threshold, max_flagged=most, per=day.astype(str)
    )
    truth, scores = (own.reshape(-1, size) for own in pool.draw(rng, NEW_ROWS // size * size))
    best = np.argsort(-scores, axis=1)[:, :most]
    flags = np.zeros_like(truth)
    np.put_along_axis(flags, best, True, axis=1)
    flags &= scores >= threshold
    cells = [np.mean(side & kind) for side in (flags, ~flags) for kind in (truth, ~truth)]
    return result, against_truth(result, cells)
