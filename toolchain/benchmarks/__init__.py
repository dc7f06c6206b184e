"""Benchmarks of simulated cycles, host throughput and front-end accuracy, and the random networks that they use."""
