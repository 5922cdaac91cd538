"""`calibrate`: the curve behind ``method="smooth"``, for its own sake."""

from collections.abc import Iterable
from typing import Any

from cutline.findings.evidence import roc_auc
from cutline.inputs.binary_data import read_binary
from cutline.inputs.dropping import Reading
from cutline.measures.goal import make_goal
from cutline.probability.calibration import Calibration
from cutline.probability.fitting import fit_calibration
from cutline.tally.memory import Rows
from cutline.tally.refine import evenly_fine
from cutline.tuning.binary import both_classes


def calibrate(
    y_true: Any,
    y_score: Any,
    *,
    data: Any = None,
    sample_weight: Any = None,
    pos_label: Any = None,
    drop_missing: bool = False,
    ignore_labels: Iterable[Any] | None = None,
) -> Calibration:
    """Fit a smooth curve of P(positive | score), on any score scale and in either direction.

    The curve is not forced to be monotone. The options are those of `tune`.

    Examples
    --------
    >>> import cutline
    >>> calibration = cutline.calibrate([0, 0, 0, 1] * 500 + [0, 1] * 500, [-2] * 2000 + [3] * 1000)
    >>> calibration.predict([-2, 3]).round(2)
    array([0.25, 0.5 ])
    """
    reading = Reading(data, sample_weight, pos_label, drop_missing, ignore_labels)
    rows = read_binary(y_true, y_score, reading)
    source = Rows.of(rows)
    tally = evenly_fine(source, both_classes(source, rows.origin, make_goal("f1")))
    return fit_calibration(tally.facing(descending=roc_auc(tally) >= 0.5), rows.scale)
