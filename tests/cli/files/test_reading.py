"""Files as other software writes them give the right result, or a refusal whose remedy works."""

import io
import json
import shlex
from datetime import datetime
from decimal import Decimal

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from pyarrow import parquet

import cutline
from tests.cli.files.test_opening import COLUMNS, EXPECTED, ROWS, TABLE, answer, csv, xlsx
from tests.samples import gaussian

QUICK = "--no-validate", "--json"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def tune(run, tmp_path):
    def tune(content, *options):
        (tmp_path / "f").write_bytes(content.encode() if isinstance(content, str) else content)
        return run("tune", "f", *QUICK, *options)

    return tune


def written(write):
    write(stream := io.BytesIO())
    return stream.getvalue()


def savetxt(separator):
    header = separator.join(TABLE.columns)
    return written(lambda to: np.savetxt(to, ROWS, delimiter=separator, header=header))


def as_r_writes(separator, quote='"'):
    lines = [[f"{quote}{name}{quote}" for name in TABLE.columns]]
    lines += [[f"{quote}{n}{quote}", str(y), str(s)] for n, (y, s) in enumerate(ROWS, start=1)]
    return "".join(separator.join(line) + "\n" for line in lines)


def with_unused(values):
    table = TABLE.to_arrow().append_column("other", values)
    return written(lambda to: parquet.write_table(table, to))


ORDINARY = {
    "spaces": csv(" "),
    "aligned with spaces": csv("   ").replace("\n", " \n "),
    "savetxt with commas": savetxt(","),
    "savetxt with spaces": savetxt(" "),
    "R with tabs": as_r_writes("\t"),
    "R with spaces": as_r_writes(" "),
    "R with commas": as_r_writes(","),
    "R without quotes": as_r_writes("\t", ""),
    "JSON array": TABLE.write_json(),
    "indented JSON array": json.dumps(TABLE.to_dicts(), indent=1),
    "Feather": written(TABLE.write_ipc),
    "Arrow stream": written(TABLE.write_ipc_stream),
    "zstd": pa.compress(csv().encode(), "zstd", asbytes=True),
    "Y and N": csv(label="NY".__getitem__),
    "t and f": csv(label="ft".__getitem__),
    "a time with an offset": with_unused(pa.array(range(7), pa.timestamp("us", "+05:30"))),
    "a list of such times": with_unused(pa.array([[1]] * 7, pa.list_(pa.timestamp("s", "+05:30")))),
    "a wide decimal": with_unused(pa.array([Decimal(1)] * 7, pa.decimal256(50, 2))),
}


@pytest.mark.parametrize("columns", [(), COLUMNS], ids=["bare", "named"])
@pytest.mark.parametrize("form", ORDINARY)
def test_ordinary_forms_are_read(tune, run, form, columns):
    assert answer(tune(ORDINARY[form], *columns, "-o", "rule.json")) == EXPECTED
    assert run("apply", "rule.json", "f", "-o", "out.parquet").status == 0
    assert parquet.read_table("out.parquet")["decision"].to_pylist() == [s > 0.3 for _, s in ROWS]


def test_an_interval_is_passed_over_but_not_rewritten(run):
    duckdb.from_arrow(TABLE.to_arrow()).project("*, INTERVAL 3 DAY AS wait").to_parquet("f.parquet")
    assert answer(run("tune", "f.parquet", *QUICK, "-o", "rule.json")) == EXPECTED
    refused = run("apply", "rule.json", "f.parquet", "-o", "out.parquet")
    assert (refused.status, "INTERVAL" in refused.err) == (2, True)


@pytest.mark.parametrize("writer", ["write_ndjson", "write_json", "write_parquet"])
@pytest.mark.parametrize("named", [(), ("--score", "result.model.score")])
def test_nested_fields(tune, run, writer, named):
    nested = TABLE.select("label", result=pl.struct(model=pl.struct("score", name=pl.lit("m"))))
    assert answer(tune(written(getattr(nested, writer)), *named, "-o", "rule.json")) == EXPECTED
    assert run("apply", "rule.json", "f", "-o", "out.json").status == 0
    decided = nested.with_columns(decision=TABLE["score"] > 0.3)
    assert pl.read_json("out.json").equals(decided)


