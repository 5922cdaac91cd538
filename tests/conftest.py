import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

import cutline.arrays
import cutline.tally.sources
from cutline.cli.app import main


@pytest.fixture
def run(capsys, folder):
    """Run the command line in this process, in an empty folder. Gives its status and output."""

    def run(*arguments):
        with pytest.raises(SystemExit) as exit:
            main([str(argument) for argument in arguments])
        ran = Ran(exit.value.code, *capsys.readouterr())
        # A message that lost its parts, as in an f-string, would show Python's words here.
        assert not re.search(r"`(\w+_\w+|\w+=.*|by|cv|time|groups)`|at index \d+[.,]", ran.err)
        return ran

    return run


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def offers(self):
        """The arguments of each command that an error offers."""
        lines = (line for line in self.err.splitlines() if line.startswith("  cutline "))
        return [shlex.split(line)[1:] for line in lines]


@pytest.fixture(params=["sorting", "refining"])
def search_path(request, monkeypatch):
    """Shrink the search's sizes, so that a few dozen rows take the path of millions."""
    if request.param == "refining":
        monkeypatch.setattr(cutline.tally.sources, "SORT_ROWS", 1)
        monkeypatch.setattr(cutline.tally.sources, "BINS", 4)
        monkeypatch.setattr(cutline.tally.sources, "GATHER_SHARE", 0.4)
        monkeypatch.setattr(cutline.tally.sources, "ROWS_A_BIN", 1)
        monkeypatch.setattr(cutline.arrays, "BLOCK_ROWS", 16)


@pytest.fixture
def data_folder():
    """The folder of public data sets, which is no part of the project."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("CUTLINE_DATA", default))
    if not folder.is_dir():
        pytest.skip("the public data sets are absent; set CUTLINE_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def spark():
    pyspark = pytest.importorskip("pyspark.sql", reason="the spark extra is not installed")
    if not shutil.which("java"):
        pytest.skip("Java is not on PATH")
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        # Jobs this short never repay the optimising compiler.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "UTC",
    }
    session = (
        pyspark.SparkSession.builder.master("local-cluster[2,1,1024]")
        .config(map=settings)
        .getOrCreate()
    )
    yield session
    session.stop()
