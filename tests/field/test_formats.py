"""The stored formats. Every later release must decode these exact bytes."""

import struct
import zlib
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.field.harness import generate_calls, get_record_keys
from toolchain.errors import ToolchainError
from toolchain.events import Event
from toolchain.field import csv_export
from toolchain.field.log_reader import Log
from toolchain.field.settings import format_settings, get_default_settings, update_settings
from toolchain.field.summary import summarize_log
from toolchain.field.timeline import build_timeline
from toolchain.native import lib
from toolchain.reports.field import render_field_report

BOOT = bytes.fromhex(
    "435401015c00a1a2a3a4a5a607000000efbeadde0000000040420f000000000000775b28176506000102030405060708"
    "030000000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f206f776c73e515d7e9"
)
SETTINGS = bytes.fromhex(
    "435401026400a1a2a3a4a5a607000000efbeadde0100000040420f000000000000775b28176506000102030405060708"
    "000000000000e83f010203040506070818000100dc05ac0d3c000000f0000000d2001c0228053c000000000000000000"
    "0d942875"
)
CLOCK = bytes.fromhex(
    "435401033c00a1a2a3a4a5a607000000efbeadde02000000404b4c000000000000809828176506000102030405060708"
    "8016312917650600f41c9400"
)
EVENT = bytes.fromhex(
    "435401057600a1a2a3a4a5a607000000efbeadde03000000c0ea210100000000801f6e29176506000102030405060708"
    "03000000803e0000c0e1e40000000000801631291765060000fa000000000000803e000000000000409c000000000000"
    "000000000000ec3f68756c6f74746520c3a9f0296afe"
)
RUN = bytes.fromhex(
    "435401045c00a1a2a3a4a5a607000000efbeadde04000000c00e1602000000008043622a176506000102030405060708"
    "03000000803e0000c0e1e40000000000801631291765060000e20400000000000600000000020000a9f8d382"
)
HEALTH = bytes.fromhex(
    "435401068c00a1a2a3a4a5a607000000efbeadde05000000005a620200000000c08eae2a176506000102030405060708"
    "03000000803e0000c0e1e40000000000801631291765060000e204000000000000e20400050000001027000064000000"
    "0000000002000000240000003c0f0000e8030000000200001e0000000100000002000000905f0100aedfd157"
)
PAGE_HEADER = bytes.fromhex("43504731 01000000 573f45d7 ffffffff ffffffff")
SETTINGS_TEXT = {
    "threshold": "0.75",
    "gain": "24",
    "schedule": "03:30-09:00,22:00-01:00",
    "duty": "60s/240s",
    "clips": "on",
    "pre_roll": "1.5",
    "low_battery": "3.5",
}
RECORDS = [BOOT, SETTINGS, CLOCK, EVENT, RUN, HEALTH]
MODEL_ID = "0102030405060708"


def update_crc(record):
    return record[:-4] + struct.pack("<I", zlib.crc32(record[:-4]))


def create_sector(*records):
    return b"".join(records).ljust(512, b"\0")


def write_and_read_log(directory, *sectors, size=2**16):
    (directory / "00000000.CTL").write_bytes(b"".join(sectors).ljust(size, b"\0"))
    log = Log()
    log.add_card(directory)
    return log


def test_log_reader_decodes_version_1_card(tmp_path):
    log = write_and_read_log(tmp_path, create_sector(*RECORDS[:4]), create_sector(*RECORDS[4:]), create_sector())
    timeline = build_timeline(log)
    [boot], [run] = timeline.boots, timeline.runs
    assert (log.errors, boot.reset_reason, boot.records[0].text) == ([], "watchdog", "owls")
    assert (run.name, run.start_time) == (
        "a1a2a3a4a5a6-00007-efbeadde-run3",
        datetime(2027, 1, 15, 8, 0, 10, tzinfo=UTC),
    )
    assert (run.duration_s, run.stop_reason, run.lost_sample_count) == (20, lib.CT_STOP_LOST_SAMPLES, 512)
    assert run.events == [Event("hulotte é", 1, 2.5, 0.875)]
    assert format_settings(SETTINGS[48:-4], MODEL_ID) == SETTINGS_TEXT
    assert "10 s fast" in summarize_log(timeline, log).warnings[0]
    csv_export.write_health(timeline, tmp_path / "health.csv")
    assert (tmp_path / "health.csv").read_text().splitlines()[1] == (
        "a1a2a3a4a5a6,7,40.0,2027-01-15T08:00:35.000000+00:00,20.0,-50.3,-70.3,5,3900,8589934592,1000,512,30,1,2,90000,"
        "clipping microphone; slow card"
    )


