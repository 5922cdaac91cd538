"""The sheets on which a plan's rows go out to be labelled, and come back."""

import zlib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import IO

import polars as pl

from cutline.api.sample import Plan
from cutline.cli.files.header import folded
from cutline.cli.files.nested_fields import without_field
from cutline.cli.files.opening import Table, column
from cutline.cli.files.workbook_writing import fitted_to_cell, with_sheet_times, write_workbook
from cutline.cli.flags import LabelFileFlags
from cutline.cli.label_files import key_text, read_labels, rows_matched, warn_of_several
from cutline.cli.printing import say
from cutline.errors import InputError
from cutline.inputs.cautions import SHEET_ID as ID
from cutline.inputs.same_value import WHOLE, Label
from cutline.messages import counted, inert_cell, listed, quoted


def row_id(plan: Plan, row: int) -> str:
    """Text that no spreadsheet alters. Its check digits show a slip, or another pool's sheet."""
    check = zlib.crc32(f"{plan.ledger.survey.checksum} {row}".encode()) % 16**5
    return f"r{row + 1}-{check:05x}"


def require_new_sheet(output: Path) -> None:
    if output.suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(f"Cannot tell what to write to {output}. End it in .csv or .xlsx.")
    if output.exists():
        raise InputError(f"{output} exists, and may hold labels. Name a new file for this round.")


def sheet_of(table: Table, plan: Plan, label: str, hidden: Collection[str]) -> pl.DataFrame:
    """This round's rows in the plan's shuffled order: an id, an empty label, and their columns."""
    own = {folded(name): name for name in table.columns if folded(name) in (ID, folded(label))}
    if own:
        say(f"The sheet has its own {listed(own.values())}, in place of that of {table.name}.")
    shown = [column(name) for name in table.own_columns if name not in (*hidden, *own.values())]
    rows = plan.rows.tolist()
    ids = pl.Series(ID, [row_id(plan, row) for row in rows])
    empty = pl.Series(label, [None] * len(rows), dtype=pl.String)
    sheet = pl.DataFrame([ids, empty, *(_rows_of(table, rows, shown) if shown else [])])
    for outer, *keys in (table.nested[name] for name in hidden if name in table.nested):
        sheet = sheet.with_columns(without_field(sheet[outer], keys))
    return sheet


def _rows_of(table: Table, rows: Sequence[int], columns: Sequence[pl.Expr]) -> pl.DataFrame:
    """Only these rows are ever held."""
    wanted = table.frame.select(columns).with_row_index(ID).filter(pl.col(ID).is_in(rows))
    order = pl.col(ID).replace_strict({row: place for place, row in enumerate(rows)})
    return wanted.collect(engine="streaming").sort(order).drop(ID)


def write_sheet(
    sheet: pl.DataFrame, output: Path, separator: str | None, stream: IO[bytes]
) -> None:
    if output.suffix.lower() == ".xlsx":
        rows = [sheet.columns, *with_sheet_times(sheet.lazy()).collect().iter_rows()]
        write_workbook(([fitted_to_cell(value) for value in row] for row in rows), stream)
        return
    cells = {inert_cell(values.name): _as_text(values) for values in sheet}
    # The mark tells Excel that the text is UTF-8.
    pl.DataFrame(cells).write_csv(
        stream, separator=(separator or ",").replace(" ", ","), include_bom=True
    )


def _as_text(values: pl.Series) -> pl.Series:
    has_own_text = not (values.dtype.is_nested() or values.dtype in (pl.Binary, pl.Duration))
    cells = (values.cast(pl.String) if has_own_text else values).to_list()
    return pl.Series(
        [cell if cell is None else inert_cell(str(cell)) for cell in cells], dtype=pl.String
    )


def filled_in(
    table: Table, plan: Plan, flags: LabelFileFlags, label: str | None, *, revise: bool = False
) -> dict[int, Label]:
    """The labels in some files, by row. They are matched by id, so their order plays no part."""
    if not flags.label_file:
        return {}
    key = flags.on or ID
    labels = read_labels(flags.label_file, key, label, has_plan=True)
    texts = dict(labels.rows.iter_rows())
    id_of = _ids_of_asked(table, plan, flags.on)
    if others := sorted(texts.keys() - set(id_of.values())):
        fault = f"The plan did not ask for {key} {listed(others, most=3)}."
        if not flags.on:
            raise InputError(f"{fault} Give only this plan's sheets, with that column unchanged.")
        say(f"{fault} Left out {counted(len(others), 'such label')}, which could bias the result.")
    if flags.on:
        warn_of_several(rows_matched(table, labels, flags.on), flags.on)
    found = {row: _as_label(texts[own]) for row, own in id_of.items() if own in texts}
    try:
        plan.ledger.with_labels(found, revise=revise)
    except InputError as error:
        # A sheet may have been sorted, so only its ids can point into it.
        raise error.with_rows(lambda row: f"for {key} {quoted(id_of[row])}") from None
    return found


def _ids_of_asked(table: Table, plan: Plan, on: str | None) -> dict[int, str]:
    asked = plan.ledger.asked.tolist()
    if on is None:
        return {row: row_id(plan, row) for row in asked}
    keys = _rows_of(table, asked, [key_text(table, table.find(on))]).to_series()
    return dict(zip(asked, keys, strict=False))


def _as_label(text: str) -> Label:
    return int(whole[1]) if (whole := WHOLE.fullmatch(text)) else text
