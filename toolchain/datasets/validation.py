"""The data check: finds leakage, conflicting labels, loudness shortcuts and damaged audio."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from toolchain.audio.decoder import open_decoder
from toolchain.audio.reader import AudioReader, read_audio_info
from toolchain.datasets.channels import ChannelLevel, assign_channels, compute_transient_energy, select_channel
from toolchain.datasets.dataset import AnnotatedRecording, Clip, Dataset, DataSplit, build_targets
from toolchain.errors import AudioError
from toolchain.metrics.ranking import Ranking
from toolchain.model.storage import FINGERPRINTS_FILE
from toolchain.progress import track_progress

_FULL_SCALE = 32700
_MAX_CLIPPED_FRACTION = 0.001
_SILENT_RMS = 1.0  # of 16-bit samples
_SHORTCUT_AUC = 0.7
_MAX_MISTIMED_FRACTION = 0.01  # of the recordings; more indicates an error in all the times

_File = Clip | AnnotatedRecording


@dataclass(frozen=True)
class _AudioStatistics:
    fingerprint: str
    rms: float
    is_clipped: bool
    duration_s: float
    transient_energy: float


@dataclass(frozen=True)
class _ChannelSelection:
    selected: int  # the channel that training reads
    scored: tuple[int, ...]  # the channels that evaluation reads
    live: tuple[int, ...]  # those whose samples are not constant


@dataclass(frozen=True)
class DataCheck:
    findings: list[str]
    fingerprints: dict[Path, str]  # of the samples, whatever the file's format
    unreadable: dict[Path, str]  # the error message of each file
    mistimed: frozenset[Path] = frozenset()  # annotated beyond their end

    channels: dict[Path, _ChannelSelection] = field(default_factory=dict)  # of multichannel files
    leak_warnings: list[str] = field(default_factory=list)  # the findings that belong beside any metric

    def select_usable(self, split: DataSplit, *, all_channels: bool = False) -> DataSplit:
        """Return the usable files, with `channel` set. `all_channels` also sets `other_channels`, for evaluation."""
        excluded = self.mistimed.union(self.unreadable)
        return DataSplit(
            clips=tuple(self._set_channels(c, all_channels) for c in split.clips if c.path not in excluded),
            recordings=tuple(self._set_channels(r, all_channels) for r in split.recordings if r.path not in excluded),
        )

    def _set_channels[File: (Clip, AnnotatedRecording)](self, file: File, all_channels: bool) -> File:
        if not (channels := self.channels.get(file.path)):
            return file
        others = tuple(channel for channel in channels.scored if all_channels and channel != channels.selected)
        if isinstance(file, Clip):
            return replace(file, channel=channels.selected, other_channels=others)
        return assign_channels(file, channels.selected, others, live_channels=channels.live)

    def exclude_low_sample_rates(self, reader: AudioReader, split: DataSplit) -> DataCheck:
        """Return a copy in which the split's files are unreadable if their sample rate is too low for `reader`."""
        errors = {}
        for file in self.select_usable(split).files:
            try:
                replace(reader, channel=1).check_format(
                    file.path, sample_rate=read_audio_info(file.path).sample_rate, channel_count=1
                )
            except AudioError as error:
                errors[file.path] = str(error)
        findings = (
            [f"{len(errors)} file(s) have too low a sample rate for the model, and are left out."] if errors else []
        )
        return replace(self, findings=self.findings + findings, unreadable=self.unreadable | errors)

    def get_fingerprints(self, files: Iterable[_File]) -> set[str]:
        """Return the fingerprints of those of `files` that could be read."""
        return {self.fingerprints[file.path] for file in files if file.path in self.fingerprints}


def format_fingerprints(check: DataCheck, training_files: Iterable[_File]) -> str:
    """Return the text of FINGERPRINTS_FILE, with which evaluation excludes a model's training audio."""
    return "".join(f"{fingerprint}\n" for fingerprint in sorted(check.get_fingerprints(training_files)))


def read_fingerprints(model_directory: Path) -> set[str]:
    """Return the fingerprints of a model's training audio, or an empty set if it has no FINGERPRINTS_FILE."""
    path = model_directory / FINGERPRINTS_FILE
    return set(path.read_text(encoding="ascii", errors="replace").split()) if path.is_file() else set()