@pytest.mark.parametrize(("mean_square", "duration"), [(0, "20 s"), (10_000, "1 s")])
def test_dead_microphone_record_without_duration_gives_lower_bound(tmp_path, mean_square, duration):
    health = bytearray(HEALTH)
    struct.pack_into("<I", health, 88, mean_square)
    struct.pack_into("<I", health, 104, lib.CT_FAULT_MICROPHONE_DEAD)
    log = write_and_read_log(tmp_path, create_sector(update_crc(bytes(health))))
    warning = summarize_log(build_timeline(log), log).warnings[0]
    assert warning == f"Dead microphone for {duration} or longer: in 1 of 1 health record(s)."


def test_settings_are_stored_as_version_1():
    assert update_settings(get_default_settings(), SETTINGS_TEXT, MODEL_ID) == SETTINGS[48:-4]


def test_firmware_reads_version_1_flash(board):
    flash = bytearray(b"\xff" * 2**20 + bytes(16))
    for page, entries in {1: b"\xff" * 4 + SETTINGS, 5: bytes(4) + BOOT + b"\xff" * 4 + EVENT}.items():
        flash[page * 4096 : page * 4096 + len(PAGE_HEADER + entries)] = PAGE_HEADER + entries
    board.flash_path.write_bytes(flash)
    status = board.power_on().play_audio(generate_calls(1))
    assert (format_settings(status.settings, MODEL_ID), status.boot.number) == (SETTINGS_TEXT, 8)
    # Record 0 is flagged as copied.
    assert {sequence for boot, sequence in get_record_keys(board.read_log()) if boot.number == 7} == {3}
    assert {sequence for boot, sequence in get_record_keys(board.read_log(from_flash=True)) if boot.number == 7} == {
        0,
        3,
    }


def test_log_reader_accepts_torn_last_sector_and_reports_other_damage(tmp_path):
    torn = write_and_read_log(
        tmp_path, create_sector(BOOT), create_sector(CLOCK, EVENT[:70] + b"\xff" * 99), create_sector()
    )
    assert (torn.errors, torn.torn_file_count, len(get_record_keys(torn))) == ([], 1, 2)
    damaged = write_and_read_log(tmp_path, create_sector(BOOT[:9] + b"?" + BOOT[10:], SETTINGS), create_sector(EVENT))
    assert (len(get_record_keys(damaged)), "damaged from sector 0" in damaged.errors[0]) == (2, True)


def test_log_reader_reports_corrupt_tail_and_truncated_file(tmp_path):
    assert "damaged from sector 1" in write_and_read_log(tmp_path, create_sector(BOOT), b"\xff" * 1024).errors[0]
    assert "only 512 of its 65,536 bytes" in write_and_read_log(tmp_path, create_sector(BOOT), size=512).errors[0]
    assert write_and_read_log(tmp_path, size=4096).errors == []  # a power cut during file creation


def test_log_reader_skips_empty_clips_and_keeps_longest_copy(tmp_path):
    for copy, sizes in {"a": (3000, 0, 1024), "b": (2000, 0, 0)}.items():
        (directory := tmp_path / copy / "boot/clips000").mkdir(parents=True)
        for sequence, size in enumerate(sizes):
            (directory / f"{sequence:08}.wav").write_bytes(bytes(size))
    assert write_and_read_log(tmp_path).clips == {("boot", 0): tmp_path / "a/boot/clips000/00000000.wav"}


def test_log_reader_reports_newer_version_and_reads_other_records(tmp_path):
    log = write_and_read_log(tmp_path, create_sector(update_crc(BOOT[:2] + b"\x02" + BOOT[3:]), EVENT))
    assert (len(get_record_keys(log)), "version 2; this release reads 1" in log.errors[0]) == (1, True)


