"""The least expected saving that is worth a flag."""

from dataclasses import replace

import numpy as np

from cutline.arrays import Bools, Floats
from cutline.measures import Goal
from cutline.search.exact import admissible
from cutline.search.learning import cut_apart
from cutline.search.levels import scale_of_levels
from cutline.search.placing import place_threshold
from cutline.tally.memory import Rows


def least_saving(rows: Rows, savings: Floats, cutting: Bools, goal: Goal) -> float:
    """`exact` is the best on these rows. `smooth` trusts the savings, so is as near to 0 as the
    constraints allow."""
    best = cut_apart(rows, savings, cutting, replace(goal, method="exact"))
    if goal.method == "exact":
        return best.level
    rows = replace(rows, scores=savings, scale=scale_of_levels(savings)).take(cutting)
    tally = rows.by_score().facing(descending=True)
    allowed = np.flatnonzero(admissible(tally.counts, goal))
    saved = np.r_[0, np.cumsum(tally.low * tally.weight.sum(axis=0))]
    if tally.cut_at(0.0) in allowed:
        return 0.0
    return place_threshold(tally, int(allowed[saved[allowed].argmax()]), rows.scale)
