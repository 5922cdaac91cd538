"""Every option with every other, on every task and kind of input, in every function that tunes.

Each combination is refused for the reason that the table gives, or else both options count.
"""

from itertools import combinations, product
from pathlib import Path

import pytest

import cutline
from cutline.api import dispatch
from cutline.families.base import Family
from docs.make_combinations import page
from tests.combinations import (
    FUNCTIONS,
    MOOT,
    OPTIONS,
    REFUSED,
    TASKS,
    lines_for,
    not_offered,
    outcome,
    takes,
)

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")


def pairs_for(function, task):
    names = [name for name in OPTIONS if name not in not_offered(function, task)]
    pairs = [(a, b) for a, b in combinations(names, 2) if not OPTIONS[a].keys() & OPTIONS[b].keys()]
    if function == "validate":
        # Any other pair shapes only the tuning, which tune's pairs have tried.
        pairs = [pair for pair in pairs if {"groups", "time", "cv"}.intersection(pair)]
    if function == "compare":
        pairs = []  # It tunes forty times over, through code that validate's pairs have tried.
    return [(), *((name,) for name in names), *pairs]


def cases():
    for function, task in product(FUNCTIONS, TASKS):
        if takes(function, task):
            resamples = function in ("validate", "compare")
            yield pytest.param(function, task, marks=[pytest.mark.slow] * resamples)


@pytest.mark.parametrize(("function", "task"), list(cases()))
def test_each_pair_works_or_is_refused(function, task):
    wrong = []
    for names in pairs_for(function, task):
        tags = {function, *task.split(), *names} | ({"exact"} if "smooth" not in names else set())
        result = outcome(function, task, *names)
        reasons = [reason for _, reason in lines_for(REFUSED, tags)]
        if reasons or isinstance(result, ValueError):
            if not any(reason in str(result) for reason in reasons):
                wrong.append((names, result))
        else:
            for name in names:
                rest = [other for other in names if other != name]
                without = outcome(function, task, *rest, *["subject_to"] * (name == "guarantee"))
                if without == result and name not in dict(lines_for(MOOT, tags)):
                    wrong.append((names, f"{name} is ignored"))
    assert not wrong


def subclasses(kind):
    return {kind}.union(*map(subclasses, kind.__subclasses__()))


def test_the_table_has_every_family(monkeypatch):
    reached = set()

    def noting(family, inputs, *, tunes):
        reached.update([type(family), type(getattr(family, "of_one", family))])
        return read_for(family, inputs, tunes=tunes)

    read_for = dispatch.read_for
    monkeypatch.setattr("cutline.api.dispatch.read_for", noting)
    monkeypatch.setattr("cutline.api.budget.read_for", noting)
    for task, names in product(TASKS, [(), ("by",), ("joint",), ("gap",)]):
        if not_offered("tune", task).isdisjoint(names):
            outcome.__wrapped__("tune", task, *names)
    monkeypatch.setattr("cutline.api.evaluate.read_for", noting)
    cutline.evaluate([0, 1], [0.2, 0.8], 0.5, max_flagged=1)
    own = (kind for kind in subclasses(Family) if kind.__module__.startswith("cutline"))
    assert {kind for kind in own if not kind.__abstractmethods__} == reached


def test_the_docs_have_the_table():
    written = (Path(__file__).parents[2] / "docs/combinations.md").read_text("utf-8")
    assert written == page(), "Run: python -m docs.make_combinations"
