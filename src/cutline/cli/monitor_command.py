"""cutline monitor"""

from typing import Annotated, Any

import typer

import cutline
from cutline.api.load import load_rule
from cutline.cli.feature_columns import feature_frame, score_for
from cutline.cli.flags import RuleFlag, TruthFlags, text_flag
from cutline.cli.label_files import joined, read_labels, require_a_key
from cutline.cli.labelled import column_options, select_side_columns
from cutline.cli.presenting import present
from cutline.cli.printing import NOT_MET
from cutline.cli.selection import Selection, named_or_guessed, opened
from cutline.inputs.cautions import refuse_sheet
from cutline.options import MonitorOptions
from cutline.rules.watched import watched

_ASSUME_HELP = "What the estimates rest on: only the prevalence moved, or calibration holds."
_PERIOD_HELP = "How --time is divided: hour, day, week, month or year."


def monitor(
    rule_file: RuleFlag,
    flags: TruthFlags,
    *,
    score: Annotated[str | None, text_flag("COL", "The new scores.")] = None,
    assume: Annotated[str | None, text_flag("prevalence|calibration", _ASSUME_HELP)] = None,
    period: Annotated[str | None, text_flag("UNIT", _PERIOD_HELP)] = None,
    measure: Annotated[str | None, text_flag("M", "In place of the rule's own.")] = None,
    options: MonitorOptions,
) -> None:
    """Check a rule on new scores, with few labels or none. Exits with 1 on an alarm."""
    rule = load_rule(rule_file)
    needs = rule.needs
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
        else:
            score = columns.scores(named_or_guessed(table, "score", score, label, *taken))
            watch = cutline.monitor(rule, score, data=columns.held_or_lazy(), **given)
    present(watch, flags)
    if watch.alarm:
        raise typer.Exit(NOT_MET)
