"""One table that is kept as several text files or workbooks."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from cutline.cli.files.delimited import Delimited
from cutline.cli.files.json_rows import JsonRows
from cutline.cli.files.partitions import partition_columns
from cutline.cli.files.workbook import Sheet
from cutline.errors import InputError
from cutline.messages import listed


@dataclass(frozen=True)
class Parts:
    """Each file has its own header, and columns are matched by name."""

    layouts: Mapping[Path, Delimited | JsonRows | Sheet]

    def place(self, row: int) -> str:
        for path, layout in self.layouts.items():
            size = sum(1 for _ in layout.rows())
            if row < size:
                return f"{layout.place(row)} of {path}"
            row -= size
        raise IndexError(row)

    def scan(self, scratch: Path) -> pl.LazyFrame:
        frames = [layout.scan(scratch) for layout in self.layouts.values()]
        names = [frame.collect_schema().names() for frame in frames]
        # JSON leaves out a key that has no value, so its parts may well differ.
        if not all(isinstance(layout, JsonRows) for layout in self.layouts.values()):
            self._require_same_columns(names)
        folders = partition_columns(list(self.layouts), {name for own in names for name in own})
        whole = (
            frame.with_columns(pl.lit(each[part], each.dtype).alias(each.name) for each in folders)
            for part, frame in enumerate(frames)
        )
        return pl.concat(whole, how="diagonal")

    def _require_same_columns(self, names: list[list[str]]) -> None:
        first = next(iter(self.layouts))
        for path, own in zip(self.layouts, names, strict=True):
            if set(own) != set(names[0]):
                raise InputError(
                    f"{path} has the columns {listed(own)}, but {first} has {listed(names[0])}. "
                    'Name only the parts of one table, as in "folder/part-*.csv". If their first '
                    "lines are data, add --no-header."
                )
