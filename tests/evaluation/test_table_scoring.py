"""`score` on other tools' tables and on directories of tables."""

import json

import pytest
from click.testing import CliRunner

from toolchain.cli import main

PLAIN_HEADER = "file,label,start_s,end_s\n"
SCORED_HEADER = "file,label,start_s,end_s,score\n"
BIRDNET_TABLE = (
    "Start (s),End (s),Scientific name,Common name,Confidence,File\n3,6,Strix aluco,Tawny Owl,0.8,/s/a.wav\n"
)
RAVEN_HEADER = "Selection\tBegin Time (s)\tEnd Time (s)\tAnnotation\n"


@pytest.fixture
def run_score(tmp_path):
    def write_argument(name, content):
        """A dict of tables by relative path is a directory; a (file name, text) tuple names a single table."""
        name, content = content if isinstance(content, tuple) else (name, content)
        for table, text in content.items() if isinstance(content, dict) else [("", content)]:
            path = tmp_path / name / table
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return str(tmp_path / name)

    def run_command(truth, predicted, *options):
        """Return (tp, fp, fn) by label, or None if the tables were rejected, and the standard error."""
        paths = write_argument("truth", truth), write_argument("predicted", predicted)
        result = CliRunner().invoke(main, ["score", *paths, "--json", *options], catch_exceptions=False)
        if result.exit_code == 2:
            return None, result.stderr
        classes = json.loads(result.stdout)["classes"]
        return {label: (c["tp"], c["fp"], c["fn"]) for label, c in classes.items()}, result.stderr

    return run_command


def create_swapped_tables(heading, suffix):
    header = f"{heading},start,end,label\n"
    return [f"{header}{a}{suffix},1,2,wren\n{b}{suffix},11,12,wren\n" for a, b in (("n", "s"), ("s", "n"))]


@pytest.mark.parametrize(
    ("heading", "suffix", "options"),
    [
        ("filepath", "", []),
        ("rec", "", []),
        ("audio", "", []),
        ("Aufnahme", ".wav", []),
        ("Aufnahme", "", ["--file-column", "Aufnahme"]),
    ],
)
def test_detections_in_the_wrong_recording_do_not_match(run_score, heading, suffix, options):
    assert run_score(*create_swapped_tables(heading, suffix), *options) == ({"wren": (0, 2, 2)}, "")


@pytest.mark.parametrize("truth", [create_swapped_tables("Aufnahme", "")[0], PLAIN_HEADER + "n.wav,wren,11,12\n"])
def test_unrecognized_column_of_recordings_is_rejected(run_score, truth):
    counts, message = run_score(truth, create_swapped_tables("Aufnahme", "")[1])
    assert counts is None
    assert "'Aufnahme' may name recordings" in message


def test_two_tables_without_files_get_a_note_unless_their_names_agree(run_score):
    assert "Neither table has a column of files" in run_score("1\t2\twren\n", "1\t2\twren\n")[1]
    assert run_score(("a.txt", "1\t2\twren\n"), ("a.wav.txt", "1\t2\twren\n")) == ({"wren": (1, 0, 0)}, "")


@pytest.mark.parametrize(
    ("label", "options"),
    [("Tawny Owl", []), ("Strix aluco", []), ("Strix aluco", ["--label-column", "Scientific name"])],
)
@pytest.mark.parametrize("order", [1, -1])
def test_either_birdnet_name_matches_on_either_side(run_score, label, options, order):
    assert run_score(*[f"{PLAIN_HEADER}a.wav,{label},3.2,5.9\n", BIRDNET_TABLE][::order], *options) == (
        {label: (1, 0, 0)},
        "",
    )


def test_label_column_can_be_repeated_and_must_exist(run_score):
    truth, predicted = "file,start,end,a,b\na.wav,1,2,x,owl\n", "file,start,end,c,d\na.wav,1,2,y,owl\n"
    assert run_score(truth, predicted, "--label-column", "b", "--label-column", "d")[0] == {"owl": (1, 0, 0)}
    assert "Neither table has a column 'e'" in run_score(BIRDNET_TABLE, BIRDNET_TABLE, "--label-column", "e")[1]


