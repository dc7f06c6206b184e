"""The cycle rules, in ticks of a tenth of a cycle. docs/simulator.md gives their sources and accuracy."""

from toolchain.simulator.isa.form import Form
from toolchain.simulator.isa.operations import ACCX, QACC_L, Access, Op

TICKS_PER_CYCLE = 10
INTERLOCK_TICKS = 1 * TICKS_PER_CYCLE  # reading a late result in the very next instruction
TAKEN_JUMP_TICKS = 2 * TICKS_PER_CYCLE  # any branch taken, jump, call or return
SPLIT_FETCH_TICKS = 1 * TICKS_PER_CYCLE  # jumping, or looping back, to an instruction that crosses a 4-byte boundary
WIDE_STORE_TICKS = 6
WINDOW_SPILL_TICKS = 18 * TICKS_PER_CYCLE
WINDOW_FILL_TICKS = 17 * TICKS_PER_CYCLE
_EXTRA_CYCLES = {Op.QUOS: 3, Op.QUOU: 3, Op.REMS: 4, Op.REMU: 4}

_LATE_RESULTS = {
    *(Op.LOAD, Op.L32R, Op.S32C1I, Op.MULL, Op.MULUH, Op.MULSH, Op.MUL16S, Op.MUL16U),
    *(Op.V_MUL, Op.V_CMUL, Op.V_PRELU),
}
_MASK_BIT_OFFSETS = {"a": 0, "q": 16, "f": 32, "m": 48}  # by register file; booleans never stall


def compute_ticks(form: Form) -> int:
    """Return the cost of an instruction in ticks, excluding stalls and taken jumps."""
    is_wide_store = form.settings.get("access") == Access.STORE and form.settings["width"] == 16
    return TICKS_PER_CYCLE * (1 + _EXTRA_CYCLES.get(form.op, 0)) + WIDE_STORE_TICKS * is_wide_store


def compute_hazards(form: Form, registers: dict[str, int]) -> tuple[int, int]:
    """Return two bit masks: the registers that an instruction reads at issue, and those it writes one cycle late.

    `registers` maps each register field of `form` to its register number.
    """
    op, settings = form.op, form.settings

    def get_register_mask(roles: str) -> int:
        selected = {(name[0], number) for name, number in registers.items() if name[1] in roles and name[0] != "b"}
        return sum(1 << _MASK_BIT_OFFSETS[file] + number for file, number in selected)

    # A complex multiply reads the register that it stores a stage later than other instructions do.
    read_mask = get_register_mask("xypilhs" if op == Op.V_CMUL else "xypilhsv")
    late_mask = get_register_mask("ud" if op in _LATE_RESULTS else "x" if op == Op.V_RELU else "u")
    if settings.get("access") == Access.LOAD_DOUBLED:
        late_mask |= get_register_mask("e")

    # An accumulator is late after a load or a multiply, which stalls a read-out but not the next multiply.
    accumulator = 1 << _MASK_BIT_OFFSETS["q"] + (QACC_L if settings.get("qacc") else ACCX)
    if op in (Op.V_FROM_ACCX, Op.V_FROM_QACC) or settings.get("v", settings.get("x", 0)) in range(QACC_L, ACCX + 1):
        read_mask |= accumulator
    loads_accumulator = settings.get("access") == Access.LOAD_QACC or settings.get("u") in range(QACC_L, ACCX + 1)
    if loads_accumulator or op in (Op.V_MAC_ACCX, Op.V_MAC_QACC, Op.V_SCALAR_MAC):
        late_mask |= accumulator
    return read_mask, late_mask
