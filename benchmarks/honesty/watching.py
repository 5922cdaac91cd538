"""The cells that test monitor and budget. The truth is that of the monitored rows."""

import numpy as np
from scipy.special import expit, logit

import cutline
from benchmarks.honesty.populations import FORMULAS

NEW_ROWS = 10_000
# Which of the new rows have labels, given their truth and their flags.
REVIEWS = {
    "flags reviewed": lambda truth, flags, rng: flags,
    "a sample reviewed": lambda truth, flags, rng: rng.random(len(truth)) < 0.01 + 0.2 * flags,
    "positives reported": lambda truth, flags, rng: truth & (rng.random(len(truth)) < 0.5),
}


# For rules by group: the greatest offset of a group's scores, in log-odds.
GROUPINGS = {"20 groups": 0, "20 groups, apart": 4}


def in_groups(setting, scores, rng):
    """The scores, each moved by its group's offset, and the options that name the groups."""
    if setting not in GROUPINGS:
        return scores, {}
    by = rng.integers(20, size=len(scores))
    offsets = GROUPINGS[setting] * np.linspace(-1, 1, 20)
    return expit(logit(scores) + offsets[by]), {"by": by}


def tuned(setting, pool, rows, rng):
    """A rule, in one of the ways that change what its summary holds."""
    if setting == "plan":
        truth, scores = pool.draw(rng, 10 * rows)
        plan = cutline.sample(scores, 200, rng=rng)
        while plan.rows.size:
            plan = plan.after(truth)
        return cutline.tune(truth, scores, plan=plan)
    if setting == "weights":
        truth, scores, weights = pool.draw_top_heavy(rng, rows)
        return cutline.tune(truth, scores, sample_weight=weights)
    if setting == "prevalence":
        return cutline.tune(*pool.draw(rng, rows, 0.5), prevalence=pool.share)
    if setting == "budget":
        return cutline.budget(pool.draw(rng, rows)[1], "flag_rate<=1%")
    truth, scores = pool.draw(rng, rows)
    scores, options = in_groups(setting, scores, rng)
    return cutline.tune(truth, scores, **options)


def estimated(setting, pool, rows, rng, odds=2.0):
    rule = tuned(setting, pool, rows, rng)
    share = odds * pool.share / (1 + (odds - 1) * pool.share)
    truth, scores = pool.draw(rng, 200 if setting == "200 new rows" else NEW_ROWS, share)
    scores, options = in_groups(setting, scores, rng)
    if setting == "calibration":
        truth, scores = pool.draw(rng, 2 * NEW_ROWS)
        kept = rng.random(len(truth)) < np.where(scores > pool.cut_flagging(0.2), 1, 0.4)
        truth, scores = truth[kept], scores[kept]
    flags = rule.predict(scores, **options)
    if setting in REVIEWS:
        options["y_true"] = np.where(REVIEWS[setting](truth, flags, rng), truth, np.nan)
    assume = {"calibration": "calibration", "label shift": "prevalence"}.get(setting)
    watch = cutline.monitor(rule, scores, assume=assume, rng=rng, **options)
    cells = [np.count_nonzero(a & b) for a in (flags, ~flags) for b in (truth, ~truth)]
    found = {name: (watch[name], FORMULAS[name](*cells)) for name in ("precision", "recall", "f1")}
    return watch, found | {"prevalence": (watch.prevalence, truth.mean())}


def alarmed(setting, new_rows, periods, pool, rows, rng):
    """Nothing changes."""
    rule = tuned(setting, pool, rows, rng)
    truth, scores = pool.draw(rng, new_rows)
    scores, options = in_groups(setting, scores, rng)
    if periods:
        options["time"] = rng.integers(periods, size=new_rows)
    if setting in REVIEWS:
        known = REVIEWS[setting](truth, rule.predict(scores), rng)
        options["y_true"] = np.where(known, truth, np.nan)
    return {"alarm": cutline.monitor(rule, scores, rng=rng, **options).alarm}


def of_gap(name, pool, rows, rng):
    """Four groups, with a tenth of the rows labelled. Rules that break the limit are left out."""
    by = rng.integers(4, size=rows)
    rule = cutline.tune(*pool.draw(rng, rows), by=by, subject_to=f"{name}<=0.02", method="exact")
    tp, fp, _, tn = pool.cells(np.array([rule[group].threshold for group in range(4)]))
    is_kept = np.ptp(tp + fp if name == "flag_rate_gap" else fp / (fp + tn)) <= 0.02
    truth, scores = pool.draw(rng, 50_000)
    known = np.where(rng.random(len(truth)) < 0.1, truth, np.nan)
    watch = cutline.monitor(rule, scores, y_true=known, by=rng.integers(4, size=len(truth)))
    return {"alarm": watch.alarm} if is_kept else {}


def overspent(levels, rows, rng):
    """Uniform scores, on this many tied levels if any, with 90% confidence in a rate of 5%."""
    scores = rng.random(rows) if levels is None else rng.integers(levels, size=rows) / levels
    cut = cutline.budget(scores, "flag_rate<=5%", guarantee=0.9).threshold
    rate = 1 - cut if levels is None else np.mean(np.arange(levels) / levels >= cut)
    return {"broken": rate > 0.05}
