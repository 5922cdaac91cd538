"""`triage`: flag, review or clear."""

from typing import Any, Unpack, cast

from cutline.api.tune import tune
from cutline.errors import InputError
from cutline.measures.constraints import Requirements, parse_constraints
from cutline.measures.ends import ENDS, REVIEW_RATE, End, end_of
from cutline.messages import Option
from cutline.options import TriageOptions, TuneOptions, takes_options
from cutline.rules.bands import Bands


@takes_options
def triage(
    y_true: Any,
    y_score: Any,
    *,
    flag: Requirements,
    clear: Requirements,
    **options: Unpack[TriageOptions],
) -> Bands:
    """Flag the surest rows and clear the safest, leaving as few as possible for review.

    It is `tune` for ``"review_rate"`` subject to both requirements, and `validate` and `compare`
    take it in that form.

    Parameters
    ----------
    y_true, y_score : array-like or str
        Labels of two classes, and a finite score for each.
    flag : str or list of str
        Constraints on the flagged rows: on precision, fpr, specificity, flag_rate or flagged.
    clear : str or list of str
        Constraints on the cleared rows: on npv, recall or fnr. A reviewed positive is not missed.
    guarantee : float, optional
        The probability that all constraints, at both ends, hold on new rows too.
    method : {"exact", "smooth"}
        With ``"smooth"``, they must also hold on the counts that a smooth curve expects.
    data, sample_weight, frequency, pos_label, drop_missing, ignore_labels, direction, prevalence
        As in `tune`.

    Returns
    -------
    Bands
        With the actions ``"flag"``, ``"review"`` and ``"clear"``. Its ``value`` is the share of the
        tuning rows in review. An end that no rows can have is left empty, with a grave finding.

    Raises
    ------
    InputError
        If the data or an option cannot be used.
    InfeasibleError
        If both ends would be empty.

    References
    ----------
    Chow (1970), "On optimum recognition error and reject tradeoff", IEEE Transactions on
    Information Theory 16.

    Examples
    --------
    >>> y = [0, 0, 0, 1, 0, 1, 1, 1]
    >>> bands = cutline.triage(y, range(8), flag="precision>=0.95", clear="npv>=0.99")
    >>> bands.threshold, bands.value
    ({'flag': 5.0, 'review': 3.0}, 0.25)
    """
    wanted = cast(TuneOptions, {"subject_to": at_their_ends(flag, clear), **options})
    return cast(Bands, tune(y_true, y_score, REVIEW_RATE, **wanted))


def at_their_ends(flag: Requirements, clear: Requirements) -> list[str]:
    """All the constraints, if each is on a measure of the end that it was given for."""
    given: dict[End, Requirements] = {"flag": flag, "clear": clear}
    texts = []
    for end, requirements in given.items():
        for constraint in parse_constraints(requirements):
            if end_of(constraint.measure) != end:
                fault = f" takes {ENDS[end]}; got {constraint}, which judges the other end."
                raise InputError(Option(end), fault)
            texts.append(str(constraint))
    return texts
