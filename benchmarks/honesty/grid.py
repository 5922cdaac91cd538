"""Populations, sample sizes and options, crossed. A feature that states a chance adds its rows."""

from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from benchmarks.honesty import intervals as i
from benchmarks.honesty import keys, papers, plans, serving
from benchmarks.honesty import populations as p
from benchmarks.honesty import rates as r
from benchmarks.honesty import several as s
from benchmarks.honesty import watching as w
from benchmarks.timing import find_data_folder


class Cell(NamedTuple):
    """``run`` takes a generator. ``limit`` is the most that a rate may be; intervals have none."""

    function: str
    setting: str
    population: str
    run: object
    limit: float | None = None

    @property
    def name(self):
        return f"{self.function}, {self.setting}: {self.population}"


def binary_populations():
    """Each one's name, how to make it, and the number of rows drawn."""
    yield "Gaussian 2, 10%, 300 rows", partial(p.gaussian, 2, 0.1), 300
    yield "Gaussian 2, 30%, 500 rows", partial(p.gaussian, 2, 0.3), 500
    yield "Gaussian 3, 2%, 1,000 rows", partial(p.gaussian, 3, 0.02), 1000
    yield "Gaussian 1, 20%, 3,000 rows", partial(p.gaussian, 1, 0.2), 3000
    if find_data_folder():
        yield "onto, 2,000 rows", partial(p.real, "pools/onto"), 2000
        yield "satimage, 600 rows", partial(p.real, "scores/satimage-forest"), 600


DESIGNS = {
    "plain": i.independent,
    "prevalence": i.rebalanced,
    "top scores oversampled": i.top_heavy,
    "case-control weights": i.case_control,
    "lognormal weights": i.random_weights,
    "100 mixed clusters": i.clustered(100, 0.5, 0.5, one_label=False),
    "by 4 groups": i.segmented,
}
TUNINGS = {
    "exact": {"method": "exact"},
    "recall floor": {"measure": "precision", "subject_to": "recall>=0.9"},
    "precision floor": {"measure": "recall", "subject_to": "precision>=0.7"},
    "guarantee": {"measure": "specificity", "subject_to": "recall>=0.7", "guarantee": 0.9},
    "cv": {"cv": 5},
    "cv, recall floor": {"cv": 5, "measure": "precision", "subject_to": "recall>=0.9"},
}
FLOOR = TUNINGS["recall floor"]
CLUSTERS = {
    "40 uneven clusters of one label": i.clustered(40, 1, 0.81, one_label=True),
    "10 clusters of one label": i.clustered(10, 0, 0.81, one_label=True),
    "15 mixed clusters": i.clustered(15, 0.5, 0.3, one_label=False),
}
UNEVEN_GROUPS = {
    "by 30 uneven groups, alike": i.uneven_segments(30, 0),
    "by 30 uneven groups, apart": i.uneven_segments(30, 1),
}
DRIFTS = {
    "time, no drift": i.drifting(0),
    "time, drift of 0.3": i.drifting(0.3),
    "time, drift of 1": i.drifting(1),
    "time, a random walk": i.drifting(0.7, walk=True),
    "time, positives double": i.more_positives,
    "time, positives fade": i.fading,
}


def on(function, *first, make, rows, **options):
    """A cell's run. Its population is made, once, in the process that runs it."""
    return lambda rng: function(*first, make(), rows, rng, **options)


def binary_cells():
    for population, make, rows in binary_populations():
        run = partial(on, make=make, rows=rows)
        for setting, design in DESIGNS.items():
            yield Cell("evaluate", setting, population, run(i.evaluated, design))
            yield Cell("validate", setting, population, run(i.validated, design))
        for setting, options in TUNINGS.items():
            yield Cell("validate", setting, population, run(i.validated, i.independent, **options))
        yield Cell(
            "validate", "by, recall floor", population, run(i.validated, i.segmented, **FLOOR)
        )
        for name, floor in (("precision", 0.6), ("recall", 0.7)):
            yield Cell("guarantee", name, population, run(r.guaranteed, name, floor), 0.1)
    # A floor of 0.9 takes 17 positives, which is about what each of the four groups has here.
    run = partial(on, make=partial(p.gaussian, 2, 0.1), rows=640)
    population = "Gaussian 2, 10%, 640 rows"
    yield Cell("validate", "by, recall floor", population, run(i.validated, i.segmented, **FLOOR))


