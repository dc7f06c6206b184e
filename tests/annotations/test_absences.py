"""Rows that are not calls: absences, unknown sounds, placeholders and totals."""

import pytest

from toolchain.errors import ToolchainError


def create_table(header, *rows):
    """Return a table whose row N starts at N seconds."""
    return f"file,start,end,{header}\n" + "".join(f"a.wav,{n},{n + 1},{row}\n" for n, row in enumerate(rows))


@pytest.mark.parametrize(
    ("header", "rows", "expected"),
    [
        ("wren", ["1", "0", "NA"], [(0, "wren"), (2, "")]),
        ("wren,owl", ["1.0,0.0", "0.0,0.0", "1.0,1.0"], [(0, "wren"), (2, "wren"), (2, "owl")]),
        ("wren,notes", ["TRUE,faint", "FALSE,wind"], [(0, "wren")]),
        ("Powerful Owl,site", ["yes,oak", "no,oak"], [(0, "Powerful Owl")]),
        ("label", ["TRUE", "FALSE"], [(0, "POS")]),
        ("species,present", ["wren,1", "wren,0", "wren,"], [(0, "wren"), (2, "")]),
        ("Art,detected", ["wren,Y", "wren,N"], [(0, "wren")]),
        ("species,heard", ["wren,x", "wren,0"], [(0, "wren")]),
        ("species,detection", ["wren,0", "wren,2"], [(0, "wren"), (1, "wren")]),
        ("species,label", ["wren,1", "wren,0"], [(0, "wren")]),
        ("species,status", ["wren,Present", "wren,Absent"], [(0, "wren")]),
        ("species,count", ["wren,3", "wren,0", "wren,"], [(0, "wren"), (2, "wren")]),
        ("species,overlap", ["wren,1", "wren,0"], [(0, "wren"), (1, "wren")]),
        ("label", ["wren", "No call", "absent"], [(0, "wren")]),
        ("label", ["0", "1", "2"], [(0, "0"), (1, "1"), (2, "2")]),
        ("label", ["n", "y"], [(0, "n"), (1, "y")]),
        ("label", ["NA", "unk", "Unknown", "?"], [(0, ""), (1, ""), (2, ""), (3, "")]),
    ],
)
def test_absences_are_skipped_and_unknown_sounds_have_no_label(read_table, header, rows, expected):
    assert [(row.start_s, row.label) for row in read_table(create_table(header, *rows))] == expected


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        ("label", ["1", "0"], "could be a class name or an absence"),
        ("wren", ["1", "0", "maybe"], "'maybe' among 0, 1"),
        ("Art,vorhanden", ["wren,1", "wren,0"], "could be in 'Art' or 'vorhanden'"),
        ("species,correct", ["wren,1", "wren,0"], "'correct' marks as false"),
    ],
)
def test_possible_absences_are_rejected(read_table, header, rows, message):
    with pytest.raises(ToolchainError, match=message):
        read_table(create_table(header, *rows))


def test_explicit_label_column_makes_zero_a_class_name(read_table):
    assert [row.label for row in read_table(create_table("label", "1", "0"), label_column="label")] == ["1", "0"]


@pytest.mark.parametrize("placeholder", ["c.wav,,,", "c.wav,NA,NA,NA"])
def test_recording_listed_without_times_has_no_annotation(read_table, placeholder):
    table = create_table("label", "wren")
    assert read_table(f"{table}{placeholder}\n") == read_table(table)


@pytest.mark.parametrize("row", ["c.wav,,,wren", "c.wav;1;2;wren", "c.wav 1 2 wren"])
def test_call_without_readable_times_is_rejected(read_table, row):
    with pytest.raises(ToolchainError, match="line 3: the start is empty"):
        read_table(create_table("label", "wren") + row)


def test_label_that_resembles_a_total_is_kept(read_table):
    rows = read_table("label,file,start,end\nsum,a.wav,1,2\ntotal,a.wav,3,4\nTotal,,4,6\nSum,2 calls,,\n")
    assert [(row.label, row.start_s) for row in rows] == [("sum", 1), ("total", 3)]
    assert [row.label for row in read_table("label,start,end,\nsum,1,2,\n")] == ["sum"]
