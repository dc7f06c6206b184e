"""The imports and calls that the released manual shows."""

import inspect
from pathlib import Path

import numpy as np
import pytest

import toolchain
from tests.contract.inputs import RECORDING, generate_tones
from toolchain.compiler.host import HostNetwork
from toolchain.compiler.plan import compile_network
from toolchain.evaluation.evaluate import evaluate
from toolchain.evaluation.thresholds import choose_thresholds
from toolchain.simulator import Machine, SimulatorError
from toolchain.simulator.cross import find_compiler

pytestmark = pytest.mark.usefixtures("workspace")

DOT_PRODUCT_SOURCE = """
#include <stdint.h>
int32_t get_bias(void);
int32_t scale = SCALE;
int32_t compute_dot(const int8_t *left, const int8_t *right, int32_t count) {
    int32_t sum = 0;
    while (count--) sum += *left++ * *right++;
    return scale * sum + get_bias();
}
"""


@pytest.mark.parametrize("create_detector", [toolchain.open_detector, toolchain.Detector])
def test_detector_has_documented_methods(create_detector):
    detector, samples = create_detector("tones", channel=1, threshold=0.5), generate_tones(3)
    events = detector.detect(RECORDING)
    assert all(isinstance(event, toolchain.Event) for event in events)
    assert [event.label for event in events] == ["tone"] * 3
    for event, start_s in zip(events, (1.3, 4.3, 7.3), strict=True):
        assert start_s - 0.6 < event.start_s < start_s < event.end_s < start_s + 0.8
    assert detector.detect(samples) == detector.detect(np.array_split(samples, 7)) == events
    assert detector.classify(RECORDING) == {"tone": max(event.score for event in events)}
    assert {event.label for event in detector.presence(RECORDING)} == {"tone", "background"}

    outputs, results = detector.outputs(RECORDING), list(detector.stream(samples))
    assert (outputs.dtype, outputs.shape[1]) == (np.int8, 1)
    assert [event for result in results for event in result.events] == events
    np.testing.assert_array_equal(np.concatenate([result.outputs for result in results]), outputs)
    with pytest.raises(toolchain.ToolchainError, match=r"missing\.wav"):
        detector.detect("missing.wav")


def test_compiler_has_documented_interface():
    plan = compile_network(Path("tones/model.tflite").read_bytes())
    assert all(layer.name and layer.path for layer in plan.layers)
    assert sum(layer.macs for layer in plan.layers) == 8
    outputs = HostNetwork(plan).run(np.zeros((10, *plan.input.shape), np.int8))
    assert np.ravel(outputs).tolist() == [-10] * 10  # the model's bias


@pytest.mark.parametrize("function", [evaluate, choose_thresholds])
def test_evaluation_function_takes_model_clips_and_samples(function):
    arguments = inspect.signature(function).bind(1, 2, 3).arguments
    assert list(arguments) == ["model", "clips", "samples"]


def test_simulator_has_documented_interface():
    Path("dot.c").write_text(DOT_PRODUCT_SOURCE)
    Path("bias.c").write_text("int get_bias(void) { return 0; }")
    find_compiler(name="debian").link(
        sources=[Path("dot.c"), Path("bias.c")], include_dirs=[], output=Path("dot.elf"), defines={"SCALE": 2}
    )
    machine = Machine(Path("dot.elf"), strict=False, instruction_limit=10_000)
    assert callable(machine.run_constructors)  # needs an ESP-IDF program
    values = machine.allocate(np.arange(64, dtype=np.int8), align=16)
    assert machine.call("compute_dot", values, values, 64) == 2 * 85344
    assert machine.cycles == sum(machine.profile().values()) >= machine.instructions > 64
    assert machine.stack_bytes > 0

    machine.reset_counters()
    machine.write(address=machine.symbol(name="scale"), data=b"\3\0\0\0")
    assert machine.read(address=machine.symbol("scale"), size=1) == b"\3"
    machine.hook(symbol="get_bias", function=lambda: machine.spend(1000) or 7)
    assert machine.call("compute_dot", values, values, 3) == 3 * 5 + 7
    assert 1000 < machine.cycles < 1200
    with pytest.raises(SimulatorError, match="compute_dot"):
        machine.call("compute_dot", values, values, 65)