def dependent_cells():
    population = "Gaussian 2, 30%, 1,200 rows"
    run = partial(on, make=partial(p.gaussian, 2, 0.3), rows=1200)
    for setting, design in CLUSTERS.items():
        yield Cell("evaluate", setting, population, run(i.evaluated, design))
    for setting, design in (CLUSTERS | DRIFTS | UNEVEN_GROUPS).items():
        yield Cell("validate", setting, population, run(i.validated, design))
    run = partial(on, make=partial(p.gaussian, 2, 0.05), rows=1000)
    for function in ("evaluate", "validate"):
        for spread in (0.3, 1, 2):
            costs = run(i.with_costs, spread, function == "validate")
            yield Cell(function, f"costs of spread {spread}", "Gaussian 2, 5%, 1,000 rows", costs)


def column_cells():
    of_labels = "f1_macro", "f1_micro", "precision_micro", "recall_macro", "f1_samples"
    of_classes = "f1_macro", "balanced_accuracy", "f1_micro"
    tables = {
        "5 labels at 20%, Gaussian 2, 500 rows": (partial(p.tags, 5, 0.2, 2, 0.5), 500, of_labels),
        "5 labels at 10%, Gaussian 5.5, 200 rows": (partial(p.tags, 5, 0.1, 5.5), 200, of_labels),
        "20 labels at 1%, Gaussian 3, 500 rows": (partial(p.tags, 20, 0.01, 3), 500, of_labels),
        "20 labels at 4%, Gaussian 3, 500 rows": (partial(p.tags, 20, 0.04, 3), 500, of_labels),
        "3 classes, 600 rows": (partial(p.classes, (0.5, 0.3, 0.2), 1.5), 600, of_classes),
        "5 classes, two at 1%, 500 rows": (
            partial(p.classes, (0.8, 0.15, 0.03, 0.01, 0.01), 2.5),
            500,
            of_classes,
        ),
    }
    if find_data_folder():
        tables["enron, 1,000 rows"] = partial(p.real_tags, "enron"), 1000, of_labels
        tables["emotions, 400 rows"] = partial(p.real_tags, "emotions"), 400, of_labels
    for population, (make, rows, measures) in tables.items():
        for function in ("evaluate", "validate"):
            run = on(i.on_columns, measures, function == "validate", make=make, rows=rows)
            yield Cell(function, "labels or classes", population, run)
    for function in ("evaluate", "validate"):
        make = partial(p.classes, (0.8, 0.15, 0.05), 2)
        run = on(i.with_cost_matrix, function == "validate", make=make, rows=400)
        yield Cell(function, "cost matrix", "3 classes, 400 rows", run)


def rate_cells():
    population = "Gaussian 2, 20%, 800 rows"
    run = partial(on, make=partial(p.gaussian, 2, 0.2), rows=800)
    for setting, design in (DESIGNS | CLUSTERS | {"time": i.drifting(0)}).items():
        if design is not i.top_heavy:
            yield Cell("compare", setting, population, run(r.compared, design), 0.08)
    for setting, options in (TUNINGS | {"correlated": {"correlation": 0.9}}).items():
        yield Cell("compare", setting, population, run(r.compared, i.independent, **options), 0.08)
    yield Cell(
        "compare", "by, recall floor", population, run(r.compared, i.segmented, **FLOOR), 0.08
    )
    yield Cell("compare", "power", population, run(r.compared, i.independent, noise=1.5), 1)
    for setting, measure, options in (
        ("macro", "f1_macro", {}),
        ("macro, recall floor", "precision_macro", {"subject_to": "recall>=0.9"}),
        ("micro, recall floor", "precision_micro", {"subject_to": "recall_micro>=0.9"}),
    ):
        on_tags = partial(r.compared_on_tags, measure, 500, **options)
        yield Cell("compare", setting, "5 labels, 500 rows", on_tags, 0.08)
    yield Cell("compare", "macro", "3 classes, 500 rows", partial(r.compared_on_classes, 500), 0.08)
    frequent = run(r.guaranteed, "precision", 0.6, frequency=True)
    yield Cell("guarantee", "frequency", population, frequent, 0.1)
    for setting in ("plain", "prevalence", "lognormal weights", "100 mixed clusters"):
        for margin in (1e-9, -1e-9):
            gate = run(r.gated, DESIGNS[setting], "precision", margin)
            yield Cell("verdict", f"{setting}, margin {margin:+g}", population, gate, 0.05)
    gate = run(r.gated, i.independent, "precision", 1e-9, guarantee=0.9)
    yield Cell("verdict", "guarantee 0.9", population, gate, 0.1)
    for setting in ("plain", "prevalence", "case-control weights", "100 mixed clusters"):
        yield Cell("findings", setting, population, run(r.alarmed, DESIGNS[setting]), 0.05)
    yield Cell("findings", "time", population, run(r.alarmed, i.drifting(0)), 0.05)


