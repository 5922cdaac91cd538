"""Weighted averages, and averages that leave a class out, against scikit-learn."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import f1_score

import cutline
from tests.samples import gaussian, three_classes

CLASSES, BY_CLASS = three_classes(400)
TAGS = [np.column_stack(part) for part in zip(gaussian(300, 0.5), gaussian(300, 0.1), strict=True)]


@pytest.mark.parametrize(
    ("truth", "scores", "options"),
    [(CLASSES, BY_CLASS, {}), (*TAGS, {}), (*TAGS, {"per_label": False}), (*gaussian(300), {})],
)
@pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
def test_a_weighted_average_goes_by_support(truth, scores, options):
    rule = cutline.tune(truth, scores, "f1_weighted", **options, method="exact")
    expected = f1_score(truth, rule.predict(scores), average="weighted")
    assert rule.value == pytest.approx(expected)
    assert cutline.evaluate(truth, scores, rule)["f1_weighted"].value == pytest.approx(expected)
    by_macro = cutline.tune(truth, scores, "f1_macro", **options, method="exact").predict(scores)
    assert rule.value >= f1_score(truth, by_macro, average="weighted") - 1e-12


def test_one_threshold_for_a_weighted_average_is_the_best():
    truth, scores = (part[:60] for part in TAGS)
    best = max(f1_score(truth, scores >= cut, average="weighted") for cut in scores.ravel())
    assert cutline.tune(truth, scores, "f1_weighted", per_label=False).value == pytest.approx(best)


@pytest.mark.parametrize("average", ["micro", "macro", "weighted"])
def test_a_background_class_keeps_its_rows(average):
    measure = f"f1_{average}"
    check = cutline.validate(CLASSES, BY_CLASS, measure, background=0)
    truth, scores = three_classes(400, seed=1)
    for found, y, s in (
        (check.rule.value, CLASSES, BY_CLASS),
        (cutline.evaluate(truth, scores, check.rule)[measure].value, truth, scores),
    ):
        assert found == pytest.approx(
            f1_score(y, check.rule.predict(s), labels=[1, 2], average=average)
        )
    assert check.estimate.low < check.rule.value < check.estimate.high


def test_ignoring_a_class_that_is_predicted_points_to_background(run, folder):
    truth = [0] * 40 + [1] * 20 + [2] * 20 + [1]
    scores = [[0.8, 0.1, 0.1]] * 40 + [[0.5, 0.4, 0.1]] * 20 + [[0.5, 0.1, 0.4]] * 20
    scores += [[0.95, 0.03, 0.02]]
    with pytest.raises(cutline.InputError, match="background=0"):
        cutline.tune(truth, scores, "f1_micro", ignore_labels=[0])
    pl.DataFrame({"label": truth, "scores": scores}).write_parquet("f.parquet")
    found = run("tune", "f.parquet", "--measure", "f1_micro", "--background", 0, "--json").json
    assert found["value"] == pytest.approx(80 / 81)
    with pytest.raises(cutline.InputError, match="accuracy is none"):
        cutline.tune(truth, scores, "accuracy", background=0)
