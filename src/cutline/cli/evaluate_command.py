"""cutline evaluate"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import cutline
from cutline.api.load import load_rule
from cutline.cli.feature_columns import feature_frame, score_for
from cutline.cli.flags import BaselineFlag, LabelledFlags, ScoresFlag, text_flag
from cutline.cli.labelled import one_or_several, read_labelled, todays_rule
from cutline.cli.presenting import present
from cutline.cli.printing import NOT_MET, say
from cutline.errors import InputError
from cutline.messages import listed
from cutline.options import CurveOptions, EvaluateOptions
from cutline.rules.needs import Needs

_THRESHOLD_HELP = (
    "Instead of --rule; one for each score or cut point. Give neither for predictions."
)


_SHOW_HELP = "The measures to print, in your own words for them; or diagnostic, or all."
_INTERVALS_HELP = "classical: Wilson's and DeLong's, as journals cite them."


class _Options(EvaluateOptions, CurveOptions):
    """With ``direction``, whose default in `evaluate` is the rule's."""


def evaluate(
    flags: LabelledFlags,
    *,
    score: ScoresFlag = None,
    rule: Annotated[Path | None, typer.Option(help="A file saved by tune or train.")] = None,
    threshold: Annotated[list[float] | None, text_flag("T", _THRESHOLD_HELP)] = None,
    band: Annotated[str | None, text_flag("ACTION", "Judge one of a file's bands alone.")] = None,
    baseline: BaselineFlag = None,
    show: Annotated[list[str] | None, text_flag("M,M", _SHOW_HELP)] = None,
    intervals: Annotated[str, text_flag("default|classical", _INTERVALS_HELP)] = "default",
    options: _Options,
) -> None:
    """Judge a fixed rule on labelled rows.

    Exits with 1 if a --subject-to is not met, or with none, if the rule clearly misses its own.
    """
    if rule is not None and threshold is not None:
        raise InputError("Give --rule or --threshold, not both.")
    if band is not None and rule is None:
        raise InputError("--band picks from a file of bands. Give that with --rule.")
    saved = None if rule is None else load_rule(rule)
    given: dict[str, object] = dict(options)
    if saved:
        saved = saved if band is None else saved.band(band)
        if not (flags.label or flags.label_file or "plan" in options):
            flags = replace(flags, label=saved.label_column)
        given = saved.reading_options() | given
    if len(threshold or ()) > 1 and not (given.keys() & {"combine", "order"} or flags.measure):
        raise InputError("--threshold takes one value. Give it once.")
    thresholds = threshold[0] if threshold and len(threshold) == 1 else threshold
    needs = saved.needs if saved else Needs()
    if needs.scores == "bands" and needs.columns:
        raise InputError(f"The bands read {listed(needs.columns)}. Judge each with --band.")
    named = one_or_several(score)
    named = score_for(saved, named) if saved else named
    wanted = [] if needs.features else [named]
    others = needs.number_columns
    are_decided = saved is None and thresholds is None
    with read_labelled(
        flags, wanted, given, segments=needs.segments, unusable=others, may_be_classes=are_decided
    ) as rows:
        for name in others:
            rows.columns.as_named(name)
        table = rows.columns.table
        scores = feature_frame(table, needs.features) if needs.features else rows.scores[0]
        more = {"baseline": todays_rule(baseline), "show": show, "intervals": intervals}
        result = rows.call(
            cutline.evaluate, scores, saved or thresholds, measure=rows.measure, **more
        )
    present(result, flags)
    if not result.passed:
        failed = (f"{r.constraint} ({r.verdict})" for r in result.failures)
        say(f"Not met: {', '.join(failed) or 'no label is left on to be checked'}.")
        raise typer.Exit(NOT_MET)
