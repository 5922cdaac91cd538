"""The findings of `monitor`. The grave ones are alarms, whose first part says what happened."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from cutline.data.values import Label
from cutline.measures import Measure
from cutline.messages import (
    Message,
    Option,
    Wording,
    counted,
    format_share,
    format_value,
    joined,
    listed,
    quoted,
)
from cutline.monitoring.change import LEAST_MOVE, MIN_STUCK
from cutline.monitoring.incident import Incident
from cutline.monitoring.reading import Reading
from cutline.monitoring.reference import ROWS, Counter, DayScores
from cutline.monitoring.watch import Watch
from cutline.rules import Finding
from cutline.rules.sql import shortest
from cutline.tally.disclosure import MIN_GROUP_ROWS

# The most incidents, periods or groups to name, so that a message stays readable.
MAX_SHOWN = 5
# Standard errors added to each end of a group's rate, as for an interval of about 95%.
GAP_ERRORS = 2
# In an outage, the ratio of unscored to scored rows is over this many times the median period's. A
# lower factor would catch milder outages, but also the ordinary swings of a patchy stream.
OUTAGE_ODDS = 5
# An outage also needs more unscored rows than this, so that a tiny period raises no alarm.
FEW_UNSCORED = 20
NO_CHANGE = "; the threshold needs no change"
# A silent group has stopped if, at its usual rate, it would have sent this many rows. A lower count
# would raise alarms on small groups that are merely quiet.
OVERDUE_ROWS = 50
# A day is stuck only if that many equal scores had a lower chance than this in tuning. It is tiny
# since every day is tested, and some models give most rows the same score.
STUCK_CHANCE = 1e-6
RELABEL = Message(
    "label the rows that ", Wording("cutline.sample", "cutline sample"), " picks, and tune again"
)


def one_account(findings: Sequence[Finding]) -> tuple[Finding, ...]:
    """An alarm may say that the threshold needs no change only if every other alarm agrees."""
    if all(NO_CHANGE in finding.message for finding in findings if finding.grave):
        return tuple(findings)

    def without_it(finding: Finding) -> Finding:
        parts = (part for part in Message(finding.worded).parts if part != NO_CHANGE)
        return replace(finding, message=Message(*parts))

    return tuple(without_it(f) if NO_CHANGE in f.message else f for f in findings)


def check_incidents(watch: Watch) -> Iterator[Finding]:
    for incident in watch.incidents[:MAX_SHOWN]:
        code = "scores_moved" if incident.is_lasting and incident.group is None else "part_moved"
        remedy = _remedy(incident, watch)
        if code == "scores_moved" and watch.assume == watch.change == "prevalence":
            code, remedy = "prevalence_moved", _retune(watch, incident)
        yield Finding(code, Message(_what_happened(incident, watch), remedy), grave=True)
    if len(watch.incidents) > MAX_SHOWN:
        more = counted(len(watch.incidents) - MAX_SHOWN, "more place")
        yield Finding("part_moved", f"The scores moved in {more}, marked in the tables.")
    named = (group for group in watch.groups if group.rows >= MIN_GROUP_ROWS)
    alone = [group.name for group in named if not any(s.comparable for s in group._strata)]
    if alone and len(watch.periods) < 2:
        yield Finding(
            "groups_not_compared",
            f"The rule has no summary of its own for {listed(alone, most=5)}, which may always "
            "have differed from the rest. To judge each alone, give times or tune by group.",
        )


def _what_happened(incident: Incident, watch: Watch) -> str:
    unit, flagged = watch._unit, "answered" if watch._goal.is_about_answers else "flagged"
    opening = [] if incident.group is None else [f"in group {quoted(incident.group)}"]
    if incident.periods:
        first, last = (period_in_words(incident.periods[end], unit) for end in (0, -1))
        if len(incident.periods) == 1:
            opening.insert(0, f"{'on' if unit == 'day' else 'in'} {first}")
        else:
            opening.insert(0, f"from {first} to {last}" if incident.has_ended else f"since {first}")
    rows = counted(incident.rows, "row")
    if incident.is_lasting:
        now, then = (format_share(n / incident.rows) for n in (incident.flagged, incident.expected))
        fact = f"the rule has {flagged} {now} of {rows}, where {then} was expected"
    else:
        expected = f"{incident.expected:,.0f} {'was' if round(incident.expected) == 1 else 'were'}"
        fact = f"the rule {flagged} {incident.flagged:,} of {rows}, where {expected} expected"
    if incident.only_score is not None and watch.rule._needs.has_way_out:
        fact += ": every row had the same top score"
    elif incident.only_score is not None:
        fact += f": every score was {shortest(incident.only_score)}"
    elif incident._excess <= max(2 * incident.expected**0.5, LEAST_MOVE * incident.expected):
        fact = f"the scores were spread otherwise, although {fact}"
    sentence = " ".join([*opening, fact])
    return f"{sentence[0].upper()}{sentence[1:]}. "


def period_in_words(name: Label | None, unit: str) -> str:
    if unit == "period":
        return f"period {quoted(name)}"
    return f"the {unit} from {name}" if unit in ("hour", "week") else str(name)


def _remedy(incident: Incident, watch: Watch) -> Message:
    is_stuck = incident.only_score is not None
    suspect = "the scoring job" if is_stuck else "the scoring job and its input"
    rest = [other for other in watch.incidents if other is not incident]
    others = ""
    if incident.group is not None:
        alongside = [other.group for other in rest if _overlap(incident, other)]
        if not alongside:
            others = "Other groups are normal. "
        elif None not in alongside:
            others = f"The scores moved in {listed(dict.fromkeys(alongside), most=MAX_SHOWN)} too. "
    if incident.has_ended:
        later = watch._timeline[watch._timeline.index(incident.periods[-1]) + 1 :]
        is_followed = not set(later).isdisjoint(watch._failed) or any(
            not other.has_ended or not set(later).isdisjoint(other.periods) for other in rest
        )
        others += "That has ended. " if is_followed else f"Later {watch._unit}s are normal. "
        return Message(others, f"Check {suspect} at the time", NO_CHANGE, ".")
    if is_stuck or not incident.is_lasting:
        return Message(f"{others}It has not ended. Check {suspect} before changing the threshold.")
    if incident.group is not None:
        return Message(
            f"{others}Check what changed there. If it is to stay, ", RELABEL, " by group."
        )
    return Message(
        "This is a lasting shift, and scores alone cannot tell its cause. If the model was "
        "replaced, move the rule with ",
        Wording("cutline.carry_over", "cutline carry-over"),
        ". Otherwise ",
        RELABEL,
        ".",
    )


def _overlap(first: Incident, second: Incident) -> bool:
    """One with no periods has lasted all along."""
    are_timed = first.periods and second.periods
    return not (are_timed and set(first.periods).isdisjoint(second.periods))


def _retune(watch: Watch, incident: Incident) -> Message:
    """For a user who says that only the share of positives can move."""
    during = [part for part in watch.periods if part.name in incident.periods] or [watch]
    now = sum(part.prevalence.value * part.rows for part in during) / sum(
        part.rows for part in during
    )
    return Message(
        f"That would mean {format_share(now)} of positives, against "
        f"{format_share(watch.tuned_prevalence)} in tuning. Tune again on the old rows with ",
        Option("prevalence", float(f"{min(max(now, 1e-6), 0.99):.2g}")),
        ".",
    )


def mostly_unscored(watch: Watch, unscored: Mapping[Label | None, int]) -> list[Label | None]:
    """The periods in which scoring failed. ``unscored`` has each one's rows with no score."""
    scored = {period.name: period.rows for period in watch.periods}
    # Some streams never score most of their rows, so a period must be far worse than is usual.
    odds = [unscored.get(name, 0) / rows for name, rows in scored.items()]
    limit = max(OUTAGE_ODDS * statistics.median(odds or [0]), 1)
    return [
        name
        for name, rows in unscored.items()
        if rows > max(limit * scored.get(name, 0), FEW_UNSCORED)
    ]


