"""A recorder for each thread, since torch keeps modes and hooks by thread. They share what was saved."""

from __future__ import annotations

import contextlib
import os
import threading
from typing import Any, Iterator

import torch

from .backwards import Emit, Engine
from .recorder import Recorder
from .saved_tensors import SavedTensors
from .stacks import PACKAGE
from .torch_patches import TorchPatches


class _SharedSavedTensors(SavedTensors):
    lock = threading.RLock()
    # Whether a second thread trains, and so may save at any moment.
    contended = False

    def __bool__(self) -> bool:
        with self.lock:
            return self.contended or super().__bool__()

    def saves_on(self, *args: Any) -> Any:
        with self.lock:
            return super().saves_on(*args)


class Threads:
    def __init__(self, engine: Engine, recorder: Recorder | None, emit: Emit) -> None:
        self._first, self._emit = (engine, recorder), emit
        self._own = threading.local()
        self._modes: list[Any] = []

    def current(self) -> tuple[Engine, Recorder | None]:
        return getattr(self._own, "pair", self._first)

    def note_modes(self) -> None:
        """The probe's other modes, which a new thread must enter too."""
        modes = torch.overrides._get_current_function_mode_stack()  # type: ignore[no-untyped-call]
        ours = [mode for mode in modes if type(mode).__module__.startswith(PACKAGE)]
        self._modes = [mode for mode in ours if not isinstance(mode, Recorder)]

    @contextlib.contextmanager
    def follow(self) -> Iterator[None]:
        """Traces the calling thread."""
        first_engine, first = self._first
        engine, recorder = first_engine.for_this_thread(), None
        with contextlib.ExitStack() as undo:
            if first is not None:
                recorder = Recorder(engine, self._emit)
                first.saved.__class__ = _SharedSavedTensors
                for shared in ("saved", "faults", "flags", "observers"):
                    setattr(recorder, shared, getattr(first, shared))
                run = engine.run

                def run_contended(*args: Any) -> Any:
                    _SharedSavedTensors.contended = True
                    return run(*args)

                engine.run = run_contended
                undo.callback(recorder.stop)
                recorder.start()
            self._own.pair = engine, recorder
            for mode in self._modes:
                undo.enter_context(mode)
            undo.callback(lambda: engine.count and self._emit({"event": "count", "backwards": engine.count}))
            yield

    def adopt_fork(self) -> None:
        _SharedSavedTensors.lock = threading.RLock()  # Its holder may not have come along.
        self.current()[0].move_to(os.getpid())

    def leave(self) -> None:
        engine, recorder = self.current()
        engine.move_to(0)
        if recorder is not None:
            recorder.stop()


class ThreadTorchPatches(TorchPatches, threading.local):
    """One set of changes to torch, which in each thread works for that thread's recorder."""

    def __init__(self, threads: Threads) -> None:
        engine, recorder = threads.current()
        assert recorder is not None
        super().__init__(recorder, engine)
