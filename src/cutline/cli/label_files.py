"""Labels that are kept apart from the scores: joined by a key, or on a plan's sheets."""

import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import polars as pl

from cutline.active.plan import Plan
from cutline.cli.files.cells import classes, keys
from cutline.cli.files.header import folded
from cutline.cli.files.json_rows import without_field
from cutline.cli.files.opening import ROW_NUMBER, Table, column
from cutline.cli.files.writing import fitted_to_cell, with_sheet_times, write_workbook
from cutline.cli.flags import Format, LabelFileFlags, TruthFlags
from cutline.cli.printing import say
from cutline.cli.selection import named_or_guessed, opened
from cutline.data.cautions import SHEET_ID as ID
from cutline.data.cautions import Caution, refuse_sheet
from cutline.data.names import near_key
from cutline.data.values import WHOLE, Label
from cutline.errors import InputError
from cutline.messages import FORMULA, Row, counted, inert_cell, listed, quoted

USUAL_LABEL = "label"


@dataclass(frozen=True)
class Labels:
    """``rows`` has a ``key`` and a ``label``, as text, once for each key that has a label."""

    rows: pl.DataFrame
    column: str
    file_rows: dict[str, int]


def require_a_key(flags: LabelFileFlags, *, has_plan: bool = False) -> None:
    if flags.on and not flags.label_file:
        raise InputError("--on joins a file of labels. Give that with --label-file.")
    if flags.label_file and not (flags.on or has_plan):
        raise InputError(
            "Say how --label-file matches the rows: --on COL for a column that both files have, "
            f"--on {ROW_NUMBER} if they have the same rows in the same order, or --plan for the "
            "sheets of cutline sample."
        )


def key_text(table: Table, name: str) -> pl.Expr:
    """Keys as text. A spreadsheet may have turned 5 into 5.0, and a sheet has '@a for @a."""
    text = keys(table, name).cast(pl.String).str.replace(f"^'({FORMULA})", "${1}")
    return text.str.replace(r"^(-?\d+)\.0+$", "${1}")


def read_labels(
    files: Sequence[str],
    key: str,
    label: str | None,
    no_header: bool = False,
    *,
    has_plan: bool = False,
) -> Labels:
    """Several files may label one key, if they agree."""
    parts = [_read_one(file, key, label, _format_for(key, no_header), has_plan) for file in files]
    rows = pl.concat(part.rows for part in parts)
    meaning = {text: near_key(text) for text in rows["label"].unique()}
    rows = rows.with_columns(meaning=pl.col("label").replace(meaning))
    conflicts = rows.filter(pl.col("meaning").n_unique().over("key") > 1)
    if conflicts.height:
        first = conflicts.filter(pl.col("key") == conflicts["key"][0]).unique(
            "meaning", maintain_order=True
        )
        found = (f"{quoted(text)} in {file}" for text, file in first.select("label", "file").rows())
        raise InputError(
            f"{key} {quoted(first['key'][0])} is labelled {' and '.join(found)} "
            f"({counted(conflicts['key'].n_unique(), 'conflict')} in all). Keep the right one."
        )
    distinct = rows.unique("key", keep="first", maintain_order=True)
    if repeats := rows.height - distinct.height:
        say(f"Counted once: {counted(repeats, 'label')} that repeated another for the same {key}.")
    # Files may spell one class in different ways.
    spelt = distinct.select("key", pl.col("label").first().over("meaning"))
    sizes = {file: size for part in parts for file, size in part.file_rows.items()}
    return Labels(spelt, parts[0].column, sizes)


def _format_for(key: str, no_header: bool) -> Format:
    """A key that is given by its position is at that position in files of labels too."""
    return Format(no_header=no_header and key.isdecimal())


def _label_column(table: Table, label: str | None, *keys: str) -> str:
    others = [name for name in table.columns if name not in keys]
    usual = [name for name in others if folded(name) == USUAL_LABEL or len(others) == 1]
    return named_or_guessed(table, "label", label or next(iter(usual), None), *keys)


