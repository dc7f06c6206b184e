"""Vector arithmetic. Sources are widened into cpu.x and cpu.y, so that each operation is written once for all types.

Most loops run over all 16 lanes whatever the type, and register numbers are masked so that LLVM can see that they
alias nothing else. Both are speed optimizations.
"""

from toolchain.simulator.core.state import (
    SAR,
    Cpu,
    Instruction,
    compile_native,
    read_register,
    saturate_signed,
    sign_extend,
    to_int64,
)
from toolchain.simulator.isa.operations import ACCX, BUFFER, QACC_L, Lanes, Op

ACCX_BITS = 40


@compile_native
def get_lane_bits(lanes: int) -> int:
    """Return the width in bits of one lane of layout `lanes`."""
    return 8 if lanes <= Lanes.U8.value else 16 if lanes <= Lanes.U16.value else 32


@compile_native
def _is_signed(lanes: int) -> bool:
    return lanes != Lanes.U8 and lanes != Lanes.U16


@compile_native
def widen_lanes(cpu: Cpu, lanes: int, x_register: int, y_register: int) -> None:
    """Widen two registers into `cpu.x` and `cpu.y`. Elements past the last lane are unchanged."""
    x_register, y_register = x_register & 15, y_register & 15
    if lanes == Lanes.S8:
        for i in range(16):
            cpu.x[i], cpu.y[i] = cpu.s8[x_register, i], cpu.s8[y_register, i]
    elif lanes == Lanes.S16:
        for i in range(8):
            cpu.x[i], cpu.y[i] = cpu.s16[x_register, i], cpu.s16[y_register, i]
    elif lanes == Lanes.S32:
        for i in range(4):
            cpu.x[i], cpu.y[i] = cpu.s32[x_register, i], cpu.s32[y_register, i]
    elif lanes == Lanes.U8:
        for i in range(16):
            cpu.x[i], cpu.y[i] = cpu.u8[x_register, i], cpu.u8[y_register, i]
    else:
        for i in range(8):
            cpu.x[i], cpu.y[i] = cpu.u16[x_register, i], cpu.u16[y_register, i]


@compile_native
def narrow_lanes(cpu: Cpu, bits: int, register: int) -> None:
    """Truncate each element of `cpu.z` to `bits` bits, and store them in `register`."""
    register &= 15
    if bits == 8:
        for i in range(16):
            cpu.s8[register, i] = cpu.z[i]
    elif bits == 16:
        for i in range(8):
            cpu.s16[register, i] = cpu.z[i]
    else:
        for i in range(4):
            cpu.s32[register, i] = cpu.z[i]


