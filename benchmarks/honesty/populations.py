"""Populations whose true values are known, and the ways in which samples are drawn from them.

Nothing here uses Cutline, so a fault of its own cannot hide in the truth.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import polars as pl
from scipy.special import expit, logit, ndtr, ndtri, stdtrit

from benchmarks.timing import find_data_folder

FORMULAS = {
    "f1": lambda tp, fp, fn, tn: 2 * tp / (2 * tp + fp + fn),
    "precision": lambda tp, fp, fn, tn: tp / np.maximum(tp + fp, 1e-300),
    "recall": lambda tp, fp, fn, tn: tp / (tp + fn),
    "specificity": lambda tp, fp, fn, tn: tn / (tn + fp),
    "balanced_accuracy": lambda tp, fp, fn, tn: (tp / (tp + fn) + tn / (tn + fp)) / 2,
}


@dataclass(frozen=True)
class Pool:
    """Each class's scores in rising order, and the share of positives."""

    negatives: np.ndarray
    positives: np.ndarray
    share: float

    def scores_at(self, truth, quantiles):
        def of(scores):
            return scores[np.minimum((quantiles * len(scores)).astype(int), len(scores) - 1)]

        return np.where(truth, of(self.positives), of(self.negatives))

    def draw(self, rng, rows, share=None):
        """Independent rows. A sample that lacks either class twice over is drawn again."""
        truth = rng.random(rows) < (share or self.share)
        if not 2 <= truth.sum() <= rows - 2:
            return self.draw(rng, rows, share)
        return truth, self.scores_at(truth, rng.random(rows))

    def draw_top_heavy(self, rng, rows):
        """The top twentieth of scores is drawn 30 times as often, and weights undo that."""
        truth, scores = self.draw(rng, 20 * rows)
        weights = np.where(scores >= self.cut_flagging(0.05), 1.0, 30.0)
        kept = np.flatnonzero(rng.random(len(truth)) < 1 / weights)[:rows]
        return truth[kept], scores[kept], weights[kept]

    def draw_clusters(self, rng, sizes, correlation, one_label):
        """Scores are correlated within a cluster, and keep their distribution within a class."""
        cluster = np.repeat(np.arange(len(sizes)), sizes)
        truth = rng.random(len(cluster)) < self.share
        if one_label:
            truth = (rng.random(len(sizes)) < self.share)[cluster]
        if min(len(set(cluster[truth])), len(set(cluster[~truth]))) < 2:
            return self.draw_clusters(rng, sizes, correlation, one_label)
        shared = np.sqrt(correlation) * rng.normal(size=len(sizes))[cluster]
        own = np.sqrt(1 - correlation) * rng.normal(size=len(cluster))
        return truth, self.scores_at(truth, ndtr(shared + own)), cluster

    def cells(self, threshold, share=None):
        """The shares of tp, fp, fn and tn."""
        share = share or self.share
        fnr = self.positives.searchsorted(threshold) / len(self.positives)
        tnr = self.negatives.searchsorted(threshold) / len(self.negatives)
        return np.array(
            [share * (1 - fnr), (1 - share) * (1 - tnr), share * fnr, (1 - share) * tnr]
        )

    def cut_flagging(self, rate):
        cuts = self.negatives[:: len(self.negatives) // 500 + 1]
        cuts = np.sort(np.r_[cuts, self.positives[:: len(self.positives) // 500 + 1]])
        return cuts[np.argmax(self.cells(cuts)[:2].sum(axis=0) <= rate)]

    @property
    def roc_auc(self):
        below, up_to = (self.negatives.searchsorted(self.positives, s) for s in ("left", "right"))
        return (below + up_to).mean() / 2 / len(self.negatives)

    @property
    def average_precision(self):
        return FORMULAS["precision"](*self.cells(self.positives)).mean()

    @property
    def aurc(self):
        """The mean, over rows, of the risk of answering down to each."""
        positive, negative = (
            FORMULAS["precision"](*self.cells(scores)).mean()
            for scores in (self.positives, self.negatives)
        )
        return 1 - self.share * positive - (1 - self.share) * negative

    @cached_property
    def roc(self):
        """False and true positive rates at every cut, rising."""
        cuts = np.r_[np.inf, np.unique(np.r_[self.negatives, self.positives])[::-1]]
        tp, fp, fn, tn = self.cells(cuts)
        return fp / (fp + tn), tp / (tp + fn)

    def partial_auc(self, most_fpr):
        even_rates = (np.arange(2000) + 0.5) / 2000 * most_fpr
        return np.interp(even_rates, *self.roc).mean() * most_fpr

    @property
    def equal_error_rate(self):
        fpr, tpr = self.roc
        return np.interp(1, fpr + tpr, fpr)


@cache
def gaussian(apart, share):
    """Unit normal classes, scored by their true probability. Even quantiles leave no noise."""
    negatives = ndtri((np.arange(100_000) + 0.5) / 100_000)
    scores = (
        expit(apart * x - apart**2 / 2 + logit(share)) for x in (negatives, negatives + apart)
    )
    return Pool(*scores, share)


@cache
def heavy_tailed(apart, share):
    """Student's t with three degrees of freedom, in both classes."""
    negatives = stdtrit(3, (np.arange(100_000) + 0.5) / 100_000)
    return Pool(negatives, negatives + apart, share)


@cache
def graded(grades, share):
    """Normal classes, scored in whole grades."""
    negatives = ndtri((np.arange(100_000) + 0.5) / 100_000)
    scores = (np.clip(np.round(1.3 * x + 3), 1, grades) for x in (negatives, negatives + 1.7))
    return Pool(*scores, share)


@cache
def real(path):
    table = pl.read_parquet(find_data_folder() / f"{path}.parquet")
    truth = table["label"].to_numpy() == 1
    scores = table["score"].to_numpy().astype(float)
    return Pool(np.sort(scores[~truth]), np.sort(scores[truth]), truth.mean())


@dataclass(frozen=True)
class Table:
    """Rows with several labels, or with one of several classes, to be drawn with replacement."""

    truth: np.ndarray
    scores: np.ndarray

    def draw(self, rng, rows):
        chosen = rng.integers(len(self.truth), size=rows)
        return self.truth[chosen], self.scores[chosen]

    @cached_property
    def truth_by_rank(self):
        """Each row's labels, the best scored first."""
        return np.take_along_axis(self.truth, np.argsort(-self.scores, kind="stable"), axis=1)

    def value(self, decisions, measure):
        if "+" in measure:
            return np.mean([self.value(decisions, term) for term in measure.split("+")])
        truth = self.truth
        if truth.ndim == 1:
            truth, decisions = (
                np.eye(self.scores.shape[1], dtype=bool)[c] for c in (truth, decisions)
            )
        name, _, average = measure.replace("balanced_accuracy", "recall_macro").rpartition("_")
        axis = {"macro": 0, "micro": None, "samples": 1}[average]
        tp = np.count_nonzero(truth & decisions, axis)
        fp = np.count_nonzero(decisions, axis) - tp
        fn = np.count_nonzero(truth, axis) - tp
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(FORMULAS[name](tp, fp, fn, None)).mean()


@cache
def tags(labels, share, apart, correlation=0.0):
    rng = np.random.default_rng(0)
    rows = int(np.clip(1000 / share, 30_000, 60_000))
    truth = rng.random((rows, labels)) < share
    shared = np.sqrt(correlation) * rng.normal(size=(rows, 1))
    x = apart * truth + shared + np.sqrt(1 - correlation) * rng.normal(size=truth.shape)
    return Table(truth, expit(apart * x - apart**2 / 2 + logit(share)))


@cache
def real_tags(name):
    """Labels with no positive at all have no true value, and are left out."""
    arrays = np.load(find_data_folder() / "multilabel" / f"{name}-scores.npz")
    truth = np.r_[arrays["Y_tune"], arrays["Y_test"]] == 1
    scores = np.r_[arrays["S_tune"], arrays["S_test"]]
    return Table(truth[:, truth.any(axis=0)], scores[:, truth.any(axis=0)])


@cache
def classes(shares, apart):
    rng = np.random.default_rng(0)
    truth = rng.choice(len(shares), 100_000, p=shares)
    odds = shares * np.exp(apart * rng.normal(apart * np.eye(len(shares))[truth]))
    return Table(truth, odds / odds.sum(axis=1, keepdims=True))
