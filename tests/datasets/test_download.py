"""`data fetch`, against a mock Zenodo server on the loopback interface."""

import hashlib
import io
import json
import random
import shutil
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from toolchain.cli import main
from toolchain.cli.data import fetch_dataset
from toolchain.datasets.download import PUBLIC_DATASETS

FILES = {"Training_Set/Yellowhammer/a.wav": random.Random(0).randbytes(400_000), "Validation_Set/Negatives/b.wav": b"b"}


def create_zip(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


class ZenodoHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        state = self.server.state
        if not self.headers["User-Agent"].startswith("calltrap/"):
            self.send_error(403)
        elif self.path == f"/api/records/{state.dataset.record}":
            checksum = f"md5:{hashlib.md5(state.archive).hexdigest()}"
            files = [{"key": state.listed_name, "size": len(state.archive), "checksum": checksum}]
            self.send_body(200, state.page or json.dumps({"id": state.dataset.record, "files": files}).encode())
        elif self.path == f"/records/{state.dataset.record}/files/{state.dataset.archive}?download=1":
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-")) if state.supports_ranges else 0
            state.range_starts.append(start)
            self.send_body(
                206 if state.supports_ranges else 200,
                (state.corrupt_archive or state.archive)[start:],
                state.truncate_at,
            )
        else:
            self.send_error(404)

    def send_body(self, status, body, truncate_at=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:truncate_at])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def zenodo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    archive = create_zip({f"Development_Set/{name}": data for name, data in FILES.items()} | {"__MACOSX/._a": b""})
    dataset = PUBLIC_DATASETS["task3"]
    with HTTPServer(("127.0.0.1", 0), ZenodoHandler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        server.state = SimpleNamespace(
            fetch=lambda *arguments: CliRunner().invoke(main, ["data", "fetch", *arguments, "--server", address]),
            dataset=dataset,
            listed_name=dataset.archive,
            archive=archive,
            range_starts=[],
            supports_ranges=True,
            **dict.fromkeys(["truncate_at", "corrupt_archive", "page"]),
        )
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server.state
        server.shutdown()


def read_files(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }


@pytest.mark.parametrize("name", fetch_dataset.params[0].type.choices)
def test_dataset_is_extracted_under_data_without_temporary_files(zenodo, tmp_path, name):
    zenodo.dataset, zenodo.listed_name = PUBLIC_DATASETS[name], PUBLIC_DATASETS[name].archive
    result = zenodo.fetch(name, "--json")
    assert json.loads(result.stdout)["doi"] == f"10.5281/zenodo.{zenodo.dataset.record}"
    assert read_files(tmp_path) == {f"data/{name}/{path}": data for path, data in FILES.items()}


def test_archive_without_root_directory_keeps_its_directories(zenodo, tmp_path):
    zenodo.archive = create_zip(FILES)
    assert zenodo.fetch("task3", "--out", "birds").exit_code == 0
    assert read_files(tmp_path / "birds") == FILES


@pytest.mark.parametrize("supports_ranges", [True, False])
def test_interrupted_download_resumes_or_restarts_without_range_support(zenodo, tmp_path, supports_ranges):
    zenodo.truncate_at, zenodo.supports_ranges = 300_000, supports_ranges
    interrupted = zenodo.fetch("task3")
    assert interrupted.exit_code == 2
    assert "again to resume" in interrupted.stderr
    assert not (tmp_path / "data/task3").exists()

    zenodo.truncate_at = None
    assert zenodo.fetch("task3").exit_code == 0
    assert (zenodo.range_starts[1] > 200_000) == supports_ranges
    assert read_files(tmp_path / "data/task3") == FILES


def test_checksum_mismatch_deletes_the_download(zenodo, tmp_path):
    zenodo.corrupt_archive = zenodo.archive[:1000] + b"x" * 10 + zenodo.archive[1010:]
    result = zenodo.fetch("task3")
    assert result.exit_code == 2
    assert "but the record lists md5:" in result.stderr
    assert read_files(tmp_path) == {}


def test_non_empty_output_directory_is_unchanged(zenodo, tmp_path):
    (tmp_path / "mine.wav").write_bytes(b"mine")
    result = zenodo.fetch("task3", "--out", ".")
    assert "already exists" in result.stderr
    assert read_files(tmp_path) == {"mine.wav": b"mine"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"listed_name": "other.zip"}, "no longer lists Development_Set.zip"),
        ({"page": b"<html>Sign in</html>"}, "is not a Zenodo record"),
        ({"dataset": PUBLIC_DATASETS["task2"]}, "404"),
        ({"archive": b"not a zip"}, "cannot be extracted"),
    ],
)
def test_invalid_record_exits_2_with_its_cause(zenodo, tmp_path, change, message):
    vars(zenodo).update(change)
    result = zenodo.fetch("task3")
    assert result.exit_code == 2
    assert message in result.stderr
    assert not (tmp_path / "data/task3").exists()


def test_insufficient_disk_space_fails_before_the_download(zenodo, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda directory: SimpleNamespace(free=1000))
    assert "MB free" in zenodo.fetch("task3").stderr
    assert zenodo.range_starts == []
