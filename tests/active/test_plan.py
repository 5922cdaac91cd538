"""Choosing the rows to label, and tuning from them."""

import json
import pickle
from dataclasses import FrozenInstanceError

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

import cutline
import cutline.arrays
from tests.samples import SCORE_KINDS, cells, codes, gaussian

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")

TRUTH, SCORES = gaussian(8000, 0.03, apart=3)
FLOOR = {"subject_to": "precision>=0.8", "guarantee": 0.9}


def finished(truth, scores, *arguments, **options):
    """The plan, and labels that are missing wherever it did not ask."""
    plan = cutline.sample(scores, *arguments, **options)
    labels = np.full(len(truth), np.nan)
    while plan.rows.size:
        assert np.isnan(labels[plan.rows]).all()
        labels[plan.rows] = truth[plan.rows]
        plan = plan.after(labels)
    return plan, labels


FIRST = cutline.sample(SCORES, 240)
PLAN, LABELS = finished(TRUTH, SCORES, 240)


def test_it_asks_for_as_many_rows_as_told_and_none_twice():
    assert np.count_nonzero(~np.isnan(LABELS)) == len(PLAN.labels) == 240
    assert np.nansum(LABELS) > 10 * 240 * TRUTH.mean()


@pytest.mark.parametrize("measure", ["f1", "gmean", "f1_macro", cutline.cost(fp=1, fn=9)])
@pytest.mark.parametrize("method", ["smooth", "exact"])
def test_the_rule_is_near_the_best_for_the_pool(measure, method):
    plan, labels = finished(TRUTH, SCORES, 240, measure)
    check = cutline.validate(labels, SCORES, measure, method=method, plan=plan)
    true = cutline.evaluate(TRUTH, SCORES, check.rule, measure=measure)[measure].value
    assert true == pytest.approx(
        cutline.tune(TRUTH, SCORES, measure).value, abs=0.02 if method == "smooth" else 0.07
    )
    assert check.estimate.low <= true <= check.estimate.high
    assert check.rule.counts.flagged == pytest.approx(check.rule.predict(SCORES).sum())
    assert (check.rule.tuning.rows, check.rule.tuning.labelled) == (8000, 240)


@pytest.mark.parametrize("kind", sorted(set(SCORE_KINDS) - {"huge integers"}))
@pytest.mark.parametrize("direction", ["higher", "lower"])
def test_with_every_row_labelled_it_is_the_exact_search(kind, direction):
    rng = np.random.default_rng(1)
    scores = SCORE_KINDS[kind](rng, 50)
    truth = rng.random(50) < 0.4
    plan, labels = finished(truth, scores, 1000, direction=direction, rounds=2)
    check = cutline.validate(labels, scores, plan=plan)
    exact = cutline.tune(truth, scores, direction=direction, method="exact")
    assert (check.rule.threshold, cells(check.rule.counts)) == (
        exact.threshold,
        cells(exact.counts),
    )
    assert check.estimate.low == check.estimate.high == exact.value


def test_only_the_order_of_the_scores_counts():
    assert finished(TRUTH, np.log(SCORES), 240)[0].labels == PLAN.labels
    lower, _ = finished(TRUTH, -SCORES, 240, direction="lower")
    assert lower.labels == PLAN.labels
    flags = cutline.tune(LABELS, SCORES, plan=PLAN).predict(SCORES)
    assert (cutline.tune(LABELS, -SCORES, plan=lower).predict(-SCORES) == flags).all()


def test_tied_rows_are_drawn_at_random_and_not_in_the_files_order():
    truth = np.arange(5000) < 1000
    plan, labels = finished(truth, np.ones(5000), 200)
    assert cutline.evaluate(labels, np.ones(5000), 1, plan=plan)["precision"].high < 0.3


def test_the_seed_that_made_the_data_does_not_pick_its_positives():
    assert TRUTH[FIRST.rows[SCORES[FIRST.rows] < 0.01]].sum() <= 1
    assert set(cutline.sample(SCORES, 240, rng=1).rows) != set(FIRST.rows)


def test_a_plan_is_frozen_and_survives_saving(tmp_path):
    with pytest.raises(FrozenInstanceError):
        FIRST.rounds_done = 1
    plan = FIRST
    while plan.rows.size:
        plan.save(tmp_path / "plan.json")
        assert cutline.load(tmp_path / "plan.json") == plan == pickle.loads(pickle.dumps(plan))
        plan = cutline.load(tmp_path / "plan.json").after({r: LABELS[r] for r in plan.rows})
    assert plan == PLAN


