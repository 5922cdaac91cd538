"""`evaluate`: a fixed rule on labelled rows, held to its requirements."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import compress
from typing import Any, Literal, cast

import numpy as np

from cutline import progress
from cutline.active.family import check_tuned_on_checks
from cutline.api.dispatch import after_the_data, prepare, read_for, with_groups
from cutline.api.evaluation import Evaluation, asked_for
from cutline.data.checked import CheckedData, with_intersections
from cutline.data.columns import in_memory
from cutline.data.containers import as_scores
from cutline.data.events import Events
from cutline.data.partial import PartialLabels
from cutline.data.stages import Stages
from cutline.data.timestamps import take_times
from cutline.data.values import Label
from cutline.errors import InputError, OneClusterError, one_of
from cutline.families.base import AnyFamily
from cutline.families.capped import Capped
from cutline.families.columns import MAX_NAMED
from cutline.families.inputs import Inputs, as_tuned
from cutline.inference.estimate import Sampling, make_sampling
from cutline.inference.findings import (
    Requirement,
    check_convention,
    check_delong,
    check_gap,
    check_intervals,
    check_leakage,
    check_lost_measure,
    check_origin,
    check_prevalence,
    check_requirement,
    check_training_rows,
    has_other_prevalence,
    joint_verdict,
)
from cutline.inference.gaps import Gap
from cutline.inference.outcomes import Outcomes
from cutline.measures import Direction, Measure, ZeroDivision
from cutline.measures.goal import Combine, Constraint, Requirements, parse_constraints
from cutline.measures.lookup import find_measure, operating_point_terms, threshold_free_name
from cutline.messages import Option, counted, listed, quoted
from cutline.options import Options, make_goal
from cutline.progress import track
from cutline.rules import BaseRule, Finding, Rule, Tuning, warn_of
from cutline.rules.caps import Cap
from cutline.rules.needs import SOME_LABELS, Needs

FEW_TO_JUDGE = 20
_NOT_FOR_A_CAP = (
    " is for one flag a row, with no baseline or frequency. Evaluate what predict gives."
)


@progress.showing()
def evaluate(
    y_true: Any,
    y_score: Any = None,
    rule: Any = None,
    *,
    measure: str | Measure | None = None,
    direction: Direction | None = None,
    baseline: Any = None,
    max_flagged: int | None = None,
    per: Any = None,
    show: str | Iterable[str] | None = None,
    intervals: Literal["default", "classical"] = "default",
    subject_to: Requirements = None,
    guarantee: float | None = None,
    prevalence: float | None = None,
    zero_division: ZeroDivision | None = None,
    data: Any = None,
    sample_weight: Any = None,
    frequency: Any = None,
    pos_label: Any = None,
    drop_missing: bool = False,
    ignore_labels: Iterable[Any] | None = None,
    by: Any = None,
    joint: bool = False,
    combine: Combine | None = None,
    order: Iterable[Any] | None = None,
    background: Any = None,
    otherwise: Any = None,
    hold: int | None = None,
    quiet: int | None = None,
    plan: object = None,
    row_id: Any = None,
    label_name: Any = None,
    groups: Any = None,
    confidence_level: float = 0.95,
    rng: Any = 0,
) -> Evaluation:
    """Judge a fixed rule on labelled rows: every measure, each with an interval.

    Parameters
    ----------
    y_true, y_score : array-like or str
        As in `tune`. With no rule, ``y_score`` holds predictions. For a `TableModel` it is
        the frame of raw columns, whose other columns can then be given by name.
    rule : BaseRule, float, sequence or mapping, optional
        A rule, which brings its own direction, positive class and groups; a threshold; or one
        for each label, score or cut point. `Bands` are judged whole.
    measure : str or Measure, optional
        The measure to put first; by default the rule's own. Your own measure, and costs by row,
        must be given again here.
    direction : {"higher", "lower"}, optional
        Which scores a bare threshold flags; by default the higher.
    baseline : BaseRule or float, optional
        Today's rule, to show the gain against. By default, the obvious untuned one.
    max_flagged, per
        As in `Rule.predict`: judge the decisions that are left under this cap.
    show : str or list of str, optional
        The measures to print, in your own words for them; ``"diagnostic"`` for a diagnostic
        study's six; or ``"all"``. By default about eight. Any can be had by name all the same.
    intervals : {"default", "classical"}
        ``"classical"`` gives Wilson's for proportions, DeLong's for ROC AUC and the log method's
        for likelihood ratios. They are for two classes, and independent rows of equal weight.
    subject_to : str or list of str, optional
        Requirements to check: see ``result.verdict`` and ``result.passed``.
    guarantee : float, optional
        Judge them by exact tests, and pass only if the verdict is "met". A rule that misses one
        on new rows then passes with a chance of at most ``1 - guarantee``.
    by : array-like or str, optional
        A group for each row. ``result.by`` then has a result for each group.
    joint : bool
        With ``by``, the requirements are for all rows together. A joint rule says so itself.
    combine, order, background, otherwise, hold, quiet
        As in `tune`, where the rule does not bring them.
    plan : Plan, optional
        From `sample`. The counts and measures are then estimates for the whole pool.
    groups, confidence_level, rng
        As in `validate`.
    data, sample_weight, frequency, pos_label, drop_missing, ignore_labels, row_id, label_name
        How to read the rows, as in `tune`.
    zero_division, prevalence
        How to measure them, as in `tune`.

    Returns
    -------
    Evaluation
        The counts, the measures, the requirements and the findings.

    Raises
    ------
    InputError
        If the data or an option cannot be used, or the rule is for other labels and scores.

    Examples
    --------
    >>> result = cutline.evaluate([1, 1, 1, 0, 0], [0.9, 0.8, 0.3, 0.2, 0.1], 0.5)
    >>> result.counts
    Counts(tp=2, fp=0, fn=1, tn=2)
    >>> result["precision"].value, result["precision"].low < 0.5
    (1.0, True)
    """
    options = Options.of(locals() | {"direction": direction or "higher", "wants_intervals": True})
    y_score, rule = after_the_data(y_true, y_score, rule)
    given_rule = rule if isinstance(rule, BaseRule) else None
    if given_rule:
        if direction not in (None, given_rule.direction):
            fault = f"The rule flags {given_rule.direction} scores, so leave out "
            remedy = ". If these run the other way, tune a rule on them."
            raise InputError(fault, Option("direction"), remedy)
        if given_rule._needs.features:
            table = data if y_score is None else y_score
            options = replace(options, data=table if data is None else data)
            y_score = given_rule.scores(table)
        rule = given_rule._on_scores()
        has_rows = isinstance(y_true, Stages | PartialLabels | Events)
        if has_rows and data is None:
            options = replace(options, data=y_true.data)
        options = as_tuned(rule, y_score, options, has_rows=has_rows)
    if rule is None and y_score is not None and options.plan is None:
        y_score = as_scores(y_true, y_score, options.data)
    tuning = given_rule.tuning if given_rule else None
    shown = asked_for(show)
    if isinstance(measure, str) and (
        operating_point_terms(measure) or find_measure(measure).is_across_groups
    ):
        shown, measure = (measure, *shown), None
    wanted = given_rule._saved_measure() if given_rule and measure is None else measure
    if max_flagged is None and per is None:
        family, rows = prepare(y_true, y_score, wanted, options, _wanted(rule), tunes=False)
    else:
        rule = rule if given_rule else Rule(rule, direction=options.direction)
        if baseline is not None:
            raise InputError(Option("max_flagged"), _NOT_FOR_A_CAP)
        family, rows = _under_a_cap(y_true, y_score, rule, wanted, options, max_flagged, per)
    sampling = replace(
        make_sampling(options),
        classical=one_of("intervals", intervals, ("default", "classical")) == "classical",
        asked=tuple(filter(None, map(threshold_free_name, shown))),
    )
    accepted = family.accept(rows, rule)
    if sampling.classical:
        _require_plain_rows(accepted, options)
    result = _with_baseline(_evaluation(family, rows, accepted, sampling), family, rows, baseline)
    if rule is None or rows.scale.is_zero_or_one:
        result = _of_predictions(result)
    result = replace(result, show=shown, _given=given_rule)
    for name in set(shown) - {"all"}:
        result[name]  # An unknown name is an error now, and not when the result is printed.
    leaks = [
        *check_training_rows(given_rule, rows),
        *check_leakage(tuning, rows, result.counts),
        *check_tuned_on_checks(tuning, result._origin, result._goal),
    ]
    if leaks and guarantee is not None:
        raise InputError(
            Option("guarantee"), " needs rows that did not shape the rule. ", leaks[0].message
        )
    rule_requirements = saved_requirements(result, tuning)
    findings = (
        *leaks,
        *_check_undefined(result),
        *check_prevalence(tuning, result._goal, result.counts),
        *check_lost_measure(None if wanted else tuning),
        *_check_intervals(result),
        *result.findings,
        *check_saved_requirements(rule_requirements),
        *_check_small_groups(result),
        *_check_undefined_gaps(result),
        *check_origin(result._origin),
    )
    warn_of(findings)
    return with_requirements(
        replace(result, findings=findings, _own_requirements=rule_requirements)
    )


def _under_a_cap(
    y_true: Any,
    y_score: Any,
    rule: BaseRule,
    measure: str | Measure | None,
    options: Options,
    most: int | None,
    per: Any,
) -> tuple[AnyFamily, CheckedData]:
    """As `prepare`, with the rule's flags for scores. Rows with no label use up the cap too."""
    if y_score is None or options.frequency is not None or rule._needs.has_labels:
        raise InputError(Option("max_flagged"), _NOT_FOR_A_CAP)
    by = None if rule._needs.segments is None else options.by
    flags = rule.predict(y_score, data=options.data, by=by, max_flagged=most, per=per)
    # A cap is on rows, so it does not bound their weight.
    are_counted = options.sample_weight is None and options.prevalence is None
    most_flagged = (most or 0) * _batch_count(per, options.data) if are_counted else math.inf
    where = "in all" if per is None else f"for each {per if isinstance(per, str) else 'batch'}"
    limit = f"At most {counted(most or 0, 'row')} are flagged {where}."
    options = replace(options, direction="higher", combine=None, score_pair=None)
    if not isinstance(flags, np.ndarray):
        flags, options = "decision", replace(options, data=flags)
    options = with_intersections(options)
    goal = make_goal(measure, options)
    family = with_groups(Capped(goal, most_flagged, limit), options, tunes=False)
    return read_for(family, Inputs.of(y_true, flags, goal, options, Needs()), tunes=False)


