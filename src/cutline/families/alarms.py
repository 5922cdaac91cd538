"""Alarms in time: a threshold and two durations, judged by events and false alarms."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import Any, ClassVar, Self

import numpy as np

from cutline.arrays import ALL_ROWS, Indices
from cutline.data.cautions import flip_direction
from cutline.data.columns import column_names
from cutline.data.events import EventData, Events, read_events
from cutline.data.folds import DEFAULT_FOLDS
from cutline.errors import InfeasibleError, InputError, OneClassError, ReversedScoresError
from cutline.families.base import COUNTING, Assessment, Family, Trials, Tuned, record
from cutline.families.inputs import Inputs
from cutline.families.optimism import gap_to_optimism
from cutline.families.support import COMMON_OPTIONS
from cutline.inference.alarms import EventOutcomes
from cutline.inference.differences import NOT_TUNED, Retuned
from cutline.inference.estimate import Sampling
from cutline.inference.validation import Forecast
from cutline.measures import CATALOGUE, Direction, Goal, Measure
from cutline.measures.catalogue import (
    ALARMS_A_DAY,
    ALARMS_A_SERIES,
    MEAN_DELAY,
    EventRate,
)
from cutline.measures.counts import EventCounts
from cutline.measures.lookup import by_name
from cutline.messages import Message, Option, counted, format_share
from cutline.report import alarms as words
from cutline.report.summary import Display
from cutline.rules import BaseRule, Finding, Rule
from cutline.rules.alarms import AlarmRule
from cutline.search.alarm_tests import for_events
from cutline.search.alarms import AlarmSearch, counts_by_unit
from cutline.tally.alarms import catches, starts_of

FEW_EVENTS = 30
VERY_FEW_EVENTS = 10
# A rule that is in alarm for this share of the rows outside events would hide a new one there.
MUCH_OF_THE_TIME = 0.2
N_REPEATS = 3
# Only a poor rule is worth a look at the scores turned, and only a fair one shows that they are.
POOR_F1 = 0.3
FAIR_F1 = 0.5


class Alarms(Family[EventData, AlarmRule]):
    subject = "events"
    rule_types = (AlarmRule,)
    data_type = Events
    options = COMMON_OPTIONS - {"drop_missing"} | {
        "pos_label",
        "guarantee",
        "groups",
        "hold",
        "quiet",
    }
    judging_options = frozenset({"by", "joint"})
    special_measures = frozenset({"events"})
    tests_clusters = True
    reasons: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(
            ("sample_weight", "frequency", "prevalence"), "events and alarms are counted, not rows"
        ),
        **dict.fromkeys(
            ("drop_missing", "ignore_labels"), "without some rows, others would become neighbours"
        ),
        **dict.fromkeys(("time", "cv"), "they have times of their own, and are split by series"),
        **dict.fromkeys(("by", "joint", "gaps"), "a group seldom has events enough for a rule"),
    }

    @classmethod
    def of(cls, goal: Goal, inputs: Inputs) -> Self:
        constraints = tuple(replace(c, measure=for_events(c.measure)) for c in goal.constraints)
        goal = replace(goal, measure=for_events(goal.measure), constraints=constraints)
        return cls(replace(goal, unit="row", has_true_negatives=False))

    def conflicts(self) -> Iterator[Message]:
        measure = self.goal.measure
        required = [constraint.measure for constraint in self.goal.constraints]
        # The few events that a timid rule catches may well be caught early.
        is_held_up = CATALOGUE["recall"] in required if measure == MEAN_DELAY else bool(required)
        if isinstance(measure.formula, EventRate) and not is_held_up:
            yield Message(
                f"{measure.name} is least where next to nothing is caught. Add ",
                Option("subject_to", "recall>=0.8"),
            )

    def read(self, inputs: Inputs) -> EventData:
        events = inputs.y_true
        if isinstance(inputs.rule, AlarmRule):
            for name in ("hold", "quiet"):
                if getattr(self.goal, name) not in (None, duration := getattr(inputs.rule, name)):
                    raise InputError(
                        f"The rule has a {name} of {duration}, so leave out ", Option(name)
                    )
            events = _with_columns_of(inputs.rule, events, inputs.options.data)
        data = read_events(events, inputs.options)
        for measure in (self.goal.measure, *(c.measure for c in self.goal.constraints)):
            is_by_time = isinstance(measure.formula, EventRate) and measure.formula.whole == "days"
            if is_by_time and not data.exposure[2].sum() > 0:
                raise InputError(f"{measure.name} needs each row's time. Give the events one.")
        return data

    def for_rows(self, data: EventData) -> Self:
        return self

    def _search(self, data: EventData, goal: Goal | None = None) -> AlarmSearch:
        """Its tables are kept with the data, since tuning and validating both need them."""
        goal = goal or self.goal
        search = AlarmSearch(data, goal)
        kept = vars(data).setdefault("_searches", {})
        first = kept.setdefault((goal.direction, goal.hold, goal.quiet), search)
        if goal.method == "smooth" or "tables" in vars(first):
            vars(search).update(levels=first.levels, tables=first.tables)
        return search

    def _rule(self, data: EventData, threshold: float, hold: int, quiet: int) -> AlarmRule:
        return AlarmRule(
            threshold,
            hold=hold,
            quiet=quiet,
            direction=self.goal.direction,
            # Without a name, a table's series would later be run together.
            series_column=data.series_column or ("series" if len(data.lengths) > 1 else None),
            time_column=data.time_column,
            lead=data.lead,
        )

    def fit(self, data: EventData) -> Tuned[AlarmRule]:
        goal = self.goal
        is_budget = any(goal.measure == constraint.measure for constraint in goal.constraints)
        if not (len(data.onsets) or is_budget):
            raise OneClassError(
                "There is no event. For a threshold from quiet recordings, give budget a limit "
                'such as "false_alarms_per_day<=1".'
            )
        rule = self._rule(data, *self._search(data).best())
        outcomes = self.outcomes(data, [(rule, ALL_ROWS)], COUNTING)
        value = outcomes.value(goal.measure, goal.zero_division)
        findings = _check_alarms(data, rule, outcomes.total)
        tuning = record(
            data, goal, outcomes.total, value, outcomes.undefined(goal.measure), findings
        )
        return Tuned(rule._with_tuning(tuning))

    def checked_fit(self, data: EventData) -> Tuned[AlarmRule]:
        """Most rows of an event may well score low, so the direction is judged by events too."""
        try:
            tuned = super().checked_fit(data)
        except InfeasibleError:
            self._require_forward(data)
            raise
        is_stuck = any(finding.code == "mostly_in_alarm" for finding in tuned.rule.findings)
        if is_stuck or CATALOGUE["f1"](tuned.rule.counts, 0) < POOR_F1:
            self._require_forward(data)
        return tuned

    def _require_forward(self, data: EventData) -> None:
        if len(data.onsets) < VERY_FEW_EVENTS:
            return
        forwards = _best_f1(data, self.goal.direction)
        backwards = _best_f1(data, "lower" if self.goal.descending else "higher")
        if backwards > max(FAIR_F1, 2 * forwards):
            raise ReversedScoresError(
                f"The scores run the wrong way: F1 is {forwards:.2f}, and {backwards:.2f} with "
                "them turned. Use ",
                flip_direction(self.goal.descending),
            ) from None

    def exact_optimum(self, data: EventData) -> None:
        """It would take longer than all the rest."""

    def accept(self, data: EventData, given: Any) -> AlarmRule:
        """A bare threshold takes the call's ``hold`` and ``quiet``."""
        hold, quiet = self.goal.hold, self.goal.quiet
        if isinstance(given, AlarmRule):
            return given
        if isinstance(given, BaseRule) and not isinstance(given, Rule):
            return self._adapted(data, given)
        if given is None:
            raise InputError("Give a rule or a threshold. For alarms that are 0 or 1, give 1.")
        plain = given if isinstance(given, Rule) else Rule(given, direction=self.goal.direction)
        rule = self._rule(data, plain.threshold, hold or 1, quiet or 1)
        return replace(rule, direction=plain.direction)

    def _alternative(self, data: EventData, rule: AlarmRule) -> tuple[str, Any] | None:
        plain = AlarmRule(0.5, direction=rule.direction)
        return ("a plain threshold of 0.5", plain) if data.scale.is_probability else None

    def outcomes(
        self, data: EventData, tried: Trials[AlarmRule], sampling: Sampling
    ) -> EventOutcomes:
        ((rule, _),) = tried
        counts = counts_by_unit(data, *rule._states(data.scores, data.place), 1, data.unit)
        return EventOutcomes(counts.map(lambda cell: np.array(cell[:, 1])), sampling)

    def group_measures(self, data: EventData) -> Sequence[Measure]:
        rate = ALARMS_A_SERIES if data.seconds is None else ALARMS_A_DAY
        required = (constraint.measure for constraint in self.goal.constraints)
        of_events = [CATALOGUE[name] for name in ("recall", "precision", "f1")]
        if not len(data.onsets):
            return list(by_name(rate, *required).values())
        return list(by_name(self.goal.measure, *required, *of_events, rate, MEAN_DELAY).values())

    def assess(self, data: EventData, rule: AlarmRule, sampling: Sampling) -> Assessment:
        if sampling.classical:
            raise InputError(Option("intervals", "classical"), " is for independent rows.")
        outcomes = self.outcomes(data, [(rule, ALL_ROWS)], sampling)
        findings = tuple(_check_alarms(data, rule, outcomes.total))
        measures = tuple(self.group_measures(data))
        return Assessment(rule, self.goal, data.origin, outcomes, measures, findings)

    def forecast(self, data: EventData, tuned: Tuned[AlarmRule], sampling: Sampling) -> Forecast:
        """The rule's own counts, less by how much folds' rules do better on units that they saw."""
        search, goal = self._search(data), self.goal
        returned = self.outcomes(data, [(tuned.rule, ALL_ROWS)], sampling)
        rng, n_folds = sampling.generator("folds"), min(DEFAULT_FOLDS, data.n_units)
        gaps, values = [], []
        for _ in range(N_REPEATS):
            fold = rng.permutation(data.n_units) % n_folds
            for number in range(n_folds if n_folds > 1 else 0):
                with suppress(InfeasibleError):
                    counts = search.of_units(search.choose(np.flatnonzero(fold != number)))
                    # For the returned rule the two terms cancel but for noise, which this removes.
                    change = counts.plus(returned.units.times(-1))
                    gaps.append(change.times(1 - n_folds * (fold == number)))
                    values.append(EventOutcomes(counts, sampling).value(goal.measure, 0))
        tries = N_REPEATS * n_folds
        if not gaps:
            return Forecast(returned, NOT_TUNED, "splits", tries, tries, too_rare=n_folds < 2)
        optimism = reduce(EventCounts.plus, gaps).times(gap_to_optimism(n_folds) / len(gaps))
        corrected = EventOutcomes(returned.units.plus(optimism.times(-1)), sampling)
        # Tuning makes no rule look worse than it is, so a correction upwards is noise.
        if goal.merit(corrected.total) > goal.merit(returned.total):
            corrected = returned
        # A fold's rule shares most of its units with the others, and so varies less than a new one.
        retuned = Retuned(np.array(values) * np.sqrt(n_folds - 1))
        return Forecast(corrected, retuned, "splits", tries, tries - len(gaps))

    def mistakes(self, data: EventData, rule: AlarmRule, labels: Sequence[str]) -> Indices:
        """The events that it misses."""
        starts = starts_of(*rule._states(data.scores, data.place))
        return np.setdiff1d(np.arange(len(data.onsets)), catches(starts, *data.windows, 1).event)

    def display(self, data: EventData, rule: AlarmRule, sampling: Sampling) -> Display:
        total = self.outcomes(data, [(rule, ALL_ROWS)], sampling).total
        held, before = rule._states(data.scores, data.place)
        caught = catches(starts_of(held, before), *data.windows, 1)
        pictures = list(words.some_series(data, held > before, rule))
        if total.positives:
            goal = replace(self.goal, direction=rule.direction, hold=rule.hold, quiet=rule.quiet)
            by_cut = AlarmSearch(data, goal).tables[0].map(sum)
            pictures.insert(0, words.trade_off(data, by_cut, total))
        opening = list(words.in_words(data, total, data.delays(caught.event, caught.row)))
        return Display(list(words.notes(data)), pictures=pictures, opening=opening)


