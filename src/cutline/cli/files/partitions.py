"""Columns that are kept in the names of folders, as in store=007/part-0.parquet."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from urllib.parse import unquote

import polars as pl

_MISSING = "__HIVE_DEFAULT_PARTITION__"


def partition_columns(paths: Sequence[Path], besides: Collection[str]) -> list[pl.Series]:
    """Each has a value for each file. ``besides`` are those that the files hold themselves."""
    found = [dict(_pairs(path)) for path in paths]
    names = dict.fromkeys(name for pairs in found for name in pairs if name not in besides)
    texts = (pl.Series(name, [pairs.get(name) for pairs in found], pl.String) for name in names)
    return [_typed(column.replace(_MISSING, None)) for column in texts]


def _pairs(path: Path) -> list[tuple[str, str]]:
    matches = (re.fullmatch("([^=]+)=(.*)", folder) for folder in path.parent.parts)
    return [(unquote(match[1]), unquote(match[2])) for match in matches if match]


def _typed(texts: pl.Series) -> pl.Series:
    """Another type only if it spells every value as the folder does, so 007 stays text."""
    candidates = (
        texts.cast(pl.Int64, strict=False),
        texts.cast(pl.Float64, strict=False),
        texts.str.to_date("%Y-%m-%d", strict=False),
        texts == "true",
    )
    return next((each for each in candidates if each.cast(pl.String).equals(texts)), texts)
