"""Nothing else reads a list or a sum that is reset, and nothing is reset with it on a guess."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass

from .. import messages
from ..record.graph import ITEMS, Access, tensors_in
from ..record.history import Slot, is_compound, loads_behind, signature
from ..record.stale_case import StaleCase
from ..record.study import Study
from ..record.values import Frame, Instance, StatementRun
from .obligations import Objection, Obligation
from .skipped_code import skipped_reads


@dataclass(eq=False, repr=False)
class ResetIsUnnoticed(Obligation):
    kind = "unread"
    case: StaleCase
    slots: Sequence[Slot]
    # The statement after which the update is over.
    anchor: StatementRun

    def objection(self) -> Objection | None:
        study = self.case.study
        loops = [run for run in self.anchor.stack() if isinstance(run.node, ast.For | ast.While)]
        feeding = set(loads_behind(study.history, [b.run for b in study.passes.real], 0))
        for holder, key in self.slots:
            gap = study.escapes.holders.get(holder)
            if gap and not isinstance(holder, Frame):
                return Objection(f"{study.tell(gap)}, and may need the values of earlier updates")
            if reader := self._skipped_reader((holder, key)):
                return Objection(f"another setting may read {reader}, and need the values of earlier updates")
            growing = {store.run for store in study.history.stores[holder, key]}
            for load in study.history.loads.get((holder, key), ()):
                if load not in feeding and load.run not in growing and self._wants_history(load, loops):
                    return Objection(
                        f"{study.code_at(load.run)} reads it too, and may need the values of earlier updates"
                    )
        return None

    def _skipped_reader(self, slot: Slot) -> str:
        """Words for a read that the run did not get to, as it may under another setting."""
        study, (holder, key) = self.case.study, slot
        if not (isinstance(holder, Frame) or _may_be_read_unrun(study, slot)):
            return ""
        # A list, or an entry of a dictionary, goes by the names under which its container was read.
        is_named = isinstance(holder, Frame | Instance) and key != ITEMS
        names = [slot] if is_named else [(a.holder, a.key) for a in study.record.loads if a.value is holder]
        for name in dict.fromkeys(names):
            for source, node in skipped_reads(study, *name):
                return f"`{source.code(node)}` at {messages.line_of_file(source.path, node.lineno)}"
        return ""

    def _ends_an_epoch(self, load: Access, loops: list[StatementRun]) -> bool:
        """It follows the loop of updates, in an outer loop that starts the sum afresh."""
        stores = self.case.history.stores[load.holder, load.key]
        around = [set(signature(access.run)) for access in (load, *stores)]
        beside = [loops[1:] != [] and loops[-2].node in one and loops[-1].node not in one for one in around]
        return beside[0] and any(beside[1:])

    def _wants_history(self, load: Access, loops: list[StatementRun]) -> bool:
        """A reader that runs once for each update gets that update's share. Any other spans several."""
        nodes = list(ast.walk(load.run.node)) if not is_compound(load.run.node) else []
        is_mean = any(isinstance(node, ast.Div) for node in nodes)
        if load.key != ITEMS and not (is_mean or self._ends_an_epoch(load, loops)):
            return False  # It shows the loss that was trained on.
        if loops and loops[-1].node not in signature(load.run):
            return load.time > self.anchor.start
        tests = {run.node for run in load.run.stack() if isinstance(run.node, ast.If)}
        return bool(tests - set(signature(self.anchor))) or any(isinstance(node, ast.Slice) for node in nodes)


def _may_be_read_unrun(study: Study, slot: Slot) -> bool:
    """Code that was skipped is given the container, or the tensor that it holds."""
    held = (handle for store in study.history.stores[slot] for _, handle in tensors_in(store.value))
    return slot[0] in study.escapes.readable or any(
        reached.handle is handle
        for handle in held
        for reached in study.escapes.of(handle.tensor.storage.memory)
    )
