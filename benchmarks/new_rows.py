"""On new rows, the default beside `exact` and the naive rule.

python -m benchmarks.new_rows [PART...]
"""

import sys
from collections import defaultdict
from functools import partial

import numpy as np
import polars as pl
from scipy.special import softmax
from sklearn.metrics import balanced_accuracy_score, f1_score

import cutline
from benchmarks.many_labels import sets
from benchmarks.pools import MEASURES, Pool, quantiles, real_pools, simulated_pools
from benchmarks.timing import data_folder, in_parallel, print_table

RUNS = 200
# A setting is listed as an exception if the default is this far under another rule.
TOLERANCE = 0.005
METHODS = "exact", "smooth"


def odd_shapes():
    """Scores on which a smooth curve is wrong."""
    scores = quantiles(200_000)
    chance = np.where(scores > 0.85, 0.7, 0.02)
    yield Pool("odd", "step", np.random.default_rng(0).random(200_000) < chance, scores, (30, 300))
    tails = [np.tan(np.pi * (quantiles(rows) - 0.5)) for rows in (20_000, 180_000)]
    scores = np.r_[tails[0] + 4, tails[1]]
    yield Pool("odd", "Cauchy", np.arange(200_000) < 20_000, scores, (30, 300))


def regret_of(pool):
    """By size: the regret of 0.5, which is NaN but for probabilities, and each method's."""
    are_probabilities = pool.name != "odd" and 0 <= pool.scores.min() <= pool.scores.max() <= 1
    lost = defaultdict(list)
    for positives, y, s in pool.samples(RUNS // 4, seed=2):
        for measure in MEASURES:
            cuts = [cutline.tune(y, s, measure, method=method).threshold for method in METHODS]
            naive = pool.regret(measure, 0.5) if are_probabilities else np.nan
            lost[positives, measure == "f1"].append(
                [naive, *map(partial(pool.regret, measure), cuts)]
            )
    return lost


def one_threshold():
    pools = [*odd_shapes(), *simulated_pools(), *real_pools(data_folder())]
    regrets = defaultdict(list)
    settings = {}
    for pool, lost in zip(pools, in_parallel(regret_of, pools), strict=True):
        kind = pool.family if pool.name in ("odd", "simulated") else "real scores"
        for (positives, is_f1), runs in lost.items():
            regrets[kind] += runs
            if is_f1:
                settings[f"{pool.name}, {pool.family}, {positives} positives"] = -np.mean(runs, 0)
    means = ((name, *np.mean(runs, axis=0)[1:]) for name, runs in regrets.items())
    rows = ((name, f"{exact:.4f}", f"{smooth / exact:.2f}") for name, exact, smooth in means)
    print_table(["Scores", "regret of `exact`", "default, as a multiple"], rows)
    return settings


def simulated_groups(offset, rng, count=50, rows=4000, share=0.15):
    shifts = rng.normal(0, offset, count)

    def draw(size):
        by = rng.integers(count, size=size)
        y = rng.random(size) < share
        return y, rng.normal(1.8 * y) + shifts[by], by

    return draw(rows), draw(40_000)


def real_groups(name, rows, rng):
    table = pl.read_parquet(data_folder() / "pools" / f"{name}.parquet")
    by = np.unique(table["system"].to_numpy(), return_inverse=True)[1]
    columns = table["label"].to_numpy() == 1, table["score"].to_numpy(), by
    parts = np.split(rng.permutation(len(by)), [rows])
    return [tuple(column[part] for column in columns) for part in parts]


GROUPS = {
    "50 like groups, 4,000 rows": partial(simulated_groups, 0),
    "offset by 0.5 deviations": partial(simulated_groups, 0.5),
    "offset by 1 deviation": partial(simulated_groups, 1),
    "4 groups, offset by 1, 400 rows": partial(simulated_groups, 1, count=4, rows=400),
    "story-judges by `system`, half the rows": partial(real_groups, "story-judges", 528),
    "factuality by `system`, 600 rows": partial(real_groups, "factuality", 600),
}


def f1_of_all_and_of_each(y, flags, by):
    hits, both = np.bincount(by, y & flags), np.bincount(by, y * 1.0 + flags)
    return 2 * hits.sum() / both.sum(), np.mean(2 * hits[both > 0] / both[both > 0])


def group_cell(name):
    found = []
    for seed in range(RUNS // 2):
        (y, s, by), (new_y, new_s, new_by) = GROUPS[name](np.random.default_rng(seed))
        flags = [cutline.tune(y, s).predict(new_s)]
        flags += [cutline.tune(y, s, by=by, method=m).predict(new_s, by=new_by) for m in METHODS]
        found.append([f1_of_all_and_of_each(new_y, own, new_by) for own in flags])
    return np.mean(found, axis=0)


def groups():
    header = ["F1 of all rows (mean of groups)", "one threshold", "`exact`", "default"]
    found = dict(zip(GROUPS, in_parallel(group_cell, list(GROUPS)), strict=True))
    print_table(header, with_second_figures(found, ".3f"))
    return {name: own.mean(axis=1) for name, own in found.items()}


def with_second_figures(found, form):
    for name, pairs in found.items():
        yield name, *(f"{first:.3f} ({second:{form}})" for first, second in pairs)


def labels():
    found = {}
    for name, data in sets("scores"):
        y, s = data["Y_tune"], data["S_tune"]
        rules = [cutline.tune(y, s, "f1_macro", per_label=False)]
        rules += [cutline.tune(y, s, "f1_macro", method=method) for method in METHODS]
        found[name] = [
            (
                f1_score(data["Y_test"], flags, average="macro", zero_division=0),
                flags.sum() / data["Y_test"].sum(),
            )
            for flags in (rule.predict(data["S_test"]) for rule in rules)
        ]
    rows = with_second_figures(found | {"**mean**": np.mean(list(found.values()), axis=0)}, ".2f")
    print_table(["Macro F1 (tags over true ones)", "one threshold", "`exact`", "default"], rows)
    return {name: np.array(own)[:, 0] for name, own in found.items()}


# The measure, the classes, the rows, how uneven the classes are, and the model's bias.
CLASSES = [
    ("accuracy", 10, 200, 0, 0),
    ("f1_macro", 10, 200, 0, 0),
    ("f1_macro", 10, 2000, 1, 0),
    ("balanced_accuracy", 10, 500, 1, 0),
    ("f1_macro", 10, 200, 0, 1),
    ("accuracy", 4, 1000, 0, 0.5),
]
JUDGES = {
    "accuracy": lambda truth, chosen: np.mean(truth == chosen),
    "f1_macro": partial(f1_score, average="macro"),
    "balanced_accuracy": balanced_accuracy_score,
}


def class_cell(case):
    measure, count, rows, uneven, bias = case
    shares = softmax(-uneven * np.log(np.arange(1, count + 1)))
    found = []
    for seed in range(RUNS // 5):
        rng = np.random.default_rng(seed)
        y = np.r_[np.arange(count), rng.choice(count, rows + 20_000 - count, p=shares)]
        logits = 2.3 * rng.normal(2.3 * np.eye(count)[y]) + np.log(shares)
        s = softmax(logits + rng.normal(0, bias, count), axis=1)
        rules = (cutline.tune(y[:rows], s[:rows], measure, method=method) for method in METHODS)
        chosen = [s[rows:].argmax(axis=1), *(rule.predict(s[rows:]) for rule in rules)]
        found.append([JUDGES[measure](y[rows:], own) for own in chosen])
    kind = ", ".join(["uneven"] * uneven + [f"biased by {bias}" if bias else "calibrated"])
    return f"`{measure}`, {count} classes, {rows:,} rows, {kind}", np.mean(found, axis=0)


def classes():
    found = dict(in_parallel(class_cell, CLASSES))
    rows = ((name, *(f"{value:.3f}" for value in own)) for name, own in found.items())
    print_table(["Classes", "argmax", "`exact`", "default"], rows)
    return found


def print_exceptions(settings):
    """Each setting has the values of the naive rule, `exact` and the default."""
    gains = {name: own[2] - own[:2] for name, own in settings.items()}
    header = [f"Exceptions among {len(gains)} settings", "over the naive rule", "over `exact`"]
    losing = ((name, own) for name, own in gains.items() if (own < -TOLERANCE).any())
    print_table(header, ((name, *(f"{gain:+.3f}" for gain in own)) for name, own in losing))


PARTS = {part.__name__: part for part in (one_threshold, groups, labels, classes)}

if __name__ == "__main__":
    parts = (PARTS[name]() for name in sys.argv[1:] or PARTS)
    print_exceptions({name: own for part in parts for name, own in part.items()})
