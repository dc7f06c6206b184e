"""The training job: load and check the data, train, evaluate, write the report and the model card, and save."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import structs

from toolchain.atomic_write import lock_output
from toolchain.datasets.loader import load_dataset
from toolchain.datasets.validation import DataCheck, check_data, format_fingerprints
from toolchain.detection.factory import open_detector
from toolchain.errors import ToolchainError
from toolchain.evaluation.evaluate import Evaluation, evaluate_dataset
from toolchain.evaluation.threshold_search import ThresholdConstraints
from toolchain.model.storage import FINGERPRINTS_FILE, check_destination, save_model
from toolchain.model.types import AnyModel
from toolchain.progress import ProgressCallback, use_progress_callback
from toolchain.reports.evaluation import format_evaluation, render_evaluation_report
from toolchain.training.job import TrainingJob
from toolchain.training.model_card import build_model_card
from toolchain.training.preset import Preset, load_preset
from toolchain.training.preset_fields import Count

if TYPE_CHECKING:
    from toolchain.training.pipeline import TrainedModel

_REPORT_FILE = "report.html"

type MessageCallback = Callable[[str], None]


@dataclass(frozen=True, kw_only=True)
class TrainingResult:
    model: AnyModel  # as saved, with its metrics
    evaluation: Evaluation | None  # None if no audio is left that could test the model
    check: DataCheck
    warnings: list[str]
    summary: str  # the main results, as text
    report_path: Path | None


def train_model(
    data_directory: Path,
    output_directory: Path,
    *,
    preset: str | Path = "bird",
    precision: float | None = None,
    false_alarms_per_hour: float | None = None,
    epochs: int | None = None,
    refit: bool = False,
    seed: int = 0,
    credit: str | None = None,
    replace_existing: bool = False,
    on_finding: MessageCallback | None = None,
    on_warning: MessageCallback | None = None,
    on_progress: ProgressCallback | None = None,
    **data_options: Any,
) -> TrainingResult:
    """Train a model and save it in `output_directory`. After an interruption, the same call resumes.

    The options are those of `toolchain train`, and `data_options` go to load_dataset. `on_finding` gets the findings
    of the data check before training starts, and `on_warning` gets each warning as it occurs.
    Raises ToolchainError for invalid options or data, or if training fails.
    """
    constraints = ThresholdConstraints(precision=precision, false_alarms_per_hour=false_alarms_per_hour)
    has_constraints = bool(constraints.get_explicit_limits())
    settings = _override_epochs(load_preset(preset), epochs)
    settings.check_options(has_constraints=has_constraints, should_refit=refit)
    with use_progress_callback(on_progress), lock_output(output_directory):
        check_destination(output_directory, replace=replace_existing)
        dataset = load_dataset(data_directory, **data_options)
        check = check_data(dataset)
        for finding in check.findings:
            if on_finding:
                on_finding(finding)
        job = TrainingJob(
            dataset=dataset,
            check=check,
            model_name=output_directory.resolve().name,
            seed=seed,
            constraints=constraints if has_constraints else None,
            should_train_on_validation=refit,
        )
        # TensorFlow takes seconds to import, so the checks above come first.
        from toolchain.training.pipeline import TrainingPipeline, add_metrics

        with _record_warnings(on_warning) as training_warnings:
            recipe = settings.create_recipe(job)
            pipeline = TrainingPipeline(recipe)
            trained = pipeline.train_model()

        model = trained.model
        check = check.exclude_low_sample_rates(open_detector(model).reader, dataset.validation)
        evaluation, source = evaluate_trained_model(trained, replace(job, check=check))
        files: dict[str, str | bytes] = {FINGERPRINTS_FILE: format_fingerprints(check, trained.trained_files)}
        if evaluation:
            model = add_metrics(model, {"evaluation": {"on": source, **evaluation.summarize_metrics()}})
            evaluation = replace(evaluation, model=model)
            files[_REPORT_FILE] = render_evaluation_report(evaluation, check, include_audio=False)
        paragraphs = recipe.describe_model(model, trained.network, Path(preset).name)
        files["README.md"] = build_model_card(model.name, paragraphs, credit=credit, leak_warnings=check.leak_warnings)
        files |= recipe.get_extra_files(trained.network)
        save_model(model, output_directory, extra_files=files, replace=replace_existing)
        pipeline.checkpoints.delete_checkpoints()

    summaries = [*recipe.summarize_training(model), *([format_evaluation(evaluation, check)] if evaluation else [])]
    return TrainingResult(
        model=model,
        evaluation=evaluation,
        check=check,
        warnings=[*(evaluation.warnings if evaluation else []), *training_warnings],
        summary="\n\n".join(summaries),
        report_path=output_directory / _REPORT_FILE if evaluation else None,
    )


def evaluate_trained_model(trained: TrainedModel, job: TrainingJob) -> tuple[Evaluation | None, str]:
    """Evaluate on the validation data if it has calls that training never saw, or else on the held-out groups.

    Returns the evaluation, and "validation" or "held-out".
    """
    model, validation = trained.model, job.check.select_usable(job.dataset.validation)
    files = validation.recordings if model.localizes_calls else validation.files
    if job.has_unseen_calls(files, model.spec.thresholds, trained.trained_files):
        trained_on = job.check.get_fingerprints(trained.trained_files)
        return evaluate_dataset(model, job.dataset, job.check, split="validation", trained_on=trained_on), "validation"
    return trained.evaluate_holdout() if trained.evaluate_holdout else None, "held-out"


def _override_epochs(preset: Preset, epochs: int | None) -> Preset:
    if epochs is None:
        return preset
    try:
        epochs = msgspec.convert(epochs, Count)
    except msgspec.ValidationError as error:
        raise ToolchainError(f"Invalid epochs {epochs!r}: {error}") from error
    return structs.replace(preset, fitting=structs.replace(preset.fitting, epochs=epochs))


@contextmanager
def _record_warnings(on_warning: MessageCallback | None) -> Iterator[list[str]]:
    """Yield a list that collects the text of each warning, in place of printing it."""
    messages: list[str] = []

    def record_warning(message: Warning | str, *_: object, **__: object) -> None:
        messages.append(str(message))
        if on_warning:
            on_warning(messages[-1])

    with warnings.catch_warnings():
        warnings.showwarning = record_warning
        yield messages
