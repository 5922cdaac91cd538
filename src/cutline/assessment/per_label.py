"""Evaluating many labels or classes: the averages, and each label apart."""

from typing import Any

import numpy as np

from cutline.assessment.estimate import Sampling
from cutline.assessment.evaluation import Evaluation
from cutline.assessment.judging import ALL_ROWS, judged
from cutline.findings.on_labels import among, of_labels, platypuses
from cutline.measures.catalogue import CATALOGUE, find_measure
from cutline.measures.counts import CELLS, Counts
from cutline.measures.goal import Goal
from cutline.tally.label_sources import label_rows

OF_LABELS = [
    f"{m}_{a}" for m in ("f1", "precision", "recall") for a in ("macro", "micro", "samples")
]
OF_CLASSES = ["f1_macro", "precision_macro", "accuracy", "balanced_accuracy", "gmean"]


def evaluate_many(data: Any, rule: Any, goal: Goal, sampling: Sampling) -> Evaluation:
    """A rule on rows with several labels, or with one of several classes."""
    if data.is_lazy:
        from cutline.assessment.lazy import Folds

        outcomes: Any = Folds(data, 1).judged([rule], sampling)
    else:
        outcomes = judged(data, [(rule, ALL_ROWS)], goal, sampling)
    counts, flooding, usual = outcomes.by_label, {}, OF_CLASSES
    if data.task == "multilabel":
        rows = label_rows(data, None, None, descending=goal.direction == "higher")
        flooding, usual = (
            platypuses(rows, counts),
            [m for m in OF_LABELS if not (data.is_lazy and "samples" in m)],
        )
    # Plain "f1" is the default for one label, and says nothing of which average is wanted.
    first = {} if goal.measure is CATALOGUE["f1"] else {goal.measure.name: goal.measure}
    measures = first | {name: find_measure(name) for name in usual}
    findings = (
        *of_labels(data.names, counts, flooding),
        *among("no_positives", data.names, counts.positives == 0, "never true in these rows."),
    )
    table = _label_table(data.names, counts, list(flooding), goal)
    return Evaluation(
        rule, goal, data.origin, outcomes, tuple(measures.values()), findings=findings, labels=table
    )


def _label_table(
    names: Any, counts: Counts, flooding: list[int], goal: Goal
) -> tuple[dict[str, Any], ...]:
    """Every platypus first, then the worst F1; labels where it is undefined come last."""
    counts = Counts(counts.tp, counts.fp, counts.fn, counts.tn)
    columns = {
        name: CATALOGUE[name](counts, goal.zero_division) for name in ("f1", "precision", "recall")
    }
    columns |= {"flag_rate": CATALOGUE["flag_rate"](counts)} | {
        c: getattr(counts, c) for c in CELLS
    }
    is_platypus = np.isin(np.arange(len(names)), flooding)
    order = np.lexsort(
        (-counts.positives, np.nan_to_num(CATALOGUE["f1"](counts), nan=2), ~is_platypus)
    )
    return tuple(
        {"label": names[j], "platypus": bool(is_platypus[j])}
        | {k: float(v[j]) for k, v in columns.items()}
        for j in order.tolist()
    )
