"""JSON objects, on a line each or in one list. Values are kept as text; nested ones as JSON."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from cutline.cli.files.header import EVERY_SURE_NAME, folded
from cutline.cli.files.text import MAX_COLUMNS, TextFile, spool_rows
from cutline.errors import InputError
from cutline.messages import Part, quoted
from cutline.rules.codec import parse_json

OPENING_CHARACTERS = 10_000

HEAD_ROWS = 100
DEEPEST = 8


class _Fraction(float):
    """A JSON number that remembers its digits, which may be more than a float holds."""

    text: str

    def __init__(self, text: str) -> None:
        self.text = text


@dataclass(frozen=True)
class JsonRows:
    """A text file of objects."""

    file: TextFile
    is_list: bool

    def rows(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each object's place and content. Empty lines are passed over."""
        for place, content in self._items() if self.is_list else self._lines():
            if not isinstance(content, dict):
                raise InputError(f"{self.file.name} must have a JSON object {place}. Mend it.")
            yield place, content

    def _items(self) -> Iterator[tuple[str, Any]]:
        for number, content in enumerate(parse(self.file.read(), self.file.name), start=1):
            yield f"in item {number:,}", content

    def _lines(self) -> Iterator[tuple[str, Any]]:
        for number, line in enumerate(self.file.lines(), start=1):
            if line.strip():
                yield f"on line {number:,}", parse(line, f"Line {number:,} of {self.file.name}")

    def place(self, row: int) -> str:
        return next(islice(self.rows(), row, None))[0]

    def text_columns(self) -> set[str]:
        """The keys whose values the file itself calls text, even if they look like numbers."""
        items = (item for _, content in self.rows() for item in content.items())
        return {name for name, value in items if isinstance(value, str)}

    def scan(self, scratch: Path) -> pl.LazyFrame:
        names: dict[str, Any] = {}
        for _, content in self.rows():
            names.update(content)
            if len(names) > MAX_COLUMNS:
                raise InputError(f"{self.file.name} has over {MAX_COLUMNS:,} keys, the limit.")
        if not names:
            raise InputError(f"{self.file.name} has no values. It needs at least one row.")
        rows = ([_as_text(content.get(name)) for name in names] for _, content in self.rows())
        return spool_rows(rows, [_as_text(name) or "" for name in names], scratch)


def as_json(file: TextFile) -> JsonRows | None:
    """The file's rows, if it opens with an object or with a list of them."""
    start = file.read(OPENING_CHARACTERS)
    if wrapper := re.match(r"\s*(```.*|(//|#|/\*).*(?=\s*\n\s*(\[\s*)?\{\s*\"))", start):
        raise InputError(
            f"{file.name} opens with {quoted(wrapper[1].strip())}, a Markdown fence or a comment. "
            "Delete all such lines."
        )
    if re.match(r"\s*\[\s*[{\]]", start):
        return JsonRows(file, is_list=True)
    return JsonRows(file, is_list=False) if re.match(r'\s*\{\s*("|\}|$)', start) else None


def parse(text: str, *where: Part) -> Any:
    """One JSON value, or an error that says where it is not one."""
    try:
        return parse_json(text, _Fraction)
    except ValueError as error:
        raise InputError(
            *where,
            f" is not valid JSON ({getattr(error, 'msg', error)}). It may be cut short. A file "
            "must hold one list of objects, or one whole object on each line.",
        ) from None


def _as_text(value: Any) -> str | None:
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    return None if value is None else as_written(value)


def as_written(value: Any) -> str:
    """What `parse` gave, as JSON in which every number has the digits that it had."""
    if isinstance(value, _Fraction):
        return value.text
    if isinstance(value, dict):
        pairs = (f"{json.dumps(key)}: {as_written(inner)}" for key, inner in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_written, value)) + "]"
    return json.dumps(value)


def with_nested_fields(
    frame: pl.LazyFrame, names: Sequence[str]
) -> tuple[pl.LazyFrame, dict[str, tuple[str, ...]]]:
    """Each field that has one of these full names, or a usual one, as a column; and their paths."""
    schema = frame.collect_schema()
    wanted = set(map(folded, names))
    head = frame.head(HEAD_ROWS).select(pl.selectors.string() | pl.selectors.struct()).collect()
    objects = (
        series.filter(series.str.starts_with("{")) if series.dtype == pl.String else series
        for series in head
    )
    cells = ((series.name, _parsed(cell)) for series in objects for cell in series.to_list())
    paths = (path for name, cell in cells for path in _paths(cell, name))
    path_by_name = {
        name: path
        for path in paths
        if (name := ".".join(path)) not in schema
        and (folded(name) in wanted or folded(path[-1]) in EVERY_SURE_NAME)
    }
    fields = {name: _field(schema, *path) for name, path in path_by_name.items()}
    return frame.with_columns(**fields), path_by_name


def _field(schema: pl.Schema, outer: str, *keys: str) -> pl.Expr:
    """A field of a struct, or of an object that is kept as JSON text."""
    objects = pl.nth(schema.names().index(outer))
    if schema[outer] == pl.String:
        steps = (f"[{json.dumps(key, ensure_ascii=False)}]" for key in keys)
        return objects.str.json_path_match("$" + "".join(steps))
    for key in keys:
        objects = objects.struct.field(key)
    return objects


def without_field(objects: pl.Series, keys: Sequence[str]) -> pl.Series:
    """A column of objects as JSON text, with one field left out of each."""

    def without(content: Any, keys: Sequence[str]) -> Any:
        if not isinstance(content, dict) or keys[0] not in content:
            return content
        if len(keys) > 1:
            return content | {keys[0]: without(content[keys[0]], keys[1:])}
        return {key: inner for key, inner in content.items() if key != keys[0]}

    cells = (_parsed(cell) for cell in objects.to_list())
    texts = [
        cell and json.dumps(without(cell, keys), ensure_ascii=False, default=str) for cell in cells
    ]
    return pl.Series(objects.name, texts, dtype=pl.String, strict=False)


def _parsed(cell: Any) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(cell) if isinstance(cell, str) else cell
    return None


def _paths(content: Any, *start: str) -> Iterator[tuple[str, ...]]:
    if isinstance(content, dict) and len(start) < DEEPEST:
        for key, inner in content.items():
            yield (*start, key)
            yield from _paths(inner, *start, key)
