"""Makes a summary from the record of a call that has just ended."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from ...findings import LineRange
from ...record.gaps import Gap
from ...record.graph import Handle, Memory, Save, Tensor, tensors_in
from ...record.history import between
from ...record.values import Choice, Const, Dict, External, Holder, Instance, Modes, Plain, Seq, Value
from ..machine import Machine
from .condensing import condense
from .premises import Premises
from .results import Copier, Unfit
from .signature import Signature, is_untested
from .summary import Shown, SummarisedGap, Summary


class Start(NamedTuple):
    time: int
    decisions: int
    modes: Modes
    runs: int
    traces: Hashable

    @classmethod
    def now(cls, m: Machine, signature: Signature) -> Start:
        return cls(m.tick(), m.decisions, m.modes, len(m.record.runs), _traces(m, signature))


def _traces(m: Machine, signature: Signature) -> Hashable:
    """Counts the events that no summary has a place for."""
    record = m.record
    memories = (handle.tensor.storage.memory for handle in signature.tensors)
    lasting: list[Sequence[Any]] = [record.backwards, record.steps, record.discards, record.leaves]
    lasting += record.optimizers, record.flags, record.hooks
    lasting += (uses for each in memories for uses in (each.writes, each.identity_uses, each.retained))
    return tuple(map(len, lasting))


def learn(m: Machine, start: Start, signature: Signature, result: Value, may_build_graph: bool) -> Summary:
    """Raises Unfit."""
    _check_no_trace(m, start, signature)
    record, since = m.record, start.time
    copier = Copier(m, since, m.condition, lambda node: node)
    frozen = copier.of(result)
    originals = [(guard, handle) for guard, handle, _ in copier.handles]
    copies = {handle: made for _, handle, made in copier.handles}
    returned = {handle.tensor.storage for handle in copies}
    if not copier.are_apart() or not all(_is_new(handle, since) for _, handle, _ in copier.handles):
        raise Unfit
    roots = list(dict.fromkeys(h.tensor.node for _, h, _ in copier.handles if h.tensor.node))
    if (roots and not may_build_graph) or any(root.time < since for root in roots):
        raise Unfit

    new_tests = (1 << 3 * m.decisions) - (1 << 3 * start.decisions)
    given: set[Value] = {*signature.containers, *signature.tensors}
    premises = Premises(m, since, m.consulted | new_tests, given)
    premises.add_loads(between(record.loads, since, m.time + 1))
    shown = [
        Shown(t.array_like, t.is_torch(m.condition), t.dtype) for t in (h.tensor for h in signature.tensors)
    ]
    pinned = _pinned(m, signature, bool(roots))
    summary = Summary(
        since, m.time, m.condition, premises, signature.tensors, shown, pinned, frozen, originals, copies
    )

    def matters(save: Save) -> bool:
        storage = save.handle.tensor.storage
        is_spoiled = storage.born >= since and bool(storage.writes) and storage.writes[-1].time > save.time
        summary.is_faulty |= is_spoiled
        return is_spoiled or storage.born < since or storage in returned

    summary.parts, summary.tops = condense(roots, since, m.condition, _holders(m) if roots else {}, matters)
    _add_events(m, summary, signature)
    if roots:
        frames = {run.frame for run in record.runs[start.runs :]}
        entered = frozenset(LineRange.of(f.source.path, f.function.node) for f in frames if f.function)
        inner = (gap.summarised for gap in between(record.gaps, since, m.time))
        summary.functions = entered.union(*inner)
    return summary


def _check_no_trace(m: Machine, start: Start, signature: Signature) -> None:
    record, since, end = m.record, start.time, m.time + 1
    changes = (s for s in between(record.stores, since, end) if not s.run.frame.importing)
    if (
        _traces(m, signature) != start.traces
        or m.modes != start.modes
        or any(store.holder.born < since for store in changes)
        or any(effect.kind in ("mode", "consumes") for effect in between(record.effects, since, end))
        or not all(_is_new(write.handle, since) for write in between(record.writes, since, end))
    ):
        raise Unfit


def _holders(m: Machine) -> dict[Tensor, tuple[Instance, ...]]:
    lists = [(o, o.content.entries) for o in m.record.optimizers if isinstance(o.content, Seq)]
    key = "holders", sum(len(entries) for _, entries in lists)
    found: dict[Tensor, tuple[Instance, ...]] = m.memo.setdefault(key, {})
    if not found:
        for optimizer, entries in lists:
            for _, held in entries:
                if isinstance(held, Handle):
                    found[held.tensor] = (*found.get(held.tensor, ()), optimizer)
    return found


def _is_new(handle: Handle, since: int) -> bool:
    tensor, memory = handle.tensor, handle.tensor.storage.memory
    if memory.born < since or tensor.storage.born < since:
        return False
    return not (tensor.weights or tensor.members or memory.identity_uses or memory.retained)


def _pinned(m: Machine, signature: Signature, has_graph: bool) -> dict[int, Hashable]:
    """A test of an argument may have chosen the graph, or its known outcome may have hidden a branch."""
    tests_matter = bool(m.condition & (m.consulted | m.consulted << 1 | m.consulted >> 1))
    pinned: dict[int, Hashable] = {}
    for position, handle in enumerate(signature.tensors):
        tensor = handle.tensor
        is_data = tensor.array_like or "shape" in (tensor.derived or ())
        is_tested = bool(tensor.outcome or tensor.derived)
        if tensor.members or tensor.weights or (is_tested and (tests_matter or (has_graph and not is_data))):
            pinned[position] = tensor
    for position, plain in enumerate(signature.plains if has_graph else (), len(signature.tensors)):
        if not is_untested(plain):
            pinned[position] = plain
    return pinned


def _add_events(m: Machine, summary: Summary, signature: Signature) -> None:
    record, since, end = m.record, summary.start, m.time + 1
    summary.effects = list({(e.kind, e.subject): e for e in between(record.effects, since, end)}.values())
    calls = {called.network: called for called in between(record.network_calls, since - 1, end)}
    summary.network_calls = list(calls.values())
    for network in calls:
        summary.premises.add(network)
    held = {handle.tensor for handle in summary.premises.held_tensors()}
    for handle in between(record.handles, since, end) if held else ():
        if handle.tensor in held and handle.site:
            summary.uses.setdefault(handle.tensor, handle)
    shared = {handle.tensor.storage.memory: handle for handle in summary.inputs}
    shared |= {handle.tensor.storage.memory: frozen for handle, frozen in summary.frozen.items()}
    gaps: dict[Hashable, SummarisedGap] = {}
    for gap in between(record.gaps, since, end):
        try:
            reached = (v for value in gap.values for v in _reached(value, since, shared, signature))
            values: tuple[Value, ...] | None = tuple(dict.fromkeys(reached))
        except Unfit:
            values = None
        if values != () or _counts_by_itself(gap, summary):
            gaps.setdefault(
                (gap.kind, gap.site, gap.node in summary.tops and gap.node, values),
                SummarisedGap(gap, values),
            )
    summary.gaps = list(gaps.values())


def _counts_by_itself(gap: Gap, summary: Summary) -> bool:
    if gap.kind in ("lazy", "context"):
        return any(gap.covers(node.time) for node in summary.tops)
    return gap.kind in ("call", "library") or gap.for_want_of_work or gap.node in summary.tops


def _reached(value: Value, since: int, shared: dict[Memory, Handle], signature: Signature) -> Iterator[Value]:
    """What outlives the call, of all that a gap which is given this value could reach."""
    if isinstance(value, Handle):
        memory = value.tensor.storage.memory
        if memory in shared or memory.born < since:
            yield shared.get(memory, value)
    elif isinstance(value, Choice):
        for _, option in value.options:
            yield from _reached(option, since, shared, signature)
    elif isinstance(value, Seq | Dict) and value.born > since:
        for _, handle in tensors_in(value):
            yield from _reached(handle, since, shared, signature)
    elif isinstance(value, Holder) and value.born < since and value not in signature.containers:
        yield value
    elif not isinstance(value, Const | Plain | External):
        raise Unfit
