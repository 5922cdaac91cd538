"""`evaluate`: a fixed rule on labelled rows."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

from cutline.api.gating import check_saved_constraints, with_requirements
from cutline.api.result import Result
from cutline.display import words
from cutline.display.blocks import Grid, Summary
from cutline.errors import InputError, OneClusterError
from cutline.findings import on_judging, on_plans
from cutline.findings.gate import Requirement, Verdict, joint_verdict
from cutline.inputs.predictions import as_scores
from cutline.measures import Direction
from cutline.measures.catalogue import CATALOGUE, DEFAULT_MEASURE
from cutline.measures.counts import Counts
from cutline.measures.lookup import by_name, find_measure, threshold_free_name
from cutline.measures.measure import ZERO_DIVISIONS, Measure, ZeroDivision
from cutline.messages import Option, counted, format_value, listed, quoted
from cutline.options import EvaluateOptions, make_goal, takes_options, with_defaults
from cutline.progress import track
from cutline.rules import BaseRule, Finding, warn_of
from cutline.tasks.door import as_tuned, read_task
from cutline.tasks.task import AnyTask, Assessment
from cutline.uncertainty.estimate import Estimate, Sampling, make_sampling

# By whether a requirement counts as met, and by its verdict.
OUTCOMES = {
    (True, "met"): "is met",
    (True, "unsure"): "holds on these rows, but they are too few to be sure",
    (False, "unsure"): "is NOT shown to hold",
}


@takes_options
def evaluate(
    y_true: Any,
    y_score: Any,
    rule: Any = None,
    *,
    measure: str | Measure | None = None,
    direction: Direction | None = None,
    **options: Unpack[EvaluateOptions],
) -> "Evaluation":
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
    subject_to : str or list of str, optional
        Requirements to check: see ``result.verdict`` and ``result.passed``.
    guarantee : float, optional
        Judge them by exact tests, and pass only if the verdict is "met". A rule that misses one
        on new rows then passes with a chance of at most ``1 - guarantee``.
    by : array-like or str, optional
        A group for each row. ``result.by`` then has a result for each group.
    joint : bool
        With ``by``, the requirements are for all rows together. A joint rule says so itself.
    combine, order
        As in `tune`, for bare thresholds.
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
        If the data or an option cannot be used, or the rule is for another kind of task.

    Examples
    --------
    >>> result = cutline.evaluate([1, 1, 1, 0, 0], [0.9, 0.8, 0.3, 0.2, 0.1], 0.5)
    >>> result.counts
    Counts(tp=2, fp=0, fn=1, tn=2)
    >>> result["precision"].value, result["precision"].low < 0.5
    (1.0, True)
    """
    settings = with_defaults(options, {"direction": direction} if direction else {})
    given = rule if isinstance(rule, BaseRule) else None
    if given:
        if direction not in (None, given.direction):
            fault = f"The rule flags {given.direction} scores, so leave out "
            raise InputError(fault, Option("direction"))
        if given.needs.features:
            table = settings["data"] if y_score is None else y_score
            settings["data"] = table if settings["data"] is None else settings["data"]
            y_score = given.scores(table)
        rule = given.on_scores()
        settings = as_tuned(rule, y_score, settings)
    if rule is None and settings["plan"] is None:
        y_score = as_scores(y_true, y_score, settings["data"])
    tuning = given.tuning if given else None
    wanted = given.saved_measure() if given and measure is None else measure
    goal = make_goal(DEFAULT_MEASURE if wanted is None else wanted, settings)
    task = read_task(y_true, y_score, goal, settings, rule.needs if given else None)
    result = _evaluation(task, task.accept(rule), make_sampling(settings))
    if rule is None or task.data.scale.is_zero_or_one:
        result = _of_predictions(result)
    findings = (
        *on_judging.check_training_rows(given, task.data),
        *on_judging.check_leakage(tuning, task.data, result.counts),
        *on_plans.check_tuned_on_checks(tuning, result.origin, result.goal),
        *_check_undefined(result),
        *on_judging.check_prevalence(tuning, result.goal, result.counts),
        *on_judging.check_lost_measure(None if wanted else tuning),
        *on_judging.check_clusters(result.origin, result.outcomes.unit_count),
        *_check_intervals(result),
        *result.findings,
        *check_saved_constraints(result, tuning),
        *on_judging.check_origin(result.origin),
    )
    warn_of(findings)
    return with_requirements(replace(result, findings=findings))


