"""The paper's real data sets, and Menon et al.'s check of cutting at the prior."""

import time
from functools import cache

import polars as pl
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

import cutline
from experiments.svmperf import fit_svmperf
from experiments.table1 import MEASURES, PLOTTED, of_decisions

SETS = ("car", "nursery", "letter", "hiva")


def find(folder, name):
    return next(
        (path for end in (".csv", ".csv.gz") if (path := folder / (name + end)).exists()), None
    )


@cache
def _read(path):
    table = pl.read_csv(path, infer_schema_length=None)
    return table.drop("target").to_numpy().astype(float), table["target"].to_numpy() == 1


def _split(path, held_out, seed):
    X, truth = _read(path)
    return train_test_split(X, truth, test_size=held_out, stratify=truth, random_state=seed)


def _plug_in(method):
    def fit(X, truth, name):
        options = {"measure": name, "method": method, "cv": cutline.Holdout(0.5), "refit": False}
        return cutline.PluginClassifier(**options).fit(X, truth).predict, True

    return fit


def _at_a_half(X, truth, name):
    # Cutting at the prior fits the default model once, on all rows.
    return cutline.PluginClassifier(measure="am", method="prior").fit(
        X, truth
    ).estimator_.predict, True


def _svmperf(X, truth, name):
    scaler = StandardScaler().fit(X)
    w, bias, converged = fit_svmperf(scaler.transform(X), truth, MEASURES[name])
    return lambda rows: scaler.transform(rows) @ w + bias > 0, converged


METHODS = {
    "plug-in": _plug_in("exact"),
    "smooth": _plug_in("smooth"),
    "SVMperf": _svmperf,
    "cut at 0.5": _at_a_half,
}


def one_split(path, seed):
    """Records of test values and training times, with a third of the rows held out."""
    X, X_test, truth, truth_test = _split(path, 1 / 3, seed)
    records = []
    for name in PLOTTED:
        for method, fit in METHODS.items():
            start = time.process_time()
            predict, converged = fit(X, truth, name)
            where = {"set": path.name.split(".")[0], "measure": name, "method": method}
            found = {"seconds": time.process_time() - start, "converged": bool(converged)}
            value = of_decisions(MEASURES[name], truth_test, predict(X_test))
            records.append(where | found | {"value": value})
    return records


def prior_split(path, seed):
    """G-mean at 0.5 and at the prior, with a fifth of the rows held out."""
    X, X_test, truth, truth_test = _split(path, 0.2, seed)
    model = cutline.PluginClassifier(measure="am", method="prior").fit(X, truth)
    cuts = {"cut at 0.5": model.estimator_, "prior": model}
    return [
        {k: of_decisions(MEASURES["gmean"], truth_test, m.predict(X_test)) for k, m in cuts.items()}
    ]
