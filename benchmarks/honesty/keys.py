"""Floors for each label or category, where some have barely enough positives to be served."""

import numpy as np
from scipy.stats import norm

import cutline

SEPARATION = 2


def validated(kind, prevalences, rows, rng, **options):
    """Each key's classes are normal, and its scores are moved by an amount of its own."""
    prevalences = np.asarray(prevalences)
    keys = np.arange(len(prevalences))
    shifts = keys % 4 / 2
    truth = rng.random((rows, len(keys))) < prevalences
    scores = rng.normal(SEPARATION * truth) + shifts
    if kind == "labels":
        check = cutline.validate(truth, scores, rng=rng, **options)
        thresholds, pooled = np.array(check.rule.thresholds), "f1_micro"
    else:
        unit, category = np.indices(truth.shape).reshape(2, -1)
        found = cutline.Detections(truth.ravel(), scores.ravel(), unit=unit, category=category)
        check = cutline.validate(found, rng=rng, **options)
        thresholds, pooled = np.array([check.rule[key].threshold for key in keys]), "f1"
    recall = norm.sf(thresholds - shifts - SEPARATION)
    tp = prevalences * recall
    fp = (1 - prevalences) * norm.sf(thresholds - shifts)
    true = {
        "recall_macro": recall.mean(),
        "f1_macro": np.mean(2 * tp / (tp + fp + prevalences)),
        pooled: 2 * tp.sum() / np.sum(tp + fp + prevalences),
    }
    return check, {name: (check[name], value) for name, value in true.items()}
