"""Whether a variable can be given a copy, as by `x = x.clone()` above a statement that hands it on."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ..record.graph import Handle
from ..record.study import Study
from .obligations import Objection
from .readers import Cut


class VariableCut(Cut):
    """Every later load of the variable is below the cut, and not just the one at hand."""

    def __init__(self, study: Study, load: Handle) -> None:
        assert isinstance(load.site, ast.Name)
        run, source = load.run, load.run.frame.source
        reads = source.reads(source.scope_of(load.site), load.site.id)
        loads = [
            handle
            for site in reads
            for handle in study.history.handles_at.get(site, ())
            if handle.parent is load.parent and handle.run.frame is run.frame and handle.time > run.start
        ]
        super().__init__(study, min([load, *loads], key=lambda handle: handle.time))
        self._sides.update(dict.fromkeys(loads, True))

    def objections(self) -> Iterator[Objection]:
        # A load by another function counts as above the cut, which is safe only if no write is there.
        memory, time = self.memory, self.handle.time
        others = (
            write.handle for write in memory.writes if write.time > time and not self.is_below(write.handle)
        )
        for user in (*others, *memory.identity_uses, *memory.retained):
            yield self._relies(user)
        yield from super().objections()

    def _may_part_them(self, *_: object) -> bool:
        return True