def check_data(dataset: Dataset) -> DataCheck:
    """Read each channel of every file once, and return the findings.

    Raises ToolchainError if many annotations start after their recording's end, or no file has `dataset.channel`.
    """
    splits = {"training": dataset.train, "validation": dataset.validation, "test": dataset.test}
    statistics: dict[Path, _AudioStatistics] = {}
    channels, unreadable = {}, {}
    files = [file for split in splits.values() for file in split.files]
    for file in track_progress(files, "Checking data", unit="files"):
        try:
            statistics[file.path], selection = _measure_file(file, dataset.channel)
            if selection:
                channels[file.path] = selection
        except AudioError as error:
            unreadable[file.path] = str(error)
    fingerprints = {path: each.fingerprint for path, each in statistics.items()}
    mistimed = _find_excludable_mistimed(
        [r for split in splits.values() for r in split.recordings if r.path in statistics], statistics
    )
    findings = [
        *_describe_files(mistimed, "recording(s) have an annotation after their end, and are left out"),
        *dataset.notes,
    ]
    mistimed_paths = frozenset(recording.path for recording in mistimed)
    check = DataCheck(findings, fingerprints, unreadable, mistimed_paths, channels, list(dataset.leak_warnings))
    if dataset.channel and not statistics:
        raise AudioError(next(iter(unreadable.values())))
    for split in splits.values():
        for recording in check.select_usable(split).recordings:
            recording.check_annotation_times(statistics[recording.path].duration_s)
    findings.extend(_describe_channels(check, dataset))

    splits = {name: check.select_usable(split) for name, split in splits.items()}
    files = [file for split in splits.values() for file in split.files]
    for name, reference in (("validation", "training"), ("test", "training"), ("test", "validation")):
        check.findings.extend(_find_identical_files(check, splits[name], name, splits[reference], reference))
        check.leak_warnings.extend(_find_shared_groups(splits[name], name, splits[reference], reference))
    check.findings.extend(check.leak_warnings)
    for name, split in splits.items():
        scope = f"{name} " if dataset.is_split else ""
        repeats = [file for copies in _group_identical_files(check, split.files) for file in copies[1:]]
        check.findings.extend(_describe_files(repeats, f"{scope}file(s) repeat the audio of another {scope}file"))
        check.findings.extend(_find_loudness_shortcuts(split.clips, statistics, dataset.labels, f"{scope}clips"))
    check.findings.extend(_find_label_conflicts(check, [clip for split in splits.values() for clip in split.clips]))
    clipped = [file for file in files if statistics[file.path].is_clipped]
    check.findings.extend(
        _describe_files(clipped, f"file(s) are clipped in over {_MAX_CLIPPED_FRACTION:.1%} of their samples")
    )
    check.findings.extend(
        _describe_files([file for file in files if statistics[file.path].rms < _SILENT_RMS], "file(s) are silent")
    )
    check.findings.extend([f"{len(unreadable)} file(s) could not be read, and are left out."] if unreadable else [])
    return check


def _find_excludable_mistimed(
    recordings: Sequence[AnnotatedRecording], statistics: dict[Path, _AudioStatistics]
) -> list[AnnotatedRecording]:
    """Return the recordings annotated beyond their end if they are few, as in BioDCASE Task 2, or else none."""
    mistimed = [
        recording for recording in recordings if recording.last_start_s >= statistics[recording.path].duration_s
    ]
    return mistimed if len(mistimed) <= _MAX_MISTIMED_FRACTION * len(recordings) else []


def _measure_file(file: _File, requested_channel: int | None) -> tuple[_AudioStatistics, _ChannelSelection | None]:
    """Return the statistics of the channel that training reads, and the channel selection unless the file is mono."""
    with open_decoder(file.path) as source:
        sample_rate, channel_count = source.sample_rate, source.channel_count
    reader = AudioReader(sample_rate=sample_rate, channel=requested_channel or 1)
    reader.check_format(file.path, sample_rate=sample_rate, channel_count=channel_count)
    numbers = tuple(range(1, channel_count + 1))

    def measure_channels(*, rescale: bool) -> list[_AudioStatistics]:
        readers = (replace(reader, channel=channel, rescale=rescale) for channel in numbers)
        return [_measure_channel(file.path, each, has_alternatives=channel_count > 1) for each in readers]

    statistics = measure_channels(rescale=False)
    # Quiet 24-bit files would all round to the same zeros.
    resolved = statistics if any(each.rms for each in statistics) else measure_channels(rescale=True)
    live = tuple(channel for channel in numbers if resolved[channel - 1].rms)
    levels = [ChannelLevel(each.rms, each.transient_energy) for each in resolved]
    selected = requested_channel or select_channel(levels, () if isinstance(file, Clip) else file.annotations)
    # The fingerprint is independent of the selection, so that a training file is recognized under any --channel.
    result = replace(statistics[selected - 1], fingerprint=resolved[min(live, default=1) - 1].fingerprint)
    if channel_count == 1:
        return result, None
    return result, _ChannelSelection(selected, (selected,) if requested_channel else numbers, live)


