"""Batches, single rows, and the commands from start to exit: python -m benchmarks.serving"""

import subprocess
import sys
import timeit
import tracemalloc
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from scipy.special import expit

import cutline
from benchmarks.timing import print_table, seconds

SCALES = {
    "logits": lambda z: z,
    "probabilities": expit,
    "piled near 0": lambda z: expit(z - 14),
    "piled near 1": lambda z: expit(z + 14),
}
POLARS_SCRIPT = """import sys, polars as pl
pl.read_csv(sys.argv[1]).with_columns(decision=pl.col("score") >= 0.5).write_csv(sys.argv[2])"""


def logits(shape, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.random(shape) < 0.1
    return y, rng.normal(3.0 * y - 2)


def loss_of(scale, rows, seed):
    y, z = logits(rows, seed)
    seen = cutline.Accumulator()
    seen.update(y, scale(z))
    return (
        cutline.tune(y, scale(z), method="exact").value - cutline.tune(seen, method="exact").value
    )


def accumulating():
    import torch
    from torchmetrics.classification import BinaryPrecisionRecallCurve

    sizes = 10_000, 100_000, 1_000_000
    lines = (
        [name, *(f"{max(loss_of(own, rows, seed) for seed in range(5)):.5f}" for rows in sizes)]
        for name, own in SCALES.items()
    )
    print_table(["Best F1 lost, worst of five", *(f"{rows:,} rows" for rows in sizes)], lines)

    y, z = logits(1_000_000)
    truth, scores = torch.from_numpy(y).long(), torch.from_numpy(expit(z)).float()
    seen, curve = cutline.Accumulator(), BinaryPrecisionRecallCurve(thresholds=100)
    ours = seconds(lambda: seen.update(truth, scores), 9)
    theirs = seconds(lambda: curve.update(scores, truth), 5)
    tracemalloc.start()
    many = cutline.Accumulator(labels=20)
    for seed in range(20):
        many.update(*logits((10_000, 20), seed))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    rule = cutline.tune(y, z)
    one = min(timeit.repeat(lambda: rule.predict(0.3), number=10_000)) * 100
    lines = [
        ("`update`, a million scores", f"{ours * 1e3:.1f} ms, {theirs / ours:.0f}x torchmetrics"),
        ("Peak memory, 20 labels", f"{peak / 1e6:.0f} MB"),
        ("`predict`, one number", f"{one:.2f} microseconds"),
    ]
    print_table(["Work", "Measured"], lines)


def command(*arguments):
    line = [sys.executable, *map(str, arguments)]
    return seconds(lambda: subprocess.run(line, check=True, capture_output=True), 5)


def commands():
    program = Path(sys.executable).with_name("cutline")
    tuning = command(program, "tune", Path(__file__).parents[1] / "examples/scores.csv")
    importing = command("-c", "import numpy, polars")
    with TemporaryDirectory() as folder:
        rule, table, out = (Path(folder, name) for name in ("rule.json", "in.csv", "out.csv"))
        cutline.Rule(0.5).save(rule)
        y, z = logits(1_000_000)
        columns = {"id": np.arange(len(y)), "site": np.where(y, "a", "b"), "score": expit(z)}
        pl.DataFrame(columns | {"amount": (100 * z).round(2)}).write_csv(table)
        applying = command(program, "apply", rule, table, "--score", "score", "-o", out)
        script = command("-c", POLARS_SCRIPT, table, out)
    lines = [
        ("`tune`, the README's file", "importing NumPy and Polars", tuning, importing),
        ("`apply`, a million rows of CSV", "a script in Polars", applying, script),
    ]
    shown = (
        (work, f"{own:.2f} s", peer, f"{own / other:.1f}x") for work, peer, own, other in lines
    )
    print_table(["Command", "Time", "Against", "Ratio"], shown)


if __name__ == "__main__":
    parts = {own.__name__: own for own in (accumulating, commands)}
    for name in sys.argv[1:] or parts:
        parts[name]()
