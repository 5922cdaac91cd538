"""One threshold on each pixel of a map, with a gate on the image as a whole."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cutline.arrays import Bools
from cutline.data.class_axis import of_one_class
from cutline.data.columns import to_array
from cutline.data.masks import bit_depth, scale_in_words
from cutline.errors import InputError, WrongScaleWarning, warn
from cutline.measures import Direction
from cutline.messages import counted
from cutline.rules.base import OPERATORS, BaseRule
from cutline.rules.caps import Cap
from cutline.rules.in_numpy import reaches
from cutline.rules.needs import Needs
from cutline.rules.record import Tuning
from cutline.rules.sql import shortest
from cutline.rules.threshold import Rule


@dataclass(frozen=True, repr=False, kw_only=True)
class MaskRule(BaseRule):
    """Mark each pixel that reaches the threshold, unless the image as a whole is unconvincing.

    ``predict`` takes one map, a stack of them, or a list of maps of any sizes.

    Attributes
    ----------
    threshold : float
        For each pixel.
    min_size : int
        A mask with fewer pixels is left blank.
    min_peak : float or None
        So is one in which no score reaches this.
    dimensions : int
        How many an image has, by which a stack is told from a volume.

    Examples
    --------
    >>> rule = cutline.MaskRule(threshold=0.5, min_peak=0.8)
    >>> maps = np.array([[[0.1, 0.6], [0.2, 0.9]], [[0.1, 0.6], [0.2, 0.7]]])
    >>> rule.predict(maps).sum(axis=(1, 2))
    array([2, 0])
    """

    kind: ClassVar[str] = "mask"

    threshold: float
    min_size: int = 0
    min_peak: float | None = None
    dimensions: int = 2
    direction: Direction = "higher"
    tuning: Tuning | None = None

    @property
    def _needs(self) -> Needs:
        return Needs(has_images=True)

    def _decide(self, y_score: Any, data: Any, by: Any, cap: Cap | None) -> Bools | list[Any]:
        if isinstance(y_score, list | tuple) and y_score and np.ndim(y_score[0]) >= self.dimensions:
            return [self._decide(score_map, data, by, cap) for score_map in y_score]
        scores = to_array(y_score, "y_score")
        if scores.dtype.kind not in "biuf" or not np.isfinite(scores).all():
            raise InputError("A map has a value that is no finite number. Give each pixel a score.")
        if self.tuning and scores.size:
            scores = of_one_class(scores, self.tuning.pos_label, "The map")
            low, high = float(scores.min()), float(scores.max())
            if caveat := scale_caveat(self.tuning, bit_depth(scores), low, high):
                warn(caveat, kind=WrongScaleWarning)
        sides = [side for side in scores.shape if side != 1]
        images = scores.reshape(int(np.prod(sides[: -self.dimensions])), -1)
        masks = reaches(images, self.threshold, self.direction)
        is_kept = masks.sum(axis=1) >= self.min_size
        if self.min_peak is not None:
            is_kept &= reaches(images, self.min_peak, self.direction).any(axis=1)
        return np.asarray(masks & is_kept[:, None]).reshape(scores.shape)

    def describe(self, score: str = "score") -> str:
        reaching = f"{score} {OPERATORS[self.direction]}"
        words = f"mark each pixel with {reaching} {shortest(self.threshold)}"
        if self.min_size > 1:
            words += f", if the image has at least {counted(self.min_size, 'such pixel')}"
        if self.min_peak is not None:
            words += f", if the image has some {reaching} {shortest(self.min_peak)}"
        return words


def scale_caveat(tuning: Tuning, depth: int | None, low: float, high: float) -> str | None:
    """Why maps of this bit depth and range seem to be on another scale than those of tuning."""
    least, most = tuning.score_range
    # Older rules did not record their depth.
    were_pictures = tuning.bit_depth or (least >= 0 and most > 100)
    is_smaller = were_pictures and not depth and low >= 0 and 0 < high <= 1
    is_larger = most <= 1 and high > 2 and bool(depth or (least >= 0 and low >= 0))
    is_other_depth = depth and tuning.bit_depth and depth != tuning.bit_depth and high > 0
    if not (is_smaller or is_larger or is_other_depth):
        return None
    return (
        f"The rule was tuned on maps from {least:g} to {most:g}, and these have "
        f"{scale_in_words(depth)}. Check that they are on the same scale."
    )


def for_maps(rule: BaseRule) -> BaseRule:
    """The same decisions, by a rule that checks the scale of a map."""
    if not isinstance(rule, Rule):
        return rule
    return MaskRule(threshold=rule.threshold, direction=rule.direction, tuning=rule.tuning)
