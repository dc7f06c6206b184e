"""Time, memory and power of a model, on a board or on the host."""
