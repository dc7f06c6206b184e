"""Whole jobs. Each is a function that a command calls, and that uses no click."""
