"""Types that a checker can use, and results that JSON can hold."""

import json
import subprocess
import sys

import pytest

import cutline
from tests import calls, user_script

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")

WITH_DICTS = calls.RULES | calls.MORE_RESULTS


def test_a_users_script_runs(tmp_path):
    user_script.correct_use(tmp_path)
    assert (tmp_path / "report.html").exists()


def test_it_needs_no_cast_and_its_mistakes_are_caught():
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent"]
    checked = subprocess.run([*command, user_script.__file__], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout


def is_plain(value):
    if type(value) is dict:
        return all(type(key) is str and is_plain(item) for key, item in value.items())
    if type(value) is list:
        return all(map(is_plain, value))
    return type(value) in (str, int, float, bool, type(None))


@pytest.mark.parametrize("name", WITH_DICTS)
def test_every_result_is_of_an_exported_type_and_has_a_plain_dict(name):
    result = WITH_DICTS[name]()
    assert getattr(cutline, type(result).__name__) is type(result)
    content = result.to_dict()
    assert is_plain(content)
    assert json.loads(json.dumps(content, allow_nan=False)) == content


def test_a_misspelt_option_is_a_type_error():
    with pytest.raises(TypeError, match=r"tune\(\) got an unexpected keyword argument 'cv'"):
        cutline.tune([0, 1], [0.1, 0.9], cv=2)
