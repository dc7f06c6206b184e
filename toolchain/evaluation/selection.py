"""The first stage of evaluation: selects the audio to evaluate, and identifies what leaked from training."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from toolchain.datasets.dataset import AnnotatedRecording, Clip, Dataset, DataSplit
from toolchain.datasets.segmentation import extract_clips
from toolchain.datasets.validation import DataCheck
from toolchain.errors import ToolchainError
from toolchain.model.types import AnyModel


@dataclass(frozen=True, kw_only=True)
class DataSelection:
    """The usable audio of one split."""

    clips: Sequence[Clip]  # including the leaked ones; empty if the evaluation uses recording metrics
    leaked_clips: Sequence[Clip]
    recordings: Sequence[AnnotatedRecording]  # without the leaked ones
    training_groups: set[str]
    warnings: list[str]


def select_split(dataset: Dataset, split: str | None) -> DataSplit:
    """Return the named split. For None, return the first nonempty one of validation, test and train."""
    if split is None:
        return dataset.validation or dataset.test or dataset.train
    if not (selected := {"validation": dataset.validation, "test": dataset.test}.get(split)):
        raise ToolchainError(f"{dataset.directory} has no {split} directory.")
    return selected


def has_recording_metrics(model: AnyModel, data: DataSplit) -> bool:
    """Return whether events can be matched by IoU: `model` localizes calls, and `data` has annotated times."""
    return bool(data.recordings) and model.localizes_calls


def select_data(
    model: AnyModel, dataset: Dataset, check: DataCheck, *, split: str | None = None, trained_on: Collection[str] = ()
) -> DataSelection:
    """Select the usable files of `split`.

    A file is leaked if its fingerprint is in `trained_on` or in the training split. Raise ToolchainError if every
    file is unreadable or leaked.
    """
    spec, listed = model.spec, select_split(dataset, split)
    usable, is_recording_level = check.select_usable(listed, all_channels=True), has_recording_metrics(model, listed)
    if not (usable.recordings if is_recording_level else usable):
        raise ToolchainError("\n".join(["No recording could be read.", *check.unreadable.values()]))

    has_holdout = bool(dataset.validation or dataset.test)
    training_files = dataset.train.files if has_holdout else ()
    fingerprints = check.get_fingerprints(training_files).union(trained_on)
    leaked_paths = {file.path for file in usable.files if check.fingerprints[file.path] in fingerprints}

    clips: Sequence[Clip] = []
    if not is_recording_level:
        clip_s = spec.clip_samples / spec.front_end.sample_rate
        clips = extract_clips(usable, clip_s, add_centered=False, labels=spec.labels, split_groups=False)
    items = usable.recordings if is_recording_level else clips
    leaked_count = sum(item.path in leaked_paths for item in items)
    if leaked_count == len(items):
        raise ToolchainError(
            "All of this audio was used in training, so it cannot test the model. Evaluate on other recordings. "
            f"The metrics of the groups that `train` held out are in the model card of {model.name}."
        )

    warnings = []
    if leaked_count and is_recording_level:
        warnings.append(f"{leaked_count} recording(s) were used in training, and are excluded.")
    if leaked_count and not has_holdout:
        warnings.append("The remaining audio may have been used for threshold selection and early stopping.")
    if not (has_holdout or trained_on):
        warnings.append("The data has no training split and the model has no trained-on.txt, so leaks cannot be found.")
    if usable.clips and is_recording_level:
        warnings.append(f"{len(usable.clips)} clip(s) have no annotated times, and are excluded.")
    if other_labels := sorted(set().union(*(clip.labels for clip in clips)).difference(spec.labels)):
        warnings.append(f"The model has no label for {', '.join(other_labels)}. Those clips count as negatives.")
    return DataSelection(
        clips=clips,
        leaked_clips=[clip for clip in clips if clip.path in leaked_paths],
        recordings=[recording for recording in usable.recordings if recording.path not in leaked_paths],
        training_groups={file.group for file in training_files},
        warnings=warnings,
    )
