"""Moving a rule to a new model."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import cutline
from tests.samples import gaussian

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")


TRUTH, SCORES = gaussian(900, share=0.3)


SITES = np.array(["a", "b", "a"] * 299 + ["rare"] * 3)


TAGS = np.random.default_rng(0).random((900, 3)) < 0.3


TAG_SCORES = (np.random.default_rng(1).random((900, 3)) + 0.5 * TAGS) / 1.5


NAMED = dict(zip("xyz", TAG_SCORES.T, strict=True))


BY_SITE = cutline.tune(TRUTH, SCORES, by=SITES)


CASES = {
    "threshold": (
        cutline.tune(TRUTH, SCORES, "recall", subject_to="precision>=0.6", guarantee=0.9),
        SCORES,
        None,
    ),
    "by hand": (cutline.Rule(0.2, direction="lower"), SCORES.round(1), None),
    "beyond every score": (cutline.Rule(-1), SCORES, None),
    "groups": (BY_SITE, SCORES, SITES),
    "bands": (cutline.Bands({"block": 0.9, "review": BY_SITE}, otherwise="allow"), SCORES, SITES),
    "triage": (
        cutline.triage(TRUTH, SCORES, flag="precision>=0.9", clear="npv>=0.97"),
        SCORES,
        None,
    ),
    "grades": (cutline.GradeRule(classes=(1, 2, 3), thresholds=(0.3, 0.7)), SCORES, None),
    "labels": (cutline.tune(TAGS, TAG_SCORES, "f1_macro"), TAG_SCORES, None),
    "shared": (cutline.tune(TAGS, TAG_SCORES, "f1_micro"), TAG_SCORES, None),
    "sparse": (
        cutline.tune(TAGS, TAG_SCORES, "f1_macro"),
        sparse.csr_array(TAG_SCORES * (TAG_SCORES > 0.4)),
        None,
    ),
    "combined": (cutline.tune(TAGS.any(axis=1), NAMED, combine="any"), pl.DataFrame(NAMED), None),
}


def dense(decisions):
    return decisions.toarray() if sparse.issparse(decisions) else np.asarray(decisions)


@pytest.mark.parametrize("kind", CASES)
def test_a_rising_function_changes_no_decision(kind, search_path, tmp_path):
    rule, old, by = CASES[kind]
    new = 100 * old * old
    new = new.select(reversed(new.columns)) if kind == "combined" else new
    moved = cutline.carry_over(rule, old, new, by=by)
    assert (dense(moved.predict(new, by=by)) == dense(rule.predict(old, by=by))).all()
    assert (type(moved), moved.tuning.changed, moved.tuning.guarantee) == (type(rule), 0, None)
    assert not hasattr(moved, "value")
    moved.save(path := tmp_path / "rule.json")
    assert cutline.load(path).to_json() == moved.to_json()


@pytest.mark.parametrize("kind", ["groups", "labels"])
def test_another_model_flags_as_many_and_the_changes_are_counted(kind):
    rule, old, by = CASES[kind]
    new = old + np.random.default_rng(0).normal(0, 0.2, old.shape)
    moved = cutline.carry_over(rule, old, new, by=by)
    before, after = rule.predict(old, by=by), moved.predict(new, by=by)
    for rows in (SITES == "a", SITES == "b") if kind == "groups" else (slice(None),):
        assert (before[rows].sum(axis=0) == after[rows].sum(axis=0)).all()
    assert moved.tuning.changed == (before != after).sum() > 0
    assert f"{moved.tuning.changed} decisions changed" in moved.findings[-1].message


def test_a_group_with_no_rows_keeps_its_rank_and_ties_are_warned_of():
    only_a = SITES == "a"
    moved = cutline.carry_over(BY_SITE, SCORES[only_a], 10 * SCORES[only_a], by=SITES[only_a])
    assert moved["b"].threshold == pytest.approx(10 * BY_SITE["b"].threshold, rel=0.05)
    with pytest.warns(cutline.CutlineWarning, match="cannot be split"):
        cutline.carry_over(cutline.Rule(0.9), SCORES, SCORES > 0.2)


def test_what_is_more_than_thresholds_is_refused():
    rule = cutline.ClassRule(classes=(0, 1, 2), offsets=(0, 0, 0))
    with pytest.raises(cutline.InputError, match="Tune it again"):
        cutline.carry_over(rule, TAG_SCORES, TAG_SCORES)


def test_the_commands(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame({"score": SCORES, "v2": 100 * SCORES, "y": TRUTH}).write_csv("f.csv")
    made = run("budget", "f.csv", "--subject-to", "flag_rate<=10%", "-o", "old.json")
    assert "It flags 81 of these 900 rows" in made.out
    moved = run("carry-over", "old.json", "f.csv", "--new", "v2", "-o", "new.json", "--json")
    assert moved.json["changed"] == 0
    assert "Flagged 81 of" in run("apply", "new.json", "f.csv").err
    assert run("monitor", "new.json", "f.csv").status == 0
    assert run("monitor", "old.json", "f.csv", "--score", "v2").status == 1
    for name in ("old.json", "new.json"):
        assert (
            run("evaluate", "f.csv", "--rule", name, "--label", "y", "--json").json["rows"] == 900
        )


@pytest.mark.parametrize("kind", ["threshold", "groups", "bands", "grades", "labels", "combined"])
def test_a_threshold_with_few_rows_beyond_it_is_warned_of(kind):
    rule, old, by = CASES[kind]
    with pytest.warns(cutline.CutlineWarning, match="more rows"):
        cutline.carry_over(rule, old[:15], 100 * old[:15], by=None if by is None else by[:15])


def test_more_rows_place_a_rare_threshold():
    scores = np.random.default_rng(0).random(50_000)
    few, many = (
        cutline.carry_over(cutline.Rule(0.999), scores[:rows], 100 * scores[:rows])
        for rows in (100, 50_000)
    )
    assert [finding.code for finding in few.findings] == ["few_rows_to_match", "carried_over"]
    assert [finding.code for finding in many.findings] == ["carried_over"]
    assert abs(many.threshold - 99.9) < 0.01 < abs(few.threshold - 99.9)


def test_no_figure_survives_within_a_band():
    moved = cutline.carry_over(CASES["bands"][0], SCORES, 100 * SCORES, by=SITES)
    assert not hasattr(moved["review"], "value")


def test_a_missing_score_gets_a_remedy_that_carry_over_has():
    with pytest.raises(cutline.InputError, match="leave the row out") as refusal:
        cutline.carry_over(cutline.Rule(0.5), [0.1, np.nan], [1, 2])
    assert "allow-missing" not in repr(refusal.value.message.parts)
