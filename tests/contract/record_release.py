"""Rewrites the recordings in `released/` from the `toolchain` package on `sys.path`. Run it only on a release:

    python -m tests.contract.record_release

The presets, models, card and flash image beside them are inputs. They were written by format version 1, and stay.
"""

import contextlib
import json
import shutil
import tempfile

from tests.contract import inputs
from tests.contract.interface import (
    RELEASED_DIRECTORY,
    collect_commands,
    collect_json_keys,
    describe_parameters,
    read_header,
    run_command,
    run_json_command,
)


@contextlib.contextmanager
def enter_workspace():
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        inputs.write_inputs()
        inputs.copy_stored_data()
        yield


def write_interfaces(name, interfaces):
    sections = [
        f"[{json.dumps(title)}]\n"
        + "".join(f"{json.dumps(key)} = {json.dumps(value)}\n" for key, value in rows.items())
        for title, rows in interfaces.items()
    ]
    (RELEASED_DIRECTORY / f"{name}.toml").write_text("\n".join(sections))


def record_json_keys():
    documents = {}
    for line in [*inputs.JSON_COMMANDS, inputs.BENCHMARK_COMMAND, inputs.HOST_BENCHMARK_COMMAND]:
        with enter_workspace():
            documents[line] = run_json_command(line, exit_codes=(0, 1))
    with enter_workspace(), inputs.serve_dataset() as url:
        documents[inputs.PROFILE_COMMAND] = run_json_command(inputs.PROFILE_COMMAND.format(model="yellowhammer"))
        documents["data fetch"] = run_json_command(f"data fetch task3 --server {url}")
    write_interfaces("json_keys", {line: collect_json_keys(document) for line, document in documents.items()})


def record_tables():
    tables = {}
    for line in inputs.TABLE_COMMANDS:
        with enter_workspace():
            run_command(line)
            tables[line] = {"columns": read_header("table.txt")}
    write_interfaces("headers", tables)
    with enter_workspace():
        run_command(inputs.PULL_COMMAND)
        for model, audio in inputs.STORED_MODELS.items():
            run_command(f"detect {model} {audio} --out {model}.csv")
        for name in [*inputs.PULL_TABLES, *(f"{model}.csv" for model in inputs.STORED_MODELS)]:
            shutil.copy(name, RELEASED_DIRECTORY / "outputs")


if __name__ == "__main__":
    write_interfaces("options", {name: describe_parameters(command) for name, command in collect_commands().items()})
    record_tables()
    record_json_keys()
