"""The cells that test intervals. A run gives, for each measure, an estimate and its true value."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit, logit

import cutline
from benchmarks.honesty.populations import FORMULAS

SHOWN = ("f1", "precision", "recall", "specificity")
RESAMPLES = 100
# Moments of the period that follows the six which `validate` makes of the time from 0 to 1.
NEXT_PERIOD = 1 + (np.arange(20) + 0.5) / 120


@dataclass(frozen=True)
class Sample:
    """Rows, the options that say how they were drawn, and the true cells of any rule."""

    truth: np.ndarray
    scores: np.ndarray
    cells: object
    options: dict = field(default_factory=dict)


def of_threshold(pool, share=None):
    return lambda rule: pool.cells(rule.threshold, share)


def independent(pool, rows, rng):
    return Sample(*pool.draw(rng, rows), of_threshold(pool))


def rebalanced(pool, rows, rng):
    share = pool.share / 10
    return Sample(*pool.draw(rng, rows, 0.5), of_threshold(pool, share), {"prevalence": share})


def top_heavy(pool, rows, rng):
    truth, scores, weights = pool.draw_top_heavy(rng, rows)
    return Sample(truth, scores, of_threshold(pool), {"sample_weight": weights})


def case_control(pool, rows, rng):
    truth, scores = pool.draw(rng, rows, 0.5)
    weights = np.where(truth, pool.share, 1 - pool.share)
    return Sample(truth, scores, of_threshold(pool), {"sample_weight": weights})


def random_weights(pool, rows, rng):
    weights = rng.lognormal(0, 0.7, rows)
    return Sample(*pool.draw(rng, rows), of_threshold(pool), {"sample_weight": weights})


def clustered(count, spread, correlation, one_label):
    def draw(pool, rows, rng):
        sizes = np.ceil(rows / count * rng.lognormal(-(spread**2) / 2, spread, count)).astype(int)
        truth, scores, cluster = pool.draw_clusters(rng, sizes, correlation, one_label)
        return Sample(truth, scores, of_threshold(pool), {"groups": cluster})

    return draw


def segmented(pool, rows, rng):
    """Four segments of equal size, each with its scores moved by its own amount."""
    truth, scores = pool.draw(rng, rows)
    shifts = np.arange(4) * pool.negatives.std() / 2
    segment = rng.integers(4, size=rows)

    def cells(rule):
        rules = [rule[each] if rule.kind == "groups" else rule for each in range(4)]
        return pool.cells(np.array([own.threshold for own in rules]) - shifts).mean(axis=1)

    return Sample(truth, scores + shifts[segment], cells, {"by": segment})


def uneven_segments(count, offset):
    """Sizes follow Zipf's law. Each segment's scores move by about ``offset`` deviations."""
    shares = 1 / np.arange(1, count + 1)
    shares /= shares.sum()

    def draw(pool, rows, rng):
        truth, scores = pool.draw(rng, rows)
        shifts = rng.normal(0, offset * pool.negatives.std(), count)
        segment = rng.choice(count, rows, p=shares)

        def cells(rule):
            thresholds = np.array([rule[each].threshold for each in range(count)])
            return pool.cells(thresholds - shifts) @ shares

        return Sample(truth, scores + shifts[segment], cells, {"by": segment})

    return draw


def drifting(deviations, walk=False):
    """Log-odds move by this many of their deviations in all, steadily or at random by period."""

    def draw(pool, rows, rng):
        truth, scores = pool.draw(rng, rows)
        time = np.arange(rows) / rows
        steps = rng.normal(size=7).cumsum() / np.sqrt(6)
        path = (lambda t: steps[(6 * t).astype(int)]) if walk else (lambda t: t)
        unit = deviations * logit(pool.negatives).std()
        later = unit * path(NEXT_PERIOD)

        def cells(rule):
            threshold = logit(np.clip(rule.threshold, 1e-300, 1 - 1e-16))
            return pool.cells(expit(threshold - later)).mean(axis=1)

        return Sample(truth, expit(logit(scores) + unit * path(time)), cells, {"time": time})

    return draw


def more_positives(pool, rows, rng):
    """Their share grows steadily, to twice what it was."""
    time = np.arange(rows) / rows
    truth = rng.random(rows) < pool.share * (1 + time) / 1.5
    later = of_threshold(pool, pool.share * (1 + NEXT_PERIOD.mean()) / 1.5)
    return Sample(truth, pool.scores_at(truth, rng.random(rows)), later, {"time": time})


def fading(pool, rows, rng):
    """A growing share of the positives, in the end two in five, are scored like negatives."""
    truth = rng.random(rows) < pool.share
    time = np.arange(rows) / rows
    scores = pool.scores_at(truth & (rng.random(rows) > 0.4 * time), rng.random(rows))

    def cells(rule):
        tp, fp, fn, tn = pool.cells(rule.threshold)
        lost = 0.4 * NEXT_PERIOD.mean() * (tp - pool.share * fp / (fp + tn))
        return tp - lost, fp, fn + lost, tn

    return Sample(truth, scores, cells, {"time": time})


def against_truth(result, cells):
    return {name: (result[name], FORMULAS[name](*cells)) for name in SHOWN}


def evaluated(design, pool, rows, rng, **options):
    """A fixed rule, which flags as many rows as are positive."""
    sample = design(pool, rows, rng)
    rule = cutline.Rule(float(pool.cut_flagging(pool.share)))
    result = cutline.evaluate(sample.truth, sample.scores, rule, **sample.options, **options)
    found = against_truth(result, sample.cells(rule))
    if "by" not in sample.options:
        found["roc_auc"] = result["roc_auc"], pool.roc_auc
    if not {"by", "prevalence"} & set(sample.options):
        found["average_precision"] = result["average_precision"], pool.average_precision
    return result, found


def validated(design, pool, rows, rng, **options):
    sample = design(pool, rows, rng)
    options = {"n_resamples": RESAMPLES, "rng": rng} | sample.options | options
    check = cutline.validate(sample.truth, sample.scores, **options)
    return check, against_truth(check, sample.cells(check.rule))


def with_costs(spread, tuned, pool, rows, rng):
    """A miss costs a lognormal amount with a mean of 10, and a false alarm costs 1."""
    truth, scores = pool.draw(rng, rows)
    cost = cutline.cost(fp=1, fn=10 * rng.lognormal(-(spread**2) / 2, spread, rows))
    if tuned:
        result = cutline.validate(truth, scores, cost, n_resamples=RESAMPLES, rng=rng)
    else:
        result = cutline.evaluate(truth, scores, 1 / 11, measure=cost)
    _, fp, fn, _ = pool.cells(result.rule.threshold)
    return result, {"cost": (result[cost], fp + 10 * fn)}


def with_cost_matrix(tuned, table, rows, rng):
    """Missing a class costs the more, the rarer it is."""
    truth, scores = table.draw(rng, rows)
    costs = (1 - np.eye(scores.shape[1])) / np.sqrt(np.bincount(table.truth) / len(table.truth))
    cost = cutline.cost_matrix(costs, rows="predicted")
    if tuned:
        result = cutline.validate(truth, scores, cost, rng=rng)
    else:
        result = cutline.evaluate(truth, scores, measure=cost)
    return result, {
        "cost": (result[cost], costs[result.rule.predict(table.scores), table.truth].mean())
    }


def on_columns(measures, tuned, table, rows, rng, **options):
    """Several labels or classes. The first measure is the one that is tuned for."""
    truth, scores = table.draw(rng, rows)
    if truth.ndim == 1:
        scores = {name: scores[:, name] for name in range(scores.shape[1])}
    if tuned:
        result = cutline.validate(truth, scores, measures[0], rng=rng, **options)
    else:
        result = cutline.evaluate(truth, scores, None if truth.ndim == 1 else 0.5, **options)
    decisions = result.rule.predict(table.scores)
    return result, {name: (result[name], table.value(decisions, name)) for name in measures}
