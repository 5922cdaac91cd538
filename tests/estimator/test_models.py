"""Models as other libraries make them."""

import numpy as np
import pytest
from sklearn.ensemble import IsolationForest, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

import cutline
from tests.samples import codes, gaussian

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")


TRUTH, SCORES = gaussian(400, 0.3)


HALF = np.arange(400) % 2


FEATURES = np.random.default_rng(2).normal(np.c_[TRUTH, HALF])


@pytest.mark.parametrize(
    ("model", "truth", "remedy"),
    [
        (SVC(decision_function_shape="ovo"), TRUTH + HALF, 'shape="ovr"'),
        (IsolationForest(n_estimators=5), TRUTH, "score_samples"),
    ],
)
def test_a_model_whose_scores_are_not_by_class_is_refused(model, truth, remedy):
    with pytest.raises(cutline.InputError, match=remedy):
        cutline.PluginClassifier(model, measure="f1_macro").fit(FEATURES, truth)


def test_one_vs_rest_can_go_inside():
    truth = np.c_[TRUTH, HALF]
    plugin = cutline.PluginClassifier(GaussianNB())
    inside = cutline.PluginClassifier(OneVsRestClassifier(GaussianNB()), measure="f1_macro")
    assert f1_score(truth, inside.fit(FEATURES, truth).predict(FEATURES), average="macro") > 0.6
    assert (
        OneVsOneClassifier(plugin).fit(FEATURES, TRUTH + HALF).score(FEATURES, TRUTH + HALF) > 0.4
    )


def test_weights_reach_the_members_of_a_vote_but_not_past_a_sampler():
    weights = np.where(TRUTH, 9.0, 1.0)
    vote = VotingClassifier([("a", GaussianNB()), ("b", LogisticRegression())], voting="soft")
    fitted = cutline.PluginClassifier(vote).fit(FEATURES, TRUTH, sample_weight=weights)
    expected = vote.fit(FEATURES, TRUTH, sample_weight=weights).predict_proba(FEATURES)
    assert np.allclose(fitted.predict_proba(FEATURES), expected)
    sampler = type("Sampler", (FunctionTransformer,), {"fit_resample": None})()
    model = cutline.PluginClassifier(make_pipeline(sampler, GaussianNB()))
    assert "unweighted_model" in codes(model.fit(FEATURES, TRUTH, sample_weight=weights).rule_)