@pytest.mark.parametrize("writer", ["write_csv", "write_ndjson", "write_parquet"])
@pytest.mark.parametrize("source", ["out", "out/**/*"])
def test_parts_with_an_unfinished_job_beside_them(run, tmp_path, writer, source):
    parts = dict(zip(("store=007", "store=012"), TABLE.iter_slices(4), strict=True))
    parts["store=012"] = parts["store=012"].select("score", pl.col("label").cast(pl.Int32))
    for folder, part in (parts | {"_temporary/0": TABLE}).items():
        (tmp_path / "out" / folder).mkdir(parents=True)
        getattr(part, writer)(tmp_path / "out" / folder / "part-0")
    (tmp_path / "out" / "_SUCCESS").touch()
    assert answer(run("tune", source, *QUICK, "-o", "rule.json")) == EXPECTED
    for output in ("all.parquet", "all.csv"):
        assert run("apply", "rule.json", source, "-o", output).status == 0
    assert pl.read_parquet("all.parquet")["store"].to_list() == ["007"] * 4 + ["012"] * 3
    assert (tmp_path / "all.csv").read_text().count(",007,") == 4


def test_a_fault_in_a_part_is_placed_there(run, tmp_path):
    (tmp_path / "a.csv").write_text(csv())
    (tmp_path / "b.csv").write_text(csv().replace("0.25", "oops"))
    assert "on line 3 of b.csv" in run("tune", "*.csv").err
    (tmp_path / "b.csv").write_text(csv(header=("label", "other", "note")))
    assert "b.csv has the columns" in run("tune", "*.csv").err


