"""The scorer, wherever scikit-learn takes one."""

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV
from sklearn.model_selection import GridSearchCV

import cutline

X, Y = make_classification(400, weights=[0.8], random_state=0)
BEST_F1 = cutline.scorer("f1")


@pytest.mark.parametrize("classes", [[0, 1], ["ok", "fraud"]])
def test_early_stopping_in_gradient_boosting(classes):
    y, best = np.array(classes)[Y], cutline.scorer(pos_label=classes[1])
    model = HistGradientBoostingClassifier(
        scoring=best, early_stopping=True, validation_fraction=None, max_iter=3
    )
    assert model.fit(X, y).train_score_[-1] == pytest.approx(best(model, X, y))


def test_a_search_on_several_metrics_passes_weights():
    weights, split = np.where(Y, 5.0, 1.0), [(np.arange(200), np.arange(200, 400))]
    scoring = {"best": BEST_F1, "plain": "f1"}
    search = GridSearchCV(LogisticRegression(), {"C": [1]}, scoring=scoring, refit="best", cv=split)
    model = LogisticRegression().fit(X[:200], Y[:200], weights[:200])
    expected = BEST_F1(model, X[200:], Y[200:], weights[200:])
    assert search.fit(X, Y, sample_weight=weights).best_score_ == pytest.approx(expected)


def test_ridge_with_its_own_search():
    features, y = make_classification(400, n_informative=6, n_classes=3, random_state=0)
    ours = RidgeClassifierCV(scoring=cutline.scorer("f1_macro")).fit(features, y)
    assert ours.best_score_ >= RidgeClassifierCV(scoring="f1_macro").fit(features, y).best_score_
    with pytest.raises(cutline.InputError, match="cv=5"):
        RidgeClassifierCV(scoring=BEST_F1).fit(X, Y)
    assert RidgeClassifierCV(scoring=BEST_F1, cv=5).fit(X, Y).best_score_ > 0.7
