"""cutline tune"""

import warnings
from dataclasses import replace

import cutline
from cutline.api.evaluate import Evaluation
from cutline.api.save_report import write_report
from cutline.api.tune import tune_and_summarise
from cutline.cli.flags import (
    FileFlag,
    Format,
    JsonFlag,
    LabelFlag,
    MeasureFlags,
    ReportFlag,
    SavedFlag,
    ScoreFlag,
    ValidateFlag,
)
from cutline.cli.labelled import Labelled, select_labelled, side_names
from cutline.cli.printing import in_flag_words, show
from cutline.cli.selection import opened
from cutline.errors import CutlineWarning, InputError
from cutline.measures.catalogue import DEFAULT_MEASURE
from cutline.options import EvaluateOptions, ValidateOptions
from cutline.rules.base import BaseRule


def tune(
    file: FileFlag,
    *,
    label: LabelFlag = None,
    score: ScoreFlag = None,
    measure: MeasureFlags,
    options: ValidateOptions,
    validate: ValidateFlag = True,
    output: SavedFlag = None,
    report: ReportFlag = None,
    as_json: JsonFlag = False,
    format: Format,
) -> None:
    """Find the best threshold for a file of labels and scores."""
    if not validate and options.keys() & {"groups", "time", "cv"}:
        raise InputError("--groups, --time and --cv shape the validation. Drop --no-validate.")
    names = [label, score, *side_names(measure, options)]
    with opened(file, format, names, [output, report]) as table:
        rows = select_labelled(table, label, [score], measure, options)
        arguments = *rows.scores, rows.measure or DEFAULT_MEASURE
        if validate:
            check = rows.call(cutline.validate, *arguments)
            rule = check.rule
            summary = check.summary()
        else:
            rule, summary = rows.call(tune_and_summarise, *arguments)
        if report:
            write_report(
                check if validate else _in_sample(rows, rule), in_flag_words(summary), report
            )
    if output:
        rule.save(output)
    show(summary, check.to_dict() if validate else rule.facts(), as_json=as_json)


def _in_sample(rows: Labelled, rule: BaseRule) -> Evaluation:
    """The rule on its own rows, for a report's pictures."""
    options = {n: v for n, v in rows.options.items() if n in EvaluateOptions.__annotations__}
    # The summary says that it is in sample, and tuning gave the other warnings.
    with warnings.catch_warnings(action="ignore", category=CutlineWarning):
        return replace(rows, options=options).call(
            cutline.evaluate, *rows.scores, rule, measure=rows.measure
        )
