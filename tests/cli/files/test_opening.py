"""Every form of one table gives the clean file's result, or an error that names the remedy."""

import gzip
import io
import json
import sys

import openpyxl
import polars as pl
import pytest

import cutline
from cutline.cli.files import json_rows
from cutline.cli.files import text as text_file
from cutline.cli.files import workbook as sheet_cells
from cutline.cli.files.text import MAX_COLUMNS

ROWS = [(0, 0.125), (0, 0.25), (1, 0.375), (0, 0.5), (1, 0.625), (1, 0.875), (0, 0.0625)]
TABLE = pl.DataFrame(ROWS, schema=["label", "score"], orient="row")
EXPECTED = {"threshold": 0.3, "rows": 7, "counts": {"tp": 3, "fp": 1, "fn": 0, "tn": 3}}
COLUMNS = "--label", "label", "--score", "score"


def csv(separator=",", label=str, score=str, header=("label", "score", "note"), note="é"):
    rows = [header, *((label(y), score(s), note) for y, s in ROWS)]
    return "".join(separator.join(row) + "\n" for row in rows)


def spelling(negatives, positives):
    """Spells each class in several ways, in turn."""
    ways = iter(negatives * 9), iter(positives * 9)
    return lambda y: next(ways[y])


def comma(score):
    return str(score).replace(".", ",")


def xlsx(**sheets):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(stream)
    return stream.getvalue()


def parquet():
    TABLE.write_parquet(stream := io.BytesIO())
    return stream.getvalue()


FORMS = {
    "comma": csv(),
    "semicolon": csv(";"),
    "tab": csv("\t"),
    "bar": csv("|"),
    "decimal commas": csv(";", score=comma),
    "quoted decimal commas": csv(score=lambda s: f'"{comma(s)}"'),
    "percent": csv(score=lambda s: f"{s * 100:g}%"),
    "spaced percent with commas": csv(";", score=lambda s: f"{comma(s * 100)} %"),
    "exponents": csv(score=lambda s: f"{s:E}"),
    "byte-order mark": csv().encode("utf-8-sig"),
    "UTF-16": csv("\t").encode("utf-16"),
    "UTF-16 without a mark": csv().encode("utf-16-be"),
    "Windows-1252": csv().encode("cp1252"),
    "CRLF": csv().replace("\n", "\r\n"),
    "CR": csv().replace("\n", "\r"),
    "no last line ending": csv().rstrip(),
    "title": "Scores for March\n\n" + csv(),
    "padded title": "Scores for March;;\n;;\n" + csv(";"),
    "Excel's separator line": "sep=;\n" + csv(";"),
    "empty rows": csv().replace("\n", "\n\n,,\n  \n"),
    "spaces": csv(" , "),
    "header case": csv(header=(" Label", "SCORE ", "note")),
    "yes and no": csv(label=spelling(["No", "no ", " NO"], ["Yes", "yes "])),
    "true and false": csv(label=spelling(["FALSE", "false"], ["TRUE", "True"])),
    "1.0": csv(label=spelling(["0", "0.0"], ["1.0", "1"])),
    "line breaks in values": csv(note='"a,\n""b"""'),
    "repeated unused column": csv(header=("label", "score", "x,x"), note="a,b"),
    "gzip": gzip.compress(csv().encode()),
    "gzipped TSV": gzip.compress(csv("\t").encode()),
    "JSON Lines": TABLE.write_ndjson(),
    "gzipped JSON Lines": gzip.compress(TABLE.write_ndjson().encode()),
    "xlsx": xlsx(scores=[TABLE.columns, *ROWS]),
    "xlsx with a title and notes": xlsx(
        notes=[["About", "this"]], scores=[["March"], [], ["Label ", "Score"], [], *ROWS]
    ),
    "Parquet": parquet(),
}


@pytest.fixture
def tune(run, tmp_path):
    """Tune on a file of this content. Its name says nothing of its format."""

    def tune(content, *options, columns=COLUMNS):
        (tmp_path / "f").write_bytes(content.encode() if isinstance(content, str) else content)
        return run("tune", tmp_path / "f", *columns, "--no-validate", "--json", *options)

    return tune


