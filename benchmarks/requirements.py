"""How often a requirement breaks on new rows, under the default and under `exact`.

python -m benchmarks.requirements [PART...]
"""

import sys
from contextlib import suppress
from functools import partial

import numpy as np
from scipy.special import expit, logit, ndtr

import cutline
from benchmarks.honesty import intervals, populations, several
from benchmarks.new_rows import METHODS, RUNS, simulated_groups
from benchmarks.pools import gaussian_pool, named_pool
from benchmarks.timing import in_parallel, print_table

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
    for seed in range(RUNS):
        plan = cutline.sample(s, 300, measure, subject_to=requirement, rng=seed)
        while plan.rows.size:
            plan = plan.after(y)
        with suppress(cutline.InfeasibleError):
            rule = cutline.tune(y, s, measure, subject_to=requirement, plan=plan)
            chosen.append((-cuts.thresholds[1:]).searchsorted(-rule.threshold, side="right"))
    broken = np.sum(cuts[other][chosen] < float(bound)) / RUNS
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


def is_broken(requirement, true):
    """``true`` has each measure's value, or several values, on new rows."""
    name, bound = requirement.replace("<", ">").split(">=")
    return true[name] < float(bound) if ">" in requirement else true[name] > float(bound)


def of_cells(cells):
    return {name: formula(*cells) for name, formula in several.SHARES.items()}


def sampled(design, measure, requirement, rng, method):
    sample = design(populations.gaussian(2.5, 0.15), 1500, rng)
    options = sample.options | {"subject_to": requirement, "method": method}
    rule = cutline.tune(sample.truth, sample.scores, measure, **options)
    return is_broken(requirement, of_cells(sample.cells(rule)))


def compound(name, measure, requirements, rng, method):
    kind = several.KINDS[name]
    options = kind.options | several.drawn(method, 1500, rng) | {"subject_to": requirements}
    true = kind.true_values(cutline.tune(kind.truth, f"a {kind.score}", measure, **options))
    return [is_broken(requirement, true) for requirement in requirements]


def each_group(count, offset, measure, requirement, rng, method):
    pool = populations.gaussian(2.5, 0.15)
    y, s = pool.draw(rng, 4000)
    by = rng.integers(count, size=len(y))
    shifts = rng.normal(0, 2.5 * offset, count)
    options = {"by": by, "subject_to": requirement, "method": method}
    rule = cutline.tune(y, logit(s) + shifts[by], measure, **options)
    thresholds = np.array([rule[group].threshold for group in range(count)])
    return is_broken(requirement, of_cells(pool.cells(expit(thresholds - shifts))))


def each_label(measure, requirement, rng, method):
    y, s = populations.tags(8, 0.1, 2.5).draw(rng, 1000)
    rule = cutline.tune(y, s, measure, subject_to=requirement, method=method)
    cells = populations.gaussian(2.5, 0.1).cells(rule.threshold)
    # A label that is switched off breaks no promise.
    return is_broken(requirement, of_cells(cells)) & (cells[:2].sum(axis=0) > 0)


def all_labels(table, measure, requirement, rng, method, **options):
    population = table()
    wanted = {"subject_to": requirement, "method": method, **options}
    rule = cutline.tune(*population.draw(rng, 500), measure, **wanted)
    flags, truth = rule.predict(population.scores), population.truth
    cells = [np.count_nonzero(a & b) for a in (flags, ~flags) for b in (truth, ~truth)]
    return is_broken(requirement.replace("_micro", ""), of_cells(cells))


CORRELATED = partial(populations.tags, 5, 0.15, 2.5, 0.5)
MICRO_FLOOR = "recall_micro", "precision_micro>=0.8"
FLOOR = "recall", "precision>=0.8"
CATCH = "precision", "recall>=0.8"
OPTIONS = {
    "lognormal weights": partial(sampled, intervals.random_weights, *FLOOR),
    "top scores oversampled": partial(sampled, intervals.top_heavy, *CATCH),
    "`prevalence`": partial(sampled, intervals.rebalanced, "recall", "precision>=0.5"),
    "100 clusters": partial(sampled, intervals.clustered(100, 0.5, 0.5, False), *CATCH),
    "60 clusters of one label": partial(sampled, intervals.clustered(60, 1, 0.5, True), *CATCH),
    "`triage`": partial(compound, "triage", "review_rate", ["precision>=0.85", "npv>=0.98"]),
    "`triage`, rates": partial(compound, "triage", "review_rate", ["fpr<=0.02", "recall>=0.9"]),
    "`combine`, any": partial(compound, "any", "recall", ["fpr<=0.05"]),
    "`combine`, any, precision": partial(compound, "any", "recall", ["precision>=0.7"]),
    "`combine`, all": partial(compound, "all", "fpr", ["recall>=0.8"]),
    "`joint`, 4 groups": partial(compound, "joint", "precision", ["recall>=0.8"]),
    "`per_row` costs": partial(compound, "per_row", several.PRICE, ["precision>=0.8"]),
    "micro, one threshold": partial(all_labels, CORRELATED, *MICRO_FLOOR),
    "micro, one for each label": partial(all_labels, CORRELATED, *MICRO_FLOOR, per_label=True),
    "micro, under a sum of averages": partial(
        all_labels, CORRELATED, "f1_macro+f1_micro", "recall_micro>=0.85"
    ),
    "each of 8 labels": partial(each_label, "recall_macro", "precision>=0.8"),
    "each of 30 like groups": partial(each_group, 30, 0, *FLOOR),
    "each of 4 groups, a little apart": partial(each_group, 4, 0.15, *CATCH),
    "each of 10 groups, far apart": partial(each_group, 10, 1, *CATCH),
}


def option_cell(name):
    cells = []
    for method in METHODS:
        broken = []
        for seed in range(RUNS):
            with suppress(cutline.InfeasibleError):
                broken.append(np.mean(OPTIONS[name](np.random.default_rng(seed), method)))
        cells.append(f"{np.sum(broken) / RUNS:.0%}")
    return name, *cells, f"{1 - len(broken) / RUNS:.0%}"


def options():
    header = ["Broken, with", "`exact`", "default", "no rule"]
    print_table(header, in_parallel(option_cell, list(OPTIONS)))


def budget_cell(case):
    """Lognormal scores, whose groups differ in their means or their spreads."""
    count, rows, offset, widths = case
    cells = []
    for method in METHODS:
        rates = []
        for seed in range(RUNS):
            rng = np.random.default_rng(seed)
            means, spreads = rng.normal(0, offset, count), rng.lognormal(0, widths, count)
            by = np.arange(count * rows) % count
            scores = rng.lognormal(means[by], spreads[by])
            rule = cutline.budget(scores, "flag_rate<=1%", by=by, method=method)
            rates.append(ndtr((means - np.log(list(rule.threshold.values()))) / spreads))
        cells += [f"{np.mean(rates):.2%}", f"{np.mean(np.greater(rates, 0.01)):.0%}"]
    return f"{count} of {rows:,} rows, offset {offset}, spreads {widths}", *cells


def budgets():
    cases = [(400, 50, 0, 0), (100, 50, 1, 0), (100, 50, 0.3, 0.15), (5, 1000, 1, 0.3)]
    header = ["`flag_rate<=1%` by group", "`exact`: flagged", "broken", "default", "broken"]
    print_table(header, in_parallel(budget_cell, [*cases, (1, 2000, 0, 0)]))


PARTS = {part.__name__: part for part in (floors, options, joint, budgets, plans, clusters)}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
