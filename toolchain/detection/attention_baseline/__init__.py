"""Runs the whale detector of van Toor (2025): float features, LiteRT and its own temporal head, on the host only."""
