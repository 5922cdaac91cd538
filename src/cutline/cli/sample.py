"""cutline sample"""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

import typer

import cutline
from cutline.active.plan import Plan
from cutline.active.pool import Scores
from cutline.atomic import replacing, will_build_on
from cutline.cli.flags import (
    Given,
    JsonFlag,
    LabelFileFlags,
    MeasureFlags,
    ReportFlag,
    options_of,
    output_flag,
    text_flag,
)
from cutline.cli.label_files import USUAL_LABEL, filled_in, require_new_sheet, sheet_of, write_sheet
from cutline.cli.labelled import wanted_measure, with_python_values
from cutline.cli.printing import shell_words, show, write_page
from cutline.cli.selection import Selection, named_or_guessed, opened
from cutline.data.names import near_key
from cutline.data.stream import Stream
from cutline.errors import InputError
from cutline.measures import find_measure
from cutline.measures.catalogue import DEFAULT_MEASURE
from cutline.measures.goal import parse_constraints
from cutline.messages import quoted
from cutline.report.summary import Summary

_PLAN_HELP = "Keeps the rows asked for and their labels. The first round makes it."
_COUNT_HELP = "How many rows to label in all; or for a finished plan, how many more."
_OUTPUT_HELP = "A new .csv or .xlsx file for the rows to label."
_SHOW_HELP = "Put the score on the sheet, although it may sway the labeller."
_REVISE_HELP = "Let a label replace another that the plan has for its row."


@dataclass(frozen=True)
class _Flags(MeasureFlags, LabelFileFlags):
    plan: Annotated[Path, typer.Option(help=_PLAN_HELP)] = field(kw_only=True)
    count: Annotated[int | None, typer.Option("-n", metavar="N", help=_COUNT_HELP)] = None
    rounds: Annotated[int | None, text_flag("K", "In how many rounds (default 3).")] = None
    output: Annotated[Path | None, output_flag(_OUTPUT_HELP, "--output", "-o")] = None
    score: Annotated[str | None, text_flag("COL", "The scores.")] = None
    label: Annotated[str | None, text_flag("NAME", "The sheet's column for labels.")] = None
    show_score: Annotated[bool, typer.Option("--show-score", help=_SHOW_HELP)] = False
    revise: Annotated[bool, typer.Option("--revise", help=_REVISE_HELP)] = False
    report: ReportFlag = None
    as_json: JsonFlag = False


def sample(flags: _Flags, *, options: Annotated[Given, options_of(cutline.sample)]) -> None:
    """Write the rows that are most worth labelling. Give them back, filled in, for more."""
    will_build_on(flags.plan)
    saved = cutline.load(flags.plan, Plan) if flags.plan.exists() else None
    named = flags.score or (saved.score_column if saved else None)
    with opened(flags.file, flags, [named]) as table:
        columns = Selection(table)
        score = columns.numbers(named_or_guessed(table, "score", named))
        if saved:
            plan = _continued(saved, columns, score, flags, options)
        else:
            plan = _begun(columns, score, flags, options)
        hidden = [] if flags.show_score else [score]
        if flags.output and plan.rows.size:
            require_new_sheet(flags.output)
            sheet = sheet_of(table, plan, flags.label or USUAL_LABEL, hidden)
            with replacing(flags.output) as draft, draft.open("wb") as stream:
                write_sheet(sheet, flags.output, table.separator, stream)
    plan.save(flags.plan)
    summary = plan.summary()
    if flags.report:
        write_page(plan, summary, flags.report, flags.file)
    summary = replace(summary, sentences=[*summary.sentences, _next_step(plan, flags)])
    show(summary, _content(plan), as_json=flags.as_json)


def _begun(columns: Selection, score: str, flags: _Flags, options: Given) -> Plan:
    if flags.label_file:
        raise InputError(f"There is no plan at {flags.plan}, so no sheet is from it. Check --plan.")
    if flags.count is None or flags.output is None:
        raise InputError("A new plan needs -n, the number of rows to label, and -o for the first.")
    measure = wanted_measure(flags, columns) or DEFAULT_MEASURE
    given = with_python_values(options)
    if flags.rounds is not None:
        given["rounds"] = flags.rounds
    return cutline.sample(score, flags.count, measure, data=columns.held_or_lazy(), **given)


def _continued(plan: Plan, columns: Selection, score: str, flags: _Flags, options: Given) -> Plan:
    settled = (
        flags.measure,
        flags.cost_fp,
        flags.cost_fn,
        flags.rounds,
        *(options.keys() - {"pos_label"}),
    )
    if any(setting is not None for setting in settled):
        raise InputError(
            f"{flags.plan} exists, and already says what it is for. Leave out those options to go "
            "on with it, or name another --plan to start anew."
        )
    stream = Stream.of(score, "y_score", columns.lazy())
    plan._require_same(Scores(stream, plan.direction == "higher", plan.drop_missing))
    plan = replace(plan, _log=plan._log.with_positive(options.get("pos_label")))
    labels = filled_in(columns.table, plan, flags, flags.label, revise=flags.revise)
    # The same sheets again change nothing, so a command can safely be repeated.
    known = plan.labels
    is_new = any(near_key(known.get(row, "")) != near_key(label) for row, label in labels.items())
    if is_new or (flags.label_file and not labels):
        plan = plan.after(labels, revise=flags.revise)
    return plan if flags.count is None else plan.extended(flags.count)


def _next_step(plan: Plan, flags: _Flags) -> str:
    start = shell_words([flags.file, "--plan", str(flags.plan)])
    if not plan.rows.size:
        return f"Next: cutline tune {start}"
    if flags.output is None:
        return f"To get this round's rows: cutline sample {start} -o FILE"
    named = ["--label", flags.label] if flags.label else []
    filled = shell_words(["--label-file", str(flags.output), *named])
    later = (
        ""
        if plan.rounds_done + 1 == len(plan.sizes)
        else f" -o round{plan.rounds_done + 2}{flags.output.suffix}"
    )
    column = quoted(flags.label or USUAL_LABEL)
    return f"Fill in {column} in {flags.output}, then: cutline sample {start} {filled}{later}"


def _content(plan: Plan) -> dict[str, object]:
    return {
        "rounds": len(plan.sizes),
        "rounds_done": plan.rounds_done,
        "to_label": plan.rows.size,
        "labelled": len(plan.labels),
        "outlook": plan.outlook,
    }


def sample_size(
    rate: Annotated[
        str, typer.Argument(help='A requirement, "precision>=0.95"; or a rate, recall.')
    ],
    *,
    expected: Annotated[float, text_flag("X", "What the rate truly is, as far as you can tell.")],
    half_width: Annotated[float | None, text_flag("X", "How far its interval may reach.")] = None,
    options: Annotated[Given, options_of(cutline.sample_size)],
    as_json: JsonFlag = False,
) -> None:
    """Say how many labelled rows it takes to show a requirement, or to measure a rate."""
    size = cutline.sample_size(rate, expected=expected, half_width=half_width, **options)
    measure = find_measure(rate) if half_width else parse_constraints(rate)[0].measure
    assert measure.proportion is not None
    whole = measure.proportion.whole
    rows = {"flagged": "flagged rows", "unflagged": "unflagged rows", "total": "rows"}.get(
        whole, whole
    )
    outcome = "That shows the requirement four times in five"
    if half_width:
        outcome = f"The interval then reaches about {half_width:g} to either side"
    summary = Summary(
        f"Label {size:,} {rows}", [f"{outcome}, if {measure.words} is truly {expected:g}."], [], []
    )
    show(summary, {"rows": size, "out_of": whole}, as_json=as_json)
