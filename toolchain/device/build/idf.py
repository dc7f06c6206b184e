"""Builds a generated project with ESP-IDF."""

import json
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from toolchain.compiler.tflm import ARENA_HEADER, write_arena_header
from toolchain.device.build.arena import measure_arena_bytes
from toolchain.device.build.backends import BuildBackend, select_backend
from toolchain.errors import ToolchainError
from toolchain.progress import track_progress

_IMAGES = ("bootloader", "partition-table", "app")
_MAX_ERROR_LINES = 25


@dataclass(frozen=True)
class Firmware:
    elf: Path
    images: dict[int, Path]  # by offset in flash
    compiler: str
    flash_bytes: int  # of the application's image
    is_spilled: bool = False  # the network was moved out of internal RAM, in part or whole, to make room


class RamOverflowError(ToolchainError):
    pass


def build_project(project: Path, route: str | None = None) -> Firmware:
    """Build with the backend named `route`, or else the first that is available. All output goes to build.log."""
    project = project.resolve()
    defaults = project / "sdkconfig.defaults"
    if not defaults.is_file():
        raise ToolchainError(f"{project} is not a firmware project. Make one with `toolchain generate`.")
    backend = select_backend(project, route)
    sdkconfig = project / backend.sdkconfig
    if sdkconfig.is_file() and sdkconfig.stat().st_mtime < defaults.stat().st_mtime:
        sdkconfig.replace(f"{sdkconfig}.old")  # ESP-IDF would keep it, and ignore the new defaults
    if not backend.detects_new_sources:
        (project / "CMakeLists.txt").touch()  # forces a reconfiguration
    log = project / "build.log"
    log.unlink(missing_ok=True)
    _run_build_command(backend.command, log)
    model = project / "components" / "model"
    if (model / ARENA_HEADER).is_file():
        write_arena_header(measure_arena_bytes(project / backend.build_directory / backend.elf), model)
        _run_build_command(backend.command, log)
    return _read_build_outputs(project / backend.build_directory, backend)


def _run_build_command(command: list[str], log: Path) -> None:
    lines = []
    with (
        subprocess.Popen(
            command,
            cwd=log.parent,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        ) as process,
        log.open("a", encoding="utf-8", buffering=1) as file,
    ):
        for line in track_progress(process.stdout or (), "Building firmware", unit="steps"):
            file.write(line)
            lines.append(line)
    if process.returncode != 0:
        raise _create_build_error(lines, log)


def _create_build_error(lines: list[str], log: Path) -> ToolchainError:
    overflows = re.findall(r"region `[di]ram0_0_seg' overflowed by (\d+) bytes", "".join(lines))
    if overflows:
        return RamOverflowError(
            f"The model does not fit: the firmware needs {max(map(int, overflows)):,} bytes more internal RAM "
            "than the ESP32-S3 has. Use a shorter window or block, or a smaller network."
        )
    if excess := re.search(r"Part 'factory' .*\(overflow (0x\w+)\)", "".join(lines)):
        return ToolchainError(
            f"The model does not fit: the firmware is {int(excess[1], 16):,} bytes larger than its partition of the "
            "flash. Use a smaller network."
        )
    # Parallel jobs continue to print after the one that failed.
    errors = (index for index, line in enumerate(lines) if re.search(r"error:|CMake Error|undefined reference", line))
    first = next(errors, max(len(lines) - _MAX_ERROR_LINES, 0))
    excerpt = "".join(lines[first : first + _MAX_ERROR_LINES]).rstrip()
    return ToolchainError(f"The firmware did not build:\n{excerpt}\nThe whole log is in {log}.")


def _read_build_outputs(directory: Path, backend: BuildBackend) -> Firmware:
    """Read the files from CMake's configuration step, which every backend runs."""
    entries = json.loads((directory / "flasher_args.json").read_text(encoding="utf-8"))
    files = backend.renamed_images or {image: entries[image]["file"] for image in _IMAGES}
    newest = max(directory.glob("CMakeFiles/*/CMakeCCompiler.cmake"), key=lambda path: path.stat().st_mtime)
    [version] = re.findall(r'set\(CMAKE_C_COMPILER_VERSION "(.+)"\)', newest.read_text(encoding="utf-8"))
    return Firmware(
        elf=directory / backend.elf,
        images={int(entries[image]["offset"], 0): directory / files[image] for image in _IMAGES},
        compiler=f"GCC {version}",
        flash_bytes=(directory / files["app"]).stat().st_size,
    )
