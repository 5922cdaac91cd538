"""Users' own measures."""

import numpy as np
import polars as pl
import pytest

import cutline
from tests.samples import codes, gaussian

Y, S = gaussian(600, 0.3)


TABLE = pl.DataFrame({"y": Y.astype(int), "s": S, "g": ["en", "fr"] * 300})


@pytest.fixture(autouse=True)
def in_a_folder_with_scores(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("f.csv")


@pytest.mark.parametrize(
    ("function", "of"), [(lambda tn, fp, fn, tp: tp, "counts"), (lambda tpr, fpr, p: tpr, "rates")]
)
def test_a_measure_with_its_arguments_in_another_order(function, of):
    with pytest.raises(cutline.InputError, match="in that order"):
        cutline.measure(function, of=of)


def test_a_measure_that_a_rule_cannot_hold():
    by_row, fresh = cutline.cost(fp=1, fn=np.full(600, 3)), gaussian(600, 0.3, seed=1)
    assert "measure_not_saved" in codes(cutline.evaluate(*fresh, cutline.tune(Y, S, by_row)))
    fixed = cutline.tune(Y, S, cutline.cost(fp=1, fn=3))
    assert "measure_not_saved" not in codes(cutline.evaluate(*fresh, fixed))
