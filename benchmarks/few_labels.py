"""What well-chosen labels buy over random ones: regret, estimates, guarantees and speed."""

import argparse
import os
from contextlib import suppress
from functools import cache, partial
from multiprocessing import get_context

import numpy as np
import polars as pl

import cutline
from benchmarks.timing import data_folder, print_table, scored_rows, seconds

LETTER = [f"scores/letter-{model}" for model in ("bayes", "boosting", "forest", "logistic", "svm")]
RARE = [*LETTER, "pools/onto", "pools/tacred", "pools/toxicity"]
BALANCED = ["pools/nba-forecasts", "pools/gpt-detectors", "scores/pima-logistic", "simulated/even"]

OTHERS = [
    "scores/satimage-boosting",
    "scores/page_blocks-svm",
    "pools/taxi-anomalies",
    "simulated/rare",
]
MEASURES = {"f1": "f1", "gmean": "gmean", "cost": cutline.cost(fp=1, fn=10)}
BUDGET = 300


def with_hidden_positives(truth, scores):
    """A fifth of the positives get scores from the lowest tenth."""
    rng = np.random.default_rng(1)
    hidden = rng.permutation(np.flatnonzero(truth))[: truth.sum() // 5]
    scores[hidden] = np.quantile(scores, rng.uniform(0, 0.1, len(hidden)))
    return truth, scores


@cache
def pool(name):
    if name == "simulated/hidden":
        return with_hidden_positives(*scored_rows(20_000, 0.03, apart=3.5))
    if name.startswith("simulated"):
        return scored_rows(100_000, 0.5 if name.endswith("even") else 0.01)
    table = pl.read_parquet(data_folder() / f"{name}.parquet").drop_nulls(["label", "score"])
    return table["label"].to_numpy().astype(int), table["score"].to_numpy()


@cache
def curve(name):
    return cutline.curve(*pool(name))


def true_value(name, measure, rule):
    return curve(name)[measure][np.count_nonzero(rule.predict(curve(name).thresholds[1:]))]


def regret(name, measure, rule):
    values = curve(name)[measure]
    best = values.min() if isinstance(measure, cutline.Cost) else values.max()
    return abs(best - true_value(name, measure, rule))


def labelled(truth, scores, *arguments, **options):
    """A finished plan. It reads only the labels that it asked for."""
    plan = cutline.sample(scores, *arguments, **options)
    while plan.rows.size:
        plan = plan.after(truth)
    return plan


def planned_regret(measure, labels, name, seed, rounds=3, method="smooth"):
    """Here and at random, a sample of one class gives the rule that flags nothing."""
    plan = labelled(*pool(name), labels, measure, rounds=rounds, rng=seed)
    rule = cutline.Rule(np.inf)
    with suppress(cutline.InputError):
        rule = cutline.tune(*pool(name), measure, method=method, plan=plan)
    return regret(name, measure, rule)


def random_regret(measure, labels, name, seed, method="exact"):
    truth, scores = pool(name)
    rows = np.random.default_rng(seed).permutation(len(truth))[:labels]
    rule = cutline.Rule(np.inf)
    with suppress(cutline.InputError):
        rule = cutline.tune(truth[rows], scores[rows], measure, method=method)
    return regret(name, measure, rule)


def estimated(name, seed):
    plan = labelled(*pool(name), BUDGET, rng=seed)
    check = cutline.validate(*pool(name), plan=plan)
    found = check.estimate
    true = true_value(name, "f1", check.rule)
    covers = found.low - 1e-9 <= true <= found.high + 1e-9
    return regret(name, "f1", check.rule), (found.value - true) ** 2, covers, found.high - found.low


def guaranteed(measure, floor, bound, name, seed, rounds=3):
    """The true value (0 with no rule), whether the floor broke, and whether a rule came."""
    wanted = {"subject_to": f"{floor}>={bound}", "guarantee": 0.9}
    plan = labelled(*pool(name), BUDGET, measure, rounds=rounds, rng=seed, **wanted)
    try:
        rule = cutline.tune(*pool(name), measure, plan=plan, **wanted)
    except cutline.InfeasibleError:
        return 0, False, False
    return true_value(name, measure, rule), true_value(name, floor, rule) < bound - 1e-9, True


def limit(measure, floor, bound, name):
    return np.nan_to_num(curve(name)[measure][curve(name)[floor] >= bound]).max(initial=0)


class Runs:
    """Runs a function on each pool with each seed, and gives each pool's mean."""

    def __init__(self, count):
        os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
        self.count = count
        self.workers = get_context("spawn").Pool()

    def __call__(self, names, function, *arguments, **options):
        jobs = [(name, seed) for name in names for seed in range(self.count)]
        found = np.array(self.workers.starmap(partial(function, *arguments, **options), jobs))
        return found.reshape(len(names), self.count, -1).mean(axis=1)


def regrets(runs):
    def row(title, names, measure, options):
        chosen = runs(names, planned_regret, measure, BUDGET, **options)
        at_random = [runs(names, random_regret, measure, labels) for labels in (300, 1500, 3000)]
        return title, *(f"{each.mean():.4f}" for each in (chosen, *at_random))

    cases = [(f"{key}, rare pools", RARE, measure, {}) for key, measure in MEASURES.items()]
    cases += [
        ("f1, rare pools, one round", RARE, "f1", {"rounds": 1}),
        ("f1, rare pools, `exact`", RARE, "f1", {"method": "exact"}),
        ("f1, other pools", OTHERS, "f1", {}),
        ("f1, balanced pools", BALANCED, "f1", {}),
    ]
    header = ["Regret", "300 chosen", "300 random", "1,500", "3,000"]
    print_table(header, (row(*case) for case in cases))


def estimates(runs):
    names = [*RARE, "simulated/hidden", *OTHERS, *BALANCED]
    found = runs(names, estimated)
    rows = [*zip(names, found, strict=True), ("**rare pools**", found[: len(RARE)].mean(axis=0))]
    print_table(
        ["F1", "regret", "error", "covers", "width"],
        (
            [name, f"{r:.4f}", f"{e**0.5:.3f}", f"{c:.0%}", f"{w:.2f}"]
            for name, (r, e, c, w) in rows
        ),
    )


def guarantees(runs):
    def row(measure, floor, bound, rounds):
        value, broken, ruled = runs(RARE, guaranteed, measure, floor, bound, rounds=rounds).T
        best = np.mean([limit(measure, floor, bound, name) for name in RARE])
        title = f"{measure} with `{floor}>={bound}`"
        return (
            title,
            rounds,
            f"{value.mean():.3f}",
            f"{best:.3f}",
            f"{ruled.mean():.0%}",
            f"{broken.max():.0%}",
        )

    cases = [("recall", "precision", 0.8, 3), ("recall", "precision", 0.8, 1)]
    cases += [("precision", "recall", 0.5, 3), ("precision", "recall", 0.8, 3)]
    header = ["At 90%", "rounds", "true value", "limit", "gave a rule", "broken, worst pool"]
    print_table(header, (row(*case) for case in cases))


def speed(_):
    truth, scores = scored_rows(10_000_000, 0.02)
    one_tune = seconds(lambda: cutline.tune(truth, scores))
    plan = cutline.sample(scores, BUDGET)
    done = labelled(truth, scores, BUDGET)
    works = {
        "`sample`": lambda: cutline.sample(scores, BUDGET),
        "`plan.after`": lambda: plan.after(truth),
        "`tune` with the plan": lambda: cutline.tune(truth, scores, plan=done),
    }
    rows = ([name, f"{seconds(work) / one_tune:.1f}x"] for name, work in works.items())
    print_table(["10 million scores", "Time over one `tune`"], rows)


def picture(runs):
    """Writes docs/images/labels.png."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    ax = figure.subplots()
    lines = {
        "chosen by cutline.sample": (planned_regret, {}, (50, 100, 200, 300, 600)),
        "random, smooth": (random_regret, {"method": "smooth"}, (100, 300, 1000, 3000, 6000)),
        "random, exact": (random_regret, {}, (100, 300, 1000, 3000, 6000)),
    }
    for title, (function, options, budgets) in lines.items():
        means = [runs(RARE, function, "f1", labels, **options).mean() for labels in budgets]
        ax.loglog(budgets, means, "o-", label=title)
    ax.set_xticks([50, 100, 300, 1000, 3000], ["50", "100", "300", "1,000", "3,000"])
    ax.set_yticks([0.001, 0.003, 0.01, 0.03, 0.1], ["0.001", "0.003", "0.01", "0.03", "0.1"])
    ax.set(xlabel="Labels spent", ylabel="F1 short of the best threshold's")
    ax.minorticks_off()
    ax.grid(alpha=0.3)
    ax.legend(frameon=False)
    figure.savefig("docs/images/labels.png", dpi=120)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (regrets, estimates, guarantees, speed, picture)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--runs", type=int, default=50)
    given = parser.parse_args()
    data_folder()
    runner = Runs(given.runs)
    for part in given.parts:
        parts[part](runner)
