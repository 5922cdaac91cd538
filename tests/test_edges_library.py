"""Frames, arrays and estimators as other libraries make them."""

from datetime import UTC, date, datetime
from decimal import Decimal
from types import SimpleNamespace

import duckdb
import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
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
from cutline.inputs.same_value import value_key
from tests.samples import codes, gaussian, tagged, three_classes

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")

TRUTH, SCORES = gaussian(400, 0.3)
HALF = np.arange(400) % 2
SHIFTED = SCORES + HALF
MIDNIGHT = datetime(2024, 3, 1)


@pytest.mark.parametrize(
    "forms",
    [
        [7, 7.0, "7", "7.0", np.uint8(7), Decimal("7.00"), np.float32(7)],
        [True, 1, "true", "TRUE", np.True_, 1.0],
        [2**62 + 1, str(2**62 + 1), Decimal(2**62 + 1)],
        [
            date(2024, 3, 1),
            MIDNIGHT,
            "2024/3/1",
            np.datetime64(MIDNIGHT, "ns"),
            "2024-03-01T00:00Z",
        ],
        [
            datetime(2024, 3, 1, 18, tzinfo=UTC),
            pd.Timestamp("2024-03-01 10:00", tz="America/Los_Angeles"),
            "2024-03-01 10:00:00.000 -0800",
            "2024-03-01 18:00:00 UTC",
        ],
    ],
)
def test_one_value_has_one_key(forms):
    assert len(set(map(value_key, forms))) == 1


def test_different_values_have_different_keys():
    values = [
        7,
        "007",
        "a",
        "A",
        2**62,
        2**62 + 1,
        0.5,
        "2024-03-01",
        "2024-03-01 00:00:01",
        "2024-13-01",
    ]
    assert len(set(map(value_key, values))) == len(values)