@pytest.mark.parametrize("source", ["lake", "lake/**/*.parquet", "lake/data"])
@pytest.mark.parametrize(
    ("marker", "name"),
    [
        ("_delta_log/0.json", "Delta"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/x", "Hudi"),
    ],
)
def test_a_table_that_keeps_deleted_rows_is_refused_by_name(run, tmp_path, source, marker, name):
    TABLE.write_parquet("lake/data/part.parquet", mkdir=True)
    (tmp_path / "lake" / marker).parent.mkdir()
    (tmp_path / "lake" / marker).write_text("{}")
    refused = run("tune", source)
    assert (refused.status, name in refused.err) == (2, True)


def test_binary_files_are_not_called_text(tune):
    assert "NumPy array" in tune(written(lambda to: np.save(to, ROWS))).err
    assert ".npz" in tune(written(lambda to: np.savez(to, ROWS))).err
    assert "binary file" in tune(np.random.default_rng(0).bytes(5000)).err


HEADLESS = [("bad", 0.05), ("bad", 0.9), ("ok", 0.1), ("bad", 0.8), ("ok", 0.2), ("ok", 0.3)]


@pytest.mark.parametrize("separator", [",", " ", None])
def test_no_header(tune, run, separator):
    lines = "".join(f"{label}{separator}{score}\n" for label, score in HEADLESS)
    content = lines if separator else xlsx(only=HEADLESS)
    for named in ((), COLUMNS):
        refused = tune(content, "--positive", "bad", *named)
        assert (refused.status, "--no-header" in refused.err) == (2, True)
    for named in ((), ("--label", "1", "--score", "2")):
        found = tune(content, "--positive", "bad", "--no-header", *named, "-o", "rule.json").json
        assert (found["rows"], found["value"]) == (6, 0.8)
    if separator:
        decided = run("apply", "rule.json", "f", "--no-header").out.splitlines()
        assert decided == [f"{y}{separator}{s}{separator}{s > 0.5}".lower() for y, s in HEADLESS]


@pytest.mark.parametrize("name", ["score", "model_a"])
def test_a_damaged_column_is_never_passed_over(tune, name):
    content = f"label,{name},seconds\n0,error,.31\n0,.1,.12\n0,.2,.25\n1,.7,.41\n1,.8,.18\n"
    refused = tune(content)
    assert (refused.status, f'"{name}"' in refused.err) == (2, True)
    assert 'seconds" as --score' not in refused.err


def test_nor_is_a_damaged_label(tune):
    assert '"paid" or "fraud"' in tune("fraud,paid,p\n0,1,.1\n1,0,.9\n?,1,.5\n0,0,.2\n").err


@pytest.mark.parametrize("names", [("y_true", "y_prob"), ("Label", "Probability"), ("y", "pred")])
def test_usual_names_are_taken_among_other_columns(tune, names):
    table = TABLE.with_columns(flag=pl.col("score") > 0.5, seconds=1 - pl.col("score"))
    result = tune(table.rename(dict(zip(TABLE.columns, names, strict=True))).write_csv())
    assert answer(result) == EXPECTED
    assert all(f'"{name}" as --' in result.err for name in names)


def test_each_question_comes_with_a_command_to_paste(tune, run):
    kind = pl.when(pl.col("label") == 1).then(pl.lit("bad one")).otherwise(pl.lit("fine"))
    table = TABLE.select(kind.alias("it's"), pl.col("score").alias("-a"), b=1 - pl.col("score"))
    result = tune(table.write_csv())
    for _ in range(2):
        offered = next(line for line in result.err.splitlines() if line.startswith("  cutline "))
        result = run(*shlex.split(offered)[1:])
    assert answer(result) == EXPECTED


def test_a_stray_quote_swallows_no_rows(run, tmp_path):
    cutline.Rule(0.5).save("rule.json")
    rows = ['"so bad\t1\t0.9', "mid\t1\t0.8", 'screen 5"\t0\t0.1', "ok\t0\t0.2"]
    (tmp_path / "f.tsv").write_text("\n".join(["text\tlabel\tscore", *rows]))
    refused = run("apply", "rule.json", "f.tsv")
    assert (refused.status, "--quotes none" in refused.err) == (2, True)
    assert "2 of 4 rows" in run("apply", "rule.json", "f.tsv", "--quotes", "none").err
    assert "0 of 2 rows" in run("apply", "rule.json", "f.tsv", "--quotes", "double").err


@pytest.mark.parametrize("computed", [False, True])
def test_formulas_that_were_never_computed(run, computed):
    with xlsxwriter.Workbook("f.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["label", "raw", "score"])
        for row, (label, score) in enumerate(ROWS, start=1):
            sheet.write_row(row, 0, [label, score])
            sheet.write_formula(row, 2, f"=B{row + 1}", None, score if computed else 0)
    assert (
        answer(run("tune", "f.xlsx", *QUICK, "--label", "label", "--score", "raw", "-o", "r"))
        == EXPECTED
    )
    for command in (("tune", "f.xlsx", *COLUMNS), ("tune", "f.xlsx"), ("apply", "r", "f.xlsx")):
        assert ("never computed" in run(*command).err) != computed


def test_a_condition_makes_the_positives(tune):
    assert answer(tune(csv(label=lambda y: "4.5" if y else "2"), "--positive", ">=4")) == EXPECTED
    kinds = iter(["dog", "bee"] * 9)
    assert (
        answer(tune(csv(label=lambda y: "cat" if y else next(kinds)), "--positive", "==cat"))
        == EXPECTED
    )


def test_predictions_as_text(run, tmp_path):
    (tmp_path / "f").write_text("truth,verdict\nspam,spam\nham,ham\nspam,ham\nham,ham\n")
    result = run(
        "evaluate", "f", "--label", "truth", "--score", "verdict", "--positive", "spam", "--json"
    )
    assert result.json["measures"]["f1"]["value"] == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    "named", [(), ("--score", "*"), ("--score", "low", "--score", "mid", "--score", "high")]
)
def test_columns_that_are_named_as_the_classes(tune, run, named):
    rows = "low,low,.8,.1,.1\nmid,mid,.1,.8,.1\nhigh,high,.1,.1,.8\n"
    assert (
        tune("truth,guess,low,mid,high\n" + rows * 2, *named, "-o", "rule.json").json["value"] == 1
    )
    decided = pl.read_csv(run("apply", "rule.json", "f").out.encode())
    assert decided["decision"].to_list() == decided["truth"].to_list()
    assert (
        run("evaluate", "f", "--rule", "rule.json", "--json").json["measures"]["f1_macro"]["value"]
        == 1
    )


def test_of_two_classes_the_positive_one_has_the_score(tune):
    table = TABLE.select("label", p_0=1 - pl.col("score"), p_1="score")
    assert answer(tune(table.write_csv())) == EXPECTED


def test_unknown_cells_among_many_labels(tune):
    rows = "Y,1,.9,.9\nN,0,.1,.1\nY,,.3,.5\nN,,.6,.5\n,1,.5,.3\n,0,.5,.6\n"
    columns = "--label", "is_*", "--score", "p_*", "--measure", "f1_macro", "--drop-missing"
    assert tune("is_a,is_b,p_a,p_b\n" + rows, *columns).json["value"] == pytest.approx(0.8)


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d 10:00:00.000 -0800", "%Y-%m-%d 10:00:00 UTC", "%Y/%m/%d"]
)
def test_times_as_warehouses_write_them(run, form):
    rng = np.random.default_rng(0)
    days = [datetime(2024, month, day) for month in range(1, 7) for day in range(1, 21)]
    table = pl.DataFrame({"day": days, "label": [0, 1] * 60, "score": rng.random(120)})
    table.write_csv("iso.csv")
    table.write_csv("other.csv", datetime_format=form)
    iso, other = (run("tune", name, "--time", "day", "--json") for name in ("iso.csv", "other.csv"))
    assert other.json["estimate"] == iso.json["estimate"]


