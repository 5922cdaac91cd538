"""Results as flat numbers for loggers."""

import math

import pytest

import cutline
from tests import reports
from tests.samples import gaussian

TRUTH, SCORES = gaussian(240, share=0.3)


QUIETLY = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")


@QUIETLY
@pytest.mark.parametrize("kind", ["binary", "gate", "labels", "groups", "comparison", "monitoring"])
def test_results_give_flat_numbers(kind):
    result = reports.results()[kind]()
    metrics = result.metrics("val/")
    assert all(type(value) is float and math.isfinite(value) for value in metrics.values())
    assert all(name.startswith("val/") for name in metrics)
    assert any(name.endswith("_low") for name in metrics)


def test_the_numbers_are_the_results_own():
    rule = cutline.tune(TRUTH, SCORES)
    assert rule.metrics() == {
        "threshold": rule.threshold,
        "f1": rule.value,
        "precision": rule.counts.tp / rule.counts.flagged,
        "recall": rule.counts.tp / rule.counts.positives,
        **rule.counts.to_dict(),
    }
    result = cutline.evaluate(TRUTH, SCORES, 0.4)
    assert result.metrics()["recall_high"] == result["recall"].high


@QUIETLY
@pytest.mark.parametrize("kind", ["binary", "constrained", "labels", "groups", "classes"])
def test_a_summary_fits_a_screen(kind):
    assert len(repr(reports.results()[kind]()).splitlines()) <= 28
