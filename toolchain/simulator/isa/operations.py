"""The operations that the core implements. Many mnemonics share one operation and differ in their settings."""

from enum import IntEnum

# The core dispatches on ranges of these values, so each group stays together, in this order.
Op = IntEnum(
    "Op",
    """
    ADD SUB AND OR XOR NEG ABS MOVE MIN MAX MINU MAXU SALT SALTU
    MULL MULUH MULSH MUL16U MUL16S QUOS QUOU REMS REMU
    SLLI SRAI EXTUI SLL SRL SRA SRC SEXT CLAMPS NSA NSAU MOVE_IF

    LOAD STORE L32R S32C1I

    BRANCH J JX CALL CALLX RET ENTRY RETW MOVSP LOOP

    NOP SSR SSL SSA8L SSA8B RSR WSR XSR RSIL FLAG_LOGIC FLAG_ANY FLAG_ALL MAC16 MAC16_LOAD

    F_ADD F_SUB F_MUL F_MADD F_MSUB F_MOVE F_ABS F_NEG F_CONST F_DIVIDE F_SQRT F_COMPARE F_MOVE_IF
    F_FROM_INT F_ROUND F_TRUNC F_FLOOR F_CEIL RFR WFR F_LOAD F_STORE

    V_MAC_ACCX V_MAC_QACC V_SCALAR_MAC V_ADDS V_SUBS V_MAX V_MIN V_MUL V_EQUAL V_GREATER V_LESS
    V_RELU V_PRELU V_CMUL V_BUTTERFLY V_BUTTERFLY_STORE V_ZIP V_UNZIP V_SHIFT_LEFT V_SHIFT_RIGHT V_TO_QACC

    V_NONE V_AND V_OR V_XOR V_NOT V_MOVE V_ZERO V_ZERO_QACC V_FROM_QACC V_FROM_ACCX V_GET_WORD V_SET_WORD
    V_FUNNEL V_FUNNEL_ADVANCE V_BYTES_LEFT V_BYTES_RIGHT

    NOT_SIMULATED HOOK
    """,
)


class Condition(IntEnum):
    """The condition of a branch, a loop or a conditional move."""

    ALWAYS = 0
    EQUAL = 1
    LESS = 2
    LESS_UNSIGNED = 3  # unsigned
    NO_BITS = 4
    ALL_BITS = 5
    BIT_CLEAR = 6
    FLAG_CLEAR = 7


class Access(IntEnum):
    """The memory access that is fused with a vector operation."""

    NONE = 0
    LOAD = 1
    STORE = 2
    BROADCAST = 3
    LOAD_DOUBLED = 4  # each 16-bit lane twice, into two registers
    LOAD_QACC = 5


class Lanes(IntEnum):
    """The lane layout of a vector register, and of QACC."""

    PACKED = 0  # no lanes
    S8 = 1
    U8 = 2
    S16 = 3
    U16 = 4
    S32 = 5


# The vector unit's other state follows q0-q7 as 16-byte registers, so that all share one load and move implementation.
BUFFER = 8  # staging register for loads and stores
UA_STATE = 9
QACC_L = 10  # 20 bytes, so two registers
QACC_H = 12
ACCX = 14
CONTROL = 15  # word 0 is SAR_BYTE, word 1 FFT_BIT_WIDTH

# The outcomes of comparing two floats, as bits of an instruction's `sel`.
FLOAT_UNORDERED, FLOAT_EQUAL, FLOAT_LESS = 1, 2, 4