def _batch_count(per: Any, data: Any) -> int:
    if per is None:
        return 1
    table = in_memory(data, [per])
    first = per[0] if Cap.names_columns(per, table) else per
    rows = len(take_times(first, "per", table))
    return len(np.unique(Cap(0, per, table).batches((rows,))))


def _wanted(rule: Any) -> BaseRule | Needs | None:
    """Several bare thresholds tell that a truth with a column for each label is of tags."""
    if isinstance(rule, BaseRule):
        return rule
    return SOME_LABELS if isinstance(rule, Mapping) or np.ndim(rule) else None


def _evaluation(
    family: AnyFamily, data: CheckedData, rule: BaseRule, sampling: Sampling
) -> Evaluation:
    by = {}
    segments = family.segments(data, rule)
    for name, segment_family, part, segment_rule in track(segments, "Evaluating groups"):
        try:
            assessment = segment_family.assess(part, segment_rule, sampling)
        except OneClusterError as error:
            raise InputError(f"Within {quoted(name)}: ", error.message) from None
        by[name] = Evaluation(**vars(assessment), _clusters=_cluster_count(part))
    whole = family.assess(data, rule, sampling)
    return Evaluation(
        **vars(whole),
        by=by,
        _clusters=_cluster_count(data),
        _has_groups=data.has_segments,
        _has_own_keys=any(segment.rule is not rule for segment in segments),
    )


