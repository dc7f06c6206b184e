"""Synthetic recordings: noise, with or without a whistle."""

import numpy as np
import soundfile

SAMPLE_RATE = 8000
WHISTLE_FREQUENCIES_HZ = {"low": 1000, "high": 2600}


def generate_clip(seed, *labels, seconds=1.0, level=2000.0):
    rng = np.random.default_rng(seed)
    audio = rng.normal(0, 200, round(seconds * SAMPLE_RATE))
    for label in labels:
        add_whistle(audio, label, seconds / 2 - 0.15, level)
    return np.rint(audio).astype(np.int16)


def add_whistle(audio, label, start_s, level=2000.0):
    times = np.arange(round(0.3 * SAMPLE_RATE)) / SAMPLE_RATE
    start = round(start_s * SAMPLE_RATE)
    audio[start : start + len(times)] += (
        level * np.hanning(len(times)) * np.sin(2 * np.pi * WHISTLE_FREQUENCIES_HZ[label] * times)
    )


def write_wav(path, samples, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, SAMPLE_RATE, **options)
    return path


def write_noise_clips(directory, *names):
    for seed, name in enumerate(names):
        write_wav(directory / name, generate_clip(seed, seconds=0.1))
    return directory
