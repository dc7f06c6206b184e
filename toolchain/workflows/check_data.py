"""The job of `toolchain data check`."""

from pathlib import Path

from toolchain.datasets.loader import load_dataset
from toolchain.datasets.summary import DatasetSummary, summarize_dataset
from toolchain.datasets.validation import check_data
from toolchain.progress import ProgressCallback, use_progress_callback


def check_data_directory(
    directory: Path,
    *,
    background: str | None = None,
    group: str | None = None,
    label_column: str | None = None,
    encoding: str | None = None,
    channel: int | None = None,
    on_progress: ProgressCallback | None = None,
) -> DatasetSummary:
    """Read every file of a data directory, and return its labels, counts, groups and findings.

    The options are those of `load_dataset`. Unreadable files are listed in the result. Raises ToolchainError if the
    layout or a table is invalid.
    """
    with use_progress_callback(on_progress):
        dataset = load_dataset(
            directory, background=background, group=group, label_column=label_column, encoding=encoding, channel=channel
        )
        return summarize_dataset(dataset, check_data(dataset))
