"""The single-precision FPU, rounding to nearest. It computes in doubles, which represent each product exactly."""

import numpy as np

from toolchain.simulator.core.scalar import is_condition_met, set_flag
from toolchain.simulator.core.state import (
    WORD_MASK,
    Cpu,
    Instruction,
    compile_native,
    load_scalar,
    read_register,
    store_scalar,
    to_int64,
    write_register,
)
from toolchain.simulator.isa.operations import FLOAT_EQUAL, FLOAT_LESS, FLOAT_UNORDERED, Op

_SIGN_BIT = 0x8000_0000


@compile_native
def _convert_to_integer(instruction: Instruction, value: float) -> int:
    op = instruction.op
    if op == Op.F_ROUND:
        value = np.rint(value)
    elif op == Op.F_FLOOR:
        value = np.floor(value)
    elif op == Op.F_CEIL:
        value = np.ceil(value)
    max_value = float(_SIGN_BIT - 1 if instruction.signed else WORD_MASK)
    return int(max(value, -float(_SIGN_BIT)) if value < max_value else max_value)  # NaN also saturates


@compile_native
def execute_fpu(cpu: Cpu, instruction: Instruction, x: int, y: int) -> None:
    """Execute a floating-point instruction. `x` and `y` are its sources as address registers or an immediate."""
    op, d = instruction.op, instruction.d & 15
    x_bits = to_int64(cpu.f_bits[instruction.x & 15])
    x_value, y_value = np.float64(cpu.f[instruction.x & 15]), np.float64(cpu.f[instruction.y & 15])
    if op == Op.F_ADD:
        cpu.f[d] = x_value + y_value
    elif op == Op.F_SUB:
        cpu.f[d] = x_value - y_value
    elif op == Op.F_MUL:
        cpu.f[d] = x_value * y_value
    elif op == Op.F_MADD:
        cpu.f[d] += x_value * y_value
    elif op == Op.F_MSUB:
        cpu.f[d] -= x_value * y_value
    elif op == Op.F_DIVIDE:
        cpu.f[d] = x_value / cpu.f[d]
    elif op == Op.F_SQRT:
        cpu.f[d] = np.sqrt(x_value)
    elif op == Op.F_MOVE:
        cpu.f_bits[d] = x_bits
    elif op == Op.F_ABS:
        cpu.f_bits[d] = x_bits & ~_SIGN_BIT
    elif op == Op.F_NEG:
        cpu.f_bits[d] = x_bits ^ _SIGN_BIT
    elif op == Op.F_CONST:
        cpu.f[d] = 0.5 if y & 3 == 3 else float(y & 3)
    elif op == Op.F_COMPARE:
        outcome = (
            FLOAT_LESS
            if x_value < y_value
            else FLOAT_EQUAL
            if x_value == y_value
            else 0
            if x_value > y_value
            else FLOAT_UNORDERED
        )
        set_flag(cpu, instruction.d, instruction.sel & outcome != 0)
    elif op == Op.F_MOVE_IF:
        if is_condition_met(cpu, instruction, x, to_int64(0)):
            cpu.f_bits[d] = cpu.f_bits[instruction.y]
    elif op == Op.F_FROM_INT:
        cpu.f[d] = (x if instruction.signed else x & WORD_MASK) / (1 << y)
    elif op == Op.RFR:
        write_register(cpu, instruction.d, x_bits)
    elif op == Op.WFR:
        cpu.f_bits[d] = x
    elif op == Op.F_LOAD or op == Op.F_STORE:
        address = x + y
        if instruction.p >= 0:
            address = read_register(cpu, instruction.p)
            write_register(cpu, instruction.p, address + y)
        if op == Op.F_LOAD:
            cpu.f_bits[instruction.u] = load_scalar(cpu, address, 4)
        else:
            store_scalar(cpu, address, 4, to_int64(cpu.f_bits[instruction.v]))
    else:
        write_register(cpu, instruction.d, _convert_to_integer(instruction, x_value * (1 << y)))
