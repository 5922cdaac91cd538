"""Cutline installs beside other things. `make test-oldest` runs this with requests 2.32.4."""

import subprocess
import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]


def test_no_dependency_has_an_upper_bound():
    extras = (text for extra in PROJECT["optional-dependencies"].values() for text in extra)
    requirements = map(Requirement, (*PROJECT["dependencies"], *extras))
    assert {bound.operator for each in requirements for bound in each.specifier} == {">="}


def test_requests_is_imported_without_a_warning():
    code = "import cutline.cli.tuning, requests"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
