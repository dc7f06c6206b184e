"""Jumps, loops, and calls with their register windows.

A window that overflows is spilled to the stack where ESP-IDF's handlers put it, and reloaded from there.
"""

from toolchain.simulator import timing
from toolchain.simulator.core.scalar import is_condition_met
from toolchain.simulator.core.state import (
    LBEG,
    LCOUNT,
    LEND,
    MEMORY_START,
    READ,
    STACK_SIZE,
    WORD_MASK,
    WRITE,
    Cpu,
    Instruction,
    StopReason,
    check_access,
    compile_native,
    load_scalar,
    read_register,
    to_int64,
    write_register,
)
from toolchain.simulator.isa.operations import Op

NO_JUMP = -1
SAVE_AREA_BYTES = 16  # below each stack pointer, reserved for the caller's a0-a3


@compile_native
def _is_window_live(cpu: Cpu, quad: int) -> bool:
    """Return whether a frame starts at `quad`, counted from the current window."""
    return bool(cpu.live_windows >> (cpu.window // 4 + quad & 15) & 1)


@compile_native
def _toggle_live_window(cpu: Cpu, quad: int) -> None:
    cpu.live_windows ^= 1 << (cpu.window // 4 + quad & 15)
    cpu.free_quads = (
        0 if _is_window_live(cpu, 1) else 1 if _is_window_live(cpu, 2) else 2 if _is_window_live(cpu, 3) else 3
    )


@compile_native
def _spill_or_fill_frame(cpu: Cpu, quad: int, quads: int, spill: bool) -> None:
    """Spill or fill a frame: a0-a3 lie below its callee's stack pointer, and the rest below its caller's."""
    first_register = 4 * quad
    base = read_register(cpu, first_register + 4 * quads + 1) - SAVE_AREA_BYTES
    for register in range(4 * quads):
        if register == 4:
            base = load_scalar(cpu, read_register(cpu, first_register + 1) - 12, 4) - SAVE_AREA_BYTES * (quads + 1)
        address = base + 4 * register
        if not check_access(cpu, address, 4, READ):
            break
        if spill:
            cpu.memory32[(address - MEMORY_START) // 4] = read_register(cpu, first_register + register)
        else:
            write_register(cpu, first_register + register, to_int64(cpu.memory32[(address - MEMORY_START) // 4]))
    _toggle_live_window(cpu, quad)
    cpu.ticks += timing.WINDOW_SPILL_TICKS if spill else timing.WINDOW_FILL_TICKS


@compile_native
def spill_register_window(cpu: Cpu, quads: int) -> None:
    """Spill the oldest frames until `quads` quads above a0-a3 are free."""
    while cpu.free_quads < quads:
        oldest = cpu.free_quads + 1
        _spill_or_fill_frame(
            cpu, oldest, 1 if _is_window_live(cpu, oldest + 1) else 2 if _is_window_live(cpu, oldest + 2) else 3, True
        )


@compile_native
def _reload_caller_window(cpu: Cpu) -> int:
    """Fill the caller's frame if it was spilled, and return its distance from this window in quads."""
    quads = read_register(cpu, 0) >> 30 & 3
    if quads == 0 or cpu.depth == 0:
        cpu.stop = StopReason.BAD_RETURN.value
    elif not _is_window_live(cpu, -quads):
        _spill_or_fill_frame(cpu, -quads, quads, False)
    return quads


@compile_native
def _set_save_area_permissions(cpu: Cpu, permissions: int) -> None:
    start = cpu.save_areas[cpu.depth] - MEMORY_START
    for index in range(start, start + SAVE_AREA_BYTES):
        cpu.permissions[index] = permissions


@compile_native
def _reserve_save_area(cpu: Cpu) -> None:
    """Record the frame's save area. A strict run makes it read-only, since an interrupt may spill to it."""
    address = read_register(cpu, 1) - SAVE_AREA_BYTES
    if check_access(cpu, address, SAVE_AREA_BYTES, WRITE):
        cpu.min_stack_address = min(cpu.min_stack_address, address)
        cpu.save_areas[cpu.depth] = address
        _set_save_area_permissions(cpu, READ if cpu.strict else READ | WRITE)


@compile_native
def execute_control_flow(cpu: Cpu, instruction: Instruction, x: int, y: int) -> int:
    """Execute a branch, loop, call or return. Return the target address, or `NO_JUMP`."""
    op, pc = instruction.op, to_int64(cpu.pc)
    target = pc + 4 + to_int64(instruction.offset)
    if op == Op.BRANCH:
        return target if is_condition_met(cpu, instruction, x, y) else NO_JUMP
    if op == Op.J:
        return target
    if op == Op.JX:
        return x & WORD_MASK
    if op == Op.RET:
        return read_register(cpu, 0) & WORD_MASK
    if op == Op.CALL or op == Op.CALLX:
        quads = instruction.d // 4
        if quads:
            cpu.call_quads = quads
        write_register(cpu, instruction.d, quads << 30 | pc + 3 & 0x3FFF_FFFF if quads else pc + 3)
        return target & ~3 if op == Op.CALL else x & WORD_MASK
    if op == Op.LOOP:
        cpu.special[LCOUNT] = x - 1 & WORD_MASK
        cpu.special[LBEG] = pc + 3
        cpu.special[LEND] = target
        return NO_JUMP if is_condition_met(cpu, instruction, x, y) else target
    if op == Op.ENTRY:
        spill_register_window(cpu, cpu.call_quads)
        cpu.window = cpu.window + 4 * cpu.call_quads & 63
        _toggle_live_window(cpu, 0)
        write_register(cpu, instruction.x, x - y)
        cpu.depth = min(cpu.depth + 1, STACK_SIZE // SAVE_AREA_BYTES - 1)
        _reserve_save_area(cpu)
        return NO_JUMP
    quads = _reload_caller_window(cpu)
    if cpu.stop:
        return NO_JUMP
    _set_save_area_permissions(cpu, READ | WRITE)
    if op == Op.MOVSP:
        write_register(cpu, instruction.d, x)
        _reserve_save_area(cpu)
        return NO_JUMP
    target = pc & 0xC000_0000 | read_register(cpu, 0) & 0x3FFF_FFFF  # RETW
    cpu.depth -= 1
    cpu.window = cpu.window - 4 * quads & 63
    _toggle_live_window(cpu, quads)
    return target
