"""Two synthetic species, which call far below the Yellowhammer, and a small preset for them."""

import numpy as np

from tests.datasets.sounds import SAMPLE_RATE, write_wav
from tests.training.support import write_preset

CLIP_COUNTS = {"hoot": 30, "trill": 30, "hoot+trill": 10, "background": 60}


def synthesize_call(label, rng):
    times = np.arange(round(rng.uniform(0.35, 0.45) * SAMPLE_RATE)) / SAMPLE_RATE
    pitch_hz = {"hoot": 900, "trill": 1700}[label] * rng.uniform(0.97, 1.03)
    pulses = np.sin(2 * np.pi * 5 * times) ** 2 if label == "trill" else 1
    return np.hanning(len(times)) ** 0.5 * pulses * np.sin(2 * np.pi * pitch_hz * times)


def generate_recording(rng, calls=(), duration_s=1.0):
    """`calls` are (label, start_s). There is one noise burst at a random time, and the gain varies by 30 dB."""
    audio = rng.standard_normal(round(duration_s * SAMPLE_RATE))
    audio[rng.integers(len(audio) - 200) :][:200] *= rng.uniform(1, 6)
    for label, start_s in calls:
        samples = synthesize_call(label, rng) * rng.uniform(2, 8)
        audio[round(start_s * SAMPLE_RATE) :][: len(samples)] += samples
    return np.rint(audio * 10 ** rng.uniform(1, 2.5)).astype(np.int16)


def write_clips(directory, seed, counts=CLIP_COUNTS):
    rng = np.random.default_rng(seed)
    for name, count in counts.items():
        labels = [] if name == "background" else name.split("+")
        for index in range(count):
            calls = [(label, rng.uniform(0, 0.5)) for label in labels]
            write_wav(directory / name / f"{1000 * seed + index}.wav", generate_recording(rng, calls))
    return directory


def write_small_bird_preset(path, **overrides):
    front_end = {"clip_seconds": 1.0, "sample_rate": SAMPLE_RATE, "window": 256, "hop": 256, "step": 4}
    return write_preset(path, **front_end | {"scenes": 500, "batch": 32, "epochs": 3, "refit_epochs": 1} | overrides)
