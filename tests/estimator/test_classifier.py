import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import cutline
from cutline import Holdout, PluginClassifier
from tests.samples import codes

X, y = make_classification(400, 6, weights=[0.85], flip_y=0.05, random_state=0)
WEIGHTS = np.random.default_rng(0).uniform(0.2, 3, len(y))


def expected_failures(estimator):
    """Only those that do fail. scikit-learn exempts its own tuner from all three."""
    checks = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    failures = dict.fromkeys(checks, "repeated rows fall into other folds")
    if estimator.measure == "f1_macro":
        failures["check_classifiers_train"] = "predict does not follow the larger probability"
    return failures


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [PluginClassifier(), PluginClassifier(LogisticRegression(), measure="f1_macro")],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def plugin(estimator=None, **options):
    return PluginClassifier(estimator or LogisticRegression(), **{"method": "exact"} | options)


def test_algorithm_1_step_by_step():
    model = plugin(measure="gmean", cv=Holdout(0.3, shuffle=False), refit=False).fit(X, y)
    first = math.ceil(len(y) * 0.3)
    by_hand = LogisticRegression().fit(X[:first], y[:first])
    rule = cutline.tune(y[first:], by_hand.predict_proba(X[first:])[:, 1], "gmean", method="exact")
    assert model.threshold_ == rule.threshold
    assert np.array_equal(model.predict(X), rule.predict(by_hand.predict_proba(X)[:, 1]))


def test_out_of_fold_scores_are_pooled_and_the_model_refitted():
    model = plugin(cv=KFold(4), n_jobs=2).fit(X, y)
    pooled = cross_val_predict(LogisticRegression(), X, y, cv=KFold(4), method="predict_proba")
    assert model.threshold_ == cutline.tune(y, pooled, method="exact").threshold
    assert np.allclose(model.estimator_.coef_, LogisticRegression().fit(X, y).coef_)


def test_holdout_is_stratified_and_sized_exactly():
    labels = np.arange(100) < 20
    train, test = next(Holdout(0.55).split(labels, labels))
    assert (len(train), labels[train].sum(), labels[test].sum()) == (55, 11, 9)
    rare = np.arange(100) < 2
    assert [rare[part].sum() for part in next(Holdout(0.9).split(rare, rare))] == [1, 1]


def test_a_frozen_model_is_only_scored():
    fitted = LogisticRegression().fit(X[:200], y[:200])
    model = plugin(FrozenEstimator(fitted)).fit(X[200:], y[200:])
    assert (
        model.threshold_
        == cutline.tune(y[200:], fitted.predict_proba(X[200:]), method="exact").threshold
    )


@pytest.mark.parametrize("estimator", [LogisticRegression(), LinearSVC()])
def test_the_first_class_can_be_positive(estimator):
    names = np.where(y, "fraud", "ok")
    model = plugin(estimator, pos_label="fraud", cv=KFold(4)).fit(X, names)
    expected = plugin(estimator, cv=KFold(4)).fit(X, y).predict(X)
    assert np.array_equal(model.predict(X) == "fraud", expected)


@pytest.mark.parametrize("wrap", [pd.DataFrame, pl.DataFrame, sparse.coo_array, np.ndarray.tolist])
def test_any_container_of_features(wrap):
    assert plugin().fit(wrap(X), y).rule_.counts == plugin().fit(X, y).rule_.counts


def test_text_and_kernels_pass_through():
    texts = ["buy now" if label else "see you" for label in y]
    model = plugin(make_pipeline(CountVectorizer(), LogisticRegression())).fit(texts, y)
    assert model.predict(["buy", "see"]).tolist() == [1, 0]
    kernel = plugin(SVC(kernel="precomputed")).fit(X @ X.T, y)
    assert kernel.rule_.counts == plugin(SVC(kernel="linear")).fit(X, y).rule_.counts


def test_time_series_and_group_splits():
    assert plugin(cv=TimeSeriesSplit(3)).fit(X, y).rule_.tuning.rows == 300
    groups = np.arange(len(y)) // 10
    splits = list(GroupKFold(4).split(X, y, groups))
    expected = plugin(cv=splits).fit(X, y).threshold_
    assert plugin(cv=GroupKFold(4)).fit(X, y, groups=groups).threshold_ == expected
    with sklearn.config_context(enable_metadata_routing=True):
        assert plugin(cv=GroupKFold(4)).fit(X, y, groups=groups).threshold_ == expected


