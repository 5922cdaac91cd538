"""A class, or a way out, against brute force and on new rows."""

import json
import pickle
import sqlite3
import subprocess
import sys
from fractions import Fraction

import duckdb
import numpy as np
import polars as pl
import pytest
from scipy.special import softmax
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import cutline
from benchmarks.slow_paths import class_scores

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")

NAMES = np.array(["ash", "elm", "fir", "oak", "other"])


def trees(rows, seed=0, unknown=0.2, bias=0.0):
    """With ``bias``, the model is too fond of its first class."""
    rng = np.random.default_rng(seed)
    truth = np.where(rng.random(rows) < unknown, 4, rng.integers(4, size=rows))
    logits = rng.normal(size=(rows, 5)) + 2.5 * np.eye(5)[truth]
    logits[:, 0] += bias
    return NAMES[truth], softmax(1.5 * logits[:, :4], axis=1)


def at_each_cut(scores, way_out):
    top = scores.max(axis=1)
    cuts = [*np.unique(top), np.inf]
    return [np.where(top >= cut, NAMES[scores.argmax(axis=1)], way_out) for cut in cuts]


def risk(truth, given, way_out="other"):
    return np.mean((truth != given)[given != way_out])


ORACLES = {
    "accuracy": metrics.accuracy_score,
    "f1_macro": lambda y, given: metrics.f1_score(y, given, average="macro"),
    "balanced_accuracy": metrics.balanced_accuracy_score,
}


@pytest.mark.parametrize("measure", ORACLES)
@pytest.mark.parametrize("seed", range(4))
def test_one_exact_threshold_is_the_best_of_all(measure, seed):
    truth, scores = trees(70, seed)
    scores = scores.round(1 + seed % 2)
    rule = cutline.tune(truth, scores, measure, otherwise="other", method="exact")
    best = max(ORACLES[measure](truth, given) for given in at_each_cut(scores, "other"))
    assert rule.value == pytest.approx(best)
    assert ORACLES[measure](truth, rule.predict(scores)) == pytest.approx(best)
    each = cutline.tune(truth, scores, measure, otherwise="other", method="exact", per_label=True)
    assert ORACLES[measure](truth, each.predict(scores)) == pytest.approx(each.value)
    assert each.value >= best - 1e-12


@pytest.mark.parametrize("seed", range(6))
def test_exact_abstaining_is_the_best_of_all(seed):
    truth, scores = trees(80, seed, unknown=0)
    scores = scores.round(2)
    points = [
        (Fraction(int(n), 80), Fraction(int((truth != given).sum() - 80 + n), int(n)))
        for given in at_each_cut(scores, "abstain")
        if (n := (given != "abstain").sum())
    ]
    rule = cutline.tune(truth, scores, "coverage", subject_to="risk<=3%", method="exact")
    assert np.mean(rule.predict(scores) != "abstain") == pytest.approx(rule.value)
    assert rule.value == pytest.approx(float(max(c for c, r in points if r <= Fraction(3, 100))))
    rule = cutline.tune(truth, scores, "risk", subject_to="coverage>=0.9", method="exact")
    assert rule.value == pytest.approx(float(min(r for c, r in points if c >= Fraction(9, 10))))


def test_two_class_columns_are_classes_and_not_right_or_wrong():
    second = np.array([0.99, 0.95, 0.9, 0.85, 0.02, 0.04, 0.08, 0.12, 0.6, 0.45])
    truth, scores = [2, 2, 2, 2, 1, 1, 1, 1, 1, 2], np.c_[1 - second, second]
    assert (
        cutline.tune(truth, scores, "coverage", subject_to="risk<=5%", method="exact").value == 0.8
    )


