"""Seeded calls of the library, on every kind of task, in memory and lazy."""

import json

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.naive_bayes import GaussianNB

import cutline
from tests.samples import gaussian, tagged, three_classes

ROWS = 600
Y, S = gaussian(ROWS, 0.25)
NEW_Y, NEW_S = gaussian(ROWS, 0.25, seed=1)
TAGS, TAG_SCORES = tagged(ROWS, 4)
CLASS, CLASS_SCORES = three_classes(ROWS)
ORDER = np.arange(ROWS)
TABLE = pl.DataFrame(
    {
        "y": Y.astype(int),
        "s": S,
        "rough": S.round(1),
        "w": 1.0 + ORDER % 4,
        "site": np.where(ORDER < 6, "rare", np.where(ORDER % 3, "a", "b")),
        "patient": ORDER // 6,
        "day": ORDER * 7 % ROWS,
    }
)
LONG = pl.DataFrame(
    {"id": ORDER.repeat(4), "tag": list("abcd") * ROWS, "y": TAGS.ravel(), "s": TAG_SCORES.ravel()}
)
BY_ID = {"row_id": "id", "label_name": "tag"}
FEATURES = np.log(np.c_[S, TAG_SCORES, CLASS_SCORES]) + np.sin(ORDER)[:, None]


def product(tpr, tnr, p):
    return tpr * tnr


def on_table(function, *arguments, lazy=False, **options):
    return lambda: function("y", "s", *arguments, data=TABLE.lazy() if lazy else TABLE, **options)


def on_long(function, *arguments, lazy=False, **options):
    data = LONG.lazy() if lazy else LONG
    return lambda: function("y", "s", *arguments, data=data, **BY_ID, **options)


def on_tags(function, *arguments, **options):
    return lambda: function(TAGS, TAG_SCORES, *arguments, **options)


def on_classes(function, *arguments, **options):
    return lambda: function(CLASS, CLASS_SCORES, *arguments, **options)


def validate(*arguments, **options):
    return cutline.validate(*arguments, n_resamples=40, **options)


def compare(truth, scores, *arguments, **options):
    rounded = "rough" if isinstance(scores, str) else scores.round(1)
    return cutline.compare(
        truth, {"a": scores, "b": rounded}, *arguments, n_resamples=40, **options
    )


tune = cutline.tune
evaluate = cutline.evaluate
COSTS = cutline.cost_matrix([[0, 1, 1], [3, 0, 1], [9, 9, 0]], rows="true")

