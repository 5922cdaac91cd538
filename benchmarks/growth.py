"""What ten times the size costs, in each dimension: python -m benchmarks.growth [DIMENSION...]"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import cutline
from benchmarks.alarms import as_events, simulated
from benchmarks.slow_paths import class_scores, command, tag_scores
from benchmarks.timing import peak_bytes, print_table, scored_rows, seconds

ROWS = 100_000
PRICE = cutline.cost(fp=5, fn="amount")
RISK, LOSS = "risk<=10%", "accuracy_loss<=0.02"


def cascade(rows, n_stages):
    rng = np.random.default_rng(0)
    ease = rng.normal(size=rows)
    sizes = {f"m{place}": size for place, size in enumerate(np.linspace(0, 1.5, n_stages))}
    confidence = {name: rng.normal(ease + size, 0.7) for name, size in sizes.items()}
    correct = {name: rng.logistic(merit, 0.5) > 0 for name, merit in confidence.items()}
    return cutline.Stages(correct, confidence, {name: 10**size for name, size in sizes.items()})


def by_rows(rows):
    y, s = scored_rows(rows, 0.05)
    other = scored_rows(rows, 0.05, apart=1)[1]
    rule = cutline.tune(y, s)
    table = {"y": y, "s": s, "amount": 100 * other}
    is_labelled = (s > 0.3) | (np.arange(rows) % 20 == 0)
    some = cutline.PartialLabels(np.where(is_labelled, y, np.nan), s)
    judged = cutline.PartialLabels(np.where(is_labelled, y, np.nan), s, proxy=other)
    answers = class_scores(rows, 10)
    events = as_events(simulated(np.random.default_rng(0), 10, rows // 10))
    stages = cascade(rows, 3)
    return {
        "`tune`": lambda: cutline.tune(y, s),
        "`tune`, exact": lambda: cutline.tune(y, s, method="exact"),
        "`tune`, any of two scores": lambda: cutline.tune(y, {"a": s, "b": other}, combine="any"),
        "`tune`, costs by row": lambda: cutline.tune("y", "s", PRICE, per_row=True, data=table),
        "`tune`, ordered classes": lambda: cutline.tune(y + (other > 0.1), s, "quadratic_kappa"),
        "`triage`": lambda: cutline.triage(y, s, flag="precision>=0.8", clear="npv>=0.99"),
        "`validate`": lambda: cutline.validate(y, s),
        "`evaluate`": lambda: str(cutline.evaluate(y, s, 0.3)),
        "`compare`": lambda: cutline.compare(y, {"a": s, "b": other}),
        "`curve`": lambda: cutline.curve(y, s),
        "`calibrate`": lambda: cutline.calibrate(y, s),
        "`decide`": lambda: cutline.decide("s", PRICE, data=table),
        "`sample`": lambda: cutline.sample(s, 300),
        "`budget`": lambda: cutline.budget(s, "flag_rate<=1%"),
        "`carry_over`": lambda: cutline.carry_over(rule, s, other),
        "`monitor`": lambda: str(cutline.monitor(rule, s)),
        "`predict`": lambda: rule.predict(s),
        "`scorer`": lambda: cutline.scorer("f1").of_scores(y, s),
        "`Accumulator`": lambda: cutline.Accumulator().update(y, s),
        "`validate`, partial labels": lambda: cutline.validate(some),
        "`validate`, with a proxy": lambda: cutline.validate(judged),
        "`validate`, a way out": lambda: cutline.validate(*answers, "coverage", subject_to=RISK),
        "`validate`, events": lambda: cutline.validate(events),
        "`validate`, three stages": lambda: cutline.validate(stages, subject_to=LOSS),
    }


def by_labels(labels):
    tags = tag_scores(5000, labels)
    averages = "f1_macro", "f1_micro", "f1_samples", "f1_macro+f1_micro"
    return {
        f"`tune`, `{name}`": lambda name=name: cutline.tune(*tags, name) for name in averages
    } | {
        "`validate`": lambda: cutline.validate(*tags, "f1_macro"),
        "`evaluate`": lambda: str(cutline.evaluate(*tags, 0.3)),
        "`decide`": lambda: cutline.decide(tags[1], "f1_samples"),
    }


def by_classes(classes):
    scores = class_scores(5000, classes)
    return {
        "`tune`": lambda: cutline.tune(*scores, "f1_macro"),
        "`validate`": lambda: cutline.validate(*scores, "f1_macro"),
        "`evaluate`": lambda: str(cutline.evaluate(*scores)),
        "`validate`, a way out": lambda: cutline.validate(*scores, "coverage", subject_to=RISK),
    }


def by_groups(groups):
    y, s = scored_rows(200 * groups, 0.2)
    by = np.arange(len(y)) % groups
    rule = cutline.tune(y, s, by=by)
    return {
        "`tune`": lambda: cutline.tune(y, s, by=by),
        "`tune`, joint": lambda: cutline.tune(
            y, s, "recall", subject_to="fpr<=5%", by=by, joint=True
        ),
        "`validate`": lambda: cutline.validate(y, s, by=by),
        "`evaluate`": lambda: str(cutline.evaluate(y, s, 0.3, by=by)),
        "`budget`": lambda: cutline.budget(s, "flag_rate<=5%", by=by),
        "`carry_over`": lambda: cutline.carry_over(rule, s, s**2, by=by),
        "`monitor`": lambda: str(cutline.monitor(rule, s, by=by)),
    }


def by_periods(periods):
    y, s = scored_rows(40 * periods, 0.2)
    rule = cutline.tune(*scored_rows(5000, 0.2, seed=1))
    day = np.arange(len(y)) // 40
    return {
        "`monitor`": lambda: str(cutline.monitor(rule, s, time=day)),
        "`monitor`, with labels": lambda: str(cutline.monitor(rule, s, y_true=y, time=day)),
    }


def by_series(series):
    events = as_events(simulated(np.random.default_rng(0), series, 1000))
    return {
        "`validate`": lambda: cutline.validate(events),
        "`evaluate`": lambda: str(cutline.evaluate(events, rule=2.0)),
    }


def by_systems(systems):
    y = scored_rows(5000, 0.1)[0]
    rng = np.random.default_rng(1)
    scores = {f"m{place}": rng.normal(2 * y) for place in range(systems)}
    return {
        "`compare`": lambda: str(cutline.compare(y, scores)),
        "`tune`, any of them": lambda: cutline.tune(y, scores, combine="any"),
    }


def by_images(images):
    y, s = scored_rows(100 * images, 0.2)
    position = np.arange(len(y))
    found = cutline.Detections(y, s, unit=position // 100, category=position % 10)
    masks = cutline.Masks(
        *(pixels.reshape(-1, 32, 32) for pixels in scored_rows(1024 * images, 0.1))
    )
    return {
        "`validate`, detections": lambda: cutline.validate(found, measure="f1_macro"),
        "`validate`, masks": lambda: cutline.validate(masks),
    }


def by_lines(lines):
    y, s = scored_rows(lines, 0.05)
    folder = Path(FOLDER.name)
    table, rule = folder / f"{lines}.csv", folder / "rule.json"
    other = scored_rows(lines, 0.05, apart=1)[1]
    pl.DataFrame({"label": y, "score": s, "other": other}).write_csv(table)
    cutline.tune("label", "score", data=pl.read_csv(table)).save(rule)
    columns, output = ("--label", "label", "--score", "score"), ("-o", folder / "out.csv")
    commands = {
        "tune": (table, *columns, "--report", folder / "report.html"),
        "triage": (table, *columns, "--flag", "precision>=0.8", "--clear", "npv>=0.99"),
        "evaluate": (table, *columns, "--threshold", 0.3),
        "compare": (table, *columns, "--score", "other"),
        "train": (table, "--label", "label"),
        "budget": (table, "--subject-to", "flag_rate<=1%", "--score", "score"),
        "sample": (table, "--score", "score", "-n", 300, "--plan", folder / "plan.json", *output),
        "apply": (rule, table, *output),
        "monitor": (rule, table),
        "carry-over": (rule, table, "--old", "score", "--new", "other"),
    }

    def afresh(name):
        for made in ("plan.json", "out.csv"):
            (folder / made).unlink(missing_ok=True)
        command(name, *commands[name])

    return {f"`cutline {name}`": partial(afresh, name) for name in commands}


FOLDER = tempfile.TemporaryDirectory()
DIMENSIONS = {
    "rows": (by_rows, ROWS),
    "labels": (by_labels, 20),
    "classes": (by_classes, 20),
    "groups": (by_groups, 30),
    "periods": (by_periods, 250),
    "series": (by_series, 20),
    "systems": (by_systems, 2),
    "images": (by_images, 200),
    "lines": (by_lines, ROWS),
}


def rows(noun):
    works, size = DIMENSIONS[noun]
    small, large = works(size), works(10 * size)
    for name in small:
        less, more = seconds(small[name], 3), seconds(large[name], 2)
        # A command's memory is another process's, which tracemalloc does not see.
        memory = (
            "" if noun == "lines" else f"{peak_bytes(large[name]) / peak_bytes(small[name]):.1f}x"
        )
        yield f"{size:,} {noun}", name, f"{less:.3f}", f"{more / less:.1f}x", memory


if __name__ == "__main__":
    measured = (row for noun in sys.argv[1:] or DIMENSIONS for row in rows(noun))
    print_table(["Size", "Of", "Seconds", "Time at ten times", "Memory"], measured)
