"""Flag, review or clear; and any bands, judged whole."""

from itertools import combinations_with_replacement

import numpy as np
import pytest

import cutline
from tests.samples import codes, gaussian

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")

TRUTH, SCORES = gaussian(4000, 0.2)
ENDS = {"flag": "precision>=0.9", "clear": "npv>=0.98"}


@pytest.mark.parametrize("seed", range(12))
def test_it_reviews_the_fewest_rows_that_it_can(seed):
    truth, scores = gaussian(40, 0.4, 1.5 + seed % 3, seed)
    scores = scores.round(1 + seed % 2)
    weights = np.random.default_rng(seed).integers(1, 4, 40) if seed % 4 else np.ones(40)

    def is_pure(rows, labels, floor):
        return weights[rows & labels].sum() >= floor * weights[rows].sum() - 1e-9

    fewest = min(
        weights[(low <= scores) & (scores < high)].sum()
        for low, high in combinations_with_replacement([*np.unique(scores), np.inf], 2)
        if is_pure(scores >= high, truth, 0.85) and is_pure(scores < low, ~truth, 0.9)
    )
    sign, direction = [(1, "higher"), (-1, "lower")][seed // 6]
    options = {"sample_weight": weights, "direction": direction}
    bands = cutline.triage(
        truth, sign * scores, flag="precision>=0.85", clear="npv>=0.9", **options, method="exact"
    )
    actions = bands.predict(sign * scores)
    assert (
        weights[actions == "review"].sum() == fewest == pytest.approx(bands.value * weights.sum())
    )
    assert is_pure(actions == "flag", truth, 0.85)
    assert is_pure(actions == "clear", ~truth, 0.9)


def test_where_the_ends_meet_it_makes_the_fewest_mistakes():
    bands = cutline.triage(TRUTH, SCORES, flag="precision>=0.3", clear="npv>=0.82")
    assert bands.value == 0
    accuracy = np.mean((bands.predict(SCORES) == "flag") == TRUTH)
    assert accuracy == pytest.approx(cutline.tune(TRUTH, SCORES, "accuracy").value)


def test_one_guarantee_is_shared_by_both_ends():
    bands = cutline.triage(TRUTH, SCORES, guarantee=0.9, **ENDS)
    alone = cutline.tune(TRUTH, SCORES, "recall", subject_to=ENDS["flag"], guarantee=0.95)
    assert bands["flag"].counts.tp == alone.counts.tp
    assert bands.value > cutline.triage(TRUTH, SCORES, **ENDS).value
    assert (bands.tuning.guarantee, bands.findings) == (0.9, ())


def test_an_end_that_cannot_be_had_is_left_empty():
    bands = cutline.triage(TRUTH, SCORES, flag="precision>=0.999", clear="npv>=0.95", guarantee=0.9)
    assert (set(bands.predict(SCORES)), codes(bands)) == ({"review", "clear"}, {"empty_band"})
    with pytest.raises(cutline.InfeasibleError, match="none be flagged and none be cleared"):
        cutline.triage(TRUTH, SCORES, flag="precision>=0.999", clear="npv>=0.9999", guarantee=0.9)


@pytest.mark.parametrize(
    ("ends", "reason"),
    [
        ({"clear": "precision>=0.99"}, "`clear` takes npv, recall or fnr"),
        ({"flag": "f1>=0.5"}, "judges neither end"),
        ({"flag": "precision<=0.5"}, "Swap >= and <="),
        ({"clear": None}, "Say which rows to clear"),
    ],
)
def test_each_end_takes_its_own_measures(ends, reason):
    with pytest.raises(cutline.InputError, match=reason):
        cutline.triage(TRUTH, SCORES, **ENDS | ends)


def test_it_is_validated_and_compared_as_review_rate():
    wanted = {"subject_to": list(ENDS.values()), "n_resamples": 40}
    check = cutline.validate(TRUTH, SCORES, "review_rate", **wanted)
    assert check.rule == cutline.triage(TRUTH, SCORES, **ENDS)
    assert (
        check["precision"].value < check.rule["flag"].counts.tp / check.rule["flag"].counts.flagged
    )
    weaker = np.log(SCORES) + np.random.default_rng(1).normal(0, 1.5, 4000)
    wanted["subject_to"] = ["precision>=0.7", "npv>=0.95"]
    result = cutline.compare(TRUTH, {"a": SCORES, "b": weaker}, "review_rate", **wanted)
    assert result["a", "b"].tuned.high < 0


def test_any_bands_are_judged_whole():
    site = np.arange(4000) % 2
    strict = cutline.tune(TRUTH, SCORES, "f0.5", by=site)
    bands = cutline.Bands({"block": strict, "hold": 0.3, "note": 0.1}, otherwise="allow")
    result = cutline.evaluate(TRUTH, SCORES, bands, by=site)
    actions = bands.predict(SCORES, by=site)
    assert list(result.actions) == ["block", "hold", "note", "allow"]
    for name, own in result.actions.items():
        as_flags = cutline.evaluate((name == "allow") != TRUTH, actions == name)
        assert own.share == as_flags["flag_rate"]
        assert vars(own.purity) == pytest.approx(vars(as_flags["precision"]))
    assert result["review_rate"].value == pytest.approx(np.isin(actions, ["hold", "note"]).mean())
    assert result["precision"] == result.actions["block"].purity
    assert result["npv"].value == pytest.approx(result.actions["allow"].purity.value)
    in_one = result.by[1].actions["block"].share.value
    assert in_one == pytest.approx(np.mean(actions[site == 1] == "block"))
    with pytest.raises(cutline.InputError, match="judges neither end"):
        result["f1"]
