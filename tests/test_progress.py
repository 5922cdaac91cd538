"""Progress on a terminal."""

import io
import sys
import time

import pytest

from cutline import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("stream", [Terminal, io.StringIO])
def test_progress_is_for_terminals_and_leaves_nothing_behind(stream, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setenv("TERM", "xterm")
    with progress.showing():
        for _ in progress.track([1], "Counting"):
            while stream is Terminal and "Counting: 1 of 1" not in sys.stderr.getvalue():
                time.sleep(0.001)
    assert sys.stderr.getvalue()[-4:] == ("\x1b[2K" if stream is Terminal else "")
