"""Spreads work over processes, once there has proved to be enough of it.

Workers are forked and then live until the analysis ends. Each keeps to one stretch of the sorted files where
it can, so that it has their imports parsed already.
"""

from __future__ import annotations

import errno
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ..project.cache import ResultCache
from . import garbage

if TYPE_CHECKING:
    from multiprocessing.connection import Connection
    from multiprocessing.process import BaseProcess

State = TypeVar("State")
Item = TypeVar("Item")
Answer = TypeVar("Answer")

# Most projects are done by then. For the others, the workers inherit an engine that is loaded already.
SECONDS_ALONE = 1.5
# Fewer items are not worth a fork.
FEWEST_ITEMS = 4
# The status of a worker that has run out of memory, and the signal with which the kernel ends such a one.
NO_MEMORY = errno.ENOMEM
KILLED = 9


class Workers(Generic[State]):
    """Runs functions of `state`. Each worker has its own copy."""

    def __init__(self, state: State, cache: ResultCache, jobs: int, before_fork: Callable[[], None]) -> None:
        self._state, self._cache, self._jobs, self._before_fork = state, cache, jobs, before_fork
        self._seconds = 0.0
        self._processes: list[BaseProcess] = []
        self._pipes: list[Connection] = []

    def __enter__(self) -> Workers[State]:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            process.kill()
        for process, pipe in zip(self._processes, self._pipes, strict=True):
            process.join()
            pipe.close()

    def map(
        self,
        work: Callable[[State, Item], Answer],
        items: Sequence[Item],
        homes: Sequence[int | None] = (),
    ) -> Iterator[tuple[int, Answer, int | None]]:
        """In any order: an item's position, its answer, and its worker, or None for this process.

        `homes` names the worker that must take each item.
        """
        position = 0
        while position < len(items) and not self._pipes:
            if self._is_worth_forking(len(items) - position):
                self._fork()
                break
            start, learned = time.perf_counter(), self._cache.learned
            answer = work(self._state, items[position])
            self._seconds += (time.perf_counter() - start) * (self._cache.learned > learned)
            yield position, answer, None
            position += 1
        if position < len(items):
            yield from self._spread(work, items, range(position, len(items)), homes)

    def _is_worth_forking(self, items: int) -> bool:
        if self._jobs < 2 or self._seconds < SECONDS_ALONE or items < FEWEST_ITEMS or sys.platform == "win32":
            return False
        import threading

        return threading.current_thread() is threading.main_thread()

    def _fork(self) -> None:
        import multiprocessing

        self._before_fork()
        context = multiprocessing.get_context("fork")
        for _ in range(self._jobs):
            ours, theirs = context.Pipe()
            process = context.Process(target=self._serve, args=(theirs, ours), daemon=True)
            process.start()
            theirs.close()
            self._processes.append(process)
            self._pipes.append(ours)

    def _spread(
        self,
        work: Callable[[State, Item], Answer],
        items: Sequence[Item],
        left: range,
        homes: Sequence[int | None],
    ) -> Iterator[tuple[int, Answer, int | None]]:
        from multiprocessing.connection import wait

        queues: list[deque[int]] = [deque() for _ in self._pipes]
        for rank, position in enumerate(left):
            home = homes[position] if homes else None
            queues[rank * len(queues) // len(left) if home is None else home].append(position)
        busy: dict[Any, int] = {}

        def send_next(number: int) -> None:
            longest = max(queues, key=len)
            if not queues[number] and not homes:
                queues[number].extendleft(longest.pop() for _ in range((len(longest) + 1) // 2))
            if queues[number]:
                position = queues[number].popleft()
                self._pipes[number].send((work, items[position]))
                busy[self._pipes[number]] = position

        for number in range(len(queues)):
            send_next(number)
        while busy:
            for pipe in wait(list(busy)):
                position, number = busy.pop(pipe), self._pipes.index(pipe)  # type: ignore[arg-type]
                answer: Answer = self._receive(number)
                send_next(number)
                yield position, answer, number

    def _receive(self, number: int) -> Any:
        try:
            failure, answer, used = self._pipes[number].recv()
        except (EOFError, OSError) as error:
            self._processes[number].join()
            if (status := self._processes[number].exitcode) in (NO_MEMORY, -KILLED):
                raise MemoryError from error
            raise RuntimeError(f"a worker process ended early, with status {status}") from error
        if failure:
            raise RuntimeError(f"a worker process failed:\n{failure}")
        for key, known in used.items():
            self._cache.add(key, known)
        return answer

    def _serve(self, pipe: Connection, parents_end: Connection) -> None:
        import signal
        import threading
        import traceback

        signal.signal(signal.SIGINT, signal.SIG_DFL)
        threading.Thread(target=_end_with_parent, daemon=True).start()
        # Or a worker would keep its own pipe open, and outlive a parent that is killed.
        for inherited in (parents_end, *self._pipes):
            inherited.close()
        self._cache.take_used()
        garbage.leave_to_parent()
        try:
            while True:
                work, item = pipe.recv()
                try:
                    reply = "", work(self._state, item), self._cache.take_used()
                except MemoryError:
                    raise
                except Exception:
                    reply = traceback.format_exc(), None, {}
                pipe.send(reply)
        except MemoryError:
            os._exit(NO_MEMORY)  # To send a reply would take memory.
        except (EOFError, OSError):
            return


def _end_with_parent() -> None:
    """A parent that is killed cannot stop its workers, and a busy one does not look at its pipe."""
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
