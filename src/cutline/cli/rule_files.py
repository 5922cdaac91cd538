"""The commands that turn a saved rule into another form: bands, sql and carry-over."""

import re
import sys
from typing import Annotated, cast, get_args

import typer

import cutline
from cutline.api.load import load_rule
from cutline.cli.flags import (
    FileFlag,
    Format,
    Given,
    JsonFlag,
    RuleFlag,
    SavedFlag,
    ScoreFlag,
    options_of,
    text_flag,
)
from cutline.cli.printing import say, show
from cutline.cli.selection import Selection, opened
from cutline.errors import InputError
from cutline.messages import quoted
from cutline.report.summary import Summary, inert
from cutline.report.words import headline, parts_of
from cutline.rules import BaseRule, warn_of
from cutline.rules.bands import Bands
from cutline.rules.sql import Dialect, Sql

_STEPS_HELP = "A saved rule or a threshold for each, strictest first."

_DIALECT_HELP = f"{', '.join(get_args(Dialect))}. The default is ansi."
# All but tabs and line breaks. SQL has no escape for them that works in a name.
_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")

_OLD_HELP = 'The old model\'s scores, or "old_*"; by default those that the rule was tuned on.'
_NEW_HELP = 'The new model\'s scores for the same rows, or "new_*". Repeat it for several scores.'


def bands(
    steps: Annotated[list[str], typer.Argument(metavar="ACTION=RULE...", help=_STEPS_HELP)],
    otherwise: Annotated[str, text_flag("ACTION", "For rows that no rule flags.")],
    output: SavedFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Join rules into ordered actions: block=strict.json review=loose.json --otherwise allow"""
    rules: dict[str, float | BaseRule] = {}
    for step in steps:
        action, _, source = step.partition("=")
        if not (action and source) or action in rules:
            raise InputError(f"Write each band once, as ACTION=RULE; got {quoted(step)}.")
        try:
            rules[action] = float(source)
        except ValueError:
            rules[action] = load_rule(source)
    joined = Bands(rules, otherwise=otherwise)
    if output:
        joined.save(output)
    warn_of(joined.findings)
    summary = Summary(joined.describe(joined.score_column or "score"), [], [], joined.findings)
    show(summary, {"threshold": joined.threshold, "otherwise": otherwise}, as_json=as_json)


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
    written = rule.to_sql(score, dialect=writer.dialect, table=table, by=by)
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


def carry_over(
    rule_file: RuleFlag,
    file: FileFlag,
    *,
    old: Annotated[str | None, text_flag("COL", _OLD_HELP)] = None,
    new: Annotated[list[str], text_flag("COL", _NEW_HELP)],
    options: Annotated[Given, options_of(cutline.carry_over)],
    output: SavedFlag = None,
    as_json: JsonFlag = False,
    format: Format,
) -> None:
    """Move a rule to a new model, so that it flags as many rows as before. It needs no labels."""
    rule = load_rule(rule_file)
    needs = rule._needs
    if (old_named := old or list(needs.columns or ()) or rule.score_column) is None:
        raise InputError("Name the old model's scores with --old.")
    by = options.get("by") or needs.by
    with opened(file, format, [old or rule.score_column, *new, by]) as table:
        columns = Selection(table)
        old_scores, new_scores = (
            list(map(columns.as_named, named)) if isinstance(named, list) else columns.scores(named)
            for named in (old_named, new if len(new) > 1 else new[0])
        )
        for name in needs.long or ():
            columns.parsed[name] = columns.parsed[columns.keys(name)]
        by = by and columns.segments(by, needs.segments)
        moved = cutline.carry_over(rule, old_scores, new_scores, data=columns.collected(), by=by)
    if output:
        moved._with_paths(table.nested).save(output)
    assert moved.tuning is not None
    content = {
        "threshold": moved.threshold,
        "rows": moved.tuning.rows,
        "changed": moved.tuning.changed,
    }
    was = f"The old rule was to {rule.describe(old or rule.score_column or 'score')}."
    show(Summary(headline(moved), [was], parts_of(moved), moved.findings), content, as_json=as_json)
