"""cutline triage"""

from typing import Annotated, cast

from cutline.api.triage import at_their_ends
from cutline.cli.flags import LabelledFlags, SavedFlag, TruthFlags, ValidateFlag, text_flag
from cutline.cli.tune_command import tune
from cutline.measures.ends import REVIEW_RATE
from cutline.options import HoldOutOptions, TriageOptions, ValidateOptions

_FLAG_HELP = 'What the flagged rows must meet: "precision>=0.95". May be repeated.'
_CLEAR_HELP = 'What the cleared rows must meet: "npv>=0.99". May be repeated.'


class _Options(TriageOptions, HoldOutOptions):
    """It validates, as ``cutline tune`` does."""


def triage(
    flags: TruthFlags,
    *,
    score: Annotated[str | None, text_flag("COL", "The scores.")] = None,
    flag: Annotated[list[str], text_flag("TEXT", _FLAG_HELP)],
    clear: Annotated[list[str], text_flag("TEXT", _CLEAR_HELP)],
    options: _Options,
    validate: ValidateFlag = True,
    output: SavedFlag = None,
) -> None:
    """Flag, review or clear each row, with as few in review as the requirements allow."""
    tune(
        LabelledFlags(**vars(flags), measure=REVIEW_RATE.name),
        score=[score] if score else None,
        options=cast(ValidateOptions, {"subject_to": at_their_ends(flag, clear), **options}),
        validate=validate,
        output=output,
    )
