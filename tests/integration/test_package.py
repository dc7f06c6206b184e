"""The wheel, built from the source archive and run away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import soundfile

from tests.support.models import SAMPLE_RATE, generate_tone

TOP_LEVEL = ["toolchain", "firmware", "models", "pyproject.toml", "setup.py", "MANIFEST.in", "README.md", "LICENSE"]


def test_wheel_contains_every_file_and_runs_detect(tmp_path, pytestconfig):
    source, site = tmp_path / "source", tmp_path / "site"
    source.mkdir()
    for name in TOP_LEVEL:
        path = pytestconfig.rootpath / name
        if path.is_dir():
            shutil.copytree(path, source / name, ignore=shutil.ignore_patterns("__pycache__", "*.so"))
        else:
            shutil.copy(path, source)
    (source / "models/yellowhammer/report.html").write_text("holds audio that is not ours to distribute")
    files = {path.relative_to(source) for path in source.glob("*/**/*") if path.is_file()}
    subprocess.run([sys.executable, "-m", "build", "--no-isolation"], cwd=source, check=True, capture_output=True)
    shutil.unpack_archive(next(source.glob("dist/*.whl")), site, "zip")

    missing = {
        file for file in files if not (site / file).exists() and not (site / "toolchain/bundled" / file).exists()
    }
    assert {file for file in missing if file.name != ".gitignore"} == {Path("models/yellowhammer/report.html")}
    soundfile.write(tmp_path / "a.wav", generate_tone(2), SAMPLE_RATE)
    for line in ("detect yellowhammer a.wav --out events.csv", "generate whales --out project"):
        command = [sys.executable, "-m", "toolchain", *line.split()]
        subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}, check=True)
    assert (tmp_path / "project/components/model/model.c").is_file()
