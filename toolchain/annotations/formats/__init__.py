"""Readers of the individual table formats."""
