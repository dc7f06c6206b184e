"""Synthetic inputs, and the command lines whose outputs `released/` records. Paths are relative."""

import gzip
import hashlib
import io
import json
import os
import shutil
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from unittest.mock import patch

import numpy as np
import soundfile

from tests.contract.interface import RELEASED_DIRECTORY

SAMPLE_RATE = 16000
RECORDING = "20260501_040000Z.wav"  # three tones, starting at 1.3, 4.3 and 7.3 s
SWEEP = "sweep.wav"
STORED_MODELS = {"tones": RECORDING, "peaks": SWEEP, "attention": SWEEP}  # each with the audio it is tested on

PROFILE_COMMAND = "profile {model} --board sim --compiler debian"
BENCHMARK_COMMAND = "benchmark --compiler debian"
HOST_BENCHMARK_COMMAND = "benchmark-host --hours 0.01"
PULL_COMMAND = "pull card --out events.csv --runs runs.csv --health health.csv --clips clips.csv"
PULL_TABLES = ["events.csv", "runs.csv", "health.csv", "clips.csv"]
JSON_COMMANDS = [
    f"detect tones {RECORDING} --out events.csv",
    f"detect tones {RECORDING} --out events.csv --presence",
    f"classify tones {RECORDING} --out scores.csv",
    "score truth.csv truth.csv",
    "evaluate tones clips --subset 2=near --by 2",
    "evaluate whales annotated",
    "import tones/model.tflite --out imported",
    "import tones/model.tflite --out imported --settings import.toml",
    "build tones --board host",
    "build-and-flash tones --board host",
    f"parity tones {RECORDING} --board host",
    "profile tones --board host",
    f"listen tones --board host --mic {RECORDING}",
    f"self-test tones --board host --mic {RECORDING} --card new-card",
    "settings tones --board host",
    "pull card --out events.csv",
    "doctor",
]
TABLE_COMMANDS = [
    f"detect tones {RECORDING} --out table.txt",
    f"detect tones {RECORDING} --out table.txt --presence",
    f"detect tones {RECORDING} --out table.txt --format raven",
    f"detect tones {RECORDING} --out table.txt --format biodcase",
    f"detect tones {RECORDING} --out table.txt --format audacity",
    f"classify tones {RECORDING} --out table.txt",
    "pull card --out table.txt --format raven",
]


def generate_tones(tone_count, *, seed=0):
    """Return 3 s of low-level noise per tone, with 0.2 s at 5 kHz starting at 1.3 s."""
    # Unlike NumPy's generators, SHAKE gives the same stream in every release.
    noise = np.frombuffer(hashlib.shake_128(bytes([seed])).digest(3 * SAMPLE_RATE), np.int8)
    samples = noise.astype(np.int16) // 4
    if tone_count:
        samples[20800:24000] = 8000 * np.sin(2 * np.pi * 5000 / SAMPLE_RATE * np.arange(3200))
    return np.tile(samples, max(tone_count, 1))


def generate_sweep():
    """Return 30 s at 250 Hz of a repeated upsweep in noise."""
    times = np.arange(7500) / 250 % 6
    return (4000 * np.sin(2 * np.pi * 4 * times**2)).astype(np.int16) + 8 * generate_tones(0)[:7500]


def write_audio(path, samples, sample_rate=SAMPLE_RATE):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, sample_rate)


def write_inputs():
    """Write the audio and tables that the command lines name into the working directory."""
    write_audio(RECORDING, generate_tones(3))
    write_audio(SWEEP, generate_sweep(), 250)
    for seed in range(8):
        distance = "near" if seed % 2 else "far"
        write_audio(f"clips/tone/bird{seed}_{distance}.wav", generate_tones(1, seed=seed)[16000:32000])
        write_audio(f"clips/background/site{seed}.wav", generate_tones(0, seed=seed)[:16000])
    write_audio("annotated/site/sea.wav", np.tile(generate_sweep(), 4), 250)
    Path("annotated/site/sea.txt").write_text("10\t25\tblue\n40\t41\tfin\n")
    Path("truth.csv").write_text(f"file,label,start_s,end_s\n{RECORDING},tone,1.3,1.5\n")


def copy_stored_data():
    """Restore the released models, import settings, flash image and SD card into the working directory."""
    shutil.copytree(RELEASED_DIRECTORY / "models", ".", dirs_exist_ok=True)
    shutil.copy(RELEASED_DIRECTORY / "import.toml", ".")
    Path("flash.bin").write_bytes(gzip.decompress((RELEASED_DIRECTORY / "flash.bin.gz").read_bytes()))
    shutil.unpack_archive(RELEASED_DIRECTORY / "card.zip", "card")
    for name in (RELEASED_DIRECTORY / "clip_paths.txt").read_text().split():
        write_audio(Path("card", name), generate_tones(1))


@contextmanager
def serve_dataset():
    """Yield the URL of a loopback server that imitates Zenodo's record of the task3 data set."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("Development_Set/Training_Set/notes.txt", "")
    content = buffer.getvalue()
    file = {"key": "Development_Set.zip", "size": len(content), "checksum": f"md5:{hashlib.md5(content).hexdigest()}"}

    class RequestHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(json.dumps({"files": [file]}).encode() if self.path.startswith("/api/") else content)

    with HTTPServer(("127.0.0.1", 0), RequestHandler) as server, patch.dict(os.environ, no_proxy="127.0.0.1"):
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