def _read_one(file: str, key: str, label: str | None, format: Format, has_plan: bool) -> Labels:
    with opened(file, format, [key, label or USUAL_LABEL]) as table:
        if not has_plan:
            refuse_sheet(table.columns, file)
        size = table.count_rows()
        key = table.find(key)
        label = _label_column(table, label, key)
        read = {
            "key": key_text(table, key),
            "label": classes(table, label).expression.cast(pl.String),
        }
        rows = table.frame.select(**read).collect().with_row_index().drop_nulls("label")
        if (lost := rows.filter(pl.col("key").is_null())).height:
            fault = f"{file} has a label with no {key} "
            raise InputError(fault, Row(lost["index"][0]), ". Restore it, or clear the label.")
    return Labels(rows.select("key", "label", file=pl.lit(file)), label, {file: size})


def _rows_matched(table: Table, labels: Labels, on: str) -> pl.DataFrame:
    """The labels, each with the number of rows that have its key, as ``len``; null for none."""
    for file, size in labels.file_rows.items() if on == ROW_NUMBER else ():
        if size != table.count_rows():
            raise InputError(
                f"{file} has {counted(size, 'row')} and {table.name} has {table.count_rows():,}, "
                "so they cannot be paired in order. Give each row a label, or both files a key."
            )
    keys = table.frame.select(key=key_text(table, table.find(on)))
    sizes = keys.filter(pl.col("key").is_in(labels.rows["key"].implode())).group_by("key").len()
    found = sizes.collect(engine="streaming")
    return labels.rows.join(found, on="key", how="left", maintain_order="left")


def joined(table: Table, labels: Labels, on: str, *, leaves_out: bool = True) -> Table:
    """The table with a label column, which is empty in each row that no label matches."""
    key = key_text(table, table.find(on))
    matched = _rows_matched(table, labels, on)
    if matched["len"].is_null().all():
        raise InputError(
            f"No label matches a row of {table.name}: the labels' {on} has "
            f"{listed(labels.rows['key'].head(3))}, and the rows' has "
            f"{listed(table.frame.select(key).head(3).collect().to_series())}. Check --on, and "
            "that both are spelt alike."
        )
    if (none := matched.filter(pl.col("len").is_null())["key"]).len():
        count = counted(none.len(), "label")
        say(f"Warning: {count} matched no row of {table.name}: {on} {listed(none, most=3)}.")
    _warn_of_several(matched, on, f" If such rows belong together, add --groups {on}.")
    if leaves_out and (unlabelled := table.count_rows() - int(matched["len"].sum())):
        rows = f"{counted(unlabelled, 'row')} of {table.count_rows():,}"
        say(f"Left out {rows} that no label matched.")
    if labels.column in table.columns:
        say(f"Took the labels from --label-file, not from {quoted(labels.column)} in {table.name}.")
    label = key.replace_strict(labels.rows["key"], labels.rows["label"], default=None)
    return replace(table, frame=table.frame.with_columns(label.alias(labels.column)))


def with_misses(
    table: Table, flags: TruthFlags, keys: Mapping[str, str | None], of_units: Sequence[str]
) -> tuple[Table, str, Caution]:
    """Results joined to their judgments by unit and key, with a row for each that has no result.

    Returns the label's column too. ``of_units`` are columns that have one value for each unit.
    """
    from cutline.data.formats.trec import judged

    named = {"query": keys["unit"], "document": flags.on, "category": keys.get("category")}
    roles = {role: name for role, name in named.items() if name}
    parts = []
    for file in flags.label_file or ():
        format = _format_for(roles["document"], flags.no_header)
        with opened(file, format, [*roles.values(), flags.label]) as labels:
            try:
                in_labels = {role: labels.find(name) for role, name in roles.items()}
            except InputError as error:
                reason = "A label with no result is a miss, so it needs its unit and any category. "
                raise InputError(reason, error.message) from None
            label = _label_column(
                labels,
                flags.label,
                *in_labels.values(),
                *set(of_units) & {*labels.columns},
            )
            read = {role: key_text(labels, name) for role, name in in_labels.items()}
            shared = (name for name in of_units if name in labels.columns)
            read |= {f"own {name}": key_text(labels, name) for name in shared}
            grade = classes(labels, label).expression.cast(pl.String)
            parts.append(labels.frame.select(**read, grade=grade).drop_nulls("grade").collect())
    in_run = {role: table.find(name) for role, name in roles.items()}
    ranking = table.frame.select(
        *(key_text(table, in_run[role]).alias(role) for role in ("query", "document")),
        row=pl.int_range(pl.len()),
    ).collect()
    files = ", ".join(flags.label_file or ())
    if any(
        frame[role].has_nulls() for frame in (ranking, *parts) for role in ("query", "document")
    ):
        raise InputError(f"A row of {table.name} or {files} has no unit or no key. Fill it in.")
    both, caution = judged(ranking, pl.concat(parts, how="diagonal"), table.name, files)
    rows = table.frame.collect().select(pl.all().gather(both["row"]))
    filled = {in_run["query"]: both["query"], label: both["grade"]}
    if "category" in in_run:
        category = key_text(table, in_run["category"]).fill_null(both["category"])
        rows = rows.with_columns(category.alias(in_run["category"]))
    rows = rows.with_columns(values.alias(name) for name, values in filled.items())
    for name in of_units:
        own_column = key_text(table, table.find(name))
        if f"own {name}" in both.columns:
            own_column = own_column.fill_null(both[f"own {name}"])
        rows = rows.with_columns(own_column.alias(table.find(name)))
        spread = (
            column(table.find(name)).forward_fill().backward_fill().over(column(in_run["query"]))
        )
        rows = rows.with_columns(spread.alias(table.find(name)))
        if (lacking := both["query"].filter(rows[table.find(name)].is_null())).len():
            raise InputError(
                f"There is no {name} for {in_run['query']} {listed(lacking.unique(), most=3)}. If "
                f"it has no results, give {files} a column {quoted(name)} too."
            )
    return replace(table, frame=rows.lazy()), label, caution