def plan_cells():
    population = "Gaussian 3, 3%, 200 labels of 20,000"
    run = partial(on, make=partial(p.gaussian, 3, 0.03), rows=20_000)
    yield Cell("validate", "plan", population, run(plans.validated))
    yield Cell("validate", "plan, a fifth hidden", population, run(plans.validated, hidden=0.2))
    other_options = run(plans.validated, measure="gmean", rounds=1, method="exact")
    yield Cell("validate", "plan, one round, exact", population, other_options)
    yield Cell("evaluate", "plan", population, run(plans.evaluated))
    for setting, floor in (
        ("plan, precision", run(plans.guaranteed, "precision", 0.8)),
        (
            "plan, recall, a fifth hidden",
            run(plans.guaranteed, "recall", 0.75, hidden=0.2, rounds=2),
        ),
    ):
        yield Cell("guarantee", setting, population, floor, 0.1)
    run = partial(on, make=partial(p.gaussian, 1.5, 0.4), rows=50_000)
    population = "Gaussian 1.5, 40%, 200 labels of 50,000"
    yield Cell("validate", "plan", population, run(plans.validated))
    one_round = run(plans.guaranteed, "precision", 0.7, rounds=1)
    yield Cell("guarantee", "plan, one round", population, one_round, 0.1)


def several_cells():
    population = "15%, 600 rows"
    for name, kind in s.KINDS.items():
        designs = ["weights", "clusters"] + ["prevalence"] * (kind.truth == "y")
        for design in ("plain", *designs):
            run = partial(s.evaluated, name, design, 600)
            yield Cell("evaluate", name, f"{population}, {design}", run)
        # "all" shares its code with "any", and every kind shares that for splits.
        others = [] if name == "all" else designs + ["cv", "time"] * (name in ("joint", "triage"))
        for design in ("exact", "smooth", *others):
            run = partial(s.validated, kind, design, 600)
            yield Cell("validate", name, f"{population}, {design}", run)
        if name != "all":
            yield Cell("compare", name, population, partial(s.compared, kind, 600), 0.08)
    for name, measure, wanted in (
        ("any", "recall", {"fpr": -0.05}),
        ("any", "recall", {"precision": 0.7}),
        ("any", "fpr", {"recall": 0.8}),
        ("all", "recall", {"fpr": -0.05}),
        ("joint", "recall", {"flag_rate": -0.1}),
        ("joint", "precision", {"recall": 0.8}),
        ("per_row", s.PRICE, {"flag_rate": -0.1}),
        ("per_row", s.PRICE, {"precision": 0.7}),
        ("triage", "review_rate", {"precision": 0.8, "npv": 0.97}),
        ("triage", "review_rate", {"fpr": -0.02, "recall": 0.9}),
    ):
        for method in ("exact", "smooth"):
            run = partial(s.guaranteed, s.KINDS[name], measure, wanted, 1500, method=method)
            yield Cell(
                "guarantee", name, f"15%, 1,500 rows, {', '.join(wanted)}, {method}", run, 0.1
            )
    both = "f1_macro+f1_micro"
    make = partial(p.tags, 10, 0.05, 2.5)
    for method in ("exact", "smooth"):
        run = on(
            i.on_columns, (both, "f1_macro", "f1_micro"), True, make=make, rows=500, method=method
        )
        yield Cell("validate", "macro plus micro", f"10 labels at 5%, 500 rows, {method}", run)
    on_tags = partial(r.compared_on_tags, both, 500)
    yield Cell("compare", "macro plus micro", "5 labels, 500 rows", on_tags, 0.08)


