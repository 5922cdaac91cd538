"""Seeded inputs that the tests share."""

import narwhals as nw
import numpy as np
from scipy.special import logit, ndtr

import cutline

BIG = np.finfo(float).max


def _adjacent(start, dtype, rng, n):
    ladder = [dtype(start)]
    for _ in range(7):
        ladder.append(np.nextafter(ladder[-1], dtype(np.inf)))
    return rng.choice(np.array(ladder, dtype=dtype), n)


SCORE_KINDS = {
    "uniform": lambda rng, n: rng.random(n),
    "logits": lambda rng, n: rng.normal(size=n) * 5,
    "negative": lambda rng, n: -rng.exponential(size=n),
    "tied": lambda rng, n: rng.integers(0, 6, n) / 5,
    "piled": lambda rng, n: 1 / (1 + np.exp(rng.normal(size=n) * 40)),
    "extreme": lambda rng, n: rng.choice([-BIG, -1e300, -5e-324, -0.0, 0, 5e-324, 1e-300, BIG], n),
    "adjacent": lambda rng, n: _adjacent(rng.normal(), np.float64, rng, n),
    "float32": lambda rng, n: rng.random(n).astype(np.float32),
    "adjacent32": lambda rng, n: _adjacent(rng.normal(), np.float32, rng, n),
    "float16": lambda rng, n: rng.random(n).astype(np.float16),
    "integers": lambda rng, n: rng.integers(-9, 9, n),
    "bytes": lambda rng, n: rng.integers(0, 256, n).astype(np.uint8),
    "huge integers": lambda rng, n: 2**62 + rng.integers(0, 9, n),
}


def awkward(kind, seed):
    """Truth, scores, weights or None, and a direction."""
    rng = np.random.default_rng([seed, list(SCORE_KINDS).index(kind)])
    n = int(rng.integers(2, 60))
    scores = SCORE_KINDS[kind](rng, n)
    ranks = scores.argsort().argsort() / n
    truth = rng.random(n) < (ranks if seed % 2 else 0.4)
    truth[:2] = True, False
    weights = [None, rng.integers(0, 4, n), rng.integers(1, 40, n) / 8][seed % 3]
    if weights is not None:
        weights[:2] = 1
    return truth, scores, weights, "lower" if seed % 4 == 3 else "higher"


def gaussian(n, share=0.1, apart=2.0, seed=0):
    """Two unit Gaussians, and the true probability of each row."""
    rng = np.random.default_rng(seed)
    truth = rng.random(n) < share
    x = rng.normal(size=n) + apart * truth
    return truth, 1 / (1 + np.exp(-(apart * x - apart**2 / 2 + np.log(share / (1 - share)))))


def true_f1(threshold, share=0.1):
    """F1 in the population of `gaussian`, for a threshold on its probabilities."""
    x = (logit(np.clip(threshold, 0, 1)) - logit(share) + 2) / 2
    tp, fp = share * ndtr(2 - x), (1 - share) * ndtr(-x)
    return 2 * tp / (tp + fp + share)


def measure_named(name):
    return cutline.cost(fp=2, fn=7) if name == "cost" else name


def cells(counts):
    return counts.tp, counts.fp, counts.fn, counts.tn


def codes(result):
    return {finding.code for finding in result.findings}


def tagged(rows, labels, share=0.15):
    """Truth and calibrated scores for several labels."""
    columns = [gaussian(rows, share, seed=label) for label in range(labels)]
    return tuple(np.column_stack(part) for part in zip(*columns, strict=True))


def three_classes(rows, seed=0):
    """Truth and probabilities for classes of 80%, 15% and 5%."""
    rng, shares = np.random.default_rng(seed), np.array([0.8, 0.15, 0.05])
    truth = rng.choice(3, rows, p=shares)
    odds = shares * np.exp(1.5 * rng.normal(1.5 * np.eye(3)[truth]))
    return truth, odds / odds.sum(axis=1, keepdims=True)


def decisions_in(decided):
    """What ``predict`` gave, as a list: from an array, or from a lazy frame of any engine."""
    if isinstance(decided, np.ndarray):
        return decided.tolist()
    return nw.from_native(decided).collect("polars")["decision"].to_list()
