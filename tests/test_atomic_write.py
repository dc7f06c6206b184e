import errno

import pytest
from click.testing import CliRunner

from toolchain.atomic_write import create_text_file, lock_output, reserve_outputs
from toolchain.cli import main
from toolchain.errors import ToolchainError


def test_existing_file_needs_replace(tmp_path):
    path = tmp_path / "truth.csv"
    path.write_text("mine")
    with (
        pytest.raises(ToolchainError, match=r"truth\.csv already exists.*--replace"),
        reserve_outputs([path], replace=False),
    ):
        pass
    with reserve_outputs([path], replace=True):
        pass
    assert list(tmp_path.iterdir()) == [path]


def test_second_lock_on_one_output_fails_until_the_first_is_released(tmp_path):
    path = tmp_path / "events.csv"
    with lock_output(path), pytest.raises(ToolchainError, match="Another run is writing"), lock_output(path):
        pass
    with lock_output(path):
        assert not path.exists()


def test_long_names_with_one_prefix_have_separate_locks(tmp_path):
    paths = [tmp_path / f"{'survey_' * 30}{suffix}" for suffix in (".csv", ".html")]
    with reserve_outputs(paths, replace=False):
        assert len(list(tmp_path.iterdir())) == 2


def test_unwritable_output_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ToolchainError, match=r"Cannot write .*events\.csv"), lock_output(tmp_path / "file/events.csv"):
        pass


def test_disk_full_error_gets_the_output_directory(tmp_path):
    with pytest.raises(OSError, match=tmp_path.name), create_text_file(tmp_path / "events.csv"):
        raise OSError(errno.ENOSPC, "No space left on device")


def test_profile_page_does_not_replace_a_table(tmp_path):
    path = tmp_path / "truth.csv"
    path.write_text("mine")
    result = CliRunner().invoke(main, ["profile", "--board", "host", "--html", str(path)])
    assert (result.exit_code, path.read_text()) == (2, "mine")
