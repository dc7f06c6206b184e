"""Worker pools: local threads, or a Dask cluster."""

import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

from toolchain.errors import ToolchainError

WORKER_TIMEOUT_S = 60
_POLL_INTERVAL_S = 0.5


type Task = Any  # a concurrent.futures.Future or a distributed.Future


@dataclass(frozen=True)
class WorkerPool:
    submit_task: Callable[..., Task]  # takes a function and its arguments
    get_result: Callable[[Task], Any]  # waits for a task
    worker_count: int
    is_local: bool


@contextmanager
def open_thread_pool(worker_count: int | None) -> Iterator[WorkerPool]:
    """Start `worker_count` threads, by default one per core. Decoding, resampling and the C stream release the GIL."""
    worker_count = worker_count or os.process_cpu_count() or 1
    executor = ThreadPoolExecutor(worker_count)
    try:
        yield WorkerPool(executor.submit, Future.result, worker_count, is_local=True)
    finally:
        executor.shutdown(cancel_futures=True)


@contextmanager
def open_cluster_pool(address: str, on_warning: Callable[[str], None]) -> Iterator[WorkerPool]:
    """Connect to the Dask scheduler at `address`, which reassigns the tasks of a worker that dies."""
    import distributed

    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ToolchainError(f"Found no Dask scheduler at {address}: {error}") from error

    def count_threads() -> int:
        try:
            return sum(client.nthreads().values()) if client.status == "running" else _raise_disconnected(address)
        except OSError:
            _raise_disconnected(address)

    def wait_for_worker() -> int:
        deadline = time.monotonic() + WORKER_TIMEOUT_S
        if not (thread_count := count_threads()):
            on_warning(f"The Dask cluster at {address} has no workers. Waiting up to {WORKER_TIMEOUT_S:g} s for one.")
        while not thread_count:
            if time.monotonic() > deadline:
                raise ToolchainError(
                    f"The Dask cluster at {address} had no workers for {WORKER_TIMEOUT_S:g} s. "
                    "Start a worker, and run the same command again to resume."
                )
            time.sleep(_POLL_INTERVAL_S)
            thread_count = count_threads()
        return thread_count

    def get_result(task: Task) -> Any:
        """Wait for `task` for as long as there is a worker that could run it."""
        while True:
            try:
                return task.result(WORKER_TIMEOUT_S if task.done() else _POLL_INTERVAL_S)
            except TimeoutError:
                if task.status == "error":  # raised by the task itself
                    raise
            wait_for_worker()

    with client:
        try:
            # Not client.get_executor(): it raises ValueError if a worker stops just after it sends a result.
            yield WorkerPool(partial(client.submit, pure=False), get_result, wait_for_worker(), is_local=False)
        except (distributed.KilledWorker, CancelledError) as error:
            cause = str(error).rstrip(".") or "its scheduler cancelled the tasks, or stopped"
            raise ToolchainError(f"The cluster failed: {cause}. Run the same command again to resume.") from error


def _raise_disconnected(address: str) -> NoReturn:
    raise ToolchainError(
        f"Lost the connection to the Dask scheduler at {address}. Run the same command again to resume."
    )
