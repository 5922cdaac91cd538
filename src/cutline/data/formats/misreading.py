"""Evidence that two files do not mean the same by their class ids, or by their boxes.

Either slip leaves a few chance matches, and so a plausible rule. Each is found by asking whether
another reading would match far more.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from cutline.arrays import Floats, Indices
from cutline.data.formats.overlaps import Pairs, Scene, box_overlaps
from cutline.errors import InputError
from cutline.messages import quoted

# Another reading must match this many times as much, and this many more objects.
FAR_MORE = 1.5
LEAST_MORE = 3
# Any order of the classes can be fitted to a few objects, so it must explain this share of all.
EXPLAINED_SHARE = 0.6
SAMPLED_IMAGES = 200
MAX_SHIFTS = 7

# From four columns of numbers and the image's width and height, to COCO's boxes.
_READINGS: dict[str, Callable[..., tuple[Floats, ...]]] = {
    "corners, [x1, y1, x2, y2]": lambda a, b, c, d, *_: (a, b, c - a, d - b),
    "corners, [y1, x1, y2, x2]": lambda a, b, c, d, *_: (b, a, d - b, c - a),
    "[centre x, centre y, width, height]": lambda a, b, c, d, *_: (a - c / 2, b - d / 2, c, d),
    "shares of the image's sides": lambda a, b, c, d, w, h: (a * w, b * h, c * w, d * h),
    "YOLO's centres and sizes, as shares of the image's sides": lambda a, b, c, d, w, h: (
        (a - c / 2) * w,
        (b - d / 2) * h,
        c * w,
        d * h,
    ),
    "corners, as shares of the image's sides": lambda a, b, c, d, w, h: (
        a * w,
        b * h,
        (c - a) * w,
        (d - b) * h,
    ),
}
_IN_PIXELS = "Give each bbox as [x, y, width, height] in pixels."


def is_far_more(other: float, given: float) -> bool:
    return other >= max(FAR_MORE * given, given + LEAST_MORE)


def surest_pairs(scene: Scene, pairs: Pairs) -> Pairs:
    """For each object, its surest detection. Models also give faint boxes of every other class."""
    pairs = pairs.take(~scene.are_ignored[pairs.target])
    return pairs.take(np.unique(pairs.target, return_index=True)[1])


def best_shift(found_ids: Sequence[str], true_ids: Sequence[str]) -> int:
    """What to add to the detections' ids, if that makes far more of these pairs agree; or 0."""
    both = zip(found_ids, true_ids, strict=True)
    gaps = [int(b) - int(a) for a, b in both if (a + b).replace("-", "").isdecimal()]
    shift = max(sorted(set(gaps), key=abs)[:MAX_SHIFTS], key=gaps.count, default=0)
    explains = abs(shift) == 1 or gaps.count(shift) >= EXPLAINED_SHARE * len(gaps)
    return shift if explains and is_far_more(gaps.count(shift), gaps.count(0)) else 0


def require_same_classes(scene: Scene, surest: Pairs, found: Indices, true: Indices) -> None:
    """``found`` and ``true`` number each record's category in common."""
    from scipy.sparse import coo_array

    sides = found[surest.detection], true[surest.target]
    agreeing = int((sides[0] == sides[1]).sum())
    if not is_far_more(len(surest.target), agreeing):
        return
    ids = scene.found.category_ids, scene.truth.category_ids
    found_ids, true_ids = (
        np.array(coded.classes)[coded.codes[places]].tolist()
        for coded, places in zip(ids, (surest.detection, surest.target), strict=True)
    )
    opening = (
        f"Of {len(true_ids):,} objects that a detection overlaps, it has the right category for "
        f"{agreeing:,}. "
    )
    if shift := best_shift(found_ids, true_ids):
        change = f"Add {shift} to" if shift > 0 else f"Subtract {-shift} from"
        raise InputError(
            f"{opening}The class ids seem shifted by {abs(shift)}, as when one file counts from 0, "
            f"or has an unused class. {change} each category_id in {scene.found.title}."
        )
    confusion = coo_array((np.ones(len(true_ids)), sides)).toarray()
    is_mutual = (confusion == confusion.max(axis=0)) & (confusion.max(axis=1) == confusion.T).T
    explained = confusion * (is_mutual & (confusion >= LEAST_MORE))
    total = explained.max(axis=1).sum()
    if is_far_more(total, agreeing) and total >= EXPLAINED_SHARE * len(true_ids):
        np.fill_diagonal(explained, 0)
        row, column = np.unravel_index(explained.argmax(), explained.shape)
        example = int(np.argmax((sides[0] == row) & (sides[1] == column)))
        raise InputError(
            f"{opening}The classes seem to be in another order: the detections' category_id "
            f"{quoted(found_ids[example])} lies on the truth's {quoted(true_ids[example])}. Number "
            f"the categories in {scene.found.title} as the truth does."
        )