def watching_cells():
    population = "Gaussian 2.5, 10%, 3,000 rows"
    run = partial(on, make=partial(p.gaussian, 2.5, 0.1), rows=3000)
    tunings = "plain", "weights", "prevalence", "plan", *w.GROUPINGS
    for setting in (*tunings, "200 new rows", "calibration", "label shift", *w.REVIEWS):
        yield Cell("monitor", setting, population, run(w.estimated, setting))
    for setting in (*tunings, "budget", "flags reviewed", "a sample reviewed"):
        yield Cell(
            "monitor", f"no change, {setting}", population, run(w.alarmed, setting, 50_000, 0), 0.05
        )
    for rows, periods in ((50, 0), (1_000_000, 0), (6000, 300), (100_000, 50)):
        quiet = run(w.alarmed, "plain", rows, periods)
        yield Cell("monitor", "no change, plain", f"{rows:,} rows, {periods} periods", quiet, 0.05)
    for gap in ("flag_rate_gap", "fpr_gap"):
        yield Cell("monitor", "a gap that holds", f"{population}, {gap}", run(w.of_gap, gap), 0.05)
    few = on(w.alarmed, "plain", 50_000, 10, make=partial(p.gaussian, 3, 0.03), rows=200)
    yield Cell("monitor", "no change, plain", "tuned on 200 rows", few, 0.05)
    for rows in (45, 2000):
        for levels in (None, 19, 99):
            spent = partial(w.overspent, levels, rows)
            yield Cell("guarantee", "budget", f"{rows:,} rows, {levels} levels", spent, 0.1)


def paper_cells():
    for population, make, rows in binary_populations():
        run = partial(on, make=make, rows=rows)
        yield Cell("evaluate", "classical", population, run(papers.classical, i.independent))
        for setting in ("plain", "lognormal weights", "100 mixed clusters"):
            others = run(papers.for_reviewers, DESIGNS[setting])
            yield Cell(
                "evaluate", "partial AUC, EER, net benefit", f"{population}, {setting}", others
            )
    run = partial(on, make=partial(p.gaussian, 2, 0.2), rows=800)
    for setting, design in (DESIGNS | CLUSTERS).items():
        if design not in (i.top_heavy, i.segmented):
            yield Cell("compare", "AUCs", f"800 rows, {setting}", run(papers.ranked, design), 0.08)
    few = on(papers.ranked, i.independent, make=partial(p.gaussian, 3, 0.05), rows=200)
    yield Cell("compare", "AUCs", "Gaussian 3, 5%, 200 rows", few, 0.08)
    for labels, share, apart, rows in ((5, 0.2, 2, 500), (5, 0.1, 5.5, 200), (20, 0.01, 3, 100)):
        population = f"{labels} labels at {share:.0%}, Gaussian {apart}, {rows} rows"
        run = on(papers.at_k, make=partial(p.tags, labels, share, apart), rows=rows)
        yield Cell("evaluate", "at k", population, run)


def serving_cells():
    for population, make, rows in list(binary_populations())[::2]:
        run = partial(on, make=make, rows=rows)
        for setting in ("plain", "lognormal weights"):
            for function in ("evaluate", "validate"):
                counted = run(serving.accumulated, DESIGNS[setting], function == "validate")
                yield Cell(function, "accumulated", f"{population}, {setting}", counted)
        floor = run(serving.accumulated, i.independent, True, **FLOOR)
        yield Cell("validate", "accumulated", f"{population}, recall floor", floor)
        for days in (1, 10):
            yield Cell("evaluate", "capped", f"{population} in {days}", run(serving.capped, days))


