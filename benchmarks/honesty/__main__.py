"""Run the grid, and print its table: coverage, bias and width, and how often things are claimed."""

import argparse
import json
import os
import re
from collections import defaultdict
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.honesty.grid import CELLS
from benchmarks.honesty.running import Intervals, Rate, run_cell

LEAST_COVERAGE = 0.9


def run_grid(names, runs, seed):
    """Each cell's results. A process has one core to itself, so its libraries need no threads."""
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with get_context("spawn").Pool() as pool:
        found = pool.imap(partial(run_cell, runs=runs, seed=seed), names)
        yield from zip(names, found, strict=True)


def read_results(path):
    saved = json.loads(path.read_text())
    return {
        name: {key: (Rate if len(row) <= 3 else Intervals)(*row) for key, row in rows.items()}
        for name, rows in saved.items()
    }


def by_setting(results, kind):
    """For each function and setting: every (cell, quantity, result) of this kind."""
    rows = defaultdict(list)
    for name, quantities in results.items():
        cell = CELLS[name]
        for quantity, found in quantities.items():
            if isinstance(found, kind):
                rows[f"`{cell.function}`, {cell.setting}"].append((cell, quantity, found))
    return rows


def width_ratio(entries, earlier):
    """Mean width over the earlier one, among the intervals that then covered enough."""
    pairs = [(found, earlier.get(cell.name, {}).get(key)) for cell, key, found in entries]
    held = [now.width / then.width for now, then in pairs if then and then.alone >= LEAST_COVERAGE]
    return f"{np.mean(held):.2f}" if held else ""


def print_intervals(results, earlier):
    print("| Setting | Covers | Worst | Where | Unreliable | Bias | Width | Over earlier |")
    print("|---|---|---|---|---|---|---|---|")
    for setting, entries in by_setting(results, Intervals).items():
        cell, quantity, worst = min(entries, key=lambda entry: entry[2].covers)
        mean = Intervals(*np.mean([found for *_, found in entries], axis=0))
        bias = np.mean([abs(found.bias) for *_, found in entries])
        # A likelihood ratio can be infinite, and then so are these means.
        sizes = f"{bias:.3f} | {mean.width:.2f}" if np.isfinite(bias + mean.width) else " | "
        print(
            f"| {setting} | {mean.covers:.1%} | {worst.covers:.1%} | {quantity}; {cell.population} "
            f"| {mean.unreliable:.0%} | {sizes} | {width_ratio(entries, earlier)} |"
        )


def print_rates(results):
    print("| Setting | Claim | Highest share of runs | Allowed |")
    print("|---|---|---|---|")
    for setting, entries in by_setting(results, Rate).items():
        cell, quantity, worst = max(entries, key=lambda entry: entry[2].rate)
        print(f"| {setting} | {quantity} | {worst.rate:.1%} | {cell.limit:.0%} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="A pattern for the names of the cells to run.")
    parser.add_argument("--keep", type=Path, help="Every cell's figures. Cells it has are not run.")
    parser.add_argument("--earlier", type=Path, help="Another version's --keep, for the widths.")
    given = parser.parse_args()

    results = read_results(given.keep) if given.keep and given.keep.exists() else {}
    names = [name for name in CELLS if re.search(given.only, name)]
    to_run = [name for name in names if name not in results]
    for name, found in run_grid(to_run, given.runs, given.seed):
        results[name] = found
        if given.keep:
            given.keep.write_text(json.dumps(results))

    wanted = {name: results[name] for name in names}
    print_intervals(wanted, read_results(given.earlier) if given.earlier else {})
    print()
    print_rates(wanted)


if __name__ == "__main__":
    main()
