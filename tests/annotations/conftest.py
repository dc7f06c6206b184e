import pytest

from tests.support.tables import read_annotations


@pytest.fixture
def read_table(tmp_path):
    def read_text_table(text, **options):
        (tmp_path / "table.txt").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_annotations(tmp_path / "table.txt", **options)

    return read_text_table