def _warn_of_several(matched: pl.DataFrame, on: str, remedy: str = "") -> None:
    if (several := matched.filter(pl.col("len") > 1)).height:
        say(
            f"Warning: {counted(several.height, 'label')} matched several rows, as {on} "
            f"{quoted(several['key'][0])} did, and went to each.{remedy}"
        )


def row_id(plan: Plan, row: int) -> str:
    """Text that no spreadsheet alters. Its check digits show a slip, or another pool's sheet."""
    check = zlib.crc32(f"{plan._log.survey.checksum} {row}".encode()) % 16**5
    return f"r{row + 1}-{check:05x}"


def require_new_sheet(output: Path) -> None:
    if output.suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(f"Cannot tell what to write to {output}. End it in .csv or .xlsx.")
    if output.exists():
        raise InputError(f"{output} exists, and may hold labels. Name a new file for this round.")


def sheet_of(table: Table, plan: Plan, label: str, hidden: Collection[str]) -> pl.DataFrame:
    """This round's rows in the plan's shuffled order: an id, an empty label, and their columns."""
    clashing = {folded(name): name for name in table.columns if folded(name) in (ID, folded(label))}
    if clashing:
        say(f"The sheet has its own {listed(clashing.values())}, in place of that of {table.name}.")
    shown = [
        column(name) for name in table.own_columns if name not in (*hidden, *clashing.values())
    ]
    table.require_decodable()
    rows = plan.rows.tolist()
    ids = pl.Series(ID, [row_id(plan, row) for row in rows])
    empty = pl.Series(label, [None] * len(rows), dtype=pl.String)
    sheet = pl.DataFrame([ids, empty, *(_rows_of(table, rows, shown) if shown else [])])
    for outer, *path in (table.nested[name] for name in hidden if name in table.nested):
        sheet = sheet.with_columns(without_field(sheet[outer], path))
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
    asked = plan._log.asked.tolist()
    id_of = {row: row_id(plan, row) for row in asked}
    if flags.on:
        own_keys = _rows_of(table, asked, [key_text(table, table.find(flags.on))]).to_series()
        id_of = dict(zip(asked, own_keys, strict=False))
        _warn_of_several(_rows_matched(table, labels, flags.on), flags.on)
    if others := sorted(texts.keys() - set(id_of.values())):
        fault = f"The plan did not ask for {key} {listed(others, most=3)}."
        if not flags.on:
            raise InputError(f"{fault} Give only this plan's sheets, with that column unchanged.")
        say(f"{fault} Left out {counted(len(others), 'such label')}, which could bias the result.")
    label_by_row = {
        row: _as_label(texts[row_key]) for row, row_key in id_of.items() if row_key in texts
    }
    try:
        plan._log.with_labels(label_by_row, revise=revise)
    except InputError as error:
        # A sheet may have been sorted, so only its ids can point into it.
        raise error.with_rows(lambda row: f"for {key} {quoted(id_of[row])}") from None
    return label_by_row


def _as_label(text: str) -> Label:
    return int(whole[1]) if (whole := WHOLE.fullmatch(text)) else text