RULES = {
    "threshold": on_table(tune),
    "groups": on_table(tune, by="site"),
    "bands": lambda: cutline.Bands({"block": 0.9, "review": tune(Y, S)}, otherwise="allow"),
    "labels": on_tags(tune, "f1_macro"),
    "rows": on_tags(tune, "f1_samples", per_row=True),
    "classes": on_classes(tune, "f1_macro"),
}
MORE_RULES = {
    "smooth": on_table(tune, "gmean", method="smooth", sample_weight="w"),
    "prior": on_table(tune, "youden", method="prior"),
    "guarantee": on_table(tune, "recall", subject_to="precision>=0.7", guarantee=0.9),
    "prevalence": on_table(tune, "mcc", prevalence=0.05, pos_label=0, direction="lower"),
    "cost": on_table(tune, cutline.cost(fp=1, fn="w")),
    "own measure": on_table(tune, cutline.measure(product)),
    "averaged": on_table(tune, "f1_macro"),
    "smooth groups": on_table(tune, by="site", method="smooth", subject_to="flagged<=60"),
    "lazy": on_table(tune, lazy=True, sample_weight="w"),
    "lazy groups": on_table(tune, lazy=True, by="site"),
    "smooth labels": on_tags(tune, "f1_macro", method="smooth", subject_to="precision>=0.7"),
    "micro": on_tags(tune, "f1_micro", subject_to="precision_micro>=0.7"),
    "joint": on_tags(tune, "f1_micro", per_label=True),
    "shared": on_tags(tune, "f1_macro", per_label=False, subject_to="precision>=0.6"),
    "samples": on_tags(tune, "f1_samples", min_labels=1, max_labels=2),
    "sparse": lambda: tune(TAGS, sparse.csr_array(TAG_SCORES * (TAG_SCORES > 0.1)), "f1_macro"),
    "long": on_long(tune, "f1_macro"),
    "lazy long": on_long(tune, "f1_micro", lazy=True),
    "smooth classes": on_classes(tune, "gmean", method="smooth"),
    "cost matrix": on_classes(tune, COSTS),
}
RESULTS = {
    "validation": on_table(validate),
    "evaluation": lambda: evaluate(NEW_Y, NEW_S, tune(Y, S), subject_to="recall>=0.9"),
    "comparison": on_table(compare, thresholds={"a": 0.5, "b": 0.2}),
    "curve": lambda: cutline.curve(Y, S.round(1), prevalence=0.1),
    "calibration": lambda: cutline.calibrate(Y, S),
}
MORE_RESULTS = {
    "validate clusters": on_table(validate, groups="patient", sample_weight="w"),
    "validate folds": on_table(validate, cv=3),
    "validate time": on_table(validate, time="day"),
    "validate groups": on_table(validate, by="site"),
    "validate lazy": on_table(validate, lazy=True, groups="patient"),
    "validate lazy groups": on_table(validate, lazy=True, by="site"),
    "validate labels": on_tags(validate, "f1_samples"),
    "validate lazy long": on_long(validate, "f1_macro", lazy=True),
    "validate classes": on_classes(validate, COSTS),
    "evaluate clusters": on_table(evaluate, 0.4, groups="patient", prevalence=0.1),
    "evaluate costs": on_table(evaluate, 0.4, measure=cutline.cost(fp=1, fn="w")),
    "evaluate by": on_table(evaluate, 0.4, by="site", subject_to="recall>=0.6"),
    "evaluate groups": lambda: on_table(evaluate, RULES["groups"]())(),
    "evaluate lazy groups": lambda: on_table(evaluate, RULES["groups"](), lazy=True)(),
    "evaluate predictions": lambda: evaluate(Y, S > 0.5),
    "evaluate labels": on_tags(evaluate, 0.4, subject_to="precision>=0.6"),
    "evaluate lazy long": on_long(evaluate, 0.4, lazy=True),
    "evaluate classes": on_classes(evaluate),
    "compare groups": on_table(compare, by="site"),
    "compare labels": on_tags(compare, "f1_macro", thresholds={"a": 0.5, "b": 0.3}),
    "compare classes": on_classes(compare, "balanced_accuracy"),
}
ESTIMATORS = {
    "binary": (cutline.PluginClassifier(), np.where(Y, "yes", "no")),
    "cost": (
        cutline.PluginClassifier(
            GaussianNB(),
            measure=cutline.cost(fp=1, fn=4),
            cv=cutline.Holdout(0.5),
            refit=False,
        ),
        Y,
    ),
    "own": (cutline.PluginClassifier(measure=cutline.measure(product)), Y),
    "labels": (cutline.PluginClassifier(measure="f1_macro"), TAGS),
    "classes": (cutline.PluginClassifier(measure=COSTS), CLASS),
}


def values():
    """What each call gives, as JSON."""
    calls = RULES | MORE_RULES | RESULTS | MORE_RESULTS
    made = {name: make() for name, make in calls.items()}
    found = {
        "curve": made.pop("curve").to_frame("f1", "npv").to_dict(as_series=False),
        "calibration": made.pop("calibration").predict([0.01, 0.3, 0.9]).tolist(),
        "decide": cutline.decide(S[:40]).tolist(),
        "decide labels": cutline.decide(TAG_SCORES[:20], "f1_macro").tolist(),
        "decide accuracy": cutline.decide(S[:40], "accuracy").tolist(),
        "decide classes": cutline.decide(CLASS_SCORES[:40], COSTS).tolist(),
        "sql": [made[name].to_sql("s") for name in ("threshold", "groups", "bands")],
        "sql for labels": list(made["labels"].to_sql("s_*", dialect="spark").values()),
    }
    for name, result in made.items():
        found[name] = json.loads(result.to_json())
        found[name].pop("version", None)
    return json.loads(json.dumps(found))
