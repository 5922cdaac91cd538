"""What a guarantee costs, beside MAPIE's: python -m benchmarks.guarantees

10% positives, Gaussian classes two deviations apart, precision >= 0.7 at 90% confidence. A run
that gives no rule counts as recall 0.
"""

import warnings

import numpy as np
from mapie.risk_control import BinaryClassificationController
from scipy.special import logit, ndtr

import cutline
from benchmarks.timing import print_table, scored_rows

RUNS = 300


def true_rates(threshold):
    """Recall, and whether precision is under the floor."""
    if threshold is None:
        return 0.0, False
    x = (logit(threshold) - logit(0.1) + 2) / 2
    recall, fpr = ndtr(2 - x), ndtr(-x)
    return recall, 0.1 * recall < 0.7 * (0.1 * recall + 0.9 * fpr)


def by_cutline(truth, scores):
    try:
        return cutline.tune(
            truth, scores, "recall", subject_to="precision>=0.7", guarantee=0.9
        ).threshold
    except cutline.InfeasibleError:
        return None


def by_mapie(truth, scores):
    controller = BinaryClassificationController(
        lambda X: np.c_[1 - X, X], "precision", target_level=0.7, confidence_level=0.9
    )
    with warnings.catch_warnings(action="ignore"):
        return controller.calibrate(scores[:, None], truth).best_predict_param


def row(rows):
    samples = [scored_rows(rows, 0.1, seed) for seed in range(RUNS)]
    for choose in (by_cutline, by_mapie):
        recall, broken = np.mean([true_rates(choose(*sample)) for sample in samples], axis=0)
        yield from (f"{recall:.3f}", f"{broken:.1%}")


if __name__ == "__main__":
    header = ["Rows", "Cutline's true recall", "broken", "MAPIE's true recall", "broken"]
    print_table(header, ((f"{rows:,}", *row(rows)) for rows in (2000, 5000)))
