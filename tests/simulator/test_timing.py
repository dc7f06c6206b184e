import pytest

from tests.simulator.programs import format_function, load_program

# Each case starts on a 4-byte boundary, with a2 pointing at memory and a3 holding 10.
EXPECTED_CYCLES = {
    "add a4, a3, a3; add a4, a4, a4": 2,
    "l32i a4, a2, 0; add a5, a4, a4": 3,
    "l32i a4, a2, 0; nop; add a5, a4, a4": 3,
    "l32i a4, a2, 0; s32i a4, a2, 4": 3,
    "mull a4, a3, a3; add a5, a4, a4": 3,
    "quos a4, a3, a3; remu a5, a3, a3": 4 + 5,
    "beqz a3, 1f; nop; 1:": 2,
    "bnez a3, 1f; nop; nop.n; 1:": 3,
    "bnez a3, 1f; nop; 1:": 4,  # its target crosses a fetch boundary
    "nop.n; .byte 0x76, 0x83, 2; add a4, a4, a3": 2 + 10,  # a loop, as bytes so that no assembler aligns it
    ".byte 0x76, 0x83, 2; add a4, a4, a3": 1 + 10 + 9,
    "ee.vld.128.ip q0, a2, 16; ee.vadds.s8 q1, q0, q0": 3,
    "ee.vld.128.ip q0, a2, 16; ee.vld.128.ip q1, a2, 16; ee.vadds.s8 q2, q0, q0": 3,
    "ee.vadds.s16.ld.incp q0, a2, q1, q2, q3; ee.vadds.s16 q4, q1, q1": 2,
    "ee.vadds.s16.ld.incp q0, a2, q1, q2, q3; ee.vadds.s16 q4, q0, q0": 3,
    "ee.vmul.s16 q0, q1, q2; ee.vadds.s16 q3, q0, q0": 3,
    "ee.cmul.s16 q0, q1, q2, 0; ee.cmul.s16 q0, q1, q2, 1": 2,
    "ee.vmulas.s8.accx q0, q1; ee.vmulas.s8.accx q0, q1": 2,
    "ee.vmulas.s8.accx q0, q1; ee.srs.accx a4, a3, 0": 3,
    "ee.vmulas.s8.accx q0, q1; rur.accx_0 a4": 3,
    "ee.vmulas.s8.accx q0, q1; ee.srcmb.s8.qacc q2, a3, 0": 2,
    "ee.vsmulas.s8.qacc q0, q1, 0; ee.srcmb.s8.qacc q2, a3, 0": 3,
    "ee.vmulas.s16.qacc q0, q1; ee.st.qacc_h.h.32.ip a2, 4": 3,
    "ee.vst.128.ip q0, a2, 0; " * 5: 8,
    "ee.vst.l.64.ip q0, a2, 0; " * 5: 5,
}


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    functions = [
        format_function(f"case{index}", f"nop.n; rsr.ccount a7; {body}; add a6, a3, a3; rsr.ccount a2; sub a2, a2, a7")
        for index, body in enumerate(EXPECTED_CYCLES)
    ]
    recursive = format_function("deep", "beqz a2, 1f; addi a10, a2, -1; call8 deep; 1:")
    return load_program(tmp_path_factory.mktemp("timing"), assembly="".join([*functions, recursive]))


@pytest.mark.parametrize("body", EXPECTED_CYCLES)
def test_ccount_matches_cycle_rules(machine, body):
    overhead_cycles = 2  # the first rsr, and the add that absorbs any stall
    assert (
        machine.call(f"case{list(EXPECTED_CYCLES).index(body)}", machine.allocate(64), 10) - overhead_cycles
        == EXPECTED_CYCLES[body]
    )


def test_window_overflow_costs_one_spill_and_one_fill(machine):
    def measure_cycles(depth):
        machine.reset_counters()
        machine.call("deep", depth)
        return machine.cycles

    assert (measure_cycles(21) - measure_cycles(20)) - (measure_cycles(3) - measure_cycles(2)) == 35
