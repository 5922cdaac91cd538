"""Findings on one threshold. The codes are stable; docs/findings.md lists them."""

import math
from collections.abc import Iterator

from cutline.errors import counted, listed
from cutline.findings.evidence import auc_z, miscalibration, roc_auc
from cutline.inputs.numbers import ScoreScale
from cutline.measures.counts import Counts
from cutline.measures.goal import Goal
from cutline.rules.record import Finding
from cutline.search.choice import Choice
from cutline.search.placing import place_threshold
from cutline.tally.tally import Tally

FEW_ROWS = 30
TIED_SHARE = 0.05


def of_choice(choice: Choice, scale: ScoreScale, goal: Goal) -> list[Finding]:
    """Everything to say of a tuned threshold."""
    return [
        *of_decisions(choice.tally, choice.counts, goal),
        *of_sample_size(choice.tally, goal.method),
        *_of_rivals(choice, scale, goal),
        *of_prior(goal),
        *_of_ties(choice, goal),
        *of_calibration(choice.tally, choice.threshold, scale),
    ]


def of_decisions(tally: Tally, counts: Counts, goal: Goal | None) -> Iterator[Finding]:
    """What is wrong with the scores, or with what the cut makes of them."""
    about_scores = of_scores(tally, counts, "The data")
    if about_scores:
        yield about_scores
    if not counts.flagged:
        best = f" That is the best {goal.measure.name} here." if goal else ""
        yield Finding(
            "flags_nothing",
            f"Nothing is flagged.{best} If misses matter, tune for a measure that counts them "
            'more, such as "f1" or "balanced_accuracy".',
            grave=True,
        )
    elif not (counts.fn or counts.tn or about_scores):
        yield Finding(
            "flags_everything",
            "Every row is flagged, so the scores play no part. Tune for a measure that counts "
            'false alarms more, such as "mcc" or "balanced_accuracy".',
            grave=True,
        )


def of_undefined(goal: Goal, undefined: bool) -> Iterator[Finding]:
    """0/0 is never silent."""
    if undefined:
        yield Finding(
            "undefined_measure",
            f"{goal.measure.name} is 0/0 at this threshold, and is reported as "
            f'{goal.zero_division}. With `zero_division="skip"` such thresholds are passed over.',
            grave=True,
        )


def of_scores(tally: Tally, counts: Counts, subject: str) -> Finding | None:
    """Whether the scores run the wrong way, or say next to nothing."""
    auc = roc_auc(tally)
    if math.isnan(auc) or auc >= 0.7:
        return None
    z = auc_z(auc, tally) if tally.effective_rows.all() else 0.0
    if (auc <= 0.2 and z < -1.5) or (auc < 0.45 and z < -2.33):
        other = "lower" if tally.descending else "higher"
        return Finding(
            "reversed_scores",
            f"{subject} has scores that run the wrong way (ROC AUC {auc:.2f}). "
            f'Check which class is positive, or use `direction="{other}"`.',
            grave=True,
        )
    flags_most = counts.fp >= 0.5 * counts.negatives
    if not (z < 1.645 or (auc < 0.6 and flags_most)):
        return None
    rows = tally.rows.sum(axis=1) + (0 if tally.fixed is None else tally.fixed[0].sum(axis=1))
    rate = counts.flagged / counts.total
    return Finding(
        "uninformative",
        f"{subject} has {counted(rows[1], 'positive')} in {counted(rows.sum(), 'row')}, and the "
        f"rule flags {'every row' if rate == 1 else f'{rate:.0%} of rows'}: the scores show "
        f"almost no information (ROC AUC {auc:.2f}). Improve the features, or cap the flags "
        'with `subject_to="flag_rate<=0.01"`.',
        # Weak evidence on a handful of rows is no alarm, unless the rule floods.
        grave=bool(flags_most or rows.min() >= FEW_ROWS),
    )


def of_sample_size(tally: Tally, method: str | None) -> Iterator[Finding]:
    """Whether either class is too small to place or judge a threshold by."""
    negatives, positives = tally.effective_rows.tolist()
    if min(negatives, positives) < FEW_ROWS:
        noun = "positive" if positives <= negatives else "negative"
        weighted = " (in effect, given the weights)" if len(tally.sums) > 1 else ""
        remedy = 'Use `method="smooth"`, or label' if method == "exact" else "Label"
        yield Finding(
            f"few_{noun}s",
            f"With only {counted(min(negatives, positives), noun)}{weighted}, the result "
            f"depends much on chance. {remedy} more rows.",
        )


def _of_rivals(choice: Choice, scale: ScoreScale, goal: Goal) -> Iterator[Finding]:
    if choice.rivals:
        others = [place_threshold(choice.tally, cut, scale) for cut in choice.rivals[:3]]
        yield Finding(
            "several_optima",
            f"{len(choice.rivals) + 1:,} separate thresholds give the same {goal.measure.name}. "
            f"This one flags the fewest rows; {listed(others)} would do as well.",
        )


def of_prior(goal: Goal) -> Iterator[Finding]:
    """Whether the prior is the wrong cut for the measure."""
    if goal.method == "prior" and goal.measure.base_name not in ("balanced_accuracy", "youden"):
        yield Finding(
            "prior_mismatch",
            f"Cutting at the prior is right for balanced_accuracy and youden, not for "
            f'{goal.measure.name}. Use `method="exact"` or `method="smooth"`.',
            grave=True,
        )


def of_guarantee(goal: Goal, part: str) -> Iterator[Finding]:
    """For a rule of several parts, how far its guarantee reaches."""
    if goal.guarantee is not None:
        yield Finding(
            "guarantee_not_joint",
            f"The guarantee is joint over the constraints, but not over {part}s: it holds with "
            f"probability {goal.guarantee} for each {part} alone. For all of k {part}s at once, "
            f"ask for 1 - {1 - goal.guarantee:.4g} / k.",
        )


def _of_ties(choice: Choice, goal: Goal) -> Iterator[Finding]:
    tally = choice.tally
    for side in range(max(choice.cut - 1, 0), min(choice.cut + 1, len(tally))):
        rows = tally.rows[:, side].tolist()
        if min(rows) == 0 or sum(rows) < 4 or tally.low[side] != tally.high[side]:
            continue
        if (tally.rows[:, side] >= TIED_SHARE * tally.rows.sum(axis=1)).any():
            randomised = (
                f" For {goal.measure.name}, flagging a random part of them could do better."
                if goal.measure.name in ("gmean", "hmean", "qmean")
                else ""
            )
            yield Finding(
                "tied_scores",
                f"{counted(sum(rows), 'row')} of both classes share the score "
                f"{tally.low[side]:.6g}, next to the threshold, and no threshold can part them. "
                f"Finer scores would allow a finer choice.{randomised}",
            )
            return


def of_calibration(tally: Tally, threshold: float, scale: ScoreScale) -> Iterator[Finding]:
    """Whether scores that look like probabilities keep their promise near the cut."""
    if not (scale.is_probability and not scale.whole and tally.descending and 0 < threshold < 1):
        return
    if gap := miscalibration(tally, threshold):
        yield Finding(
            "miscalibrated",
            f"The {counted(gap.rows, 'row')} near the threshold score {gap.promised:.3g} on "
            f"average, but {gap.observed:.3g} of them are positive. The threshold is unharmed, "
            "but do not read the scores as probabilities; cutline.calibrate corrects them.",
        )
