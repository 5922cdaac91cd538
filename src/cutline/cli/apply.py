"""cutline apply"""

import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeAlias, cast

import numpy as np
import polars as pl
import typer

from cutline.api.load import load_rule
from cutline.arrays import Array
from cutline.atomic import commit
from cutline.cli.files.cells import numbers
from cutline.cli.files.header import folded
from cutline.cli.files.writing import write_table
from cutline.cli.flags import (
    CapFlag,
    FileFlag,
    Format,
    Given,
    OptionFlags,
    PerFlag,
    RuleFlag,
    ScoreFlag,
    SeriesFlag,
    output_flag,
    text_flag,
)
from cutline.cli.printing import say
from cutline.cli.selection import Selection, named_or_guessed, opened, score_for, select_features
from cutline.data.columns import resolved
from cutline.data.names import match_names
from cutline.errors import InputError, ScaleWarning, WrongScaleWarning
from cutline.messages import Row, counted, listed, quoted
from cutline.rules import BaseRule
from cutline.rules.alarms import AlarmRule
from cutline.rules.needs import Needs

_OUTPUT_HELP = "Where to write; standard output by default."
_MISSING_HELP = "Leave the decision empty where the score is missing."

_SCALE_HELP = "Decide even if the scores seem to be on another scale than in tuning."

Predict: TypeAlias = Callable[[pl.DataFrame], Array | pl.Series]


def apply(
    rule_file: RuleFlag,
    file: FileFlag,
    *,
    output: Annotated[
        Path | None, output_flag(_OUTPUT_HELP, "--output", "-o", may_be_folder=True)
    ] = None,
    score: ScoreFlag = None,
    options: Annotated[Given, OptionFlags(["by", "time"])],
    series: SeriesFlag = None,
    max_flagged: CapFlag = None,
    per: PerFlag = None,
    column: Annotated[str, text_flag("NAME", "What to call the new column.")] = "decision",
    allow_missing: Annotated[bool, typer.Option("--allow-missing", help=_MISSING_HELP)] = False,
    any_scale: Annotated[bool, typer.Option("--any-scale", help=_SCALE_HELP)] = False,
    format: Format,
) -> None:
    """Add a rule's decision to every row of a file, and change nothing else."""
    rule = load_rule(rule_file)
    is_special = rule._record.category_ids or rule._record.file_format or rule._needs.has_images
    if (is_special or Path(file).is_dir()) and not score:
        from cutline.cli.vision import own_format

        if writer := own_format(rule, Path(file)):
            if max_flagged is not None or per or options:
                raise InputError("Caps and groups are for tables, not for detections or maps.")
            with nullcontext() if any_scale else _refusing_another_scale(rule):
                return writer(rule, Path(file), output)
    if rule._needs.has_alarms:
        if max_flagged is not None or per or allow_missing or "by" in options:
            raise InputError("Alarms take no cap, no groups and no missing scores. Leave that out.")
        tuned_series, tuned_time = rule._needs.timeline
        names = score or rule.score_column, series or tuned_series, options.get("time", tuned_time)
        with opened(file, format, names, may_be_replaced=True) as table:
            with nullcontext() if any_scale else _refusing_another_scale(rule):
                starts = _alarm_starts(rule, columns := Selection(table), *names)
            write_table(table, _as_columns(starts, column), output, columns.number_columns)
        commit()
        return say(
            f"{counted(starts.sum(), 'alarm')} would start in {counted(len(starts), 'row')}."
        )
    if series or "time" in options:
        raise InputError("--series and --time are for a rule for alarms. Leave them out.")
    if score and "*" not in score and rule._needs.joins_scores:
        raise InputError("This rule reads several scores. Leave out --score, or give a pattern.")
    named = score_for(rule, score)
    # Several scores are found by the names that the rule has for them.
    score = named if isinstance(named, str) else None
    by = options.get("by") or rule._needs.by
    wanted = [score, by, *(per or ()), *rule._needs.number_columns]
    with opened(file, format, wanted, may_be_replaced=True) as table:
        columns = Selection(table)
        by = by and columns.segments(by, rule._needs.segments)
        batches = per and [columns.segments(name, None) for name in per]
        cap = {"max_flagged": max_flagged, "per": batches}
        with nullcontext() if any_scale else _refusing_another_scale(rule):
            added = _as_columns(_decide(rule, columns, score, by, cap, allow_missing), column)
        if by and by in columns.parsed:
            _point_out_other_segments(columns, by, rule._needs.segments or ())
        write_table(table, added, output, columns.number_columns)
    commit()
    say(_outcome(added))


def _alarm_starts(
    rule: BaseRule, columns: Selection, score: str | None, series: str | None, time: str | None
) -> Array:
    score = columns.numbers(named_or_guessed(columns.table, "score", score, series, time))
    series, time = series and columns.keys(series), time and columns.timestamps(time)
    return cast(AlarmRule, rule).predict(score, series=series, time=time, data=columns.collected())


@contextmanager
def _refusing_another_scale(rule: BaseRule) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="error", category=WrongScaleWarning):
            yield
    except WrongScaleWarning as warning:
        can_move = not (rule._needs.has_images or rule._needs.stages or rule._needs.has_alarms)
        other = "move the rule with cutline carry-over" if can_move else "tune again"
        remedy = f" If they are not, rescale them, or {other}. If they are, add --any-scale."
        raise InputError(warning.message, remedy) from None


def _point_out_other_segments(columns: Selection, by: str, known: Collection[str]) -> None:
    segments = columns.table.frame.select(columns.parsed[by].unique().sort().drop_nulls())
    found = segments.collect(engine="streaming").to_series()
    places = zip(found, match_names(found, known), strict=True)
    if others := [segment for segment, place in places if place is None]:
        say(f"Used the rule for any other group on {listed(others)}.")


