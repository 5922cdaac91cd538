"""One line of progress on a terminal, for work that has taken over a second. Elsewhere, nothing."""

import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

DELAY = 1.0
REFRESH = 0.2


class _Line:
    """A thread redraws it, so that it moves even during one long step."""

    def __init__(self) -> None:
        self.step: str | None = None
        self.is_done = threading.Event()
        self.lock = threading.RLock()
        self.is_drawn = False

    def keep_drawing(self) -> None:
        start = time.monotonic()
        self.is_done.wait(DELAY)
        while not self.is_done.wait(REFRESH):
            with self.lock:
                text = f"{self.step or 'Working'} ({time.monotonic() - start:.0f} s)"
                print(f"\r{text}\x1b[K", end="", file=sys.stderr, flush=True)
                self.is_drawn = True

    def erase(self) -> None:
        if self.is_drawn:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            self.is_drawn = False


_LINE: ContextVar[_Line | None] = ContextVar("progress", default=None)


@contextmanager
def showing() -> Iterator[None]:
    """Within this block, progress is shown if standard error is a terminal."""
    if _LINE.get() is not None or sys.stderr is None or not sys.stderr.isatty():
        yield
        return
    line = _Line()
    drawer = threading.Thread(target=line.keep_drawing, daemon=True)
    token = _LINE.set(line)
    drawer.start()
    try:
        yield
    finally:
        _LINE.reset(token)
        line.is_done.set()
        drawer.join()
        line.erase()


@contextmanager
def paused() -> Iterator[None]:
    """For writing to the terminal."""
    if (line := _LINE.get()) is None:
        yield
        return
    with line.lock:
        line.erase()
        yield


def track(steps: Sequence[T], description: str) -> Iterator[T]:
    """Yield the steps, and count them. Of nested loops only the outermost is counted."""
    line = _LINE.get()
    if line is None or line.step is not None:
        yield from steps
        return
    try:
        for number, step in enumerate(steps, start=1):
            line.step = f"{description}: {number:,} of {len(steps):,}"
            yield step
    finally:
        line.step = None
