"""The rules of ARCHITECTURE.md that import-linter cannot check."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import cutline
from cutline.cli.flags import OPTION_FLAGS
from cutline.options import DEFAULTS

SOURCE = Path(__file__).parents[1] / "src" / "cutline"
MODULES = [path for path in SOURCE.rglob("*.py") if path.name != "__init__.py"]

# What is forbidden, an example of it, and the folder in which alone it is allowed.
FORBIDDEN = {
    "a test of a family's class": (
        r"isinstance\(family\b",
        "isinstance(family, Threshold)",
        None,
    ),
    "a test of a rule's class": (
        r"isinstance\(.*, .*\b((?!Base)\w*Rule|Bands|TableModel|ManyLabels)\b",
        "isinstance(rule, Rule | GroupRule)",
        "rules families",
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
    homes = set((home or "").split())
    outside = [path for path in MODULES if homes.isdisjoint(path.relative_to(SOURCE).parts)]
    assert [path.name for path in outside if re.search(pattern, code_of(path))] == []


def test_every_option_has_a_flag():
    python_only = {"data", "alongside", "classes", "score_pair", "checks_fit", "wants_intervals"}
    assert set(DEFAULTS) - python_only == set(OPTION_FLAGS)


@pytest.mark.parametrize("name", cutline.__all__)
def test_a_signature_has_the_defaults_of_the_options(name):
    function = getattr(cutline, name)
    parameters = inspect.signature(function).parameters if inspect.isfunction(function) else {}
    own = {key: each.default for key, each in parameters.items() if key in DEFAULTS}
    # In evaluate, the rule brings its direction. A scorer gives the best value on its rows.
    # Only functions that take masks leave zero_division to the data.
    allowed = {("method", "exact")} if name == "scorer" else {("direction", None)}
    assert own.items() - DEFAULTS.items() <= allowed | {("zero_division", 0)}
