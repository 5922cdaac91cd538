"""cutline carry-over"""

from typing import Annotated

import cutline
from cutline.api.load import load_rule
from cutline.cli.files.number_cells import numbers
from cutline.cli.flags import FileFlag, Format, JsonFlag, RuleFlag, SavedFlag, text_flag
from cutline.cli.printing import show
from cutline.cli.selection import Selection, opened, require_other_file
from cutline.display.blocks import Summary
from cutline.display.words import headline, parts_of
from cutline.errors import InputError
from cutline.options import SegmentOptions

_OLD_HELP = "The old model's scores, or 'old_*'; by default those that the rule was tuned on."


def carry_over(
    rule_file: RuleFlag,
    file: FileFlag,
    *,
    old: Annotated[str | None, text_flag("COL", _OLD_HELP)] = None,
    new: Annotated[str, text_flag("COL", "The new model's scores for the same rows, or 'new_*'.")],
    options: SegmentOptions,
    output: SavedFlag = None,
    as_json: JsonFlag = False,
    format: Format,
) -> None:
    """Move a rule to a new model, so that it flags as many rows as before. It needs no labels."""
    rule = load_rule(rule_file)
    needs = rule.needs
    if (old := old or rule.score_column) is None:
        raise InputError("Name the old model's scores with --old.")
    by = options.get("by") or needs.by
    with opened(file, format, [old, new, by]) as table:
        require_other_file(output, rule_file, *table.paths)
        columns = Selection(table)
        old, new = (columns.several(name, numbers) or columns.numbers(name) for name in (old, new))
        for name in needs.long or ():
            columns.parsed[name] = columns.parsed[columns.keys(name)]
        by = by and columns.segments(by, needs.segments)
        moved = cutline.carry_over(rule, old, new, data=columns.collected(), by=by)
    if output:
        moved.save(output)
    assert moved.tuning is not None
    content = {
        "threshold": moved.threshold,
        "rows": moved.tuning.rows,
        "changed": moved.tuning.changed,
    }
    was = f"The old rule was to {rule.describe(old)}."
    show(Summary(headline(moved), [was], parts_of(moved), moved.findings), content, as_json=as_json)
