"""Every option with every other, on every task and kind of input, in every function that tunes.

Each combination is refused for the reason that the table gives, or else both options count.
"""

from functools import cache
from itertools import combinations, product

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator

import cutline
from tests.samples import gaussian, tagged, three_classes

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")

# Each line is a combination, in which a|b is either, and then what its refusal must say.
REFUSED = """
prior subject_to|guarantee|bands: fixes the cut in advance
guarantee sample_weight: not with `sample_weight`
guarantee prevalence: not with `prevalence`
labels guarantee groups: cannot be tuned for on
guarantee time: not with `time`
binary|multiclass per_label|shared: `per_label` does not apply
binary|multiclass per_row: `per_row` does not apply
binary|multiclass min_labels: `min_labels` does not apply
binary|multiclass max_labels: `max_labels` does not apply
multiclass prior: `method="prior"` does not apply
multiclass subject_to: `subject_to` does not apply
multiclass guarantee: `guarantee` does not apply
multiclass|labels prevalence: `prevalence` does not apply
multiclass|labels by: `by` does not apply
multiclass|dense|sparse pos_label: `pos_label` does not apply
labels prior shared|micro|samples: `method="prior"` needs each label tuned alone
labels guarantee shared|micro|samples: `guarantee` needs each label tuned alone
labels subject_to|guarantee min_labels: `min_labels` forces flags
macro|micro per_row: `per_row=True` needs a measure such as f1_samples
samples subject_to|guarantee per_row: and no constraints
samples subject_to|guarantee: takes constraints on micro averages
samples per_label: ties a row's labels together
several|priced|ordered prior: `method="prior"` does not apply
several|priced|bands|ordered by|joint: does not apply
several|priced|bands|ordered per_label|shared: `per_label` does not apply
several|bands|ordered per_row: `per_row` does not apply
several|priced|bands|ordered min_labels: `min_labels` does not apply
several|priced|bands|ordered max_labels: `max_labels` does not apply
ordered subject_to: `subject_to` does not apply
ordered guarantee: `guarantee` does not apply
ordered prevalence: `prevalence` does not apply
ordered pos_label: `pos_label` does not apply
multiclass|labels joint: does not apply
joint prior: cuts each group alone
joint lazy: needs the rows in memory
sum prior: `method="prior"` needs each label tuned alone
sum guarantee: `guarantee` needs each label tuned alone
sum per_row: `per_row=True` needs a measure such as f1_samples
lazy sum exact: joins the labels needs the rows in memory
lazy compare: Comparing systems needs the rows in memory
lazy time: `time` needs the rows in memory
lazy cv: `cv` needs the rows in memory
lazy by groups: `by` together with `groups` needs the rows in memory
lazy labels sample_weight: A long table with `sample_weight` needs the rows in memory
lazy labels frequency: A long table with `frequency` needs the rows in memory
lazy labels groups: A long table with `groups` needs the rows in memory
lazy labels samples|min_labels|max_labels: each row's labels together needs the rows in memory
lazy macro shared exact: joins the labels needs the rows in memory
lazy micro per_label|subject_to|guarantee exact: joins the labels needs the rows in memory
"""
# Where an option, the first word, rightly changes nothing: it names the default, a per-row rule
# always calibrates, a requirement that binds pins the cut, three labels a row cannot reach
# this recall at all, a margin is as wide as this guarantee's,
# and the other class reaches it unasked.
MOOT = """
per_label macro|sum
per_row priced
subject_to several pos_label
shared micro|samples
smooth per_row|subject_to|guarantee|bands
guarantee max_labels|smooth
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
    "groups": {"groups": "patient"},
    "time": {"time": "day"},
    "cv": {"cv": 3},
    "pos_label": {"pos_label": 0, "direction": "lower"},
    "per_label": {"per_label": True},
    "shared": {"per_label": False},
    "per_row": {"per_row": True},
    "min_labels": {"min_labels": 2},
    "max_labels": {"max_labels": 3},
}
NOT_OFFERED = {
    "tune": {"groups", "time", "cv"},
    "estimator": {"by", "joint", "time", "groups", "cv", "frequency"},
}
TASKS = [
    *("binary", "binary lazy", "multiclass", "several", "priced", "bands", "ordered"),
    *("labels sum dense", "labels sum long lazy"),
    *(
        f"labels {average} {form}"
        for average in ("macro", "micro", "samples")
        for form in ("dense", "sparse", "long", "long lazy")
    ),
]


TRUTH, SCORES = gaussian(ROWS, 0.3)
BEYOND_ONE_CUT = {
    "several": (
        TRUTH,
        np.c_[SCORES, RNG.normal(2 * TRUTH)],
        "f1",
        {"combine": "any", "method": "exact"},
    ),
    "priced": (TRUTH, SCORES, cutline.cost(fp=20, fn="w"), {"per_row": True, "method": "exact"}),
    "bands": (TRUTH, SCORES, "review_rate", {"subject_to": "precision>=0.9; npv>=0.99"}),
    "ordered": (np.digitize(RNG.normal(3 * SCORES), [0.5, 2]), SCORES, "quadratic_kappa", {}),
}


@cache
def problem(task):
    """Truth, two systems' scores, the measure, and the options that say how to read them."""
    tags = task.split()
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
    return repr([getattr(rule, "threshold", None), getattr(rule, "offsets", None), rule.value])


