"""One rate where another is fixed."""

import numpy as np
import pytest
from sklearn.metrics import precision_recall_curve, roc_curve

import cutline

POINT = "sensitivity@specificity=0.9"


def patients(seed=0, separation=1.5):
    y = np.arange(600) < 200
    return y, np.random.default_rng(seed).normal(separation * y)


def test_the_point_lies_on_the_curve():
    y, scores = patients()
    other = "precision@recall=0.8"
    result = cutline.evaluate(y, scores, 0.5, show=[POINT, other])
    fpr, tpr, _ = roc_curve(y, scores, drop_intermediate=False)
    precision, recall, _ = precision_recall_curve(y, scores)
    assert result[POINT].value == pytest.approx(tpr[fpr <= 0.1].max())
    assert result[other].value == pytest.approx(precision[recall >= 0.8].max())


def test_the_interval_allows_for_estimating_the_threshold():
    y = np.arange(2050) < 2000
    scores = np.random.default_rng(0).normal(1.5 * y)
    result = cutline.evaluate(y, scores, 1.3, show=[POINT, "sensitivity"])
    point, fixed = (result[name].high - result[name].low for name in (POINT, "sensitivity"))
    assert point > 4 * fixed


def test_systems_are_compared_at_their_own_points():
    y, good = patients(separation=2.5)
    _, poor = patients(seed=1, separation=1)
    gap = cutline.compare(y, {"good": good, "poor": poor}, POINT)["good", "poor"].tuned
    first, second = (cutline.evaluate(y, s, 0.5, show=POINT)[POINT].value for s in (good, poor))
    assert gap.value == pytest.approx(first - second)
    assert gap.low > 0
