"""Alarms in time: on NAB's detectors, and on simulated series.

python -m benchmarks.alarms [quality promise intervals speed] [runs]
"""

import sys

import numpy as np
import polars as pl
from scipy.signal import lfilter

import cutline
from benchmarks.timing import data_folder, in_parallel, print_table, seconds
from cutline.measures import Goal, find_measure
from cutline.search.alarms import AlarmSearch

DETECTORS = "htm", "forest", "gaussian", "context"
LIMIT = 0.1


def nab(detector):
    table = pl.read_parquet(data_folder() / "events" / "nab.parquet")
    table = table.select(
        "time", "label", score=f"score_{detector}", series=pl.col("series").rank("dense")
    )
    return table.partition_by("series")


def as_events(series):
    """Each is given a number of its own, so that one may be drawn twice."""
    table = pl.concat(part.with_columns(series=number) for number, part in enumerate(series))
    return cutline.Events("label", "score", series="series", time="time", data=table)


def simulated(rng, n_series, n_rows, spread=0.3):
    """Five-minute rows of correlated noise, whose level differs by series, with an event in
    1,000."""
    series = []
    for _ in range(n_series):
        noise = lfilter([0.6], [1, -0.8], rng.normal(size=n_rows)) + rng.normal(0, spread)
        label = np.zeros(n_rows, dtype=np.int8)
        for onset in rng.integers(n_rows, size=rng.poisson(n_rows / 1000)):
            label[onset : onset + 30] = 1
            noise[onset : onset + 30] += rng.uniform(0.5, 4)
        time = np.datetime64("2026-01-01", "ms") + np.arange(n_rows) * np.timedelta64(5, "m")
        series.append(pl.DataFrame({"time": time, "label": label, "score": noise}))
    return series


def quality_cell(case):
    detector, runs = case
    series = nab(detector)
    rng = np.random.default_rng(0)
    values = []
    for _ in range(runs):
        order = rng.permutation(len(series))
        past, new = (as_events([series[k] for k in half]) for half in np.array_split(order, 2))
        by_rows = cutline.curve("label", "score", data=past.data)
        rules = [
            0.5,
            float(by_rows.thresholds[np.nanargmax(by_rows["f1"])]),
            cutline.tune(past, method="exact", hold=1, quiet=1),
            cutline.tune(past),
        ]
        values.append([cutline.evaluate(new, rule=rule)["f1"].value for rule in rules])
    return detector, *(f"{mean:.3f}" for mean in np.mean(values, axis=0))


def population(name, rng):
    """All the series, and a way to draw a sample of them."""
    if name in DETECTORS:
        series = nab(name)
        return as_events(series), lambda: [series[k] for k in rng.integers(len(series), size=24)]
    if name == "one long series":
        return as_events(simulated(rng, 1, 600_000, 0)), lambda: simulated(rng, 1, 40_000, 0)
    return as_events(simulated(rng, 400, 2000)), lambda: simulated(rng, 20, 2000)


def promise_cell(case):
    (name, measure, requirement, guarantee), runs = case
    rng = np.random.default_rng(1)
    everything, draw = population(name, rng)
    broken, values = 0, []
    for _ in range(runs):
        try:
            rule = cutline.tune(
                as_events(draw()), measure, subject_to=requirement, guarantee=guarantee
            )
        except cutline.InfeasibleError:
            continue
        result = cutline.evaluate(everything, rule=rule, subject_to=requirement)
        broken += not result.passed
        values.append(result[measure].value)
    setting = f"{name}, {measure} under `{requirement}`, {guarantee or 'margin'}"
    return (
        setting,
        f"{broken / runs:.0%}",
        f"{1 - len(values) / runs:.0%}",
        f"{np.mean(values):.2f}",
    )


