"""Times one clip on a board, whole and stage by stage."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from toolchain.device.connection import BoardConnection, connect_board
from toolchain.device.elf_loader import is_tflm_in_external_memory
from toolchain.device.parity import STAGES, generate_probe_clips, list_slot_names
from toolchain.device.session import RunResult, Session
from toolchain.device.target import Target
from toolchain.errors import ToolchainError
from toolchain.model.types import Model, Network
from toolchain.native import lib
from toolchain.profiling.power import BatteryEstimate, PowerSupply, estimate_battery
from toolchain.targets import SIMULATOR

_REPEAT_COUNT = 5  # runs on a real clock, of which the median is reported
_LISTENING_STEPS = 8


@dataclass(frozen=True)
class Timing:
    name: str
    cycles: int | None  # None on the host, whose clock counts time
    ms: float
    path: str | None = None  # the kernels of a layer in the compiled runtime


@dataclass(frozen=True)
class Profile:
    model: str
    board: str
    source: str
    runtime: str
    compiler: str
    cycles: dict[str, int | None]  # features, network and total
    ms: dict[str, float]
    stages: list[Timing]
    layers: list[Timing]
    setup: Timing
    cycles_per_second: int | None  # of listening
    ms_per_second: float | None
    ram_bytes: int
    stack_bytes: int | None  # part of ram_bytes; only the simulator sees it
    model_bytes: int
    flash_bytes: int | None
    notes: list[str]
    battery: BatteryEstimate | None = None  # wherever there are cycles of listening
    simulated: Profile | None = None  # the same firmware in the simulator, beside a real board


def profile_board(board: BoardConnection, network: Network, supply: PowerSupply | None = None) -> Profile:
    """Time one clip. A physical board's profile includes the simulator's, for comparison."""
    profile = _measure_profile(board, network)
    if profile.cycles_per_second is not None:
        profile = replace(profile, battery=estimate_battery(profile.cycles_per_second, supply or PowerSupply()))
    return _add_simulated_profile(profile, network, board.route) if board.spec.is_physical else profile


def _measure_profile(board: BoardConnection, network: Network) -> Profile:
    identity = board.session.identity

    def create_timing(name: str, ticks: float) -> Timing:
        cycles = None if board.spec.is_host_process else round(ticks)
        return Timing(name, cycles, float(ticks) * 1000 / identity.ticks_per_second)

    def measure_median_ticks(measure: Callable[[], np.ndarray]) -> np.ndarray:
        return np.median([measure() for _ in range(1 if board.machine else _REPEAT_COUNT)], axis=0).round()

    _, clip = next(generate_probe_clips(network))  # full-scale noise takes the front end's slowest path
    if board.machine:
        board.machine.reset_counters()
    whole = measure_median_ticks(lambda: _measure_clip_ticks(board.session, network, clip, detailed=False))
    stack_bytes = board.machine.stack_bytes if board.machine else None
    detail = measure_median_ticks(lambda: _measure_clip_ticks(board.session, network, clip, detailed=True))
    detail[lib.CT_STAGE_NETWORK] += detail[len(STAGES) :].sum()

    features, inference = whole[: lib.CT_STAGE_NETWORK].sum(), whole[lib.CT_STAGE_NETWORK]
    totals = [
        create_timing("features", features),
        create_timing("network", inference),
        create_timing("total", features + inference),
    ]
    slots = [create_timing(*slot) for slot in zip(list_slot_names(network, identity.runtime), detail, strict=True)]
    layers = slots[len(STAGES) :]
    if identity.runtime == "compiled":
        layers = [replace(slot, path=layer.path) for slot, layer in zip(layers, network.plan.layers, strict=True)]
    model = network.audio_model
    listening = create_timing("", _measure_listening_ticks(board.session, model, clip)) if model else None
    return Profile(
        model=network.name,
        board=board.spec.name,
        source=board.spec.timing_source,
        runtime=identity.runtime,
        compiler=identity.compiler,
        cycles={total.name: total.cycles for total in totals},
        ms={total.name: total.ms for total in totals},
        stages=slots[: len(STAGES)] if listening else [slots[lib.CT_STAGE_NETWORK]],
        layers=layers,
        setup=create_timing("set-up", identity.setup_ticks),
        cycles_per_second=listening.cycles if listening else None,
        ms_per_second=listening.ms if listening else None,
        ram_bytes=identity.ram_bytes + (stack_bytes or 0),
        stack_bytes=stack_bytes,
        model_bytes=len(network.tflite),
        flash_bytes=board.firmware.flash_bytes if board.firmware and board.machine else None,
        notes=_collect_notes(board, network, listening),
    )


def _add_simulated_profile(measured: Profile, network: Network, route: str | None) -> Profile:
    """Add the simulated profile of the program that ESP-IDF links for a real board."""
    try:
        with connect_board(network, Target(SIMULATOR.name, measured.runtime, route or "auto")) as board:
            simulated = _measure_profile(board, network)
    except ToolchainError as error:
        return replace(
            measured, notes=[*measured.notes, f"No simulated profile, and RAM leaves out the stack: {error}"]
        )
    return replace(
        measured,
        simulated=simulated,
        stack_bytes=simulated.stack_bytes,
        ram_bytes=measured.ram_bytes + (simulated.stack_bytes or 0),
        flash_bytes=simulated.flash_bytes,
        notes=[*measured.notes, "Stack and flash come from the firmware as built here."],
    )


def _sum_ticks(runs: list[RunResult]) -> np.ndarray:
    return np.sum([run.ticks for run in runs], axis=0)


def _measure_clip_ticks(session: Session, network: Network, clip: np.ndarray, *, detailed: bool) -> np.ndarray:
    if network.audio_model:
        return _sum_ticks(session.run_audio(clip, detailed=detailed))
    return session.run_network(clip, detailed=detailed).ticks


def _measure_listening_ticks(session: Session, model: Model, clip: np.ndarray) -> float:
    """Return the ticks for one second of audio in the steady state, with samples sent one step at a time."""
    spec = model.spec
    step = spec.grid.step * spec.front_end.hop
    chunk_size = min(step, session.identity.clip_bytes // 2)
    warmup_count, timed_count = (
        math.ceil(spec.clip_samples / chunk_size) + 1,
        math.ceil(_LISTENING_STEPS * step / chunk_size),
    )
    runs = session.run_audio(np.resize(clip, (warmup_count + timed_count + 1) * chunk_size), chunk_size=chunk_size)
    return float(_sum_ticks(runs[warmup_count:-1]).sum()) * spec.front_end.sample_rate / (timed_count * chunk_size)


def _collect_notes(board: BoardConnection, network: Network, listening: Timing | None) -> list[str]:
    notes = ["Stages and layers come from a second run, in which timing each adds a little."]
    if listening and listening.ms > 1000:
        notes.append("This model is slower than real time here, so listening would lose audio.")
    if board.spec.is_host_process:
        notes.append("Times are this computer's, through the portable C. RAM leaves out the stack.")
    if board.machine:
        notes.append("Simulated at 240 MHz, not measured on a board. Caches are not modelled.")
        on_tflm = board.session.identity.runtime == "tflm"
        if on_tflm:
            notes.append("TFLM's interpreter and reference kernels run from flash, so a board takes somewhat longer.")
        elif not board.route:
            notes.append("Flash leaves out ESP-IDF; with --route it is that of a board's whole program.")
        external = is_tflm_in_external_memory(board.machine) if on_tflm else network.plan.has_external_memory
        if external or (board.firmware and board.firmware.is_spilled):
            notes.append(
                "This model is too large for internal RAM and uses PSRAM or flash, so the cycles are a lower bound."
            )
    return notes
