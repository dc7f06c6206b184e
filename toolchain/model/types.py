"""The kinds of model, and their capabilities.

Callers test a capability, never the class. A `Literal` capability narrows `AnyModel` for the type checker.
"""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import msgspec

from toolchain.compiler.plan import Plan, compile_network
from toolchain.errors import ToolchainError
from toolchain.model.attention_spec import AttentionSpec
from toolchain.model.spec import ModelSpec


@dataclass(frozen=True)
class Network:
    """An int8 network. Without a front end it can be built and profiled, but cannot process audio."""

    name: str
    tflite: bytes

    @cached_property
    def plan(self) -> Plan:
        return compile_network(self.tflite)

    @property
    def digest(self) -> bytes:
        """The SHA-256 of everything that determines the results. Firmware reports it as the model hash."""
        return hashlib.sha256(self.tflite).digest()

    @property
    def audio_model(self) -> Model | None:
        """This object if it has a `spec` and so takes audio, or None for a bare network."""
        return None

    @property
    def input_shape(self) -> tuple[int, ...]:
        return tuple(self.plan.input.shape)


@dataclass(frozen=True)
class Model(Network):
    """An int8 network with the integer front end and the event rules that the C stream applies."""

    spec: ModelSpec

    has_firmware: ClassVar[Literal[True]] = True
    # An output depends only on one block of frames, so processing can start at any block.
    has_bounded_memory: ClassVar[Literal[True]] = True

    def __post_init__(self) -> None:
        grid, band_count, label_count = self.spec.grid, self.spec.front_end.bands, len(self.spec.labels)
        if [n for n in self.input_shape if n > 1] != [n for n in (grid.block, band_count) if n > 1]:
            raise ToolchainError(
                f"{self.name}: the network's input shape is {self.input_shape}, "
                f"not {grid.block} frames of {band_count} bands."
            )
        if len(self.plan.outputs) > 1 or math.prod(self.plan.outputs[0].shape) != grid.timestep_count * label_count:
            raise ToolchainError(
                f"{self.name}: the network must have one output, "
                f"of {grid.timestep_count} timestep(s) x {label_count} labels."
            )

    @property
    def digest(self) -> bytes:
        spec = msgspec.convert(msgspec.to_builtins(self.spec) | {"metrics": {}}, ModelSpec)  # converts 0 to 0.0
        return hashlib.sha256(self.tflite + msgspec.json.encode(spec, order="sorted")).digest()

    @property
    def audio_model(self) -> Model:
        return self

    @property
    def block_step_s(self) -> float:
        """The time between two runs of the network."""
        return self.spec.grid.step * self.spec.front_end.hop / self.spec.front_end.sample_rate

    @property
    def predicts_peaks(self) -> bool:
        """Whether the scores mark the centers of calls, and not the windows that contain them."""
        return bool(self.spec.thresholds) and self.spec.thresholds.keys() <= self.spec.events.peaks.keys()

    @property
    def localizes_calls(self) -> bool:
        """Whether an event estimates the bounds of one call, and is not a run of whole windows."""
        return self.predicts_peaks

    @property
    def has_independent_labels(self) -> bool:
        """Whether each label's score can be taken from a different channel."""
        return self.spec.activation != "softmax"


@dataclass(frozen=True)
class AttentionModel:
    """The whale paper's system, which only `toolchain.detection.attention_baseline` runs. See `Model`'s properties."""

    name: str
    tflite: bytes
    spec: AttentionSpec

    has_firmware: ClassVar[Literal[False]] = False
    has_bounded_memory: ClassVar[Literal[False]] = False  # its band-pass filter is recursive
    predicts_peaks: ClassVar[bool] = False
    localizes_calls: ClassVar[bool] = True
    has_independent_labels: ClassVar[bool] = False

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(self.tflite + msgspec.json.encode(self.spec)).digest()

    @property
    def audio_model(self) -> AttentionModel:
        return self

    @property
    def input_shape(self) -> tuple[int, ...]:
        return 1, *self.spec.front_end.shape

    @property
    def block_step_s(self) -> float:
        return self.spec.front_end.step_s


AnyModel = Model | AttentionModel
