"""cutline budget"""

from typing import Annotated, Any

import cutline
from cutline.api.budget import budget_summary
from cutline.cli.flags import FileFlags, JsonFlag, SavedFlag, text_flag
from cutline.cli.labelled import column_options, select_side_columns, with_python_values
from cutline.cli.printing import show
from cutline.cli.selection import Selection, named_or_guessed, opened
from cutline.options import BudgetOptions

_LIMIT_HELP = '"flag_rate<=1%", "flagged<=200", or if all the rows are good, "fpr<=1%".'


def budget(
    flags: FileFlags,
    *,
    subject_to: Annotated[list[str], text_flag("TEXT", _LIMIT_HELP)],
    score: Annotated[str | None, text_flag("COL", "The scores.")] = None,
    options: BudgetOptions,
    output: SavedFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Find the threshold that keeps to a budget of flags. It needs no labels."""
    taken = column_options(options)
    with opened(flags.file, flags, [score, *taken]) as table:
        columns = Selection(table)
        score = columns.numbers(named_or_guessed(table, "score", score, *taken))
        given: dict[str, Any] = with_python_values(options) | select_side_columns(
            columns, options, None
        )
        rule = cutline.budget(score, subject_to, data=columns.held_or_lazy(), **given)
    if output:
        rule.save(output)
    show(budget_summary(rule), rule.facts(), as_json=as_json)
