import struct
import time

import numpy as np
import pytest
import soundfile

from toolchain.audio.decoder import open_decoder
from toolchain.audio.timestamps import read_clock, read_start_time


@pytest.fixture(autouse=True)
def non_utc_time_zone(monkeypatch):
    monkeypatch.setenv("TZ", "NZST-12")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


def read_iso_start_time(path):
    with open_decoder(path) as decoder:
        start = read_start_time(decoder)
    return start and start.isoformat()


def write_wav(path, *, comment=None, guano=None):
    with soundfile.SoundFile(path, "w", 16000, 1, format="WAV") as file:
        if comment:
            file.comment = comment
        file.write(np.zeros(10))
    if guano:
        text = f"GUANO|Version: 1.0\nTimestamp: {guano}\n".ljust(100).encode()
        path.write_bytes(path.read_bytes() + b"guan" + len(text).to_bytes(4, "little") + text)
    return path


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("20210501_233200.WAV", "2021-05-01T23:32:00"),
        ("240435055C7B17DB_20210501_233200.WAV", "2021-05-01T23:32:00"),
        ("S4A01234_0+1_20210501$233200.wav", "2021-05-01T23:32:00"),
        ("2014-02-18T21-00-00_250.wav", "2014-02-18T21:00:00.250000"),
        ("Swift_20210501_233200Z.wav", "2021-05-01T23:32:00+00:00"),
        ("Swift_20210501_233200(-0400).wav", "2021-05-02T03:32:00+00:00"),
        ("20210501T233200+0530.wav", "2021-05-01T18:02:00+00:00"),
        ("20210501_233200-0001.wav", "2021-05-01T23:32:00"),
        ("67416073.180320152506.wav", "2018-03-20T15:25:06"),
        ("5AE6A5B0.WAV", "2018-04-30T05:12:16+00:00"),
        ("59000001.wav", None),
        ("20211301_233200.wav", None),
        ("19700101_000500.WAV", None),
        ("20210501_233200T.WAV", None),
        ("YH_042_Speuld_A.wav", None),
        ("2022-03-04-birdnet-05:06:07.wav", "2022-03-04T05:06:07"),
        ("2022-03-04-birdnet-RTSP_1-05_06_07.wav", "2022-03-04T05:06:07"),
        ("GLIDER_220304_050607.wav", "2022-03-04T05:06:07"),
        ("GLIDER_040322_050607.wav", None),
        ("GLIDER_390304_050607.wav", None),
        ("S20220304T050607.250000+0900_E20220304T050608.250000+0900.wav", "2022-03-03T20:06:07.250000+00:00"),
        ("S20220304T050607250+0900_E20220304T050608250+0900.wav", "2022-03-03T20:06:07.250000+00:00"),
        ("S20220304T050607250-0330_E20220304T050608250-0330.wav", "2022-03-04T08:36:07.250000+00:00"),
        ("0001_20220304T050607-0400_dawn.wav", "2022-03-04T09:06:07+00:00"),
        ("2022-03-04T05:06:07.5-04:00.wav", "2022-03-04T09:06:07.500000+00:00"),
        ("20220304T050607-0001.wav", "2022-03-04T05:06:07"),
        ("20220304T050607-053000.wav", "2022-03-04T05:06:07"),
        ("20220304_050607_0012.wav", "2022-03-04T05:06:07"),
        ("troglodytes_troglodytes_81p_20220304T050607Z.wav", "2022-03-04T05:06:07"),
        ("0.575_0_20240501_050000_12.0s_15.0s.wav", None),
        ("20000101_000500.WAV", None),
        ("REC_120324_213000.wav", None),
        ("2022-03-04 05.06.07 PM.wav", "2022-03-04T17:06:07"),
        ("2022-03-04 at 12.06.07 am.wav", "2022-03-04T00:06:07"),
        ("20220304_050607_AM12.wav", "2022-03-04T05:06:07"),
        ("20220304_050607+1.wav", "2022-03-04T05:06:07"),
        ("2022-03-04T05_06_07+09_30.wav", "2022-03-03T19:36:07+00:00"),
        ("2022-03-04 05:06:07-04:00.wav", "2022-03-04T09:06:07+00:00"),
        ("2022-03-04 05:06:07 +0200.wav", "2022-03-04T03:06:07+00:00"),
        ("20220304_050607_-0400.wav", "2022-03-04T09:06:07+00:00"),
        ("20220304_050607_GMT+2.wav", "2022-03-04T03:06:07+00:00"),
        ("2022-03-04T05-06-07-04-00.wav", "2022-03-04T09:06:07+00:00"),
        ("2022-03-04T05-06-07-05-30-07.wav", "2022-03-04T05:06:07"),
        ("20220304_050607_3000ms_6000ms.wav", None),
        ("SITE_220304_050607.x.wav", None),
    ],
)
def test_start_time_is_parsed_from_file_name(tmp_path, name, start):
    assert read_iso_start_time(write_wav(tmp_path / name)) == start


