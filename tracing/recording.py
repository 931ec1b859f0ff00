"""What the probe saw of one run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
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
    """As the interpreter gives it. Columns count bytes from 0, and are unknown before Python 3.11."""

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


Event = dict[str, Any]
# All that counts of a worker that neither trained nor met a fault.
_OF_BYSTANDERS = ("untraced", "refused", "value", "raised")
_OF_ONE_WORKER = ("count", "stopping", "end", "held")


def read_workers(events: Iterable[Event]) -> Recording:
    """The evidence is laid end to end, worker by worker, so that it does not depend on their timing."""
    by_worker: dict[tuple[int, int], list[Event]] = {}
    names: dict[int, list[int]] = {}
    for event in events:
        sender = event.pop("from")
        by_worker.setdefault((sender["process"], sender["thread"]), []).append(event)
        names[sender["process"]] = sender["name"]
    workers = sorted(by_worker, key=lambda worker: (names[worker[0]], worker[1]))
    runs = {worker: read_events(by_worker[worker]) for worker in workers}
    trains = {worker for worker, run in runs.items() if run.backwards or run.faults}
    first = next((worker for worker in workers if not names[worker[0]] and not worker[1]), None)
    # A process's main thread speaks for its other threads at the end.
    counted = {*trains, *((process, 0) for process, _ in trains), first}
    kept = [
        (worker[0], event)
        for worker in workers
        for event in by_worker[worker]
        if worker in counted or event["event"] in _OF_BYSTANDERS
    ]
    run = read_events(_joined(kept))
    parts = [runs[worker] for worker in workers if worker in counted]
    run.faults = list(dict.fromkeys(run.faults))
    run.backwards = sum(part.backwards for part in parts)
    run.workers = sum(part.backwards > 0 for part in parts)
    run.files = list(dict.fromkeys(path for part in parts for path in part.files))
    if first is not None:
        run.ending, run.detail = runs[first].ending, runs[first].detail
    others = [runs[worker] for worker in workers if worker != first and (worker in trains or not trains)]
    _settle_ending(run, others)
    return run


def _joined(events: list[tuple[int, Event]]) -> Iterator[Event]:
    """Each process numbers its optimizers from 0."""
    optimizers = {(process, one["optimizer"]) for process, one in events if type(one.get("optimizer")) is int}
    offsets, offset = {}, 0
    for process in dict.fromkeys(process for process, _ in events):
        offsets[process] = offset
        offset += max((number + 1 for owner, number in optimizers if owner == process), default=0)
    for process, event in events:
        if type(event.get("optimizer")) is int:
            yield {**event, "optimizer": event["optimizer"] + offsets[process]}
        elif event["event"] not in _OF_ONE_WORKER:
            yield event
    if held := [event for _, event in events if event["event"] == "held"]:
        # A worker that was killed has not said whether its weights stayed still.
        silent = {process for process, _ in optimizers} - {p for p, one in events if one["event"] == "held"}
        yield {
            **held[0],
            "moved": bool(silent) or any(event["moved"] for event in held),
            "read_all": all(event["read_all"] for event in held),
            "readings": [reading for event in held for reading in event["readings"]],
        }


def _settle_ending(run: Recording, others: list[Recording]) -> None:
    """A worker's failure is the program's, whether or not its parent notices."""
    endings = {other.ending for other in others}
    # Without a word of why, it was killed, as daemons are.
    failure = next((other.detail for other in others if other.ending == "crashed" and other.detail), "")
    if run.ending in ("interrupted", "fault"):
        return
    if "fault" in endings:
        run.ending, run.detail = "fault", ""
    elif "limit" in endings:  # The others may then fail for want of it.
        run.ending, run.detail = "limit", ""
    elif failure and run.ending != "limit" and (run.backwards or not run.detail):
        run.ending, run.detail = "crashed", f"{failure} (in a worker)"
    elif run.ending == "no-torch" and run.backwards:
        run.ending = "finished"
