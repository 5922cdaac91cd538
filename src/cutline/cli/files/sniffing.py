"""Finding a text table's separator and header, helped by the column names that the user gave."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple, get_args

from cutline.cli.files.delimited import Delimited, Quotes, Record, read_records
from cutline.cli.files.header import (
    HEAD_ROWS,
    has_numbers,
    header_position,
    names_found,
    numbered_names,
)
from cutline.cli.files.text_file import TextFile
from cutline.cli.flags import Format
from cutline.errors import InputError, one_of
from cutline.messages import listed, quoted

SEPARATORS = ",;\t|"
_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


class _Merit(NamedTuple):
    """How well a separator explains the first rows. The earlier a field, the more it counts."""

    names_found: int
    looks_like_names: bool
    is_wide: bool
    rows_as_wide: int
    width: int


def sniff(file: TextFile, format: Format, expected: Sequence[str]) -> Delimited:
    separator = _NAMED_SEPARATORS.get(format.separator or "", format.separator)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise InputError(
            f"--separator must be tab, space, or one character that is no quote or line break; "
            f"got {quoted(separator)}."
        )
    fits = [fit for each in separator or SEPARATORS if (fit := _fit(file, each, format, expected))]
    # Spaces are inside values too, so they separate only where nothing else does.
    if separator is None and not any(merit.is_wide for merit, _ in fits):
        spaced = _fit(file, " ", format, expected)
        fits = [spaced] if spaced and spaced[0].is_wide and spaced[0].rows_as_wide > 1 else fits
    if not fits:
        # Raises whatever kept every separator from reading a first row.
        any(record.is_empty for record in read_records(file, separator or ",", _quotes(format)))
        raise InputError(f"{file.name} is empty. It needs a header and at least one row.")
    best = max(merit for merit, _ in fits)
    first, *rivals = (layout for merit, layout in fits if merit == best)
    if rivals and best.is_wide:
        either = listed([layout.separator for layout in (first, *rivals)], last="or")
        raise InputError(f"{file.name} could be split at {either}. Say which with --separator.")
    return first


def _quotes(format: Format) -> Quotes | None:
    return None if format.quotes is None else one_of("quotes", format.quotes, get_args(Quotes))


def _fit(
    file: TextFile, separator: str, format: Format, expected: Sequence[str]
) -> tuple[_Merit, Delimited] | None:
    quotes = _quotes(format)
    head: list[Record] = []
    with suppress(InputError):
        filled = (each for each in read_records(file, separator, quotes) if not each.is_empty)
        head.extend(islice(filled, HEAD_ROWS))
    if not head:
        return None
    if format.no_header:
        header = Record(0, numbered_names(len(head[0].cells)), "")
        rows = head
    else:
        position = 0 if _has_row_names(head) else header_position([r.cells for r in head], expected)
        rows = head[position + 1 :]
        header = _as_wide_as_its_rows(head[position], rows)
    names = header.cells
    is_wide = len(names) > 1
    merit = _Merit(
        names_found=names_found(names, expected),
        looks_like_names=is_wide and not has_numbers(names),
        is_wide=is_wide,
        rows_as_wide=1 + sum(len(record.cells) == len(names) for record in rows),
        width=len(names),
    )
    return merit, Delimited(file, separator, quotes, header)


def _as_wide_as_its_rows(header: Record, rows: list[Record]) -> Record:
    if _has_row_names([header, *rows]):
        return header._replace(cells=["", *header.cells])
    # NumPy puts "# " before a header.
    if header.cells[0] == "#" and {len(row.cells) for row in rows} == {len(header.cells) - 1}:
        return header._replace(cells=header.cells[1:])
    return header


def _has_row_names(records: list[Record]) -> bool:
    """R's write.table starts each row with its own name, for which the header has no field."""
    header, *rows = records
    if {len(row.cells) for row in rows} != {len(header.cells) + 1}:
        return False
    names = [row.cells[0] for row in rows]
    # A separator at the end of each line, or a decimal comma, adds a field too.
    if len(set(names)) < len(names) or not any(row.cells[-1] for row in rows):
        return False
    is_counted = all(name.isdecimal() for name in names)
    is_quoted = all(record.text.startswith('"') for record in records)
    has_commas = any("," in record.text for record in records)
    return (is_counted and is_quoted) if has_commas else (is_counted or is_quoted)
