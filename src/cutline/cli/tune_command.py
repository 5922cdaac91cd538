"""cutline tune"""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import cutline
from cutline.api.tune import tune_and_summarise
from cutline.cli.flags import BaselineFlag, LabelledFlags, SavedFlag, ScoresFlag, ValidateFlag
from cutline.cli.labelled import Labelled, one_or_several, read_labelled, todays_rule
from cutline.cli.presenting import write_extras
from cutline.cli.printing import say, show
from cutline.display.blocks import Summary
from cutline.errors import CutlineWarning, InputError
from cutline.options import EvaluateOptions, ValidateOptions, with_defaults
from cutline.rules import BaseRule
from cutline.uncertainty.estimate import make_sampling


def tune(
    flags: LabelledFlags,
    *,
    score: ScoresFlag = None,
    options: ValidateOptions,
    baseline: BaselineFlag = None,
    validate: ValidateFlag = True,
    output: SavedFlag = None,
) -> None:
    """Find the best threshold for a file of labels and scores."""
    if not validate and options.keys() & {"groups", "time", "cv"}:
        raise InputError("--groups, --time and --cv shape the validation. Drop --no-validate.")
    with read_labelled(flags, [one_or_several(score)], options) as rows:
        _take_the_plans_goal(rows)
        if rows.measure is None and rows.has_many_classes:
            rows.measure = "f1_macro"
            say("Using f1_macro as --measure: there are several classes.")
        rule, summary, content = (_validated if validate else _in_sample)(
            rows, flags, todays_rule(baseline)
        )
    if output:
        rule.save(output)
    show(summary, content, as_json=flags.as_json)


def _take_the_plans_goal(rows: Labelled) -> None:
    """Whatever the command leaves out of it, unless it has a measure of its own."""
    plan = rows.options.get("plan")
    if plan is None or rows.measure is not None:
        return
    if not plan.measure_saved:
        raise InputError(f"The plan is for your own {plan.measure}. Give --measure, or use Python.")
    rows.measure = plan.measure
    rows.options = {"subject_to": plan.constraints, "guarantee": plan.guarantee} | rows.options


def _validated(
    rows: Labelled, flags: LabelledFlags, baseline: object
) -> tuple[BaseRule, Summary, dict[str, Any]]:
    check = rows.call(cutline.validate, *rows.scores, rows.goal_measure, baseline=baseline)
    summary = check.summary()
    write_extras(check, summary, flags)
    return check.rule, summary, check.to_dict()


def _in_sample(
    rows: Labelled, flags: LabelledFlags, baseline: object
) -> tuple[BaseRule, Summary, dict[str, Any]]:
    make_sampling(with_defaults(rows.options))  # A bad --confidence-level is an error here too.
    rule, summary = rows.call(tune_and_summarise, *rows.scores, rows.goal_measure, baseline)
    if flags.report or flags.table:
        options = {n: v for n, v in rows.options.items() if n in EvaluateOptions.__annotations__}
        evaluate = partial(replace(rows, options=options).call, cutline.evaluate, *rows.scores)
        # The summary says that it is in sample, and tuning gave the other warnings.
        with warnings.catch_warnings(action="ignore", category=CutlineWarning):
            write_extras(evaluate(rule, measure=rows.measure), summary, flags)
    return rule, summary, rule.facts()
