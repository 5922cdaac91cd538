"""Partial labels on real pools: coverage, a judge's worth, promises, monitoring and hints.

python -m benchmarks.partial [audits judges tuning promises monitoring hints verdicts speed] [runs]
"""

import re
import sys

import numpy as np
import polars as pl
from scipy.stats import rankdata

import cutline
from benchmarks.pools import gaussian_pool, named_pool
from benchmarks.timing import data_folder, in_parallel, print_table, scored_rows, seconds

SHOWN = "recall", "precision", "f1"
JUDGES = {"good": (0.9, 0.97), "useless": (0.5, 0.5), "biased": (0.99, 0.6)}
N_LABELS = 200


def true_values(truth, flags):
    hits = (truth & flags).sum()
    return {
        "recall": hits / truth.sum(),
        "precision": hits / max(flags.sum(), 1),
        "f1": 2 * hits / (truth.sum() + flags.sum()),
    }


def covers(estimate, value):
    return estimate.low - 1e-9 <= value <= estimate.high + 1e-9


def chance_of_label(truth, scores, scheme, share):
    """The old rule flagged as many rows as are positive."""
    from_top = rankdata(-scores) / truth.sum()
    if scheme == "audit":
        return np.where(from_top <= 1, 1, share)
    return share + 0.8 * (1 - share) * np.exp(-from_top)


def hidden(truth, is_labelled):
    return np.where(is_labelled, truth, np.nan)


def audit_cell(case):
    (name, scheme, share), runs = case
    truth, scores = named_pool(name)
    threshold = cutline.tune(truth, scores, method="exact").threshold
    true = true_values(truth, scores >= threshold)
    chance = chance_of_label(truth, scores, scheme, share)
    rng = np.random.default_rng(1)
    covered, errors, naive = [], [], []
    for _ in range(runs):
        is_labelled = rng.random(len(truth)) < chance
        result = cutline.evaluate(
            cutline.PartialLabels(hidden(truth, is_labelled), scores), threshold
        )
        covered.append([covers(result[measure], true[measure]) for measure in SHOWN])
        errors.append([result[measure].value - true[measure] for measure in SHOWN])
        dropped = true_values(truth[is_labelled], scores[is_labelled] >= threshold)
        naive.append(dropped["recall"] - true["recall"])
    return (
        f"{name}, {scheme} {share:.0%}",
        f"{(chance * truth)[scores < threshold].sum():.0f}",
        *(f"{share:.0%}" for share in np.mean(covered, axis=0)),
        f"{np.abs(np.nanmean(errors, axis=0)).max():.3f}",
        f"{np.mean(naive):+.3f}",
    )


def by_ppi(truth, flags, judge, is_labelled):
    """F1's interval from ppi-python: the values at which its estimating equation may be zero."""
    from ppi_py import ppi_mean_ci

    grid = np.linspace(0, 1, 101)

    def terms(labels):
        return 2 * (labels * flags)[:, None] - np.outer(labels + flags, grid)

    real, cheap = terms(truth * 1.0), terms(judge * 1.0)
    ends = [
        ppi_mean_ci(real[is_labelled, k], cheap[is_labelled, k], cheap[~is_labelled, k], alpha=0.05)
        for k in range(len(grid))
    ]
    held = grid[[not (low[0] > 0 or high[0] < 0) for low, high in ends]]
    # An interval narrower than the grid's step has no point in it.
    return cutline.Estimate(np.nan, *((held[0] - 0.005, held[-1] + 0.005) if held.size else (0, 0)))


