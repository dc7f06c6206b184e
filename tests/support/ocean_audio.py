"""Generated hydrophone audio, and the preset's settings."""

import tomllib
from importlib.resources import files

import msgspec
import numpy as np

from toolchain.training.recipes.attention_baseline.preset import AttentionPreset

PRESET_TEXT = (files("toolchain.training") / "presets/whale-paper.toml").read_text()
PRESET = msgspec.convert(tomllib.loads(PRESET_TEXT), AttentionPreset)
FRONT_END = PRESET.front_end
SAMPLE_RATE = FRONT_END.sample_rate


def generate_ocean_audio(seconds, calls=(), *, sample_rate=SAMPLE_RATE, seed=0):
    """Noise with tones in it: (start_s, end_s, hz) each."""
    times = np.arange(round(seconds * sample_rate)) / sample_rate
    audio = np.random.default_rng(seed).normal(0, 300, len(times))
    for start, end, hz in calls:
        audio += 3000 * np.sin(2 * np.pi * hz * times) * ((start <= times) & (times < end))
    return audio.astype(np.int16)
