"""The inputs of a training run, apart from its preset."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from toolchain.datasets.dataset import AnnotatedRecording, Clip, Dataset
from toolchain.datasets.validation import DataCheck
from toolchain.evaluation.threshold_search import ThresholdConstraints

type AudioFile = Clip | AnnotatedRecording


@dataclass(frozen=True, kw_only=True)
class TrainingJob:
    dataset: Dataset
    check: DataCheck
    model_name: str = "model"
    seed: int = 0
    constraints: ThresholdConstraints | None = None  # replaces the preset's threshold target
    should_train_on_validation: bool = False  # --refit

    def has_unseen_calls(
        self, files: Iterable[AudioFile], labels: Collection[str], trained_files: Iterable[AudioFile] = ()
    ) -> bool:
        """Whether one of `files` has a call of `labels`, and is no copy of a training file or of `trained_files`."""
        seen = self.check.get_fingerprints([*self.dataset.train.files, *trained_files])
        return any(not f.labels.isdisjoint(labels) and self.check.fingerprints[f.path] not in seen for f in files)
