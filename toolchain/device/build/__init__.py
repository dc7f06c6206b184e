"""Generates and builds firmware."""
