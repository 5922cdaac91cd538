"""The default's speed, and `PluginClassifier` beside scikit-learn's tuner.

python -m benchmarks.smooth
"""

import tempfile
from functools import partial
from itertools import starmap

import duckdb
import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, precision_recall_curve
from sklearn.model_selection import TunedThresholdClassifierCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cutline
from benchmarks.timing import data_folder, print_table, scored_rows, seconds


def speed_row(rows, share, peer_name, peer):
    truth, scores = scored_rows(rows, share)
    ours = seconds(lambda: cutline.tune(truth, scores), 9)
    ratio = ours / seconds(lambda: peer(truth, scores), 9)
    return f"{rows:,} rows, {share:.0%} positive", peer_name, f"{ratio:.2f}x"


def lazy_rows():
    truth, scores = scored_rows(10_000_000, 0.02)
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/rows.parquet"
        pl.DataFrame({"label": truth, "score": scores}).write_parquet(path)
        for name, scan in (("Polars", pl.scan_parquet), ("DuckDB", duckdb.read_parquet)):
            tune = partial(cutline.tune, "label", "score", data=scan(path))
            ratio = seconds(tune) / seconds(partial(tune, method="exact"))
            yield f"10,000,000 rows, lazy in {name}", "`exact`", f"{ratio:.2f}x"


def one_split(X, y, seed):
    """Each tuner's test F1 and fitting time."""
    X, X_test, y, y_test = train_test_split(X, y, test_size=1 / 3, stratify=y, random_state=seed)
    logistic = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    tuners = cutline.PluginClassifier(logistic), TunedThresholdClassifierCV(logistic, scoring="f1")
    times = [seconds(lambda tuner=tuner: tuner.fit(X, y), 1) for tuner in tuners]
    return *(f1_score(y_test, tuner.predict(X_test)) for tuner in tuners), *times


def end_to_end_rows(folder):
    means = {}
    for path in sorted((folder / "features").iterdir()):
        table = pl.read_csv(path, infer_schema_length=None)
        if all(dtype.is_numeric() for dtype in table.dtypes):
            X, y = table.drop("target").to_numpy(), table["target"].to_numpy()
            means[path.name.split(".")[0]] = np.mean([one_split(X, y, s) for s in range(10)], 0)
    means["**mean**"] = np.mean(list(means.values()), axis=0)
    for name, (ours, theirs, our_time, their_time) in means.items():
        yield name, f"{ours:.4f}", f"{theirs:.4f}", f"{our_time / their_time:.2f}x"


if __name__ == "__main__":
    exact = partial(cutline.tune, method="exact")
    cases = [
        (10_000_000, 0.02, "`exact`", exact),
        (10_000_000, 0.5, "`exact`", exact),
        (1000, 0.1, "`precision_recall_curve`", precision_recall_curve),
    ]
    print_table(["The default on", "Against", "Time"], [*starmap(speed_row, cases), *lazy_rows()])
    header = ["Table", "`PluginClassifier` F1", "`TunedThresholdClassifierCV` F1", "Fitting time"]
    print_table(header, end_to_end_rows(data_folder()))