def check_periods(watch: Watch, unscored: Mapping[Label | None, int]) -> Iterator[Finding]:
    if failed := mostly_unscored(watch, unscored):
        rows = counted(sum(unscored[name] for name in failed), "row")
        fact = f"Most rows have no score in {listed(failed, most=MAX_SHOWN)}: {rows}. "
        remedy = Message("Check the scoring job at the time", NO_CHANGE, ".")
        yield Finding("part_moved", Message(fact, remedy), grave=True)
    present = {*(period.name for period in watch.periods), *failed} or {None}
    runs = groupby(watch._timeline, key=present.__contains__)
    if gaps := [list(names) for is_there, names in runs if not is_there]:
        spans = [f"{gap[0]} to {gap[-1]}" if gap[1:] else str(gap[0]) for gap in gaps]
        more = ", and others" if len(spans) > MAX_SHOWN else ""
        yield Finding(
            "periods_missing",
            f"There are no rows for {counted(sum(map(len, gaps)), watch._unit)}: "
            f"{', '.join(spans[:MAX_SHOWN])}{more}. If there should be, check the feed.",
        )


def stuck_days(watch: Watch, counter: Counter) -> dict[Label, DayScores]:
    """The days on which all scores are equal, which a longer period would hide."""
    commonest = max(stratum.reference.shares.max() for stratum in watch._strata)
    known = {
        period
        for incident in watch.incidents
        if incident.only_score is not None
        for period in incident.periods
    }
    return {
        name: day
        for name, day in sorted(counter.days.items())
        if day.low == day.high and day.period not in known
        if day.rows >= MIN_STUCK and commonest**day.rows < STUCK_CHANCE
    }


