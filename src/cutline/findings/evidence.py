"""Statistics of a tally that findings rest on."""

import math
from dataclasses import dataclass, replace

from cutline.measures import Goal
from cutline.search.choice import Choice
from cutline.tally.tally import SQUARE, Tally

# "Near the cut" is within this factor of its odds.
NEAR_ODDS = 3.0
# The cut was chosen with the labels, which the test ignores; this leaves room under 5%.
CALIBRATION_LEVEL = 0.02


def roc_auc(tally: Tally) -> float:
    """The chance that a positive outranks a negative; rows in one bin count as tied."""
    counts = tally.counts
    positives = counts.fn[0]
    negatives = counts.tn[0]
    if not (positives and negatives):
        return math.nan
    weight = tally.weight[1] / positives
    outranked = (weight * (counts.tn[1:] + counts.tn[:-1])).sum()
    unscored = counts.fn[-1] / positives * counts.tn[-1]
    return float((outranked + unscored) / (2 * negatives))


def auc_z(auc: float, tally: Tally) -> float:
    """Standard errors above chance, by the Mann-Whitney variance."""
    negatives, positives = tally.effective_rows.tolist()
    return (auc - 0.5) * math.sqrt(12 * positives * negatives / (positives + negatives + 1))


@dataclass(frozen=True)
class Miscalibration:
    """How the rows near a cut turned out, against what their scores promised."""

    promised: float
    observed: float
    rows: float


def miscalibration(tally: Tally, threshold: float) -> Miscalibration | None:
    """Test probabilities near a threshold. Hoeffding's bound holds at any number of rows."""
    ends = [threshold * k / (threshold * k + 1 - threshold) for k in (NEAR_ODDS, 1 / NEAR_ODDS)]
    near = slice(*tally.cut_at(ends).tolist())
    weight = tally.weight[:, near]
    negatives, positives = weight.sum(axis=1).tolist()
    if not (total := negatives + positives):
        return None
    observed = positives / total
    # Coarse bins give a range for the promise; the end nearer to what happened is tested.
    least, most = (sum((weight @ side[near]).tolist()) / total for side in (tally.low, tally.high))
    promised = min(max(observed, least), most)
    square = total if len(tally.sums) == 1 else float(tally.channel(SQUARE)[:, near].sum())
    rows = total * (total / square)
    critical = math.log(2 / CALIBRATION_LEVEL)
    if 0 < promised < 1 and rows * _divergence(observed, promised) > critical:
        return Miscalibration(promised, observed, float(tally.rows[:, near].sum()))
    return None


def _divergence(observed: float, promised: float) -> float:
    pairs = (observed, promised), (1 - observed, 1 - promised)
    return sum(seen * math.log(seen / expected) for seen, expected in pairs if seen > 0)


def cost_ratio(choice: Choice, goal: Goal) -> float | None:
    """How many false alarms are worth one miss.

    That is the measure's own rate of exchange at the cut. Where constraints set the cut, or the
    measure ignores one kind of mistake, it is the rate that the rows near the cut offer.
    """
    if not goal.constraints and choice.counts.amounts is None:
        counts = choice.counts.at_prevalence(goal.prevalence)
        gain, loss = (replace(goal, prevalence=None) if goal.prevalence else goal).slopes(counts)
        if gain > 0 and loss > 0:
            return float(f"{gain / loss:.6g}")
    return _ratio_near(choice.tally, choice.cut, goal)


def _ratio_near(tally: Tally, cut: int, goal: Goal) -> float | None:
    counts = tally.counts.at_prevalence(goal.prevalence)
    reach = counts.fn[0] / math.sqrt(max(tally.effective_rows[1], 1))
    first, last = counts.tp.searchsorted([counts.tp[cut] - reach, counts.tp[cut] + reach])
    last = min(last, counts.tp.searchsorted(counts.tp[-1]))
    hits = counts.tp[last] - counts.tp[first]
    alarms = counts.fp[last] - counts.fp[first]
    return float(f"{alarms / hits:.3g}") if hits > 0 and alarms > 0 else None
