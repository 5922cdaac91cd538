"""cutline apply"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import polars as pl
from typer import Option

from cutline.cli import options as o
from cutline.cli.feature_columns import select_features
from cutline.cli.files.writing import write_table
from cutline.cli.printing import say
from cutline.cli.question import format_of
from cutline.cli.selection import Selection, named_or_guessed, opened, require_other_file
from cutline.errors import InputError, counted, listed, quoted
from cutline.rules.applying import MISSING_REMEDY
from cutline.rules.classes import ClassRule
from cutline.rules.groups import group_key
from cutline.rules.labels import ManyLabels
from cutline.rules.loading import load
from cutline.rules.model import TableModel


def apply(
    rule_file: o.RuleFile,
    file: o.File,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Where to write; standard output by default.")
    ] = None,
    score: o.Score = None,
    by: o.By = None,
    max_flagged: Annotated[
        int | None, Option(metavar="N", help="Flag at most N rows, best scores first.")
    ] = None,
    column: Annotated[
        str, Option(metavar="NAME", help="What to call the new column.")
    ] = "decision",
    allow_missing: Annotated[
        bool, Option("--allow-missing", help="Leave the decision empty where the score is missing.")
    ] = False,
    separator: o.Separator = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    sheet: o.Sheet = None,
) -> None:
    """Add a rule's decision to every row of a file, and change nothing else."""
    format, rule = format_of(locals()), load(rule_file)
    require_other_file(output, rule_file)
    inner = rule.rule if isinstance(rule, TableModel) else rule
    score, by = score or rule.score_column, by or getattr(inner, "column", None)
    with opened(file, format, [score, by]) as table:
        columns = Selection(table)
        by = columns.group_names(by, inner)
        decisions = _decide(rule, columns, score, by, max_flagged, allow_missing)
        _point_out_other_scale(columns, score, rule)
        if by:
            _point_out_other_groups(columns, by, inner)
        # Last, because the output may replace the file that the checks above read.
        write_table(table, added := _as_columns(decisions, column), output)
    say(_outcome(added))


def _point_out_other_scale(columns: Selection, score: str | None, rule: Any) -> None:
    """Percentages given to a rule for probabilities, say, would flag nearly everything."""
    is_read = score is not None and "*" not in score and columns.table.find(score) in columns.parsed
    if score and is_read and rule.tuning:
        low, high = rule.tuning.score_range
        inside = columns.parsed[columns.table.find(score)].is_between(
            2 * low - high, 2 * high - low
        )
        share = columns.table.frame.select(inside.mean()).collect(engine="streaming").item()
        if share is not None and share < 0.5:
            say(
                f"Warning: most scores lie far outside {low:g} to {high:g}, the range that the "
                "rule was tuned on. Check that they are on the same scale."
            )


def _point_out_other_groups(columns: Selection, by: str, rule: Any) -> None:
    groups = columns.table.frame.select(columns.parsed[by].unique().sort().drop_nulls())
    found = groups.collect(engine="streaming").to_series()
    if others := [group for group in found if group_key(group) not in rule.known_groups]:
        say(f"Used the threshold for any other group on {listed(others)}.")


def _outcome(added: pl.DataFrame) -> str:
    first, rows = added.to_series(), counted(added.height, "row")
    done = f"Decided on {rows}."
    if added.dtypes == [pl.Boolean]:
        done = f"Flagged {first.sum():,} of {rows}."
    elif first.dtype in (pl.Categorical, pl.String) and 0 < first.drop_nulls().n_unique() <= 8:
        sizes = first.drop_nulls().rename("").value_counts(sort=True).rows()
        done = f"Decided on {rows}: {', '.join(f'{n:,} {quoted(a)}' for a, n in sizes)}."
    gaps = first.null_count()
    return f"{done} Left {counted(gaps, 'row')} without a score undecided." if gaps else done


def _decide(
    rule: Any,
    columns: Selection,
    score: str | None,
    by: str | None,
    cap: int | None,
    allow_missing: bool,
) -> Any:
    options: dict[str, Any] = {"by": by, "max_flagged": cap}
    several = None if isinstance(rule, TableModel) else columns.several_scores(score)
    if allow_missing and (several is not None or isinstance(rule, TableModel)):
        raise InputError("--allow-missing is for one column of scores. Leave it out.")
    if several is not None:
        if not isinstance(rule, ManyLabels | ClassRule):
            raise InputError("This rule is for one column of scores. Name that with --score.")
        return rule.predict(several, **options)
    if isinstance(rule, TableModel):
        if score:
            raise InputError("A model makes its own scores, so leave out --score.")
        select_features(columns, rule.scorer.is_category)
        predict: Any = partial(rule.predict, **options)
    else:
        score = columns.numbers(named_or_guessed(columns.table, "score", score, by))
        predict = partial(_where_scored if allow_missing else _on_column, rule, score, options)
    # A cap, or the labels of one row in a long table, tie lines together.
    if cap is not None or getattr(rule, "long", None):
        return predict(columns.with_keys(getattr(rule, "long", None) or ()).frame())
    return pl.concat(_in_batches(columns, predict))


def _on_column(rule: Any, score: Any, options: dict[str, Any], rows: pl.DataFrame) -> Any:
    try:
        return rule.predict(score, data=rows, **options)
    except InputError as error:
        remedy = "Fill it in, or leave such rows undecided with --allow-missing."
        raise InputError(str(error).replace(MISSING_REMEDY, remedy)) from None


def _where_scored(rule: Any, score: Any, options: dict[str, Any], rows: pl.DataFrame) -> Any:
    scored = rows[score].cast(pl.Float64).is_not_nan().fill_null(False)
    try:
        decided = _series(rule.predict(score, data=rows.filter(scored), **options))
    except InputError as error:
        raise error.moved(lambda index: f"at index {scored.arg_true()[index]}") from None
    places = pl.select(pl.when(scored).then(scored.cum_sum().cast(pl.Int64) - 1)).to_series()
    return decided.gather(places)


def _in_batches(columns: Selection, predict: Any) -> Iterator[pl.Series]:
    """Only the decisions are held, at a bit or a byte a row."""
    done = 0
    yield _series(predict(columns.lazy().clear().collect()))
    for batch in columns.lazy().collect_batches():
        try:
            yield _series(predict(batch))
        except InputError as error:
            raise error.moved(lambda index, done=done: f"at index {index + done}") from None  # type: ignore[misc]
        done += batch.height


def _series(decisions: Any) -> pl.Series:
    if isinstance(decisions, pl.Series):
        return decisions
    if decisions.dtype.kind in "OU":
        return pl.Series(decisions.astype(str), dtype=pl.String).cast(pl.Categorical)
    return pl.Series(decisions)


def _as_columns(decisions: Any, name: str) -> pl.DataFrame:
    if isinstance(decisions, pl.DataFrame):
        return decisions.rename(lambda label: f"{name}_{label}")
    if isinstance(decisions, list):
        texts = [list(map(str, labels)) for labels in decisions]
        return pl.Series(name, texts, dtype=pl.List(pl.String)).to_frame()
    return _series(decisions).to_frame(name)
