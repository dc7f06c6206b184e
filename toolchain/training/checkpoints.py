"""Checkpoints in the cache directory, from which an interrupted training run resumes."""

import hashlib
import shutil
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import msgspec
import numpy as np

from toolchain.atomic_write import create_directory
from toolchain.resources import get_cache_directory
from toolchain.training.fit_config import Metrics


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """The state of one fit at the end of an epoch."""

    variables: list[np.ndarray]  # of the network and the optimizer
    best_weights: list[np.ndarray]
    history: list[Metrics]
    rng_state: dict[str, Any]  # of the sampler


class CheckpointStore:
    """The checkpoints of one training run. `run_key` must cover every input that decides the run's results."""

    def __init__(self, run_key: bytes) -> None:
        self.directory = get_cache_directory() / "checkpoints" / hashlib.sha256(run_key).hexdigest()[:16]
        self._is_writable = True

    def load_checkpoint(self, name: str) -> Checkpoint | None:
        """Return the last checkpoint of the fit `name`, or None. Warns of one that is damaged, as by a power cut."""
        if not (path := self._get_path(name)).exists():
            return None
        try:
            with path.open("rb") as file, np.load(file) as archive:
                header = msgspec.json.decode(archive["header"].item())
                arrays = [archive[f"arr_{index}"] for index in range(len(archive) - 1)]
        except OSError, EOFError, ValueError, BadZipFile:
            warnings.warn(f"The checkpoint {path} is unreadable, so its fit starts again.", stacklevel=1)
            return None
        variable_count = header.pop("variable_count")
        return Checkpoint(variables=arrays[:variable_count], best_weights=arrays[variable_count:], **header)

    def save_checkpoint(self, name: str, checkpoint: Checkpoint) -> None:
        """Replace the checkpoint of the fit `name` atomically. If that fails, warn once, and let training go on."""
        if not self._is_writable:
            return
        header = {
            "variable_count": len(checkpoint.variables),
            "history": checkpoint.history,
            "rng_state": checkpoint.rng_state,
        }
        try:
            with create_directory(self.directory) as temporary_directory:
                path = temporary_directory / self._get_path(name).name
                np.savez(path, *checkpoint.variables, *checkpoint.best_weights, header=msgspec.json.encode(header))
        except OSError as error:
            self._is_writable = False
            warnings.warn(
                f"Cannot write checkpoints to {self.directory} ({error.strerror}), so this run cannot resume after an "
                "interruption. Set CALLTRAP_CACHE to a writable directory.",
                stacklevel=1,
            )

    def delete_checkpoints(self) -> None:
        shutil.rmtree(self.directory, ignore_errors=True)

    def _get_path(self, name: str) -> Path:
        return self.directory / f"{name.lower().replace(' ', '-')}.npz"
