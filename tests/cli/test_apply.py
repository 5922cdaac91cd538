"""cutline apply: the same file with one more column, written whole or not at all."""

import errno
import gzip
import json
import subprocess
import sys

import openpyxl
import polars as pl
import pytest

import cutline
from cutline.cli.files import writing
from tests.cli.files.test_opening import FORMS, ROWS

DECISIONS = [score >= 0.3 for _, score in ROWS]
AWKWARD = 'id;score;note\n007;0,1;=1+1\n12345678901234567890;0,9;"@a;b"\n'


@pytest.fixture
def apply(run, tmp_path):
    """Apply a rule to a file of this content, and write to a file of this name."""
    cutline.Rule(0.3).save(tmp_path / "rule.json")

    def apply(content, name, *options):
        (tmp_path / "f").write_bytes(content.encode() if isinstance(content, str) else content)
        files = tmp_path / "rule.json", tmp_path / "f"
        return run("apply", *files, "--score", "score", "-o", tmp_path / name, *options)

    return apply


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gets_a_decision_for_each_row(apply, tmp_path, form):
    named = ("--encoding", "cp1252") if form == "Windows-1252" else ()
    assert apply(FORMS[form], "out.parquet", *named).status == 0
    assert pl.read_parquet(tmp_path / "out.parquet")["decision"].to_list() == DECISIONS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-be", "cp1252"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_text_is_kept_byte_for_byte(apply, tmp_path, encoding, mark):
    mark = {"cp1252": "", "utf-32-be": "\ufeff"}.get(encoding, mark)
    text = mark + "Größe\r\n\r\n" + AWKWARD
    assert apply(text.encode(encoding), "out.csv.gz").status == 0
    expected = text.replace("note", "note;decision").replace("+1", "+1;false")
    written = gzip.decompress((tmp_path / "out.csv.gz").read_bytes())
    assert written == expected.replace('b"', 'b";true').encode(encoding)


def test_json_lines_are_kept_as_written(apply, tmp_path):
    lines = ['{"id": 12345678901234567890, "score": 0.10, "x": {"a": []}}', '{"score":9e-1}']
    assert apply("\n".join(lines), "out.jsonl").status == 0
    written = (tmp_path / "out.jsonl").read_text().splitlines()
    assert [new.startswith(old[:-1]) for old, new in zip(lines, written, strict=True)] == [True] * 2
    assert [json.loads(line)["decision"] for line in written] == [False, True]


def test_text_in_xlsx_is_never_a_formula(apply, tmp_path):
    assert apply(AWKWARD, "out.xlsx", "--column", "=A1").status == 0
    rows = list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.iter_rows())
    assert {cell.data_type for row in rows for cell in row} == {"s", "n", "b"}
    assert [[cell.value for cell in row] for row in rows] == [
        ["id", "score", "note", "=A1"],
        ["007", 0.1, "=1+1", False],
        ["12345678901234567890", 0.9, "@a;b", True],
    ]


def test_xlsx_keeps_its_numbers(apply, tmp_path):
    assert apply(FORMS["xlsx"], "out.xlsx").status == 0
    _, *rows = openpyxl.load_workbook(tmp_path / "out.xlsx").active.values
    assert rows == [(*row, decision) for row, decision in zip(ROWS, DECISIONS, strict=True)]


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "full"), KeyboardInterrupt()], ids=repr)
def test_a_full_disk_or_ctrl_c_leaves_no_partial_file(apply, tmp_path, monkeypatch, fault):
    def fails_midway(layout, added):
        yield b"a line\n" * 10_000
        raise fault

    monkeypatch.setattr(writing, "_extended_blocks", fails_midway)
    (tmp_path / "out.csv").write_text("yesterday's")
    assert apply(AWKWARD, "out.csv").status in (2, 130)
    assert {path.name for path in tmp_path.iterdir()} == {"f", "rule.json", "out.csv"}
    assert (tmp_path / "out.csv").read_text() == "yesterday's"


@pytest.mark.parametrize("cap", [(), ("--max-flagged", "1")])
def test_missing_scores_are_an_error_unless_allowed(apply, tmp_path, cap):
    content = "id,score\n1,\n2,0.9\n3,NaN\n4,0.1\n"
    refused = apply(content, "out.csv", *cap)
    assert (refused.status, "line 2" in refused.err, "--allow-missing" in refused.err) == (
        2,
        True,
        True,
    )
    assert "Left 2 rows" in apply(content, "out.csv", "--allow-missing", *cap).err
    expected = "id,score,decision\n1,,\n2,0.9,true\n3,NaN,\n4,0.1,false\n"
    assert (tmp_path / "out.csv").read_text() == expected
    assert "line 6" in apply(content + "5,inf\n", "out.csv", "--allow-missing", *cap).err
    assert "Left 1 row " in apply("id,score\n1,\n", "out.csv", "--allow-missing", *cap).err


@pytest.mark.parametrize(("far", "warns"), [(0.2, False), (0.6, True)])
def test_the_scale_is_judged_on_the_whole_file(run, tmp_path, far, warns):
    cutline.tune([0, 1], [0.1, 0.9]).save(rule := tmp_path / "rule.json")
    table = pl.select(s=pl.when(pl.int_range(500_000) < 500_000 * far).then(50.0).otherwise(0.5))
    table.write_parquet(file := tmp_path / "f.parquet", row_group_size=50_000)
    errors = run("apply", rule, file, "--score", "s", "-o", tmp_path / "out.parquet").err
    assert errors.count("same scale") == warns


def test_a_reader_that_stops_early_is_no_error_of_the_input(tmp_path):
    cutline.Rule(0.5).save(rule := tmp_path / "rule.json")
    pl.select(s=pl.int_range(500_000)).write_parquet(file := tmp_path / "f.parquet")
    command = [sys.executable, "-m", "cutline", "apply", rule, file, "--score", "s"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"s,decision\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
