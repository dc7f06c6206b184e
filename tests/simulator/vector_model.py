"""A reference model of the vector instructions, which parses mnemonics and is independent of the instruction table.

Registers are Python integers: q0-q7, `qacc` (QACC_H above QACC_L), `accx`, `ua_state`, `sar_byte` and `fft_bit_width`.
"""

import operator
import re

REGISTER_BITS = {
    **{f"q{n}": 128 for n in range(8)},
    "qacc": 320,
    "accx": 40,
    "ua_state": 128,
    "sar_byte": 4,
    "fft_bit_width": 4,
}


def split_lanes(value, bits, count, signed):
    lanes = [value >> bits * index & (1 << bits) - 1 for index in range(count)]
    return [lane - (lane >> bits - 1 << bits) for lane in lanes] if signed else lanes


def join_lanes(lanes, bits):
    return sum((lane & (1 << bits) - 1) << bits * index for index, lane in enumerate(lanes))


def saturate_value(value, bits, signed=True):
    return max(-(1 << bits - 1), min(value, (1 << bits - 1) - 1)) if signed else min(value, (1 << bits) - 1)


def insert_bits(register_value, position, bits, value):
    return register_value & ~((1 << bits) - 1 << position) | (value & (1 << bits) - 1) << position


def execute_instruction(name, operands, state, memory):
    """Return the registers that change. `state` includes the address registers and `sar`; `memory` is a bytearray."""
    kind = re.search(r"\.([su]?)(8|16|32)\b", name)
    signed, bits = (kind[1] != "u", int(kind[2])) if kind else (True, 32)
    lane_count, accumulator_bits, updates = 128 // bits, bits * 5 // 2, {}
    values = [state.get(operand, operand) for operand in operands]

    def get_lanes(register):
        return split_lanes(register, bits, lane_count, signed)

    def load_bytes(address, size):
        return int.from_bytes(memory[address & -size : (address & -size) + size], "little")

    def store_bytes(address, size, data):
        memory[address & -size : (address & -size) + size] = (data % (1 << 8 * size)).to_bytes(size, "little")

    def funnel_shift(low, high):
        return (high << 128 | low) >> 8 * state["sar_byte"]

    if name.endswith(".qup") and "vmulas" in name:
        updates[operands[-2]] = funnel_shift(*values[-2:])
        operands, values = operands[:-2], values[:-2]
    if fused := re.match(r"ee\.(?!fft|srcq)\w+\..*\.(ld|st|ldbc)\.(incp|ip|xp)", name):
        size, operand_count = bits // 8 if fused[1] == "ldbc" else 16, 2 if fused[2] == "incp" else 3
        if fused[1] == "st":
            store_bytes(values[1], 16, values[0])
        else:
            updates[operands[0]] = join_lanes([load_bytes(values[1], size)] * (16 // size), 8 * size)
        updates[operands[1]] = values[1] + (size if operand_count == 2 else values[2])
        operands, values = operands[operand_count:], values[operand_count:]
    operation, *parts = name.removeprefix("ee.").split(".")
    target = operands[0] if operands else None
    lanewise = {
        "vadds": lambda x, y: saturate_value(x + y, bits),
        "vsubs": lambda x, y: saturate_value(x - y, bits),
        "vmul": lambda x, y: x * y >> state["sar"],
        "vmax": max,
        "vmin": min,
        "vcmp": lambda x, y: -getattr(operator, parts[0])(x, y),
        "vprelu": lambda x, y: x if x > 0 else x * y >> values[3] % (4 * bits),
        "andq": operator.and_,
        "orq": operator.or_,
        "xorq": operator.xor,
    }
    if operation in lanewise:
        updates[target] = join_lanes(
            map(lanewise[operation], get_lanes(values[1]), get_lanes(values[2]), strict=True), bits
        )
    elif operation == "vrelu":
        slope = split_lanes(values[1], bits, 1, True)[0]
        updates[target] = join_lanes(
            [x if x > 0 else x * slope >> values[2] % (4 * bits) for x in get_lanes(values[0])], bits
        )
    elif operation in ("vsl", "vsr"):
        updates[target] = join_lanes(
            [x << state["sar"] if operation == "vsl" else x >> state["sar"] for x in get_lanes(values[1])], 32
        )
    elif operation in ("notq", "mv"):
        updates[target] = ~values[1] if operation == "notq" else values[1]
    elif operation == "zero":
        updates[target or parts[0]] = 0
    elif operation == "cmul":
        x, y, result = get_lanes(values[1]), get_lanes(values[2]), get_lanes(values[0])
        for i in (4, 6) if values[3] % 2 else (0, 2):
            first = complex(x[i], x[i + 1])
            product = (first.conjugate() if values[3] >= 2 else first) * complex(y[i], y[i + 1])
            result[i : i + 2] = int(product.real) >> state["sar"], int(product.imag) >> state["sar"]
        updates[target] = join_lanes(result, 16)
    elif operation in ("vmulas", "vsmulas"):
        x, y = get_lanes(values[0]), get_lanes(values[1])
        products = list(map(operator.mul, x, [y[values[2]]] * lane_count if operation == "vsmulas" else y, strict=True))
        if "accx" in parts:
            updates["accx"] = saturate_value(split_lanes(state["accx"], 40, 1, signed)[0] + sum(products), 40, signed)
        else:
            sums = map(
                operator.add, split_lanes(state["qacc"], accumulator_bits, lane_count, signed), products, strict=True
            )
            updates["qacc"] = join_lanes(
                [saturate_value(total, accumulator_bits, signed) for total in sums], accumulator_bits
            )
    elif operation == "srcmb":
        shifted = [
            lane >> values[1] % (4 * bits) for lane in split_lanes(state["qacc"], accumulator_bits, lane_count, True)
        ]
        updates |= {
            "qacc": join_lanes(shifted, accumulator_bits),
            target: join_lanes([saturate_value(lane, bits) for lane in shifted], bits),
        }
    elif operation == "srs":
        updates["accx"] = split_lanes(state["accx"], 40, 1, True)[0] >> values[1] % 64
        updates[target] = saturate_value(updates["accx"], 32)
    elif operation == "mov":
        updates["qacc"] = join_lanes(get_lanes(values[0]), accumulator_bits)
    elif operation == "ldqa":
        updates |= {
            "qacc": join_lanes(get_lanes(load_bytes(values[0], 16)), accumulator_bits),
            target: values[0] + values[1],
        }
    elif operation == "movi" and parts[1] == "a":
        updates[operands[1]] = get_lanes(values[0])[values[2]]
    elif operation == "movi":
        updates[target] = insert_bits(values[0], 32 * values[2], 32, values[1])
    elif operation == "vzip":
        interleaved = [lane for pair in zip(get_lanes(values[0]), get_lanes(values[1]), strict=True) for lane in pair]
        updates |= {
            target: join_lanes(interleaved[:lane_count], bits),
            operands[1]: join_lanes(interleaved[lane_count:], bits),
        }
    elif operation == "vunzip":
        interleaved = get_lanes(values[0]) + get_lanes(values[1])
        updates |= {target: join_lanes(interleaved[::2], bits), operands[1]: join_lanes(interleaved[1::2], bits)}
    elif operation == "src":
        updates[target] = funnel_shift(*values[-2:])
        if parts[-1] == "qup":
            updates[operands[1]] = values[2]
    elif operation == "srcq":
        store_bytes(values[2], 16, funnel_shift(values[0], values[1]))
        updates[operands[2]] = values[2] + 16
    elif parts[-1] == "2q":
        pair, shift = values[0] << 128 | values[1], 8 * (values[2] % 16 + 1)
        pair = pair << shift if operation[1] == "l" else pair >> shift
        updates |= {target: pair >> 128, operands[1]: pair} | (
            {operands[2]: values[2] + values[3]} if "xxp" in operation else {}
        )
    elif name == "ee.fft.r2bf.s16":
        left_lanes, right_lanes = ((0, 1, 4, 5), (2, 3, 6, 7)) if values[4] else ((0, 1, 2, 3), (4, 5, 6, 7))
        for register, x in zip(operands[:2], map(get_lanes, values[2:4]), strict=True):
            updates[register] = join_lanes(
                [x[i] + sign * x[j] for sign in (1, -1) for i, j in zip(left_lanes, right_lanes, strict=True)], 16
            )
    elif operation == "fft":
        pairs = list(zip(get_lanes(values[1]), get_lanes(values[2]), strict=True))
        store_bytes(values[3], 16, join_lanes([x + y >> values[4] for x, y in pairs], 16))
        updates |= {target: join_lanes([x - y for x, y in pairs], 16), operands[3]: values[3] + 16}
    elif operation in ("ldxq", "stxq"):
        address = values[2] + 4 * split_lanes(values[1], 16, 8, False)[values[4]]
        if operation == "ldxq":
            updates[target] = insert_bits(values[0], 32 * values[3], 32, load_bytes(address, 4))
        else:
            store_bytes(address, 4, get_lanes(values[0])[values[3]])
    elif operation == "vldhbc":
        doubled = [lane for lane in get_lanes(load_bytes(values[2], 16)) for _ in range(2)]
        updates |= {
            target: join_lanes(doubled[:8], 16),
            operands[1]: join_lanes(doubled[8:], 16),
            operands[2]: values[2] + 16,
        }
    elif operation == "vldbc":
        updates |= {
            target: join_lanes([load_bytes(values[1], bits // 8)] * lane_count, bits),
            operands[1]: sum(values[1:]),
        }
    elif operation in ("rur", "wur"):
        register, half, word = re.fullmatch(r"(\D+?)(_[hl])?(?:_(\d))?", parts[0]).groups()
        position = 160 * (half == "_h") + 32 * int(word or 0)
        if operation == "rur":
            updates[target] = state[register] >> position
        else:
            updates[register] = insert_bits(state[register], position, 32, values[0])
    else:  # a load or store of all or part of one register
        size = 4 if "32" in parts else 8 if {"64", "accx"} & set(parts) else 16
        position = 160 * (parts[0] == "qacc_h") + ("h" in parts) * (128 if size == 4 else 64)
        if target[0] == "a":
            operands, values = [re.sub("_[hl]$", "", parts[0]), *operands], [None, *values]
        register, address = operands[0], values[1] + values[2] * (parts == ["qr"])
        if operation.endswith("ld"):
            updates[register] = insert_bits(state[register], position, 8 * size, load_bytes(address, size))
        else:
            store_bytes(address, size, state[register] >> position)
        updates |= {} if parts == ["qr"] else {operands[1]: values[1] + values[2]}
        updates |= {"sar_byte": address} if "usar" in parts else {}
    return {register: number % (1 << REGISTER_BITS.get(register, 32)) for register, number in updates.items()}