@pytest.mark.parametrize(
    "damage",
    [
        lambda plan: plan.update(rounds_done=2),
        lambda plan: plan["ledger"]["batches"][0]["rows"].append(10**6),
        lambda plan: plan["ledger"]["labels"].append([10**6, 1]),
        lambda plan: plan["ledger"]["survey"]["bin_rows"].pop(),
        lambda plan: plan.pop("sizes"),
    ],
)
def test_a_damaged_plan_is_refused(damage, tmp_path):
    content = json.loads(FIRST.to_json())
    damage(content)
    (tmp_path / "plan.json").write_text(json.dumps(content))
    with pytest.raises(cutline.InputError, match="damaged"):
        cutline.load(tmp_path / "plan.json")


def test_your_own_measure_must_be_given_again_after_loading(tmp_path):
    own = cutline.measure(lambda tpr, tnr, p: tpr * tnr)
    plan = cutline.sample(SCORES, 90, own)
    plan.save(tmp_path / "plan.json")
    loaded = cutline.load(tmp_path / "plan.json")
    with pytest.raises(cutline.InputError, match="measure="):
        loaded.after(TRUTH)
    assert loaded.after(TRUTH, measure=own) == plan.after(TRUTH)


@pytest.mark.parametrize("engine", ["polars", "duckdb"])
def test_a_lazy_frame_gives_the_same_plan_a_block_at_a_time(engine, monkeypatch):
    monkeypatch.setattr(cutline.arrays, "BLOCK_ROWS", 1100)
    plan, labels = finished(TRUTH, SCORES, 120)
    frame = pl.DataFrame({"y": labels, "s": SCORES}).fill_nan(None)
    with duckdb.connect() as database:
        data = frame.lazy() if engine == "polars" else database.from_arrow(frame.to_arrow())
        lazy = cutline.sample("s", 120, data=data)
        while lazy.rows.size:
            lazy = lazy.after("y", data=data)
        assert lazy._log == plan._log
        found = cutline.evaluate("y", "s", 0.0123, plan=lazy, data=data)
    assert found["f1"] == cutline.evaluate(labels, SCORES, 0.0123, plan=plan)["f1"]
    assert found.counts.flagged == pytest.approx((SCORES >= 0.0123).sum())


def test_missing_scores_are_refused_or_left_out_with_their_positions_kept():
    scores = np.where(np.arange(8000) % 4 == 1, np.nan, SCORES)
    with pytest.raises(cutline.InputError, match="at index 1 "):
        cutline.sample(scores, 90)
    plan, labels = finished(TRUTH, scores, 90, drop_missing=True)
    assert not np.isnan(scores[list(plan.labels)]).any()
    assert cutline.tune(labels, scores, plan=plan).tuning.dropped == 2000


@pytest.mark.parametrize(
    ("scores", "reason"),
    [(SCORES[::-1], "another order"), (SCORES[1:], "7,999 rows"), (SCORES.round(9), "digits")],
)
def test_other_scores_are_refused(scores, reason):
    with pytest.raises(cutline.InputError, match=reason):
        cutline.tune(LABELS, scores, plan=PLAN)


def test_a_conflicting_label_is_refused_until_it_is_revised():
    changed = LABELS.copy()
    row = next(iter(PLAN.labels))
    changed[row] = 1 - changed[row]
    for use in (PLAN.after, lambda labels: cutline.tune(labels, SCORES, plan=PLAN)):
        with pytest.raises(cutline.InputError, match=f"at index {row} .*revise=True"):
            use(changed)
    assert (
        cutline.tune(changed, SCORES, plan=PLAN.after(changed, revise=True)).tuning.labelled == 240
    )


