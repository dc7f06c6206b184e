"""The whale detector of van Toor (2025): the `whale-paper` preset. toolchain.detection.attention_baseline runs it."""