@pytest.mark.parametrize("version", [1, 2])
def test_client_releases_flash_pages_only_if_all_records_decode(board, version):
    # The trailing zeros are a torn entry, so the firmware appends nothing to this page.
    page = PAGE_HEADER + b"\xff" * 4 + update_crc(BOOT[:2] + bytes([version]) + BOOT[3:]) + bytes(8)
    board.flash_path.write_bytes((b"\xff" * 5 * 4096 + page).ljust(2**20, b"\xff") + bytes(16))
    with board.power_on(boot_condition=("card", 0)).client.read_flash_log(Log()):
        pass
    assert board.flash_path.read_bytes()[5 * 4096 + 16] == (0xFF if version == 2 else 0)


def test_report_and_tables_escape_labels(tmp_path):
    label = "=1+<script>"
    log = write_and_read_log(
        tmp_path, create_sector(update_crc(EVENT[:4] + b"\x77" + EVENT[5:104] + label.encode() + bytes(4)))
    )
    timeline = build_timeline(log)
    page = render_field_report(timeline, summarize_log(timeline, log))
    assert (label in page, "=1+&lt;script&gt;" in page) == (False, True)
    csv_export.write_events(timeline, tmp_path / "events.csv", "csv")
    assert f",'{label}," in (tmp_path / "events.csv").read_text()


boundary_bytes = st.sampled_from(
    [b"\0" * 8, b"\xff" * 8, b"\xff\xff\xff\xff", b"\0" * 4, b"\x7f", b"\x01"]
) | st.binary(max_size=4)


@settings(max_examples=150)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(3, 140), boundary_bytes), min_size=1, max_size=4))
def test_report_renders_arbitrary_values_with_valid_checksum(edits):
    records = list(RECORDS)
    for index, offset, value in edits:
        record = records[index]
        records[index] = update_crc((record[:offset] + value + record[offset + len(value) :])[: len(record)])
    log = Log()
    log.add_bytes(b"".join(records), "card")
    timeline = build_timeline(log)
    assert "</html>" in render_field_report(timeline, summarize_log(timeline, log))


@pytest.mark.parametrize(
    ("name", "input_text", "output"),
    [
        ("schedule", " 3:30 \N{EN DASH} 9:00, 20:00-24:00", "03:30-09:00,20:00-00:00"),
        ("schedule", "00:00-24:00", "always"),
        ("duty", "1 min / 1h", "60s/3600s"),
        ("gain", "36 dB", "36"),
        ("low_battery", "3.3V", "3.3"),
        ("threshold", "Model", "model"),
        ("threshold", "0", "0.0"),
    ],
)
def test_settings_parser_accepts_spacing_unit_and_case_variants(name, input_text, output):
    assert format_settings(
        update_settings(SETTINGS[48:-4], {name: input_text}, MODEL_ID), MODEL_ID
    ) == SETTINGS_TEXT | {name: output}


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("threshold", ["1.01", "-0.1", "nan", "80%", ""]),
        ("gain", ["33", "31", "39", "-3", "65566"]),
        ("schedule", ["04:00-04:00", "25:00-26:00", "4-9", "04:60-09:00", ",".join(["01:00-02:00"] * 5)]),
        ("duty", ["60", "0/0", "60/0", "1/60", "1m/25h", "1d/1d", "1/2/3"]),
        ("clips", ["maybe"]),
        ("pre_roll", ["6", "-1", "inf"]),
        ("low_battery", ["3400", "2.9", "4.2"]),
    ],
)
def test_invalid_setting_raises_error_with_option_name(name, values):
    for value in values:
        with pytest.raises(ToolchainError, match=f"--{name.replace('_', '-')} must be .*; not"):
            update_settings(get_default_settings(), {name: value}, MODEL_ID)


def test_firmware_rejects_invalid_settings_and_time(board):
    session = board.power_on().client.session
    for kind, payload in [
        (lib.CT_MSG_SET_SETTINGS, b"\xff" * 48),
        (lib.CT_MSG_SET_SETTINGS, b""),
        (lib.CT_MSG_SET_CLOCK, bytes(8)),
    ]:
        with pytest.raises(ToolchainError, match="refused"):
            session.send_request(kind, lambda payload=payload: payload)
    status = board.client.get_status()
    assert (status.settings, status.time.year) == (get_default_settings(), 2028)
