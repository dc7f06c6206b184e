"""An ESP32-S3 core with a program loaded, whose functions Python calls."""

import inspect
import mmap
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from toolchain.simulator import rom, timing
from toolchain.simulator.core.control import SAVE_AREA_BYTES
from toolchain.simulator.core.interpreter import run_interpreter
from toolchain.simulator.core.state import (
    CODE_START,
    EXECUTE,
    LCOUNT,
    MEMORY_END,
    MEMORY_START,
    PRID,
    READ,
    STACK_SIZE,
    STATE,
    WORD_MASK,
    WRITE,
    StopReason,
)
from toolchain.simulator.errors import SimulatorError
from toolchain.simulator.isa.decoder import INSTRUCTION, decode_instruction, find_form, get_instruction_size
from toolchain.simulator.isa.operations import Op
from toolchain.simulator.program import Program

Data = bytes | bytearray | memoryview | npt.NDArray[Any]

# The stack and the scratch buffers sit where the chip has no memory, so that they collide with no program.
_STACK_START = 0x3E10_0000
_STACK_END = _STACK_START + STACK_SIZE
_SCRATCH_START, _SCRATCH_END, _SCRATCH_GAP = 0x3E20_0000, 0x3FC0_0000, 4096
_RETURN_ADDRESS = CODE_START  # of every call from Python
_REGISTER_ARGUMENT_COUNT = 6
_CORE_0_PRID = 0xCDCD
_INSTRUCTIONS_PER_RUN = 20_000_000  # bounds the latency of Ctrl-C


class _Hook(NamedTuple):
    function: Callable[..., int | None]
    argument_count: int


