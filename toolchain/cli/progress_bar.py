"""Displays a workflow's progress on standard error."""

import sys
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from tqdm import tqdm

    from toolchain.progress import ProgressCallback, ProgressUpdate


def create_progress_callback(*, log_details: bool = False) -> ProgressCallback | None:
    """Return a callback that draws a bar for each stage, or None if standard error is not a terminal.

    With `log_details`, a finished stage that has a detail leaves one line, in a log too.
    """
    if not (log_details or sys.stderr.isatty()):
        return None
    from tqdm import tqdm

    bars: dict[str, tqdm[NoReturn]] = {}

    def show_update(update: ProgressUpdate) -> None:
        if update.stage not in bars:
            bars[update.stage] = tqdm(desc=update.stage, unit=f" {update.unit}", leave=False, disable=None)
        bar = bars[update.stage]
        bar.total, bar.unit_scale = update.total, (update.total or 0) >= 1000
        bar.set_postfix_str(update.detail, refresh=False)
        bar.update(round(update.completed) - bar.n)
        if update.is_finished:
            bars.pop(update.stage).close()
            if log_details and update.detail:
                tqdm.write(f"{update.stage}: {update.completed:g} {update.unit}, {update.detail}", sys.stderr)

    return show_update
