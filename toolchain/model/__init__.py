"""A model: its spec, its capabilities and its directory."""