def _measure_channel(path: Path, reader: AudioReader, *, has_alternatives: bool) -> _AudioStatistics:
    digest, count, total, energy, clipped_count, transient_energy = hashlib.sha256(), 0, 0.0, 0.0, 0, 0.0
    for chunk in reader.read_chunks(path):
        digest.update(chunk.astype("<i2").tobytes())
        values = chunk.astype(np.float64)
        count, total, energy = count + len(chunk), total + values.sum(), energy + np.square(values).sum()
        clipped_count += int(np.count_nonzero(np.abs(values) >= _FULL_SCALE))
        if has_alternatives:
            transient_energy += compute_transient_energy(values, reader.sample_rate)
    if not count:
        raise AudioError(f"{path}: holds no samples.")
    rms = math.sqrt(max(0, energy / count - (total / count) ** 2))
    is_clipped = clipped_count > _MAX_CLIPPED_FRACTION * count
    return _AudioStatistics(digest.hexdigest()[:16], rms, is_clipped, count / reader.sample_rate, transient_energy)


def _describe_channels(check: DataCheck, dataset: Dataset) -> Iterator[str]:
    if check.channels and not dataset.channel:
        counts = Counter(channels.selected for channels in check.channels.values())
        selection = ", ".join(f"channel {channel} of {counts[channel]}" for channel in sorted(counts))
        yield (
            f"{len(check.channels)} file(s) have several channels. Evaluation scores them all. Training reads the "
            f"annotated channel, or else the one that holds the signal: {selection} file(s). --channel selects one."
        )
    splits = (dataset.train, dataset.validation, dataset.test)
    unlabeled_counts = {r.path: len(r.unlabeled_annotations) for split in splits for r in split.recordings}
    recordings = [recording for split in splits for recording in check.select_usable(split).recordings]
    if count := sum(
        len(recording.unlabeled_annotations) - unlabeled_counts[recording.path] for recording in recordings
    ):
        yield (
            f"{count} call(s) are annotated only on another channel than "
            f"{f'channel {dataset.channel}' if dataset.channel else 'the one that training reads'}, and count there "
            "as neither call nor background."
        )


def _describe_files(files: Sequence[_File], description: str) -> list[str]:
    return [f"{len(files)} {description}, such as {files[0].name}."] if files else []


def _group_identical_files(check: DataCheck, files: Iterable[_File]) -> list[list[_File]]:
    copies = defaultdict(list)
    for file in files:
        copies[check.fingerprints[file.path]].append(file)
    return [members for members in copies.values() if len(members) > 1]


def _find_identical_files(
    check: DataCheck, split: DataSplit, name: str, reference: DataSplit, reference_name: str
) -> Iterator[str]:
    seen = check.get_fingerprints(reference.files)
    duplicates = [file for file in split.files if check.fingerprints[file.path] in seen]
    yield from _describe_files(
        duplicates, f"of {len(split.files)} {name} files are identical to {reference_name} files"
    )


def _find_shared_groups(split: DataSplit, name: str, reference: DataSplit, reference_name: str) -> Iterator[str]:
    if shared := {file.group for file in split.files} & {file.group for file in reference.files}:
        yield (
            f"{len(shared)} group(s) have files in both {reference_name} and {name}, such as {min(shared)}, so "
            f"{name} does not test new sources. If the groups are wrong, define them with --group."
        )


def _find_label_conflicts(check: DataCheck, clips: Sequence[Clip]) -> Iterator[str]:
    if conflicts := [
        copies for copies in _group_identical_files(check, clips) if len({clip.labels for clip in copies}) > 1
    ]:
        yield (
            f"{len(conflicts)} sound(s) appear under two labels, such as {' and '.join(c.name for c in conflicts[0])}. "
            "Keep one copy; a clip with two calls goes in a directory named like robin+wren."
        )


def _find_loudness_shortcuts(
    clips: Sequence[Clip], statistics: dict[Path, _AudioStatistics], labels: Sequence[str], scope: str
) -> Iterator[str]:
    levels = np.array([statistics[clip.path].rms for clip in clips])
    for label, truth in zip(labels, build_targets(clips, labels).T, strict=True):
        for sign, word in ((1, "louder"), (-1, "quieter")):
            if (ranking := Ranking(truth, sign * levels)).compute_roc_auc() >= _SHORTCUT_AUC:
                yield (
                    f"Loudness alone scores average precision {ranking.compute_average_precision():.3f} for {label} "
                    f"on the {scope} (chance: {truth.mean():.3f}): its clips are {word} than the rest."
                )