def _with_columns_of(rule: AlarmRule, events: Events, data: Any) -> Events:
    """Events that name no series or time take the rule's, as `predict` does."""
    present = column_names(data if events.data is None else events.data) or ()
    rule_columns = {"series": rule.series_column, "time": rule.time_column}
    missing = {
        key: name
        for key, name in rule_columns.items()
        if getattr(events, key) is None and name in present
    }
    return replace(events, **missing)  # type: ignore[arg-type]


def _best_f1(data: EventData, direction: Direction) -> float:
    """Of thresholds that under half the rows reach. A rule that is nearly always in alarm starts
    anew only where the scores dip, and so can do well on reversed ones."""
    plain = Goal(CATALOGUE["f1"], "smooth", direction, quiet=1)
    search = AlarmSearch(data, plain)
    n_cuts = len(search.levels.tally) - int(np.median(search.levels.of_row)) + 1
    return float(max(plain.value(table.map(sum))[:n_cuts].max() for table in search.tables))


def _check_alarms(data: EventData, rule: AlarmRule, total: EventCounts) -> Iterator[Finding]:
    if rule.tuning and rule.lead != data.lead:
        message = f"The rule was tuned with a lead of {rule.lead}, and is judged with {data.lead}."
        yield Finding("read_as", message)
    held, before = rule._states(data.scores, data.place)
    is_on = (held | before)[~data.is_in_window]
    if is_on.size and (share := float(is_on.mean())) > MUCH_OF_THE_TIME:
        message = Message(
            f"Outside events, the rule is in alarm for {format_share(share)} of the rows. An event "
            "that begins then starts no new alarm. If that is too much, fix a shorter ",
            Option("quiet"),
            ", or mend the series whose scores stay high.",
        )
        yield Finding("mostly_in_alarm", message, grave=share > 0.5)
    if total.positives and not total.flagged:
        yield Finding("flags_nothing", "No alarm ever starts, so no event is caught.", grave=True)
    if 0 < total.positives < FEW_EVENTS:
        # By Clopper and Pearson, at 95%.
        least = format_share(0.025 ** (1 / total.positives))
        yield Finding(
            "few_positives",
            f"With only {counted(total.positives, 'event')}, little is known: even a rule that "
            f"caught them all might catch only {least} of new ones. Record more.",
            grave=bool(total.positives < VERY_FEW_EVENTS),
        )
