"""Times whole commands on the host, each in a new process on one core. Requires Linux."""

import os
import re
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from toolchain.audio.discovery import list_audio_files
from toolchain.audio.reader import AudioReader
from toolchain.benchmarks.cycles import BenchmarkMetric
from toolchain.errors import ToolchainError

_BIRD_SAMPLE_RATE, _WHALE_SAMPLE_RATE = 16000, 250
_SMALL_FILE_S = 8.64  # 10,000 in a day
_MAX_LOOP_SAMPLES = 2**24
# The child reports its own peak memory, because ru_maxrss of a child includes its parent's.
_LAUNCHER = """
import atexit, runpy, sys
atexit.register(lambda: print(open("/proc/self/status").read(), file=sys.stderr))
runpy.run_module(sys.argv.pop(1), run_name="__main__")
"""


@dataclass(frozen=True)
class ResourceUsage:
    seconds: float  # user and system time, which excludes other processes
    megabytes: float


def measure_module(module: str, *arguments: object) -> ResourceUsage:
    """Run `python -m module` on one core, and return its usage. Raises `ToolchainError` if it fails."""
    core = {min(os.sched_getaffinity(0))}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    result = subprocess.run(
        [sys.executable, "-c", _LAUNCHER, module, *map(str, arguments)],
        capture_output=True,
        text=True,
        check=False,
        preexec_fn=lambda: os.sched_setaffinity(0, core),
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if result.returncode:
        raise ToolchainError(f"{module} failed:\n{result.stderr.partition('Name:')[0]}")
    [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", result.stderr)
    return ResourceUsage(
        after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, int(kilobytes) * 1024 / 1e6
    )


def _load_audio_loop(directory: Path | None, sample_rate: int) -> np.ndarray:
    """Return the int16 audio that is repeated to fill each file: from `directory`, or else noise."""
    if directory is None:
        return np.random.default_rng(0).normal(0, 500, _MAX_LOOP_SAMPLES).astype(np.int16)
    paths, chunks = list_audio_files(directory), []
    for index in np.random.default_rng(0).permutation(len(paths)):
        chunks.append(AudioReader(sample_rate=sample_rate).read_samples(paths[index]))
        if sum(map(len, chunks)) > _MAX_LOOP_SAMPLES:
            break
    return np.concatenate(chunks)


def _write_recordings(paths: Sequence[Path], loop: np.ndarray, sample_rate: int, seconds: float) -> None:
    offset = 0
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        with soundfile.SoundFile(path, "w", sample_rate, 1) as file:
            while (remaining_count := round(seconds * sample_rate) - file.frames) > 0:
                file.write(chunk := loop[offset : offset + remaining_count])
                offset = (offset + len(chunk)) % len(loop)


def _measure_detect(model: str, audio: Path, directory: Path) -> ResourceUsage:
    return measure_module(
        "toolchain", "detect", model, audio, "--out", directory / "events.csv", "--replace", "--jobs", 1
    )


def measure_bird_throughput(hours: float, recordings: Path | None) -> Iterator[BenchmarkMetric]:
    """Yield CPU seconds and peak memory of `yellowhammer` on `hours` of audio, against the librosa baseline."""
    loop = _load_audio_loop(recordings, _BIRD_SAMPLE_RATE)
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        clip_path, long_path = directory / "clip.wav", directory / "long.wav"
        _write_recordings([clip_path], loop, _BIRD_SAMPLE_RATE, 2)
        yield BenchmarkMetric("--help", measure_module("toolchain", "--help").seconds, 0.3)
        yield BenchmarkMetric(
            "detect yellowhammer, one clip", _measure_detect("yellowhammer", clip_path, directory).seconds, 1
        )

        _write_recordings([long_path], loop, _BIRD_SAMPLE_RATE, 3600 * hours)
        measure_module(
            "toolchain.benchmarks.librosa_baseline", "yellowhammer", clip_path, directory / "peer.csv"
        )  # librosa compiles on first use
        baseline = measure_module(
            "toolchain.benchmarks.librosa_baseline", "yellowhammer", long_path, directory / "peer.csv"
        )
        usage = _measure_detect("yellowhammer", long_path, directory)
        yield BenchmarkMetric(
            f"the same, {hours:g} h", usage.seconds, baseline.seconds / 2, baseline.seconds, "librosa and LiteRT"
        )
        yield BenchmarkMetric("its peak memory, MB", usage.megabytes, None, baseline.megabytes, "librosa and LiteRT")

        long_path.unlink()
        file_count = max(1, round(3600 * hours / _SMALL_FILE_S))
        _write_recordings(
            [directory / "small" / f"{index}.wav" for index in range(file_count)],
            loop,
            _BIRD_SAMPLE_RATE,
            _SMALL_FILE_S,
        )
        small_files_usage = _measure_detect("yellowhammer", directory / "small", directory)
        yield BenchmarkMetric(
            f"the same, in {file_count:,} files", small_files_usage.seconds, None, usage.seconds, "one file"
        )


def measure_whale_throughput(hours: float, recordings: Path | None) -> Iterator[BenchmarkMetric]:
    """Yield CPU seconds and peak memory of `whales` on `hours` of audio and ten times that, against the paper's."""
    loop = _load_audio_loop(recordings, _WHALE_SAMPLE_RATE)
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        long_path = directory / "long.wav"
        _write_recordings([long_path], loop, _WHALE_SAMPLE_RATE, 3600 * hours)
        usage, paper_usage = (
            _measure_detect("whales", long_path, directory),
            _measure_detect("whales-paper", long_path, directory),
        )
        yield BenchmarkMetric(
            f"detect whales, {hours:g} h", usage.seconds, paper_usage.seconds / 15, paper_usage.seconds, "whales-paper"
        )
        yield BenchmarkMetric("its peak memory, MB", usage.megabytes, 100, paper_usage.megabytes, "whales-paper")
        _write_recordings([long_path], loop, _WHALE_SAMPLE_RATE, 36000 * hours)
        longer_usage = _measure_detect("whales", long_path, directory)
        yield BenchmarkMetric(f"the same, {10 * hours:g} h", longer_usage.seconds)
        yield BenchmarkMetric("its peak memory, MB", longer_usage.megabytes, 100)
