"""What the benchmarks share: timing, memory, inputs and tables."""

import os
import time
import tracemalloc
import warnings
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import cutline

warnings.simplefilter("ignore", cutline.CutlineWarning)


def find_data_folder():
    """The public data sets, or None without them."""
    folder = Path(os.environ.get("CUTLINE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    return folder if folder.is_dir() else None


def data_folder():
    """The public data sets; the benchmark is skipped, visibly, without them."""
    if not (folder := find_data_folder()):
        print("Skipped: the public data sets are absent. Set CUTLINE_DATA to their folder.")
        raise SystemExit
    return folder


def seconds(work, repeats=5):
    """The best of several runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_bytes(work):
    """The most memory that Python and NumPy hold beyond what they held before."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def scored_rows(rows, share, seed=0, apart=2):
    """int64 labels and calibrated float64 scores, from Gaussian classes some deviations apart."""
    rng = np.random.default_rng(seed)
    truth = (rng.random(rows) < share).astype(np.int64)
    log_odds = apart * (rng.normal(size=rows) + apart * (truth - 0.5)) + np.log(share / (1 - share))
    return truth, 1 / (1 + np.exp(-log_odds))


def print_table(header, rows):
    """A Markdown table, printed row by row as it is measured."""
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def in_parallel(work, cases):
    # A forked process hangs in Polars, if its parent has used that.
    with get_context("spawn").Pool() as workers:
        yield from workers.imap(work, cases)