def judge_cell(case):
    (name, kind), runs = case
    truth, scores = named_pool(name)
    threshold = cutline.tune(truth, scores, method="exact").threshold
    flags = scores >= threshold
    true = true_values(truth, flags)["f1"]
    rng = np.random.default_rng(2)
    found = []
    for run in range(runs):
        if kind in JUDGES:
            sensitivity, specificity = JUDGES[kind]
            judge = verdict = rng.random(len(truth)) < np.where(truth, sensitivity, 1 - specificity)
        else:
            judge = pl.read_parquet(data_folder() / f"pools/{name}.parquet")[kind].to_numpy()
            verdict = judge >= np.quantile(judge, 1 - truth.mean())
        is_labelled = rng.permutation(len(truth)) < N_LABELS
        if not truth[is_labelled].any():
            continue
        some = cutline.PartialLabels(hidden(truth, is_labelled), scores, proxy=judge)
        alone = cutline.evaluate(truth[is_labelled], scores[is_labelled], threshold)["f1"]
        # The peer is slow, so it gets a tenth of the runs.
        peer = by_ppi(truth, flags, verdict, is_labelled) if run % 10 == 0 else None
        estimates = alone, cutline.evaluate(some, threshold)["f1"], peer
        found.append([(e.high - e.low, covers(e, true)) if e else (np.nan,) * 2 for e in estimates])
    alone, *others = np.nanmean(found, axis=0)
    cells = (f"{width / alone[0]:.2f} ({covered:.0%})" for width, covered in others)
    return f"{name}, {kind}", *cells


def tuning_cell(case):
    (name, scheme), runs = case
    truth, scores = named_pool(name)
    best = cutline.tune(truth, scores, method="exact").value
    rng = np.random.default_rng(3)
    chance = N_LABELS / len(truth)
    if scheme != "judge":
        chance = chance_of_label(truth, scores, scheme, 0.05)
    found = []
    for _ in range(runs):
        is_labelled = rng.random(len(truth)) < chance
        judge = rng.random(len(truth)) < np.where(truth, 0.9, 0.03) if scheme == "judge" else None
        some = cutline.PartialLabels(hidden(truth, is_labelled), scores, proxy=judge)
        try:
            result = cutline.validate(some)
            naive = cutline.tune(truth[is_labelled], scores[is_labelled])
        except cutline.InputError:
            continue
        true, of_naive = (true_values(truth, r.predict(scores))["f1"] for r in (result.rule, naive))
        estimate = result.estimate
        found.append([best - true, best - of_naive, estimate.value - true, covers(estimate, true)])
    regret, naive_regret, bias, covered = np.mean(found, axis=0)
    return (
        f"{name}, {scheme}",
        f"{regret:.4f}",
        f"{naive_regret:.4f}",
        f"{bias:+.3f}",
        f"{covered:.0%}",
    )


def promise_cell(case):
    (name, floored, bound, guarantee, n_groups), runs = case
    truth, scores = named_pool(name)
    chance = chance_of_label(truth, scores, "audit", 0.1)
    other = "recall" if floored == "precision" else "precision"
    rng = np.random.default_rng(4)
    broken, values = 0, []
    for _ in range(runs):
        rows = rng.integers(len(truth), size=len(truth))
        labels = hidden(truth[rows], rng.random(len(rows)) < chance[rows])
        by = rng.integers(n_groups, size=len(rows)) if n_groups > 1 else None
        try:
            rule = cutline.tune(
                cutline.PartialLabels(labels, scores[rows]),
                other,
                subject_to=f"{floored}>={bound}",
                guarantee=guarantee,
                by=by,
            )
        except cutline.InfeasibleError:
            continue
        flags = scores >= (rule.threshold[0] if n_groups > 1 else rule.threshold)
        true = true_values(truth, flags)
        broken += flags.any() and true[floored] < bound
        values.append(true[other])
    setting = f"{name}, `{floored}>={bound}`, {guarantee or 'margin'}"
    return (
        setting + (f", {n_groups} groups" if n_groups > 1 else ""),
        f"{broken / runs:.0%}",
        f"{1 - len(values) / runs:.0%}",
        f"{np.mean(values or [np.nan]):.3f}",
    )


