"""Gaps between groups: measuring them, and tuning under them."""

import re
from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import cutline
from tests.samples import codes, gaussian

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")


def people(rows, groups="abc", seed=0, digits=6, apart=0.5):
    rng = np.random.default_rng(seed)
    place = rng.integers(len(groups), size=rows)
    scores = expit(rng.normal(apart * place - 0.8, 1.3)).round(digits)
    return rng.random(rows) < scores, scores, np.array(list(groups))[place]


def rates_of(y, flags, group, among):
    rows = {"fpr": ~y, "recall": y, "flag_rate": y | ~y}[among]
    return np.array([flags[rows & (group == own)].mean() for own in np.unique(group)])


MERITS = {
    "accuracy": lambda y, flags: (y == flags).mean(),
    "f1": lambda y, flags: 2 * (y & flags).sum() / (y.sum() + flags.sum()),
    "cost": lambda y, flags: -((flags & ~y).sum() + 3 * (y & ~flags).sum()),
}


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("rate", ["fpr", "recall", "flag_rate"])
@pytest.mark.parametrize("name", MERITS)
def test_one_gap_agrees_with_brute_force(name, rate, seed):
    y, scores, group = people(90, seed=seed, digits=1)
    bound = 0.07 + seed / 47
    measure = cutline.cost(fp=1, fn=3) if name == "cost" else name
    wanted = f"{rate}_gap<={bound}"
    rule = cutline.tune(y, scores, measure, by=group, subject_to=wanted, method="exact")

    def merit(flags):
        is_kept = np.ptp(rates_of(y, flags, group, rate)) <= bound
        return MERITS[name](y, flags) if is_kept else -np.inf

    place = np.unique(group, return_inverse=True)[1]
    cuts = [[*np.unique(scores[group == own]), np.inf] for own in "abc"]
    best = max(merit(scores >= np.array(each)[place]) for each in product(*cuts))
    assert merit(rule.predict(scores, by=group)) == pytest.approx(best)


@pytest.mark.parametrize("seed", range(5))
def test_one_threshold_for_everyone_agrees_with_brute_force(seed):
    y, scores, group = people(200, seed=seed, digits=2)
    wanted = {"subject_to": "flag_rate_ratio>=0.7", "method": "exact"}
    rule = cutline.tune(y, scores, by=group, per_group=False, **wanted)
    rates = {cut: rates_of(y, scores >= cut, group, "flag_rate") for cut in np.unique(scores)}
    kept = [cut for cut, own in rates.items() if own.min() / own.max() >= 0.7]
    assert isinstance(rule, cutline.Rule)
    best = max(MERITS["f1"](y, scores >= cut) for cut in kept)
    assert MERITS["f1"](y, rule.predict(scores)) == pytest.approx(best)


@pytest.mark.parametrize("method", ["exact", "smooth"])
def test_several_gaps_hold_beside_another_constraint(method):
    y, scores, group = people(6000)
    wanted = ["fpr_gap<=0.08", "flag_rate_ratio>=0.6", "recall>=0.5"]
    rule = cutline.tune(y, scores, "accuracy", by=group, subject_to=wanted, method=method)
    flags = rule.predict(scores, by=group)
    flagged = rates_of(y, flags, group, "flag_rate")
    assert isinstance(rule, cutline.GroupRule)
    assert np.ptp(rates_of(y, flags, group, "fpr")) <= 0.08
    assert flagged.min() / flagged.max() >= 0.6
    assert rates_of(y, flags, group, "recall").min() >= 0.5


def test_the_default_keeps_a_gap_on_new_rows():
    new_y, new_scores, new_group = people(200_000, seed=99)
    held = []
    for seed in range(20):
        y, scores, group = people(3000, seed=seed)
        rule = cutline.tune(y, scores, "accuracy", by=group, subject_to="fpr_gap<=0.08")
        flags = rule.predict(new_scores, by=new_group)
        held.append(np.ptp(rates_of(new_y, flags, new_group, "fpr")) <= 0.08)
    assert sum(held) >= 14


