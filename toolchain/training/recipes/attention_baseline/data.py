"""Prepares the attention baseline's data: windows, splits, standardization and the temporal head."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import structs

from toolchain.audio.reader import read_audio_info
from toolchain.datasets.dataset import AnnotatedRecording, Clip, DataSplit
from toolchain.datasets.segmentation import extract_clips
from toolchain.errors import ToolchainError, escape_surrogates
from toolchain.model.attention_spec import AttentionFeatureConfig, AttentionSpec, HeadConfig
from toolchain.training.job import TrainingJob
from toolchain.training.recipes.attention_baseline.preset import AttentionPreset
from toolchain.training.recipes.attention_baseline.sampler import WindowSource
from toolchain.training.splits import Split, drop_leaked_clips, split_clips

_PASSBAND_FRACTION = 0.9  # of a recording's Nyquist frequency; resampling attenuates the rest
_DURATION_PERCENTILES = (5, 50, 95)


@dataclass(frozen=True, kw_only=True)
class WindowData:
    spec: AttentionSpec  # without thresholds
    source: WindowSource
    splits: list[Split[Clip]]  # before undersampling
    validation_windows: list[Clip]  # empty without --refit


def prepare_data(preset: AttentionPreset, job: TrainingJob) -> WindowData:
    """Read the data. Raises ToolchainError if it cannot train a model."""
    dataset, fitting, training = job.dataset, preset.fitting, job.check.select_usable(job.dataset.train)
    if training.clips or not training.recordings:
        raise ToolchainError(
            "The whale-paper preset trains on annotated recordings only, not on class directories of clips: "
            "its temporal head needs the durations of calls."
        )
    validation = job.check.select_usable(dataset.validation).recordings if job.should_train_on_validation else ()
    config = _limit_band(preset.front_end, training.recordings + validation)
    head = {label: _design_head(label, training.recordings, preset) for label in dataset.labels}
    if not head:
        raise ToolchainError(f"The tables in {dataset.directory} mark no call.")

    def extract_windows(recordings: tuple[AnnotatedRecording, ...]) -> list[Clip]:
        return extract_clips(
            DataSplit(recordings=recordings), config.window_s, add_centered=False, step_s=config.step_s
        )

    windows, validation_windows = extract_windows(training.recordings), extract_windows(validation)
    splits = split_clips(
        windows, dataset.labels, fold_count=fitting.folds, holdout_fraction=fitting.held_out, seed=job.seed
    )
    splits = drop_leaked_clips(splits, job.check)
    if missing := set(dataset.labels).difference(*(clip.labels for split in splits for clip in split.holdout)):
        raise ToolchainError(
            f"The threshold needs held-out calls of {min(missing)!r}, and the data has too few distinct ones. "
            "Remove copies of recordings, or add recordings."
        )
    source = WindowSource(training.recordings + validation, config, dataset.labels)
    clips = undersample_background(splits[0].train, max_fraction=fitting.max_background_fraction, seed=job.seed)
    spec = AttentionSpec(
        labels=(*dataset.labels, dataset.background or "background"),
        front_end=config,
        standardisation=source.compute_standardization(clips),
        thresholds={},
        head=head,
    )
    return WindowData(spec=spec, source=source, splits=splits, validation_windows=validation_windows)


def undersample_background(clips: Sequence[Clip], *, max_fraction: float, seed: int) -> list[Clip]:
    """Return every clip with a call, and random background clips that are at most `max_fraction` of the result."""
    background = [index for index, clip in enumerate(clips) if not clip.labels]
    max_count = int((len(clips) - len(background)) * max_fraction / (1 - max_fraction))
    dropped = set(np.random.default_rng(seed).permutation(background)[max_count:].tolist())
    return [clip for index, clip in enumerate(clips) if index not in dropped]


def _limit_band(config: AttentionFeatureConfig, recordings: Sequence[AnnotatedRecording]) -> AttentionFeatureConfig:
    """Limit the band to what every recording holds. Above that, the network would learn the resampler's stop band."""
    sample_rates = [read_audio_info(recording.path).sample_rate for recording in recordings]
    min_sample_rate, (low_hz, high_hz) = min(sample_rates), config.contrast_band_hz
    if min_sample_rate >= config.sample_rate:
        return config
    recording, max_hz = recordings[sample_rates.index(min_sample_rate)], _PASSBAND_FRACTION * min_sample_rate / 2
    if max(sample_rates) > min_sample_rate and max_hz < high_hz:
        warnings.warn(
            f"Frequencies above {max_hz:g} Hz are left out of every recording, because "
            f"{escape_surrogates(recording.name)} has a sample rate of {min_sample_rate} Hz. Remove such files to use "
            "the whole band.",
            stacklevel=1,
        )
    try:
        return structs.replace(config, contrast_band_hz=(low_hz, min(high_hz, max_hz)))
    except ValueError as error:
        message = f"{recording.path}: its sample rate of {min_sample_rate} Hz holds nothing above {low_hz:g} Hz."
        raise ToolchainError(message) from error


def _design_head(label: str, recordings: Sequence[AnnotatedRecording], preset: AttentionPreset) -> HeadConfig:
    durations = [call.end_s - call.start_s for recording in recordings for call in recording.get_annotations(label)]
    if not any(durations):
        raise ToolchainError(f"No training recording has a call of {label!r} with a duration.")
    min_s, median_s, max_s = np.percentile(list(filter(None, durations)), _DURATION_PERCENTILES).round(3).tolist()
    call_class = preset.find_call_class(label, median_s)
    return HeadConfig(
        median_frames=call_class.median_frames,
        alpha=call_class.alpha,
        max_gap_s=call_class.max_gap_s,
        max_overlap=call_class.max_overlap,
        min_s=min_s,
        median_s=median_s,
        max_s=max_s,
    )
