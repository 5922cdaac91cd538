"""Seeded calls of the library, on every kind of task, in memory and lazy."""

import numpy as np
import polars as pl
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
