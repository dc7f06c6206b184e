"""Reads the .tflite flatbuffer format."""
