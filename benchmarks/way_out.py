"""A class, or a way out: on public classifiers, beside one cut on the top score.

python -m benchmarks.way_out [quality intervals speed] [runs]
"""

import sys

import numpy as np
import polars as pl

import cutline
from benchmarks.timing import data_folder, in_parallel, print_table, seconds

ROWS = 2500
OTHER = -1


def classes_of(name):
    """Truth as positions, with `OTHER` for no class. Other sets lose their last column."""
    if name == "intents":
        arrays = np.load(data_folder() / "classes" / "intents.npz")
        places = {label: place for place, label in enumerate(arrays["classes"].tolist())}
        return np.array([places.get(y, OTHER) for y in arrays["label"].tolist()]), arrays["scores"]
    table = pl.read_parquet(data_folder() / "classes" / f"{name}.parquet")
    truth, scores = table["label"].to_numpy(), table.select(pl.col("^score_.*$")).to_numpy()
    return np.where(truth == scores.shape[1] - 1, OTHER, truth), scores[:, :-1]


def judged(truth, given):
    """Accuracy, coverage, risk, and the share of the classes given whose precision is 0.9."""
    is_answered = given != OTHER
    is_right = given == truth
    precisions = [is_right[given == name].mean() for name in np.unique(given[is_answered])]
    risk = 1 - is_right[is_answered].mean() if is_answered.any() else 0
    kept = np.mean(np.greater_equal(precisions, 0.9)) if precisions else 1
    return is_right.mean(), is_answered.mean(), risk, kept


def quality_cell(case):
    name, runs = case
    truth, scores = classes_of(name)
    rng = np.random.default_rng(0)
    goals = [("accuracy", None), ("coverage", "risk<=5%"), ("coverage", "precision>=0.9")]
    found = np.zeros((runs, len(goals), 2, 4))
    for run in range(runs):
        rows = rng.choice(len(truth), ROWS, replace=False)
        named = dict(enumerate(scores[rows].T))
        for place, (measure, requirement) in enumerate(goals):
            # Under a floor for each class, the naive rule sets each threshold on that class's rows.
            naive = {"method": "exact"} if place == 2 else {"per_label": False}
            naive |= {"method": "exact"} if place == 0 else {}
            for way, options in enumerate(({}, naive)):
                try:
                    rule = cutline.tune(
                        truth[rows],
                        named,
                        measure,
                        subject_to=requirement,
                        otherwise=OTHER,
                        **options,
                    )
                    given = rule.predict(scores)
                except cutline.InfeasibleError:
                    given = np.full(len(truth), OTHER)
                found[run, place, way] = judged(truth, given)
    means, broken = found.mean(axis=0), (found[:, 1, :, 2] > 0.05).mean(axis=0)
    return (
        name,
        f"{np.mean(scores.argmax(axis=1) == truth):.3f}",
        *(f"{means[0, way, 0]:.3f}" for way in range(2)),
        *(f"{means[1, way, 1]:.3f} ({broken[way]:.0%})" for way in range(2)),
        *(f"{means[2, way, 1]:.3f} ({means[2, way, 3]:.0%})" for way in range(2)),
    )


def interval_cell(case):
    (name, measure, requirement), runs = case
    truth, scores = classes_of(name)
    rng = np.random.default_rng(1)
    covered = []
    for _ in range(runs):
        rows = rng.integers(len(truth), size=1000)
        named = dict(enumerate(scores[rows].T))
        try:
            check = cutline.validate(
                truth[rows], named, measure, subject_to=requirement, otherwise=OTHER
            )
        except cutline.InfeasibleError:
            continue
        true = judged(truth, check.rule.predict(scores))
        estimates = (check[shown] for shown in ("accuracy", "coverage", "risk"))
        covered.append(
            [e.low <= value <= e.high for e, value in zip(estimates, true, strict=False)]
        )
    return f"{name}, {requirement or measure}", *(f"{share:.0%}" for share in np.mean(covered, 0))


def print_speed():
    rng = np.random.default_rng(0)
    truth = rng.integers(1000, size=50_000)
    scores = rng.standard_normal((50_000, 1000), dtype=np.float32)
    scores[np.arange(len(truth)), truth] += 4
    sort = seconds(lambda: np.argsort(scores, axis=1), 2)
    for requirement in ("risk<=5%", "precision>=0.9"):
        tuning = seconds(
            lambda text=requirement: cutline.tune(truth, scores, "coverage", subject_to=text), 2
        )
        print(f"50,000 rows of 1,000 classes, {requirement}: {tuning / sort:.1f} times one argsort")


SETS = "intents", "cifar10", "iemocap", "pathmnist"
GOALS = ("accuracy", None), ("coverage", "risk<=10%"), ("coverage", "precision>=0.8")

if __name__ == "__main__":
    runs = next((int(word) for word in sys.argv[1:] if word.isdecimal()), 50)
    parts = [word for word in sys.argv[1:] if not word.isdecimal()] or [
        "quality",
        "intervals",
        "speed",
    ]
    if "quality" in parts:
        header = ["", "argmax", "accuracy", "one cut", "at 5% risk (broken)", "one cut"]
        header += ["at precision 0.9 (classes that meet it)", "each on its own rows"]
        print_table(header, in_parallel(quality_cell, [(name, runs) for name in SETS]))
    if "intervals" in parts:
        cases = [((name, *goal), runs) for name in ("intents", "pathmnist") for goal in GOALS]
        print_table(["Covers", "accuracy", "coverage", "risk"], in_parallel(interval_cell, cases))
    if "speed" in parts:
        print_speed()
