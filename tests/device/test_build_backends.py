"""Each route, against a stand-in for its program. No real ESP-IDF, Docker or PlatformIO can be found from here."""

import json
import os
import shutil
import sys
from unittest.mock import Mock

import pytest
from click.testing import CliRunner

from toolchain.cli import main
from toolchain.device.build.backends import DOCKER_IMAGE, select_backend
from toolchain.device.build.firmware import build_firmware
from toolchain.device.build.idf import Firmware, RamOverflowError, build_project
from toolchain.device.target import Target
from toolchain.errors import ToolchainError
from toolchain.model.storage import load_model
from toolchain.resources import FIRMWARE_DIRECTORY

# Leaves what the real program's documentation and build scripts say that it leaves.
STAND_IN = """#!{python}
import json, pathlib, sys
arguments = sys.argv[1:]
if arguments == ["info"]:
    sys.exit({daemon_status})
pathlib.Path("call.json").write_text(json.dumps([pathlib.Path(sys.argv[0]).name, *arguments]))
print({output!r})
if {status}:
    sys.exit({status})
images = ["bootloader/bootloader.bin", "partition_table/partition-table.bin", "calltrap.bin"]
entries = zip(["bootloader", "partition-table", "app"], ["0x0", "0x8000", "0x10000"], images)
files = {{
    "flasher_args.json": json.dumps({{key: dict(offset=offset, file=file) for key, offset, file in entries}}),
    "CMakeFiles/3.30.2/CMakeCCompiler.cmake": 'set(CMAKE_C_COMPILER_VERSION "14.2.0")',
}}
if "-B" in arguments:
    directory, products = arguments[arguments.index("-B") + 1], [*images, "calltrap.elf"]
else:
    directory, products = ".pio/build/korvo2", ["bootloader.bin", "partitions.bin", "firmware.bin", "firmware.elf"]
for name, text in (files | dict(zip(products, ["boot", "table", "application", "elf"]))).items():
    pathlib.Path(directory, name).parent.mkdir(parents=True, exist_ok=True)
    pathlib.Path(directory, name).write_text(text)
"""
PROGRAMS = {"idf": "python", "docker": "docker", "platformio": "pio"}


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(FIRMWARE_DIRECTORY, tmp_path / "project")


