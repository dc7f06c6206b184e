"""The S3's vector (PIE) instructions: chapter 1 of its Technical Reference Manual, without the GPIO ones.

`width` is the size of the memory access, `word` its word index in the register, and `imm` the pointer's increment.
"""

from collections.abc import Iterator
from typing import Any

from toolchain.simulator.isa.form import Form
from toolchain.simulator.isa.operations import ACCX, BUFFER, CONTROL, QACC_H, QACC_L, UA_STATE, Access, Lanes, Op

Settings = dict[str, Any]
_LOAD: Settings = {"access": Access.LOAD, "width": 16}
_STORE: Settings = {"access": Access.STORE, "width": 16}
_UNALIGNED: Settings = {"rounds_down": True}
_FUNNEL: Settings = {"funnels": True, **_UNALIGNED}  # also shifts {qh, ql} into ql


def _format_24_bit_pattern(top: str, register: str, group: str, rest: str) -> str:
    """Return the common 24-bit pattern, which splits `register` around the 4-bit `group`."""
    return f"{top} {register}[2:1] {group} {register}[0] {rest} 0100"


def _format_32_bit_pattern(head: str, low: str) -> str:
    """Return the common 32-bit pattern: `head`, two sources, the 4 bits `low`, and the pointer."""
    return f"{head} qx[1:0] qy[2:1] {low} ap 111 qx[2]"


def _format_increment_fields(width: int) -> tuple[str, str]:
    """Return the sign bit and the other seven bits of an increment in units of `width` bytes."""
    low = width.bit_length() - 1
    return f"simm[{low + 7}]", f"simm[{low + 6}:{low}]"


