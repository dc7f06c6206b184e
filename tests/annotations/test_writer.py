import crowsetta
import pytest

from tests.datasets.sounds import generate_clip, write_wav
from tests.support.tables import read_annotations
from toolchain.annotations.writer import open_event_writer, open_table_writer
from toolchain.audio.discovery import Recording
from toolchain.errors import ToolchainError
from toolchain.events import Event

EVENTS = {
    "=a, é.wav": [Event("wren", 0.5, 1.25, 0.9)],
    "quiet.wav": [],
    "site/b.wav": [Event('@"owl"', 0.25, 1.0, 0.99999999), Event("wren", 1.0, 2.0, 0.6)],
}


def write_events(directory, output_path, table_format):
    with open_event_writer(output_path, table_format, band_hz=(1000, 4000)) as write_recording:
        for name, events in EVENTS.items():
            write_recording(Recording(write_wav(directory / name, generate_clip(0, seconds=2)), name), iter(events))


@pytest.mark.parametrize("table_format", ["csv", "raven"])
def test_events_round_trip_through_a_table(tmp_path, table_format):
    write_events(tmp_path, tmp_path / "out", table_format)
    rows = read_annotations(tmp_path / "out")
    assert [(r.file.removeprefix(f"{tmp_path}/"), Event(r.label, r.start_s, r.end_s, r.score)) for r in rows] == [
        (name, event) for name, events in EVENTS.items() for event in events
    ]


def test_raven_times_are_cumulative_across_files_and_load_in_crowsetta(tmp_path):
    write_events(tmp_path, tmp_path / "out.txt", "raven")
    boxes = crowsetta.formats.bbox.Raven.from_file(tmp_path / "out.txt").to_bbox()
    assert [(b.onset, b.offset, b.high_freq) for b in boxes] == [(0.5, 1.25, 4000), (4.25, 5, 4000), (5, 6, 4000)]


def test_audacity_format_writes_one_table_per_recording(tmp_path):
    write_events(tmp_path, tmp_path / "out", "audacity")
    assert (tmp_path / "out/=a, é.wav.txt").read_text() == "0.500000\t1.250000\twren\n"
    assert read_annotations(tmp_path / "out/quiet.wav.txt") == []
    assert [row.label for row in read_annotations(tmp_path / "out/site/b.wav.txt")] == ['@"owl"', "wren"]


def test_single_audacity_table_rejects_a_second_recording(tmp_path):
    (tmp_path / "out.txt").write_text("earlier")
    with pytest.raises(ToolchainError, match="Set --out to a directory"):
        write_events(tmp_path, tmp_path / "out.txt", "audacity")
    assert (tmp_path / "out.txt").read_text() == "earlier"


def test_text_cells_are_escaped_against_formulas(tmp_path):
    with open_table_writer(tmp_path / "out.csv", ["file", "=SUM(A1)"]) as write_row:
        write_row(["-1+2.wav", -0.5])
    assert (tmp_path / "out.csv").read_text() == "file,'=SUM(A1)\n'-1+2.wav,-0.5\n"
