"""SQL decides exactly as predict does, on real engines and columns of every numeric type."""

import math
import os
import re
import subprocess
import sys
from typing import get_args

import duckdb
import numpy as np
import polars as pl
import pytest
import sqlglot
from sqlglot import exp

import cutline
from cutline.rules.sql import Dialect
from tests.engines import Spark, connected, stored
from tests.samples import gaussian

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
ENGINES = [
    "sqlite",
    "duckdb",
    pytest.param("postgres", marks=pytest.mark.database),
    pytest.param("mariadb", marks=pytest.mark.database),
    pytest.param("spark", marks=[pytest.mark.spark, pytest.mark.filterwarnings("ignore")]),
]
GROUPS = [
    "en",
    "EN",
    "en ",
    "én",
    "o'b",
    "a\\b",
    "end\\",
    'q"',
    "`t`",
    "50%",
    "x;--",
    "日本",
    "007",
    "7",
]
ODD = 'My "s`core'
COLLATION = "Latin1_General_BIN2"
ROWS = 210
# Where a column cannot be compared with whole numbers.
OBJECTING = {("duckdb", "text"), ("postgres", "text"), ("postgres", "boolean"), ("spark", "text")}


@pytest.fixture(params=ENGINES)
def engine(request):
    if request.param == "spark":
        yield Spark(request.getfixturevalue("spark"))
    else:
        with connected(request.param) as server:
            yield server


def dialects_of(engine):
    return [engine.dialect] + ["ansi"] * (engine.dialect in ("sqlite", "duckdb", "postgres"))


def scored_table(kind):
    """Scores on a grid of hundredths, so that many rows lie exactly on a threshold."""
    rng = np.random.default_rng(0)
    steps = rng.integers(0, 100, (4, ROWS))
    grid = steps if kind == "integer" else steps / 100
    names = ["p_a", "p_b", "p_c", ODD]
    columns = {name: (kind, stored(own, kind)) for name, own in zip(names, grid, strict=True)}
    columns["site"] = ("text", [GROUPS[row % len(GROUPS)] for row in range(ROWS)])
    columns["amount"] = (kind, stored(rng.integers(1, 200, ROWS), kind))
    return columns, steps + rng.normal(0, 20, steps.shape)


def rules_of(data, hidden):
    """Each kind of rule that has SQL, with what its predict takes."""
    top = 100 if max(data[ODD]) > 1 else 1
    truth = hidden[3] > 50
    by_site = cutline.GroupRule(
        groups=tuple(
            (name, cutline.Rule(top * (place + 1) / 20)) for place, name in enumerate(GROUPS[1:])
        ),
        fallback=cutline.Rule(math.inf),
        column="site",
    )
    on_one_score = [
        *(cutline.Rule(top * cut / 100) for cut in (7, 25, 65, 70)),
        cutline.Rule(top * 0.3, direction="lower"),
        cutline.Rule(-math.inf),
        by_site,
        cutline.Bands({"it's\\": by_site, "ré": top * 0.65}, otherwise="ok"),
        cutline.GradeRule(classes=(1, 2, 3), thresholds=(top * 0.35, top * 0.7)),
        cutline.tune(truth, ODD, cutline.cost(fp=30, fn="amount"), per_row=True, data=data),
    ]
    yield from ((rule, ODD) for rule in on_one_score)
    for combine in ("any", "all"):
        cuts = top * 0.65, top * 0.3
        yield cutline.CombinedRule(combine=combine, columns=("p_a", ODD), thresholds=cuts), None
    yield (
        cutline.tune(
            np.array(list("abc"))[hidden[:3].argmax(axis=0)], "p_*", "f1_macro", data=data
        ),
        "p_*",
    )
    for log_scale in (False, True):
        offsets = 0, 0.1, 0
        yield cutline.ClassRule(classes=tuple("abc"), offsets=offsets, log_scale=log_scale), "p_*"


