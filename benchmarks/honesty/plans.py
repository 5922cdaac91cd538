"""The cells that test plans. The truth is that of the drawn pool, not of its population."""

import numpy as np

import cutline
from benchmarks.honesty.intervals import against_truth
from benchmarks.honesty.populations import FORMULAS, Pool

LABELS = 200


def with_plan(pool, rows, rng, hidden, *arguments, **options):
    """A pool in which this share of the positives have the lowest scores, and its finished plan."""
    truth, scores = pool.draw(rng, rows)
    is_hidden = truth & (rng.random(rows) < hidden)
    scores = np.where(is_hidden, np.quantile(scores, rng.uniform(0, 0.2, rows)), scores)
    plan = cutline.sample(scores, LABELS, *arguments, rng=rng, **options)
    while plan.rows.size:
        plan = plan.after(truth)
    return truth, scores, plan, Pool(np.sort(scores[~truth]), np.sort(scores[truth]), truth.mean())


def validated(pool, rows, rng, hidden=0.0, measure="f1", rounds=3, **options):
    truth, scores, plan, drawn = with_plan(pool, rows, rng, hidden, measure, rounds=rounds)
    check = cutline.validate(truth, scores, measure, plan=plan, **options)
    found = against_truth(check, drawn.cells(check.rule.threshold))
    if measure == "f1":
        best = drawn.positives[FORMULAS["f1"](*drawn.cells(drawn.positives)).argmax()]
        found["best threshold"] = check.threshold, best
    return check, found


def evaluated(pool, rows, rng):
    """A threshold far from the one that the plan was looking for."""
    truth, scores, plan, drawn = with_plan(pool, rows, rng, 0.0)
    threshold = float(pool.cut_flagging(2 * pool.share))
    result = cutline.evaluate(truth, scores, threshold, plan=plan)
    of_scores = {name: (result[name], getattr(drawn, name)) for name in result.of_scores}
    return result, against_truth(result, drawn.cells(threshold)) | of_scores


def guaranteed(name, floor, pool, rows, rng, hidden=0.0, rounds=3):
    other = "recall" if name == "precision" else "precision"
    wanted = {"subject_to": f"{name}>={floor}", "guarantee": 0.9}
    truth, scores, plan, drawn = with_plan(pool, rows, rng, hidden, other, rounds=rounds, **wanted)
    try:
        rule = cutline.tune(truth, scores, other, plan=plan, **wanted)
    except cutline.InfeasibleError:
        return {"broken": None}
    return {"broken": FORMULAS[name](*drawn.cells(rule.threshold)) < floor - 1e-9}