def answer(result):
    return {key: result.json[key] for key in EXPECTED}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result(tune, form):
    assert answer(tune(FORMS[form])) == EXPECTED


@pytest.mark.parametrize("form", ["UTF-16", "gzip", "JSON Lines", "xlsx", "Parquet"])
def test_standard_input(run, monkeypatch, form):
    content = FORMS[form].encode() if isinstance(FORMS[form], str) else FORMS[form]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert answer(run("tune", "-", *COLUMNS, "--json")) == EXPECTED


@pytest.mark.parametrize("pattern", ["", "/**/*.parquet"])
def test_a_folder_or_glob_of_parquet(run, tmp_path, pattern):
    for day, part in enumerate(TABLE.iter_slices(3)):
        part.write_parquet(tmp_path / f"day={day}" / "part.parquet", mkdir=True)
    (tmp_path / "_SUCCESS").touch()
    assert answer(run("tune", f"{tmp_path}{pattern}", *COLUMNS, "--json")) == EXPECTED


def test_a_class_named_na(tune):
    assert answer(tune(csv(label=spelling(["EU"], ["NA"])), "--positive", "NA")) == EXPECTED


def test_fractions_after_100_000_integers(tune):
    result = tune("label,score\n" + "0,0\n" * 100_000 + "1,0.5\n").json
    assert (result["rows"], result["counts"]["tp"], result["value"]) == (100_001, 1, 1)