KINDS_OF_KEY = "groups", "labels", "categories"


def key_cells():
    """A floor of 0.9 on recall takes 17 positives."""
    populations = {
        "4 of 16 positives each": ([0.1] * 4, 160),
        "12 of 8 to 80 positives": (np.geomspace(0.02, 0.2, 12), 400),
        "30 of 14 positives each": ([0.05] * 30, 280),
    }
    floors = {
        "recall floor": {"measure": "precision_macro", "subject_to": "recall>=0.9"},
        "precision floor": {"measure": "recall_macro", "subject_to": "precision>=0.7"},
    }
    for kind, (setting, options), (population, sizes) in product(
        KINDS_OF_KEY, floors.items(), populations.items()
    ):
        run = partial(keys.validated, kind, *sizes, **options)
        yield Cell("validate", f"{kind} near their limit, {setting}", population, run)
    for setting, options in floors.items():
        run = partial(keys.validated, "groups", [0.3] + [0.02] * 6, 120, **options)
        yield Cell(
            "validate", f"groups near their limit, {setting}", "6 of 2 positives, and 1 of 36", run
        )
    run = partial(keys.validated, "labels", [0.05] * 60, 200, **floors["recall floor"])
    yield Cell("validate", "labels far under their limit", "60 of 10 positives each", run)
    if find_data_folder():
        run = partial(keys.on_real_tags, "yeast", 300)
        yield Cell("validate", "real labels near their limit", "yeast, 300 rows", run)
    for kind in keys.RULES_BY_GROUP:
        run = partial(keys.by_group, kind)
        yield Cell("validate", "other rules by group, near their limit", kind, run)
    yield from fresh_key_cells()


def fresh_key_cells():
    """As `fresh_cells`."""
    settings = {
        "guarantee": {"measure": "precision_macro", "subject_to": "recall>=0.85", "guarantee": 0.9},
        "exact": {"measure": "recall_macro", "subject_to": "precision>=0.6", "method": "exact"},
        "two floors": {"measure": "f1_macro", "subject_to": ["recall>=0.6", "precision>=0.3"]},
    }
    for kind, (setting, options) in product(KINDS_OF_KEY, settings.items()):
        run = partial(keys.validated, kind, 0.25 / np.arange(1, 11), 300, **options)
        yield Cell("validate", f"fresh, {kind} near their limit", setting, run)


def fresh_cells():
    """Settings to test on. Never choose a constant by them: if one fails, add it to the others."""
    populations = {
        "heavy tails, 8%, 700 rows": (partial(p.heavy_tailed, 3, 0.08), 700),
        "seven grades, 25%, 400 rows": (partial(p.graded, 7, 0.25), 400),
    }
    if find_data_folder():
        populations["tacred, 2,500 rows"] = partial(p.real, "pools/tacred"), 2500
        populations["pima, 250 rows"] = partial(p.real, "scores/pima-bayes"), 250
    settings = {
        "plain": (i.independent, {}),
        "MCC": (i.independent, {"measure": "mcc"}),
        "specificity floor": (i.independent, {"subject_to": "specificity>=0.95"}),
        "weights": (i.random_weights, {}),
        "70 uneven clusters": (i.clustered(70, 0.8, 0.4, one_label=False), {}),
        "by 8 uneven groups": (i.uneven_segments(8, 0.4), {}),
    }
    for population, (make, rows) in populations.items():
        for setting, (design, options) in settings.items():
            run = on(i.validated, design, make=make, rows=rows, **options)
            yield Cell("validate", f"fresh, {setting}", population, run)
        run = on(r.guaranteed, "recall", 0.6, make=make, rows=rows)
        yield Cell("guarantee", "fresh, recall", population, run, 0.1)
        run = on(r.compared, i.independent, make=make, rows=rows)
        yield Cell("compare", "fresh, plain", population, run, 0.08)


CELLS = {
    cell.name: cell
    for cells in (
        binary_cells,
        dependent_cells,
        column_cells,
        rate_cells,
        plan_cells,
        several_cells,
        watching_cells,
        paper_cells,
        serving_cells,
        key_cells,
        fresh_cells,
    )
    for cell in cells()
}
