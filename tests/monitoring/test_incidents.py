"""Planted incidents get the right headline and advice, and ordinary days get none."""

import calendar
import re

import numpy as np
import pytest

import cutline
from benchmarks import streams

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
MODEL = streams.MODELS[2]
RULE = streams.rule_for(MODEL, np.random.default_rng(0))


def month(**changes):
    _, scores, day, _ = streams.stream(MODEL, np.random.default_rng(1), **changes)
    return scores, day


def watched(scores, day, **options):
    return cutline.monitor(RULE, scores, time=np.datetime64("2026-04-01") + day, **options)


def words(watch):
    summary = watch.summary()
    return summary.headline, summary.sentences[0]


def test_a_day_of_zeros():
    scores, day = month()
    watch = watched(np.where(day == 22, 0, scores), day)
    headline, advice = words(watch)
    assert re.fullmatch(
        r"On 2026-04-23 the rule flagged 0 of 2,000 rows, where \d+ were expected: "
        "every score was 0",
        headline,
    )
    assert advice == (
        "Later days are normal. Check the scoring job at the time; the threshold needs no change."
    )
    assert (watch.alarm, watch.change) == (True, "none")


def test_two_incidents_do_not_hide_each_other_and_the_open_one_leads():
    odds = np.ones(28)
    odds[[4, 5, 27]] = 4
    watch = watched(*month(odds=odds))
    found = [(each.periods, each.has_ended) for each in watch.incidents]
    assert found == [(("2026-04-28",), False), (("2026-04-05", "2026-04-06"), True)]
    assert words(watch)[1].startswith("It has not ended. Check the scoring job and its input")
    assert watch.findings[1].message.startswith("From 2026-04-05 to 2026-04-06 the rule flagged")


@pytest.mark.parametrize(("first", "opening"), [(0, "The"), (18, "Since 2026-04-19 the")])
def test_a_lasting_shift_is_one_alarm(first, opening):
    watch = watched(*month(odds=streams.doubled(first)))
    headline, advice = words(watch)
    assert [each.code for each in watch.findings] == ["scores_moved"]
    assert headline.startswith(f"{opening} rule has flagged")
    assert advice.startswith("This is a lasting shift")
    assert [own.change != "none" for own in watch.periods] == [n >= first for n in range(28)]


@pytest.mark.parametrize("first", [0, 20])
def test_one_shop_is_named_although_the_rule_has_one_threshold(first):
    scores, day = month()
    shop = np.array(list("abcdefghij"))[np.arange(len(day)) % 10]
    watch = watched(np.where((shop == "c") & (day >= first), scores**0.01, scores), day, by=shop)
    ((group, periods),) = ((each.group, each.periods) for each in watch.incidents)
    assert (group, len(periods), watch.change) == ("c", first and 28 - first, "none")
    assert 'n group "c" the rule has flagged' in words(watch)[0]
    assert words(watch)[1].startswith("Other groups are normal")


def test_a_day_that_touches_every_shop_is_one_incident():
    scores, day = month(odds=1 + 4 * (np.arange(28) == 9))
    watch = watched(scores, day, by=np.arange(len(day)) % 10)
    assert [(each.periods, each.group) for each in watch.incidents] == [(("2026-04-10",), None)]


def test_missing_days_are_named_and_left_open_in_the_chart():
    scores, day = month()
    kept = (day < 7) | (day > 13)
    watch = watched(scores[kept], day[kept])
    assert not watch.alarm
    assert "no rows for 7 days: 2026-04-08 to 2026-04-14" in repr(watch)
    chart = next(watch._pictures())
    assert chart.path(chart.marks[1]).count("M") == 2


def test_weekends_are_ordinary_however_many_rows_show_them(monkeypatch):
    monkeypatch.setattr(streams, "ROWS_A_DAY", 20_000)
    assert not watched(*month(days=14, odds=streams.weekends(14))).alarm


