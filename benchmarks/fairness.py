"""Gaps between groups, and a point of the ROC curve: python -m benchmarks.fairness [PART...]"""

import sys
from contextlib import suppress
from functools import cache

import numpy as np
import polars as pl
from scipy.special import expit, ndtr, ndtri

import cutline
from benchmarks.timing import data_folder, in_parallel, print_table, seconds

RUNS = 200
LARGEST = ["African-American", "Caucasian", "Hispanic"]


@cache
def recidivism():
    table = pl.read_parquet(data_folder() / "fairness" / "recidivism.parquet")
    table = table.filter(pl.col("race").is_in(LARGEST))
    return tuple(table[name].to_numpy() for name in ("label", "score", "race"))


def by_cutline(y, scores, race, **options):
    rule = cutline.tune(y, scores, "accuracy", by=race, subject_to="fpr_gap<=0.05", **options)
    return lambda scores, race: rule.predict(scores, by=race)


def by_one_threshold(y, scores, race):
    rule = cutline.tune(y, scores, "accuracy")
    return lambda scores, race: rule.predict(scores)


def by_fairlearn(y, scores, race, **options):
    from fairlearn.postprocessing import ThresholdOptimizer
    from sklearn.base import BaseEstimator

    class Scores(BaseEstimator):
        def fit(self, *_):
            self.fitted_ = True
            return self

        def predict(self, columns):
            return columns[:, 0]

    tuner = ThresholdOptimizer(
        estimator=Scores(),
        constraints="false_positive_rate_parity",
        predict_method="predict",
        **options,
    ).fit(scores[:, None], y, sensitive_features=race)
    return lambda scores, race: tuner.predict(
        scores[:, None], sensitive_features=race, random_state=0
    )


def by_oxonfair(y, scores, race):
    import oxonfair

    def as_data(scores, race, y=None):
        return oxonfair.DataDict(y, np.column_stack([1 - scores, scores]), race)

    tuner = oxonfair.FairPredictor(lambda columns: columns.copy(), as_data(scores, race, y))
    metrics = oxonfair.group_metrics
    tuner.fit(metrics.accuracy, metrics.false_pos_rate.max_diff, 0.05)
    return lambda scores, race: tuner.predict(as_data(scores, race, np.zeros(len(scores))))


WAYS = {
    "Cutline": by_cutline,
    "Cutline, `exact`": lambda *rows: by_cutline(*rows, method="exact"),
    "fairlearn": by_fairlearn,
    "fairlearn, `tol=0.05`": lambda *rows: by_fairlearn(*rows, tol=0.05),
    "OxonFair": by_oxonfair,
    "One threshold, no limit": by_one_threshold,
}


def gap_and_accuracy(way):
    """All the rows stand for the population, and samples are drawn from them with replacement."""
    y, scores, race = recidivism()
    found = []
    with suppress(ImportError):
        for seed in range(RUNS):
            rows = np.random.default_rng(seed).integers(len(y), size=3000)
            flags = np.asarray(WAYS[way](y[rows], scores[rows], race[rows])(scores, race)) == 1
            gap = np.ptp([flags[(race == own) & (y == 0)].mean() for own in LARGEST])
            found.append([gap, gap <= 0.05, (flags == y).mean()])
    if not found:
        return way, "not installed", "", ""
    gap, held, accuracy = np.mean(found, axis=0)
    return way, f"{gap:.3f}", f"{held:.0%}", f"{accuracy:.4f}"


def enforcing():
    header = ["`fpr_gap<=0.05`, 3,000 rows", "mean gap", "held", "accuracy"]
    print_table(header, in_parallel(gap_and_accuracy, list(WAYS)))