@pytest.mark.parametrize(
    ("content", "option", "rows", "high"),
    [
        ('label,score\n0,"1,250"\n1,"2,500"\n', ("--decimal", "comma"), 2, 2.5),
        ('label,score\n0,"1,250"\n1,"2,500"\n', ("--decimal", "point"), 2, 2500),
        ("label;score\n0;1.250\n1;2.500\n", ("--decimal", "comma"), 2, 2500),
        (
            xlsx(a=[TABLE.columns, *ROWS], b=[TABLE.columns, *ROWS[:3]]),
            ("--sheet", "b"),
            3,
            0.375,
        ),
    ],
    ids=["fraction", "thousands", "points", "sheets"],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(tune, content, option, rows, high):
    refused, settled = tune(content), tune(content, *option).json
    assert (refused.status, option[0] in refused.err) == (2, True)
    assert (settled["rows"], settled["score_range"][1]) == (rows, high)


DAMAGED = {
    "short row": (csv().replace("0.375,é", "0.375"), "Line 4 of"),
    "long row": (csv().replace("0.375,é", "0.375,a,b"), "Line 4 of"),
    "cut in a row": (csv()[:-5], "Line 8 of"),
    "cut in quotes": (csv() + '1,0.5,"abc', "from line 9"),
    "unquoted decimal commas": (csv(score=comma), "Line 2 of"),
    "cut gzip": (FORMS["gzip"][:-12], "truncated or damaged gzip"),
    "cut UTF-16": (FORMS["UTF-16"][:-1], "cut short"),
    "cut JSON": (FORMS["JSON Lines"][:-4], "Line 7 of"),
    "cut xlsx": (FORMS["xlsx"][:-200], "damaged"),
    "cut Parquet": (FORMS["Parquet"][:-20], "cut short"),
    "mixed percent": (csv().replace("0.125", "12%").replace("0.25", "25"), "lacks the %"),
    "repeated column": (csv(header=("label", "score", "score")), "more than one column"),
    "no header": ("0,0.1\n1,0.9\n", "--no-header"),
    "NUL": (csv().replace("0.375", "0.3\x0075"), "Line 4 of"),
    "columns": ("label,score" + ",x" * MAX_COLUMNS + "\n", "the limit is 100,000"),
    "nesting": ('{"label": ' + "[" * 100_000 + "\n", "nested too deeply"),
    "line length": ("label,score\n1," + "9" * (text_file.LONGEST_LINE + 1), "limit for a line"),
    "labels": (
        "label,score\n" + "".join(f"c{i},1\n" for i in range(100_001)),
        "limit for labels",
    ),
}


@pytest.mark.parametrize("fault", DAMAGED)
def test_a_damaged_file_is_an_error_never_fewer_rows(tune, fault):
    content, message = DAMAGED[fault]
    result = tune(content)
    assert (result.status, result.out) == (2, "")
    assert message in result.err


@pytest.mark.parametrize(
    ("module", "limit", "form"),
    [(sheet_cells, "LARGEST_WORKBOOK", "xlsx"), (json_rows, "MAX_COLUMNS", "JSON Lines")],
)
def test_limits_too_large_to_reach_in_a_test(tune, monkeypatch, module, limit, form):
    monkeypatch.setattr(module, limit, 1)
    assert "the limit" in tune(FORMS[form]).err


def test_the_only_plausible_columns_are_used_and_named(tune):
    table = TABLE.rename({"label": "fraud", "score": "p"}).with_row_index("id")
    result = tune(table.write_csv(), columns=())
    assert answer(result) == EXPECTED
    assert '"fraud" as --label' in result.err
    assert '"p" as --score' in result.err
    two = tune(table.with_columns(q=1 - pl.col("p")).write_csv(), columns=())
    assert (two.status, '"p" or "q"' in two.err) == (2, True)


def test_json_keys_in_any_order(tune):
    lines = [
        json.dumps(dict(sorted(row.items(), reverse=i % 2)))
        for i, row in enumerate(TABLE.to_dicts())
    ]
    assert answer(tune("\n\n".join(lines))) == EXPECTED


def by_city(*encodings):
    """A header, then the rows once in each encoding."""
    rows = "".join(f"{label},{score},Kraków\n" for label, score in ROWS * 2)
    return b"label,score,city\n" + b"".join(rows.encode(encoding) for encoding in encodings)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_accents_are_read_right_even_far_down_a_file(tune, encoding):
    header, rows = by_city(encoding).split(b"\n", 1)
    content = header + b"\n" + b"0,0.1,Oslo\n" * 100_000 + rows
    named = () if encoding == "utf-8" else ("--encoding", encoding)
    assert list(tune(content, "--by", "city", *named).json["threshold"]) == ["Kraków", "Oslo"]


def test_one_line_in_another_encoding_is_never_silent(tune):
    mixed = by_city("utf-8") + "0,0.1,Málaga\n".encode("cp1252")
    assert "is not UTF-8 text" in tune(mixed, "--by", "city").err
    assert tune(mixed, "--encoding", "utf-8").status == 2


@pytest.mark.parametrize(
    ("encoding", "city"),
    [("cp1252", "Zürich"), ("cp1250", "Győr"), ("cp1251", "Москва"), ("cp932", "東京")],
)
def test_a_code_page_is_never_guessed(tune, run, folder, encoding, city):
    content = by_city("utf-8").decode().replace("Kraków", city).encode(encoding)
    assert tune(content).json["rows"] == 2 * len(ROWS)
    assert "--encoding" in tune(content, "--by", "city").err
    assert list(tune(content, "--by", "city", "--encoding", encoding).json["threshold"]) == [city]
    cutline.Rule(0.5).save("r.json")
    assert "--encoding" in run("apply", "r.json", "f", "-o", "out.parquet").err
    assert "--encoding" in run("apply", "r.json", "f", "--column", "é").err
    assert "--encoding" in run("sample", "f", "--plan", "p.json", "-n", 6, "-o", "s.csv").err
    assert run("apply", "r.json", "f", "-o", "out.csv").status == 0
    assert city in (folder / "out.csv").read_text(encoding)
    in_header = content.replace(b"score", city.encode(encoding))
    assert "--encoding" in tune(in_header, columns=("--score", city)).err


def test_a_named_encoding_is_taken_unless_the_file_has_a_mark(tune):
    header, rows = by_city("utf-8").decode().replace("Kraków", "Łódź").split("\n", 1)
    for encoding in ("cp1250", "utf-8-sig", "utf-16"):
        content = f"{header}\n{rows}".encode(encoding)
        result = tune(content, "--by", "city", "--encoding", "cp1250")
        assert (list(result.json["threshold"]), result.err) == (["Łódź"], "")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_table_of_numbers_in_utf_16_with_no_mark(tune, encoding):
    wide = csv(header=("label", "score", "a,b,c,d,e,f"), note="0.1234,0.58,7,0.9921,20,0.6289")
    header, rows = wide.split("\n", 1)
    assert tune(f"{header}\n{rows * 30}".encode(encoding)).json["rows"] == 210
