"""`retain_graph=True`: where it is needless, and where it is missing."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from .. import wording
from ..edits import Edit, SetKeyword
from ..findings import Cut, Finding, Repair
from ..record.graph import Backward, Edge, Handle, Node
from ..record.passes import Passes
from ..record.record import Record
from .cuts import cut_at


def retaining(backward: Backward) -> Edit | None:
    site, source = backward.site, backward.run.frame.source
    if not isinstance(site, ast.Call) or (len(site.args) > 1 and backward.accumulates):
        return None
    if any(k.arg == "retain_graph" and not isinstance(k.value, ast.Constant) for k in site.keywords):
        return None
    return SetKeyword(source.path, source.span(site), "retain_graph", "True")


def _spelled_out(backward: Backward) -> bool:
    keywords = {k.arg: k.value for k in backward.site.keywords} if isinstance(backward.site, ast.Call) else {}
    return getattr(keywords.get("retain_graph"), "value", None) is True and "create_graph" not in keywords


def _may_be_needed(passes: Passes, backward: Backward) -> bool:
    record = passes.record
    for node in passes.nodes(backward):
        if node.leaf:
            continue
        later = (other for other in passes.runners[node] if other.time > backward.time)
        if (
            node.op == "input"
            and node.time
            and any(e.handle and e.handle.tensor.array_like for e in _into(passes, backward, node))
        ):
            return True
        if node.op != "input" and any(record.possible(other.path | backward.path) for other in later):
            return True
        if node.op != "input" and any(not b.real and node in passes.nodes(b) for b in record.backwards):
            return True
        for edge in node.edges:
            if edge.handle and _is_kept_out_of_sight(edge.handle):
                return True
    if not backward.roots or any(
        root.node.op == "input" or (root.handle and _is_kept_out_of_sight(root.handle))
        for root in backward.roots
    ):
        return True
    skipped = (block for block, _, _ in record.skipped)
    return record.exhausted or any(
        isinstance(node, ast.Attribute) and node.attr in ("backward", "grad")
        for block in skipped
        for statement in block
        for node in ast.walk(statement)
    )


def _into(passes: Passes, backward: Backward, target: Node) -> list[Edge]:
    return [
        edge
        for node in passes.nodes(backward)
        for edge in node.edges
        if edge.node is target and not node.unseen
    ]


def _is_kept_out_of_sight(handle: Handle) -> bool:
    tensor = handle.tensor
    computed = tensor.node is not None and not tensor.is_leaf and tensor.node.op != "input"
    return computed and any(kept.tensor is tensor for kept in tensor.storage.memory.escapes)


def _by_site(passes: Passes) -> dict[ast.AST, list[Backward]]:
    found: dict[ast.AST, list[Backward]] = {}
    for backward in filter(_spelled_out, passes.real):
        found.setdefault(backward.site, []).append(backward)
    return found


def needed_retains(record: Record) -> set[Cut]:
    passes = Passes(record)
    return {
        cut_at("retain", executions[0].run.frame.source, site)
        for site, executions in _by_site(passes).items()
        if any(_may_be_needed(passes, backward) for backward in executions)
    }


def needless_retains(passes: Passes) -> Iterator[Finding]:
    for site, executions in _by_site(passes).items():
        if not any(_may_be_needed(passes, backward) for backward in executions):
            run = executions[0].run
            source = run.frame.source
            edit = SetKeyword(source.path, source.span(site), "retain_graph", None)
            repair = Repair("drop it.", (edit,), cuts=(cut_at("retain", source, site),))
            story = "No later backward uses this graph, so `retain_graph=True` only holds on to memory."
            key = frozenset({f"note {source.path} retain {source.fingerprint(site)}"})
            yield Finding(
                wording.place(run, site), "needless-retain-graph", "note", story, (), (repair,), "", key
            )
