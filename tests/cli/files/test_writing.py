"""apply keeps every value, or refuses."""

import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import duckdb
import openpyxl
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

import cutline

ENDINGS = ["csv", "jsonl", "json", "xlsx", "parquet"]


@pytest.fixture(autouse=True)
def rule(folder):
    cutline.Rule(0.5).save("r.json")


@pytest.fixture
def applied(run):
    """The values of column x in the output; None if that was refused, and so not written."""

    def applied(source, ending, *options):
        output = Path(f"out.{ending}")
        done = run("apply", "r.json", source, "-o", output, *options)
        assert (done.status, output.exists()) in [(0, True), (2, False)], done.err
        return values_in(output) if done.status == 0 else None

    return applied


def values_in(path):
    if path.suffix == ".xlsx":
        header, *rows = openpyxl.load_workbook(path).active.values
        return [row[header.index("x")] for row in rows]
    if path.suffix == ".csv":
        return pl.read_csv(path, infer_schema=False)["x"].to_list()
    if path.suffix == ".parquet":
        return parquet.read_table(path)["x"].to_pylist()
    text = path.read_text("utf-8")
    text = text if path.suffix == ".json" else f"[{','.join(text.splitlines())}]"
    return [row["x"] for row in json.loads(text, parse_float=Decimal)]


@pytest.mark.parametrize("ending", ["jsonl", "xlsx", "parquet"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('score,x\n0.9,"1,2"\n0.1,"3,10"\n0.4,7\n', ["1,2", "3,10", "7"]),
        ("score\tx\n0.9\t1,2\n0.1\t3,5\n", ["1,2", "3,5"]),
        ("score;x\n0.9;1,2\n0.1;3,5\n", ["1,2", "3,5"]),
        ("score;x\n0,9;1,25\n0,1;3,5\n", [1.25, 3.5]),
        ("score\tx\n0,9\t1.250\n0,1\t3.500\n", ["1.250", "3.500"]),
        ("score;x\n1;1.250\n0;3\n", ["1.250", "3"]),
        ("score,x\n0.9,1.0000000000000001\n0.1,2\n", ["1.0000000000000001", "2"]),
        ("score,x\n0.9,1.2345678901234567890123e+5\n", ["1.2345678901234567890123e+5"]),
        ("score,x\n0.9,2.500000000000000000e-01\n", [0.25]),
        ("score,x\n0.9,9007199254740993\n0.1,0.5\n", ["9007199254740993", "0.5"]),
        ("score,x\n0.9,none\n0.1,2\n", ["none", "2"]),
        ('score,x\n0.9, a\n0.1,"b, c"\n', [" a", "b, c"]),
        ('score, x\n0.9, "b, c"\n', ["b, c"]),
    ],
)
def test_text_gets_a_type_only_if_its_value_stays(applied, text, expected, ending):
    Path("f.csv").write_text(text)
    assert applied("f.csv", ending) == expected


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("form", ["[{}]", "{}\n"])
@pytest.mark.parametrize("number", ["1.000000000000000001", "12345678901234567.89", "1e400"])
def test_json_keeps_every_digit(applied, number, form, ending):
    Path("f").write_text(form.format(f'{{"score": 0.9, "x": {number}}}'))
    assert [Decimal(value) for value in applied("f", ending)] == [Decimal(number)]
    Path("f").write_text(form.format(f'{{"score": 0.9, "x": {{"a": [{number}]}}}}'))
    (nested,) = applied("f", ending)
    nested = json.loads(nested, parse_float=Decimal) if isinstance(nested, str) else nested
    assert nested == {"a": [Decimal(number)]}


@pytest.mark.parametrize("text", ["a_x0020_b", "a\r\nb", "a\rb"])
def test_text_that_a_workbook_would_change_is_refused(applied, text):
    pl.DataFrame({"score": [0.9], "x": [text]}).write_csv("f.csv")
    assert applied("f.csv", "xlsx") is None
    assert applied("f.csv", "parquet") == [text]


def write_parquet(values):
    parquet.write_table(pa.table({"score": [0.9] * len(values), "x": values}), "f.parquet")
    return "f.parquet"


