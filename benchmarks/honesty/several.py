"""The cells that test rules with several thresholds, or that read more than one number a row."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import expit

import cutline
from benchmarks.honesty.intervals import RESAMPLES
from benchmarks.honesty.populations import FORMULAS

POPULATION = 100_000
SHARES = FORMULAS | {
    "fpr": lambda tp, fp, fn, tn: fp / (fp + tn),
    "npv": lambda tp, fp, fn, tn: tn / np.maximum(tn + fn, 1e-300),
    "flag_rate": lambda tp, fp, fn, tn: (tp + fp) / (tp + fp + fn + tn),
}
PRICE = cutline.cost(fp=1, fn="amount")
STEPS = np.abs(np.arange(4)[:, None] - np.arange(4))


@cache
def population():
    """Each kind's truth, and the scores of two equally good systems, a and b."""
    rng = np.random.default_rng(0)
    causes = rng.random((3, POPULATION)) < np.array([[0.08], [0.05], [0.02]])
    y = causes.any(axis=0)
    segment = rng.integers(4, size=POPULATION)
    grade = rng.choice(4, POPULATION, p=[0.1, 0.5, 0.35, 0.05])
    columns = {"y": y, "segment": segment, "grade": grade}
    columns["amount"] = 10 * rng.lognormal(-0.5, 1, POPULATION)
    for system in "ab":
        columns[f"{system} risk"] = expit(2.5 * rng.normal(2.5 * y) - 5)
        columns[f"{system} shifted"] = rng.normal((1.5 + segment / 2) * y) + segment
        columns[f"{system} judge"] = rng.normal(grade, 0.7)
        for key, cause in enumerate(causes):
            columns[f"{system} cause {key}"] = expit(rng.normal(2.5 * cause)) ** (1 + key)
            columns[f"{system} sign {key}"] = rng.normal(key * y)
    return columns


@dataclass(frozen=True)
class Kind:
    """``score`` is a column or a pattern, without its system's name."""

    score: str
    measure: object
    options: dict
    shown: tuple = ("precision", "recall", "fpr")
    truth: str = "y"

    def true_values(self, rule):
        columns = population()
        decisions = rule.predict(f"a {self.score}", data=columns)
        truth = columns[self.truth]
        if self.truth == "grade":
            return _of_grades(truth, decisions)
        if decisions.dtype == bool:
            paid = np.where(truth, ~decisions * columns["amount"], decisions)
            return _of_flags(truth, decisions) | {PRICE.name: paid.mean()}
        flagged, uncleared = (
            _of_flags(truth, decisions == "flag"),
            _of_flags(truth, decisions != "clear"),
        )
        at_ends = {
            "precision": flagged["precision"],
            "npv": uncleared["npv"],
            "recall": uncleared["recall"],
        }
        return flagged | at_ends | {"review_rate": np.mean(decisions == "review")}


def _of_flags(truth, flags):
    tn, fp, fn, tp = np.bincount(2 * truth + flags, minlength=4)
    values = {name: formula(tp, fp, fn, tn) for name, formula in SHARES.items()}
    # An end with no rows has no purity, and breaks no promise.
    return values | {
        name: np.nan for name, rows in (("precision", tp + fp), ("npv", tn + fn)) if not rows
    }


def _of_grades(truth, chosen):
    seen = np.bincount(4 * truth + chosen, minlength=16).reshape(4, 4) / len(truth)
    by_chance = np.outer(seen.sum(axis=1), seen.sum(axis=0))
    linear, quadratic = (1 - (seen * STEPS**p).sum() / (by_chance * STEPS**p).sum() for p in (1, 2))
    return {"linear_kappa": linear, "quadratic_kappa": quadratic, "accuracy": seen.trace()}


