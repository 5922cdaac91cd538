"""Thresholds that are chosen together: python -m benchmarks.together [PART...]"""

import sys
from functools import partial

import numpy as np
import polars as pl
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.metrics import cohen_kappa_score, f1_score

import cutline
from benchmarks.many_labels import sets, table
from benchmarks.timing import data_folder, print_table, scored_rows, seconds
from cutline.errors import ReversedScoresError

BUDGET = 0.02
DRAWS = 100
METHODS = ("smooth", "exact")


def tags():
    def measured(data, measure, method):
        rule = cutline.tune(data["Y_tune"], data["S_tune"], measure, method=method)
        flags = rule.predict(data["S_test"])
        for average in ("macro", "micro"):
            yield f1_score(data["Y_test"], flags, average=average, zero_division=0)
        yield flags.sum() / data["Y_test"].sum()

    for method in METHODS:
        results = {
            name: [
                *measured(data, "f1_macro+f1_micro", method),
                *measured(data, "f1_macro", method),
            ]
            for name, data in sets("scores")
        }
        header = ["sum: macro", "micro", "tags", "macro alone: macro", "micro", "tags"]
        table([f"`{method}`", *header], results)


def guardrails(truth, scores, rng):
    """Each way's test recall and FPR, tuned on half the rows."""
    tuning = rng.permutation(len(truth)) < len(truth) / 2

    def tuned(own, budget=BUDGET, **options):
        """Where no rule is given, as for a score that runs backwards, nothing is flagged."""
        wanted = {"subject_to": f"fpr<={budget}", **options}
        try:
            rule = cutline.tune(truth[tuning], own[tuning], "recall", **wanted)
        except (cutline.InfeasibleError, ReversedScoresError):
            return np.zeros(np.count_nonzero(~tuning), dtype=bool)
        return rule.predict(own[~tuning])

    ways = [tuned(scores, combine="any", method=method) for method in METHODS]
    ways.append(tuned(scores.max(axis=1)))
    ways.append(np.any([tuned(own, BUDGET / scores.shape[1]) for own in scores.T], axis=0))
    test = truth[~tuning]
    return [[flags[test].mean(), flags[~test].mean()] for flags in ways]


def five_labels(data, rng, powers):
    truth = np.r_[data["Y_tune"], data["Y_test"]] == 1
    scores = np.r_[data["S_tune"], data["S_test"]].astype(float)
    shares = truth.mean(axis=0)
    labels = rng.choice(np.flatnonzero((shares >= 0.01) & (shares <= 0.12)), 5, replace=False)
    own_powers = np.exp(rng.uniform(-np.log(4), np.log(4), 5))
    return truth[:, labels].any(axis=1), scores[:, labels] ** (own_powers if powers else 1)


def judges(name):
    frame = pl.read_parquet(data_folder() / "pools" / f"{name}.parquet")
    frame = frame.select("label", pl.col("^score.*$")).drop_nulls().drop_nans()
    return frame["label"].to_numpy() == 1, frame.drop("label").to_numpy()


def any_of():
    def mean_over(draw):
        generators = map(np.random.default_rng, range(DRAWS))
        return np.mean([guardrails(*draw(rng), rng) for rng in generators], axis=0)

    def rows():
        arrays = {name: dict(data) for name, data in sets("scores")}
        for powers, title in ((False, "as they are"), (True, "each to its own power")):
            found = [
                mean_over(partial(five_labels, arrays[name], powers=powers))
                for name in ("bibtex", "enron", "medical")
            ]
            yield f"five labels, {title}", np.mean(found, axis=0)
        for name in ("factuality", "story-judges"):
            yield name, mean_over(lambda _, name=name: judges(name))

    header = ["Test recall (FPR)", "`smooth`", "`exact`", "cut on the maximum", "even split"]
    print_table(header, ([name, *(f"{r:.3f} ({f:.1%})" for r, f in ways)] for name, ways in rows()))


