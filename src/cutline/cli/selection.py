"""Selecting a file's columns, as named or guessed, each parsed for its role."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import polars as pl

from cutline.atomic import will_read
from cutline.cli.files.cells import (
    MISSING,
    NUMBER,
    TRUTH,
    classes,
    group_names,
    holds_collections,
    keys,
    matching,
    mostly_numbers,
    nested_cells,
    numbers,
)
from cutline.cli.files.header import LIKELY, SURE, plain_name
from cutline.cli.files.opening import FILE_NAME, Table, column, open_table
from cutline.cli.flags import Format
from cutline.cli.printing import say
from cutline.data.cautions import HEAD_ROWS, prediction_columns
from cutline.data.columns import intersected
from cutline.data.labels import positive_class
from cutline.data.names import near_key
from cutline.data.values import BETWEEN, Label
from cutline.errors import InputError
from cutline.messages import Offer, listed, quoted
from cutline.rules import BaseRule

MAX_ROWS_IN_MEMORY = 12_000_000
Parser: TypeAlias = Callable[[Table, str], pl.Expr]

# A column or a pattern; or several columns, for --combine or named as the classes.
Scores: TypeAlias = str | list[str]
ROWS_TO_GUESS_BY = 100_000
MAX_CHOICES = 20
MAX_SPELLINGS = 50

MIN_ROWS = 10
# A total may be of more digits than the file shows.
ROUNDING = 1e-3


@contextmanager
def opened(
    file: str, format: Format, names: Sequence[str | None], *, may_be_replaced: bool = False
) -> Iterator[Table]:
    """A table whose errors name lines. ``names`` help to find its header."""
    if Path(file).is_dir():
        will_read(Path(file))
    expected = [name for name in names if name]
    with open_table(file, format, expected, is_copied=may_be_replaced) as table:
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
    named = (other for other in taken if other and "*" not in other)
    parts = (part for other in named for part in intersected(other, table.columns) or [other])
    others = list(map(table.find, parts))
    guess, reason = guess_column(table, option, others)
    table.require_whole([guess])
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
        read = (expression for name, expression in self.parsed.items() if schema[name].is_numeric())
        return [name for expression in read for name in expression.meta.root_names()]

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
        if BETWEEN in name and name not in self.table.columns:
            parts = [self.table.find(part) for part in name.split(BETWEEN)]
            for part in parts:
                self.parsed[part] = group_names(self.table, part, ())
            return BETWEEN.join(parts)
        return self._add(name, group_names(self.table, self.table.find(name), known or ()))

    def timestamps(self, name: str) -> str:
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
            raise InputError(
                f"The last row of {self.table.name} looks like totals: its {quoted(name)} is the "
                "sum of the others. Delete it, or if it is a row like any other, move it up."
            )
        return frame

    @property
    def is_large(self) -> bool:
        return not self.nested and self.table.count_rows() > MAX_ROWS_IN_MEMORY

    def held_or_lazy(self) -> pl.LazyFrame | dict[str, Any]:
        return self.lazy() if self.is_large else self.collected()

    def collected(self) -> dict[str, Any]:
        """Every column, in memory."""
        return {**self.frame().to_dict(), **self.nested}

    def _add(self, name: str, expression: pl.Expr) -> str:
        column = self.table.find(name)
        self.parsed.setdefault(column, expression)
        return column


def select_score(
    columns: Selection,
    name: Scores | None,
    label: str,
    taken: list[str],
    options: Mapping[str, Any],
) -> Scores:
    if name is None and not options.get("order"):
        name = _guess_class_columns(columns, label, options.get("pos_label"))
    if isinstance(name, list):
        if "combine" not in options:
            _require_classes(name, known_classes(columns, label))
        return list(map(columns.as_named, name))
    name = named_or_guessed(columns.table, "score", name, label, *taken)
    has_classes = label in columns.parsed
    score = columns.scores(name, label or None, of_classes=has_classes)
    if has_classes and score in columns.parsed:
        _select_predictions_beside(columns, score)
    return score


def _select_predictions_beside(columns: Selection, score: str) -> None:
    """By them the library tells a confidence in the predicted class, which is at least 0.5."""
    table = columns.table
    names = [name for name in prediction_columns(table.columns) if name not in columns.parsed]
    names = [name for name in names if not table.schema[name].is_nested()]
    if (
        names
        and not table.frame.head(HEAD_ROWS)
        .filter(columns.parsed[score] < 0.5)
        .head(1)
        .collect()
        .height
    ):
        for name in names:
            columns.keys(name)


def select_predictions(
    columns: Selection,
    name: Scores | None,
    label: str,
    taken: list[str],
    options: Mapping[str, Any],
) -> Scores:
    """Decisions that were already made: as `select_score` takes them, or in the labels' words."""
    table = columns.table
    if isinstance(name, str) and "*" not in name and label in columns.parsed:
        found = table.find(name)
        is_words = not (table.schema[found] == pl.Boolean or mostly_numbers(table, found))
        if is_words and not holds_collections(table, found):
            columns.parsed[found] = classes(table, found).expression
            return found
    return select_score(columns, name, label, taken, options)


