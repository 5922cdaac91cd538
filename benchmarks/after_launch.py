"""Monitoring with no labels: python -m benchmarks.after_launch [PART...] [--runs N]"""

import argparse
import warnings

import numpy as np
import polars as pl
from scipy.special import expit, logit

import cutline
from benchmarks.few_labels import RARE, pool
from benchmarks.timing import data_folder, print_table, scored_rows, seconds

SATIMAGE = [
    f"scores/satimage-{model}" for model in ("bayes", "boosting", "forest", "logistic", "svm")
]
IN_TIME = ["pools/taxi-anomalies", "pools/nba-forecasts"]
TUNED_ON = 5000
WATCHED = 20_000


def drawn(name, rows, rng, odds=1.0):
    """Rows of a pool, with the odds of a positive multiplied."""
    truth, scores = pool(name)
    chances = np.where(truth, odds, 1.0)
    chosen = rng.choice(len(truth), rows, p=chances / chances.sum())
    return truth[chosen] == 1, scores[chosen]


def doubling(name):
    """The factor on the odds that doubles the share of positives, or takes it halfway to all."""
    share = pool(name)[0].mean()
    wanted = min(2 * share, (1 + share) / 2)
    return wanted / (1 - wanted) * (1 - share) / share


def rescaled(scores):
    """As a retrained model's might be: the same ranking, with less extreme scores."""
    if scores.min() < 0 or scores.max() > 1:
        return 0.7 * scores + 0.5
    return expit(0.7 * logit(np.clip(scores, 1e-12, 1 - 1e-12)) + 0.5)


def estimates(runs):
    def run(name, odds, seed):
        rng = np.random.default_rng(seed)
        past = drawn(name, TUNED_ON, rng)
        truth, scores = drawn(name, WATCHED, rng, odds)
        rule = cutline.tune(*past)
        flags = rule.predict(scores)
        watch = cutline.monitor(rule, scores)
        true = {
            "precision": truth[flags].mean(),
            "recall": flags[truth].mean(),
            "prevalence": truth.mean(),
        }
        summed = cutline.calibrate(*past).predict(scores[flags]).mean()
        errors = (abs(found - true["precision"]) for found in (watch["precision"].value, summed))
        return *errors, *(watch[key].low <= value <= watch[key].high for key, value in true.items())

    rows = []
    for title, odds in (("a third", 1 / 3), ("as tuned", 1), ("2.5 times", 2.5)):
        found = np.array(
            [[run(name, odds, seed) for seed in range(runs)] for name in RARE + SATIMAGE]
        )
        means = found.mean(axis=(0, 1))
        worst = found[..., 2].mean(axis=1).min()
        rows.append(
            [
                title,
                *(f"{v:.3f}" for v in means[:2]),
                *(f"{v:.0%}" for v in (means[2], worst, *means[3:])),
            ]
        )
    errors = ["precision's error", "calibrating and summing"]
    print_table(
        ["Odds of a positive", *errors, "precision covered", "worst pool", "recall", "prevalence"],
        rows,
    )


def alarms(runs):
    def run(name, seed):
        rng = np.random.default_rng(seed)
        rule = cutline.tune(*drawn(name, TUNED_ON, rng))
        same = drawn(name, WATCHED, rng)[1]
        doubled = cutline.monitor(rule, drawn(name, WATCHED, rng, doubling(name))[1])
        other = cutline.monitor(rule, rescaled(same))
        by_period = cutline.monitor(rule, same, time=rng.integers(100, size=WATCHED))
        quiet = cutline.monitor(rule, same).alarm, by_period.alarm
        return (
            *quiet,
            doubled.alarm,
            doubled.change == "prevalence",
            other.alarm,
            other.change == "scores",
        )

    sets = {name: [name] for name in IN_TIME} | {"rare pools": RARE, "satimage": SATIMAGE}
    found = {
        title: np.mean([run(n, s) for n in names for s in range(runs)], 0)
        for title, names in sets.items()
    }
    header = [
        "Alarms",
        "no change",
        "in 100 periods",
        "doubled",
        "so named",
        "rescaled",
        "so named",
    ]
    print_table(
        header,
        (
            [title.removeprefix("pools/"), *(f"{v:.0%}" for v in own)]
            for title, own in found.items()
        ),
    )


def in_order(_):
    """Tuned on the first third of the positives, and monitored on the rest, month by month."""
    table = pl.read_parquet(data_folder() / "pools/nba-forecasts.parquet").sort("time")
    start = table["label"].cum_sum().search_sorted(table["label"].sum() // 3)
    rule = cutline.tune("label", "score", data=table.head(start))
    new = table.tail(-start)
    rows = []
    for title, scores in (
        ("as they are", new["score"]),
        ("rescaled", rescaled(new["score"].to_numpy())),
    ):
        watch = cutline.monitor(rule, scores, time=new["time"], period="month")
        moved = sum(period.change != "none" for period in watch.periods)
        true = new.filter(rule.predict(scores))["label"].mean()
        months = f"{moved} of {len(watch.periods)}"
        rows.append([title, watch.change, months, watch["precision"], f"{true:.3f}"])
    print_table(["nba-forecasts", "change", "months that moved", "precision", "true"], rows)


def speed(_):
    truth, scores = scored_rows(10_000_000, 0.02)
    rule = cutline.tune(truth, scores)
    works = {
        "`monitor`": lambda: str(cutline.monitor(rule, scores)),
        "`budget`": lambda: cutline.budget(scores, "flag_rate<=1%", guarantee=0.95),
        "`carry_over`": lambda: cutline.carry_over(rule, scores, scores),
    }
    one_tune = seconds(lambda: cutline.tune(truth, scores))
    rows = ([name, f"{seconds(work) / one_tune:.1f}x"] for name, work in works.items())
    print_table(["10 million scores", "Time over one `tune`"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (estimates, alarms, in_order, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--runs", type=int, default=100)
    given = parser.parse_args()
    warnings.simplefilter("ignore", cutline.CutlineWarning)
    for part in given.parts:
        parts[part](given.runs)
