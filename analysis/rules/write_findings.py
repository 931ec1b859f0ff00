"""The finding for one statement that writes to a tensor."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from ..findings import Advice, Finding, Related, Severity
from ..project.source import FrameworkSource, root_of
from ..record import wording
from ..record.faults import Fault, is_forbidden
from ..record.graph import EMBEDDED, Node, Refusal, RefusalKind, Write
from ..record.study import Study
from ..safety import gate
from ..safety.obligations import Evidence, Proposal
from .registry import all_rules, rewrites
from .writes.planner import Planner

OPERATORS = {"Mult": "*", "Div": "/", "Pow": "**", "MatMult": "@", "Mod": "%"}
WHY_A_LEAF = " Frozen embeddings give a leaf after `enable_input_require_grads` or with checkpointing."
# `{}` is where the cause stands, if it was seen.
REFUSED_TARGETS: dict[RefusalKind, str] = {
    "leaf": "a leaf tensor that requires grad{}",
    "piece": "an output of split, chunk or unbind{}",
    "function": "a view that a custom Function returns{}",
    "hook": "a tensor that passes through a full backward hook{}",
}
WAITS = Advice(remedy="Its repair is planned once the earlier writes to this tensor are repaired.")
INSTALLED = Advice(
    "no flag turns that write off",
    "Hook a layer whose output is not written to, such as a whole block, "
    "or call `output.register_hook(...)` in a forward hook instead.",
)


def write_finding(study: Study, evidence: Evidence, writes: list[Write], faults: list[Fault]) -> Finding:
    faults = sorted(faults, key=lambda fault: not fault.certain)
    planner = Planner(study, evidence, writes, faults, rewrites)
    forbidden = planner.forbidden
    write = forbidden[0] if forbidden else faults[0].write if faults else writes[0]
    rule = next(rule for rule in all_rules() if rule.covers_write(write, faults))
    is_certain = write.refusal.certain if forbidden and write.refusal else bool(faults and faults[0].certain)
    severity: Severity = "error" if is_certain else "warning" if faults or forbidden else "note"
    proposals: Iterable[Proposal] = ()
    advice: Advice | None = WAITS
    if not planner.waits:
        proposals, advice = rule.plan(planner) if rule.plan else (planner.proposals(), None)
    repairs, refusal = gate.judge(proposals, evidence)
    if severity == "note":
        # A write that breaks nothing is worth no risk.
        repairs = tuple(repair for repair in repairs if repair.safe)
    story, related = _story(write, faults[0] if faults and not forbidden else None)
    story += wording.trusting(study.conventions_behind(faults))
    key = _key(write) if severity != "note" else "note " + _key(write)
    # Each caller that saves the tensor has a fault of its own, which one repair need not fix for the others.
    keys = frozenset({f"{key} {wording.scope_name(fault.node.run)}" for fault in faults})
    keys |= {key} if forbidden or not faults else set()
    advice = advice or _advice(write, refusal, severity != "note")
    return Finding(wording.write_place(write), rule.name, severity, story, related, repairs, advice, keys)


def _advice(write: Write, refusal: str, faulty: bool) -> Advice:
    if write.run.frame.source.is_framework and not refusal and write.refusal:
        return INSTALLED
    if not refusal and write.is_borrowed:
        refusal = "the tensor is not this code's own, and a caller may rely on the write"
    why = refusal or "the statement has no out-of-place form that is sure to give the same values"
    remedy = "Compute a new tensor instead, and hand it to whatever reads the old one." if faulty else ""
    return Advice(why, remedy, "write")


def _story(write: Write, fault: Fault | None) -> tuple[str, tuple[Related, ...]]:
    written = wording.related("written", write.run, write.site)
    if fault:
        saved = wording.related("saved", fault.node.run, fault.node.site)
        needed = wording.related("backward", fault.backward.run, fault.backward.site)
        return _spoiled(fault), (saved, written, needed) if fault.backward.real else (saved, written)
    if write.refusal and is_forbidden(write):
        return _refused(write, write.refusal), (written,)
    action = f"{wording.writer(write)} writes in place to a tensor in a graph"
    return f"{action}; no backward in sight needs the old value.", ()


def _saver(node: Node) -> str:
    name = node.op.removesuffix("=")
    return (
        f"`{OPERATORS.get(name, name)}`" if name and not node.unseen else wording.quote(node.run, node.site)
    )


def _spoiled(fault: Fault) -> str:
    node, save, write, here = fault.node, fault.save, fault.write, wording.write_place(fault.write)
    at = wording.line_of(node, here)
    what = "its output" if save.what == "output" else "it"
    if node.unseen:
        saved = f"{_saver(node)} at {at} is out of sight, and is assumed to save its {save.what}"
    else:
        saved = f"{_saver(node)} at {at} saved {what}" + (" as an input" if save.what == "input" else "")
        saved += "" if save.certain else " if the other operand needs a gradient"
        saved += f" (in {save.only_in})" if save.only_in else ""
        saved += " (unless autocast gave it a copy)" if save.checked is None else ""
    actor = wording.writer(write)
    if write.kind == "flag":
        written_at = wording.line_of(write, here)
        action = f"With inplace=True, {actor} at {written_at} overwrites its input"
    elif write.kind == "lookup":
        action = f"{actor} rescales its weight (max_norm) in place"
    else:
        action = f"{actor} overwrites a tensor in place"
    return f"{action}, but {saved}, and {wording.needed_by(fault.backward, here)}."


def _refused(write: Write, refusal: Refusal) -> str:
    here = wording.write_place(write)
    actor = wording.writer(write)
    at = wording.line_of(write, here)
    if write.run.frame.source.is_framework:
        is_layer = write.kind == "flag" and "inplace" not in write.run.frame.source.code(write.site)
        actor = f"In the installed network of {at}, {'an in-place activation' if is_layer else actor}"
    elif write.kind == "flag":
        actor = f"With inplace=True, {actor} at {at}"
    made_at = refusal.cause[0].place(refusal.cause[1]) if refusal.cause else here
    cause = f" (see {wording.line(made_at, here)})" if made_at != here else ""
    target = REFUSED_TARGETS[refusal.kind].format(cause)
    why = WHY_A_LEAF if refusal.kind == "leaf" and write.handle.tensor.label == EMBEDDED else ""
    writes = "writes" if refusal.certain else "may write"
    return f"{actor} {writes} in place to {target}, which autograd refuses.{why}"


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
