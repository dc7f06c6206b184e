"""The `evaluate` job: load a model and a data set, evaluate the model, and write the report."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from toolchain.atomic_write import create_text_file, is_html_path, reserve_outputs
from toolchain.datasets.loader import find_enclosing_split, load_dataset
from toolchain.datasets.validation import DataCheck, check_data, read_fingerprints
from toolchain.detection.factory import open_detector
from toolchain.errors import ToolchainError
from toolchain.evaluation.clip_metrics import Subset
from toolchain.evaluation.evaluate import Evaluation, evaluate_dataset
from toolchain.evaluation.selection import has_recording_metrics, select_split
from toolchain.model.storage import find_model_directory, load_any_model
from toolchain.progress import ProgressCallback, use_progress_callback
from toolchain.reports.evaluation import render_evaluation_report


@dataclass(frozen=True)
class EvaluationResult:
    evaluation: Evaluation
    check: DataCheck

    @property
    def errors(self) -> list[str]:
        """One message for each file that could not be read."""
        return list(self.check.unreadable.values())


def evaluate_model(
    model: str | Path,
    data_directory: Path,
    *,
    output_path: Path,
    split: str | None = None,
    subsets: Sequence[str] = (),
    by: Collection[int] = (),
    replace: bool = False,
    on_progress: ProgressCallback | None = None,
    **dataset_options: Any,
) -> EvaluationResult:
    """Evaluate a model directory or a shipped model on `data_directory`, and write an HTML report to `output_path`.

    Each item of `subsets` has the form FIELD=A,B. `dataset_options` are keywords of `load_dataset`.
    Raise ToolchainError, and write nothing, if an argument is invalid or no audio is usable.
    """
    with use_progress_callback(on_progress):
        loaded, parsed_subsets = load_any_model(model), [Subset.from_text(text) for text in subsets]
        data_directory, split = find_enclosing_split(data_directory) or (data_directory, split)
        dataset = load_dataset(data_directory, **dataset_options, needs_holdout=False, spellings=loaded.spec.labels)
        data = select_split(dataset, split)
        if (subsets or by) and has_recording_metrics(loaded, data):
            raise ToolchainError(
                "--subset and --by apply only to clips. Annotated recordings are reported by directory and by file."
            )

        # Model directories are shared with other people, and `evaluate` cannot recreate the report of `train`.
        is_in_model_directory = output_path.resolve().with_name("model.tflite").is_file()
        is_model_report = is_in_model_directory and output_path.resolve().name.lower() == "report.html"
        can_replace = replace or (is_html_path(output_path) and not is_model_report)
        with reserve_outputs([output_path], replace=can_replace), create_text_file(output_path) as report:
            check = check_data(dataset).exclude_low_sample_rates(open_detector(loaded).reader, data)
            trained_on = read_fingerprints(find_model_directory(model))
            evaluation = evaluate_dataset(
                loaded, dataset, check, split=split, trained_on=trained_on, subsets=parsed_subsets, by=by
            )
            report.write(render_evaluation_report(evaluation, check, include_audio=not is_in_model_directory))
    return EvaluationResult(evaluation, check)
