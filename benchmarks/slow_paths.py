"""Work beyond one threshold: python -m benchmarks.slow_paths [WORK...]

Each runs in a process of its own. Its time is given in sorts of ten million scores, as timed there.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import cutline
from benchmarks.timing import print_table, scored_rows, seconds

ROOT = Path(__file__).parents[1]


def class_scores(rows, classes):
    """Probabilities from a model that favours the common classes too much."""
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(3, classes + 3)
    truth = rng.choice(classes, rows, p=shares / shares.sum())
    scores = rng.normal(size=(rows, classes))
    scores[np.arange(rows), truth] += 2.5
    scores += np.log(shares)
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=1, keepdims=True)
    return truth, scores


def tag_scores(rows, labels):
    return [column.reshape(rows, labels) for column in scored_rows(rows * labels, 0.03, apart=3)]


def command(*arguments):
    """In a process of its own, so that start-up counts. Its result is the tuned value, if any."""
    line = [sys.executable, "-m", "cutline", *map(str, arguments)]
    printed = subprocess.run(line, capture_output=True, check=True).stdout
    return json.loads(printed)["value"] if "--json" in arguments else None


def wide_table(rows):
    truth, scores = scored_rows(rows, 0.1)
    others = np.random.default_rng(1).random((8, rows)).round(4)
    columns = {
        "id": np.arange(rows),
        "label": truth,
        "score": scores,
        "site": np.where(truth, "a", "bb"),
    }
    return pl.DataFrame(columns | {f"x{place}": own for place, own in enumerate(others)})


def classes(_, rows=10_000, count=100):
    scores = class_scores(rows, count)
    return lambda: cutline.tune(*scores, "f1_macro").value


def samples(_):
    tags = tag_scores(50_000, 100)
    return lambda: cutline.tune(*tags, "f1_samples").value


def groups(_):
    rows = scored_rows(200_000, 0.1)
    return lambda: cutline.evaluate(*rows, 0.3, by=np.arange(200_000) % 1000).by[7]["f1"].value


def smooth(_):
    rows = scored_rows(1000, 0.1)
    return lambda: cutline.validate(*rows).estimate.value


def categories(folder):
    rng = np.random.default_rng(0)
    codes = rng.integers(100, size=(10, 100_000))
    truth = rng.logistic(rng.normal(0, 0.5, 100)[codes].sum(axis=0)) > 2
    columns = {f"c{place}": np.char.add("v", own.astype(str)) for place, own in enumerate(codes)}
    pl.DataFrame(columns | {"label": truth}).write_csv(folder / "f.csv")
    return partial(command, "train", folder / "f.csv", "--label", "label", "--json")


def columns(folder):
    values = np.random.default_rng(0).normal(size=(1000, 300)).round(3)
    table = {f"x{place}": own for place, own in enumerate(values)}
    pl.DataFrame(table | {"label": values[:5].sum(axis=0) > 1}).write_csv(folder / "f.csv")
    return partial(command, "train", folder / "f.csv", "--label", "label", "--json")


def apply(folder):
    wide_table(1_000_000).write_csv(folder / "f.csv")
    cutline.Rule(0.3).save(folder / "rule.json")
    files = folder / "rule.json", folder / "f.csv", "-o", folder / "out.csv"
    return partial(command, "apply", *files, "--score", "score")


def workbook(folder):
    import openpyxl

    table = wide_table(10_000)
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in (table.columns, *table.rows()):
        sheet.append(row)
    book.save(folder / "f.xlsx")
    return partial(
        command, "tune", folder / "f.xlsx", "--label", "label", "--score", "score", "--json"
    )


WORKS = {
    "classes": ("Multiclass macro F1, 10,000 rows by 100", classes),
    "samples": ("`f1_samples`, 50,000 by 100", samples),
    "groups": ("`evaluate(by=)`, 1,000 groups", groups),
    "smooth": ("`validate`, 1,000 rows", smooth),
    "categories": ("`train`, 100,000 rows, ten categories of 100 levels", categories),
    "columns": ("`train`, 300 rows by 1,000 columns", columns),
    "apply": ("`apply`, a million rows of CSV, 12 columns", apply),
    "workbook": ("`tune` on a workbook, 10,000 rows by 12", workbook),
    "huge": (
        "Multiclass macro F1, 50,000 rows by 1,000",
        partial(classes, rows=50_000, count=1000),
    ),
}


def once(name):
    with tempfile.TemporaryDirectory() as folder:
        work = WORKS[name][1](Path(folder))
        # Whatever is compiled or imported on first use is then out of the way.
        command("tune", ROOT / "examples/scores.csv", "--label", "label", "--score", "score")
        cutline.validate(*scored_rows(100, 0.5), n_resamples=10)

        start = time.perf_counter()
        value = work()
        took = time.perf_counter() - start
    who = (
        resource.RUSAGE_CHILDREN if getattr(work, "func", None) is command else resource.RUSAGE_SELF
    )
    memory = resource.getrusage(who).ru_maxrss / 2**20
    _, scores = scored_rows(10_000_000, 0.1)
    return took, took / seconds(lambda: np.sort(scores), 3), memory, value


def row(name):
    line = [sys.executable, "-m", "benchmarks.slow_paths", "--once", name]
    took, sorts, memory, value = json.loads(subprocess.check_output(line, cwd=ROOT))
    shown = "" if value is None else f"{value:.4f}"
    return WORKS[name][0], f"{took:.1f} s", f"{sorts:.0f}x", f"{memory:.2f} GB", shown


if __name__ == "__main__":
    if "--once" in sys.argv:
        print(json.dumps(once(sys.argv[-1])))
    else:
        header = ["Work", "Time", "In sorts", "Peak memory", "Value"]
        print_table(header, map(row, sys.argv[1:] or WORKS))
