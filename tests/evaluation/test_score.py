import json
from itertools import permutations

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from toolchain.cli import main
from toolchain.metrics.matching import compute_f1_curve, match_by_iou

PLAIN_HEADER = "file,label,start_s,end_s\n"
TASK2_HEADER = "dataset,filename,annotation,start_datetime,end_datetime\n"
FILE_NAME = "2014-02-18T21-00-00_000.wav"


def format_task2_row(dataset, label, start, end, name=FILE_NAME):
    return f"{dataset},{name},{label},2014-02-18T21:00:{start:09.6f}+00:00,2014-02-18T21:00:{end:09.6f}+00:00\n"


@pytest.fixture
def run_score(tmp_path):
    def run_command(truth, predicted, *options):
        (tmp_path / "truth.csv").write_text(truth)
        (tmp_path / "predicted.csv").write_text(predicted)
        paths = [str(tmp_path / "truth.csv"), str(tmp_path / "predicted.csv")]
        result = CliRunner().invoke(main, ["score", *paths, *options], catch_exceptions=False)
        return json.loads(result.stdout) if options else result

    return run_command


def get_counts(table):
    return {label: (c["tp"], c["fp"], c["fn"]) for label, c in table.items()}


def test_repeated_task2_detections_are_false_positives(run_score):
    result = run_score(
        TASK2_HEADER + format_task2_row("x", "fin", 1, 2),
        TASK2_HEADER + format_task2_row("x", "fin", 1, 2) * 3,
        "--json",
    )
    assert result["classes"] == {"fin": {"tp": 1, "fp": 2, "fn": 0, "precision": 1 / 3, "recall": 1, "f1": 0.5}}


@pytest.mark.parametrize("name", [FILE_NAME, "undated.wav"])
@pytest.mark.parametrize(("end", "expected"), [(0.4, (0, 1, 1)), (0.400001, (1, 0, 0))])
def test_iou_equal_to_the_default_limit_does_not_match(run_score, name, end, expected):
    result = run_score(
        TASK2_HEADER + format_task2_row("x", "d", 0.1, 1.1, name),
        TASK2_HEADER + format_task2_row("x", "d", 0.1, end, name),
        "--json",
    )
    assert get_counts(result["classes"]) == {"d": expected}


def test_equal_names_in_two_data_sets_are_different_files(run_score):
    truth = TASK2_HEADER + format_task2_row("casey", "bma", 0, 10) + format_task2_row("ross", "bmz", 20, 30)
    result = run_score(
        truth,
        TASK2_HEADER + format_task2_row("ross", "bmabz", 0, 10) + format_task2_row("ross", "bmb", 20, 30),
        "--json",
    )
    assert get_counts(result["classes"]) == {"bmabz": (1, 1, 1)}
    assert {name: get_counts(table) for name, table in result["datasets"].items()} == {
        "casey": {"bmabz": (0, 0, 1)},
        "ross": {"bmabz": (1, 1, 0)},
    }


def test_detect_output_is_scored_against_task2_truth(run_score):
    truth = TASK2_HEADER + format_task2_row("casey", "bp20plus", 5, 7) + format_task2_row("ross", "bpd", 5, 7)
    result = run_score(
        truth, PLAIN_HEADER + f"audio/casey/{FILE_NAME},bp20,5,7\naudio/casey/{FILE_NAME},d,5,7\n", "--json"
    )
    assert get_counts(result["classes"]) == {"bp": (1, 0, 0), "d": (0, 1, 1)}
    assert list(result["datasets"]) == ["casey", "ross"]


def test_file_names_match_across_path_prefixes_and_audio_suffixes(run_score):
    result = run_score(
        PLAIN_HEADER + "A.flac,fin,1,2\nb.wav,fin,1,2\n",
        PLAIN_HEADER + "fin/a.wav,fin,1,2\nfin/c.wav,fin,1,2\n",
        "--json",
    )
    assert get_counts(result["datasets"]["all"]) == {"fin": (1, 1, 1)}
    assert "fin/c" in result["notes"][0]


def test_empty_predictions_give_zero_metrics(run_score):
    result = run_score(PLAIN_HEADER + "a.wav,fin,1,2\n", TASK2_HEADER)
    assert result.stdout.split()[-8:] == ["All", "fin", "0", "0", "1", "0.000", "0.000", "0.000"]


