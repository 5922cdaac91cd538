"""cutline train"""

from dataclasses import replace
from typing import Annotated

import polars as pl

from cutline.api.save_report import write_report
from cutline.cli.feature_columns import feature_frame, feature_kinds
from cutline.cli.flags import (
    FileFlag,
    Format,
    JsonFlag,
    LabelFlag,
    MeasureFlags,
    ReportFlag,
    SavedFlag,
    ValidateFlag,
    text_flag,
)
from cutline.cli.labelled import select_labelled, side_names
from cutline.cli.printing import in_flag_words, say, show
from cutline.cli.selection import opened
from cutline.display.words import headline
from cutline.errors import InputError
from cutline.measures.catalogue import DEFAULT_MEASURE
from cutline.messages import counted, quoted
from cutline.options import TrainOptions

_EXCLUDE_HELP = "A column to leave out, such as an id. May be repeated."


def train(
    file: FileFlag,
    *,
    label: LabelFlag = None,
    exclude: Annotated[list[str] | None, text_flag("COL", _EXCLUDE_HELP)] = None,
    categorical: Annotated[list[str] | None, text_flag("COL", "Its numbers are names.")] = None,
    measure: MeasureFlags,
    options: TrainOptions,
    validate: ValidateFlag = True,
    output: SavedFlag = None,
    report: ReportFlag = None,
    as_json: JsonFlag = False,
    format: Format,
) -> None:
    """Fit logistic regression to a raw table, and tune its threshold on held-out rows.

    Here --method is smooth by default.
    """
    from cutline.api.train import train

    if report and not validate:
        raise InputError("A model's report shows its validation. Drop --no-validate.")
    exclude = exclude or []
    names = [label, *exclude, *side_names(measure, options)]
    with opened(file, format, names, [output, report]) as table:
        rows = select_labelled(table, label, [], measure, options, unusable=exclude)
        no_features = [rows.options.get(name) for name in ("sample_weight", "groups", "time")]
        kinds = feature_kinds(table, [rows.label, *no_features, *exclude], categorical or ())
        features = feature_frame(table, kinds)
        _point_out_ids(features)
        wanted = rows.measure or DEFAULT_MEASURE
        rows.options["data"] = rows.columns.collected()
        model, check, summary = train(
            rows.label, features, kinds, wanted, validate=validate, **rows.options
        )
    about = (
        f"The model is logistic regression on {counted(len(kinds), 'column')}. "
        "Every figure is from scores of rows that it had not seen."
    )
    summary = replace(summary, headline=headline(model), sentences=[*summary.sentences, about])
    if report and check:
        write_report(check, in_flag_words(summary), report)
    if output:
        model.save(output)
    content = check.to_dict() if check else model.rule.facts()
    show(summary, content | {"columns": list(kinds)}, as_json=as_json)


def _point_out_ids(features: pl.DataFrame) -> None:
    """Row numbers can give away the label, in a file that is sorted by it."""
    for column in features:
        whole = column.dtype.is_numeric() and (column == column.round()).all()
        if whole and column.n_unique() == len(column) > 20:
            say(f"Column {quoted(column.name)} looks like an id. If it is, add it to --exclude.")
