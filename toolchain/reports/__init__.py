"""Formats results as text, or as self-contained HTML pages. No module here opens a detector."""
