"""Masks as flat arrays."""

import numpy as np
import pytest

import cutline
from tests.samples import gaussian

TRUTH, SCORES = gaussian(240, share=0.3)


X = np.column_stack([SCORES, np.random.default_rng(0).random(240)])


@pytest.mark.parametrize(
    "shape", [(1, 12, 20), (4, 6, 10), (4, 1, 6, 10), (2, 2, 3, 4, 5), (240, 1, 1)]
)
@pytest.mark.filterwarnings("ignore:.* only . `?groups:cutline.CutlineWarning")
def test_a_mask_is_a_flat_array(shape):
    weights = X[:, 1]
    rule = cutline.tune(
        TRUTH.reshape(shape), SCORES.reshape(shape), sample_weight=weights.reshape(shape)
    )
    assert rule == cutline.tune(TRUTH, SCORES, sample_weight=weights)
    assert rule.predict(SCORES.reshape(shape)).shape == shape
    flat = cutline.evaluate(TRUTH, SCORES, 0.4).counts
    assert cutline.evaluate(TRUTH.reshape(shape), SCORES.reshape(shape), 0.4).counts == flat


def test_a_table_of_tags_must_still_name_its_average():
    with pytest.raises(cutline.InputError, match=r"f1_macro.*ravel"):
        cutline.tune(TRUTH.reshape(60, 4), SCORES.reshape(60, 4))


def test_masks_and_scores_of_different_shapes_are_both_named():
    with pytest.raises(cutline.InputError, match=r"\(4, 16, 16\), and their scores \(4, 16, 8\)"):
        cutline.tune(np.zeros((4, 16, 16), dtype=bool), np.zeros((4, 16, 8)))