def amounts():
    def costs(rows, seed):
        truth, scores = scored_rows(rows + 200_000, 0.02, seed)
        amount = np.random.default_rng(seed + 1000).lognormal(3.5, 1.2, len(truth))
        past, new = (
            {"y": truth[part], "s": scores[part], "amount": amount[part]}
            for part in (slice(rows), slice(rows, None))
        )
        price = cutline.cost(fp=5, fn="amount")
        options = [{}, *({"per_row": True, "method": method} for method in METHODS)]
        rules = (cutline.tune("y", "s", price, data=past, **each) for each in options)
        decisions = [rule.predict("s", data=new) for rule in rules]
        decisions.append(cutline.decide("s", price, data=new))
        return [np.where(new["y"], ~flags * new["amount"], flags * 5).mean() for flags in decisions]

    header = ["one threshold", "`per_row`, `smooth`", "`per_row`, `exact`", "true probabilities"]
    means = {rows: np.mean([costs(rows, seed) for seed in range(30)], 0) for rows in (2000, 20_000)}
    print_table(
        ["Test cost a row", *header],
        ([f"{rows:,} rows", *(f"{v:.3f}" for v in own)] for rows, own in means.items()),
    )


def nelder_mead(truth, scores):
    """As people paste it: from the midpoints, on scikit-learn's kappa."""

    def loss(cuts):
        return -cohen_kappa_score(truth, np.digitize(scores, np.sort(cuts)), weights="quadratic")

    return -minimize(loss, np.arange(truth.max()) + 0.5, method="Nelder-Mead").fun


def grades():
    order = ["VF", "F", "M", "L"]
    jobs = pl.read_parquet(data_folder() / "pools" / "job-lengths.parquet")
    expected = sum(position * jobs[f"score_{name}"] for position, name in enumerate(order))
    rng = np.random.default_rng(0)
    simulated = rng.choice(5, 100_000, p=[0.1, 0.2, 0.4, 0.2, 0.1])
    cases = {
        "job-lengths": (np.array(list(map(order.index, jobs["label"]))), expected.to_numpy()),
        "100,000 rows, five classes": (simulated, 0.7 + 0.65 * rng.normal(simulated, 0.8)),
    }
    rows = []
    for name, case in cases.items():
        ours = partial(cutline.tune, *case, "quadratic_kappa", method="exact")
        theirs = partial(nelder_mead, *case)
        ratio = seconds(theirs, 1) / seconds(ours)
        rows.append([name, f"{ours().value:.4f}", f"{theirs():.4f}", f"{ratio:.0f}x"])
    print_table(["Quadratic kappa", "cut points", "Nelder-Mead", "faster by"], rows)


def with_most_at_once(most, search):
    from cutline.search import together

    before = together.MAX_AT_ONCE, together.MAX_POSITIVES
    together.MAX_AT_ONCE, together.MAX_POSITIVES = most, 0
    try:
        return search().value
    finally:
        together.MAX_AT_ONCE, together.MAX_POSITIVES = before


def nearness():
    """The climb alone, beside every combination, where there are still few enough to try."""

    def searches(seed):
        rng = np.random.default_rng(seed)
        labels = rng.random((300, 4)) < 0.07
        scores = expit(rng.normal(1.8 * labels) - 2) ** np.exp(rng.normal(0, 0.5, 4))
        segment = np.tile(np.arange(4), 300)
        budget = {"subject_to": "fpr<=3%", "method": "exact"}
        any_label = labels[:, :3].any(axis=1)
        problems = {
            "macro plus micro": (labels, scores, "f1_macro+f1_micro", {}),
            "any, `fpr<=3%`": (any_label, scores[:, :3], "recall", budget | {"combine": "any"}),
            "all, F1": (
                labels[:, 0],
                scores[:, :1] + rng.normal(0, 0.2, (300, 4)),
                "f1",
                {"combine": "all", "method": "exact"},
            ),
            "joint, `fpr<=3%`": (
                labels.ravel(),
                scores.ravel(),
                "recall",
                budget | {"by": segment, "joint": True},
            ),
        }
        return {
            name: partial(cutline.tune, *arguments, **{"method": "exact"} | options)
            for name, (*arguments, options) in problems.items()
        }

    gaps = {}
    for seed in range(DRAWS):
        for name, search in searches(seed).items():
            gap = with_most_at_once(10**8, search) - with_most_at_once(1, search)
            gaps.setdefault(name, []).append(gap)
    print_table(
        ["The climb", "found the best", "mean gap", "worst gap"],
        (
            [name, f"{np.mean(np.less(own, 1e-9)):.0%}", f"{np.mean(own):.4f}", f"{max(own):.3f}"]
            for name, own in gaps.items()
        ),
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tags, any_of, amounts, grades, nearness)}
    for name in sys.argv[1:] or parts:
        parts[name]()
