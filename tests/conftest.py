import os
from pathlib import Path

import pytest

import cutline.arrays
import cutline.tally.memory


@pytest.fixture(params=["sorting", "refining"])
def search_path(request, monkeypatch):
    """Shrink the search's sizes, so that a few dozen rows take the path of millions."""
    if request.param == "refining":
        monkeypatch.setattr(cutline.tally.memory, "SORT_ROWS", 1)
        monkeypatch.setattr(cutline.tally.memory, "BINS", 4)
        monkeypatch.setattr(cutline.tally.memory, "ROWS_A_BIN", 1)
        monkeypatch.setattr(cutline.arrays, "BLOCK_ROWS", 16)


@pytest.fixture
def data_folder():
    """The folder of public data sets, which is no part of the project."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("CUTLINE_DATA", default))
    if not folder.is_dir():
        pytest.skip("the public data sets are absent; set CUTLINE_DATA to their folder")
    return folder
