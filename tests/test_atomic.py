"""No output replaces an input, and a command's outputs are all written or none."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import cutline
import cutline.cli.apply
import cutline.cli.sample
from tests.samples import gaussian

TRUTH, SCORES = gaussian(400, 0.2)


@pytest.fixture(autouse=True)
def inputs(folder):
    table = pl.DataFrame({"id": np.arange(400), "score": SCORES, "label": TRUTH * 1})
    table.write_csv("d.csv")
    table.select("id", "label").write_csv("labels.csv")
    cutline.tune(TRUTH, SCORES).save("r.json")
    Path("costs.csv").write_text("true,0,1\n0,0,1\n1,5,0\n")
    Path("soft.html").symlink_to("r.json")
    os.link("labels.csv", "hard.csv")
    Path("parts").mkdir()
    table.write_csv("parts/a.csv")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "monitor r.json d.csv --label-file labels.csv --on id --table labels.csv",
        "monitor r.json d.csv --label-file labels.csv --on id --table hard.csv",
        "tune d.csv --baseline r.json --report r.json",
        "tune d.csv --baseline r.json -o r.json",
        "evaluate d.csv --threshold .5 --baseline r.json --report soft.html",
        "tune d.csv --cost-matrix costs.csv --order 0,1 --table costs.csv",
        "tune d.csv --cost-matrix costs.csv --order 0,1 -o parts/../costs.csv",
        "tune parts --table parts/a.csv",
        "train d.csv -o d.csv",
        "budget d.csv --subject-to flagged<=5 -o d.csv",
        "bands a=r.json --otherwise b -o r.json",
        "carry-over r.json d.csv --old score --new score -o r.json",
        "apply r.json d.csv -o soft.html",
        "compare d.csv --score score --score id --table d.csv",
    ],
)
def test_an_output_never_replaces_an_input(run, command):
    before = contents()
    refused = run(*command.split())
    assert (refused.status, "is one of the inputs" in refused.err) == (2, True)
    assert contents() == before


@pytest.mark.parametrize(
    "command",
    [
        "sample d.csv -n 30 --plan p.json -o s.csv --report s.csv",
        "sample d.csv -n 30 --plan p.html -o s.csv --report p.html",
        "sample d.csv -n 30 --plan s.csv -o s.csv",
        "tune d.csv -o new.html --report ./new.html",
        "tune d.csv -o labels.csv --table hard.csv",
    ],
)
def test_two_outputs_never_share_a_file(run, command):
    before = contents()
    refused = run(*command.split())
    assert (refused.status, "the same file" in refused.err) == (2, True)
    assert contents() == before


def test_standard_input_counts_as_the_file_behind_it():
    with Path("d.csv").open() as file:
        command = [sys.executable, "-m", "cutline", "tune", "-", "-o", "d.csv"]
        done = subprocess.run(command, stdin=file, capture_output=True, text=True)
    assert (done.returncode, "is one of the inputs" in done.stderr) == (2, True)


@pytest.mark.parametrize("report", ["no/r.html", "r.pdf"])
def test_a_failed_output_leaves_none_so_the_retry_works(run, report):
    command = ["sample", "d.csv", "-n", 30, "--plan", "p.json", "-o", "s.csv", "--report"]
    before = contents()
    assert run(*command, report).status == 2
    assert contents() == before
    assert run(*command, "r.html").status == 0
    assert {path.name for path in contents().keys() - before} == {"p.json", "s.csv", "r.html"}


def test_a_locked_file_undoes_the_outputs_before_it(run, monkeypatch):
    Path("t.csv").write_text("yesterday's")
    before = contents()
    replace = Path.replace

    def locked(draft, target):
        if target.name == "new.json":
            raise PermissionError(13, "locked", "new.json")
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", locked)
    failed = run("tune", "d.csv", "--table", "t.csv", "--report", "r.html", "-o", "new.json")
    assert (failed.status, failed.out, contents()) == (2, "", before)


def test_a_missed_requirement_still_writes_its_report(run):
    command = "evaluate d.csv --threshold 0.9 --subject-to recall>=0.9 --report r.html"
    assert (run(*command.split()).status, Path("r.html").exists()) == (1, True)


def test_a_table_is_not_written_under_another_formats_name(run):
    refused = run("tune", "d.csv", "--table", "x.pdf")
    assert (refused.status, ".csv" in refused.err, Path("x.pdf").exists()) == (2, True, False)


def test_an_output_cannot_become_a_part_of_the_input(run, folder):
    ran = run("apply", "r.json", "parts", "-o", "parts/out.csv")
    assert (ran.status, Path("parts/out.csv").exists()) == (2, False)


def test_a_loop_of_links_is_bad_input(run, folder):
    Path("loop.json").symlink_to("loop.json")
    assert run("tune", "d.csv", "-o", "loop.json").status == 2


@pytest.mark.parametrize("output", ["t.csv", "other.csv"])
@pytest.mark.parametrize("moment", ["_decide", "commit"])
def test_an_input_that_changes_during_apply_is_not_replaced(
    run, folder, monkeypatch, output, moment
):
    cutline.Rule(0.5).save("r.json")
    Path("t.csv").write_text("score\n0.1\n0.9\n")
    step = getattr(cutline.cli.apply, moment)

    def with_another_writer(*arguments):
        Path("t.csv").write_text("score,b\n0.1,x\n0.9,y\n0.2,z\n")
        return step(*arguments)

    monkeypatch.setattr(cutline.cli.apply, moment, with_another_writer)
    ran = run("apply", "r.json", "t.csv", "-o", output)
    assert (ran.status, "t.csv changed while" in ran.err) == (2, True)
    assert Path("t.csv").read_text().startswith("score,b\n")
    assert not [*folder.glob(".*"), *folder.glob("other.csv")]


def test_a_plan_that_another_command_wrote_meanwhile_is_not_replaced(run, folder, monkeypatch):
    Path("t.csv").write_text("score\n" + "".join(f"{row / 200}\n" for row in range(200)))
    begun = cutline.cli.sample._begun

    def with_another_writer(*arguments):
        Path("plan.json").write_text("theirs")
        return begun(*arguments)

    monkeypatch.setattr(cutline.cli.sample, "_begun", with_another_writer)
    assert run("sample", "t.csv", "--plan", "plan.json", "-n", 30, "-o", "sheet.csv").status == 2
    assert Path("plan.json").read_text() == "theirs"
    assert not Path("sheet.csv").exists()


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGQUIT", "SIGINT"])
def test_a_signal_to_end_leaves_no_draft(run, folder, monkeypatch, name):
    cutline.Rule(0.5).save("r.json")
    Path("t.csv").write_text("score\n0.1\n0.9\n")
    number = signal.Signals[name]
    drafts = []

    def interrupted():
        drafts.extend(folder.glob(".*.part"))
        signal.raise_signal(number)

    monkeypatch.setattr(cutline.cli.apply, "commit", interrupted)
    # The tests may themselves run in the background, where some signals are ignored.
    previous = signal.signal(number, signal.default_int_handler)
    try:
        assert run("apply", "r.json", "t.csv", "-o", "t.csv").status == 128 + number
    finally:
        signal.signal(number, previous)
    assert len(drafts) == 1
    assert not [*folder.glob(".*"), *folder.glob("other.csv")]


def test_under_nohup_a_hangup_is_still_ignored(run, folder, monkeypatch):
    cutline.Rule(0.5).save("r.json")
    Path("t.csv").write_text("score\n0.1\n0.9\n")
    monkeypatch.setattr(cutline.cli.apply, "say", lambda _: signal.raise_signal(signal.SIGHUP))
    previous = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        assert run("apply", "r.json", "t.csv", "-o", "t.csv").status == 0
    finally:
        signal.signal(signal.SIGHUP, previous)