def test_equal_rows_count_once(run_score):
    counts, notes = run_score(
        PLAIN_HEADER + "a.wav,owl,1,2\nA.flac,Owl,1,2\n", SCORED_HEADER + "a.wav,owl,1,2,0.9\n" * 2
    )
    assert (counts, notes) == ({"Owl": (1, 0, 0)}, "2 row(s) repeat another row, and count once.\n")


def test_simultaneous_calls_in_different_bands_are_not_duplicates(run_score):
    assert run_score("label,start,end,low_hz\nowl,1,2,100\nowl,1,2,900\n", "1\t2\towl\n")[0] == {"owl": (1, 0, 1)}


@pytest.mark.parametrize(("min_iou", "match_count"), [("0.3", 0), ("0.25", 0), ("0.249", 1), ("0", 1)])
def test_min_iou_is_exclusive_and_overlapping_misses_are_reported(run_score, min_iou, match_count):
    truth, predicted = (
        PLAIN_HEADER + "a.wav,owl,1,2\na.wav,owl,9,10\n",
        PLAIN_HEADER + "a.wav,owl,0,4\na.wav,owl,10,11\n",
    )
    counts, notes = run_score(truth, predicted, "--min-iou", min_iou)
    assert counts == {"owl": (match_count, 2 - match_count, 2 - match_count)}
    assert notes.startswith(f"1 missed call(s) overlap a detection, but at an IoU of {min_iou} ") == (not match_count)


def test_unknown_rows_and_unmatched_detections_on_them_are_left_out(run_score):
    header = "Audiofilename,Starttime,Endtime"
    truth = f"{header},Q\na.wav,1,2,POS\na.wav,2,6,UNK\na.wav,8,9,NEG\n"
    counts, notes = run_score(truth, f"{header}\na.wav,1,2.1\na.wav,5,6\na.wav,8,9\n")
    assert counts == {"Q": (1, 1, 0)}
    assert "1 unmatched detection(s) overlap a true row with no label" in notes


def test_directory_of_audacity_tables_matches_by_relative_path(run_score):
    truth = PLAIN_HEADER + "n/a.wav,owl,1,2\ns/a.wav,owl,5,6\nb.wav,owl,1,2\nc.wav,owl,1,2\n"
    tables = {"n/a.wav.txt": "1\t2\towl\n", "s/a.wav.txt": "1\t2\towl\n", "b.txt": "", "README.txt": "Survey"}
    counts, notes = run_score(truth, tables | {"birdnet.analyze-params.csv": "a,b\n", "._b.txt": b"\0\5"})
    assert counts == {"owl": (1, 1, 3)}
    assert "1 file(s) with calls have no table of detections, such as c." in notes
    assert "README.txt" in notes


def test_per_recording_truth_covers_only_its_recordings(run_score):
    tables = {"a.Table.1.selections.txt": RAVEN_HEADER + "1\t1\t2\towl\n", "b.Table.1.selections.txt": RAVEN_HEADER}
    predicted = PLAIN_HEADER + "a.wav,owl,1,2\nb.wav,owl,1,2\nc.wav,owl,1,2\n"
    counts, notes = run_score(tables, predicted)
    assert counts == {"owl": (1, 1, 0)}
    assert "such as c. They are left out" in notes
    assert run_score(next(iter(tables.items())), predicted)[0] == {"owl": (1, 0, 0)}