@pytest.mark.parametrize(("bias", "guarantee"), [(0, None), (2, None), (2, 0.9)])
def test_risk_holds_on_new_rows(bias, guarantee):
    truth, scores = trees(40_000, 99, bias=bias)
    options = {"subject_to": "risk<=12%", "otherwise": "other", "guarantee": guarantee}
    rules = [
        cutline.tune(*trees(3000, seed, bias=bias), "coverage", **options) for seed in range(25)
    ]
    risks = np.array([risk(truth, rule.predict(scores)) for rule in rules])
    assert np.mean(risks > 0.12) <= (0.16 if guarantee else 0.28)
    assert risks.mean() > 0.07


def test_classes_share_a_threshold_unless_they_differ():
    def tuned(bias):
        return cutline.tune(
            *trees(3000, bias=bias), "coverage", subject_to="risk<=12%", otherwise="other"
        )

    assert len(set(tuned(0).thresholds)) == 1
    ash, *others = tuned(2).thresholds
    assert ash > max(others)


def test_a_class_that_cannot_keep_its_floor_is_never_given():
    truth, scores = trees(4000)
    is_noise = (truth == "ash") & (np.arange(4000) % 2 == 0)
    truth = np.where(is_noise, "other", truth)
    rule = cutline.tune(truth, scores, "coverage", subject_to="precision>=0.85", otherwise="other")
    assert rule.switched_off == {"ash"}
    assert '"ash"' in rule.findings[0].message
    result = cutline.evaluate(truth, scores, rule, subject_to="precision>=0.85")
    assert result.passed
    assert len(result.requirements) == 3


def test_a_review_is_bought_where_it_is_cheaper_than_the_mistake():
    truth, scores = trees(6000, unknown=0)
    costs = {a: {b: 10.0 * (a != b) for b in NAMES[:4]} | {"review": 1} for a in NAMES[:4].tolist()}
    matrix = cutline.cost_matrix(costs, rows="true")
    rule = cutline.tune(truth, scores, matrix)
    given = rule.predict(scores)
    paid = np.where(given == "review", 1, 10 * (given != truth))
    assert rule.value == pytest.approx(paid.mean())
    assert paid.mean() < 0.8 * np.mean(10 * (NAMES[scores.argmax(axis=1)] != truth))
    as_array = cutline.cost_matrix(np.c_[10 - 10 * np.eye(4), np.ones(4)], rows="true")
    assert cutline.tune(truth, scores, as_array, otherwise="review").value == rule.value


def test_offsets_come_in_where_the_measure_gains():
    plain, biased = (
        cutline.tune(*trees(3000, bias=bias), "f1_macro", otherwise="other") for bias in (0, 2)
    )
    assert not any(plain.offsets)
    assert biased.offsets[0] < min(biased.offsets[1:])


def test_distances_and_weights_mean_what_they_do_elsewhere():
    truth, scores = trees(300)
    options = {"otherwise": "other", "method": "exact"}
    rule = cutline.tune(truth, scores, "accuracy", **options)
    mirrored = cutline.tune(truth, -scores, "accuracy", direction="lower", **options)
    assert (rule.predict(scores) == mirrored.predict(-scores)).all()
    assert pickle.loads(pickle.dumps(mirrored)) == mirrored
    repeats = np.arange(300) % 3
    weighted = cutline.tune(truth, scores, "f1_macro", sample_weight=repeats, **options)
    repeated = cutline.tune(truth.repeat(repeats), scores.repeat(repeats, 0), "f1_macro", **options)
    assert weighted.value == pytest.approx(repeated.value)


@pytest.mark.parametrize("classes", [("a'b", "c", "d"), (1, 2, 3)])
@pytest.mark.parametrize("offsets", [(), (0.1, 0, -0.1)])
def test_every_way_of_deciding_agrees(classes, offsets):
    rule = cutline.TopClassRule(
        classes=classes, thresholds=(0.5, np.inf, -np.inf), otherwise="ask", offsets=offsets
    )
    scores = np.random.default_rng(0).random((200, 3)).round(1)
    frame = pl.DataFrame({f"p_{name}": scores[:, place] for place, name in enumerate(classes)})
    given = rule.predict(scores).tolist()
    assert [rule.predict(row) for row in scores.tolist()] == given
    texts = list(map(str, given))
    assert rule.predict("p_*", data=frame.lazy()).collect()["decision"].to_list() == texts
    query = f"SELECT {rule.to_sql('p_*', dialect='duckdb')} FROM frame"
    assert [row for (row,) in duckdb.sql(query).fetchall()] == texts
    database = sqlite3.connect(":memory:")
    frame.to_pandas().to_sql("t", database)
    assert [row for (row,) in database.execute(f"SELECT {rule.to_sql('p_*')} FROM t")] == texts
    database.close()


