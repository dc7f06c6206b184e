"""Builds firmware for any board."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from elftools.elf.elffile import ELFFile
from filelock import FileLock

from toolchain.compiler.plan import Spill
from toolchain.device.build import idf
from toolchain.device.build.idf import Firmware
from toolchain.device.build.project import generate_project
from toolchain.device.target import Target
from toolchain.errors import ToolchainError
from toolchain.model.types import Network
from toolchain.resources import get_cache_directory
from toolchain.simulator.cross import find_compiler
from toolchain.targets import DEFAULT_BOARD


@contextmanager
def build_firmware(network: Network, target: Target, directory: Path | None = None) -> Iterator[Firmware]:
    """Generate and build in `directory` or in the cache. The project stays locked until the block ends."""
    board = DEFAULT_BOARD if target.uses_idf and target.board_spec.is_simulated else target.board_spec
    name = f"{board.name}-{target.runtime}"
    projects = get_cache_directory() / "projects"
    projects.mkdir(parents=True, exist_ok=True)
    project = (directory or projects / name).resolve()
    with FileLock(projects / f"{name}.lock"):
        generate_project(network, target.runtime, project)
        if target.uses_idf:
            yield _build_with_idf(network, target, project)
        elif board.is_simulated:
            yield _build_for_simulator(project, target.compiler)
        else:
            yield _build_for_host(project)


def _build_with_idf(network: Network, target: Target, project: Path) -> Firmware:
    """On a RAM overflow, move the weights and then the arena out of internal RAM: only the linker can detect it."""
    route = None if target.route == "auto" else target.route
    with suppress(idf.RamOverflowError):
        return idf.build_project(project, route)
    with suppress(idf.RamOverflowError):
        generate_project(network, target.runtime, project, Spill.WEIGHTS)
        return replace(idf.build_project(project, route), is_spilled=True)
    generate_project(network, target.runtime, project, Spill.WEIGHTS_AND_ARENA)
    return replace(idf.build_project(project, route), is_spilled=True)


def _build_for_simulator(project: Path, compiler_name: str | None) -> Firmware:
    compiler, components = find_compiler(compiler_name), project / "components"
    sources = [project / "boards/sim/board.c", *sorted(components.glob("*/*.c")), *sorted(components.glob("*/s3/*.S"))]
    elf = project / "build-sim" / "calltrap.elf"
    elf.parent.mkdir(exist_ok=True)
    compiler.link(sources, sorted(components.glob("*/include")), elf)
    with elf.open("rb") as file:
        stored_bytes = sum(segment["p_filesz"] for segment in ELFFile(file).iter_segments("PT_LOAD"))
    return Firmware(elf, {}, compiler.description, stored_bytes)


def _build_for_host(project: Path) -> Firmware:
    cmake, build_directory = shutil.which("cmake"), project / "build-host"
    if cmake is None:
        raise ToolchainError("The host board needs CMake and a C compiler: sudo apt install cmake build-essential")
    for arguments in (
        ["-S", str(project / "boards/host"), "-B", str(build_directory)],
        ["--build", str(build_directory), "--parallel"],
    ):
        result = subprocess.run([cmake, *arguments], capture_output=True, text=True, errors="replace", check=False)
        if result.returncode != 0:
            raise ToolchainError(f"The host board did not build:\n{result.stderr[-3000:]}")
    program = build_directory / "calltrap"
    return Firmware(program, {}, "the host's compiler", program.stat().st_size)
