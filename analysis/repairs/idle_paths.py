"""Cuts a stale path along which nothing learns, such as the forward of a target network."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from .. import wording
from ..edits import Detach, Enclose
from ..findings import Repair
from ..record.graph import Edge, Handle, Node, Site
from ..record.history import during, frames_of, is_compound
from ..record.passes import Severed
from ..record.values import Run
from .stale_case import StaleCase, through
from .torch_name import torch_name


def idle_path_cuts(case: StaleCase, nodes: set[Node]) -> Iterator[Repair]:
    """Repairs that cut these stale nodes off and leave every gradient that is used as it is."""
    first = min(nodes, key=lambda node: node.time)
    on_path = {h: None for _, edge in case.tainted_edges() if edge.handle for h in edge.handle.journey()}
    for frame in frames_of(first.run)[::-1]:
        run = first.run.within(frame)
        if (
            run is None
            or is_compound(run.node)
            or run.covers(case.backward.time)
            or run.covers(case.last.time)
        ):
            continue
        inside = [handle for handle in on_path if handle.run is run and isinstance(handle.site, ast.Call)]
        for handle in sorted(inside, key=lambda handle: -handle.time):
            if repair := _detach(case, handle, first):
                yield repair
        if repair := _no_grad(case, run, first):
            yield repair
    for handle in sorted(on_path, key=lambda handle: handle.time):
        if repair := _detach(case, handle, first):
            yield repair


def _cuts_off(case: StaleCase, severed: Severed, node: Node) -> bool:
    return node not in case.executed_without(severed) and case.changes_no_gradient(severed)


def detachable(case: StaleCase, site: Site | None) -> list[Handle]:
    """Every value of the expression, if `.detach()` may be written after it."""
    if (
        site is None
        or site in case.record.not_tensors
        or isinstance(site, ast.arg)
        or isinstance(getattr(site, "ctx", None), ast.Store)
    ):
        return []
    handles = case.handles_at.get(site, [])
    written = any(w.handle.tensor.storage is h.tensor.storage and w.time > h.time and w.recorded
                  for h in handles for w in h.tensor.storage.writes)  # fmt: skip
    editable = all(handle.run.frame.source.path in case.record.project.texts for handle in handles)
    return handles if editable and not written and all(handle.tensor.array_like for handle in handles) else []


def _detach(case: StaleCase, handle: Handle, node: Node) -> Repair | None:
    handles = detachable(case, handle.site)
    if not handles or not _cuts_off(case, through(handles), node):
        return None
    assert handle.site
    source = handle.run.frame.source
    name = wording.quote(handle.run, handle.site)
    summary = f"detach {name}; no optimizer uses the gradient that flows through it."
    return Repair(summary, (Detach(source.path, source.span(handle.site)),))


def _no_grad(case: StaleCase, run: Run, node: Node) -> Repair | None:
    runs = case.history.runs_of.get(run.node, [])
    source = run.frame.source
    named = torch_name(source, run.node) if isinstance(run.node, ast.Assign) else None
    if not named or any(during(case.record.backwards, other) for other in runs):
        return None

    def severed(edge: Edge) -> bool:
        made = [edge.node.time, *(h.time for h in (edge.handle.journey() if edge.handle else ()))]
        return (not edge.node.leaf and any(other.covers(time) for other in runs for time in made[:1])) or (
            edge.handle is not None
            and any(r.covers(t) and not r.covers(edge.handle.time) for r in runs for t in made[1:])
        )

    if not _cuts_off(case, severed, node):
        return None
    edits = (Enclose(source.path, source.span(run.node), f"{named[0]}.no_grad()"), *named[1])
    return Repair(
        f"run {wording.quote(run)} under `no_grad`; no optimizer uses the gradient through it.", edits
    )
