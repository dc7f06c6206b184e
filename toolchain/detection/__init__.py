"""Runs a model over audio, and turns its outputs into scores and events."""
