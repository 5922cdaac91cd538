"""cutline evaluate"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from cutline.assessment.estimate import make_sampling
from cutline.assessment.evaluate import evaluate_data
from cutline.assessment.outcomes import DRAWS
from cutline.assessment.rules import as_rule, goal_for
from cutline.cli import options as o
from cutline.cli.question import Question
from cutline.cli.reading import require_other_file
from cutline.cli.speaking import NOT_MET, say, show, write_report
from cutline.errors import InputError
from cutline.rules.loading import load


def evaluate(
    file: o.File,
    label: o.Label = None,
    score: o.Score = None,
    rule: Annotated[Path | None, Option(help="A file saved by tune or train.")] = None,
    threshold: Annotated[
        float | None,
        Option(metavar="T", help="Instead of --rule. Give neither for 0/1 predictions."),
    ] = None,
    measure: o.Measure = None,
    subject_to: o.SubjectTo = None,
    prevalence: o.Prevalence = None,
    cost_fp: o.CostFp = None,
    cost_fn: o.CostFn = None,
    positive: o.Positive = None,
    direction: o.Direction = None,
    weight: o.Weight = None,
    groups: o.Groups = None,
    row_id: o.RowId = None,
    label_name: o.LabelName = None,
    confidence_level: o.ConfidenceLevel = 0.95,
    zero_division: o.ZeroDivision = "0",
    drop_missing: o.DropMissing = False,
    ignore_label: o.IgnoreLabel = None,
    report: o.Report = None,
    as_json: o.Json = False,
    separator: o.Separator = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    sheet: o.Sheet = None,
) -> None:
    """Judge a fixed rule on labelled rows. Exits with 1 if a --subject-to is not met."""
    question, sampling = Question.of(locals()), make_sampling(confidence_level, DRAWS, 0)
    if rule is not None and threshold is not None:
        raise InputError("Give --rule or --threshold, not both.")
    require_other_file(report, rule)
    given = threshold if rule is None else load(rule)
    if tuning := getattr(given, "tuning", None):
        score = score or tuning.score_column
        positive = tuning.pos_label if positive is None else positive
        question = replace(question, label=label or tuning.label_column, positive=positive)
    if long := getattr(given, "long", None):
        question = replace(question, row_id=row_id or long[0], label_name=label_name or long[1])
    with question.columns(score) as columns:
        wanted = question.wanted_measure(columns)
        goal = goal_for(
            given, wanted, question.direction, question.convention, subject_to, prevalence
        )
        (rows,) = question.rows(columns, [score], goal)
        result = evaluate_data(rows, as_rule(given, rows, goal), goal, sampling)
    write_report(report, result, summary := result.summary())
    show(summary, result.to_dict(), as_json=as_json)
    if not result.passed:
        say(f"Not met: {', '.join(r.constraint for r in result.requirements if not r.met)}.")
        raise Exit(NOT_MET)
