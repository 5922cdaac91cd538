"""Progress bars. The library is silent unless the command line, on a terminal, asks for them."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

_WANTED: ContextVar[bool] = ContextVar("progress", default=False)


@contextmanager
def showing(wanted: bool = True) -> Iterator[None]:
    """Within this block, `track` draws bars if standard error is a terminal."""
    token = _WANTED.set(wanted and sys.stderr.isatty())
    try:
        yield
    finally:
        _WANTED.reset(token)


def track(steps: Sequence[T], description: str) -> Iterator[T]:
    """Yield the steps. Of nested loops only the outermost has a bar."""
    if not _WANTED.get():
        yield from steps
        return
    from rich import console, progress

    terminal = console.Console(stderr=True)
    for step in progress.track(steps, description, console=terminal, transient=True):
        with showing(False):
            yield step
