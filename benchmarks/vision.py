"""Detections and masks: python -m benchmarks.vision [PART...]"""

import io
import json
import sys
import tempfile
from contextlib import redirect_stdout
from functools import cache, partial
from pathlib import Path

import numpy as np

import cutline
from benchmarks.timing import data_folder, in_parallel, peak_bytes, print_table, seconds

SETS = "safety-gear", "teeth", "indoor"
SPLITS = 30
RUNS = 200


@cache
def coco(name):
    """Whether each is right, its score, its image and its category."""
    paths = (
        data_folder() / "detection" / f"{name}-{part}.json" for part in ("truth", "detections")
    )
    found = cutline.Detections.from_coco(*paths)
    scores = np.array(found.y_score, dtype=float)
    return np.array(found.y_true), scores, np.array(found.unit), np.array(found.category, dtype=str)


@cache
def tiles():
    saved = np.load(data_folder() / "detection" / "tile-masks.npz")
    names = sorted(name.removeprefix("mask") for name in saved if name.startswith("mask"))
    return [saved[f"mask{name}"] for name in names], [saved[f"map{name}"] for name in names]


def some_images(name, images, powers=None):
    """An image that is drawn twice counts as two. ``powers`` put each category on its own scale."""
    if name == "tile-masks":
        return cutline.Masks(*([own[image] for image in images] for own in tiles()))
    truth, scores, unit, category = coco(name)
    if powers is not None:
        scores = scores ** powers[np.unique(category, return_inverse=True)[1]]
    rows = [np.flatnonzero(unit == image) for image in images]
    numbers = np.repeat(np.arange(len(rows)), list(map(len, rows)))
    rows = np.concatenate(rows)
    return cutline.Detections(truth[rows], scores[rows], unit=numbers, category=category[rows])


def image_count(name):
    return len(tiles()[0]) if name == "tile-masks" else coco(name)[2].max() + 1


def on_halves(case):
    name, are_rescaled, measure, ways = case
    found = []
    for seed in range(SPLITS):
        rng = np.random.default_rng(seed)
        powers = np.exp(rng.normal(0, 1, 100)) if are_rescaled else None
        halves = np.array_split(rng.permutation(image_count(name)), 2)
        seen, new = (some_images(name, half, powers) for half in halves)
        rules = (cutline.tune(seen, **way) if isinstance(way, dict) else way for way in ways)
        found.append(
            [cutline.evaluate(new, rule, measure=measure)[measure].value for rule in rules]
        )
    return name + ", rescaled" * are_rescaled, *(f"{value:.3f}" for value in np.mean(found, axis=0))


def categories():
    macro = {"measure": "f1_macro"}
    ways = 0.25, {}, macro | {"method": "exact"}, macro
    cases = [(name, rescaled, "f1_macro", ways) for rescaled in (False, True) for name in SETS]
    header = ["Macro F1 on new images", "at 0.25", "one threshold", "`exact`", "default"]
    print_table(header, in_parallel(on_halves, cases))


def masks():
    ways = 127.5, {"measure": "dice"}, {"method": "exact"}, {}
    header = ["Mean Dice on new images", "at a half", "best pooled", "`exact`", "default"]
    print_table(header, [on_halves(("tile-masks", False, "dice_samples", ways))])


def covered(case):
    """The set stands for the population, and samples of its images are drawn with replacement."""
    name, measure, size = case
    whole = some_images(name, range(image_count(name)))
    fixed = 127.5 if name == "tile-masks" else 0.4
    true = cutline.evaluate(whole, fixed, measure=measure)[measure].value
    found = []
    for seed in range(RUNS):
        rng = np.random.default_rng(seed)
        sample = some_images(name, rng.integers(image_count(name), size=size))
        own = cutline.evaluate(sample, fixed, measure=measure, rng=rng)[measure]
        check = cutline.validate(sample, measure, rng=rng)
        later = cutline.evaluate(whole, check.rule, measure=measure)[measure].value
        expected = check.estimate
        found.append([own.low <= true <= own.high, expected.low <= later <= expected.high])
    return f"{name}, `{measure}`, {size} images", *(f"{own:.0%}" for own in np.mean(found, axis=0))


def coverage():
    sizes = dict(zip(SETS, (100, 51, 85), strict=True))
    cases = [(n, m, sizes[n]) for n in SETS for m in ("f1", "f1_samples", "f1_macro")]
    cases += [("tile-masks", measure, 120) for measure in ("dice_samples", "dice")]
    print_table(["95% intervals cover", "`evaluate`", "`validate`"], in_parallel(covered, cases))


def broken(case):
    wanted, guarantee = case
    whole = some_images("safety-gear", range(425))
    found = []
    for seed in range(RUNS):
        sample = some_images("safety-gear", np.random.default_rng(seed).integers(425, size=200))
        try:
            rule = cutline.tune(sample, "f1", subject_to=wanted, guarantee=guarantee)
        except cutline.InfeasibleError:
            found.append([False, True])
            continue
        found.append([not cutline.evaluate(whole, rule, subject_to=wanted).passed, False])
    return f"`{wanted}`", guarantee or "", *(f"{own:.0%}" for own in np.mean(found, axis=0))


def requirements():
    wanted = "precision>=0.93", "recall>=0.87", "false_alarms_per_unit<=0.25"
    cases = [(each, guarantee) for guarantee in (None, 0.9) for each in wanted]
    header = ["200 images of safety-gear", "guarantee", "broken", "no rule"]
    print_table(header, in_parallel(broken, cases))


