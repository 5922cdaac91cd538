"""The rules of ARCHITECTURE.md that import-linter cannot check."""

import ast
import re
from collections import Counter
from pathlib import Path

import pytest

from cutline.cli.flags import OPTION_FLAGS
from cutline.options import ValidateOptions

SOURCE = Path(__file__).parents[1] / "src" / "cutline"
MODULES = [path for path in SOURCE.rglob("*.py") if path.name != "__init__.py"]

# What is forbidden, an example of it, and the folder in which alone it is allowed.
FORBIDDEN = {
    "a test of a task's kind": (
        r"isinstance\(.*, .*(Task|(Binary|Multi\w+|Lazy)Data)\b",
        "isinstance(data, BinaryData)",
        "tasks",
    ),
    "a test of a rule's class": (
        r"isinstance\(.*, .*\b((?!Base)\w*Rule|Bands|TableModel|ManyLabels)\b",
        "isinstance(rule, Rule | GroupRule)",
        "rules",
    ),
    "a branch on a measure's name": (
        r"measure\.(base_)?name (==|!=|in|not in) ",
        "goal.measure.name in ('gmean', 'hmean')",
        None,
    ),
    "an option or a row as mere text": (
        r"`\w+(=[^`]*)?`|at index",
        "raise InputError('Use `drop_missing=True`.')",
        "messages.py",
    ),
    "options passed on wholesale": (r"\blocals\(\)", "given = locals()", None),
}


def code_of(path):
    """Without docstrings or comments, and with each statement on one line."""
    tree = ast.parse(path.read_text("utf-8"))
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = ""
    return ast.unparse(tree)


@pytest.mark.parametrize("fault", FORBIDDEN)
def test_no_module_has(fault):
    pattern, example, home = FORBIDDEN[fault]
    assert re.search(pattern, example)
    outside = [path for path in MODULES if home not in path.relative_to(SOURCE).parts]
    assert [path.name for path in outside if re.search(pattern, code_of(path))] == []


def test_no_two_modules_share_a_name():
    assert [name for name, count in Counter(p.name for p in MODULES).items() if count > 1] == []


def test_every_option_has_a_flag():
    python_only = {"data"}
    assert set(ValidateOptions.__annotations__) - python_only == set(OPTION_FLAGS)
