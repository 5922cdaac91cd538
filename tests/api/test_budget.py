"""Thresholds from scores alone."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import cutline
from tests.samples import gaussian

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")


TRUTH, SCORES = gaussian(900, share=0.3)


SITES = np.array(["a", "b", "a"] * 299 + ["rare"] * 3)


@pytest.mark.parametrize("direction", ["higher", "lower"])
@pytest.mark.parametrize("digits", [1, 2, 9])
def test_a_budget_flags_the_most_that_it_allows(search_path, digits, direction):
    scores = SCORES.round(digits)
    turned = scores if direction == "higher" else -scores
    counts = np.r_[0, [np.count_nonzero(turned >= cut) for cut in np.unique(turned)]]
    for limit, guarantee, allowed in (
        ("flag_rate<=10%", None, counts <= 90),
        ("flagged<45", None, counts < 45),
        ("fpr<=10%", 0.95, stats.binom.cdf(counts, 900, 0.1) <= 0.05),
    ):
        rule = cutline.budget(
            scores, limit, guarantee=guarantee, direction=direction, method="exact"
        )
        assert rule.predict(scores).sum() == rule.counts.flagged == counts[allowed].max()


def test_too_few_rows_for_a_guarantee_say_how_many_it_takes():
    with pytest.raises(cutline.InfeasibleError, match="at least 299"):
        cutline.budget(SCORES[:298], "fpr<=1%", guarantee=0.95)
    rule = cutline.budget(SCORES[:299], "fpr<=1%", guarantee=0.95)
    assert SCORES[:299].max() < rule.threshold < np.inf


def test_a_budget_says_what_it_assumes_and_what_ties_cost_it():
    assert "all these rows are good" in cutline.budget(SCORES, "fpr<=1%").findings[-1].message
    with pytest.warns(cutline.CutlineWarning, match="next 200 have one score"):
        cutline.budget([0, 1] * 200, "flag_rate<=1%")


@pytest.mark.parametrize("limit", ["precision>=0.9", "flag_rate>=0.1", None])
def test_a_budget_refuses_what_needs_labels(limit):
    with pytest.raises(cutline.InputError, match="Without labels"):
        cutline.budget(SCORES, limit)


def test_each_group_gets_the_budget():
    rule = cutline.budget(SCORES, "flag_rate<=10%", by=SITES, method="exact")
    flags = rule.predict(SCORES, by=SITES)
    assert [flags[site == SITES].sum() for site in ("a", "b", "rare")] == [59, 29, 0]


def test_a_weighted_budget_does_not_call_weights_rows(run, tmp_path):
    pl.DataFrame({"score": SCORES, "w": 2.5}).write_csv(file := tmp_path / "f.csv")
    made = run("budget", file, "--subject-to", "flag_rate<=10%", "--weight", "w")
    assert "It flags 202.5 of a total weight of 2,250" in made.out


@pytest.mark.parametrize("offset", [0, 1])
def test_small_groups_keep_to_the_budget_on_new_rows(offset):
    rng = np.random.default_rng(0)
    means, by = rng.normal(0, offset, 400), np.arange(20_000) % 400
    rule = cutline.budget(rng.lognormal(means[by]), "flag_rate<=1%", by=by)
    rates = stats.norm.sf(np.log(list(rule.threshold.values())) - means)
    assert 0.006 < rates.mean() < 0.011
    assert ("all_alike" in {finding.code for finding in rule.findings}) == (offset == 0)


def test_a_small_group_that_its_own_rows_show_to_be_wider_is_not_flooded():
    rng = np.random.default_rng(0)
    by = np.arange(10_000) % 100
    scores = rng.normal(0, np.where(by == 0, 6, 1))
    assert not cutline.budget(scores, "flag_rate<=1%", by=by)[0].predict(scores[by == 0]).any()


def test_too_few_rows_for_a_margin_lead_to_the_exact_method():
    with pytest.raises(cutline.InfeasibleError, match='method="exact"'):
        cutline.budget(SCORES[:50], "flag_rate<=1%")
    assert cutline.budget(SCORES[:50], "flag_rate<=2%", method="exact").counts.flagged == 1
