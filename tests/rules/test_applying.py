"""Scores on another scale: predict warns and decides, and apply refuses where that is plain."""

import numpy as np
import polars as pl
import pytest

import cutline
from tests.samples import gaussian

TRUTH, SCORES = gaussian(2000, 0.1)


@pytest.mark.parametrize("by", [None, "site"])
@pytest.mark.parametrize("scores", [SCORES * 100, SCORES / 100, np.log(SCORES), SCORES[:9] * 100])
def test_apply_refuses_another_scale(run, folder, scores, by):
    table = pl.DataFrame({"y": TRUTH, "score": SCORES, "site": np.arange(2000) % 2})
    cutline.tune("y", "score", by=by, data=table).save("r.json")
    table.head(len(scores)).with_columns(score=scores).write_csv("f.csv")
    command = "apply", "r.json", "f.csv", "-o", "out.csv"
    refused = run(*command)
    assert (refused.status, "--any-scale" in refused.err) == (2, True)
    assert not (folder / "out.csv").exists()
    assert run(*command, "--any-scale").status == 0


def test_anomalies_are_flagged_however_extreme(run, folder):
    usual = np.random.default_rng(0).lognormal(size=2000)
    rule = cutline.budget(usual, "flag_rate<=1%", method="exact")
    with pytest.warns(cutline.CutlineWarning, match="same scale"):
        assert rule.predict(np.full(500, 1e9)).all()
    rule.save("r.json")
    pl.DataFrame({"score": np.r_[usual, np.full(500, 1e9)]}).write_csv("f.csv")
    assert "Flagged 520 of" in run("apply", "r.json", "f.csv", "-o", "out.csv").err


def test_one_huge_score_in_tuning_does_not_make_the_rest_small():
    usual = np.random.default_rng(0).lognormal(size=2000)
    rule = cutline.budget(np.r_[usual, 1e6], "flag_rate<=1%", method="exact")
    assert rule.predict(usual).sum() == 19