_BUDGET = {"subject_to": "fpr<=5%"}
_JOINT = {"by": "segment", "joint": True, "subject_to": "flag_rate<=10%"}
_ENDS = {"subject_to": "precision>=0.85; npv>=0.98"}
_OF_GRADES = ("quadratic_kappa", "linear_kappa", "accuracy"), "grade"
KINDS = {
    "any": Kind("cause *", "recall", {"combine": "any", **_BUDGET}),
    "all": Kind("sign *", "f1", {"combine": "all"}, ("f1", "precision", "recall")),
    "joint": Kind("shifted", "recall", _JOINT, ("precision", "recall", "flag_rate")),
    "per_row": Kind("risk", PRICE, {"per_row": True}, (PRICE.name, "precision", "recall")),
    "ordered": Kind("judge", "quadratic_kappa", {"order": range(4)}, *_OF_GRADES),
    "triage": Kind("risk", "review_rate", _ENDS, ("review_rate", "precision", "npv")),
}


def drawn(design, rows, rng):
    """Some rows, and the options that say how they were drawn."""
    columns = population()
    chosen = rng.integers(POPULATION, size=rows)
    options = {}
    if design == "weights":
        options["sample_weight"] = rng.lognormal(0, 0.7, rows)
    elif design == "clusters":
        options["groups"] = np.arange(rows) // 3
        chosen = chosen[options["groups"]]
    elif design == "prevalence":
        options["prevalence"] = columns["y"].mean()
        chosen[::3] = rng.choice(np.flatnonzero(columns["y"]), len(chosen[::3]))
    elif design == "time":
        options["time"] = np.arange(rows)
    elif design == "cv":
        options["cv"] = 5
    elif design in ("exact", "smooth"):
        options["method"] = design
    return options | {"data": {name: values[chosen] for name, values in columns.items()}}


def against_truth(result, kind):
    true = kind.true_values(result.rule)
    return {name: (result[name], true[name]) for name in kind.shown if not np.isnan(true[name])}


def validated(kind, design, rows, rng):
    options = kind.options | drawn(design, rows, rng) | {"n_resamples": RESAMPLES, "rng": rng}
    check = cutline.validate(kind.truth, f"a {kind.score}", kind.measure, **options)
    return check, against_truth(check, kind)


@cache
def fixed_rule(name):
    kind = KINDS[name]
    options = kind.options | drawn("plain", 5000, np.random.default_rng(1))
    return cutline.tune(kind.truth, f"a {kind.score}", kind.measure, **options)


def evaluated(name, design, rows, rng):
    kind = KINDS[name]
    rule = fixed_rule(name)
    result = cutline.evaluate(kind.truth, f"a {kind.score}", rule, **drawn(design, rows, rng))
    found = against_truth(result, kind)
    actions = rule.predict(f"a {kind.score}", data=population()) if result.actions else None
    for action, own in result.actions.items():
        positives = population()["y"][actions == action].mean()
        found[f"share of {action}"] = own.share, np.mean(actions == action)
        found[f"purity of {action}"] = own.purity, 1 - positives if action == "clear" else positives
    return result, found


def compared(kind, rows, rng):
    options = kind.options | drawn("plain", rows, rng) | {"n_resamples": RESAMPLES, "rng": rng}
    systems = [f"{system} {kind.score}" for system in "ab"]
    result = cutline.compare(kind.truth, systems, kind.measure, **options)
    return {"called different": result.pairs[0].tuned.pvalue < 0.05}


def guaranteed(kind, measure, wanted, rows, rng, method=None):
    """``wanted`` has a floor for each measure, or a ceiling if it is negative."""
    texts = [f"{name}{'>=' if bound > 0 else '<='}{abs(bound)}" for name, bound in wanted.items()]
    options = kind.options | drawn(method, rows, rng) | {"subject_to": texts, "guarantee": 0.9}
    try:
        rule = cutline.tune(kind.truth, f"a {kind.score}", measure, **options)
    except cutline.InfeasibleError:
        return {"broken": None}
    true = kind.true_values(rule)
    return {"broken": any(np.sign(bound) * true[name] < bound for name, bound in wanted.items())}
