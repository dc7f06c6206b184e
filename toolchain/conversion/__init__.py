"""Converts Keras networks to .tflite."""
