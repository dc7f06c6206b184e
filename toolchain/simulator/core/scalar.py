"""Integer instructions. `x` and `y` are the signed values of the two source operands."""

from toolchain.simulator import timing
from toolchain.simulator.core.state import (
    ACCHI,
    ACCLO,
    BR,
    CCOUNT,
    M0,
    PS,
    SAR,
    SCOMPARE1,
    WORD_MASK,
    Cpu,
    Instruction,
    StopReason,
    compile_native,
    load_scalar,
    read_register,
    saturate_signed,
    sign_extend,
    store_scalar,
    to_int64,
    write_register,
)
from toolchain.simulator.isa.operations import Condition, Op


@compile_native
def is_condition_met(cpu: Cpu, instruction: Instruction, x: int, y: int) -> bool:
    """Evaluate the condition of a branch, a loop or a conditional move."""
    condition = instruction.condition
    if condition == Condition.EQUAL:
        result = x == y
    elif condition == Condition.LESS:
        result = x < y
    elif condition == Condition.LESS_UNSIGNED:
        result = x & WORD_MASK < y & WORD_MASK
    elif condition == Condition.NO_BITS:
        result = x & y == 0
    elif condition == Condition.ALL_BITS:
        result = x & y == y
    elif condition == Condition.BIT_CLEAR:
        result = x >> (y & 31) & 1 == 0
    elif condition == Condition.FLAG_CLEAR:
        result = cpu.special[BR] >> instruction.x & 1 == 0
    else:
        result = True
    return bool(result != instruction.negate)


@compile_native
def _count_leading_zeros(word: int) -> int:
    count = 32
    while word:
        word, count = word >> 1, count - 1
    return count


@compile_native
def _execute_division(cpu: Cpu, op: int, x: int, y: int) -> int:
    if y == 0:
        cpu.stop = StopReason.DIVIDED_BY_ZERO.value
        return 0
    if op == Op.QUOU or op == Op.REMU:
        x, y = x & WORD_MASK, y & WORD_MASK
    quotient = abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)
    return quotient if op == Op.QUOS or op == Op.QUOU else x - quotient * y


@compile_native
def execute_alu(cpu: Cpu, instruction: Instruction, x: int, y: int) -> int:
    """Return the result of an arithmetic, logic or shift instruction; only its low 32 bits are significant."""
    op = instruction.op
    if op == Op.ADD:
        return (x << to_int64(instruction.sel)) + y
    if op == Op.SUB:
        return (x << to_int64(instruction.sel)) - y
    if op == Op.AND:
        return x & y
    if op == Op.OR:
        return x | y
    if op == Op.XOR:
        return x ^ y
    if op == Op.NEG:
        return -y
    if op == Op.ABS:
        return abs(y)
    if op == Op.MOVE:
        return y
    if op == Op.MIN:
        return min(x, y)
    if op == Op.MAX:
        return max(x, y)
    if op == Op.MINU:
        return min(x & WORD_MASK, y & WORD_MASK)
    if op == Op.MAXU:
        return max(x & WORD_MASK, y & WORD_MASK)
    if op == Op.SALT:
        return to_int64(x < y)
    if op == Op.SALTU:
        return to_int64(x & WORD_MASK < y & WORD_MASK)
    if op == Op.MULL:
        return x * y
    if op == Op.MULUH:
        return (x & WORD_MASK) * (y & WORD_MASK) >> 32
    if op == Op.MULSH:
        return x * y >> 32
    if op == Op.MUL16U:
        return (x & 0xFFFF) * (y & 0xFFFF)
    if op == Op.MUL16S:
        return sign_extend(x, 16) * sign_extend(y, 16)
    if op == Op.SLLI:
        return x << y
    if op == Op.SRAI:
        return x >> y
    if op == Op.EXTUI:
        return (x & WORD_MASK) >> y & (2 << to_int64(instruction.sel)) - 1
    if op == Op.SLL:
        return x << (32 - to_int64(cpu.special[SAR]) & 63)
    if op == Op.SRL:
        return (x & WORD_MASK) >> to_int64(cpu.special[SAR])
    if op == Op.SRA:
        return x >> to_int64(cpu.special[SAR])
    if op == Op.SRC:
        return (x << 32 | y & WORD_MASK) >> to_int64(cpu.special[SAR])
    if op == Op.SEXT:
        return sign_extend(x, y + 1)
    if op == Op.CLAMPS:
        return saturate_signed(x, y + 1)
    if op == Op.NSA:
        return _count_leading_zeros(x ^ x >> 32) - 1
    if op == Op.NSAU:
        return _count_leading_zeros(x & WORD_MASK)
    if op == Op.MOVE_IF:
        return y if is_condition_met(cpu, instruction, x, to_int64(0)) else read_register(cpu, instruction.d)
    return _execute_division(cpu, op, x, y)


