"""A source for each key. Segments and labels are both keys, so one search serves them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from cutline.arrays import Bools, Floats
from cutline.measures import Counts
from cutline.tally.refine import Source, counts_at
from cutline.tally.tally import Tally


class KeyedSources(ABC):
    """Keys are numbered from 0, and None stands for all of them together.

    Unlike a source's own, these tallies face the way of flagging.
    """

    descending: bool

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def source(self, key: int | None) -> Source: ...

    def fixed(self, key: int | None) -> Floats | None:
        """The rows that no threshold decides, as `Tally` holds them."""
        return None

    def prefetch(self, wanted: Callable[[int, Tally], Bools]) -> None:
        """Get ready the wanted bins of every key's overview. Rows in memory need nothing."""
        return

    def overview(self, key: int | None) -> Tally:
        return self._completed(self.source(key).overview(), key)

    def by_score(self, key: int) -> Tally:
        """A tally in which every cut can be placed."""
        return self._completed(self.source(key).finest(), key)

    def counts_at(self, key: int, threshold: float) -> Counts:
        return counts_at(self.source(key), self.overview(key), threshold)

    def _completed(self, tally: Tally, key: int | None) -> Tally:
        return replace(tally, fixed=self.fixed(key)).facing(descending=self.descending)


@dataclass
class SegmentSources(KeyedSources):
    """Sources that were made one by one."""

    whole: Source
    parts: Sequence[Source]
    descending: bool

    def __len__(self) -> int:
        return len(self.parts)

    def source(self, key: int | None) -> Source:
        return self.whole if key is None else self.parts[key]
