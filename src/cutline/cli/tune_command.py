"""cutline tune"""

import warnings

import cutline
from cutline.api.evaluate import Evaluation
from cutline.api.save_report import write_report
from cutline.api.tune import tune_and_summarise
from cutline.cli.flags import LabelledFlags, SavedFlag, ScoreFlag, ValidateFlag
from cutline.cli.labelled import Labelled, read_labelled
from cutline.cli.printing import in_flag_words, show
from cutline.errors import CutlineWarning, InputError
from cutline.measures.catalogue import DEFAULT_MEASURE
from cutline.options import EvaluateOptions, ValidateOptions
from cutline.rules import BaseRule


def tune(
    flags: LabelledFlags,
    *,
    score: ScoreFlag = None,
    options: ValidateOptions,
    validate: ValidateFlag = True,
    output: SavedFlag = None,
) -> None:
    """Find the best threshold for a file of labels and scores."""
    if not validate and options.keys() & {"groups", "time", "cv"}:
        raise InputError("--groups, --time and --cv shape the validation. Drop --no-validate.")
    with read_labelled(flags, [score], options, output) as rows:
        arguments = *rows.scores, rows.measure or DEFAULT_MEASURE
        if validate:
            check = rows.call(cutline.validate, *arguments)
            rule = check.rule
            summary = check.summary()
        else:
            rule, summary = rows.call(tune_and_summarise, *arguments)
        if flags.report:
            result = check if validate else _in_sample(rows, rule)
            write_report(result, in_flag_words(summary), flags.report)
    if output:
        rule.save(output)
    show(summary, check.to_dict() if validate else rule.facts(), as_json=flags.as_json)


def _in_sample(rows: Labelled, rule: BaseRule) -> Evaluation:
    """The rule on its own rows, for a report's pictures."""
    rows.options = {n: v for n, v in rows.options.items() if n in EvaluateOptions.__annotations__}
    # The summary says that it is in sample, and tuning gave the other warnings.
    with warnings.catch_warnings(action="ignore", category=CutlineWarning):
        return rows.call(cutline.evaluate, *rows.scores, rule, measure=rows.measure)
