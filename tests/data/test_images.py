"""Masks and maps in files: each form gives the plain arrays' rule, or a refusal."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
from PIL import Image
from scipy.special import expit

import cutline
from cutline import Masks

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
TRUTH = np.zeros((8, 24, 32), dtype=bool)
TRUTH[1:, 4:13, 3:17] = True
CHANCES = expit(np.random.default_rng(0).normal(4 * TRUTH - 2))
MASKS, MAPS = TRUTH.astype(np.uint8) * 255, np.rint(CHANCES * 255).astype(np.uint8)


def decided(masks, **options):
    rule = cutline.tune(masks, method="exact", **options)
    return rule.threshold, rule.counts


EXPECTED = decided(Masks(TRUTH, MAPS))


def grey(values, path):
    Image.fromarray(values).save(path)


def palette(values, path):
    Image.fromarray(values).convert("RGB").quantize(256).save(path)


def on_clear(shade):
    def save(values, path):
        grey(np.dstack([np.full((*values.shape, 3), shade, np.uint8), values]), path)

    return save


def turned(values, path):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(values)).save(path, exif=exif)


def red(values, path):
    grey(np.dstack([values, 0 * values, 0 * values]), path)


def red_palette(values, path):
    Image.fromarray(np.dstack([values, 0 * values, 0 * values])).quantize(2).save(path)


def one_bit(values, path):
    grey(values > 0, path)


def saved(folder, stack, save=grey, ending=".png"):
    Path(folder).mkdir(exist_ok=True, parents=True)
    paths = [Path(folder, f"{number}{ending}") for number in range(len(stack))]
    for values, path in zip(stack, paths, strict=True):
        save(values, path)
    return paths


@pytest.mark.parametrize(
    ("save", "ending"),
    [
        *((save, ".png") for save in (palette, on_clear(255), on_clear(0), turned)),
        *((save, ".png") for save in (red, red_palette, one_bit)),
        *((grey, ending) for ending in (".jpg", ".tif", ".gif", ".bmp")),
    ],
)
def test_a_mask_is_what_a_person_sees(folder, save, ending):
    assert decided(Masks(saved("t", MASKS, save, ending), MAPS)) == EXPECTED


@pytest.mark.parametrize("save", [palette, turned, on_clear(255)])
def test_so_is_a_map(folder, save):
    assert decided(Masks(TRUTH, saved("m", MAPS, save))) == EXPECTED


def test_a_palette_of_classes_keeps_its_numbers_and_a_heat_map_is_refused(folder):
    def voc(values, path):
        picture = Image.fromarray(np.where(values, 15, 3 * (np.arange(32) > 25)).astype(np.uint8))
        picture.putpalette([own for n in range(256) for own in (n, 0, n // 2)])
        picture.save(path)

    paths = saved("t", MASKS, voc)
    assert decided(Masks(paths, MAPS), pos_label=15) == EXPECTED
    with pytest.raises(cutline.InputError, match="in colour"):
        cutline.tune(Masks(TRUTH, paths))


def test_a_grey_class_of_a_coloured_palette_keeps_its_number(folder):
    def voc(values, path):
        picture = Image.fromarray(np.where(values, 7, 0).astype(np.uint8))
        picture.putpalette([0, 0, 0, *[128, 0, 0] * 6, 128, 128, 128])
        picture.save(path)

    assert decided(Masks(saved("t", MASKS, voc), MAPS), pos_label=7) == EXPECTED


def test_written_masks_can_be_judged_and_channels_are_not_written(run, folder):
    saved("t", MASKS)
    saved("m", MAPS)
    saved("c", np.stack([MAPS, MAPS // 2], axis=1), lambda own, path: np.save(path, own), ".npy")
    rule = cutline.tune(Masks(TRUTH, MAPS))
    rule.save("r.json")
    assert run("apply", "r.json", "m", "-o", "out").status == 0
    assert run("evaluate", "out", "--truth", "t", "--json").json["counts"] == rule.counts.to_dict()
    assert "axis for the classes" in run("apply", "r.json", "c", "-o", "none").err


def test_soft_edges_take_a_condition(folder):
    soft = np.where(TRUTH, 200, 0).astype(np.uint8)
    soft[:, 0], soft[1:, 5, 5] = 30, 255
    paths = saved("t", soft)
    with pytest.raises(cutline.InputError, match=r't.1\.png holds.*pos_label=">=128"'):
        cutline.tune(Masks(paths[1:], MAPS[1:]))
    assert decided(Masks(paths, MAPS), pos_label=">=128") == EXPECTED


def pages(values, path):
    first, *others = map(Image.fromarray, values)
    first.save(path, save_all=True, append_images=others)


def nifti(values, path):
    nibabel.Nifti1Image(values.T, np.diag([2, 2, 3, 1])).to_filename(path)


def mirrored_nifti(values, path):
    nibabel.Nifti1Image(values.T[::-1], np.diag([-2, 2, 3, 1])).to_filename(path)


@pytest.mark.parametrize(
    ("save_mask", "save_map", "ending"),
    [(pages, pages, ".tif"), (nifti, nifti, ".nii.gz"), (nifti, mirrored_nifti, ".nii")],
)
def test_volumes_are_read_whole_and_written_back(run, folder, save_mask, save_map, ending):
    truths = saved("t", [MASKS] * 2, save_mask, ending)
    maps = saved("m", [MAPS] * 2, save_map, ending)
    threshold, counts = decided(Masks(truths, maps))
    assert (threshold, counts) == decided(Masks([TRUTH] * 2, [MAPS] * 2))
    cutline.tune(Masks(truths, maps), method="exact").save("r.json")
    assert run("apply", "r.json", "m", "-o", "out").status == 0
    assert cutline.evaluate(Masks(truths, sorted(Path("out").iterdir())), 1).counts == counts


def test_nnunets_folder(run, folder):
    saved("t", [MASKS // 255] * 2, nifti, ".nii.gz")
    saved("m", [(CHANCES > 0.5).astype(np.uint8)] * 2, nifti, ".nii.gz")
    for number in range(2):
        np.savez(f"m/{number}.npz", probabilities=[1 - CHANCES, CHANCES])
    Path("m/plans.json").write_text("{}")
    ran = run("tune", "m", "--truth", "t", "--method", "exact", "--no-validate", "-o", "r.json")
    assert ("Did not read 3 files" in ran.err, "plans.json" in ran.err) == (True, True)
    rule = cutline.load("r.json")
    assert (rule.threshold, rule.counts) == decided(Masks([TRUTH] * 2, [CHANCES] * 2))
    assert run("apply", "r.json", "m", "-o", "out").status == 0
    with np.load("out/0.npz") as written:
        assert np.array_equal(written["probabilities"], rule.threshold <= CHANCES)
    assert run("evaluate", "out", "--truth", "t", "--json").json["counts"] == rule.counts.to_dict()


@pytest.mark.parametrize("axis", [1, -1])
def test_a_class_axis_is_never_taken_for_pixels(axis):
    expected = decided(Masks(TRUTH, CHANCES))
    one_hot, softmax = (np.stack([1 - own, own], axis) for own in (TRUTH * 1, CHANCES))
    assert decided(Masks(one_hot, softmax)) == decided(Masks(TRUTH, softmax)) == expected
    rule = cutline.tune(Masks(one_hot, softmax))
    assert np.array_equal(rule.predict(softmax), rule.predict(CHANCES))
    three = np.stack([(1 - CHANCES) / 2, (1 - CHANCES) / 2, CHANCES], axis)
    assert decided(Masks(TRUTH * 2, three), pos_label=2) == expected
    with pytest.raises(cutline.InputError, match="3 classes"):
        cutline.tune(Masks(TRUTH, three))
    for truth in (one_hot, np.stack([TRUTH, TRUTH[:, :, ::-1] & ~TRUTH], axis)):
        with pytest.raises(cutline.InputError, match="axis for the classes"):
            cutline.tune(Masks(truth, np.log(softmax)))
    seen, plain = cutline.Accumulator(), cutline.Accumulator()
    seen.update(one_hot, softmax)
    plain.update(TRUTH, CHANCES)
    assert decided(seen) == decided(plain)
    with pytest.raises(cutline.InputError, match="one-hot"):
        seen.update(one_hot, np.log(softmax))


@pytest.mark.parametrize("method", ["smooth", "exact"])
def test_reversed_masks_are_refused(method):
    for masks in (Masks(~TRUTH, CHANCES), Masks(TRUTH, 1 - CHANCES)):
        with pytest.raises(cutline.InputError, match="wrong way"):
            cutline.tune(masks, method=method)


def test_a_rule_remembers_its_maps_scale(run, folder):
    forms = {"8": MAPS, "16": MAPS * np.uint16(257), "1": CHANCES}
    for name, maps in forms.items():
        saved(name, maps, lambda values, path: np.save(path, values), ".npy")
    for tuned, maps in forms.items():
        cutline.tune(Masks(TRUTH, maps)).save("r.json")
        for name in forms:
            ran = run("apply", "r.json", name, "-o", f"{tuned} on {name}")
            assert ran.status == (0 if name == tuned else 2)
    with pytest.warns(cutline.CutlineWarning, match="8-bit"):
        cutline.evaluate(Masks(TRUTH, MAPS), cutline.load("r.json"))
    with pytest.raises(cutline.InputError, match="Give 128"):
        cutline.evaluate(Masks(TRUTH, MAPS), 0.5)
    with pytest.raises(cutline.InputError, match="two scales"):
        cutline.tune(Masks(TRUTH, [*MAPS[:4], *CHANCES[4:]]))
    assert "a threshold of 128" in " ".join(repr(cutline.validate(Masks(TRUTH, MAPS))).split())


def test_every_file_of_a_folder_is_read_or_named(run, folder):
    saved("t", MASKS[:4], ending="_mask.png")
    saved("t/site", MASKS[4:], ending="_mask.jpg")
    saved("m", MAPS[:4], ending="-prob.png")
    saved("m/site", MAPS[4:], ending="-prob.tif")
    Path("m/notes.md").write_text("")
    ran = run("tune", "m", "--truth", "t", "--method", "exact", "--no-validate", "-o", "r.json")
    assert ("notes.md" in ran.err, cutline.load("r.json").counts) == (True, EXPECTED[1])
    assert run("apply", "r.json", "m", "-o", "out").status == 0
    assert len(list(Path("out").rglob("*-prob.*"))) == 8
    Path("m/0-prob.png").rename("real.png")
    Path("m/0-prob.png").symlink_to("../real.png")
    assert "one of the inputs" in run("tune", "m", "--truth", "t", "-o", "real.png").err


def test_damaged_and_huge_files_are_named(folder):
    (path,) = saved("t", MASKS[1:2])
    content = bytearray(path.read_bytes())
    content[36] -= 9
    path.write_bytes(content)
    Image.new("1", (14_000, 14_000)).save("huge.png")
    with Path("huge.npy").open("wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (2**31,)}
        np.lib.format.write_array_header_1_0(file, header)
        file.truncate(2**31 + 128)
    for name, words in ((path, r"0\.png cannot"), ("huge.png", "limit"), ("huge.npy", "limit")):
        with pytest.raises(cutline.InputError, match=words):
            cutline.tune(Masks([name], MAPS[:1]))