def require_same_boxes(scene: Scene, *, are_centred: bool) -> None:
    """With ``are_centred``, the boxes were converted from YOLO's lines."""
    found, truth = scene.found, scene.truth
    if not (found.has_boxes and truth.has_boxes and scene.by_image):
        return
    sample = scene.by_image[:: len(scene.by_image) // SAMPLED_IMAGES + 1]

    def agreement(found_boxes: Floats, true_boxes: Floats) -> float:
        """Squared overlaps, of as many of the surest detections as an image has objects."""
        best = (
            box_overlaps(
                found_boxes[detections[: len(true)]], true_boxes[true], np.zeros(len(true), bool)
            )
            for _, detections, true in sample
        )
        return sum(
            float((np.nan_to_num(overlaps).clip(0, 1).max(axis=0) ** 2).sum()) for overlaps in best
        )

    as_written = agreement(found.boxes, truth.boxes)
    if not is_far_more(sum(len(true) for *_, true in sample), as_written):
        return _require_inside(scene)
    sizes = _sizes(scene)
    readings = [
        *(
            (agreement(boxes, truth.boxes), found, kind)
            for kind, boxes in _other_readings(found.boxes, sizes[scene.image], are_centred)
        ),
        *(
            (agreement(found.boxes, boxes), truth, kind)
            for kind, boxes in _other_readings(truth.boxes, sizes[truth.image_places], are_centred)
        ),
    ]
    most, file, kind = max(readings, key=lambda reading: reading[0])
    if is_far_more(most, as_written):
        remedy = "Give each box's centre, width and height." if are_centred else _IN_PIXELS
        raise InputError(
            f"The boxes in {file.title} seem to be {kind}: read so, they match far more. {remedy}"
        )
    return _require_inside(scene)


def _other_readings(
    boxes: Floats, sizes: Floats, are_centred: bool
) -> Iterator[tuple[str, Floats]]:
    x, y, width, height = boxes.T
    if are_centred:
        x, y = x + width / 2, y + height / 2
        yield "[left, top, width, height]", np.column_stack([x, y, width, height])
    for kind, convert in _READINGS.items():
        yield kind, np.nan_to_num(np.column_stack(convert(x, y, width, height, *sizes.T)))


def _sizes(scene: Scene) -> Floats:
    sides = [
        [image.get(side) for side in ("width", "height")] for image in scene.truth.images or ()
    ]
    return np.array([[s if isinstance(s, int | float) else np.nan for s in size] for size in sides])


def _require_inside(scene: Scene) -> None:
    """Corners in both files would match each other, but far too easily."""
    boxes = scene.truth.boxes
    sizes = _sizes(scene)[scene.truth.image_places]
    overflowing = (boxes[:, :2] + boxes[:, 2:] > 1.1 * sizes).any(axis=1).sum()
    fit_as_corners = ((boxes[:, :2] <= boxes[:, 2:]) & (boxes[:, 2:] <= sizes + 1)).all()
    if fit_as_corners and overflowing >= max(LEAST_MORE, len(boxes) / 10):
        raise InputError(
            f"The boxes in {scene.truth.title} seem to be corners, [x1, y1, x2, y2]: as they are, "
            f"{overflowing:,} reach far beyond their images. {_IN_PIXELS}"
        )