def _outcome(added: pl.DataFrame) -> str:
    first = added.to_series()
    rows = counted(added.height, "row")
    done = f"Decided on {rows}."
    if added.dtypes == [pl.Boolean]:
        done = f"Flagged {first.sum():,} of {rows}."
    elif first.dtype in (pl.Categorical, pl.String) and 0 < first.drop_nulls().n_unique() <= 8:
        sizes = first.drop_nulls().rename("").value_counts(sort=True).rows()
        done = f"Decided on {rows}: {', '.join(f'{n:,} {quoted(a)}' for a, n in sizes)}."
    gaps = first.null_count()
    return f"{done} Left {counted(gaps, 'row')} without a score undecided." if gaps else done


def _decide(
    rule: BaseRule,
    columns: Selection,
    score: str | None,
    by: str | None,
    cap: dict[str, Any],
    allow_missing: bool,
) -> Any:
    needs = rule._needs
    predict = partial(rule.predict, by=by, **cap)
    if needs.has_one_score and not (score or needs.features or needs.columns):
        score = named_or_guessed(columns.table, "score", None, by)
    several = score and columns.several(score, numbers, of_classes=needs.has_class_scores)
    if allow_missing and (several or needs.features or needs.number_columns):
        raise InputError("--allow-missing is for one column of scores. Leave it out.")
    for name in () if score and needs.columns else needs.number_columns:
        columns.as_named(name)
    if several:
        data = columns.collected()
        decisions = predict(several if needs.columns else resolved(several, data), data=data)
        if needs.has_one_score and decisions.ndim > 1:
            raise InputError("This rule is for one column of scores. Name that with --score.")
        return decisions
    if needs.has_class_scores and score is None:
        return predict(_class_columns(columns, needs), data=columns.collected())
    if needs.stages and not needs.columns:
        rows = np.zeros(columns.table.count_rows())
        return predict(rows, data=columns.collected() if by else None)
    if needs.columns and not score:
        on_rows: Predict = partial(_on_column, predict, None)
    elif needs.features:
        select_features(columns, needs.features)
        on_rows = predict
    else:
        score = columns.numbers(named_or_guessed(columns.table, "score", score, by))
        on_rows = partial(_where_scored if allow_missing else _on_column, predict, score)
    for name in needs.long or ():
        columns.parsed[name] = columns.parsed[columns.keys(name)]
    # A cap, or the labels of one row in a long table, tie lines together. And only one column's
    # scale can be checked apart from the batches.
    is_intersection = by is not None and by not in columns.parsed
    if cap["max_flagged"] is not None or needs.long or needs.number_columns or is_intersection:
        return on_rows(columns.frame())
    if score and not columns.is_large:
        return on_rows(columns.frame())
    # One batch may be unlike the rest, so the scale is checked on the whole file instead.
    with warnings.catch_warnings(action="ignore", category=ScaleWarning):
        decisions = pl.concat(_in_batches(columns, on_rows))
    if score:
        named = {"score": columns.parsed[score].cast(pl.Float64), "by": columns.parsed[by or score]}
        scored = columns.table.frame.select(**named).filter(pl.col("score").is_finite())
        predict("score", data=scored, by=by and "by")
    return decisions


def _class_columns(columns: Selection, needs: Needs) -> list[str]:
    """For a rule that knows no pattern, the columns that are named as its classes."""
    names = [str(name) for name in needs.classes or ()]
    if not set(map(folded, names)) <= set(map(folded, columns.table.columns)):
        raise InputError(
            f"The rule needs a score for each of {listed(names)}. Name the columns so, or give "
            'a pattern: --score "p_*"'
        )
    return list(map(columns.as_named, names))


def _on_column(predict: Callable[..., Array], score: str | None, rows: pl.DataFrame) -> pl.Series:
    return _series(predict(score, data=rows))


def _where_scored(predict: Callable[..., Array], score: str, rows: pl.DataFrame) -> pl.Series:
    scored = rows[score].cast(pl.Float64).is_not_nan().fill_null(False)
    try:
        decided = _on_column(predict, score, rows.filter(scored))
    except InputError as error:
        raise error.with_rows(lambda index: Row(scored.arg_true()[index])) from None
    places = pl.select(pl.when(scored).then(scored.cum_sum().cast(pl.Int64) - 1)).to_series()
    return decided.gather(places)


def _in_batches(columns: Selection, predict: Predict) -> Iterator[pl.Series]:
    """Only the decisions are held, at a bit or a byte a row."""
    done = 0
    try:
        yield _series(predict(columns.lazy().clear().collect()))
        for batch in columns.lazy().collect_batches():
            yield _series(predict(batch))
            done += batch.height
    except InputError as error:
        raise error.with_rows(lambda index: Row(done + index)) from None


def _series(decisions: Array | pl.Series) -> pl.Series:
    if isinstance(decisions, pl.Series):
        return decisions
    if decisions.dtype.kind in "OU":
        return pl.Series(decisions.astype(str), dtype=pl.String).cast(pl.Categorical)
    return pl.Series(decisions)


def _as_columns(decisions: Any, name: str) -> pl.DataFrame:
    if isinstance(decisions, dict):
        return pl.DataFrame({f"{name}_{label}": flags for label, flags in decisions.items()})
    if isinstance(decisions, list):
        texts = [list(map(str, labels)) for labels in decisions]
        return pl.Series(name, texts, dtype=pl.List(pl.String)).to_frame()
    return _series(decisions).to_frame(name)
