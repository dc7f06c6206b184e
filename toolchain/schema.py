"""The base class of stored settings and presets."""

from msgspec import Struct


class StrictStruct(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """An immutable record that is validated on decoding and rejects unknown fields."""
