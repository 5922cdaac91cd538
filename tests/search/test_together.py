"""Thresholds that are chosen together, beside every combination of them."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import f1_score

import cutline
from cutline.search import together
from tests.samples import SCORE_KINDS, codes, gaussian, tagged, three_classes

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")

BOTH = "f1_macro+f1_micro"
# Each goal, and the same as a function of the four counts. None fails a constraint.
GOALS = {
    "f1": ("f1", None, lambda tp, fp, fn, tn: 2 * tp / (2 * tp + fp + fn)),
    "gmean": ("gmean", None, lambda tp, fp, fn, tn: (tp / (tp + fn) * tn / (tn + fp)) ** 0.5),
    "budget": (
        "recall",
        "flag_rate<=0.31",
        lambda tp, fp, fn, tn: tp / (tp + fn) if tp + fp <= 0.31 * (tp + fp + fn + tn) else None,
    ),
    "quota": (
        "accuracy",
        "flag_rate>=0.71",
        lambda tp, fp, fn, tn: (
            (tp + tn) / (tp + fp + fn + tn) if tp + fp >= 0.71 * (tp + fp + fn + tn) else None
        ),
    ),
}


def each_cut(scores):
    return [scores >= threshold for threshold in (*np.unique(scores), np.inf)]


def best_of(decisions, truth, weights, formula):
    weights = np.ones(len(truth)) if weights is None else weights
    values = (formula(*np.bincount(3 - 2 * flags - truth, weights, 4)) for flags in decisions)
    return max(value for value in values if value is not None)


def small(seed, rows, keys):
    rng = np.random.default_rng(seed)
    truth = rng.permutation(rows) < 0.45 * rows
    scores = (rng.normal(truth[:, None], 1, (rows, keys)) * 1.5).round() + rng.integers(
        3, size=keys
    )
    return truth, scores, [None, rng.integers(1, 20, rows) / 8][seed % 2]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("combine", ["any", "all"])
@pytest.mark.parametrize("goal", GOALS)
def test_several_scores_equal_brute_force(goal, combine, seed):
    truth, scores, weights = small(seed, 25, 3)
    measure, wanted, formula = GOALS[goal]
    join = np.any if combine == "any" else np.all
    decisions = (join(votes, axis=0) for votes in product(*map(each_cut, scores.T)))
    sign, direction = [(1, "higher"), (-1, "lower")][seed // 2]
    options = {"subject_to": wanted, "sample_weight": weights, "direction": direction}
    rule = cutline.tune(truth, sign * scores, measure, combine=combine, method="exact", **options)
    best = best_of(decisions, truth, weights, formula)
    assert rule.value == pytest.approx(best) == rule.tuning.best_possible
    assert best_of([rule.predict(sign * scores)], truth, weights, formula) == pytest.approx(best)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("goal", GOALS)
def test_a_shared_budget_equals_brute_force(goal, seed):
    parts = [small(10 * part + seed, 14, 1) for part in range(3)]
    truth, scores = (np.concatenate([part[key] for part in parts]).ravel() for key in (0, 1))
    weights = None if parts[0][2] is None else np.concatenate([part[2] for part in parts])
    by = np.arange(42) // 14
    measure, wanted, formula = GOALS[goal]
    decisions = map(np.concatenate, product(*map(each_cut, scores.reshape(3, 14))))
    options = {"subject_to": wanted, "sample_weight": weights, "by": by}
    rule = cutline.tune(truth, scores, measure, joint=True, **options, method="exact")
    best = best_of(decisions, truth, weights, formula)
    assert rule.value == pytest.approx(best) == rule.tuning.best_possible
    assert best_of([rule.predict(scores, by=by)], truth, weights, formula) == pytest.approx(best)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("per_label", [True, False])
def test_macro_plus_micro_equals_brute_force(per_label, seed):
    parts = [small(10 * part + seed, 12, 1) for part in range(3)]
    truth, scores = (np.column_stack([part[key] for part in parts]) for key in (0, 1))

    def value(flags):
        tp = (flags & truth).sum(axis=0)
        sizes = flags.sum(axis=0) + truth.sum(axis=0)
        return np.mean(tp / sizes) + tp.sum() / sizes.sum()

    apart = map(np.column_stack, product(*map(each_cut, scores.T)))
    rule = cutline.tune(truth, scores, BOTH, per_label=per_label, method="exact")
    best = max(map(value, apart if per_label else each_cut(scores)))
    assert rule.value == pytest.approx(best) == value(rule.predict(scores))


TAGS, TAG_SCORES = tagged(1200, 4, 0.06)
UNSAFE = TAGS.any(axis=1)
CHECKS = dict(zip("abcd", (TAG_SCORES ** [1, 3, 0.3, 1]).T, strict=True))
SITE = np.tile(list("wxyz"), 1200)
BY_SITE = TAGS.ravel(), (TAG_SCORES ** [1, 3, 0.3, 1]).ravel()
BUDGET = {"subject_to": "fpr<=2%"}


@pytest.mark.parametrize("method", ["exact", "smooth"])
@pytest.mark.parametrize("weighted", [False, True])
def test_none_is_worse_than_one_shared_threshold(method, weighted):
    weights = np.random.default_rng(0).uniform(1, 3, 4800) if weighted else None
    options = {"method": method, "sample_weight": weights, **BUDGET}
    joint = cutline.tune(*BY_SITE, "recall", by=SITE, joint=True, **options)
    assert joint.value > 1.1 * cutline.tune(*BY_SITE, "recall", **options).value
    options["sample_weight"] = weights[:1200] if weighted else None
    combined = cutline.tune(UNSAFE, CHECKS, "recall", combine="any", **options)
    highest = np.max(list(CHECKS.values()), axis=0)
    assert combined.value > 1.1 * cutline.tune(UNSAFE, highest, "recall", **options).value
    for rule in (joint, combined):
        assert rule.counts.fp <= 0.02 * rule.counts.negatives
    del options["subject_to"]
    own, shared = (cutline.tune(TAGS, CHECKS, BOTH, per_label=p, **options) for p in (True, False))
    assert own.value > shared.value


@pytest.mark.parametrize("wanted", ["fpr<=2%", "precision>=0.7", "flagged<=150"])
def test_the_climb_comes_near_the_table_and_says_how_near(wanted, monkeypatch):
    options = {"by": SITE, "joint": True, "subject_to": wanted}
    best = cutline.tune(*BY_SITE, "recall", **options, method="exact").value
    monkeypatch.setattr(together, "MAX_POSITIVES", 0)
    monkeypatch.setattr(together, "MAX_AT_ONCE", 1)
    check = cutline.validate(*BY_SITE, "recall", **options, method="exact")
    assert best - 0.01 <= check.rule.value <= best <= check.rule.tuning.best_possible < best + 0.02
    assert "are within" in repr(check)


@pytest.mark.parametrize("kind", SCORE_KINDS)
@pytest.mark.parametrize("method", ["exact", "smooth"])
def test_on_awkward_scores_a_rule_does_what_it_says(kind, method):
    rng = np.random.default_rng(0)
    scores = SCORE_KINDS[kind](rng, 120)
    truth = rng.random(120) < scores.argsort().argsort() / 120
    options = {"subject_to": "flag_rate<=0.4", "method": method}
    by = np.arange(120) % 2
    joint = cutline.tune(truth, scores, "recall", by=by, joint=True, **options)
    assert joint.predict(scores, by=by).sum() == joint.counts.flagged <= 48
    matrix = np.column_stack([scores, rng.permutation(scores)])
    for combine in ("any", "all"):
        rule = cutline.tune(truth, matrix, "recall", combine=combine, **options)
        assert rule.predict(matrix).sum() == rule.counts.flagged <= 48


def test_a_flood_is_one_finding_whose_remedy_works():
    truth, scores = tagged(4000, 14, 0.1)
    rng = np.random.default_rng(0)
    truth[:, 2:] = rng.random((4000, 12)) < 0.03
    flooded = cutline.validate(truth[:2000], scores[:2000], "f1_macro", method="exact")
    (finding,) = (each for each in flooded.findings if each.code == "uninformative")
    assert f'`measure="{BOTH}"` holds them back' in finding.message
    assert "tags a row, where the truth has 0.5" in repr(flooded)
    cured = cutline.tune(truth[:2000], scores[:2000], BOTH, method="smooth")
    before, after = (rule.predict(scores[2000:]) for rule in (flooded.rule, cured))
    assert after.sum() < truth[2000:].sum() < before.sum() / 4
    macro, micro = (f1_score(truth[2000:], after, average=each) for each in ("macro", "micro"))
    assert micro > 2 * f1_score(truth[2000:], before, average="micro")
    assert cutline.evaluate(truth[2000:], scores[2000:], cured)[BOTH].value == pytest.approx(
        (macro + micro) / 2
    )


def test_a_sum_takes_constraints_on_each_label_and_on_all():
    rule = cutline.tune(TAGS, TAG_SCORES, BOTH, subject_to="precision_micro>=0.8; recall>=0.1")
    assert cutline.evaluate(TAGS, TAG_SCORES, rule, subject_to=rule.tuning.constraints).passed


def test_a_score_for_one_category_may_rank_the_others_last():
    rng = np.random.default_rng(0)
    category = rng.choice(3, 2000, p=[0.75, 0.22, 0.03])
    common, rare = (rng.normal(4 * (category == own) - 3 * (category == 3 - own)) for own in (1, 2))
    scores = {"common": common, "rare": rare}
    rule = cutline.tune(category > 0, scores, combine="any")
    assert rule.predict(scores)[category == 2].mean() > 0.8


def test_a_sum_serves_two_classes_and_several():
    for truth, scores in (gaussian(300), three_classes(300)):
        rule = cutline.tune(truth, scores, "micro F1 + macro F1")
        both = [f1_score(truth, rule.predict(scores), average=each) for each in ("macro", "micro")]
        assert (rule.measure, rule.value) == (BOTH, pytest.approx(np.mean(both)))


@pytest.mark.parametrize(
    ("measure", "reason"),
    [
        ("f1+recall", "one macro and one micro"),
        ("f1_macro+f1_samples", "one macro and one micro"),
        ("f1_macro+fpr_micro", "cannot be added"),
        ("f1_macro+lr_plus_micro", "cannot be added"),
    ],
)
def test_other_sums_are_refused(measure, reason):
    with pytest.raises(cutline.InputError, match=reason):
        cutline.tune(TAGS, TAG_SCORES, measure)
    with pytest.raises(cutline.InputError, match="needs labels"):
        cutline.decide(TAG_SCORES, BOTH)


def test_each_score_says_what_it_adds():
    noise = np.random.default_rng(0).random(1200)
    rule = cutline.tune(UNSAFE, CHECKS | {"noise": noise}, "recall", combine="any", **BUDGET)
    votes = {name: (CHECKS | {"noise": noise})[name] >= own for name, own in rule.threshold.items()}
    alone = votes["a"] & (sum(votes.values()) == 1)
    assert rule.added[0] == cutline.Contribution(
        "a", (alone & UNSAFE).sum(), (alone & ~UNSAFE).sum()
    )
    assert rule.added[-1].tp == 0 < min(each.tp for each in rule.added[:-1])
    assert cutline.evaluate(UNSAFE, CHECKS | {"noise": noise}, rule).added == rule.added


def test_a_weak_score_does_not_veto_the_others():
    truth, scores = gaussian(3000, 0.2)
    both = {"good": scores, "noise": np.random.default_rng(1).random(3000)}
    assert cutline.tune(truth, both, combine="all").value > cutline.tune(truth, scores).value - 0.01


def test_a_score_that_runs_the_wrong_way_is_named():
    truth, scores = gaussian(1000, 0.2)
    with pytest.raises(cutline.InputError, match=r'Column "b".*negate it'):
        cutline.tune(truth, {"a": scores, "b": -scores}, combine="any")
    with pytest.raises(cutline.InputError, match='direction="lower"'):
        cutline.tune(truth, {"a": -scores, "b": -scores}, combine="any")


def test_scores_come_in_any_form_and_are_matched_by_name():
    frame = pl.DataFrame({"y": UNSAFE} | {f"p_{name}": own for name, own in CHECKS.items()})
    rule = cutline.tune("y", "p_*", combine="any", data=frame)
    names = frame.columns[1:]
    assert rule == cutline.tune("y", names, combine="any", data=frame)
    assert (
        rule.thresholds == cutline.tune(UNSAFE, frame[names].to_numpy(), combine="any").thresholds
    )
    flags = rule.predict(frame[names].to_numpy())
    for same in (rule.predict(frame[names[::-1]]), rule.predict(frame.to_pandas())):
        assert np.array_equal(same, flags)
    assert cutline.evaluate("y", names[::-1], rule, data=frame).counts == rule.counts
    with pytest.raises(cutline.InputError, match='reads the scores "p_a"'):
        rule.predict(frame.drop("p_a"))
    with pytest.raises(cutline.InputError, match="for 4 scores, but each row has 2"):
        rule.predict(np.zeros((3, 2)))
    gappy = frame.with_columns(frame["p_c"].clone().scatter(7, None))
    with pytest.raises(cutline.InputError, match=r'"p_c" has a missing value .* index 7'):
        cutline.tune("y", "p_*", combine="any", data=gappy)
    assert (
        cutline.tune("y", "p_*", combine="any", data=gappy, drop_missing=True).tuning.dropped == 1
    )


def test_todays_guardrail_can_be_judged_and_compared():
    today = dict.fromkeys("abcd", 0.5)
    flags = np.any([own >= 0.5 for own in CHECKS.values()], axis=0)
    result = cutline.evaluate(UNSAFE, CHECKS, today, combine="any", by=SITE[:1200])
    assert result.counts == cutline.evaluate(UNSAFE, flags).counts
    assert sum(own.counts.tp for own in result.by.values()) == result.counts.tp
    systems = {"four": CHECKS, "one": CHECKS["a"]}
    gap = cutline.compare(UNSAFE, systems, combine="any", thresholds={"four": today, "one": 0.5})
    assert gap["four", "one"].tuned.low > 0


def test_a_joint_rules_requirements_are_for_all_rows():
    truth, scores = BY_SITE
    scores = np.where(SITE == "z", 0.0, scores)
    rule = cutline.tune(truth, scores, "recall", by=SITE, joint=True, subject_to="flag_rate<=3%")
    result = cutline.evaluate(truth, scores, rule, by=SITE, subject_to="flag_rate<=3%")
    assert max(own["flag_rate"].value for own in result.by.values()) > 0.03
    assert (result.passed, result.by["w"].verdict) == (True, None)
    assert "requirement_missed" not in codes(result)
    assert "groups_unserved" in codes(rule)


@pytest.mark.parametrize("method", ["exact", "smooth"])
def test_small_groups_count_towards_the_budget(method):
    site = np.where(np.arange(4800) < 60, np.arange(4800).astype(str), SITE)
    options = {"by": site, "joint": True, "subject_to": "flagged<=100", "method": method}
    rule = cutline.tune(*BY_SITE, "recall", **options)
    assert len(rule.threshold) == 4
    assert 90 < rule.predict(BY_SITE[1], by=site).sum() == rule.counts.flagged <= 100


def test_what_cannot_be_met_together_says_so():
    wanted = {"subject_to": "precision>=0.99; recall>=0.99"}
    with pytest.raises(cutline.InfeasibleError, match="No set of thresholds meets"):
        cutline.tune(*BY_SITE, by=SITE, joint=True, **wanted)
    with pytest.raises(cutline.InfeasibleError, match="found no set of thresholds"):
        cutline.tune(UNSAFE, CHECKS, combine="any", **wanted)
    with pytest.raises(cutline.InfeasibleError, match="A third of the rows"):
        cutline.tune(UNSAFE, CHECKS, combine="any", subject_to="recall>=0.999", guarantee=0.99)


def test_a_large_group_with_no_positives_gets_none_of_the_budget():
    truth, scores = gaussian(2000, 0.1)
    site = np.where(np.arange(2000) < 1000, "people", "bots")
    truth = truth & (site == "people")
    rule = cutline.tune(truth, scores, "precision", by=site, joint=True, subject_to="recall>=0.8")
    assert rule.threshold["bots"] == np.inf


def test_sql_names_the_columns_that_the_rule_reads():
    rule = cutline.CombinedRule(combine="all", columns=("p_a", "p_b"), thresholds=(1, 2))
    assert rule.to_sql("p_*") == rule.to_sql()
    assert "([p_a] >= 1 AND [p_b] >= 2)" in rule.to_sql(dialect="tsql")
    with pytest.raises(cutline.InputError, match="name no other"):
        rule.to_sql("q_*")


@pytest.mark.parametrize(
    "options",
    [
        {"measure": "review_rate", "subject_to": "precision>=0.8; npv>=0.9"},
        {"measure": "quadratic_kappa"},
        {"measure": cutline.cost(fp=1, fn=np.ones(1200)), "per_row": True},
    ],
)
def test_the_estimator_refuses_rules_that_it_could_not_apply(options):
    with pytest.raises(cutline.InputError, match="cross_val_predict"):
        cutline.PluginClassifier(**options).fit(TAG_SCORES, UNSAFE)
