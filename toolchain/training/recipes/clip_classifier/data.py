"""Prepares a clip classifier's data: splits it by group, reads it, and derives the front end from it."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from toolchain.audio.reader import AudioReader, read_audio_info
from toolchain.datasets.audio_cache import AudioCache
from toolchain.datasets.clip_reader import read_clips
from toolchain.datasets.dataset import Clip, Dataset, build_label_mask, build_targets
from toolchain.datasets.segmentation import extract_clips
from toolchain.errors import ToolchainError, escape_surrogates
from toolchain.features.config import NormalizationConfig
from toolchain.features.extraction import LogMelExtractor
from toolchain.features.filterbank import design_front_end
from toolchain.features.tables import DB_PER_LOG_MEL_UNIT
from toolchain.model.spec import EventRules, Grid, ModelSpec
from toolchain.progress import track_progress
from toolchain.training.batch import UNKNOWN
from toolchain.training.job import TrainingJob
from toolchain.training.recipes.clip_classifier.band_selection import choose_band
from toolchain.training.recipes.clip_classifier.preset import ClipPreset
from toolchain.training.recipes.clip_classifier.waveforms import FeatureExtractor, LabeledWaveform, crop_waveform
from toolchain.training.splits import Split, drop_leaked_clips, split_clips

MAX_CLIPS_PER_CLASS = 50_000  # more than the bird preset's mixtures draw; bounds the temporary file
_MAX_RATE_IMBALANCE = 0.5  # between the fractions of low-rate clips with and without a label


@dataclass(frozen=True, kw_only=True)
class ClipData:
    spec: ModelSpec  # without thresholds
    splits: list[Split[Clip]]
    validation_clips: list[Clip]  # empty unless some have a call and are not copies of training audio
    waveforms: dict[Clip, LabeledWaveform]  # of the training clips, at their full length
    extractor: FeatureExtractor
    reader: AudioReader

    def crop_waveforms(self, waveforms: Sequence[LabeledWaveform]) -> list[LabeledWaveform]:
        """Return windows of `waveforms` that fit one block."""
        return _crop_waveforms(waveforms, self.extractor.extract_log_mel, self.extractor.clip_samples)

    def crop_clips(self, clips: Sequence[Clip]) -> list[LabeledWaveform]:
        return self.crop_waveforms([self.waveforms[clip] for clip in clips])


def prepare_data(preset: ClipPreset, job: TrainingJob) -> ClipData:
    """Read the training data. The front end comes from the first split's training clips.

    Raises ToolchainError if the data cannot train a model.
    """
    dataset, fitting, config = job.dataset, preset.fitting, preset.front_end
    validation_clips = _extract_validation_clips(preset, job)  # first, since its tables may be refused
    if fitting.folds and not validation_clips:
        raise ToolchainError(
            f"With folds = {fitting.folds}, the model is trained on every group, and {dataset.directory} has no "
            "validation directory with new calls to test it on. Add one, or remove folds from the preset."
        )
    clips = extract_clips(job.check.select_usable(dataset.train), preset.clip_seconds)
    clips = subsample_clips(clips, max_clips_per_class=MAX_CLIPS_PER_CLASS)
    _check_classes(dataset, clips)
    splits = split_clips(
        clips, dataset.labels, fold_count=fitting.folds, holdout_fraction=fitting.held_out, seed=job.seed
    )
    splits = drop_leaked_clips(splits, job.check)
    if missing := set(dataset.labels).difference(*(find_testable_labels(s.holdout, dataset.labels) for s in splits)):
        raise ToolchainError(
            f"The threshold needs held-out clips with and without {min(missing)!r}, and the data has too few distinct "
            "ones. Add recordings, or say with --group which part of a name identifies the source."
        )

    train_clips = splits[0].train
    sample_rates = {path: read_audio_info(path).sample_rate for path in {clip.path for clip in clips}}
    nyquist_hz = max(sample_rates[clip.path] for clip in train_clips if clip.labels) / 2
    if nyquist_hz <= (config.low_hz or 0):
        raise ToolchainError(f"The clips hold nothing above {nyquist_hz:g} Hz, and low_hz is {config.low_hz:g}.")
    reader = AudioReader(sample_rate=config.sample_rate, rescale=config.band_means)
    waveforms = dict(zip(clips, cache_waveforms(clips, dataset.labels, reader), strict=True))
    train_waveforms = [waveforms[clip] for clip in train_clips]

    log_mel = choose_band(config, train_waveforms, nyquist_hz=nyquist_hz)
    max_hz = min(log_mel.high_hz, nyquist_hz)
    _check_rate_imbalance(train_clips, dataset.labels, sample_rates, max_hz)
    _warn_of_low_rates(sample_rates, max_hz)
    extractor = _create_extractor(preset, LogMelExtractor(design_front_end(log_mel)), train_waveforms)
    return ClipData(
        spec=_create_spec(preset, dataset, train_clips, extractor, (log_mel.low_hz, max_hz)),
        splits=splits,
        validation_clips=validation_clips,
        waveforms=waveforms,
        extractor=extractor,
        reader=reader,
    )


def cache_waveforms(clips: Sequence[Clip], labels: Sequence[str], reader: AudioReader) -> list[LabeledWaveform]:
    """Read `clips` into a new AudioCache, and return them with their targets for `labels`."""
    targets = np.where(build_label_mask(clips, labels), build_targets(clips, labels), UNKNOWN).astype(np.float32)
    samples = track_progress(read_clips(clips, reader), "Reading", unit="clips", total=len(clips))
    return list(map(LabeledWaveform, map(AudioCache().append_array, samples), targets, strict=True))


def find_testable_labels(clips: Sequence[Clip], labels: Sequence[str]) -> list[str]:
    """Return the labels that have both a positive and a known negative among `clips`."""
    columns = zip(labels, build_targets(clips, labels).T, build_label_mask(clips, labels).T, strict=True)
    return [label for label, is_positive, is_known in columns if is_positive.any() and not is_positive[is_known].all()]


def subsample_clips(clips: Sequence[Clip], *, max_clips_per_class: int) -> list[Clip]:
    """Return at most `max_clips_per_class` evenly spaced clips per label set, in input order, and warn of the rest."""
    indices_by_class, selected = defaultdict(list), []
    for index, clip in enumerate(clips):
        indices_by_class[clip.labels].append(index)
    for labels, indices in indices_by_class.items():
        count = min(len(indices), max_clips_per_class)
        selected += [indices[offset] for offset in np.linspace(0, len(indices) - 1, count).round().astype(int)]
        if count < len(indices):
            warnings.warn(
                f"{len(indices) - count:,} of {len(indices):,} clips of {'+'.join(sorted(labels)) or 'background'!r} "
                f"are left out. Training uses {count:,} of each class, evenly spread.",
                stacklevel=2,
            )
    return [clips[index] for index in sorted(selected)]


def _extract_validation_clips(preset: ClipPreset, job: TrainingJob) -> list[Clip]:
    validation, labels = job.check.select_usable(job.dataset.validation), job.dataset.labels
    clips = extract_clips(validation, preset.clip_seconds, add_centered=False, labels=labels)
    return clips if job.has_unseen_calls(clips, labels) else []


def _crop_waveforms(
    waveforms: Sequence[LabeledWaveform], extract_log_mel: LogMelExtractor, length: int
) -> list[LabeledWaveform]:
    return [window for waveform in waveforms for window in crop_waveform(waveform, extract_log_mel, length)]


def _create_extractor(
    preset: ClipPreset, extract_log_mel: LogMelExtractor, waveforms: Sequence[LabeledWaveform]
) -> FeatureExtractor:
    config, center_db = preset.front_end, 0.0
    if not config.band_means:
        windows = _crop_waveforms(waveforms, extract_log_mel, preset.clip_samples)
        mean = np.mean([extract_log_mel(window.read_samples()).mean() for window in windows])
        center_db = round(float(mean) * DB_PER_LOG_MEL_UNIT, 2)
    normalization = NormalizationConfig(band_means=config.band_means, centre_db=center_db, step_db=config.step_db)
    return FeatureExtractor(
        extract_log_mel=extract_log_mel, normalization=normalization, clip_samples=preset.clip_samples
    )


def _create_spec(
    preset: ClipPreset,
    dataset: Dataset,
    clips: Sequence[Clip],
    extractor: FeatureExtractor,
    trained_band_hz: tuple[float, float],
) -> ModelSpec:
    activation, events = preset.network.activation, preset.events
    background = dataset.background or ("background" if any(not clip.labels for clip in clips) else None)
    return ModelSpec(
        labels=(*dataset.labels, background) if background and activation == "softmax" else dataset.labels,
        background=background,
        activation=activation,
        front_end=extractor.extract_log_mel.front_end,
        normalisation=extractor.normalization,
        grid=Grid(block=preset.block, step=events.step, stride=events.step),
        clip_samples=preset.clip_samples,
        trained_band_hz=trained_band_hz,
        thresholds={},
        events=EventRules(min_rows=events.min_rows, max_gap_rows=events.max_gap_rows, max_rows=preset.max_rows),
    )


def _check_rate_imbalance(
    clips: Sequence[Clip], labels: Sequence[str], sample_rates: dict[Path, int], max_hz: float
) -> None:
    """Refuse data in which an empty upper band predicts a label: held-out metrics would not reveal that shortcut."""
    is_low = np.array([sample_rates[clip.path] < 2 * max_hz for clip in clips])
    columns = zip(labels, build_targets(clips, labels).T, build_label_mask(clips, labels).T, strict=True)
    for label, is_positive, is_known in columns:
        positives, negatives = is_low[is_positive], is_low[is_known & ~is_positive]
        if len(negatives) and abs(positives.mean() - negatives.mean()) > _MAX_RATE_IMBALANCE:
            raise ToolchainError(
                f"{positives.mean():.0%} of the clips with {label!r} and {negatives.mean():.0%} of those without have "
                f"a sample rate under {2 * max_hz:g} Hz, too low for the model's band. The model would learn the "
                "sample rate in place of the call. Add recordings at a higher rate, or set front_end.high_hz in the "
                f"preset to at most {min(sample_rates.values()) / 2:g}."
            )


def _warn_of_low_rates(sample_rates: dict[Path, int], max_hz: float) -> None:
    if paths := [path for path, sample_rate in sample_rates.items() if sample_rate < 2 * max_hz]:
        warnings.warn(
            f"{len(paths)} training file(s), such as {escape_surrogates(str(min(paths)))}, have a rate too low for the "
            f"model's band, up to {max_hz:g} Hz. They lack its upper part.",
            stacklevel=2,
        )


def _check_classes(dataset: Dataset, clips: Sequence[Clip]) -> None:
    if not clips or not dataset.labels:
        raise ToolchainError(f"{dataset.directory} has no readable training clips of a call.")
    if missing := set(dataset.labels).difference(*(clip.labels for clip in clips)):
        raise ToolchainError(f"{dataset.directory} has no readable training clips of {min(missing)!r}.")
    for label in dataset.labels:
        if all(label in clip.labels | clip.unknown_labels for clip in clips):
            raise ToolchainError(
                f"Every training clip has {label!r}. Add a directory of clips without it, named background."
            )
