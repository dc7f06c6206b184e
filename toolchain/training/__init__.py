"""One training pipeline, from labeled audio to an int8 model. Its recipes supply the data and the networks."""
