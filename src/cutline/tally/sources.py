"""Checked data as tallies, whether it is in memory or in a lazy engine.

Narwhals is imported only if the data is lazy.
"""

from collections.abc import Callable
from typing import Any

from cutline.arrays import Bools
from cutline.inputs.binary_data import BinaryData
from cutline.tally.memory import Rows
from cutline.tally.refine import Source, evenly_fine, every_score
from cutline.tally.tally import Tally


def source_of(data: Any) -> Source:
    """The source for two classes and one score."""
    if isinstance(data, BinaryData):
        return Rows.of(data)
    from cutline.tally.lazy import LazyRows

    return LazyRows.of(data)


def finest(source: Any) -> Tally:
    """A bin for each score if the rows can be held, and else bins that are all narrow."""
    if isinstance(source, Rows):
        return source.by_score()
    tally = source.overview()
    return (every_score if tally.rows.sum() <= source.most_fetched else evenly_fine)(source, tally)


def groups_of(data: Any) -> list[tuple[Any, Any]]:
    """The rows of each group of ``by`` that has any."""
    if isinstance(data, BinaryData):
        return data.by_group()
    from cutline.tally import lazy_keys

    return lazy_keys.groups_of(data)


def prefetch(data: Any, wanted: Callable[[int, Tally], Bools]) -> None:
    """Get ready the wanted bins of every group or label. Rows in memory need nothing."""
    if data.is_lazy:
        from cutline.tally import lazy_keys

        lazy_keys.prefetch(data, wanted)
