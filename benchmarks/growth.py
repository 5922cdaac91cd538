"""What ten times the rows, labels, classes or groups cost: python -m benchmarks.growth"""

import numpy as np

import cutline
from benchmarks.slow_paths import class_scores, tag_scores
from benchmarks.timing import peak_bytes, print_table, scored_rows, seconds

ROWS = 100_000
PRICE = cutline.cost(fp=5, fn="amount")


def by_rows(rows):
    y, s = scored_rows(rows, 0.05)
    other = scored_rows(rows, 0.05, apart=1)[1]
    rule = cutline.tune(y, s)
    table = {"y": y, "s": s, "amount": 100 * other}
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
        "`evaluate`": lambda: str(cutline.evaluate(*scores)),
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


def rows():
    for noun, works, size in (
        ("rows", by_rows, ROWS),
        ("labels", by_labels, 20),
        ("classes", by_classes, 20),
        ("groups", by_groups, 30),
    ):
        small, large = works(size), works(10 * size)
        for name in small:
            times = seconds(small[name], 3), seconds(large[name], 2)
            memory = peak_bytes(small[name]), peak_bytes(large[name])
            yield (
                f"{size:,} {noun}",
                name,
                *(f"{more / less:.1f}x" for less, more in (times, memory)),
            )


if __name__ == "__main__":
    print_table(["Ten times", "Of", "Time", "Memory"], rows())
