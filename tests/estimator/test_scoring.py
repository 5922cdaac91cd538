"""The scorer assumes no positive class, and takes weights as scikit-learn's scorers do."""

import numpy as np
import pytest
import sklearn
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

import cutline
from tests.samples import gaussian

TRUTH, SCORES = gaussian(600, 0.1)
X = SCORES[:, None]
WORDS = np.where(TRUTH, "fraud", "ok")


def test_words_need_their_positive_class():
    model = LogisticRegression().fit(X, WORDS)
    with pytest.raises(cutline.InputError, match="Say which is positive"):
        cutline.scorer()(model, X, WORDS)
    assert (
        cutline.scorer(pos_label="fraud")(model, X, WORDS)
        == cutline.tune(TRUTH, SCORES, method="exact").value
    )
    with pytest.warns(cutline.CutlineWarning, match='Took "fraud"'):
        cutline.PluginClassifier(model).fit(X, WORDS)


def test_weights_are_routed_on_request():
    weights = np.where(TRUTH, 9.0, 1.0)
    rows = np.arange(600)

    def value(scorer, **params):
        model = LogisticRegression().set_fit_request(sample_weight=False)
        cv = [(rows, rows)]
        return cross_val_score(model, X, TRUTH, scoring=scorer, cv=cv, params=params)[0]

    weighted = cutline.tune(TRUTH, SCORES, sample_weight=weights, method="exact").value
    with pytest.raises(cutline.InputError, match="enable_metadata_routing"):
        cutline.scorer().set_score_request(sample_weight=True)
    with sklearn.config_context(enable_metadata_routing=True):
        asking = cutline.scorer().set_score_request(sample_weight=True)
        assert value(asking, sample_weight=weights) == weighted
        assert value(cutline.scorer().set_score_request(sample_weight="w"), w=weights) == weighted
        with pytest.raises(UnsetMetadataPassedError):
            value(cutline.scorer(), sample_weight=weights)
