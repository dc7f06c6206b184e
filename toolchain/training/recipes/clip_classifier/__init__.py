"""A classifier of fixed-length clips: the `bird` and `bird-paper` presets."""
