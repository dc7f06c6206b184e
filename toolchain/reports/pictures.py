"""Images and audio as data URLs, so that an HTML page is self-contained."""

import base64
import io

import numpy as np
import soundfile
from PIL import Image

MIN_PLAYBACK_RATE = 8000  # browsers do not play lower sample rates, whose content is also barely audible
_DYNAMIC_RANGE_DB = 60

_DEFAULT_COLUMNS = 300
_MAGNITUDE_COLORS = [(8, 6, 28), (84, 20, 112), (186, 54, 86), (248, 142, 24), (252, 252, 190)]
_WEIGHT_COLORS = [(33, 102, 172), (247, 247, 247), (178, 24, 43)]


def _encode_data_url(media_type: str, file: io.BytesIO) -> str:
    return f"data:{media_type};base64,{base64.b64encode(file.getvalue()).decode()}"


def _encode_heat_map(values: np.ndarray, colors: list[tuple[int, int, int]]) -> str:
    """Encode `values` from 0 to 1 as a PNG. Axis 0 runs to the right, and axis 1 upward."""
    image = Image.fromarray(np.rint(np.rot90(values).clip(0, 1) * 255).astype(np.uint8))
    stops = np.linspace(0, 255, len(colors))
    palette = np.transpose([np.interp(np.arange(256), stops, channel) for channel in np.transpose(colors)])
    image.putpalette(palette.astype(np.uint8).tobytes())
    image.save(file := io.BytesIO(), "PNG")
    return _encode_data_url("image/png", file)


def encode_spectrogram_url(
    samples: np.ndarray, *, window: int, band_fraction: float, columns: int = _DEFAULT_COLUMNS
) -> str:
    """Encode the lowest `band_fraction` of the spectrum as a PNG, with `columns` FFTs of `window` samples.

    The median of each frequency bin is subtracted, which suppresses stationary noise.
    """
    audio = np.pad(samples.astype(np.float64), (0, max(0, window - len(samples))))
    starts = np.linspace(0, len(audio) - window, columns).astype(int)
    spectra = np.abs(np.fft.rfft(audio[starts[:, None] + np.arange(window)] * np.hanning(window)))
    magnitudes_db = 20 * np.log10(spectra[:, : max(2, round(band_fraction * window / 2))] + 1)
    magnitudes_db -= np.median(magnitudes_db, axis=0) - 3
    return _encode_heat_map(
        magnitudes_db / np.clip(magnitudes_db.max(), _DYNAMIC_RANGE_DB / 3, _DYNAMIC_RANGE_DB), _MAGNITUDE_COLORS
    )


def encode_features_url(features: np.ndarray) -> str:
    """Encode time x frequency `features`, in any unit, as a PNG. Values below the 5th percentile are black."""
    low, high = np.quantile(features.astype(np.float64), [0.05, 1])
    return _encode_heat_map((features - low) / (high - low or 1), _MAGNITUDE_COLORS)


def encode_weights_url(weights: np.ndarray) -> str:
    """Encode time x frequency `weights` as a PNG, with positive values in red and negative values in blue."""
    return _encode_heat_map(0.5 + weights / (2 * np.abs(weights).max(initial=1e-12)), _WEIGHT_COLORS)


def encode_audio_url(samples: np.ndarray, sample_rate: int) -> str:
    """Encode `samples` as a WAV normalized to half of full scale, at a sample rate of at least MIN_PLAYBACK_RATE."""
    audio = samples - samples.mean()
    audio /= 2 * np.abs(audio).max(initial=1)
    soundfile.write(file := io.BytesIO(), audio, max(sample_rate, MIN_PLAYBACK_RATE), "PCM_16", format="WAV")
    return _encode_data_url("audio/wav", file)