def speed():
    rng = np.random.default_rng(0)
    truth = rng.random(500_000) < 0.3
    category = rng.integers(80, size=len(truth))
    scores = 1 / (1 + np.exp(-rng.normal(2 * truth - 1) - rng.normal(0, 0.5, 80)[category]))
    scores[truth & (rng.random(len(truth)) < 0.1)] = np.nan
    found = cutline.Detections(
        truth, scores, unit=rng.integers(5000, size=500_000), category=category
    )
    rows = [
        (
            f"500,000 detections, `{name}`",
            f"{seconds(lambda name=name: cutline.tune(found, name), 2):.2f} s",
        )
        for name in ("f1", "f1_samples", "f1_macro")
    ]
    with tempfile.TemporaryDirectory() as folder:
        for number in range(40):
            mask = np.hypot(*np.ogrid[-256:256, -256:256]) < rng.uniform(-20, 100)
            logits = rng.normal(5 * mask - 4, 1.5).astype(np.float32)
            np.save(f"{folder}/mask{number}", mask)
            np.save(f"{folder}/map{number}", 1 / (1 + np.exp(-logits)))
        paths = [
            [Path(folder, f"{side}{n % 40}.npy") for n in range(2000)] for side in ("mask", "map")
        ]
        own = seconds(lambda: cutline.tune(cutline.Masks(*paths)), 1)
        loop = 20 * seconds(lambda: by_a_loop(*(side[:100] for side in paths)), 1)
        memory = peak_bytes(lambda: cutline.tune(cutline.Masks(*paths)))
    outcome = f"{own:.1f} s: {loop / own:.0f} times as fast as a loop, in {memory / 1e6:.0f} MB"
    print_table(["Tuning", "Time"], [*rows, ("2,000 masks of 512 by 512, from disk", outcome)])


def write_coco(folder, n_categories):
    """5,000 images with seven objects and 100 detections each, of which 21 lie near an object."""
    rng = np.random.default_rng(0)
    boxes = np.dstack([rng.uniform(0, 500, (5000, 100, 2)), rng.uniform(20, 140, (5000, 100, 2))])
    classes = rng.integers(n_categories, size=(5000, 100))
    objects = boxes[:, :7].copy(), classes[:, :7].copy()
    boxes[:, :21], classes[:, :21] = (np.concatenate([own] * 3, axis=1) for own in objects)
    boxes = np.abs(boxes + rng.normal(0, 6, boxes.shape))
    scores = rng.beta(np.where(np.arange(100) < 7, 5, 1), 3, (5000, 100)).round(5).ravel().tolist()

    def records(boxes, classes):
        images = np.repeat(range(5000), classes.shape[1]).tolist()
        columns = images, classes.ravel().tolist(), boxes.reshape(-1, 4).round(2).tolist()
        names = "image_id", "category_id", "bbox"
        return [dict(zip(names, own, strict=True)) for own in zip(*columns, strict=True)]

    numbered = enumerate(records(*objects), start=1)
    truth = {
        "info": {},
        "images": [{"id": n, "file_name": f"p{n}.jpg"} for n in range(5000)],
        "categories": [{"id": n, "name": f"c{n}"} for n in range(n_categories)],
        "annotations": [own | {"id": n, "iscrowd": 0, "area": 900} for n, own in numbered],
    }
    found = [own | {"score": s} for own, s in zip(records(boxes, classes), scores, strict=True)]
    paths = [f"{folder}/{name}.json" for name in ("truth", "found")]
    for path, content in zip(paths, (truth, found), strict=True):
        Path(path).write_text(json.dumps(content))
    return paths


def by_pycocotools(truth, found):
    """At one IoU and one range of areas, which is the least that it can be asked for."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    with redirect_stdout(io.StringIO()):
        objects = COCO(truth)
        judge = COCOeval(objects, objects.loadRes(found), "bbox")
        judge.params.iouThrs, judge.params.areaRng = [0.5], [[0, 1e10]]
        judge.evaluate()


def files():
    rows = []
    for n_categories in (80, 800):
        with tempfile.TemporaryDirectory() as folder:
            paths = write_coco(folder, n_categories)

            def tune(paths=paths):
                return cutline.tune(cutline.Detections.from_coco(*paths))

            own = seconds(tune, 2)
            peer = seconds(partial(by_pycocotools, *paths), 1) if n_categories == 80 else None
            faster = f"{peer / own:.1f}x" if peer else ""
            rows.append((n_categories, f"{own:.1f} s", f"{peak_bytes(tune) / 1e6:.0f} MB", faster))
    print_table(["500,000 detections; categories", "Time", "Memory", "Against pycocotools"], rows)


def by_a_loop(masks, maps):
    dice = np.zeros(100)
    for mask, scores in zip(map(np.load, masks), map(np.load, maps), strict=True):
        positives = mask.sum()
        for place, threshold in enumerate(np.linspace(0, 1, 100).tolist()):
            flags = scores >= threshold
            both = flags.sum() + positives
            dice[place] += 2 * (flags & mask).sum() / both if both else 1
    return dice.argmax()


if __name__ == "__main__":
    parts = {
        part.__name__: part for part in (categories, masks, coverage, requirements, speed, files)
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
