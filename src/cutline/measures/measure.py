"""What a measure is, all that it can declare of itself, and its name in words."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from cutline.arrays import Floats
from cutline.errors import InputError
from cutline.measures.counts import Counts

_SPELT = {
    "npv": "NPV",
    "fpr": "false positive rate",
    "fnr": "false negative rate",
    "youden": "Youden index",
    "gtppr": "G-TP/PR",
    "gmean": "G-mean",
    "hmean": "H-mean",
    "qmean": "Q-mean",
    "jaccard": "Jaccard",
    "mcc": "MCC",
    "lr_plus": "positive likelihood ratio",
    "lr_minus": "negative likelihood ratio",
    "roc_auc": "ROC AUC",
    "partial_auc": "partial AUC",
    "brier": "Brier score",
    "eer": "equal error rate",
    "aurc": "area under risk and coverage",
}

ZeroDivision: TypeAlias = Literal[0, 1, "skip"]
ZERO_DIVISIONS: tuple[ZeroDivision, ...] = (0, 1, "skip")
Average: TypeAlias = Literal["macro", "micro", "samples"]
Formula: TypeAlias = Callable[[Counts], Floats]

# Values this close, relative to their size, count as equal: sums of weights round.
TOLERANCE = 1e-12


def in_words(name: str) -> str:
    """f1_macro is macro F1, and flag_rate is flag rate."""
    if "+" in name:
        return " + ".join(map(in_words, name.split("+")))
    base, _, last = name.rpartition("_")
    if last in ("macro", "micro", "samples", "weighted"):
        return f"{last} {in_words(base)}"
    stem, at, size = name.partition("@")
    spelt = stem.upper() if re.fullmatch(r"f[\d.]+", stem) else _SPELT.get(stem, stem)
    return spelt.replace("_", " ") + at + size


@dataclass(frozen=True)
class Proportion:
    """The formula of a measure that is a share of some rows, and so has an exact binomial test.

    ``part`` and ``whole`` name attributes of `Counts`. ``grows`` says how the whole changes as
    more rows are flagged: 1 if it gains rows, -1 if it loses them, and 0 if it stays.
    """

    part: str
    whole: str
    grows: Literal[-1, 0, 1] = 0

    def __call__(self, counts: Counts) -> Floats:
        return np.asarray(getattr(counts, self.part) / getattr(counts, self.whole))


@dataclass(frozen=True, repr=False)
class Measure:
    """A vectorised function of the four counts, with the properties that Cutline relies on.

    Make your own with `measure`, `cost` or `cost_matrix`.

    Attributes
    ----------
    name : str
        What results and files call it. It has no other meaning.
    formula : callable
        From `Counts` to values, NaN where the measure is 0/0.
    greater_is_better : bool
        Whether tuning maximises it.
    monotone : bool
        With the class totals fixed, it moves one way with TP, and more FP never improves it.
        This is what lets the exact search skip whole ranges of scores.
    unit : float
        The size of the terms that cancel in it, which sets its rounding error near zero.
    average : {"macro", "micro", "samples"} or None
        How it is averaged over labels, classes or rows, if at all.
    bounds : tuple of float
        Its least and greatest value. A constraint must lie within them, and so do intervals.
    synonyms : str or None
        For a built-in measure, its other names, parted by spaces. None for any other measure.
    counts_rows : bool
        It is a number of rows, so its value says nothing of a batch of another size.
    multiclass_formula : callable or None
        Its meaning among several classes, from each class's counts against the rest.
    class_term : callable or None
        If it has one: what each class adds to a mean that rises and falls with it.
    best_at_prior : bool
        For calibrated probabilities, its best threshold is the share of positives.
    gains_from_chance : bool
        Flagging a random part of some tied rows can beat every threshold.
    as_costs : tuple of float or None
        The costs of a false alarm and of a miss that lead to the same decisions.
    by_support : bool
        In its macro average, each label counts by its number of positives.
    margin_on : Proportion or None
        The share that it is, if that rises and falls with the threshold. It then takes a margin,
        and a guarantee tests it on a grid of cuts.
    is_price : bool
        It is what a cascade pays, and not how well it answers.
    is_against_last : bool
        It is a cascade's difference from its last stage, and so 0 for that stage alone.
    said_as : str or None
        The synonym by which the user asked for it.

    Examples
    --------
    >>> product = cutline.measure(lambda tpr, tnr, p: tpr * tnr)
    >>> float(product(cutline.Counts(tp=8, fp=5, fn=2, tn=5)))
    0.4
    """

    name: str
    formula: Formula
    greater_is_better: bool = True
    monotone: bool = True
    unit: float = 0.0
    average: Average | None = None
    bounds: tuple[float, float] = (-math.inf, math.inf)
    synonyms: str | None = None
    counts_rows: bool = False
    multiclass_formula: Formula | None = None
    best_at_prior: bool = False
    gains_from_chance: bool = False
    as_costs: tuple[float, float] | None = None
    class_term: Formula | None = field(default=None, compare=False, kw_only=True)
    by_support: bool = field(default=False, kw_only=True)
    margin_on: Proportion | None = field(default=None, compare=False, kw_only=True)
    is_price: bool = field(default=False, compare=False, kw_only=True)
    is_against_last: bool = field(default=False, compare=False, kw_only=True)
    said_as: str | None = field(default=None, compare=False, kw_only=True)

    @property
    def words(self) -> str:
        """What to call it in a sentence: the user's own word, if they used another name."""
        if self.is_money:
            return "cost a row"
        return self.said_as or (in_words(self.name) if self.synonyms is not None else self.name)

    @property
    def is_money(self) -> bool:
        """Whether it is a mean cost a row."""
        return False

    @property
    def base_name(self) -> str:
        """The name without its average."""
        return self.name.removesuffix("_weighted" if self.by_support else f"_{self.average}")

    @property
    def sign(self) -> int:
        """Multiply by this, and greater is better."""
        return 1 if self.greater_is_better else -1

    @property
    def is_saved_by_name(self) -> bool:
        """Whether the name in a rule's file is enough to get this measure back."""
        return self.synonyms is not None

    @property
    def proportion(self) -> Proportion | None:
        """What it counts, if it is a plain share of the decisions. Those take a margin."""
        share = self.formula if isinstance(self.formula, Proportion) else self.margin_on
        return share if self.average in (None, "micro") else None

    @property
    def exact_test(self) -> Proportion | None:
        """What a guarantee counts. A micro average has none: a row's labels are not independent."""
        return self.formula if isinstance(self.formula, Proportion) and not self.average else None

    @property
    def depends_on_prevalence(self) -> bool:
        """False for a share of one class's rows, such as recall."""
        return self.exact_test is None or self.exact_test.whole not in ("positives", "negatives")

    @property
    def is_testable(self) -> bool:
        """Whether a guarantee can be given for it."""
        return self.proportion is not None and not self.average

    @property
    def has_a_peak(self) -> bool:
        """Whether it is a share that rises and then falls as more rows are flagged."""
        return self.margin_on is not None

    @property
    def is_flag_rate(self) -> bool:
        """Whether it is the share of rows that are flagged, under any name."""
        return isinstance(self.formula, Proportion) and self.formula.part == "flagged"

    @property
    def _denominator(self) -> str:
        """The attribute of `Counts` that has the rows which it rests on."""
        return self.exact_test.whole if self.exact_test else "total"

    @property
    def is_across_groups(self) -> bool:
        """Whether it compares the groups of ``by`` with each other."""
        return False

    @property
    def is_about_answers(self) -> bool:
        """Whether a flag means that a model answers."""
        return False

    @property
    def needs_true_negatives(self) -> bool:
        few, many = self(Counts(*np.array([[3, 2, 1, 10], [3, 2, 1, 100]], dtype=float).T))
        return bool(few != many)

    def require_no_true_negatives(self) -> None:
        if self.needs_true_negatives:
            raise InputError(
                f"{self.name} needs true negatives, and detections and events have none. Choose "
                "one such as f1, precision or recall, or a rate of false alarms."
            )

    @property
    def special_data(self) -> dict[str, str]:
        """What only some families of rules can handle, and the message from those that cannot."""
        unfit = f"{self.name} does not apply to {{}}. Choose another."
        needed = {"order": self.needs_order, "bands": self.needs_bands}
        found = {name: unfit for name, is_needed in needed.items() if is_needed}
        if self.costs_by_row:
            found["costs by row"] = "Costs by row do not apply to {}. Use fixed ones."
        return found

    @property
    def costs_by_row(self) -> dict[str, Any]:
        """The arrays or column names that it needs beside the labels and the scores."""
        return {}

    @property
    def suits_classes(self) -> bool:
        """Whether it has a meaning among several classes."""
        if self.average:
            return self.average != "samples"
        return self.multiclass_formula is not None

    @property
    def joins_labels(self) -> bool:
        """Whether it adds a micro average to a macro one, so that no label can be tuned alone."""
        return False

    @property
    def needs_order(self) -> bool:
        """Whether it counts how far apart two classes are."""
        return False

    @property
    def suits_order(self) -> bool:
        """Whether cut points among ordered classes can be tuned for it. Accuracy can."""
        return self.needs_order or (self.as_costs is not None and not self.average)

    @property
    def needs_bands(self) -> bool:
        """Whether it is about the rows between two thresholds."""
        return False

    def with_micro(self, macro: Floats, total: Counts, zero_division: ZeroDivision) -> Floats:
        """The value of a macro measure, from its mean over labels and from their summed counts."""
        return macro

    def class_costs(self, classes: Sequence[Any]) -> Floats | None:
        """If it sums a cost for each true and chosen class: those, by true class."""
        return None

    def averaged(self, average: Average) -> Self:
        """The same formula, marked to be averaged."""
        return replace(self, name=f"{self.base_name}_{average}", average=average, said_as=None)

    def weighted(self) -> Self:
        """The same formula, marked to be averaged over labels by their support."""
        return replace(self.averaged("macro"), name=f"{self.base_name}_weighted", by_support=True)

    def label_weights(self, counts: Counts) -> float | Floats:
        """What each label counts for in a macro average."""
        return np.asarray(counts.positives, dtype=float) if self.by_support else 1.0

    def __call__(self, counts: Counts, zero_division: ZeroDivision = "skip") -> Floats:
        """The value for each matrix. With ``"skip"``, an undefined one stays NaN."""
        if getattr(counts.tp, "dtype", None) != np.float64:
            counts = counts.map(lambda cell: np.asarray(cell, dtype=np.float64))
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            values = np.asarray(self.formula(counts))
        if zero_division == "skip":
            return values
        return np.where(np.isnan(values), float(zero_division), values)

    def slack(self, value: float | Floats) -> float | Floats:
        """How far from ``value`` a result may lie and still tie with it."""
        if isinstance(value, float):
            return TOLERANCE * max(abs(value) if math.isfinite(value) else 0, self.unit)
        return TOLERANCE * np.maximum(np.where(np.isfinite(value), np.abs(value), 0), self.unit)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.name}>"
