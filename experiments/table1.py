"""The paper's measures as functions of TPR (u), TNR (v) and the share of positives (p).

They are written out here so that the judge and the rival do not rest on the code under test.
"""

import numpy as np


def _ratio(top, bottom):
    return top / np.where(bottom > 0, bottom, 1)


MEASURES = {
    "f1": lambda u, v, p: _ratio(2 * p * u, p + p * u + (1 - p) * (1 - v)),
    "gtppr": lambda u, v, p: np.sqrt(_ratio(p * u**2, p * u + (1 - p) * (1 - v))),
    "gmean": lambda u, v, p: np.sqrt(u * v),
    "am": lambda u, v, p: (u + v) / 2,
    "hmean": lambda u, v, p: _ratio(2 * u * v, u + v),
    "qmean": lambda u, v, p: 1 - ((1 - u) ** 2 + (1 - v) ** 2) / 2,
}
TITLES = dict(zip(MEASURES, ["F1", "G-TP/PR", "G-mean", "AM", "H-mean", "Q-mean"], strict=True))
PLOTTED = ("f1", "gtppr", "gmean")


def of_decisions(measure, truth, flagged):
    return float(measure(flagged[truth].mean(), 1 - flagged[~truth].mean(), truth.mean()))