def known_classes(columns: Selection, label: str) -> list[Label]:
    if label not in columns.parsed:
        return []
    return sorted(classes(columns.table, label).by_key.values(), key=str)


def _require_classes(names: list[str], known: list[Label]) -> None:
    if not {near_key(name) for name in names} & {near_key(label) for label in known}:
        raise InputError(
            "--score takes one value, unless the columns are named as the classes. Give it once, "
            'or a pattern such as "p_*", or add --combine any.'
        )


def _guess_class_columns(columns: Selection, label: str, pos_label: Label | None) -> Scores | None:
    """The scores, if each class has a column. Of two classes', only the positive one's is."""
    table = columns.table
    if len(table.columns) < 3 or any(plain_name(name) in SURE["score"] for name in table.columns):
        return None
    known = known_classes(columns, label)
    found = class_columns(table.columns, list(map(str, known))) if len(known) > 1 else None
    if (
        found
        and pos_label is None
        and (every := _with_absent_classes(table, found, label, len(known)))
    ):
        found = every
    elif found and len(known) == 2:
        positive = str(positive_class(known, pos_label, f"Column {quoted(label)}"))
        found = positive if isinstance(found, list) else found.replace("*", positive)
    elif pos_label is not None:
        return None
    if found:
        shown = listed(found) if isinstance(found, list) else quoted(found)
        say(f"Using {shown} as --score: each class has a column.")
    return found


def _with_absent_classes(
    table: Table, class_scores: Scores, label: str, present: int
) -> Scores | None:
    """The score columns, with those of classes absent from these rows, if rows then sum to 1."""
    if isinstance(class_scores, str):
        names = matching(table, class_scores, label)
    else:
        names = [name for name in table.own_columns if name != label]
    names = [name for name in names if mostly_numbers(table, name)]
    if len(names) <= present:
        return None
    head = table.frame.head(HEAD_ROWS).select(numbers(table, name).alias(name) for name in names)
    values = head.collect()
    shares = [series.name for series in values if series.is_between(0, 1).all()]
    required = class_scores if isinstance(class_scores, list) else names
    if not set(required) <= set(shares) or len(shares) <= present:
        return None
    # Each probability may be rounded to two decimals.
    misses = (values.select(shares).sum_horizontal() - 1).abs()
    if not (misses <= 0.005 * len(shares)).all():
        return None
    return class_scores if isinstance(class_scores, str) else shares


def feature_kinds(
    table: Table, left_out: Sequence[str | None], categorical: Sequence[str]
) -> dict[str, bool]:
    """For each remaining column, whether it is a category."""
    taken = {table.find(name) for name in left_out if name}
    forced = {table.find(name) for name in categorical}
    names = [table.find(name) for name in table.own_columns if name not in taken]
    # An empty column, such as a trailing separator makes, must not be asked of later files.
    names = [name for name in names if not _is_empty(table, name)]
    if not names and table.frame.head(1).collect().is_empty():
        raise InputError(f"{table.name} has no rows. Give at least one labelled row of each class.")
    if not names:
        raise InputError(
            f"{table.name} has no column left to learn from: all are empty, left out or the label. "
            "Give a table with features."
        )
    for name in names:
        if (dtype := table.schema[name]).is_nested() or dtype in (pl.Binary, pl.Duration):
            raise InputError(
                f"Column {quoted(name)} holds {dtype}, neither numbers nor categories. "
                "Leave it out with --exclude."
            )
    return {name: name in forced or not mostly_numbers(table, name) for name in names}


def _is_empty(table: Table, name: str) -> bool:
    blank = column(name).is_null()
    if table.schema[name] == pl.String:
        blank |= column(name).str.strip_chars() == ""
    return table.only(name).filter(~blank).head(1).collect().is_empty()


def select_features(columns: Selection, is_category: Mapping[str, bool]) -> Selection:
    """Add a model's columns, under the names that it knows them by."""
    for name, is_text in is_category.items():
        found = columns.table.find(name)
        if is_text:
            columns.parsed[name] = column(found).cast(pl.String).str.strip_chars()
        else:
            columns.parsed[name] = columns.parsed[columns.numbers(found)]
    return columns


def feature_frame(table: Table, is_category: Mapping[str, bool]) -> pl.DataFrame:
    return select_features(Selection(table), is_category).frame().select(map(column, is_category))


def score_for(rule: BaseRule, score: str | list[str] | None) -> str | list[str] | None:
    """The scores' column or pattern: as --score gives it, or as the rule was tuned."""
    if score and rule._needs.features:
        raise InputError("A model makes its own scores, so leave out --score.")
    needs = rule._needs
    named_as_classes = list(map(str, needs.classes or ())) if needs.has_class_scores else None
    return score or list(needs.columns or ()) or rule.score_column or named_as_classes


