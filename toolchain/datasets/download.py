"""Downloads a public data set from Zenodo. An interrupted download resumes, and its checksum is verified."""

import hashlib
import shutil
import zipfile
from dataclasses import dataclass
from http import HTTPStatus
from importlib.metadata import version
from pathlib import Path

import msgspec
import requests

from toolchain.atomic_write import create_directory, lock_output
from toolchain.errors import ToolchainError
from toolchain.progress import ProgressStage, track_progress

_TIMEOUT_S = 60
_CHUNK_BYTES = 2**16
_HEADERS = {"User-Agent": f"calltrap/{version('calltrap')}"}  # Zenodo has refused the default of requests


@dataclass(frozen=True)
class PublicDataset:
    record: int
    archive: str
    credit: str

    @property
    def doi(self) -> str:
        return f"10.5281/zenodo.{self.record}"


PUBLIC_DATASETS = {
    "task2": PublicDataset(
        15092732,
        "biodcase_development_set.zip",
        "BioDCASE 2025 Task 2, from the IWC-SORP library of Antarctic blue and fin whale calls (Miller et al.)",
    ),
    "task3": PublicDataset(
        15228365, "Development_Set.zip", "BioDCASE 2025 Task 3, Yellowhammer (Morandi, Linhart, Kwak and Petrusková)"
    ),
}


class _FileMetadata(msgspec.Struct):
    key: str
    size: int
    checksum: str  # md5:<hex digits>


class _Record(msgspec.Struct):
    files: list[_FileMetadata]


def download_dataset(dataset: PublicDataset, directory: Path, *, server: str) -> None:
    """Download and extract `dataset` as `directory`, atomically. The partial archive is stored beside it."""
    with lock_output(directory):
        _download_and_extract(dataset, directory, server)


def _download_and_extract(dataset: PublicDataset, directory: Path, server: str) -> None:
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise ToolchainError(f"{directory} already exists. Remove it, or choose another --out.")
    server, directory = server.rstrip("/"), directory.resolve()
    partial_path = directory.with_name(f"{directory.name}.{dataset.record}.zip.part")
    try:
        file = _fetch_file_metadata(dataset, server)
        _download_file(f"{server}/records/{dataset.record}/files/{dataset.archive}?download=1", partial_path, file.size)
    except requests.RequestException as error:
        raise ToolchainError(f"The download stopped: {error}\nRun the same command again to resume it.") from error
    with partial_path.open("rb") as content:
        checksum = f"md5:{hashlib.file_digest(content, 'md5').hexdigest()}"
    if checksum != file.checksum:
        partial_path.unlink()
        raise ToolchainError(
            f"{dataset.archive} has checksum {checksum}, but the record lists {file.checksum}. "
            "It was removed; run the same command again."
        )
    _extract_archive(partial_path, directory)
    partial_path.unlink()


def _fetch_file_metadata(dataset: PublicDataset, server: str) -> _FileMetadata:
    response = requests.get(f"{server}/api/records/{dataset.record}", headers=_HEADERS, timeout=_TIMEOUT_S)
    response.raise_for_status()
    try:
        files = {file.key: file for file in msgspec.json.decode(response.content, type=_Record).files}
    except msgspec.DecodeError as error:
        raise ToolchainError(f"{response.url} is not a Zenodo record: {error}") from error
    if dataset.archive not in files:
        raise ToolchainError(f"The record no longer lists {dataset.archive}. See https://doi.org/{dataset.doi}")
    return files[dataset.archive]


def _download_file(url: str, partial_path: Path, size_bytes: int) -> None:
    with partial_path.open("ab") as file:
        if (downloaded := file.tell()) >= size_bytes:
            return
        _check_free_space(partial_path.parent, size_bytes - downloaded)
        with requests.get(
            url, headers=_HEADERS | {"Range": f"bytes={downloaded}-"}, stream=True, timeout=_TIMEOUT_S
        ) as response:
            response.raise_for_status()
            if response.status_code != HTTPStatus.PARTIAL_CONTENT:  # the server ignored the Range header
                downloaded = file.truncate(0)
            with ProgressStage("Downloading", unit="bytes", total=size_bytes) as stage:
                stage.add_completed(downloaded)
                for chunk in response.iter_content(_CHUNK_BYTES):
                    stage.add_completed(file.write(chunk))
    if (downloaded := partial_path.stat().st_size) < size_bytes:
        raise requests.ConnectionError(f"received only {downloaded:,} of {size_bytes:,} bytes")


def _extract_archive(archive: Path, directory: Path) -> None:
    """Extract `archive` without its single root directory, if it has one, and without macOS resource forks."""
    try:
        with zipfile.ZipFile(archive) as content, create_directory(directory) as temporary_path:
            members = [m for m in content.infolist() if not m.is_dir() and not m.filename.startswith("__MACOSX/")]
            _check_free_space(directory.parent, sum(member.file_size for member in members))
            has_root_directory = len({member.filename.partition("/")[0] for member in members}) == 1
            for member in track_progress(members, "Extracting", unit="files"):
                if has_root_directory:
                    member.filename = member.filename.split("/", 1)[-1]
                content.extract(member, temporary_path)
    except zipfile.BadZipFile as error:
        raise ToolchainError(f"{archive} matches its checksum, but cannot be extracted: {error}") from error


def _check_free_space(directory: Path, size_bytes: int) -> None:
    if size_bytes > (free := shutil.disk_usage(directory).free):
        raise ToolchainError(
            f"The data set needs {size_bytes / 1e6:,.0f} MB more, but {directory} has {free / 1e6:,.0f} MB free."
        )
