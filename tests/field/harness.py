"""Drives a host board and injects its faults. Also has the signals and models that the field tests share."""

import os
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache

import numpy as np
from msgspec import structs

from tests.support.models import SAMPLE_RATE, create_random_model, create_tone_model, generate_tone
from toolchain.device.clock import set_board_clock
from toolchain.device.session import BoardPanicError, Session
from toolchain.device.transports import open_host_transport
from toolchain.field.client import DeviceClient
from toolchain.field.log_reader import Log
from toolchain.field.timeline import build_timeline
from toolchain.model.spec import EventRules, Grid, PeakRule
from toolchain.native import lib

IS_FULL_SIZE = bool(os.environ.get("CALLTRAP_FULL_SIZE"))
START_TIME = datetime(2028, 2, 29, 3, 59, 50, tzinfo=UTC)
LOW_SAMPLE_RATE = 16


def generate_quiet_noise(duration_s, sample_rate=SAMPLE_RATE):
    return np.random.default_rng(0).integers(-50, 50, round(duration_s * sample_rate), np.int16)


def generate_calls(count):
    """Return `count` segments of 3 s, each of which gives the tone model one event."""
    return np.tile(np.concatenate([generate_quiet_noise(1.3), generate_tone(0.2), generate_quiet_noise(1.5)]), count)


def replace_sample_rate(model, sample_rate, **spec_changes):
    """Return a model with the same arithmetic, whose samples span more time."""
    front_end = structs.replace(model.spec.front_end, sample_rate=sample_rate, high_hz=sample_rate / 2)
    spec = structs.replace(model.spec, front_end=front_end, trained_band_hz=(0, sample_rate / 2), **spec_changes)
    return replace(model, name="slow", spec=spec)


@cache
def create_low_rate_model(sample_rate=LOW_SAMPLE_RATE):
    return replace_sample_rate(create_tone_model(), sample_rate)


@cache
def create_whale_like_model():
    """Return a 100 Hz softmax model with several timesteps per block, a peak label, and a label that needs escaping."""
    model = create_random_model(Grid(block=14, step=6, stride=2, offset=4), activation="softmax")
    labels = ('=bleue "é"\n*/', "sea", "fin")
    events = EventRules(peaks={"fin": PeakRule(rows=3, spacing_rows=4)})
    thresholds = {labels[0]: 0.6, "fin": 0.5}
    return replace_sample_rate(model, 100, labels=labels, background="sea", thresholds=thresholds, events=events)


@cache
def create_long_block_model():
    """Return a 100 Hz model in which one block can complete dozens of events."""
    model = create_random_model(Grid(block=320, step=320, stride=2))
    events = EventRules(peaks={"a": PeakRule(rows=3, spacing_rows=2)})
    return replace_sample_rate(model, 100, thresholds={"a": 0}, events=events)


class BoardHarness:
    def __init__(self, executable, directory, sample_rate=SAMPLE_RATE):
        self.executable, self.sample_rate = executable, sample_rate
        self.card_directory, self.flash_path = directory / "card", directory / "flash"
        self.card_directory.mkdir(parents=True)
        self.notifications = []  # over all boots
        self.client = None
        self._stack = ExitStack()

    def power_on(self, time=START_TIME, boot_condition=("battery", 4000), **settings):
        """Cut the power if it is on, send `boot_condition`, boot, and then set the clock and `settings`."""
        self.power_off()
        command = self.executable, str(self.sample_rate), self.flash_path, self.card_directory
        self.transport = self._stack.enter_context(open_host_transport(*command))
        self.transport.send_command(*boot_condition)
        # Initialized in two steps, so that the notifications of an interrupted boot stay reachable.
        self.client = DeviceClient(Session.__new__(Session))
        self.client.session.__init__(self.transport)
        if time:
            self.set_clock(time)
        if settings:
            self.client.change_settings(settings)
        return self

    def set_clock(self, time):
        set_board_clock(self.client.session, lambda: time)

    def power_off(self):
        self._collect_notifications()
        self._stack.close()

    def set_conditions(self, **conditions):
        for name, value in conditions.items():
            self.transport.send_command(name, value)

    def play_audio(self, samples, repeat_count=1):
        self.transport.play_samples(samples)
        if repeat_count > 1:
            self.set_conditions(repeat=repeat_count - 1)
        return self.client.get_status()

    def stop_run(self):
        self.client.pause_listening()
        return self.client.get_status()

    def reset_board(self, reason):
        self.set_conditions(reset=reason)
        with suppress(BoardPanicError):
            self.client.get_status()

    def _collect_notifications(self):
        if self.client:
            self.notifications += self.client.pop_notifications()
        return self.notifications

    def get_notified_records(self):
        return [record for record, _ in self._collect_notifications()]

    def get_saved_keys(self):
        return {(record.boot, record.sequence) for record, is_saved in self._collect_notifications() if is_saved}

    def get_health_records(self):
        return [record.body for record in self.get_notified_records() if record.kind == lib.CT_RECORD_HEALTH]

    def read_log(self, *, from_card=True, from_flash=False):
        log = Log()
        if from_card:
            log.add_card(self.card_directory)
        if from_flash:
            with self.client.read_flash_log(log):
                pass
        assert log.errors == []
        return log

    def read_timeline(self, **sources):
        return build_timeline(self.read_log(**sources))


def get_record_keys(log):
    return {(boot, sequence) for boot, records in log.boots.items() for sequence in records}
