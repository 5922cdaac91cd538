"""Labels as they arrive in production: reviews, audits and complaints."""

import numpy as np
import pytest

import cutline
from tests.samples import codes, gaussian

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")

RULE = cutline.tune(*gaussian(20_000, 0.1, 2.5))
TRUTH, SCORES = gaussian(30_000, 0.1, 2.5, seed=1)
TRUTH = TRUTH.astype(bool)
FLAGS = RULE.predict(SCORES)
LOT = np.random.default_rng(7).random(len(TRUTH))
DAYS = np.datetime64("2026-04-01") + np.arange(len(TRUTH)) // 1000


def watch_with(is_labelled, truth=TRUTH, **options):
    return cutline.monitor(RULE, SCORES, y_true=np.where(is_labelled, truth, np.nan), **options)


@pytest.mark.parametrize(
    "is_labelled",
    [
        FLAGS | (TRUTH & (LOT < 0.3)),
        TRUTH & (LOT < 0.5),
        TRUTH & (LOT < 0.5) | (np.cumsum(FLAGS & ~TRUTH) == 1) & FLAGS,
        FLAGS & ~TRUTH,
        FLAGS | (LOT < 0.05),
        np.clip(SCORES, 0.02, 1) > LOT,
    ],
    ids=["complaints", "chargebacks", "one cleared", "dismissed", "audit", "by score"],
)
def test_however_labels_arose_a_stable_stream_is_read_right(is_labelled):
    watch = watch_with(is_labelled)
    assert not watch.alarm
    assert watch.prevalence.value == pytest.approx(TRUTH.mean(), abs=0.01)
    assert watch["recall"].value == pytest.approx(FLAGS[TRUTH].mean(), abs=0.05)
    assert watch["precision"].value == pytest.approx(TRUTH[FLAGS].mean(), abs=0.03)


def test_flags_that_are_all_false_show_a_dead_model():
    assert watch_with(FLAGS & (np.cumsum(FLAGS) <= 200), np.zeros(len(TRUTH))).alarm


def test_more_complaints_than_the_scores_allow_are_an_alarm():
    worse = TRUTH | (LOT < 0.1)
    assert watch_with(worse & ~FLAGS, worse).alarm


def test_a_rule_just_over_its_floor_seldom_alarms():
    rule = cutline.tune(*gaussian(20_000), "recall", subject_to="precision>=0.7", method="exact")
    batches = (gaussian(2000, seed=seed) for seed in range(1, 61))
    watches = [cutline.monitor(rule, scores, y_true=truth) for truth, scores in batches]
    assert np.mean([watch.alarm for watch in watches]) <= 0.08
    assert all(watch["precision"].high - watch["precision"].low > 0.1 for watch in watches)


@pytest.mark.parametrize("bad", [[4], [4, 17], [2, 5, 9, 13, 17, 21, 25]])
@pytest.mark.parametrize("is_labelled", [True, FLAGS], ids=["all", "flags"])
def test_every_day_that_failed_is_named(bad, is_labelled):
    is_bad = np.isin(np.arange(len(TRUTH)) // 1000, bad)
    watch = watch_with(is_labelled, np.where(is_bad, LOT < 0.1, TRUTH), time=DAYS)
    assert list(codes(watch)) == ["labels_contradict"]
    message = watch.findings[0].message
    assert [day for day in range(30) if str(DAYS[day * 1000]) in message] == bad
    assert "needs no change" in message


def test_a_lasting_fall_calls_for_tuning_again():
    watch = watch_with(True, np.where(LOT < 0.25, TRUTH[::-1], TRUTH), time=DAYS)
    assert "tune again" in watch.findings[0].message
    assert "needs no change" not in str(watch)


def test_late_labels_count_for_their_days():
    is_late = np.arange(len(TRUTH)) >= 20_000
    worse = TRUTH & ~(is_late & (LOT < 0.6))
    watch = watch_with(FLAGS & (~is_late | (LOT[::-1] < 0.15)), worse, time=DAYS)
    assert watch.alarm
    assert watch["precision"].value == pytest.approx(worse[FLAGS].mean(), abs=0.03)


def test_one_site_may_audit_while_another_takes_complaints():
    audits = np.arange(len(TRUTH)) % 4 > 0
    watch = watch_with(FLAGS | np.where(audits, LOT < 0.05, TRUTH), by=audits)
    assert not watch.alarm
    assert watch["recall"].value == pytest.approx(FLAGS[TRUTH].mean(), abs=0.06)


def test_a_bound_is_open_on_its_other_side():
    worse = TRUTH | (LOT < 0.1)
    recall = watch_with(FLAGS | (worse & (LOT[::-1] < 0.5)), worse)["recall"]
    assert recall.low < FLAGS[worse].mean() < recall.high


def test_a_rule_from_flags_alone_is_held_to_its_precision():
    some = cutline.PartialLabels(np.where(FLAGS, TRUTH, np.nan), SCORES)
    rule = cutline.tune(some, "recall", subject_to="precision>=0.85")
    sound, dead = (
        cutline.monitor(rule, SCORES, y_true=np.where(FLAGS, truth, np.nan)) for truth in (TRUTH, 0)
    )
    assert (sound.alarm, dead.alarm) == (False, True)
    assert np.isnan(sound["recall"].value)


@pytest.mark.parametrize(("first", "last"), [(23, 29), (10, 16)])
def test_a_bad_week_is_named_although_the_month_is_near_its_usual(first, last):
    day = np.arange(len(TRUTH)) // 1000
    is_spoilt = (first <= day) & (day <= last) & (LOT < 0.25)
    watch = watch_with(True, np.where(is_spoilt, TRUTH[::-1], TRUTH), time=DAYS)
    (finding,) = watch.findings
    assert f"{DAYS[first * 1000]} to {DAYS[last * 1000]}" in finding.message
    assert ("needs no change" in finding.message) == (last < 29)
