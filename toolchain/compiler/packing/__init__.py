"""Selects tilings and packs weights and requantization constants into the layouts of kernels.h."""
