"""The whole `tune` call beside its peers: python -m benchmarks.speed"""

from functools import partial

import numpy as np
from rapidstats.metrics import confusion_matrix_at_thresholds
from sklearn.metrics import precision_recall_curve

import cutline
from benchmarks.timing import peak_bytes, print_table, scored_rows, seconds

exact = partial(cutline.tune, method="exact")


def sklearn_best_f1(truth, scores):
    precision, recall, _ = precision_recall_curve(truth, scores)
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-300)
    return f1[f1.argmax()]


def rapidstats_best_f1(truth, scores):
    f1 = confusion_matrix_at_thresholds(truth, scores, metrics=["fbeta"])["value"]
    return f1[f1.arg_max()]


def large_inputs():
    yield "2% positives", *scored_rows(10_000_000, 0.02)
    yield "50% positives", *scored_rows(10_000_000, 0.5)
    truth, scores = scored_rows(10_000_000, 0.02)
    yield "piled near zero", truth, scores**12


def large_row(name, truth, scores):
    assert abs(exact(truth, scores).value - rapidstats_best_f1(truth, scores)) < 1e-9
    ours = seconds(lambda: exact(truth, scores), 9)
    rapid = seconds(lambda: rapidstats_best_f1(truth, scores), 3)
    sklearn = seconds(lambda: sklearn_best_f1(truth, scores), 1)
    read = seconds(lambda: (scores.max(), np.count_nonzero(truth)), 9)
    memory = peak_bytes(lambda: exact(truth, scores)) / (truth.nbytes + scores.nbytes)
    ratios = rapid / ours, sklearn / ours, ours / read
    return name, f"{ours * 1e3:.0f} ms", *(f"{r:.1f}x" for r in ratios), f"{memory:.0%}"


def constrained_row(truth, scores, measure, subject_to):
    plain = seconds(lambda: exact(truth, scores), 9)
    ours = seconds(lambda: exact(truth, scores, measure, subject_to=subject_to), 9)
    return f"{measure} with `{subject_to}`", f"{ours / plain:.1f}x"


def small_row():
    truth, scores = scored_rows(1000, 0.1)
    ours = seconds(lambda: exact(truth, scores), 500)
    peer = seconds(lambda: precision_recall_curve(truth, scores), 500)
    return "10% positives", f"{ours * 1e3:.2f} ms", f"{peer / ours:.1f}x"


if __name__ == "__main__":
    header = [
        "tune",
        "faster than rapidstats",
        "than scikit-learn",
        "time in reads",
        "extra memory",
    ]
    print_table(["10 million rows", *header], (large_row(*case) for case in large_inputs()))
    print_table(["1,000 rows", "tune", "faster than precision_recall_curve"], [small_row()])
    rows = scored_rows(10_000_000, 0.02)
    cases = [("recall", "precision>=0.9"), ("f1", "flagged<=2000"), ("precision", "recall>=0.9")]
    print_table(
        ["10 million rows", "against plain F1"], (constrained_row(*rows, *c) for c in cases)
    )