def test_too_few_rows_and_flagging_nobody_are_said():
    y, scores, group = people(150)
    with pytest.raises(cutline.InfeasibleError, match="no better F1 than flagging everybody"):
        cutline.tune(y, scores, by=group, subject_to="fpr_gap<=0.03")
    y, scores, group = people(3000, apart=2)
    wanted = {"subject_to": "flag_rate_gap<=0.0001", "per_group": False, "method": "exact"}
    none = cutline.tune(y, scores, "accuracy", by=group, **wanted)
    assert "gap_too_narrow" in codes(none)


def test_the_summary_gives_the_price(tmp_path):
    y, scores, group = people(4000)
    wanted = {"by": group, "method": "exact"}
    result = cutline.validate(y, scores, "accuracy", subject_to="fpr_gap<=0.02", **wanted)
    limited = (result.rule.predict(scores, by=group) == y).mean()
    assert re.search(rf"limit costs .*: {limited:.3f} against 0\.\d", str(result))
    cutline.save_report(result, tmp_path / "r.html")
    assert "against the gap allowed" in (tmp_path / "r.html").read_text("utf-8")


def test_the_measures_agree_with_fairlearn():
    from fairlearn import metrics

    y, scores, group = people(2000)
    result = cutline.evaluate(y, scores, 0.4, by=group)
    for ours, theirs in {
        "demographic_parity": metrics.demographic_parity_difference,
        "disparate_impact": metrics.demographic_parity_ratio,
        "equal_opportunity": metrics.equal_opportunity_difference,
        "equalized_odds": metrics.equalized_odds_difference,
        "equalized_odds_ratio": metrics.equalized_odds_ratio,
        "fpr_gap": metrics.false_positive_rate_difference,
        "selection_rate_ratio": metrics.selection_rate_ratio,
    }.items():
        expected = theirs(y.astype(int), (scores >= 0.4).astype(int), sensitive_features=group)
        assert result[ours].value == pytest.approx(expected), ours


def test_the_published_rates_of_compas(data_folder):
    table = pl.read_parquet(data_folder / "fairness" / "recidivism.parquet")
    table = table.filter(pl.col("race").is_in(["African-American", "Caucasian"]))
    gap = cutline.evaluate("label", "decile", 5, by="race", data=table)["fpr_gap"]
    assert (gap.highest, gap.lowest) == ("African-American", "Caucasian")
    assert gap.value == pytest.approx(0.423382 - 0.220141, abs=1e-6)


def test_equal_groups_are_not_reported_as_unequal():
    gaps = []
    for seed in range(20):
        y, scores, group = people(2000, "abcdefghijkl", seed, apart=0)
        gaps.append(cutline.evaluate(y, scores, 0.4, by=group)["fpr_gap"])
    assert min(gap.value for gap in gaps) > 0.05
    assert sum(gap.low == 0 for gap in gaps) >= 18


def test_a_small_group_is_named():
    y, scores, group = people(1000, "ab")
    group[:6] = "z"
    result = cutline.evaluate(y, scores, 0.4, by=group, subject_to="fpr_gap<=0.1")
    assert any('"z"' in each.message for each in result.findings if each.code == "small_groups")


def test_a_gap_needs_groups():
    y, scores, group = people(200)
    with pytest.raises(cutline.InputError, match="by"):
        cutline.tune(y, scores, subject_to="fpr_gap<=0.1")
    with pytest.raises(cutline.InputError, match="between groups"):
        cutline.tune(y, scores, "fpr_gap", by=group)


