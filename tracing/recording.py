"""What the probe saw of one run, read from the events of all its processes and threads."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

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
Event = dict[str, Any]
# All that counts of a worker that neither trained nor met a fault.
_OF_IDLE_WORKERS = ("torch", "untraced", "refused", "value", "raised")
_OF_ONE_WORKER = ("count", "stopping", "end", "frozen")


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


class Step(NamedTuple):
    """From a variable, an object or a container to what it holds."""

    # field: of a named tuple.  frozen: of a frozen dataclass.
    kind: Literal["name", "attribute", "field", "frozen", "list", "deque", "tuple", "dict"]
    # None for a key that cannot be spelled, or that stands for all.
    key: str | int | None
    # All the container's items are of one type.
    is_even: bool = False


# The way from a variable to a tensor.
Holder = tuple[Step, ...]


class Moment(NamedTuple):
    stack: Stack
    # For each of the first tensors that were used, and for each frame.
    holders: list[list[list[Holder]]]

    def holders_in(self, frame: StackFrame) -> list[list[Holder]]:
        return [by_frame[self.stack.index(frame)] for by_frame in self.holders]


@dataclass(frozen=True)
class OldValue:
    """A tensor that an op takes after a backward has used its graph, or a step has outdated that."""

    used: Moment
    # The last step before that.
    stepped: Moment
    made: Stack
    # The nearest ops of its graph.
    earlier: list[Stack]
    # The op that made it gave no other tensor.
    is_alone: bool
    # The backward starts at it.
    is_loss: bool
    # Trained weights lie behind it; some of them get a gradient in no other way after the first step.
    learns: bool
    learns_alone: bool
    # The loss measures it against a fresh result of the same weights, or runs those on the same input again.
    has_twin: bool
    # It is what a penalty pulls a weight towards, or a factor of such a penalty.
    is_anchor: bool
    # Each of them has been through a backward already; any of them has.
    was_in_loss: bool
    is_reused: bool
    # A loss takes several at once; and from several rounds.
    is_joined: bool
    spans_rounds: bool
    # In each such loss, the op that takes it also takes a fresh one.
    is_renewed: bool
    # A loss leaves out one that the loss before it took.
    is_bounded: bool
    # It goes into the next value that the same op makes; or into any such state.
    is_fed_back: bool = False
    feeds_state: bool = False
    # It is a number to which another is added; and the result leaves torch.
    is_sum: bool = False
    is_read: bool = False


class Fingerprint(NamedTuple):
    shape: tuple[int, ...]
    # The machine epsilon of the tensor's type.
    precision: float
    # The squared norm, two projections, and the number of entries that are not finite.
    sums: tuple[float, float, float, float]


class BackwardPass(NamedTuple):
    losses: list[Fingerprint]
    gradients: list[Fingerprint]


class Loss(NamedTuple):
    values: list[Fingerprint]
    # The groups of weights that it was computed from, each with how often it had been updated.
    versions: frozenset[tuple[str, int]]


class Readout(NamedTuple):
    value: Fingerprint
    # A checksum of the versions of weights that reach it other than through a loss.
    meaning: int
    # Weights reach it, and only through losses or their terms.
    is_loss: bool
    # A checksum of all the versions that reach it.
    versions: int


# By optimizer, the gradients of its parameters at each step.
Steps = dict[int | str, list[list[Fingerprint]]]


@dataclass
class Measurements:
    passes: list[BackwardPass] = field(default_factory=list)
    # The values that left torch before each backward, and after the last.
    readout_totals: list[Fingerprint] = field(default_factory=list)
    # A checksum of the random generators at the same moments.
    draws: list[int] = field(default_factory=list)
    steps: Steps = field(default_factory=dict)
    # The same up to the first error or stale step, if there was one.
    worked: Steps | None = None
    # Whether one used a gradient that came through nodes from before that optimizer's last step.
    has_stale_step: bool = False
    # The rest is known only where the weights were held still.
    # By weight, its gradient at each write that is no optimizer's.
    updates: Steps = field(default_factory=dict)
    losses: list[Loss] = field(default_factory=list)
    buffers: list[Fingerprint] = field(default_factory=list)
    readouts: list[Readout] = field(default_factory=list)
    # Whether `readouts` goes on to the end of the run.
    read_all: bool = False
    stayed_frozen: bool = False

    def note_error(self) -> None:
        if self.worked is None:
            self.worked = {optimizer: list(steps) for optimizer, steps in self.steps.items()}

    def take(self, event: Event) -> None:
        match event["event"]:
            case "backward":
                self.passes.append(
                    BackwardPass(_fingerprints(event["losses"]), _fingerprints(event["gradients"]))
                )
            case "readout_total":
                self.readout_totals.append(_fingerprint(event["entry"]))
                self.draws.append(event["draws"])
            case "step":
                if event.get("stale"):
                    self.has_stale_step = True
                    self.note_error()
                steps = self.steps if isinstance(event["optimizer"], int) else self.updates
                steps.setdefault(event["optimizer"], []).append(_fingerprints(event["gradients"]))
            case "loss":
                self.losses.append(
                    Loss(_fingerprints(event["entries"]), frozenset(map(tuple, event["versions"])))
                )
            case "buffers":
                self.buffers.append(_fingerprint(event["entry"]))
            case "frozen":
                self.readouts = [Readout(_fingerprint(entry), *rest) for entry, *rest in event["readouts"]]
                self.read_all, self.stayed_frozen = event["read_all"], not event["moved"]


@dataclass
class Recording:
    ending: Ending = "crashed"
    # What a crash was.
    detail: str = ""
    timed_out: bool = False
    # The last line that it printed, where its output was kept from the user.
    last_output: str = ""
    torch_version: str | None = None
    torch_is_too_old: bool = False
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
    old_values: list[OldValue] = field(default_factory=list)
    # Gathered only in the runs of `--fix`.
    measured: Measurements = field(default_factory=Measurements)
    # If an error of autograd's ended it: the run that was helped past that, whose faults it has taken over.
    helped: Recording | None = None

    @property
    def errors(self) -> list[TracedFault]:
        return [fault for fault in self.faults if fault.kind != "silent"]

    @property
    def broke_off(self) -> bool:
        return self.ending in ("crashed", "no-torch", "interrupted")


def read_events(events: Iterable[Event]) -> Recording:
    run = Recording()
    for event in events:
        match event["event"]:
            case "torch":
                run.torch_version, run.torch_is_too_old = event["version"], event["is_too_old"]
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
            case "old_value":
                run.old_values.append(_old_value(event))
            case "raised":
                run.raised += _stack(event["stack"])
            case "count":
                run.backwards = event["backwards"]
            case "stopping":
                run.ending, run.backwards, run.files = "limit", event["backwards"], event["files"]
            case "end":
                run.ending, run.detail, run.files = event["ending"], event["detail"], event["files"]
            case _:
                run.measured.take(event)
    return run


def _fault(event: Event) -> TracedFault:
    fields = {key: value for key, value in event.items() if key != "event"}
    fields.update({key: _stack(event[key]) for key in _STACKS if key in event})
    if "shape" in event:
        fields["shape"] = tuple(event["shape"])
    return TracedFault(**fields)


def _old_value(event: Event) -> OldValue:
    fields = {key: value for key, value in event.items() if key != "event"}
    fields.update(made=_stack(event["made"]), earlier=list(map(_stack, event["earlier"])))
    fields.update({key: _moment(*event[key]) for key in ("used", "stepped")})
    return OldValue(**fields)


def _moment(stack: list[Any], holders: list[Any]) -> Moment:
    def read(found: list[Any]) -> list[Holder]:
        return [tuple(Step(*step) for step in holder) for holder in found]

    return Moment(_stack(stack), [list(map(read, by_frame)) for by_frame in holders])


def _stack(frames: list[Any]) -> Stack:
    return tuple(StackFrame(*frame) for frame in frames)


def read_workers(events: Iterable[Event], is_command: bool = False) -> Recording:
    """The measurements are laid end to end, worker by worker, so that it does not depend on their timing."""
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
        if worker in counted or event["event"] in _OF_IDLE_WORKERS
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
    _settle_ending(run, others, "" if is_command and run.workers < 2 else " (in a worker)")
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
    if frozen := [event for _, event in events if event["event"] == "frozen"]:
        # A worker that was killed has not said whether its weights stayed still.
        silent = {process for process, _ in optimizers} - {p for p, one in events if one["event"] == "frozen"}
        yield {
            **frozen[0],
            "moved": bool(silent) or any(event["moved"] for event in frozen),
            "read_all": all(event["read_all"] for event in frozen),
            "readouts": [readout for event in frozen for readout in event["readouts"]],
        }


def _settle_ending(run: Recording, others: list[Recording], where: str) -> None:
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
    elif failure and run.ending != "limit" and (run.backwards or not run.detail or not where):
        run.ending, run.detail = "crashed", failure + where
    elif run.ending == "no-torch" and run.backwards:
        run.ending = "finished"


def _fingerprint(entry: Event) -> Fingerprint:
    return Fingerprint(tuple(entry["shape"]), entry["precision"], tuple(entry["sums"]))


def _fingerprints(entries: list[Event]) -> list[Fingerprint]:
    return [_fingerprint(entry) for entry in entries]
