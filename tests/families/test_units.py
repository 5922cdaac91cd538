"""Detections and masks, against brute force and published values."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from PIL import Image
from sklearn.metrics import average_precision_score

import cutline
import cutline.data.masks
from tests.samples import codes

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")


def detections(rows, units, seed=0, digits=2):
    rng = np.random.default_rng(seed)
    truth = rng.random(rows) < 0.5
    category = rng.integers(3, size=rows)
    scores = (1 / (1 + np.exp(-rng.normal(2 * truth - 1)))).round(digits)
    scores[rng.random(rows) < 0.2] = np.nan
    return truth, scores, rng.integers(units, size=rows), category


def f1(truth, flags, empty=0):
    both = truth.sum() + flags.sum()
    return 2 * (truth & flags).sum() / both if both else empty


def mean_f1(truth, flags, keys, empty=0):
    return np.mean([f1(truth[keys == key], flags[keys == key], empty) for key in set(keys)])


@pytest.mark.parametrize("seed", range(12))
def test_exact_detections_equal_brute_force(seed):
    truth, scores, unit, category = detections(60, 12, seed, digits=1)
    sign, way = (1, "higher") if seed % 2 else (-1, "lower")
    found = cutline.Detections(truth, sign * scores, unit=unit, category=category)
    cuts = [scores >= own for own in [*scores[~np.isnan(scores)], np.inf]]

    def best(measure, **options):
        rule = cutline.tune(found, measure, method="exact", direction=way, **options)
        assert cutline.evaluate(found, rule)[measure].value == pytest.approx(rule.value)
        return pytest.approx(rule.value)

    assert best("f1") == max(f1(truth, flags) for flags in cuts)
    assert best("f1_samples") == max(mean_f1(truth, flags, unit) for flags in cuts)
    each = [
        max(f1(truth[category == key], own[category == key]) for own in cuts) for key in range(3)
    ]
    assert best("f1_macro") == np.mean(each)
    assert best("f1_macro", per_label=False) == max(mean_f1(truth, own, category) for own in cuts)
    few = [flags for flags in cuts if (flags & ~truth).sum() <= 0.5 * len(set(unit))]
    assert best("f1", subject_to="fppi<=0.5") == max(f1(truth, flags) for flags in few)


def test_misses_count_and_true_negatives_do_not():
    truth, scores, unit, _ = detections(400, 40)
    found = cutline.Detections("y", "s", unit="u", data={"y": truth, "s": scores, "u": unit})
    result = cutline.evaluate(found, 0.3)
    is_scored = ~np.isnan(scores)
    reach = truth[is_scored].sum() / truth.sum()
    assert result["recall"].value == (truth & (scores >= 0.3)).sum() / truth.sum()
    expected = average_precision_score(truth[is_scored], scores[is_scored]) * reach
    assert result["average_precision"].value == pytest.approx(expected)
    assert f"a recall above {reach:.0%}" in repr(result)
    assert not {"accuracy", "specificity", "roc_auc"} & set(result)
    for call in (lambda: result["mcc"], lambda: cutline.tune(found, subject_to="fpr<=0.1")):
        with pytest.raises(cutline.InputError, match="detections and events have none"):
            call()


def test_a_threshold_stays_within_the_scores_and_no_category_is_switched_off():
    truth = [1] * 30 + [0] + [1] * 5
    scores = [*np.linspace(0.3, 0.9, 30), 0.5, *[None] * 5]
    found = cutline.Detections(truth, scores, category=["a"] * 30 + ["b"] + ["c"] * 5)
    for method in ("smooth", "exact"):
        rule = cutline.tune(found, "f1_macro", method=method)
        assert rule.threshold["a"] == rule.threshold["c"] == 0.3 <= rule.threshold["b"] < 0.9
        assert "at_last_score" in codes(rule)


def test_repeating_each_detection_within_its_unit_narrows_no_interval():
    truth, scores, unit, _ = detections(300, 40)
    once, often = (
        cutline.evaluate(
            cutline.Detections(*(own.repeat(n) for own in (truth, scores)), unit=unit.repeat(n)),
            0.5,
        )["f1"]
        for n in (1, 20)
    )
    assert (often.low, often.high) == pytest.approx((once.low, once.high))


def test_systems_are_compared_on_their_units():
    truth, scores, unit, _ = detections(2000, 200)
    worse = np.where(np.arange(2000) % 3, scores, np.nan)
    systems = {
        name: cutline.Detections(truth, own, unit=unit)
        for name, own in (("a", scores), ("b", worse))
    }
    gap = cutline.compare(systems)["a", "b"].tuned
    assert (gap.low > 0, gap.pvalue < 0.01) == (True, True)


def coco():
    box = [10, 10, 20, 20]
    truth = {
        "images": [{"id": n, "file_name": f"photos/img_{n}.jpg"} for n in range(3)],
        "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
        "annotations": [
            {"id": 0, "image_id": 0, "category_id": 1, "bbox": box},
            {"id": 1, "image_id": 0, "category_id": 2, "bbox": box},
            {"id": 2, "image_id": 1, "category_id": 1, "bbox": [0, 0, 99, 99], "iscrowd": 1},
        ],
    }
    found = [(0, 1, 0.9), (0, 1, 0.4), (1, 1, 0.8), (1, 2, 0.3)]
    return truth, [{"image_id": i, "category_id": c, "bbox": box, "score": s} for i, c, s in found]


@pytest.mark.parametrize("naming", [int, float, "img_{}".format])
def test_coco_honours_crowds_empty_images_and_stems(naming):
    truth, found = coco()
    found = [each | {"image_id": naming(each["image_id"])} for each in found]
    result = cutline.evaluate(cutline.Detections.from_coco(truth, found), 0.1)
    assert (result.counts, result.rows) == (cutline.Counts(1, 2, 1, 0), 3)
    assert result["false_alarms_per_unit"].value == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image_id": "other"}, '"other", which is no id'),
        ({"category_id": 0}, "category_id 0 is none"),
        ({"score": None}, "not swapped"),
        ({"score": float("nan")}, "not swapped"),
        ({"bbox": [10, 20, 20]}, "four finite numbers"),
        ({"bbox": ["NA", 10, 20, 20]}, "four finite numbers"),
        ({"bbox": [float("inf"), 10, 20, 20]}, "four finite numbers"),
    ],
)
def test_ids_that_do_not_match_are_shown(change, message):
    truth, found = coco()
    with pytest.raises(cutline.InputError, match=message):
        cutline.Detections.from_coco(truth, [found[0] | change])


def test_the_commands_on_coco_files(run, folder):
    truth, found = coco()
    for name, content in (("truth", truth), ("a", found), ("b", found[1:])):
        (folder / f"{name}.json").write_text(json.dumps(content))
    given = "--truth", "truth.json"
    saved = "-o", "rule.json", "--report", "r.html"
    assert run("tune", "a.json", *given, "--measure", "f1_macro", *saved).status == 0
    assert run("apply", "rule.json", "a.json", "-o", "kept.json").status == 0
    assert json.loads((folder / "kept.json").read_text()) == [found[0], found[2]]
    assert (
        run("evaluate", "a.json", *given, "--rule", "rule.json", "--json").json["counts"]["tp"] == 1
    )
    assert run("compare", "a.json", "b.json", *given, "--report", "r.html").status == 0
    assert "one of the inputs" in run("tune", "a.json", *given, "-o", "truth.json").err


def test_the_command_on_a_table(run, folder):
    truth, scores, unit, category = detections(300, 30)
    table = pl.DataFrame({"label": truth, "score": scores, "image": unit, "kind": category})
    table.fill_nan(None).write_csv("f.csv")
    assert "--unit" in run("tune", "f.csv").err
    given = "f.csv", "--unit", "image", "--category", "kind", "--json"
    tuned = run("tune", *given, "--measure", "f1_macro", "--method", "exact", "-o", "r.json").json
    found = cutline.Detections(truth, scores, unit=unit, category=category)
    assert tuned["value"] == cutline.tune(found, "f1_macro", method="exact").value
    assert run("evaluate", *given, "--rule", "r.json").json["counts"] == tuned["counts"]
    assert run("apply", "r.json", "f.csv", "--allow-missing", "-o", "out.csv").status == 0
    assert pl.read_csv("out.csv")["decision"].sum() == tuned["counts"]["tp"] + tuned["counts"]["fp"]


def images(count, seed=0, dimensions=2, side=6):
    """Of many sizes. Half are empty, and their scores are lower but for a few pixels."""
    rng = np.random.default_rng(seed)
    truths = [
        (rng.random(rng.integers(2, side, dimensions) + side // 2) < 0.4) & (number % 2 == 0)
        for number in range(count)
    ]
    return truths, [rng.normal(2 * own).astype(np.float32) for own in truths]


def mean_dice(truths, masks, empty=1):
    return np.mean([f1(truth, mask, empty) for truth, mask in zip(truths, masks, strict=True)])


@pytest.mark.parametrize("seed", range(6))
def test_exact_masks_equal_brute_force(seed):
    truths, maps = images(5, seed, dimensions=2 + seed % 2, side=4)
    cuts = [*np.concatenate(maps, axis=None), np.inf]
    masks = cutline.Masks(truths, maps)
    for empty in (None, 0):
        rule = cutline.tune(masks, method="exact", zero_division=empty)
        values = (mean_dice(truths, [own >= cut for own in maps], empty is None) for cut in cuts)
        assert rule.value == pytest.approx(max(values))
    flat = [np.concatenate(own, axis=None) for own in (truths, maps)]
    pooled = cutline.tune(masks, "dice", method="exact")
    assert pooled.value == pytest.approx(cutline.tune(*flat, method="exact").value)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("most", [10**6, 1000], ids=["exact bins", "coarse bins"])
def test_what_is_reported_is_what_predict_gives(most, sign, monkeypatch):
    monkeypatch.setattr(cutline.data.masks, "MAX_ENTRIES", most)
    way = "higher" if sign > 0 else "lower"

    def masks(seed):
        truths, maps = images(60, seed, side=10)
        marked = [np.where(np.indices(own.shape)[0] == 0, 255, own) for own in truths]
        return cutline.Masks(marked, [sign * own for own in maps], ignore=255)

    def by_predict(given, rule):
        flags = (rule.predict(own)[1:] for own in given.y_score)
        return pytest.approx(mean_dice([own[1:] == 1 for own in given.y_true], flags))

    rule = pickle.loads(pickle.dumps(cutline.tune(masks(0), direction=way)))
    assert rule.min_size or rule.min_peak
    assert rule.value == by_predict(masks(0), rule)
    plain = cutline.tune(masks(0), method="exact", direction=way)
    assert plain.value == by_predict(masks(0), plain)
    gated, simple = (cutline.evaluate(masks(1), own)["dice_samples"].value for own in (rule, plain))
    assert gated == by_predict(masks(1), rule)
    assert gated > simple + 0.1
    by_hand = cutline.evaluate(masks(1), sign * 1.2345, direction=way)
    assert by_hand["dice_samples"].value == by_predict(masks(1), by_hand.rule)


def test_a_bare_stack_is_resampled_by_image():
    rng = np.random.default_rng(0)
    truths = rng.random((30, 16, 16)) < 0.3
    maps = rng.normal(2 * truths + rng.normal(0, 1, (30, 1, 1)))
    by_image, flat = cutline.validate(truths, maps), cutline.validate(truths.ravel(), maps.ravel())
    assert by_image.rule.threshold == flat.rule.threshold
    assert by_image.estimate.high - by_image.estimate.low > 3 * (
        flat.estimate.high - flat.estimate.low
    )


def test_patients_are_resampled_whole():
    masks = cutline.Masks(*([each for each in own for _ in range(10)] for own in images(12)))
    widths = (
        cutline.evaluate(masks, 1, groups=own)["dice_samples"]
        for own in (None, np.arange(120) // 10)
    )
    alone, together = (each.high - each.low for each in widths)
    assert together > 2 * alone


@pytest.mark.parametrize(
    ("truths", "maps", "message"),
    [
        ([[[0, 1]]], [], "1 mask and 0 maps"),
        ([[[0, 1]]], [[[0.1, 0.2, 0.3]]], r"shape \(2,\), and scores of \(3,\)"),
        ([[[0, 1, 255]]], [[[0.1, 0.2, 0.3]]], "holds 1 and 255"),
        ([[[0.2, 0.2]]], [[[0, 1]]], "one whole number"),
        ([[[0, 1]]], [[[0.1, np.nan]]], "no finite number"),
        (np.eye(3), np.eye(3), "one mask"),
        (iter([]), iter([]), "list of paths"),
    ],
)
def test_bad_masks(truths, maps, message):
    with pytest.raises(cutline.InputError, match=message):
        cutline.tune(cutline.Masks(truths, maps))


def test_the_commands_on_folders(run, folder):
    truths, maps = images(30, side=10)
    maps = [(100 + 25 * own).clip(0, 255).astype(np.uint8) for own in maps]
    for name in ("masks", "maps"):
        (folder / name).mkdir()
    for number, (truth, own) in enumerate(zip(truths, maps, strict=True)):
        np.save(f"masks/{number:02}", truth)
        Image.fromarray(own).save(f"maps/{number:02}.png")
    given = "maps", "--truth", "masks", "--json"
    tuned = run("tune", *given, "-o", "rule.json", "--report", "r.html").json
    assert run("apply", "rule.json", "maps", "-o", "out").status == 0
    written = [np.asarray(Image.open(f"out/{number:02}.png")) == 255 for number in range(30)]
    assert mean_dice(truths, written) == pytest.approx(tuned["value"])
    assert run("evaluate", *given, "--threshold", 125, "--report", "r.html").json["rows"] == 30
    assert "new or empty folder" in run("apply", "rule.json", "maps", "-o", "out").err
    (folder / "masks/07.npy").unlink()
    assert 'no image named "07"' in run("tune", *given).err


def test_published_values(data_folder):
    folder = data_folder / "detection"
    for name, value in (("safety-gear", 0.849817), ("teeth", 0.911059), ("indoor", 0.452381)):
        paths = (folder / f"{name}-{part}.json" for part in ("truth", "detections"))
        found = cutline.Detections.from_coco(*paths)
        assert cutline.tune(found, method="exact").value == pytest.approx(value, abs=1e-6)
    table = pl.read_parquet(folder / "retrieval.parquet")
    queries = cutline.Detections("label", "score", unit="query", data=table)
    assert cutline.tune(queries, "f1_samples", method="exact").value == pytest.approx(
        0.365222, abs=1e-6
    )
    saved = np.load(folder / "tile-masks.npz")
    tiles = cutline.Masks(
        *([saved[n] for n in sorted(saved) if side in n] for side in ("mask", "map"))
    )
    assert cutline.tune(tiles, method="exact").value == pytest.approx(0.300444, abs=1e-6)


def test_maps_on_another_scale_are_noticed():
    truths = np.random.default_rng(0).random((20, 8, 8)) < 0.3
    maps = np.where(truths, 200, 40).astype(np.uint8)
    rule = cutline.tune(cutline.Masks(truths, maps))
    with pytest.warns(cutline.CutlineWarning, match="the same scale"):
        rule.predict(maps[0] / 255)
    with pytest.warns(cutline.CutlineWarning, match="Nothing is flagged"):
        cutline.evaluate(cutline.Masks(truths, maps / 255), rule)


def squares():
    truths = np.zeros((30, 8, 8), dtype=np.uint8)
    truths[:20, 2:5, 2:5] = 1
    return truths, np.random.default_rng(0).normal(3.0 * truths)


def test_columns_of_masks_go_by_position():
    truths, maps = squares()
    table = pd.DataFrame({"mask": list(truths), "map": list(maps)}).sample(frac=1, random_state=0)
    right = cutline.evaluate(cutline.Masks(truths, maps), 1.5).counts
    for masks in (
        cutline.Masks(table["mask"], list(table["map"])),
        cutline.Masks("mask", "map", data=table),
    ):
        assert cutline.evaluate(masks, 1.5).counts == right


def test_masks_that_mark_their_objects_otherwise_are_refused():
    truths, maps = squares()
    with pytest.raises(cutline.InputError, match="only others, such as 255"):
        cutline.evaluate(cutline.Masks(255 * truths, maps), cutline.tune(truths, maps))
    with pytest.raises(cutline.InputError, match="same truth"):
        cutline.compare({"a": cutline.Masks(truths, maps), "b": cutline.Masks(truths[::-1], maps)})
    truths[25, 0] = 255
    with pytest.raises(cutline.InputError, match="masks hold 1 and 255"):
        cutline.tune(cutline.Masks(truths, maps))
    truths[25] = 255
    void = cutline.tune(cutline.Masks(truths, maps, ignore=255))
    rest = cutline.tune(cutline.Masks(np.delete(truths, 25, 0), np.delete(maps, 25, 0)))
    assert (void.value, void.tuning.dropped) == (rest.value, 1)


def test_boxes_in_another_unit_are_refused():
    truth, found = coco()
    normalised = found[0] | {"bbox": [0.1, 0.1, 0.2, 0.2], "score": np.float32(0.5)}
    with pytest.raises(cutline.InputError, match="in pixels"):
        cutline.Detections.from_coco(truth, [normalised] * 60)


def test_a_plain_rule_refuses_maps_on_another_scale(run, tmp_path):
    truths, maps = squares()
    masks = cutline.Masks(truths, (30 * maps + 100).clip(0, 255).round())
    cutline.tune(masks, method="exact").save(tmp_path / "rule.json")
    (tmp_path / "maps").mkdir()
    np.save(tmp_path / "maps/one.npy", masks.y_score[0] / 255)
    assert (
        run("apply", tmp_path / "rule.json", tmp_path / "maps", "-o", tmp_path / "out").status == 2
    )
