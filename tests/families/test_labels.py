"""Several labels a row."""

import json
import math
from fractions import Fraction
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC

import cutline
from tests import oracle
from tests.samples import codes, tagged

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
Y, S = tagged(400, 4)
NAMES = ["spam", "abuse", "ads", "off topic"]


def exact_average(name, average, truth, flagged, weights, convention):
    undefined = None if convention == "skip" else Fraction(convention)
    if average == "micro":
        parts = [
            (oracle.counts_of(truth.ravel(), flagged.ravel(), weights.repeat(truth.shape[1])), 1)
        ]
    elif average == "macro":
        parts = [
            (oracle.counts_of(t, f, weights), 1) for t, f in zip(truth.T, flagged.T, strict=True)
        ]
    else:
        parts = [
            (oracle.counts_of(t, f), int(w))
            for t, f, w in zip(truth, flagged, weights, strict=True)
        ]
    values = [(oracle.exact_value(name, counts, undefined), weight) for counts, weight in parts]
    defined = [(value, weight) for value, weight in values if value is not None]
    return sum(v * w for v, w in defined) / sum(w for _, w in defined) if defined else -1


def small(seed):
    rng = np.random.default_rng(seed)
    truth, scores = rng.random((5, 3)) < 0.4, rng.integers(1, 6, (5, 3)) / 7
    truth[0] = True
    stored = rng.random(truth.shape) < (0.7 if seed % 2 else 1)
    stored[0] = True
    given = sparse.csr_array(scores * stored) if seed % 2 else scores
    return truth, np.where(stored, scores, np.nan), given, rng.integers(1, 4 if seed % 3 else 2, 5)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(
    ("average", "per_label"),
    [*product(["macro", "micro", "samples"], [False]), ("macro", True), ("micro", True)],
)
def test_searches_equal_brute_force(seed, average, per_label):
    truth, scores, given, weights = small(seed)
    name, convention = ["f1", "f2", "jaccard", "accuracy"][seed % 4], [0, 1, "skip"][seed // 4]
    least, most = [(None, None), (1, None), (None, 2), (None, None), (1, 2)][seed % 5]
    ranks = np.argsort(np.argsort(-np.nan_to_num(scores), axis=1, kind="stable"), axis=1)
    cuts = [*np.arange(1, 6) / 7, math.inf]

    def value(thresholds):
        flagged = ((scores >= thresholds) | (ranks < (least or 0))) & (ranks < (most or 3))
        return exact_average(name, average, truth, flagged & ~np.isnan(scores), weights, convention)

    options = {"min_labels": least, "max_labels": most, "zero_division": convention}
    options["sample_weight"] = weights if seed % 3 else None
    rule = cutline.tune(
        truth, given, f"{name}_{average}", per_label=per_label, **options, method="exact"
    )
    best = max(map(value, product(cuts, repeat=3) if per_label else cuts))
    assert value(rule.threshold) == best
    assert rule.value == pytest.approx(float(best))


@pytest.mark.parametrize("convention", [0, 1, "skip"])
@pytest.mark.parametrize("weights", [None, np.arange(400) % 3 + 0.5])
def test_averages_agree_with_scikit_learn(convention, weights):
    truth, scores = np.c_[Y, np.zeros(400, bool)], np.c_[S, np.zeros(400)]
    result = cutline.evaluate(truth, scores, 0.4, zero_division=convention, sample_weight=weights)
    options = {
        "zero_division": math.nan if convention == "skip" else convention,
        "sample_weight": weights,
    }
    for name, average in product(["f1", "precision", "recall"], ["macro", "micro", "samples"]):
        expected = getattr(metrics, f"{name}_score")(
            truth, scores >= 0.4, average=average, **options
        )
        found = result[f"{name}_{average}"]
        assert found.low < found.value == pytest.approx(expected) and found.value < found.high


def test_an_absent_label_shows_each_convention():
    truth = [[1, 0, 0], [0, 1, 0], [1, 1, 0], [0, 0, 0]]
    scores = [[0.9, 0.2, 0.1], [0.1, 0.8, 0.1], [0.7, 0.3, 0.2], [0.2, 0.1, 0.1]]
    result = cutline.evaluate(truth, scores, 0.5)
    assert result.conventions == pytest.approx({0: 5 / 9, 1: 8 / 9, "skip": 5 / 6})
    assert (result.undefined["f1_macro"], "0.889 as 1" in repr(result)) == (1, True)
    for method in ("exact", "smooth"):
        rule = cutline.tune(truth, scores, "f1_macro", method=method)
        assert (rule.threshold[2], "no_positives" in codes(rule)) == (math.inf, True)


def test_micro_needs_the_joint_search():
    truth = [[1, 0], [1, 0], [1, 0], [0, 0], [0, 0], [0, 1]]
    scores = [[0.9, 0.9], [0.8, 0.8], [0.7, 0.7], [0.3, 0.6], [0.2, 0.5], [0.1, 0.4]]
    assert cutline.tune(
        truth, scores, "f1_micro", per_label=True, method="exact"
    ).value == pytest.approx(6 / 7)
    assert cutline.tune(truth, scores, "f1_micro", method="exact").value == pytest.approx(8 / 13)
    with pytest.raises(cutline.InputError, match="three averages"):
        cutline.tune(truth, scores, "f1", method="exact")


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame])
def test_frames_are_matched_by_name(frame):
    truth = {"spam": [1, 0, 0, 1], "abuse": [0, 1, 1, 0]}
    scores = {"abuse": [0.1, 0.8, 0.7, 0.2], "spam": [0.9, 0.1, 0.3, 0.6]}
    rule = cutline.tune(frame(truth), frame(scores), "f1_macro")
    predicted = rule.predict(frame(dict(reversed(scores.items()))))
    assert {name: list(predicted[name]) for name in truth} == truth
    assert rule.to_sql("p_*") == {
        name: cutline.Rule(0.4).to_sql(f"p_{name}") for name in ("abuse", "spam")
    }
    with pytest.raises(cutline.InputError, match='"spam" has no score'):
        cutline.tune(
            frame(truth), frame({"abuse": scores["abuse"], "ham": scores["spam"]}), "f1_macro"
        )


