"""A result of every kind that has a report. Users' names are made by ``named``."""

from datetime import date, timedelta

import numpy as np
from scipy.special import expit

import cutline
from tests.samples import gaussian


def results(named=str):
    """For each kind, a function that makes one."""
    truth, scores = gaussian(3000)
    rng = np.random.default_rng(0)
    sites = np.array([named(name) for name in ("north", "south", "east", "west")])
    table = {
        "y": np.where(truth, named("fraud"), "ok"),
        named("risk"): scores,
        named("other"): np.clip(scores + rng.normal(0, 0.15, 3000), 0, 1),
        "site": rng.choice(sites, 3000, p=[0.5, 0.3, 0.15, 0.05]),
        "amount": rng.lognormal(3, 1, 3000),
    }
    risk, other = named("risk"), named("other")
    rows = {"data": table, "pos_label": named("fraud")}
    quick = rows | {"n_resamples": 40}
    names = [named(name) for name in ("sport", "politics", "science", "chess")]
    tags = rng.random((800, 4)) < [0.3, 0.2, 0.05, 0.01]
    tag_scores = 1 / (1 + np.exp(2.5 - rng.normal(tags * [3, 2, 2, 0.2])))
    by_tag = [dict(zip(names, matrix.T, strict=True)) for matrix in (tags, tag_scores)]
    classes = rng.choice(4, 800, p=[0.6, 0.25, 0.1, 0.05])
    merits = np.exp(rng.normal(2 * np.eye(4)[classes]) + np.array([1.5, 0.5, 0, -1]))
    by_class = dict(zip(names, (merits / merits.sum(axis=1, keepdims=True)).T, strict=True))
    ends = {"subject_to": ["precision>=0.8", "npv>=0.99"]}

    def plan():
        plan = cutline.sample(scores, 150)
        while plan.rows.size:
            plan = plan.after(truth)
        return plan

    def watch():
        rule = cutline.tune("y", risk, **rows)
        more_fraud = rng.permutation(np.r_[rng.choice(scores[truth], 400), scores[:1600]])
        later = np.r_[gaussian(8000, seed=1)[1], more_fraud]
        days = [date(2026, 3, 1) + timedelta(days=row // 500) for row in range(10_000)]
        return cutline.monitor(rule, later, time=days)

    def partial():
        is_labelled = (scores > 0.3) | (rng.random(3000) < 0.2)
        some = cutline.PartialLabels(np.where(is_labelled, truth, np.nan), scores)
        return cutline.validate(some, by=table["site"])

    def way_out():
        known = np.where(rng.random(800) < 0.1, named("unknown"), np.array(names)[classes])
        return cutline.validate(known, by_class, "accuracy", otherwise=named("unknown"))

    def alarms():
        in_event = np.arange(3000) % 150 < 12
        stamps = np.datetime64("2026-03-01T00:00") + np.arange(3000) % 750 * np.timedelta64(1, "h")
        signal, host = rng.normal(2.5 * in_event), np.repeat(sites, 750)
        return cutline.validate(cutline.Events(in_event, signal, series=host, time=stamps))

    def cascade():
        ease = rng.normal(size=1500)
        stages = [named(name) for name in ("small", "middle", "large")]
        sure = {name: rng.normal(ease + place / 2, 0.7) for place, name in enumerate(stages)}
        right = {name: rng.logistic(merit, 0.5) > 0 for name, merit in sure.items()}
        costs = dict(zip(stages, (1, 4, 20), strict=True))
        return cutline.validate(
            cutline.Stages(right, sure, costs), subject_to="accuracy_loss<=0.03"
        )

    def detections():
        unit = np.arange(3000) // 10
        found = cutline.Detections(truth, scores, unit=unit, category=table["site"])
        return cutline.validate(found, measure="f1_macro")

    def masks():
        marked = rng.random((40, 12, 12)) < rng.choice([0, 0.1, 0.3], (40, 1, 1))
        return cutline.validate(cutline.Masks(marked, expit(rng.normal(3 * marked - 2))))

    return {
        "binary": lambda: cutline.validate("y", risk, **quick),
        "constrained": lambda: cutline.validate(
            "y", risk, "recall", subject_to="precision>=0.8", **quick
        ),
        "gate": lambda: cutline.evaluate(
            "y", risk, 0.2, subject_to="fpr<=2%", baseline=0.4, **rows
        ),
        "costs": lambda: cutline.validate(
            "y", risk, cutline.cost(fp=5, fn="amount"), per_row=True, **quick
        ),
        "groups": lambda: cutline.validate("y", risk, by="site", **quick),
        "diagnostic": lambda: cutline.evaluate(
            "y", risk, 0.3, by="site", show="diagnostic", intervals="classical", **rows
        ),
        "labels": lambda: cutline.validate(*by_tag, "f1_macro"),
        "classes": lambda: cutline.validate(np.array(names)[classes], by_class, "f1_macro"),
        "ordered": lambda: cutline.validate(
            np.array(names)[classes], rng.normal(classes, 0.6), "quadratic_kappa", order=names
        ),
        "several": lambda: cutline.validate("y", [risk, other], combine="any", **quick),
        "bands": lambda: cutline.validate("y", risk, "review_rate", **ends, **quick),
        "comparison": lambda: cutline.compare(
            "y", [risk, other], thresholds={risk: 0.5, other: 0.5}, **quick
        ),
        "plan": plan,
        "pool": lambda: cutline.validate(truth, scores, plan=plan()),
        "monitoring": watch,
        "partial": partial,
        "way out": way_out,
        "alarms": alarms,
        "cascade": cascade,
        "detections": detections,
        "masks": masks,
        "audit": lambda: cutline.evaluate("y", risk, 0.3, by="site", **rows),
        "gap": lambda: cutline.validate(
            "y", risk, "accuracy", by="site", subject_to="fpr_gap<=0.05", **quick
        ),
    }


def sixty_groups():
    truth, scores = gaussian(12_000, 0.3)
    names = np.array(["info", "none", *(f"shop {n}" for n in range(58))])[np.arange(12_000) % 60]
    truth = truth & (names != "none")
    scores = np.where(names == "shop 40", scores / 3, scores)
    return cutline.evaluate(truth, scores, 0.3, by=names)
