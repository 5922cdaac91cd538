"""Opening a table of any supported kind, in one file or in several."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import polars as pl

from cutline.atomic import require_unchanged, will_build_on
from cutline.cli.files.delimited import Delimited, sniff
from cutline.cli.files.header import HEAD_ROWS, as_headed, find_column, is_number, no_header_error
from cutline.cli.files.json_rows import JsonRows, as_json, with_nested_fields
from cutline.cli.files.parts import locate, partition_columns
from cutline.cli.files.text import UNDECODED, TextFile, open_text, signature_of
from cutline.cli.files.workbook import Sheet, find_sheet
from cutline.cli.flags import Format
from cutline.errors import InputError
from cutline.messages import listed, quoted

# Any table has these two columns, if a command names them.
ROW_NUMBER = "row-number"
FILE_NAME = "file-name"
WIDE = 50
MAX_HELD_CELLS = 20_000_000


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
        folders = partition_columns(
            list(self.layouts), {name for header in names for name in header}
        )
        whole = (
            frame.with_columns(
                pl.lit(folder[part], folder.dtype).alias(folder.name) for folder in folders
            )
            for part, frame in enumerate(frames)
        )
        return pl.concat(whole, how="diagonal")

    def _require_same_columns(self, names: list[list[str]]) -> None:
        first = next(iter(self.layouts))
        for path, header in zip(self.layouts, names, strict=True):
            if set(header) != set(names[0]):
                raise InputError(
                    f"{path} has the columns {listed(header)}, but {first} has {listed(names[0])}. "
                    'Name only the parts of one table, as in "folder/part-*.csv". If their first '
                    "lines are data, add --no-header."
                )


class Layout(Protocol):
    """How one format holds its rows."""

    def scan(self, scratch: Path) -> pl.LazyFrame:
        """The rows. Whatever has to be converted first goes into the ``scratch`` folder."""

    def place(self, row: int) -> str:
        """Where a row stands in the file."""


@dataclass(frozen=True)
class Table:
    """A file's rows, unread so far. Cells of text formats are text, exactly as written.

    ``nested`` has the path of each column that was taken out of an object. Those are not the
    file's own, and neither are the ``virtual`` ones, which say where a row stands.
    """

    name: str
    frame: pl.LazyFrame
    paths: tuple[Path, ...]
    format: Format
    layout: Layout
    nested: Mapping[str, tuple[str, ...]]
    virtual: tuple[str, ...] = ()

    @property
    def text_layouts(self) -> list[Delimited | JsonRows | Sheet]:
        """The layout of each file whose cells are read as text."""
        layouts = self.layout.layouts.values() if isinstance(self.layout, Parts) else [self.layout]
        return [layout for layout in layouts if isinstance(layout, Delimited | JsonRows | Sheet)]

    @property
    def separator(self) -> str | None:
        delimited = (layout for layout in self.text_layouts if isinstance(layout, Delimited))
        return next((layout.separator for layout in delimited), None)

    @cached_property
    def schema(self) -> pl.Schema:
        return self.frame.collect_schema()

    @cached_property
    def columns(self) -> list[str]:
        return self.schema.names()

    @property
    def own_columns(self) -> list[str]:
        return [name for name in self.columns if name not in (*self.nested, *self.virtual)]

    def only(self, name: str) -> pl.LazyFrame:
        """One column. A wide table is held if it is small, since each query would read it all."""
        return self._held[name].to_frame().lazy() if self._held else self.frame.select(column(name))

    def summary(self, name: str, **questions: pl.Expr) -> dict[str, Any]:
        """Aggregates of one column, in one pass."""
        return self.only(name).select(**questions).collect(engine="streaming").row(0, named=True)

    @cached_property
    def _held(self) -> dict[str, pl.Series] | None:
        if len(self.schema) < WIDE or self.count_rows() * len(self.schema) > MAX_HELD_CELLS:
            return None
        return self.frame.collect().to_dict()

    def count_rows(self) -> int:
        return int(self.frame.select(pl.len()).collect(engine="streaming").item())

    def find(self, name: str) -> str:
        """The column that a user means."""
        try:
            found = find_column(name, self.columns, self.name)
        except InputError:
            self.require_header()
            raise
        self.require_whole([found])
        return found

    def require_header(self) -> None:
        """Refuse a first line that is garbled, or has a number wherever the rows below it have."""
        if UNDECODED in "".join(self.columns):
            self.require_decodable()
        if not any(isinstance(layout, Delimited | Sheet) for layout in self.text_layouts):
            return
        head = self.frame.head(HEAD_ROWS).select(pl.selectors.string()).collect()
        numeric = [series.name for series in head if any(map(is_number, series.drop_nulls()))]
        if numeric and all(is_number(as_headed(name)) for name in numeric):
            raise no_header_error(self.name)

    def require_whole(self, names: Sequence[str]) -> None:
        """Refuse columns of which something was lost: a formula's value, or a letter."""
        self.require_computed(names)
        if not self._files_read_leniently:
            return
        texts = [column(name) for name in names if self.schema[name] == pl.String]
        is_garbled = pl.any_horizontal(False, *(text.str.contains(UNDECODED) for text in texts))
        garbled_rows = self.frame.filter(is_garbled).head(1).collect(engine="streaming")
        if UNDECODED in "".join(names) or garbled_rows.height:
            self.require_decodable()

    def require_decodable(self) -> None:
        for file in self._files_read_leniently:
            file.require_decodable()

    @property
    def _files_read_leniently(self) -> list[TextFile]:
        """Polars checks a plain file as it reads it, and a workbook is always Unicode."""
        return [
            layout.file
            for layout in self.text_layouts
            if isinstance(layout, JsonRows)
            or (isinstance(layout, Delimited) and not layout.is_plain)
        ]

    def require_computed(self, names: Sequence[str]) -> None:
        """Refuse columns of formulas that were saved without their values."""
        sheets = [layout for layout in self.text_layouts if isinstance(layout, Sheet)]
        for name in names:
            if any(name in sheet.uncomputed_columns for sheet in sheets):
                raise InputError(
                    f"Column {quoted(name)} of {self.name} holds formulas that were never "
                    "computed. Open it in a spreadsheet, recalculate all, and save it again."
                )