@pytest.mark.slow
@pytest.mark.parametrize("name", list(streams.STREAMS)[:5])
def test_stable_streams_seldom_alarm(name, monkeypatch):
    monkeypatch.setattr(streams, "MODELS", [MODEL])
    assert int(streams.alarms(50, name)[1].rstrip("%")) <= 10


@pytest.mark.parametrize("bad", [11, 27])
def test_a_day_with_no_scores_is_an_alarm_even_if_such_rows_are_dropped(bad):
    scores, day = month()
    watch = watched(np.where(day == bad, np.nan, scores), day, drop_missing=True)
    assert words(watch)[0] == f'Most rows have no score in "2026-04-{bad + 1}": 2,000 rows'
    assert watch.alarm
    seldom_scored = np.where(np.arange(len(day)) % 3, np.nan, scores)
    assert not watched(seldom_scored, day, drop_missing=True).alarm


@pytest.mark.parametrize("days", [[2, 7, 12, 20, 25], [3, 10, 17], list(range(0, 28, 2))])
def test_a_stuck_score_is_never_ordinary_however_often_it_comes(days):
    scores, day = month()
    watch = watched(np.where(np.isin(day, days), 0, scores), day)
    assert sorted(each.periods for each in watch.incidents) == [
        (f"2026-04-{own + 1:02}",) for own in days
    ]


def test_many_bad_days_are_not_the_ordinary_spread():
    odds = np.ones(28)
    odds[[2, 7, 12, 18, 20, 24]] = 8
    assert len(watched(*month(odds=odds)).incidents) == 6


@pytest.mark.parametrize(
    "names",
    [[f"W{week}" for week in range(1, 15)], [*calendar.month_abbr[1:], "Next", "Last"]],
)
def test_named_periods_go_in_their_own_order(names):
    scores, day = month(odds=1 + 2 * (np.arange(28) >= 18))
    watch = cutline.monitor(RULE, scores, time=np.array(names)[day // 2])
    assert [period.name for period in watch.periods] == names
    assert [(each.periods, each.has_ended) for each in watch.incidents] == [
        (tuple(names[9:]), False)
    ]


def test_labels_show_a_model_that_died_in_the_last_days():
    rng = np.random.default_rng(1)
    truth, scores, day, _ = streams.stream(MODEL, rng, odds=streams.weekends())
    assert not watched(scores, day, y_true=truth).alarm
    watch = watched(scores, day, y_true=np.where(day > 26, rng.permutation(truth), truth))
    assert "F1 on 2026-04-28 is 0." in words(watch)[0]


def test_more_known_misses_than_the_scores_allow_are_an_alarm():
    truth, scores, *_ = streams.stream(MODEL, np.random.default_rng(1))
    assert not cutline.monitor(RULE, scores, y_true=np.where(truth, 1, np.nan)).alarm
    reported = np.where(np.arange(len(scores)) % 10, np.nan, 1)
    assert cutline.monitor(RULE, scores, y_true=reported).alarm


@pytest.mark.parametrize("order", ["oldest", "newest", "shuffled"])
def test_names_with_numbers_need_no_order_of_rows(order):
    names = np.array([f"2025-{n:02} {calendar.month_abbr[n]}" for n in range(1, 13)])
    scores, day = month(days=12)
    rows = {"oldest": slice(None), "newest": slice(None, None, -1), "shuffled": scores.argsort()}
    watch = cutline.monitor(RULE, scores[rows[order]], time=names[day][rows[order]])
    assert [period.name for period in watch.periods] == list(names)


def test_weeks_may_pass_into_a_new_year_and_a_stray_row_is_no_outage():
    names = ["W51", "W52", "W1", "W2"]
    scores, day = month(days=3)
    time = np.array(names)[np.r_[day, 3]]
    watch = cutline.monitor(RULE, np.r_[scores, np.nan], time=time, drop_missing=True)
    assert ([period.name for period in watch.periods], watch.alarm) == (names[:3], False)
