"""Makes one recording of the events of all a program's processes and threads."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from .events import Recording, read_events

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