def monitoring_cell(case):
    (name, requirement, n_tuned, n_new, n_days), runs = case
    truth, scores = named_pool(name)
    rng = np.random.default_rng(5)
    alarms = []
    for _ in range(runs):
        rows = rng.integers(len(truth), size=n_tuned)
        measure = "recall" if requirement else "f1"
        try:
            rule = cutline.tune(truth[rows], scores[rows], measure, subject_to=requirement)
        except cutline.InfeasibleError:
            continue
        rows = rng.integers(len(truth), size=n_new)
        labels, flags, lot = truth[rows], rule.predict(scores[rows]), rng.random(n_new)
        dead = rng.permutation(labels)
        first_flags = flags & (np.cumsum(flags) <= 200)
        streams = [
            hidden(labels, True),
            hidden(labels, lot < 0.1),
            hidden(labels, flags | (lot < 0.05)),
            hidden(labels, flags | (labels & (lot < 0.3))),
            hidden(dead, first_flags),
        ]
        day = rng.integers(n_days, size=n_new) if n_days > 1 else None
        watches = (cutline.monitor(rule, scores[rows], y_true=own, time=day) for own in streams)
        alarms.append([watch.alarm for watch in watches])
    setting = f"{name}, {requirement or 'F1'}; {n_tuned:,} then {n_new:,} rows"
    setting += f" in {n_days} days" if n_days > 1 else ""
    return setting, *(f"{share:.0%}" for share in np.mean(alarms, axis=0))


def pool_named(name):
    return gaussian_pool(2.0, 0.1) if name == "Gaussian" else named_pool(name)


def hint_row(setting, attempt, first_size, runs):
    """``attempt`` takes a size, and gives None on success, or else the size that it names."""
    hints = [hint for _ in range(runs) if (hint := attempt(first_size)) is not None]
    named = np.array([hint for hint in hints if hint < np.inf])
    worked = np.mean([attempt(int(min(size, 2e6))) is None for size in named])
    enough = first_size
    while np.mean([attempt(int(enough)) is None for _ in range(30)]) < 2 / 3:
        enough *= 1.3
    near = np.mean(np.abs(np.log(named / enough)) <= np.log(3))
    return (
        setting,
        len(named),
        f"{np.median(named):,.0f}",
        f"{enough:,.0f}",
        f"{worked:.0%}",
        f"{near:.0%}",
    )


def hint_cell(case):
    (name, requirement, guarantee, first_size), runs = case
    truth, scores = pool_named(name)
    rng = np.random.default_rng(6)

    def attempt(size):
        rows = rng.integers(len(truth), size=size)
        measure = "recall" if "precision" in requirement else "precision"
        try:
            cutline.tune(
                truth[rows], scores[rows], measure, subject_to=requirement, guarantee=guarantee
            )
        except (cutline.InfeasibleError, cutline.InputError) as error:
            named = re.search(r"take about ([\d,]+)", str(error))
            return float(named[1].replace(",", "")) if named else np.inf
        return None

    setting = f"{name}, `{requirement}`, {guarantee or 'margin'}, {first_size:,} rows"
    return hint_row(setting, attempt, first_size, runs)


def verdict_cell(case):
    (name, measure, distance, first_size), runs = case
    truth, scores = pool_named(name)
    threshold = cutline.tune(truth, scores, method="exact").threshold
    requirement = f"{measure}>={true_values(truth, scores >= threshold)[measure] - distance:.3f}"
    rng = np.random.default_rng(7)

    def attempt(size):
        rows = rng.integers(len(truth), size=size)
        result = cutline.evaluate(truth[rows], scores[rows], threshold, subject_to=requirement)
        factor = result.requirements[0].times_as_many
        return factor and factor * size

    return hint_row(f"{name}, `{requirement}`, {first_size:,} rows", attempt, first_size, runs)


