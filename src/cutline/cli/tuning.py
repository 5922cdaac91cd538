"""The commands that make a rule: tune, triage, budget and train."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import polars as pl

import cutline
from cutline.api.budget import Spending
from cutline.api.tune import at_their_ends, tune_and_summarise
from cutline.cli.events import wants_events, without_labels
from cutline.cli.flags import (
    HOLD_OUT_OPTIONS,
    BaselineFlag,
    EventsFlag,
    FileFlags,
    Given,
    JsonFlag,
    LabelledFlags,
    ObjectFlags,
    OptionFlags,
    ReportFlag,
    SavedFlag,
    ScoresFlag,
    SeriesFlag,
    TruthFlags,
    ValidateFlag,
    options_of,
    text_flag,
)
from cutline.cli.labelled import (
    Arguments,
    column_options,
    one_or_several,
    read_arguments,
    read_labelled,
    select_side_columns,
    todays_rule,
    with_python_values,
)
from cutline.cli.printing import say, show, write_extras, write_page
from cutline.cli.selection import Selection, feature_frame, feature_kinds, named_or_guessed, opened
from cutline.errors import CutlineWarning, InputError
from cutline.measures.catalogue import DEFAULT_MEASURE, REVIEW_RATE
from cutline.messages import counted, quoted
from cutline.options import Options
from cutline.report.summary import Summary
from cutline.report.words import headline
from cutline.rules import BaseRule, Rule
from cutline.rules.alarms import AlarmRule

_FLAG_HELP = 'What the flagged rows must meet: "precision>=0.95". May be repeated.'
_TRIAGE_OPTIONS = OptionFlags([*options_of(cutline.triage).names, *HOLD_OUT_OPTIONS])
_CLEAR_HELP = 'What the cleared rows must meet: "npv>=0.99". May be repeated.'

_LIMIT_HELP = '"flag_rate<=1%", "flagged<=200", or if all the rows are good, "fpr<=1%".'

_TRAIN_OPTIONS = (
    *("method", "subject_to", "guarantee", "prevalence", "zero_division", "by"),
    *("sample_weight", "pos_label", "drop_missing", "ignore_labels", *HOLD_OUT_OPTIONS),
)
_EXCLUDE_HELP = "A column to leave out, such as an id. May be repeated."


def tune(
    flags: LabelledFlags,
    *,
    score: ScoresFlag = None,
    objects: ObjectFlags,
    options: Annotated[Given, options_of(cutline.validate)],
    baseline: BaselineFlag = None,
    validate: ValidateFlag = True,
    output: SavedFlag = None,
) -> None:
    """Find the best threshold for a file of labels and scores."""
    if not (validate or wants_events(objects)) and options.keys() & {"time", "cv"}:
        raise InputError("--time and --cv shape the validation. Drop --no-validate.")
    with read_arguments(flags, objects, [one_or_several(score)], options) as rows:
        rule, summary, content = (_validated if validate else _in_sample)(
            rows, flags, todays_rule(baseline)
        )
    if output:
        rule._with_paths(rows.nested).save(output)
    show(summary, content, as_json=flags.as_json)


def _validated(
    rows: Arguments, flags: LabelledFlags, baseline: object
) -> tuple[BaseRule, Summary, dict[str, Any]]:
    check = rows.call(cutline.validate, *rows.scores, rows.measure, baseline=baseline)
    summary = check.summary()
    write_extras(replace(check, rule=check.rule._with_paths(rows.nested)), summary, flags)
    return check.rule, summary, check.to_dict()


def _in_sample(
    rows: Arguments, flags: LabelledFlags, baseline: object
) -> tuple[BaseRule, Summary, dict[str, Any]]:
    rule, summary = rows.call(tune_and_summarise, *rows.scores, rows.measure, baseline)
    if flags.report or flags.table:
        taken = options_of(cutline.evaluate, without=["direction"]).names
        options = {name: value for name, value in rows.options.items() if name in taken}
        evaluate = partial(replace(rows, options=options).call, cutline.evaluate, *rows.scores)
        # The summary says that it is in sample, and tuning gave the other warnings.
        with warnings.catch_warnings(action="ignore", category=CutlineWarning):
            write_extras(evaluate(rule, measure=rows.measure), summary, flags)
    return rule, summary, rule.facts()


def triage(
    flags: TruthFlags,
    *,
    score: Annotated[str | None, text_flag("COL", "The scores.")] = None,
    flag: Annotated[list[str], text_flag("TEXT", _FLAG_HELP)],
    clear: Annotated[list[str], text_flag("TEXT", _CLEAR_HELP)],
    options: Annotated[Given, _TRIAGE_OPTIONS],
    validate: ValidateFlag = True,
    output: SavedFlag = None,
) -> None:
    """Flag, review or clear each row, with as few in review as the requirements allow."""
    tune(
        LabelledFlags(**vars(flags), measure=REVIEW_RATE.name),
        score=[score] if score else None,
        objects=ObjectFlags(),
        options={"subject_to": at_their_ends(flag, clear), **options},
        validate=validate,
        output=output,
    )


def budget(
    flags: FileFlags,
    *,
    subject_to: Annotated[list[str], text_flag("TEXT", _LIMIT_HELP)],
    score: Annotated[str | None, text_flag("COL", "The scores.")] = None,
    options: Annotated[Given, OptionFlags([*options_of(cutline.budget).names, "time"])],
    events: EventsFlag = False,
    series: SeriesFlag = None,
    output: SavedFlag = None,
    report: ReportFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Find the threshold that keeps to a budget of flags. It needs no labels."""
    rule: Rule | AlarmRule
    if wants_events(objects := ObjectFlags(events=events, series=series)):
        (quiet_rows,), given = without_labels(flags, objects, [score], with_python_values(options))
        rule = cutline.budget(quiet_rows, subject_to, **given)
    elif "time" in options:
        raise InputError("--time is for a budget of false alarms. Add --events.")
    else:
        taken = column_options(options)
        with opened(flags.file, flags, [score, *taken]) as table:
            columns = Selection(table)
            score = columns.numbers(named_or_guessed(table, "score", score, *taken))
            given = with_python_values(options) | select_side_columns(columns, options, None)
            rule = cutline.budget(score, subject_to, data=columns.held_or_lazy(), **given)
        rule = rule._with_paths(table.nested)
    if output:
        rule.save(output)
    spent = Spending(rule)
    if report:
        write_page(spent, spent.summary(), report, flags.file)
    show(spent.summary(), rule.facts(), as_json=as_json)


def train(
    flags: LabelledFlags,
    *,
    exclude: Annotated[list[str] | None, text_flag("COL", _EXCLUDE_HELP)] = None,
    categorical: Annotated[list[str] | None, text_flag("COL", "Its numbers are names.")] = None,
    options: Annotated[Given, OptionFlags(_TRAIN_OPTIONS)],
    validate: ValidateFlag = True,
    output: SavedFlag = None,
) -> None:
    """Fit logistic regression to a raw table, and tune its threshold on held-out rows."""
    from cutline.estimator.training import train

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
        wanted = rows.measure or DEFAULT_MEASURE
        given = Options(**rows.options, data=rows.columns.collected())
        model, check, summary = train(rows.label, features, kinds, wanted, validate, given)
    about = (
        f"The model is logistic regression on {counted(len(kinds), 'column')}. "
        "Every figure is from scores of rows that it had not seen."
    )
    summary = replace(summary, headline=headline(model), notes=[*summary.notes, about])
    if check:
        write_extras(replace(check, _model=model), summary, flags)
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