@pytest.mark.parametrize(
    "command",
    [
        ["budget", "--subject-to", "flag_rate<=10%"],
        ["sample", "-n", "20", "-o", "ask.csv", "--plan", "plan.json"],
        ["tune"],
    ],
    ids=lambda command: command[0],
)
def test_a_row_of_totals_is_refused(run, command):
    table = pl.DataFrame({"label": [0, 1] * 30, "score": np.random.default_rng(0).random(60)})
    table.write_csv("plain.csv")
    pl.concat([table, table.sum()]).write_csv("totalled.csv")
    refused = run(command[0], "totalled.csv", *command[1:])
    assert refused.status == 2
    assert "looks like totals" in refused.err
    assert "looks like totals" not in run(command[0], "plain.csv", *command[1:]).err


def test_a_budget_of_no_rows_does_not_ask_for_labels():
    with pytest.raises(cutline.InputError, match="no scores"):
        cutline.budget([], "flag_rate<=1%")


@pytest.mark.parametrize("scale", [1, 100])
def test_a_file_too_large_to_hold_gets_the_same_decisions_and_warning(run, monkeypatch, scale):
    truth, scores = gaussian(500)
    cutline.tune(truth, scores).save("rule.json")
    pl.DataFrame({"score": scale * scores}).write_csv("new.csv")
    held = run("apply", "rule.json", "new.csv")
    monkeypatch.setattr("cutline.cli.selection.MAX_ROWS_IN_MEMORY", 10)
    monkeypatch.setattr("cutline.cli.selection.Selection.frame", None)
    assert run("apply", "rule.json", "new.csv") == held
    assert ("same scale" in held.err) == (scale == 100)


@pytest.mark.parametrize(
    "text",
    [
        "```csv\nlabel,score\n1,0.9\n0,0.1\n```\n",
        '```json\n[{"label": 1, "score": 0.9}]\n```\n',
        '// exported today\n{"label": 1, "score": 0.9}\n',
        '// exported today\r\n[\r\n {"label": 1, "score": 0.9}]',
    ],
)
def test_a_fence_or_a_comment_is_named(run, folder, text):
    (folder / "wrapped.txt").write_text(text)
    assert "a Markdown fence or a comment" in run("tune", "wrapped.txt").err