def column(name: str) -> pl.Expr:
    """A column by its name. ``pl.col`` would read "*" or "^a$" as a pattern."""
    if name == "*" or (name.startswith("^") and name.endswith("$")):
        return pl.col(f"^{pl.escape_regex(name)}$")
    return pl.col(name)


@contextmanager
def open_table(
    source: str, format: Format, expected: Sequence[str] = (), *, is_copied: bool = False
) -> Iterator[Table]:
    """A file, a folder or glob of parts, or "-" for standard input.

    If its rows are copied to an output, in a second pass, it must not change meanwhile.
    """
    name = "standard input" if source == "-" else source
    with tempfile.TemporaryDirectory(prefix="cutline-") as folder:
        scratch = Path(folder)
        try:
            paths = tuple(locate(source, scratch))
            for path in paths if is_copied else ():
                if scratch not in path.parents:
                    will_build_on(path)
            are_parts = paths[0] not in (Path(source), scratch / "input")
            layout = _layout(paths, name, are_parts, format, expected)
            frame, nested = with_nested_fields(layout.scan(scratch), expected)
            table = Table(name, frame, paths, format, layout, nested)
            yield _with_virtual_columns(table, expected, scratch)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, RecursionError) as error:
            require_unchanged()
            cause = str(error).partition("\n")[0][:300]
            raise InputError(
                f"Cannot read {name}: {cause}. If it is cut short or damaged, export it again."
            ) from None
        except Exception:
            # A file that changes between two passes can fail in any way, and that is the cause.
            require_unchanged()
            raise
        require_unchanged()


def _layout(
    paths: tuple[Path, ...], name: str, are_parts: bool, format: Format, expected: Sequence[str]
) -> Layout:
    columnar = [path for path in paths if _is_columnar(path, str(path) if are_parts else name)]
    if columnar:
        # PyArrow is slow to import, and text needs none of it.
        from cutline.cli.files.columnar import Columnar

        if other := next((path for path in paths if path not in columnar), None):
            raise InputError(
                f"{other} is not a Parquet or Arrow file, as {columnar[0]} is. Name only the "
                'parts of one table, as in "folder/*.parquet".'
            )
        return Columnar(paths, name, are_parts)
    if not are_parts:
        return _text_layout(paths[0], name, format, expected)
    # Spark writes an empty file for an empty partition.
    filled = [path for path in paths if path.stat().st_size] or paths
    return Parts({path: _text_layout(path, str(path), format, expected) for path in filled})


def _is_columnar(path: Path, name: str) -> bool:
    kinds = "parquet", "arrow file", "arrow stream"
    return signature_of(path, name) in kinds or path.suffix == ".parquet"


def _text_layout(
    path: Path, name: str, format: Format, expected: Sequence[str]
) -> Delimited | JsonRows | Sheet:
    if signature_of(path, name) == "xlsx":
        return find_sheet(path, name, format, expected)
    if format.sheet is not None:
        raise InputError(f"{name} is no xlsx workbook, so leave out --sheet.")
    file = open_text(path, name, format.encoding)
    return as_json(file) or sniff(file, format, expected)


def _with_virtual_columns(table: Table, expected: Sequence[str], scratch: Path) -> Table:
    wanted = [
        name for name in (ROW_NUMBER, FILE_NAME) if name in expected and name not in table.columns
    ]
    row = pl.int_range(1, pl.len() + 1)
    columns = {ROW_NUMBER: row}
    if FILE_NAME in wanted:
        filled = [path for path in table.paths if path.stat().st_size]
        layouts = (_layout((path,), str(path), False, table.format, expected) for path in filled)
        sizes = pl.Series(
            layout.scan(scratch).select(pl.len()).collect().item() for layout in layouts
        )
        names = pl.Series([path.name.partition(".")[0] for path in filled])
        columns[FILE_NAME] = pl.lit(names).gather(
            pl.lit(sizes.cum_sum()).search_sorted(row, "left")
        )
    frame = table.frame.with_columns(columns[name].alias(name) for name in wanted)
    return replace(table, frame=frame, virtual=tuple(wanted))
