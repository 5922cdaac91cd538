"""Real SQL engines, each holding one table t in which `place` numbers the rows."""

import os
import sqlite3
from contextlib import closing, contextmanager
from decimal import Decimal

import duckdb
import numpy as np
import pg8000.dbapi
import pymysql
import pytest

TYPES = {
    "float32": "FLOAT4",
    "double": "FLOAT8",
    "decimal": "DECIMAL(18, 6)",
    "integer": "BIGINT",
    "text": "VARCHAR(40)",
    "boolean": "BOOLEAN",
}
SPARK_TYPES = TYPES | {"float32": "FLOAT", "double": "DOUBLE", "text": "STRING"}


def stored(values, kind):
    """The Python values that a column of this kind holds."""
    if kind == "float32":
        return np.asarray(values, np.float32).tolist()
    if kind == "double":
        return np.asarray(values, float).tolist()
    if kind == "decimal":
        return [Decimal(f"{value:.6f}") for value in values]
    return np.asarray(values, object).tolist() if isinstance(values, list) else values.tolist()


class Server:
    """Anything with Python's database interface."""

    def __init__(self, dialect, connection, mark="?", quote='"'):
        self.dialect = dialect
        self.cursor = connection if dialect == "duckdb" else connection.cursor()
        self.mark = mark
        self.quote = quote

    def load(self, columns):
        """``columns`` maps each name to its kind and its values."""
        quote = self.quote
        declared = [
            f"{quote}{name.replace(quote, 2 * quote)}{quote} {TYPES[kind]}"
            for name, (kind, _) in columns.items()
        ]
        self.cursor.execute("DROP TABLE IF EXISTS t")
        self.cursor.execute(f"CREATE TEMPORARY TABLE t (place INTEGER, {', '.join(declared)})")
        rows = numbered(columns)
        row = f"({', '.join([self.mark] * len(rows[0]))})"
        cells = [cell for each in rows for cell in each]
        if self.dialect == "sqlite":
            cells = [float(cell) if isinstance(cell, Decimal) else cell for cell in cells]
        self.cursor.execute(f"INSERT INTO t VALUES {', '.join([row] * len(rows))}", cells)

    def select(self, expression, source="t"):
        self.cursor.execute(f"SELECT {expression} FROM {source} ORDER BY t.place")
        return [row[0] for row in self.cursor.fetchall()]


class Spark:
    dialect = "spark"

    def __init__(self, session):
        self.session = session

    def load(self, columns):
        declared = [
            f"`{name.replace('`', '``')}` {SPARK_TYPES[kind]}"
            for name, (kind, _) in columns.items()
        ]
        frame = self.session.createDataFrame(numbered(columns), f"place INT, {', '.join(declared)}")
        frame.coalesce(1).cache().createOrReplaceTempView("t")

    def select(self, expression, source="t"):
        query = f"SELECT {expression} FROM {source} ORDER BY t.place"
        return [row[0] for row in self.session.sql(query).collect()]


def numbered(columns):
    rows = zip(*(values for _, values in columns.values()), strict=True)
    return [(place, *row) for place, row in enumerate(rows)]


def loopback(server):
    port = os.environ.get(f"CUTLINE_{server.upper()}_PORT")
    if port is None:
        pytest.skip(f"no {server} server; make test-databases starts one")
    return {"host": "127.0.0.1", "port": int(port), "user": "cutline"}


@contextmanager
def connected(name):
    if name == "postgres":
        with closing(pg8000.dbapi.connect(database="postgres", **loopback(name))) as connection:
            connection.autocommit = True
            yield Server("postgres", connection, "%s")
    elif name == "mariadb":
        with closing(pymysql.connect(**loopback(name))) as connection:
            connection.cursor().execute("CREATE DATABASE IF NOT EXISTS cutline CHARSET utf8mb4")
            connection.select_db("cutline")
            yield Server("mysql", connection, "%s", "`")
    else:
        with closing({"sqlite": sqlite3, "duckdb": duckdb}[name].connect(":memory:")) as connection:
            yield Server(name, connection)
