"""cutline bands"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from cutline.cli import options as o
from cutline.cli.printing import show
from cutline.cli.selection import require_other_file
from cutline.display.blocks import Summary
from cutline.errors import InputError, quoted
from cutline.rules.bands import Bands
from cutline.rules.loading import load


def bands(
    steps: Annotated[
        list[str],
        Argument(
            metavar="ACTION=RULE...", help="A saved rule or a threshold for each, strictest first."
        ),
    ],
    otherwise: Annotated[str, Option(metavar="ACTION", help="For rows that no rule flags.")],
    output: o.Saved = None,
    as_json: o.Json = False,
) -> None:
    """Join rules into ordered actions: block=strict.json review=loose.json --otherwise allow"""
    rules: dict[str, Any] = {}
    for step in steps:
        action, _, source = step.partition("=")
        if not (action and source) or action in rules:
            raise InputError(f"Write each band once, as ACTION=RULE; got {quoted(step)}.")
        require_other_file(output, Path(source))
        try:
            rules[action] = float(source)
        except ValueError:
            rules[action] = load(source)
    joined = Bands(rules, otherwise=otherwise)
    if output:
        joined.save(output)
    summary = Summary(joined.describe(joined.score_column or "score"), [], [], joined.findings)
    show(summary, {"threshold": joined.threshold, "otherwise": otherwise}, as_json=as_json)
