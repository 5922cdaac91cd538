"""cutline evaluate"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from cutline.assessment.estimate import make_sampling
from cutline.assessment.evaluate import evaluate_data
from cutline.assessment.outcomes import DRAWS
from cutline.assessment.rules import as_rule, goal_for
from cutline.cli import options as o
from cutline.cli.feature_columns import select_features
from cutline.cli.printing import NOT_MET, say, show, write_report
from cutline.cli.question import Question
from cutline.cli.selection import Selection, require_other_file
from cutline.errors import InputError, one_of
from cutline.rules.bands import Bands
from cutline.rules.loading import load
from cutline.rules.model import TableModel
from cutline.rules.record import Finding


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
    by: o.By = None,
    band: Annotated[
        str | None, Option(metavar="ACTION", help="Which of a file's bands to judge.")
    ] = None,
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
    saved = threshold if rule is None else load(rule)
    given = _chosen_band(saved, band)
    model = given if isinstance(given, TableModel) else None
    given = model.rule if model else given
    if model and score:
        raise InputError("A model makes its own scores, so leave out --score.")
    question, score = _as_tuned(question, given), score or getattr(saved, "score_column", None)
    with question.columns(score) as columns:
        wanted = question.wanted_measure(columns)
        goal = goal_for(
            given, wanted, question.direction, question.convention, subject_to, prevalence
        )
        if model:
            features = select_features(Selection(columns.table), model.scorer.is_category)
            score = model.scores(features.frame())  # type: ignore[assignment]
        (rows,) = question.rows(columns, [score], goal)
        result = evaluate_data(rows, as_rule(given, rows, goal), goal, sampling)
    if model and model.trained_on == (rows.origin.rows, rows.scale.low, rows.scale.high):
        message = "These are the rows that the model was trained on, so the values are optimistic."
        seen = Finding("tuned_on_these_rows", message, grave=True)
        result = replace(result, findings=(seen, *result.findings))
    write_report(report, result, summary := result.summary())
    show(summary, result.to_dict(), as_json=as_json)
    if not result.passed:
        say(f"Not met: {', '.join(r.constraint for r in result.requirements if not r.met)}.")
        raise Exit(NOT_MET)


def _chosen_band(given: Any, band: str | None) -> Any:
    if isinstance(given, Bands):
        return given[one_of("band", band or "", list(given.threshold))]
    if band is not None:
        raise InputError("--band picks from a file of bands, and --rule is not one.")
    return given


def _as_tuned(question: Question, rule: Any) -> Question:
    """Whatever the user left out is taken from how the rule was tuned."""
    tuning, long = getattr(rule, "tuning", None), getattr(rule, "long", None) or (None, None)
    saved: dict[str, Any] = {
        "label": tuning and tuning.label_column,
        "positive": tuning and tuning.pos_label,
        "by": getattr(rule, "column", None),
        "judged_rule": rule,
        "row_id": long[0],
        "label_name": long[1],
    }
    return replace(question, **{k: v for k, v in saved.items() if getattr(question, k) is None})