MOMENTS = pl.Series([MIDNIGHT, datetime(2024, 3, 1, 9, 30)]).gather(HALF)
GROUPS = {
    "nanoseconds": (MOMENTS.dt.cast_time_unit("ns"), MOMENTS.cast(pl.String)),
    "zoned": (MOMENTS.dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"), MOMENTS),
    "booleans": (pl.Series(HALF == 1), pl.Series(HALF)),
    "words for booleans": (pl.Series(HALF == 1).cast(pl.String), pl.Series(HALF * 1.0)),
    "large ids": (pl.Series(2**62 + HALF), pl.Series(2**62 + HALF).cast(pl.String)),
}


@pytest.mark.parametrize("kind", GROUPS)
def test_a_group_is_found_again_in_any_form_and_engine(kind):
    expected = cutline.tune(TRUTH, SHIFTED, by=HALF).predict(SHIFTED, by=HALF).tolist()
    first, second = (pl.DataFrame({"y": TRUTH, "s": SHIFTED, "g": each}) for each in GROUPS[kind])
    gappy = pl.concat(
        [first, first.head(1).with_columns(pl.lit(None, first["g"].dtype).alias("g"))]
    )
    for data in (gappy, gappy.to_arrow(), gappy.lazy(), first.to_pandas()):
        rule = cutline.tune("y", "s", by="g", data=data, drop_missing=True)
        for table in (first, second):
            assert rule.predict("s", data=table).tolist() == expected
            assert rule.predict("s", data=table.lazy()).collect()["decision"].to_list() == expected


def test_noise_is_not_taken_for_columns_in_another_order():
    truth = np.arange(120) % 12
    for seed in range(20):
        noise = np.random.default_rng(seed).random((120, 12))
        assert cutline.evaluate(truth, noise)["accuracy"].value < 0.2


def test_scores_on_another_scale_are_warned_of():
    with pytest.warns(cutline.CutlineWarning, match="same scale"):
        cutline.tune(TRUTH, SCORES).predict(100 * SCORES)


@pytest.mark.parametrize(
    "measure", ["f1_macro", "gmean_macro", "accuracy_micro", "f1_macro+f1_micro"]
)
@pytest.mark.parametrize("weighted", [False, True])
def test_each_label_is_judged_on_its_known_cells(measure, weighted):
    truth, scores = tagged(200, 3, 0.3)
    known = np.random.default_rng(3).random(truth.shape) < 0.7
    weights = np.arange(200) % 3 + 1.0 if weighted else np.ones(200)
    options = {"drop_missing": True, "sample_weight": weights if weighted else None}
    gappy = np.where(known, truth, np.nan)
    rule = cutline.tune(gappy, scores, measure, **options)
    flags = rule.predict(scores)
    cells = [
        ((known & (flags == f) & (truth == t)).T @ weights).sum()
        for f, t in ((1, 1), (1, 0), (0, 1), (0, 0))
    ]
    assert (
        rule.counts.cells
        == tuple(cells)
        == cutline.evaluate(gappy, scores, rule, **options).counts.cells
    )
    assert "unknown_labels" in codes(rule)
    if measure in ("f1_macro", "gmean_macro"):
        plain = measure.removesuffix("_macro")
        each = (
            cutline.tune(truth[rows, key], scores[rows, key], plain, sample_weight=weights[rows])
            for key, rows in enumerate(known.T)
        )
        assert rule.value == pytest.approx(np.mean([own.value for own in each]))


def test_a_long_table_may_have_unknown_cells_too():
    truth, scores = tagged(200, 3, 0.3)
    gappy = np.where(np.random.default_rng(3).random(truth.shape) < 0.8, truth, np.nan)
    gappy[:, 0] = truth[:, 0]
    keys = {"row_id": np.arange(600) // 3, "label_name": np.arange(600) % 3}
    long = cutline.tune(gappy.ravel(), scores.ravel(), "gmean_macro", drop_missing=True, **keys)
    assert long.counts == cutline.tune(gappy, scores, "gmean_macro", drop_missing=True).counts


@pytest.mark.parametrize(
    ("labels", "pos_label"),
    [
        (np.where(TRUTH, "Y", "N"), None),
        (np.where(TRUTH, "t", "f"), None),
        (np.where(TRUTH, 4 + HALF / 2, 1 + 2 * HALF), ">=4"),
        (np.where(TRUTH, 1, 2 + HALF), "< 2"),
        (np.where(TRUTH, "cat", np.array(["dog", "bee"])[HALF]), "==cat"),
        (np.where(TRUTH, ">50K", "<=50K"), ">50K"),
        (np.where(TRUTH, "<5", ">=5"), "<5"),
    ],
)
def test_labels_as_people_have_them(labels, pos_label):
    table = pl.DataFrame({"y": labels, "s": SCORES})
    for data in (table, table.lazy()):
        rule = cutline.tune("y", "s", pos_label=pos_label, data=data)
        assert rule.counts == cutline.tune(TRUTH, SCORES).counts
        assert cutline.evaluate("y", "s", rule, data=data).counts == rule.counts


def test_the_hint_never_suggests_the_negative_class_alone():
    with pytest.raises(cutline.InputError, match=r"positive: `pos_label=255`$"):
        cutline.tune(255 * TRUTH, SCORES)
    with pytest.raises(cutline.InputError, match=r'"fraud"` or .*"ok"`'):
        cutline.tune(np.where(TRUTH, "fraud", "ok"), SCORES)


def test_predictions_may_be_the_classes_themselves():
    truth = ["spam", "ham", "spam", "ham"]
    result = cutline.evaluate(truth, ["spam", "ham", "ham", "Ham"], pos_label="spam")
    assert result["f1"].value == pytest.approx(2 / 3)
    assert cutline.evaluate(list("abca"), list("abcc"))["accuracy"].value == 0.75
    with pytest.raises(cutline.InputError, match='predictions hold "unsure"'):
        cutline.evaluate(truth, ["spam", "ham", "unsure", "ham"], pos_label="spam")


def test_a_mark_for_no_class_needs_no_column():
    truth, scores = three_classes(300)
    marked = np.where(np.arange(300) < 30, -100, truth)
    rule = cutline.tune(marked, scores, "f1_macro", ignore_labels=[-100])
    assert rule.offsets == cutline.tune(truth[30:], scores[30:], "f1_macro").offsets


class Tensor:
    """As PyTorch's behave: NumPy cannot read one with a gradient, or of bfloat16."""

    def __init__(self, values, dtype="torch.bfloat16", *, has_gradient=True):
        self.values, self.dtype, self.has_gradient = values, dtype, has_gradient
        self.shape = values.shape

    def detach(self):
        return Tensor(self.values, self.dtype, has_gradient=False)

    def cpu(self):
        return self

    def float(self):
        return Tensor(self.values, "torch.float32", has_gradient=self.has_gradient)

    def __array__(self, dtype=None, copy=None):
        if self.has_gradient or "bfloat" in self.dtype:
            raise RuntimeError("NumPy cannot read this tensor")
        return self.values


def test_tensors_are_read():
    rule = cutline.tune(TRUTH, Tensor(SCORES))
    assert rule == cutline.tune(TRUTH, SCORES)
    assert rule.predict(Tensor(SCORES)).sum() == rule.counts.flagged


def test_a_lazy_decision_is_exact_or_refused():
    with pytest.raises(cutline.InputError, match="already has a column"):
        cutline.Rule(1).predict("s", data=pl.LazyFrame({"s": [1], "Decision": [2]}))
    with pytest.raises(cutline.InputError, match="beyond 2"):
        cutline.Rule(2**53 + 1).predict("s", data=pl.LazyFrame({"s": [2**53]}))
    dotted = duckdb.from_arrow(pa.table({"y": TRUTH, "a.b": SCORES}))
    with pytest.raises(cutline.InputError, match="Rename it"):
        cutline.tune("y", "a.b", data=dotted)
    renamed = dotted.select('y, "a.b", "a.b" as s')
    assert cutline.tune("y", "s", data=renamed).counts == cutline.tune(TRUTH, SCORES).counts


@pytest.mark.parametrize("engine", ["DASK", "IBIS", "PYSPARK_CONNECT", "SQLFRAME"])
def test_an_engine_that_is_not_tested_is_refused_by_name(engine, monkeypatch):
    frame = SimpleNamespace(collect=None, implementation=nw.Implementation[engine])
    monkeypatch.setattr("cutline.inputs.columns.as_frame", lambda _: frame)
    with pytest.raises(cutline.InputError, match=f"of {engine[:4].lower()}.* are not supported"):
        cutline.Rule(1).predict("s", data=object())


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


def test_one_vs_rest_goes_inside_and_not_outside():
    truth = np.c_[TRUTH, HALF]
    plugin = cutline.PluginClassifier(GaussianNB())
    with pytest.raises(cutline.InputError, match="Put it inside"):
        OneVsRestClassifier(plugin).fit(FEATURES, truth)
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
