"""Converts audio to a float network's inputs, to calibrate its int8 ranges and measure the quantization error."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from toolchain.audio.reader import AudioReader
from toolchain.datasets.clip_reader import read_clips
from toolchain.datasets.dataset import Clip, build_label_mask, build_targets
from toolchain.detection.detector import Detector
from toolchain.errors import AudioError
from toolchain.features.config import FrontEnd
from toolchain.features.extraction import LogMelExtractor
from toolchain.features.tables import DB_PER_LOG_MEL_UNIT
from toolchain.importers.settings import InputConfig
from toolchain.metrics.ranking import compute_average_precision, compute_nanmean
from toolchain.model.types import Model

_MAX_CLIP_COUNT = 2000
_MAX_BLOCKS_PER_CLIP = 8  # of one long clip


@dataclass(frozen=True)
class CalibrationBlocks:
    """A seeded sample of clips, each cut into whole blocks."""

    clips: list[Clip]
    samples: np.ndarray  # blocks x samples
    first_block_indices: np.ndarray  # of each clip

    @classmethod
    def from_clips(cls, clips: Sequence[Clip], reader: AudioReader, block_samples: int) -> CalibrationBlocks:
        """Read a seeded sample of `clips`. A clip that is shorter than `block_samples` is repeated."""
        selected = [
            clips[n] for n in sorted(random.Random(0).sample(range(len(clips)), min(len(clips), _MAX_CLIP_COUNT)))
        ]
        if not selected:
            raise AudioError("--data contains no readable clips for calibration.")
        blocks = [
            np.resize(samples, (min(_MAX_BLOCKS_PER_CLIP, max(1, len(samples) // block_samples)), block_samples))
            for samples in read_clips(selected, reader)
        ]
        return cls(selected, np.concatenate(blocks), np.cumsum([0, *map(len, blocks[:-1])]))

    def compute_inputs(
        self, front_end: FrontEnd, config: InputConfig, shape: tuple[int, ...], *, is_bands_first: bool
    ) -> np.ndarray:
        """Return float32 inputs, blocks x `shape[1:]`, from the integer front end before its int8 quantization."""
        log_mel_db = LogMelExtractor(front_end)(self.samples) * np.float32(DB_PER_LOG_MEL_UNIT)
        if config.band_means:
            log_mel_db -= log_mel_db.mean(axis=1, keepdims=True)
        values = (log_mel_db - config.centre_db) / config.unit_db
        return np.asarray(values.swapaxes(1, 2) if is_bands_first else values, np.float32).reshape(-1, *shape[1:])


def measure_quantization_cost(model: Model, blocks: CalibrationBlocks, float_scores: np.ndarray) -> dict[str, float]:
    """Compare `float_scores`, blocks x labels, with the scores of `model` on the same blocks."""
    detector, labels = Detector(model), model.spec.labels
    int8_scores = np.array([list(detector.classify(samples).values()) for samples in blocks.samples])
    changes = np.abs(int8_scores - float_scores)
    cost = {"mean_score_change": changes.mean(), "largest_score_change": changes.max()}
    targets, is_known = build_targets(blocks.clips, labels), build_label_mask(blocks.clips, labels)
    for kind, scores in (("float", float_scores), ("int8", int8_scores)):
        columns = zip(targets.T, np.maximum.reduceat(scores, blocks.first_block_indices).T, is_known.T, strict=True)
        cost[f"{kind}_average_precision"] = compute_nanmean(
            [compute_average_precision(target[mask], score[mask]) for target, score, mask in columns]
        )
    return {name: round(float(value), 5) for name, value in cost.items() if not np.isnan(value)}
