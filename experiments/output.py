"""The study's figures and tables."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from experiments.table1 import PLOTTED, TITLES

COLOURS = {"plug-in": "#1f66ad", "smooth": "#2a9463", "SVMperf": "#c8501e", "cut at 0.5": "#7b8494"}


def _figure(panels, path, draw):
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    for panel, ax in zip(
        panels, figure.subplots(1, len(panels), sharey=True, squeeze=False)[0], strict=True
    ):
        draw(ax, panel)
        ax.spines[["top", "right"]].set_visible(False)
        ax.label_outer()
    figure.legend(
        *ax.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    figure.savefig(path, dpi=110)


def regret_figure(records, p, path):
    """Mean regret, with a band from the 10th to the 90th percentile of the repeats."""

    def draw(ax, measure):
        for method, colour in COLOURS.items():
            regret = pl.col("regret")
            lines = records.filter(p=p, measure=measure, method=method).group_by("rows")
            rows, mean, low, high = lines.agg(
                regret.mean(), low=regret.quantile(0.1), high=regret.quantile(0.9)
            ).sort("rows")
            ax.loglog(rows, mean, "o-", color=colour, label=method, markersize=4)
            ax.fill_between(rows, low, high, color=colour, alpha=0.15, linewidth=0)
        ax.set(title=f"{TITLES[measure]}, p = {p}", xlabel="training rows", ylabel="regret")

    _figure(PLOTTED, path, draw)


def real_figure(records, path):
    """Mean test values, with one standard deviation over the splits."""

    def draw(ax, name):
        for order, (method, colour) in enumerate(COLOURS.items()):
            values = np.array(
                [records.filter(set=name, measure=m, method=method)["value"] for m in PLOTTED]
            )
            places = np.arange(len(PLOTTED)) + 0.2 * order - 0.3
            ax.bar(
                places,
                values.mean(axis=1),
                0.2,
                yerr=values.std(axis=1),
                color=colour,
                label=method,
            )
        ax.set_xticks(range(len(PLOTTED)), [TITLES[measure] for measure in PLOTTED])
        ax.set(title=name, ylabel="on held-out rows", ylim=(0, 1.02))

    _figure(records["set"].unique(maintain_order=True).to_list(), path, draw)


def markdown(records, index, value, digits):
    """The mean of a value, with a column for each method."""
    wide = records.pivot("method", index=index, values=value, aggregate_function="mean")
    methods = [method for method in COLOURS if method in wide.columns]
    lines = [[*index, *methods], ["---"] * (len(index) + len(methods))]
    for row in wide.sort(index).iter_rows(named=True):
        means = ["" if row[m] is None else f"{row[m]:.{digits}f}" for m in methods]
        lines.append([*(TITLES.get(row[key], str(row[key])) for key in index), *means])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
