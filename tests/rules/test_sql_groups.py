"""predict, a saved rule, apply and SQL agree, for every kind of rule and on awkward groups."""

import unicodedata
from decimal import Decimal
from uuid import UUID

import duckdb
import numpy as np
import polars as pl
import pytest
import sqlglot

import cutline
from tests.rules.test_sql import dialects_of, engine  # noqa: F401
from tests.samples import decisions_in, gaussian

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")

WORDS = [
    *("fr", "FR", "fr ", " Fr", "fr\xa0", "en", "o'b", "end\\", "50%", "日本"),
    *("École", "ÉCOLE", "école", unicodedata.normalize("NFD", "école"), "ΟΔΟΣ", "İzmir"),
    *("7", "007", "7.0", "0.50", ".5", "1.1", "1.10", "-3", "3d", "1-2", "0", "1", "true", "FALSE"),
    *("12345678901234567890", "12345678901234567891"),
]
COLUMNS = {
    "text": WORDS,
    "integer": [0, 1, 3, 7, -3, 20_000_000],
    "double": [0.0, 1.0, 0.5, 1.1, 7.0, 2e7],
    "float32": np.array([0, 1, 0.5, 1.1, 0.1], np.float32).tolist(),
    "decimal": [Decimal(text) for text in ("0.0000", "1.0000", "0.5000", "7.0000", "1.1000")],
    "boolean": [True, False],
}
ROWS = 240


def rules_for(table, rng):
    """Tuned on one table's groups, and also made for groups that are spelt in other ways."""
    data = {"data": table}
    by_site = cutline.tune("y", "p_a", by="site", **data)
    yield by_site
    yield cutline.tune("y", "p_a", by="site", joint=True, **data)
    yield cutline.budget("p_a", "flag_rate<=0.3", by="site", **data)
    yield cutline.Bands({"block": 0.9, "review": by_site}, otherwise="allow")
    names = dict.fromkeys(str(rng.choice(WORDS)) for _ in range(12))
    own = tuple((name, cutline.Rule(round(rng.random(), 2))) for name in names)
    yield cutline.GroupRule(groups=own, fallback=cutline.Rule(0.5), column="site")
    yield cutline.tune("y", "p_a", **data)
    yield cutline.triage("y", "p_a", flag="precision>=0.8", clear="npv>=0.8", **data)
    yield cutline.tune("grade", "p_a", "quadratic_kappa", **data)
    yield cutline.tune("y", "p_a", cutline.cost(fp=1, fn="p_b"), per_row=True, **data)
    yield cutline.tune("y", ["p_a", "p_b"], combine=str(rng.choice(["any", "all"])), **data)
    yield cutline.tune("class", "p_*", "f1_macro", **data)
    yield cutline.tune(
        {"a": table["y"], "b": table["y"], "c": ~table["y"]}, "p_*", "f1_macro", **data
    )


@pytest.mark.parametrize(("seed", "kind"), list(enumerate([*COLUMNS, "text", "text"])))
def test_every_route_decides_alike(engine, run, folder, seed, kind):  # noqa: F811
    rng = np.random.default_rng(seed)
    truth, scores = gaussian(ROWS, 0.5, seed=seed)
    # A few groups are large and the rest small, so spellings meet the fallback too.
    pool = COLUMNS[kind]
    sites = [
        pool[place] for place in rng.choice(len(pool), ROWS, p=rng.dirichlet([0.4] * len(pool)))
    ]
    sites[: len(pool)] = pool
    matrix = np.c_[scores, rng.random(ROWS) / 2 + truth / 4, 1 - scores].round(3)
    numbers = dict(zip(("p_a", "p_b", "p_c"), matrix.T.tolist(), strict=True))
    table = pl.DataFrame(numbers).with_columns(
        pl.Series("site", sites, dtype=pl.Float32 if kind == "float32" else None),
        pl.Series("y", truth),
        pl.Series("grade", truth * 1 + (scores > 0.8)),
        pl.Series("class", np.array(list("abc"))[matrix.argmax(axis=1)]),
    )
    table.write_csv("f.csv", quote_style="non_numeric")
    table.write_parquet("f.parquet")
    engine.load({name: ("double", own) for name, own in numbers.items()} | {"site": (kind, sites)})
    for rule in rules_for(table, rng):
        column = "p_*" if rule.kind in ("classes", "labels") else "p_a"
        given = list(rule.columns) if rule.kind == "combined" else column
        rule.save("r.json")
        expected = rule.predict(given, data=table)
        loaded = cutline.load("r.json").predict(given, data=table)
        if rule.kind == "labels":
            expected, loaded = expected["b"], loaded["b"]
        expected = expected.tolist()
        assert loaded.tolist() == expected
        if rule.kind == "groups" and rule.tuning:
            assert sum(expected) == rule.counts.flagged
        if rule.kind in ("groups", "bands"):
            assert decisions_in(rule.predict(given, data=table.lazy())) == expected
        for file in ("f.csv", "f.parquet") if engine.dialect == "duckdb" else ():
            named = () if rule.kind == "combined" else ("--score", column)
            assert run("apply", "r.json", file, *named, "-o", "out.parquet").status == 0
            name = "decision_b" if rule.kind == "labels" else "decision"
            assert pl.read_parquet("out.parquet")[name].to_list() == expected, (rule, file)
        for dialect in dialects_of(engine):
            written = rule.to_sql(None if rule.kind == "combined" else column, dialect=dialect)
            written = written["b"] if rule.kind == "labels" else written
            assert engine.select(written) == expected, (rule, dialect)


