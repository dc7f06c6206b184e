"""Released options, JSON keys and table columns. Additions pass; removals and renames fail."""

import csv

import pytest

from tests.contract.inputs import JSON_COMMANDS, TABLE_COMMANDS, generate_tones, serve_dataset
from tests.contract.interface import (
    assert_released_keys,
    collect_commands,
    describe_parameters,
    find_missing_features,
    load_released_interfaces,
    read_header,
    run_command,
    run_json_command,
)

RELEASED_OPTIONS = load_released_interfaces("options")


@pytest.mark.parametrize("name", RELEASED_OPTIONS)
def test_command_accepts_released_options(name):
    expected, actual = RELEASED_OPTIONS[name], describe_parameters(collect_commands()[name])
    assert find_missing_features(expected, actual) == []
    assert [flag for flag, features in actual.items() if flag not in expected and "optional" not in features] == []


@pytest.mark.parametrize("command_line", JSON_COMMANDS)
def test_command_prints_released_json_keys(workspace, command_line):
    assert_released_keys(command_line, run_json_command(command_line))


def test_data_fetch_prints_released_json_keys(workspace):
    with serve_dataset() as url:
        assert_released_keys("data fetch", run_json_command(f"data fetch task3 --server {url}"))


@pytest.mark.parametrize("command_line", TABLE_COMMANDS)
def test_table_starts_with_released_columns(workspace, command_line):
    """Audacity's format has no header, so its first row is compared."""
    run_command(command_line)
    expected_columns = load_released_interfaces("headers")[command_line]["columns"]
    assert read_header("table.txt")[: len(expected_columns)] == expected_columns


def test_detect_prints_released_columns_for_standard_input(workspace):
    result = run_command("detect tones - --rate 16000", stdin=generate_tones(3).tobytes())
    header, *rows = csv.reader(result.stdout.splitlines())
    assert header[:7] == ["file", "label", "start_s", "end_s", "score", "start_time", "end_time"]
    assert [row[:2] for row in rows] == [["stdin", "tone"]] * 3