@compile_native
def _get_group_offset(group: int) -> int:
    """Return the byte offset of a 5-byte group of QACC, which holds one 40-bit lane or two 20-bit lanes."""
    return 16 * QACC_L + 32 * (group // 4) + 5 * (group % 4)


@compile_native
def repack_qacc(cpu: Cpu, lanes: int) -> None:
    """Convert QACC to layout `lanes`. It stays unpacked in `cpu.qacc` until an instruction needs another layout."""
    if cpu.qacc_lanes != Lanes.PACKED:
        was_narrow = get_lane_bits(cpu.qacc_lanes) == 8
        for group in range(8):
            value = cpu.qacc[2 * group] & 0xFFFFF | cpu.qacc[2 * group + 1] << 20 if was_narrow else cpu.qacc[group]
            for i in range(5):
                cpu.vector_bytes[_get_group_offset(group) + i] = value >> 8 * i
    if lanes != Lanes.PACKED:
        bits = get_lane_bits(lanes) * 5 // 2
        mask = -1 if _is_signed(lanes) else (1 << bits) - 1
        for group in range(8):
            value = 0
            for i in range(5):
                value |= to_int64(cpu.vector_bytes[_get_group_offset(group) + i]) << 8 * i
            if bits == 20:
                cpu.qacc[2 * group] = sign_extend(value, 20) & mask
                cpu.qacc[2 * group + 1] = sign_extend(value >> 20, 20) & mask
            else:
                cpu.qacc[group] = sign_extend(value, 40) & mask
    cpu.qacc_lanes = lanes


@compile_native
def _clamp_sum(total: int, bits: int, signed: bool) -> int:
    return saturate_signed(total, bits) if signed else min(total, (1 << bits) - 1)


@compile_native
def _accumulate_accx(cpu: Cpu, instruction: Instruction) -> None:
    lanes, signed = instruction.lanes, _is_signed(instruction.lanes)
    total = sign_extend(cpu.s64[ACCX, 0], ACCX_BITS) if signed else cpu.s64[ACCX, 0]
    if lanes == Lanes.S8:  # a network's inner loop, so it skips widening
        x_register, y_register = instruction.x & 15, instruction.y & 15
        for i in range(16):
            total += to_int64(cpu.s8[x_register, i]) * to_int64(cpu.s8[y_register, i])
    else:
        widen_lanes(cpu, lanes, instruction.x, instruction.y)
        for i in range(16 if lanes == Lanes.U8 else 8):
            total += cpu.x[i] * cpu.y[i]
    cpu.s64[ACCX, 0] = _clamp_sum(total, ACCX_BITS, signed)


@compile_native
def _accumulate_qacc(cpu: Cpu, instruction: Instruction, bits: int) -> None:
    signed = _is_signed(instruction.lanes)
    if instruction.op == Op.V_SCALAR_MAC:
        factor = cpu.y[instruction.sel]
        for i in range(16):
            cpu.y[i] = factor
    for i in range(16):
        cpu.qacc[i] = _clamp_sum(cpu.qacc[i] + cpu.x[i] * cpu.y[i], bits * 5 // 2, signed)


@compile_native
def _multiply_complex(cpu: Cpu, instruction: Instruction) -> None:
    """Compute two complex products, in the half that bit 0 of `sel` selects. Bit 1 conjugates x."""
    first_lane = 4 * (instruction.sel & 1)
    for i in range(first_lane, first_lane + 4, 2):
        real, imaginary = cpu.x[i], -cpu.x[i + 1] if instruction.sel & 2 else cpu.x[i + 1]
        cpu.s16[instruction.d, i] = real * cpu.y[i] - imaginary * cpu.y[i + 1] >> cpu.special[SAR]
        cpu.s16[instruction.d, i + 1] = real * cpu.y[i + 1] + imaginary * cpu.y[i] >> cpu.special[SAR]


@compile_native
def _execute_butterfly(cpu: Cpu, instruction: Instruction) -> None:
    """In each source, pair lanes four apart (two apart if `sel`): four sums, then four differences."""
    for i in range(4):
        left_lane = i + (i & 2) if instruction.sel else i
        right_lane = left_lane + (2 if instruction.sel else 4)
        cpu.s16[instruction.d, i] = cpu.x[left_lane] + cpu.x[right_lane]
        cpu.s16[instruction.d, i + 4] = cpu.x[left_lane] - cpu.x[right_lane]
        cpu.s16[instruction.e, i] = cpu.y[left_lane] + cpu.y[right_lane]
        cpu.s16[instruction.e, i + 4] = cpu.y[left_lane] - cpu.y[right_lane]


@compile_native
def _shuffle_lanes(cpu: Cpu, instruction: Instruction, bits: int) -> None:
    half_lane_count = 8 if bits == 8 else 4 if bits == 16 else 2
    for register_index in range(2):
        if instruction.op == Op.V_ZIP:
            for i in range(8):
                cpu.z[2 * i], cpu.z[2 * i + 1] = (
                    cpu.x[register_index * half_lane_count + i],
                    cpu.y[register_index * half_lane_count + i],
                )
        else:
            for i in range(8):
                cpu.z[i] = cpu.x[2 * i + register_index]
            for i in range(8):
                cpu.z[half_lane_count + i] = cpu.y[2 * i + register_index]
        narrow_lanes(cpu, bits, instruction.y if register_index else instruction.x)


@compile_native
def _execute_lanewise(cpu: Cpu, instruction: Instruction, bits: int) -> None:
    op, shift, max_value = instruction.op, cpu.special[SAR], (1 << (bits - 1)) - 1
    if op == Op.V_ADDS or op == Op.V_SUBS:
        negation_mask = 0 if op == Op.V_ADDS else -1
        for i in range(16):
            cpu.z[i] = max(min(cpu.x[i] + (cpu.y[i] ^ negation_mask) - negation_mask, max_value), ~max_value)
    elif op == Op.V_MUL:
        for i in range(16):
            cpu.z[i] = cpu.x[i] * cpu.y[i] >> shift
    elif op == Op.V_MAX or op == Op.V_MIN:
        for i in range(16):
            cpu.z[i] = cpu.x[i] if (cpu.x[i] > cpu.y[i]) == (op == Op.V_MAX) else cpu.y[i]
    elif op == Op.V_SHIFT_LEFT or op == Op.V_SHIFT_RIGHT:
        for i in range(4):
            cpu.z[i] = cpu.x[i] << shift if op == Op.V_SHIFT_LEFT else cpu.x[i] >> shift
    elif op == Op.V_BUTTERFLY_STORE:
        for i in range(8):
            cpu.z[i] = cpu.x[i] - cpu.y[i]
            cpu.s16[BUFFER, i] = cpu.x[i] + cpu.y[i] >> instruction.sel
    elif op == Op.V_RELU or op == Op.V_PRELU:
        shift = read_register(cpu, instruction.s) & 4 * bits - 1
        slope = sign_extend(read_register(cpu, instruction.y), bits)
        for i in range(128 // bits):
            cpu.z[i] = cpu.x[i] if cpu.x[i] > 0 else cpu.x[i] * (slope if op == Op.V_RELU else cpu.y[i]) >> shift
    else:
        less, equal, greater = -to_int64(op == Op.V_LESS), -to_int64(op == Op.V_EQUAL), -to_int64(op == Op.V_GREATER)
        for i in range(16):
            cpu.z[i] = less if cpu.x[i] < cpu.y[i] else equal if cpu.x[i] == cpu.y[i] else greater
    narrow_lanes(cpu, bits, instruction.x if op == Op.V_RELU else instruction.d)


@compile_native
def move_to_qacc(cpu: Cpu) -> None:
    """Copy `cpu.x` into the unpacked QACC."""
    for i in range(16):
        cpu.qacc[i] = cpu.x[i]


@compile_native
def execute_vector_alu(cpu: Cpu, instruction: Instruction) -> None:
    """Execute the arithmetic part of a vector instruction."""
    op, bits = instruction.op, get_lane_bits(instruction.lanes)
    if op == Op.V_MAC_ACCX:
        _accumulate_accx(cpu, instruction)
        return
    widen_lanes(cpu, instruction.lanes, instruction.x, instruction.y)
    if op == Op.V_MAC_QACC or op == Op.V_SCALAR_MAC:
        _accumulate_qacc(cpu, instruction, bits)
    elif op == Op.V_CMUL:
        _multiply_complex(cpu, instruction)
    elif op == Op.V_ZIP or op == Op.V_UNZIP:
        _shuffle_lanes(cpu, instruction, bits)
    elif op == Op.V_BUTTERFLY:
        _execute_butterfly(cpu, instruction)
    elif op == Op.V_TO_QACC:
        move_to_qacc(cpu)
    else:
        _execute_lanewise(cpu, instruction, bits)