def _cluster_count(data: CheckedData) -> int | None:
    return (
        None if data.clusters is None else int(np.count_nonzero(np.bincount(data.clusters.codes)))
    )


def _with_baseline(
    result: Evaluation, family: AnyFamily, data: CheckedData, today: Any
) -> Evaluation:
    sampling = result._outcomes.sampling
    judged = replace(family, goal=replace(family.goal, measure=result._measures[0]))
    baseline = judged.baseline(data, result.rule, sampling, today)
    is_itself = today is None and baseline and baseline.counts.cells == result.counts.cells
    return replace(
        result,
        baseline=None if is_itself else baseline,
        _breakdown=family.breakdown(data, result.rule, sampling),
        _display=family.display(data, result.rule, sampling),
    )


def _require_plain_rows(rule: BaseRule, options: Options) -> None:
    classical = Option("intervals", "classical")
    if rule._needs.classes or rule._needs.has_labels:
        raise InputError(classical, " is for two classes. Leave it out.")
    for name in ("sample_weight", "groups", "prevalence", "plan"):
        if getattr(options, name) is not None:
            reason = " holds only for independent rows of equal weight, so not with "
            raise InputError(
                classical, reason, Option(name), ". The default intervals allow for that."
            )


def _of_predictions(result: Evaluation) -> Evaluation:
    """Decisions that were already made have no ranking or probabilities to measure."""
    by = {segment: _of_predictions(evaluation) for segment, evaluation in result.by.items()}
    return replace(result, of_scores={}, by=by)


