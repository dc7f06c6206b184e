"""Loads a linked firmware into the simulator, where ESP-IDF's start-up code does not run."""

from pathlib import Path

from toolchain.simulator import Machine
from toolchain.simulator.program import Program

_CACHED_DATA = range(0x3C00_0000, 0x3E00_0000)  # flash and PSRAM


def load_firmware(elf: Path) -> Machine:
    """Return a simulator with `elf` loaded and any C++ constructors run."""
    if "ct_tflm_init_network" not in Program(elf).symbols:
        return Machine(elf)
    machine = Machine(elf, strict=False)  # ESP-NN relies on the chip rounding vector addresses down
    machine.hook("esp_timer_get_time", lambda: 0)  # for totals that Espressif's operators keep, which are unused
    machine.hook("DebugLog", lambda: None)
    machine.run_constructors()
    return machine


def is_tflm_in_external_memory(machine: Machine) -> bool:
    """Return whether TFLM's model or arena was linked into flash or PSRAM."""
    return any(machine.symbol(name) in _CACHED_DATA for name in ("ct_tflm_model", "ct_tflm_arena"))
