"""A detector of the synthetic whistles, with fixed weights."""

from dataclasses import replace
from functools import cache

import numpy as np
from msgspec import structs

from tests.datasets.sounds import SAMPLE_RATE, WHISTLE_FREQUENCIES_HZ, generate_clip
from toolchain.conversion.backend import keras
from toolchain.conversion.export import convert_to_int8
from toolchain.features.config import LogMelConfig, NormalizationConfig
from toolchain.features.extraction import LogMelExtractor
from toolchain.features.filterbank import design_front_end
from toolchain.model.spec import EventRules, Grid, ModelSpec
from toolchain.model.types import Model

FRONT_END = design_front_end(
    LogMelConfig(sample_rate=SAMPLE_RATE, window=256, hop=256, bands=8, low_hz=400, high_hz=3800)
)
BLOCK = FRONT_END.count_frames(SAMPLE_RATE)


def find_band_index(label):
    log_mel = LogMelExtractor(FRONT_END)(generate_clip(0, label))
    return int(log_mel.max(axis=0).argmax())


def build_whistle_layers():
    """The input is frames x 1 x bands, in dB above each band's mean. A logit is the maximum 3-frame mean, minus 4."""
    kernel = np.zeros((3, 1, 8, 2))
    for column, label in enumerate(WHISTLE_FREQUENCIES_HZ):
        kernel[:, 0, find_band_index(label), column] = 1 / 3
    constant = keras.initializers.Constant
    return [
        keras.layers.Conv2D(2, (3, 1), kernel_initializer=constant(kernel), bias_initializer=constant(-4.0)),
        keras.layers.GlobalMaxPooling2D(),
    ]


@cache
def build_whistle_model():
    network = keras.Sequential([keras.Input((BLOCK, 1, 8)), *build_whistle_layers()])
    calibration = np.random.default_rng(0).normal(0, 10, (8, BLOCK, 1, 8))
    spec = ModelSpec(
        labels=tuple(WHISTLE_FREQUENCIES_HZ),
        background="noise",
        activation="sigmoid",
        front_end=FRONT_END,
        normalisation=NormalizationConfig(band_means=True, step_db=0.25),
        grid=Grid(block=BLOCK, step=4, stride=4),
        clip_samples=SAMPLE_RATE,
        trained_band_hz=(400, 3800),
        thresholds=dict.fromkeys(WHISTLE_FREQUENCIES_HZ, 0.9),
        events=EventRules(max_gap_rows=1, max_rows=16),
    )
    return Model("whistles", convert_to_int8(network, calibration, input_scale=0.25), spec)


def build_whistle_variant(**spec_changes):
    """Return the whistle model with some fields of its spec replaced."""
    model = build_whistle_model()
    return replace(model, spec=structs.replace(model.spec, **spec_changes))
