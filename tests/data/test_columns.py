"""Whatever one call needs from a lazy frame comes from one query."""

import narwhals as nw
import polars as pl
import pytest

import cutline
from tests.samples import decisions_in, gaussian

TRUTH, SCORES = gaussian(2000, 0.3)
TABLE = pl.DataFrame(
    {"y": TRUTH, "p_a": SCORES, "p_b": 1 - SCORES, "p_c": SCORES * 0 + 0.6, "amount": 20 * SCORES}
)
# Each query gives the rows in another order, as a join or `unique` may.
SHUFFLING = TABLE.lazy().map_batches(lambda rows: rows.sample(fraction=1, shuffle=True))


def test_labels_meet_their_own_scores():
    found = cutline.curve("y", "p_a", data=SHUFFLING, sample_weight="amount")["f1"]
    assert found == pytest.approx(
        cutline.curve("y", "p_a", data=TABLE, sample_weight="amount")["f1"]
    )
    curves = (
        cutline.calibrate("y", "p_a", data=data).predict([0.1, 0.9]) for data in (SHUFFLING, TABLE)
    )
    assert next(curves) == pytest.approx(next(curves))


@pytest.mark.parametrize(
    ("decide", "scores"),
    [
        (
            cutline.CombinedRule(
                combine="all", columns=("p_a", "p_b"), thresholds=(0.3, 0.3)
            ).predict,
            ["p_a", "p_b"],
        ),
        (cutline.CostRule(knots=(0, 1), probabilities=(0, 1), fp=5, fn="amount").predict, "p_a"),
        (cutline.ClassRule(classes=tuple("abc"), offsets=(0, 0, 0)).predict, "p_*"),
        (
            lambda name, data: cutline.decide(name, cutline.cost(fp=5, fn="amount"), data=data),
            "p_a",
        ),
    ],
)
def test_a_row_is_decided_on_its_own_columns(decide, scores):
    assert sorted(decisions_in(decide(scores, data=SHUFFLING))) == sorted(
        decide(scores, data=TABLE)
    )


def test_a_lazy_frame_of_scores_is_one_query_too():
    rule = cutline.CombinedRule(combine="all", columns=("p_a", "p_b"), thresholds=(0.3, 0.3))
    assert rule.predict(SHUFFLING).sum() == rule.predict(TABLE).sum()


@pytest.mark.parametrize(
    "call",
    [
        lambda: cutline.curve(TRUTH, "p_a", data=SHUFFLING),
        lambda: cutline.tune(
            SHUFFLING.select(a="y", b="y"), SHUFFLING.select(a="p_a", b="p_a"), "f1_macro"
        ),
        lambda: cutline.tune(TRUTH, SHUFFLING.select("p_a")),
        lambda: cutline.carry_over(cutline.Rule(0.5), SCORES, "p_a", data=SHUFFLING),
    ],
)
def test_rows_are_never_paired_across_queries(call):
    with pytest.raises(cutline.InputError, match="lazy frame"):
        call()


def test_a_plan_notices_labels_in_another_order():
    plan = cutline.sample("p_a", 60, rounds=1, data=TABLE.lazy())
    assert plan.after("y", data=TABLE.lazy()).labels == plan.after(TRUTH).labels
    with pytest.raises(cutline.InputError, match="another order"):
        plan.after("y", data=SHUFFLING)


def test_tune_fetches_each_column_of_a_frame_once(monkeypatch):
    fetched = []
    get_column = nw.DataFrame.get_column
    monkeypatch.setattr(
        nw.DataFrame, "get_column", lambda own, name: fetched.append(name) or get_column(own, name)
    )
    table = pl.DataFrame({"y": [0, 1] * 20, "s": [0.1, 0.8] * 20, "w": [1, 2] * 20, "other": 0})
    cutline.tune("y", "s", sample_weight="w", data=table)
    assert sorted(fetched) == ["s", "w", "y"]
