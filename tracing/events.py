"""What the probe saw of one run."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from .measurements import Measurements

# The run carries on past the first two. The others are errors that end it.
Kind = Literal["overwritten", "silent", "unseen-write", "freed", "leaf", "view"]
# limit: stopped by --max-backwards.  fault: ended by an error of autograd's.  crashed: by anything else.
Ending = Literal["finished", "limit", "fault", "crashed", "no-torch", "interrupted"]

_STACKS = ("saved", "written", "backward", "freed", "stepped", "old_graph", "flag")
UNTRACED = {
    "compile": "code under torch.compile",
    "func": "torch.func transforms",
    "hooks": "tensors saved under non-reentrant checkpointing or the program's own saved-tensor hooks",
    "process": "backward passes in other processes",
    "thread": "backward passes in other threads",
}


class StackFrame(NamedTuple):
    """Columns count bytes from 0, as ast does, and are unknown before Python 3.11."""

    path: str
    function: str
    line: int
    end_line: int
    column: int | None
    end_column: int | None


# Innermost first.
Stack = tuple[StackFrame, ...]


@dataclass(frozen=True)
class TracedFault:
    """A save, a write and a backward, as far as each is known."""

    kind: Kind
    saved: Stack = ()
    written: Stack = ()
    backward: Stack = ()
    # The earlier backward that used up the graph.
    freed: Stack = ()
    # A step since then on weights of the graph.
    stepped: Stack = ()
    # The last op of a graph from an earlier round: it is this op's result that was kept.
    old_graph: Stack = ()
    # Where the writing layer's `inplace` was switched on.
    flag: Stack = ()
    shape: tuple[int, ...] | None = None
    role: Literal["parameter", "buffer"] | None = None
    name: str | None = None
    saved_by: str = ""
    is_output: bool = False
    saved_in_place: bool = False
    written_by: str = ""
    # The keyword that made the call write: `inplace`, `out` or `max_norm`.
    keyword: str = ""
    is_first_write: bool = True
    masked: bool = False
    through_view: bool = False
    trainable: bool = False
    # For a write that torch refused: whether what it was to write needs a gradient.
    from_graph: bool = False
    # The class of the optimizer whose step wrote.
    optimizer: str | None = None
    # The same backward had run already since the save: the graph comes from an earlier round of updates.
    outlives_round: bool = False
    # torch's own words, for an error that ended the run.
    message: str = ""

    @property
    def ends_run(self) -> bool:
        return self.kind not in ("overwritten", "silent")

    @property
    def is_stale_view(self) -> bool:
        """torch raised at a use of the view, so `written` holds that use and not the write."""
        return self.kind == "view" and "its base has been modified" in self.message

    @property
    def on_weights(self) -> bool:
        if self.kind != "overwritten" or self.keyword == "max_norm":
            return False
        loads = any(frame.function == "load_state_dict" for frame in self.written)
        return self.trainable or self.optimizer is not None or loads


@dataclass
class Recording:
    ending: Ending = "crashed"
    # What a crash was.
    detail: str = ""
    torch_version: str | None = None
    backwards: int = 0
    # The processes and threads that ran them.
    workers: int = 1
    faults: list[TracedFault] = field(default_factory=list)
    untraced: list[str] = field(default_factory=list)
    # The files of all imported modules.
    files: list[str] = field(default_factory=list)
    # What containment stopped the program from doing.
    refused: list[str] = field(default_factory=list)
    # Where an error that ended it was raised, in any of its workers.
    raised: Stack = ()
    # What each watched expression gave, by its number.
    values: list[tuple[int, dict[str, Any]]] = field(default_factory=list)
    # Gathered only as evidence for repairs.
    measured: Measurements = field(default_factory=Measurements)

    @property
    def errors(self) -> list[TracedFault]:
        return [fault for fault in self.faults if fault.kind != "silent"]

    @property
    def broke_off(self) -> bool:
        return self.ending in ("crashed", "no-torch", "interrupted")


def read_events(events: Iterable[Mapping[str, Any]]) -> Recording:
    run = Recording()
    for event in events:
        match event["event"]:
            case "torch":
                run.torch_version = event["version"]
            case "fault":
                run.faults.append(_fault(event))
                if run.errors:
                    run.measured.note_error()
            case "untraced" if UNTRACED[event["what"]] not in run.untraced:
                run.untraced.append(UNTRACED[event["what"]])
            case "refused" if event["what"] not in run.refused:
                run.refused.append(event["what"])
            case "value":
                run.values.append((event["number"], event["fact"]))
            case "raised":
                run.raised += tuple(StackFrame(*frame) for frame in event["stack"])
            case "count":
                run.backwards = event["backwards"]
            case "stopping":
                run.ending, run.backwards, run.files = "limit", event["backwards"], event["files"]
            case "end":
                run.ending, run.detail, run.files = event["ending"], event["detail"], event["files"]
            case _:
                run.measured.take(event)
    return run


def _fault(event: Mapping[str, Any]) -> TracedFault:
    fields = {key: value for key, value in event.items() if key != "event"}
    fields.update({key: tuple(StackFrame(*frame) for frame in event[key]) for key in _STACKS if key in event})
    if "shape" in event:
        fields["shape"] = tuple(event["shape"])
    return TracedFault(**fields)
