"""Whether intervals and tests keep their promises: python -m benchmarks.honesty

Each run draws 300 rows with 10% positives, from Gaussian classes two deviations apart.
"""

from multiprocessing import Pool

import numpy as np
from scipy.special import ndtr

import cutline
from benchmarks.timing import print_table

FIXED_CUT = 1.7


def true_f1(threshold):
    tp = 0.1 * ndtr(2 - threshold)
    return 2 * tp / (tp + 0.9 * ndtr(-threshold) + 0.1)


def one_run(seed, n_resamples=500):
    rng = np.random.default_rng(seed)
    truth = rng.random(300) < 0.1
    noise, other = rng.normal(size=(2, 300))
    scores = 2 * truth + noise
    check = cutline.validate(truth, scores, n_resamples=n_resamples)
    fixed, actual = cutline.evaluate(truth, scores, FIXED_CUT)["f1"], true_f1(check.rule.threshold)

    def called_different(correlation):
        rival = 2 * truth + correlation * noise + np.sqrt(1 - correlation**2) * other
        result = cutline.compare(truth, {"a": scores, "b": rival}, n_resamples=n_resamples)
        return result.pairs[0].tuned.pvalue < 0.05

    return {
        "in-sample F1 minus true F1": check.rule.value - actual,
        "`validate`'s estimate minus true F1": check.estimate.value - actual,
        "`validate`'s 95% interval covers": check.estimate.low <= actual <= check.estimate.high,
        "`evaluate`'s 95% interval covers": fixed.low <= true_f1(FIXED_CUT) <= fixed.high,
        "`compare` calls equal systems different, independent": called_different(0),
        "`compare` calls equal systems different, correlated 0.9": called_different(0.9),
    }


def means(runs):
    return {name: float(np.mean([run[name] for run in runs])) for name in runs[0]}


if __name__ == "__main__":
    with Pool() as workers:
        found = means(workers.map(one_run, range(1000)))
    print_table(
        ["Over 1,000 runs", "Mean"], ((name, f"{mean:.3f}") for name, mean in found.items())
    )