def _check_intervals(result: Evaluation) -> Iterator[Finding]:
    """At most one caveat on the intervals: for all rows, or else the first that a group has."""
    caveats = list(check_intervals(result._outcomes, result._goal, result._measures))
    if result._outcomes.sampling.classical and "roc_auc" in result.of_scores:
        caveats += check_delong(result["roc_auc"].value, result.counts)
    # Among many categories some are always rare, and their own intervals show that.
    for name, group_result in result.by.items() if result._has_groups else ():
        caveats += [
            caveat.about(f"Group {quoted(name)}") for caveat in _check_intervals(group_result)
        ]
    return iter(caveats[:1])


def _check_small_groups(result: Evaluation) -> Iterator[Finding]:
    rates = [rate for gap in result._gaps_shown for rate in gap.rates]
    wholes = {rate._denominator if result._is_plain else "total" for rate in rates}
    small = [
        name
        for name, group in result.by.items()
        if any(
            getattr(group.counts, whole) * group.rows < FEW_TO_JUDGE * group.counts.total
            for whole in wholes
        )
    ]
    if small:
        yield Finding(
            "small_groups",
            f"In {listed(small)}, a rate rests on under {FEW_TO_JUDGE} rows, too few to judge. "
            "They count in the gaps all the same.",
        )


def _check_undefined_gaps(result: Evaluation) -> Iterator[Finding]:
    for constraint in result._goal.gaps:
        if groups := cast(Gap, result[constraint.measure]).undefined:
            rates = " or ".join(rate.words for rate in constraint.gap.rates)
            yield Finding(
                "undefined_measure",
                f"The {rates} of {listed(groups)} is 0/0, so {constraint.words} cannot be met. "
                "Label more rows there, or limit the gap in a rate that every group has, such as "
                "the flag rate.",
                grave=True,
            )


def _groups_with_undefined(result: Evaluation) -> list[Label]:
    parts = [group_result._outcomes for group_result in result.by.values()]
    if not parts:
        return []
    return list(compress(result.by, parts[0].have_undefined(parts, result._measures)))


def _check_undefined(result: Evaluation) -> Iterator[Finding]:
    where = listed(result.undefined) if result.undefined else ""
    if not where and (groups := _groups_with_undefined(result)):
        where = f"group {listed(groups, most=5)}"
    is_main = bool(result._outcomes.undefined(result._measures[0])) and math.isnan(
        result._outcomes.value(result._measures[0], "skip")
    )
    return check_convention(where, result._goal, grave=is_main)