@pytest.mark.parametrize(
    ("truth", "predicted", "message"),
    [
        (PLAIN_HEADER + "n/a.wav,d,1,2\ns/a.wav,d,1,2\n", PLAIN_HEADER + "a.wav,d,1,2\n", "could mean n/a or s/a"),
        (PLAIN_HEADER + "a.wav,d,1,2\n", PLAIN_HEADER + "n/a.wav,d,1,2\ns/a.wav,d,1,2\n", "could mean n/a or s/a"),
        ("1\t2\td\n", PLAIN_HEADER + "a.wav,d,1,2\nb.wav,d,1,2\n", "names no file"),
        (
            TASK2_HEADER + format_task2_row("x", "d", 1, 2, "a.wav"),
            PLAIN_HEADER + "a.wav,d,1,2\n",
            "does not say when it starts",
        ),
        (
            TASK2_HEADER + f"x,{FILE_NAME},d,2014-02-18 21:00,2014-02-18 21:01\n",
            PLAIN_HEADER,
            "line 2: the clock start",
        ),
    ],
)
def test_ambiguous_recordings_and_times_exit_2(run_score, truth, predicted, message):
    result = run_score(truth, predicted)
    assert result.exit_code == 2
    assert message in result.stderr


SPANS = st.lists(st.tuples(st.integers(0, 12), st.integers(0, 9)).map(lambda s: (s[0], s[0] + s[1])), max_size=5)


@given(SPANS, SPANS, st.sampled_from([0, 3, 5]))
def test_matching_is_maximum_for_every_prefix_of_events(calls, events, tenths):
    def is_match(a, b):
        return 10 * (min(a[1], b[1]) - max(a[0], b[0])) > tenths * (max(a[1], b[1]) - min(a[0], b[0]))

    matched, padded = match_by_iou(calls, events, min_iou=tenths / 10), calls + [(99, 99)] * (5 - len(calls))
    for count in range(len(events) + 1):
        assert matched[:count].sum() == max(
            sum(map(is_match, order, events[:count], strict=False)) for order in permutations(padded)
        )


def test_matching_follows_augmenting_paths():
    assert match_by_iou([(0, 10), (5, 15)], [(3, 12), (0, 6)]).all()


def test_matching_does_not_repeat_failed_searches():
    calls = [(second, second + 2) for second in range(10_000)]
    assert match_by_iou(calls, calls * 2).sum() == len(calls)  # a quadratic search would take minutes


def test_tied_scores_give_one_point_of_the_f1_curve():
    curve = compute_f1_curve(np.array([0.9, 0.5, 0.5]), np.array([True, True, False]), reference_count=4)
    np.testing.assert_allclose(curve, [[0.9, 1, 1 / 4, 2 / 5], [0.5, 2 / 3, 1 / 2, 4 / 7]])


def test_labels_are_case_insensitive(run_score):
    result = run_score(PLAIN_HEADER + "a.wav,Fin,1,2\na.wav,fin,5,6\n", PLAIN_HEADER + "A.WAV,FIN,1,2\n", "--json")
    assert get_counts(result["classes"]) == {"Fin": (1, 0, 1)}


def test_unlabeled_and_zero_length_rows_are_reported(run_score):
    result = run_score(PLAIN_HEADER + "a.wav,,1,2\na.wav,fin,5,5\n", PLAIN_HEADER + "a.wav,fin,4,6\n", "--json")
    assert [note[:22] for note in result["notes"]] == ["1 row(s) have no label", "1 row(s) have no lengt"]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("table", "is_assumed"),
    [("x.Table.1.selections.txt", True), ("truth.txt", True), ("others.txt", True), ("Other.wav.txt", False)],
)
def test_assumed_recording_is_reported_for_a_table_without_a_file_column(tmp_path, table, is_assumed, order):
    (tmp_path / table).write_text("Selection\tBegin Time (s)\tEnd Time (s)\tAnnotation\n1\t1\t2\tfin\n")
    (tmp_path / "events.csv").write_text(PLAIN_HEADER + "site/other.wav,fin,1,2\n")
    paths = [str(tmp_path / name) for name in (table, "events.csv")[::order]]
    result = CliRunner().invoke(main, ["score", *paths, "--json"])
    output = json.loads(result.stdout)
    assert get_counts(output["classes"]) == {"fin": (1, 0, 0)}
    assert result.stderr.splitlines() == output["notes"]
    assert (f"{table} names no recording, so it is taken to describe site/other," in result.stderr) == is_assumed
