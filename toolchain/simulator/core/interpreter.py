"""Fetches, times and dispatches instructions until a `StopReason` returns control to Python."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy.typing as npt

from toolchain.simulator import timing
from toolchain.simulator.core.control import NO_JUMP, execute_control_flow, spill_register_window
from toolchain.simulator.core.fpu import execute_fpu
from toolchain.simulator.core.scalar import execute_alu, execute_load_store, execute_special_register
from toolchain.simulator.core.state import (
    CODE_START,
    LBEG,
    LCOUNT,
    LEND,
    MEMORY_END,
    Cpu,
    StopReason,
    compile_native,
    read_register,
    write_register,
)
from toolchain.simulator.core.vector import execute_vector
from toolchain.simulator.isa import operations
from toolchain.simulator.isa.operations import Op

Records = npt.NDArray[Any]


@compile_native
def _execute_instructions(cpu: Cpu, decoded: Records) -> None:
    while cpu.stop == StopReason.NONE:
        pc = cpu.pc
        decoded_index = cpu.decoded_indices[pc - CODE_START] if CODE_START <= pc < MEMORY_END else 0
        if decoded_index == 0:
            cpu.stop = StopReason.UNDECODED.value
            return
        instruction = decoded[decoded_index]
        op = instruction.op
        if op >= Op.NOT_SIMULATED.value:
            cpu.stop = StopReason.HOOK.value if op == Op.HOOK else StopReason.NOT_SIMULATED.value
            return
        if cpu.instructions >= cpu.instruction_limit:
            cpu.stop = StopReason.LIMIT.value
            return

        start_ticks = cpu.ticks
        if instruction.quads > cpu.free_quads:
            spill_register_window(cpu, instruction.quads)
        if cpu.has_jumped and (pc & 3) + instruction.size > 4:
            cpu.ticks += timing.SPLIT_FETCH_TICKS
        elif cpu.late_registers & instruction.read_registers:  # a split fetch hides this stall
            cpu.ticks += timing.INTERLOCK_TICKS
        cpu.late_registers = instruction.late_registers

        target = NO_JUMP
        if op >= Op.V_MAC_ACCX.value:
            execute_vector(cpu, instruction)
        else:
            x = read_register(cpu, instruction.x)
            y = instruction.imm if instruction.y < 0 else read_register(cpu, instruction.y)
            if op < Op.LOAD.value:
                write_register(cpu, instruction.d, execute_alu(cpu, instruction, x, y))
            elif op < Op.BRANCH.value:
                execute_load_store(cpu, instruction, x, y)
            elif op < Op.NOP.value:
                target = execute_control_flow(cpu, instruction, x, y)
            elif op < Op.F_ADD.value:
                execute_special_register(cpu, instruction, x, y)
            else:
                execute_fpu(cpu, instruction, x, y)
        if cpu.stop != StopReason.NONE:
            return

        cpu.has_jumped = True
        if target != NO_JUMP:
            cpu.ticks += timing.TAKEN_JUMP_TICKS
            cpu.pc = target
        elif pc + instruction.size == cpu.special[LEND] and cpu.special[LCOUNT]:
            cpu.special[LCOUNT] -= 1
            cpu.pc = cpu.special[LBEG]
        else:
            cpu.has_jumped = False
            cpu.pc = pc + instruction.size
        cpu.ticks += instruction.ticks
        cpu.instructions += 1
        instruction.total_ticks += cpu.ticks - start_ticks


def _compile_entry_point() -> Callable[[Records, Records], None]:
    # Numba's disk cache is keyed on this file and on closure values, but not on the modules called from here.
    sources = [*sorted(Path(__file__).parent.glob("*.py")), Path(timing.__file__), Path(operations.__file__)]
    fingerprint = zlib.crc32(b"".join(path.read_bytes() for path in sources))

    @numba.njit(cache=True, nogil=True)
    def run_interpreter(state: Records, decoded: Records) -> None:
        _ = fingerprint
        _execute_instructions(state[0], decoded)

    return run_interpreter


run_interpreter = _compile_entry_point()
