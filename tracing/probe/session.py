"""Puts the probe into torch, and takes it out again."""

from __future__ import annotations

import contextlib
import os
from typing import Callable, Iterator

import torch

from . import warning_locations
from .backwards import Emit, Engine
from .measure.frozen_weights import Holding
from .measure.measurer import READOUTS, Evidence
from .measure.permissive import Lenience
from .recorder import Recorder
from .threads import ThreadDetours, Threads
from .torch_patches import replace

_recorders: list[Recorder] = []


def _leave_child() -> None:
    """Under the context manager, no one would hear what a fork records."""
    for recorder in _recorders:
        if recorder.watches_calls:
            recorder.watch_calls(False)
        recorder.watch_saves(False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_child)


@contextlib.contextmanager
def probe(
    emit: Emit,
    *,
    help: str = "trace",
    evidence: bool = False,
    limit: int | None = None,
    stop: Callable[[], None] = lambda: None,
    begun: Callable[[int], None] | None = None,
) -> Iterator[Threads]:
    """With `help` "none", autograd runs as ever and is only counted. `stop` ends the run at the `limit`.

    `begun` hears of each backward. Whoever gives it also sees to forks and threads, by what is yielded.
    """
    if isinstance(torch.autograd.Variable._execution_engine, Engine):
        raise RuntimeError("inplacefix is already tracing this process")
    engine = Engine(emit, limit, stop)
    recorder = Recorder(engine, emit) if help != "none" else None
    engine.begun = begun
    threads = Threads(engine, recorder, emit)
    with contextlib.ExitStack() as undo:
        undo.callback(lambda: emit({"event": "count", "backwards": engine.count}))
        replace(undo, torch.autograd.Variable, "_execution_engine", engine)
        if evidence:
            gathered = Evidence(emit)
            gathered.install(undo)
            engine.listener = gathered.backward_ended
            if recorder is not None:
                recorder.observers = dict.fromkeys(READOUTS, gathered.read_out)
        if recorder is not None:
            ThreadDetours(threads).install(undo)
            warning_locations.install(undo)
            if begun is None:
                _recorders.append(recorder)
                undo.callback(_recorders.remove, recorder)
            for watch in (recorder.watch_saves, recorder.watch_calls):
                watch(True)
                undo.callback(watch, False)
        if help == "views":
            Lenience().install(undo)
        elif help.startswith("held"):
            Holding(emit, gathered, cuts=help == "held-cut", same_draws=help == "held-draws").install(undo)
        threads.note_modes()
        yield threads
