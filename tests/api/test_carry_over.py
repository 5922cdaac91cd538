"""A rule that is carried over reads the new model's scores, and only if they run the same way."""

import numpy as np
import polars as pl
import pytest

import cutline
from tests.samples import gaussian, tagged

TRUTH, SCORES = gaussian(2000, 0.2)
OTHER = np.random.default_rng(1).normal(2 * TRUTH)
TABLE = pl.DataFrame(
    {"y": TRUTH, "old_a": SCORES, "old_b": OTHER, "new_b": 2 * OTHER, "new_a": SCORES**3}
)
RULE = cutline.tune("y", "old_a", data=TABLE)


def test_the_new_rule_never_names_the_old_column():
    assert cutline.carry_over(RULE, TABLE["old_a"], TABLE["new_a"]).score_column == "new_a"
    assert cutline.carry_over(RULE, SCORES, SCORES**3).score_column is None


def test_reversed_scores_are_refused():
    with pytest.raises(cutline.InputError, match="run the other way"):
        cutline.carry_over(RULE, SCORES, 1 - SCORES)
    truth, scores = tagged(400, 3)
    with pytest.raises(cutline.InputError, match="run the other way"):
        cutline.carry_over(cutline.tune(truth, scores, "f1_macro"), scores, -scores)


@pytest.mark.parametrize(
    "flags", ["--new new_*", "--old old_* --new new_*", "--new new_a --new new_b"]
)
def test_several_scores_are_paired_by_their_names(run, folder, flags):
    rule = cutline.tune("y", "old_*", combine="any", data=TABLE)
    rule.save("r.json")
    TABLE.write_csv("f.csv")
    assert run("carry-over", "r.json", "f.csv", *flags.split(), "-o", "new.json").status == 0
    moved = cutline.load("new.json")
    assert moved.columns == ("new_a", "new_b")
    assert moved.predict(TABLE).tolist() == rule.predict(TABLE).tolist()


def test_names_that_do_not_tell_are_refused():
    rule = cutline.tune("y", "old_*", combine="any", data=TABLE)
    with pytest.raises(cutline.InputError, match="List the new columns"):
        cutline.carry_over(rule, TABLE, {"x": SCORES, "z": OTHER})
