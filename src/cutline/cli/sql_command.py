"""cutline sql"""

import sys
from typing import Annotated, cast

from cutline.api.load import load_rule
from cutline.cli.flags import RuleFlag, ScoreFlag, text_flag
from cutline.display.plain_text import inert
from cutline.rules.sql import Dialect, Sql


def sql(
    rule_file: RuleFlag,
    score: ScoreFlag = None,
    dialect: Annotated[str, text_flag("ansi|mysql|spark", "How names are quoted.")] = "ansi",
) -> None:
    """Print a rule as a SQL expression; for several labels, as a list of them."""
    quoting = Sql(cast(Dialect, dialect))
    written = load_rule(rule_file).to_sql(score, dialect=quoting.dialect)
    if isinstance(written, str):
        lines = [written]
    else:
        lines = [f"{each} AS {quoting.name(str(label))}" for label, each in written.items()]
    print(",\n".join(map(inert, lines) if sys.stdout.isatty() else lines))
