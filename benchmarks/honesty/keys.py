"""Floors for each group, label or category, where some have barely enough positives for one."""

import numpy as np
from scipy.stats import norm

import cutline

SEPARATION = 2


def validated(kind, prevalences, rows, rng, measure, **options):
    """Each key's classes are normal, and its scores are moved by an amount of its own."""
    prevalences = np.asarray(prevalences)
    keys = np.arange(len(prevalences))
    shifts = keys % 4 / 2
    truth = rng.random((rows, len(keys))) < prevalences
    scores = rng.normal(SEPARATION * truth) + shifts
    unit, key = np.indices(truth.shape).reshape(2, -1)
    if kind == "labels":
        check = cutline.validate(truth, scores, measure, rng=rng, **options)
        thresholds = np.array(check.rule.thresholds)
    else:
        if kind == "groups":
            given = truth.ravel(), scores.ravel(), measure.removesuffix("_macro")
            check = cutline.validate(*given, by=key, rng=rng, **options)
        else:
            found = cutline.Detections(truth.ravel(), scores.ravel(), unit=unit, category=key)
            check = cutline.validate(found, measure=measure, rng=rng, **options)
        thresholds = np.array([check.rule[key].threshold for key in keys])
    recall = norm.sf(thresholds - shifts - SEPARATION)
    tp = prevalences * recall
    fp = (1 - prevalences) * norm.sf(thresholds - shifts)
    pooled_f1 = 2 * tp.sum() / np.sum(tp + fp + prevalences)
    if kind == "groups":
        true = {"recall": tp.sum() / prevalences.sum(), "f1": pooled_f1}
    else:
        true = {
            "recall_macro": recall.mean(),
            "f1_macro": np.mean(2 * tp / (tp + fp + prevalences)),
            "f1_micro" if kind == "labels" else "f1": pooled_f1,
        }
    return check, {name: (check[name], value) for name, value in true.items()}
