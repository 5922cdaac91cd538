"""Labels and scores as other libraries hold them."""

import numpy as np
import polars as pl
import pytest

import cutline
from tests.samples import codes, gaussian, tagged, three_classes

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")


TRUTH, SCORES = gaussian(400, 0.3)


HALF = np.arange(400) % 2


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
    rule = cutline.tune(gappy, scores, measure, **options, method="exact")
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
    assert "dropped_rows" in codes(rule)
    if measure in ("f1_macro", "gmean_macro"):
        plain = measure.removesuffix("_macro")
        each = (
            cutline.tune(
                truth[rows, key],
                scores[rows, key],
                plain,
                sample_weight=weights[rows],
                method="exact",
            )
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
