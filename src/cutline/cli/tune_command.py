"""cutline tune"""

from typing import Any

from cutline.assessment.estimate import make_sampling
from cutline.assessment.evaluate import evaluate_data
from cutline.assessment.validate import RESAMPLES, validate_data
from cutline.cli import options as o
from cutline.cli.printing import show, write_report
from cutline.cli.question import Question
from cutline.display.words import rule_summary
from cutline.errors import InputError
from cutline.measures.counts import Counts
from cutline.rules.threshold import Rule
from cutline.search.choice import counts_at
from cutline.tally.sources import source_of
from cutline.tuning.tune import tune_data


def tune(
    file: o.File,
    label: o.Label = None,
    score: o.Score = None,
    measure: o.Measure = None,
    method: o.Method = "exact",
    subject_to: o.SubjectTo = None,
    guarantee: o.Guarantee = None,
    prevalence: o.Prevalence = None,
    cost_fp: o.CostFp = None,
    cost_fn: o.CostFn = None,
    positive: o.Positive = None,
    direction: o.Direction = None,
    weight: o.Weight = None,
    by: o.By = None,
    validate: o.Validate = True,
    groups: o.Groups = None,
    time: o.Time = None,
    cv: o.Folds = None,
    per_label: o.PerLabel = None,
    per_row: o.PerRow = False,
    min_labels: o.MinLabels = None,
    max_labels: o.MaxLabels = None,
    row_id: o.RowId = None,
    label_name: o.LabelName = None,
    confidence_level: o.ConfidenceLevel = 0.95,
    zero_division: o.ZeroDivision = "0",
    drop_missing: o.DropMissing = False,
    ignore_label: o.IgnoreLabel = None,
    output: o.Saved = None,
    report: o.Report = None,
    as_json: o.Json = False,
    separator: o.Separator = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    sheet: o.Sheet = None,
) -> None:
    """Find the best threshold for a file of labels and scores."""
    question, sampling = Question.of(locals()), make_sampling(confidence_level, RESAMPLES, 0)
    if not validate and (groups or time or cv):
        raise InputError("--groups, --time and --cv shape the validation. Drop --no-validate.")
    with question.columns(score) as columns:
        goal = question.goal(question.wanted_measure(columns))
        (rows,) = question.rows(columns, [score], goal)
        check = validate_data(rows, goal, cv, sampling) if validate else None
        rule = check.rule if check else tune_data(rows, goal)
        beside = {} if as_json and not report else _at_a_half(rows, rule)
        summary = check.summary(beside) if check else rule_summary(rule, goal, beside)
        if report:
            write_report(report, check or evaluate_data(rows, rule, goal, sampling), summary)
    if output:
        rule.save(output)
    show(summary, check.to_dict() if check else rule.facts(), as_json=as_json)


def _at_a_half(rows: Any, rule: Any) -> dict[str, Counts]:
    """The cut that probabilities get when nobody tunes."""
    if not (isinstance(rule, Rule) and rows.scale.is_probability):
        return {}
    return {"at 0.5": counts_at(source_of(rows), 0.5, rule.direction)}
