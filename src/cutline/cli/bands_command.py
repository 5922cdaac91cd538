"""cutline bands"""

from typing import Annotated

import typer

from cutline.api.load import load_rule
from cutline.cli.flags import JsonFlag, SavedFlag, text_flag
from cutline.cli.printing import show
from cutline.display.blocks import Summary
from cutline.errors import InputError
from cutline.messages import quoted
from cutline.rules import BaseRule, warn_of
from cutline.rules.bands import Bands

_STEPS_HELP = "A saved rule or a threshold for each, strictest first."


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
