"""Alarms from labels: whether the rule does worse than in tuning, and in which periods.

Each is a test about the population. It allows for chance in the labels and in the tuning rows, so
a rule that was always a little under its floor raises no alarm.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from cutline.arrays import Floats
from cutline.measures import CATALOGUE, Counts, Measure
from cutline.measures.catalogue import RISK
from cutline.measures.lookup import by_name
from cutline.messages import Message, Wording, counted, format_value, joined, quoted
from cutline.monitoring.alarms import NO_CHANGE, RELABEL, period_in_words
from cutline.monitoring.change import LEAST_MOVE
from cutline.monitoring.incident import LASTING
from cutline.monitoring.reading import Reading
from cutline.monitoring.reference import EPSILON
from cutline.monitoring.watch import Watch
from cutline.rules import Finding

# Periods differ even when all is well, so a single period or group raises an alarm by itself only
# if it lost this share of its value in tuning. A lower share would also catch ordinary swings.
COLLAPSE = 0.5
# Some periods account for a shortfall if the others' p-value is above this conventional level.
UNREMARKABLE = 0.05
# A fall that no single period shows is sought in runs of at least two. Their lengths grow
# geometrically, and this many of them include every length up to a fortnight in a month of days.
MIN_RUN = 2
RUN_LENGTHS = 40
RETUNE = Message("Check the model and its input. If they are sound, ", RELABEL, ".")


@dataclass(frozen=True)
class Shortfall:
    """A measure in some rows, against its value in tuning. ``required`` is a bound in words."""

    reading: Reading
    measure: Measure
    pvalue: float
    required: str | None = None

    def in_words(self, where: str = "") -> str:
        reading, measure = self.reading, self.measure
        contrast = f"it was about {format_value(measure(reading._as_in_tuning)[0])} in tuning"
        if self.required:
            contrast = f"the rule was tuned for {self.required}"
        labels = counted(reading.labelled, "label")
        return f"By {labels}, {measure.words}{where} is {reading[measure]}, where {contrast}. "


def _lost(reading: Reading, measure: Measure, share: float) -> Shortfall:
    """Test whether the measure is worse than in tuning by over ``share`` of its value there."""
    tuned = measure(reading._as_in_tuning)
    floor = tuned[1:] - measure.sign * share * abs(tuned[0])
    if measure.sign * (measure(reading._counts) - tuned[0]) > -share * abs(tuned[0]):
        return Shortfall(reading, measure, 1.0)  # Not even the estimate has lost that much.
    return Shortfall(reading, measure, reading._pvalue_of_shortfall(measure, floor))


def _fell(reading: Reading, measure: Measure) -> Shortfall:
    """Test for any fall since tuning. An estimated fall within `LEAST_MOVE` gets p = 1."""
    shortfall = _lost(reading, measure, 0)
    tuned, now = float(measure(reading._as_in_tuning)[0]), float(measure(reading._counts))
    matters = measure.sign * (tuned - now) > LEAST_MOVE * abs(tuned)
    return shortfall if matters else replace(shortfall, pvalue=1.0)


def _watched(reading: Reading) -> list[Measure]:
    """The measures to test. Precision is one, as labels on flags alone can show nothing else."""
    goal = reading._goal
    measures = [RISK] if goal.is_about_answers else [goal.measure, CATALOGUE["precision"]]
    return [measure for measure in by_name(*measures).values() if not measure.costs_by_row]


def _broken(reading: Reading) -> Iterator[Shortfall]:
    """Test each constraint against its bound or, in each draw, its tuning value if worse."""
    for constraint in reading._goal.constraints:
        if not constraint.measure.counts_rows:
            measure = replace(constraint.measure, greater_is_better=constraint.is_floor)
            tuned = measure(reading._as_in_tuning)[1:]
            floor = (np.fmin if constraint.is_floor else np.fmax)(tuned, constraint.bound)
            pvalue = reading._pvalue_of_shortfall(measure, floor)
            yield Shortfall(reading, constraint.measure, pvalue, constraint.words)


def _clearest(shortfalls: Sequence[Shortfall], level: float) -> Shortfall | None:
    """The first shortfall that is significant after Bonferroni's correction."""
    return next(
        (shortfall for shortfall in shortfalls if shortfall.pvalue * len(shortfalls) < level), None
    )


