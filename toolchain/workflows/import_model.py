"""The job of `toolchain import`."""

from dataclasses import dataclass
from pathlib import Path

from toolchain.atomic_write import lock_output
from toolchain.datasets.loader import load_dataset
from toolchain.datasets.validation import check_data
from toolchain.errors import ToolchainError
from toolchain.importers.importer import import_audio_model, import_bare_network
from toolchain.importers.model_card import format_model_card
from toolchain.importers.settings import load_import_settings
from toolchain.model.storage import check_destination, save_model
from toolchain.model.types import Network
from toolchain.progress import ProgressCallback, use_progress_callback


@dataclass(frozen=True, kw_only=True)
class ImportResult:
    network: Network
    model_card: str  # the saved README.md
    notes: list[str]  # the changes that were made to the network
    findings: list[str]  # of the data check
    unreadable: list[str]  # an error message for each clip that could not be read


def import_model(
    network_path: Path,
    *,
    output_directory: Path,
    settings_path: Path | None = None,
    data_directory: Path | None = None,
    background: str | None = None,
    group: str | None = None,
    label_column: str | None = None,
    encoding: str | None = None,
    channel: int | None = None,
    replace: bool = False,
    on_progress: ProgressCallback | None = None,
) -> ImportResult:
    """Convert a .tflite, .keras or .onnx network, and save it as a model directory.

    Without `settings_path` the result is a bare network. With it, a float network is quantized on `data_directory`,
    which the options of `load_dataset` describe. On ToolchainError, `output_directory` is unchanged.
    """
    if data_directory and not settings_path:
        raise ToolchainError("--data needs --settings, which define how audio becomes the network's input.")
    with lock_output(output_directory), use_progress_callback(on_progress):
        check_destination(output_directory, replace=replace)
        name = output_directory.resolve().name
        settings = load_import_settings(settings_path) if settings_path else None
        data, findings, unreadable = None, [], []
        if data_directory:
            dataset = load_dataset(
                data_directory,
                background=background,
                group=group,
                label_column=label_column,
                encoding=encoding,
                channel=channel,
                needs_labels=False,
                needs_holdout=False,
            )
            check = check_data(dataset)
            data, findings, unreadable = (dataset, check), check.findings, list(check.unreadable.values())
        if settings:
            imported = import_audio_model(network_path, name, settings, data)
        else:
            imported = import_bare_network(network_path, name)
        model_card = format_model_card(imported, network_path.name)
        save_model(imported.network, output_directory, extra_files={"README.md": model_card}, replace=replace)
    return ImportResult(
        network=imported.network, model_card=model_card, notes=imported.notes, findings=findings, unreadable=unreadable
    )
