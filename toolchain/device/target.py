"""The board, runtime and tools for which firmware is built."""

from dataclasses import dataclass

from toolchain.errors import ToolchainError
from toolchain.targets import BOARDS, DEFAULT_BOARD, BoardSpec


@dataclass(frozen=True)
class Target:
    """The fields are the command-line options of the same names."""

    board: str = DEFAULT_BOARD.name
    runtime: str = "compiled"
    route: str | None = None  # the backend that runs ESP-IDF; "auto" selects the first that is available
    compiler: str | None = None  # for the simulator's build without ESP-IDF

    def __post_init__(self) -> None:
        if self.board_spec.is_host_process and self.uses_idf:
            raise ToolchainError(
                "The host board has no ESP-IDF, so it takes no --runtime tflm or --route. Use another --board."
            )
        if self.compiler and (self.board_spec.is_host_process or self.uses_idf):
            raise ToolchainError("--compiler is for --board sim with the compiled runtime and no --route.")

    @property
    def board_spec(self) -> BoardSpec:
        return BOARDS[self.board]

    @property
    def uses_idf(self) -> bool:
        """Whether ESP-IDF links the program. The simulator then runs the same ELF as the default board."""
        return self.board_spec.is_physical or self.runtime == "tflm" or self.route is not None
