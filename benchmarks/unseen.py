"""The default on real pools that no constant was tuned on: its regret, and `validate`'s intervals.

python -m benchmarks.unseen [regret|intervals] [RUNS] [in-view]
"""

import sys

import numpy as np

import cutline
from benchmarks.pools import pools_in_view, pools_set_aside
from benchmarks.timing import in_parallel, print_table

MEASURES = {
    "F1": "f1",
    "MCC": "mcc",
    "balanced accuracy": "balanced_accuracy",
    "cost": cutline.cost(fp=1, fn=5),
}
SIZES = 300, 1000
# A sample is made larger if it would expect fewer rows of a class.
LEAST_EXPECTED = 10


class Population:
    def __init__(self, truth, scores):
        self.truth, self.scores = truth, scores
        self.cuts = cutline.curve(truth, scores)
        self.values = {name: self.cuts[measure] for name, measure in MEASURES.items()}

    def value(self, name, threshold):
        return self.values[name][(-self.cuts.thresholds[1:]).searchsorted(-threshold, "right")]

    def regret(self, name, threshold):
        best = self.values[name].min() if name == "cost" else self.values[name].max()
        return abs(best - self.value(name, threshold))

    def samples(self, size, runs):
        rng = np.random.default_rng(size)
        rarer = min(self.truth.mean(), 1 - self.truth.mean())
        size = max(size, round(size / SIZES[0] * LEAST_EXPECTED / rarer))
        for rows in rng.integers(len(self.truth), size=(runs, size)):
            yield self.truth[rows], self.scores[rows]


def regrets(case):
    """By size, measure and method, the mean regret."""
    (_, *pool), runs = case
    population = Population(*pool)
    lost = np.zeros((len(SIZES), len(MEASURES), 2))
    for place, size in enumerate(SIZES):
        for y, s in population.samples(size, runs):
            for key, (name, measure) in enumerate(MEASURES.items()):
                rules = (cutline.tune(y, s, measure, method=each) for each in ("exact", "smooth"))
                lost[place, key] += [population.regret(name, rule.threshold) for rule in rules]
    return lost / runs


def coverage(case):
    """By size and measure, the share of intervals that hold the rule's true value."""
    (_, *pool), runs = case
    population = Population(*pool)
    covered = np.zeros((len(SIZES), len(MEASURES)))
    for place, size in enumerate(SIZES):
        for y, s in population.samples(size, runs):
            for key, (name, measure) in enumerate(MEASURES.items()):
                check = cutline.validate(y, s, measure)
                true = population.value(name, check.rule.threshold)
                covered[place, key] += check.estimate.low <= true <= check.estimate.high
    return covered / runs


def print_regret(pools, runs):
    lost = np.array(list(in_parallel(regrets, [(pool, runs) for pool in pools])))
    parts = {"all": lost}
    parts |= {f"{size:,} rows": lost[:, place] for place, size in enumerate(SIZES)}
    parts |= {name: lost[:, :, key] for key, name in enumerate(MEASURES)}
    parts |= {pool[0]: own for pool, own in zip(pools, lost, strict=True)}
    means = {name: own.reshape(-1, 2).mean(axis=0) for name, own in parts.items()}
    rows = ((name, f"{a:.4f}", f"{b:.4f}", f"{b / a:.2f}") for name, (a, b) in means.items())
    print_table(["Regret", "`exact`", "default", "ratio"], rows)


def print_coverage(pools, runs):
    covered = np.array(list(in_parallel(coverage, [(pool, runs) for pool in pools])))
    parts = {"all": covered} | {name: covered[..., key] for key, name in enumerate(MEASURES)}
    parts |= {pool[0]: own for pool, own in zip(pools, covered, strict=True)}
    print_table(
        ["95% intervals", "cover"], ((name, f"{own.mean():.1%}") for name, own in parts.items())
    )


if __name__ == "__main__":
    words = sys.argv[1:]
    pools = list(pools_in_view() if "in-view" in words else pools_set_aside())
    runs = next((int(word) for word in words if word.isdecimal()), 100)
    if "intervals" not in words:
        print_regret(pools, runs)
    if "regret" not in words:
        print_coverage(pools, runs)
