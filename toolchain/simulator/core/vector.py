"""Vector instructions: an operation, then optionally a funnel shift, a memory access and a pointer increment."""

import numpy as np

from toolchain.simulator.core.state import (
    MEMORY_SIZE,
    MEMORY_START,
    READ,
    WRITE,
    Cpu,
    Instruction,
    StopReason,
    check_access,
    compile_native,
    load_scalar,
    read_register,
    saturate_signed,
    sign_extend,
    to_int64,
    write_register,
)
from toolchain.simulator.core.vector_alu import (
    ACCX_BITS,
    execute_vector_alu,
    get_lane_bits,
    move_to_qacc,
    narrow_lanes,
    repack_qacc,
    widen_lanes,
)
from toolchain.simulator.isa.operations import ACCX, BUFFER, CONTROL, Access, Lanes, Op


@compile_native
def _copy_register(cpu: Cpu, target: int, source: int) -> None:
    target, source = target & 15, source & 15
    cpu.s64[target, 0], cpu.s64[target, 1] = cpu.s64[source, 0], cpu.s64[source, 1]


@compile_native
def _concatenate_pair(cpu: Cpu, instruction: Instruction) -> None:
    low, high = instruction.l & 15, instruction.h & 15
    for i in range(2):
        cpu.pair[2 + i], cpu.pair[4 + i] = cpu.u64[low, i], cpu.u64[high, i]


@compile_native
def _extract_from_pair(cpu: Cpu, register: int, byte_offset: int) -> None:
    """Copy 16 bytes at `byte_offset` of the zero-padded `cpu.pair` into `register`."""
    word, shift = byte_offset + 16 >> 3, np.uint64(8 * (byte_offset & 7))
    for i in range(2):
        upper = cpu.pair[word + i + 1 & 7] << np.uint64(1) << np.uint64(63) - shift
        cpu.u64[register & 15, i] = cpu.pair[word + i & 7] >> shift | upper


@compile_native
def _execute_bitwise_or_move(cpu: Cpu, instruction: Instruction) -> None:
    op, d = instruction.op, instruction.d
    if op <= Op.V_ZERO.value:
        for i in range(2):
            x, y = cpu.s64[instruction.x & 15, i], cpu.s64[instruction.y & 15, i]
            if op == Op.V_AND:
                x &= y
            elif op == Op.V_OR:
                x |= y
            elif op == Op.V_XOR:
                x ^= y
            elif op == Op.V_NOT:
                x = ~x
            cpu.s64[d, i] = 0 if op == Op.V_ZERO else x
    elif op == Op.V_ZERO_QACC:
        if cpu.qacc_lanes == Lanes.PACKED:
            cpu.qacc_lanes = Lanes.S16.value  # zero is the same in every lane layout
        for i in range(16):
            cpu.qacc[i] = 0
    elif op == Op.V_FROM_QACC:
        bits = get_lane_bits(instruction.lanes)
        shift = read_register(cpu, instruction.s) & 4 * bits - 1
        for i in range(16):
            cpu.qacc[i] >>= shift
            cpu.z[i] = saturate_signed(cpu.qacc[i], bits)
        narrow_lanes(cpu, bits, d)
    elif op == Op.V_FROM_ACCX:
        cpu.s64[ACCX, 0] = sign_extend(cpu.s64[ACCX, 0], ACCX_BITS) >> (read_register(cpu, instruction.s) & 63)
        write_register(cpu, d, saturate_signed(cpu.s64[ACCX, 0], 32))
    elif op == Op.V_GET_WORD:
        write_register(cpu, d, to_int64(cpu.vector_words[4 * instruction.x + instruction.word]))
    elif op == Op.V_SET_WORD:
        cpu.vector_words[4 * d + instruction.word] = read_register(cpu, instruction.s)
        cpu.s64[CONTROL, 0] &= 0xF_0000_000F
    elif op == Op.V_FUNNEL or op == Op.V_FUNNEL_ADVANCE:
        _concatenate_pair(cpu, instruction)
        _extract_from_pair(cpu, d, cpu.s32[CONTROL, 0])
        if op == Op.V_FUNNEL_ADVANCE:
            _extract_from_pair(cpu, instruction.l, 16)
    else:
        byte_count = 1 + (instruction.sel if instruction.p < 0 else read_register(cpu, instruction.p) & 15)
        byte_offset = byte_count if op == Op.V_BYTES_RIGHT else -byte_count
        _concatenate_pair(cpu, instruction)
        _extract_from_pair(cpu, instruction.l, byte_offset)
        _extract_from_pair(cpu, instruction.h, byte_offset + 16)


