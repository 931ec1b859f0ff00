"""The failures that are the input's and not ours. Their text is one line, fit to show."""


class Refusal(Exception):
    """One file cannot be read, parsed or written. The other files are still handled."""


class WriteRefusal(Refusal):
    """Names the file at fault among several that were to be written together."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(reason)
        self.path = path


class Harmful(Exception):
    """The rewrite that was asked for is seen to change what the program computes."""


class SettingsError(Exception):
    """An option or a setting is wrong, so nothing is done."""


OUT_OF_MEMORY = "ran out of memory; allow more, lower --jobs, or leave out the largest files"


def is_out_of_memory(trace: str) -> bool:
    """Whether a traceback ends in that."""
    return trace.strip().rpartition("\n")[2].startswith("MemoryError")
