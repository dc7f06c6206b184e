"""Reads and writes annotation tables."""
