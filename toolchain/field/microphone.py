"""Selects the input channel of a virtual board, and measures how long a microphone is dead or stuck."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from toolchain.audio.decoder import open_decoder
from toolchain.field.client import Status
from toolchain.field.faults import MICROPHONE_FAILURES, is_flat

_CHANNEL_SCAN_S = 300
_MIN_RELATIVE_POWER = 0.01  # 20 dB below the loudest channel


def select_channel(path: Path) -> int:
    """Return the first channel, counted from 1, that is within 20 dB of the loudest in the first five minutes."""
    with open_decoder(path) as decoder:
        if decoder.channel_count == 1:
            return 1
        energies = np.zeros(decoder.channel_count)
        for chunk in decoder.read_chunks(
            range(1, decoder.channel_count + 1), "float32", _CHANNEL_SCAN_S * decoder.sample_rate
        ):
            energies += chunk.clip(-1, 1).var(axis=1) * chunk.shape[1]  # clipped, so that no outlier dominates
    return 1 + int(np.argmax(energies >= _MIN_RELATIVE_POWER * energies.max()))


@dataclass
class MicrophoneFaultTimer:
    """Totals the time for which successive statuses show a dead or stuck microphone."""

    previous_uptime_s: float = 0  # set it to the start of the observation
    fault_s: float = 0
    _pending_s: float = 0  # flat input that the board has not yet reported as a fault

    def add_status(self, status: Status) -> None:
        run, measured_until_s = status.health.run, status.uptime_s
        if status.is_listening:  # the board measures whole seconds of a run
            measured_until_s -= run.sample_count % run.sample_rate / run.sample_rate
        elapsed_s = max(0, measured_until_s - self.previous_uptime_s)
        self.previous_uptime_s += elapsed_s
        if status.health.faults & MICROPHONE_FAILURES:
            self.fault_s += self._pending_s + elapsed_s
            self._pending_s = 0
        elif status.is_listening:
            self._pending_s = self._pending_s + elapsed_s if is_flat(status.health.levels) else 0
