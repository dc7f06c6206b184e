"""A generated data set in the layout of BioDCASE Task 2: `python -m tests.support.task2 DIRECTORY` writes a large one.

The calls are sweeps at the frequencies and lengths of Antarctic blue and fin whales' calls, in colored noise.
"""

import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import soundfile

SAMPLE_RATE = 250
HEADER = "dataset,filename,annotation,annotator,low_frequency,high_frequency,start_datetime,end_datetime"
SITES = {
    "train": ["ballenyislands2015", "casey2014", "elephantisland2013", "kerguelen2005", "maudrise2014"],
    "validation": ["casey2017", "kerguelen2014"],
}
# Each part of a call is its (seconds, Hz) corners.
CALLS = {
    "bma": [[(0, 26.5), (9, 26)]],
    "bmb": [[(0, 26.5), (9, 26), (11, 19.5)]],
    "bmz": [[(0, 26.5), (9, 26), (11, 19), (18, 18)]],
    "bmd": [[(0, 75), (3, 42)]],
    "bpd": [[(0, 62), (1.6, 35)]],
    "bp20": [[(0, 28), (1.4, 16)]],
    "bp20plus": [[(0, 28), (1.4, 16)], [(0, 90), (0.8, 88)]],
}


def _synthesize_call(kind, rng):
    stretch, pitch = rng.uniform(0.85, 1.2), rng.uniform(0.96, 1.04)
    parts = [np.array(part) * (stretch, pitch) for part in CALLS[kind]]
    audio = np.zeros(round(parts[0][-1, 0] * SAMPLE_RATE))
    for part in parts:
        times = np.arange(round(part[-1, 0] * SAMPLE_RATE)) / SAMPLE_RATE
        phase = 2 * np.pi * np.cumsum(np.interp(times, *part.T)) / SAMPLE_RATE
        audio[: len(times)] += np.sin(phase) * np.hanning(len(times)) ** 0.4
    hz = np.concatenate(parts)[:, 1]
    return audio * 10 ** rng.uniform(-0.1, 0.7), hz.min() - 1.5, hz.max() + 1.5


def _generate_recording(duration_s, rng):
    """int16 samples, and (kind, start_s, end_s, low_hz, high_hz) for each call."""
    spectrum = np.fft.rfft(rng.standard_normal(duration_s * SAMPLE_RATE))
    tilt = (1 + np.fft.rfftfreq(duration_s * SAMPLE_RATE, 1 / SAMPLE_RATE) / 30) ** -rng.uniform(0, 1)
    audio, calls, start = np.fft.irfft(spectrum * tilt), [], rng.uniform(0, 10)
    while start < duration_s - 25:
        kind = rng.choice(list(CALLS))
        call, low, high = _synthesize_call(kind, rng)
        audio[round(start * SAMPLE_RATE) :][: len(call)] += call
        calls.append((kind, start, start + len(call) / SAMPLE_RATE, low, high))
        start += len(call) / SAMPLE_RATE + rng.uniform(6, 25)
    return np.rint(audio * 10 ** rng.uniform(2, 3.3)).astype(np.int16), calls


def write_task2_dataset(directory, *, file_count=1, duration_s=600):
    """Every site has the same file names, as some of the task's have."""
    rng = np.random.default_rng(0)
    for split, sites in SITES.items():
        (directory / split / "annotations").mkdir(parents=True)
        for site in sites:
            (directory / split / "audio" / site).mkdir(parents=True)
            lines = [HEADER]
            for day in range(file_count):
                start_time = datetime(2014, 2, 18, 23, 58, tzinfo=UTC) + timedelta(days=day)
                name, (samples, calls) = f"{start_time:%Y-%m-%dT%H-%M-%S}_000.wav", _generate_recording(duration_s, rng)
                soundfile.write(directory / split / "audio" / site / name, samples, SAMPLE_RATE)
                for kind, start, end, low, high in calls:
                    times = [(start_time + timedelta(seconds=time)).isoformat() for time in (start, end)]
                    lines.append(",".join([site, name, kind, "generator", f"{low:.1f}", f"{high:.1f}", *times]))
            (directory / split / "annotations" / f"{site}.csv").write_text("\n".join(lines) + "\n")
    return directory


if __name__ == "__main__":
    write_task2_dataset(Path(sys.argv[1]), file_count=2, duration_s=3600)
