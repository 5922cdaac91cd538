"""Stand in for the labeller: fill in each round's sheet from the simulated truth."""

from pathlib import Path

import polars as pl

truth = pl.read_csv("posts-truth.csv")
for path in Path().glob("round*.csv"):
    answer = pl.col("post").replace_strict(truth["post"], truth["spam"])
    pl.read_csv(path).with_columns(label=answer).write_csv(path)
