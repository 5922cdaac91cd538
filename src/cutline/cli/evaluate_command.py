"""cutline evaluate"""

from pathlib import Path
from typing import Annotated

import typer

import cutline
from cutline.cli.feature_columns import feature_frame, score_for
from cutline.cli.flags import (
    FileFlag,
    Format,
    JsonFlag,
    LabelFlag,
    MeasureFlags,
    ReportFlag,
    ScoreFlag,
    text_flag,
)
from cutline.cli.labelled import select_labelled, side_names
from cutline.cli.printing import NOT_MET, present, say
from cutline.cli.selection import opened, require_other_file
from cutline.errors import InputError
from cutline.options import CurveOptions, EvaluateOptions
from cutline.rules.needs import Needs

_THRESHOLD_HELP = "Instead of --rule. Give neither for 0/1 predictions."


class _Options(EvaluateOptions, CurveOptions):
    """With ``direction``, whose default in `evaluate` is the rule's."""


def evaluate(
    file: FileFlag,
    *,
    label: LabelFlag = None,
    score: ScoreFlag = None,
    rule: Annotated[Path | None, typer.Option(help="A file saved by tune or train.")] = None,
    threshold: Annotated[float | None, text_flag("T", _THRESHOLD_HELP)] = None,
    band: Annotated[str | None, text_flag("ACTION", "Which of a file's bands to judge.")] = None,
    measure: MeasureFlags,
    options: _Options,
    report: ReportFlag = None,
    as_json: JsonFlag = False,
    format: Format,
) -> None:
    """Judge a fixed rule on labelled rows. Exits with 1 if a --subject-to is not met."""
    if rule is not None and threshold is not None:
        raise InputError("Give --rule or --threshold, not both.")
    if band is not None and rule is None:
        raise InputError("--band picks from a file of bands. Give that with --rule.")
    require_other_file(report, rule)
    saved = None if rule is None else cutline.load(rule)
    given: dict[str, object] = dict(options)
    if saved:
        score = score_for(saved, score)
        saved = saved if band is None else saved.band(band)
        label = label or (saved.tuning.label_column if saved.tuning else None)
        given = saved.reading_options() | given
    needs = saved.needs if saved else Needs()
    with opened(file, format, [label, score, *side_names(measure, given)], [report]) as table:
        named = [] if needs.features else [score]
        rows = select_labelled(table, label, named, measure, given, needs.segments)
        scores = rows.scores[0] if named else feature_frame(table, needs.features or {})
        result = rows.call(cutline.evaluate, scores, saved or threshold, measure=rows.measure)
    present(result, report, as_json=as_json)
    if not result.passed:
        say(f"Not met: {', '.join(r.constraint for r in result.requirements if not r.met)}.")
        raise typer.Exit(NOT_MET)