def _shortfall(reading: Reading, level: float, *, is_required: bool) -> Shortfall | None:
    lost = [_fell(reading, measure) for measure in _watched(reading)]
    return _clearest([*(_broken(reading) if is_required else ()), *lost], level)


def _collapse(reading: Reading, level: float) -> Shortfall | None:
    measures = [measure for measure in _watched(reading) if measure.greater_is_better]
    measures = measures or [CATALOGUE["precision"]]
    return _clearest([_lost(reading, measure, COLLAPSE) for measure in measures], level)


def _is_for_each_group(watch: Watch) -> bool:
    return watch.rule._needs.segments is not None and not watch._goal.joint


def failed_periods(watch: Watch, level: float) -> list[Reading]:
    """The periods that collapsed, and any that fell less, one by one or in a run.

    Those that fell less count only if the remaining periods show no shortfall.
    """
    periods = [period for period in watch.periods if period.labelled]
    if len(periods) < 2 or not watch.has_labels:
        return []
    is_required = not _is_for_each_group(watch)
    of_each = level / len(periods)
    collapsed = [period for period in periods if _collapse(period, of_each)]
    rest = [period for period in periods if period not in collapsed]

    def has_fallen(parts: Sequence[Reading], at_level: float) -> bool:
        return bool(parts and _shortfall(watch._of_parts(parts), at_level, is_required=is_required))

    suspects = [run for run in _worst_runs(rest, of_each) if has_fallen(run, of_each)]
    if has_fallen(rest, level):
        suspects.insert(0, [period for period in rest if has_fallen([period], of_each)])
    for fallen in map(set, suspects):
        sound = [period for period in rest if period not in fallen]
        if sound and not has_fallen(sound, UNREMARKABLE):
            return [period for period in periods if period in fallen or period in collapsed]
    return collapsed


def _worst_runs(periods: Sequence[Reading], level: float) -> list[Sequence[Reading]]:
    """For each watched measure, the run of periods that lies furthest below the other periods.

    This is a scan statistic. A run of n periods out of N scores its difference from the others
    times sqrt(n (N - n)), which is in proportion to a z-score if the periods are of like size.
    The run must also stand out from the ordinary spread between periods, by Student's t-test.
    The clearest run comes first.
    """
    n_periods = len(periods)
    if n_periods <= MIN_RUN:
        return []
    cells = np.array([period._counts.cells for period in periods], dtype=float).T
    sums = np.pad(cells.cumsum(axis=1), ((0, 0), (1, 0)))
    lengths = np.unique(np.geomspace(MIN_RUN, n_periods - 1, RUN_LENGTHS).round().astype(int))
    starts = np.concatenate([np.arange(n_periods - length + 1) for length in lengths])
    sizes = np.repeat(lengths, n_periods - lengths + 1)
    inside = sums[:, starts + sizes] - sums[:, starts]
    runs = {}
    for measure in _watched(periods[0]):
        fall = measure.sign * (measure(Counts(*sums[:, -1:] - inside)) - measure(Counts(*inside)))
        worst = np.nan_to_num(fall * np.sqrt(sizes * (n_periods - sizes))).argmax()
        run = slice(starts[worst], starts[worst] + sizes[worst])
        merits = measure.sign * measure(Counts(*cells))
        runs[_pvalue_of_lower_mean(merits[run], np.delete(merits, run))] = periods[run]
    return [runs[pvalue] for pvalue in sorted(runs) if pvalue < level]


def _pvalue_of_lower_mean(values: Floats, others: Floats) -> float:
    """Student's one-sided test for two samples. Undefined values are left out."""
    from scipy.special import stdtr

    values, others = values[np.isfinite(values)], others[np.isfinite(others)]
    freedom = len(values) + len(others) - 2
    if not (len(values) and len(others) and freedom):
        return 1.0
    variance = (len(values) * values.var() + len(others) * others.var()) / freedom
    error = np.sqrt(variance * (1 / len(values) + 1 / len(others)))
    return float(stdtr(freedom, (values.mean() - others.mean()) / (error + EPSILON)))


