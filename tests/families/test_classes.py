import duckdb
import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import cutline
from tests.samples import three_classes

TRUTH, SCORES = three_classes(1500)
NAMES = np.array(["ok", "spam", "it's abuse"])
COSTS = np.array([[0, 1, 1], [4, 0, 1], [20, 2, 0]])
MEASURES = {
    "f1_macro": lambda y, p: metrics.f1_score(y, p, average="macro"),
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "gmean": lambda y, p: metrics.recall_score(y, p, average=None).prod() ** (1 / 3),
    "accuracy": metrics.accuracy_score,
    cutline.cost_matrix(COSTS, rows="true"): lambda y, p: -COSTS[y, p].mean(),
}


@pytest.mark.parametrize("measure", MEASURES, ids=str)
@pytest.mark.parametrize("method", ["exact", "smooth"])
def test_never_worse_than_argmax_and_true_to_its_value(measure, method):
    for seed in range(8):
        truth, scores = three_classes(150 * (seed + 1), seed)
        scores = np.log(scores) if seed % 2 else scores
        rule, judge = cutline.tune(truth, scores, measure, method=method), MEASURES[measure]
        value = judge(truth, rule.predict(scores))
        assert value >= judge(truth, scores.argmax(axis=1)) - 1e-12
        assert rule.value == pytest.approx(abs(value))
    with pytest.warns(cutline.CutlineWarning, match="tuned on"):
        assert cutline.evaluate(truth, scores, rule, measure=measure)[
            measure
        ].value == pytest.approx(abs(value))


def test_offsets_beat_argmax_on_new_rows():
    rule, new = cutline.tune(TRUTH, SCORES, "balanced_accuracy"), three_classes(20_000, 1)
    tuned, plain = (cutline.evaluate(*new, r)["balanced_accuracy"] for r in (rule, None))
    assert tuned.low > plain.high + 0.05
    check = cutline.validate(TRUTH, SCORES, "balanced_accuracy")
    assert check.estimate.low < tuned.value < check.estimate.high


def test_named_columns_files_and_sql(run, tmp_path):
    table = pl.DataFrame(
        {"y": NAMES[TRUTH]} | {f"p_{n}": SCORES[:, j] for j, n in enumerate(NAMES)}
    )
    table.write_csv(file := tmp_path / "scores.csv")
    options = "--label", "y", "--score", "p_*", "--measure", "f1_macro"
    assert run("tune", file, *options, "-o", tmp_path / "rule.json").status == 0
    assert run("apply", tmp_path / "rule.json", file, "-o", file).status == 0
    expected = NAMES[cutline.tune(TRUTH, SCORES, "f1_macro").predict(SCORES)].tolist()
    assert pl.read_csv(file)["decision"].to_list() == expected
    query = f"select {cutline.load(tmp_path / 'rule.json').to_sql('p_*')} from read_csv(?)"
    assert [row[0] for row in duckdb.execute(query, [str(file)]).fetchall()] == expected


def test_the_task_comes_from_the_truth():
    assert cutline.tune(np.eye(3)[TRUTH], SCORES / 2, "f1_macro").threshold.shape == (3,)
    assert cutline.tune(TRUTH > 0, np.c_[SCORES[:, 0], 1 - SCORES[:, 0]], "f1_macro").threshold < 1
    with pytest.raises(cutline.InputError, match="f1_macro"):
        cutline.tune(TRUTH, SCORES, "f1")
    with pytest.raises(cutline.InputError, match="which column is which class"):
        cutline.tune(NAMES[TRUTH % 2], SCORES, "f1_macro")


def test_the_estimator():
    model = cutline.PluginClassifier(measure="balanced_accuracy").fit(np.log(SCORES), NAMES[TRUTH])
    assert metrics.balanced_accuracy_score(NAMES[TRUTH], model.predict(np.log(SCORES))) > 0.7


@pytest.mark.parametrize("rows", [106, 146, 428])
def test_no_decision_rests_on_a_tie_that_rounding_could_break_either_way(rows):
    truth, scores = three_classes(rows)
    tied = scores.round(1)
    rule = cutline.tune(truth, tied, "balanced_accuracy")
    raised = np.sort(np.log(tied.clip(1e-12)) + rule.offsets, axis=1)
    assert (raised[:, -1] - raised[:, -2]).min() > 1e-13