def by_tune(truth, systems, measure, options):
    return of_rule(cutline.tune(truth, systems[0], measure, **options))


def by_validate(truth, systems, measure, options):
    check = cutline.validate(truth, systems[0], measure, n_resamples=20, **options)
    return of_rule(check.rule), check.estimate


def by_compare(truth, systems, measure, options):
    named = dict(zip("ab", systems, strict=True))
    result = cutline.compare(truth, named, measure, n_resamples=20, **options)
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
        if task == "bands" and "subject_to" in OPTIONS[name]:
            options["subject_to"] += "; precision>=0.8"
    try:
        return FUNCTIONS[function](truth, systems, measure, dict(options))
    except cutline.InputError as error:
        return error


def lines_for(table, tags):
    """The first word and the reason of each line that applies."""
    for line in table.strip().splitlines():
        combination, _, reason = line.partition(": ")
        words = [word.split("|") for word in combination.split()]
        if all(map(tags.intersection, words)):
            yield words[0][0], reason


def pairs_for(function, task):
    names = [name for name in OPTIONS if name not in NOT_OFFERED.get(function, ())]
    pairs = [(a, b) for a, b in combinations(names, 2) if not OPTIONS[a].keys() & OPTIONS[b].keys()]
    if function == "validate":
        # Any other pair shapes only the tuning, which tune's pairs have tried.
        pairs = [pair for pair in pairs if NOT_OFFERED["tune"].intersection(pair)]
    if function == "compare":
        pairs = []  # It tunes forty times over, through code that validate's pairs have tried.
    return [(), *((name,) for name in names), *pairs]


def cases():
    for function, task in product(FUNCTIONS, TASKS):
        if function != "estimator" or not {"lazy", "long", "sparse", *BEYOND_ONE_CUT} & set(
            task.split()
        ):
            resamples = function in ("validate", "compare")
            yield pytest.param(function, task, marks=[pytest.mark.slow] * resamples)


@pytest.mark.parametrize(("function", "task"), list(cases()))
def test_each_pair_works_or_is_refused(function, task):
    wrong = []
    for names in pairs_for(function, task):
        tags = {function, *task.split(), *names} | ({"exact"} if "smooth" not in names else set())
        result = outcome(function, task, *names)
        reasons = [reason for _, reason in lines_for(REFUSED, tags)]
        if reasons or isinstance(result, cutline.InputError):
            if not any(reason in str(result) for reason in reasons):
                wrong.append((names, result))
        else:
            for name in names:
                rest = [other for other in names if other != name]
                without = outcome(function, task, *rest, *["subject_to"] * (name == "guarantee"))
                if without == result and name not in dict(lines_for(MOOT, tags)):
                    wrong.append((names, f"{name} is ignored"))
    assert not wrong
