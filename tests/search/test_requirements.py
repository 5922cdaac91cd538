"""The layer that admits rules, a family that is built on it, and the guarantees that it gives."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit, ndtr
from scipy.stats import binom, binomtest

import cutline
from cutline.data.binary import read_binary
from cutline.families.flags import FlagFamily, Levels
from cutline.measures import Counts
from cutline.options import Options, make_goal
from cutline.search.choice import choose
from cutline.search.requirements import admit, passes
from cutline.tally.sources import Resolved
from tests.samples import gaussian

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
TRUTH, SCORES = gaussian(1500, 0.3)
DATA = read_binary(TRUTH, SCORES, Options())
TALLY = DATA.source.by_score().facing(descending=True)


def goal_of(measure="recall", **options):
    return make_goal(measure, Options(**options))


def test_one_module_makes_every_refusal():
    source = Path(cutline.__file__).parent
    makers = {p.name for p in source.rglob("*.py") if "InfeasibleError(" in p.read_text("utf-8")}
    assert makers == {"errors.py", "refusal.py"}


@pytest.mark.parametrize(("options", "level"), [({}, 0.09), ({"guarantee": 0.9}, 0.05)])
def test_one_constraint_keeps_its_share_of_the_risk(options, level):
    goal = goal_of(subject_to="fpr<=0.1; recall>=0.5", **options)
    expected = binom.cdf(TALLY.counts.fp, TALLY.counts.negatives, 0.1) <= level
    assert np.array_equal(admit(TALLY.counts, goal.only(goal.constraints[0])), expected)
    alone = [admit(TALLY.counts, goal.only(constraint)) for constraint in goal.constraints]
    together = admit(TALLY.counts, goal)
    assert together[alone[0] & alone[1]].all()
    # A margin may spend on one constraint what the other leaves. A guarantee may not.
    assert np.array_equal(together, alone[0] & alone[1]) == bool(options)


@pytest.mark.parametrize(
    ("options", "level"), [({"method": "exact"}, 1), ({}, 0.18), ({"guarantee": 0.95}, 0.05)]
)
def test_a_fixed_rule_passes_by_the_binomial_test(options, level):
    goal = goal_of(subject_to="precision>=0.8", **options)
    for tp in range(70, 100):
        expected = tp >= 80 and binomtest(tp, 100, 0.8, alternative="greater").pvalue <= level
        assert passes(Counts(tp, 100 - tp, 50, 500), goal) == expected


@pytest.mark.parametrize("method", ["exact", "smooth"])
def test_a_search_keeps_to_the_cuts_allowed(method):
    arguments = Resolved(TALLY), TALLY, DATA.scale, goal_of("f1", method=method)
    allowed = np.arange(len(TALLY) + 1) <= 100
    assert 90 <= choose(*arguments, allowed).cut <= 100 < choose(*arguments).cut


class ByLevel(FlagFamily):
    """A kind of rule with no code for requirements."""

    subject = "a toy"
    rule_types = (cutline.Rule,)

    def read(self, inputs):
        return read_binary(inputs.y_true, inputs.scores, inputs.options)

    def flags(self, data, rule):
        return data.scores >= rule.threshold

    def candidates(self, data):
        return Levels(lambda rows: rows.scores, lambda cut: cutline.Rule(cut.level))


class FromAList(ByLevel):
    def candidates(self, data):
        return [cutline.Rule(cut) for cut in np.quantile(data.scores, np.linspace(0, 1, 30))]


def toy_rule(family, truth, scores, **options):
    options = Options(**options)
    data = read_binary(truth, scores, options)
    toy = family(make_goal("recall", options))
    toy.require_supported(options, tunes=True)
    return toy.for_rows(data).fit(data).rule


@pytest.mark.parametrize("family", [ByLevel, FromAList])
def test_a_new_family_gets_margins_and_guarantees(family):
    truth, scores, cluster = (np.repeat(x[:500], 8) for x in (TRUTH, SCORES, np.arange(500)))
    ways = {"method": "exact"}, {"groups": cluster}, {"groups": cluster, "guarantee": 0.99}
    rules = [toy_rule(family, truth, scores, subject_to="fpr<=0.2", **way) for way in ways]
    rates = [rule.counts.fp / rule.counts.negatives for rule in rules]
    assert rates[0] <= 0.2
    # The margin is that of the 500 distinct rows, and not of their 4,000 copies.
    negatives = np.count_nonzero(~TRUTH[:500])
    assert binom.cdf(round(rates[1] * negatives), negatives, 0.2) <= 0.18
    assert rates[1] > rates[2] > 0.03
    with pytest.raises(cutline.InfeasibleError, match=r"A third of the rows.*too few"):
        toy_rule(family, TRUTH[:60], SCORES[:60], subject_to="fpr<=0.01", guarantee=0.9)
    with pytest.raises(cutline.InfeasibleError, match="meets"):
        toy_rule(family, TRUTH, SCORES, subject_to="fpr<=0.001; recall>=0.999")


def test_one_group_cannot_be_split():
    wanted = {"subject_to": "fpr<=0.2", "guarantee": 0.9, "groups": np.zeros(1500)}
    with pytest.raises(cutline.InfeasibleError, match="Label more groups"):
        cutline.tune(TRUTH, np.c_[SCORES, SCORES], "recall", combine="any", **wanted)


@pytest.mark.parametrize("n_rows", [1500, 200_000])
def test_accuracy_takes_a_guarantee(n_rows):
    truth, scores = gaussian(n_rows, 0.3)
    wanted = {"subject_to": "accuracy>=0.75"}
    margin = cutline.tune(truth, scores, "recall", **wanted)
    proven = cutline.tune(truth, scores, "recall", guarantee=0.9, **wanted)
    assert margin.value - 0.06 < proven.value < margin.value
    assert cutline.evaluate(truth, scores, proven.threshold, guarantee=0.9, **wanted).passed
    assert not cutline.evaluate(truth, scores, margin.threshold, guarantee=0.9, **wanted).passed


RUNS = 300
SHARE, SEPARATION, CLUSTER_SPREAD, ROW_SPREAD = 0.3, 2.5, 0.8, 0.6


def in_clusters(rng, n_clusters=300):
    """Two scores, each standard normal among the negatives, whose rows move with their cluster."""
    sizes = np.ceil(rng.lognormal(1.5, 0.8, n_clusters)).astype(int)
    cluster = np.arange(n_clusters).repeat(sizes)
    truth = rng.random(len(cluster)) < SHARE
    effect = rng.normal(0, CLUSTER_SPREAD, (n_clusters, 2))[cluster]
    return truth, rng.normal(effect + SEPARATION * truth[:, None], ROW_SPREAD), cluster


def combined(truth, scores, rng, **wanted):
    rule = cutline.tune(truth, scores, "recall", combine="any", **wanted)
    return 1 - ndtr(rule.thresholds).prod()


def joint(truth, scores, rng, **wanted):
    site = rng.integers(2, size=len(truth))
    rule = cutline.tune(truth, scores[:, 0] + site, "recall", by=site, joint=True, **wanted)
    return np.mean([ndtr(shift - rule.threshold[shift]) for shift in (0, 1)])


def priced(truth, scores, rng, **wanted):
    amounts = [50.0, 500.0]
    table = {"amount": rng.choice(amounts, len(truth))}
    cost = cutline.cost(fp=1, fn="amount")
    rule = cutline.tune(truth, expit(scores[:, 0]), cost, per_row=True, data=table, **wanted)
    grid = np.linspace(-6, 6, 6001)
    density = np.exp(-(grid**2) / 2)
    flags = (rule.predict(expit(grid), data={"amount": 0 * grid + amount}) for amount in amounts)
    return np.mean([np.average(flagged, weights=density) for flagged in flags])


def by_level(truth, scores, rng, **wanted):
    return ndtr(-toy_rule(ByLevel, truth, scores[:, 0], **wanted).threshold)


def from_a_list(truth, scores, rng, **wanted):
    return ndtr(-toy_rule(FromAList, truth, scores[:, 0], **wanted).threshold)


@pytest.mark.slow
@pytest.mark.parametrize("true_fpr", [combined, joint, priced, by_level, from_a_list])
def test_a_guarantee_by_cluster_holds_for_rules_that_learn(true_fpr):
    rng = np.random.default_rng(0)
    rates = []
    for _ in range(RUNS):
        truth, scores, cluster = in_clusters(rng)
        wanted = {"subject_to": "fpr<=0.1", "guarantee": 0.9, "groups": cluster}
        with suppress(cutline.InfeasibleError):
            rates.append(true_fpr(truth, scores, rng, **wanted))
    broken = np.count_nonzero(np.array(rates) > 0.1)
    print(f"{len(rates)} rules, {broken} broken, median FPR {np.median(rates):.3f}")
    assert len(rates) >= 0.95 * RUNS
    assert broken <= binom.ppf(0.99, RUNS, 0.1)
    assert np.median(rates) > 0.03


@pytest.mark.slow
@pytest.mark.parametrize("is_clustered", [False, True])
# The best threshold's accuracy is 0.907, so every rule breaks the last floor.
@pytest.mark.parametrize(("floor", "fewest_rules"), [(0.8, 290), (0.85, 240), (0.91, 0)])
def test_a_guarantee_on_accuracy_holds(floor, fewest_rules, is_clustered):
    rng = np.random.default_rng(0)
    rules = broken = 0
    for _ in range(RUNS):
        truth, scores, cluster = in_clusters(rng)
        scores = scores[:, 0] if is_clustered else rng.normal(SEPARATION * truth)
        wanted = {"subject_to": f"accuracy>={floor}", "guarantee": 0.9}
        with suppress(cutline.InfeasibleError):
            groups = cluster if is_clustered else None
            cut = cutline.tune(truth, scores, "recall", groups=groups, **wanted).threshold
            rules += 1
            broken += SHARE * ndtr(SEPARATION - cut) + (1 - SHARE) * ndtr(cut) < floor
    print(f"{rules} rules, {broken} broken")
    assert rules >= fewest_rules
    assert broken <= binom.ppf(0.99, RUNS, 0.1)
