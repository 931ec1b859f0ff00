"""Adds to the record what a call would, from the summary of one like it."""

from __future__ import annotations

import ast
from dataclasses import replace

from ...project.source import Source
from ...record.graph import Access, Edge, Effect, Handle, NetworkCall, Node, Save, Storage, Tensor
from ...record.values import Frame, StatementRun, Value
from ..machine import Machine
from .condensing import Part
from .results import Copier
from .signature import Signature
from .summary import Summary


class Replay:
    def __init__(self, m: Machine, summary: Summary, signature: Signature) -> None:
        self.m, self.summary, self.signature = m, summary, signature
        self.start = m.tick()
        self.given = dict(zip(summary.inputs, signature.tensors, strict=True))
        self.returned: dict[Storage, Handle] = {}
        self.ways: dict[Handle, Handle] = {}
        self.nodes: dict[Part, Node] = {}
        self.runs: dict[StatementRun, StatementRun] = {}
        self.frames: dict[Frame, Frame] = {}
        self.in_file: dict[Source, StatementRun] = {}

    def result(self, site: ast.AST) -> Value:
        m, summary = self.m, self.summary
        self._use_inputs()
        for part in summary.parts:
            self.nodes[part] = self._node(part)
        copier = Copier(m, summary.start, 0, lambda node: self.nodes[summary.tops[node]])
        result = copier.of(summary.result)
        copies = {frozen: made for _, frozen, made in copier.handles}
        for _, original in summary.originals:
            made = copies[summary.frozen[original]]
            made.parent = self._again(original, made.tensor)
            made.time = m.tick()
            m.record.handles.append(made)
        self.given |= copies
        self.returned = {h.tensor.storage: copies[frozen] for h, frozen in summary.frozen.items()}
        for part, node in self.nodes.items():
            node.saves = [self._save(save) for save in part.saves]
        self._add_events()
        self._add_gaps()
        m.gap("summary", site).summarised = summary.functions
        for run in self.runs.values():
            run.end = m.time
        return result

    def _use_inputs(self) -> None:
        m, summary = self.m, self.summary
        # The caller of the followed call may not have read its result, as this one may.
        for guard, handle in () if summary.is_used else summary.originals:
            handle.tensor.storage.memory.reads.append((handle, summary.end, summary.condition | guard))
        summary.is_used = True
        for container in self.signature.containers:
            m.load_items(container)
        for handle, shown in zip(self.signature.tensors, summary.shown, strict=True):
            tensor = handle.tensor
            tensor.array_like, tensor.dtype = shown.array_like, shown.dtype
            if shown.is_torch and not tensor.is_torch(m.condition):
                tensor.torch_on += (m.condition,)
            m.read(m.handle(tensor, handle))

    def _node(self, part: Part) -> Node:
        m, model = self.m, part.model
        node = Node(model.op, model.site, self._run(model.run), m.tick(), m.condition)
        node.edges = [Edge(guard, None, self.nodes[inner]) for guard, inner in part.inner]
        node.edges += [edge if edge.node.leaf else self._edge(edge) for edge in part.outer]
        node.needs_grad, node.may_need_grad, node.unseen = model.needs_grad, model.may_need_grad, model.unseen
        node.weighted, node.takes_data, node.saves_copies = (
            model.weighted,
            model.takes_data,
            model.saves_copies,
        )
        return node

    def _edge(self, edge: Edge) -> Edge:
        handle = edge.handle and self._outside(edge.handle)
        return Edge(edge.guard, handle, (handle and handle.tensor.node) or edge.node, edge.param)

    def _outside(self, handle: Handle) -> Handle:
        """The handle by which this call gets what the followed one got by that handle."""
        while handle not in self.given and handle.time > self.summary.start and handle.parent:
            handle = handle.parent
        return self.given.get(handle, handle)

    def _again(self, handle: Handle, tensor: Tensor) -> Handle:
        """The same way through the callee's expressions, so that a clone can be proposed on it."""
        if handle in self.given or handle.time < self.summary.start:
            return self.given.get(handle, handle)
        if handle not in self.ways:
            shares = handle.parent and handle.parent.tensor.storage is handle.tensor.storage
            parent = self._again(handle.parent, tensor) if handle.parent and shares else None
            made = self.ways[handle] = self.m.handle(tensor, parent, handle.site)
            made.run = self._run(handle.run)
        return self.ways[handle]

    def _save(self, save: Save) -> Save:
        storage = save.handle.tensor.storage
        if storage.born < self.summary.start:
            handle = self._outside(save.handle)
            if not handle.tensor.is_leaf:
                handle = self._again(save.handle, handle.tensor)
        elif storage in self.returned and not (storage.writes and self._is_spoiled(save)):
            handle = self._again(save.handle, self.returned[storage].tensor)
        else:
            return save  # Its faults, if it has any, are those of the call that was followed.
        handle.tensor.storage.is_saved = True
        condition = save.condition & ~self.summary.condition | self.m.condition
        return save._replace(handle=handle, time=self.m.time, condition=condition)

    def _is_spoiled(self, save: Save) -> bool:
        return any(save.time < write.time <= self.summary.end for write in save.handle.tensor.storage.writes)

    def _add_events(self) -> None:
        m, summary, record = self.m, self.summary, self.m.record
        time, run, condition = m.tick(), m.run, m.condition
        record.loads.extend(
            [Access(time, *slot, run, condition, value) for slot, value in summary.premises.loads.items()]
        )
        record.effects.extend(
            [Effect(e.kind, self._near(e.run), time, condition, e.subject) for e in summary.effects]
        )
        record.network_calls.extend(
            [NetworkCall(c.network, c.site, self._near(c.run), time) for c in summary.network_calls]
        )
        for use in summary.uses.values():
            handle = m.handle(use.tensor, self._outside(use), use.site)
            handle.run = self._near(use.run)
            m.read(handle)

    def _add_gaps(self) -> None:
        m, summary = self.m, self.summary
        for gap, values in summary.gaps:
            everything = (*self.given.values(), *self.signature.containers, *summary.premises.loads.values())
            reached = (
                everything
                if values is None
                else [self.given.get(v, v) if isinstance(v, Handle) else v for v in values]
            )
            again = replace(
                gap,
                run=self._run(gap.run),
                time=m.tick(),
                until=m.time,
                condition=m.condition,
                values=reached,
            )
            if gap.kind in ("lazy", "context"):
                again.since = self.start
            again.node = self.nodes[summary.tops[gap.node]] if gap.node in summary.tops else None
            if isinstance(gap.result, Handle):
                again.result = m.fresh(again.node, None, gap.result.tensor.array_like)
            m.record.gaps.append(again)

    def _run(self, model: StatementRun) -> StatementRun:
        """A statement of the followed call, with the statements around it, as if it had run again."""
        if model.start < self.summary.start:
            return self.m.run
        if model not in self.runs:
            parent = self._run(model.parent) if model.parent else self.m.run
            if model.frame not in self.frames:
                frame = self.frames[model.frame] = Frame(self.start, model.frame.source, None, parent)
                frame.function, frame.receiver = model.frame.function, model.frame.receiver
            self.runs[model] = StatementRun(
                model.node, self.frames[model.frame], parent, self.start, self.m.condition, model.grad
            )
        return self.runs[model]

    def _near(self, model: StatementRun) -> StatementRun:
        """Any statement of the call in the same file, for an event that no message places."""
        source = model.frame.source
        if source not in self.in_file:
            self.in_file[source] = self._run(model)
        return self.in_file[source]
