"""Pools of scores that stand in for populations, and the regret of a threshold on one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from scipy.special import ndtri

import cutline
from benchmarks.timing import data_folder

MEASURES = ("f1", "gtppr", "gmean", "balanced_accuracy")


@dataclass
class Pool:
    name: str
    family: str
    truth: np.ndarray
    scores: np.ndarray
    sample_positives: tuple[int, ...]

    @cached_property
    def curves(self):
        cuts = cutline.curve(self.truth, self.scores)
        return -cuts.thresholds[1:], {measure: cuts[measure] for measure in MEASURES}

    def regret(self, measure, threshold):
        negated, values = self.curves
        cut = negated.searchsorted(-threshold, side="right")
        return values[measure].max() - values[measure][cut]

    def samples(self, repeats, seed=0):
        """Tuning samples drawn with replacement, for each expected number of positives."""
        rng = np.random.default_rng(seed)
        for positives in self.sample_positives:
            size, drawn = round(positives / self.truth.mean()), 0
            while drawn < repeats:
                rows = rng.integers(len(self.truth), size=size)
                if 0 < self.truth[rows].sum() < size:
                    drawn += 1
                    yield positives, self.truth[rows], self.scores[rows]


def real_pools(folder):
    for path in sorted((folder / "scores").glob("*.parquet")):
        table = pl.read_parquet(path)
        truth, scores = table["label"].to_numpy() == 1, table["score"].to_numpy()
        yield Pool(*path.stem.split("-"), truth, scores, (10, 30))


def simulated_pools():
    """A million rows with 5% positives. Evenly spaced quantiles make the pools free of noise."""

    def gaussian(rows, mean=0.0, deviation=1.0):
        return mean + deviation * ndtri((np.arange(rows) + 0.5) / rows)

    shapes = {
        "equal variance": gaussian(50_000, 2),
        "unequal variance": gaussian(50_000, 2, 2),
        "two clusters": np.r_[gaussian(25_000, 1, 0.5), gaussian(25_000, 3.5, 0.5)],
    }
    for shape, positives in shapes.items():
        scores = np.r_[positives, gaussian(950_000)]
        yield Pool("simulated", shape, np.arange(len(scores)) < 50_000, scores, (20, 200, 2000))


def quantiles(rows):
    return (np.arange(rows) + 0.5) / rows


def gaussian_pool(apart, share, rows=400_000):
    positives = round(rows * share)
    scores = np.r_[ndtri(quantiles(positives)) + apart, ndtri(quantiles(rows - positives))]
    return np.arange(rows) < positives, scores


def named_pool(name):
    folder = "scores" if name.split("-")[0] in ("letter", "pima", "satimage") else "pools"
    table = pl.read_parquet(data_folder() / folder / f"{name}.parquet")
    return table["label"].to_numpy() == 1, table["score"].to_numpy()


# No constant was tuned on these: file, truth, and score. A class is set against the rest.
SET_ASIDE = [
    ("pools/toxicity-in-context", pl.col("label") == 1, "score"),
    ("pools/sst2", pl.col("label") == 1, "score"),
    *(("pools/news-topics", pl.col("label") == k, f"score_{k}") for k in range(4)),
    *(("classes/iemocap", pl.col("label") == k, f"score_0{k}") for k in range(4)),
    *(("classes/pathmnist", pl.col("label") == k, f"score_0{k}") for k in (2, 5, 7)),
    *(("classes/cifar10", pl.col("label") == k, f"score_0{k}") for k in (3, 5)),
    ("cascades/imagenet-resnets", pl.col("correct_resnet34") == 1, "confidence_resnet34"),
    ("cascades/medmcqa-llama", pl.col("correct_llama3.1-8b") == 1, "confidence_llama3.1-8b"),
    ("cascades/triviaqa-llama", pl.col("correct_llama3.2-3b") == 1, "confidence_llama3.2-3b"),
]
# With those of `real_pools`, the constants were chosen with these in view.
IN_VIEW = ["onto", "tacred", "toxicity", "mlb", "phoneme-bayes", "nba-forecasts", "gpt-detectors"]


def pools_set_aside():
    for file, truth, score in SET_ASIDE:
        table = pl.read_parquet(data_folder() / f"{file}.parquet").drop_nulls(score)
        name = f"{file.partition('/')[2]} {score}"
        yield name, table.select(truth).to_series().to_numpy(), table[score].to_numpy()


def pools_in_view():
    yield from ((name, *named_pool(name)) for name in IN_VIEW)
    for pool in real_pools(data_folder()):
        yield f"{pool.name}-{pool.family}", pool.truth, pool.scores
