"""cutline train"""

from dataclasses import replace
from typing import Annotated

import numpy as np
import polars as pl
from typer import Option

from cutline.assessment.estimate import make_sampling
from cutline.assessment.validate import RESAMPLES
from cutline.cli import options as o
from cutline.cli.feature_columns import feature_kinds, select_features
from cutline.cli.printing import say, show, write_report
from cutline.cli.question import Question
from cutline.cli.selection import Selection, named_or_guessed
from cutline.display.words import headline, rule_summary
from cutline.errors import InputError, counted, quoted
from cutline.inputs.problem import read_problem


def train(
    file: o.File,
    label: o.Label = None,
    exclude: Annotated[
        list[str] | None,
        Option(metavar="COL", help="A column to leave out, such as an id. May be repeated."),
    ] = None,
    categorical: Annotated[
        list[str] | None, Option(metavar="COL", help="A column whose numbers are only names.")
    ] = None,
    measure: o.Measure = None,
    method: o.Method = "smooth",
    subject_to: o.SubjectTo = None,
    guarantee: o.Guarantee = None,
    prevalence: o.Prevalence = None,
    cost_fp: o.CostFp = None,
    cost_fn: o.CostFn = None,
    positive: o.Positive = None,
    weight: o.Weight = None,
    by: o.By = None,
    validate: o.Validate = True,
    groups: o.Groups = None,
    time: o.Time = None,
    cv: o.Folds = None,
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
    """Fit logistic regression to a raw table, and tune its threshold on held-out rows."""
    question, sampling = Question.of(locals()), make_sampling(confidence_level, RESAMPLES, 0)
    from cutline.estimator import table as fitting

    if report and not validate:
        raise InputError("A model's report shows its validation. Drop --no-validate.")
    with question.columns(*exclude or ()) as columns:
        goal = question.goal(question.wanted_measure(columns))
        label = named_or_guessed(
            columns.table, "label", label, *question.side_columns, *exclude or ()
        )
        reading = replace(question.reading(columns, label), data=columns.frame())
        rows = read_problem(label, np.zeros(reading.data.height), reading, goal)
        kinds = feature_kinds(
            columns.table, [label, weight, groups, time, *(exclude or ())], categorical or ()
        )
        features = select_features(Selection(columns.table), kinds).frame().select(list(kinds))
        features = features if rows.kept is None else features.filter(rows.kept)
        _point_out_ids(features)
        model, check = fitting.train(
            features, kinds, rows, goal, cv, sampling if validate else None
        )
    summary = check.summary() if check else rule_summary(model.rule, goal)
    about = (
        f"The model is logistic regression on {counted(len(kinds), 'column')}. "
        "Every figure is from scores of rows that it had not seen."
    )
    summary = replace(summary, headline=headline(model), sentences=[*summary.sentences, about])
    write_report(report, check, summary)
    if output:
        model.save(output)
    show(
        summary,
        (check.to_dict() if check else model.rule.facts()) | {"columns": list(kinds)},
        as_json=as_json,
    )


def _point_out_ids(features: pl.DataFrame) -> None:
    """Row numbers can give away the label, in a file that is sorted by it."""
    for column in features:
        whole = column.dtype.is_numeric() and (column == column.round()).all()
        if whole and column.n_unique() == len(column) > 20:
            say(
                f"Column {quoted(column.name)} looks like an id. If it is one, add it to --exclude."
            )
