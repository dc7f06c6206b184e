"""Atomic writes, output locks and the overwrite check."""

import errno
import glob
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TextIO

from toolchain.errors import ToolchainError
from toolchain.file_types import AUDIO_SUFFIXES


def check_replaceable(paths: Iterable[Path], *, replace: bool) -> None:
    """Raise ToolchainError if a path is a read-only file, or is any existing file and `replace` is false."""
    for path in filter(Path.is_file, paths):
        check_text_file_path(path)
        if not replace:
            raise ToolchainError(f"{path} already exists. Choose another output path, or pass --replace.")
        if not os.access(path, os.W_OK):
            raise ToolchainError(f"{path} is read-only. Choose another output path.")


def get_state_directory(output_path: Path) -> Path:
    """Return the directory for a run's hidden files: the output's parent or, if that is read-only, the output."""
    is_parent_read_only = output_path.is_dir() and not os.access(output_path.parent, os.W_OK)
    return output_path if is_parent_read_only else output_path.parent


@contextmanager
def lock_output(path: Path) -> Iterator[None]:
    """Hold an exclusive lock on an output file or directory. Raise ToolchainError if it is locked or not writable."""
    from filelock import FileLock, Timeout  # slow to import, and only commands that write need it

    resolved = path.resolve()
    if resolved.is_dir() and not os.access(resolved, os.W_OK):
        raise ToolchainError(f"{path} is read-only. Choose another output path.")
    lock_path = get_state_directory(resolved) / f".{_shorten_name(resolved)}.lock"
    with ExitStack() as stack:
        try:
            lock_path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(lock_path, blocking=False))
        except Timeout as error:
            raise ToolchainError(
                f"Another run is writing {path}. Wait until it ends, or choose another output path."
            ) from error
        except OSError as error:
            raise ToolchainError(f"Cannot write {path}: {error.strerror}. Choose another output path.") from error
        try:
            yield
        finally:
            with suppress(OSError):  # Windows cannot delete an open file
                lock_path.unlink()


@contextmanager
def reserve_outputs(paths: Sequence[Path], *, replace: bool) -> Iterator[None]:
    """Lock the outputs of a command for its whole run, and refuse existing files unless `replace` is true."""
    with ExitStack() as stack:
        for path in {path.resolve(): path for path in paths}.values():
            stack.enter_context(lock_output(path))
        check_replaceable(paths, replace=replace)
        yield


def is_html_path(path: Path) -> bool:
    """Return whether `path` names a page. A report can be computed again, so it is replaced without --replace."""
    return path.suffix.lower() in (".html", ".htm")


@contextmanager
def name_write_errors(directory: Path | str) -> Iterator[None]:
    """Set `directory` as the filename of a disk-full error that has none, as write() raises it."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT) and not error.filename:
            error.filename = str(directory)
        raise


def _shorten_name(path: Path) -> str:
    """Return a name that is unique to `path` in its directory, and leaves room for a suffix within 255 bytes."""
    return f"{path.name[:40]}-{zlib.crc32(os.fsencode(path.name)):08x}"


def get_temporary_prefix(path: Path) -> str:
    """Return the name prefix of the temporary directories for `path`."""
    return f".{_shorten_name(path)}.tmp-"


@contextmanager
def _create_temporary_path(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        name_write_errors(path.parent),
        tempfile.TemporaryDirectory(dir=get_state_directory(path), prefix=get_temporary_prefix(path)) as directory,
    ):
        yield Path(directory, path.name)


def remove_temporary_outputs(path: Path) -> None:
    """Delete the temporary outputs for `path` that a killed process left."""
    for temporary_path in get_state_directory(path).glob(f"{glob.escape(get_temporary_prefix(path))}*"):
        shutil.rmtree(temporary_path)


def check_text_file_path(path: Path) -> None:
    """Raise ToolchainError if `path` has an audio suffix, or exists and is not a regular file."""
    if path.suffix.lower() in AUDIO_SUFFIXES:  # as after `--out *.wav`
        raise ToolchainError(f"{path} is named like a recording, and will not be overwritten. Choose another --out.")
    if path.exists() and not path.is_file():
        raise ToolchainError(f"{path} is a directory or a device. Name a file.")


@contextmanager
def create_text_file(path: Path) -> Iterator[TextIO]:
    """Open a temporary UTF-8 file, with newlines untranslated, that replaces `path` if the block succeeds."""
    check_text_file_path(path)
    path = path.resolve()
    with _create_temporary_path(path) as temporary_path:
        with temporary_path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            yield file
        temporary_path.replace(path)


@contextmanager
def create_directory(path: Path, *, last: str | None = None) -> Iterator[Path]:
    """Yield a temporary directory whose files move to `path` if the block succeeds. Other files in `path` stay.

    The file named `last` is absent while the others are replaced, so that a partial update is never valid.
    """
    path = path.resolve()
    with _create_temporary_path(path) as temporary_path:
        temporary_path.mkdir()
        yield temporary_path
        if not path.exists():
            temporary_path.rename(path)
            return
        if last:
            (path / last).unlink(missing_ok=True)
        for file in sorted(temporary_path.iterdir(), key=lambda file: file.name == last):
            file.replace(path / file.name)
