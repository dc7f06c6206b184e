from datetime import datetime, time, timedelta

import openpyxl
import pytest

from tests.support.tables import read_annotations
from toolchain.annotations import reader
from toolchain.annotations.annotation import Annotation
from toolchain.errors import ToolchainError

HEADER = ["file", "label", "start", "end"]
TABLE = [HEADER, ["a.wav", "wren", 1, 2]]
UNNAMED_TABLE = [row[1:] for row in TABLE]


@pytest.fixture
def read_workbook(tmp_path):
    def round_trip_workbook(sheets, *, number_format=None):
        workbook = openpyxl.Workbook()
        for title, rows in sheets.items():
            sheet = workbook.create_sheet(title)
            sheet.sheet_state = "hidden" if title == "hidden" else "visible"
            for row in rows:
                sheet.append(row)
            if number_format:
                sheet["C2"].number_format = sheet["D2"].number_format = number_format
        workbook.save(tmp_path / "labels.xlsx")
        return read_annotations(tmp_path / "labels.xlsx")

    return round_trip_workbook


@pytest.mark.parametrize(
    ("start", "end", "number_format", "expected"),
    [
        (1.234, 1200, "#,##0", (1.234, 1200)),
        ("2:10", "132.5", "@", (130, 132.5)),
        (time(2, 10), time(2, 12), "h:mm", (130, 132)),
        (time(0, 2, 10), time(0, 3), "h:mm:ss", (130, 180)),
        (time(0, 2, 10), time(0, 2, 12, 500_000), "mm:ss.0", (130, 132.5)),
        (timedelta(seconds=3730), timedelta(hours=25), "[h]:mm:ss", (3730, 90_000)),
    ],
)
def test_cells_are_read_as_typed(read_workbook, start, end, number_format, expected):
    rows = read_workbook({"calls": [HEADER, [" a.wav", 7, start, end]]}, number_format=number_format)
    assert rows == [Annotation("a.wav", "7", *expected)]


def test_datetime_cells_are_clock_times(read_workbook):
    header = ["filename", "annotation", "start_datetime", "end_datetime"]
    times = datetime(2014, 2, 18, 21, 0, 3), datetime(2014, 2, 18, 21, 1)
    [row] = read_workbook({"calls": [header, ["2014-02-18T21-00-00_000.wav", "bma", *times]]})
    assert (row.start_s, row.end_s) == (3, 60)


def test_every_visible_sheet_with_a_table_is_read(read_workbook):
    sheets = {"about": [["Survey"]], "north": [["Title"], [], *TABLE], "hidden": TABLE, "b.wav": UNNAMED_TABLE}
    assert read_workbook(sheets) == [Annotation(file, "wren", 1, 2) for file in ("a.wav", "b.wav")]


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ({"one": TABLE, "two": TABLE}, "sheets 'one' and 'two' both annotate"),
        ({"one": UNNAMED_TABLE, "two": UNNAMED_TABLE}, "sheet 'one' names no recording"),
        ({"one": [HEADER, ["a.wav", "wren", 1, "=C2+1"]]}, "sheet 'one', line 2: the end is empty"),
        ({"one": [HEADER, ["a.wav", "wren", timedelta(hours=25, minutes=10), timedelta(hours=26)]]}, "could be m:ss"),
        ({"about": [["Survey"]]}, "has no header"),
    ],
)
def test_ambiguous_workbook_is_rejected(read_workbook, sheets, message):
    with pytest.raises(ToolchainError, match=message):
        read_workbook(sheets)


def test_size_limit_applies_to_uncompressed_data(read_workbook, monkeypatch):
    monkeypatch.setattr(reader, "MAX_TABLE_BYTES", 10_000)
    with pytest.raises(ToolchainError, match="uncompressed"):
        read_workbook({"calls": TABLE})


def test_corrupt_workbook_raises_an_error_and_is_not_skipped(tmp_path):
    (tmp_path / "labels.xlsx").write_bytes(b"PK")
    with pytest.raises(ToolchainError, match=r"labels\.xlsx is not a readable") as raised:
        read_annotations(tmp_path / "labels.xlsx")
    assert not isinstance(raised.value, reader.NotATableError)