def test_absent_scores_are_never_flagged_and_nothing_is_made_dense():
    shape = 10**6, 20_000
    scores = sparse.csr_array(([0.0, -2.0, 0.5], ([0, 1, 2], [7, 7, 9])), shape=shape)
    truth = sparse.csr_array(([1, 1, 1], ([0, 1, 3], [7, 7, 7])), shape=shape)
    rule = cutline.tune(truth, scores, "f1_macro", zero_division="skip")
    assert rule.threshold[7] == -math.inf
    assert np.transpose(rule.predict(scores).nonzero()).tolist() == [[0, 7], [1, 7], [2, 9]]


@pytest.mark.parametrize(("measure", "per_label"), [("f1_macro", None), ("f1_micro", True)])
def test_rare_labels_do_better_with_smooth(measure, per_label):
    truth, scores = tagged(6000, 40, share=0.02)
    found = [
        cutline.tune(truth[:200], scores[:200], measure, method=method, per_label=per_label)
        for method in ("exact", "smooth")
    ]
    exact, smooth = (cutline.evaluate(truth[200:], scores[200:], r)[measure].value for r in found)
    assert smooth > exact + 0.015


def test_a_platypus_is_named_and_listed_first():
    truth = pd.DataFrame(Y, columns=NAMES).assign(platypus=np.arange(400) < 3, hard=Y[::-1, 0])
    scores = pd.DataFrame(S, columns=NAMES).assign(platypus=0.01, hard=0.0)
    with pytest.warns(cutline.CutlineWarning, match='"platypus": 100% of rows, for 3 positives'):
        cutline.tune(
            truth.drop(columns="hard"), scores.drop(columns="hard"), "f1_macro", method="exact"
        )
    result = cutline.evaluate(truth, scores, dict.fromkeys(truth, 0.5) | {"platypus": 0})
    assert [(r["label"], r["platypus"]) for r in result.labels[:2]] == [
        ("platypus", True),
        ("hard", False),
    ]


@pytest.mark.parametrize("measure", ["f1_macro", "f1_micro", "f1_samples"])
@pytest.mark.parametrize("method", ["exact", "smooth"])
def test_validate_compare_save_and_report(measure, method, tmp_path):
    check = cutline.validate(Y, S, measure, method=method)
    assert check.estimate.low < check.rule.value < check.estimate.value + 0.08
    check.rule.save(tmp_path / "rule.json")
    assert cutline.load(tmp_path / "rule.json") == check.rule
    assert "tuned_on_these_rows" in codes(cutline.evaluate(Y, S, check.rule))
    result = cutline.compare(Y, {"a": S, "noise": S[::-1]}, measure, method=method)
    assert result.pairs[0].tuned.low > 0
    cutline.save_report(check, tmp_path / "report.html")
    assert f"Expect {measure.removeprefix('f1_')} F1" in (tmp_path / "report.html").read_text()


def test_a_per_row_rule_decides_on_calibrated_scores(tmp_path):
    truth, scores = tagged(3000, 6, share=0.2)
    rule = cutline.tune(truth, scores**3, "f1_samples", per_row=True)
    assert (rule.predict(scores**3) == cutline.decide(scores, "f1_samples")).mean() > 0.98
    assert rule.value > cutline.tune(truth, scores, "f1_samples").value
    rule.save(tmp_path / "rule.json")
    assert cutline.load(tmp_path / "rule.json") == rule


@pytest.mark.parametrize(
    "model",
    [
        None,
        LinearSVC(),
        RandomForestClassifier(10, random_state=0),
        OneVsRestClassifier(LogisticRegression()),
    ],
)
@pytest.mark.filterwarnings("ignore:Label not")
def test_the_estimator(model):
    truth = np.c_[Y, np.arange(400) == 0, np.zeros(400)].astype(int)
    fitted = cutline.PluginClassifier(model, measure="f1_macro").fit(expit(S * 9), truth)
    assert fitted.threshold_.shape == (6,)
    assert metrics.f1_score(Y, fitted.predict(expit(S * 9))[:, :4], average="macro") > 0.5