def gap_coverage(case):
    groups, rows, rates, is_clustered = case
    true_rates = {
        "equal": np.full(groups, 0.2),
        "spread": np.linspace(0.1, 0.3, groups),
        "one apart": np.r_[np.full(groups - 1, 0.2), 0.35],
        "rare": np.linspace(0.01, 0.04, groups),
    }[rates]
    truths = {"fpr_gap": np.ptp(true_rates), "fpr_ratio": true_rates.min() / true_rates.max()}
    shares = np.geomspace(1, 8, groups)
    covered = []
    for seed in range(RUNS):
        rng = np.random.default_rng(seed)
        cluster = np.arange(rows) // (5 if is_clustered else 1)
        group = rng.choice(groups, cluster[-1] + 1, p=shares / shares.sum())[cluster]
        y = rng.random(rows) < 0.3
        noise = (rng.normal(size=rows)[cluster] + rng.normal(size=rows)) / np.sqrt(2)
        flags = ndtr(noise) < np.where(y, 0.7, true_rates[group])
        options = {"groups": cluster} if is_clustered else {}
        result = cutline.evaluate(y, flags, by=group, show=list(truths), **options)
        covered.append([result[n].low <= own <= result[n].high for n, own in truths.items()])
    return np.mean(covered, axis=0)


def gap_intervals():
    kinds = "equal", "spread", "one apart", "rare"
    sizes = (2, 300, False), (5, 1500, False), (20, 4000, False), (5, 3000, True)
    cases = [(groups, rows, kind, clustered) for groups, rows, clustered in sizes for kind in kinds]
    found = in_parallel(gap_coverage, cases)
    lines = (
        [
            f"{groups} groups, {rows:,} rows{' in fives' if clustered else ''}",
            *("{:.1%}, {:.1%}".format(*next(found)) for _ in kinds),
        ]
        for groups, rows, clustered in sizes
    )
    print_table(["Covers: gap, ratio", *kinds], lines)


def point_coverage(case):
    positives, negatives, separation, specificity, is_clustered = case
    name = f"sensitivity@specificity={specificity}"
    true = ndtr(separation - ndtri(specificity))
    y = np.arange(positives + negatives) < positives
    cluster = np.arange(len(y)) // (5 if is_clustered else 1)
    options = {"groups": cluster} if is_clustered else {}
    covered = []
    for seed in range(2 * RUNS):
        rng = np.random.default_rng(seed)
        noise = (rng.normal(size=len(y))[cluster] + rng.normal(size=len(y))) / np.sqrt(2)
        found = cutline.evaluate(y, noise + separation * y, 0.5, show=name, **options)[name]
        covered.append([found.low <= true <= found.high, found.high - found.low])
    covers, width = np.mean(covered, axis=0)
    setting = f"{positives:,} and {negatives:,}{' in fives' if is_clustered else ''}"
    return setting, str(separation), str(specificity), f"{covers:.1%}", f"{width:.2f}"


def point_intervals():
    cases = [
        (30, 30, 1.5, 0.9, False),
        (30, 1000, 1.5, 0.9, False),
        (1000, 50, 1.5, 0.9, False),
        (1000, 100, 2.0, 0.99, False),
        (200, 200, 3.5, 0.9, False),
        (2000, 2000, 1.0, 0.95, False),
        (200, 400, 1.5, 0.9, True),
    ]
    header = ["Positives and negatives", "separation", "specificity", "covers", "width"]
    print_table(header, in_parallel(point_coverage, cases))


def speed():
    rng = np.random.default_rng(0)
    group = rng.integers(10, size=1_000_000)
    scores = expit(rng.normal(group / 10 - 1.5, 1.5))
    y = rng.random(len(group)) < scores
    wanted = {"by": group, "subject_to": "fpr_gap<=0.02"}
    times = (
        (own, seconds(lambda own=own: cutline.tune(y, scores, method=own, **wanted), 2))
        for own in ("smooth", "exact")
    )
    print_table(["A million rows, 10 groups", "Time"], ((n, f"{own:.2f} s") for n, own in times))


if __name__ == "__main__":
    parts = {own.__name__: own for own in (enforcing, gap_intervals, point_intervals, speed)}
    for name in sys.argv[1:] or parts:
        parts[name]()
