"""JSON Lines: an object on each line. Each value is kept as text; a list or object as its JSON."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from cutline.cli.files.limits import MOST_COLUMNS
from cutline.cli.files.spool import spool_rows
from cutline.cli.files.text_file import TextFile
from cutline.errors import InputError
from cutline.messages import Part
from cutline.strict_json import parse_json


@dataclass(frozen=True)
class JsonLines:
    """A text file of objects."""

    file: TextFile

    def objects(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each line's number and content. Empty lines are passed over."""
        for number, line in enumerate(self.file.lines(), start=1):
            if line.strip():
                content = parse(line, f"Line {number:,} of {self.file.name}")
                if not isinstance(content, dict):
                    raise InputError(f"Line {number:,} of {self.file.name} must be a JSON object.")
                yield number, content

    def line_of(self, row: int) -> int:
        return next(islice(self.objects(), row, None))[0]

    def scan(self, scratch: Path) -> pl.LazyFrame:
        names: dict[str, Any] = {}
        for _, content in self.objects():
            names.update(content)
            if len(names) > MOST_COLUMNS:
                raise InputError(f"{self.file.name} has over {MOST_COLUMNS:,} keys, the limit.")
        if not names:
            raise InputError(f"{self.file.name} has only empty objects.")
        rows = ([_as_text(content.get(name)) for name in names] for _, content in self.objects())
        return spool_rows(rows, [_as_text(name) or "" for name in names], scratch)


def looks_like_json(file: TextFile) -> bool:
    """Whether the first line that holds anything opens an object, or a list of them."""
    first = next((line for line in file.lines() if line.strip()), "")
    return bool(re.match(r'\s*(\{\s*("|\}|$)|\[\s*(\{|$))', first))


def parse(text: str, *where: Part) -> Any:
    """One JSON value, or an error that says where it is not one."""
    try:
        return parse_json(text)
    except ValueError as error:
        raise InputError(
            *where,
            f" is not valid JSON ({getattr(error, 'msg', error)}). It may be cut short; each line "
            "must hold one whole object.",
        ) from None


def _as_text(value: Any) -> str | None:
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    return None if value is None else json.dumps(value)