def _evaluation(task: AnyTask, rule: BaseRule, sampling: Sampling) -> "Evaluation":
    by = {}
    for segment, part, own_rule in track(task.segments(rule), "Evaluating groups"):
        try:
            by[segment] = _evaluation(part, own_rule, sampling)
        except OneClusterError as error:
            raise InputError(f"Within {quoted(segment)}: ", error.message) from None
    return Evaluation(**vars(task.assess(rule, sampling)), by=by)


def _of_predictions(result: "Evaluation") -> "Evaluation":
    """Decisions that were already made have no ranking or probabilities to measure."""
    by = {segment: _of_predictions(own) for segment, own in result.by.items()}
    return replace(result, of_scores={}, by=by)


def _check_intervals(result: "Evaluation") -> Iterator[Finding]:
    """Of all rows together, or else of the first group that has a doubt."""
    doubts = list(on_judging.check_intervals(result.outcomes, result.goal, result.measures))
    for name, own in result.by.items():
        doubts += [doubt.about(f"Group {quoted(name)}") for doubt in _check_intervals(own)]
    return iter(doubts[:1])


def _check_undefined(result: "Evaluation") -> Iterator[Finding]:
    where = listed(result.undefined) if result.undefined else ""
    is_main = math.isnan(result.outcomes.value(result.measures[0], "skip"))
    return on_judging.check_convention(where, result.goal, grave=is_main)


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Assessment, Result):
    """A fixed rule on labelled rows. ``result["f1"]`` is any measure, as an `Estimate`.

    Attributes
    ----------
    rule : BaseRule
        The rule that was judged.
    findings : tuple of Finding
        What the user should know.
    requirements : tuple of Requirement
        Each constraint of ``subject_to``.
    by : dict of Evaluation
        With ``by``, a result for each group.
    labels : tuple of dict
        For many labels or classes, a record for each: every platypus first, then the worst.
    added : tuple of Contribution
        For a `CombinedRule`, what each score adds on these rows.
    actions : dict of Action
        For `Bands`, each action's share and purity. Precision and false alarms are then those of
        the first action, and recall and NPV count only the last as cleared.

    Examples
    --------
    >>> result = cutline.evaluate([0, 1, 0, 1], [0.1, 0.4, 0.3, 0.9], 0.5)
    >>> result["recall"].value, result["roc_auc"].value
    (0.5, 1.0)
    """

    requirements: tuple[Requirement, ...] = ()
    by: Mapping[Any, "Evaluation"] = field(default_factory=dict)

    @property
    def counts(self) -> Counts:
        """The confusion matrix; for many labels or classes, summed over them."""
        return self.outcomes.total.plain()

    @property
    def rows(self) -> int:
        """How many rows were judged."""
        return self.origin.rows

    @property
    def verdict(self) -> Verdict | None:
        """What these rows show of the requirements on new ones: "met", "missed" or "unsure".

        Each group of ``by`` has its own, and so has each record of ``labels``. It is None if there
        is no requirement.
        """
        return joint_verdict(self.requirements) if self.goal.constraints else None

    @property
    def passed(self) -> bool:
        """Whether every requirement is met on these rows; with a guarantee, by its verdict."""
        if self.goal.guarantee is not None:
            return self.verdict == "met"
        return all(requirement.met for requirement in self.requirements)

    @property
    def zero_division(self) -> ZeroDivision:
        """The convention for 0/0."""
        return self.goal.zero_division

    @property
    def undefined(self) -> dict[str, int]:
        """For each measure, how many values that convention touched."""
        touched = {measure.name: self.outcomes.undefined(measure) for measure in self.measures}
        return {name: count for name, count in touched.items() if count}

    @property
    def conventions(self) -> dict[ZeroDivision, float]:
        """Macro F1 under each convention for 0/0; empty if they agree."""
        macro = find_measure("f1_macro")
        if not (self.labels and self.outcomes.undefined(macro)):
            return {}
        return {each: self.outcomes.value(macro, each) for each in ZERO_DIVISIONS}

    def __getitem__(self, measure: str | Measure) -> Estimate:
        is_other_name = isinstance(measure, str) and measure not in by_name(*self.measures)
        if not (is_other_name and (name := threshold_free_name(str(measure)))):
            return self.outcomes.estimate(find_measure(measure, self.measures), self.zero_division)
        if name not in self.of_scores:
            raise InputError(
                f"There is no {measure} here. It needs one score a row, not predictions. For the "
                "Brier score and log loss, those must be probabilities of the positive class."
            )
        return self.of_scores[name]

    def __iter__(self) -> Iterator[str]:
        return iter(by_name(*self.measures) | dict.fromkeys(self.of_scores))

    def _content(self) -> dict[str, object]:
        return {
            "threshold": self.rule.threshold,
            "rows": self.rows,
            "dropped": self.origin.dropped,
            "labelled": self.origin.labelled,
            "counts": self.counts,
            "measures": {name: self[name] for name in self},
            "confidence_level": self.outcomes.sampling.confidence_level,
            "prevalence": self.goal.prevalence,
            "zero_division": self.zero_division,
            "undefined": self.undefined,
            "conventions": self.conventions,
            "labels": self.labels,
            "added": self.added,
            "actions": dict(self.actions),
            "by": dict(self.by),
            "requirements": self.requirements,
            "passed": self.passed,
            "verdict": self.verdict,
            "findings": self.findings,
        }

    def _records(self) -> list[dict[str, object]]:
        return [{"measure": name} | vars(self[name]) for name in self]

    def summary(self) -> Summary:
        """The result in words and tables."""
        estimates = {name: self[name] for name in self}
        rows = [[name, format_value(found.value), found.span] for name, found in estimates.items()]
        header = ["", "value", self.outcomes.sampling.interval_name]
        grids = [*words.confusion_of(self.rule, self.counts, ""), Grid("Measures", header, rows)]
        if self.actions:
            grids.insert(0, words.actions(self.actions))
        if self.added:
            grids.append(words.contributions(self.added))
        if self.by:
            grids.append(self._groups_grid())
        if self.labels:
            grids.append(words.worst_labels(self.labels))
        title = words.headline(self.rule, self.origin.score_column)
        return Summary(title, list(self._sentences()), grids, self.findings)

    def _sentences(self) -> Iterator[str]:
        main = self[self.measures[0]]
        value = f"{self.measures[0].name} is {format_value(main.value)}"
        interval = f"{self.outcomes.sampling.interval_name} {main.span}"
        basis = (
            f", going by {counted(self.origin.labelled, 'label')}" if self.origin.labelled else ""
        )
        yield f"On {counted(self.rows, 'row')}{basis}, {value} ({interval})."
        yield from words.in_plain_words(self.rule, self.counts.at_prevalence(self.goal.prevalence))
        yield from words.tags_a_row(self.rule, self.counts, len(self.names))
        yield from words.population(self.goal.prevalence)
        for each in sorted(self.requirements, key=lambda each: each.met)[: words.MOST_ROWS]:
            outcome = OUTCOMES.get((each.met, each.verdict), "is NOT met")
            yield f"{each.constraint} {outcome}: it is {each.estimate}."
        if self.verdict:
            yield f"The verdict is: {self.verdict}."
        yield words.convention(self.zero_division, sum(self.undefined.values()))
        if values := [f"{format_value(v)} as {name}" for name, v in self.conventions.items()]:
            yield f"f1_macro depends on that: it is {', '.join(values)}."

    def _groups_grid(self) -> Grid:
        checked = [constraint.measure for constraint in self.goal.constraints]
        shown = by_name(self.measures[0], *checked, CATALOGUE["precision"], CATALOGUE["recall"])
        rows = [
            [str(group), f"{own.rows:,}", *(str(own[measure]) for measure in shown.values())]
            for group, own in self.by.items()
        ]
        if not checked or self.goal.joint:
            return Grid("By group", ["", "rows", *shown], rows)
        rows = [[*row, str(own.verdict)] for row, own in zip(rows, self.by.values(), strict=True)]
        return Grid("By group", ["", "rows", *shown, "verdict"], rows)
