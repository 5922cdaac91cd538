"""Pooling where it is hard: keys whose scores lie far apart, and labels with few rows.

python -m benchmarks.keys [apart|few_rows|speed]... [RUNS]

`speed` times `validate` alone. To compare two releases, run it with each on the path.
"""

import sys

import numpy as np
from scipy.special import expit, ndtr

import cutline
from benchmarks.many_labels import sets
from benchmarks.timing import in_parallel, print_table, seconds

# The keys, the rows of each, the share of positives, and how far the classes lie apart.
SIZES = [(2, 1000, 0.2, 2.0), (10, 300, 0.1, 2.0)]
# From a normal score and a key's place between 0 and 1, to the score that is seen.
WARPS = {
    "alike": lambda z, place: z,
    "shifted by up to 6": lambda z, place: z - 6 * place,
    "shifted by up to 40": lambda z, place: z - 40 * place,
    "scaled by up to 10,000": lambda z, place: z * 1e4**place,
    "probabilities, scaled by up to 10,000": lambda z, place: expit(z) / 1e4**place,
}
GRID = np.linspace(-8, 10, 3601)


def thresholds_of(kind, truth, scores, **options):
    if kind == "labels":
        return cutline.tune(truth, scores, "f1_macro", **options).thresholds
    key = np.tile(range(truth.shape[1]), len(truth))
    if kind == "groups":
        return cutline.tune(truth.ravel(), scores.ravel(), by=key, **options).threshold.values()
    found = cutline.Detections(truth.ravel(), scores.ravel(), category=key)
    return cutline.tune(found, "f1_macro", **options).threshold.values()


def apart_cell(case):
    (n_keys, rows, share, apart), name, runs = case
    places, warp = np.linspace(0, 1, n_keys), WARPS[name]

    def mean_f1(thresholds):
        pairs = zip(thresholds, places, strict=True)
        z = np.array([np.interp(own, warp(GRID, place), GRID) for own, place in pairs])
        tp, fp = share * ndtr(apart - z), (1 - share) * ndtr(-z)
        return np.mean(2 * tp / (tp + fp + share))

    def trial(rng):
        truth = rng.random((rows, n_keys)) < share
        scores = warp(rng.normal(apart * truth), places)
        yield thresholds_of("labels", truth, scores, per_label=False)
        yield thresholds_of("labels", truth, scores, method="exact")
        yield from (thresholds_of(each, truth, scores) for each in ("groups", "labels", "found"))

    rng = np.random.default_rng(3)
    means = np.mean([list(map(mean_f1, trial(rng))) for _ in range(runs)], axis=0)
    return f"{n_keys} of {rows:,} rows, {name}", *(f"{each:.3f}" for each in means)


def apart(runs):
    cases = [(size, name, runs) for size in SIZES for name in WARPS]
    header = ["Mean F1 of the keys", "one threshold", "`exact`", "groups", "labels", "categories"]
    print_table(header, in_parallel(apart_cell, cases))


def few_rows_cell(case):
    name, runs = case
    data = dict(dict(sets("scores"))[name])
    truth, scores, new_truth = data["Y_tune"], data["S_tune"], data["Y_test"] > 0

    def macro_f1(rows, per_label):
        rule = cutline.tune(truth[rows], scores[rows], "f1_macro", per_label=per_label)
        flags = rule.predict(data["S_test"])
        tags = flags.sum(axis=0) + new_truth.sum(axis=0)
        return np.mean(2 * (flags & new_truth).sum(axis=0) / np.maximum(tags, 1))

    rng = np.random.default_rng(3)
    cells = []
    for size in (60, 100, 300):
        samples = (rng.choice(len(truth), size, replace=False) for _ in range(runs))
        own, shared = np.mean([(macro_f1(r, True), macro_f1(r, False)) for r in samples], axis=0)
        cells.append(f"{own:.3f} ({shared:.3f})")
    return name, *cells


def few_rows(runs):
    header = ["Macro F1 (with one threshold)", "60 rows", "100", "300"]
    print_table(header, in_parallel(few_rows_cell, [(name, runs) for name, _ in sets("scores")]))


def speed(_):
    rng = np.random.default_rng(0)

    def scored(key):
        truth = rng.random(key.shape) < 0.2
        return truth, expit(rng.normal(2 * truth - 2 + rng.normal(0, 0.4, key.max() + 1)[key]))

    group, category = rng.integers(600, size=90_000), rng.integers(90, size=90_000)
    by_group, by_label = scored(group), scored(np.tile(range(400), (4000, 1)))
    unit = rng.integers(9000, size=90_000)
    found = cutline.Detections(*scored(category), unit=unit, category=category)
    calls = {
        "90,000 rows in 600 groups": lambda: cutline.validate(*by_group, by=group),
        "4,000 rows of 400 labels": lambda: cutline.validate(*by_label, "f1_macro"),
        "90,000 detections in 90 categories": lambda: cutline.validate(found, "f1_macro"),
    }
    times = ((name, f"{seconds(call, repeats=2):.2f} s") for name, call in calls.items())
    print_table(["`validate` on", "Time"], times)


PARTS = {part.__name__: part for part in (apart, few_rows, speed)}

if __name__ == "__main__":
    n_runs = next((int(word) for word in sys.argv[1:] if word.isdecimal()), 50)
    for part in [word for word in sys.argv[1:] if word in PARTS] or PARTS:
        PARTS[part](n_runs)
