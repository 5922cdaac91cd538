"""COCO's, YOLO's and TREC's files, beside those fields' own evaluators."""

import contextlib
import copy
import gzip
import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import cutline
from benchmarks.timing import find_data_folder
from cutline import Detections

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
WIDTH, HEIGHT = 240, 200


def with_shapes(box, rng):
    """A triangle and a pose, inside a box."""
    x, y, w, h = box
    corner = [x + w, y] if rng.random() < 0.8 else [x, y + h]
    points = np.c_[x + w * np.linspace(0, 1, 17), y + h * np.linspace(1, 0, 17), np.full(17, 2)]
    polygon = [[x, y, *corner, x + w, y + h]]
    return {"bbox": box, "segmentation": polygon, "keypoints": points.ravel().tolist()}


def scene(seed=0, n_images=25, n_objects=5, *, shapes=False, crowds=False):
    rng = np.random.default_rng(seed)
    images = [
        {"id": n, "file_name": f"val/im{n}.jpg", "width": WIDTH, "height": HEIGHT}
        for n in range(1, n_images + 1)
    ]
    objects, results = [], []

    def shaped(box):
        return with_shapes(box, rng) if shapes else {"bbox": box}

    for image in np.repeat(range(1, n_images + 1), n_objects).tolist():
        box = np.r_[rng.uniform(15, 130, 2), rng.uniform(30, 50, 2)]
        ids = {"image_id": image, "category_id": int(rng.integers(1, 4))}
        own = {"id": len(objects) + 1, "area": box[2] * box[3], "num_keypoints": 17}
        own["iscrowd"] = int(crowds and rng.random() < 0.1)
        objects.append(ids | own | shaped(box.tolist()))
        for noise, score in ((2, rng.beta(5, 2)), (5, rng.beta(2, 4)), (5, rng.beta(1, 5))):
            other = {"category_id": int(rng.integers(1, 4))} if score < 0.2 else {}
            moved = shaped((box + rng.normal(0, noise, 4).clip(-12, 12)).tolist())
            results.append(ids | other | moved | {"score": round(score, 2)})
    categories = [{"id": n, "name": name} for n, name in enumerate(["nut", "bolt", "pin"], 1)]
    return {"images": images, "annotations": objects, "categories": categories}, results


def counts(found, threshold=0.3):
    return cutline.evaluate(found, threshold).counts.cells[:3]


def by_cocoeval(truth, results, kind, iou):
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = copy.deepcopy(truth) | {"info": {}}
        coco.createIndex()
        kept = [copy.deepcopy(own) for own in results if own["score"] >= 0.3]
        judge = COCOeval(coco, coco.loadRes(kept), kind)
        judge.params.iouThrs, judge.params.areaRng = [iou], [[0, 1e10]]
        judge.params.maxDets = [1000]
        judge.evaluate()
    each = [own for own in judge.evalImgs if own]
    hits = np.concatenate([(own["dtMatches"] > 0)[~own["dtIgnore"]] for own in each])
    n_objects = sum(int((own["gtIgnore"] == 0).sum()) for own in each)
    return hits.sum(), (~hits).sum(), n_objects - hits.sum()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("seed", "n_images", "n_objects", "iou"), [(0, 20, 5, 0.5), (1, 3, 60, 0.3)]
)
@pytest.mark.parametrize(
    ("match", "kind"), [("box", "bbox"), ("mask", "segm"), ("keypoints", "keypoints")]
)
def test_matches_agree_with_cocos_evaluator(match, kind, seed, n_images, n_objects, iou):
    truth, results = scene(seed, n_images, n_objects, shapes=True, crowds=True)
    found = Detections.from_coco(truth, results, iou, match=match)
    assert counts(found) == by_cocoeval(truth, results, kind, iou)


