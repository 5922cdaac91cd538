"""Words on partial labels: how they arose, what they leave unknown, and what a proxy adds."""

from collections.abc import Iterator

import numpy as np

from cutline.data.columns import Column
from cutline.data.numbers import score_scale
from cutline.errors import InputError
from cutline.inference.partial import PartialOutcomes
from cutline.inference.partial_bins import Binned
from cutline.measures import CATALOGUE, Measure
from cutline.messages import Option, counted, format_share, joined, listed
from cutline.rules import Finding
from cutline.tally.auc import roc_auc
from cutline.tally.sources import Rows

# So many labels, with such a share of positives, are no chance among low scores.
FEW_LABELS = 10
PICKED_SHARE = 0.9
LABEL_THE_GAP = "Label a random sample of those rows: a few in a hundred will do."


def _gap_in_words(bins: Binned) -> str:
    imputation, tally, data = bins.imputation, bins.tally, bins.data
    lines, is_in_gap = imputation.lines, imputation.is_in_gap
    places = lines.bin[is_in_gap]
    low, high = tally.low[places].min(), tally.high[places].max()
    where = ""
    if data.segments is not None:
        groups = np.unique(data.segments.codes[is_in_gap])
        where = f" in {listed((data.segments.classes[code] for code in groups), most=3)}"
    rows = counted(lines.rows[is_in_gap].sum(), "row")
    return f"No label speaks for {rows}{where}, with scores from {low:.4g} to {high:.4g}"


def unknown_measure(measure: Measure, bins: Binned) -> InputError:
    return InputError(
        f"{_gap_in_words(bins)}, so {measure.words} is unknown. {LABEL_THE_GAP} Until then, tune ",
        Option("measure", "recall"),
        " under a floor on precision, which needs only the labels above the threshold.",
    )


def require_no_complaints(bins: Binned) -> None:
    """Refuse low scores whose labels are nearly all positive, and more so than high scores' are."""
    lines = bins.by_bin
    shares = lines.chance_of_label
    if not (sampled := np.flatnonzero(lines.labelled)).size:
        return
    # The labels of the lower half of all scores, or else of the last range that has any.
    is_low = (lines.rank < 0) | (shares == shares[sampled[-1]]) & (shares < shares.max())
    n_low, n_high = (lines.labelled[side].sum() for side in (is_low, ~is_low))
    if min(n_low, n_high) < FEW_LABELS or n_low >= lines.rows[is_low].sum() / 2:
        return
    low, high = (lines.positives[side].sum() for side in (is_low, ~is_low))
    if low >= PICKED_SHARE * n_low and high / n_high < low / n_low:
        raise InputError(
            f"Of the {counted(n_low, 'label')} on the lowest scores, {low:,.0f} are positive, a "
            "greater share than on the highest. Such rows seem to be labelled for being positive, "
            "as complaints are, and no method can correct for that. Blank those labels, and label "
            "a random sample of the rows that were not flagged."
        )


def check_gaps(bins: Binned, outcomes: PartialOutcomes) -> Iterator[Finding]:
    usual = (CATALOGUE[name] for name in ("precision", "recall", "f1"))
    if unknown := [measure.words for measure in usual if not outcomes.is_known(measure)]:
        message = (
            f"{_gap_in_words(bins)}. So {joined(unknown)} {'are' if unknown[1:] else 'is'} "
            f"unknown, and intervals span all that those rows could be. {LABEL_THE_GAP}"
        )
        yield Finding("unlabelled_range", message, grave=True)


def how_labelled(bins: Binned) -> str:
    data = bins.data
    labels = f"{len(data.labelled):,} of the {counted(len(data.scores), 'row')} have labels"
    if data.propensity is not None:
        return f"{labels}, each weighted by its given chance of one."
    chances = bins.imputation.lines.chance_of_label
    least, most = format_share(chances.min()), format_share(chances.max())
    cause = "the score and the group" if data.segments else "the score"
    spread = f"is about {most}" if least == most else f"ranges from {least} to {most}"
    return (
        f"{labels}. The chance of one {spread}. It is taken to depend on {cause} alone, and not "
        "on the truth (missing at random)."
    )


def about_the_proxy(bins: Binned) -> Iterator[str]:
    """The labels are weighted, so that the agreement holds for all the rows."""
    data, imputation = bins.data, bins.imputation
    truth = data.truth[data.labelled]
    if data.proxy is None or truth.all() or not truth.any():
        return
    proxy = data.proxy[data.labelled]
    rows = Rows(truth, proxy, score_scale(Column(proxy, "proxy")), imputation.weight[data.labelled])
    tally = rows.by_score().facing(descending=True)
    agreement = f"ranks the labels with a ROC AUC of {roc_auc(tally):.2f}"
    if len(tally) == 2:
        counts = tally.counts.at(1)
        sensitivity = format_share(float(CATALOGUE["recall"](counts)))
        specificity = format_share(float(CATALOGUE["specificity"](counts)))
        agreement = (
            f"agrees with {sensitivity} of the positive labels, and {specificity} of the "
            "negative ones"
        )
    use = "narrows the intervals" if imputation.uses_proxy else "adds nothing, and is not used"
    yield f"The proxy {agreement}. It {use}."
