"""Metrics of scores and events."""
