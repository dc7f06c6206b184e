"""Synthetic songs, matched noise and reverberation."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile
from msgspec import structs
from scipy import fft

from tests.training.test_frame_detector_parts import SAMPLE_RATE, create_calls, create_recording, draw_blocks
from toolchain.audio.reader import AudioReader
from toolchain.training.batch import UNKNOWN
from toolchain.training.recipes.frame_detector.label_statistics import LabelStatistics
from toolchain.training.recipes.frame_detector.multipath import add_reverberation, generate_matched_noise
from toolchain.training.recipes.frame_detector.preset import AugmentationConfig
from toolchain.training.recipes.frame_detector.segments import cache_segments
from toolchain.training.recipes.frame_detector.song_synthesis import SongSynthesizer

STATISTICS = LabelStatistics(duration_s=1, spacing_s=5, gap_s=15, low_hz=12, high_hz=38)
LOUD_SONGS = AugmentationConfig(song=1, song_db=(35, 35), song_speed=0.05)


def write_song(path, pitches, *, noise=100, **fields):
    """A pulse of each pitch, every 20 s from 10 s on."""
    annotations = create_calls("fin", range(10, 20 * len(pitches), 20), band=(14, 34))
    audio = np.random.default_rng(0).normal(0, noise, 20 * len(pitches) * SAMPLE_RATE)
    for annotation, frequency_hz in zip(annotations, pitches, strict=True):
        audio[annotation.start_s * SAMPLE_RATE :][:SAMPLE_RATE] += (
            2000 * np.hanning(SAMPLE_RATE) * np.sin(2 * np.pi * frequency_hz * np.arange(SAMPLE_RATE) / SAMPLE_RATE)
        )
    soundfile.write(path, audio.astype(np.int16), SAMPLE_RATE)
    return create_recording(annotations, path=path, **fields)


def create_synthesizer(recording, statistics=STATISTICS, **overrides):
    segments = cache_segments([recording], AudioReader(sample_rate=SAMPLE_RATE))
    return SongSynthesizer(
        segments, "fin", statistics, structs.replace(LOUD_SONGS, **overrides), np.random.default_rng(0)
    )


def test_song_has_requested_energy_and_is_silent_between_spans(tmp_path):
    synthesizer = create_synthesizer(write_song(tmp_path / "a.wav", [24] * 20))
    for _ in range(10):
        audio, spans, _ = synthesizer.synthesize_chorus(360 * SAMPLE_RATE)
        energies = np.array([np.square(audio[max(0, int(start)) : int(end)]).sum() for start, end in spans])
        assert energies.sum() > 0.95 * np.square(audio).sum()
        assert 33 < 10 * np.log10(energies.max()) < 39


def test_interferers_are_weaker_and_have_separate_spans(tmp_path):
    synthesizer, fractions = (
        create_synthesizer(write_song(tmp_path / "a.wav", [24] * 20), interferer=1, interferer_db=(-10, -10)),
        [],
    )
    for _ in range(30):
        audio, spans, interferer_spans = synthesizer.synthesize_chorus(360 * SAMPLE_RATE)
        assert len(interferer_spans) > len(spans) / 2
        annotated_energy = sum(np.square(audio[max(0, int(start)) : int(end)]).sum() for start, end in spans)
        fractions.append(1 - annotated_energy / np.square(audio).sum())
    assert np.median(fractions) == pytest.approx(0.2 / 1.2, abs=0.04)


def test_note_pitches_stay_near_their_source_calls(tmp_path):
    synthesizer, frequency_hz = (
        create_synthesizer(write_song(tmp_path / "a.wav", [17, 28] * 20)),
        fft.rfftfreq(120 * SAMPLE_RATE, 1 / SAMPLE_RATE),
    )
    pitches = np.array(
        [
            frequency_hz[np.abs(fft.rfft(synthesizer.synthesize_chorus(120 * SAMPLE_RATE)[0])).argmax()]
            for _ in range(60)
        ]
    )
    for pitch in (17, 28):
        assert 0.04 < np.ptp(pitches[np.abs(pitches - pitch) < 5]) / pitch < 0.16


def test_overlapped_calls_and_calls_in_digital_silence_are_skipped(tmp_path):
    recording = write_song(tmp_path / "a.wav", [24] * 8)
    assert len(create_synthesizer(recording)) == 6
    assert not create_synthesizer(replace(recording, unlabeled_annotations=create_calls("", [0], duration_s=160)))
    assert not create_synthesizer(write_song(tmp_path / "b.wav", [24] * 8, noise=0))


@pytest.mark.parametrize("gap_s", [0, np.inf])
def test_song_has_requested_length_for_any_gap(tmp_path, gap_s):
    synthesizer = create_synthesizer(write_song(tmp_path / "a.wav", [24] * 4), replace(STATISTICS, gap_s=gap_s))
    songs = [synthesizer.synthesize_chorus(6000) for _ in range(20)]
    assert {len(audio) for audio, *_ in songs} == {6000}
    assert 0 < max(len(spans) for _, spans, _ in songs) <= 20


def test_targets_follow_song_and_other_labels_stay_masked(tmp_path):
    fin = write_song(tmp_path / "a.wav", [24] * 20)
    blue = create_recording(create_calls("blue", [100], duration_s=20), path=fin.path)
    features, targets = (part[1::2] for part in draw_blocks([blue, fin], LOUD_SONGS, 16))
    assert (targets[..., 0] == UNKNOWN).all()
    frame_maxima, fins = features.max(axis=2)[:, 20:-20], targets[:, 20:-20, 1]
    assert np.quantile(frame_maxima[fins > 0.8], 0.05) > frame_maxima[fins < 1e-9].max()
    gaps = [np.median(np.diff(np.flatnonzero(np.diff((row > 0.8).astype(int)) > 0))) for row in fins]
    assert np.ptp(gaps) > 15  # frames; the recording has one rhythm


def test_interferers_are_masked_out_of_targets(tmp_path):
    config = structs.replace(LOUD_SONGS, interferer=1, interferer_db=(-3, -3))
    features, targets = draw_blocks([write_song(tmp_path / "a.wav", [24] * 20)], config, 8)
    loud = targets[..., 0][features.max(axis=2) > 60]
    assert (loud == UNKNOWN).mean() > 0.4
    assert (loud > 0.1).mean() > 0.2
    assert (np.abs(loud) < 1e-3).mean() < 0.02


def test_excerpt_without_calls_is_never_replaced(tmp_path):
    recording = write_song(tmp_path / "a.wav", [24] * 200)
    sparse = replace(recording, annotations=recording.annotations[:4])
    targets = draw_blocks([sparse], AugmentationConfig(song=1, with_call=0), 40)[1]
    assert targets.any(axis=(1, 2)).mean() < 0.15


def test_matched_noise_preserves_signal_to_noise_ratio():
    rng, tone = np.random.default_rng(0), np.sqrt(2) * np.sin(np.arange(8192) * np.pi / 2)
    power = np.abs(generate_matched_noise(rng, fft.rfft(rng.normal(0, 50, 8192)), tone)) ** 2
    assert power[2048] / (power.sum() - power[2048]) == pytest.approx(1, rel=0.4)


def test_reverberation_is_causal_and_preserves_energy():
    impulse = np.eye(1, 2000, 500, np.float32)[0]
    received = np.array([add_reverberation(np.random.default_rng(seed), impulse, 100) for seed in range(50)])
    assert np.abs(received[:, :500]).max() < 1e-5
    assert np.square(received).sum(axis=1).mean() == pytest.approx(1, rel=0.1)
    assert np.square(received[:, 501:]).sum(axis=1).mean() == pytest.approx(0.4, abs=0.1)
