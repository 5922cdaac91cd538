"""Findings on one threshold, and the statistics behind them. docs/findings.md lists the codes."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cutline.data.cautions import flip_direction
from cutline.data.checked import CheckedData, Origin
from cutline.errors import ReversedScoresError
from cutline.measures import CATALOGUE, Counts, Goal
from cutline.messages import Message, Option, Wording, counted, listed
from cutline.rules import Finding
from cutline.search.choice import Choice
from cutline.search.exact import place_threshold
from cutline.tally.auc import auc_z, roc_auc
from cutline.tally.tally import SQUARE, ScoreScale, Tally

# "Near the cut" is within this factor of its odds.
NEAR_ODDS = 3.0
# The cut was chosen with the labels, which the test ignores; this leaves room under 5%.
CALIBRATION_LEVEL = 0.02

FEW_ROWS = 30
# Independent rows would have runs of this mean length only if nine in ten were positive.
LONG_RUN = 10
FIRST_ROWS = 20_000
# Scores with this ROC AUC are never called weak.
SOUND_AUC = 0.7
TIED_SHARE = 0.05
FEW_FALSE_ALARMS = 5
# Scores that say nothing fall this far below chance in 3 of 100,000 samples.
CLEARLY_REVERSED_Z = -4.0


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


@dataclass(frozen=True)
class Ranking:
    """Scores that must run one way: a tally, or one for each group or label.

    Below ``clear_auc``, and beyond chance, they clearly run backwards.
    """

    tallies: Sequence[Tally]
    subject: str = "The data"
    remedy: str | None = None
    clear_auc: float = 0.4

    def require_forward(self) -> str:
        """Raise if the scores are clearly reversed. Return a caveat if they may be, or else ""."""
        scored = (replace(tally, fixed=None) for tally in self.tallies)
        judged = [(roc_auc(tally), tally) for tally in scored if tally.effective_rows.all()]
        if not judged:
            return ""
        auc = float(np.mean([area for area, _ in judged]))
        z = sum(auc_z(area, tally) for area, tally in judged) / math.sqrt(len(judged))
        remedy = self.remedy or _other_way(self.tallies[0])
        cause = f"{self.subject} has scores that run the wrong way (ROC AUC {auc:.2f}). "
        # A small worked example is answered as it was asked, with a finding.
        is_large = sum(tally.effective_rows.sum() for _, tally in judged) > 2 * FEW_ROWS
        if is_large and auc < self.clear_auc and z < CLEARLY_REVERSED_Z:
            raise ReversedScoresError(cause, remedy)
        return Message(cause, remedy, ". ") if _seems_reversed(auc, z) else ""


def _seems_reversed(auc: float, z: float) -> bool:
    return (auc <= 0.2 and z < -1.5) or (auc < 0.45 and z < -2.33)


def _other_way(tally: Tally) -> Message:
    return Message("Check which class is positive, or use ", flip_direction(tally.descending))


def check_choice(choice: Choice, data: CheckedData, goal: Goal) -> list[Finding]:
    """Everything to say of a tuned threshold."""
    return [
        *check_decisions(choice.tally, choice.counts, goal),
        *check_sample_size(choice.tally),
        *_check_rivals(choice, data.scale, goal),
        *check_prior(goal),
        *_check_ties(choice, goal),
        *check_calibration(choice.tally, choice.threshold, data, goal),
        *check_false_alarms(choice.tally, choice.cut, goal),
        *check_weighted_count(choice, data.origin, goal),
    ]


def check_decisions(tally: Tally, counts: Counts, goal: Goal | None) -> Iterator[Finding]:
    """What is wrong with the scores, or with what the cut makes of them."""
    about_scores = weak_scores(tally, counts, "The data")
    if about_scores:
        yield about_scores
    yield from check_flags(counts, goal, is_explained=bool(about_scores))


def check_flags(
    counts: Counts, goal: Goal | None, *, is_explained: bool = False
) -> Iterator[Finding]:
    """Whether a rule flags nothing or everything. ``goal`` is None unless it is being tuned."""
    if goal and goal.is_about_answers and counts.flagged:
        return  # A model that can answer every row is good news.
    if not counts.flagged:
        best = f" That is the best {goal.measure.name} here." if goal else ""
        yield Finding(
            "flags_nothing",
            f"Nothing is flagged.{best} If misses matter, tune for a measure that counts them "
            'more, such as "f1" or "balanced_accuracy".',
            grave=True,
        )
    elif not counts.unflagged and goal is None:
        yield Finding(
            "flags_everything",
            "Every row is flagged, so recall is 1 whatever the rule misses. If only flagged rows "
            "were reviewed and labelled, label a random sample of the others too.",
            grave=True,
        )
    elif not (counts.unflagged or is_explained):
        yield Finding(
            "flags_everything",
            "Every row is flagged, so the scores play no part. Tune for a measure that counts "
            'false alarms more, such as "mcc" or "balanced_accuracy".',
            grave=True,
        )


def check_ends(flag: Counts, clear: Counts, goal: Goal) -> Iterator[Finding]:
    """Whether triage left an end empty."""
    needs_proof = goal.guarantee is not None or goal.with_margin
    remedy = "Label more rows, or ask for less." if needs_proof else "Ask for less there."
    scope = ", as far as these rows can show for new ones" if needs_proof else ""
    for end, rows in (("flagged", flag.flagged), ("cleared", clear.unflagged)):
        if not rows:
            message = f"No row can be {end} with {goal.requirements_in_words}{scope}."
            yield Finding("empty_band", f"{message} {remedy}", grave=True)


def check_undefined(goal: Goal, undefined: bool) -> Iterator[Finding]:
    """0/0 is never silent."""
    if undefined:
        message = Message(
            f"{goal.measure.name} is 0/0 at this threshold, and is reported as "
            f"{goal.zero_division}. To pass over such thresholds, use ",
            Option("zero_division", "skip"),
        )
        yield Finding("undefined_measure", message, grave=True)


def weak_scores(
    tally: Tally, counts: Counts, subject: str, remedy: str | None = None
) -> Finding | None:
    """Whether the scores run the wrong way, or say next to nothing.

    ``remedy`` replaces the usual ones, which change the whole rule.
    """
    auc = roc_auc(tally)
    if math.isnan(auc) or auc >= SOUND_AUC:
        return None
    z = auc_z(auc, tally) if tally.effective_rows.all() else 0.0
    if _seems_reversed(auc, z):
        remedy = remedy or _other_way(tally)
        cause = f"{subject} has scores that run the wrong way (ROC AUC {auc:.2f}). "
        return Finding("reversed_scores", Message(cause, remedy), grave=True)
    flags_most = counts.fp >= 0.5 * counts.negatives
    if not (z < 1.645 or (auc < 0.6 and flags_most)):
        return None
    rows = tally.rows.sum(axis=1) + (0 if tally.fixed is None else tally.fixed[0].sum(axis=1))
    rate = counts.flagged / counts.total
    cap = Option("subject_to", "flag_rate<=0.01")
    message = Message(
        f"{subject} has {counted(rows[1], 'positive')} in {counted(rows.sum(), 'row')}, and the "
        f"rule flags {'every row' if rate == 1 else f'{rate:.0%} of rows'}: the scores show "
        f"almost no information (ROC AUC {auc:.2f}). ",
        remedy or Message("Improve the features, or cap the flags with ", cap),
    )
    # Weak evidence on a handful of rows is no alarm, unless the rule floods.
    return Finding("uninformative", message, grave=bool(flags_most or rows.min() >= FEW_ROWS))


def comes_in_runs(data: CheckedData) -> bool:
    """Whether the positives lie in long runs, as events do. Rows sorted by label have no inner
    run."""
    truth = getattr(data, "truth", None)
    if truth is None or data.origin.clustered or data.has_segments:
        return False
    # The first rows settle most cases, at no cost on millions.
    for rows in (truth[:FIRST_ROWS], truth):
        n_runs = np.count_nonzero(rows[1:] > rows[:-1])
        if np.count_nonzero(rows) < LONG_RUN * n_runs:
            return False
    return bool(n_runs - truth[-1] >= 2 and truth.mean() < 0.5)


_AS_EVENTS = Message(
    "The positives come in long runs. If those are events in time, count events and false alarms "
    "with ",
    Wording("cutline.Events", "--events"),
    ". If they are rows that belong together, name those in ",
    Option("groups"),
    ", or the intervals will be too narrow.",
)


def check_runs(data: CheckedData) -> Iterator[Finding]:
    if comes_in_runs(data):
        yield Finding("positives_in_runs", _AS_EVENTS)


def ranking_of_rows(tally: Tally, data: CheckedData) -> Ranking:
    """A detector that fires once in an event scores low in most of its rows."""
    if not comes_in_runs(data):
        return Ranking([tally])
    return Ranking([tally], remedy=Message(_AS_EVENTS, " Or else: ", _other_way(tally)))


def check_sample_size(tally: Tally) -> Iterator[Finding]:
    """Whether either class is too small to place or judge a threshold by."""
    negatives, positives = tally.effective_rows.tolist()
    if min(negatives, positives) < FEW_ROWS:
        noun = "positive" if positives <= negatives else "negative"
        weighted = " (in effect, given the weights)" if len(tally.sums) > 1 else ""
        few = counted(min(negatives, positives), noun)
        cause = f"With only {few}{weighted}, the result depends much on chance."
        yield Finding(f"few_{noun}s", f"{cause} Label more rows.")


def check_false_alarms(tally: Tally, cut: int, goal: Goal) -> Iterator[Finding]:
    """Where negatives are far commoner than here, each one flagged stands for a great many."""
    counts = tally.counts.at(cut)
    if goal.prevalence is None or not (counts.positives and counts.negatives and cut):
        return
    odds_ratio = counts.positives / counts.negatives * (1 - goal.prevalence) / goal.prevalence
    seen = tally.rows[0, :cut].sum()
    if odds_ratio > 2 and seen < FEW_FALSE_ALARMS:
        yield Finding(
            "few_negatives",
            f"The threshold rests on {counted(seen, 'false alarm')}, and at this prevalence each "
            f"counts {odds_ratio:,.0f} times. So precision is barely known. Label more negatives.",
        )


_CAP_EACH_DAY = Wording(
    'To cap the rows that are flagged each day, give predict max_flagged=N and per="day".',
    "To cap the rows that are flagged each day, give cutline apply --max-flagged N --per COL.",
)


def check_weighted_count(choice: Choice, origin: Origin, goal: Goal) -> Iterator[Finding]:
    if origin.weighted and any(constraint.measure.counts_rows for constraint in goal.constraints):
        rows = counted(choice.tally.rows[:, : choice.cut].sum(), "row")
        money = Wording('cutline.cost(fp=..., fn="amount"). ', "--cost-fp N --cost-fn COL. ")
        cause = f"With weights, the limit on flags is on their total weight: {rows} reach it. "
        remedy = "If the weights are amounts of money, leave them out and tune for "
        yield Finding("weighted_count", Message(cause, remedy, money, _CAP_EACH_DAY))


def check_count_in_time(origin: Origin, goal: Goal) -> Iterator[Finding]:
    """For a validation by time, in which a count is easily taken to be for each period."""
    for constraint in goal.constraints:
        if constraint.measure.counts_rows:
            cause = (
                f"The limit of {constraint.words} is for all {counted(origin.rows, 'row')} "
                "together, and not for each day or period. "
            )
            yield Finding("weighted_count", Message(cause, _CAP_EACH_DAY))


def _check_rivals(choice: Choice, scale: ScoreScale, goal: Goal) -> Iterator[Finding]:
    if choice.rivals:
        others = [place_threshold(choice.tally, cut, scale) for cut in choice.rivals[:3]]
        yield Finding(
            "several_optima",
            f"{len(choice.rivals) + 1:,} separate thresholds give the same {goal.measure.name}. "
            f"This one flags the fewest rows; {listed(others)} would do as well.",
        )


def check_prior(goal: Goal) -> Iterator[Finding]:
    """Whether the prior is the wrong cut for the measure."""
    if goal.method == "prior" and not goal.measure.best_at_prior:
        right = " and ".join(name for name, measure in CATALOGUE.items() if measure.best_at_prior)
        cause = f"Cutting at the prior is right for {right}, not for {goal.measure.name}. "
        yield Finding("prior_mismatch", Message(cause, "Leave out ", Option("method")), grave=True)


def check_guarantee(goal: Goal, part: str) -> Iterator[Finding]:
    """For a rule of several parts, how far its guarantee reaches."""
    if goal.guarantee is not None:
        yield Finding(
            "guarantee_not_joint",
            f"The guarantee is joint over the constraints, but not over {part}s: it holds with "
            f"probability {goal.guarantee} for each {part} alone. For all of k {part}s at once, "
            f"ask for 1 - {1 - goal.guarantee:.4g} / k.",
        )


def _check_ties(choice: Choice, goal: Goal) -> Iterator[Finding]:
    tally = choice.tally
    for side in range(max(choice.cut - 1, 0), min(choice.cut + 1, len(tally))):
        rows = tally.rows[:, side].tolist()
        if min(rows) == 0 or sum(rows) < 4 or tally.low[side] != tally.high[side]:
            continue
        if (tally.rows[:, side] >= TIED_SHARE * tally.rows.sum(axis=1)).any():
            hint = f" For {goal.measure.name}, flagging a random part of them could do better."
            randomised = hint if goal.measure.gains_from_chance else ""
            yield Finding(
                "tied_scores",
                f"{counted(sum(rows), 'row')} of both classes share the score "
                f"{tally.low[side]:.6g}, next to the threshold, and no threshold can part them. "
                f"Finer scores would allow a finer choice.{randomised}",
            )
            return


def check_calibration(
    tally: Tally, threshold: float, data: CheckedData, goal: Goal
) -> Iterator[Finding]:
    """Whether scores that look like probabilities keep their promise near the cut.

    A tuned threshold needs only their order. It matters where a threshold can be worked out from
    the probabilities: for costs, and by the prior method.
    """
    if not (goal.measure.is_money or goal.method == "prior"):
        return
    # The test is for independent rows, drawn as they come.
    if goal.prevalence is not None or data.origin.clustered:
        return
    scale = data.scale
    if not (scale.is_probability and not scale.whole and tally.descending and 0 < threshold < 1):
        return
    if gap := miscalibration(tally, threshold):
        yield Finding(
            "miscalibrated",
            f"The {counted(gap.rows, 'row')} near the threshold score {gap.promised:.3g} on "
            f"average, but {gap.observed:.3g} of them are positive. A tuned threshold is unharmed, "
            "but one that is worked out from costs or from the prior is not the best. "
            "cutline.calibrate corrects the scores.",
        )


def check_alike(numbers: Collection[float], keys: str) -> Iterator[Finding]:
    """Whether pooling gave every key the same threshold, or the same offset."""
    if len(numbers) > 1 and len(set(numbers)) == 1:
        yield all_alike(keys)


def all_alike(keys: str) -> Finding:
    message = f"Nothing shows that the {keys} differ, so the rule treats them all alike."
    return Finding("all_alike", message)
