"""`monitor`: a saved rule on new scores."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, get_args

from cutline import progress
from cutline.arrays import Floats
from cutline.data.cautions import require_same_order
from cutline.data.checked import Origin, ignored_labels, keep
from cutline.data.columns import lazy_frame, missing_mask
from cutline.data.labels import label_order
from cutline.data.stream import counting_from, row_blocks
from cutline.data.timestamps import Calendar, Unit
from cutline.data.values import Label, match_groups
from cutline.errors import InputError, one_of
from cutline.inference.estimate import make_sampling
from cutline.inference.findings import check_lost_measure, check_origin
from cutline.measures import Goal, Measure, find_measure
from cutline.measures.catalogue import DEFAULT_MEASURE
from cutline.measures.goal import parse_constraints
from cutline.messages import Option, quoted
from cutline.monitoring.estimating import Assumption
from cutline.monitoring.reading import Reading
from cutline.monitoring.reference import Cell, Counter, Reference, Stratum, Watched, watched
from cutline.monitoring.watch import (
    Watch,
    check_arrived_labels,
    check_band,
    check_change,
    check_constraints,
    check_parts,
)
from cutline.options import Options
from cutline.rules import BaseRule, warn_of
from cutline.rules.applying import NEEDS_BY, one_score

# The chance of a false alarm: of all rows together, and of all periods and groups between them.
LEVEL_OF_WHOLE = 0.035
LEVEL_OF_PARTS = 0.008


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
        A threshold on one score, or one for each group. Of `Bands`, the first is monitored.
    y_score : array-like or str
        The new scores. For a `TableModel`, the frame of raw columns.
    y_true : array-like or str, optional
        The labels that have arrived, and missing values elsewhere. They need be no random sample.
    ignore_labels : list, optional
        Labels that stand for none yet, such as "pending". Their rows count as unlabelled.
    assume : {"prevalence", "calibration"}, optional
        What the estimates rest on: that only the share of positives has moved, or that each score
        means the same chance as before. By default the first, unless it does not fit.
    time : array-like or str, optional
        Each row's time, or its period's name. ``watch.periods`` then has a `Reading` for each.
    period : {"hour", "day", "week", "month", "year"}, optional
        How long a period is. By default each repeated date is one, or else there are at most 60.
    by : array-like or str, optional
        Each row's group. ``watch.groups`` then has a `Reading` for each.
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
    own = watched(rule)
    if rule._needs.features:
        data = y_score if data is None else data
        y_score = rule.scores(y_score)
    if by is None and data is not None:
        by = own.rule._needs.by
    if by is None and own.rule._needs.segments is not None:
        raise InputError(NEEDS_BY)
    options = Options.of(locals())
    require_same_order({"y_score": y_score, "y_true": y_true, "by": by, "time": time, "data": data})
    if lazy_frame(data) is None:
        y_score = one_score(y_score, data, rule._scale_tuning)
    sampling = make_sampling(options)
    references = _References(own, sampling.seed)
    counter = _counted(y_score, y_true, period, references, options)
    saved = own.tuning.saved_measure()
    wanted = find_measure(measure or saved or DEFAULT_MEASURE)
    constraints = parse_constraints(own.tuning.constraints)
    goal = Goal(wanted, direction=rule.direction, constraints=constraints, joint=own.tuning.joint)
    common: dict[str, Any] = {
        "_goal": goal.for_two_classes(),
        "_sampling": sampling,
        "assume": None if assume is None else one_of("assume", assume, get_args(Assumption)),
    }
    periods = _gathered(counter.cells, 0) if options.time is not None else {}
    groups = _gathered(counter.cells, 1) if options.by is not None else {}
    part = partial(Reading, _level=LEVEL_OF_PARTS / max(len(periods) + len(groups), 1), **common)
    watch = Watch(
        name=None,
        _strata=references.strata(counter.cells),
        _level=LEVEL_OF_WHOLE,
        rule=own.rule,
        periods=tuple(
            part(name=name, _strata=references.strata(cells)) for name, cells in periods.items()
        ),
        groups=tuple(
            part(name=name, _strata=references.strata(cells, is_one_group=True))
            for name, cells in groups.items()
        ),
        **common,
    )
    findings = (
        *check_change(watch),
        *check_parts(watch.periods, "period"),
        *check_parts(watch.groups, "group"),
        *check_arrived_labels(watch),
        *check_constraints(watch),
        *check_band(own.band),
        *check_lost_measure(None if measure or saved else own.tuning),
        *check_origin(Origin(watch.rows, counter.dropped)),
    )
    warn_of(findings)
    return replace(watch, findings=findings)


class _References:
    """Each group's reference: its own, or else that of all the tuning rows."""

    def __init__(self, own: Watched, seed: int) -> None:
        self.own = own
        self.pooled = None if own.pooled is None else Reference(own.pooled, seed)
        self.by_group = [
            Reference(each, seed + 1 + place, len(own.by_group))
            for place, each in enumerate(own.by_group.values())
        ]
        self.found: dict[Label | None, Reference] = {}

    def of(self, group: Label | None) -> Reference:
        if group not in self.found:
            self.own.rule._rules_for([group])  # Refuses a group that is spelt nearly alike.
            (place,) = match_groups([group], self.own.by_group)
            reference = self.pooled if place is None else self.by_group[place]
            if reference is None:
                fault = f"The rule was carried over on rows without the group {quoted(group)}."
                raise InputError(
                    f"{fault} Carry it over on rows of every group, or leave these out."
                )
            self.found[group] = reference
        return self.found[group]

    def strata(
        self, cells: Mapping[Cell, Floats], *, is_one_group: bool = False
    ) -> tuple[Stratum, ...]:
        summed: dict[Reference, Any] = defaultdict(int)
        for (_, group), counts in cells.items():
            summed[self.of(group)] += counts
        is_everyone = not (is_one_group or self.by_group)
        return tuple(
            Stratum(reference, counts, is_everyone or reference is not self.pooled)
            for reference, counts in summed.items()
        )


def _counted(
    y_score: Any, y_true: Any, period: Unit | None, references: _References, options: Options
) -> Counter:
    time = options.time
    data = options.data
    if period is not None and time is None:
        raise InputError(
            Option("period"), " divides the rows by their ", Option("time"), ". Add that."
        )
    calendar = Calendar()
    if time is not None:
        unit = None if period is None else one_of("period", period, get_args(Unit))
        times = (block["time"] for _, block in row_blocks({"time": time}, data))
        calendar = Calendar.suited_to((keep(own, ~missing_mask(own.values)) for own in times), unit)
    rule = references.own.rule
    positive = rule.pos_label if options.pos_label is None else options.pos_label
    counter = Counter(
        reference_of=references.of,
        descending=rule.direction == "higher",
        calendar=calendar,
        pos_label=positive,
        drop_missing=options.drop_missing,
        not_arrived=ignored_labels(options),
    )
    given = {"y_score": y_score, "y_true": y_true, "time": time, "by": options.by}
    for start, block in row_blocks(given, data):
        with counting_from(start):
            counter.add(block)
    if not counter.cells:
        raise InputError("There are no scores to monitor. Give at least one row.")
    return counter


def _gathered(cells: Mapping[Cell, Floats], axis: int) -> dict[Label | None, dict[Cell, Floats]]:
    """The cells of each period, or of each group, in order."""
    gathered: dict[Label | None, dict[Cell, Floats]] = defaultdict(dict)
    for cell, counts in cells.items():
        gathered[cell[axis]][cell] = counts
    return {name: gathered[name] for name in sorted(gathered, key=label_order)}
