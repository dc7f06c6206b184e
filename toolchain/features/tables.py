"""The constants of the C front end. firmware/components/dsp/kernels.h gives their layouts."""

import math

import numpy as np

from toolchain.features.config import MAX_FILTER_WEIGHT, FrontEnd, NormalizationConfig
from toolchain.native import lib
from toolchain.native.constants import Struct

DB_PER_LOG_MEL_UNIT: float = 10 * math.log10(2) / lib.CT_LOG_MEL_UNITS_PER_OCTAVE

_VECTOR_LANES = 4  # complex values
_VECTOR_BYTES = 16
_GROUP_BINS = 2 * _VECTOR_LANES  # bins that the split and mel loops process in one iteration


def _quantize_to_int16(values: np.ndarray, fraction_bits: int) -> np.ndarray:
    """Round to int16 with `fraction_bits` fractional bits. A complex value becomes a (real, imaginary) pair."""
    parts = np.ascontiguousarray(values).view(np.float64).ravel()
    return np.clip(np.round(parts * 2**fraction_bits), -32767, 32767).astype(np.int16)


def _get_fft_radices(points: int) -> list[int]:
    """Return the radix of each FFT pass except the last."""
    radix4_count, radix2_count = divmod(int(math.log2(points // _VECTOR_LANES)), 2)
    return [2] * radix2_count + [4] * radix4_count


def _compute_twiddles(points: int) -> np.ndarray:
    passes, length = [], points
    for radix in _get_fft_radices(points):
        butterflies = np.arange(points // _VECTOR_LANES // radix)
        # Earlier passes have interleaved points // length transforms, vector by vector.
        position = (butterflies // (points // length) * _VECTOR_LANES)[:, None, None] + np.arange(_VECTOR_LANES)
        output = np.array([1] if radix == 2 else [2, 1, 3])[:, None]
        passes.append(_quantize_to_int16(np.exp(-2j * np.pi * position * output / length), 14))
        length //= radix
    return np.concatenate(passes)


def _compute_fft_order(points: int) -> np.ndarray:
    bits = int(math.log2(points // _VECTOR_LANES // 4))
    bit_reversed = np.arange(2**bits).reshape((2,) * bits).T.ravel()
    return (bit_reversed * _VECTOR_BYTES).astype(np.uint16)


def _compute_split_factors(window: int, bins: np.ndarray) -> np.ndarray:
    rotated = 1j * np.exp(-2j * np.pi * bins / window)
    factors = np.stack([1 - rotated, 1 + rotated]) / 2 * (bins > 0)  # bin 0 could overflow, and no band uses it
    return _quantize_to_int16(factors.reshape(2, -1, _VECTOR_LANES).swapaxes(0, 1), 15)


def build_log_mel_struct(front_end: FrontEnd) -> Struct:
    """Return the `ct_log_mel` constants of `front_end`: window, twiddles and band weights."""
    window, points = front_end.window, front_end.window // 2
    spans, weights = [], []
    for band in front_end.filters:
        groups = math.ceil((band.first_bin % _VECTOR_LANES + len(band.weights)) / _GROUP_BINS)
        start = min(band.first_bin - band.first_bin % _VECTOR_LANES, points - groups * _GROUP_BINS)
        left_padding = band.first_bin - start
        spans.append((start, groups))
        weights.append(np.pad(band.weights, (left_padding, groups * _GROUP_BINS - left_padding - len(band.weights))))
    first_bin = min(start for start, _ in spans) // _GROUP_BINS * _GROUP_BINS
    end_bin = math.ceil(max(start + groups * _GROUP_BINS for start, groups in spans) / _GROUP_BINS) * _GROUP_BINS

    # Samples are Q15, each pass but the last halves, and a weight of MAX_FILTER_WEIGHT is just under 1.
    gains = np.array([band.peak for band in front_end.filters]) * 32768 / MAX_FILTER_WEIGHT
    octaves = np.log2(gains) + 2 * (len(_get_fft_radices(points)) - 15)
    log_mel_offsets = np.round(octaves * lib.CT_LOG_MEL_UNITS_PER_OCTAVE)
    starts, group_counts = np.array(spans).T
    byte_offsets = (starts - first_bin) // _VECTOR_LANES * _VECTOR_BYTES
    mantissas = 1 + (np.arange(256) + 0.5) / 256
    fractions = np.round(np.log2(mantissas) * lib.CT_LOG_MEL_UNITS_PER_OCTAVE).clip(max=255).astype(np.uint8)
    return Struct(
        "ct_log_mel",
        {
            "window": window,
            "hop": front_end.hop,
            "bands": front_end.bands,
            "preemphasis": front_end.preemphasis,
            "first_bin": first_bin,
            "bin_count": end_bin - first_bin,
            "hann": _quantize_to_int16(np.hanning(window + 1)[:-1], 15),
            "twiddles": _compute_twiddles(points),
            "fft_order": _compute_fft_order(points),
            "split_factors": _compute_split_factors(window, np.arange(first_bin, end_bin)),
            "band_table": np.column_stack([byte_offsets, group_counts, log_mel_offsets]).astype(np.int16),
            "band_weights": np.concatenate([fractions.view(np.int16), np.concatenate(weights).repeat(2)]).astype(
                np.int16
            ),
        },
    )


def build_normalization_struct(normalization: NormalizationConfig) -> Struct:
    """Return the C constants that implement `normalization`."""
    return Struct(
        "ct_normalization",
        {
            "band_means": normalization.band_means,
            # Half a step lower, since the C rounds down.
            "origin": round((normalization.centre_db - normalization.step_db / 2) / DB_PER_LOG_MEL_UNIT),
            "gain": round(2**16 * DB_PER_LOG_MEL_UNIT / normalization.step_db),
        },
    )
