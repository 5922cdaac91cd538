"""The commands that judge: evaluate, compare and monitor."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

import cutline
from cutline.api.load import load_rule
from cutline.cli.events import wants_events
from cutline.cli.flags import (
    BaselineFlag,
    CapFlag,
    Given,
    LabelledFlags,
    ObjectFlags,
    OptionFlags,
    PerFlag,
    RuleFlag,
    ScoresFlag,
    TruthFlags,
    options_of,
    text_flag,
)
from cutline.cli.label_files import joined, read_labels, require_a_key
from cutline.cli.labelled import (
    column_options,
    one_or_several,
    read_arguments,
    select_side_columns,
    todays_rule,
)
from cutline.cli.printing import NOT_MET, present, say
from cutline.cli.selection import (
    Selection,
    feature_frame,
    named_or_guessed,
    opened,
    score_for,
    select_score,
)
from cutline.data.cautions import refuse_sheet
from cutline.errors import InputError
from cutline.messages import listed, quoted
from cutline.monitoring.reference import watched
from cutline.rules.needs import Needs

_THRESHOLD_HELP = (
    "Instead of --rule; one for each score or cut point. Give neither for predictions."
)


_SHOW_HELP = "The measures to print, in your own words for them; or diagnostic, or all."
_INTERVALS_HELP = "classical: Wilson's and DeLong's, as journals cite them."

_OTHERS_HELP = "With --truth: the other systems' files or folders."
_SYSTEM_HELP = "A system's scores. Give two or more."
_OWN_THRESHOLD_HELP = "Each system's own threshold: in the order of --score, or COL=T."

_ASSUME_HELP = "What the estimates rest on: only the prevalence moved, or calibration holds."
_PERIOD_HELP = "How --time is divided: hour, day, week, month or year."


def evaluate(
    flags: LabelledFlags,
    *,
    score: ScoresFlag = None,
    objects: ObjectFlags,
    rule: Annotated[Path | None, typer.Option(help="A file saved by tune or train.")] = None,
    threshold: Annotated[list[float] | None, text_flag("T", _THRESHOLD_HELP)] = None,
    band: Annotated[str | None, text_flag("ACTION", "Judge one of a file's bands alone.")] = None,
    baseline: BaselineFlag = None,
    max_flagged: CapFlag = None,
    per: PerFlag = None,
    show: Annotated[list[str] | None, text_flag("M,M", _SHOW_HELP)] = None,
    intervals: Annotated[str, text_flag("default|classical", _INTERVALS_HELP)] = "default",
    options: Annotated[Given, OptionFlags([*options_of(cutline.evaluate).names, "time"])],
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
        if not (flags.label or flags.label_file or objects.truth or "plan" in options):
            flags = replace(flags, label=saved.label_column)
        rule_options = saved._reading_options()
        if objects.truth or objects.unit or objects.category:
            # What a rule for detections goes by is their category.
            rule_options.pop("by", None)
            if objects.unit and not objects.category:
                objects = replace(objects, category=saved._needs.by)
        if saved._needs.has_alarms:
            series, time = saved._needs.timeline
            lead = saved._needs.lead if objects.lead is None else objects.lead
            objects = replace(objects, events=True, series=objects.series or series, lead=lead)
            rule_options |= {"time": time} if time else {}
        given = rule_options | given
    if "time" in options and not wants_events(objects):
        raise InputError("--time is for alarms in time. Add --events.")
    if len(threshold or ()) > 1 and not (given.keys() & {"combine", "order"} or flags.measure):
        raise InputError("--threshold takes one value. Give it once.")
    thresholds = threshold[0] if threshold and len(threshold) == 1 else threshold
    needs = saved._needs if saved else Needs()
    if needs.stages and not objects.correct:
        raise InputError(
            "To judge a cascade, give --correct, --confidence and --cost, as in tuning."
        )
    if needs.actions and needs.columns:
        raise InputError(f"The bands read {listed(needs.columns)}. Judge each with --band.")
    named = one_or_several(score)
    named = score_for(saved, named) if saved else named
    wanted = [] if needs.features else [named]
    others = needs.number_columns
    are_decided = saved is None and thresholds is None
    with read_arguments(
        flags,
        objects,
        wanted,
        given,
        segments=needs.segments,
        unusable=others,
        may_be_classes=are_decided,
    ) as rows:
        scores = rows.scores_for(needs)
        more = {"baseline": todays_rule(baseline), "show": show, "intervals": intervals}
        batches = per and rows.batches(per)
        more |= {"max_flagged": max_flagged, "per": batches}
        result = rows.call(
            cutline.evaluate, scores, saved or thresholds, measure=rows.measure, **more
        )
    present(result, flags)
    if not result.passed:
        failed = (f"{r.constraint} ({r.verdict})" for r in result._failures)
        say(f"Not met: {', '.join(failed) or 'no label is left on to be checked'}.")
        raise typer.Exit(NOT_MET)


def compare(
    flags: LabelledFlags,
    *,
    others: Annotated[list[str] | None, typer.Argument(help=_OTHERS_HELP)] = None,
    score: Annotated[list[str] | None, text_flag("COL", _SYSTEM_HELP)] = None,
    objects: ObjectFlags,
    threshold: Annotated[list[str] | None, text_flag("T", _OWN_THRESHOLD_HELP)] = None,
    options: Annotated[Given, options_of(cutline.compare)],
) -> None:
    """Compare systems on the same rows, each tuned alike.

    If their scores run different ways, give each its own, as in --direction a=higher,b=lower
    """
    are_files = objects.truth and not wants_events(objects)
    if others and not are_files:
        raise InputError("Systems are columns of one file, unless --truth is given. Use --score.")
    score = [flags.file, *(others or score or ())] if are_files else score or []
    if len(set(score)) < max(len(score), 2):
        raise InputError("Give two or more different systems: --score A --score B.")
    thresholds = _thresholds(score, threshold) if threshold else None
    with read_arguments(flags, objects, score, options) as rows:
        systems = dict(zip(score, rows.scores, strict=True))
        if "=" in (ways := rows.options.get("direction", "")):
            rows.options["direction"] = dict(re.findall("([^,]*)=([^,]*)", ways))
        result = rows.call(cutline.compare, systems, rows.measure, thresholds=thresholds)
    present(result, flags)


def _thresholds(systems: list[str], texts: list[str]) -> dict[str, float]:
    thresholds = {}
    for system, text in zip(systems, texts, strict=False):
        name, _, number = text.rpartition("=")
        try:
            thresholds[name or system] = float(number)
        except ValueError:
            raise InputError(f"--threshold takes a number; got {quoted(text)}.") from None
    if len(texts) != len(systems) or set(thresholds) != set(systems):
        raise InputError("Give one --threshold for each --score, or none.")
    return thresholds


def monitor(
    rule_file: RuleFlag,
    flags: TruthFlags,
    *,
    score: Annotated[str | None, text_flag("COL", "The new scores.")] = None,
    assume: Annotated[str | None, text_flag("prevalence|calibration", _ASSUME_HELP)] = None,
    period: Annotated[str | None, text_flag("UNIT", _PERIOD_HELP)] = None,
    measure: Annotated[str | None, text_flag("M", "In place of the rule's own.")] = None,
    options: Annotated[Given, options_of(cutline.monitor)],
) -> None:
    """Check a rule on new scores, with few labels or none. Exits with 1 on an alarm."""
    rule = load_rule(rule_file)
    needs = rule._needs
    score_for(rule, score)
    score = score or watched(rule).rule.score_column
    require_a_key(flags)
    given: dict[str, Any] = ({"by": needs.by} if needs.by else {}) | dict(options)
    taken = column_options(given)
    with opened(flags.file, flags, [score, flags.label, flags.on, *taken]) as table:
        label = flags.label
        if label and not flags.label_file:
            refuse_sheet(table.columns, table.name)
        if flags.label_file and flags.on:
            labels = read_labels(flags.label_file, flags.on, label)
            table = joined(table, labels, flags.on, leaves_out=False)
            label = labels.column
        columns = Selection(table)
        given |= select_side_columns(columns, given, needs.segments)
        if label:
            label = table.find(label)
            positive = given.get("pos_label", rule.pos_label)
            spelt = columns.labels(label, positive, given.get("ignore_labels"))
            given |= {name: spelt.get(name) for name in ("pos_label", "ignore_labels")}
        given |= {"y_true": label, "assume": assume, "period": period, "measure": measure}
        if needs.features:
            features = feature_frame(table, needs.features)
            watch = cutline.monitor(rule, features, data=columns.collected(), **given)
        elif needs.has_way_out:
            scores = select_score(columns, score_for(rule, score), label or "", taken, given)
            watch = cutline.monitor(rule, scores, data=columns.collected(), **given)
        else:
            score = columns.scores(named_or_guessed(table, "score", score, label, *taken))
            watch = cutline.monitor(rule, score, data=columns.held_or_lazy(), **given)
    present(watch, flags)
    if watch.alarm:
        raise typer.Exit(NOT_MET)
