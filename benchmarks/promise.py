"""The promise on requirements where it is hard: how often the default gives a rule that breaks one.

python -m benchmarks.promise [floors|gaps|ends|cascades]... [RUNS]

A run that gives no rule breaks nothing, and has a value of 0.
"""

import sys
from contextlib import suppress

import numpy as np
import polars as pl
from scipy.special import ndtr

import cutline
from benchmarks.pools import gaussian_pool, named_pool
from benchmarks.timing import data_folder, in_parallel, print_table

HEADER = ["broken", "no rule", "value"]
# The population, the rows to tune on, the measure and the requirements: easy, then hard.
FLOORS = [
    ((2.5, 0.1), 2000, "recall", "precision>=0.9"),
    ((2.5, 0.1), 300, "recall", "precision>=0.7"),
    ((4, 0.1), 300, "recall", "precision>=0.9"),
    ((2, 0.3), 1000, "recall", "precision>=0.8"),
    ("letter-forest", 2000, "recall", "precision>=0.9"),
    ("satimage-boosting", 1000, "recall", "precision>=0.7"),
    ("tacred", 4000, "recall", "precision>=0.7"),
    ("pima-logistic", 400, "specificity", "npv>=0.9"),
    ((2.5, 0.05), 300, "precision", "recall>=0.9"),
    ((2, 0.05), 3000, "recall", "fpr<=0.01"),
    ("mlb", 300, "recall", "precision>=0.6"),
    ("mlb", 1000, "recall", "precision>=0.6"),
    ("mlb", 5000, "recall", "precision>=0.65"),
    ("mlb", 300, "recall", "precision>=0.7"),
    ("mlb", 1000, "recall", "precision>=0.7"),
    ("mlb", 1000, "recall", "precision>=0.8"),
    ("phoneme-bayes", 1000, "recall", "precision>=0.65"),
    ("satimage-logistic", 2000, "recall", "precision>=0.3"),
    ("pima-bayes", 500, "recall", "precision>=0.75"),
    ("onto", 4000, "recall", "precision>=0.9"),
    ((0, 0.5), 2000, "recall", "precision>=0.51"),
    ((1, 0.2), 500, "recall", "precision>=0.7"),
    ((2, 0.3), 1000, "f1", "precision>=0.8; recall>=0.65"),
    ((2, 0.3), 1000, "recall", "f1>=0.76"),
    ((1.5, 0.3), 500, "recall", "accuracy>=0.8"),
]
# The groups, the rows in each, the requirement, and whether each group has its own threshold.
GAPS = [
    (4, 500, "recall_gap<=0.05", True),
    (4, 500, "recall_gap<=0.15", True),
    (2, 1000, "fpr_gap<=0.05", True),
    (2, 300, "fpr_gap<=0.1", True),
    (8, 1000, "fpr_gap<=0.1", True),
    (3, 2000, "equalized_odds_gap<=0.1", True),
    (2, 1000, "disparate_impact>=0.8", True),
    (2, 2000, "fpr_gap<=0.08", False),
]
ENDS = [
    ((2.5, 0.2), 2000, "precision>=0.9", "npv>=0.98"),
    ((2, 0.3), 1000, "fpr<=0.05", "recall>=0.9"),
    ("mlb", 1000, "precision>=0.68", "npv>=0.62"),
]
CASCADES = [
    ("imagenet", [0.22, 0.7, 2.0], 1000, "accuracy_loss<=0.01"),
    ("imagenet", [0.22, 0.7, 2.0], 500, "accuracy>=0.81"),
    ("imagenet", [0.22, 0.7, 2.0], 3000, "accuracy>=0.82"),
    ("mmlu-qwen-openai", [1, 2, 4, 15], 300, "accuracy_loss<=0.02"),
]


def population_of(name):
    return named_pool(name) if isinstance(name, str) else gaussian_pool(*name)


def in_words(name):
    return name if isinstance(name, str) else f"Gaussian {name[0]}, {name[1]:.0%}"


def breaks(requirement, value):
    bound = float(requirement.partition("=")[2])
    return not (value >= bound if ">" in requirement else value <= bound)


def measure_in(requirement):
    return requirement.replace("<", ">").partition(">")[0].strip()


def tallied(trial, runs):
    """``trial`` gives whether its rule is broken, and its value."""
    outcomes = []
    rng = np.random.default_rng(5)
    for _ in range(runs):
        with suppress(cutline.InfeasibleError, cutline.InputError):
            outcomes.append(trial(rng))
    broken, value = np.sum(outcomes or [(0, 0)], axis=0) / runs
    return f"{broken:.0%}", f"{1 - len(outcomes) / runs:.0%}", f"{value:.3f}"


