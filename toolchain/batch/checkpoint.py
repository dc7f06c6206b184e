"""Stores the results of finished tasks until the whole run succeeds, so that an interrupted run can resume."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from toolchain.atomic_write import get_state_directory, remove_temporary_outputs
from toolchain.batch.worker import DetectorConfig, Shard, ShardResult

_VERSION = 3  # increment on any change to a shard's result
_KEY_BYTES = 64
_RESULT_DECODER = msgspec.json.Decoder(list[ShardResult])


class Checkpoint:
    """An append-only file with a line for each task: a hash of its inputs, then its results as JSON."""

    def __init__(self, file: BinaryIO, config: DetectorConfig) -> None:
        self._file, self._config = file, config
        self._offsets: dict[bytes, int] = {}
        file.seek(end := 0)
        for line in file:
            if line.endswith(b"\n"):
                self._offsets[line[:_KEY_BYTES]], end = end + _KEY_BYTES, end + len(line)
        file.truncate(end)

    def load_results(self, shards: Sequence[Shard]) -> list[ShardResult] | None:
        """Return the results that an earlier run saved for this task, if any."""
        if (offset := self._offsets.get(self._compute_key(shards))) is not None:
            self._file.seek(offset)
            with suppress(msgspec.DecodeError):
                return _RESULT_DECODER.decode(self._file.readline())
        return None

    def save_results(self, shards: Sequence[Shard], results: list[ShardResult]) -> None:
        """Append a task's results, unless one has a read error, which may be transient."""
        if not any(result.error for result in results):
            self._file.write(self._compute_key(shards) + msgspec.json.encode(results) + b"\n")
            self._file.flush()

    def _compute_key(self, shards: Sequence[Shard]) -> bytes:
        inputs = msgspec.msgpack.encode([_VERSION, self._config.model_digest, self._config.channel, shards])
        return hashlib.sha256(inputs).hexdigest().encode()


@contextmanager
def open_checkpoint(output_path: Path, config: DetectorConfig) -> Iterator[Checkpoint]:
    """Open the hidden checkpoint file of `output_path`, and delete it if the block succeeds."""
    output_path = output_path.resolve()
    path = get_state_directory(output_path) / f".{output_path.name}.resume"
    if path.exists():
        remove_temporary_outputs(output_path)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("a+b") as file:
            yield Checkpoint(file, config)
    except BaseException:
        if path.exists() and not path.stat().st_size:
            path.unlink()
        raise
    path.unlink(missing_ok=True)
