"""The diagnostic table as a file for a paper."""

import numpy as np
import pytest

import cutline

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")


@pytest.fixture
def result():
    y, flags = [1, 1, 1, 1, 0, 0] * 10, [1, 1, 1, 0, 0, 1] * 10
    sites = ["a|b *x*"] * 30 + ["50% & $_"] * 30
    return cutline.evaluate(y, flags, by=sites, show="diagnostic", groups=np.arange(60) // 2)


def test_markdown_has_counts_clusters_and_the_method(result, tmp_path):
    result.save_table(tmp_path / "t.md")
    text = (tmp_path / "t.md").read_text()
    assert "30/40" in text
    assert "Clusters" in text
    assert r"a\|b \*x\*" in text
    assert "Intervals" in text


def test_latex_keeps_names_as_text(result, tmp_path):
    result.save_table(tmp_path / "t.tex")
    assert r"50\% \& \$\_" in (tmp_path / "t.tex").read_text()


def test_another_ending_is_refused(result, tmp_path):
    with pytest.raises(cutline.InputError, match=r"\.csv, \.md or \.tex"):
        result.save_table(tmp_path / "t.docx")
    assert not list(tmp_path.iterdir())