def test_equal_names_in_tables_of_different_subdirectories_are_not_pooled(run_score):
    tables = {"n/calls.csv": PLAIN_HEADER + "a.wav,owl,1,2\n", "s/calls.csv": PLAIN_HEADER + "a.wav,owl,5,6\n"}
    assert run_score(tables, PLAIN_HEADER + "n/a.wav,owl,5,6\ns/a.wav,owl,5,6\n")[0] == {"owl": (1, 1, 1)}


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        ({"a.txt": "owl at 1 s", "b.txt": ""}, "a.txt has no header"),
        ({"calls.csv": "t1,t2\n1,2\n", "a.txt": ""}, "calls.csv has no header"),
        ({"other.txt": "1\t2\towl\n"}, "is named after a recording"),
        ({"a.wav": ""}, "contains no annotation table"),
    ],
)
def test_directory_with_unusable_tables_is_rejected(run_score, truth, message):
    counts, error = run_score(truth, PLAIN_HEADER + "a.wav,owl,1,2\n")
    assert counts is None
    assert message in error


def test_absolute_paths_from_another_computer_are_paired(run_score):
    truth = PLAIN_HEADER + "D:\\audio\\n\\a.wav,owl,1,2\nD:\\audio\\s\\a.wav,owl,5,6\n"
    counts, notes = run_score(truth, PLAIN_HEADER + "/mnt/n/a.wav,owl,1,2\n/mnt/s/a.wav,owl,1,2\n")
    assert counts == {"owl": (1, 1, 1)}
    assert "/mnt/n/a is taken to be d:/audio/n/a" in notes
    assert "paired in several ways" in run_score(truth, PLAIN_HEADER + "/mnt/a.wav,owl,1,2\n")[1]


def test_reference_and_predicted_tables_use_separate_encodings(run_score):
    text = PLAIN_HEADER + "a.wav,mésange,1,2\n"
    cp1252_bytes, expected = text.encode("cp1252"), ({"mésange": (1, 0, 0)}, "")
    assert "predicted is not UTF-8" in run_score(text, cp1252_bytes)[1]
    assert run_score(cp1252_bytes, cp1252_bytes, "--encoding", "cp1252") == expected
    assert "--predicted-encoding" in run_score(cp1252_bytes, text, "--encoding", "cp1252")[1]
    assert run_score(cp1252_bytes, text, "--encoding", "cp1252", "--predicted-encoding", "utf-8") == expected
    assert "not a text encoding" in run_score(text, text, "--encoding", "klingon")[1]


def create_table(heading, values, *, file="a.wav"):
    """Return two calls, at 1 s and 5 s, with `values` in the column `heading`."""
    rows = [(heading, "label,start,end", "file"), (values[0], "wren,1,2", file), (values[1], "wren,5,6", file)]
    return "".join(",".join(row if file else row[:2]) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("truth_heading", "predicted_heading", "values", "file"),
    [
        ("site", "site", ("oak", "pond"), "a.wav"),
        ("Standort", "Ort", ("oak", "pond"), "a.wav"),
        ("station", "site", ("1", "2"), "a.wav"),
        ("date", "date", ("20240501", "20240502"), "a.wav"),
        ("Aufnahme", "Aufnahme", ("101", "102"), None),
        ("id", "id", ("101", "102"), None),
        ("source", "Datei", ("hedge", "pond"), None),
        ("dataset", "dataset", ("hedge", "pond"), None),
    ],
)
def test_extra_column_is_rejected_only_if_the_result_depends_on_it(
    run_score, truth_heading, predicted_heading, values, file
):
    truth = create_table(truth_heading, values, file=file)
    assert run_score(truth, create_table(predicted_heading, values, file=file))[0] == {"wren": (2, 0, 0)}
    swapped = create_table(predicted_heading, values[::-1], file=file)
    counts, message = run_score(truth, swapped)
    assert counts is None
    assert f"{truth_heading!r} may name recordings" in message
    options = "--ignore-column", truth_heading, "--ignore-column", predicted_heading
    assert run_score(truth, swapped, *options)[0] == {"wren": (2, 0, 0)}


