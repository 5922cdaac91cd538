"""cutline sql"""

import re
import sys
from typing import Annotated, cast, get_args

from cutline.api.load import load_rule
from cutline.cli.flags import RuleFlag, ScoreFlag, text_flag
from cutline.cli.printing import say
from cutline.display.plain_text import inert
from cutline.errors import InputError
from cutline.rules.sql import Dialect, Sql

_DIALECT_HELP = f"{', '.join(get_args(Dialect))}. The default is ansi."
# All but tabs and line breaks. SQL has no escape for them that works in a name.
_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def sql(
    rule_file: RuleFlag,
    score: ScoreFlag = None,
    by: Annotated[
        str | None, text_flag("COL", "The groups, if not as they were in tuning.")
    ] = None,
    dialect: Annotated[str, text_flag("NAME", _DIALECT_HELP)] = "ansi",
    table: Annotated[str | None, text_flag("NAME", "The columns' table or alias.")] = None,
) -> None:
    """Print a rule as a SQL expression; for several labels, as a list of them."""
    writer = Sql(cast(Dialect, dialect))
    rule = load_rule(rule_file)
    if by and rule.needs.segments is None:
        raise InputError("This rule was not tuned by group, so leave out --by.")
    groups = {"by": by} if by else {}
    written = rule.to_sql(score, dialect=writer.dialect, table=table, **groups)
    if isinstance(written, str):
        lines = [written]
    else:
        lines = [
            f"{writer.as_value(condition)} AS {writer.identifier(str(label))}"
            for label, condition in written.items()
        ]
    if found := _CONTROL_CHARACTER.search("".join(lines)):
        raise InputError(
            f"A name in this rule holds the control character {found[0]}, which could drive a "
            "terminal. Rename that column or group, or call the rule's to_sql in Python."
        )
    if dialect == "ansi" and any('"' in line for line in lines):
        say("Some engines read a name in double quotes as text. Name yours with --dialect.")
    text = ",\n".join(map(inert, lines) if sys.stdout.isatty() else lines)
    # A name must not be escaped, so it is UTF-8 whatever the system's own encoding.
    sys.stdout.buffer.write(f"{text}\n".encode())
