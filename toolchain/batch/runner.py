"""Submits tasks to workers, and returns each recording's results in order."""

import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from toolchain.audio.discovery import Recording
from toolchain.audio.reader import read_audio_info
from toolchain.batch.checkpoint import Checkpoint, open_checkpoint
from toolchain.batch.executors import Task, WorkerPool, open_cluster_pool, open_thread_pool
from toolchain.batch.sharding import plan_tasks
from toolchain.batch.worker import DetectorConfig, Shard, ShardResult, process_shards
from toolchain.detection.base import BaseDetector, StreamResult
from toolchain.errors import AudioError, NoReadableAudioError
from toolchain.progress import ProgressStage

_MAX_PENDING_TASKS_PER_WORKER = 4  # bounds the results that are buffered behind a slow task

type _Task = Task | list[ShardResult]  # submitted, or loaded from the checkpoint


class BatchRunner:
    """Iterates over each readable recording with its stream, which must be consumed before the next is requested."""

    def __init__(
        self,
        detector: BaseDetector,
        recordings: Sequence[Recording],
        config: DetectorConfig,
        pool: WorkerPool,
        checkpoint: Checkpoint,
        stage: ProgressStage,
    ) -> None:
        self._detector, self._recordings, self._config = detector, recordings, config
        self._pool, self._checkpoint, self._stage = pool, checkpoint, stage
        self._closed = threading.Event()
        self.errors: list[str] = []
        self.file_count = self.resumed_task_count = 0

    def __iter__(self) -> Iterator[tuple[Recording, Iterator[StreamResult]]]:
        if self._stage.is_observed:  # the total costs an extra open of each file
            self._stage.set_total(sum(map(_estimate_duration_s, self._recordings)))
        results = self._run_tasks()
        for recording in self._recordings:
            shard, result = next(results)
            stream = self._stream_recording(chain([(shard, result)], results), result.channel_count)
            if shard.sample_range:
                stream = self._detector.decode_events(stream)
            if result.end_s:
                self.file_count += 1
                yield replace(recording, clock=result.clock, analyzed_channel_count=result.channel_count), stream
            deque(stream, maxlen=0)
        if not self.file_count:
            raise NoReadableAudioError(self.errors)

    def close(self) -> None:
        """Cancel the running local tasks at their next chunk."""
        self._closed.set()

    def _stream_recording(
        self, results: Iterator[tuple[Shard, ShardResult]], channel_count: int
    ) -> Iterator[StreamResult]:
        """Consume one recording's shards. Those after a read error are dropped, as in a sequential read."""
        label_count, has_failed = len(self._detector.model.spec.labels), False
        for shard, result in results:
            if not has_failed:
                outputs = np.frombuffer(result.outputs, result.dtype).reshape(channel_count, -1, label_count)
                yield self._detector.merge_outputs(outputs, result.events, result.end_s)
                if result.error:
                    self.errors.append(result.error)
                    has_failed = True
            if shard.is_last:
                return

    def _run_tasks(self) -> Iterator[tuple[Shard, ShardResult]]:
        pending: deque[tuple[list[Shard], _Task]] = deque()
        on_chunk = self._report_chunk if self._pool.is_local else None
        for shards in plan_tasks(self._recordings, self._detector):
            saved_results = self._checkpoint.load_results(shards)
            task = saved_results or self._pool.submit_task(process_shards, self._config, shards, on_chunk)
            pending.append((shards, task))
            if len(pending) >= _MAX_PENDING_TASKS_PER_WORKER * self._pool.worker_count:
                yield from self._collect_results(*pending.popleft())
        while pending:
            yield from self._collect_results(*pending.popleft())

    def _collect_results(self, shards: list[Shard], task: _Task) -> Iterator[tuple[Shard, ShardResult]]:
        if not isinstance(task, list):
            self._checkpoint.save_results(shards, results := self._pool.get_result(task))
        else:
            results = task
            self.resumed_task_count += 1
        is_progress_reported = not isinstance(task, list) and self._pool.is_local
        for shard, result in zip(shards, results, strict=True):
            if not is_progress_reported:
                self._stage.add_completed(result.end_s - shard.first_sample / self._detector.reader.sample_rate)
            yield shard, result

    def _report_chunk(self, duration_s: float) -> None:
        if self._closed.is_set():  # Ctrl-C must not wait for the end of a long recording
            raise CancelledError
        self._stage.add_completed(duration_s)


@contextmanager
def open_batch_runner(
    detector: BaseDetector,
    recordings: Sequence[Recording],
    *,
    output_path: Path,
    thread_count: int | None = None,
    cluster_address: str | None = None,
    on_warning: Callable[[str], None] = warnings.warn,
) -> Iterator[BatchRunner]:
    """Start the workers and open the checkpoint. If the block raises, the next run for `output_path` resumes."""
    config = DetectorConfig(detector.model.digest, detector.channel, detector.model)
    with (
        ProgressStage("Detecting", unit="s of audio") as stage,  # outlasts the threads that report to it
        open_cluster_pool(cluster_address, on_warning) if cluster_address else open_thread_pool(thread_count) as pool,
        open_checkpoint(output_path, config) as checkpoint,
        closing(BatchRunner(detector, recordings, config, pool, checkpoint, stage)) as runner,
    ):
        yield runner


def _estimate_duration_s(recording: Recording) -> float:
    with suppress(AudioError):
        return read_audio_info(recording.path).estimated_duration_s
    return 0