@pytest.mark.parametrize("values", [[float("inf")], [float("nan")], [[1.0, -float("inf")]]])
@pytest.mark.parametrize("ending", ["json", "jsonl"])
def test_a_number_that_json_lacks_is_refused(applied, values, ending):
    assert applied(write_parquet(values), ending) is None


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pa.array([2_932_897], pa.date32()), "+10000-01-01"),
        (pa.array([date(1850, 1, 2)]), "1850-01-02"),
        (pa.array([date(2026, 1, 2)]), datetime(2026, 1, 2)),
        (pa.array([10**18 + 1], pa.timestamp("ns")), "2001-09-09 01:46:40.000000001"),
        (pa.array([datetime(2026, 1, 2, tzinfo=UTC)]), "2026-01-02 00:00:00.000000+00:00"),
        (pa.array([time(1, 2, 3)]), time(1, 2, 3)),
        (pa.array([timedelta(seconds=90)]), "PT1M30S"),
    ],
)
def test_a_time_that_a_sheet_cannot_hold_becomes_text(applied, values, expected):
    assert applied(write_parquet(values), "xlsx") == [expected]


def test_a_uuid_is_text_where_there_is_no_such_type(applied, run):
    uuid = UUID("0a1b2c3d-0000-4000-8000-0123456789ab")
    duckdb.sql(f"SELECT 0.9::DOUBLE AS score, UUID '{uuid}' AS x").write_parquet("f.parquet")
    for ending in ENDINGS:
        assert applied("f.parquet", ending) == [uuid if ending == "parquet" else str(uuid)]


def test_a_time_of_day_keeps_its_zone(applied):
    duckdb.sql("SELECT 0.9::DOUBLE AS score, TIMETZ '12:00:00+00' AS x").write_parquet("f.parquet")
    applied("f.parquet", "parquet")
    assert duckdb.sql("SELECT x::TEXT FROM 'out.parquet'").fetchall() == [("12:00:00+00",)]
    Path("out.parquet").unlink()
    duckdb.sql("SELECT *, TIME '12:00' AS y FROM 'f.parquet'").write_parquet("g.parquet")
    assert applied("g.parquet", "parquet") is None


@pytest.mark.parametrize("source", ["f.csv", "quoted.csv", "f.parquet"])
def test_an_action_is_never_a_formula(run, source):
    cutline.Bands({"=1+1": 0.8, "-1": 0.5}, otherwise="@ok").save("r.json")
    table = pl.DataFrame({"score": [0.9, 0.6, 0.1], "note": ["a", "b", "c"]})
    table.write_csv("f.csv")
    table.with_columns(note=pl.lit("a, b")).write_csv("quoted.csv")
    table.write_parquet("f.parquet")
    run("apply", "r.json", source, "-o", "out.csv", "--column", "=x")
    assert pl.read_csv("out.csv")["'=x"].to_list() == ["'=1+1", "-1", "'@ok"]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("TIME '24:00:00'", "the time 24:00"),
        ("[TIME '24:00:00']", "the time 24:00"),
        ("'infinity'::TIMESTAMP", "an infinite date"),
        ("'-infinity'::DATE", "an infinite date"),
        ("{'id': uuid()}", "Binary"),
        ("MAP {'a': 'nan'::DOUBLE}", "NaN"),
    ],
)
def test_what_only_parquet_holds_is_refused_by_name_and_kept_there(run, value, cause):
    duckdb.sql(f"COPY (SELECT 0.7::DOUBLE AS score, {value} AS x) TO 'in.parquet'")
    assert cause in run("apply", "r.json", "in.parquet", "-o", "out.jsonl").err
    assert run("apply", "r.json", "in.parquet", "-o", "out.parquet").status == 0
    before, after = (
        duckdb.sql(f"SELECT x::TEXT FROM '{name}.parquet'").fetchall() for name in ("in", "out")
    )
    assert after == before


def test_an_empty_cell_of_a_sheet_stays_empty(applied):
    book = openpyxl.Workbook()
    for row in (["x", "score"], [datetime(2020, 1, 2, 3), 0.7], [None, 0.2]):
        book.active.append(row)
    book.save("in.xlsx")
    assert applied("in.xlsx", "jsonl") == ["2020-01-02 03:00:00", None]
