"""Running a cell many times, and what its runs come to."""

import warnings
import zlib
from collections import defaultdict
from typing import NamedTuple

import numpy as np

import cutline
from benchmarks.honesty.grid import CELLS
from cutline.errors import NoSplitError


class Intervals(NamedTuple):
    """``covers`` counts a run that raised interval_unreliable as covered; ``alone`` does not."""

    runs: int
    covers: float
    alone: float
    unreliable: float
    bias: float
    width: float


class Rate(NamedTuple):
    """``refused`` is how many of the runs gave no rule."""

    runs: int
    rate: float
    refused: int = 0


def run_cell(name, runs, seed=0):
    """For each of a cell's quantities, its `Intervals` or its `Rate`."""
    cell = CELLS[name]
    records = defaultdict(list)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cutline.CutlineWarning)
        for run in range(runs):
            rng = np.random.default_rng([seed, zlib.crc32(name.encode()), run])
            try:
                found = cell.run(rng)
            except (cutline.InfeasibleError, NoSplitError):
                continue  # With no rule, nothing was claimed.
            for quantity, record in (found if cell.limit else interval_records(*found)).items():
                records[quantity].append(record)
    if cell.limit:
        return {quantity: rate_of(each) for quantity, each in records.items()}
    return {q: Intervals(len(each), *np.nanmean(each, axis=0)) for q, each in records.items()}


def rate_of(claims):
    refused = sum(claim is None for claim in claims)
    return Rate(len(claims), np.mean([claim or 0 for claim in claims]), refused)


def interval_records(result, found):
    unreliable = any(finding.code == "interval_unreliable" for finding in result.findings)
    records = {}
    for quantity, (estimate, true) in found.items():
        covers = estimate.low - 1e-9 <= true <= estimate.high + 1e-9
        width = estimate.high - estimate.low
        records[quantity] = covers or unreliable, covers, unreliable, estimate.value - true, width
    return records