def check_labels(watch: Watch, level: float) -> Iterator[Finding]:
    if watch.labelled and not watch.has_labels:
        message = Message(
            f"{counted(watch.labelled, 'label')} went unused: the rule was made without labels, "
            "so there is nothing to hold them against. If they are a random sample, judge the "
            "rule on them with ",
            Wording("cutline.evaluate.", "cutline evaluate."),
        )
        yield Finding("labels_unused", message)
    elif watch.labelled:
        alarms = list(_alarms(watch, level))
        yield from (Finding("labels_contradict", alarm, grave=True) for alarm in alarms)
        yield from _check_picked(watch)
        if not alarms:
            yield from _check_always_missed(watch, level)


def _alarms(watch: Watch, level: float) -> Iterator[Message]:
    failed = [period for period in watch.periods if period.name in watch._failed]
    others = [period for period in watch.periods if period.labelled and period not in failed]
    is_required = not _is_for_each_group(watch)
    if failed and others:
        in_others = _shortfall(watch._of_parts(others), level, is_required=is_required)
        yield _in_periods(watch, failed, level, are_others_sound=not in_others)
        if in_others:
            yield Message(in_others.in_words(f" in the other {watch._unit}s"), RETUNE)
        return
    groups = [group for group in watch.groups if all(s.comparable for s in group._strata)]
    broken = (
        [] if is_required else [shortfall for group in watch.groups for shortfall in _broken(group)]
    )
    collapses = (_collapse(group, level / len(groups)) for group in groups)
    shortfall = _clearest(broken, level / 2) or _shortfall(watch, level, is_required=is_required)
    if shortfall := shortfall or next(filter(None, collapses), None):
        name = shortfall.reading.name
        yield Message(
            shortfall.in_words("" if name is None else f" in group {quoted(name)}"), RETUNE
        )


def _in_periods(
    watch: Watch, failed: Sequence[Reading], level: float, *, are_others_sound: bool
) -> Message:
    together = watch._of_parts(failed)
    lost = [_fell(together, measure) for measure in _watched(together)]
    shortfall = _clearest(lost, level) or min([*lost, *_broken(together)], key=lambda s: s.pvalue)
    labelled = [period for period in watch.periods if period.labelled]
    n_latest = next(n for n, period in enumerate(labelled[::-1]) if period not in failed)
    remedy = RETUNE
    if are_others_sound and not n_latest:
        remedy = Message(
            f"The other {watch._unit}s' labels show no clear fall. Check the model's input and the "
            "labels at the time",
            NO_CHANGE,
            ".",
        )
    elif n_latest < LASTING and are_others_sound:
        remedy = Message("It has not ended. Check the model's input before changing the threshold.")
    return Message(shortfall.in_words(f" {_when(labelled, failed, watch._unit)}"), remedy)


def _when(periods: Sequence[Reading], failed: Sequence[Reading], unit: str) -> str:
    """The failed periods in words. Three or more in a row are named by the first and the last."""
    spans = []
    for has_failed, run in groupby(periods, key=failed.__contains__):
        names = [period_in_words(period.name, unit) for period in run] if has_failed else []
        spans += [f"{names[0]} to {names[-1]}"] if names[2:] else names
    return f"{'on' if unit == 'day' else 'in'} {joined(spans, most=len(spans))}"


def _check_picked(watch: Watch) -> Iterator[Finding]:
    if any(labels.picked.flagged for labels in watch._labels):
        yield Finding(
            "labels_unused",
            "The labels on flagged rows are all, or nearly all, of one class, so they only bound "
            "precision. To measure it, label a random sample of the flagged rows.",
        )
    elif any(labels.picked.unflagged for labels in watch._labels):
        yield Finding(
            "labels_unused",
            "Unflagged rows seem to be labelled only when positive, which gives a lower bound on "
            "the misses and no more. To measure recall, label a random sample of those rows.",
        )


def _check_always_missed(watch: Watch, level: float) -> Iterator[Finding]:
    """Report requirements that are missed but no worse than in tuning. These are no alarms."""
    for constraint in () if _is_for_each_group(watch) else watch._goal.constraints:
        measure = replace(constraint.measure, greater_is_better=constraint.is_floor)
        if (
            not measure.counts_rows
            and watch._pvalue_of_shortfall(measure, constraint.bound) < level
        ):
            message = Message(
                f"The rule was tuned for {constraint.words}, and labels show {watch[measure]}. "
                "Chance in the tuning rows explains that, so it is no change. To meet it, ",
                RELABEL,
                ".",
            )
            yield Finding("requirement_missed", message)