def test_blank_rows_are_counted_and_taken_when_they_come():
    labels = TRUTH.astype(object)
    labels[FIRST.rows[:30]] = ["", None, np.nan] * 10
    with pytest.warns(cutline.CutlineWarning, match="30 of the 80 rows"):
        second = FIRST.after(labels)
    assert not set(second.rows) & set(FIRST.rows)
    assert {"blank_labels", "plan_unfinished"} <= codes(cutline.tune({}, SCORES, plan=second))
    late = second.after({row: TRUTH[row] for row in FIRST.rows})
    assert (late.rounds_done, len(late.labels), late.findings) == (1, 80, ())


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda: FIRST.after(np.full(8000, np.nan)), "None of round 1's 80 rows"),
        (lambda: FIRST.after(TRUTH[FIRST.rows]), "80 entries, but the plan is for 8,000"),
        (lambda: FIRST.after({-1: 1}), "did not ask for row -1"),
        (lambda: FIRST.after(np.arange(8000) % 3), "3 classes"),
        (lambda: FIRST.after(np.where(TRUTH, "spam", "ok")), "Say which is positive"),
        (lambda: FIRST.extended(10), "still out"),
        (lambda: PLAN.extended(10**6), "more rows to offer"),
        (lambda: cutline.sample(SCORES, 0), "`n` must be"),
        (lambda: cutline.sample([], 10), "no scores"),
        (lambda: cutline.sample(SCORES, 9, cutline.cost(fp=1, fn=SCORES)), "Costs by row"),
        (lambda: cutline.tune({}, SCORES, plan=FIRST), "Label them first"),
        (lambda: cutline.tune(LABELS, SCORES, plan="plan.json"), "cutline.load"),
        (lambda: cutline.tune(LABELS, SCORES, plan=PLAN, direction="lower"), "flagging higher"),
        (lambda: cutline.tune(LABELS, SCORES, plan=PLAN, pos_label=0), "took 1 as positive"),
        (lambda: cutline.tune(LABELS, SCORES, plan=PLAN, method="prior"), "does not apply"),
        (lambda: cutline.compare(LABELS, {"a": SCORES, "b": SCORES}, plan=PLAN), "one system"),
    ],
)
def test_bad_input(call, reason):
    with pytest.raises(cutline.InputError, match=reason):
        call()


@pytest.mark.parametrize("name", ["by", "groups", "time", "sample_weight", "frequency", "cv"])
def test_options_for_fully_labelled_rows_are_refused(name):
    with pytest.raises(cutline.InputError, match=f"`{name}` does not apply to rows chosen by"):
        cutline.validate(LABELS, SCORES, plan=PLAN, **{name: np.ones(8000)})


def test_named_classes_in_a_series():
    words = pd.Series(np.where(TRUTH, "spam", "ok"), dtype="string")
    plan = cutline.sample(SCORES, 240, pos_label="spam")
    while plan.rows.size:
        plan = plan.after(words)
    rule = cutline.tune(words, SCORES, plan=plan)
    assert (rule.pos_label, rule.value) == ("spam", cutline.tune({}, SCORES, plan=PLAN).value)


def test_labels_written_by_a_shuffled_index_are_refused():
    labels = pd.Series(np.nan, index=np.random.default_rng(0).permutation(8000))
    labels[FIRST.rows] = 1.0 * TRUTH[FIRST.rows]
    with pytest.raises(cutline.InputError, match="iloc"):
        FIRST.after(labels)
    labels.iloc[FIRST.rows] = 1.0 * TRUTH[FIRST.rows]
    assert FIRST.after(labels) == FIRST.after(TRUTH)


def test_a_pool_with_no_positive_finishes_and_says_so():
    plan, labels = finished(np.zeros(8000), SCORES, 60, **FLOOR)
    assert "do not point to a threshold" in repr(plan)
    with pytest.raises(cutline.InputError, match="no positive among the 60 labels"):
        cutline.tune(labels, SCORES, plan=plan)


def test_each_round_says_how_well_the_threshold_is_known():
    early = FIRST.after(TRUTH).outlook
    late = PLAN.outlook
    best = cutline.tune(TRUTH, SCORES).threshold
    widths = [each.threshold.high - each.threshold.low for each in (early, late)]
    assert widths[0] > 2 * widths[1]
    assert late.threshold.low < best < late.threshold.high
    assert early.regret > 2 * late.regret
    assert late.regret / 4 < early.regret_after_more < 4 * late.regret
    assert "after 240 more labels" in repr(PLAN)


def test_more_labels_can_be_had_and_do_help():
    more = PLAN.extended(500)
    assert len(set(more.rows) - set(PLAN.labels)) == 500
    assert more.after(TRUTH).outlook.regret < PLAN.outlook.regret / 2


def test_results_say_that_they_are_for_the_pool():
    check = cutline.validate(LABELS, SCORES, plan=PLAN)
    assert "on the whole pool" in repr(check)
    assert "ptimistic" not in repr(check)
    result = cutline.evaluate(LABELS, SCORES, check.rule, plan=PLAN)
    assert (result.findings, result["f1"]) == ((), check.estimate)
    auc = cutline.evaluate(TRUTH, SCORES, 0.5)["roc_auc"].value
    assert result["roc_auc"].low < auc < result["roc_auc"].high


def test_threads_keep_a_streams_order_and_read_only_a_few_blocks_ahead():
    blocks = iter(np.arange(200).reshape(100, 2))
    sums = cutline.arrays.map_ahead(np.sum, blocks)
    assert [next(sums) for _ in range(3)] == [1, 5, 9]
    assert len(list(blocks)) >= 100 - 3 - cutline.arrays.MAX_THREADS
    assert list(cutline.arrays.map_ahead(np.sum, np.eye(9) * range(9))) == list(range(9))