def test_the_finest_shape_is_matched_and_named():
    truth, results = scene(shapes=True)

    def said(results):
        return cutline.tune(Detections.from_coco(truth, results)).findings[-1].message

    assert "keypoints, at a keypoint similarity (OKS) of 0.5" in said(results)
    masks = [own | {"keypoints": []} for own in results]
    assert "masks, at an IoU of 0.5" in said(masks)
    for own in masks:
        code = coco_mask.merge(coco_mask.frPyObjects(own["segmentation"], HEIGHT, WIDTH))
        own["segmentation"] = code | {"counts": code["counts"].decode()}
    by_polygons = Detections.from_coco(truth, results, match="mask")
    assert counts(Detections.from_coco(truth, masks)) == counts(by_polygons)
    astray = [own | {"keypoints": [900, 900, 2] * 17} for own in results]
    assert counts(Detections.from_coco(truth, astray))[0] == 0
    with pytest.raises(cutline.InputError, match=r'no keypoints in the truth.*match="box"'):
        Detections.from_coco(scene()[0], results)


def boxed(records, convert):
    return [own | {"bbox": convert(*own["bbox"])} for own in records]


@pytest.mark.parametrize(
    ("convert", "words"),
    [
        (lambda x, y, w, h: [x, y, x + w, y + h], "corners, \\[x1"),
        (lambda x, y, w, h: [y, x, y + h, x + w], "corners, \\[y1"),
        (lambda x, y, w, h: [x + w / 2, y + h / 2, w, h], "centre x"),
        (lambda x, y, w, h: [x / WIDTH, y / HEIGHT, w / WIDTH, h / HEIGHT], "shares"),
    ],
)
def test_other_conventions_for_boxes_are_named(convert, words):
    truth, results = scene()
    with pytest.raises(cutline.InputError, match=f"detections seem to be .*{words}"):
        Detections.from_coco(truth, [*boxed(results, convert), results[0]])
    with pytest.raises(cutline.InputError, match="truth seem to be"):
        Detections.from_coco(truth | {"annotations": boxed(truth["annotations"], convert)}, results)


def test_corners_in_both_files_are_refused():
    truth, results = scene()
    objects, results = (
        boxed(own, lambda x, y, w, h: [x, y, x + w, y + h])
        for own in (truth["annotations"], results)
    )
    with pytest.raises(cutline.InputError, match="far beyond their images"):
        Detections.from_coco(truth | {"annotations": objects}, results)


def renumbered(records, name, new):
    return [own | {name: new(own[name])} for own in records]


def test_misnumbered_classes_are_refused_and_a_weak_classifier_is_not():
    truth, results = scene()
    truth["categories"].insert(0, {"id": 0, "name": "parts"})
    shifted = renumbered(results, "category_id", lambda n: n - 1)
    with pytest.raises(cutline.InputError, match="Add 1 to each category_id"):
        Detections.from_coco(truth, [*shifted, results[0] | {"score": 0.999}])
    with pytest.raises(cutline.InputError, match="another order"):
        Detections.from_coco(truth, renumbered(results, "category_id", lambda n: 4 - n))
    rng = np.random.default_rng(0)
    guessed = renumbered(results, "category_id", lambda _: int(rng.integers(1, 4)))
    assert 0.15 < cutline.tune(Detections.from_coco(truth, guessed)).value < 0.5


def with_own_ids(truth, results):
    results = renumbered(results, "image_id", lambda n: 26 - n)
    return {
        "info": {"model": "détecteur"},
        "images": renumbered(truth["images"], "id", lambda n: 26 - n),
        "categories": renumbered(truth["categories"], "id", lambda n: 4 - n),
        "annotations": renumbered(results, "category_id", lambda n: 4 - n),
    }


def test_names_prevail_over_ids():
    truth, results = scene()
    whole = with_own_ids(truth, results)
    assert counts(Detections.from_coco(truth, whole)) == counts(
        Detections.from_coco(truth, results)
    )
    whole["categories"][0]["name"] = "screw"
    with pytest.raises(cutline.InputError, match='"screw", is none'):
        Detections.from_coco(truth, whole)
    whole["images"][0]["file_name"] = "other.jpg"
    with pytest.raises(cutline.InputError, match=r"other\.jpg"):
        Detections.from_coco(truth, whole)


