"""`monitor`: a saved rule on new scores."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from cutline import progress
from cutline.data.cautions import require_same_order
from cutline.data.checked import Origin, are_ignored, keep, with_intersections
from cutline.data.columns import in_memory, lazy_frame, missing_mask, take_vector
from cutline.data.labels import encode, label_order
from cutline.data.stream import counting_from, row_blocks
from cutline.data.timestamps import Calendar, Unit
from cutline.data.values import Label
from cutline.errors import InputError, one_of
from cutline.inference.estimate import make_sampling
from cutline.inference.findings import check_lost_measure, check_origin
from cutline.measures import Goal, Measure, find_measure
from cutline.measures.catalogue import DEFAULT_MEASURE, RISK
from cutline.measures.goal import parse_constraints
from cutline.messages import Option
from cutline.monitoring.alarms import (
    check_band,
    check_between_groups,
    check_constraints,
    check_incidents,
    check_periods,
    check_stopped_groups,
    check_stuck_days,
    mostly_unscored,
    one_account,
    stopped_groups,
    stuck_days,
)
from cutline.monitoring.change import Move, Search
from cutline.monitoring.incident import Incident
from cutline.monitoring.labels import Regime
from cutline.monitoring.reading import Assumption, Reading
from cutline.monitoring.reference import EPSILON, Cell, Counter, Stratum, watched
from cutline.monitoring.regimes import regimes_of
from cutline.monitoring.shortfalls import check_labels, failed_periods
from cutline.monitoring.watch import Watch
from cutline.options import Options
from cutline.rules import BaseRule, Finding, warn_of
from cutline.rules.reading import NEEDS_BY, one_score

# The chance of a false alarm, a little under the 5% that `Watch.alarm` states. It is split evenly
# between the test of all rows and those of the periods, the groups and the labels, where given.
LEVEL = 0.045


@progress.showing()
def monitor(
    rule: BaseRule,
    y_score: Any,
    *,
    y_true: Any = None,
    assume: Assumption | None = None,
    period: Unit | None = None,
    measure: str | Measure | None = None,
    time: Any = None,
    by: Any = None,
    groups: Any = None,
    data: Any = None,
    pos_label: Any = None,
    drop_missing: bool = False,
    ignore_labels: Iterable[Any] | None = None,
    confidence_level: float = 0.95,
    rng: Any = 0,
) -> Watch:
    """Hold new scores against those that a rule was tuned on, and estimate how it does now.

    Parameters
    ----------
    rule : BaseRule
        A threshold on one score, or one for each group. Of `Bands`, the first is monitored; of
        a `TopClassRule`, the share that it answers.
    y_score : array-like or str
        The new scores. For a `TableModel`, the frame of raw columns.
    y_true : array-like or str, optional
        The labels that have arrived, and missing values elsewhere. Which rows have one may
        depend on the score and the group, as for `PartialLabels`. Labels that were plainly picked
        for their class, such as complaints, count only as a bound.
    ignore_labels : list, optional
        Labels that stand for none yet, such as "pending". Their rows count as unlabelled.
    assume : {"prevalence", "calibration"}, optional
        What the estimates rest on: that only the share of positives has moved, or that each score
        means the same chance as before. By default, intervals allow for either.
    time : array-like or str, optional
        Each row's time, or its period's name. Periods are then judged against the ordinary spread
        between them, and ``watch.periods`` has a `Reading` for each. Names go by the numbers in
        them, or else as they first appear.
    period : {"hour", "day", "week", "month", "year"}, optional
        How long a period is. By default each repeated date is one, or else there are at most 60.
    by : array-like or str, optional
        Each row's group. ``watch.groups`` then has a `Reading` for each.
    groups : array-like or str, optional
        Marks rows that come together, such as one customer's. They are less evidence of a change.
    measure : str or Measure, optional
        In place of the rule's own.
    data, pos_label, drop_missing, confidence_level, rng
        As in `evaluate`. A lazy frame is read a block at a time.

    Returns
    -------
    Watch
        The flag rate, what has changed, the estimates, and whether to raise an ``alarm``.

    Raises
    ------
    InputError
        If the rule keeps no summary of its scores, or the data cannot be used.

    Warns
    -----
    CutlineWarning
        For each alarm.

    References
    ----------
    Saerens, Latinne and Decaestecker (2002), "Adjusting the outputs of a classifier to new a priori
    probabilities", Neural Computation 14.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = rng.random(5000) < 0.1
    >>> rule = cutline.tune(y, rng.normal(3 * y))
    >>> watch = cutline.monitor(rule, rng.normal(3 * (rng.random(5000) < 0.1)))
    >>> watch.change, round(watch.prevalence.value, 1)
    ('none', 0.1)
    """
    monitored = watched(rule)
    if rule._needs.features:
        data = y_score if data is None else data
        y_score = rule.scores(y_score)
    if rule._needs.has_way_out:
        data = in_memory(data, [y_score, y_true, by, time, groups])
        y_true = _arrived(y_true, data, ignore_labels)
        y_score, y_true = rule._as_margins(y_score, y_true, data)
        ignore_labels = None
    if by is None and data is not None:
        by = monitored.rule._needs.by
    if by is None and monitored.rule._needs.segments is not None:
        raise InputError(NEEDS_BY)
    options = with_intersections(Options.of(locals()))
    by, data = options.by, options.data
    columns = {"y_true": y_true, "by": by, "time": time, "groups": groups}
    require_same_order({"y_score": y_score, "data": data} | columns)
    if lazy_frame(data) is None:
        y_score = one_score(y_score, data, monitored.rule._scale_tuning)
    sampling = make_sampling(options)
    counter = Counter(monitored, _calendar(period, options), options, sampling.seed)
    for start, block in row_blocks({"y_score": y_score} | columns, data):
        with counting_from(start):
            counter.add(block)
    if not counter.cells:
        raise InputError("There are no scores to monitor. Give at least one row.")
    saved = monitored.tuning.saved_measure()
    wanted = find_measure(measure or saved or DEFAULT_MEASURE)
    required = parse_constraints(monitored.tuning.constraints)
    constraints = tuple(
        constraint for constraint in required if not constraint.measure.is_across_groups
    )
    gaps = tuple(constraint for constraint in required if constraint.measure.is_across_groups)
    if rule._needs.has_way_out:
        if measure and not wanted.is_about_answers:
            fault = "The rule's summary tells right answers from wrong, and not one class from"
            raise InputError(f"{fault} another. Monitor risk or coverage, or evaluate it.")
        wanted, saved = wanted if wanted.is_about_answers else RISK, RISK
        constraints = tuple(c for c in constraints if c.measure.is_about_answers)
    goal = Goal(
        wanted,
        direction=monitored.rule.direction,
        constraints=constraints,
        gaps=gaps,
        joint=monitored.tuning.joint,
    )
    # A rule that was tuned on its flags' labels alone knows nothing of its misses.
    goal = replace(goal, is_partly_labelled=math.isnan(monitored.tuning.counts.total))
    whole = Reading(
        name=None,
        _strata=counter.strata(counter.cells),
        _goal=goal.for_two_classes(),
        _sampling=sampling,
        assume=None if assume is None else one_of("assume", assume, get_args(Assumption)),
    )
    level = LEVEL / (1 + sum(column is not None for column in (y_true, by, time)))
    watch = _watch(whole, counter, level)
    watch = replace(watch, rule=rule) if rule._needs.has_way_out else watch
    watch = replace(watch, _failed=tuple(period.name for period in failed_periods(watch, level)))
    stuck = stuck_days(watch, counter)
    outages = *mostly_unscored(watch, counter.unscored), *(day.period for day in stuck.values())
    watch = replace(watch, _outages=outages, _stopped=stopped_groups(watch, counter))
    findings: tuple[Finding, ...] = (
        *check_stuck_days(stuck),
        *check_labels(watch, level),
        *check_incidents(watch),
        *check_periods(watch, counter.unscored),
        *check_stopped_groups(watch),
        *check_between_groups(watch),
        *check_constraints(watch),
        *check_band(monitored.band),
        *check_lost_measure(None if measure or saved else monitored.tuning),
        *check_origin(Origin(watch.rows, counter.dropped)),
    )
    findings = one_account(findings)
    warn_of(findings)
    return replace(watch, findings=findings)


def _arrived(y_true: Any, data: Any, ignore_labels: Iterable[Any] | None) -> Any:
    """Multiclass labels, with None in place of placeholders such as "pending"."""
    if y_true is None or ignore_labels is None:
        return y_true
    labels = encode(take_vector(y_true, "y_true", data))
    are_pending = are_ignored(labels.classes, Options(ignore_labels=ignore_labels))
    names = [None if skip else name for name, skip in zip(labels.classes, are_pending, strict=True)]
    return np.array([*names, None], dtype=object)[labels.codes]


def _calendar(period: Unit | None, options: Options) -> Calendar:
    if options.time is None:
        if period is not None:
            reason = " divides the rows by their "
            raise InputError(Option("period"), reason, Option("time"), ". Add that.")
        return Calendar()
    unit = None if period is None else one_of("period", period, get_args(Unit))
    times = (block["time"] for _, block in row_blocks({"time": options.time}, options.data))
    return Calendar.suited_to(
        (keep(column, ~missing_mask(column.values)) for column in times), unit
    )


def _watch(whole: Reading, counter: Counter, level: float) -> Watch:
    """With a reading for each period, each group and each move."""
    periods, groups = (_gathered(counter.cells, axis) for axis in Cell._fields)
    timeline = counter.calendar.timeline(list(periods))
    places = {name: place for place, name in enumerate(timeline)}
    periods = {name: periods[name] for name in timeline if name in periods}
    moves = Search(counter, places, level).moves()
    in_time = {cell for move in moves if move.usual or not move.groups for cell in move.cells}
    confined = {name for move in moves for name in move.groups}
    incidents = [_incident(move, whole, counter, timeline) for move in moves]
    has_moved = any(incident.is_lasting and incident.group is None for incident in incidents)

    regimes = regimes_of(counter, timeline, whole._sampling) if whole.labelled else {}

    def by_regime(cells: Iterable[Cell]) -> dict[Regime, tuple[Stratum, ...]]:
        members = defaultdict(list)
        for cell in cells if regimes else ():
            members[regimes[cell]].append(cell)
        return {regime: counter.strata(alike) for regime, alike in members.items()}

    def reading(name: Label | None, cells: list[Cell], is_group: bool) -> Reading:
        strata = counter.strata(cells, is_one_group=is_group)
        moved = name in confined or has_moved if is_group else not in_time.isdisjoint(cells)
        return replace(
            whole, name=name, _strata=strata, _regimes=by_regime(cells), _has_moved=moved
        )

    return Watch(
        **vars(replace(whole, _regimes=by_regime(counter.cells), _has_moved=has_moved)),
        rule=counter.watched.rule,
        periods=tuple(reading(n, part, False) for n, part in periods.items() if n is not None),
        groups=tuple(reading(n, part, True) for n, part in groups.items() if n is not None),
        incidents=tuple(
            sorted(incidents, key=lambda incident: (incident.has_ended, -incident._excess))
        ),
        _timeline=tuple(timeline),
        _unit=counter.calendar.unit or "period",
    )


def _incident(
    move: Move, whole: Reading, counter: Counter, timeline: list[Label | None]
) -> Incident:
    moved, usual = (replace(whole, _strata=counter.strata(c)) for c in (move.cells, move.usual))
    expected = moved.expected_flag_rate
    if move.usual:
        # As in the usual periods, for this mix of groups.
        expected = usual.flag_rate * (expected + EPSILON) / (usual.expected_flag_rate + EPSILON)
    seen, others = ({cell.period for cell in cells} for cells in (move.cells, move.usual))
    latest = next(name for name in reversed(timeline) if name in seen or name in others)
    return Incident(
        periods=tuple(name for name in timeline if name in seen and move.usual),
        group=move.groups[0] if move.groups else None,
        has_ended=latest not in seen,
        rows=moved.rows,
        flagged=moved.flagged,
        expected=min(expected, 1) * moved.rows,
        only_score=counter.only_score(move.cells) if moved.rows > 1 else None,
    )


def _gathered(cells: Iterable[Cell], axis: str) -> dict[Label | None, list[Cell]]:
    """The cells of each period, or of each group, in order."""
    gathered = defaultdict(list)
    for cell in cells:
        gathered[getattr(cell, axis)].append(cell)
    return {name: gathered[name] for name in sorted(gathered, key=label_order)}
