"""Measures the error of the fixed-point log-mel against librosa's."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from toolchain.audio.reader import AudioReader
from toolchain.benchmarks.cycles import BenchmarkMetric
from toolchain.evaluation.perturbations import add_wind_noise
from toolchain.features.config import FrontEnd
from toolchain.features.extraction import LogMelExtractor
from toolchain.features.filterbank import compute_reference_log_mel_db
from toolchain.features.tables import DB_PER_LOG_MEL_UNIT
from toolchain.model.storage import load_model


def compute_log_mel_errors_db(front_end: FrontEnd, clips: Sequence[np.ndarray], *, within_db: float) -> np.ndarray:
    """Return the absolute error of each time-frequency cell within `within_db` of its frame's maximum."""
    extract = LogMelExtractor(front_end)
    reference = np.concatenate([compute_reference_log_mel_db(front_end, clip) for clip in clips])
    log_mel_db = np.concatenate([extract(clip) for clip in clips]) * DB_PER_LOG_MEL_UNIT
    return np.abs(log_mel_db - reference)[reference >= reference.max(axis=1, keepdims=True) - within_db]


def measure_frontend_accuracy(paths: Sequence[Path]) -> Iterator[BenchmarkMetric]:
    """Yield the mean and 99th-percentile errors of the bird models' front ends on `paths`, with and without wind."""
    for name in ("yellowhammer", "yellowhammer-paper"):
        front_end, rng = load_model(name).spec.front_end, np.random.default_rng(0)
        clips = [AudioReader(sample_rate=front_end.sample_rate).read_samples(path) for path in paths]
        clips = [np.pad(clip, (0, max(0, front_end.window - len(clip)))) for clip in clips]
        clips_with_wind = [add_wind_noise(clip, rng, sample_rate=front_end.sample_rate) for clip in clips]
        for cells, errors, targets in (
            ("top 40 dB", compute_log_mel_errors_db(front_end, clips, within_db=40), (0.05, 0.5)),
            (
                "all cells in wind",
                compute_log_mel_errors_db(front_end, clips_with_wind, within_db=np.inf),
                (None, None),
            ),
        ):
            yield BenchmarkMetric(f"{name}, dB from librosa, {cells}, mean", float(errors.mean()), targets[0])
            yield BenchmarkMetric(
                f"{name}, dB from librosa, {cells}, 99th percentile", float(np.percentile(errors, 99)), targets[1]
            )
