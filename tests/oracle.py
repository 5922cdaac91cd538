"""A slow, obvious search in exact fractions. It shares no code with the package.

Measures with a square root are kept as their signed squares, which order alike.
"""

import math
from fractions import Fraction


def fbeta(beta):
    b2 = Fraction(beta) ** 2
    return lambda tp, fp, fn, tn: (1 + b2) * tp / ((1 + b2) * tp + b2 * fn + fp)


def hmean(tp, fp, fn, tn):
    u, v = tp / (tp + fn), tn / (tn + fp)
    return 2 * u * v / (u + v) if u + v else Fraction(0)


def mcc_squared(tp, fp, fn, tn):
    gap = tp * tn - fp * fn
    return gap * abs(gap) / ((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))


def kappa(tp, fp, fn, tn):
    n = tp + fp + fn + tn
    chance = ((tp + fp) * (tp + fn) + (fn + tn) * (fp + tn)) / n**2
    return ((tp + tn) / n - chance) / (1 - chance)


def ratio(above, below):
    """Something over nothing is infinite. Only nothing over nothing is undefined."""
    return math.inf if above and not below else above / below


def lr_minus(tp, fp, fn, tn):
    fnr, tnr = fn / (tp + fn), tn / (fp + tn)
    return ratio(fnr, tnr) if fnr or tnr else Fraction(1)


FORMULAS = {
    "accuracy": lambda tp, fp, fn, tn: (tp + tn) / (tp + fp + fn + tn),
    "balanced_accuracy": lambda tp, fp, fn, tn: (tp / (tp + fn) + tn / (tn + fp)) / 2,
    "youden": lambda tp, fp, fn, tn: tp / (tp + fn) + tn / (tn + fp) - 1,
    "f1": fbeta(1),
    "f2": fbeta(2),
    "f0.5": fbeta("1/2"),
    "f3.5": fbeta("7/2"),
    "gtppr": lambda tp, fp, fn, tn: tp / (tp + fn) * tp / (tp + fp),
    "gmean": lambda tp, fp, fn, tn: tp / (tp + fn) * tn / (tn + fp),
    "hmean": hmean,
    "qmean": lambda tp, fp, fn, tn: 1 - ((fn / (tp + fn)) ** 2 + (fp / (tn + fp)) ** 2) / 2,
    "jaccard": lambda tp, fp, fn, tn: tp / (tp + fp + fn),
    "mcc": mcc_squared,
    "kappa": kappa,
    "precision": lambda tp, fp, fn, tn: tp / (tp + fp),
    "recall": lambda tp, fp, fn, tn: tp / (tp + fn),
    "specificity": lambda tp, fp, fn, tn: tn / (tn + fp),
    "fdr": lambda tp, fp, fn, tn: fp / (tp + fp),
    "fpr": lambda tp, fp, fn, tn: fp / (tn + fp),
    "fnr": lambda tp, fp, fn, tn: fn / (tp + fn),
    "npv": lambda tp, fp, fn, tn: tn / (tn + fn),
    "closest_to_corner": lambda tp, fp, fn, tn: (fn / (tp + fn)) ** 2 + (fp / (tn + fp)) ** 2,
    "worse_error_rate": lambda tp, fp, fn, tn: max(fn / (tp + fn), fp / (tn + fp)),
    "net_benefit@0.2": lambda tp, fp, fn, tn: (tp - fp / 4) / (tp + fp + fn + tn),
    "flag_rate": lambda tp, fp, fn, tn: (tp + fp) / (tp + fp + fn + tn),
    "flagged": lambda tp, fp, fn, tn: tp + fp,
    "lr_plus": lambda tp, fp, fn, tn: ratio(tp / (tp + fn), fp / (fp + tn)),
    "lr_minus": lr_minus,
    "cost": lambda tp, fp, fn, tn: (2 * fp + 7 * fn) / (tp + fp + fn + tn),
}
SQUARED = {"gtppr", "gmean", "mcc"}
MINIMISED = {"fdr", "fpr", "fnr", "flag_rate", "flagged", "lr_minus", "cost"}
MINIMISED |= {"closest_to_corner", "worse_error_rate"}


def exact_value(name, counts, undefined=Fraction(0)):
    try:
        return FORMULAS[name](*map(Fraction, counts))
    except ZeroDivisionError:
        return undefined


def as_float(name, value):
    return math.copysign(math.sqrt(abs(value)), value) if name in SQUARED else float(value)


def counts_of(truth, flagged, weights=None):
    cells = {(t, f): Fraction(0) for t in (True, False) for f in (True, False)}
    for row, (t, f) in enumerate(zip(truth, flagged, strict=True)):
        cells[bool(t), bool(f)] += 1 if weights is None else Fraction(float(weights[row]))
    return cells[True, True], cells[False, True], cells[True, False], cells[False, False]


def every_cut(truth, scores, weights=None, direction="higher"):
    """The counts of each cut, from flagging nothing to flagging everything."""
    scores = scores.tolist()
    signed = scores if direction == "higher" else [-score for score in scores]
    cuts = [math.inf, *sorted(set(signed), reverse=True)]
    return [counts_of(truth, [score >= cut for score in signed], weights) for cut in cuts]


def best_counts(name, cuts, value=exact_value):
    """The optimum by the stated rule: drop the dominated, then flag the fewest."""
    sign = -1 if name in MINIMISED else 1
    merits = [sign * value(name, counts) for counts in cuts]
    best = max(merits)
    tied = [counts for counts, merit in zip(cuts, merits, strict=True) if merit == best]

    def dominated(c):
        return any((o[0] == c[0] and o[1] < c[1]) or (o[1] == c[1] and o[0] > c[0]) for o in tied)

    return min((c for c in tied if not dominated(c)), key=lambda c: c[0] + c[1])
