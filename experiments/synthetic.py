"""Two Gaussian classes of one covariance, where a linear rule's regret has a closed form."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logit, ndtr
from scipy.stats import wishart
from sklearn.linear_model import LogisticRegression

import cutline
from experiments.svmperf import fit_svmperf
from experiments.table1 import MEASURES

DIMENSIONS = 10
MAHALANOBIS_DISTANCE = 2.0
# With fewer, the halves of Algorithm 1 and SVMperf's validation rows could lack a class.
MIN_POSITIVES = 4


@dataclass(frozen=True)
class Gaussians:
    """The classes' means are plus and minus ``mean``."""

    mean: np.ndarray
    covariance: np.ndarray
    p: float

    @classmethod
    def draw(cls, p, rng):
        covariance = wishart.rvs(
            2 * DIMENSIONS, np.eye(DIMENSIONS) / (2 * DIMENSIONS), random_state=rng
        )
        way = rng.normal(size=DIMENSIONS)
        length = np.sqrt(way @ np.linalg.solve(covariance, way))
        return cls(way * MAHALANOBIS_DISTANCE / (2 * length), covariance, p)

    def sample(self, rows, rng):
        while (truth := rng.random(rows) < self.p).sum() < MIN_POSITIVES:
            pass
        noise = rng.multivariate_normal(np.zeros(DIMENSIONS), self.covariance, rows)
        return noise + np.where(truth, 1, -1)[:, None] * self.mean, truth

    def value(self, measure, w, bias):
        """The measure of flagging w . x + bias > 0."""
        spread = max(np.sqrt(w @ self.covariance @ w), 1e-300)
        u, v = ndtr((w @ self.mean + bias) / spread), ndtr((w @ self.mean - bias) / spread)
        return float(measure(u, v, self.p))

    def best_value(self, measure):
        """The Bayes rule thresholds the log-odds, which are linear."""
        w = np.linalg.solve(self.covariance, self.mean)
        return -minimize_scalar(lambda bias: -self.value(measure, w, bias), bounds=(-3, 3)).fun


def _linear_rules(X, truth, name, with_svm):
    """Each method's weights and bias, and whether it converged."""
    for label, method in (("plug-in", "exact"), ("smooth", "smooth")):
        options = {"measure": name, "method": method, "cv": cutline.Holdout(0.5), "refit": False}
        model = cutline.PluginClassifier(LogisticRegression(), **options).fit(X, truth)
        fitted, cut = model.estimator_, logit(np.clip(model.threshold_, 0, 1))
        yield label, fitted.coef_[0], fitted.intercept_[0] - cut, True
    if with_svm:
        yield "SVMperf", *fit_svmperf(X, truth, MEASURES[name])


def one_run(p, rows, repeat, with_svm):
    """Records of regret. Each repeat has its own distribution, the same at every size."""
    population = Gaussians.draw(p, np.random.default_rng(repeat))
    X, truth = population.sample(rows, np.random.default_rng([repeat, rows]))
    plain, records = LogisticRegression().fit(X, truth), []
    for name, measure in MEASURES.items():
        at_a_half = "cut at 0.5", plain.coef_[0], plain.intercept_[0], True
        for method, w, bias, converged in [*_linear_rules(X, truth, name, with_svm), at_a_half]:
            regret = population.best_value(measure) - population.value(measure, w, bias)
            where = {"p": p, "rows": rows, "measure": name, "method": method}
            records.append(where | {"regret": regret, "converged": bool(converged)})
    return records
