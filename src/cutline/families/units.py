"""Detections and masks: one threshold, one for each category, or one with a gate on each image."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar, Self, TypeAlias, cast

import numpy as np

from cutline.arrays import ALL_ROWS, Bools, Indices
from cutline.data.checked import Units, cluster_numbers, most_units
from cutline.data.detections import Detections, read_detections
from cutline.data.masks import MaskData, Masks, read_masks, scale_in_words
from cutline.data.names import match_names
from cutline.data.units import UnitData
from cutline.errors import InfeasibleError, InputError, OneClassError, WrongScaleWarning, warn
from cutline.families.base import (
    COUNTING,
    MAX_ROWS_FOR_EXACT,
    Assessment,
    Family,
    Segment,
    Trials,
    Tuned,
    record,
)
from cutline.families.findings import Ranking, all_alike, check_guarantee
from cutline.families.inputs import Inputs
from cutline.families.keys import switch_off
from cutline.families.optimism import forecast_by_key, forecast_on_folds
from cutline.families.support import COMMON_OPTIONS
from cutline.inference.baseline import Breakdown, Profile, ValuesAtCuts
from cutline.inference.by_unit import UnitOutcomes
from cutline.inference.differences import is_clear_gain
from cutline.inference.estimate import Estimate, Sampling
from cutline.inference.validation import Forecast
from cutline.measures import CATALOGUE, Counts, Goal, Measure, find_measure
from cutline.measures.catalogue import FALSE_ALARMS
from cutline.measures.lookup import by_name
from cutline.measures.measure import in_words
from cutline.messages import Message, Option, counted, format_share, format_value, listed, plural
from cutline.report.summary import Display
from cutline.rules import BaseRule, Finding, Rule
from cutline.rules.expression import off_threshold
from cutline.rules.groups import GroupRule
from cutline.rules.masks import MaskRule, scale_caveat
from cutline.rules.sql import shortest
from cutline.search.by_key import LABEL_PULL, KeySearch, each_alone
from cutline.search.choice import Choice
from cutline.search.exact import place_threshold
from cutline.search.refusal import unmet
from cutline.search.units import UnitSearch, values_at_cuts
from cutline.tally.sources import TalliedKeys
from cutline.tally.tally import kept_cuts

UnitRule: TypeAlias = Rule | GroupRule | MaskRule

_USUAL = [CATALOGUE[name] for name in ("f1", "precision", "recall")]
BLANK = Finding("flags_nothing", "Nothing is flagged. Check the scale of the scores.", grave=True)
# Thresholds flatter the rows that they were tuned on, so a gain takes three standard errors.
CLEAR_GAIN = 3
OF_MASKS = {"f1": "Dice", "jaccard": "IoU"}


class UnitFamily(Family[UnitData, UnitRule]):
    """What detections and masks share."""

    options = COMMON_OPTIONS - {"drop_missing"} | {
        "pos_label",
        "ignore_labels",
        "groups",
        "cv",
        "guarantee",
    }
    judging_options = frozenset({"by", "joint"})
    reasons: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(("by", "joint"), "its rule is applied to images, which carry no group"),
        **dict.fromkeys(("sample_weight", "frequency"), "each unit is one independent draw"),
        "drop_missing": "a missing score marks a thing that was missed, which must count",
        "time": "drift is followed through rows that each have one label and one score",
    }
    special_measures = frozenset({"detections"})
    tests_clusters = True

    def for_rows(self, data: UnitData) -> Self:
        if data.tally.counts.total[0] <= MAX_ROWS_FOR_EXACT and not self.goal.constraints:
            replaces_smooth = self.goal.method == "smooth"
            return replace(
                self, goal=replace(self.goal, method="exact", replaces_smooth=replaces_smooth)
            )
        return self

    def rankings(self, data: UnitData) -> list[Ranking]:
        return [Ranking([data.tally])]

    def threshold_at(self, data: UnitData, cut: int) -> float:
        return place_threshold(data.tally, cut, data.scale)

    def one_threshold(self, data: UnitData, goal: Goal) -> Rule:
        if not (data.tally.counts.positives[0] and len(data.tally)):
            raise OneClassError(
                f"There is nothing to find in {counted(data.origin.rows, data.origin.unit)}. Add "
                "some that have positives, or check ",
                Option("pos_label"),
            )
        cut = UnitSearch(data, goal).best()
        return Rule(self.threshold_at(data, cut), direction=goal.direction)

    def recorded(
        self, data: UnitData, rule: UnitRule, findings: Sequence[Finding]
    ) -> Tuned[UnitRule]:
        goal = self.goal
        outcomes = self.outcomes(data, [(rule, ALL_ROWS)], COUNTING)
        value = outcomes.value(goal.measure, goal.zero_division)
        undefined = outcomes.undefined(goal.measure)
        if not outcomes.total.flagged:
            message = f"Nothing is flagged. That is the best {goal.measure.words} here."
            findings = [*findings, Finding("flags_nothing", message, grave=True)]
        return Tuned(
            rule._with_tuning(record(data, goal, outcomes.total, value, undefined, findings))
        )

    def flags(self, data: UnitData, rule: UnitRule) -> Bools:
        """Whether the rule flags each entry."""
        entries, tally = data.entries, data.tally
        if rule.direction != self.goal.direction:
            raise InputError(
                f"The rule flags {rule.direction} scores. Give that as ", Option("direction")
            )
        if not isinstance(rule, MaskRule):
            rules = rule._rules_for(data.names or [None])
            return np.asarray(
                entries.bin
                < tally.cut_at([category_rule.threshold for category_rule in rules])[
                    entries.category
                ]
            )
        flags = entries.bin < tally.cut_at(rule.threshold)
        pixels = entries.negatives + entries.positives + entries.ignored
        is_kept = np.bincount(entries.unit, flags * pixels, data.origin.rows) >= rule.min_size
        if rule.min_peak is not None:
            is_high = entries.bin < tally.cut_at(rule.min_peak)
            is_kept &= np.bincount(entries.unit, is_high, data.origin.rows) > 0
        return np.asarray(flags & is_kept[entries.unit])

    def outcomes(self, data: UnitData, tried: Trials[UnitRule], sampling: Sampling) -> UnitOutcomes:
        categories = len(data.names) or 1
        pools = Units.of(data, sampling.generator("units"), most_units(categories))
        units, of_unit, by_pool = [], [], []
        for rule, rows in tried:
            part = data.exact_at(*_thresholds_of(rule)).take(rows)
            entries, flags = part.entries, self.flags(part, rule)
            left = entries.negatives * ~flags * self.goal.has_true_negatives
            cells = entries.positives * flags, entries.negatives * flags, entries.positives * ~flags
            counts = Counts(*cells, left)
            pool = pools.of_row[rows]
            places = pool[entries.unit] * categories + entries.category
            of_unit.append(pool)
            units.append([np.bincount(entries.unit, cell, len(pool)) for cell in counts.cells])
            by_pool.append(
                [np.bincount(places, cell, pools.count * categories) for cell in counts.cells]
            )
        totals = np.sum(by_pool, axis=0, dtype=float).reshape(4, pools.count, categories)
        independent = int(cluster_numbers(data).max()) + 1
        unit_counts = Counts(*np.concatenate(units, axis=1, dtype=float))
        outcomes = UnitOutcomes(
            unit_counts, np.concatenate(of_unit), Counts(*totals), independent, sampling
        )
        if not (data.names and all(isinstance(rule, GroupRule) for rule, _ in tried)):
            return outcomes
        thresholds = [[part.threshold for part in r._rules_for(data.names)] for r, _ in tried]
        is_off = np.asarray(np.equal(thresholds, off_threshold(self.goal.direction)).all(axis=0))
        return replace(outcomes, is_off=is_off)

    def _profile(self, data: UnitData, rule: UnitRule, sampling: Sampling) -> Profile | None:
        """The measures at every cut. None if the rule has several thresholds or a minimum size."""
        threshold, *others = set(_thresholds_of(rule))
        has_gate = isinstance(rule, MaskRule) and rule.min_size > 1
        goal = self.goal
        if others or has_gate:
            return None

        def plain(measure: Measure) -> Measure:
            if measure.average not in ("samples", "macro"):
                return replace(measure, average=None)
            units = data.with_categories_as_units() if measure.average == "macro" else data
            means = values_at_cuts(units, replace(measure, average="samples"), goal.zero_division)
            curve = ValuesAtCuts(data.tally.counts.flagged, means)
            return replace(measure, formula=curve, average=None, monotone=False)

        constraints = tuple(
            replace(constraint, measure=plain(constraint.measure))
            for constraint in goal.constraints
        )
        goal = replace(goal, measure=plain(goal.measure), constraints=constraints)
        return Profile.of(data.tally, threshold, data.scale, goal, sampling)

    def assess(self, data: UnitData, rule: UnitRule, sampling: Sampling) -> Assessment:
        if sampling.classical:
            raise InputError(Option("intervals", "classical"), " is for plain rows. Leave it out.")
        if point := next((name for name in sampling.asked if "=" in name), None):
            raise InputError(
                f"{point} is for plain rows. Tune for the first rate, with the second as a "
                "constraint, and validate that."
            )
        data = data.exact_at(*_thresholds_of(rule))
        outcomes = self.outcomes(data, [(rule, ALL_ROWS)], sampling)
        is_blank = outcomes.total.positives and not outcomes.total.flagged
        return Assessment(
            rule,
            self.goal,
            data.origin,
            outcomes,
            tuple(by_name(self.goal.measure, *self.usual_measures(data)).values()),
            (*self.check_scores(data), *([BLANK] if is_blank else [])),
            {"average_precision": _average_precision(data, outcomes)},
            self._profile(data, rule, sampling),
        )

    @abstractmethod
    def usual_measures(self, data: UnitData) -> list[Measure]: ...

    def group_measures(self, data: UnitData) -> Sequence[Measure]:
        required = (constraint.measure for constraint in self.goal.constraints)
        return [self.goal.measure, *required, *_USUAL[1:]]

    def check_scores(self, data: UnitData) -> Iterator[Finding]:
        return iter(())

    def forecast(self, data: UnitData, tuned: Tuned[UnitRule], sampling: Sampling) -> Forecast:
        forecaster = forecast_by_key if self.may_switch_off else forecast_on_folds
        forecast = forecaster(self, data, tuned.rule, sampling)
        return replace(forecast, profile=self._profile(data, tuned.rule, sampling))

    def mistakes(self, data: UnitData, rule: UnitRule, labels: Sequence[str]) -> Indices:
        """Systems find different things, so it is whole units that they get right or wrong."""
        units = self.outcomes(data, [(rule, ALL_ROWS)], COUNTING).units
        return np.flatnonzero(units.fp + units.fn)


def _thresholds_of(rule: UnitRule) -> list[float]:
    if isinstance(rule, MaskRule):
        return [rule.threshold, *([] if rule.min_peak is None else [rule.min_peak])]
    return [
        category_rule.threshold
        for category_rule in (rule.fallback, *dict(getattr(rule, "groups", ())).values())
    ]


def _average_precision(data: UnitData, outcomes: UnitOutcomes) -> Estimate:
    """Of all categories together, with no interpolation. A missed positive adds nothing."""

    def area(tp: Any, fp: Any, positives: Any) -> Any:
        with np.errstate(invalid="ignore"):
            precision = np.nan_to_num(tp / (tp + fp))[..., 1:]
            return (np.diff(tp) * precision).sum(axis=-1) / positives

    counts = data.tally.counts
    value = float(area(counts.tp, counts.fp, counts.positives[0]))
    cuts = np.r_[kept_cuts(data.tally, 0, 200), len(data.tally)]
    entries = data.entries
    weights = np.vstack([np.ones(outcomes.unit_count), outcomes.weights])
    tp, fp = (
        weights @ data.cumulated(class_counts, cuts, outcomes.pool)
        for class_counts in (entries.positives, entries.negatives)
    )
    centre, *draws = area(tp, fp, weights @ outcomes.by_cluster.positives)
    return outcomes.sampling.interval(value, np.clip(np.array(draws) + value - centre, 0, 1))


class Segmentation(UnitFamily):
    subject = "masks"
    rule_types = (Rule, MaskRule)
    data_type = Masks
    default_measure = "f1_samples"
    default_zero_division = 1
    hides_reversal = True

    @classmethod
    def of(cls, goal: Goal, inputs: Inputs) -> Self:
        return cls(replace(goal, measure=_worded(goal.measure, OF_MASKS), unit="image"))

    def usual_measures(self, data: UnitData) -> list[Measure]:
        names = "f1_samples", "jaccard_samples", "f1", "jaccard", "precision", "recall"
        return [_worded(find_measure(name), OF_MASKS) for name in names]

    def conflicts(self) -> Iterator[Message]:
        if self.goal.measure.average == "macro":
            yield Message('Masks have one class. For the mean over images, use "dice_samples".')

    def read(self, inputs: Inputs) -> MaskData:
        rule = inputs.rule
        known = _thresholds_of(rule) if isinstance(rule, Rule | MaskRule) else []
        return read_masks(inputs.y_true, inputs.options, known)

    def _rule_from(self, data: UnitData, given: Any) -> UnitRule:
        """Predicted masks in pictures are black and white."""
        if given is None and set(data.high.tolist()) <= {0, 255}:
            return Rule(1)
        return super()._rule_from(data, given)

    def accept(self, data: UnitData, given: Any) -> UnitRule:
        rule = super().accept(data, given)
        depth, scale = data.origin.bit_depth, data.scale
        if rule.tuning and (caveat := scale_caveat(rule.tuning, depth, scale.low, scale.high)):
            warn(caveat, kind=WrongScaleWarning)
        elif (
            depth
            and not rule.tuning
            and 0 < (cut := _thresholds_of(rule)[0]) < 1
            and scale.high > 2
        ):
            raise InputError(
                f"These maps have {scale_in_words(depth)}, where a threshold of {cut} "
                f"parts only black from the rest. Give {round(cut * 2**depth)}."
            )
        return rule

    def _alternative(self, data: UnitData, rule: UnitRule) -> tuple[str, Any] | None:
        if depth := data.origin.bit_depth:
            return f"a threshold of {2 ** (depth - 1)}", 2 ** (depth - 1)
        return super()._alternative(data, rule)

    def threshold_at(self, data: UnitData, cut: int) -> float:
        """Where bins are coarse, on an edge: there the counts of any images are exact."""
        edges = cast(MaskData, data).edges
        if edges is None or not 0 < cut < len(data.low):
            return super().threshold_at(data, cut)
        if data.descending:
            return float(edges[edges.searchsorted(data.low[cut - 1], "right") - 1])
        return float(edges[edges.searchsorted(data.high[cut - 1], "left")])

    def fit(self, data: UnitData) -> Tuned[UnitRule]:
        goal = self.goal
        plain = self.one_threshold(data, goal)
        if goal.method == "exact":
            return self.recorded(data, plain, [])
        rule = MaskRule(
            threshold=plain.threshold,
            dimensions=cast(MaskData, data).dimensions,
            direction=goal.direction,
        )
        if (
            goal.measure.average == "samples"
            and not goal.constraints
            and goal.zero_division != "skip"
        ):
            gate = UnitSearch(data, goal).best_gate()
            peak = None if gate.peak_cut is None else self.threshold_at(data, gate.peak_cut)
            threshold = self.threshold_at(data, gate.cut)
            rule = replace(rule, threshold=threshold, min_size=gate.min_size, min_peak=peak)
        return self.recorded(data, rule, [])


class Detection(UnitFamily):
    subject = "detections"
    rule_types = (Rule, GroupRule)
    data_type = Detections
    options = UnitFamily.options | {"per_label"}

    @classmethod
    def of(cls, goal: Goal, inputs: Inputs) -> Self:
        detections = inputs.y_true
        unit = "row" if detections.unit is None else detections._source.unit
        for measure in (goal.measure, *(constraint.measure for constraint in goal.constraints)):
            measure.require_no_true_negatives()
            needed = {"samples": "unit", "macro": "category"}.get(measure.average or "")
            if needed and getattr(detections, needed) is None:
                raise InputError(f"{measure.name} needs each detection's ", Option(needed))
        return cls(
            replace(goal, measure=_worded(goal.measure), unit=unit, has_true_negatives=False)
        )

    def read(self, inputs: Inputs) -> UnitData:
        return read_detections(inputs.y_true, inputs.options, inputs.needs.segments or ())

    def threshold_at(self, data: UnitData, cut: int) -> float:
        """Detections are exported above a floor, and nothing is known of those below it."""
        last = data.scale.low if data.descending else data.scale.high
        return float(last) if cut == len(data.low) else super().threshold_at(data, cut)

    @property
    def may_switch_off(self) -> bool:
        return self._is_by_category and bool(self.goal.constraints)

    def is_by_group(self, rule: BaseRule) -> bool:
        """The keys of its `GroupRule` are categories."""
        return False

    def accept(self, data: UnitData, given: Any) -> UnitRule:
        rule = super().accept(data, given)
        if rule._needs.segments is not None and not data.names:
            fault = "This rule has a threshold for each category. Give each detection's with "
            raise InputError(fault, Option("category"))
        known = sorted(rule._needs.segments or ())
        if known and set(match_names(data.names, known)) == {None}:
            raise InputError(
                f"The rule has thresholds for {listed(known, most=3)}, and these categories are "
                f"{listed(data.names, most=3)}. Name them alike: for YOLO, in a classes.txt."
            )
        return rule

    @property
    def _is_by_category(self) -> bool:
        goal = self.goal
        return goal.measure.average == "macro" if goal.per_label is None else goal.per_label

    def fit(self, data: UnitData) -> Tuned[UnitRule]:
        rule: UnitRule
        findings = list(self.check_scores(data))
        if self._is_by_category:
            rule, more = self._for_each_category(data)
            findings += more
        else:
            rule = self._shared(data)
        last = data.scale.low if data.descending else data.scale.high
        if rule.fallback.threshold == last and data.tally.weight[0].any():
            message = (
                f"The best threshold is the last score, {shortest(last)}, so one beyond it may be "
                "better still. Export the detections with a looser limit, and tune again."
            )
            findings.append(Finding("at_last_score", message, grave=True))
        return self.recorded(data, rule, findings)

    def _shared(self, data: UnitData) -> Rule:
        goal = self.goal
        if any(constraint.measure.average == "macro" for constraint in goal.constraints):
            raise InputError('A constraint is for each category or for all, so leave out "_macro".')
        pooled = (replace(c, measure=_unaveraged(c.measure, "micro")) for c in goal.constraints)
        goal = replace(goal, measure=_unaveraged(goal.measure, "micro"), constraints=tuple(pooled))
        if goal.measure.average == "macro" and goal.method == "exact" and not goal.constraints:
            mean = replace(goal.measure, average="samples")
            return self.one_threshold(data.with_categories_as_units(), replace(goal, measure=mean))
        return self.one_threshold(data, replace(goal, measure=_unaveraged(goal.measure, "macro")))

    def _for_each_category(self, data: UnitData) -> tuple[GroupRule, list[Finding]]:
        goal = self.goal
        if not data.names or goal.measure.average != "macro":
            raise InputError(
                Option("per_label"), ' needs categories, and a measure such as "f1_macro".'
            )
        if overall := [
            constraint for constraint in goal.constraints if not constraint.is_for_each_key
        ]:
            raise InputError(
                f"{overall[0]} is for all categories together, which must then share a cut. Add ",
                Option("per_label", False),
            )
        rule, of_unserved = self._own_thresholds(data)
        findings = [*check_guarantee(goal, "category"), *of_unserved]
        if goal.method == "exact" or goal.constraints:
            return rule, findings
        if len(set(rule.threshold.values())) == 1:
            return rule, [all_alike("categories")]
        message = "The categories differ, so each has its own threshold. The gain may be slight."
        return rule, [Finding("categories_differ", message)]

    def _own_thresholds(self, data: UnitData) -> tuple[GroupRule, list[Finding]]:
        """The rule, and a finding if some categories cannot meet the constraints."""
        goal = replace(self.goal, measure=_unaveraged(self.goal.measure, "macro"))
        shared = Rule(off_threshold(goal.direction), direction=goal.direction)
        with suppress(InfeasibleError):
            shared = self.one_threshold(data, goal)
        parts = list(data.by_category.values())
        has_positives = np.array([part.tally.weight[1].any() for part in parts])
        keys = np.flatnonzero(has_positives).tolist()
        thresholds = dict.fromkeys(range(len(parts)), shared.threshold)
        refused = {}
        if goal.method == "smooth" and not goal.constraints:
            sources = TalliedKeys(data.tally, [part.tally for part in parts])
            scored = [key for key, part in enumerate(parts) if len(part.tally)]
            search = KeySearch(sources, data.scale, goal, scored, LABEL_PULL)
            search = search.for_those_it_can_tune(has_positives)
            ends = data.scale.low, data.scale.high
            for key, choice in each_alone(search):
                assert isinstance(choice, Choice)
                if choice.threshold != off_threshold(goal.direction):
                    thresholds[key] = float(np.clip(choice.threshold, *ends))
            if search.borrows and search.pooled_curve.are_alike:
                # Those with no detection, and new ones, are taken to be like the rest.
                shared = Rule(float(np.clip(search.common[0], *ends)), direction=goal.direction)
                thresholds |= dict.fromkeys(thresholds.keys() - set(search.keys), shared.threshold)
        else:
            for key in range(len(parts)) if goal.constraints else keys:
                try:
                    thresholds[key] = self.one_threshold(parts[key], goal).threshold
                except (InfeasibleError, OneClassError) as error:
                    thresholds[key] = off_threshold(goal.direction)
                    refused[data.names[key]] = (
                        error if isinstance(error, InfeasibleError) else unmet(goal, "threshold")
                    )
        findings = list(switch_off(refused, len(parts) - len(refused), "category", goal))
        rules = (Rule(threshold, direction=goal.direction) for threshold in thresholds.values())
        groups = tuple(zip(data.names, rules, strict=True))
        return GroupRule(
            groups=groups, fallback=shared, column=data.origin.by_column or "category"
        ), findings

    def check_scores(self, data: UnitData) -> Iterator[Finding]:
        counts = data.tally.counts.at(-1)
        if counts.fn:
            yield Finding(
                "never_found",
                f"{counts.fn:,.0f} of the {counted(counts.positives, 'positive')} have no score. "
                f"No threshold has a recall above {format_share(counts.tp / counts.positives)}.",
            )

    def usual_measures(self, data: UnitData) -> list[Measure]:
        by_unit = (
            [FALSE_ALARMS, _worded(find_measure("f1_samples"))] if data.origin.unit != "row" else []
        )
        return [*_USUAL, *by_unit, *([find_measure("f1_macro")] if data.names else [])]

    def segments(self, data: UnitData, rule: UnitRule) -> list[Segment]:
        if not (self._is_by_category or rule._needs.segments is not None):
            return []
        goal = replace(self.goal, measure=_unaveraged(self.goal.measure, "macro"), per_label=False)
        family = Detection(goal.keeping(lambda constraint: constraint.is_for_each_key))
        rules = zip(data.names, cast(GroupRule, rule)._rules_for(data.names), strict=True)
        return [
            Segment(name, family, data.by_category[name], category_rule)
            for name, category_rule in rules
        ]

    def breakdown(self, data: UnitData, rule: UnitRule, sampling: Sampling) -> Breakdown | None:
        if not data.names:
            return None
        thresholds = tuple(
            category_rule.threshold
            for category_rule in cast(GroupRule, rule)._rules_for(data.names)
        )
        counts = self.outcomes(data, [(rule, ALL_ROWS)], sampling).pools.map(
            lambda cell: cell.sum(0)
        )
        return Breakdown("category", data.names, thresholds, counts)

    def display(self, data: UnitData, rule: UnitRule, sampling: Sampling) -> Display:
        """Whether a threshold for each category is worth having."""
        goal = self.goal
        is_plain = goal.measure.is_saved_by_name and goal.measure.average in (None, "macro")
        if len(data.names) < 2 or not is_plain or goal.constraints or not rule.tuning:
            return Display()
        macro = find_measure(f"{goal.measure.base_name}_macro")
        family = Detection(replace(goal, measure=macro, per_label=None))
        has_several = len(set(_thresholds_of(rule))) > 1
        shared, several = cast(GroupRule, rule).fallback, rule
        if not self._is_by_category and not has_several:
            try:
                several = family.fit(data).rule
            except OneClassError:
                return Display()
        if len(set(_thresholds_of(several))) == 1:
            return Display(["Nothing shows that a threshold for each category is worth having."])
        new, old = (self.outcomes(data, [(r, ALL_ROWS)], sampling) for r in (several, shared))
        values = (format_value(side.value(macro, goal.zero_division)) for side in (new, old))
        facts = f"on these {plural(data.origin.unit)}, {macro.words} is {' against '.join(values)}"
        if not is_clear_gain(new, old, family.goal, CLEAR_GAIN):
            return Display([f"A threshold for each category gains nothing beyond noise: {facts}."])
        advice = () if has_several else (" For those, tune with ", Option("measure", macro.name))
        worth = f"A threshold for each category is worth having: {facts}."
        return Display([Message(worth, *advice)])

    def _alternative(self, data: UnitData, rule: UnitRule) -> tuple[str, Any] | None:
        if len(set(_thresholds_of(rule))) > 1 and isinstance(rule, GroupRule):
            return "one threshold for all categories", rule.fallback
        return super()._alternative(data, rule)


def _unaveraged(measure: Measure, average: str) -> Measure:
    return replace(measure, average=None) if measure.average == average else measure


def _worded(measure: Measure, names: Mapping[str, str] | None = None) -> Measure:
    """As the field says it: "mean Dice", and not "samples F1"."""
    if not (measure.is_saved_by_name and measure.average in (None, "samples")):
        return measure
    base = (names or {}).get(measure.base_name) or measure.said_as or in_words(measure.base_name)
    is_mean = measure.name.endswith(f"_{measure.average}")
    return replace(measure, said_as=f"mean {base}" if is_mean else base)