def test_ignored_objects_and_unchecked_categories_do_not_count():
    truth, results = scene()
    rest = [
        [own for own in each if own["category_id"] < 3] for each in (truth["annotations"], results)
    ]
    expected = counts(Detections.from_coco(truth | {"annotations": rest[0]}, rest[1]))
    marked = [own | {"ignore": int(own["category_id"] == 3)} for own in truth["annotations"]]
    assert counts(Detections.from_coco(truth | {"annotations": marked}, rest[1])) == expected
    images = [own | {"neg_category_ids": [1, 2]} for own in truth["images"]]
    lvis = truth | {"images": images, "annotations": rest[0]}
    assert counts(Detections.from_coco(lvis, results)) == expected
    for image in images:
        image["not_exhaustive_category_ids"] = [1, 2]
    assert counts(Detections.from_coco(lvis, results)) == (expected[0], 0, expected[2])


def test_tuples_work_and_broken_files_name_their_cause():
    truth, results = scene()
    as_tuples = boxed(results, lambda *box: box)
    assert counts(Detections.from_coco(truth, as_tuples)) == counts(
        Detections.from_coco(truth, results)
    )
    for change, words in [
        ({"images": truth["images"] * 2}, "repeat the id"),
        ({"annotations": [truth["annotations"][0] | {"iscrowd": "0"}]}, "no quotes"),
        ({"images": truth["images"][1:]}, '"images" lack'),
    ]:
        with pytest.raises(cutline.InputError, match=words):
            Detections.from_coco(truth | change, results[15:])
    truth, results = scene(shapes=True)
    for mask, words in [
        ({"size": [9, 9], "counts": [81]}, "another size"),
        ({"size": [HEIGHT, WIDTH], "counts": [5]}, "do not add up"),
        ([[0, 0, 1e12, 0, 5, 5]], "in or near the image"),
    ]:
        with pytest.raises(cutline.InputError, match=words):
            Detections.from_coco(truth, [results[0] | {"segmentation": mask}], match="mask")


@pytest.mark.skipif(not find_data_folder(), reason="the public data sets are absent")
def test_real_gzipped_files():
    folder = find_data_folder() / "detection"
    found = Detections.from_coco(
        folder / "cells-truth.json.gz", folder / "cells-detections.json.gz"
    )
    assert cutline.tune(found, method="exact").counts.cells[:2] == (5131, 236)


def dump(name, content):
    text = json.dumps(content).encode()
    Path(name).write_bytes(gzip.compress(text) if name.endswith(".gz") else text)


def applied(run, name):
    assert run("apply", "r.json", name, "-o", f"kept-{name}").status == 0
    return Path(f"kept-{name}").read_text()


def test_apply_keeps_a_whole_file_and_takes_an_empty_one(run, folder):
    truth, results = scene()
    whole = with_own_ids(truth, results)
    for name, content in {
        "t.json": truth,
        "d.json": results,
        "w.json.gz": whole,
        "e.json": [],
    }.items():
        dump(name, content)
    tuned = ("tune", "d.json", "--truth", "t.json", "--measure", "f1_macro", "--method", "exact")
    assert run(*tuned, "--no-validate", "-o", "r.json").status == 0
    kept = json.loads(applied(run, "d.json"))
    assert 0 < len(kept) == cutline.load("r.json").counts.flagged
    assert run("apply", "r.json", "w.json.gz", "-o", "k.json.gz").status == 0
    assert json.loads(gzip.decompress(Path("k.json.gz").read_bytes())) == with_own_ids(truth, kept)
    assert json.loads(applied(run, "e.json")) == []


def write_yolo(folder, records, shape="box"):
    Path(folder).mkdir(parents=True)
    sides = np.array([WIDTH, HEIGHT])
    for own in records:
        corner, size = np.reshape(own["bbox"], (2, 2))
        values = np.r_[(corner + size / 2) / sides, size / sides]
        if shape == "mask":
            values = (np.reshape(own["segmentation"], (-1, 2)) / sides).ravel()
        elif shape == "keypoints":
            points = np.reshape(own["keypoints"], (-1, 3)) / [WIDTH, HEIGHT, 1]
            values = np.r_[values, points.ravel()]
        words = own["category_id"] - 1, *values, *([own["score"]] if "score" in own else [])
        with Path(folder, f"im{own['image_id']}.txt").open("a") as file:
            print(*words, file=file)