def test_the_commands_with_intersections(run, folder):
    y, scores, race = people(6000)
    sex = np.resize(["f", "m"], len(y))
    table = pl.DataFrame({"label": y, "score": scores, "race": race, "sex": sex})
    table.write_csv("f.csv")
    given = "f.csv", "--by", "race", "--by", "sex", "--subject-to", "fpr_gap<=0.1"
    assert run("evaluate", *given, "--threshold", "0.3").status == 1
    run("tune", *given, "-o", "r.json")
    run("apply", "r.json", "f.csv", "-o", "out.csv")
    wanted = {"by": ["race", "sex"], "subject_to": "fpr_gap<=0.1"}
    flags = cutline.tune("label", "score", data=table, **wanted).predict("score", data=table)
    assert pl.read_csv("out.csv")["decision"].cast(bool).to_list() == flags.tolist()
    assert np.ptp(rates_of(y, flags, np.char.add(race, sex), "fpr")) <= 0.1


def test_groups_that_are_not_the_rules_own_are_refused():
    y, scores, race = people(3000)
    table = pl.DataFrame({"y": y, "s": scores, "race": race, "sex": np.resize(["f", "m"], 3000)})
    rule = cutline.tune("y", "s", by=["race", "sex"], data=table)
    with pytest.raises(cutline.InputError, match="Keep that order"):
        rule.predict("s", by=["sex", "race"], data=table)
    with pytest.raises(cutline.InputError, match="evaluate its decisions"):
        cutline.evaluate("y", "s", rule, by="sex", data=table)


def test_a_gap_that_turns_on_base_rates_takes_no_prevalence():
    y, scores, group = people(1000)
    result = cutline.evaluate(y, scores, 0.5, by=group, prevalence=0.1)
    assert result["fpr_gap"].value == pytest.approx(
        np.ptp(rates_of(y, scores >= 0.5, group, "fpr"))
    )
    with pytest.raises(cutline.InputError, match="sample_weight"):
        result["demographic_parity"]


def test_labels_that_show_a_broken_gap_raise_an_alarm():
    y, scores, group = people(6000)
    rule = cutline.tune(y, scores, "accuracy", by=group, subject_to="fpr_gap<=0.05")
    y, scores, group = people(6000, seed=1)
    assert not cutline.monitor(rule, scores, by=group, y_true=y).alarm
    y &= ~((group == "c") & rule.predict(scores, by=group))
    assert "requirement_missed" in codes(cutline.monitor(rule, scores, by=group, y_true=y))


def test_small_groups_that_make_the_rule_flag_nearly_everybody_are_best_merged():
    y, scores, group = people(4000)
    group[:12], group[12:42] = "x", "y"
    rule = cutline.tune(y, scores, by=group, subject_to="fpr_gap<=0.05")
    assert [each.code for each in rule.findings if each.grave] == ["gap_too_narrow"]
    group[:42] = "a"
    merged = cutline.tune(y, scores, by=group, subject_to="fpr_gap<=0.05")
    assert merged.value > rule.value + 0.05


@pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
@pytest.mark.parametrize(
    ("wanted", "lacks"),
    [
        ("predictive_parity<=0.2", "flags"),
        ("precision_ratio>=0.5", "flags"),
        ("precision_gap<=1", "flags"),
        ("equalized_odds<=0.2", "positives"),
        ("equal_opportunity<=0.2", "positives"),
        ("fpr_gap<=0.2", "negatives"),
    ],
)
def test_a_gate_never_passes_on_a_rate_that_a_group_lacks(wanted, lacks):
    truth, scores = gaussian(6000, 0.3)
    site = np.tile(list("abc"), 2000)
    options = {"subject_to": wanted}
    assert cutline.evaluate(truth, scores, 0.5, by=site, **options).verdict == "met"
    left_out = {"flags": scores >= 0.5, "positives": truth, "negatives": ~truth}[lacks]
    kept = ~(left_out & (site == "c"))
    result = cutline.evaluate(truth[kept], scores[kept], 0.5, by=site[kept], **options)
    assert (result.passed, result.verdict, result.requirements[0].met) == (False, "unsure", False)
    assert result.requirements[0].estimate.undefined == ("c",)
    assert any(each.grave and '"c"' in each.message for each in result.findings)
