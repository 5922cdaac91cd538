"""Every command that an error offers runs, and leaves the user better off."""

import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import cutline
from cutline.cli.printing import shell_words
from tests.samples import gaussian

TRUTH, SCORES = gaussian(300, 0.3)
BEST = cutline.tune(TRUTH, SCORES, method="exact").value
QUICKLY = "--no-validate", "--json", "--method", "exact"


def values_by_offers(run, arguments):
    """The value at the end of each chain of offers. No chain may end in an error."""
    done = run(*arguments)
    if done.status == 0:
        return [done.json["value"]]
    assert done.offers, done.err
    return [value for offer in done.offers for value in values_by_offers(run, offer)]


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"label": TRUTH, "score": -SCORES}, []),
        ({"label": TRUTH, "score": SCORES}, ["--direction", "lower"]),
        ({"label": np.where(TRUTH, "fraud", "ok"), "score": SCORES}, []),
        ({"label": TRUTH, "a": SCORES, "b": SCORES**2, "note": ["x", "y", "z"] * 100}, []),
        ({"label": TRUTH, "rank": SCORES.argsort().argsort(), "note": ["x", "y", "z"] * 100}, []),
        ({"label": np.r_[TRUTH * 1, -100], "score": np.r_[SCORES, 0.99]}, []),
        ({"label": [*np.where(TRUTH, "yes", "no"), "maybe"], "score": np.r_[SCORES, 0]}, []),
        (
            {"label": np.where(TRUTH, "cat", ["dog", "eel"] * 150), "score": SCORES},
            ["--positive", "cat"],
        ),
    ],
)
def test_each_offer_leads_to_the_best_rule(run, folder, columns, options):
    pl.DataFrame(columns).write_csv("f.csv")
    command = ["tune", "f.csv", *options, *QUICKLY]
    assert run(*command).status == 2
    values = values_by_offers(run, command)
    # Of two words, the other one is a class to flag too.
    assert values[0] == BEST <= min(values)


def test_padding_is_not_offered_as_a_class(run, folder):
    pl.DataFrame({"label": np.r_[TRUTH * 1, -100], "score": np.r_[SCORES, 0.99]}).write_csv("f.csv")
    assert run("tune", "f.csv").offers == [["tune", "f.csv", "--ignore-label=-100"]]


def test_columns_with_one_name_can_each_be_chosen(run, folder):
    rows = "".join(
        f"{label * 1},{score},{score}\n" for label, score in zip(TRUTH, SCORES, strict=True)
    )
    Path("f.csv").write_text("label,decile,decile\n" + rows)
    assert values_by_offers(run, ["tune", "f.csv", *QUICKLY]) == [BEST, BEST]


def test_every_column_that_is_named_is_offered(run, folder):
    others = {name: np.arange(300) % 2 for name in "abcdefghi"}
    pl.DataFrame(others | {"relapsed": TRUTH * 1, "score": SCORES}).write_csv("f.csv")
    offers = run("tune", "f.csv", *QUICKLY).offers
    assert (len(offers), run(*offers[-1]).json["value"]) == (10, BEST)


def test_a_position_is_not_looked_for_among_the_data(run, folder):
    Path("f.csv").write_text("label,score\n0,0.1\n1,0.9\n")
    assert 'no column "1"' in run("tune", "f.csv", "--label", "1", "--score", "2").err


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_each_class_may_have_a_file(run, folder, ending):
    for name, rows in (("genuine", TRUTH), ("impostor", ~TRUTH)):
        getattr(pl.DataFrame({"score": SCORES[rows]}), f"write_{ending}")(f"{name}.{ending}")
    assert values_by_offers(run, ["tune", f"*.{ending}", *QUICKLY])[0] == BEST


def test_the_fewest_flags_under_a_precision_floor_are_not_what_is_meant(run, folder):
    pl.DataFrame({"label": TRUTH, "score": SCORES}).write_csv("f.csv")
    command = ["tune", "f.csv", "--measure=flag_rate", "--subject-to", "precision>=0.9", *QUICKLY]
    expected = cutline.tune(TRUTH, SCORES, "recall", subject_to="precision>=0.9", method="exact")
    assert values_by_offers(run, command) == [expected.value]
    assert cutline.tune(TRUTH, SCORES, "flag_rate", subject_to="recall>=0.9").value > 0.3


def test_systems_may_run_opposite_ways(run, folder):
    pl.DataFrame({"label": TRUTH, "a": SCORES, "b": -SCORES}).write_csv("f.csv")
    for start in ([], ["--direction", "lower"]):
        command = "compare", "f.csv", "--score", "a", "--score", "b", "--resamples", 20, "--json"
        (offer,) = run(*command, "--method", "exact", *start).offers
        (pair,) = run(*offer).json["pairs"]
        assert (pair["roc_auc"]["value"], pair["flips"]["total"]) == (0, 0)


def test_on_windows_quotes_are_double_and_no_glob_is_expanded(run, folder, monkeypatch):
    seen = {}
    monkeypatch.setattr(
        "typer.Typer.__call__", lambda *_, **options: seen.update(options) or sys.exit(0)
    )
    run("tune", "*.csv")
    assert seen["windows_expand_args"] is False
    monkeypatch.setattr(sys, "platform", "win32")
    words = ["C:\\my files\\f.csv", "--positive", ">=4", "D:\\f.csv"]
    assert shell_words(words) == '"C:\\my files\\f.csv" --positive ">=4" D:\\f.csv'
