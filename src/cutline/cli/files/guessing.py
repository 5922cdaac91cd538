"""What a user left unsaid: which columns are labels and scores, and whether a row is a total."""

import math
from collections.abc import Collection, Sequence

import polars as pl

from cutline.cli.files.cells import MISSING, NUMBER, TRUTH, mostly_numbers
from cutline.cli.files.header import LIKELY, SURE, plain_name
from cutline.cli.files.opening import FILE_NAME, Table
from cutline.data.labels import label_key
from cutline.errors import InputError
from cutline.messages import Offer, listed

HEAD_ROWS = 100_000
MAX_CHOICES = 20
MAX_SPELLINGS = 50

MIN_ROWS = 10
# A total may be of more digits than the file shows.
ROUNDING = 1e-3


def guess_column(table: Table, option: str, taken: Collection[str | None]) -> tuple[str, str]:
    """The ``"label"`` or the ``"score"``, and why it is taken for that."""
    table.require_computed(table.columns)
    head = table.frame.head(max(HEAD_ROWS * 10 // max(len(table.columns), 10), 100)).collect()
    free = [each for each in head if each.name not in taken and each.name not in table.virtual]
    columns = [each for each in free if not each.dtype.is_nested()]
    if option == "label":
        sure = [each.name for each in columns if not _is_free_text(each)]
        # Rare positives may all come later, so failing all else a constant column will do.
        plausible = _with_classes(columns, 2) or _with_classes(columns, 1)
        plausible += [each.name for each in columns if _is_damaged_truth(each)]
        possible = [each.name for each in columns if 1 < len(_keys(each)) <= MAX_CHOICES]
    else:
        sure = [each.name for each in free]
        plausible = [each.name for each in columns if _could_be_scores(each)]
        possible = [each.name for each in columns if mostly_numbers(table, each.name)]
    usual = _called(sure, SURE[option]) or _called(plausible, LIKELY[option])
    # The file's own column comes before a field of the same name inside an object.
    usual = [name for name in usual if name not in table.nested] or usual
    if len(usual) == 1:
        return usual[0], "it has a usual name"
    if not _called(table.columns, (*SURE["label"], *SURE["score"], *LIKELY["label"])):
        table.require_header()
    if len(plausible) == 1 and not usual:
        return plausible[0], "it is the only plausible one"
    raise _question(table, option, usual or plausible, possible)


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
    return set(map(label_key, column.drop_nulls().unique().head(MAX_SPELLINGS))) - {""}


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
    fitting = [start for start in prefixes if {start + each for each in classes} <= set(columns)]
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
