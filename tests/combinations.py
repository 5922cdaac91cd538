"""Every family of rules against every option: the one table of what combines.

It drives tests/api/test_dispatch.py, and docs/make_combinations.py writes the docs' table from it.
"""

from functools import cache

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator

import cutline
from tests.samples import gaussian, tagged, three_classes

# Each line is a combination, in which a|b is either, and then what its refusal must say.
REFUSED = """
prior subject_to|guarantee|bands|cascade|budget: fixes the cut in advance
guarantee sample_weight: not with `sample_weight`
guarantee prevalence: not with `prevalence`
guarantee time: not with `time`
guarantee gap: no exact test for fpr_gap
labels guarantee groups: its tests count rows, and not whole groups
binary|multiclass|several|priced|bands|ordered per_label|shared: no labels or categories
masks|cascade|plan|accumulator per_label|shared: no labels or categories
multiclass|several|bands|ordered|detections|masks|cascade|plan per_row: a row's own costs
binary per_row: unless a cost differs by row
binary|multiclass|several|priced|bands|ordered min_labels|max_labels: a row's several labels
detections|masks|cascade|plan min_labels|max_labels: a row's several labels
accumulator|accumulators prior: would fall inside a bin
multiclass|several|priced|bands|ordered prior: one probability a decision
detections|masks|cascade|plan prior: one probability a decision
ordered subject_to|guarantee: every row gets some class
multiclass subject_to|guarantee: Classes cannot be held to
events prior: one probability a decision
events per_label|shared: no labels or categories
events per_row: a row's own costs
events min_labels|max_labels: a row's several labels
events sample_weight|frequency|prevalence: events and alarms are counted
events drop_missing|ignore_labels: would become neighbours
events time|cv: times of their own
events by|joint|gap: seldom has events enough
otherwise prior: one probability a decision
otherwise per_row: a row's own costs
otherwise min_labels|max_labels: a row's several labels
otherwise prevalence: only rows of two classes
otherwise pos_label: no one class is the positive one
otherwise joint: takes a threshold on one score
otherwise gap: moves one threshold in each group
multiclass|ordered|labels|detections|masks|cascade|accumulators prevalence: only rows of two classes
multiclass|ordered|cascade pos_label: no one class is the positive one
dense|sparse pos_label: a label is either there or not
labels by|joint: labels are the keys already
detections|masks by|joint: which carry no group
multiclass|ordered|several|priced|bands|cascade joint: takes a threshold on one score
multiclass|ordered|several|priced|bands gap: moves one threshold in each group
cascade|labels|detections|masks gap: moves one threshold in each group
detections|masks sample_weight|frequency: each unit is one independent draw
detections|masks drop_missing: a missing score marks a thing that was missed
detections|masks|cascade time: drift is followed through
cascade ignore_labels: stages have no labels
accumulator|accumulators sample_weight|frequency|by|joint|gap|groups|time|cv: and not the rows
accumulator|accumulators drop_missing|ignore_labels|per_row|min_labels|max_labels: and not the rows
accumulator|accumulators pos_label: its classes were settled
plan sample_weight|frequency|by|joint|gap|groups|time|cv: drew its rows from the whole pool
plan prevalence|ignore_labels: drew its rows from the whole pool
plan pos_label: is for flagging higher scores
partial prior: one probability a decision
partial per_label|shared: no labels or categories
partial per_row: a row's own costs
partial min_labels|max_labels: a row's several labels
partial sample_weight|frequency|prevalence: weighted by its chance already
partial joint|gap: needs every row's label
partial groups|time|cv: takes rows to be independent
partial drop_missing: a row with no label counts
partial compare: cannot be compared on partial labels
labels|accumulators prior shared|micro|samples: `method="prior"` needs each label tuned alone
labels|accumulators guarantee shared|micro|samples: `guarantee` needs each label tuned alone
labels subject_to|guarantee min_labels: `min_labels` forces flags
macro|micro|sum per_row: `per_row=True` needs a measure such as f1_samples
samples subject_to|guarantee per_row: and no constraints
samples subject_to|guarantee: takes constraints on micro averages
samples per_label: ties a row's labels together
joint prior: cuts each group alone
gap prior: keeps to no gap
sum prior: `method="prior"` needs each label tuned alone
sum guarantee: `guarantee` needs each label tuned alone
macro|micro|sum subject_to|guarantee max_labels: No label can be served
compare accumulator|accumulators: cannot be paired row by row
lazy joint: needs the rows in memory
lazy gap: needs the rows in memory
lazy sum exact: joins the labels needs the rows in memory
lazy compare: Comparing systems needs the rows in memory
lazy time: `time` needs the rows in memory
lazy cv: `cv` needs the rows in memory
lazy by groups: `by` together with `groups` needs the rows in memory
lazy labels sample_weight|frequency|groups|by|drop_missing|ignore_labels: A long table with
lazy labels samples|min_labels|max_labels: each row's labels together needs the rows in memory
lazy macro shared exact: joins the labels needs the rows in memory
lazy micro per_label|subject_to|guarantee exact: joins the labels needs the rows in memory
"""
# Where an option, the first word, rightly changes nothing: it names the default, a per-row rule
# always calibrates, a requirement that binds pins the cut, a margin is as wide as this
# guarantee's, the other class reaches it unasked, no row is missing or to be ignored,
# a plan always fits a curve, or clusters of two rows leave a margin as it is.
MOOT = """
per_label macro|sum|detections|accumulators
per_row priced
subject_to several|detections|masks|events pos_label
shared micro|samples
smooth per_row|subject_to|guarantee|bands
guarantee smooth
guarantee detections pos_label
smooth plan
drop_missing
ignore_labels
groups tune
shared otherwise
per_label otherwise
"""

