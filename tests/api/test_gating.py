"""A rule is held to the constraints that it was tuned for."""

import numpy as np
import polars as pl
import pytest

import cutline
from tests.samples import gaussian

TRUTH, SCORES = gaussian(3000, 0.2)
RULE = cutline.tune(TRUTH, SCORES, "recall", subject_to="precision>=0.8")


@pytest.mark.parametrize(
    ("is_dead", "flags", "status"),
    [(True, [], 1), (False, [], 0), (True, ["--subject-to", "flag_rate<=0.5"], 0)],
)
def test_a_clear_miss_of_its_own_floor_fails(run, folder, is_dead, flags, status):
    truth, scores = gaussian(3000, 0.2, seed=1)
    truth = np.random.default_rng(0).permutation(truth) if is_dead else truth
    pl.DataFrame({"label": truth, "score": scores}).write_csv("f.csv")
    RULE.save("r.json")
    done = run("evaluate", "f.csv", "--rule", "r.json", *flags)
    assert (done.status, "precision>=0.8 (missed)" in done.err) == (status, status == 1)


def test_a_floor_for_another_prevalence_is_not_judged_at_this_one():
    rule = cutline.tune(TRUTH, SCORES, "recall", subject_to="precision>=0.9", prevalence=0.6)
    assert cutline.evaluate(*gaussian(3000, 0.2, seed=1), rule).passed


def test_the_tuning_rows_give_no_guarantee():
    with pytest.raises(cutline.InputError, match="did not shape the rule"):
        cutline.evaluate(TRUTH, SCORES, RULE, subject_to="precision>=0.7", guarantee=0.9)