def print_speed():
    truth, scores = scored_rows(10**7, 0.02)
    is_audited = np.random.default_rng(0).random(len(truth)) < 0.0005
    labels = hidden(truth, is_audited | (scores >= np.sort(scores)[-5000]))
    plain = seconds(lambda: cutline.tune(truth, scores))
    partial = seconds(lambda: cutline.tune(cutline.PartialLabels(labels, scores)))
    print(f"Ten million scores, 10,000 labels: {partial / plain:.1f} times a plain tune.")


POOLS = "tacred", "onto", "satimage-forest", "letter-logistic"
SCHEMES = ("audit", 0.02), ("audit", 0.1), ("smooth", 0.02)
HINT_HEADER = ["hints", "median hint", "succeeds 2 in 3", "hint succeeds", "within 3 times"]
PARTS = {
    "audits": (
        audit_cell,
        [(name, *scheme) for name in POOLS for scheme in SCHEMES],
        ["misses labelled", "recall", "precision", "F1", "worst bias", "recall's, dropping"],
    ),
    "judges": (
        judge_cell,
        [(name, kind) for name in ("mlb", "gpt-detectors", "satimage-forest") for kind in JUDGES]
        + [("tacred", "good"), ("story-judges", "score_mistral"), ("story-judges", "score_llama")],
        ["width (covers)", "ppi-python"],
    ),
    "tuning": (
        tuning_cell,
        [(name, scheme) for name in POOLS[:3] for scheme in ("audit", "smooth")]
        + [(name, "judge") for name in ("satimage-forest", "gpt-detectors", "phoneme-bayes")],
        ["regret", "of the labelled rows alone", "`validate`'s bias", "covers"],
    ),
    "promises": (
        promise_cell,
        [
            (name, floored, bound, guarantee, 1)
            for name, floored, bound in [
                ("tacred", "recall", 0.8),
                ("tacred", "precision", 0.8),
                ("satimage-forest", "recall", 0.9),
                ("satimage-forest", "precision", 0.6),
            ]
            for guarantee in (None, 0.95)
        ]
        + [("tacred", "recall", 0.8, guarantee, 3) for guarantee in (None, 0.9)],
        ["broken", "no rule", "the other measure"],
    ),
    "monitoring": (
        monitoring_cell,
        [
            ("tacred", None, 5000, 20_000, 1),
            ("tacred", "precision>=0.7", 20_000, 2000, 1),
            ("satimage-forest", "precision>=0.7", 1000, 20_000, 1),
            ("satimage-forest", None, 300, 5000, 1),
            ("gpt-detectors", "precision>=0.7", 2000, 10_000, 10),
        ],
        ["every label", "a tenth", "flags and audit", "flags and complaints", "dead, 200 flags"],
    ),
    "hints": (
        hint_cell,
        [
            ("tacred", "precision>=0.9", 0.95, 1000),
            ("tacred", "recall>=0.95", 0.95, 1000),
            ("onto", "precision>=0.8", 0.9, 500),
            ("satimage-forest", "precision>=0.9", 0.95, 300),
            ("Gaussian", "precision>=0.95", 0.95, 500),
            ("Gaussian", "precision>=0.9", None, 200),
            ("mlb", "precision>=0.65", 0.9, 200),
        ],
        HINT_HEADER,
    ),
    "verdicts": (
        verdict_cell,
        [
            ("tacred", "precision", 0.05, 2000),
            ("satimage-forest", "recall", 0.05, 1000),
            ("Gaussian", "f1", -0.04, 1000),
            ("gpt-detectors", "precision", 0.03, 200),
        ],
        HINT_HEADER,
    ),
}

if __name__ == "__main__":
    runs = next((int(word) for word in sys.argv[1:] if word.isdecimal()), 200)
    for part in [word for word in sys.argv[1:] if not word.isdecimal()] or [*PARTS, "speed"]:
        if part == "speed":
            print_speed()
            continue
        cell, cases, header = PARTS[part]
        print_table([part.title(), *header], in_parallel(cell, [(case, runs) for case in cases]))
