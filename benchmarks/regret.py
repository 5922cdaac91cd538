"""How much each way of choosing loses on new data: python -m benchmarks.regret [REPEATS [SEED]]

Regret is a pool's best value minus its value at the threshold chosen on a sample of it.
"""

import sys
from functools import partial
from multiprocessing import Pool

import numpy as np
import polars as pl
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

import cutline
from benchmarks.pools import MEASURES, real_pools, simulated_pools
from benchmarks.timing import data_folder, print_table


def by_cutline(method):
    return lambda y, s: [cutline.tune(y, s, m, method=method).threshold for m in MEASURES]


def grid(y, s):
    cuts, points = cutline.curve(y, s), np.linspace(s.min(), s.max(), 100)
    at_points = (-cuts.thresholds[1:]).searchsorted(-points, side="right")
    return [points[cuts[m][at_points].argmax()] for m in MEASURES]


def best_gaps(cuts):
    """The middle of the gap below each measure's best cut."""
    scores = np.r_[cuts.thresholds[1], cuts.thresholds[1:], cuts.thresholds[-1]]
    return [scores[cuts[m].argmax() :][:2].mean() for m in MEASURES]


def bootstrap_mean(y, s):
    draws = np.random.default_rng(0).integers(len(y), size=(25, len(y)))
    return np.mean([best_gaps(cutline.curve(y[d], s[d])) for d in draws if y[d].any()], axis=0)


def platt(y, s):
    x = logit(np.clip(s, 1e-15, 1 - 1e-15)) if s.min() >= 0 and s.max() <= 1 else s
    x = (x[:, None] - x.mean()) / (x.std() or 1)
    p = LogisticRegression(C=100).fit(x, y).predict_proba(x)[:, 1]
    both = np.repeat([1, 0], len(s))
    return best_gaps(cutline.curve(both, np.r_[s, s], sample_weight=np.r_[p, 1 - p]))


CHOOSERS = {
    "exact": by_cutline("exact"),
    "smooth": by_cutline("smooth"),
    "grid": grid,
    "bootstrap mean": bootstrap_mean,
    "Platt": platt,
}


def regrets(pool, repeats, seed):
    kind = "simulated" if pool.name == "simulated" else "real"
    rows = []
    for positives, y, s in pool.samples(repeats, seed):
        chosen = {name: choose(y, s) for name, choose in CHOOSERS.items()}
        for i, measure in enumerate(MEASURES):
            where = {"kind": kind, "set": pool.name, "family": pool.family, "measure": measure}
            lost = {name: pool.regret(measure, cuts[i]) for name, cuts in chosen.items()}
            rows.append(where | {"size": f"{positives:,} positives"} | lost)
    return rows


def summary(table):
    for kind, rows in table.group_by("kind", maintain_order=True):
        parts = [(f"**all {kind[0]} pools**", rows)]
        for column in ("family", "size", "measure", "set")[: 4 if kind == ("real",) else 3]:
            parts += [(key[0], part) for key, part in rows.group_by(column, maintain_order=True)]
        for name, part in parts:
            exact, *others = (part[chooser].mean() for chooser in CHOOSERS)
            yield name, f"{exact:.4f}", *(f"{other / exact:.2f}" for other in others)


if __name__ == "__main__":
    repeats, seed = [*map(int, sys.argv[1:]), *(100, 1)[len(sys.argv) - 1 :]]
    pools = [*simulated_pools(), *real_pools(data_folder())]
    with Pool() as workers:
        found = workers.map(partial(regrets, repeats=repeats, seed=seed), pools, chunksize=1)
    table = pl.DataFrame([row for rows in found for row in rows])
    print_table(["Pools", "regret of exact", *list(CHOOSERS)[1:]], summary(table))
