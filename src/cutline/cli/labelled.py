"""From the flags of a command that reads labelled rows to the arguments of the library."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from cutline.cli.files.number_cells import numbers
from cutline.cli.files.wide import zero_or_one
from cutline.cli.flags import OPTION_FLAGS, LabelledFlags
from cutline.cli.selection import Selection, named_or_guessed, opened, require_other_file
from cutline.errors import InputError, NeedsMemoryError
from cutline.measures import Measure
from cutline.measures.catalogue import DEFAULT_MEASURE
from cutline.measures.costs import cost
from cutline.messages import quoted

T = TypeVar("T")

MOST_ROWS_IN_MEMORY = 12_000_000
_COLUMN_OPTIONS = [name for name, flag in OPTION_FLAGS.items() if flag.metavar == "COL"]


def _wanted_measure(flags: LabelledFlags, columns: Selection) -> str | Measure | None:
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

    @property
    def goal_measure(self) -> str | Measure:
        return DEFAULT_MEASURE if self.measure is None else self.measure

    def call(self, function: Callable[..., T], *arguments: object, **more: object) -> T:
        """Call the library with the label and the options, on the file as it streams if large."""
        call = partial(function, self.label, *arguments, **self.options, **more)
        if not self.columns.nested and self.columns.table.count_rows() > MOST_ROWS_IN_MEMORY:
            with suppress(NeedsMemoryError):
                return call(data=self.columns.lazy())
        return call(data=self.columns.collected())


@contextmanager
def read_labelled(
    flags: LabelledFlags,
    scores: Sequence[str | None],
    given: Mapping[str, Any],
    output: Path | None = None,
    segments: Collection[str] | None = None,
    unusable: Sequence[str] = (),
) -> Iterator[Labelled]:
    """Open the file, and select its columns.

    A label or a score that is None is guessed, but not among the ``unusable`` columns.
    ``segments`` are those that a rule knows.
    """
    if output and flags.report and output.resolve() == flags.report.resolve():
        raise InputError("--output and --report name the same file. Give each its own.")
    costs = [_amount(text) for text in (flags.cost_fp, flags.cost_fn) if text]
    mentioned = [*costs, *map(given.get, _COLUMN_OPTIONS), *unusable]
    taken = [name for name in mentioned if isinstance(name, str)]
    with opened(flags.file, flags, [flags.label, *scores, *taken]) as table:
        require_other_file(output, *table.paths)
        require_other_file(flags.report, *table.paths)
        columns = Selection(table)
        measure = _wanted_measure(flags, columns)
        label = flags.label and columns.several(flags.label, zero_or_one, next(iter(scores), None))
        options = dict(given)
        if not label:
            label = named_or_guessed(table, "label", flags.label, *scores, *taken)
            options |= columns.labels(label, given.get("pos_label"), given.get("ignore_labels"))
        options |= _select_side_columns(columns, given, segments)
        if given.get("zero_division") in ("0", "1"):
            options["zero_division"] = int(given["zero_division"])
        if given.get("direction") == "":
            del options["direction"]
        score_names = [_select_score(columns, score, label, taken) for score in scores]
        yield Labelled(columns, label, score_names, measure, options)


def _select_side_columns(
    columns: Selection, given: Mapping[str, Any], segments: Collection[str] | None
) -> dict[str, str]:
    parsers: dict[str, Callable[[str], str]] = {
        "sample_weight": columns.numbers,
        "frequency": columns.numbers,
        "time": columns.moments,
        "by": partial(columns.segments, known=segments),
    }
    names = (name for name in _COLUMN_OPTIONS if name in given)
    return {name: parsers.get(name, columns.keys)(given[name]) for name in names}


def _select_score(columns: Selection, name: str | None, label: str, taken: list[str]) -> str:
    if name and (several := columns.several(name, numbers, besides=label)):
        return several
    return columns.numbers(named_or_guessed(columns.table, "score", name, label, *taken))