def write_forms(folder):
    wide = {f"is_{n}": Y[:, j] for j, n in enumerate(NAMES)} | {
        f"p_{n}": S[:, j] for j, n in enumerate(NAMES)
    }
    pl.DataFrame(wide).write_csv(folder / "wide.csv")
    long = {"id": np.arange(400).repeat(4), "tag": NAMES * 400, "p": S.ravel(), "is": Y.ravel()}
    pl.DataFrame(long).sample(fraction=1, shuffle=True, seed=0).write_csv(folder / "long.csv")
    objects = [
        {"is": np.array(NAMES)[y].tolist(), "p": dict(zip(NAMES, s.tolist(), strict=True))}
        for y, s in zip(Y, S, strict=True)
    ]
    (folder / "lines.jsonl").write_text("".join(json.dumps(o) + "\n" for o in objects))
    pl.DataFrame(objects).write_parquet(folder / "nested.parquet")


@pytest.mark.parametrize(
    ("file", "columns"),
    [
        ("wide.csv", "--label is_* --score p_*"),
        ("long.csv", "--label is --score p --row-id id --label-name tag"),
        ("lines.jsonl", "--label is --score p"),
        ("nested.parquet", "--label is --score p"),
    ],
)
def test_files(file, columns, run, tmp_path):
    write_forms(tmp_path)
    expected, rule = cutline.tune(Y, S, "f1_macro"), tmp_path / "rule.json"
    tuned = run(
        "tune", tmp_path / file, *columns.split(), "--measure", "f1_macro", "-o", rule, "--json"
    )
    assert tuned.json["value"] == pytest.approx(expected.value)
    assert "By label" in run("tune", tmp_path / file, *columns.split(), "--measure", "f1_macro").out
    judged = run("evaluate", tmp_path / file, "--rule", rule, "--json").json
    assert judged["counts"] == expected.counts.to_dict()
    assert run("apply", rule, tmp_path / file, "-o", tmp_path / "out.jsonl").status == 0
    added = pl.read_ndjson(tmp_path / "out.jsonl").select("^decision.*$")
    flags = added.select(pl.all().list.len()) if added.dtypes[0] == pl.List else added
    assert flags.sum().sum_horizontal().item() == expected.counts.flagged


@pytest.mark.parametrize(
    ("truth", "scores", "message"),
    [
        (Y, S[:, :3], "4 labels but y_score has 3"),
        (Y, S[:9], "400 rows but y_score has 9"),
        (Y * 2, S, "0 or 1 for each label, but has 2"),
        (Y, np.where(np.arange(400)[:, None] == 5, np.nan, S), "at index 5, label 0"),
        ([["a"], None], [{"a": 1}, {"a": 2}], "index 1"),
        ([["a"], []], [{"a": 1}, {"a": "x"}], '"x" at index 1, label "a"'),
    ],
)
def test_bad_input(truth, scores, message):
    with pytest.raises(cutline.InputError, match=message):
        cutline.tune(truth, scores, "f1_macro")


@pytest.mark.parametrize("form", ["matrix", "long"])
def test_an_ignored_value_marks_a_cell_as_unknown(form):
    rng = np.random.default_rng(0)
    truth = rng.choice([-1, 0, 1], (300, 3), p=[0.3, 0.5, 0.2])
    scores = rng.normal(2 * (truth == 1) + 3 * (truth == -1))
    given, options = (truth, scores), {"method": "exact", "ignore_labels": [-1]}
    if form == "long":
        given = truth.ravel(), scores.ravel()
        options |= {"row_id": np.arange(300).repeat(3), "label_name": [0, 1, 2] * 300}
    rule = cutline.tune(*given, "f1_macro", **options)
    known = (truth != -1).T
    alone = [
        cutline.tune(y[rows], s[rows], method="exact")
        for y, s, rows in zip(truth.T, scores.T, known, strict=True)
    ]
    assert list(rule.thresholds) == [one.threshold for one in alone]
    assert rule.value == pytest.approx(np.mean([one.value for one in alone]))


def test_an_ignored_label_drops_the_rows_that_list_it():
    scores = {"a": [0.9, 0.2, 0.95, 0.1], "b": [0.1, 0.8, 0.9, 0.3]}
    truth = [["a"], ["b"], ["unsure"], []]
    rule = cutline.tune(truth, pl.DataFrame(scores), "f1_macro", ignore_labels="unsure")
    assert (rule.value, rule.tuning.dropped) == (1, 1)
    with pytest.raises(cutline.InputError, match="leave out its columns"):
        cutline.tune(np.eye(4, 2), pl.DataFrame(scores), "f1_macro", ignore_labels="a")
