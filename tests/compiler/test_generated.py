"""The generated network.c, compiled for the host under sanitizers and for the ESP32-S3."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.compiler.random_graphs import RandomGraph
from tests.compiler.runners import (
    INCLUDE_DIRECTORIES,
    KERNEL_DIRECTORY,
    compute_expected_layers,
    generate_random_int8,
    link_kernels,
)
from toolchain.benchmarks.builder import NetworkBuilder
from toolchain.benchmarks.networks import NETWORKS
from toolchain.compiler.codegen import write_compiled_network
from toolchain.compiler.plan import compile_network
from toolchain.simulator import Machine

WARNINGS = ["-std=c11", "-Wall", "-Wextra", "-Wconversion", "-Werror"]
GCC = [
    "gcc",
    "-O1",
    *WARNINGS,
    "-fsanitize=address,undefined",
    "-fno-sanitize-recover=all",
    *(f"-I{path}" for path in INCLUDE_DIRECTORIES),
]
PSRAM, FLASH = 0x3D, 0x3C  # the top byte of their addresses


def build_oversized_network():
    net = NetworkBuilder((1, 100, 100, 8))
    return net.build_tflite(net.add_dense(net.add_reduction(net.add_convolution(net.input, 16, (1, 1)), (1, 2)), 6000))


BUILDERS = {
    "squeeze-excite": NETWORKS["squeeze-excite"],
    "narrow": NETWORKS["narrow"],
    "large": build_oversized_network,
    **{f"random-{seed}": lambda seed=seed: RandomGraph(seed).build_random_model() for seed in range(16)},
}


def generate_network_source(name, directory):
    tflite = BUILDERS[name]()
    plan = compile_network(tflite)
    write_compiled_network(plan, directory)
    block = generate_random_int8(plan.input.shape)
    return plan, block, compute_expected_layers(tflite, plan, block)


@pytest.fixture(scope="module")
def sanitized_kernels(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sanitized")
    subprocess.run(
        [*GCC, "-c", *KERNEL_DIRECTORY.glob("*.c"), Path(__file__).with_name("print_layers.c")],
        cwd=directory,
        check=True,
    )
    return list(directory.glob("*.o"))


@pytest.mark.parametrize("name", BUILDERS)
def test_generated_network_matches_tflm_under_sanitizers(name, sanitized_kernels, tmp_path):
    _, block, expected = generate_network_source(name, tmp_path)
    subprocess.run([*GCC, "network.c", *sanitized_kernels, "-o", "network"], cwd=tmp_path, check=True)
    process = subprocess.run([tmp_path / "network"], input=block.tobytes(), stdout=subprocess.PIPE, check=True)
    assert process.stdout == b"".join(expected)


@pytest.mark.parametrize("name", ["squeeze-excite", "narrow", "large"])
def test_generated_network_matches_tflm_on_simulated_s3(name, tmp_path):
    plan, block, expected = generate_network_source(name, tmp_path)
    machine = Machine(link_kernels(tmp_path / "network.elf", tmp_path / "network.c"))
    network = machine.allocate(24)
    assert machine.call("ct_model_init_network", network)
    source, output, _, output_bytes, ram_bytes, run = np.frombuffer(machine.read(network, 24), np.uint32).tolist()
    machine.write(source, block)
    machine.call(run, network, 0)
    assert machine.read(output, output_bytes) == expected[-1]
    assert ram_bytes == plan.arena_bytes
    weights = machine.symbol("layer_2_0_windows_weights") if name == "large" else 0
    assert plan.is_arena_in_psram == (source >> 24 == PSRAM) == (name == "large")
    assert plan.has_constants_in_flash == (weights >> 24 == FLASH) == (name == "large")
