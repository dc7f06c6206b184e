"""Builds freestanding C and assembly into a program for the ESP32-S3, with Debian's tools or with ESP-IDF's."""

import contextlib
import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

from toolchain.errors import ToolchainError
from toolchain.resources import FIRMWARE_DIRECTORY, get_cache_directory
from toolchain.simulator.isa import encoder

LINKER_SCRIPT = FIRMWARE_DIRECTORY / "boards" / "sim" / "memory.ld"
_RUNTIME = LINKER_SCRIPT.with_name("runtime")
# ESP-IDF also builds without jump tables, and calls memcpy and memset even for a few bytes.
_C_FLAGS = ("-std=gnu11", "-O2", "-ffreestanding", "-fno-jump-tables", "-Wall", "-Wextra", "-Werror")
_MAX_CACHED_OBJECTS = 2000

Command = Sequence[str | Path]

_preprocessed_sources: dict[Command, tuple[str, dict[Path, bytes]]] = {}


def _run_tool(command: Command, subject: Path, stdin_text: str | None = None) -> str:
    result = subprocess.run(
        command, input=stdin_text, capture_output=True, encoding="utf-8", errors="replace", check=False
    )
    if result.returncode:
        raise ToolchainError(f"{command[0]} failed on {subject}:\n{result.stderr.strip()}")
    return result.stdout


def _preprocess_source(command: Command, source: Path) -> str:
    """Return the preprocessed text, reusing this process's last result if no file that it read has changed."""
    key = (*command, source)
    if cached := _preprocessed_sources.get(key):
        text, contents = cached
        if all(path.is_file() and path.read_bytes() == content for path, content in contents.items()):
            return text
    text = _run_tool([*command, "-E", source], source)
    paths = {Path(name) for name in re.findall(r'(?m)^# \d+ "([^<].*?)"', text)}
    if all(map(Path.is_file, paths)):  # a line marker escapes unusual characters
        _preprocessed_sources[key] = text, {path: path.read_bytes() for path in {source, *paths}}
    return text


class Compiler(ABC):
    """A cross toolchain for the ESP32-S3."""

    name: str
    tools: tuple[str, ...]  # the first is the C compiler
    install_hint: str
    _flags: tuple[str, ...]

    @cached_property
    def description(self) -> str:
        """Name and version, to print beside a cycle count."""
        return _run_tool([self.tools[0], "--version"], Path(self.tools[0])).splitlines()[0]

    def link(
        self,
        sources: Sequence[Path],
        include_dirs: Sequence[Path],
        output: Path,
        defines: Mapping[str, object] | None = None,
    ) -> None:
        """Compile .c and .S `sources` and link them into the ELF file `output`, at the S3's addresses.

        Programs get <string.h> and 64-bit division. Raises `ToolchainError` on any error or warning.
        """
        options = [f"-D{name}={value}" for name, value in {"CT_VECTOR": 1, **(defines or {})}.items()]
        options += [f"-I{directory}" for directory in (*include_dirs, _RUNTIME)]
        cache = get_cache_directory() / "objects"
        cache.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor(os.process_cpu_count()) as pool:
            all_sources = [*sources, *sorted(_RUNTIME.glob("*.c"))]
            objects = list(
                pool.map(lambda source: self._get_or_compile_object(source.absolute(), options, cache), all_sources)
            )
        output.parent.mkdir(parents=True, exist_ok=True)
        try:
            _run_tool(self._build_link_command([*objects, "-T", LINKER_SCRIPT, "-o", output]), output)
        finally:
            _prune_cache(cache)

    def _get_or_compile_object(self, source: Path, options: list[str], cache: Path) -> Path:
        command = [self.tools[0], *self._flags, *_C_FLAGS, *options]
        preprocessed = _preprocess_source(command, source)
        content = re.sub(r"(?m)^# \d+ .*\n", "", preprocessed)  # line markers would make the key depend on paths
        cache_key = (self.description, self._flags, _C_FLAGS, encoder.generate_macros(), source.suffix, content)
        object_path = cache / f"{source.stem}-{hashlib.sha256(repr(cache_key).encode()).hexdigest()[:24]}.o"
        if object_path.exists():
            object_path.touch()
        else:
            with tempfile.TemporaryDirectory(dir=cache) as directory:  # another process may be building it too
                temporary_path = Path(directory, object_path.name)
                self._compile_source(command, source, preprocessed, temporary_path)
                temporary_path.replace(object_path)
        return object_path

    @abstractmethod
    def _compile_source(self, command: Command, source: Path, preprocessed: str, output: Path) -> None: ...

    @abstractmethod
    def _build_link_command(self, arguments: Command) -> Command: ...


