"""Speed and memory with many labels: python -m benchmarks.many_labels_speed"""

import numpy as np
from scipy import sparse

import cutline
from benchmarks.speed import sklearn_best_f1
from benchmarks.timing import peak_bytes, print_table, scored_rows, seconds


def dense_row():
    truth, scores = (part.reshape(100_000, 200) for part in scored_rows(20_000_000, 0.02))
    truth = truth.astype(np.int8)
    ours = seconds(lambda: cutline.tune(truth, scores, "f1_macro", method="exact"), 9)
    loop = seconds(lambda: [sklearn_best_f1(truth[:, j], scores[:, j]) for j in range(200)], 3)
    return (
        "100,000 x 200, `exact`",
        f"{loop / ours:.1f}x faster than `precision_recall_curve` + argmax for each",
        "",
    )


def top_20(rows=1_000_000, labels=30_000):
    """Each row scores one label from each of 20 bands, skewed so that most labels are rare."""
    band = labels // 20
    columns = (np.random.default_rng(1).random((rows, 20)) ** 3 * band).astype(np.int32)
    places = (
        (columns + np.arange(20, dtype=np.int32) * band).ravel(),
        np.arange(rows + 1, dtype=np.int32) * 20,
    )
    truth, scores = scored_rows(rows * 20, 0.15)
    scores = sparse.csr_array((scores, *places), shape=(rows, labels))
    truth = sparse.csr_array((truth.astype(bool), *places), shape=(rows, labels), copy=True)
    truth.eliminate_zeros()
    return truth, scores


def sparse_rows():
    truth, scores = top_20()
    sort = seconds(lambda: np.argsort(scores.data), 2)
    for method in ("exact", "smooth"):

        def work(method=method):
            return cutline.tune(truth, scores, "f1_macro", method=method)

        time = f"{seconds(work, 1) / sort:.1f}x one `np.argsort` of the scores"
        yield f"1 million x 30,000, top 20, `{method}`", time, f"{peak_bytes(work) / 1e9:.2f} GB"


if __name__ == "__main__":
    print_table(["Macro F1 on", "Time", "Extra memory"], [dense_row(), *sparse_rows()])
