"""cutline carry-over"""

from typing import Annotated

import cutline
from cutline.api.load import load_rule
from cutline.cli.flags import FileFlag, Format, JsonFlag, RuleFlag, SavedFlag, text_flag
from cutline.cli.printing import show
from cutline.cli.selection import Selection, opened
from cutline.display.blocks import Summary
from cutline.display.words import headline, parts_of
from cutline.errors import InputError
from cutline.options import SegmentOptions

_OLD_HELP = 'The old model\'s scores, or "old_*"; by default those that the rule was tuned on.'
_NEW_HELP = 'The new model\'s scores for the same rows, or "new_*". Repeat it for several scores.'


def carry_over(
    rule_file: RuleFlag,
    file: FileFlag,
    *,
    old: Annotated[str | None, text_flag("COL", _OLD_HELP)] = None,
    new: Annotated[list[str], text_flag("COL", _NEW_HELP)],
    options: SegmentOptions,
    output: SavedFlag = None,
    as_json: JsonFlag = False,
    format: Format,
) -> None:
    """Move a rule to a new model, so that it flags as many rows as before. It needs no labels."""
    rule = load_rule(rule_file)
    needs = rule.needs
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
        moved.save(output)
    assert moved.tuning is not None
    content = {
        "threshold": moved.threshold,
        "rows": moved.tuning.rows,
        "changed": moved.tuning.changed,
    }
    was = f"The old rule was to {rule.describe(old or rule.score_column or 'score')}."
    show(Summary(headline(moved), [was], parts_of(moved), moved.findings), content, as_json=as_json)
