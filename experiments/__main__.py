"""Rerun the study: python -m experiments [--quick] [--data FOLDER] [--output FOLDER]"""

import argparse
import os
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import polars as pl
from rich.console import Console
from rich.progress import track

import cutline
from experiments import discrete, output, real, synthetic

SHARES = (0.5, 0.1)


def gather(work, jobs, description, workers):
    """Run the jobs in parallel, with a progress bar, and stack their records."""
    quiet = {"initializer": warnings.simplefilter, "initargs": ("ignore", cutline.CutlineWarning)}
    with ProcessPoolExecutor(workers, get_context("spawn"), **quiet) as pool:
        results = pool.map(work, *zip(*jobs, strict=True))
        shown = track(results, description, total=len(jobs), console=Console(stderr=True))
        return pl.DataFrame([record for records in shown for record in records])


def converged(records):
    return (
        f"{records.filter(method='SVMperf')['converged'].mean():.0%} of SVMperf's fits converged."
    )


def synthetic_study(options):
    sizes, repeats = ((100, 1000), 2) if options.quick else ((100, 1000, 10_000, 100_000), 30)
    # SVMperf is far slower than the rest, so it has fewer repeats.
    with_svm = {100: 1} if options.quick else {100: 10, 1000: 10, 10_000: 5, 100_000: 2}
    jobs = [(p, n, r, r < with_svm.get(n, 0)) for p, n, r in product(SHARES, sizes, range(repeats))]
    records = gather(synthetic.one_run, jobs, "Synthetic data", options.jobs)
    for number, p in enumerate(SHARES, start=1):
        output.regret_figure(records, p, options.output / f"figure{number}.png")
    ends = records.filter(pl.col("rows").is_in([sizes[0], sizes[-1]]))
    yield output.markdown(ends, ["p", "measure", "rows"], "regret", 5)
    yield converged(records)


def real_study(options):
    names, seeds = (
        (("car", "satimage"), range(1)) if options.quick else ((*real.SETS, "satimage"), range(10))
    )
    paths = {name: options.data and real.find(options.data, name) for name in names}
    if missing := [name for name, path in paths.items() if not path]:
        yield f"Skipped {', '.join(missing)}: not found. Name their folder with --data."
    satimage = paths.pop("satimage")
    if jobs := list(product(filter(None, paths.values()), seeds)):
        records = gather(real.one_split, jobs, "Real data", options.jobs)
        output.real_figure(records, options.output / "figure3.png")
        yield output.markdown(records, ["set", "measure"], "value", 3)
        yield "CPU seconds to train:\n\n" + output.markdown(records, ["set"], "seconds", 2)
        yield converged(records)
    if satimage:
        means = gather(
            real.prior_split, [(satimage, s) for s in seeds], "The prior", options.jobs
        ).mean()
        yield "G-mean on satimage: {:.3f} at 0.5, {:.3f} at the prior.".format(*means.row(0))


def discrete_study(_):
    with warnings.catch_warnings(action="ignore", category=cutline.CutlineWarning):
        points, flagged, best, by_threshold = discrete.widest_gap()
    listed = "; ".join(f"mass {float(m)}, P(positive) {float(eta)}" for m, eta in points)
    yield f"{listed}. Flagging {flagged} gives G-mean {best:.3f}."
    yield f"The best threshold gives {by_threshold:.3f}."


STUDIES = {"discrete": discrete_study, "synthetic": synthetic_study, "real": real_study}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a few small runs, as a check")
    parser.add_argument("--only", choices=STUDIES, help="run one part")
    parser.add_argument("--data", type=Path, help="the folder of car.csv and the other sets")
    parser.add_argument("--output", type=Path, default=Path("out"), help="for figures and tables")
    parser.add_argument("--jobs", type=int, help="processes; by default one for each core")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    # One thread a process keeps the run times comparable.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    for name in [options.only] if options.only else STUDIES:
        text = "\n\n".join(STUDIES[name](options)) + "\n"
        (options.output / f"{name}.md").write_text(text)
        print(text)


if __name__ == "__main__":
    main()
