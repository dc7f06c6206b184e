import pytest

pytest.register_assert_rewrite("tests.contract.interface")


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """A working directory with the synthetic inputs and a copy of the stored data."""
    from tests.contract.inputs import copy_stored_data, write_inputs

    monkeypatch.chdir(tmp_path)
    write_inputs()
    copy_stored_data()
