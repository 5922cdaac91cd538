"""`calibrate`: the curve behind ``method="smooth"``, for its own sake."""

from typing import Any, Unpack

from cutline.findings.evidence import roc_auc
from cutline.inputs.binary_data import read_two_classes
from cutline.measures import Goal
from cutline.measures.catalogue import DEFAULT_MEASURE
from cutline.options import RowOptions, takes_options, with_defaults
from cutline.probability.calibration import Calibration, PairCalibration
from cutline.probability.fitting import fit_calibration
from cutline.tally.refine import evenly_fine
from cutline.tasks.binary import MemoryBinaryTask


@takes_options
def calibrate(y_true: Any, y_score: Any, **options: Unpack[RowOptions]) -> Calibration:
    """Fit a smooth curve of P(positive | score), on any score scale and in either direction.

    The curve is not forced to be monotone.

    Parameters
    ----------
    y_true, y_score : array-like or str
        Labels of two classes, and a finite score for each.
    data, sample_weight, pos_label, drop_missing, ignore_labels
        As in `tune`.

    Returns
    -------
    Calibration
        Its ``predict`` turns scores into probabilities.

    Raises
    ------
    InputError
        If the data cannot be used, or holds only one class.

    Examples
    --------
    >>> calibration = cutline.calibrate([0, 0, 0, 1] * 500 + [0, 1] * 500, [-2] * 2000 + [3] * 1000)
    >>> calibration.predict([-2, 3]).round(2)
    array([0.25, 0.5 ])
    """
    data = read_two_classes(y_true, y_score, with_defaults(options))
    task = MemoryBinaryTask(data, Goal(DEFAULT_MEASURE))
    task.require_both_classes()
    tally = evenly_fine(task.source, task.overview)
    fitted = fit_calibration(tally.facing(descending=roc_auc(tally) >= 0.5), data.scale)
    pair = data.origin.score_pair
    return fitted if pair is None else PairCalibration(**vars(fitted), pair=pair)
