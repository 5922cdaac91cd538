"""From a command's file and column options to the library's arguments."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import polars as pl

from cutline.atomic import will_read
from cutline.cli.files.guessing import guess_column
from cutline.cli.files.number_cells import MISSING, mostly_numbers, numbers
from cutline.cli.files.opening import Table, open_table
from cutline.cli.files.spellings import classes, group_names, keys
from cutline.cli.files.totals import totalled_column
from cutline.cli.files.wide import holds_collections, matching, nested_cells
from cutline.cli.flags import Format
from cutline.cli.printing import say
from cutline.errors import InputError
from cutline.messages import quoted

MOST_ROWS_IN_MEMORY = 12_000_000
Parser: TypeAlias = Callable[[Table, str], pl.Expr]


@contextmanager
def opened(
    file: str, format: Format, names: Sequence[str | None], *, may_be_replaced: bool = False
) -> Iterator[Table]:
    """A table whose errors name lines. ``names`` help to find its header."""
    if Path(file).is_dir():
        will_read(Path(file))
    with open_table(file, format, [name for name in names if name]) as table:
        if not may_be_replaced:
            for path in [Path("/dev/stdin")] if file == "-" else table.paths:
                will_read(path)
        try:
            yield table
        except InputError as error:
            raise error.with_rows(table.layout.place) from None


def named_or_guessed(table: Table, option: str, name: str | None, *taken: str | None) -> str:
    """The column that an option names, or else the one that its name or its values point to."""
    if name is not None:
        return name if option == "score" and "*" in name else table.find(name)
    others = [table.find(other) for other in taken if other and "*" not in other]
    guess, reason = guess_column(table, option, others)
    say(f"Using column {quoted(guess)} as --{option}: {reason}.")
    return guess


@dataclass
class Selection:
    """Gathers the columns that a command needs, each parsed for its role.

    ``nested`` holds the columns of lists or objects, which are read at once.
    """

    table: Table
    parsed: dict[str, pl.Expr] = field(default_factory=dict)
    nested: dict[str, list[Any]] = field(default_factory=dict)

    @property
    def number_columns(self) -> list[str]:
        """The file's columns that are read as numbers."""
        schema = self.lazy().collect_schema()
        read = (each for name, each in self.parsed.items() if schema[name].is_numeric())
        return [name for each in read for name in each.meta.root_names()]

    def numbers(self, name: str) -> str:
        return self._add(name, numbers(self.table, self.table.find(name)))

    def scores(self, name: str, besides: str | None = None, *, of_classes: bool = False) -> str:
        """Add a column of numbers, of lists or of objects, or the columns that a pattern fits."""
        return self.several(name, numbers, besides, of_classes=of_classes) or self.numbers(name)

    def as_named(self, name: str) -> str:
        """Add a column of numbers under this very name, however the file spells it."""
        self.parsed[name] = numbers(self.table, self.table.find(name))
        return name

    def keys(self, name: str) -> str:
        return self._add(name, keys(self.table, self.table.find(name)))

    def segments(self, name: str, known: Collection[str] | None) -> str:
        """Add a column of segments, spelt as the rule that will decide on them spells them."""
        return self._add(name, group_names(self.table, self.table.find(name), known or ()))

    def moments(self, name: str) -> str:
        """A column of times. Text that is all numbers must sort as numbers."""
        if self.table.schema[self.table.find(name)] == pl.String and not self._months(name):
            with suppress(InputError):
                return self.numbers(name)
        return self.keys(name)

    def _months(self, name: str) -> bool:
        """Whether values are like 01.2025, which as a number comes before 02.2024."""
        months = keys(self.table, self.table.find(name)).str.contains(r"^\d\d?\.(19|20)\d\d$")
        return bool(self.table.frame.select(months.all()).collect().item())

    def labels(self, name: str, positive: Any, ignored: Sequence[str] | None) -> dict[str, Any]:
        """Add the label column. Returns the options that name labels, in its spelling."""
        if self.table.schema[name].is_numeric() and positive is None and not ignored:
            self.keys(name)  # Numbers have one spelling, so a pass over them can be saved.
            return {}
        found = classes(self.table, name)
        self._add(name, found.expression)
        ignore_labels = [found.spelt(label) for label in ignored] if ignored else None
        for key, label in found.by_key.items():
            if key in MISSING and label not in (found.spelt(positive), *(ignore_labels or ())):
                say(f"Reading {quoted(label)} as a class. If it marks a gap, use --ignore-label.")
        return {"pos_label": found.spelt(positive), "ignore_labels": ignore_labels}

    def several(
        self, name: str, parse: Parser, besides: str | None = None, *, of_classes: bool = False
    ) -> str | None:
        """Add what a pattern or a nested column stands for. None if it is a plain column."""
        if "*" in name and name not in self.table.columns:
            for found in matching(self.table, name, besides):
                # A bare star also fits the words that stand beside the classes' scores.
                if not (of_classes and name == "*") or mostly_numbers(self.table, found):
                    self.parsed[found] = parse(self.table, found)
            return name
        name = self.table.find(name)
        if not holds_collections(self.table, name):
            return None
        self.nested[name] = nested_cells(self.table, name)
        return name

    def lazy(self) -> pl.LazyFrame:
        return self.table.frame.select(e.alias(name) for name, e in self.parsed.items())

    def frame(self) -> pl.DataFrame:
        frame = self.lazy().collect(engine="streaming")
        if self.table.text_layouts and (name := totalled_column(frame)):
            say(
                f"The last row of {self.table.name} looks like totals: its {quoted(name)} is the "
                "sum of the others. It is read as a row, so delete it if it is none."
            )
        return frame

    @property
    def is_large(self) -> bool:
        return not self.nested and self.table.count_rows() > MOST_ROWS_IN_MEMORY

    def held_or_lazy(self) -> pl.LazyFrame | dict[str, Any]:
        return self.lazy() if self.is_large else self.collected()

    def collected(self) -> dict[str, Any]:
        """Every column, in memory."""
        return {**self.frame().to_dict(), **self.nested}

    def _add(self, name: str, expression: pl.Expr) -> str:
        column = self.table.find(name)
        self.parsed.setdefault(column, expression)
        return column