@pytest.mark.parametrize("kind", ["float32", "double", "decimal", "integer"])
def test_every_kind_of_rule_decides_as_predict_does(engine, kind):
    columns, hidden = scored_table(kind)
    engine.load(columns)
    data = {
        name: np.array(values, object if own == "text" else float)
        for name, (own, values) in columns.items()
    }
    tags = cutline.tune(
        {name: own > 60 for name, own in zip("abc", hidden, strict=False)},
        "p_*",
        "f1_macro",
        data=data,
    )
    for dialect in dialects_of(engine):
        for rule, column in rules_of(data, hidden):
            expected = rule.predict(column or data, data=data).tolist()
            assert engine.select(rule.to_sql(column, dialect=dialect)) == expected, (rule, dialect)
        for name, condition in tags.to_sql(dialect=dialect).items():
            assert engine.select(condition) == tags.predict("p_*", data=data)[name].tolist()


def test_many_classes_take_sql_in_proportion(engine):
    def rule_for(classes):
        offsets = tuple(np.random.default_rng(0).normal(0, 0.1, classes).tolist())
        return cutline.ClassRule(classes=tuple(range(classes)), offsets=offsets, log_scale=True)

    scores = np.random.default_rng(1).dirichlet([0.3] * 130, 8).round(2).astype(np.float32)
    engine.load({f"p_{name}": ("float32", own.tolist()) for name, own in enumerate(scores.T)})
    rule = rule_for(130)
    for dialect in dialects_of(engine):
        written = rule.to_sql("p_*", dialect=dialect)
        assert engine.select(written) == rule.predict(scores).tolist()
        assert len(written) < 12 * len(rule_for(13).to_sql("p_*", dialect=dialect))


def test_large_integers_are_exact(engine):
    values = [2**24, 2**24 + 1, 2**60 - 1, 2**60, 2**60 + 1, 2**60 + 2]
    engine.load({"s": ("integer", values)})
    for cut in values:
        written = cutline.Rule(cut).to_sql("s", dialect=engine.dialect)
        assert engine.select(written) == [value >= cut for value in values]


@pytest.mark.parametrize("groups", [(True, False), ("true", "false"), ("TRUE", "FALSE"), (1, 0)])
def test_true_and_false_are_found_in_any_column(engine, groups):
    forms = {"boolean": [True, False], "integer": [1, 0], "text": ["True", "false"]}
    engine.load(
        {"s": ("double", [0.5, 0.5])} | {f"g_{kind}": (kind, own) for kind, own in forms.items()}
    )
    cuts = tuple(zip(groups, (cutline.Rule(0.4), cutline.Rule(0.6)), strict=True))
    for fallback in (0, 1):
        rule = cutline.GroupRule(groups=cuts, fallback=cutline.Rule(fallback))
        for kind in forms:
            written = rule.to_sql("s", by=f"g_{kind}", dialect=engine.dialect)
            if type(groups[0]) is int and (engine.dialect, kind) in OBJECTING:
                with pytest.raises(Exception, match=r"(?i)convert|operator|CAST_INVALID"):
                    engine.select(written)
            else:
                assert engine.select(written) == [True, False]


def test_a_missing_score_has_no_decision(engine):
    engine.load({"p_a": ("double", [None, 0.9]), "p_b": ("double", [0.5, 0.5])})
    classes = cutline.ClassRule(classes=("a", "b"), offsets=(0, 0))
    for dialect in dialects_of(engine):
        assert engine.select(cutline.Rule(0.3).to_sql("p_a", dialect=dialect)) == [None, True]
        assert engine.select(classes.to_sql("p_*", dialect=dialect)) == [None, "a"]