def guess_column(table: Table, option: str, taken: Collection[str | None]) -> tuple[str, str]:
    """The ``"label"`` or the ``"score"``, and why it is taken for that."""
    table.require_computed(table.columns)
    head = table.frame.head(
        max(ROWS_TO_GUESS_BY * 10 // max(len(table.columns), 10), 100)
    ).collect()
    free = [
        series for series in head if series.name not in taken and series.name not in table.virtual
    ]
    columns = [series for series in free if not series.dtype.is_nested()]
    if option == "label":
        sure = [series.name for series in columns if not _is_free_text(series)]
        # Rare positives may all come later, so failing all else a constant column will do.
        plausible = _with_classes(columns, 2) or _with_classes(columns, 1)
        plausible += [series.name for series in columns if _is_damaged_truth(series)]
        possible = (series.name for series in columns if 1 < len(_keys(series)) <= MAX_CHOICES)
    else:
        sure = [series.name for series in free]
        plausible = [series.name for series in columns if _could_be_scores(series)]
        possible = (series.name for series in columns if mostly_numbers(table, series.name))
    usual = _called(sure, SURE[option]) or _called(plausible, LIKELY[option])
    # The file's own column comes before a field of the same name inside an object.
    usual = [name for name in usual if name not in table.nested] or usual
    if len(usual) == 1:
        return usual[0], "it has a usual name"
    if not _called(table.columns, (*SURE["label"], *SURE["score"], *LIKELY["label"])):
        table.require_header()
    if len(plausible) == 1 and not usual:
        return plausible[0], "it is the only plausible one"
    raise _question(table, option, usual or plausible, list(possible))


def _question(table: Table, option: str, likely: list[str], possible: list[str]) -> InputError:
    found = f"It could be {listed(likely, most=MAX_CHOICES, last='or')}"
    if not likely:
        found = f"None looks like one among {listed(table.own_columns)}"
    choices = (likely or possible)[:MAX_CHOICES]
    question = f"Which column of {table.name} is the {option}? {found}. Give --{option}."
    if option == "label" and len(table.paths) > 1 and not likely:
        question += f" If each class has a file, give --label {FILE_NAME} for the file's name."
        choices.insert(0, FILE_NAME)
    return InputError(question, *(Offer(option, name) for name in choices))


def _called(columns: Sequence[str], names: Collection[str]) -> list[str]:
    return [column for column in columns if plain_name(column) in names]


def _keys(column: pl.Series) -> set[str]:
    return set(map(near_key, column.drop_nulls().unique().head(MAX_SPELLINGS))) - {""}


def _with_classes(columns: list[pl.Series], number: int) -> list[str]:
    return [column.name for column in columns if len(_keys(column)) == number]


def _is_free_text(column: pl.Series) -> bool:
    """A "target" may be a translation, or an amount."""
    return column.n_unique() > max(len(column) / 2, 20)


def _is_damaged_truth(column: pl.Series) -> bool:
    """Whether it holds yes and no, and a stray word or two."""
    keys = _keys(column)
    slips = keys - set(TRUTH)
    has_both = {TRUTH[key] for key in keys - slips} == {0, 1}
    return has_both and 0 < len(slips) <= 2 and not any(slip.isdecimal() for slip in slips)


def _could_be_scores(column: pl.Series) -> bool:
    """A few cells that are no numbers do not rule it out: they are errors, once it is chosen."""
    if column.dtype == pl.Binary or column.dtype.is_temporal():
        return False
    text = column.cast(pl.String).str.strip_chars().drop_nulls()
    text = text.filter(~text.str.to_lowercase().is_in(MISSING))
    numbers = text.filter(text.str.contains(NUMBER))
    if numbers.n_unique() <= 2 or len(numbers) <= len(text) / 2:
        return False
    is_id = numbers.str.contains(r"^\d+$").all() and numbers.n_unique() == len(numbers)
    return not is_id


def class_columns(columns: Sequence[str], classes: Sequence[str]) -> list[str] | str | None:
    """The scores of some classes: columns that have their names, or a pattern such as p_*."""
    if set(classes) <= set(columns):
        return list(classes)
    prefixes = (name.removesuffix(classes[0]) for name in columns if name.endswith(classes[0]))
    fitting = [
        start
        for start in prefixes
        if {start + class_name for class_name in classes} <= set(columns)
    ]
    return f"{fitting[0]}*" if len(fitting) == 1 else None


def totalled_column(frame: pl.DataFrame) -> str | None:
    """A column whose last value is the sum of the others, and far beyond any one of them."""
    if frame.height < MIN_ROWS:
        return None
    for values in frame.select(pl.selectors.float()):
        last = values[-1]
        others = values.head(-1)
        is_sum = last and math.isclose(last, float(others.sum()), rel_tol=ROUNDING)
        if is_sum and (others.abs() < abs(last) / 2).all():
            return values.name
    return None