def test_default_folds_keep_groups_whole():
    twice = np.repeat(np.arange(len(y)), 2)
    model = plugin(KNeighborsClassifier(1))
    assert model.fit(X[twice], y[twice], groups=twice).rule_.value < 0.8
    assert model.fit(X[twice], y[twice]).rule_.value > 0.85


def test_weights_reach_model_and_threshold_with_routing_on_or_off():
    off = plugin().fit(X, y, sample_weight=WEIGHTS)
    assert np.allclose(off.estimator_.coef_, LogisticRegression().fit(X, y, WEIGHTS).coef_)
    assert off.rule_.counts.total == pytest.approx(WEIGHTS.sum())
    piped = plugin(make_pipeline("passthrough", LogisticRegression()))
    assert piped.fit(X, y, sample_weight=WEIGHTS).rule_ == off.rule_
    default = PluginClassifier().fit(X, y, sample_weight=WEIGHTS).rule_
    with sklearn.config_context(enable_metadata_routing=True):
        asking = LogisticRegression().set_fit_request(sample_weight=True)
        assert plugin(asking).fit(X, y, sample_weight=WEIGHTS).rule_ == off.rule_
        assert PluginClassifier().fit(X, y, sample_weight=WEIGHTS).rule_ == default
        assert plugin().fit(X, y).rule_.counts.total == len(y)


def test_a_model_that_takes_no_weights_is_reported():
    with pytest.warns(cutline.CutlineWarning, match="takes no sample_weight"):
        plugin(KNeighborsClassifier()).fit(X, y, sample_weight=WEIGHTS)


def test_in_a_pipeline_in_a_search_and_pickled():
    pipeline = make_pipeline(StandardScaler(), plugin())
    grid = {
        "pluginclassifier__measure": ["precision", "f2"],
        "pluginclassifier__estimator__tol": [1e-3],
    }
    search = GridSearchCV(pipeline, grid, scoring="recall", cv=2).fit(X, y)
    assert search.best_params_["pluginclassifier__measure"] == "f2"
    assert np.array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


@pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
@pytest.mark.parametrize("positives", [1, 2, 3])
def test_fewer_positives_than_folds(positives):
    rows = np.r_[np.flatnonzero(y)[:positives], np.flatnonzero(y == 0)[:60]]
    rule = PluginClassifier().fit(X[rows], y[rows]).rule_
    assert (rule.counts.positives, rule.counts.negatives) == (positives, 60)
    assert ("tuned_in_sample" in codes(rule)) == (positives == 1)


def test_prior_fits_once(monkeypatch):
    fits, fit = [], LogisticRegression.fit
    monkeypatch.setattr(LogisticRegression, "fit", lambda *a: fits.append(1) or fit(*a))
    assert plugin(measure="am", method="prior").fit(X, y).threshold_ == y.mean()
    assert len(fits) == 1


def test_the_default_penalty_follows_the_signal():
    noise = np.random.default_rng(0).normal(size=(len(y), 100))
    with pytest.warns(cutline.CutlineWarning):
        on_noise = PluginClassifier().fit(noise, y).estimator_.C_
    assert on_noise <= 0.01 < 10 <= PluginClassifier().fit(X, X[:, 0] > 0).estimator_.C_


@pytest.mark.parametrize(
    ("options", "message"),
    [({"refit": False}, "Holdout"), ({"cv": 1}, "2 or more"), ({"measure": "auc"}, "independent")],
)
def test_bad_options(options, message):
    with pytest.raises(cutline.InputError, match=message):
        plugin(**options).fit(X, y)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_default_model_does_not_inflate_rare_indicators(form):
    rng = np.random.default_rng(0)
    X = np.c_[6.0 * (np.arange(200) < 3), rng.integers(0, 3, 200), np.ones(200)]
    model = cutline.PluginClassifier().fit(form(X), X[:, 1] + rng.normal(size=200) > 1)
    assert model.estimator_.scaler_.scale_ == pytest.approx([3, X[:, 1].std(), 1])