class Machine:
    """Runs functions of an ELF file without booting it. Memory and counters persist between calls.

    `strict` also stops on two errors that the chip ignores: a misaligned vector address, and a store to a frame's
    16-byte register save area. `instruction_limit` applies to each call.
    """

    def __init__(self, elf: Path, *, strict: bool = True, instruction_limit: int = 2_000_000_000) -> None:
        self.instruction_limit = instruction_limit
        self._program = Program(elf)
        self._state = np.frombuffer(mmap.mmap(-1, STATE.itemsize, access=mmap.ACCESS_COPY), STATE)
        self._cpu = {name: self._state[name].reshape(-1) for name in STATE.names or ()}
        self._decoded = np.zeros(1024, INSTRUCTION)
        self._decoded_count = 1  # index 0 means "not decoded"
        self._hooks: dict[int, _Hook] = {}
        self._next_scratch_address = _SCRATCH_START
        self._set_fields(strict=strict, min_stack_address=_STACK_END)
        self._cpu["special"][PRID] = _CORE_0_PRID
        for address, size, data, permissions in self._program.sections:
            self._get_view("memory", address, len(data))[:] = np.frombuffer(data, np.uint8)
            self._get_view("permissions", address, size)[:] = permissions
        for name, routine in rom.create_routines(self).items():
            if self._program.symbols.get(name, 0) in rom.ADDRESS_RANGE:
                self.hook(name, routine)

    @property
    def cycles(self) -> int:
        return self._get_field("ticks") // timing.TICKS_PER_CYCLE

    @property
    def instructions(self) -> int:
        return self._get_field("instructions")

    @property
    def stack_bytes(self) -> int:
        """The peak stack use since the counters were reset."""
        return _STACK_END - self._get_field("min_stack_address")

    def profile(self) -> dict[str, int]:
        """Return each function's cycles, excluding its callees, in descending order."""
        ticks: Counter[str] = Counter()
        for pc, total_ticks in self._decoded[["pc", "total_ticks"]][self._decoded["total_ticks"] > 0].tolist():
            ticks[self._program.find_function(pc)[0]] += total_ticks
        return {name: total_ticks // timing.TICKS_PER_CYCLE for name, total_ticks in ticks.most_common()}

    def reset_counters(self) -> None:
        """Reset `cycles`, `instructions`, `stack_bytes` and the profile to zero."""
        self._set_fields(ticks=0, instructions=0, min_stack_address=_STACK_END)
        self._decoded["total_ticks"] = 0

    def symbol(self, name: str) -> int:
        """Return the address of symbol `name`. Raises `SimulatorError` if it is undefined."""
        if name not in self._program.symbols:
            raise SimulatorError(f"The program has no symbol {name}.")
        return self._program.symbols[name]

    def read(self, address: int, size: int) -> bytes:
        """Return `size` bytes at `address`. Raises `SimulatorError` if any is unmapped."""
        return self._get_mapped_memory(address, size).tobytes()

    def write(self, address: int, data: Data) -> None:
        """Write `data` at `address`, even to read-only memory. Raises `SimulatorError` if any byte is unmapped."""
        raw = np.frombuffer(memoryview(data).tobytes(), np.uint8)
        self._get_mapped_memory(address, raw.size)[:] = raw

    def allocate(self, data: Data | int, align: int = 16) -> int:
        """Return the address of a new buffer that holds `data`, or that many zero bytes if it is an integer.

        An access to any byte outside the buffer stops a run.
        """
        size = data if isinstance(data, int) else memoryview(data).nbytes
        address = -(-self._next_scratch_address // align) * align
        if not 0 <= size <= _SCRATCH_END - address:
            raise SimulatorError(f"Cannot allocate {size:,} bytes of scratch memory; create a new Machine.")
        self._next_scratch_address = address + size + _SCRATCH_GAP
        self._get_view("permissions", address, size)[:] = READ | WRITE
        if not isinstance(data, int):
            self.write(address, data)
        return address

    def hook(self, symbol: str, function: Callable[..., int | None]) -> None:
        """Replace the program's function `symbol` with `function`, which gets one signed 32-bit value per parameter.

        It may read and write memory and `spend` cycles, but not `call`. Its result may have up to 64 bits.
        """
        address = self.symbol(symbol)
        if not CODE_START <= address < MEMORY_END:
            raise SimulatorError(f"{symbol} is not a function.")
        self._hooks[address] = _Hook(function, len(inspect.signature(function).parameters))
        record = np.zeros((), INSTRUCTION)
        record["op"] = Op.HOOK
        self._store_decoded_instruction(address, record)

    def spend(self, cycles: int) -> None:
        """Charge `cycles` to the running hook."""
        ticks = cycles * timing.TICKS_PER_CYCLE
        self._cpu["ticks"] += ticks
        self._decoded["total_ticks"][self._cpu["decoded_indices"][self._get_field("pc") - CODE_START]] += ticks

    def call(self, function: str | int, *arguments: int) -> int:
        """Call `function`, by name or address, with 32-bit arguments, and return its signed 32-bit result.

        Raises `SimulatorError`, with the location and the cause, if the program faults.
        """
        words = np.array([int(argument) & WORD_MASK for argument in arguments], np.uint32).view(np.int32)
        register_arguments, stack_arguments = words[:_REGISTER_ARGUMENT_COUNT], words[_REGISTER_ARGUMENT_COUNT:]
        stack_pointer = _STACK_END - stack_arguments.nbytes & -16
        self._get_view("permissions", _STACK_START, STACK_SIZE)[:] = READ | WRITE
        self.write(stack_pointer, stack_arguments)
        if self._get_field("strict"):
            self._get_view("permissions", stack_pointer - SAVE_AREA_BYTES, SAVE_AREA_BYTES)[:] = READ
        registers = self._cpu["a"]  # as a call4 from the first window leaves them
        registers[1], registers[4] = stack_pointer, _RETURN_ADDRESS
        registers[6 : 6 + register_arguments.size] = register_arguments
        self._cpu["special"][LCOUNT] = 0
        self._set_fields(window=0, live_windows=1, free_quads=3, call_quads=1, depth=0, late_registers=0, has_jumped=0)
        self._set_fields(pc=self.symbol(function) if isinstance(function, str) else function)
        self._run_until_return()
        return int(registers[6])

    def run_constructors(self) -> None:
        """Construct the static C++ objects of an ESP-IDF program, in the order of its start-up code.

        The other entries of the init array set up peripherals and tasks, and are skipped.
        """
        start, end = self.symbol("__init_array_start"), self.symbol("__init_array_end")
        for address in np.frombuffer(self.read(start, end - start), np.int32)[::-1].tolist():
            if self._program.find_function(address)[0].startswith("_GLOBAL__sub_I_"):
                self.call(address)

    def _run_until_return(self) -> None:
        limit = self.instructions + self.instruction_limit
        while True:
            self._set_fields(
                stop=StopReason.NONE, instruction_limit=min(limit, self.instructions + _INSTRUCTIONS_PER_RUN)
            )
            run_interpreter(self._state, self._decoded)
            stop, pc = self._get_field("stop"), self._get_field("pc")
            if stop == StopReason.HOOK:
                self._run_hook(self._hooks[pc])
            elif stop == StopReason.UNDECODED and pc == _RETURN_ADDRESS:
                return
            elif stop == StopReason.UNDECODED and self._decode_block(pc):
                continue
            elif stop != StopReason.LIMIT or self.instructions >= limit:
                cause = self._describe_stop_reason(stop, pc)
                raise SimulatorError(f"The simulated program stopped at {self._format_location(pc)}: {cause}.")

    def _run_hook(self, hook: _Hook) -> None:
        registers, caller = self._cpu["a"], self._get_field("window")
        callee = caller + 4 * self._get_field("call_quads")
        arguments = [int(registers[callee + 2 + index & 63]) for index in range(min(hook.argument_count, 6))]
        if hook.argument_count > _REGISTER_ARGUMENT_COUNT:
            stack_pointer = int(registers[caller + 1])
            stack_arguments = self.read(stack_pointer, 4 * (hook.argument_count - _REGISTER_ARGUMENT_COUNT))
            arguments += np.frombuffer(stack_arguments, np.int32).tolist()
        try:
            result = int(hook.function(*arguments) or 0)
        except SimulatorError as error:
            location = self._format_location(self._get_field("pc"))
            raise SimulatorError(f"The simulated program stopped at {location}: {error}") from None
        registers.view(np.uint32)[callee + 2 & 63 :][:2] = result & WORD_MASK, result >> 32 & WORD_MASK
        self._set_fields(pc=self._get_return_address(), late_registers=0, has_jumped=1)

    def _get_return_address(self) -> int:
        """Return the return address of a call that has not yet executed its `entry`."""
        callee_window = self._get_field("window") + 4 * self._get_field("call_quads") & 63
        return CODE_START | int(self._cpu["a"][callee_window]) & 0x3FFF_FFFF

    def _decode_block(self, start: int) -> bool:
        """Decode from `start` to the next unconditional jump. Return whether any instruction was decoded."""
        pc = start
        while self._is_executable(pc) and not self._cpu["decoded_indices"][pc - CODE_START]:
            record = decode_instruction(self._read_instruction(pc))
            if record is None:
                break
            self._store_decoded_instruction(pc, record)
            pc += int(record["size"])
            if record["op"] in (Op.J, Op.JX, Op.RET, Op.RETW):
                break
        return pc != start

    def _store_decoded_instruction(self, pc: int, record: np.void | npt.NDArray[Any]) -> None:
        if self._decoded_count == self._decoded.size:
            self._decoded = np.concatenate([self._decoded, np.zeros_like(self._decoded)], dtype=INSTRUCTION)
        self._decoded[self._decoded_count] = record
        self._decoded["pc"][self._decoded_count] = pc
        self._cpu["decoded_indices"][pc - CODE_START] = self._decoded_count
        self._decoded_count += 1

    def _describe_stop_reason(self, stop: int, pc: int) -> str:
        caller = self._format_location(self._get_return_address())
        if stop == StopReason.UNDECODED and pc in rom.ADDRESS_RANGE:
            return f"{caller} called a ROM routine that the simulator does not supply"
        if stop == StopReason.UNDECODED and not self._is_executable(pc):
            return f"the address is not executable; the last call would return to {caller}"
        code, address = self._read_instruction(pc), self._get_field("fault_address") & WORD_MASK
        form = find_form(code)
        if form is None:
            return f"unknown instruction {code.hex(' ')}"
        causes: dict[int, str] = {
            StopReason.LIMIT: f"exceeds the instruction_limit of {self.instruction_limit:,} instructions per call",
            StopReason.NOT_SIMULATED: "is not simulated",
            StopReason.READ: f"read {address:#010x}, {self._describe_fault_address(address)}",
            StopReason.WRITE: f"wrote {address:#010x}, {self._describe_fault_address(address)}",
            StopReason.MISALIGNED: f"used the misaligned address {address:#010x}, which the chip rounds down",
            StopReason.DIVIDED_BY_ZERO: "divided by zero",
            StopReason.BAD_RETURN: "found no return address in a0",
        }
        return f"{form.mnemonic} {causes[stop]}"

    def _describe_fault_address(self, address: int) -> str:
        if _STACK_START <= address < _STACK_END:
            return "in a frame's save area for spilled registers; give `entry` 16 bytes more than the locals"
        if _STACK_START - 16 * STACK_SIZE <= address < _STACK_START:
            return f"past the end of the {STACK_SIZE // 1024} KiB stack"
        if _SCRATCH_START - _SCRATCH_GAP <= address < self._next_scratch_address:
            return "which is not wholly inside an allocated buffer"
        return "which is read-only or outside the program's memory"

    def _format_location(self, pc: int) -> str:
        name, offset = self._program.find_function(pc)
        has_symbol = self._is_executable(pc) or pc in rom.ADDRESS_RANGE
        return f"{pc:#010x} ({name}+{offset:#x})" if has_symbol else f"{pc:#010x}"

    def _is_executable(self, address: int) -> bool:
        return CODE_START <= address < MEMORY_END and bool(self._cpu["permissions"][address - MEMORY_START] & EXECUTE)

    def _read_instruction(self, pc: int) -> bytes:
        code = self._get_view("memory", pc, 4).tobytes()
        return code[: get_instruction_size(code[0])]

    def _get_mapped_memory(self, address: int, size: int) -> npt.NDArray[np.uint8]:
        is_in_range = MEMORY_START <= address <= address + size <= MEMORY_END
        if size and not (is_in_range and self._get_view("permissions", address, size).all()):
            raise SimulatorError(f"{size:,} bytes at {address & WORD_MASK:#010x} are not all in the program's memory.")
        return self._get_view("memory", address, size)

    def _get_view(self, field: str, address: int, size: int) -> npt.NDArray[np.uint8]:
        return self._cpu[field][address - MEMORY_START :][:size]

    def _get_field(self, name: str) -> int:
        return int(self._cpu[name][0])

    def _set_fields(self, **values: int) -> None:
        for name, value in values.items():
            self._cpu[name][0] = value
