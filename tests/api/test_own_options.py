"""Every pair of the options that only one function has works, or is refused for a known reason."""

from itertools import combinations_with_replacement

import numpy as np
import pytest

import cutline
from tests.samples import gaussian

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
TRUTH, SCORES = gaussian(600, share=0.3)
ROW = np.arange(600)
TABLE = {
    "y": TRUTH,
    "s": SCORES,
    "w": 1 + ROW % 3,
    "site": ROW % 2,
    "day": np.datetime64("2026-01-01") + ROW // 100,
}
RULE = cutline.tune("y", "s", data=TABLE)
COMMON = {"by": "site", "drop_missing": True}
WEIGHTS = {"sample_weight": "w", "frequency": "w", "direction": "lower", "guarantee": 0.9}
CALLS = {
    "budget": (lambda **more: cutline.budget("s", "flag_rate<=10%", **more), COMMON | WEIGHTS),
    "monitor": (
        lambda **more: cutline.monitor(RULE, "s", **more),
        COMMON
        | {
            "y_true": "y",
            "time": "day",
            "period": "week",
            "assume": "calibration",
            "measure": "mcc",
            "pos_label": True,
            "confidence_level": 0.8,
        },
    ),
    "evaluate": (
        lambda **more: cutline.evaluate("y", "s", 0.4, subject_to="recall>=0.5", **more),
        COMMON
        | WEIGHTS
        | {
            "baseline": 0.2,
            "show": "diagnostic,pauc@0.2",
            "intervals": "classical",
            "prevalence": 0.1,
            "groups": ROW // 4,
            "measure": "f1_macro",
        },
    ),
}


def reason_to_refuse(names):
    unequal = names & {"sample_weight", "prevalence"}
    if (unequal and "guarantee" in names) or (
        "intervals" in names and (unequal or "groups" in names)
    ):
        return "rows of equal weight"
    return "`time`" if "period" in names and "time" not in names else None


@pytest.mark.parametrize(
    ("function", "pair"),
    [
        (name, pair)
        for name, (_, known) in CALLS.items()
        for pair in combinations_with_replacement(known, 2)
    ],
    ids=str,
)
def test_a_pair(function, pair):
    call, known = CALLS[function]
    options = {name: known[name] for name in pair}
    if reason := reason_to_refuse(set(pair)):
        with pytest.raises(cutline.InputError, match=reason):
            call(data=TABLE, **options)
    else:
        result = call(data=TABLE, **options)
        assert "flag" in repr(result).lower()
        assert result.metrics()
