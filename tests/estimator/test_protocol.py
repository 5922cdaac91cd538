"""The scorer, wherever scikit-learn takes one."""

import pickle

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV

import cutline
from tests.recipes import recipe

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


def test_a_threshold_search_of_scikit_learn_is_pointed_to_the_estimator():
    with pytest.raises(cutline.InputError, match="PluginClassifier"):
        TunedThresholdClassifierCV(LogisticRegression(), scoring=BEST_F1).fit(X, Y)
    assert not hasattr(BEST_F1, "_score_func")


def test_of_scores_can_be_pickled_inside_another_librarys_model():
    assert pickle.loads(pickle.dumps(BEST_F1.of_scores))([0, 1], [0.2, 0.9]) == 1


@pytest.mark.parametrize("counted", [False, True])
@pytest.mark.parametrize(
    ("truth", "scores", "value"),
    [
        (Y, np.full(len(Y), 0.5), 2 * Y.mean() / (1 + Y.mean())),
        (Y, 1000 - 0.01 * Y, 2 * Y.mean() / (1 + Y.mean())),
        (Y, 1.0 - Y, 2 * Y.mean() / (1 + Y.mean())),
        (0 * Y, X[:, 0], 0),
    ],
    ids=["constant", "crowded", "reversed", "no positives"],
)
def test_a_metric_never_stops_training(truth, scores, value, counted):
    seen = cutline.Accumulator()
    seen.update(truth, scores)
    given = (seen,) if counted else (truth, scores)
    assert BEST_F1.of_scores(*given) == pytest.approx(value)
    assert BEST_F1.metrics(*given, prefix="val/")["val/f1"] == pytest.approx(value)


@pytest.mark.parametrize(
    ("truth", "width"), [(np.zeros((9, 3)), 3), (np.zeros(9), 3), (np.arange(9) % 2, 3)]
)
def test_nor_does_a_batch_that_lacks_some_labels_or_classes(truth, width):
    scores = np.random.default_rng(0).dirichlet([1] * width, 9)
    assert 0 <= cutline.scorer("f1_macro").of_scores(truth, scores) <= 1


def test_the_recipe_for_lightgbm_weighs_the_rows():
    names = {"cutline": cutline, "X": X[:200], "y": Y[:200], "X_val": X[200:], "y_val": Y[200:]}
    exec(recipe("lightgbm.train"), names)
    weights = np.where(Y, 0.1, 1)
    rows = names["lightgbm"].Dataset(X, Y, weight=weights, params={"verbose": -1}).construct()
    expected = BEST_F1.of_scores(Y, X[:, 1], weights)
    assert names["metric"](X[:, 1], rows)[1] == pytest.approx(expected)
    assert expected != pytest.approx(BEST_F1.of_scores(Y, X[:, 1]))