def check_stuck_days(days: Mapping[Label, DayScores]) -> Iterator[Finding]:
    if days:
        rows = counted(sum(day.rows for day in days.values()), "row")
        scores = " or ".join(dict.fromkeys(shortest(day.low) for day in days.values()))
        when = joined(list(map(str, days)), most=MAX_SHOWN)
        fact = f"On {when}, every score was {scores}: {rows}. "
        remedy = Message("Check the scoring job at the time", NO_CHANGE, ".")
        yield Finding("part_moved", Message(fact, remedy), grave=True)


def stopped_groups(watch: Watch, counter: Counter) -> dict[Label | None, Label | None]:
    """The groups whose rows have stopped coming, each with its last period.

    A group must have been active over a whole cycle, such as a week, and now be silent for over
    twice its longest pause.
    """
    places = {period.name: place for place, period in enumerate(watch.periods)}
    sent: dict[Label | None, dict[int, float]] = defaultdict(dict)
    for cell, counts in counter.cells.items() if places and watch.groups else ():
        sent[cell.group][places[cell.period]] = counts[ROWS].sum()
    stopped = {}
    for group, rows_by_place in sent.items():
        active = sorted(rows_by_place)
        span = active[-1] - active[0] + 1
        silence = len(places) - 1 - active[-1]
        longest_pause = max((after - before - 1 for before, after in pairwise(active)), default=0)
        overdue = silence * sum(rows_by_place.values()) / span
        is_new = span >= counter.calendar.cycle and silence > 2 * longest_pause
        if is_new and overdue >= OVERDUE_ROWS:
            stopped[group] = watch.periods[active[-1]].name
    return stopped


def check_stopped_groups(watch: Watch) -> Iterator[Finding]:
    if watch._stopped:
        which = [
            f"{quoted(group)} after {period_in_words(last, watch._unit)}"
            for group, last in watch._stopped.items()
        ]
        fact = f"There are no rows from group {joined(which, most=MAX_SHOWN)}. "
        yield Finding("periods_missing", Message(fact, "If there should be, check its feed."), True)


def check_band(action: str | None) -> Iterator[Finding]:
    if action is not None:
        yield Finding(
            "first_band_only",
            f"These figures are for the first band, {quoted(action)}. A move among the other "
            "bands' scores raises an alarm too.",
        )


def check_between_groups(watch: Watch) -> Iterator[Finding]:
    """Whether even the nearer ends of the groups' intervals break a limit on gaps."""
    for limit in watch._goal.gaps:
        measure = limit.gap
        for rate in measure.rates:
            ends = [_reach_of(group, rate) for group in watch.groups]
            top = max((low for low, _ in ends), default=0)
            bottom = min((high for _, high in ends), default=1)
            if top > bottom and not limit.admits(
                bottom / top if measure.is_ratio else top - bottom
            ):
                message = (
                    f"The rule was tuned for {limit.words}, but the {rate.words} is now at least "
                    f"{format_value(top)} in one group, and at most {format_value(bottom)} in "
                    "another. To close the gap, "
                )
                yield Finding("requirement_missed", Message(message, RELABEL, "."), grave=True)
                break


def _reach_of(reading: Reading, rate: Measure) -> tuple[float, float]:
    """A group's interval for a rate, widened by the sampling error of its rows.

    An interval from scores alone is for these very rows, but a gap concerns their population. The
    result is 0 to 1 if the rate is unknown, or needs labels that the group lacks.
    """
    whole = rate._denominator
    if not (reading.labelled or whole == "total") or math.isnan((estimate := reading[rate]).value):
        return 0.0, 1.0
    rows = reading.rows if whole == "total" else getattr(reading._estimated.counts, whole)
    # The standard error of a share of n rows is at most 0.5 / sqrt(n).
    reach = GAP_ERRORS * 0.5 / math.sqrt(max(rows, 1))
    return estimate.low - reach, estimate.high + reach


def check_constraints(whole: Reading) -> Iterator[Finding]:
    """Report constraints that the scores alone show to be missed, if there are no labels.

    A rule by group is skipped unless it is joint, since its constraints are for each group.
    """
    if (len(whole._strata) > 1 and not whole._goal.joint) or whole.labelled:
        return
    for constraint in whole._goal.constraints:
        estimate = whole[constraint.measure]
        is_missed = all(constraint.opposite.admits(end) for end in (estimate.low, estimate.high))
        if is_missed and not constraint.measure.counts_rows:
            message = f"The rule was tuned for {constraint.words}; now expect {estimate}."
            yield Finding("requirement_missed", message)