def floor_cell(case):
    (name, rows, measure, requirements), runs = case
    y, s = population_of(name)
    cuts = cutline.curve(y, s)
    true = {each: cuts[measure_in(each)] for each in requirements.split(";")}
    values = cuts[measure]

    def trial(rng):
        drawn = rng.integers(len(y), size=rows)
        rule = cutline.tune(y[drawn], s[drawn], measure, subject_to=requirements)
        cut = (-cuts.thresholds[1:]).searchsorted(-rule.threshold, side="right")
        return any(breaks(each, own[cut]) for each, own in true.items()), values[cut]

    return f"`{requirements}`; {in_words(name)}, {rows:,} rows", *tallied(trial, runs)


def gap_cell(case):
    (n_groups, rows, requirement, per_group), runs = case
    by = np.repeat(range(n_groups), rows)
    shifts, shares = np.linspace(0, 0.8 if per_group else 0.3, n_groups), np.full(n_groups, 0.3)

    def trial(rng):
        y = rng.random(len(by)) < shares[by]
        options = {"by": by, "subject_to": requirement, "per_group": per_group}
        rule = cutline.tune(y, rng.normal(1.5 * y + shifts[by]), "accuracy", **options)
        thresholds = list(rule.threshold.values()) if per_group else rule.threshold
        recall, fpr = ndtr(shifts + 1.5 - thresholds), ndtr(shifts - thresholds)
        flag_rate = shares * recall + (1 - shares) * fpr
        true = {
            "recall_gap": np.ptp(recall),
            "fpr_gap": np.ptp(fpr),
            "equalized_odds_gap": max(np.ptp(recall), np.ptp(fpr)),
            "disparate_impact": flag_rate.min() / max(flag_rate.max(), 1e-300),
        }
        accuracy = np.mean(shares * recall + (1 - shares) * (1 - fpr))
        return breaks(requirement, true[measure_in(requirement)]), accuracy

    how = "" if per_group else ", one threshold"
    return f"`{requirement}`; {n_groups} groups of {rows:,}{how}", *tallied(trial, runs)


def ends_cell(case):
    (name, rows, flag, clear), runs = case
    y, s = population_of(name)
    cuts = cutline.curve(y, s)
    at_top, at_bottom, flagged = (
        cuts[each] for each in (*map(measure_in, (flag, clear)), "flag_rate")
    )

    def trial(rng):
        drawn = rng.integers(len(y), size=rows)
        bands = cutline.triage(y[drawn], s[drawn], flag=flag, clear=clear)
        thresholds = -np.array(list(bands.threshold.values()))
        top, bottom = (-cuts.thresholds[1:]).searchsorted(thresholds, side="right")
        is_broken = flagged[top] > 0 and breaks(flag, at_top[top])
        is_broken |= flagged[bottom] < 1 and breaks(clear, at_bottom[bottom])
        return is_broken, 1 - flagged[bottom] + flagged[top]

    return f"`{flag}`, `{clear}`; {in_words(name)}, {rows:,} rows", *tallied(trial, runs)


def cascade_cell(case):
    (name, costs, rows, requirement), runs = case
    table = pl.read_parquet(data_folder() / "cascades" / f"{name}.parquet")
    stages = [each.removeprefix("correct_") for each in table.columns if "correct_" in each]
    correct = table.select(f"correct_{stage}" for stage in stages).to_numpy()

    def trial(rng):
        drawn = table[rng.integers(len(table), size=rows)]
        given = cutline.Stages("correct_*", "confidence_*", dict(zip(stages, costs, strict=True)))
        rule = cutline.tune(given, "cost", subject_to=requirement, data=drawn)
        answers = rule.predict(data=table)[:, None] == stages
        accuracy = correct[answers].mean()
        true = {"accuracy": accuracy, "accuracy_loss": correct[:, -1].mean() - accuracy}
        return breaks(requirement, true[measure_in(requirement)]), 1 - answers[:, -1].mean()

    return f"`{requirement}`; {name}, {rows:,} rows", *tallied(trial, runs)


PARTS = {
    "floors": (floor_cell, FLOORS),
    "gaps": (gap_cell, GAPS),
    "ends": (ends_cell, ENDS),
    "cascades": (cascade_cell, CASCADES),
}

if __name__ == "__main__":
    runs = next((int(word) for word in sys.argv[1:] if word.isdecimal()), 200)
    for part in [word for word in sys.argv[1:] if word in PARTS] or PARTS:
        cell, cases = PARTS[part]
        print_table([part.title(), *HEADER], in_parallel(cell, [(case, runs) for case in cases]))