def write_pictures(truth):
    Path("set/images/val").mkdir(parents=True)
    for image in truth["images"]:
        Image.new("L", (WIDTH, HEIGHT)).save(f"set/images/{image['file_name']}")


@pytest.mark.parametrize("shape", ["box", "mask", "keypoints"])
def test_yolos_folders_give_what_cocos_files_do(folder, shape):
    truth, results = scene(shapes=True)
    for own in truth["annotations"]:
        own["area"] *= 0.53
    write_yolo("set/labels/val", truth["annotations"], shape)
    write_yolo("out", results, shape)
    if shape == "keypoints":
        with pytest.raises(cutline.InputError, match="each image's size"):
            Detections.from_yolo("set/labels/val", "out")
        write_pictures(truth)
    expected = counts(Detections.from_coco(truth, results, match=shape))
    # Polygons are drawn on a finer grid than these small images have.
    slack = 3 if shape == "mask" else 0
    assert counts(Detections.from_yolo("set/labels/val", "out")) == pytest.approx(
        expected, abs=slack
    )


@pytest.mark.parametrize("first", [0, 1])
def test_ultralytics_json_counts_from_0_or_1(run, folder, first):
    truth, results = scene()
    write_yolo("set/labels/val", truth["annotations"])
    write_yolo("out", results)
    Path("set/labels/val/classes.txt").write_text("nut\nbolt\npin\n")
    named = renumbered(results, "image_id", "im{}".format)
    dump("predictions.json", renumbered(named, "category_id", lambda n: n - 1 + first))
    tuned = "tune", "predictions.json", "--truth", "set/labels/val", "--measure", "f1_macro"
    assert "each image's size" in " ".join(run(*tuned).err.split())
    write_pictures(truth)
    assert run(*tuned, "--method", "exact", "--no-validate", "-o", "r.json").status == 0
    rule = cutline.load("r.json")
    expected = cutline.tune(Detections.from_coco(truth, results), "f1_macro", method="exact")
    assert rule.threshold == expected.threshold
    assert len(json.loads(applied(run, "predictions.json"))) == rule.counts.flagged
    assert run("apply", "r.json", "out", "-o", "kept").status == 0
    kept, given = ([p.read_text() for p in sorted(Path(own).iterdir())] for own in ("kept", "out"))
    assert "".join(kept).count("\n") == rule.counts.flagged
    assert all(set(a.splitlines()) <= set(b.splitlines()) for a, b in zip(kept, given, strict=True))


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("out/a.txt", "0 0.5 0.5 0.2 0.2", "save_conf=True"),
        ("out/a.txt", "0 50 50 20 20 0.9", "Divide pixels"),
        ("labels/a.txt", "0 0.5 0.5 0.2 0.2 0.9", "not swapped"),
        ("labels/a.txt", "0 0,5 0,5 0,2 0,2", "points for decimals"),
        ("labels/a.txt", "Car" + " 1" * 14, "KITTI"),
        ("labels/a.txt", "1 " * 8 + "ship 0", "DOTA"),
    ],
)
def test_other_lines_are_refused(folder, name, text, words):
    files = {"labels/a.txt": "0 0.5 0.5 0.2 0.2", "out/a.txt": "0 0.5 0.5 0.2 0.2 0.9", name: text}
    for path, content in files.items():
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_text(content)
    with pytest.raises(cutline.InputError, match=words):
        Detections.from_yolo("labels", "out")


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("voc/a.xml", "<annotation/>", "Pascal VOC"),
        ("scans/a.dcm", "DICM", "DICOM"),
        ("a.xml", "<annotations/>", "CVAT"),
        ("a.csv", "query,doc,grade", "a table"),
        ("a.json", '{"shapes": [], "imagePath": "a.jpg"}', "LabelMe"),
        ("a.json", '{"annotations": [{"segments_info": []}]}', "panoptic"),
        ("a.json", "[" * 5000 + "]" * 5000, "nested too deeply"),
    ],
    ids=lambda given: given[:12],
)
def test_other_formats_are_refused_by_name(run, folder, name, text, words):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    dump("d.json", scene()[1])
    ran = run("tune", "d.json", "--truth", Path(name).parts[0])
    assert (ran.status, words in " ".join(ran.err.split())) == (2, True)


