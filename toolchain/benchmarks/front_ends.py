"""Front-end configurations that the kernels were not designed around."""

from toolchain.benchmarks.builder import NetworkBuilder
from toolchain.features.config import LogMelConfig, NormalizationConfig
from toolchain.features.filterbank import design_front_end
from toolchain.model.spec import EventRules, Grid, ModelSpec
from toolchain.model.types import Model

FRONT_ENDS = {
    "window 256, hop 100, 13 bands": LogMelConfig(
        sample_rate=8000, window=256, hop=100, bands=13, low_hz=100, high_hz=3800
    ),
    "window 1024, hop 441, 64 bands": LogMelConfig(
        sample_rate=44100, window=1024, hop=441, bands=64, low_hz=0, high_hz=22050
    ),
    "window 2048, hop 512, 40 bands": LogMelConfig(
        sample_rate=24000, window=2048, hop=512, bands=40, low_hz=125, high_hz=7500, preemphasis=True
    ),
}
# Published for dsps_fft2r_sc16 on half as many complex points, by window.
ESPRESSIF_FFT_CYCLES = {256: 1608, 1024: 7294, 2048: 15623}

_BLOCK_FRAMES = 48


def build_front_end_model(config: LogMelConfig) -> Model:
    """Return a model with the front end of `config` and a single dense layer."""
    builder = NetworkBuilder((1, _BLOCK_FRAMES, config.bands))
    spec = ModelSpec(
        labels=("call",),
        activation="sigmoid",
        front_end=design_front_end(config),
        normalisation=NormalizationConfig(band_means=True, step_db=0.25),
        grid=Grid(block=_BLOCK_FRAMES, step=_BLOCK_FRAMES, stride=_BLOCK_FRAMES),
        clip_samples=config.window + (_BLOCK_FRAMES - 1) * config.hop,
        trained_band_hz=(config.low_hz, config.high_hz),
        thresholds={},
        events=EventRules(),
    )
    return Model(
        "front end", builder.build_tflite(builder.add_dense(builder.add_reshape(builder.input, (1, -1)), 1)), spec
    )
