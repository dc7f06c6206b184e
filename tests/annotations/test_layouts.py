"""Headings, time notations and the layouts of other tools."""

from dataclasses import replace

import pytest

from toolchain.annotations.annotation import Annotation, drop_duplicates
from toolchain.annotations.reader import NotATableError
from toolchain.annotations.table_names import get_recording_stems
from toolchain.errors import ToolchainError

WREN = Annotation("a.wav", "wren", 130, 132.5)
RAVEN_HEADER = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\t"
KALEIDOSCOPE_HEADER = "INDIR,FOLDER,IN FILE,OFFSET,DURATION,"


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("start,length", "130,2.5"),
        ("from,to", "130,132.5"),
        ("onset,offset", "130,132.5"),
        ("onset,offset,duration", "130,132.5,600"),
        ("start,offset,duration", "130,4000,2.5"),
        ("offset,duration", "130,2.5"),
        ("start,stop,duration", "130,132.5,600"),
        ("onset_ms,offset_ms", "130000,132500"),
        ("Start (sec),Duration (ms)", "130,2500"),
        ("Start (min),Duration (s)", "2.16666666667,2.5"),
        ("start_min,start_s,end_s", "2,130,132.5"),
        ("start,end", "2:10,2:12.5"),
        ("start,end", '0:02:10,"00:02:12,500"'),
        ("Start (mm:ss),duration", "02:10,2.5"),
    ],
)
def test_time_columns_are_converted_to_seconds(read_table, header, cells):
    assert read_table(f"file,label,{header}\na.wav,wren,{cells}\n") == [WREN]


def test_inventory_of_recordings_is_not_an_annotation_table(read_table):
    with pytest.raises(NotATableError, match="starts at a date"):
        read_table("site,from,to\nnorth,2024-05-01,2024-05-09\n")
    with pytest.raises(NotATableError, match="starts at a date"):
        read_table("file,start_time,duration,site\na.wav,2024-05-01 06:00:00,3600,north\n")


def test_times_over_an_hour_are_offsets(read_table):
    [row] = read_table("file,label,start,end\nS4A_20240501_060000.wav,wren,1:02:10,75:00\n")
    assert (row.start_s, row.end_s) == (3730, 4500)


@pytest.mark.parametrize(
    ("header", "cells", "message"),
    [
        ("start_ms,duration", "1000,2", "only one of 'start_ms' and 'duration' states a unit"),
        ("start_sample,end_sample", "16000,32000", "has no header"),
        ("start (mm.ss),end (mm.ss)", "2.10,2.12", "'2.10', is not a time"),
        ("start_min,start_sec,end_min,end_sec", "2,10,2,12", "splits a time"),
        ("start,end", "02:10:00,02:12:00", "could be m:ss"),
        ("start,end", "06:02:10,06:02:12", "could be a time of day"),
    ],
)
def test_ambiguous_times_are_rejected(read_table, header, cells, message):
    with pytest.raises(ToolchainError, match=message):
        read_table(f"file,label,{header}\nS4A_20240501_060000.wav,wren,{cells}\n")


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("Aufnahme", "a.WAV", "a.WAV"),
        ("sound.files,selec", "a.wav,1", "a.wav"),
        ("recording_id", "a", "a"),
        ("recording,source", "7,a.flac", "a.flac"),
        ("name,location", "a.wav,site/a.wav", "site/a.wav"),
        ("folder,file", "north,a.wav", "north/a.wav"),
    ],
)
def test_file_column_is_detected_and_is_not_the_label(read_table, header, cells, expected):
    assert read_table(f"{header},start,end,Art\n{cells},130,132.5,wren\n") == [replace(WREN, file=expected)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Audiofilename,Starttime,Endtime\na.wav,1,2\n", "no column of labels"),
        ("1\t2\ta.wav\n", "holds file names"),
        ("original,excerpt,start,end,label\na.wav,b.wav,1,2,wren\n", "could be named in 'original' or 'excerpt'"),
    ],
)
def test_file_names_with_no_clear_role_are_rejected(read_table, text, message):
    with pytest.raises(ToolchainError, match=message):
        read_table(text)


