"""Seeded runs of every command: its exit status, and the JSON or the table that it prints."""

import contextlib
import io
import json
import shlex

import polars as pl

from cutline.cli.app import main
from tests.release.calls import CLASS, CLASS_SCORES, LONG, TABLE, TAG_SCORES, TAGS

ONE = "scores.csv --label y --score s"
MANY = "tags.csv --label 'is_*' --score 'p_*'"
LINES = "long.csv --label y --score s --row-id id --label-name tag"
RUNS = f"""
tune {ONE} -o rule.json --json
tune {ONE} --no-validate --method smooth --measure gmean --weight w --json
tune {ONE} --by site --no-validate -o groups.json --json
tune {ONE} --cost-fp 1 --cost-fn w --groups patient --confidence-level 0.9 --json
tune {ONE} --measure recall --subject-to 'precision>=0.7' --guarantee 0.9 --cv 3 --json
tune {ONE} --positive 0 --direction lower --prevalence 0.9 --time day --zero-division skip --json
tune {MANY} --measure f1_macro -o labels.json --json
tune {MANY} --measure f1_samples --per-row --max-labels 2 --no-validate --json
tune {LINES} --measure f1_micro -o long.json --json
tune tags.csv --label class --score 'c_*' --measure f1_macro -o classes.json --json
tune tags.csv --label is_0 --score 'two_*' --no-validate --json
tune nested.jsonl --label y --score s --measure f1_macro --shared --no-validate --json
train scores.csv --label y --exclude day --categorical w --no-validate -o model.json --json
bands block=0.9 review=rule.json --otherwise allow -o bands.json --json
evaluate scores.csv --rule rule.json --json
evaluate scores.csv --rule groups.json --json
evaluate scores.csv --rule bands.json --band review --json
evaluate scores.csv --rule model.json --json
evaluate tags.csv --rule labels.json --json
evaluate tags.csv --rule classes.json --json
evaluate long.csv --rule long.json --json
evaluate {ONE} --threshold 0.5 --subject-to 'recall>=0.99' --json
compare {ONE} --score rough --threshold 0.5 --threshold 0.2 --json
apply rule.json few.csv --max-flagged 2 --column flag
apply groups.json few.csv
apply bands.json few.csv
apply model.json few.csv
apply labels.json few_tags.csv
apply classes.json few_tags.csv
sql groups.json --dialect mysql
sql labels.json
tune {ONE} --subject-to 'precision>=0.99' --subject-to 'recall>=0.99'
tune {ONE} --per-row
tune {ONE} --measure nonsense
tune {ONE} --no-such-flag
tune absent.csv
apply scores.csv scores.csv
evaluate {ONE}
compare {ONE}
sql model.json
"""


def write_files():
    tags = {f"is_{label}": TAGS[:, label].astype(int) for label in range(4)}
    tags |= {f"p_{label}": TAG_SCORES[:, label] for label in range(4)}
    tags |= {f"c_{label}": CLASS_SCORES[:, label] for label in range(3)}
    tags |= {"class": CLASS, "two_0": 1 - TAG_SCORES[:, 0], "two_1": TAG_SCORES[:, 0]}
    nested = {
        "y": [[name for name, true in zip("abcd", row, strict=True) if true] for row in TAGS],
        "s": [dict(zip("abcd", row, strict=True)) for row in TAG_SCORES.tolist()],
    }
    TABLE.write_csv("scores.csv")
    TABLE.head(20).with_columns(pl.col("s").round(3)).write_csv("few.csv")
    LONG.write_csv("long.csv")
    pl.DataFrame(tags).write_csv("tags.csv")
    pl.DataFrame(tags).head(8).write_csv("few_tags.csv", float_precision=3)
    pl.DataFrame(nested).write_ndjson("nested.jsonl")


def run(line):
    out = io.TextIOWrapper(io.BytesIO(), "utf-8")
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(io.StringIO()):
        try:
            main(shlex.split(line))
        except SystemExit as exit:
            status = exit.code
    out.seek(0)
    return {"status": status, "output": json.load(out) if "--json" in line else out.read()}


def runs():
    """Writes its files into the current folder."""
    write_files()
    return {line: run(line) for line in RUNS.strip().splitlines()}
