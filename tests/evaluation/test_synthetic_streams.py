"""Concatenation of clips, and event matching on streams."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from tests.datasets.sounds import SAMPLE_RATE, generate_clip
from toolchain.audio.reader import AudioReader
from toolchain.datasets.dataset import Clip
from toolchain.evaluation.synthetic_streams import Stream, StreamBuilder


def build_streams(samples, positive_count):
    clips = [
        Clip(path=Path(str(n)), name=str(n), labels=frozenset("a" * (n < positive_count)), group=str(n))
        for n in range(len(samples))
    ]
    return StreamBuilder(
        clips, samples, list(map(len, samples)), [], AudioReader(sample_rate=SAMPLE_RATE), SAMPLE_RATE
    ).build_streams("a")


def test_stream_has_three_negatives_between_calls_and_uses_each_equally():
    streams = build_streams([np.full(SAMPLE_RATE, n, np.int16) for n in range(17)], positive_count=10)
    (stream,), (negatives,) = streams.recall_streams, streams.false_alarm_streams
    audio = np.concatenate(list(stream.read_chunks()))
    order = audio[SAMPLE_RATE // 2 :: round(0.9 * SAMPLE_RATE)].tolist()
    assert len(audio) / SAMPLE_RATE == stream.duration_s == pytest.approx(43 * 0.9 + 0.1)
    assert sorted(order[3::4]) == list(range(10)) != order[3::4]
    assert {count for n, count in Counter(order).items() if n >= 10} == {4, 5}
    np.testing.assert_allclose(
        stream.reference_spans, [(0.9 * position, 0.9 * position + 1) for position in range(3, 43, 4)]
    )
    assert negatives.duration_s == pytest.approx(7 * 0.9 + 0.1)


def test_crossfades_preserve_noise_power():
    (stream,) = build_streams([generate_clip(n) for n in range(100)], positive_count=0).false_alarm_streams
    steps = np.concatenate(list(stream.read_chunks()))[: -SAMPLE_RATE // 10].reshape(100, -1)
    assert steps[1:, 300:500].std() == pytest.approx(200, rel=0.02)


def test_duplicate_and_overlong_events_are_false_alarms():
    stream = Stream(
        audio_key=0,
        read_chunks=None,
        duration_s=100,
        block_s=2,
        reference_spans=[(10, 12), (30, 32)],
        reference_groups=["a", "b"],
        sources=[],
    )
    events = [(10, 11), (11, 12), (20, 33)]
    assert stream.match_events(events) == [(0, 0)]
    assert stream.count_false_alarms(events, [(0, 0)]) == 1 + 3
