"""Floors for each group, label or category, where some have barely enough positives for one."""

from functools import cache

import numpy as np
from scipy.special import expit, softmax
from scipy.stats import norm

import cutline
from benchmarks.honesty.populations import real_tags

SEPARATION = 2
N_GROUPS = 6
# So many new rows give a rule's true values, to within a tenth of any interval's width.
NEW_ROWS = 100_000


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


def on_real_tags(name, rows, rng):
    """Few rows reach the floor, so a label that is served may have under ten flags."""
    pool = real_tags(name)
    given = *pool.draw(rng, rows), "recall_macro"
    check = cutline.validate(*given, subject_to="precision>=0.8", rng=rng)
    true = cutline.evaluate(pool.truth, pool.scores, check.rule)
    measures = "precision_macro", "recall_macro", "f1_macro"
    return check, {measure: (check[measure], true[measure].value) for measure in measures}


def one_score(rng, group):
    truth = rng.random(len(group)) < 0.1
    return truth, rng.normal(2.5 * truth) + group / 2


def two_scores(rng, group):
    truth = rng.random(len(group)) < 0.1
    return truth, rng.normal(SEPARATION * np.c_[truth, truth]) + group[:, None] / 2


def four_classes(rng, group):
    truth = rng.integers(4, size=len(group))
    logits = rng.normal(SEPARATION * np.eye(4)[truth]) * (1 + group[:, None] / 3)
    return truth, softmax(logits, axis=1)


def two_stages(rng, group):
    ease = rng.normal(size=len(group))
    small = rng.random(len(group)) < expit(1.5 + 2 * ease)
    large = small | (rng.random(len(group)) < 0.6)
    correct, costs = {"small": small, "large": large}, {"small": 1, "large": 20}
    return (cutline.Stages(correct, {"small": ease + group / 2}, costs),)


# For each: its rows, how many, the options, and the measures to judge, of which the first is tuned.
RULES_BY_GROUP = {
    "bands": (
        one_score,
        1000,
        {"subject_to": "precision>=0.7 and recall>=0.9"},
        ["review_rate", "recall"],
    ),
    "two scores": (
        two_scores,
        1000,
        {"subject_to": "recall>=0.9", "combine": "any"},
        ["precision", "recall", "f1"],
    ),
    "way out": (
        four_classes,
        300,
        {"subject_to": "risk<=0.07", "otherwise": "human"},
        ["coverage", "risk"],
    ),
    "cascade": (two_stages, 1500, {"subject_to": "accuracy_loss<=0.015"}, ["cost", "accuracy"]),
}


@cache
def new_rows(kind):
    group = np.arange(NEW_ROWS) % N_GROUPS
    return RULES_BY_GROUP[kind][0](np.random.default_rng(0), group), group


def by_group(kind, rng):
    """Other kinds of rule, with about as many rows in each group as its requirements take."""
    draw, rows, options, measures = RULES_BY_GROUP[kind]
    group = np.arange(rows) % N_GROUPS
    check = cutline.validate(*draw(rng, group), measure=measures[0], by=group, rng=rng, **options)
    given, group = new_rows(kind)
    true = cutline.evaluate(*given, rule=check.rule, by=group)
    return check, {name: (check[name], true[name].value) for name in measures}
