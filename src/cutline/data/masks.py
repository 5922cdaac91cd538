"""Segmentation: each image's true mask and map of scores, read one image at a time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from cutline.arrays import ALL_ROWS, Array, Floats, Indices, Selector, map_ahead
from cutline.data.cautions import require_same_order
from cutline.data.checked import Origin, ignored_labels, read_keys
from cutline.data.class_axis import class_axis, of_one_class, positive_channel
from cutline.data.columns import DataObject, lookup, take_vector
from cutline.data.formats.images import is_path, read_image, read_pair
from cutline.data.labels import are_positive
from cutline.data.units import UnitData, UnitEntries
from cutline.data.values import Label
from cutline.errors import InputError
from cutline.messages import Option, counted, quoted
from cutline.options import Options
from cutline.progress import track
from cutline.tally.tally import ScoreScale, run_starts

# Images times bins of scores. While each distinct score can have a bin, the search is exact.
MAX_ENTRIES = 2_000_000
MIN_BINS = 256
SAMPLED_IMAGES = 16
# So few slices, whose objects have so many pixels and share none, are classes.
MAX_CHANNELS = 4
MIN_OBJECT_PIXELS = 16
# Odd, so that it does not keep to the same columns of an image whose width is a power of two.
SAMPLED_PIXEL_STEP = 7


@dataclass(frozen=True, eq=False, repr=False)
class Masks(DataObject):
    """True masks and maps of scores, in the place of labels and scores.

    Parameters
    ----------
    y_true : stack or sequence
        A mask for each image, of any size and dimensions: an array, a tensor, or the path of a
        picture, or of an NPY, NPZ or NIfTI file. It is 0 for the background, and one other value
        for what is to be found; or ``pos_label`` names that value, or is a condition on it.
    y_score : stack or sequence
        For each, a map of the same shape. Of probabilities with an axis for the classes, the
        positive class's are taken.
    ignore : int, optional
        A value in the masks whose pixels do not count, such as 255.
    data : data frame or dict, optional
        Where named columns of masks, maps or paths are.

    Examples
    --------
    >>> masks = cutline.Masks([[[0, 1]], [[0, 0, 0]]], [[[0.2, 0.9]], [[0.1, 0.4, 0.3]]])
    >>> rule = cutline.tune(masks, method="exact")
    >>> rule.measure, rule.value, rule.threshold
    ('f1_samples', 1.0, 0.7)
    """

    y_true: Any
    y_score: Any
    _: KW_ONLY
    ignore: int | None = None
    data: Any = None


def bit_depth(scores: Array) -> int | None:
    """That of a picture. Pillow gives some of 16 bits as 32."""
    if scores.dtype.kind not in "iu" or not scores.size:
        return None
    if scores.dtype.kind == "u" and scores.dtype.itemsize <= 2:
        return 8 * scores.dtype.itemsize
    return 16 if scores.min() >= 0 and 2**8 <= scores.max() < 2**16 else None


def scale_in_words(depth: int | None) -> str:
    return f"{depth}-bit values, from 0 to {2**depth - 1:,}" if depth else "fractions"


class _Image(NamedTuple):
    """The scores of all its pixels, of the positive ones and of the ignored ones, each sorted.

    ``mark`` is the greatest value of its mask that counts. ``title`` names its map.
    """

    every: Array
    positives: Array
    ignored: Array
    dimensions: int
    mark: float
    depth: int | None
    title: str


@dataclass(frozen=True)
class _Reader:
    masks: Masks
    options: Options

    def images(self, numbers: Iterable[int]) -> Iterator[_Image]:
        """The user's sequences are indexed here, since they may not be safe in threads."""
        truths, maps = self.masks.y_true, self.masks.y_score
        return map_ahead(self._image, ((n, truths[int(n)], maps[int(n)]) for n in numbers))

    def _image(self, numbered_pair: tuple[int, Any, Any]) -> _Image:
        number, *pair = numbered_pair
        of_mask, title = (str(source) if is_path(source) else f"Image {number}" for source in pair)
        truth, scores = (array.squeeze() for array in read_pair(pair[0], pair[1], title))
        if not {truth.dtype.kind, scores.dtype.kind} <= set("biuf"):
            raise InputError(f"{title} must have a number for each pixel, in both arrays.")
        positive = self.options.pos_label
        truth, scores = _of_one_class(truth, scores, positive, title)
        depth = bit_depth(scores)
        scores = scores.astype(np.promote_types(scores.dtype, np.float32), copy=False)
        labels = self.masks.ignore, *ignored_labels(self.options)
        ignored: list[Any] = [label for label in labels if label is not None]
        is_marked = truth if positive is None else are_positive(truth, positive)
        marked = np.flatnonzero(
            np.logical_or(is_marked, np.isin(truth, ignored)) if ignored else is_marked
        )
        marks, marked_scores = truth.ravel()[marked], scores.ravel()[marked]
        is_ignored = np.isin(marks, ignored)
        if positive is None:
            _require_one_class(marks[~is_ignored], f"The mask of {of_mask} holds")
        counting = marks[~is_ignored] if positive is None else truth[~np.isin(truth, ignored)]
        every = np.sort(scores, axis=None)
        if not np.isfinite([every[:1], every[-1:]]).all():
            raise InputError(f"{title} has a score that is no finite number. Fill it in.")
        sides = np.sort(marked_scores[~is_ignored]), np.sort(marked_scores[is_ignored])
        return _Image(every, *sides, scores.ndim, counting.max(initial=0).item(), depth, title)

    def edges(self, count: int) -> Floats | None:
        """Where bins start, or None if each distinct score can have its own."""
        distinct = np.zeros(0)
        entries = 0
        for image in self.images(range(count)):
            levels = image.every[run_starts(image.every)]
            entries += len(levels)
            distinct = (
                np.union1d(distinct, levels[: MIN_BINS + 1])
                if len(distinct) <= MIN_BINS
                else distinct
            )
            if entries > MAX_ENTRIES and len(distinct) > MIN_BINS:
                break
        else:
            return None
        bins = max(MAX_ENTRIES // count, MIN_BINS)
        sample = list(self.images(self._sampled(count)))
        every = np.sort(np.concatenate([image.every[::-SAMPLED_PIXEL_STEP] for image in sample]))
        positives = np.sort(np.concatenate([every[-1:], *(image.positives for image in sample)]))
        # Evenly in the scores, evenly through the positives, and ever closer towards either end.
        tail = np.geomspace(1, len(every), bins // 8).astype(int) - 1
        through = np.linspace(0, len(positives) - 1, bins // 4).astype(int)
        even = np.linspace(every[0], every[-1], bins // 2)
        digits = 1 - int(np.floor(np.log10(even[1] - even[0] or 1)))
        seen = (
            float(f"{score:.7g}")
            for score in (*every[tail], *every[-1 - tail], *positives[through])
        )
        return np.unique([0, 0.5, *np.round(even.astype(float), digits), *seen])

    def _sampled(self, count: int) -> Indices:
        """A few images, from the dimmest map to the brightest, whatever the order of the rest."""

        def total_score(number: int) -> float:
            title = f"Image {number}"
            scores = read_image(self.masks.y_score[number], title)
            scores = of_one_class(scores, self.options.pos_label, title)
            # A map that holds no numbers is refused when it is read in full.
            is_numeric = scores.dtype.kind in "biuf"
            return float(scores.ravel()[::SAMPLED_PIXEL_STEP].sum(dtype=float)) if is_numeric else 0

        if count <= SAMPLED_IMAGES:
            return np.arange(count)
        order = np.argsort(list(map(total_score, range(count))), kind="stable")
        return order.take(np.linspace(0, count - 1, SAMPLED_IMAGES).astype(int))

    def read(self, numbers: Indices, edges: Floats | None) -> "MaskData":
        descending = self.options.direction == "higher"
        parts = []
        dimensions = 0
        marks = set()
        by_depth: dict[int | None, str] = {}
        for unit, image in enumerate(track(self.images(numbers), "Reading images")):
            image_edges = image.every[run_starts(image.every)] if edges is None else edges
            # A score on an edge belongs to the bin that the edge, as a threshold, flags.
            sizes = [
                np.diff(
                    sorted_scores.searchsorted(image_edges, "left" if descending else "right"),
                    prepend=0,
                    append=len(sorted_scores),
                )
                for sorted_scores in image[:3]
            ]
            filled = np.flatnonzero(sizes[0])
            ends = np.cumsum(sizes[0])[filled]
            low, high = image.every[ends - sizes[0][filled]], image.every[ends - 1]
            columns = (
                np.full(len(filled), unit),
                low,
                high,
                *(bin_sizes[filled] for bin_sizes in sizes),
            )
            parts.append(np.array(columns, dtype=float)[:, :: -1 if descending else 1])
            dimensions = max(dimensions, image.dimensions)
            marks.add(image.mark)
            # A blank map is the same on any scale.
            if image.every[-1:].any():
                by_depth.setdefault(image.depth, image.title)
        _require_one_scale(by_depth)
        unit, low, high, every, positives, ignored = np.concatenate(parts, axis=1)
        if not len(unit):
            raise InputError("The images have no pixels. Give at least one that has.")
        self._require_known(sorted(marks - {0}), has_positives=bool(positives.any()))
        keys = low if edges is None else edges.searchsorted(low, "right" if descending else "left")
        used, bins = np.unique(-keys if descending else keys, return_inverse=True)
        lows, highs = np.full(len(used), np.inf), np.full(len(used), -np.inf)
        np.minimum.at(lows, bins, low)
        np.maximum.at(highs, bins, high)
        units = unit.astype(np.intp)
        return MaskData(
            scale=ScoreScale(low.min(), high.max(), np.dtype(float), whole=not (high % 1).any()),
            origin=Origin(
                len(numbers),
                pos_label=self.options.pos_label,
                clustered=True,
                unit="image",
                bit_depth=next(iter(by_depth), None) if high.max() > 1 else None,
            ),
            entries=UnitEntries(
                units, bins, 0 * units, every - positives - ignored, positives, ignored
            ),
            low=lows,
            high=highs,
            descending=descending,
            dimensions=dimensions,
            reader=self,
            numbers=numbers,
            edges=edges,
        )

    def _require_known(self, marks: list[float], *, has_positives: bool) -> None:
        """Each mask may be sound alone, and yet mark its objects otherwise than the rest."""
        if (positive := self.options.pos_label) is None:
            _require_one_class(np.array(marks), "The masks hold")
        elif marks and not has_positives:
            raise InputError(
                f"The positive class is {quoted(positive)}, but the masks hold only others, such "
                f"as {marks[0]}. Name the class to find with ",
                Option("pos_label"),
            )


def _of_one_class(
    truth: Array, scores: Array, positive: Label | None, title: str
) -> tuple[Array, Array]:
    """Both without any axis for the classes, and of one shape."""
    remedy = "Give one score for each pixel, of one class, at the mask's size."
    if (axis := class_axis(scores)) is not None:
        if truth.shape == scores.shape:
            truth = positive_channel(truth, axis, positive, title)
            truth = np.where(truth, positive, -1) if isinstance(positive, int) else truth
        scores = positive_channel(scores, axis, positive, title)
    elif truth.shape == scores.shape and _has_channels(truth):
        raise InputError(
            f"{title} seems to have an axis for the classes, in its shape {truth.shape}. Give one "
            "class's channel of the masks and of the maps, or give the maps as a softmax."
        )
    if truth.shape != scores.shape:
        raise InputError(
            f"{title} has a mask of shape {truth.shape}, and scores of {scores.shape}. {remedy}"
        )
    return truth, scores


def _has_channels(truth: Array) -> bool:
    """A volume's objects go on from slice to slice. Those of different classes never overlap."""
    if truth.ndim != 3:
        return truth.ndim > 3
    if class_axis(truth) is not None:
        return True
    axis = int(np.argmin(truth.shape))
    if truth.shape[axis] > MAX_CHANNELS:
        return False
    channels = np.moveaxis(truth != 0, axis, 0)
    are_filled = channels.sum(axis=(1, 2)) >= MIN_OBJECT_PIXELS
    return bool(are_filled.sum() > 1 and channels.sum(axis=0).max() == 1)


def _require_one_scale(by_depth: Mapping[int | None, str]) -> None:
    if len(by_depth) > 1:
        first, second, *_ = (
            f"{title} has {scale_in_words(depth)}" for depth, title in by_depth.items()
        )
        raise InputError(f"The maps are on two scales: {first}, and {second}. Save them all alike.")


def _require_one_class(labels: Array, subject: str) -> None:
    if labels.size and (labels.min() != labels.max() or not labels[0] > 0 or labels[0] % 1):
        half = 128 if labels.max() > 200 else 0.5
        raise InputError(
            f"{subject} {labels.min()} and {labels.max()}, where 0 and one whole number above it "
            "are expected. Name the class to find with ",
            Option("pos_label"),
            ", and any that does not count with ",
            Option("ignore_labels"),
            ". For soft edges, as in a JPEG, use ",
            Option("pos_label", f">={half}"),
        )


@dataclass(frozen=True, kw_only=True)
class MaskData(UnitData):
    """``numbers`` are the images' places among those given."""

    dimensions: int
    reader: _Reader
    numbers: Indices
    edges: Floats | None

    def take(self, rows: Selector) -> Self:
        return self if rows is ALL_ROWS else replace(super().take(rows), numbers=self.numbers[rows])

    def exact_at(self, *thresholds: float) -> Self:
        side = np.less if self.descending else np.greater
        if not any(
            (side(self.low, threshold) != side(self.high, threshold)).any()
            for threshold in thresholds
        ):
            return self
        assert self.edges is not None
        again = self.reader.read(self.numbers, np.union1d(self.edges, thresholds))
        return replace(self, entries=again.entries, low=again.low, high=again.high)


def _images(given: Any, table: Any) -> Any:
    """Something that has an image at each position. A pandas column would go by its index."""
    given = lookup(table, given) if isinstance(given, str) and table is not None else given
    is_sequence = hasattr(given, "__len__") and hasattr(given, "__getitem__")
    if not is_sequence or isinstance(given, str | Mapping):
        raise InputError("Masks takes stacks or sequences. To save memory, give a list of paths.")
    return given.to_list() if hasattr(given, "to_list") else given


def read_masks(masks: Masks, options: Options, thresholds: Sequence[float] = ()) -> MaskData:
    """``thresholds`` are those that will be asked about, if that is known."""
    table = options.data if masks.data is None else masks.data
    require_same_order({"y_true": masks.y_true, "y_score": masks.y_score, "data": table})
    masks = Masks(_images(masks.y_true, table), _images(masks.y_score, table), ignore=masks.ignore)
    count, maps = len(masks.y_true), len(masks.y_score)
    if count != maps or not count:
        raise InputError(
            f"There are {counted(count, 'mask')} and {counted(maps, 'map')}. Give pairs."
        )
    if len(getattr(masks.y_true, "shape", (0, 0, 0))) == 2:
        raise InputError(
            "This is one mask, where a stack is expected. Put it, and its map, in a list."
        )
    reader = _Reader(masks, options)
    edges = reader.edges(count)
    data = reader.read(np.arange(count), None if edges is None else np.union1d(edges, thresholds))
    keys = {}
    for name in ("by", "groups"):
        if (given := getattr(options, name)) is not None:
            keys[name] = take_vector(given, name, table)
            if len(keys[name]) != count:
                fault = f" has {len(keys[name]):,} values. Give one for each image."
                raise InputError(Option(name), fault)
    data = replace(
        data, segments=read_keys(keys.get("by"), None), clusters=read_keys(keys.get("groups"), None)
    )
    # An image that is wholly ignored would count as two empty masks.
    entries = data.entries
    counts = np.bincount(entries.unit, entries.positives + entries.negatives, count) > 0
    if not counts.any():
        raise InputError("Every pixel is ignored. Check the value that is to be ignored.")
    if counts.all():
        return data
    data = data.take(counts)
    return replace(data, origin=replace(data.origin, dropped=int((~counts).sum())))
