"""Fields inside objects, named as result.score."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import polars as pl

from cutline.cli.files.header import folded

HEAD_ROWS = 100
DEEPEST = 8


def nested_fields(
    frame: pl.LazyFrame, names: Sequence[str], last_names: Sequence[str]
) -> dict[str, tuple[str, ...]]:
    """The path to each field that has one of these full names, or ends in one of ``last_names``."""
    schema = frame.collect_schema()
    wanted = set(map(folded, names))
    found = {}
    for column in (
        frame.head(HEAD_ROWS).select(pl.selectors.string() | pl.selectors.struct()).collect()
    ):
        if column.dtype == pl.String:
            column = column.filter(column.str.starts_with("{"))
        for cell in column.to_list():
            for path in _paths(_parsed(cell), (column.name,)):
                name = ".".join(path)
                if name not in schema and (
                    folded(name) in wanted or folded(path[-1]) in last_names
                ):
                    found[name] = path
    return found


def field_of(column: pl.Expr, dtype: pl.DataType, keys: Sequence[str]) -> pl.Expr:
    """A field of a struct, or of an object that is kept as JSON text."""
    if dtype == pl.String:
        return column.str.json_path_match(
            "$" + "".join(f"[{json.dumps(key, ensure_ascii=False)}]" for key in keys)
        )
    for key in keys:
        column = column.struct.field(key)
    return column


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


def _paths(content: Any, start: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if isinstance(content, dict) and len(start) < DEEPEST:
        for key, inner in content.items():
            yield (*start, key)
            yield from _paths(inner, (*start, key))