class _DebianCompiler(Compiler):
    """Upstream LLVM generates the S3's base instructions, and the ESP8266's linker relocates them."""

    name = "debian"
    tools = ("clang-22", "llvm-mc-22", "xtensa-lx106-elf-ld")
    install_hint = "Install it with: sudo apt-get install clang-22 llvm-22 binutils-xtensa-lx106"
    _FEATURES = "windowed exception density loop sext nsa mul16 mul32 mul32high div32 minmax clamps mac16 timers3"
    _flags = (
        "--target=xtensa",
        "-nostdlibinc",
        *(part for feature in _FEATURES.split() for part in ("-Xclang", "-target-feature", "-Xclang", f"+{feature}")),
    )

    def _compile_source(self, command: Command, source: Path, preprocessed: str, output: Path) -> None:
        if source.suffix == ".c":
            assembly = _run_tool([*command, "-S", source, "-o", "-"], source)
        else:  # llvm-mc takes `.align` as a power of two, and GNU as takes it as bytes
            assembly = encoder.generate_macros() + re.sub(r"\.align\b", ".balign", preprocessed)
        assembler = ["llvm-mc-22", "-triple=xtensa", "-mcpu=esp32", "-filetype=obj", "--fatal-warnings"]
        _run_tool([*assembler, "-o", output], source, assembly)

    def _build_link_command(self, arguments: Command) -> Command:
        return ["xtensa-lx106-elf-ld", "--no-relax", "-z", "noexecstack", *arguments]


class _EspIdfCompiler(Compiler):
    name = "esp-idf"
    tools = ("xtensa-esp32s3-elf-gcc",)
    install_hint = "Install ESP-IDF 5.5 with `./install.sh esp32s3`, then put it on PATH with: . $IDF_PATH/export.sh"
    _flags = ("-mlongcalls", "-Wa,--fatal-warnings")

    def _compile_source(self, command: Command, source: Path, preprocessed: str, output: Path) -> None:
        _run_tool([*command, "-c", source, "-o", output], source)

    def _build_link_command(self, arguments: Command) -> Command:
        return [self.tools[0], "-nostdlib", *arguments, "-lgcc"]


def _prune_cache(cache: Path) -> None:
    """Delete the least recently used objects once there are more than `_MAX_CACHED_OBJECTS`."""
    objects = list(cache.glob("*.o"))
    if len(objects) > _MAX_CACHED_OBJECTS:
        with contextlib.suppress(FileNotFoundError):  # another process is pruning too
            for path in sorted(objects, key=lambda path: path.stat().st_mtime)[: _MAX_CACHED_OBJECTS // 2]:
                path.unlink()


COMPILERS = {compiler_class.name: compiler_class for compiler_class in (_EspIdfCompiler, _DebianCompiler)}


def find_compiler(name: str | None = None) -> Compiler:
    """Return compiler `name`; by default ESP-IDF's if it is on PATH, else Debian's.

    Raises `ToolchainError`, with installation instructions, if its tools are missing.
    """
    if name is not None and name not in COMPILERS:
        raise ToolchainError(f"Unknown compiler {name!r}. Choose {' or '.join(COMPILERS)}.")
    for compiler_class in [COMPILERS[name]] if name else COMPILERS.values():
        missing_tools = [tool for tool in compiler_class.tools if not shutil.which(tool)]
        if not missing_tools:
            return compiler_class()
    raise ToolchainError(
        f"The {compiler_class.name} compiler for the ESP32-S3 lacks {', '.join(missing_tools)}. "
        f"{compiler_class.install_hint}"
    )
