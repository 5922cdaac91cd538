"""cutline apply"""

from pathlib import Path
from typing import Annotated

import polars as pl
from typer import Argument, Option

import cutline
from cutline.cli import options as o
from cutline.cli.reading import Selection, named_or_guessed, opened, require_other_file
from cutline.cli.speaking import say
from cutline.errors import counted
from cutline.inputs.files.table import Format
from cutline.inputs.files.writing import write_table


def apply(
    rule_file: Annotated[Path, Argument(metavar="RULE", help="A file saved by tune or train.")],
    file: o.File,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Where to write; standard output by default.")
    ] = None,
    score: o.Score = None,
    column: Annotated[
        str, Option(metavar="NAME", help="What to call the new column.")
    ] = "decision",
    separator: o.Separator = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
) -> None:
    """Add a rule's decision to every row of a file, and change nothing else."""
    rule = cutline.load(rule_file)
    require_other_file(output, rule_file)
    score = score or (rule.tuning.score_column if rule.tuning else None)
    with opened(file, Format(separator, decimal, encoding), [score]) as table:
        columns = Selection(table)
        score = columns.numbers(named_or_guessed(table, "score", score))
        decisions = pl.Series(column, rule.predict(score, data=columns.frame()))
        write_table(table, decisions.to_frame(), output)
    say(f"Flagged {decisions.sum():,} of {counted(len(decisions), 'row')}.")
