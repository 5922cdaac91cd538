"""cutline tune and cutline apply."""

import polars as pl
import pytest

import cutline

CSV = 'id,label,score,note\r\n007,0,0.10,"a, b"\r\n008,1,0.80,\r\n'
CSV += '009,0,.3,"x\ny"\r\n010,1,7e-1,NA\r\n'
COLUMNS = "--label", "label", "--score", "score"


@pytest.fixture
def scores(tmp_path):
    (tmp_path / "scores.csv").write_bytes(CSV.encode())
    return tmp_path / "scores.csv"


@pytest.fixture
def rule(run, scores, tmp_path):
    assert run("tune", scores, *COLUMNS, "-o", tmp_path / "rule.json").status == 0
    return tmp_path / "rule.json"


def test_tune_prints_the_rule_the_matrix_and_the_measures_at_a_half(run, scores):
    out = run("tune", scores, *COLUMNS, "--no-validate").out
    assert all(
        part in out for part in ["score >= 0.5", "not flagged", "precision", "threshold of 0.5"]
    )
    assert "flagging every row" in run("tune", scores, "--label", "label", "--score", "id").out


def test_json_is_one_object(run, scores):
    result = run("tune", scores, *COLUMNS, "--json").json
    assert (result["threshold"], result["value"], result["rows"]) == (0.5, 1, 4)
    assert result["counts"] == {"tp": 2, "fp": 0, "fn": 0, "tn": 2}
    assert "Label more rows" in result["findings"][0]["message"]


def test_apply_changes_nothing_but_the_added_column_even_in_place(run, rule, scores):
    assert run("apply", rule, scores, "-o", scores).status == 0
    added = ["decision", "false", "true", "false", "true"]
    lines = [f"{line},{word}\r\n" for line, word in zip(CSV.split("\r\n"), added, strict=False)]
    assert scores.read_bytes().decode() == "".join(lines)
    again = run("apply", rule, scores, "-o", scores)
    assert (again.status, "--column" in again.err) == (2, True)


def test_parquet_keeps_its_types(run, rule, tmp_path):
    table = pl.DataFrame({"score": pl.Series([0.2, 0.9], dtype=pl.Float32), "tags": [[1], []]})
    table.write_parquet(path := tmp_path / "new.parquet")
    assert run("apply", rule, path, "-o", path).status == 0
    assert pl.read_parquet(path).equals(table.with_columns(decision=pl.Series([False, True])))


def test_a_failed_apply_leaves_the_input_whole(run, rule, scores):
    scores.write_bytes(damaged := CSV.replace("0.80", "").encode())
    result = run("apply", rule, scores, "-o", scores)
    assert (result.status, "line 3" in result.err, scores.read_bytes()) == (2, True, damaged)


def test_no_output_replaces_an_input(run, rule, scores):
    assert run("tune", scores, *COLUMNS, "-o", scores).status == 2
    assert run("apply", rule, scores, "-o", rule).status == 2
    assert (scores.read_bytes(), cutline.load(rule).threshold) == (CSV.encode(), 0.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("label,score\nfraud,0.9\nok,0.1\n", "Say which is positive: --positive fraud"),
        (
            "label,score\n1,0.9\n\n0,\n",
            "on line 4. If such a row is a positive that was missed, use --unit row-number",
        ),
        ("label,score\n1,0.9\n0,inf\n", "infinite value on line 3"),
        ("label,score\n1,0.9\n,0.2\n0,0.1\n", "missing value on line 3"),
        ("label,score\n1,0.9\n0,low\n", '"low" on line 3'),
        ("label,score\n1,0.9\n1,0.8\n0,0.1\n0,0.1\n2,0.3\n", "with 2 on line 6, holds 3 classes"),
        ("label,scores\n1,0.9\n", 'Did you mean "scores"'),
        ("label,score\n", "no rows"),
        ("", "is empty"),
    ],
)
def test_bad_input_exits_2_with_its_cause(run, scores, text, message):
    scores.write_text(text)
    result = run("tune", scores, *COLUMNS)
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def test_text_from_the_file_cannot_drive_the_terminal(run, scores):
    scores.write_text("label,score\n\x1b[2J[bold]x,0.9\nok,0.1\n")
    err = run("tune", scores, *COLUMNS).err
    assert "\x1b" not in err
    assert "\\x1b[2J[bold]x" in err


def test_a_rule_from_a_file_knows_its_class_in_a_frame(run, scores, rule):
    scores.write_text("label,score\nTRUE,0.9\nFALSE,0.1\n")
    assert run("tune", scores, *COLUMNS, "-o", rule).status == 0
    assert cutline.evaluate([True, False, True], [1, 0, 0], cutline.load(rule)).counts.fn == 1


def test_costs_are_told_as_money(run, scores):
    costs = "--cost-fp", "1", "--cost-fn", "id", "--no-validate"
    scores.write_text("id,label,score\n8,1,0.4\n2,0,0.1\n")
    out = run("tune", scores, *COLUMNS, *costs).out
    assert "Mistakes cost 0 for every 1,000 rows, against 4,000 with a threshold of 0.5" in out