def _generate_load_store_forms() -> Iterator[Form]:
    transfers: list[tuple[str, str, str, str, Settings]] = [  # codes of the .ip form, then of the .xp form
        ("vld.128", "0011", "10", "010", _LOAD),
        ("vld.l.64", "1001", "10", "011", _LOAD | {"width": 8}),
        ("vld.h.64", "1000", "10", "110", _LOAD | {"width": 8, "word": 2}),
        ("ld.128.usar", "0001", "10", "000", _LOAD | _UNALIGNED | {"sets_sar_byte": True}),
        ("vldbc.32", "0010", "10", "001", {"access": Access.BROADCAST, "width": 4}),
        ("vst.128", "1010", "10", "111", _STORE),
        ("vst.l.64", "0100", "11", "100", _STORE | {"width": 8}),
        ("vst.h.64", "1011", "11", "000", _STORE | {"width": 8, "word": 2}),
    ]
    for name, group, top, code, settings in transfers:
        q = "qv" if settings["access"] == Access.STORE else "qu"
        sign, step = _format_increment_fields(settings["width"])
        yield Form(
            f"ee.{name}.ip {q} ap simm",
            _format_24_bit_pattern(f"1 {sign}", q, group, f"{step} ap"),
            Op.V_NONE,
            **settings,
        )
        yield Form(
            f"ee.{name}.xp {q} ap ai", _format_24_bit_pattern(top, q, "1101", f"{code} ai ap"), Op.V_NONE, **settings
        )
    for bits, code in ((8, "0111011"), (16, "1110011"), (32, "1110111")):
        pattern = _format_24_bit_pattern("11", "qu", "1101", f"{code} ap")
        yield Form(f"ee.vldbc.{bits} qu ap", pattern, Op.V_NONE, access=Access.BROADCAST, width=bits // 8)
    for bits, top, step, code in ((8, "11", "imm[6:0]", "101"), (16, "10", "imm[7:1]", "100")):
        settings = {"access": Access.BROADCAST, "width": bits // 8}
        yield Form(
            f"ee.vldbc.{bits}.ip qu ap imm",
            _format_24_bit_pattern(top, "qu", "0101", f"{step} ap"),
            Op.V_NONE,
            **settings,
        )
        yield Form(
            f"ee.vldbc.{bits}.xp qu ap ai",
            _format_24_bit_pattern("10", "qu", "1101", f"{code} ai ap"),
            Op.V_NONE,
            **settings,
        )
    pattern = _format_24_bit_pattern("11", "qu", "1100", "qe 0010 ap")
    yield Form("ee.vldhbc.16.incp qu qe ap", pattern, Op.V_NONE, access=Access.LOAD_DOUBLED, width=16, imm=16)
    yield Form(
        "ld.qr qu ap offset", _format_24_bit_pattern("11", "qu", "1101", "010 offset[7:4] ap"), Op.V_NONE, **_LOAD
    )
    yield Form(
        "st.qr qv ap offset", _format_24_bit_pattern("11", "qv", "1101", "110 offset[7:4] ap"), Op.V_NONE, **_STORE
    )
    indexed: Settings = {"width": 4, "indexed": True}  # by 16-bit lane `sel` of qx
    pattern = "1110000 word[1] sel[0] 111 word[0] qu qx[1:0] sel[2:1] 1101 ap 111 qx[2]"
    yield Form("ee.ldxq.32 qu qx ap word sel", pattern, Op.V_NONE, **_LOAD | indexed)
    pattern = "1110011 word[1] sel[0] qv word[0] 000 qx[1:0] sel[2:1] 0000 ap 111 qx[2]"
    yield Form("ee.stxq.32 qv qx ap word sel", pattern, Op.V_NONE, **_STORE | indexed)


def _generate_accumulator_forms() -> Iterator[Form]:
    parts = (
        ("accx", ACCX, 8, "0011100", "0000100"),
        ("qacc_l.l.128", QACC_L, 16, "0000000", "0011000"),
        ("qacc_l.h.32", QACC_L + 1, 4, "0101100", "0111010"),
        ("qacc_h.l.128", QACC_H, 16, "0001100", "0011010"),
        ("qacc_h.h.32", QACC_H + 1, 4, "0111100", "0100100"),
        ("ua_state", UA_STATE, 16, "0100000", "0111000"),
    )
    for name, register, width, load, store in parts:
        sign, step = _format_increment_fields(width)
        shared: Settings = {"width": width, "qacc": name.startswith("qacc")}
        pattern = f"0 {sign} {{}} {step} ap 0100"
        yield Form(f"ee.ld.{name}.ip ap simm", pattern.format(load), Op.V_NONE, u=register, **_LOAD | shared)
        yield Form(f"ee.st.{name}.ip ap simm", pattern.format(store), Op.V_NONE, v=register, **_STORE | shared)
    widening = (
        ("s16", "0000010", "1110", "0010"),
        ("s8", "0100010", "0001", "0011"),
        ("u16", "0001010", "1010", "0110"),
        ("u8", "0101010", "0000", "0111"),
    )
    for lane_type, by_immediate, by_register, move in widening:
        shared = {"lanes": Lanes[lane_type.upper()], "qacc": True}
        settings: Settings = shared | {"access": Access.LOAD_QACC, "width": 16, "u": BUFFER}
        pattern = f"0 simm[11] {by_immediate} simm[10:4] ap 0100"
        yield Form(f"ee.ldqa.{lane_type}.128.ip ap simm", pattern, Op.V_NONE, **settings)
        yield Form(f"ee.ldqa.{lane_type}.128.xp ap ai", f"0111 {by_register} 0100 ai ap 0100", Op.V_NONE, **settings)
        yield Form(
            f"ee.mov.{lane_type}.qacc qx",
            _format_24_bit_pattern("11", "qx", "1101", f"1111111 {move}"),
            Op.V_TO_QACC,
            **shared,
        )
    for lane_type, code in (("s16", "1110"), ("s8", "1111")):
        pattern = _format_24_bit_pattern("11", "qd", "1101", f"{code} sel[0] 10 as")
        yield Form(
            f"ee.srcmb.{lane_type}.qacc qd as sel", pattern, Op.V_FROM_QACC, lanes=Lanes[lane_type.upper()], qacc=True
        )
    yield Form("ee.srs.accx ad as sel", "011111100 sel[0] 01 ad as 0100", Op.V_FROM_ACCX)
    yield Form("ee.zero.accx", "0010 0101 0000 1000 0000 0100", Op.V_ZERO, d=ACCX)
    yield Form("ee.zero.qacc", "0010 0101 0000 1000 0100 0100", Op.V_ZERO_QACC)


def _generate_move_forms() -> Iterator[Form]:
    words = [
        *((f"accx_{word}", word, ACCX, word) for word in range(2)),
        *((f"qacc_h_{word}", 2 + word, QACC_H, word) for word in range(5)),
        *((f"qacc_l_{word}", 7 + word, QACC_L, word) for word in range(5)),
        ("sar_byte", 13, CONTROL, 0),
        ("fft_bit_width", 14, CONTROL, 1),
        *((f"ua_state_{word}", 15 + word, UA_STATE, word) for word in range(4)),
    ]
    for name, number, register, word in words:
        word_settings: Settings = {"word": word, "qacc": name.startswith("qacc")}
        yield Form(f"rur.{name} ad", f"1110 0011 ad {number:08b} 0000", Op.V_GET_WORD, x=register, **word_settings)
        yield Form(f"wur.{name} as", f"1111 0011 {number:08b} as 0000", Op.V_SET_WORD, d=register, **word_settings)
    yield Form(
        "ee.movi.32.a qx ad word", _format_24_bit_pattern("11", "qx", "1101", "111 word[1:0] 01 ad"), Op.V_GET_WORD
    )
    yield Form(
        "ee.movi.32.q qd as word", _format_24_bit_pattern("11", "qd", "1101", "011 word[1:0] 10 as"), Op.V_SET_WORD
    )
    yield Form("mv.qr qd qx", _format_24_bit_pattern("10", "qd", "1111", "000 qx[2:1] 0000 qx[0] 0"), Op.V_MOVE)
    yield Form("ee.zero.q qd", _format_24_bit_pattern("11", "qd", "1101", "1111111 1010"), Op.V_ZERO)


def _generate_shuffle_forms() -> Iterator[Form]:
    for code, bits in enumerate((16, 32, 8)):
        for name, first, op in (("vunzip", 8, Op.V_UNZIP), ("vzip", 11, Op.V_ZIP)):
            pattern = _format_24_bit_pattern("11", "qy", "1100", f"qx 0011 {first + code:04b}")
            yield Form(f"ee.{name}.{bits} qx qy", pattern, op, lanes=Lanes[f"S{bits}"])
    yield Form("ee.src.q qd ql qh", _format_24_bit_pattern("11", "qh", "1100", "ql 00110 qd"), Op.V_FUNNEL)
    yield Form("ee.src.q.qup qd ql qh", _format_24_bit_pattern("11", "qh", "1100", "ql 01110 qd"), Op.V_FUNNEL_ADVANCE)
    pattern = "111000 simm[11:10] simm[6] qh simm[9] qu ql[1:0] simm[8:7] 00 simm[5:4] ap 111 ql[2]"
    yield Form("ee.src.q.ld.ip qu ap simm ql qh", pattern, Op.V_NONE, **_LOAD | _FUNNEL)
    pattern = "111010000 qh 0 qu ql[1:0] 00 ai ap 111 ql[2]"
    yield Form("ee.src.q.ld.xp qu ap ai ql qh", pattern, Op.V_NONE, **_LOAD | _FUNNEL)
    pattern = _format_24_bit_pattern("11", "qh", "1100", "ql 1110 ap")
    yield Form("ee.srcq.128.st.incp ql qh ap", pattern, Op.V_FUNNEL, d=BUFFER, v=BUFFER, imm=16, **_STORE | _UNALIGNED)
    for side, middle, top, op in (("l", "0110", "10", Op.V_BYTES_LEFT), ("r", "1010", "11", Op.V_BYTES_RIGHT)):
        yield Form(
            f"ee.s{side}ci.2q qh ql sel", _format_24_bit_pattern("11", "qh", "1100", f"ql {middle} sel[3:0]"), op
        )
        yield Form(f"ee.s{side}cxxp.2q qh ql ap ai", _format_24_bit_pattern(top, "qh", "0110", "ql ai ap"), op)


def _generate_lanewise_forms() -> Iterator[Form]:
    def create_unfused_form(name: str, code: str, op: Op, lanes: Lanes, extra: str = "") -> Form:
        pattern = _format_24_bit_pattern("10", "qd", "1110", f"qy[2] {code[0]} qy[1:0] qx {code[1:]}")
        return Form(f"ee.{name} qd qx qy {extra}", pattern, op, lanes=lanes)

    fusable = (  # the opcode fields of the unfused, load and store forms
        ("vadds.s16", "0 0110", "010,1101", "11100100,1,0000"),
        ("vadds.s32", "0 0111", "011,1101", "11100100,1,0001"),
        ("vadds.s8", "0 1000", "001,1100", "11100100,1,0010"),
        ("vsubs.s16", "1 1101", "100,1101", "11101000,1,0001"),
        ("vsubs.s32", "1 1110", "101,1101", "11101000,1,0010"),
        ("vsubs.s8", "1 1111", "110,1101", "11101000,1,0011"),
        ("vmax.s16", "1 0010", "001,1101", "11100100,1,0011"),
        ("vmax.s32", "1 0011", "001,1110", "11100101,0,0000"),
        ("vmax.s8", "1 0100", "001,1111", "11100101,1,0000"),
        ("vmin.s16", "1 0101", "010,1110", "11100101,0,0001"),
        ("vmin.s32", "1 0110", "011,1110", "11100101,1,0001"),
        ("vmin.s8", "1 0111", "010,1111", "11100101,0,0010"),
        ("vmul.s16", "1 1000", "011,1111", "11100101,1,0010"),
        ("vmul.s8", "1 1001", "100,1100", "11100101,0,0011"),
        ("vmul.u16", "1 1010", "101,1100", "11100101,1,0011"),
        ("vmul.u8", "1 1011", "110,1100", "11101000,1,0000"),
        ("cmul.s16", "0 00 sel[1:0]", "000,11 sel[1:0]", "11100100,0,00 sel[1:0]"),
    )
    for name, code, load_code, store_code in fusable:
        operation, lane_type = name.upper().split(".")
        op, lanes, extra = Op[f"V_{operation.removeprefix('V')}"], Lanes[lane_type], "sel" if "sel" in code else ""
        yield create_unfused_form(name, code, op, lanes, extra)
        middle, low = load_code.split(",")
        pattern = _format_32_bit_pattern(f"111000 qu[2:1] qy[0] {middle} qu[0] qd", low)
        yield Form(f"ee.{name}.ld.incp qu ap qd qx qy {extra}", pattern, op, lanes=lanes, imm=16, **_LOAD)
        top, middle, low = store_code.split(",")
        pattern = _format_32_bit_pattern(f"{top} qy[0] qv {middle} qd", low)
        yield Form(f"ee.{name}.st.incp qv ap qd qx qy {extra}", pattern, op, lanes=lanes, imm=16, **_STORE)
    for name, first, op in (("eq", 9, Op.V_EQUAL), ("gt", 12, Op.V_GREATER), ("lt", 15, Op.V_LESS)):
        for number, lane_type in enumerate(("s16", "s32", "s8"), first):
            yield create_unfused_form(f"vcmp.{name}.{lane_type}", f"{number:05b}", op, Lanes[lane_type.upper()])
    for name, top, low, op in (("andq", "0", "0", Op.V_AND), ("orq", "1", "0", Op.V_OR), ("xorq", "0", "1", Op.V_XOR)):
        pattern = _format_24_bit_pattern("11", "qd", "1101", f"{top} 11 qy[2:1] 0 {low} qx[2:1] qy[0] qx[0]")
        yield Form(f"ee.{name} qd qx qy", pattern, op)
    yield Form("ee.notq qd qx", _format_24_bit_pattern("11", "qd", "1101", "1111111 qx[2:1] 0 qx[0]"), Op.V_NOT)
    yield Form(
        "ee.vsl.32 qd qx", _format_24_bit_pattern("11", "qx", "1101", "01111110 qd"), Op.V_SHIFT_LEFT, lanes=Lanes.S32
    )
    yield Form(
        "ee.vsr.32 qd qx", _format_24_bit_pattern("11", "qx", "1101", "01111111 qd"), Op.V_SHIFT_RIGHT, lanes=Lanes.S32
    )
    for number, lanes in enumerate((Lanes.S16, Lanes.S8)):
        lane_type = lanes.name.lower()
        yield Form(
            f"ee.vrelu.{lane_type} qx ay as",
            _format_24_bit_pattern("11", "qx", "1101", f"{number} 01 ay as"),
            Op.V_RELU,
            lanes=lanes,
        )
        pattern = _format_24_bit_pattern("10", "qd", "1100", f"qy[2] {number} qy[1:0] qx as")
        yield Form(f"ee.vprelu.{lane_type} qd qx qy as", pattern, Op.V_PRELU, lanes=lanes)
    pattern = _format_24_bit_pattern("11", "qd", "1100", "qe qy[2:1] 0 sel[0] qx[2:1] qy[0] qx[0]")
    yield Form("ee.fft.r2bf.s16 qd qe qx qy sel", pattern, Op.V_BUTTERFLY, lanes=Lanes.S16)
    pattern = "11101000 sel[0] qy 1 qd qx[1:0] 0 sel[1] 0100 ap 111 qx[2]"
    settings: Settings = _STORE | {"lanes": Lanes.S16, "v": BUFFER, "imm": 16}
    yield Form("ee.fft.r2bf.s16.st.incp qd qx qy ap sel", pattern, Op.V_BUTTERFLY_STORE, **settings)


def _generate_mac_forms() -> Iterator[Form]:
    for number, lane_type in enumerate(("s16", "s8", "u16", "u8")):
        lanes, narrow, signed = Lanes[lane_type.upper()], number % 2, int(number < 2)
        for wide, (target, op) in enumerate((("accx", Op.V_MAC_ACCX), ("qacc", Op.V_MAC_QACC))):
            name, code = f"ee.vmulas.{lane_type}.{target}", 2 * number + wide
            shared: Settings = {"lanes": lanes, "qacc": wide}
            yield Form(f"{name} qx qy", f"000 {signed} 10100 qy[2] {wide} qy[1:0] qx 1 {narrow} 00 0100", op, **shared)
            loads, funnels = shared | _LOAD, shared | _LOAD | _FUNNEL
            pattern = _format_32_bit_pattern(f"1111 simm[9:8] qu[2:1] qy[0] 000 qu[0] {code:03b}", "simm[7:4]")
            yield Form(f"{name}.ld.ip qu ap simm qx qy", pattern, op, **loads)
            pattern = _format_32_bit_pattern(f"111100 qu[2:1] qy[0] 001 qu[0] {code:03b}", "ai")
            yield Form(f"{name}.ld.xp qu ap ai qx qy", pattern, op, **loads)
            pattern = _format_32_bit_pattern(f"{code:04b} simm[9:8] qu[2:1] qy[0] ql qu[0] qh", "simm[7:4]")
            yield Form(f"{name}.ld.ip.qup qu ap simm qx qy ql qh", pattern, op, **funnels)
            pattern = _format_32_bit_pattern(f"{44 + code:06b} qu[2:1] qy[0] ql qu[0] qh", "ai")
            yield Form(f"{name}.ld.xp.qup qu ap ai qx qy ql qh", pattern, op, **funnels)
        name = f"ee.vmulas.{lane_type}.qacc.ldbc.incp"
        shared = {"lanes": lanes, "qacc": True, "access": Access.BROADCAST, "width": 2 - narrow, "imm": 2 - narrow}
        pattern = f"1 {number:02b} qu[2] 0111 qu[1] qy[2] qu[0] qy[1:0] qx ap 0100"
        yield Form(f"{name} qu ap qx qy", pattern, Op.V_MAC_QACC, **shared)
        pattern = _format_32_bit_pattern("111000 qu[2:1] qy[0] ql qu[0] qh", f"10 {number:02b}")
        yield Form(f"{name}.qup qu ap qx qy ql qh", pattern, Op.V_MAC_QACC, funnels=True, **shared)
    scalar_mac_patterns = (
        ("s16", "10 sel[2:1] 1110 sel[0] qy[2] 1 qy[1:0] qx 1100 0100", "111 qu[0] sel[2:0]"),
        ("s8", "10 sel[3:2] 1110 sel[1] qy[2] 0 qy[1:0] qx 010 sel[0] 0100", "01 sel[0] qu[0] sel[3:1]"),
    )
    for lane_type, pattern, middle in scalar_mac_patterns:
        name, shared = f"ee.vsmulas.{lane_type}.qacc", {"lanes": Lanes[lane_type.upper()], "qacc": True}
        yield Form(f"{name} qx qy sel", pattern, Op.V_SCALAR_MAC, **shared)
        pattern = _format_32_bit_pattern(f"111000 qu[2:1] qy[0] {middle}", "1100")
        yield Form(f"{name}.ld.incp qu ap qx qy sel", pattern, Op.V_SCALAR_MAC, imm=16, **shared | _LOAD)


def _generate_unsimulated_forms() -> Iterator[Form]:
    """These have no independent reference to check against, so they assemble and decode but stop a run."""
    patterns = {
        "ee.bitrev qd ap": _format_24_bit_pattern("11", "qd", "1101", "1111011 ap"),
        "ee.fft.vst.r32.decp qv ap sel": _format_24_bit_pattern("11", "qv", "1101", "0110 sel[0] 11 ap"),
        "ee.fft.ams.s16.st.incp qv qe ad ap qx qy qh sel": (
            "10100 sel[0] qe[2:1] qh[0] qv qe[0] qx qy[1:0] qh[2:1] ap ad 111 qy[2]"
        ),
        "ee.fft.cmul.s16.ld.xp qu ap ai qd qx qy sel": (
            "110111 sel[2:1] qu[0] qy sel[0] qd qx[1:0] qu[2:1] ai ap 111 qx[2]"
        ),
        "ee.fft.cmul.s16.st.xp qx qy qv ap ai sel word imm": (
            "10101 imm[1:0] word[1] sel[0] qy word[0] qv qx[1:0] sel[2:1] ai ap 111 qx[2]"
        ),
    }
    for code, name in enumerate(("incp", "incp.uaup", "r32.decp")):
        patterns[f"ee.fft.ams.s16.ld.{name} qu ap qd qe qx qy qh sel"] = (
            f"1101 {code:02b} sel[0] qe[2] qd[0] qy qe[1] qh qx[1:0] qd[2:1] qe[0] qu ap 111 qx[2]"
        )
    for store, name in enumerate(("ldf", "stf")):
        four = "fh[3:1] fl fh[0] fy[3:1] fx {} ap 111 fy[0]"
        patterns[f"ee.{name}.128.ip fh fy fx fl ap simm"] = f"100 {store} 0 {four.format('simm[7:4]')}"
        patterns[f"ee.{name}.128.xp fh fy fx fl ap ai"] = f"100 {store} 1 {four.format('ai')}"
        patterns[f"ee.{name}.64.ip fh fl ap simm"] = (
            f"111000 simm[10:9] fl simm[8:5] fh 01 {store} simm[3] ap 111 simm[4]"
        )
        patterns[f"ee.{name}.64.xp fh fl ap ai"] = f"fl 011 {store} fh ai ap 0000"
    return (Form(syntax, pattern, Op.NOT_SIMULATED) for syntax, pattern in patterns.items())


VECTOR_FORMS = (
    *_generate_load_store_forms(),
    *_generate_accumulator_forms(),
    *_generate_move_forms(),
    *_generate_shuffle_forms(),
    *_generate_lanewise_forms(),
    *_generate_mac_forms(),
    *_generate_unsimulated_forms(),
)