@pytest.mark.parametrize(
    ("text", "file"),
    [
        ("Start (s),End (s),Scientific name,Common name,Confidence\n3.0,6.0,{latin},{name},0.81\n", None),
        (
            "Start (s),End (s),Scientific name,Common name,Confidence,File\n3,6,{latin},{name},0.81,/s/n/a.wav\n",
            "/s/n/a.wav",
        ),
        ("filepath,start,end,scientific_name,common_name,confidence,model\na.wav,3,6,{latin},{name},0.81,x\n", "a.wav"),
        (
            KALEIDOSCOPE_HEADER + "scientific_name,common_name,confidence\n/s,n,a.wav,3,3,{latin},{name},0.81\n",
            "/s/n/a.wav",
        ),
        (KALEIDOSCOPE_HEADER + "TOP1MATCH,TOP1DIST\n/s,n,a.wav,3.0,3.0,{name},0.81\n", "/s/n/a.wav"),
        (
            RAVEN_HEADER + "Species Code\tCommon Name\tConfidence\n1\tSpectrogram 1\t1\t3\t6\twinwre4\t{name}\t0.81\n",
            None,
        ),
        (
            RAVEN_HEADER + "Common Name\tSpecies Code\tConfidence\tBegin Path\tFile Offset (s)\n"
            "1\tSpectrogram 1\t1\t0\t3\tnocall\tnocall\t1.0\tquiet.wav\t0\n"
            "2\tSpectrogram 1\t1\t63\t66\t{name}\twinwre4\t0.81\ta.wav\t3\n",
            "a.wav",
        ),
        ("3.0\t6.0\t{latin}, {name}\t0.8100\n", None),
        ("3.0\t6.0\t{latin}_{name}\t0.81\n", None),
    ],
)
@pytest.mark.parametrize("space", [" ", "\xa0"])
def test_birdnet_layouts_give_common_name_and_score(read_table, text, file, space):
    text = text.format(latin=f"Troglodytes{space}troglodytes", name=f"Eurasian{space}Wren")
    assert [replace(row, channel=None) for row in read_table(text)] == [
        Annotation(file, "Eurasian Wren", 3, 6, score=0.81)
    ]


def test_birdnet_audacity_labels_have_two_name_columns(read_table):
    text = "0\t3\tDog_Dog\t0.5\n3\t6\tStrix aluco_Tawny Owl\t0.5\n6\t9\tblue_whale\t0.5\n"
    assert [row.label for row in read_table(text)] == ["Dog", "Tawny Owl", "blue_whale"]
    assert [row.label for row in read_table(text, label_column="Scientific name")] == [
        "Dog",
        "Strix aluco",
        "blue_whale",
    ]


def test_kaleidoscope_channels_start_at_zero_and_only_auto_id_has_a_score(read_table):
    text = (
        "IN FILE,CHANNEL,OFFSET,DURATION,OUT FILE FS,AUTO ID*,MATCH RATIO,MANUAL ID\n"
        "a.wav,1,130,2.5,a_1_130.wav,NoID,0.5,wren\n"
    )
    assert read_table(text, label_column="manual id") == [replace(WREN, channel=2)]
    assert read_table(text, label_column="auto id") == [replace(WREN, label="", channel=2, score=0.5)]
    with pytest.raises(ToolchainError, match="--label-column"):
        read_table(text)


@pytest.mark.parametrize(
    ("cells", "expected"), [(["2", "", "1.0"], [2, None, 1]), (["1", "0"], [2, 1]), (["Right", "both"], [2, None])]
)
def test_channel_column_is_one_based(read_table, cells, expected):
    rows = read_table("label,start,end,channel\n" + "".join(f"wren,1,2,{cell}\n" for cell in cells))
    assert [row.channel for row in rows] == expected


def test_raven_selection_on_several_channels_has_no_channel(read_table):
    rows = read_table(RAVEN_HEADER + "Species\n1\tW\t1\t1\t2\twren\n2\tW\t2\t5\t6\twren\n1\tW\t2\t1\t2\twren\n")
    assert [(row.start_s, row.channel) for row in rows] == [(1, None), (5, 2)]


def test_dcase_presence_columns_give_their_heading_as_label(read_table):
    text = "Audiofilename,Starttime,Endtime,AMRE,OVEN\na.wav,1,2,POS,POS\na.wav,3,4,NEG,NEG\na.wav,5,6,UNK,POS\n"
    assert [(row.start_s, row.label) for row in read_table(text)] == [(1, "AMRE"), (1, "OVEN"), (5, "OVEN"), (5, "")]
    assert [(row.start_s, row.label) for row in read_table(text, label_column="amre")] == [(1, "AMRE"), (5, "")]
    assert read_table(text.replace("POS,POS", "pos,POS.")) == read_table(text)
    with pytest.raises(ToolchainError, match="'AMRE' has 'maybe' among NEG, POS"):
        read_table(text.replace("UNK", "maybe"))


@pytest.mark.parametrize(
    ("table_name", "expected"),
    [
        ("a.b.txt", ["a.b", "a"]),
        ("a.b.WAV.txt", ["a.b.WAV", "a.b"]),
        ("a.2.Table.1.selections.txt", ["a.2"]),
        ("a.2.BirdNET.selection.table.txt", ["a.2"]),
        ("a.BirdNET.results.kaleidoscope.csv", ["a"]),
    ],
)
def test_recording_stems_end_at_a_known_suffix(table_name, expected):
    assert get_recording_stems(table_name) == expected


def test_duplicates_on_different_channels_merge():
    other = replace(WREN, low_hz=100, channel=2)
    assert drop_duplicates([replace(WREN, channel=1), other, replace(WREN, channel=2), other]) == [WREN, other]
