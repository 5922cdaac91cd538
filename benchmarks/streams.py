"""Alarms on streams of days: python -m benchmarks.streams [RUNS]"""

import sys
from functools import partial

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit, logit

import cutline
from benchmarks.timing import in_parallel, print_table

ROWS_A_DAY = 2000
# The share of positives, how far apart the classes are, and the rows that the rule is tuned on.
MODELS = [(0.02, 2.5, 20_000), (0.05, 2.5, 5000), (0.1, 2.5, 10_000)]


def stream(model, rng, days=28, odds=1.0, shift=0.0, together=1, apart=None):
    """Truth, scores, day and cluster. ``odds`` and ``shift`` may be given for each day."""
    share, usual, _ = model
    day = np.arange(days).repeat(ROWS_A_DAY // together)
    truth = rng.random(len(day)) < share * np.broadcast_to(odds, days)[day]
    values = rng.normal((apart or usual) * truth) + np.broadcast_to(shift, days)[day]
    scores = expit(usual * (values - usual / 2) + logit(share))
    return [each.repeat(together) for each in (truth, scores, day, np.arange(len(day)))]


def rule_for(model, rng, together=1, **options):
    truth, scores, *_ = stream(model, rng, model[2] // ROWS_A_DAY + 1, together=together)
    return cutline.tune(truth[: model[2]], scores[: model[2]], **options)


def weekends(days=28):
    return np.where(np.arange(days) % 7 >= 5, 1.5, 1)


def doubled(first, last=28):
    return 1 + np.isin(np.arange(28), range(first, last))


def jitter(rng, days=28, memory=0.0):
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(0, 0.1, days + 20))[20:]


STREAMS = {
    "No change": lambda rng: {},
    "Weekends with 1.5 times the positives": lambda rng: {"odds": weekends()},
    "Daily jitter of 0.1 deviation": lambda rng: {"shift": jitter(rng)},
    "Rows in fives": lambda rng: {"together": 5},
    "Rows in fives, as `groups`, with no `time`": lambda rng: {"together": 5},
    "A quiet year": lambda rng: {"days": 365},
    "A year with weekends and jitter": lambda rng: {
        "days": 365,
        "odds": weekends(365),
        "shift": jitter(rng, 365),
    },
    "Ten days, with jitter": lambda rng: {"days": 10, "shift": jitter(rng, 10)},
    "Jitter that carries over by half": lambda rng: {"shift": jitter(rng, memory=0.5)},
    "Doubled all month": lambda rng: {"odds": 2},
    "Doubled all month, with jitter": lambda rng: {"odds": 2, "shift": jitter(rng)},
    "Doubled from day 15, with jitter": lambda rng: {"odds": doubled(14), "shift": jitter(rng)},
    "Doubled on one day": lambda rng: {"odds": doubled(17, 18)},
    "Doubled on one day, with jitter": lambda rng: {"odds": doubled(17, 18), "shift": jitter(rng)},
}


def alarms(runs, name):
    def alarmed(model, seed):
        rng = np.random.default_rng([seed, *name.encode()])
        options = STREAMS[name](rng)
        rule = rule_for(model, rng, options.get("together", 1))
        _, scores, day, cluster = stream(model, rng, **options)
        given = {"groups": cluster} if "groups" in name else {"time": day}
        return cutline.monitor(rule, scores, **given).alarm

    shares = (np.mean([alarmed(model, seed) for seed in range(runs)]) for model in MODELS)
    return name, *(f"{share:.0%}" for share in shares)


def covers(model, rng, tilt=0.0, **change):
    """``tilt`` keeps rows by their score alone, which is covariate shift."""
    rule = rule_for(model, rng)
    truth, scores, *_ = stream(model, rng, 20, **change)
    kept = rng.random(len(scores)) < expit(tilt * (logit(scores) - logit(model[0])) / model[1] - 1)
    truth, scores = truth[kept], scores[kept]
    found = cutline.monitor(rule, scores)["precision"]
    return found.low <= truth[rule.predict(scores)].mean() <= found.high


def alarmed_by_labels(model, rng, is_dead):
    """Of 200 labels, 144 are on flagged rows."""
    rule = rule_for(model, rng, measure="recall", subject_to="precision>=0.8")
    truth, scores, *_ = stream(model, rng, 28)
    truth = rng.permutation(truth) if is_dead else truth
    flags = rule.predict(scores)
    known = np.full(len(truth), np.nan)
    for side, count in ((flags, 144), (~flags, 56)):
        rows = rng.permutation(np.flatnonzero(side))[:count]
        known[rows] = truth[rows]
    return cutline.monitor(rule, scores, y_true=known).alarm


def best_possible(model, rng):
    """For a doubling on one day: the likelihood ratio test, by someone who knows the model and that
    days never vary, and who spends 7% of false alarms a month on this change alone."""
    share = model[0]

    def log_ratios(odds, days):
        _, scores, day, _ = stream(model, rng, days, odds)
        return np.bincount(day, np.log(2 * scores + (1 - 2 * share) / (1 - share) * (1 - scores)))

    usual = np.concatenate([log_ratios(1, 1000) for _ in range(40)])
    return np.mean(log_ratios(2, 2000) > np.quantile(usual, (1 - 0.07) ** (1 / 28)))


OTHERS = {
    "Precision is covered: label shift": partial(covers, odds=2),
    "Precision is covered: covariate shift": partial(covers, tilt=0.3),
    "Alarm from 200 labels: a sound model": partial(alarmed_by_labels, is_dead=False),
    "Alarm from 200 labels: a dead one": partial(alarmed_by_labels, is_dead=True),
}


def shares_of(runs, name):
    seeds = range(runs)
    found = ([OTHERS[name](own, np.random.default_rng(seed)) for seed in seeds] for own in MODELS)
    return name, *(f"{np.mean(own):.0%}" for own in found)


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 200
    header = [f"{share:.0%} positive" for share, *_ in MODELS]
    print_table(["Runs that alarm", *header], in_parallel(partial(alarms, runs), list(STREAMS)))
    limits = (f"{best_possible(own, np.random.default_rng(0)):.0%}" for own in MODELS)
    print_table(["The most that any test catches", *header], [["Doubled on one day", *limits]])
    print_table(["Share of runs", *header], in_parallel(partial(shares_of, runs), list(OTHERS)))
