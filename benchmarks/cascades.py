"""Abstaining and cascades on real models: python -m benchmarks.cascades [PART...]"""

import sys
from functools import cache
from itertools import combinations

import numpy as np
import polars as pl

import cutline
from benchmarks.timing import data_folder, in_parallel, print_table, seconds

RUNS = 200
SHOWN = "cost", "accuracy", "accuracy_loss"
IMAGE_COSTS = 0.22, 0.7, 2.0
WAYS = {"`exact`": {"method": "exact"}, "default": {}, "90% guarantee": {"guarantee": 0.9}}


@cache
def table_of(name):
    table = pl.read_parquet(data_folder() / "cascades" / f"{name}.parquet")
    models = [own.removeprefix("correct_") for own in table.columns if own.startswith("correct_")]
    if name == "imagenet":
        costs = zip(models, IMAGE_COSTS, strict=True)
        table = table.with_columns(**{f"cost_{model}": pl.lit(cost) for model, cost in costs})
    return {column.name: column.to_numpy() for column in table}, models


def stages_of(name, rows=slice(None), only=None):
    columns, models = table_of(name)
    roles = "correct", "confidence", "cost"
    given = ({own: columns[f"{role}_{own}"][rows] for own in only or models} for role in roles)
    return cutline.Stages(*given)


def on_all_rows(name, rule):
    """The loss of accuracy, and the cost as a share of the last model's."""
    columns, models = table_of(name)
    answering = rule.predict({own: columns[f"confidence_{own}"] for own in rule.stages})
    is_open = np.ones(len(answering), dtype=bool)
    right = cost = 0
    for own in rule.stages:
        cost += (own not in rule.skipped) * (columns[f"cost_{own}"] * is_open).mean()
        right += (columns[f"correct_{own}"] * (answering == own)).mean()
        is_open &= answering != own
    return columns[f"correct_{models[-1]}"].mean() - right, cost / columns[
        f"cost_{models[-1]}"
    ].mean()


def held_and_cost(case):
    """All the rows stand for the population, and samples are drawn from them with replacement."""
    name, rows, bound, only, way = case
    found = []
    for seed in range(RUNS):
        drawn = np.random.default_rng(seed).integers(
            len(next(iter(table_of(name)[0].values()))), size=rows
        )
        wanted = f"accuracy_loss<={bound}"
        rule = cutline.tune(stages_of(name, drawn, only), subject_to=wanted, **WAYS[way])
        loss, cost = on_all_rows(name, rule)
        found.append([loss <= bound, cost])
    return np.mean(found, axis=0)


def covered(case):
    name, rows, way = case
    whole = stages_of(name)
    size = len(next(iter(whole.cost.values())))
    found = []
    for seed in range(RUNS):
        drawn = np.random.default_rng(seed).integers(size, size=rows)
        check = cutline.validate(
            stages_of(name, drawn), subject_to="accuracy_loss<=0.02", **WAYS[way]
        )
        true = cutline.evaluate(whole, check.rule)
        found.append([check[own].low <= true[own].value <= check[own].high for own in SHOWN])
    return f"{name}, {rows:,} rows, {way}", *(f"{own:.0%}" for own in np.mean(found, axis=0))


def coverage():
    cases = [("mmlu-qwen-openai", 1000, way) for way in WAYS] + [("imagenet", 2000, "default")]
    print_table(["`validate` covers", *SHOWN], in_parallel(covered, cases))


def cascades():
    rows = []
    for name, size, bound in (
        ("imagenet", 2000, 0.01),
        ("mmlu-llama", 1000, 0.02),
        ("mmlu-qwen-openai", 1000, 0.02),
        ("triviaqa-llama", 1000, 0.02),
    ):
        *first, last = table_of(name)[1]
        cases = [(name, size, bound, None, way) for way in WAYS]
        cases += [(name, size, bound, (*own, last), "default") for own in combinations(first, 1)]
        found = list(in_parallel(held_and_cost, cases))
        shown = [*found[: len(WAYS)], min(found[len(WAYS) :], key=lambda own: own[1])]
        rows.append(
            [
                f"{name}, {size:,} rows, {bound}",
                *(f"{held:.0%}, {cost:.2f}" for held, cost in shown),
            ]
        )
    print_table(["Loss allowed: held, cost", *WAYS, "best two stages, default"], rows)


def guaranteed_coverage(model):
    columns, _ = table_of("imagenet")
    right, confidence = columns[f"correct_{model}"], columns[f"confidence_{model}"]
    found = []
    for seed in range(5 * RUNS):
        rows = np.random.default_rng(seed).integers(len(right), size=1000)
        try:
            wanted = {"subject_to": "risk<=5%", "guarantee": 0.9}
            answered = cutline.tune(right[rows], confidence[rows], "coverage", **wanted).predict(
                confidence
            )
            found.append([answered.mean(), right[answered].mean() < 0.95, False])
        except cutline.InfeasibleError:
            found.append([0, False, True])
    coverage, broken, no_rule = np.mean(found, axis=0)
    limit = cutline.tune(right, confidence, "coverage", subject_to="risk<=5%", method="exact").value
    return model, f"{coverage:.3f}", f"{limit:.3f}", f"{broken:.1%}", f"{no_rule:.0%}"


def abstaining():
    header = ["`risk<=5%` at 90%, 1,000 rows", "coverage", "limit", "broken", "no rule"]
    print_table(header, in_parallel(guaranteed_coverage, table_of("imagenet")[1]))


def speed():
    rng = np.random.default_rng(0)
    ease = rng.normal(size=100_000)
    merits = {
        name: ease + place / 2 + rng.normal(0, 0.7, len(ease)) for place, name in enumerate("abcd")
    }
    correct = {name: own + rng.logistic(0, 0.5, len(ease)) > 0 for name, own in merits.items()}
    stages = cutline.Stages(correct, merits, {"a": 1, "b": 3, "c": 10, "d": 30})
    times = (
        (
            name,
            seconds(
                lambda way=way: cutline.tune(stages, subject_to="accuracy_loss<=0.01", **way), 2
            ),
        )
        for name, way in WAYS.items()
    )
    print_table(
        ["Four stages, 100,000 rows", "Time"], ((name, f"{own:.2f} s") for name, own in times)
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (abstaining, cascades, coverage, speed)}
    for name in sys.argv[1:] or parts:
        parts[name]()
