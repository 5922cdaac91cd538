"""This checkout's time over a release's, in one run: python -m benchmarks.against_release

Each is timed in processes of its own, in turns, so that both meet the same machine.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import cutline
from benchmarks.timing import print_table, scored_rows, seconds

ROOT = Path(__file__).parents[1]
RELEASE = "a1b618f"
TURNS = 5


def timings():
    large = scored_rows(10_000_000, 0.02)
    small = scored_rows(1000, 0.1)
    million = [column[:1_000_000] for column in large]
    segments = np.arange(1_000_000) % 100
    tags = [column.reshape(-1, 100) for column in million]
    rule = cutline.tune(*small)
    return {
        "`tune`, 10 million rows": seconds(lambda: cutline.tune(*large), 9),
        "`tune`, 1,000 rows": seconds(lambda: cutline.tune(*small), 500),
        "`tune`, 100 groups": seconds(lambda: cutline.tune(*million, by=segments), 3),
        "`tune`, 100 labels": seconds(lambda: cutline.tune(*tags, "f1_macro"), 3),
        "`predict`, 10 million rows": seconds(lambda: rule.predict(large[1]), 9),
        "`validate`, 1,000 rows": seconds(lambda: cutline.validate(*small), 3),
        "`evaluate`, 1 million rows": seconds(lambda: cutline.evaluate(*million, rule), 3),
    }


def timings_of(source):
    command = [sys.executable, "-m", "benchmarks.against_release", "--once"]
    environment = os.environ | {"PYTHONPATH": str(source)}
    return json.loads(subprocess.check_output(command, cwd=ROOT, env=environment))


@contextmanager
def release_source():
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        yield Path(folder, "src")


def main():
    with release_source() as release:
        turns = [(timings_of(release), timings_of(ROOT / "src")) for _ in range(TURNS)]
    rows = []
    for work in turns[0][0]:
        then = min(release[work] for release, _ in turns)
        now = min(checkout[work] for _, checkout in turns)
        rows.append((work, f"{now / then:.2f}"))
    print_table(["Work", f"Time over that of {RELEASE}"], rows)


if __name__ == "__main__":
    if "--once" in sys.argv:
        assert Path(cutline.__file__).is_relative_to(os.environ["PYTHONPATH"])
        print(json.dumps(timings()))
    else:
        main()
