"""On new rows, `smooth` beside `exact` and the naive rule.

python -m benchmarks.new_rows [PART...]
"""

import sys
import warnings
from contextlib import suppress
from functools import partial
from multiprocessing import get_context

import numpy as np
import polars as pl
from scipy.special import ndtri, softmax
from sklearn.metrics import balanced_accuracy_score, f1_score

import cutline
from benchmarks.many_labels import sets
from benchmarks.pools import MEASURES, Pool, real_pools
from benchmarks.timing import data_folder, print_table

RUNS = 200
METHODS = "exact", "smooth"


def in_parallel(work, cases):
    with get_context("fork").Pool() as workers:
        return workers.map(work, cases, chunksize=1)


def quantiles(rows):
    return (np.arange(rows) + 0.5) / rows


def gaussian_pool(apart, share, rows=400_000):
    positives = round(rows * share)
    scores = np.r_[ndtri(quantiles(positives)) + apart, ndtri(quantiles(rows - positives))]
    return np.arange(rows) < positives, scores


def named_pool(name):
    folder = "scores" if name.split("-")[0] in ("letter", "pima", "satimage") else "pools"
    table = pl.read_parquet(data_folder() / folder / f"{name}.parquet")
    return table["label"].to_numpy() == 1, table["score"].to_numpy()


def odd_shapes():
    """Scores on which a smooth curve is wrong."""
    scores = quantiles(200_000)
    chance = np.where(scores > 0.85, 0.7, 0.02)
    yield Pool("odd", "step", np.random.default_rng(0).random(200_000) < chance, scores, (30, 300))
    tails = [np.tan(np.pi * (quantiles(rows) - 0.5)) for rows in (20_000, 180_000)]
    scores = np.r_[tails[0] + 4, tails[1]]
    yield Pool("odd", "Cauchy", np.arange(200_000) < 20_000, scores, (30, 300))