def with_requirements(result: "Evaluation") -> "Evaluation":
    """Each group, and each label's record, gets its own verdict too."""
    constraints = (*result._goal.constraints, *result._goal.gaps)
    group_goal = (
        replace(result._goal, constraints=(), guarantee=None) if result._goal.joint else None
    )
    by = {
        segment: with_requirements(
            replace(group_result, _goal=replace(group_goal or group_result._goal, gaps=()))
        )
        for segment, group_result in result.by.items()
    }
    guarantee = result._goal.guarantee
    checked = [pair for one in constraints for pair in _checked(one, result, guarantee)]
    by_label = defaultdict(list)
    for label, requirement in checked:
        by_label[label].append(requirement)
    labels = tuple(
        record
        | {"verdict": joint_verdict(checks) if (checks := by_label.get(record["label"])) else None}
        for record in result.labels
    )
    return replace(result, requirements=tuple(check for _, check in checked), by=by, labels=labels)


def _checked(
    constraint: Constraint,
    result: "Evaluation",
    guarantee: float | None = None,
    group: Label | None = None,
) -> Iterator[tuple[Label | None, Requirement]]:
    """A constraint on each segment or label that it applies to, or else on all rows together.

    Each requirement comes with its label, if it has one. ``group`` is whose result this is.
    """
    if constraint.measure.is_across_groups:
        if result.by:
            gap = cast(Gap, result[constraint.measure])
            by_group = [group_result._outcomes for group_result in result.by.values()]
            yield None, check_gap(constraint, gap, by_group)
        return
    parts: dict[Label | None, Outcomes] = {None: result._outcomes}
    is_for_each = constraint.is_for_each_key or result._has_groups
    if result.by and is_for_each and not result._goal.joint:
        for name, of_group in result.by.items():
            if name in result.rule.switched_off and of_group._outcomes.undefined(
                constraint.measure
            ):
                continue
            yield from _checked(constraint, of_group, guarantee, group=name)
        return
    if result.labels and constraint.is_for_each_key and not constraint.measure.is_about_answers:
        parts = dict(result._each_label().items())
        if result.rule._needs.has_way_out:
            # A floor is for the classes that are given. The way out takes whatever is left.
            parts = {
                name: outcomes
                for name, outcomes in parts.items()
                if name != result.rule._needs.otherwise
                and not outcomes.undefined(constraint.measure)
            }
        # A key that is switched off has no precision to check, but it does have a recall.
        for name in result.rule.switched_off & parts.keys():
            if parts[name].undefined(constraint.measure):
                del parts[name]
    for label, outcomes in parts.items():
        keys = [quoted(key) for key in (label, group) if key is not None]
        scope = f" for {' in '.join(keys)}" if keys else ""
        yield label, check_requirement(constraint, outcomes, guarantee, scope)


def saved_requirements(result: "Evaluation", tuning: Tuning | None) -> tuple[Requirement, ...]:
    """The constraints that the rule was tuned for, as far as these rows can judge them."""
    if tuning is None:
        return ()
    constraints = parse_constraints(tuning.constraints)
    has_gaps = any(constraint.measure.is_across_groups for constraint in constraints)
    if not (result._has_own_keys or has_gaps):
        result = replace(result, by={})  # It was tuned for all rows together.
    if has_other_prevalence(tuning, result._goal, result.counts):
        constraints = tuple(
            constraint for constraint in constraints if not constraint.measure.depends_on_prevalence
        )
    # A count of rows means something only for a batch the size of the tuning set.
    rates = (constraint for constraint in constraints if not constraint.measure.counts_rows)
    return tuple(
        requirement for constraint in rates for _, requirement in _checked(constraint, result)
    )


def check_saved_requirements(requirements: Iterable[Requirement]) -> Iterator[Finding]:
    for found in [found for found in requirements if not found.met][:MAX_NAMED]:
        message = f"The rule was tuned for {found.words}; here that is {found.estimate}."
        yield Finding("requirement_missed", message)