ROWS, RNG = 600, np.random.default_rng(0)
SIDE = {
    "w": RNG.integers(1, 9, ROWS) ** 2.0,
    "site": RNG.choice(["a", "b"], ROWS),
    "patient": np.arange(ROWS) // 2,
    "day": RNG.permutation(ROWS),
    "n": RNG.integers(1, 4, ROWS),
}
OPTIONS = {
    "smooth": {"method": "smooth"},
    "prior": {"method": "prior"},
    "subject_to": {"subject_to": "recall>=0.97"},
    "guarantee": {"subject_to": "recall>=0.97", "guarantee": 0.8},
    "sample_weight": {"sample_weight": "w"},
    "frequency": {"frequency": "n"},
    "prevalence": {"prevalence": 0.05},
    "by": {"by": "site"},
    "joint": {"by": "site", "joint": True},
    "gap": {"by": "site", "subject_to": "fpr_gap<=0.02"},
    "groups": {"groups": "patient"},
    "time": {"time": "day"},
    "cv": {"cv": 3},
    "pos_label": {"pos_label": 0, "direction": "lower"},
    "drop_missing": {"drop_missing": True},
    "ignore_labels": {"ignore_labels": [-1]},
    "per_label": {"per_label": True},
    "shared": {"per_label": False},
    "per_row": {"per_row": True},
    "min_labels": {"min_labels": 2},
    "max_labels": {"max_labels": 3},
}
NOT_OFFERED = {
    "tune": {"time", "cv"},
    "estimator": {
        "by",
        "joint",
        "gap",
        "time",
        "groups",
        "cv",
        "frequency",
        "drop_missing",
        "ignore_labels",
    },
}
OF_A_BUDGET = {
    "smooth",
    "prior",
    "guarantee",
    "sample_weight",
    "frequency",
    "by",
    "groups",
    "drop_missing",
}
# Requirements that these take in the place of a floor on recall.
OWN_REQUIREMENTS = {
    "bands": "recall>=0.97; precision>=0.8",
    "cascade": "accuracy_loss<=0.05",
    "detections": "precision>=0.8",
    "masks": "recall>=0.9",
    "budget": "flag_rate<=10%",
    "otherwise": "risk<=8%",
    "events": "false_alarms_per_series<=0.02",
}
TASKS = [
    *("binary", "binary lazy", "multiclass", "several", "priced", "bands", "ordered"),
    *("detections", "masks", "cascade", "accumulator", "accumulators", "plan", "budget"),
    *("partial", "otherwise", "events"),
    *("labels sum dense", "labels sum long lazy"),
    *(
        f"labels {average} {form}"
        for average in ("macro", "micro", "samples")
        for form in ("dense", "sparse", "long", "long lazy")
    ),
]