@pytest.mark.parametrize(("zone", "clock"), [("", "12:00"), ("+2", "10:00"), ("-3:30", "15:30"), ("-0:30", "12:30")])
def test_audiomoth_comment_overrides_file_name(tmp_path, zone, clock):
    comment = f"Recorded at 12:00:05 01/05/2021 (UTC{zone}) by AudioMoth 0"
    assert (
        read_iso_start_time(write_wav(tmp_path / "20000101_000000.WAV", comment=comment))
        == f"2021-05-01T{clock}:05+00:00"
    )


@pytest.mark.parametrize(
    ("timestamp", "start"),
    [
        ("2020-06-01T21:30:00.5Z", "2020-06-01T21:30:00.500000+00:00"),
        ("2020-06-01 21:30:00-4:00", "2020-06-02T01:30:00+00:00"),
        ("2020-06-01T21:30:00", "2020-06-01T21:30:00"),
    ],
)
def test_guano_overrides_other_sources(tmp_path, timestamp, start):
    comment = "Recorded at 12:00:05 01/05/2021 (UTC) by AudioMoth 0"
    assert read_iso_start_time(write_wav(tmp_path / "20000101_000000.wav", comment=comment, guano=timestamp)) == start


def append_chunk(path, name, content):
    path.write_bytes(path.read_bytes() + name + struct.pack("<I", len(content)) + content + b"\0" * (len(content) % 2))
    return path


@pytest.mark.parametrize(
    ("name", "originator", "reference_s", "expected"),
    [
        ("take.wav", b"Field recorder", 5 * 3600 + 6 * 60 + 7, "2022-03-04T05:06:07"),
        ("take.wav", b"Field recorder", 0, "2022-03-04T05:06:07"),
        ("take.wav", b"Field recorder", 90, None),
        ("take.wav", b"REAPER", 0, None),
        ("20210501_233200.wav", b"Field recorder", 0, "2021-05-01T23:32:00"),
    ],
)
def test_bext_time_is_used_unless_it_may_be_an_export_time(tmp_path, name, originator, reference_s, expected):
    chunk = struct.pack("<256x32s32x18sQ256x", originator, b"2022-03-0405:06:07", reference_s * 16000)
    assert read_iso_start_time(append_chunk(write_wav(tmp_path / name), b"bext", chunk)) == expected


def test_wamd_timestamp_gives_the_zone(tmp_path):
    fields = [(0, b"\1\0"), (1, b"SM4"), (5, b"2022-03-04 05:06:07+09:00")]
    chunk = b"".join(struct.pack("<HI", field_id, len(value)) + value for field_id, value in fields)
    path = append_chunk(write_wav(tmp_path / "UNIT7_20220304_050607.wav"), b"wamd", chunk)
    assert read_iso_start_time(path) == "2022-03-03T20:06:07+00:00"


@pytest.mark.parametrize("version", [1, 2])
def test_harp_clock_skips_gaps(tmp_path, version):
    padding = bytes(4 if version == 2 else 0)
    chunk = struct.pack("<B35xH18x", version, 2) + padding
    for minute in (0, 20):
        chunk += struct.pack("<6BH4xI4xI8x", 22, 3, 4, 5, minute, 0, 250, 60 * 32000, 16000) + padding
    with open_decoder(append_chunk(write_wav(tmp_path / "SITE_220304_050000.x.wav"), b"harp", chunk)) as decoder:
        clock = read_clock(decoder)
    assert clock.get_time(59).isoformat() == "2022-03-04T05:00:59.250000"
    assert clock.get_time(60, is_end=True).isoformat() == "2022-03-04T05:01:00.250000"
    assert clock.get_time(60).isoformat() == "2022-03-04T05:20:00.250000"
    assert clock.get_time(121) is None


@pytest.mark.parametrize("name", [b"harp", b"wamd", b"bext"])
def test_truncated_chunk_gives_no_time(tmp_path, name):
    assert (
        read_iso_start_time(append_chunk(write_wav(tmp_path / "take.wav"), name, b"\5\0\xff\xff\xff\xff\1\2")) is None
    )


def test_start_time_is_read_from_real_recorder_files(shared_data):
    assert read_iso_start_time(shared_data / "formats/sonicscrewdriver/STEREO.WAV") == "2021-05-01T23:32:00+00:00"
    assert read_iso_start_time(shared_data / "formats/opensoundscape/audiomoth_gps.wav") == "2024-05-28T10:00:00+00:00"
    assert read_iso_start_time(shared_data / "formats/pampal/STClip.180320152506.wav") == "2018-03-20T15:25:06"
