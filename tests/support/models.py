"""Small models that need no training."""

from dataclasses import replace
from functools import cache

import numpy as np
from msgspec import structs

from toolchain.benchmarks.builder import NetworkBuilder
from toolchain.features.config import LogMelConfig, NormalizationConfig
from toolchain.features.filterbank import design_front_end
from toolchain.model.spec import EventRules, Grid, ModelSpec
from toolchain.model.types import Model

SAMPLE_RATE = 16000
DEFAULT_EVENT_RULES = EventRules()


def _assemble_model(name, tflite, grid, *, window, hop, bands, preemphasis, **fields):
    log_mel = LogMelConfig(
        sample_rate=SAMPLE_RATE, window=window, hop=hop, bands=bands, low_hz=0, high_hz=8000, preemphasis=preemphasis
    )
    spec = ModelSpec(
        front_end=design_front_end(log_mel),
        grid=grid,
        clip_samples=window + (grid.block - 1) * hop,
        trained_band_hz=(0, 8000),
        **fields,
    )
    return Model(name, tflite, spec)


def create_random_model(grid, *, events=DEFAULT_EVENT_RULES, **settings):
    """Return a model that has three labels with random weights, two of which have thresholds."""
    model = _create_cached_model(grid, **settings)
    return model if events is DEFAULT_EVENT_RULES else replace(model, spec=structs.replace(model.spec, events=events))


@cache
def _create_cached_model(grid, *, window=64, hop=64, bands=8, preemphasis=True, activation="sigmoid"):
    builder = NetworkBuilder((1, grid.block, bands))
    return _assemble_model(
        "random",
        builder.build_tflite(builder.add_dense(builder.add_reshape(builder.input, (1, -1)), 3 * grid.timestep_count)),
        grid,
        window=window,
        hop=hop,
        bands=bands,
        preemphasis=preemphasis,
        labels=("a", "b", "c"),
        activation=activation,
        normalisation=NormalizationConfig(band_means=True, step_db=0.3),
        thresholds={"a": 0.5123, "c": 0.4321},
        events=DEFAULT_EVENT_RULES,
    )


def generate_tone(seconds):
    return (8000 * np.sin(2 * np.pi * 5000 / SAMPLE_RATE * np.arange(round(seconds * SAMPLE_RATE)))).astype(np.int16)


@cache
def create_tone_model():
    """Return a model that detects 0.5 s windows whose top band exceeds -20 dB, as that of `generate_tone` does."""
    builder = NetworkBuilder((1, 16, 1, 8))
    builder.input = replace(builder.input, scales=np.ones(1), zero_points=np.zeros(1, int))
    band_maxima = builder.add_reshape(builder.add_pool(builder.input, (16, 1)), (1, 8))
    weights = builder.add_tensor((1, 8), 1, 0, np.array([[0] * 7 + [1]], np.int8))
    logit = builder.add_operator(
        "FULLY_CONNECTED",
        [band_maxima, weights, builder.add_int32_constant([-10], 1)],
        (1, 1),
        (1, 0),
        fused_activation_function=0,
    )
    return _assemble_model(
        "tones",
        builder.build_tflite(logit),
        Grid(block=16, step=4, stride=4),
        window=512,
        hop=512,
        bands=8,
        preemphasis=False,
        labels=("tone",),
        activation="sigmoid",
        normalisation=NormalizationConfig(band_means=False, centre_db=-30, step_db=1),
        thresholds={"tone": 0.5},
        events=DEFAULT_EVENT_RULES,
    )