TRUTH, SCORES = gaussian(ROWS, 0.3)
CLASSES, CLASS_SCORES = three_classes(ROWS)
BEYOND_ONE_CUT = {
    "several": (
        TRUTH,
        np.c_[SCORES, RNG.normal(2 * TRUTH)],
        "f1",
        {"combine": "any", "method": "exact"},
    ),
    "priced": (TRUTH, SCORES, cutline.cost(fp=20, fn="w"), {"per_row": True, "method": "exact"}),
    "bands": (TRUTH, SCORES, "review_rate", {"subject_to": "precision>=0.85; npv>=0.99"}),
    "otherwise": (CLASSES, CLASS_SCORES[:, :2] ** [1, 1.5], "accuracy", {"otherwise": 2}),
    "ordered": (np.digitize(RNG.normal(3 * SCORES), [0.5, 2]), SCORES, "quadratic_kappa", {}),
}


def detections(scores):
    scores = np.where(TRUTH & (np.arange(ROWS) % 10 == 0), np.nan, scores)
    category = np.where(SCORES.argsort() % 2, "cat", "dog")
    scores = np.where(category == "cat", scores, scores**4)
    return cutline.Detections(TRUTH, scores, unit=np.arange(ROWS), category=category)


def masks(scores):
    noise = np.random.default_rng(1).normal(0, 0.2, (ROWS, 2, 2))
    return cutline.Masks(TRUTH[:, None, None] & (noise > -0.2), scores[:, None, None] + noise)


def cascade(scores):
    correct = {"small": TRUTH, "large": np.arange(ROWS) % 20 > 0}
    return cutline.Stages(correct, {"small": scores}, {"small": 1, "large": 10})


def accumulator(scores):
    seen = cutline.Accumulator()
    seen.update(TRUTH, scores)
    return seen


def accumulators(scores):
    truth, others = tagged(ROWS, 2, 0.4)
    seen = cutline.Accumulator(labels=3)
    seen.update(np.c_[truth, TRUTH], np.c_[others, scores**3])
    return seen


def partial(scores):
    is_labelled = (scores > 0.5) | (np.arange(ROWS) % 3 > 0)
    return cutline.PartialLabels(np.where(is_labelled, TRUTH, np.nan), scores)


def events(scores):
    """Each patient has two series, so that `groups` says more than the series do."""
    return cutline.Events(TRUTH, scores, series=np.arange(ROWS))


OBJECTS = {
    "events": (events, "f1", {}),
    "partial": (partial, "f1", {}),
    "detections": (detections, "f1_macro", {}),
    "masks": (masks, "f1_samples", {}),
    "cascade": (cascade, "cost", {"subject_to": "accuracy_loss<=0.1"}),
    "accumulator": (accumulator, "f1", {}),
    "accumulators": (accumulators, "f1_macro", {}),
}


def not_offered(function, task):
    """The options that are not in the function's signature."""
    return OPTIONS.keys() - OF_A_BUDGET if task == "budget" else NOT_OFFERED.get(function, set())


def takes(function, task):
    if task == "budget" or (task == "plan" and function != "validate"):
        return function == "tune"
    beyond_a_model = {"lazy", "long", "sparse", "plan", *BEYOND_ONE_CUT, *OBJECTS}
    return function != "estimator" or beyond_a_model.isdisjoint(task.split())


