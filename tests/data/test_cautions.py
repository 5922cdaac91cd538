"""Input that would be misread is read rightly, or refused with a way on that works."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

import cutline
from tests.samples import codes, gaussian, tagged, three_classes

TRUTH, SCORES = gaussian(600, 0.3)
PLAIN = cutline.tune(TRUTH, SCORES, method="exact")
SHUFFLED = pd.Series(SCORES).sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    "call",
    [
        lambda other: cutline.tune(pd.Series(TRUTH), other),
        lambda other: cutline.curve(pd.Series(TRUTH), other),
        lambda other: cutline.calibrate(pd.Series(TRUTH), other),
        lambda other: cutline.tune("y", other, data=pd.DataFrame({"y": TRUTH})),
        lambda other: cutline.tune(pd.Series(TRUTH), {"a": other, "b": other}, combine="any"),
        lambda other: cutline.tune(pd.Series(TRUTH), SCORES, cutline.cost(fp=1, fn=other)),
        lambda other: cutline.carry_over(PLAIN, pd.Series(SCORES), other),
        lambda other: cutline.monitor(PLAIN, other, y_true=pd.Series(TRUTH)),
        lambda other: PLAIN.predict(other, max_flagged=9, per=pd.Series(TRUTH)),
    ],
)
def test_an_index_in_another_order_is_refused(call):
    with pytest.raises(cutline.InputError, match=r"another order.*\.loc\["):
        call(SHUFFLED)


def test_both_ways_to_pair_rows_work():
    truth = pd.Series(TRUTH)
    assert cutline.tune(truth, SHUFFLED.loc[truth.index], method="exact") == PLAIN
    assert (
        cutline.tune(truth[SHUFFLED.index], SHUFFLED.to_numpy(), method="exact").value
        == PLAIN.value
    )
    shifted = pd.Series(SCORES, index=np.arange(600) + 1000)
    assert cutline.tune(truth, shifted, method="exact") == PLAIN


def test_columns_in_another_order_are_refused_unless_named():
    truth = np.arange(120) % 12
    scores = np.eye(12)[truth]
    with pytest.raises(cutline.InputError, match="named by class"):
        cutline.evaluate(truth.astype(str), scores)
    named = {str(place): own for place, own in enumerate(scores.T)}
    assert cutline.evaluate(truth.astype(str), named)["accuracy"].value == 1
    assert cutline.scorer("accuracy").of_scores(truth.astype(str), scores) < 1


CLASSES, BY_CLASS = three_classes(600)
TAGS, BY_TAG = tagged(300, 3)


@pytest.mark.parametrize(
    ("truth", "scores", "measure", "options"),
    [
        (TRUTH, SCORES, "f1", {}),
        (TRUTH, SCORES, "recall", {"subject_to": "precision>=0.9"}),
        (TRUTH, SCORES, "f1", {"by": np.arange(600) % 3}),
        (TRUTH, SCORES, "f1", {"by": np.arange(600) % 3, "joint": True}),
        (TRUTH, SCORES, "review_rate", {"subject_to": "precision>=0.9, npv>=0.95"}),
        (TRUTH * 1 + (SCORES > 0.9), SCORES, "quadratic_kappa", {}),
        (TAGS, BY_TAG, "f1_macro", {}),
        (TAGS, BY_TAG, "f1_micro", {}),
        (TAGS, BY_TAG, "recall_macro", {"subject_to": "precision>=0.7"}),
        (CLASSES, np.log(BY_CLASS), "f1_macro", {}),
    ],
)
@pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
def test_reversed_scores_are_refused_with_the_direction(truth, scores, measure, options):
    with pytest.raises(cutline.InputError, match=r'wrong way.*direction="lower"'):
        cutline.tune(truth, -scores, measure, **options)
    options = options | {"method": "exact"}
    mended = cutline.tune(truth, -scores, measure, direction="lower", **options)
    assert mended.value == pytest.approx(cutline.tune(truth, scores, measure, **options).value)


def test_a_few_distances_are_not_told_to_improve():
    with pytest.raises(cutline.InfeasibleError, match=r'^The data.*direction="lower"'):
        cutline.tune(TRUTH[:30], -SCORES[:30], "recall", subject_to="precision>=0.9")


def test_groups_on_their_own_scales_are_not_taken_for_reversed():
    rare, scores = gaussian(600, 0.05)
    common, others = gaussian(600, 0.9)
    truth = np.r_[rare, common]
    with pytest.warns(cutline.CutlineWarning, match="All rows together"):
        rule = cutline.tune(
            np.r_[truth, 1],
            np.r_[scores + 9, others, 0],
            by=["a"] * 600 + ["b"] * 600 + ["c"],
            method="exact",
        )
    assert rule.value > 0.9


def test_a_scorer_takes_a_model_that_is_reversed():
    assert cutline.scorer().of_scores(TRUTH, -SCORES) < 0.5


PREDICTED = SCORES >= 0.5
CONFIDENCE = np.maximum(SCORES, 1 - SCORES)


@pytest.mark.parametrize("engine", [pl.DataFrame, pl.LazyFrame, pd.DataFrame])
@pytest.mark.parametrize("whole", [1, 100])
@pytest.mark.parametrize("call", [cutline.tune, cutline.curve])
def test_confidence_in_the_predicted_class_is_refused(call, engine, whole):
    table = {"y": TRUTH * 1, "prediction_label": PREDICTED * 1, "s": whole * CONFIDENCE}
    with pytest.raises(cutline.InputError, match="confidence in the predicted class"):
        call("y", "s", data=engine(table))
    table["s"] = np.where(PREDICTED, table["s"], whole - table["s"])
    assert cutline.tune("y", "s", data=engine(table), method="exact").value == PLAIN.value


def test_the_command_sees_the_prediction_beside_the_score(run, folder):
    words = np.array(["ham", "spam"])
    result = pl.DataFrame({"label": words[PREDICTED * 1], "score": CONFIDENCE}).to_struct()
    pl.DataFrame({"truth": words[TRUTH * 1], "result": result}).write_ndjson("f.jsonl")
    command = "tune", "f.jsonl", "--positive", "spam", "--method=exact", "--json"
    assert "confidence in the predicted class" in run(*command).err
    assert run(*command, "--score", "result").json["value"] == PLAIN.value


def test_high_scores_beside_a_prediction_are_not_always_confidences():
    is_right = PREDICTED == TRUTH
    table = {"y": is_right, "prediction": PREDICTED, "s": CONFIDENCE}
    assert cutline.tune("y", "s", "youden", data=table).value > 0.3
    table = {"y": TRUTH[PREDICTED], "prediction": SCORES[PREDICTED] > 0.8, "s": SCORES[PREDICTED]}
    assert cutline.tune("y", "s", "youden", data=table).value > 0.2


def test_two_dimensions_are_rows_by_labels_whatever_their_proportions():
    truth, scores = tagged(80, 20, 0.4)
    with pytest.raises(cutline.InputError, match="three averages"):
        cutline.tune(truth, scores)
    by_label = [cutline.evaluate(truth[:, j], scores[:, j], 0.5)["f1"].value for j in range(20)]
    assert cutline.evaluate(truth, scores, 0.5)["f1_macro"].value == pytest.approx(
        np.mean(by_label)
    )


@pytest.mark.parametrize(
    "options",
    [{"measure": "f1_macro"}, {"measure": "f1_micro"}, {"subject_to": "recall_macro>=0.1"}],
)
def test_more_dimensions_take_no_average_over_labels(options):
    with pytest.raises(cutline.InputError, match=r"reshape\(-1, labels\)"):
        cutline.tune(TAGS.reshape(10, 30, 3), BY_TAG.reshape(10, 30, 3), **options)


@pytest.mark.parametrize("measure", ["accuracy", "f1"])
def test_a_stray_label_is_no_third_grade(measure):
    with pytest.raises(cutline.InputError, match=r"2 at index 0.*ignore_labels=\[2\]"):
        cutline.tune(np.r_[2, TRUTH[1:]], SCORES, measure)


def test_one_hot_truth_is_of_classes():
    pairs = np.c_[1 - SCORES, SCORES]
    result = cutline.evaluate(np.eye(2)[TRUTH * 1], pairs, 0.5)
    assert result.counts == cutline.evaluate(TRUTH, SCORES, 0.5).counts
    assert "read_as" in codes(result)
    one_hot = np.eye(3)[CLASSES]
    for scores in (BY_CLASS, np.log(BY_CLASS)):
        rule = cutline.tune(one_hot, scores, "f1_macro")
        assert rule.offsets == cutline.tune(CLASSES, scores, "f1_macro").offsets
    as_tags = cutline.tune(one_hot, BY_CLASS, "f1_macro", per_label=True)
    assert (
        cutline.evaluate(one_hot, BY_CLASS, as_tags.thresholds)["f1_macro"].value == as_tags.value
    )


def test_named_one_hot_columns_keep_their_order():
    truth = pl.DataFrame({"spam": TRUTH, "ham": ~TRUTH})
    rule = cutline.tune(truth, np.c_[SCORES, 1 - SCORES], pos_label="spam", method="exact")
    assert rule.predict(np.c_[SCORES, 1 - SCORES]).tolist() == PLAIN.predict(SCORES).tolist()


@pytest.mark.parametrize(
    "engine", [pl.DataFrame, pl.LazyFrame, lambda t: duckdb.from_arrow(pl.DataFrame(t).to_arrow())]
)
def test_positives_with_no_score_are_not_dropped(engine):
    rows = np.arange(600)
    missed = np.where(TRUTH & (rows % 2 == 0), np.nan, SCORES)
    with pytest.raises(cutline.InputError, match="positives have no score"):
        cutline.tune("y", "s", data=engine({"y": TRUTH, "s": missed}), drop_missing=True)
    at_random = np.where(rows % 2 == 0, np.nan, SCORES)
    rule = cutline.tune("y", "s", data=engine({"y": TRUTH, "s": at_random}), drop_missing=True)
    assert rule.tuning.dropped == 300


def test_the_way_to_count_misses_gives_the_published_value(run, data_folder):
    command = "tune", data_folder / "detection/indoor-matched.csv", "--no-validate", "--json"
    refused = run(*command, "--drop-missing")
    advice = refused.err.partition(", use ")[2].partition(". ")[0]
    mended = run(*command, *advice.split(), "--method", "exact")
    assert mended.json["value"] == pytest.approx(0.452381, abs=1e-6)


def test_misses_count_in_a_long_table():
    truth, scores = [1, 1, 1, 0, 0], [0.9, 0.8, None, 0.85, 0.1]
    rule = cutline.tune(truth, scores, "f1_micro", row_id=range(5), label_name=[0] * 5)
    assert rule.value == pytest.approx(2 / 3)


def test_a_frame_of_a_sheet_is_refused_without_its_plan():
    with pytest.raises(cutline.InputError, match="no random sample"):
        cutline.tune("y", "s", data={"cutline_id": TRUTH, "y": TRUTH, "s": SCORES})


@pytest.mark.parametrize("engine", [pl.DataFrame, pl.LazyFrame])
def test_misses_are_counted_by_their_frequency(engine):
    table = {"y": [0, 0, 1, 1, 1], "s": [0.1, 0.6, 0.4, 0.9, None], "n": [900, 100, 100, 400, 500]}
    with pytest.raises(cutline.InputError, match="500 of the 1,000 positives have no score"):
        cutline.tune("y", "s", data=engine(table), frequency="n", drop_missing=True)
