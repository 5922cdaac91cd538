"""Whatever container tunes can be applied, and gives the plain scores' result."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB

import cutline
from tests.samples import codes, gaussian, tagged, three_classes

TRUTH, SCORES = gaussian(400, 0.3)
WORDS = np.where(TRUTH, "fraud", "ok")
PLAIN = cutline.tune(TRUTH, SCORES, method="exact")
FLAGS = PLAIN.predict(SCORES).tolist()
PAIRS = np.c_[1 - SCORES, SCORES]
LOGITS = np.log(PAIRS) + np.random.default_rng(1).normal(0, 3, (400, 1))


class Vector:
    """As PySpark's."""

    def __init__(self, values):
        self.toArray = lambda: values

    def __len__(self):
        return 2


def vector(row):
    return {"type": 1, "size": None, "indices": None, "values": list(row)}


def labelled(row, names=("ok", "fraud")):
    items = [{"label": name, "score": float(own)} for name, own in zip(names, row, strict=True)]
    return sorted(items, key=lambda item: -item["score"])


BY_POSITION = {
    "array": lambda pairs: pairs,
    "lists": np.ndarray.tolist,
    "pandas lists": lambda pairs: pd.Series(pairs.tolist()),
    "pandas arrays": lambda pairs: pd.Series(list(pairs)),
    "polars lists": lambda pairs: pl.Series(pairs.tolist()),
    "polars arrays": pl.Series,
    "arrow lists": lambda pairs: pa.array(pairs.tolist()),
    "spark vectors": lambda pairs: pd.Series(map(Vector, pairs)),
    "stored vectors": lambda pairs: list(map(vector, pairs)),
}
BY_NAME = {
    "frame": lambda pairs: pl.DataFrame({"ok": pairs[:, 0], "fraud": pairs[:, 1]}),
    "mappings": lambda pairs: [{"ok": row[0], "fraud": row[1]} for row in pairs],
    "labelled": lambda pairs: list(map(labelled, pairs)),
}


@pytest.mark.parametrize("pairs", [PAIRS, LOGITS], ids=["probabilities", "logits"])
@pytest.mark.parametrize("form", [*BY_POSITION, *BY_NAME])
def test_two_scores_a_row_tune_and_decide_as_one_does(form, pairs, tmp_path):
    scores = (BY_POSITION | BY_NAME)[form](pairs)
    truth, options = (WORDS, {"pos_label": "fraud"}) if form in BY_NAME else (TRUTH, {})
    cutline.tune(truth, scores, method="exact", **options).save(tmp_path / "r.json")
    rule = cutline.load(tmp_path / "r.json")
    assert rule.value == PLAIN.value == cutline.scorer(**options).of_scores(truth, scores)
    assert ("read_as" in codes(rule)) == (pairs is LOGITS)
    assert rule.predict(scores).tolist() == FLAGS
    assert rule.predict((BY_POSITION | BY_NAME)[form](pairs[:1])).tolist() == FLAGS[:1]
    assert cutline.monitor(rule, scores).flag_rate == np.mean(FLAGS)
    assert (
        cutline.carry_over(PLAIN, SCORES, BY_POSITION["array"](pairs)).predict(pairs).tolist()
        == FLAGS
    )
    with pytest.warns(cutline.CutlineWarning, match="very rows"):
        assert cutline.evaluate(truth, scores, rule).counts == PLAIN.counts


@pytest.mark.parametrize(
    "pairs", [PAIRS.round(2), np.log(PAIRS), 100 * PAIRS, np.c_[-SCORES, SCORES]]
)
def test_of_scores_that_fix_each_other_the_threshold_is_on_the_positive_one(pairs):
    assert cutline.tune(TRUTH, pairs).threshold == cutline.tune(TRUTH, pairs[:, 1]).threshold


def test_the_first_column_can_be_the_positive_one():
    rule = cutline.tune(WORDS, LOGITS[:, ::-1], pos_label="fraud", method="exact")
    assert rule.predict(LOGITS[:, ::-1]).tolist() == FLAGS
    assert cutline.Rule(rule.threshold).predict(LOGITS[:, 1] - LOGITS[:, 0]).tolist() == FLAGS


