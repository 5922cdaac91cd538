"""The files that make up one table, and the columns that their folders' names stand for."""

import glob
import re
import shutil
import sys
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from cutline.errors import InputError

# Each keeps replaced files beside the live ones, and only its own log tells them apart.
_TABLE_FORMATS = {
    "_delta_log": ("a Delta", "polars.scan_delta(PATH).sink_parquet(FILE)"),
    "metadata/*.metadata.json": ("an Iceberg", "polars.scan_iceberg(METADATA).sink_parquet(FILE)"),
    ".hoodie": ("a Hudi", 'spark.read.format("hudi").load(PATH).write.parquet(FOLDER)'),
}

_MISSING = "__HIVE_DEFAULT_PARTITION__"


def locate(source: str, scratch: Path) -> list[Path]:
    """The files that hold data, in the order of their names."""
    path = Path(source)
    if source == "-" or path.is_fifo():
        # A stream can be read only once, and tuning takes several passes.
        stream = nullcontext(sys.stdin.buffer) if source == "-" else path.open("rb")
        with stream as original, (scratch / "input").open("wb") as copy:
            shutil.copyfileobj(original, copy)
        return [scratch / "input"]
    if path.is_file():
        return [path]
    if path.is_dir():
        root = path
        entries = list(path.rglob("*"))
    else:
        root = Path(*takewhile(lambda part: not glob.has_magic(part), path.parts))
        # Path.glob takes no absolute pattern.
        entries = list(map(Path, glob.glob(source, recursive=True)))  # noqa: PTH207
    paths = sorted(
        entry for entry in entries if entry.is_file() and not _is_bookkeeping(entry, root)
    )
    if not paths:
        raise InputError(f"There is no file at {source}. Check the path.")
    _refuse_table_formats(paths)
    return paths


def _is_bookkeeping(file: Path, root: Path) -> bool:
    """Spark and Hive leave _SUCCESS, _temporary and checksum files beside the data."""
    *folders, name = file.relative_to(root).parts
    unpartitioned = (folder for folder in folders if "=" not in folder)
    return any(part.startswith(("_", ".")) for part in (*unpartitioned, name))


def _refuse_table_formats(paths: list[Path]) -> None:
    for folder in {folder for path in paths for folder in path.absolute().parents}:
        for marker, (kind, conversion) in _TABLE_FORMATS.items():
            if any(folder.glob(marker)):
                raise InputError(
                    f"{folder} is {kind} table, whose files may hold rows that were deleted. "
                    f"Export it first, in Python: {conversion}"
                )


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
    """Cast folder values only to a type that keeps their spelling: PyArrow reads 007 as 7."""
    candidates = (
        texts.cast(pl.Int64, strict=False),
        texts.cast(pl.Float64, strict=False),
        texts.str.to_date("%Y-%m-%d", strict=False),
        texts == "true",
    )
    return next((typed for typed in candidates if typed.cast(pl.String).equals(texts)), texts)
