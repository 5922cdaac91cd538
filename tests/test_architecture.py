"""The rules of ARCHITECTURE.md that import-linter cannot check."""

import ast
import inspect
import re
from graphlib import TopologicalSorter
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
        r"(isinstance|type|issubclass)\((self\.)?(family|of_one)\b|family\.subject ==",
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
    "a test of a measure's formula, which is its name by other means": (
        r"\.formula (is|==|!=|in|not in) ",
        "measure.formula is ACCURACY.formula",
        "measures",
    ),
    "a test of a rule's kind, which is its class by other means": (
        r"\b(rule|own|fallback|given|saved)\.kind (==|!=|in|not in) ",
        "rule.kind == 'bands'",
        "rules",
    ),
    "a refusal of its own": (
        r"\bInfeasibleError\(",
        "raise InfeasibleError('No.')",
        "refusal.py errors.py",
    ),
    "a margin of its own": (
        r"(risk|chance)\w*\b.* [<>]=? MARGIN_RISK",
        "risk <= MARGIN_RISK",
        "requirements.py findings.py",
    ),
    "a finding that steers a computation": (
        r"\.code (==|!=|in|not in) .*(all_alike|small_groups|s_off)",
        "any(finding.code == 'all_alike' for finding in findings)",
        "report",
    ),
    "SQL of its own": (
        r"CASE (WHEN|\{)",
        "f'CASE WHEN {test} THEN 1 END'",
        "in_sql.py sql.py sql_alarms.py sql_groups.py",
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


def imports_of(path):
    """Wherever they stand: at the top, in a function, or for the type checker alone."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_no_modules_import_each_other_in_a_circle():
    names = {
        ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts): path for path in MODULES
    }
    graph = {name: set(imports_of(path)) & names.keys() for name, path in names.items()}
    assert graph["cutline.api.tune"] >= {"cutline.api.dispatch"}
    TopologicalSorter(graph).prepare()