@compile_native
def _access_memory(cpu: Cpu, instruction: Instruction) -> None:
    access, width, u = instruction.access, to_int64(instruction.width), instruction.u & 15
    address = read_register(cpu, instruction.p) + instruction.offset
    if instruction.indexed:
        address += 4 * to_int64(cpu.u16[instruction.x, instruction.sel])
    if instruction.sets_sar_byte:
        cpu.s32[CONTROL, 0] = address & 15
    if address & width - 1 and cpu.strict and not instruction.rounds_down:
        cpu.stop, cpu.fault_address = StopReason.MISALIGNED.value, address
        return
    address &= -width
    index, word = address - MEMORY_START & MEMORY_SIZE - 1, instruction.word & 3
    if access == Access.BROADCAST:
        value = load_scalar(cpu, address, width) * (0x0101_0101 if width == 1 else 0x0001_0001 if width == 2 else 1)
        for i in range(4):
            cpu.s32[u, i] = value
    elif access == Access.STORE:
        if not check_access(cpu, address, width, WRITE):
            return
        if width == 16:
            cpu.memory64[index // 8], cpu.memory64[index // 8 + 1] = cpu.s64[BUFFER, 0], cpu.s64[BUFFER, 1]
        elif width == 8:
            cpu.memory64[index // 8] = cpu.s64[BUFFER, word // 2]
        else:
            cpu.memory32[index // 4] = cpu.s32[BUFFER, word]
    elif check_access(cpu, address, width, READ):
        if width == 16:
            cpu.s64[u, 0], cpu.s64[u, 1] = cpu.memory64[index // 8], cpu.memory64[index // 8 + 1]
        elif width == 8:
            cpu.s64[u, word // 2] = cpu.memory64[index // 8]
        else:
            cpu.s32[u, word] = cpu.memory32[index // 4]
        if access == Access.LOAD_QACC:
            widen_lanes(cpu, instruction.lanes, u, u)
            move_to_qacc(cpu)
        elif access == Access.LOAD_DOUBLED:
            _copy_register(cpu, BUFFER, u)
            for i in range(8):
                cpu.s16[u, i], cpu.s16[instruction.e, i] = cpu.s16[BUFFER, i // 2], cpu.s16[BUFFER, 4 + i // 2]


@compile_native
def execute_vector(cpu: Cpu, instruction: Instruction) -> None:
    """Execute one vector instruction, including its fused memory access."""
    if instruction.qacc and cpu.qacc_lanes != instruction.lanes:
        repack_qacc(cpu, instruction.lanes)
    if instruction.access == Access.STORE:  # the value from before the operation
        _copy_register(cpu, BUFFER, instruction.v)
    if instruction.op < Op.V_NONE.value:
        execute_vector_alu(cpu, instruction)
    elif instruction.op != Op.V_NONE:
        _execute_bitwise_or_move(cpu, instruction)
    if instruction.funnels:
        _concatenate_pair(cpu, instruction)
        _extract_from_pair(cpu, instruction.l, cpu.s32[CONTROL, 0])
    if instruction.access != Access.NONE:
        _access_memory(cpu, instruction)
    if instruction.p >= 0:
        step = instruction.imm if instruction.i < 0 else read_register(cpu, instruction.i)
        write_register(cpu, instruction.p, read_register(cpu, instruction.p) + step)
    cpu.s64[ACCX, 0] &= (1 << ACCX_BITS) - 1