def test_a_name_is_never_read_as_text_or_a_keyword(engine):
    engine.load({name: ("double", [0.1, 0.9]) for name in ("score", "user", "order", "a.b")})
    rule = cutline.Rule(0.5)
    assert engine.select(rule.to_sql("score")) == [False, True]
    for dialect in dialects_of(engine):
        for name in ("user", "order", "a.b"):
            assert engine.select(rule.to_sql(name, dialect=dialect)) == [False, True]
    for dialect in (engine.dialect, "ansi"):
        with pytest.raises(Exception, match="scroe"):
            engine.select(rule.to_sql("scroe", dialect=dialect))


def test_a_table_can_be_named(engine):
    engine.load({"score": ("double", [0.1, 0.9])})
    written = cutline.Rule(0.5).to_sql("score", dialect=engine.dialect, table="p")
    source = "t JOIN (SELECT 0.7 AS score) AS p ON 1 = 1"
    assert engine.select(written, source) == [True, True]


@pytest.mark.parametrize("dialect", get_args(Dialect)[1:])
def test_every_dialect_parses_with_its_names_and_text_intact(dialect):
    columns, hidden = scored_table("double")
    data = {name: np.array(values) for name, (_, values) in columns.items()}
    texts = set()
    for rule, column in rules_of(data, hidden):
        # Older releases of SQLGlot cannot read a quote that is escaped inside a name.
        written = re.sub(r"(\\|`)`core", "core", rule.to_sql(column, dialect=dialect))
        query = sqlglot.parse_one(f"SELECT 1 FROM t WHERE {written}", read=dialect)
        assert {each.name for each in query.find_all(exp.Column)} <= {
            *data,
            ODD.replace("`", ""),
            COLLATION,
        }
        texts |= {each.name for each in query.find_all(exp.Literal, exp.National)}
    assert texts >= {group.lower() for group in GROUPS[4:-2]}


@pytest.mark.parametrize(
    ("dialect", "written"),
    [
        ("bigquery", r'`a\`b]"c\\`'),
        ("clickhouse", r'"a`b]""c\\"'),
        ("snowflake", '"a`b]""c\\"'),
        ("tsql", '[a`b]]"c\\]'),
    ],
)
def test_names_are_escaped_for_the_engines_that_are_not_run(dialect, written):
    assert f" {written} " in " " + cutline.Rule(0.5).to_sql('a`b]"c\\', dialect=dialect)


def test_the_command_writes_no_escape_and_tells_of_double_quotes(run, tmp_path):
    cutline.Rule(0.5).save(rule := tmp_path / "rule.json")
    refused = run("sql", rule, "--score", "a\x1b[2J")
    assert (refused.status, "\x1b" in refused.out + refused.err) == (2, False)
    assert "--dialect" in run("sql", rule, "--score", "My score").err
    named = run("sql", rule, "--score", "s", "--dialect", "tsql", "--table", "p")
    assert (named.out, named.err) == ("p.[s] >= 0.5\n", "")


def test_a_missing_score_among_several_has_no_decision(engine):
    engine.load({"a": ("double", [None, None, 0.9]), "b": ("double", [0.9, 0.1, 0.1])})
    for combine, last in (("any", True), ("all", False)):
        rule = cutline.CombinedRule(combine=combine, columns=("a", "b"), thresholds=(0.5, 0.5))
        assert engine.select(rule.to_sql(dialect=engine.dialect)) == [None, None, last]


def test_sqlite_reads_scores_that_it_holds_as_text():
    with connected("sqlite") as server:
        server.load({"s": ("text", ["0.1", "1e-05", "0.9", "10", "", "NA"])})
        written = cutline.Rule(0.297).to_sql("s", dialect="sqlite")
        assert server.select(written) == [False, False, True, True, None, None]


@pytest.mark.parametrize(
    ("column", "written"),
    [("score", "score"), ("order", '"ORDER"'), ("My score", '"My score"'), ('"score"', '"score"')],
)
def test_snowflake_finds_a_column_that_was_made_without_quotes(column, written):
    assert cutline.Rule(0.5).to_sql(column, dialect="snowflake").endswith(f" {written} >= 0.5 END")


