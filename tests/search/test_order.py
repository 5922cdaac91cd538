"""The same rows give the same rule, in any order and whatever their clusters are called."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import chisquare, hypergeom

import cutline
from cutline.data import masks
from cutline.data.shuffle import Shuffle, fingerprint

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")


class Table:
    """Columns for every family. ``order`` seeds the rows' order and the clusters' names."""

    def __init__(self, seed, order, n_rows=1800):
        rng = np.random.default_rng(seed)
        digits = (12, 2)[seed % 2]
        cluster = rng.integers(700, size=n_rows)
        y = rng.random(n_rows) < 0.3
        site = rng.integers(3, size=n_rows)
        tags = rng.random((n_rows, 4)) < 0.3
        grade = rng.integers(3, size=n_rows)
        ease = rng.normal(size=n_rows)
        effect = rng.normal(0, 0.5, 700)[cluster]
        columns = {
            "y": y,
            "site": site,
            "s": expit(rng.normal(2.5 * y - 1.5 + effect + 0.7 * site)).round(digits),
            "t": expit(rng.normal(2 * y - 1)).round(digits),
            "amount": rng.lognormal(2, 1, n_rows).round(),
            "tags": tags,
            "tag_scores": expit(rng.normal(2 * tags - 1)).round(digits),
            "grade": grade,
            "class_scores": rng.normal(2 * np.eye(3)[grade]).round(digits),
            "small": rng.random(n_rows) < expit(1 + 2 * ease),
            "large": rng.random(n_rows) < expit(2.6 + ease),
            "sure": expit(rng.normal(ease, 0.6)).round(digits),
            "mask": (mask := rng.random((n_rows, 4, 4)) < 0.4 * y[:, None, None]),
            "map": expit(rng.normal(2.5 * mask - 1.5)).round(digits),
        }
        reordering = np.random.default_rng(order)
        columns["cluster"] = reordering.permutation(700)[cluster]
        rows = reordering.permutation(n_rows)
        vars(self).update({name: values[rows] for name, values in columns.items()})

    @property
    def both(self):
        return np.c_[self.s, self.t]

    @property
    def cost(self):
        return cutline.cost(fp=5, fn=self.amount)

    @property
    def stages(self):
        correct = {"small": self.small, "large": self.large}
        return cutline.Stages(correct, {"small": self.sure}, {"small": 1, "large": 20})

    @property
    def detections(self):
        return cutline.Detections(self.y, self.s, unit=self.cluster, category=self.site)


tune = cutline.tune
FPR = {"subject_to": "fpr<=0.2"}
# Each takes a table, and the options for a requirement.
WITH_REQUIREMENTS = {
    "threshold": lambda t, **more: tune(t.y, t.s, "recall", **FPR, **more),
    "by": lambda t, **more: tune(t.y, t.s, "recall", by=t.site, **FPR, **more),
    "joint": lambda t, **more: tune(t.y, t.s, "recall", by=t.site, joint=True, **FPR, **more),
    "any": lambda t, **more: tune(t.y, t.both, "recall", combine="any", **FPR, **more),
    "all": lambda t, **more: tune(t.y, t.both, "recall", combine="all", **FPR, **more),
    "costs": lambda t, **more: tune(t.y, t.s, t.cost, per_row=True, **FPR, **more),
    "triage": lambda t, **more: cutline.triage(
        t.y, t.s, flag="fpr<=0.05", clear="recall>=0.9", **more
    ),
    "budget": lambda t, **more: cutline.budget(t.s, limit="flag_rate<=0.1", **more),
    "cascade": lambda t, **more: tune(t.stages, subject_to="accuracy_loss<=0.05", **more),
}
OTHERS = {
    "gaps": lambda t: tune(t.y, t.s, "accuracy", by=t.site, subject_to="fpr_gap<=0.1"),
    "classes": lambda t: tune(t.grade, t.class_scores, "f1_macro"),
    "grades": lambda t: tune(t.grade, t.class_scores[:, 2] - t.class_scores[:, 0], "qwk"),
    **{
        f"labels, {measure}": lambda t, measure=measure: tune(t.tags, t.tag_scores, measure)
        for measure in ("f1_macro", "f1_micro", "f1_samples", "f1_macro+f1_micro")
    },
    "labels, guaranteed": lambda t: tune(t.tags, t.tag_scores, "f1_macro", guarantee=0.9, **FPR),
    **{
        f"detections, {measure}": lambda t, measure=measure: tune(t.detections, measure)
        for measure in ("f1", "f1_macro", "f1_samples")
    },
    "detections, guaranteed": lambda t: tune(
        t.detections, "recall", subject_to="fppi<=0.3", guarantee=0.9
    ),
    "masks": lambda t: tune(cutline.Masks(t.mask[:], t.map[:])),
    "masks, guaranteed": lambda t: tune(
        cutline.Masks(t.mask, t.map), subject_to="recall>=0.8", guarantee=0.9, groups=t.cluster
    ),
}


def assert_one_rule(fit, seed, **size):
    first, *others = (fit(Table(seed, order, **size)) for order in range(3))
    for rule in others:
        assert rule.describe() == first.describe()
        assert rule.value == pytest.approx(first.value, rel=1e-9)
        assert rule.findings == first.findings


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("guarantee", [None, 0.9])
@pytest.mark.parametrize("is_clustered", [False, True])
@pytest.mark.parametrize("family", WITH_REQUIREMENTS)
def test_a_requirement_gives_one_rule(family, is_clustered, guarantee, seed):
    def fit(table):
        groups = table.cluster if is_clustered else None
        return WITH_REQUIREMENTS[family](table, guarantee=guarantee, groups=groups)

    assert_one_rule(fit, seed)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("family", OTHERS)
def test_any_other_goal_gives_one_rule(family, seed):
    assert_one_rule(OTHERS[family], seed)


def test_a_cascade_whose_curves_see_a_sample_of_the_rows():
    assert_one_rule(WITH_REQUIREMENTS["cascade"], 0, n_rows=25_000)


def test_masks_whose_bins_come_from_a_sample_of_the_images(monkeypatch):
    monkeypatch.setattr(masks, "MAX_ENTRIES", 1000)
    assert_one_rule(OTHERS["masks"], 0, n_rows=200)


def test_equal_rows_are_split_as_a_random_split_would():
    """With two distinct rows, the positives in the first third must be hypergeometric."""
    rng = np.random.default_rng(0)
    quantiles = []
    for n_rows in range(300, 1300):
        truth = rng.random(n_rows) < 0.3
        first = Shuffle.of(fingerprint(truth)).first(1 / 3)
        law, drawn = (n_rows, truth.sum(), first.sum()), truth[first].sum()
        quantiles.append(hypergeom.cdf(drawn, *law) - rng.random() * hypergeom.pmf(drawn, *law))
    assert chisquare(np.histogram(quantiles, 10, (0, 1))[0]).pvalue > 0.01


def test_a_cluster_is_never_parted():
    table = Table(0, 0)
    first = Shuffle.of(fingerprint(table.s), table.cluster).first(1 / 3)
    assert set(table.cluster[first]).isdisjoint(table.cluster[~first])
    assert len(set(table.cluster[first])) == pytest.approx(len(set(table.cluster)) / 3, abs=1)