def test_only_the_likelier_class_is_enough():
    best = [labelled(row)[0] for row in PAIRS]
    rule = cutline.tune(WORDS, best, pos_label="fraud", method="exact")
    assert rule.predict(best).tolist() == FLAGS
    assert (
        rule.predict([{"label": "ok", "score": 0.51}, {"label": "ok", "score": 0.99}]).tolist()
        == PLAIN.predict([0.49, 0.01]).tolist()
    )


def test_a_rule_reads_no_other_kind_of_pair():
    for tuned, given in ((PAIRS, LOGITS), (LOGITS, PAIRS)):
        with pytest.raises(cutline.InputError, match="not tuned on those"):
            cutline.tune(TRUTH, tuned).predict(given)


def test_a_rule_for_one_probability_finds_it_or_asks():
    assert PLAIN.predict(PAIRS).tolist() == FLAGS
    of_words = cutline.tune(WORDS, SCORES, pos_label="fraud", method="exact")
    assert of_words.predict(PAIRS[:, ::-1]).tolist() == FLAGS
    with pytest.raises(cutline.InputError, match="which to read"):
        cutline.Rule(0.5).predict(PAIRS)


def test_a_missing_row_is_a_gap():
    rows = [None, *PAIRS[1:].tolist()]
    with pytest.raises(cutline.InputError, match=r"missing value.*index 0"):
        cutline.tune(TRUTH, rows)
    assert (
        cutline.tune(TRUTH, rows, drop_missing=True).value
        == cutline.tune(TRUTH[1:], SCORES[1:]).value
    )


@pytest.mark.parametrize("pairs", [PAIRS, LOGITS], ids=["probabilities", "logits"])
@pytest.mark.parametrize("form", ["lists", "stored vectors", "labelled", "columns"])
def test_the_commands_apply_what_they_tune(run, folder, form, pairs):
    table = pl.DataFrame(
        {"label": WORDS if form == "labelled" else TRUTH * 1, "site": ["a", "b"] * 200}
    )
    options = ["--positive", "fraud"] if form == "labelled" else []
    if form == "columns":
        table = table.with_columns(p_0=pairs[:, 0], p_1=pairs[:, 1])
        options = ["--score", "p_*"]
    else:
        table = table.with_columns(probability=pl.Series((BY_POSITION | BY_NAME)[form](pairs)))
    table.write_parquet("f.parquet")
    table.write_ndjson("f.jsonl")
    options += ["--method", "exact"]
    for file, more in (("f.jsonl", []), ("f.parquet", ["--by", "site"])):
        found = run("tune", file, *options, *more, "-o", "r.json", "--no-validate", "--json").json
        assert more or found["value"] == PLAIN.value
        assert run("apply", "r.json", file, "-o", "out.parquet").status == 0
        flags = pl.read_parquet("out.parquet")["decision"]
        assert flags.sum() == found["counts"]["tp"] + found["counts"]["fp"]
        assert run("monitor", "r.json", file).status == 0
        written = run("sql", "r.json", "--dialect", "duckdb")
        if form in ("lists", "columns"):
            in_sql = duckdb.sql(f"SELECT {written.out} FROM 'f.parquet'").fetchall()
            assert [flag for (flag,) in in_sql] == flags.to_list()
        else:
            assert (written.status, "Name a column that holds" in written.err) == (2, True)


def test_sql_takes_no_logit_for_the_difference():
    rule = cutline.tune(WORDS, BY_NAME["frame"](LOGITS), pos_label="fraud")
    with pytest.raises(cutline.InputError, match="difference"):
        rule.to_sql("fraud")
    assert '"fraud"' in rule.to_sql("*", dialect="duckdb")


@pytest.mark.parametrize("form", ["pandas lists", "stored vectors", "labelled"])
def test_classes_come_in_containers_too(form):
    truth, scores = three_classes(300)
    given = (
        [labelled(row, range(3)) for row in scores]
        if form == "labelled"
        else BY_POSITION[form](scores)
    )
    rule = cutline.tune(truth, given, "f1_macro")
    assert rule.offsets == cutline.tune(truth, scores, "f1_macro").offsets
    assert rule.predict(given).tolist() == rule.predict(scores).tolist()


