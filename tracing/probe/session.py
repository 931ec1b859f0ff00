"""Puts the probe into torch, and takes it out again."""

from __future__ import annotations

import contextlib
import os
from typing import Callable, Iterator

import torch

from . import warning_places
from .backwards import Emit, Engine
from .detours import Detours, replace
from .evidence import READOUTS, Evidence
from .holding import Holding
from .lenience import Lenience
from .recorder import Recorder

_recorders: list[Recorder] = []


def _leave_child() -> None:
    """A forked DataLoader worker inherits the recorder, and has no use for it."""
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
) -> Iterator[None]:
    """With `help` "none", autograd runs as ever and is only counted. `stop` ends the run at the `limit`."""
    if isinstance(torch.autograd.Variable._execution_engine, Engine):
        raise RuntimeError("inplacefix is already tracing this process")
    engine = Engine(emit, limit, stop)
    recorder = Recorder(engine, emit) if help != "none" else None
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
            Detours(recorder, engine).install(undo)
            warning_places.install(undo)
            _recorders.append(recorder)
            undo.callback(_recorders.remove, recorder)
            for watch in (recorder.watch_saves, recorder.watch_calls):
                watch(True)
                undo.callback(watch, False)
        if help == "views":
            Lenience().install(undo)
        elif help.startswith("held"):
            Holding(emit, gathered, cuts=help == "held-cut", same_draws=help == "held-draws").install(undo)
        yield
