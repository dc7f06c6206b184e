"""Progress of long jobs. Any layer reports it, and the callback that the workflow's caller supplies displays it."""

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace


@dataclass(frozen=True, kw_only=True)
class ProgressUpdate:
    stage: str
    unit: str
    total: float | None
    completed: float = 0
    detail: str = ""  # such as the latest loss
    is_finished: bool = False


type ProgressCallback = Callable[[ProgressUpdate], None]

_callback: ContextVar[ProgressCallback | None] = ContextVar("progress_callback", default=None)


@contextmanager
def use_progress_callback(on_progress: ProgressCallback | None) -> Iterator[None]:
    """Send the stages that start in this block to `on_progress`. With None, an enclosing block's callback stays."""
    with _callback.set(on_progress or _callback.get()):
        yield


class ProgressStage:
    """A context manager for one stage of a job. Its updates may come from any thread."""

    def __init__(self, name: str, *, unit: str, total: float | None = None) -> None:
        self._on_progress = _callback.get()
        self._update = ProgressUpdate(stage=name, unit=unit, total=total)

    @property
    def is_observed(self) -> bool:
        return self._on_progress is not None

    def set_total(self, total: float) -> None:
        self._send_update(replace(self._update, total=total))

    def add_completed(self, amount: float = 1, *, detail: str = "") -> None:
        if self.is_observed:
            self._send_update(replace(self._update, completed=self._update.completed + amount, detail=detail))

    def __enter__(self) -> ProgressStage:
        self._send_update(self._update)
        return self

    def __exit__(self, *_: object) -> None:
        self._send_update(replace(self._update, is_finished=True))

    def _send_update(self, update: ProgressUpdate) -> None:
        self._update = update
        if self._on_progress:
            self._on_progress(update)


def track_progress[Item](items: Iterable[Item], name: str, *, unit: str, total: float | None = None) -> Iterator[Item]:
    """Yield `items`, and report each as one unit of the stage `name`."""
    with ProgressStage(name, unit=unit, total=len(items) if isinstance(items, Sized) else total) as stage:
        for item in items:
            yield item
            stage.add_completed()