def test_the_command_writes_utf8_whatever_the_systems_encoding(tmp_path):
    cutline.Rule(0.5).save(rule := tmp_path / "rule.json")
    command = [sys.executable, "-m", "cutline", "sql", rule, "--score", "Łódź", "--dialect", "tsql"]
    done = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert done.stdout.decode() == "[Łódź] >= 0.5\n"


@pytest.mark.parametrize("direction", ["higher", "lower"])
def test_a_score_that_predict_refuses_has_no_decision(engine, direction):
    odd = [] if engine.dialect == "mysql" else [math.nan, math.inf, -math.inf]
    engine.load({"p_a": ("double", [*odd, 0.9]), "p_b": ("double", [0.5] * (len(odd) + 1))})
    on_one = {"direction": direction, "thresholds": (0.3, 0.3)}
    for rule, column in (
        (cutline.Rule(0.3, direction=direction), "p_a"),
        (cutline.Rule(math.inf, direction=direction), "p_a"),
        (cutline.GradeRule(classes=(1, 2, 3), **on_one), "p_a"),
        (cutline.CombinedRule(combine="any", columns=("p_a", "p_b"), **on_one), "p_*"),
        (cutline.ClassRule(classes=("a", "b"), offsets=(0, 0), direction=direction), "p_*"),
        (cutline.CostRule(knots=(0, 1), probabilities=(0, 1), fp=1, fn="p_a"), "p_b"),
    ):
        last = rule.predict(column, data={"p_a": [0.9], "p_b": [0.5]}).tolist()
        for dialect in dialects_of(engine):
            decided = engine.select(rule.to_sql(column, dialect=dialect))
            assert decided == [None] * len(odd) + last, (rule, dialect)


def test_scores_that_are_text_are_read_as_numbers_or_the_engine_objects(engine):
    engine.load({"s": ("text", ["0.1", "1e-05", "0.9", "10", "-0.5", "", "NA", "0,9"])})
    for dialect in dialects_of(engine):
        written = cutline.Rule(0.297).to_sql("s", dialect=dialect)
        if engine.dialect in ("sqlite", "mysql"):
            assert engine.select(written) == [False, False, True, True, False, None, None, None]
        else:
            with pytest.raises(Exception, match=r"(?i)varchar|character varying|CAST_INVALID"):
                engine.select(written)


def test_a_quoted_column_that_does_not_exist_decides_nothing_on_sqlite():
    by_site = cutline.GroupRule(groups=(("a", cutline.Rule(0.95)),), fallback=cutline.Rule(0.5))
    with connected("sqlite") as server:
        server.load({"s": ("double", [0.9]), "My site": ("text", ["a"])})
        assert server.select(cutline.Rule(0.5).to_sql("Risk score")) == [None]
        assert server.select(by_site.to_sql("s", by="My site")) == [False]
        assert server.select(by_site.to_sql("s", by="Your site")) == [None]


@pytest.mark.parametrize("command", ["tune", "budget"])
def test_a_field_of_an_object_is_told_from_a_name_with_a_dot(run, folder, command):
    truth, scores = gaussian(500, 0.3)
    fields = {"score": scores, "site": np.tile(["a", "b"], 250)}
    pl.DataFrame(
        {"label": truth, "p.hot": scores, "result": pl.DataFrame(fields).to_struct()}
    ).write_parquet("t.parquet")
    limit = ("--subject-to", "flag_rate<=0.2")
    for score in "result.score", "p.hot":
        run(command, "t.parquet", "--score", score, "--by", "result.site", *limit, "-o", "r.json")
        expected = cutline.load("r.json").predict(scores, by=fields["site"]).sum()
        for dialect in "duckdb", "ansi":
            written = run("sql", "r.json", "--dialect", dialect, "--table", "t").out
            query = f"SELECT count(*) FROM 't.parquet' AS t WHERE {written}"
            assert duckdb.connect().execute(query).fetchall() == [(expected,)]
