"""Labeled clips and annotated recordings, their groups, and the data check. docs/data.md gives the layouts."""
