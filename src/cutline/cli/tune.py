"""cutline tune"""

from typing import Any

import cutline
from cutline.cli import options as o
from cutline.cli.reading import Selection, named_or_guessed, opened, zero_division_of
from cutline.cli.speaking import show
from cutline.inputs.files.table import Format
from cutline.report.tuned import tuned_summary


def tune(
    file: o.File,
    label: o.Label = None,
    score: o.Score = None,
    measure: o.Measure = None,
    method: o.Method = "exact",
    positive: o.Positive = None,
    direction: o.Direction = None,
    weight: o.Weight = None,
    zero_division: o.ZeroDivision = "0",
    drop_missing: o.DropMissing = False,
    ignore_label: o.IgnoreLabel = None,
    output: o.Saved = None,
    as_json: o.Json = False,
    separator: o.Separator = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
) -> None:
    """Find the best threshold for a file of labels and scores."""
    with opened(file, Format(separator, decimal, encoding), [label, score], [output]) as table:
        columns = Selection(table)
        label = named_or_guessed(table, "label", label, score, weight)
        score = columns.numbers(named_or_guessed(table, "score", score, label, weight))
        reading: dict[str, Any] = columns.labels(label, positive, ignore_label) | {
            "sample_weight": columns.numbers(weight),
            "direction": direction or "higher",
            "zero_division": zero_division_of(zero_division),
            "drop_missing": drop_missing,
            "data": columns.frame(),
        }
        choosing: dict[str, Any] = {"method": method}
        rule = cutline.tune(label, score, measure or "f1", **choosing, **reading)
        beside = {}
        if rule.tuning.score_range[0] >= 0 and rule.tuning.score_range[1] <= 1:
            cuts = cutline.curve(label, score, **reading)
            flagged = (
                cuts.thresholds >= 0.5 if rule.direction == "higher" else cuts.thresholds <= 0.5
            )
            beside["at 0.5"] = cuts.counts.at(flagged.sum() - 1)
    if output:
        rule.save(output)
    content = {"threshold": rule.threshold, "comparison": rule.comparison} | vars(rule.tuning)
    show(tuned_summary(rule, beside), content, as_json=as_json)
