"""What Cutline writes changes nothing else, and how a command ends says what happened."""

import json
import stat
import subprocess
import sys
import uuid
from datetime import datetime

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from pyarrow import parquet

import cutline
from cutline.atomic import replacing
from cutline.cli import apply as apply_command


@pytest.fixture(autouse=True)
def with_a_rule(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cutline.Rule(0.5).save("rule.json")


@pytest.mark.parametrize(
    "times",
    [
        pa.array([datetime(9999, 12, 31), datetime(1, 1, 1)], pa.timestamp("us")),
        pa.array([10**18 + 1, None], pa.timestamp("ns")),
    ],
    ids=["far", "fine"],
)
def test_the_times_of_spark_are_kept(run, times):
    table = pa.table({"score": [0.1, 0.9], "until": times})
    notes = {"org.apache.spark.sql.parquet.row.metadata": "{}"}
    parquet.write_table(
        table.replace_schema_metadata(notes), "f", use_deprecated_int96_timestamps=True
    )
    assert run("apply", "rule.json", "f", "-o", "out.parquet").status == 0
    written = parquet.ParquetFile("out.parquet", coerce_int96_timestamp_unit=times.type.unit)
    assert written.read()["until"].combine_chunks() == times
    assert written.schema.column(1).physical_type == "INT96"
    assert b"spark" not in b"".join(written.metadata.metadata)
    assert ("9999-12-31" if times.type.unit == "us" else ".000000001") in run(
        "apply", "rule.json", "f"
    ).out


def test_types_and_notes_of_parquet_are_kept(run):
    frame = pd.DataFrame(
        {"score": [0.1, 0.9], "kind": pd.Categorical(["b", "a"], ["b", "a"], True)},
        index=["x", "y"],
    )
    frame.to_parquet("pandas.parquet")
    assert run("apply", "rule.json", "pandas.parquet", "-o", "pandas.parquet").status == 0
    pd.testing.assert_frame_equal(
        pd.read_parquet("pandas.parquet"), frame.assign(decision=[False, True])
    )
    own = {
        "id": pa.array([uuid.UUID(int=7).bytes] * 2, pa.uuid()),
        "doc": pa.array(["{}", "[]"], pa.json_()),
    }
    parquet.write_table(pa.table({"score": [0.1, 0.9], **own}), "f", store_schema=False)
    assert run("apply", "rule.json", "f", "-o", "out.parquet").status == 0
    assert [str(c.logical_type) for c in parquet.read_metadata("out.parquet").schema][1:3] == [
        "UUID",
        "JSON",
    ]


CELLS = {
    "score": (["0.10", "9e-01"], [0.1, 0.9]),
    "count": (["3", ""], [3, None]),
    "gap": (["NA", "-2.5"], [None, -2.5]),
    "flag": (["TRUE", "FALSE"], [True, False]),
    "zip": (["01234", "98765"], None),
    "phone": (["+4712", "+4713"], None),
    "long": (["12345678901234567890", "1"], None),
    "fine": (["0.12345678901234567890123", "1"], None),
    "version": (["1.1", "1.10"], None),
    "well": (["1E5", "2E3"], None),
}


def test_text_becomes_numbers_only_where_nothing_is_lost(run):
    pl.DataFrame({name: texts for name, (texts, _) in CELLS.items()}).write_csv("f.csv")
    expected = {name: values or texts for name, (texts, values) in CELLS.items()}
    for output in ("out.parquet", "out.xlsx", "out.jsonl"):
        assert run("apply", "rule.json", "f.csv", "-o", output).status == 0
    in_sheet = {
        name: cells
        for name, *cells in zip(*openpyxl.load_workbook("out.xlsx").active.values, strict=True)
    }
    frames = pl.read_parquet("out.parquet"), pl.read_ndjson("out.jsonl")
    for found in (in_sheet, *(frame.to_dict(as_series=False) for frame in frames)):
        assert found == expected | {"decision": [False, True]}


def test_text_that_json_calls_text_stays_text(run, tmp_path):
    (tmp_path / "f").write_text('{"id": "7", "score": 0.9}')
    assert run("apply", "rule.json", "f", "-o", "out.parquet").status == 0
    assert pl.read_parquet("out.parquet").row(0) == ("7", 0.9, True)


def test_zstd_can_be_written_over(run, tmp_path):
    (tmp_path / "f.csv.zst").write_bytes(pa.compress(b"score\n0.1\n0.9\n", "zstd", asbytes=True))
    assert run("apply", "rule.json", "f.csv.zst", "-o", "f.csv.zst").status == 0
    assert pa.input_stream("f.csv.zst").read() == b"score,decision\n0.1,false\n0.9,true\n"


def test_text_that_xml_forbids_is_refused(run, tmp_path):
    (tmp_path / "f.csv").write_text("score,note\n0.1,a\ufffeb\n", "utf-8")
    refused = run("apply", "rule.json", "f.csv", "-o", "out.xlsx")
    assert (refused.status, "Excel cannot hold" in refused.err) == (2, True)
    assert not (tmp_path / "out.xlsx").exists()


def test_a_private_file_has_a_private_draft_and_a_read_only_one_stays(tmp_path):
    (target := tmp_path / "rule.json").chmod(0o600)
    with replacing(target) as draft:
        assert stat.S_IMODE(draft.stat().st_mode) == 0o600
    target.chmod(0o444)
    with pytest.raises(cutline.InputError, match="read-only"):
        cutline.Rule(0.1).save(target)


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1"])
def test_saving_to_standard_output_adds_to_a_log(tmp_path, name):
    (log := tmp_path / "log").write_text("before\n")
    with log.open("a") as stream:
        code = f"import cutline; cutline.Rule(0.5).save({name!r})"
        subprocess.run([sys.executable, "-c", code], stdout=stream, check=True)
    assert log.read_text() == "before\n" + cutline.Rule(0.5).to_json()


@pytest.mark.parametrize("source", ["f.csv", "f.parquet"])
def test_a_full_disk_is_not_blamed_on_the_input(run, monkeypatch, tmp_path, source):
    table = pl.DataFrame({"score": [0.1, 0.9]})
    table.write_csv("f.csv")
    table.write_parquet("f.parquet")
    opened = type(tmp_path).open

    def full(path, mode="r", *more, **options):
        return opened(type(path)("/dev/full") if mode == "wb" else path, mode, *more, **options)

    monkeypatch.setattr(type(tmp_path), "open", full)
    failed = run("apply", "rule.json", source, "--score", "score", "-o", "out.parquet")
    assert (failed.status, failed.err) == (2, "Error: No space left on device\n")


def test_a_crash_has_its_own_status(run, monkeypatch):
    monkeypatch.setattr(apply_command, "load_rule", lambda _: 1 / 0)
    crashed = run("apply", "rule.json", "f")
    assert (crashed.status, "ZeroDivisionError" in crashed.err) == (3, True)


def test_an_edited_threshold_loses_the_old_figures(tmp_path):
    tuned = cutline.tune("y", "s", data={"y": ["no", "yes"], "s": [1.0, 3.0]})
    content = json.loads(tuned.to_json())
    (file := tmp_path / "rule.json").write_text(
        json.dumps(content | {"threshold": int(tuned.threshold)}, sort_keys=True)
    )
    assert cutline.load(file) == tuned
    file.write_text(json.dumps(content | {"threshold": 5}))
    cutline.load(file).save(file)
    edited = cutline.load(file)
    assert repr(edited) == "<Rule: flag when score >= 5; findings: edited>"
    assert (hasattr(edited, "value"), edited.pos_label, edited.score_column) == (False, "yes", "s")


def test_bands_read_the_columns_that_they_were_tuned_on(run):
    table = pl.DataFrame({"y": [1, 1, 0, 0], "a": [0.9, 0.1, 0.1, 0.1], "b": [90, 80, 10, 20]})
    rules = {
        action: cutline.tune("y", name, "accuracy", data=table)
        for action, name in (("block", "a"), ("review", "b"))
    }
    bands = cutline.Bands(rules, otherwise="allow")
    expected = ["block", "review", "allow", "allow"]
    assert bands.predict(table).tolist() == expected
    assert table.sql(f"SELECT {bands.to_sql()} FROM self").to_series().to_list() == expected
    with pytest.raises(cutline.InputError, match="all would get one score"):
        bands.predict("a", data=table)
    bands.save("bands.json")
    table.write_csv("f.csv")
    assert (
        pl.read_csv(run("apply", "bands.json", "f.csv").out.encode())["decision"].to_list()
        == expected
    )
    assert "--band" in run("evaluate", "f.csv", "--rule", "bands.json").err
    assert run("evaluate", "f.csv", "--rule", "bands.json", "--band", "review").status == 0


@pytest.mark.parametrize("odd", ["#DIV/0!", "plain"])
def test_a_workbooks_errors_dates_and_numbers_are_kept(run, odd):
    rows = [
        ("score", "day", "count", "note"),
        (0.9, datetime(2026, 1, 2), 3, odd),
        (0.1, None, 4, True),
    ]
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save("f.xlsx")
    lines = run("apply", "rule.json", "f.xlsx").out.splitlines()
    assert lines[1] == f"0.9,2026-01-02 00:00:00,3,{odd},true"
    assert run("apply", "rule.json", "f.xlsx", "-o", "out.xlsx").status == 0
    assert [row[:-1] for row in openpyxl.load_workbook("out.xlsx").active.values] == rows


def test_a_carriage_return_in_a_workbook_is_read_as_one(run):
    with xlsxwriter.Workbook("f.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["score", "note"])
        sheet.write_row(1, 0, [0.9, "a\r\nb_x0020_"])
    assert run("apply", "rule.json", "f.xlsx", "-o", "out.parquet").status == 0
    assert pl.read_parquet("out.parquet")["note"].to_list() == ["a\r\nb_x0020_"]