def interval_cell(case):
    name, runs = case
    rng = np.random.default_rng(2)
    everything, draw = population(name, rng)
    fixed = cutline.tune(everything)
    shown = "f1", "recall", "false_alarms_per_day", "mean_delay"
    of_fixed = cutline.evaluate(everything, rule=fixed)
    covered = []
    for _ in range(runs):
        sample = as_events(draw())
        check = cutline.validate(sample)
        pairs = [
            (cutline.evaluate(sample, rule=fixed), of_fixed),
            (check, cutline.evaluate(everything, rule=check.rule)),
        ]
        covered.append(
            [[seen[m].low <= true[m].value <= seen[m].high for seen, true in pairs] for m in shown]
        )
    return name, *(f"{first:.0%}, {second:.0%}" for first, second in np.mean(covered, axis=0))


def on_a_grid(truth, scores, pairs):
    """What users do: each of 100 thresholds for each pair, with running sums."""
    rows = np.arange(len(scores))
    event = np.cumsum(truth & ~np.r_[False, truth[:-1]]) * truth
    best = 0
    for threshold in np.quantile(scores, np.linspace(0.5, 0.9999, 100)):
        for hold, quiet in pairs:
            holds = rows - np.maximum.accumulate(np.where(scores >= threshold, -1, rows)) >= hold
            at = np.flatnonzero(holds)
            starts = at[np.diff(at, prepend=-quiet - 1) > quiet]
            caught, false = np.count_nonzero(np.unique(event[starts])), np.sum(~truth[starts])
            best = max(best, 2 * caught / (caught + false + event.max()))
    return best


def print_speed():
    times = {}
    for n_rows in (100_000, 1_000_000):
        (table,) = simulated(np.random.default_rng(0), 1, n_rows)
        events = cutline.Events("label", "score", time="time", data=table)
        times[n_rows] = seconds(lambda events=events: cutline.tune(events), 3)
    exact = seconds(lambda: cutline.tune(events, method="exact"), 1)
    goal = Goal(find_measure("f1"))
    pairs = AlarmSearch(
        cutline.api.dispatch.prepare(events, None, None, cutline.options.Options())[1], goal
    ).pairs
    truth, scores = table["label"].to_numpy() == 1, table["score"].to_numpy()
    some = pairs[::11]
    grid = seconds(lambda: on_a_grid(truth, scores, some), 1) * len(pairs) / len(some)
    live, listed = cutline.tune(events).stream(), scores.tolist()
    streaming = seconds(lambda: list(map(live.update, listed)), 1)
    rows = [
        ("A million rows", f"{times[10**6]:.2f} s; `exact` {exact:.1f} s"),
        (
            f"A grid of 100 thresholds by {len(pairs)} pairs",
            f"{grid / times[10**6]:.0f} times as long",
        ),
        ("Ten times the rows", f"{times[10**6] / times[10**5]:.1f} times as long"),
        ("`stream`", f"{streaming:.2f} microseconds a row"),
    ]
    print_table(["Work", "Time"], rows)


SIMULATED = "20 series", "one long series"
RATE = f"false_alarms_per_day<={LIMIT}"
PARTS = {
    "quality": (quality_cell, DETECTORS, ["at 0.5", "best for rows", "best for events", "default"]),
    "promise": (
        promise_cell,
        [
            *((name, "recall", RATE, None) for name in ("htm", "forest", *SIMULATED)),
            *((name, "recall", RATE, 0.9) for name in ("htm", "20 series")),
            *(("20 series", "precision", "recall>=0.6", guarantee) for guarantee in (None, 0.9)),
            ("20 series", "recall", "precision>=0.7", None),
            ("20 series", "recall", "mean_delay<=30", None),
        ],
        ["broken", "no rule", "value"],
    ),
    "intervals": (
        interval_cell,
        [*SIMULATED, "htm", "forest"],
        ["F1", "recall", "false alarms a day", "delay"],
    ),
}

if __name__ == "__main__":
    runs = next((int(word) for word in sys.argv[1:] if word.isdecimal()), 40)
    for part in [word for word in sys.argv[1:] if not word.isdecimal()] or [*PARTS, "speed"]:
        if part == "speed":
            print_speed()
            continue
        cell, cases, header = PARTS[part]
        print_table([part.title(), *header], in_parallel(cell, [(case, runs) for case in cases]))