@compile_native
def execute_load_store(cpu: Cpu, instruction: Instruction, x: int, y: int) -> None:
    """Execute a scalar load, store or compare-and-swap."""
    op, width = instruction.op, to_int64(instruction.width)
    if op == Op.LOAD:
        value = load_scalar(cpu, x + y, width)
        write_register(cpu, instruction.d, sign_extend(value, 16) if instruction.signed else value)
    elif op == Op.STORE:
        store_scalar(cpu, x + y, width, read_register(cpu, instruction.v))
    elif op == Op.L32R:
        write_register(cpu, instruction.d, load_scalar(cpu, (cpu.pc + 3 & ~3) + y, 4))
    else:  # S32C1I
        value = load_scalar(cpu, x + y, 4)
        if value == cpu.special[SCOMPARE1]:
            store_scalar(cpu, x + y, 4, read_register(cpu, instruction.v))
        write_register(cpu, instruction.v, value)


@compile_native
def set_flag(cpu: Cpu, flag: int, value: bool) -> None:
    """Write bit `flag` of the boolean register."""
    cpu.special[BR] = cpu.special[BR] & ~(1 << flag) | to_int64(value) << flag


@compile_native
def _write_special_register(cpu: Cpu, number: int, value: int) -> None:
    if number == ACCHI:
        value = sign_extend(value, 8)
    cpu.special[number] = value & (63 if number == SAR else 0xFFFF if number == BR else WORD_MASK)


@compile_native
def _execute_mac16(cpu: Cpu, instruction: Instruction, x: int, y: int) -> None:
    if instruction.op == Op.MAC16:
        x = (cpu.special[M0 + instruction.x] if instruction.x_in_mac else x) >> 16 * (instruction.sel & 1) & 0xFFFF
        y = (cpu.special[M0 + 2 + instruction.y] if instruction.y_in_mac else y) >> 8 * (instruction.sel & 2) & 0xFFFF
        total = instruction.imm * (sign_extend(x, 16) * sign_extend(y, 16) if instruction.signed else x * y)
        if instruction.accumulate:
            total += cpu.special[ACCHI] << 32 | cpu.special[ACCLO]
        _write_special_register(cpu, ACCLO, total)
        _write_special_register(cpu, ACCHI, total >> 32)
    if instruction.width:
        address = read_register(cpu, instruction.p) + instruction.width
        cpu.special[M0 + instruction.u] = load_scalar(cpu, address, 4)
        write_register(cpu, instruction.p, address)


@compile_native
def execute_special_register(cpu: Cpu, instruction: Instruction, x: int, y: int) -> None:
    """Execute an instruction on the special, boolean or MAC16 registers."""
    op, sel = instruction.op, to_int64(instruction.sel)
    if op == Op.SSR:
        cpu.special[SAR] = y & 31
    elif op == Op.SSL:
        cpu.special[SAR] = 32 - (y & 31)
    elif op == Op.SSA8L:
        cpu.special[SAR] = 8 * (y & 3)
    elif op == Op.SSA8B:
        cpu.special[SAR] = 32 - 8 * (y & 3)
    elif op == Op.RSR:
        write_register(cpu, instruction.d, cpu.ticks // timing.TICKS_PER_CYCLE if sel == CCOUNT else cpu.special[sel])
    elif op == Op.WSR:
        _write_special_register(cpu, sel, x)
    elif op == Op.XSR:
        write_register(cpu, instruction.x, cpu.special[sel])
        _write_special_register(cpu, sel, x)
    elif op == Op.RSIL:
        write_register(cpu, instruction.d, cpu.special[PS])
        cpu.special[PS] = cpu.special[PS] & ~15 | y
    elif op == Op.FLAG_LOGIC:
        row = 2 * (cpu.special[BR] >> instruction.x & 1) + (cpu.special[BR] >> instruction.y & 1)
        set_flag(cpu, instruction.d, sel >> row & 1 == 1)
    elif op == Op.FLAG_ANY or op == Op.FLAG_ALL:
        flags = cpu.special[BR] >> instruction.x & (1 << sel) - 1
        set_flag(cpu, instruction.d, flags != 0 if op == Op.FLAG_ANY else flags == (1 << sel) - 1)
    elif op != Op.NOP:
        _execute_mac16(cpu, instruction, x, y)
