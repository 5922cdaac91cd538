"""From a command's file and column options to the library's arguments."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from cutline.cli.files import wide
from cutline.cli.files.guessing import only_plausible
from cutline.cli.files.number_cells import MISSING, numbers
from cutline.cli.files.opening import Format, Table, open_table
from cutline.cli.files.spellings import classes, group_names, keys
from cutline.cli.printing import say
from cutline.errors import InputError, quoted


@contextmanager
def opened(
    file: str, format: Format, names: Sequence[str | None], outputs: Sequence[Path | None] = ()
) -> Iterator[Table]:
    """A table whose errors name lines, and which no output may overwrite."""
    with open_table(file, format, [name for name in names if name]) as table:
        for output in outputs:
            require_other_file(output, *table.paths)
        try:
            yield table
        except InputError as error:
            raise error.moved(table.place) from None


def require_other_file(output: Path | None, *inputs: Path | None) -> None:
    """Refuse to write over something that the command reads."""
    existing = [path for path in inputs if path and path.exists()]
    if output and output.exists() and any(map(output.samefile, existing)):
        raise InputError(f"{output} is one of the inputs. Write to another file.")


def named_or_guessed(table: Table, option: str, name: str | None, *taken: str | None) -> str:
    """The column that an option names, or else the only plausible one."""
    if name is not None:
        return table.find(name)
    guess = only_plausible(
        table, option, [table.find(other) for other in taken if other and "*" not in other]
    )
    say(f"Using column {quoted(guess)} as --{option}: it is the only plausible one.")
    return guess


@dataclass
class Selection:
    """Gathers the columns that a command needs, each parsed for its role."""

    table: Table
    parsed: dict[str, pl.Expr] = field(default_factory=dict)

    def numbers(self, name: str | None) -> str | None:
        return name and self._add(name, numbers(self.table, self.table.find(name)))

    def keys(self, name: str | None) -> str | None:
        return name and self._add(name, keys(self.table, self.table.find(name)))

    def group_names(self, name: str | None, rule: Any = None) -> str | None:
        """Add a column of groups, spelt as the rule that will decide on them spells them."""
        known = getattr(rule, "known_groups", ())
        return name and self._add(name, group_names(self.table, self.table.find(name), known))

    def moments(self, name: str | None) -> str | None:
        """A column of times. Text that is all numbers must sort as numbers."""
        if (
            name
            and self.table.schema[self.table.find(name)] == pl.String
            and not self._months(name)
        ):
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

    def with_keys(self, names: Sequence[str]) -> "Selection":
        """Add key columns under the names that a rule knows them by."""
        self.parsed |= {name: keys(self.table, self.table.find(name)) for name in names}
        return self

    def several_scores(self, name: str | None, besides: str | None = None) -> Any:
        """The scores that a pattern or a column of objects gives; None for a plain column."""
        if name is not None and wide.is_pattern(self.table, name):
            return wide.score_columns(self.table, wide.matching(self.table, name, besides=besides))
        return self._nested(name)

    def several_truths(self, name: str | None, besides: str | None) -> Any:
        """The truth that a pattern or a column of lists gives; None for a plain column."""
        if name is not None and wide.is_pattern(self.table, name):
            return wide.truth_columns(self.table, wide.matching(self.table, name, besides=besides))
        return self._nested(name)

    def _nested(self, name: str | None) -> Any:
        if name is None or not wide.is_nested(self.table, self.table.find(name)):
            return None
        return wide.nested_cells(self.table, self.table.find(name))

    def lazy(self) -> pl.LazyFrame:
        return self.table.frame.select(e.alias(name) for name, e in self.parsed.items())

    def frame(self) -> pl.DataFrame:
        return self.lazy().collect(engine="streaming")

    def _add(self, name: str, expression: pl.Expr) -> str:
        column = self.table.find(name)
        self.parsed.setdefault(column, expression)
        return column
