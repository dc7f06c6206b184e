"""Compiles an int8 .tflite model to kernel calls, a static memory plan and C source."""
