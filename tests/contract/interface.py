"""Extracts the public interface of the command line, and compares it with the recording in `released/`.

An interface is a mapping from a name to a list of features. The current one must contain the released one.
"""

import json
import re
import shlex
import tomllib
from collections import defaultdict
from pathlib import Path

import click
from click.testing import CliRunner

from toolchain.cli import main

RELEASED_DIRECTORY = Path(__file__).parent / "released"


def run_command(command_line, *, exit_codes=(0,), stdin=None):
    result = CliRunner().invoke(main, shlex.split(command_line), input=stdin, catch_exceptions=False)
    assert result.exit_code in exit_codes, result.output
    return result


def run_json_command(command_line, *, exit_codes=(0,)):
    return json.loads(run_command(f"{command_line} --json", exit_codes=exit_codes).stdout)


def load_released_interfaces(name):
    return tomllib.loads((RELEASED_DIRECTORY / f"{name}.toml").read_text(encoding="utf-8"))


def find_missing_features(expected, actual):
    """Return the (name, feature) pairs of interface `expected` that `actual` lacks."""
    return [(name, feature) for name in expected for feature in expected[name] if feature not in actual.get(name, ())]


def collect_commands(command=main, name="toolchain"):
    """Return `command` and all its subcommands, by full name."""
    commands = {name: command}
    if isinstance(command, click.Group):
        context = click.Context(command)
        for child in command.list_commands(context):
            commands |= collect_commands(command.get_command(context, child), f"{name} {child}")
    return commands


def describe_parameters(command):
    """Return the features of each option, by flag, and of each argument, by position."""
    parameters, argument_count = {}, 0
    for parameter in command.params:
        features = ["flag" if getattr(parameter, "is_flag", False) else f"nargs={parameter.nargs}"]
        features += [] if parameter.required else ["optional"]
        features += ["multiple"] if parameter.multiple else []
        features += [f"choice={choice}" for choice in getattr(parameter.type, "choices", ())]
        if isinstance(parameter, click.Argument):
            argument_count += 1
            parameters[f"argument {argument_count}"] = features
        else:
            parameters |= dict.fromkeys([*parameter.opts, *parameter.secondary_opts], features)
    return parameters


def collect_json_keys(document):
    """Return the keys of each object in `document`, by JSON path. The items of an array share one path."""
    keys, pending = defaultdict(dict), [("$", document)]
    for path, value in pending:
        if isinstance(value, dict):
            keys[path] |= dict.fromkeys(value)
            pending += [(f"{path}.{key}", item) for key, item in value.items()]
        elif isinstance(value, list):
            pending += [(f"{path}[]", item) for item in value]
    return {path: list(names) for path, names in keys.items() if names}


def read_header(path):
    """Return the cells of the first line of a comma- or tab-separated table."""
    return re.split("[,\t]", Path(path).read_text().splitlines()[0])


def assert_released_keys(name, document):
    assert find_missing_features(load_released_interfaces("json_keys")[name], collect_json_keys(document)) == []