@pytest.mark.parametrize(
    ("truth", "predicted"),
    [
        (create_table("site", ("oak", "pond")), PLAIN_HEADER + "a.wav,wren,1,2\n"),
        (create_table("site", ("oak", "oak")), create_table("site", ("pond", "pond"))),
        (create_table("Ort", ("oak", "pond")), PLAIN_HEADER + "oak/a.wav,wren,5,6\n"),
        ("Ort," + PLAIN_HEADER + "oak,a.wav,wren,1,2\npond,b.wav,wren,1,2\n", PLAIN_HEADER + "pond/a.wav,wren,1,2\n"),
        (create_table("source", ("hedge", "pond"), file=None), create_table("rec", ("pond", "hedge"), file=None)),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_equal_file_names_at_different_sites_are_not_pooled(run_score, truth, predicted, order):
    counts, message = run_score(*(truth, predicted)[::order])
    assert counts is None
    assert "--file-column" in message


def test_dataset_column_separates_equal_file_names(run_score):
    tables = create_table("dataset", ("oak", "pond")), create_table("dataset", ("pond", "oak"))
    assert run_score(*tables) == ({"wren": (0, 2, 2)}, "")


@pytest.mark.parametrize("file", ["a.wav", None])
@pytest.mark.parametrize(
    ("heading", "values"), [("quality", ("good", "poor")), ("id", ("1", "2")), ("", ("3", "7")), ("x", ("0.5", "2.5"))]
)
def test_call_attributes_and_row_numbers_do_not_identify_recordings(run_score, heading, values, file):
    tables = create_table(heading, values, file=file), create_table(heading, values[::-1], file=file)
    assert run_score(*tables)[0] == {"wren": (2, 0, 0)}


def test_guessed_label_column_is_reported_if_there_is_no_file_column(run_score):
    table = "Aufnahme,start,end\nhedge,1,2\n"
    assert "are taken from 'Aufnahme'" in run_score(table, table)[1]


@pytest.mark.parametrize("heading", ["wren", "present"])
def test_absence_rows_are_not_detections(run_score, heading):
    predicted = f"file,start,end,{heading}\na.wav,1,2,1\na.wav,2,3,0\n"
    assert run_score(PLAIN_HEADER + "a.wav,wren,1,2\n", predicted)[0] == {"wren": (1, 0, 0)}


def test_table_with_only_nocall_rows_has_no_detections(run_score):
    assert run_score(PLAIN_HEADER + "a.wav,wren,1,2\n", PLAIN_HEADER + "a.wav,nocall,0,3\n") == (
        {"wren": (0, 0, 1)},
        "",
    )


def test_class_column_of_scores_is_rejected(run_score):
    counts, message = run_score(
        PLAIN_HEADER + "a.wav,wren,1,2\n", "file,start,end,wren\na.wav,1,2,0.9\na.wav,2,3,0.1\n"
    )
    assert counts is None
    assert "apply a threshold" in message


@pytest.mark.parametrize(
    "predicted",
    [
        PLAIN_HEADER + "a.wav,owl,1,2\n" * 2,
        {"a.txt": "1\t2\towl\n", "all.csv": "file,label,start,end,score,low_hz\na.wav,owl,1,2,0.9,100\n"},
    ],
)
def test_equal_detections_count_once_with_or_without_scores(run_score, predicted):
    counts, notes = run_score(PLAIN_HEADER + "a.wav,owl,1,2\n", predicted)
    assert (counts, notes) == ({"owl": (1, 0, 0)}, "1 row(s) repeat another row, and count once.\n")


@pytest.mark.parametrize("order", [1, -1])
def test_call_on_several_channels_counts_once(run_score, order):
    stereo = "file,label,start,end,channel\na.wav,owl,1,2,1\na.wav,owl,1.05,2,2\na.wav,owl,5,6,2\n"
    counts, notes = run_score(*(stereo, PLAIN_HEADER + "a.wav,owl,1,2\na.wav,owl,5,6\n")[::order])
    assert counts == {"owl": (2, 0, 0)}
    assert notes.startswith("1 row(s) mark a call that is also marked on another channel")
