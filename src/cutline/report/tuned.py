"""A tuned rule in words."""

from collections.abc import Mapping

from cutline.errors import counted, quoted
from cutline.measures.catalogue import CATALOGUE
from cutline.measures.counts import Counts
from cutline.report.blocks import Grid, Summary, confusion, number
from cutline.rules.threshold import Rule

MAIN_MEASURES = ("f1", "precision", "recall", "specificity", "accuracy", "flag_rate")


def tuned_summary(rule: Rule, beside: Mapping[str, Counts]) -> Summary:
    """The rule, its confusion matrix, and the main measures beside those of other cuts."""
    tuning = rule.tuning
    assert tuning is not None
    columns = {"tuned": tuning.counts, **beside}
    rows = [[n, *(number(float(CATALOGUE[n](c))) for c in columns.values())] for n in MAIN_MEASURES]
    sentence = (
        f"{tuning.measure} is {number(tuning.value)} on the {counted(tuning.rows, 'row')} it was "
        f"tuned on, with {quoted(tuning.pos_label)} as positive."
    )
    grids = [confusion(tuning.counts), Grid("Measures", ["", *columns], rows)]
    return Summary(
        f"Rule: {rule.describe(tuning.score_column or 'score')}", [sentence], grids, rule.findings
    )
