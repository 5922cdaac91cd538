"""cutline compare"""

from typing import Annotated

from typer import Option

from cutline.assessment.compare import compare_data
from cutline.assessment.estimate import make_sampling
from cutline.assessment.validate import RESAMPLES
from cutline.cli import options as o
from cutline.cli.printing import show, write_report
from cutline.cli.question import Question
from cutline.errors import InputError, quoted


def compare(
    file: o.File,
    score: Annotated[list[str], Option(metavar="COL", help="A system's scores. Give two or more.")],
    label: o.Label = None,
    threshold: Annotated[
        list[str] | None,
        Option(metavar="T", help="Each system's own threshold: in the order of --score, or COL=T."),
    ] = None,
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
    report: o.Report = None,
    as_json: o.Json = False,
    separator: o.Separator = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    sheet: o.Sheet = None,
) -> None:
    """Compare systems on the same rows, each tuned alike."""
    question, sampling = Question.of(locals()), make_sampling(confidence_level, RESAMPLES, 0)
    if len(set(score)) < max(len(score), 2):
        raise InputError("Give two or more different systems: --score A --score B.")
    thresholds = _thresholds(score, threshold) if threshold else None
    with question.columns(*score) as columns:
        goal = question.goal(question.wanted_measure(columns))
        rows = dict(zip(score, question.rows(columns, [*score], goal), strict=True))
        result = compare_data(rows, thresholds, goal, cv, sampling)
    write_report(report, result, summary := result.summary())
    show(summary, result.to_dict(), as_json=as_json)


def _thresholds(systems: list[str], texts: list[str]) -> dict[str, float]:
    thresholds = {}
    for system, text in zip(systems, texts, strict=False):
        name, _, number = text.rpartition("=")
        try:
            thresholds[name or system] = float(number)
        except ValueError:
            raise InputError(f"--threshold takes a number; got {quoted(text)}.") from None
    if len(texts) != len(systems) or set(thresholds) != set(systems):
        raise InputError("Give one --threshold for each --score, or none.")
    return thresholds
