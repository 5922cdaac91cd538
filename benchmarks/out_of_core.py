"""The command line on Parquet that is never held in memory: python -m benchmarks.out_of_core"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.timing import print_table, scored_rows, seconds

PART_ROWS = 10_000_000
SCAN = "import polars as pl, sys; pl.scan_parquet(sys.argv[1]).sum().collect(engine='streaming')"
# Peak memory is read inside the child, whose own figure starts afresh; the parent's view of it
# would include the parent's size at the fork.
TUNE = """
import sys
from cutline.cli.app import main
try:
    main(["tune", sys.argv[1], "--label", "label", "--score", "score", "--no-validate", "--json"])
finally:
    print(next(line for line in open("/proc/self/status") if "VmHWM" in line), file=sys.stderr)
"""


def python(code, folder):
    return subprocess.run(
        [sys.executable, "-c", code, folder], capture_output=True, check=True, text=True
    )


def write_parts(folder, parts):
    for part in parts:
        truth, scores = scored_rows(PART_ROWS, 0.02, seed=part)
        pl.DataFrame({"label": truth, "score": scores}).write_parquet(
            Path(folder) / f"{part}.parquet"
        )


def row(folder):
    done = python(TUNE, folder)
    ours, scan = (seconds(lambda code=code: python(code, folder), 3) for code in (TUNE, SCAN))
    memory = int(done.stderr.split()[-2]) / 1e6
    return (
        f"{json.loads(done.stdout)['rows']:,}",
        f"{ours:.1f} s",
        f"{ours / scan:.1f}x",
        f"{memory:.2f} GB",
    )


def rows(folder):
    for parts in (range(2), range(2, 20)):
        write_parts(folder, parts)
        yield row(folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print_table(["Rows", "Time", "Against Polars' scan and sum", "Peak memory"], rows(folder))