def rankings(seed):
    """Query 0 has no judgments, and query 12 no results."""
    rng = np.random.default_rng(seed)
    run, qrels = {}, {}
    for query in range(12):
        run[f"q{query}"] = {f"d{n}": rng.normal(-n / 8) for n in rng.permutation(30)[:20]}
        judged = rng.permutation(30)[:15]
        qrels[f"q{query + 1}"] = {f"d{n}": int(rng.binomial(2, 0.8 - n / 40)) for n in judged}
    lines = [(q, d, s) for q, own in run.items() for d, s in own.items()]
    grades = [(q, d, g) for q, own in qrels.items() for d, g in own.items()]
    Path("run.txt").write_text("".join(f"{q} Q0 {d}\t1  {s} mine\n" for q, d, s in lines))
    Path("qrels").write_text("".join(f"{q} 0 {d} {g}\n" for q, d, g in grades))
    Path("run.csv").write_text("q,doc,score\n" + "".join(f"{q},{d},{s}\n" for q, d, s in lines))
    beir = "".join(f"{q}\t{d}\t{g}\n" for q, d, g in grades)
    Path("beir.tsv").write_text(f"query-id\tcorpus-id\tscore\n{beir}")
    Path("qrels.csv").write_text("q,doc,grade\n" + beir.replace("\t", ","))
    return run, qrels


@pytest.mark.parametrize("level", [1, 2])
@pytest.mark.parametrize("seed", range(3))
def test_rankings_agree_with_trec_eval(folder, seed, level):
    pytrec_eval = pytest.importorskip("pytrec_eval")
    run, qrels = rankings(seed)
    kept = {q: {d: s for d, s in own.items() if s >= -1} for q, own in run.items()}
    judge = pytrec_eval.RelevanceEvaluator(qrels, {"set_F", "num_rel_ret"}, relevance_level=level)
    by_query = judge.evaluate(kept).values()
    options = {} if level == 1 else {"pos_label": ">=2"}
    for file in ("qrels", "beir.tsv"):
        result = cutline.evaluate(Detections.from_trec(file, "run.txt"), -1, **options)
        assert result.counts.tp == sum(own["num_rel_ret"] for own in by_query)
        mean = sum(own["set_F"] for own in by_query) / len(qrels)
        assert result["f1_samples"].value == pytest.approx(mean)
    said = result.findings[-1].message
    assert "of 220 results are unjudged" in said
    assert "Left out 1 query" in said


def test_the_commands_on_rankings(run, folder):
    rankings(0)
    quick = "--method", "exact", "--no-validate", "--json"
    direct = run("tune", "run.txt", "--truth", "qrels", *quick, "-o", "r.json").json
    joined = "--label-file", "qrels.csv", "--on", "doc", "--unit", "q", "--positive", ">=1"
    assert run("tune", "run.csv", *joined, *quick).json["counts"] == direct["counts"]
    given = Path("run.txt").read_text().splitlines()
    kept = [line for line in given if float(line.split()[4]) >= direct["threshold"]]
    assert applied(run, "run.txt").splitlines() == kept
    Path("none.txt").write_text("")
    assert applied(run, "none.txt") == ""
    assert "not swapped" in " ".join(run("tune", "qrels", "--truth", "run.txt").err.split())
    Path("run.txt").write_text("\n".join([*given, given[30]]))
    assert "twice" in run("tune", "run.txt", "--truth", "qrels").err


