"""cutline sql"""

import sys
from typing import Annotated, Any

from typer import Option

from cutline.cli import options as o
from cutline.display.plain_text import inert
from cutline.rules.loading import load
from cutline.rules.sql import Sql


def sql(
    rule_file: o.RuleFile,
    score: o.Score = None,
    dialect: Annotated[
        str, Option(metavar="ansi|mysql|spark", help="How names are quoted.")
    ] = "ansi",
) -> None:
    """Print a rule as a SQL expression; for several labels, as a list of them."""
    rule, quoting = load(rule_file), Sql(dialect)  # type: ignore[arg-type]
    text: Any = rule.to_sql(score or rule.score_column, dialect=dialect)
    parts = (
        [text]
        if isinstance(text, str)
        else [f"{c} AS {quoting.name(str(n))}" for n, c in text.items()]
    )
    print(",\n".join(map(inert, parts) if sys.stdout.isatty() else parts))