def regret_of(pool):
    lost = [
        [pool.regret(measure, cutline.tune(y, s, measure, method=m).threshold) for m in METHODS]
        for _, y, s in pool.samples(RUNS // 8 if pool.name != "odd" else RUNS // 2, seed=2)
        for measure in MEASURES
    ]
    return np.mean(lost, axis=0)


def one_threshold():
    odd = list(odd_shapes())
    found = in_parallel(regret_of, [*odd, *real_pools(data_folder())])
    names = [*(pool.family for pool in odd), "real scores"]
    pairs = zip(names, [*found[: len(odd)], np.mean(found[len(odd) :], axis=0)], strict=True)
    rows = ((name, f"{exact:.4f}", f"{smooth / exact:.2f}") for name, (exact, smooth) in pairs)
    print_table(["Scores", "regret of `exact`", "`smooth`, as a multiple"], rows)


# The population, the rows to tune on, the measure and the requirement.
FLOORS = [
    ((2.5, 0.1), 2000, "recall", "precision>=0.9"),
    ((2, 0.3), 20_000, "recall", "precision>=0.8"),
    ((1.5, 0.2), 500, "precision", "recall>=0.8"),
    ((2.5, 0.05), 300, "precision", "recall>=0.9"),
    ((2, 0.05), 3000, "recall", "fpr<=0.01"),
    ((2, 0.1), 1000, "recall", "flag_rate<=0.05"),
    ("letter-forest", 2000, "recall", "precision>=0.9"),
    ("satimage-boosting", 1000, "recall", "precision>=0.7"),
    ("pima-logistic", 400, "specificity", "npv>=0.9"),
    ("onto", 4000, "precision", "recall>=0.7"),
    ("toxicity", 3000, "recall", "fpr<=0.02"),
]


def floor_cell(case):
    population, rows, measure, requirement = case
    y, s = named_pool(population) if isinstance(population, str) else gaussian_pool(*population)
    cuts = cutline.curve(y, s)
    name, bound = requirement.replace("<", ">").split(">=")
    values, required = cuts[measure], cuts[name]
    holds = required >= float(bound) if ">" in requirement else required <= float(bound)
    cells = []
    for method in METHODS:
        rng = np.random.default_rng(3)
        chosen = []
        for drawn in rng.integers(len(y), size=(RUNS, rows)):
            try:
                rule = cutline.tune(
                    y[drawn], s[drawn], measure, subject_to=requirement, method=method
                )
            except (cutline.InfeasibleError, cutline.InputError):
                continue
            chosen.append((-cuts.thresholds[1:]).searchsorted(-rule.threshold, side="right"))
        cells += [f"{np.sum(~holds[chosen]) / RUNS:.0%}", f"{values[chosen].mean():.3f}"]
    if not isinstance(population, str):
        population = f"Gaussian {population[0]}, {population[1]:.0%}"
    return f"`{requirement}`; {population}, {rows:,} rows", *cells, f"{1 - len(chosen) / RUNS:.0%}"


def floors():
    header = ["Requirement", "`exact`: broken", "value", "`smooth`: broken", "value", "no rule"]
    print_table(header, in_parallel(floor_cell, FLOORS))


def plan_cell(case):
    """300 chosen labels of a pool. The requirement is on that pool."""
    name, measure, requirement = case
    y, s = named_pool(name)
    other, bound = requirement.split(">=")
    cuts = cutline.curve(y, s)
    chosen = []
    for seed in range(RUNS // 2):
        plan = cutline.sample(s, 300, measure, subject_to=requirement, rng=seed)
        while plan.rows.size:
            plan = plan.after(y)
        with suppress(cutline.InfeasibleError):
            rule = cutline.tune(y, s, measure, subject_to=requirement, plan=plan)
            chosen.append((-cuts.thresholds[1:]).searchsorted(-rule.threshold, side="right"))
    broken = np.sum(cuts[other][chosen] < float(bound)) / (RUNS // 2)
    return f"`{requirement}`; {name}", f"{broken:.0%}", f"{cuts[measure][chosen].mean():.3f}"


def plans():
    goals = ("precision", "recall>=0.8"), ("recall", "precision>=0.8")
    cases = [(name, *goal) for name in ("letter-logistic", "onto") for goal in goals]
    # Its positives are hidden among low scores, and no cut has a precision of 0.8.
    cases.append(("toxicity", *goals[0]))
    print_table(["From a plan", "broken", "value"], in_parallel(plan_cell, cases))


# The spread of the clusters' log sizes, the share of variance that they explain, and the goal.
CLUSTERS = [
    (1.0, 0.5, "precision", "recall>=0.8"),
    (1.5, 0.9, "precision", "recall>=0.9"),
    (1.0, 0.5, "recall", "precision>=0.8"),
    (1.5, 0.5, "recall", "fpr<=0.02"),
]


def cluster_cell(case):
    spread, shared, measure, requirement = case
    name, bound = requirement.replace("<", ">").split(">=")
    cuts = cutline.curve(*gaussian_pool(2.5, 0.3))
    holds = cuts[name] >= float(bound) if ">" in requirement else cuts[name] <= float(bound)
    cells = []
    for are_named in (False, True):
        rng = np.random.default_rng(4)
        chosen = []
        for _ in range(2 * RUNS):
            cluster = np.arange(150).repeat(np.ceil(rng.lognormal(2, spread, 150)).astype(int))
            y = rng.random(len(cluster)) < 0.3
            s = rng.normal(rng.normal(0, shared**0.5, 150)[cluster] + 2.5 * y, (1 - shared) ** 0.5)
            wanted = {"subject_to": requirement, "guarantee": 0.9}
            with suppress(cutline.InfeasibleError):
                rule = cutline.tune(y, s, measure, groups=cluster if are_named else None, **wanted)
                chosen.append((-cuts.thresholds[1:]).searchsorted(-rule.threshold, side="right"))
        broken = np.sum(~holds[chosen]) / (2 * RUNS)
        cells += [f"{broken:.0%}", f"{cuts[measure][chosen].mean():.3f}"]
    none = f"{1 - len(chosen) / (2 * RUNS):.0%}"
    return f"`{requirement}`; spread {spread}, {shared:.0%} shared", *cells, none


def clusters():
    header = [
        "90% guarantee",
        "without `groups`: broken",
        "value",
        "with: broken",
        "value",
        "no rule",
    ]
    print_table(header, in_parallel(cluster_cell, CLUSTERS))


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
    for seed in range(RUNS // 5):
        (y, s, by), (new_y, new_s, new_by) = GROUPS[name](np.random.default_rng(seed))
        flags = [cutline.tune(y, s, method="smooth").predict(new_s)]
        flags += [cutline.tune(y, s, by=by, method=m).predict(new_s, by=new_by) for m in METHODS]
        found.append([f1_of_all_and_of_each(new_y, own, new_by) for own in flags])
    return name, *(f"{whole:.3f} ({each:.3f})" for whole, each in np.mean(found, axis=0))


def groups():
    header = ["F1 of all rows (mean of groups)", "one threshold", "`exact`", "`smooth`"]
    print_table(header, in_parallel(group_cell, list(GROUPS)))


def joint_cell(case):
    offset, method = case
    found = []
    for seed in range(RUNS):
        (y, s, by), new = simulated_groups(offset, np.random.default_rng(seed), count=30)
        wanted = {"subject_to": "precision>=0.8", "method": method}
        with suppress(cutline.InfeasibleError):
            rule = cutline.tune(y, s, "recall", by=by, joint=True, **wanted)
            flags = rule.predict(new[1], by=new[2])
            found.append((new[0][flags].mean(), flags[new[0]].mean()))
    precision, recall = np.transpose(found)
    return f"{offset}, `{method}`", f"{np.sum(precision < 0.8) / RUNS:.0%}", f"{recall.mean():.3f}"


def joint():
    cases = [(offset, method) for offset in (0, 1) for method in METHODS]
    header = ["30 groups, `precision>=0.8`; offset", "broken", "recall"]
    print_table(header, in_parallel(joint_cell, cases))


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
    found["**mean**"] = np.mean(list(found.values()), axis=0)
    rows = ((name, *(f"{f1:.3f} ({tags:.2f})" for f1, tags in own)) for name, own in found.items())
    print_table(["Macro F1 (tags over true ones)", "one threshold", "`exact`", "`smooth`"], rows)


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
    return f"`{measure}`, {count} classes, {rows:,} rows, {kind}", *(
        f"{v:.3f}" for v in np.mean(found, axis=0)
    )


def classes():
    print_table(["Classes", "argmax", "`exact`", "`smooth`"], in_parallel(class_cell, CLASSES))


_PARTS = one_threshold, floors, plans, clusters, groups, joint, labels, classes
PARTS = {part.__name__: part for part in _PARTS}

if __name__ == "__main__":
    warnings.simplefilter("ignore", cutline.CutlineWarning)
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
