import crowsetta
import pytest

from tests.support.tables import read_annotations
from toolchain.annotations.annotation import Annotation
from toolchain.errors import ToolchainError

CLEAN_TABLE = "file,label,start_s,end_s\na b.wav,mésange,1.5,2.25\nb.wav,wren,1200,1234.5\n"
EXPECTED_ROWS = [Annotation("a b.wav", "mésange", 1.5, 2.25), Annotation("b.wav", "wren", 1200, 1234.5)]
RAVEN_HEADER = "Selection\tView\tBegin Time (s)\tEnd Time (s)\t"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN_TABLE,
        "\ufeff" + CLEAN_TABLE.replace("\n", "\r\n"),
        CLEAN_TABLE.replace("\n", "\r"),
        CLEAN_TABLE + "Total,,1201.5,1236.75\n",
        CLEAN_TABLE.replace(",", ", "),
        CLEAN_TABLE.replace("é", "e\u0301"),
        "Survey, 2024\n\n" + CLEAN_TABLE.replace("\nb.wav", "\n,,,\nfile,label,start_s,end_s\nb.wav"),
        "File;LABEL;Start (s);End (s);Notes\na b.wav;mésange;1,5;2,25;far, faint\nb.wav;wren;1.200;1.234,5\n",
        'file,label,start_s,end_s,notes\na b.wav,mésange,1.5,2.25,"far,\n2 birds"\nb.wav,wren,1200,1234.5,\n',
        "file,label,start_s,end_s,low_hz,Confidence\na b.wav,mésange,1.5,2.25,NA,high\nb.wav,wren,1200,1234.5,,?\n",
        CLEAN_TABLE.replace("1200,1234.5", '"1,200","1,234.5"'),
        CLEAN_TABLE.replace("1.5,2.25", '"1,5","2,25"').replace("1234.5", '"1 234,5"'),
    ],
)
def test_spreadsheet_variants_parse_to_the_same_rows(read_table, text):
    assert read_table(text) == EXPECTED_ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN_TABLE.encode("utf-16"), "not UTF-8"),
        (CLEAN_TABLE.encode("utf-16-le"), "not UTF-8"),
        (CLEAN_TABLE.encode("cp1252"), "table.txt is not UTF-8 .* --encoding"),
        (
            RAVEN_HEADER + 'Species\tNotes\n1\tW\t1\t2\ta\t"faint\n2\tW\t3\t4\ta\t\n',
            "line 2: a quotation mark is not closed",
        ),
        (
            RAVEN_HEADER + 'Species\tNotes\n1\tW\t1\t2\ta\t"\n2\tW\t3\t4\ta\t"\n',
            "line 2: a quotation mark is not closed",
        ),
        ("t1,t2\n1,2\n", "no header with start_s and end_s"),
        (CLEAN_TABLE.replace("1.5", "soon"), "line 2: the start, 'soon', is not a plain number"),
        (CLEAN_TABLE.replace("1.5", "0:75"), "line 2: the start, '0:75', is not a time from the start"),
        (CLEAN_TABLE.replace("2.25", "inf"), "not a finite number"),
        (CLEAN_TABLE.replace("2.25", "1"), "line 2: 1.5 s to 1 s is not a valid interval"),
        (CLEAN_TABLE.replace("\nb.wav", "\n"), "line 3: the file is empty"),
        (CLEAN_TABLE.replace("2.25", "2,25"), "line 2: more cells than headings"),
        (CLEAN_TABLE.replace("2.25", '"2,25"'), "does not have the decimal mark"),
        ("label,label,start_s,end_s\na,b,1,2\n", "two columns named 'label'"),
        (CLEAN_TABLE.replace("file", "label"), "the column 'label' holds file names"),
        ('label,start_s,end_s\nwren,"1,234","2,345"\n', "decimal comma or a thousands separator"),
        (RAVEN_HEADER + "Species\tClass\n1\tW\t1\t2\ta\tb\n", "'Species' or 'Class'. Choose one with --label-column"),
        (RAVEN_HEADER + "Peak Freq (Hz)\n1\tW\t1\t2\t440\n", "no column of labels"),
        ("annotation,annotator,start_s,end_s\n,miller,1,2\n", "no column of labels"),
        (
            RAVEN_HEADER + "Begin File\tSpecies\n1\tW\t1\t2\ta.wav\tx\n2\tW\t9\t10\tb.wav\tx\n",
            "measurement File Offset",
        ),
    ],
)
def test_invalid_table_raises_an_error_with_the_cause(read_table, text, message):
    with pytest.raises(ToolchainError, match=message):
        read_table(text)


def test_raven_selections_are_deduplicated_and_use_file_offsets(read_table):
    rows = read_table(
        RAVEN_HEADER + "Begin File\tFile Offset (s)\tWho\n"
        "1\tWaveform 1\t1\t2\ta.wav\t1\twren\n1\tSpectrogram 1\t1\t2\ta.wav\t1\twren\n"
        "2\tWaveform 1\t63\t63.5\tb.wav\t3\towl\n2\tSpectrogram 1\t63\t63.5\tb.wav\t3\towl\n"
    )
    assert rows == [Annotation("a.wav", "wren", 1, 2), Annotation("b.wav", "owl", 3, 3.5)]


def test_label_column_option_selects_the_column(read_table):
    assert read_table(RAVEN_HEADER + "Species\tClass\n1\tW\t1\t2\ta\tb\n", label_column="class")[0].label == "b"


def test_audacity_labels_parse_with_and_without_frequencies(read_table):
    assert read_table('0,5\t1,250\t"song"\n\\\t200\t-1,0\n2\t2\tclick\n') == [
        Annotation(None, '"song"', 0.5, 1.25, low_hz=200),
        Annotation(None, "click", 2, 2),
    ]


def test_quoted_audacity_labels_are_unquoted(read_table):
    assert read_table('"5.0E-01"\t"1.25"\t"song"\n') == [Annotation(None, "song", 0.5, 1.25)]


def test_real_raven_and_audacity_files_match_crowsetta(shared_data):
    path = shared_data / "formats/crowsetta/Recording_1_Segment_02.Table.1.selections.txt"
    boxes = crowsetta.formats.bbox.Raven.from_file(path, annot_col="Species").to_bbox()
    assert [(a.label, a.start_s, a.end_s, a.low_hz, a.high_hz) for a in read_annotations(path)] == [
        (box.label, box.onset, box.offset, box.low_freq, box.high_freq) for box in boxes
    ]
    assert read_annotations(shared_data / "formats/opensoundscape/EmptyExample.Table.1.selections.txt") == []
    (incomplete_table,) = shared_data.glob("formats/opensoundscape/MSD*")
    assert [row.label for row in read_annotations(incomplete_table)[-2:]] == ["EATO", ""]
    assert read_annotations(shared_data / "formats/crowsetta/spinetail.txt")[1].high_hz == 8866.920898


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8"])
def test_encoding_selects_the_codec(read_table, encoding):
    assert read_table(CLEAN_TABLE.encode(encoding.replace("utf-8", "utf-8-sig")), encoding=encoding) == EXPECTED_ROWS
