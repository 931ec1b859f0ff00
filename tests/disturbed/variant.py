"""What a disturbance makes of a program. A program is a dict of texts by relative path."""

from dataclasses import dataclass, field

# The module that is there when the program runs, but that the tool is not given.
HIDDEN = "vendored"


@dataclass(frozen=True)
class Setting:
    environment: dict = field(default_factory=dict)
    argv: tuple = ()


@dataclass(frozen=True)
class Variant:
    shown: dict
    hidden: str = ""
    # The original of each new name.
    old_names: dict = field(default_factory=dict)
    # By default the variant does what the original does. These make it do something else.
    other_settings: tuple = ()
    # It prints tensors or arrays to stderr, where the original's oracle does not look.
    has_readers: bool = False
    # How many statements the analysis may follow.
    work_limit: int | None = None
    # The analysis spares itself all the work that it would in a large program.
    is_long_run: bool = False

    def runnable(self, shown):
        return shown | ({f"{HIDDEN}.py": self.hidden} if self.hidden else {})
