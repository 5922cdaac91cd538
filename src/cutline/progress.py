"""One line of progress on a terminal, for work that has taken over a second. Elsewhere, nothing."""

import sys
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")

DELAY = 1.0
_SHOWN: ContextVar["Progress | None"] = ContextVar("progress", default=None)


@contextmanager
def showing() -> Iterator[None]:
    """Within this block, progress is shown if standard error is a terminal."""
    if _SHOWN.get() is not None or sys.stderr is None or not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    columns = "{task.description}", TimeElapsedColumn()
    console = Console(stderr=True, soft_wrap=True)
    shown = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    shown.add_task("Working", is_counting=False)
    timer = threading.Timer(DELAY, shown.start)
    token = _SHOWN.set(shown)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        stop()
        _SHOWN.reset(token)


def stop() -> None:
    """Clear the line for good, before results are written to the terminal."""
    if shown := _SHOWN.get():
        shown.disable = True
        shown.live.stop()


def track(steps: Iterable[T], description: str) -> Iterator[T]:
    """Yield the steps, and count them. Of nested loops only the outermost is counted."""
    shown = _SHOWN.get()
    if shown is None or (task := shown.tasks[0]).fields["is_counting"]:
        yield from steps
        return
    total = f" of {len(steps):,}" if isinstance(steps, Collection) else ""
    try:
        for number, step in enumerate(steps, start=1):
            shown.update(task.id, description=f"{description}: {number:,}{total}", is_counting=True)
            yield step
    finally:
        shown.update(task.id, description="Working", is_counting=False)
