"""The temporary file that holds training audio."""

import errno
import io
import tempfile

import numpy as np
import pytest

from toolchain.datasets.audio_cache import AudioCache


class LimitedFile(io.BytesIO):
    """Writes at most 3 bytes a call, and holds 20."""

    def write(self, data):
        if self.tell() >= 20:
            raise OSError(errno.ENOSPC, "No space left on device")
        return super().write(data[:3])


def test_partial_writes_complete_and_full_disk_error_names_temporary_directory(monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: LimitedFile())
    cache = AudioCache()
    cached = cache.append_chunks(np.arange(8, dtype=np.int16).reshape(2, 4))
    assert np.asarray(cached[2:]).tolist() == [2, 3, 4, 5, 6, 7]
    with pytest.raises(OSError, match="No space") as raised:
        cache.append_array(np.zeros(8, np.int16))
    assert raised.value.filename == tempfile.gettempdir()
