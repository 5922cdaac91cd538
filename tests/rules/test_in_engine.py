"""Deciding inside a lazy engine."""

from types import SimpleNamespace

import duckdb
import narwhals as nw
import polars as pl
import pyarrow as pa
import pytest

import cutline
from tests.samples import gaussian

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")


TRUTH, SCORES = gaussian(400, 0.3)


def test_a_lazy_decision_is_exact_or_refused():
    with pytest.raises(cutline.InputError, match="already has a column"):
        cutline.Rule(1).predict("s", data=pl.LazyFrame({"s": [1], "Decision": [2]}))
    with pytest.raises(cutline.InputError, match="beyond 2"):
        cutline.Rule(2**53 + 1).predict("s", data=pl.LazyFrame({"s": [2**53]}))
    dotted = duckdb.from_arrow(pa.table({"y": TRUTH, "a.b": SCORES}))
    with pytest.raises(cutline.InputError, match="Rename it"):
        cutline.tune("y", "a.b", data=dotted)
    renamed = dotted.select('y, "a.b", "a.b" as s')
    assert cutline.tune("y", "s", data=renamed).counts == cutline.tune(TRUTH, SCORES).counts


@pytest.mark.parametrize("engine", ["DASK", "IBIS", "PYSPARK_CONNECT", "SQLFRAME"])
def test_an_engine_that_is_not_tested_is_refused_by_name(engine, monkeypatch):
    frame = SimpleNamespace(collect=None, implementation=nw.Implementation[engine])
    monkeypatch.setattr("cutline.data.columns.as_frame", lambda _: frame)
    with pytest.raises(cutline.InputError, match=f"of {engine[:4].lower()}.* are not supported"):
        cutline.Rule(1).predict("s", data=object())