def test_probabilities_of_many_outputs():
    truth, features = tagged(300, 3)
    given = MultiOutputClassifier(GaussianNB()).fit(features, truth).predict_proba(features)
    matrix = np.column_stack([each[:, 1] for each in given])
    rule = cutline.tune(truth, given, "f1_macro")
    assert rule == cutline.tune(truth, matrix, "f1_macro")
    assert np.array_equal(rule.predict(given), rule.predict(matrix))
    with pytest.raises(cutline.InputError, match="label 2 one column"):
        cutline.tune(truth, [*given[:2], given[2][:, :1]], "f1_macro")


def test_unnamed_probabilities_are_read_in_the_order_of_the_classes():
    coded = np.where(TRUTH, 1, 2)
    rule = cutline.tune(coded, SCORES, pos_label=1, method="exact")
    assert rule.predict(PAIRS[:, ::-1]).tolist() == FLAGS
    of_the_negative_class = cutline.tune(TRUTH, 1 - SCORES, direction="lower")
    with pytest.raises(cutline.InputError, match="does not know which to read"):
        of_the_negative_class.predict(PAIRS)


def test_one_of_two_logits_is_refused():
    table = pl.DataFrame({"y": TRUTH, "logit_false": LOGITS[:, 0], "logit_true": LOGITS[:, 1]})
    rule = cutline.tune("y", "logit_*", data=table)
    with pytest.raises(cutline.InputError, match="only one of them"):
        rule.predict("logit_true", data=table)
    with pytest.raises(cutline.InputError, match="only one of them"):
        rule.to_sql("logit_true")


def test_the_other_class_alone_gives_the_complement_and_a_stranger_is_refused():
    rows = [{"fraud": score, "ok": 1 - score} for score in SCORES]
    rule = cutline.tune(WORDS, rows, pos_label="fraud")
    assert rule.predict([{"ok": 0.99}, {"ok": 0.01}]).tolist() == [False, True]
    with pytest.raises(cutline.InputError, match="neutral"):
        rule.predict([{"label": "fraud", "score": 0.9}, {"label": "neutral", "score": 0.4}])


def test_scores_of_another_kind_than_in_tuning_are_refused():
    with pytest.raises(cutline.InputError, match="tuned on probabilities"):
        cutline.evaluate(TRUTH, LOGITS, PLAIN)
    with pytest.raises(cutline.InputError, match="tuned on the logs"):
        cutline.tune(TRUTH, np.log(PAIRS)).predict(PAIRS)
    with pytest.raises(cutline.InputError, match="not their logs"):
        cutline.tune(TRUTH, PAIRS).predict(np.log(PAIRS))
    with pytest.warns(cutline.CutlineWarning, match="confidence in the predicted class"):
        PLAIN.predict(PAIRS.max(axis=1))


def test_two_models_probabilities_are_not_subtracted():
    with pytest.raises(cutline.InputError, match="do not sum to 1"):
        cutline.tune(TRUTH, np.c_[SCORES**2, SCORES])


@pytest.mark.parametrize("pairs", [PAIRS, LOGITS])
def test_a_calibration_reads_the_pairs_that_it_was_fitted_on(pairs):
    expected = cutline.calibrate(TRUTH, SCORES).predict(SCORES)
    assert cutline.calibrate(TRUTH, pairs).predict(pairs) == pytest.approx(expected, abs=0.05)


def test_default_names_of_hugging_face_are_the_classes_0_and_1():
    rows = [{"label": f"LABEL_{int(s > 0.5)}", "score": max(s, 1 - s)} for s in SCORES]
    assert cutline.tune(TRUTH.astype(int), rows, method="exact").predict(rows).tolist() == FLAGS


def test_lists_of_one_score_are_applied(run, folder):
    pl.DataFrame({"y": TRUTH, "s": SCORES[:, None].tolist()}).write_parquet("keras.parquet")
    run("tune", "keras.parquet", "--label=y", "--score=s", "--method=exact", "-o", "r.json")
    run("apply", "r.json", "keras.parquet", "-o", "out.parquet")
    assert pl.read_parquet("out.parquet")["decision"].to_list() == FLAGS
