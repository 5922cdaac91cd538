"""New scores on another scale."""

import numpy as np
import polars as pl
import pytest

import cutline
from tests.samples import gaussian, tagged, three_classes

Y, S = gaussian(600, 0.3)


TABLE = pl.DataFrame({"y": Y.astype(int), "s": S, "g": ["en", "fr"] * 300})


COLUMNS = "--label", "y", "--score", "s"


@pytest.fixture(autouse=True)
def in_a_folder_with_scores(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("f.csv")


def test_scores_on_another_scale(run):
    truth, probabilities = three_classes(300)
    with pytest.raises(cutline.InputError, match="negative score"):
        cutline.tune(truth, probabilities, "f1_macro").predict(np.log(probabilities))
    run("tune", "f.csv", *COLUMNS, "-o", "r.json")
    assert "Warning" not in run("apply", "r.json", "f.csv").err
    TABLE.with_columns(pl.col("s") * 100).write_csv("f.csv")
    assert "same scale" in run("apply", "r.json", "f.csv").err


@pytest.mark.parametrize("data", [TABLE, TABLE.lazy()], ids=["in memory", "lazy"])
def test_the_library_warns_of_another_scale_too(data):
    rule = cutline.tune("y", "s", data=TABLE)
    bands = cutline.Bands({"block": 0.99, "review": rule}, otherwise="allow")
    for each in (rule, bands, cutline.tune("y", "s", by="g", data=TABLE)):
        each.predict("s", data=data)
        with pytest.warns(cutline.CutlineWarning, match="same scale") as caught:
            each.predict("s", data=data.with_columns(pl.col("s") * 100))
        assert [warning.filename for warning in caught] == [__file__]


def test_for_labels_too_but_not_of_one_rare_score():
    truth, scores = tagged(300, 3)
    with pytest.warns(cutline.CutlineWarning, match="same scale"):
        cutline.tune(truth, scores, "f1_macro").predict(scores * 1000)
    assert cutline.tune(Y, S).predict([50.0]).all()


def test_probabilities_for_a_rule_on_logits_or_logarithms():
    for tuned_on, given in ((np.log(S / (1 - S)), S), (np.log(S), S), (S, np.log(S) / 9)):
        rule = cutline.tune(Y, tuned_on)
        rule.predict(tuned_on)
        with pytest.warns(cutline.CutlineWarning, match="same scale"):
            rule.predict(given)


def test_a_cascade_checks_its_confidences():
    stages = cutline.Stages({"a": Y, "b": Y | True}, {"a": np.log(S)}, {"a": 1, "b": 9})
    rule = cutline.tune(stages, subject_to="accuracy_loss<=0.05")
    with pytest.warns(cutline.CutlineWarning, match="same scale"):
        rule.predict({"a": S})