def test_aurc_is_the_mean_risk_down_to_each_row():
    truth, scores = trees(200, unknown=0)
    is_right = truth == NAMES[scores.argmax(axis=1)]
    in_order = is_right[np.argsort(-scores.max(axis=1))]
    area = np.mean(np.cumsum(~in_order) / np.arange(1, 201))
    assert cutline.evaluate(truth, scores, 0.6, otherwise="ask")["aurc"].value == pytest.approx(
        area
    )
    assert cutline.evaluate(is_right, scores.max(axis=1), 0.6)["aurc"].value == pytest.approx(area)


def test_it_is_judged_by_group_and_names_its_way_out():
    truth, scores = trees(1500)
    check = cutline.validate(truth, scores, "accuracy", otherwise="other")
    assert '"other" has recall of' in str(check)
    site = np.arange(1500) % 2
    result = cutline.evaluate(truth, scores, check.rule, by=site)
    given = check.rule.predict(scores)
    assert result.by[1]["coverage"].value == pytest.approx(np.mean(given[site == 1] != "other"))
    assert result["risk"].value == pytest.approx(risk(truth, given))


@pytest.mark.filterwarnings("error::cutline.errors.ScaleWarning")
def test_it_is_carried_over_and_monitored():
    truth, scores = trees(4000)
    rule = cutline.tune(truth, scores, "coverage", subject_to="risk<=12%", otherwise="other")
    moved = cutline.carry_over(rule, scores, np.log(scores))
    assert (moved.predict(np.log(scores)) == rule.predict(scores)).all()
    labels, new = trees(4000, 1)
    assert not cutline.monitor(rule, new, y_true=labels).alarm
    assert not cutline.monitor(moved, np.log(new)).alarm
    assert cutline.monitor(rule, new, y_true=labels[::-1]).alarm
    watch = cutline.monitor(rule, trees(4000, 1, unknown=0.6)[1])
    assert watch.alarm
    assert "has answered" in str(watch)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_estimator_abstains(n_classes):
    rng = np.random.default_rng(0)
    truth = rng.integers(n_classes, size=900)
    features = rng.normal(size=(900, 3)) + 2 * np.eye(3)[truth]
    model = cutline.PluginClassifier(
        LogisticRegression(), measure="coverage", subject_to="risk<=4%", otherwise=-1
    )
    given = model.fit(features, truth).predict(features)
    assert 0.02 < np.mean(given == -1) < 0.7
    assert risk(truth, given, -1) < 0.05


def test_the_commands(run, folder):
    truth, scores = trees(1500)
    columns = {f"p_{name}": scores[:, place] for place, name in enumerate(NAMES[:4])}
    pl.DataFrame({"label": truth, **columns}).write_csv("t.csv")
    tune = "tune", "t.csv", "--score", "p_*", "--measure", "accuracy"
    assert "--otherwise other" in run(*tune).err
    assert run(*tune, "--otherwise", "other", "-o", "r.json", "--report", "r.html").status == 0
    assert "Risk against coverage" in (folder / "r.html").read_text()
    run("apply", "r.json", "t.csv", "-o", "d.csv")
    given = cutline.load("r.json").predict(scores)
    assert pl.read_csv("d.csv")["decision"].to_list() == given.tolist()
    judged = run("evaluate", "t.csv", "--rule", "r.json", "--json").json
    assert judged["measures"]["accuracy"]["value"] == pytest.approx(np.mean(given == truth))
    watch = json.loads(run("monitor", "r.json", "t.csv", "--label", "label", "--json").out)
    assert watch["flag_rate"] == pytest.approx(np.mean(given != "other"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"measure": "accuracy", "otherwise": "othr"}, "No row truly is"),
        ({"measure": "coverage"}, "risk<=5%"),
        ({"measure": "coverage", "subject_to": "recall>=0.9"}, "cannot be held to"),
    ],
)
def test_what_cannot_be_meant_is_refused(options, message):
    with pytest.raises(cutline.InputError, match=message):
        cutline.tune(*trees(200, unknown=0), **options)


