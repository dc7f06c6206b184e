"""The errors that users can act on. Anything else that escapes is a bug."""


def escape_surrogates(text: str) -> str:
    """Escape the invalid Unicode that a file name may contain, which JSON and terminals reject."""
    return text.encode(errors="backslashreplace").decode()


class ToolchainError(Exception):
    """Bad input, a missing tool or a device fault. The message names the cause and what to do."""


class AudioError(ToolchainError):
    """One recording is unreadable, in whole or in part. A batch continues with the others."""

    def __init__(self, message: str) -> None:
        super().__init__(escape_surrogates(message))


class NoReadableAudioError(ToolchainError):
    """Every recording of a batch failed, with the given `errors`."""

    def __init__(self, errors: list[str]) -> None:
        super().__init__("\n".join(["No recording could be read.", *errors]))
