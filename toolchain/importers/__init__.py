"""Imports networks that were trained elsewhere. docs/import.md describes what is accepted."""
