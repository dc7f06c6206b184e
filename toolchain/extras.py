"""The optional dependency groups, and the command that installs requirement."""

import shlex
import sys
from importlib import metadata
from importlib.util import find_spec

MODULES_BY_EXTRA = {
    "train": ("keras", "librosa", "onnx", "tensorflow"),
    "device": ("elftools", "esptool", "numba", "serial"),
    "cluster": ("distributed",),
}
LITERT_REQUIREMENT = "LiteRT (ai-edge-litert), which has no release for Python 3.15, an Intel Mac or a 32-bit system"

_MAX_TENSORFLOW_PYTHON_VERSION = (3, 14)


def is_installed(extra: str) -> bool:
    """Return whether every module of `extra` can be imported."""
    return all(map(find_spec, MODULES_BY_EXTRA[extra]))


def format_install_command(extra: str) -> str:
    """Return a command that names the extra's packages, so that it works for a clone, a wheel or a git URL."""
    from packaging.requirements import Requirement

    if extra == "train" and sys.version_info[:2] > _MAX_TENSORFLOW_PYTHON_VERSION:
        return "python3.14 -m venv .venv && .venv/bin/pip install '.[all]'  # in a clone; TensorFlow needs Python 3.14"
    packages = [
        f"{requirement.name}{requirement.specifier}"
        for requirement in map(Requirement, metadata.requires("calltrap") or [])
        if requirement.marker
        and requirement.marker.evaluate({"extra": extra})
        and not requirement.marker.evaluate({"extra": ""})
    ]
    installer = [sys.executable, "-m", "pip", "install"]
    if not find_spec("pip"):  # uv makes environments without it
        installer = ["uv", "pip", "install", "--python", sys.executable]
    return shlex.join([*installer, *packages])
