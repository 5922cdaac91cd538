"""Quality on public multilabel sets and on rare digits: python -m benchmarks.many_labels"""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, f1_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cutline
from benchmarks.timing import data_folder, print_table

TUNINGS = {
    "micro, shared": ("micro", {}),
    "micro, per label, `exact`": ("micro", {"per_label": True, "method": "exact"}),
    "micro, per label, `smooth`": ("micro", {"per_label": True}),
}
PER_EXAMPLE = {
    "shared": {},
    "shared, `min_labels=1`": {"min_labels": 1},
    "`per_row=True`": {"per_row": True},
}


def table(header, results):
    results["**mean**"] = np.mean(list(results.values()), axis=0)
    print_table(header, ((name, *(f"{v:.3f}" for v in row)) for name, row in results.items()))


def sets(kind):
    for path in sorted((data_folder() / "multilabel").glob(f"*-{kind}.npz")):
        yield path.name.split("-")[0], np.load(path)


def from_scores(data):
    for average, options in TUNINGS.values():
        rule = cutline.tune(data["Y_tune"], data["S_tune"], f"f1_{average}", **options)
        yield f1_score(
            data["Y_test"], rule.predict(data["S_test"]), average=average, zero_division=0
        )


def from_features(data):
    for options in PER_EXAMPLE.values():
        model = cutline.PluginClassifier(measure="f1_samples", n_jobs=-1, **options)
        predicted = model.fit(data["X_train"], data["Y_train"]).predict(data["X_test"])
        yield f1_score(data["Y_test"], predicted, average="samples", zero_division=0)


def rare_digits(seed):
    """Train with a tenth of the images of 5 to 9, and test on the rest as they come."""
    X, X_test, y, y_test = train_test_split(
        *load_digits(return_X_y=True), test_size=0.4, random_state=seed
    )
    kept = (y < 5) | (np.random.default_rng(seed).random(len(y)) < 0.1)
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.05, max_iter=1000))
    tuned = (
        cutline.PluginClassifier(model, measure="balanced_accuracy", method=m)
        for m in ("exact", "smooth")
    )
    return [
        balanced_accuracy_score(y_test, m.fit(X[kept], y[kept]).predict(X_test))
        for m in (model, *tuned)
    ]


if __name__ == "__main__":
    table(["Test F1", *TUNINGS], {name: list(from_scores(data)) for name, data in sets("scores")})
    digits = np.mean([rare_digits(seed) for seed in range(10)], axis=0)
    print_table(
        ["", "argmax", "`exact`", "`smooth`"],
        [["balanced accuracy", *(f"{v:.3f}" for v in digits)]],
    )
    table(
        ["Per-example F1", *PER_EXAMPLE], {n: list(from_features(d)) for n, d in sets("features")}
    )
