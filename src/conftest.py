"""Docstring examples may use ``cutline`` and ``np`` without importing them."""

import matplotlib
import numpy as np
import pytest

import cutline


@pytest.fixture(autouse=True)
def _example_names(doctest_namespace: dict[str, object]) -> None:
    matplotlib.use("agg")
    doctest_namespace.update(cutline=cutline, np=np)
