"""Counting batch by batch."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import cutline
from cutline.data.accumulator import BINS, bins_of, edges

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")

SCALES = {
    "logits": lambda z: z,
    "probabilities": expit,
    "near 0": lambda z: expit(z - 14),
    "near 1": lambda z: expit(z + 14),
    "huge": lambda z: 1e12 * z,
    "whole numbers": lambda z: (600 + 30 * z).astype(int),
    "float32": lambda z: expit(z).astype(np.float32),
}


def logits(shape, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.random(shape) < 0.1
    return y, rng.normal(3.0 * y - 2)


def counted(y, scores, weights=None, batches=3, **options):
    seen = cutline.Accumulator(**options)
    for rows in np.array_split(np.arange(len(y)), batches):
        seen.update(y[rows], scores[rows], None if weights is None else weights[rows])
    return seen


def true_counts(y, flags, weights=1):
    cells = y & flags, ~y & flags, y & ~flags, ~y & ~flags
    return pytest.approx([(own * weights).sum() for own in cells], rel=1e-9)


def test_bins_rise_with_the_score_and_their_edges_are_exact():
    rng = np.random.default_rng(0)
    sizes = 10 ** rng.uniform(-320, 308, 3000), 10 ** rng.uniform(-5, 4, 3000)
    scores = np.sort(np.r_[*sizes, *np.negative(sizes), 1 - 10 ** rng.uniform(-17, 0, 3000), 0, 1])
    bins = bins_of(scores)
    assert (np.diff(bins) >= 0).all() and bins[0] >= 0 and bins[-1] < BINS
    low, high = edges(bins, upper=False), edges(bins, upper=True)
    assert ((low <= scores) & (scores <= high)).all()
    assert (bins_of(low) == bins).all() and (bins_of(high) == bins).all()
    inner = (bins > 0) & (bins < bins[-1])
    assert (bins_of(np.nextafter(low[inner], -np.inf)) < bins[inner]).all()
    narrow = scores[np.abs(scores) < 1e38].astype(np.float32)
    assert (bins_of(narrow) == bins_of(narrow.astype(float))).all()


@pytest.mark.parametrize("scale", SCALES)
def test_the_best_f1_is_nearly_the_exact_one(scale):
    y, z = logits(200_000)
    scores = SCALES[scale](z)
    rule = cutline.tune(counted(y, scores), method="exact")
    assert 0 <= cutline.tune(y, scores, method="exact").value - rule.value < 0.0002


@pytest.mark.parametrize("direction", ["higher", "lower"])
@pytest.mark.parametrize("scale", SCALES)
def test_every_count_is_true(scale, direction):
    y, z = logits(20_000)
    scores = SCALES[scale](z if direction == "higher" else -z)
    seen = counted(y, scores)
    for options in {}, {"measure": "recall", "subject_to": "precision>=0.8", "guarantee": 0.9}:
        rule = cutline.tune(seen, direction=direction, **options)
        assert rule.counts.cells == true_counts(y, rule.predict(scores))
    result = cutline.evaluate(seen, float(np.median(scores)), direction=direction)
    assert result.counts.cells == true_counts(y, result.rule.predict(scores))


def test_a_reports_slider_stops_only_where_counts_are_true():
    y, z = logits(20_000)
    profile = cutline.evaluate(counted(y, z), 0.0)._profile
    for threshold, cut in profile.stops.items():
        assert profile.counts.at(cut).cells == true_counts(y, z >= threshold)


def test_sums_do_not_depend_on_order_or_batching():
    y, z = logits(30_000)
    scores, weights = z.round(1), np.random.default_rng(1).lognormal(0, 2, len(y))
    order = np.random.default_rng(2).permutation(len(y))
    whole = counted(y, scores, weights, batches=1)
    parts = (counted(y[own], scores[own], weights[own], 7) for own in np.array_split(order, 3))
    joined = pickle.loads(pickle.dumps(sum(parts)))
    assert np.array_equal(joined.state, whole.state)
    rule = cutline.tune(joined)
    assert rule.counts.cells == true_counts(y, rule.predict(scores), weights)


def test_batches_with_and_without_weights():
    y, z = logits(2000)
    weights = np.r_[np.ones(1000), np.full(1000, 2.5)]
    first, second = counted(y[:1000], z[:1000]), counted(y[1000:], z[1000:], weights[1000:])
    assert np.array_equal((first + second).state, counted(y, z, weights).state)
    second.update(y[:1000], z[:1000])
    assert np.array_equal(second.state, counted(y, z, weights).state)


@pytest.mark.parametrize("measure", ["f1_macro", "f1_micro", "f1_macro+f1_micro"])
@pytest.mark.parametrize("method", ["exact", "smooth"])
def test_many_labels(measure, method):
    y, z = logits((6000, 4))
    scores = z + np.arange(4)
    truth = np.where(np.random.default_rng(1).random(y.shape) < 0.1, -100, y)
    seen = counted(truth, scores, labels=4, ignore=-100)
    check = cutline.validate(seen, measure, method=method)
    expected = true_counts(y, check.rule.predict(scores), truth != -100)
    assert check.rule.counts.cells == expected
    assert cutline.evaluate(seen, check.rule).counts.cells == expected
    assert check.estimate.low < check.rule.value < check.estimate.high


@pytest.mark.parametrize("labels", [None, 3])
def test_intervals_are_like_those_from_the_rows(labels):
    y, z = logits((5000, labels) if labels else 5000)
    measure = "f1_macro" if labels else "f1"
    ours = cutline.validate(counted(y, z, labels=labels), measure).estimate
    theirs = cutline.validate(y, z, measure).estimate
    assert (ours.low, ours.high) == pytest.approx((theirs.low, theirs.high), abs=0.008)


@pytest.mark.parametrize(
    "batch",
    [
        ([0, 1], [0.1, np.nan]),
        ([0, 1], [0.1, np.inf]),
        ([0, 2], [0.1, 0.2]),
        (["a", "b"], [0.1, 0.2]),
        ([0, 1], [[0.1, 0.9], [0.2, 0.8]]),
        ([0, 1], [0.1, 0.2], [1, -1]),
        ([0, 1], [0.1, 0.2], [1, 1, 1]),
        ([0, 1], [0.1, 0.2], [1e-9, 1e-9]),
    ],
)
def test_a_bad_batch_changes_nothing(batch):
    seen = counted(*logits(100))
    before = seen.state.copy()
    with pytest.raises(cutline.InputError):
        seen.update(*batch)
    assert np.array_equal(seen.state, before)


def test_what_needs_rows_is_refused():
    seen = counted(*logits(500))
    for call in (
        lambda: cutline.tune(cutline.Accumulator()),
        lambda: cutline.validate(seen, cv=3),
        lambda: cutline.tune(seen, by=np.arange(500) % 2),
        lambda: cutline.compare({"a": seen, "b": seen}),
        lambda: seen + cutline.Accumulator(labels=2),
    ):
        with pytest.raises(cutline.InputError):
            call()


def test_a_tuned_rule_is_judged_on_other_batches():
    past, new = cutline.Accumulator(), cutline.Accumulator()
    past.update(*logits(5000))
    y, z = logits(5000, seed=1)
    new.update(y, z)
    rule = cutline.tune(past)
    assert cutline.evaluate(new, rule).counts == cutline.evaluate(y, z, rule).counts
    with pytest.raises(cutline.InputError, match="positive class is 1"):
        cutline.evaluate(new, cutline.tune(y, -z, pos_label=False))


def test_pandas_rows_and_columns_in_another_order_are_refused():
    y, z = (pd.DataFrame(own, columns=["a", "b"]) for own in logits((50, 2)))
    for other in (z[::-1], z[["b", "a"]]):
        with pytest.raises(cutline.InputError, match="order"):
            cutline.Accumulator(labels=2).update(y, other)


@pytest.mark.parametrize("labels", [None, 2])
@pytest.mark.parametrize("offset", [0.5, 1, 10, 100, 1000, -1000, 1e6])
@pytest.mark.parametrize("spread", [0.002, 0.02, 0.05, 1, 20])
def test_scores_far_from_zero_give_the_right_f1_or_a_refusal(offset, spread, labels):
    rng = np.random.default_rng(0)
    truth = rng.random((20_000, 2) if labels else 20_000) < 0.1
    scores = offset + spread * rng.normal(3 * truth)
    measure = "f1_macro" if labels else "f1"

    def counted(values):
        seen = cutline.Accumulator(labels)
        seen.update(truth, values)
        return cutline.tune(seen, measure, method="exact").value

    try:
        value = counted(scores)
    except cutline.InputError as error:
        assert "subtract a typical score" in str(error)
        assert spread < abs(offset) / 40
        value = counted(scores - offset)
    assert value == pytest.approx(
        cutline.tune(truth, scores, measure, method="exact").value, abs=0.004
    )


def test_scores_that_are_truly_tied_are_not_refused():
    rng = np.random.default_rng(0)
    truth = rng.random(5000) < 0.2
    grades = np.clip(np.rint(rng.normal(2 + 1.5 * truth)), 1, 5)
    seen = cutline.Accumulator()
    seen.update(truth, grades)
    assert cutline.tune(seen).counts == cutline.tune(truth, grades).counts


def test_an_offset_is_refused_with_few_positives_too():
    rng = np.random.default_rng(0)
    y = np.arange(5000) < 12
    seen = cutline.Accumulator()
    seen.update(y, 1e6 + rng.normal(3 * y))
    with pytest.raises(cutline.InputError, match="subtract a typical"):
        cutline.tune(seen)


def test_a_scorer_gives_the_worst_value_where_there_is_no_rule():
    assert cutline.scorer("f1").of_scores(cutline.Accumulator()) == 0
    assert cutline.scorer("f1_macro").of_scores([1] * 4, np.full((4, 3), 1 / 3)) == 0
