"""Builds the firmware's portable C into the wheel, and bundles the firmware sources and shipped models."""

import platform
import re
import shutil
from graphlib import TopologicalSorter
from pathlib import Path

from cffi import FFI
from setuptools import setup
from setuptools.command.build_py import build_py

COMPONENTS = [Path("firmware/components", name) for name in ("dsp", "nn", "detect", "records")]
DECLARATION_HEADERS = [  # constants and layouts only, so their components' sources are not compiled
    Path("firmware/components", name) for name in ("protocol/include/protocol.h", "board/include/board_constants.h")
]
CAN_CHOOSE_AT_RUN_TIME = platform.machine() == "x86_64" and platform.libc_ver()[0] == "glibc"
WIDEST_VECTORS = '__attribute__((target_clones("avx2", "default")))'


def core_library() -> FFI:
    """Binds everything that the components' public headers declare, so that no layout is written twice."""
    paths = [
        *DECLARATION_HEADERS,
        *(path for directory in COMPONENTS for path in sorted(directory.glob("include/*.h"))),
    ]
    headers = {path.name: path.read_text() for path in paths}
    includes = {name: re.findall(r'#include "(.+)"', text) for name, text in headers.items()}
    order = list(TopologicalSorter(includes).static_order())
    ffi = FFI()
    ffi.cdef("".join(re.sub(r"(?m)^#.*$", "", headers[name]) for name in order))
    ffi.set_source(
        "toolchain.native._core",
        "".join(f'#include "{name}"\n' for name in order),
        sources=[str(path) for directory in COMPONENTS for path in sorted(directory.glob("*.c"))],
        depends=[str(path) for path in Path("firmware/components").rglob("*.h")],
        include_dirs=sorted({str(path.parent) for path in paths}),
        extra_compile_args=["-O3"],
        define_macros=[("CT_HOT", WIDEST_VECTORS)] if CAN_CHOOSE_AT_RUN_TIME else [],
    )
    return ffi


class BuildWithBundle(build_py):
    def run(self) -> None:
        super().run()
        if not self.editable_mode:
            bundle = Path(self.build_lib, "toolchain", "bundled")
            shutil.rmtree(bundle, ignore_errors=True)  # an earlier build's sources would be compiled too
            for directory in ("firmware", "models"):
                shutil.copytree(directory, bundle / directory, ignore=shutil.ignore_patterns("report.html"))


if __name__ == "__main__":  # cffi runs this file again, to find core_library
    setup(cffi_modules=["setup.py:core_library"], cmdclass={"build_py": BuildWithBundle})
