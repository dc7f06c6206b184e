"""The backends that run ESP-IDF's build, selected by --route: a local installation, Docker and PlatformIO."""

import os
import shutil
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from toolchain.errors import ToolchainError

IDF_VERSION = "v5.5.5"
DOCKER_IMAGE = f"espressif/idf:{IDF_VERSION}"


@dataclass(frozen=True)
class BuildBackend:
    command: list[str]  # to run in the project directory
    build_directory: str
    elf: str = "calltrap.elf"
    sdkconfig: str = "sdkconfig"
    renamed_images: Mapping[str, str] | None = None  # by their keys in flasher_args.json
    detects_new_sources: bool = True


class _UnavailableError(Exception):
    """The message says how to install the backend."""


def _find_local_backend(_project: Path) -> BuildBackend:
    # Not the idf.py on PATH: that runs under the first Python there, which may be ours.
    idf, environment = os.environ.get("IDF_PATH"), os.environ.get("IDF_PYTHON_ENV_PATH")
    python = environment and shutil.which("python", path=Path(environment, "Scripts" if os.name == "nt" else "bin"))
    if not (idf and python):
        raise _UnavailableError(f"install ESP-IDF {IDF_VERSION} and run `. export.sh` from its directory in this shell")
    return BuildBackend([python, str(Path(idf, "tools", "idf.py")), "-B", "build", "build"], "build")


def _find_docker_backend(project: Path) -> BuildBackend:
    docker = shutil.which("docker")
    if docker is None:
        raise _UnavailableError("install Docker")
    if subprocess.run([docker, "info"], capture_output=True, check=False).returncode != 0:
        raise _UnavailableError("start Docker, and see that `docker info` works without sudo")
    user = [] if os.name == "nt" else ["-u", str(os.getuid())]
    container = [docker, "run", "--rm", "-v", f"{project}:/project", "-w", "/project", *user, "-e", "HOME=/tmp"]
    # CMake's cache holds absolute paths, which differ in the container.
    return BuildBackend([*container, DOCKER_IMAGE, "idf.py", "-B", "build-docker", "build"], "build-docker")


def _find_platformio_backend(project: Path) -> BuildBackend:
    pio = shutil.which("pio")
    if pio is None:
        raise _UnavailableError("install PlatformIO Core and put `pio` on PATH")
    if " " in str(project):
        raise _UnavailableError(f"PlatformIO refuses paths with spaces, so build in a directory other than {project}")
    images = {"bootloader": "bootloader.bin", "partition-table": "partitions.bin", "app": "firmware.bin"}
    command = [pio, "run", "-e", "korvo2"]
    return BuildBackend(
        command, ".pio/build/korvo2", "firmware.elf", "sdkconfig.korvo2", images, detects_new_sources=False
    )


BACKENDS: Mapping[str, Callable[[Path], BuildBackend]] = {
    "idf": _find_local_backend,
    "docker": _find_docker_backend,
    "platformio": _find_platformio_backend,
}


def select_backend(project: Path, name: str | None) -> BuildBackend:
    """Return the backend `name`, or else the first that is available. `project` is absolute, and is not modified."""
    install_hints = ""
    for candidate in [name] if name else BACKENDS:
        try:
            return BACKENDS[candidate](project)
        except _UnavailableError as error:
            install_hints += f"\n  {candidate}: {error}"
    raise ToolchainError(
        f"This build needs ESP-IDF (--board sim with the compiled runtime does not). To get it:{install_hints}"
    )
