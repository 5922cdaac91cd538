"""Every public name has a full docstring, from which the reference is made."""

import inspect

import pytest

import cutline
from docs import make_reference as reference


def explained(name):
    entries = reference.parsed(reference.public(name))["Parameters"]
    return {each for entry in entries for each in entry.name.split(", ")}


def test_it_has_every_public_name():
    assert {name.partition(".")[0] for name in reference.NAMES} == set(cutline.__all__)


@pytest.mark.parametrize("name", reference.NAMES)
def test_a_docstring_is_full(name):
    value = reference.public(name)
    parts = {title for title, content in reference.parsed(value).items() if content}
    assert "Examples" in parts
    if inspect.isfunction(value):
        assert "Parameters" in parts
        assert "Returns" in parts or inspect.signature(value).return_annotation is None
        assert "Raises" in parts
    elif not issubclass(value, Exception):
        assert parts & {"Parameters", "Attributes"}
    if "Parameters" in parts:
        parameters = set(inspect.signature(value).parameters)
        assert parameters == {each.lstrip("*") for each in explained(name)}
