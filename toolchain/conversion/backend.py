"""TensorFlow and Keras, configured to log nothing and to give the same weights on every run."""

import ctypes
import os
import platform
from collections.abc import Sequence
from functools import cache
from typing import Any

# Both read these as they are imported. oneDNN would log at any level, and reorders sums.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
os.environ["KERAS_BACKEND"] = "tensorflow"
# Sums then do not depend on the number of cores, and networks this small run no faster on more.
os.environ["TF_NUM_INTRAOP_THREADS"] = os.environ["TF_NUM_INTEROP_THREADS"] = "1"

import keras
import tensorflow as tf

__all__ = ["KerasModel", "get_strategy", "keras", "tf"]

type KerasModel = Any  # a keras.Model; the library has no type annotations

# glibc releases freed memory after each step and faults it in again, which can take longer than the step itself.
if platform.libc_ver()[0] == "glibc":
    _M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3
    for _option, _mebibytes in (_M_TRIM_THRESHOLD, 256), (_M_TOP_PAD, 64), (_M_MMAP_THRESHOLD, 32):
        ctypes.CDLL(None).mallopt(_option, _mebibytes << 20)


def get_strategy(devices: Sequence[str] | None = None) -> Any:
    """Return a strategy that mirrors the weights over `devices`, by default every GPU, if there are several."""
    devices = devices or [device.name for device in tf.config.list_logical_devices("GPU")]
    return _get_mirrored_strategy(tuple(devices)) if len(devices) > 1 else tf.distribute.get_strategy()


@cache
def _get_mirrored_strategy(devices: tuple[str, ...]) -> Any:
    """One for each process: a second strategy would reuse the keys of the first one's collective operations."""
    return tf.distribute.MirroredStrategy(devices)
