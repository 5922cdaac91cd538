"""Write reference.md from the docstrings. Sphinx does so, in conf.py."""

import inspect
import re
import textwrap
from pathlib import Path

from numpydoc.docscrape import NumpyDocString

import cutline

PAGE = Path(__file__).with_name("reference.md")
OPENING = """\
# API reference

This page is made from the docstrings. The examples assume
`import cutline` and `import numpy as np`.
"""
TOPICS = {
    "Choosing rows to label": "sample Plan Outlook sample_size",
    "Choosing a rule": "tune triage decide calibrate curve load PluginClassifier Holdout "
    "scorer Scorer",
    "Data that is more than labels and scores": (
        "PartialLabels Events Detections Masks Stages Accumulator"
    ),
    "Judging it": "validate evaluate compare save_report",
    "After launch": "monitor budget carry_over Watch Reading Incident Retuning ScoreSummary",
    "Measures": "cost cost_matrix measure Measure Cost CostMatrix Counts",
    "Rules": "BaseRule Rule GroupRule Bands CombinedRule Contribution CostRule GradeRule LabelRule "
    "RowRule MaskRule CascadeRule ClassRule TopClassRule AlarmRule "
    "TableModel Tuning Finding",
    "Results": "Validation Period Evaluation Requirement Action Comparison System Pair Flips "
    "Estimate Gap Difference Baseline Curve Calibration",
    "Plots": " ".join(f"plot.{name}" for name in cutline.plot.__all__),
    "Errors": "InputError InfeasibleError CutlineWarning",
}
NAMES = " ".join(TOPICS.values()).split()
# Cutline's modules call these on one another. They are no part of the public surface.
INTERNAL = """
about around at at_prevalence averaged base_name class_costs costs_by_row exact_test is_money
is_testable is_across_groups is_about_answers needs_true_negatives require_no_true_negatives
is_saved_by_name is_stale joins_labels log_odds_of map minus needs_bands needs_order of pair_for
plain plus saved_measure scaled sign slack special_data suits_classes suits_order swapped times
with_micro with_negatives_of with_rows
"""


def public(name):
    module, _, member = name.rpartition(".")
    return getattr(cutline.plot if module else cutline, member)


def as_markdown(text, own_name):
    """Double backticks are code. Single ones name something public, which is linked."""

    def link(match):
        is_linked = match[1] in NAMES and match[1] != own_name
        return f"[`{match[1]}`](#{anchor(match[1])})" if is_linked else match[0]

    return re.sub(r"(?<!`)`([\w.]+)`(?!`)", link, text).replace("``", "`")


def heading(name):
    """Functions have brackets, which also keeps the anchors of `cost` and `Cost` apart."""
    return f"class {name}" if inspect.isclass(public(name)) else f"{name}()"


def anchor(name):
    return re.sub(r"[^\w ]", "", heading(name)).lower().replace(" ", "-")


def call(name, function):
    """The signature without its types, which the Parameters section gives in words."""
    signature = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    shown = [parameter for parameter in parameters if parameter.name != "self"]
    return f"{name}{inspect.Signature(shown)}"


def parsed(documented):
    return NumpyDocString(inspect.getdoc(documented))


def body(documented, name):
    docstring = parsed(documented)
    for part in ("Summary", "Extended Summary"):
        yield as_markdown("\n".join(docstring[part]).strip(), name)
    for title in ("Parameters", "Attributes", "Returns", "Raises", "Warns"):
        if docstring[title]:
            yield f"**{title}**"
            yield "\n".join(as_markdown(bullet(entry), name) for entry in docstring[title])
    if docstring["References"]:
        yield "**References**"
        yield "\n".join(docstring["References"])
    if docstring["Examples"]:
        prose, prompt, code = "\n".join(docstring["Examples"]).partition(">>>")
        yield "**Examples**"
        yield as_markdown(prose.strip(), name)
        yield f"```pycon\n{prompt}{code}\n```"


def bullet(entry):
    if entry.name:
        head = f"``{entry.name}``" + (f" ({entry.type})" if entry.type else "")
    else:
        head = f"`{entry.type}`" if entry.type in NAMES else entry.type
    return f"- {head}: {' '.join(entry.desc)}"


def members(kind):
    """A class's public methods and properties, but for those that another public class shows."""
    shown_elsewhere = [base for base in kind.__mro__[1:] if base.__name__ in NAMES]
    for name in dir(kind):
        owner = next(base for base in kind.__mro__ if name in vars(base))
        member = vars(owner)[name]
        function = member.fget if isinstance(member, property) else inspect.unwrap(member)
        is_ours = inspect.isfunction(function) and function.__module__.startswith("cutline.")
        is_public = not name.startswith("_") and name not in INTERNAL.split()
        is_inherited = any(issubclass(base, owner) for base in shown_elsewhere)
        # An override with no docstring of its own adds nothing to what its base class shows.
        if is_ours and is_public and function.__doc__ and not is_inherited:
            yield name, function, isinstance(member, property)


def entry(name):
    documented = public(name)
    yield f"### {heading(name)}"
    if parsed(documented)["Parameters"]:
        yield "```text\n" + wrapped(call(f"cutline.{name}", documented)) + "\n```"
    yield from body(documented, name)
    for member_name, member, is_property in (
        members(documented) if inspect.isclass(documented) else ()
    ):
        shown = member_name if is_property else call(member_name, member)
        yield f"#### `{name}.{shown}`"
        yield from body(member, name)


def wrapped(signature):
    return textwrap.fill(signature, 96, subsequent_indent="    ", break_on_hyphens=False)


def page():
    blocks = [OPENING.strip()]
    contents = ["| Topic | Names |", "|---|---|"]
    for topic, names in TOPICS.items():
        links = (f"[`{name}`](#{anchor(name)})" for name in names.split())
        contents.append(f"| {topic} | {', '.join(links)} |")
    blocks.append("\n".join(contents))
    for topic, names in TOPICS.items():
        blocks.append(f"## {topic}")
        blocks += [block for name in names.split() for block in entry(name)]
    return "\n\n".join(filter(None, blocks)) + "\n"
