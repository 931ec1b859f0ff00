"""The finding for one statement that writes to a tensor."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import NamedTuple

from ..findings import Advice, Event, EventKind, Finding, Related, Severity
from ..project.source import FrameworkSource, root_of
from ..record import wording
from ..record.faults import Fault, is_forbidden
from ..record.graph import EMBEDDED, Node, Refusal, RefusalKind, Write
from ..record.study import Study
from ..safety import gate
from ..safety.obligations import Evidence, Proposal
from .registry import all_rules, rewrites
from .writes.local_aliases import piling_up
from .writes.planner import Planner

OPERATORS = {"Mult": "*", "Div": "/", "Pow": "**", "MatMult": "@", "Mod": "%"}
WHY_A_LEAF = "Frozen embeddings give a leaf after `enable_input_require_grads` or with checkpointing."
REFUSED_TARGETS: dict[RefusalKind, str] = {
    "leaf": "a leaf tensor that requires grad",
    "piece": "an output of `split`, `chunk` or `unbind`",
    "function": "a view that a custom Function returns",
    "hook": "a tensor that passes through a full backward hook",
}
CAUSES: dict[RefusalKind, tuple[EventKind, str]] = {
    "leaf": ("forward", "makes the leaf"),
    "piece": ("split", "returns views of one tensor"),
    "function": ("forward", "returns a view of its input"),
    "hook": ("hook", "makes the module's inputs and outputs views"),
}
CALLER = "the caller's backward"
WAITS = Advice(remedy="repair the earlier writes to this tensor first, then check again.")
OLD_GRAPH = Advice(remedy="cut the graph that an earlier update has left first, then check again.")
INSTALLED = Advice(
    "the write is in an installed package, and no flag turns it off",
    "hook a layer whose output is not written to, such as a whole block, "
    "or call `output.register_hook(...)` in a forward hook instead.",
)


class _Story(NamedTuple):
    headline: str
    timeline: tuple[Event, ...] = ()
    related: tuple[Related, ...] = ()
    remarks: tuple[str, ...] = ()


def write_finding(study: Study, evidence: Evidence, writes: list[Write], faults: list[Fault]) -> Finding:
    faults = sorted(faults, key=lambda fault: not fault.certain)
    planner = Planner(study, evidence, writes, faults, rewrites)
    forbidden = planner.forbidden
    write = forbidden[0] if forbidden else faults[0].write if faults else writes[0]
    rule = next(rule for rule in all_rules() if rule.covers_write(write, faults))
    is_certain = write.refusal.certain if forbidden and write.refusal else bool(faults and faults[0].certain)
    severity: Severity = "error" if is_certain else "warning" if faults or forbidden else "note"
    proposals: Iterable[Proposal] = ()
    is_old = bool(faults) and not forbidden and all(_is_in_old_graph(study, fault) for fault in faults)
    advice: Advice | None = OLD_GRAPH if is_old else WAITS
    if not (planner.waits or is_old):
        proposals, advice = rule.plan(planner) if rule.plan else (planner.proposals(), None)
    calls = {one.run.frame for one in writes if one.handle.tensor.storage is write.handle.tensor.storage}
    if faults and not forbidden and len(calls) > 1:
        doubt = piling_up(write.run.frame.source, write.run.node)
        proposals = (proposal.owing(*doubt) for proposal in proposals)
    repairs, refusal = gate.judge(proposals, evidence)
    if severity == "note":
        # A write that breaks nothing is worth no risk.
        repairs = tuple(repair for repair in repairs if repair.safe)
    headline, timeline, related, remarks = _story(write, faults[0] if faults and not forbidden else None)
    key = _key(write) if severity != "note" else "note " + _key(write)
    # Each caller that saves the tensor has a fault of its own, which one repair need not fix for the others.
    keys = frozenset({f"{key} {wording.scope_name(fault.node.run)}" for fault in faults})
    keys |= {key} if forbidden or not faults else set()
    advice = advice or _advice(planner, write, refusal, severity != "note")
    return Finding(
        wording.write_place(write),
        rule.name,
        severity,
        headline,
        related,
        repairs,
        advice,
        keys,
        timeline=timeline,
        remarks=remarks + wording.assumptions(study.conventions_behind(faults)),
        alternative=_alternative(planner) if repairs and rule.name != "leaf-write" else "",
    )


def _is_in_old_graph(study: Study, fault: Fault) -> bool:
    """Only a graph that has outlived its step gets to this save, and the fault goes with that graph."""
    stale = (
        one for one in study.failing.get(fault.backward, ()) if not isinstance(one, Fault) or one.certain
    )
    earlier = (one for one in study.passes.runners.get(fault.node, ()) if one.time < fault.write.time)
    return any(stale) and any(one.site is fault.backward.site for one in earlier)


def _alternative(planner: Planner) -> str:
    proposal, reader = planner.plainest() or (None, None)
    if not (proposal and reader) or planner.site.source.is_framework:
        return ""
    return (
        f"if no other code is meant to see the change, {proposal.summary} "
        f"The fix does not do that, since {reader.reason}."
    )


def _advice(planner: Planner, write: Write, refusal: str, faulty: bool) -> Advice:
    if write.run.frame.source.is_framework and not refusal and write.refusal:
        return INSTALLED
    if not refusal and write.is_borrowed:
        refusal = "the tensor comes from a caller, which may rely on seeing the change"
    why = refusal or "the statement has no out-of-place form that is sure to give the same values"
    return Advice(why, _remedy(planner, write) if faulty else "")


def _remedy(planner: Planner, write: Write) -> str:
    if plainest := planner.plainest():
        return f"{plainest[0].summary[:-1]}, and hand the new tensor to the code that must see the change."
    saves = (fault.save.handle for fault in planner.faults if fault.save.what == "input")
    if saved := next((one for one in saves if isinstance(one.site, ast.expr)), None):
        return f"add `.clone()` to {planner.study.code_at(saved.run, saved.site)}, so that a copy is saved."
    return f"let {wording.writer(write)} write to a `.clone()`, and use that copy from there on."


def _story(write: Write, fault: Fault | None) -> _Story:
    if fault:
        return _spoiled(fault)
    if write.refusal and is_forbidden(write):
        return _refused(write, write.refusal)
    return _Story(f"{wording.writer(write)} writes in place, but no backward was seen to need the old value.")


def _saver(node: Node) -> str:
    name = node.op.removesuffix("=")
    if name and not node.unseen:
        return f"`{OPERATORS.get(name, name)}`"
    return wording.quote(node.run, getattr(node.site, "func", node.site))


def _saves(fault: Fault) -> str:
    save = fault.save
    what = f"its {save.what}" if save.what in ("input", "output") else "the tensor"
    if fault.node.unseen:
        return f"is assumed to save {what}"
    saves = f"saves {what}" + " if the other operand needs a gradient" * (not save.certain)
    saves += f" (in {save.only_in})" if save.only_in else ""
    return saves + " (unless autocast gave it a copy)" * (save.checked is None)


def _spoiled(fault: Fault) -> _Story:
    node, write, backward = fault.node, fault.write, fault.backward
    needed = f"that {wording.the_backward(backward)} needs"
    headline, effect = f"{wording.writer(write)} overwrites a tensor {needed}.", "overwrites it"
    if write.kind == "flag":
        headline, effect = f"`inplace=True` overwrites a tensor {needed}.", "overwrites it (`inplace=True`)"
        flag, call = wording.write_place(write), wording.place(write.run, write.site)
        if write.site is node.site and flag != call:  # One call runs both layers, as in a `Sequential`.
            effect = f"overwrites it in the layer from {wording.line(flag, call)} (`inplace=True`)"
    elif write.kind == "lookup":
        headline = f"{wording.writer(write)} rescales a weight {needed}."
        effect = "rescales it in place (`max_norm`)"
    moments = [
        wording.Moment(node.time, "forward", node.run, node.site, _saves(fault), _saver(node)),
        wording.Moment(write.time, "write", write.run, write.site, effect),
    ]
    related = [
        wording.related("saved", node.run, node.site),
        wording.related("written", write.run, write.site),
    ]
    if backward.real:
        timeline = wording.timeline(*moments, wording.needing(backward, "needs the old value"))
        related.append(wording.related("backward", backward.run, backward.site))
    else:
        timeline = (*wording.timeline(*moments), Event("backward", None, "will need the old value", CALLER))
    return _Story(headline, timeline, tuple(related), (wording.WRONG_GRADIENT,) * (fault.raises is False))


def _refused(write: Write, refusal: Refusal) -> _Story:
    source = write.run.frame.source
    actor = "`inplace=True`" if write.kind == "flag" else wording.writer(write)
    if source.is_framework:
        is_layer = write.kind == "flag" and "inplace" not in source.code(write.site)
        actor = f"In an installed network, {'an in-place activation' if is_layer else wording.writer(write)}"
    writes = "writes" if refusal.certain else "may write"
    written = wording.related("written", write.run, write.site)
    timeline = [Event("write", written.place, "raises an error" if refusal.certain else "may raise an error")]
    if refusal.cause and (made_at := refusal.cause[0].place(refusal.cause[1])) != written.place:
        kind, effect = CAUSES[refusal.kind]
        timeline.insert(0, Event(kind, made_at, effect))
    return _Story(
        f"{actor} {writes} in place to {REFUSED_TARGETS[refusal.kind]}, which autograd refuses.",
        tuple(timeline),
        (written,),
        (WHY_A_LEAF,) * (refusal.kind == "leaf" and write.handle.tensor.label == EMBEDDED),
    )


def _key(write: Write) -> str:
    if write.flag and write.flag.origin:
        source, literal = write.flag.origin
        if isinstance(source, FrameworkSource):
            return f"flags of {source.label} {literal.lineno}"
        return f"{source.path} flag {getattr(source.scope_of(literal), 'name', '')}"
    target = write.site.target if isinstance(write.site, ast.AugAssign) else write.site
    root = root_of(target) if isinstance(target, ast.expr) else write.run.node
    name = write.run.frame.source.fingerprint(wording.located(write.run, root))
    return f"{wording.scope_name(write.run)} {write.kind} {name}"