@cache
def problem(task):
    """Truth, two systems' scores, the measure, and the options that say how to read them.

    Data objects take the place of the scores, and then there is no truth.
    """
    tags = task.split()
    if task in OBJECTS:
        make, measure, reading = OBJECTS[task]
        return None, [make(SCORES), make(SCORES.round(1))], measure, reading
    if task == "budget":
        return None, [SCORES], None, {"subject_to": "flag_rate<=20%"}
    if task == "plan":
        plan = cutline.sample(SCORES, 400, "f1", rounds=1)
        return TRUTH, [SCORES], "f1", {"plan": plan.after(TRUTH)}
    if task in BEYOND_ONE_CUT:
        truth, scores, measure, reading = BEYOND_ONE_CUT[task]
        return truth, [scores, scores.round(1)], measure, reading | {"data": pl.DataFrame(SIDE)}
    if "labels" in tags:
        truth, scores = tagged(ROWS, 5, 0.4)
        measure = "f1_macro+f1_micro" if "sum" in tags else f"f1_{tags[1]}"
        scores = scores ** [1, 2, 0.5, 1, 1]
    elif "binary" in tags:
        (truth, scores), measure = gaussian(ROWS, 0.3), "f1"
    else:
        (truth, scores), measure = three_classes(ROWS), "f1_macro"
    systems, side, reading = [scores, scores.round(1)], SIDE, {}
    if "sparse" in tags:
        truth, *systems = map(sparse.csr_array, (truth, *systems))
    if "long" in tags:
        keys = {"id": np.arange(ROWS).repeat(5), "tag": list("vwxyz") * ROWS}
        side = {name: values.repeat(5) for name, values in SIDE.items()} | keys
        reading = {"row_id": "id", "label_name": "tag"}
    frame = pl.DataFrame(side)
    if "long" in tags or "lazy" in tags:
        frame = frame.with_columns(y=truth.ravel(), a=systems[0].ravel(), b=systems[1].ravel())
        truth, systems = "y", ["a", "b"]
    return truth, systems, measure, reading | {"data": frame.lazy() if "lazy" in tags else frame}


class Echo(ClassifierMixin, BaseEstimator):
    """A fitted model whose features are its scores."""

    def fit(self, X, y):
        self.fitted_ = True
        return self

    def predict_proba(self, X):
        return X if X.ndim == 2 else np.column_stack([1 - X, X])


def of_rule(rule):
    return repr([rule.threshold, getattr(rule, "offsets", None), rule.value])


def given(truth, scores):
    return (scores, None) if truth is None else (truth, scores)


def by_tune(truth, systems, measure, options):
    if measure is None:
        return of_rule(cutline.budget(systems[0], options.pop("subject_to"), **options))
    return of_rule(cutline.tune(*given(truth, systems[0]), measure, **options))


def by_validate(truth, systems, measure, options):
    check = cutline.validate(*given(truth, systems[0]), measure, n_resamples=20, **options)
    return of_rule(check.rule), check.estimate


def by_compare(truth, systems, measure, options):
    named = dict(zip("ab", systems, strict=True))
    result = cutline.compare(*given(truth, named), measure, n_resamples=20, **options)
    return of_rule(result.systems["a"].rule), result["a", "b"].tuned


def by_estimator(truth, systems, measure, options):
    weights = SIDE.get(options.pop("sample_weight", None))
    del options["data"]
    options.pop("direction", None)  # The estimator turns the scores itself.
    model = FrozenEstimator(Echo().fit(None, None))
    model = cutline.PluginClassifier(model, measure=measure, **options)
    return of_rule(model.fit(systems[0], truth, sample_weight=weights).rule_)


FUNCTIONS = {f.__name__[3:]: f for f in (by_tune, by_validate, by_compare, by_estimator)}


@cache
def outcome(function, task, *names):
    truth, systems, measure, options = problem(task)
    # Pooling makes many options moot, so the default method is tried as an option like the rest.
    options = {"method": "exact"} | options
    for name in names:
        options = options | OPTIONS[name]
        if task in OWN_REQUIREMENTS and name in ("subject_to", "guarantee"):
            options["subject_to"] = OWN_REQUIREMENTS[task]
    if "data" not in options:
        options = {
            key: SIDE.get(own, own) if isinstance(own, str) else own for key, own in options.items()
        }
    try:
        return FUNCTIONS[function](truth, systems, measure, dict(options))
    except (cutline.InputError, cutline.InfeasibleError) as error:
        return error


def lines_for(table, tags):
    """The first word and the reason of each line that applies."""
    for line in table.strip().splitlines():
        combination, _, reason = line.partition(": ")
        words = [word.split("|") for word in combination.split()]
        if all(map(tags.intersection, words)):
            yield words[0][0], reason
