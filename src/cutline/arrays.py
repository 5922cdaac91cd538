"""Array types, and work on long arrays in cache-sized blocks."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Bools: TypeAlias = NDArray[np.bool_]
Indices: TypeAlias = NDArray[np.intp]

Selector: TypeAlias = Indices | Bools | slice
ALL_ROWS = slice(None)

T = TypeVar("T")
Block = TypeVar("Block")

BLOCK_ROWS = 1 << 18
# These passes are bound by memory bandwidth, which a few threads use up.
MAX_THREADS = 4


def order_by_code(codes: Indices, count: int) -> Indices:
    """The stable order of codes that run from 0 to ``count - 1``."""
    # NumPy sorts integers of up to 16 bits by radix, which is several times faster.
    return np.argsort(codes.astype(np.min_scalar_type(count)), kind="stable")


def map_blocks(
    work: Callable[[slice], T], rows: int, width: int = 1, *, is_light: bool = False
) -> Iterator[T]:
    """``work`` of each block in order, so that no result depends on the thread count."""
    step = BLOCK_ROWS if width <= 1 else max(BLOCK_ROWS // width, 256)
    blocks = [slice(start, start + step) for start in range(0, rows, step)]
    # Light work, such as a check of each value, needs more blocks to repay starting the threads.
    enough = 8 if is_light else 4
    threads = _thread_count() if len(blocks) >= enough else 1
    return map(work, blocks) if threads == 1 else _in_threads(work, blocks, threads)


def _in_threads(work: Callable[[slice], T], blocks: list[slice], threads: int) -> Iterator[T]:
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(work, blocks)


def map_ahead(work: Callable[[Block], T], blocks: Iterable[Block]) -> Iterator[T]:
    """As `map_blocks`, for a stream: only a few of its blocks are held at once."""
    threads = _thread_count()
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[T]] = deque()
        for block in blocks:
            pending.append(pool.submit(work, block))
            if len(pending) > threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _thread_count() -> int:
    return min(_usable_cores(), MAX_THREADS)


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