@pytest.mark.parametrize("drop_missing", [False, True])
def test_a_row_with_no_confidence_must_count(drop_missing):
    import polars as pl

    right = [1, 1, 1, 1, 0, 0, 0, 1, 0, 0]
    given = np.array([0.9, 0.8, 0.7, 0.6, 0.5, 0.4, *[np.nan] * 4])
    options = {"method": "exact", "drop_missing": drop_missing}

    def coverage(confidence):
        return cutline.tune(right, confidence, "coverage", subject_to="risk<=0.1", **options)

    def lazily(confidence):
        data = pl.LazyFrame({"y": right, "s": confidence})
        return cutline.tune("y", "s", "coverage", subject_to="risk<=0.1", data=data, **options)

    def cost(confidence):
        stages = cutline.Stages({"s": right, "l": [1] * 10}, {"s": confidence}, {"s": 1, "l": 10})
        return cutline.tune(stages, "cost", subject_to="accuracy_loss<=0", **options)

    for tune, expected in ((coverage, 0.4), (lazily, 0.4), (cost, 7)):
        with pytest.raises(cutline.InputError, match="such as 0 for a probability"):
            tune(given)
        assert tune(np.nan_to_num(given)).value == pytest.approx(expected)


def test_categories_never_take_each_others_thresholds(run, folder):
    truth, results = scene()
    write_yolo("labels/cam", truth["annotations"])
    write_yolo("out", results)
    dump("d.json", [own for own in results if own["category_id"] < 3])
    by_text = cutline.tune(Detections.from_yolo("labels", "out"), "f1_macro", method="exact")
    by_json = cutline.tune(Detections.from_coco(truth, results), "f1_macro", method="exact")
    assert by_text.counts == by_json.counts
    for rule, file in ((by_text, "d.json"), (by_json, "out")):
        rule.save("r.json")
        assert "Tune on the format" in " ".join(
            run("apply", "r.json", file, "-o", "k.json").err.split()
        )
    with pytest.raises(cutline.InputError, match="Name them alike"):
        cutline.evaluate(Detections.from_yolo("labels", "out"), by_json)


@pytest.mark.parametrize("n_points", [1, 2])
def test_short_poses_are_told_from_turned_boxes(folder, n_points):
    centres = np.random.default_rng(0).uniform(0.4, 0.8, (20, 1, 2))
    poses = np.hstack([centres, np.full((20, 1, 2), 0.1), *[centres + 0.02] * n_points])
    turned = centres + 0.05 * np.array([[0, -1], [1, 0], [0, 1], [-1, 0]])
    for name, shapes in (("pose", poses), ("turned", turned)):
        for role, ending in (("labels", []), ("out", [0.9])):
            Path(name, role).mkdir(parents=True)
            lines = (" ".join(map(str, [0, *own.ravel(), *ending])) for own in shapes)
            Path(name, role, "a.txt").write_text("\n".join(lines))
    with pytest.raises(cutline.InputError, match="each image's size"):
        Detections.from_yolo("pose/labels", "pose/out")
    assert counts(Detections.from_yolo("turned/labels", "turned/out")) == (20, 0, 0)
    with pytest.raises(cutline.InputError, match="save_conf"):
        Detections.from_yolo("turned/labels", "turned/labels")


def test_a_query_with_no_results_takes_its_group_from_the_labels(run, folder):
    Path("run.csv").write_text("q,doc,score,user\n1,a,0.9,u\n1,b,0.2,u\n2,a,0.8,v\n2,b,0.1,v\n")
    given = "evaluate", "run.csv", "--label-file", "q.csv", "--on", "doc", "--unit", "q"
    given += "--groups", "user", "--threshold", "0.5", "--json"
    Path("q.csv").write_text("q,doc,label\n1,a,1\n2,a,1\n3,a,1\n")
    assert 'no user for q "3"' in run(*given).err
    Path("q.csv").write_text("q,doc,label,user\n1,a,1,u\n2,a,1,v\n3,a,1,w\n")
    assert run(*given).json["counts"] == {"tp": 2, "fp": 0, "fn": 1, "tn": 0}
