"""Maps the recordings and labels of the two arguments of `score` to common names."""

from collections.abc import Iterator
from dataclasses import dataclass

from toolchain.annotations.formats import biodcase
from toolchain.annotations.table_names import get_recording_stems
from toolchain.errors import ToolchainError, escape_surrogates
from toolchain.evaluation.recording_names import RecordingName, format_name, pair_moved_names, pair_names
from toolchain.evaluation.table_set import TableSet


@dataclass(frozen=True)
class RecordingAlignment:
    names: tuple[
        list[RecordingName], list[RecordingName]
    ]  # the common name of each reference and each predicted recording
    excluded: set[RecordingName]  # outside the recordings that a per-recording table covers
    notes: list[str]


def align_labels(truth: TableSet, predicted: TableSet) -> dict[str, str]:
    """Return the class under which each label is scored. Case is ignored, and the truth's spelling is kept."""
    spellings = {label.casefold(): label for side in (predicted, truth) for label in sorted(side.labels, reverse=True)}
    classes = {label: spellings[label.casefold()] for label in truth.labels | predicted.labels}
    for side, other in ((predicted, truth), (truth, predicted)):
        other_labels = {label.casefold(): label for label in other.labels}
        for label, synonyms in (item for reader in side.readers for item in reader.synonyms.items()):
            matches = [other_labels[key] for key in map(str.casefold, [label, *synonyms]) if key in other_labels]
            if matches and label in classes:
                classes[label] = classes[matches[0]]
    rows = [recording.first_row for recording in (*truth.recordings, *predicted.recordings) if recording.first_row]
    if len({row.is_clock_timed for row in rows}) > 1:
        for row in rows:
            row.check_start_time_known()
        return {label: biodcase.get_merged_label(name) for label, name in classes.items()}
    return classes


def align_recordings(truth: TableSet, predicted: TableSet) -> RecordingAlignment:
    """Pair the recordings of both sides. Raises ToolchainError if a name is ambiguous."""
    truth.resolve_table_names(predicted.get_stems())
    predicted.resolve_table_names(truth.get_stems())
    reference_names, predicted_names = (
        {recording.name for recording in side.recordings} for side in (truth, predicted)
    )
    notes = [
        f"Skipped: {escape_surrogates(str(error))}" for side in (truth, predicted) for error in side.skipped.values()
    ]
    pairs = pair_names(reference_names, predicted_names)
    if not pairs and (pairs := pair_moved_names(reference_names, predicted_names)):
        example = " is taken to be ".join(map(format_name, min(pairs.items())))
        notes.append(f"The tables' paths have different root directories: {example}.")
    notes += _describe_unnamed_tables(truth, predicted, pairs)

    excluded: set[RecordingName] = set()
    if unpaired := {recording.name for recording in predicted.recordings if recording.first_row} - pairs.keys():
        summary = f"{len(unpaired)} file(s) with detections have no {'table' if truth.is_per_recording else 'row'}"
        summary += f" in the truth, such as {format_name(min(unpaired))}."
        if truth.is_per_recording and not pairs:
            raise ToolchainError(f"{summary} No table in {truth.path} is named after a recording in {predicted.path}.")
        excluded |= unpaired if truth.is_per_recording else set()
        notes.append(f"{summary} They are {'left out' if truth.is_per_recording else 'taken to hold no call'}.")
    unpaired = {recording.name for recording in truth.recordings if recording.first_row} - set(pairs.values())
    if unpaired and predicted.is_per_recording:
        excluded |= set() if predicted.path.is_dir() else unpaired
        notes.append(
            f"{len(unpaired)} file(s) with calls have no table of detections, such as {format_name(min(unpaired))}. "
            + ("Their calls count as missed." if predicted.path.is_dir() else "They are left out.")
        )
    names = (
        [recording.name for recording in truth.recordings],
        [pairs.get(recording.name, recording.name) for recording in predicted.recordings],
    )
    return RecordingAlignment(names, excluded, notes)


def _describe_unnamed_tables(
    truth: TableSet, predicted: TableSet, pairs: dict[RecordingName, RecordingName]
) -> Iterator[str]:
    for predicted_name, reference_name in pairs.items():
        if bool(predicted_name) != bool(reference_name):
            table = truth.path if predicted_name else predicted.path
            yield (
                f"{escape_surrogates(table.name)} names no recording, so it is taken to describe "
                f"{format_name(predicted_name or reference_name)}, the only one in the other table. "
                "If it describes another, these metrics are invalid."
            )
        elif not reference_name and set(get_recording_stems(truth.path.name)).isdisjoint(
            get_recording_stems(predicted.path.name)
        ):
            yield (
                "Neither table has a column of files, so both are taken to describe one recording. "
                "If they describe several, name that column with --file-column."
            )
