"""cutline train"""

from dataclasses import replace
from typing import Annotated

import polars as pl

from cutline.cli.feature_columns import feature_frame, feature_kinds
from cutline.cli.flags import LabelledFlags, SavedFlag, ValidateFlag, text_flag
from cutline.cli.labelled import read_labelled
from cutline.cli.presenting import write_extras
from cutline.cli.printing import say, show
from cutline.display.words import headline
from cutline.errors import InputError
from cutline.messages import counted, quoted
from cutline.options import TrainOptions

_EXCLUDE_HELP = "A column to leave out, such as an id. May be repeated."


def train(
    flags: LabelledFlags,
    *,
    exclude: Annotated[list[str] | None, text_flag("COL", _EXCLUDE_HELP)] = None,
    categorical: Annotated[list[str] | None, text_flag("COL", "Its numbers are names.")] = None,
    options: TrainOptions,
    validate: ValidateFlag = True,
    output: SavedFlag = None,
) -> None:
    """Fit logistic regression to a raw table, and tune its threshold on held-out rows.

    Here --method is smooth by default.
    """
    from cutline.api.train import train

    if (flags.report or flags.table) and not validate:
        raise InputError("A model's report shows its validation. Drop --no-validate.")
    exclude = exclude or []
    with read_labelled(flags, [], options, unusable=exclude) as rows:
        table = rows.columns.table
        if rows.label not in rows.columns.parsed:
            raise InputError("train takes one class a row. Name such a column with --label.")
        no_features = [rows.options.get(name) for name in ("sample_weight", "groups", "time")]
        kinds = feature_kinds(table, [rows.label, *no_features, *exclude], categorical or ())
        features = feature_frame(table, kinds)
        _point_out_ids(features)
        wanted = rows.goal_measure
        rows.options["data"] = rows.columns.collected()
        model, check, summary = train(rows.label, features, kinds, wanted, validate, **rows.options)
    about = (
        f"The model is logistic regression on {counted(len(kinds), 'column')}. "
        "Every figure is from scores of rows that it had not seen."
    )
    summary = replace(summary, headline=headline(model), notes=[*summary.notes, about])
    if check:
        write_extras(check, summary, flags)
    if output:
        model.save(output)
    content = check.to_dict() if check else model.rule.facts()
    show(summary, content | {"columns": list(kinds)}, as_json=flags.as_json)


def _point_out_ids(features: pl.DataFrame) -> None:
    """Row numbers can give away the label, in a file that is sorted by it."""
    for column in features:
        whole = column.dtype.is_numeric() and (column == column.round()).all()
        if whole and column.n_unique() == len(column) > 20:
            say(f"Column {quoted(column.name)} looks like an id. If it is, add it to --exclude.")