def rule_for(*groups):
    own = tuple((group, cutline.Rule(place + 1)) for place, group in enumerate(groups))
    return cutline.GroupRule(groups=own, fallback=cutline.Rule(0), column="g")


@pytest.mark.parametrize(
    ("known", "given", "threshold"),
    [
        (["fr"], " FR", 1),
        (["fr", "FR"], "FR", 2),
        (["FR", "fr"], "Fr", 2),
        (["0.50"], 0.5, 1),
        (["007"], 7, 1),
        (["007", "7"], 7.0, 2),
        ([0.1], np.float32(0.1), 1),
        (["12345678901234567890"], "12345678901234567891", 0),
        (["v1.10"], "v1.1", 0),
        (["1.234567"], np.float32(1.234567), 1),
        ([10**15], "1000000000000000.0", 1),
        ([10**15], 10**15 + 1, 0),
        (["01:00:00"], "01:00:00.000000000", 1),
    ],
)
def test_a_group_is_found_by_its_spelling_and_then_by_its_key(known, given, threshold):
    assert rule_for(*known)[given].threshold == threshold


def test_a_group_that_is_nearly_known_is_refused():
    with pytest.raises(cutline.InputError, match="nearly alike"):
        rule_for("new york").predict([0.5], by=["new  york"])


def test_what_sql_cannot_match_is_refused():
    with pytest.raises(cutline.InputError, match="is a time"):
        rule_for("2026-01-31").to_sql("s", dialect="duckdb")
    with pytest.raises(cutline.InputError, match="is a time"):
        rule_for("01:00:00").to_sql("s", dialect="duckdb")
    with pytest.raises(cutline.InputError, match="dialect"):
        rule_for(1e-5).to_sql("s")


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake", "tsql", "clickhouse"])
def test_a_column_is_never_compared_with_a_value_of_another_type(dialect):
    written = rule_for("3", "fr").to_sql("s", dialect=dialect)
    query = sqlglot.parse_one(f"SELECT 1 FROM t WHERE {written}", read=dialect)
    groups = [each for each in query.find_all(sqlglot.exp.Column) if each.name == "g"]
    assert {type(each.parent) for each in groups} == {sqlglot.exp.Cast}


def test_the_command_can_name_the_column_of_groups(run, folder):
    rule_for("fr").save("r.json")
    assert (
        '"land"' in run("sql", "r.json", "--score", "s", "--by", "land", "--dialect", "duckdb").out
    )
    cutline.Rule(0.5).save("r.json")
    assert run("sql", "r.json", "--score", "s", "--by", "land").status == 2


def test_groups_may_be_uuids():
    truth, scores = gaussian(400, 0.4)
    ids = [str(UUID(int=row % 2)) for row in range(400)]
    table = pl.DataFrame({"y": truth, "s": scores, "g": ids})
    relation = duckdb.from_arrow(table.to_arrow()).project("y, s, g::UUID AS g")
    rule = cutline.tune("y", "s", by="g", data=relation)
    assert rule.threshold == cutline.tune("y", "s", by="g", data=table).threshold
    assert decisions_in(rule.predict("s", data=relation)) == rule.predict("s", data=table).tolist()
