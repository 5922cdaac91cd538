"""The cells that test how often something is claimed. A run says whether each thing was.

It says None if it got no rule, which counts as a run in which nothing was claimed.
"""

import numpy as np
from scipy.special import expit, logit, ndtr

import cutline
from benchmarks.honesty.intervals import RESAMPLES
from benchmarks.honesty.populations import FORMULAS


def rivals(design, pool, rows, rng, correlation=0.0, noise=0.0):
    """The rival is as good, unless it has ``noise``. It keeps what moves a row's first score."""
    sample = design(pool, rows, rng)
    latent = np.sqrt(correlation) * rng.normal(size=len(sample.truth))
    if "groups" in sample.options:
        by_cluster = rng.normal(size=(2, len(sample.truth)))[:, sample.options["groups"]]
        own = (by_cluster + rng.normal(size=by_cluster.shape)) / np.sqrt(2)
    else:
        own = rng.normal(size=(2, len(sample.truth)))
    first, second = pool.scores_at(sample.truth, ndtr(latent + np.sqrt(1 - correlation) * own))
    if noise:
        second = logit(second) + noise * rng.normal(size=len(second))
    return sample, {"a": first, "b": second}


def compared(design, pool, rows, rng, correlation=0.0, noise=0.0, **options):
    sample, systems = rivals(design, pool, rows, rng, correlation, noise)
    options = {"n_resamples": RESAMPLES, "rng": rng} | sample.options | options
    result = cutline.compare(sample.truth, systems, **options)
    return {"called different": result.pairs[0].tuned.pvalue < 0.05}


def compared_on_tags(measure, rows, rng, **options):
    truth = rng.random((rows, 5)) < 0.1
    systems = {name: expit(2 * rng.normal(2 * truth) - 4) for name in "ab"}
    result = cutline.compare(truth, systems, measure, rng=rng, **options)
    return {"called different": result.pairs[0].tuned.pvalue < 0.05}


def compared_on_classes(rows, rng):
    truth = rng.choice(3, rows, p=[0.8, 0.15, 0.05])
    systems = {name: rng.normal(1.5 * np.eye(3)[truth]) for name in "ab"}
    result = cutline.compare(truth, systems, "f1_macro", rng=rng)
    return {"called different": result.pairs[0].tuned.pvalue < 0.05}


def guaranteed(name, floor, pool, rows, rng, frequency=False, **options):
    truth, scores = pool.draw(rng, rows)
    if frequency:
        table, options["frequency"] = np.unique(np.c_[truth, scores], axis=0, return_counts=True)
        truth, scores = table.T
    other = "recall" if name == "precision" else "precision"
    try:
        rule = cutline.tune(
            truth, scores, other, subject_to=f"{name}>={floor}", guarantee=0.9, **options
        )
    except cutline.InfeasibleError:
        return {"broken": None}
    return {"broken": FORMULAS[name](*pool.cells(rule.threshold)) < floor}


def gated(design, name, margin, pool, rows, rng, **options):
    """A floor that lies just over the true value, or just under it."""
    sample = design(pool, rows, rng)
    rule = cutline.Rule(float(pool.cut_flagging(pool.share)))
    floor = FORMULAS[name](*sample.cells(rule)) + margin
    options = {"subject_to": f"{name}>={floor}"} | sample.options | options
    result = cutline.evaluate(sample.truth, sample.scores, rule, **options)
    wrong = "met" if margin > 0 else "missed"
    return {f"wrongly {wrong}": result.verdict == wrong}


def alarmed(design, pool, rows, rng):
    """Healthy, calibrated scores."""
    sample = design(pool, rows, rng)
    check = cutline.validate(sample.truth, sample.scores, n_resamples=20, rng=rng, **sample.options)
    codes = {finding.code for finding in check.findings}
    grave = any(finding.grave for finding in check.findings)
    return {"any grave finding": grave, "miscalibrated": "miscalibrated" in codes}
