"""A threshold for each group."""

import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest

import cutline
from tests.samples import codes, gaussian

TRUTH, SCORES = gaussian(3000, share=0.2)


LANGUAGE = np.r_[["tiny"] * 6, np.resize(["en", "o'fr"], 2994)]


SCORES = np.where(LANGUAGE == "en", SCORES, SCORES / 3)


TABLE = pl.DataFrame({"label": TRUTH, "score": SCORES, "language": LANGUAGE})


RULE = cutline.tune("label", "score", by="language", data=TABLE, method="exact")


def in_sqlite(expression):
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("create table t (label, score, language)")
        db.executemany("insert into t values (?, ?, ?)", TABLE.rows())
        return [row[0] for row in db.execute(f"select {expression} from t order by rowid")]


def test_each_group_has_its_own_rule_and_small_or_unseen_ones_the_pooled():
    for group in ("en", "o'fr"):
        own = cutline.tune(TRUTH[group == LANGUAGE], SCORES[group == LANGUAGE], method="exact")
        assert RULE.threshold[group] == own.threshold
    pooled = cutline.tune(TRUTH, SCORES, method="exact").threshold
    assert RULE["tiny"].threshold == RULE["unseen"].threshold == pooled
    assert "small_groups" in codes(RULE)
    flagged = RULE.predict(SCORES, by=LANGUAGE)
    assert (flagged & TRUTH).sum() == RULE.counts.tp
    assert (
        in_sqlite(RULE.to_sql()) == RULE.predict("score", data=TABLE).tolist() == flagged.tolist()
    )
    assert RULE.predict(SCORES, by=LANGUAGE, max_flagged=50).sum() == 50
    with pytest.raises(cutline.InputError, match="`by`"):
        RULE.predict(SCORES)


@pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
def test_groups_are_evaluated_validated_and_gated_one_by_one():
    result = cutline.evaluate("label", "score", RULE, data=TABLE)
    assert (result.counts, result.by["en"].counts) == (RULE.counts, RULE["en"].counts)
    plain = cutline.evaluate(TRUTH, SCORES, 0.2, by=LANGUAGE, subject_to="fpr<=0.12")
    assert (plain["fpr"].value < 0.12, plain.passed) == (True, False)
    check = cutline.validate(TRUTH, SCORES, by=LANGUAGE)
    assert cutline.tune(TRUTH, SCORES).value < check.estimate.value < RULE.value


@pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
def test_requirements_hold_in_each_group_and_the_guarantee_says_it_is_not_joint():
    rule = cutline.tune(TRUTH, SCORES, "recall", by=LANGUAGE, subject_to="fpr<=2%", guarantee=0.9)
    assert all(own.counts.fp < 0.02 * own.counts.negatives for _, own in rule.groups)
    assert "guarantee_not_joint" in codes(rule)
    with pytest.raises(cutline.InfeasibleError, match='In group "en"'):
        cutline.tune(TRUTH, SCORES, by=LANGUAGE, subject_to="f1>=0.99")


def test_cutpointr_by_gender(data_folder):
    data = pl.read_csv(data_folder / "cutpoints" / "suicide.csv")
    rule = cutline.tune("suicide", "dsi", "youden", by="gender", data=data, method="exact")
    assert rule.threshold == {"female": 2, "male": 3}
    assert (rule["female"].value, rule["male"].value) == pytest.approx(
        (0.808118, 0.625106), abs=1e-6
    )


def test_spellings_of_a_group_are_one_group_and_unseen_ones_are_named(run, tmp_path):
    lines = [
        f"{y},{y + offset},{name}" for y in (0, 1) * 6 for name, offset in (("en", 0), ("fr", 5))
    ]
    (file := tmp_path / "f.csv").write_text("\n".join(["y,s,lang", *lines, "1,1,EN "]))
    options = "--label", "y", "--score", "s", "--by", "lang"
    tuned = run("tune", file, *options, "-o", rule := tmp_path / "r.json", "--json").json
    assert tuned["threshold"] == {"en": 1, "fr": 6}
    file.write_text("y,s,lang\n0,5,FR\n1,1,En\n0,0,de\n")
    applied = run("apply", rule, file)
    assert [line.split(",")[-1] for line in applied.out.split()[1:]] == ["false", "true", "false"]
    assert 'other group on "de".' in applied.err
    assert run("evaluate", file, "--rule", rule, "--json").json["counts"]["fp"] == 0


def test_groups_that_share_a_threshold_are_not_set_beside_that_threshold():
    truth, scores = gaussian(3000, share=0.2)
    by = np.arange(3000) % 3
    assert cutline.validate(truth, scores, by=by).baseline.name == "a threshold of 0.5"
    apart = cutline.validate(truth, scores / 3**by, by=by)
    assert apart.baseline.name == "one threshold for all groups"