def test_one_threshold_keeps_every_floor():
    for seed in range(8):
        truth, scores = trees(300, seed)
        options = {"otherwise": "other", "method": "exact", "per_label": False}
        rule = cutline.tune(truth, scores, "coverage", subject_to="precision>=0.9", **options)
        assert len(set(rule.thresholds) - {np.inf}) == 1
        assert cutline.evaluate(truth, scores, rule, subject_to="precision>=0.9").passed


@pytest.mark.parametrize("method", ["exact", "smooth"])
def test_a_slack_requirement_changes_nothing(method):
    rows, options = trees(2000, bias=1), {"otherwise": "other", "method": method}
    alone = cutline.tune(*rows, "coverage", subject_to="risk<=12%", **options)
    both = cutline.tune(*rows, "coverage", subject_to="risk<=12%; precision>=0.3", **options)
    assert both.value == pytest.approx(alone.value, abs=0.03)
    free = cutline.tune(*rows, "f1_macro", **options)
    assert (
        cutline.tune(*rows, "f1_macro", subject_to="coverage>=0.2", **options).value == free.value
    )


def test_rows_may_list_only_their_best_classes():
    truth, scores = trees(400)
    best = [
        [{"name": NAMES[place], "confidence": row[place]} for place in np.argsort(-row)[:2]]
        for row in scores
    ]
    options = {"otherwise": "other", "method": "exact"}
    rule = cutline.tune(truth, best, "accuracy", **options)
    given = cutline.tune(truth, scores, "accuracy", **options).predict(scores)
    assert rule.predict(best).tolist() == given.tolist()
    assert rule.predict(best[:1]).tolist() == given[:1].tolist()
    with pytest.raises(cutline.InputError, match="sorted from its best"):
        cutline.tune(truth, -np.sort(-scores), "accuracy", **options)


def test_a_class_that_the_rows_lack_keeps_its_column():
    truth, scores = trees(400)
    numbers = np.array([{"ash": 0, "elm": 1, "fir": 2, "oak": 3, "other": 4}[y] for y in truth])
    rule = cutline.tune(numbers[numbers != 3], scores[numbers != 3], "accuracy", otherwise=4)
    assert rule.classes == (0, 1, 2, 3)


@pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
def test_many_fitted_thresholds_raise_no_alarm_on_like_rows_and_still_see_worse_ones():
    truth, scores = class_scores(40_000, 60)
    alarms = []
    for past, new in np.arange(40_000).reshape(8, 2, -1):
        floor = {"subject_to": "precision>=0.9", "method": "exact"}
        rule = cutline.tune(truth[past], scores[past], "coverage", **floor)
        worse = np.where(new % 5 == 0, truth[past], truth[new])
        alarms.append(
            [cutline.monitor(rule, scores[new], y_true=y).alarm for y in (truth[new], worse)]
        )
    stable, spoilt = np.sum(alarms, axis=0)
    assert stable <= 1
    assert spoilt == 8


def test_the_command_monitors_it_without_labels(folder):
    truth, scores = class_scores(3000, 3)
    table = pl.DataFrame(scores, ["p_0", "p_1", "p_2"])
    table.write_csv(folder / "new.csv")
    rule = cutline.tune(truth, "p_*", "coverage", subject_to="risk<=5%", data=table)
    rule.save(folder / "rule.json")
    line = [sys.executable, "-m", "cutline", "monitor", folder / "rule.json", folder / "new.csv"]
    assert "No change" in subprocess.check_output(line, text=True)
