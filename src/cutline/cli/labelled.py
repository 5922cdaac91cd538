"""From the flags of a command that reads labelled rows to the arguments of the library."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from cutline.cli.files.number_cells import numbers
from cutline.cli.files.opening import Table
from cutline.cli.files.wide import zero_or_one
from cutline.cli.flags import OPTION_FLAGS, MeasureFlags
from cutline.cli.selection import Selection, named_or_guessed
from cutline.errors import InputError, NeedsMemoryError
from cutline.measures.costs import cost
from cutline.measures.measure import Measure
from cutline.messages import quoted

T = TypeVar("T")

MOST_ROWS_IN_MEMORY = 12_000_000
_COLUMN_OPTIONS = [name for name, flag in OPTION_FLAGS.items() if flag.metavar == "COL"]
_PARSERS: dict[str, Callable[[Selection, str], str]] = {
    "sample_weight": Selection.numbers,
    "time": Selection.moments,
}


def side_names(measure: MeasureFlags, options: Mapping[str, Any]) -> list[str]:
    """The columns that the flags name, other than the labels and the scores."""
    costs = [_amount(text) for text in (measure.cost_fp, measure.cost_fn) if text]
    named = [*costs, *map(options.get, _COLUMN_OPTIONS)]
    return [name for name in named if isinstance(name, str)]


def wanted_measure(flags: MeasureFlags, columns: Selection) -> str | Measure | None:
    """The measure named, or the one that the costs make."""
    if flags.cost_fp is None and flags.cost_fn is None:
        if flags.measure == "cost":
            raise InputError("Say what mistakes cost, with --cost-fp and --cost-fn.")
        return flags.measure
    if flags.cost_fp is None or flags.cost_fn is None:
        raise InputError("Give both --cost-fp (a false alarm) and --cost-fn (a miss).")
    if flags.measure not in (None, "cost"):
        raise InputError(f"Costs are a measure, so leave out --measure {quoted(flags.measure)}.")
    amounts = map(_amount, (flags.cost_fp, flags.cost_fn))
    fp, fn = (columns.numbers(each) if isinstance(each, str) else each for each in amounts)
    return cost(fp=fp, fn=fn)


def _amount(text: str) -> float | str:
    """A cost is a number, or else the name of a column."""
    try:
        return float(text)
    except ValueError:
        return text


@dataclass
class Labelled:
    """A file's selected columns, by the names that the library is to be given.

    ``scores`` is empty where a model makes them. ``options`` name the file's own spellings.
    """

    columns: Selection
    label: str
    scores: list[str]
    measure: str | Measure | None
    options: dict[str, Any]

    def call(self, function: Callable[..., T], *arguments: object, **more: object) -> T:
        """Call the library with the label and the options, on the file as it streams if large."""
        call = partial(function, self.label, *arguments, **self.options, **more)
        if not self.columns.nested and self.columns.table.count_rows() > MOST_ROWS_IN_MEMORY:
            with suppress(NeedsMemoryError):
                return call(data=self.columns.lazy())
        return call(data=self.columns.collected())


def select_labelled(
    table: Table,
    label: str | None,
    scores: Sequence[str | None],
    measure: MeasureFlags,
    given: Mapping[str, Any],
    segments: Collection[str] | None = None,
    unusable: Sequence[str] = (),
) -> Labelled:
    """Select the columns, guessing a label or a score that is None among those not ``unusable``.

    ``segments`` are those that a rule knows.
    """
    columns = Selection(table)
    options = dict(given)
    wanted = wanted_measure(measure, columns)
    others = [*side_names(measure, given), *unusable]
    truth = label and columns.several(label, zero_or_one, besides=next(iter(scores), None))
    if not truth:
        truth = named_or_guessed(table, "label", label, *scores, *others)
        options |= columns.labels(truth, given.get("pos_label"), given.get("ignore_labels"))
    parsers = _PARSERS | {"by": partial(Selection.segments, known=segments)}
    for name in _COLUMN_OPTIONS:
        if name in given:
            options[name] = parsers.get(name, Selection.keys)(columns, given[name])
    if given.get("zero_division") in ("0", "1"):
        options["zero_division"] = int(given["zero_division"])
    found = [
        (score and columns.several(score, numbers, besides=truth))
        or columns.numbers(named_or_guessed(table, "score", score, truth, *others))
        for score in scores
    ]
    return Labelled(columns, truth, found, wanted, options)
