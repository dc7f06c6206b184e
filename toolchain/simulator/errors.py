from toolchain.errors import ToolchainError


class SimulatorError(ToolchainError):
    """The simulated program faulted, or did something that silently gives a wrong result on the chip."""
