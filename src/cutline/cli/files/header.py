"""Finding a table's header among its first rows, and its columns by name."""

import re
from collections import Counter
from collections.abc import Sequence

from cutline.cli.files.limits import MOST_COLUMNS
from cutline.errors import InputError
from cutline.messages import listed, quoted, suggestion

HEAD_ROWS = 200
_NUMBER = re.compile(r"[-+]?[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?%?")


def folded(name: str) -> str:
    """A name without what people do not mean: letter case, spacing, and NumPy's leading "# "."""
    return " ".join(name.casefold().split()).removeprefix("# ")


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))


def has_numbers(cells: Sequence[str]) -> bool:
    return any(map(is_number, cells))


def numbered_names(width: int) -> list[str]:
    """For a file with no header."""
    return [f"column {position}" for position in range(1, width + 1)]


def no_header_error(file: str) -> InputError:
    return InputError(
        f"{file} starts with numbers where names should be. If that line is data, add --no-header "
        "and give columns by position, as in --score 2. Or add a line that names the columns."
    )


def names_found(cells: Sequence[str], expected: Sequence[str]) -> int:
    return len({folded(cell) for cell in cells} & {folded(name) for name in expected})


def header_position(rows: Sequence[Sequence[str]], expected: Sequence[str]) -> int:
    """Which of some non-empty rows is the header. Those above it are a title."""
    width = Counter(map(len, rows)).most_common(1)[0][0]
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    found = [names_found(row, expected) for row in rows]
    if max(found):
        return found.index(max(found))
    candidates = [i for i in range(len(rows)) if filled[i] >= min(width, 2)] or [0]
    full = next((i for i in candidates if len(rows[i]) == width), candidates[0])
    # If the first full row is data, the header is a ragged one above it, and reading will say so.
    return candidates[0] if has_numbers(rows[full]) else full


def column_labels(header: Sequence[str], file: str) -> list[str]:
    """Distinct names for a header's cells. A repeated name is refused only if it is used."""
    if len(header) > MOST_COLUMNS:
        raise InputError(f"{file} has {len(header):,} columns; the limit is {MOST_COLUMNS:,}.")
    if all(map(is_number, header)):
        raise no_header_error(file)
    names: dict[str, None] = {}
    for position, cell in enumerate(header, start=1):
        name = cell.strip() or f"column {position}"
        while name in names:
            name = f"{name} (again, column {position})"
        names[name] = None
    return list(names)


def find_column(name: str, columns: Sequence[str], file: str) -> str:
    """The column that a user means: by its exact name, or else whatever its case and spacing."""
    repeats = [column for column in columns if column.startswith(f"{name} (again, column ")]
    if name in columns and not repeats:
        return name
    matches = [column for column in columns if folded(column) == folded(name)]
    matches = matches or [column for column in columns if column == f"column {name}"]
    if not matches:
        raise InputError(f"{file} has no column {quoted(name)}. {suggestion(name, columns)}")
    if len(matches) == 1 and matches[0] != name:
        return find_column(matches[0], columns, file)
    raise InputError(
        f"{file} has more than one column called {quoted(name)}: {listed(matches + repeats)}. "
        "Rename all but one."
    )