@pytest.fixture(autouse=True)
def install_backend(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.delenv("IDF_PATH", raising=False)

    def install_backend(route, *, output="", status=0, daemon_status=0):
        program = tmp_path / "bin" / PROGRAMS[route]
        program.write_text(
            STAND_IN.format(python=sys.executable, output=output, status=status, daemon_status=daemon_status)
        )
        program.chmod(0o755)
        if route == "idf":
            monkeypatch.setenv("IDF_PATH", "/esp-idf")
            monkeypatch.setenv("IDF_PYTHON_ENV_PATH", str(tmp_path))

    return install_backend


def read_call(project):
    return json.loads((project / "call.json").read_text())


@pytest.mark.parametrize("route", PROGRAMS)
def test_selected_backend_builds_firmware(route, project, install_backend, capfd):
    for each in PROGRAMS:
        install_backend(each, output="[1/1] Linking")
    firmware = build_project(project, route)
    assert read_call(project)[0] == PROGRAMS[route]
    images = {offset: path.read_text() for offset, path in firmware.images.items()}
    assert images == {0: "boot", 0x8000: "table", 0x10000: "application"}
    assert (firmware.elf.read_text(), firmware.compiler, firmware.flash_bytes) == ("elf", "GCC 14.2.0", 11)
    assert capfd.readouterr().out == ""


def test_local_idf_is_preferred_and_uses_its_own_python(project, install_backend):
    for each in PROGRAMS:
        install_backend(each)
    build_project(project)
    assert read_call(project) == ["python", "/esp-idf/tools/idf.py", "-B", "build", "build"]


def test_docker_is_called_as_espressif_documents(project, install_backend, monkeypatch):
    install_backend("docker")
    project = project.rename(project.with_name("my project; $x"))
    monkeypatch.chdir(project.parent)
    build_project(project.relative_to(project.parent))
    assert read_call(project)[:13] == [
        *["docker", "run", "--rm", "-v", f"{project}:/project", "-w", "/project"],
        *["-u", str(os.getuid()), "-e", "HOME=/tmp", DOCKER_IMAGE, "idf.py"],
    ]


def test_stopped_docker_is_skipped(project, install_backend):
    install_backend("docker", daemon_status=1)
    install_backend("platformio")
    build_project(project)
    assert read_call(project) == ["pio", "run", "-e", "korvo2"]


def test_explicit_backend_has_no_fallback(project, install_backend):
    install_backend("docker", daemon_status=1)
    install_backend("idf")
    with pytest.raises(ToolchainError, match="start Docker"):
        build_project(project, "docker")


def test_missing_backends_list_install_hints(project):
    with pytest.raises(ToolchainError, match=r"(?s)--board sim.*export\.sh.*install Docker.*install PlatformIO"):
        build_project(project)


def test_platformio_reconfigures_on_build_only(project, install_backend):
    install_backend("platformio")
    os.utime(project / "CMakeLists.txt", (0, 0))
    select_backend(project, None)
    assert (project / "CMakeLists.txt").stat().st_mtime == 0
    build_project(project)
    assert (project / "CMakeLists.txt").stat().st_mtime > 0


def test_platformio_needs_a_path_without_spaces(project, install_backend):
    install_backend("platformio")
    with pytest.raises(ToolchainError, match="paths with spaces"):
        build_project(project.rename(project.with_name("my project")), "platformio")


@pytest.mark.parametrize(("route", "name"), [("idf", "sdkconfig"), ("platformio", "sdkconfig.korvo2")])
def test_sdkconfig_is_kept_until_defaults_change(route, name, project, install_backend):
    install_backend(route)
    (project / name).write_text("edited")
    build_project(project, route)
    assert (project / name).read_text() == "edited"
    os.utime(project / name, (0, 0))
    build_project(project, route)
    assert not (project / name).exists()
    assert (project / f"{name}.old").read_text() == "edited"


def test_build_failure_shows_first_error_and_keeps_log(project, install_backend):
    install_backend(
        "idf", output="\n".join(["board.c:3:1: error: no such pin", *["Building C object"] * 100]), status=2
    )
    with pytest.raises(ToolchainError, match=r"(?s)did not build:\nboard\.c:3:1: error: no such pin.*build\.log"):
        build_project(project)
    assert (project / "build.log").read_text().count("Building C object") == 100


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("ld: region `dram0_0_seg' overflowed by 12345 bytes", "12,345 bytes more internal RAM"),
        ("  - Part 'factory' 0/0 @ 0x10000 size 0x2f0000 (overflow 0x1000)", "4,096 bytes larger than its partition"),
    ],
)
def test_memory_overflow_reports_model_too_large(output, message, project, install_backend):
    install_backend("idf", output=output, status=2)
    with pytest.raises(ToolchainError, match=f"does not fit.*{message}"):
        build_project(project)


def test_ram_overflow_spills_weights_then_arena(tmp_path, monkeypatch):
    placements = []

    def raise_overflow(project, _route):
        source = (project / "components/model/network.c").read_text()
        placements.append((" IN_FLASH = " in source, " IN_PSRAM;" in source))
        raise RamOverflowError("does not fit")

    monkeypatch.setattr("toolchain.device.build.idf.build_project", raise_overflow)
    with (
        pytest.raises(ToolchainError, match="does not fit"),
        build_firmware(load_model("yellowhammer"), Target(), tmp_path / "p"),
    ):
        pass
    assert placements == [(False, False), (True, False), (True, True)]


def test_build_warns_when_network_is_spilled(tmp_path, monkeypatch):
    firmware = Firmware(tmp_path / "calltrap.elf", {}, "GCC", 0)
    monkeypatch.setattr(
        "toolchain.device.build.idf.build_project", Mock(side_effect=[firmware, RamOverflowError(), firmware])
    )
    said = [CliRunner().invoke(main, ["build", "--out", str(tmp_path / "p")]).stderr for _ in range(2)]
    assert ["did not fit internal RAM" in text for text in said] == [False, True]


def test_build_rejects_directory_without_project(tmp_path):
    with pytest.raises(ToolchainError, match="not a firmware project"):
        build_project(tmp_path)
