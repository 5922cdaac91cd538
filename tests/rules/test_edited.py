"""Whatever decides is under the checksum, and a damaged record is refused."""

import json

import numpy as np
import pytest

import cutline
from tests.samples import codes, gaussian

TRUTH, SCORES = gaussian(800, 0.3)
LOGITS = np.c_[-SCORES, SCORES + 3]


def reloaded(rule, path, keys, value):
    content = inner = json.loads(rule.to_json())
    for key in keys[:-1]:
        inner = inner[key]
    if value is ...:
        del inner[keys[-1]]
    else:
        inner[keys[-1]] = value
    path.write_text(json.dumps(content))
    return cutline.load(path)


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        (("tuning", "score_pair", "positive"), 0),
        (("tuning", "score_pair", "is_difference"), False),
        (("tuning", "score_pair"), None),
        (("tuning", "score_column"), "other"),
        (("tuning", "pos_label"), 0),
        (("tuning", "pos_index"), 0),
        (("tuning", "category_ids"), [["1", "cat"]]),
        (("checksum",), ...),
    ],
)
def test_an_edit_to_how_scores_are_read_voids_the_figures(tmp_path, keys, value):
    edited = reloaded(cutline.tune(TRUTH, LOGITS), tmp_path / "r.json", keys, value)
    assert codes(edited) == {"edited"}
    assert not hasattr(edited, "value")


def test_so_does_one_inside_a_band(tmp_path):
    bands = cutline.Bands({"block": cutline.tune(TRUTH, LOGITS)}, otherwise="allow")
    keys = "bands", 0, 1, "tuning", "score_pair", "positive"
    assert codes(reloaded(bands, tmp_path / "r.json", keys, 0)) == {"edited"}


def test_an_edit_that_decides_nothing_keeps_them(tmp_path):
    rule = cutline.tune(TRUTH, LOGITS)
    assert reloaded(rule, tmp_path / "r.json", ("tuning", "label_column"), "y").value == rule.value


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        (("summary", "positives", 0), -1),
        (("summary", "positives", 0), 10**6),
        (("summary", "weights", 0), "inf"),
        (("summary", "weights", 1), "nan"),
        (("summary", "edges", 3), 50),
        (("summary", "edges", 3), "nan"),
        (("counts", "tp"), -3),
        (("rows",), -1),
        (("score_range", 0), 7),
        (("prevalence",), 2),
    ],
)
def test_an_impossible_record_is_refused_as_damaged(tmp_path, keys, value):
    with pytest.raises(cutline.InputError, match="is damaged"):
        reloaded(cutline.tune(TRUTH, SCORES), tmp_path / "r.json", ("tuning", *keys), value)
