"""cutline apply"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import polars as pl
from typer import Argument, Option

from cutline.cli import options as o
from cutline.cli.question import format_of
from cutline.cli.reading import Selection, named_or_guessed, opened, require_other_file
from cutline.cli.speaking import say
from cutline.errors import InputError, counted
from cutline.inputs.files.writing import write_table
from cutline.rules.loading import load
from cutline.rules.threshold import Rule


def apply(
    rule_file: Annotated[Path, Argument(metavar="RULE", help="A file saved by tune or train.")],
    file: o.File,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Where to write; standard output by default.")
    ] = None,
    score: o.Score = None,
    max_flagged: Annotated[
        int | None, Option(metavar="N", help="Flag at most N rows, best scores first.")
    ] = None,
    column: Annotated[
        str, Option(metavar="NAME", help="What to call the new column.")
    ] = "decision",
    separator: o.Separator = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    sheet: o.Sheet = None,
) -> None:
    """Add a rule's decision to every row of a file, and change nothing else."""
    format, rule = format_of(locals()), load(rule_file)
    require_other_file(output, rule_file)
    score = score or (rule.tuning.score_column if rule.tuning else None)
    with opened(file, format, [score]) as table:
        added = _as_columns(_decide(rule, Selection(table), score, max_flagged), column)
        write_table(table, added, output)
    flags = added.width == 1 and added.dtypes == [pl.Boolean]
    rows = counted(added.height, "row")
    say(f"Flagged {added.to_series().sum():,} of {rows}." if flags else f"Decided on {rows}.")


def _decide(rule: Any, columns: Selection, score: str | None, max_flagged: int | None) -> Any:
    if (several := columns.several_scores(score)) is not None:
        if isinstance(rule, Rule):
            raise InputError("This rule is for one column of scores. Name that with --score.")
        return rule.predict(several, max_flagged=max_flagged)
    score = columns.numbers(named_or_guessed(columns.table, "score", score))
    if long := getattr(rule, "long", None):
        frame = columns.with_keys(long).frame()
        return rule.predict(score, data=frame, max_flagged=max_flagged)
    if max_flagged is not None:
        return rule.predict(score, data=columns.frame(), max_flagged=max_flagged)
    return pl.concat(_in_batches(columns, lambda batch: rule.predict(score, data=batch)))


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
    if decisions.dtype.kind in "OU":
        return pl.Series(decisions.astype(str), dtype=pl.String).cast(pl.Categorical)
    return pl.Series(decisions)


def _as_columns(decisions: Any, name: str) -> pl.DataFrame:
    if isinstance(decisions, pl.DataFrame):
        return decisions.rename(lambda label: f"{name}_{label}")
    if isinstance(decisions, list):
        texts = [list(map(str, labels)) for labels in decisions]
        return pl.Series(name, texts, dtype=pl.List(pl.String)).to_frame()
    return (decisions if isinstance(decisions, pl.Series) else _series(decisions)).to_frame(name)
