"""What a program can rely on: the signatures of public names, and the flags of commands."""

import inspect

import typer

import cutline
from cutline.cli.app import app
from tests.release.calls import RESULTS, RULES

# Reached through a rule or a result, and documented.
RULE_MEMBERS = """
predict save to_sql describe to_dict to_json facts threshold value counts measure pos_label
score_column findings tuning direction comparison cost_ratio groups fallback column bands otherwise
labels thresholds shared switched_off min_labels max_labels long calibrations beta classes offsets
log_scale
"""
RESULT_MEMBERS = """
to_dict to_json to_frame summary rule estimate optimism threshold findings counts rows passed
requirements by labels zero_division undefined conventions systems pairs thresholds dropped predict
"""


def parameters(function):
    """Each parameter's position, if it can be given by position, and its default."""
    found = {}
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            continue
        by_position = parameter.kind != parameter.KEYWORD_ONLY
        required = parameter.default is parameter.empty
        found[parameter.name] = {
            "position": position if by_position else None,
            "default": "required" if required else repr(parameter.default),
        }
    return found


def signatures():
    public = {name: getattr(cutline, name) for name in cutline.__all__}
    public |= {f"plot.{name}": getattr(cutline.plot, name) for name in cutline.plot.__all__}
    public["PluginClassifier.fit"] = cutline.PluginClassifier.fit
    public["Holdout.split"] = cutline.Holdout.split
    return {name: signature(value) for name, value in public.items() if callable(value)}


def signature(value):
    if isinstance(value, type) and issubclass(value, Exception):
        return {base.__name__: "catches it" for base in value.__mro__}
    return parameters(value)


def members():
    found = {}
    for makers, names in ((RULES, RULE_MEMBERS), (RESULTS, RESULT_MEMBERS)):
        for case, make in makers.items():
            made = make()
            present = {name: getattr(made, name) for name in names.split() if hasattr(made, name)}
            found[case] = {
                name: parameters(member) if inspect.ismethod(member) else "attribute"
                for name, member in present.items()
            }
    return found


def flags():
    commands = typer.main.get_command(app).commands
    return {name: command_flags(command) for name, command in commands.items()}


def command_flags(command):
    arguments = [p for p in command.params if not p.opts[0].startswith("-")]
    found = {"arguments": [argument.nargs for argument in arguments]}
    for option in command.params:
        if option not in arguments:
            for spelling in (*option.opts, *option.secondary_opts):
                found[spelling] = {
                    "takes a value": not option.is_flag,
                    "repeats": option.multiple,
                    "required": option.required,
                }
    return found
