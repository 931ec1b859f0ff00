"""Cuts a stale path along which nothing learns, such as the forward of a target network."""

from __future__ import annotations

import ast
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache
from itertools import pairwise

from ...edits import Enclose
from ...project.torch_name import torch_name
from ...record import wording
from ...record.graph import Edge, Node, Site
from ...record.history import during, frames_of, is_compound
from ...record.passes import Severed
from ...record.stale_case import StaleCase
from ...record.values import StatementRun
from ...safety.gradients import CutsIdlePath
from ...safety.obligations import Obligation, Owed, Proposal
from ...safety.settings import KeepsWorkingRuns
from .detaches import detach_at, detach_claims, detachable, quoted, severed_at


def idle_path_cuts(case: StaleCase, nodes: set[Node]) -> Iterator[Proposal]:
    """Proposals that cut these stale nodes off and leave every gradient that is used as it is."""
    first = min(nodes, key=lambda node: node.time)
    idle = (edge for _, edge in case.tainted_edges() if edge.node not in case.learning)
    on_path = {h: None for edge in idle for h in edge.back_to_op()}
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
            yield from _detach(case, [handle.site], first)
        yield from _no_grad(case, run, first)
    for site in dict.fromkeys(handle.site for handle in sorted(on_path, key=lambda handle: handle.time)):
        yield from _detach(case, [site], first)
    yield from _detach(case, _frontier(case), first)


def _frontier(case: StaleCase) -> list[Site | None]:
    """For a stale tensor with several uses: the earliest idle expression on the way to each."""
    sites: dict[Site | None, None] = {}
    # A loop brings the same expression up once for each round.
    is_usable = cache(lambda site: bool(detachable(case, site)) and _is_idle(case, severed_at(case, [site])))
    for user, edge in case.tainted_edges():
        if (user is None or user in case.learning) and edge.node not in case.learning:
            handles = [handle.site for handle in edge.back_to_op()]
            if (site := next(filter(is_usable, reversed(handles)), None)) is None:
                return []
            sites[site] = None
    return list(sites)


def _is_idle(case: StaleCase, severed: Severed) -> bool:
    return not case.passes.would_lose_gradient(severed)


def _cuts_off(case: StaleCase, severed: Severed, node: Node) -> bool:
    return not case.still_runs(node, severed) and _is_idle(case, severed)


def _detach(case: StaleCase, wanted: list[Site | None], node: Node) -> Iterator[Proposal]:
    sites = [site for site in wanted if site and detachable(case, site)]
    if not sites or sites != wanted or not _cuts_off(case, severed := severed_at(case, sites), node):
        return
    summary = f"detach {quoted(case, sites)}; no optimizer uses the gradient through it."
    owed: Owed = (*detach_claims(case, sites), *_idle(case, severed))
    yield Proposal(summary, tuple(detach_at(case, site) for site in sites), owed)


def _idle(case: StaleCase, severed: Severed) -> tuple[Obligation, ...]:
    return CutsIdlePath(case.study, severed), KeepsWorkingRuns(case, keeps_gradients=True)


def _no_grad(case: StaleCase, run: StatementRun, node: Node) -> Iterator[Proposal]:
    runs = case.history.runs_of.get(run.node, [])
    source = run.frame.source
    named = torch_name(source, run.node) if isinstance(run.node, ast.Assign) else None
    # What a call out of sight does under `no_grad` is not known.
    gaps = (gap for other in runs for gap in during(case.record.gaps, other) if gap.kind == "call")
    if (
        not named
        # It calls itself.
        or any(later.start < earlier.end for earlier, later in pairwise(runs))
        or any(during(case.record.backwards, other) for other in runs)
        or not all(map(case.study.trust.only_computes, gaps))
    ):
        return

    starts = [other.start for other in runs]

    def run_at(time: int) -> StatementRun | None:
        latest = runs[bisect_right(starts, time) - 1]
        return latest if latest.covers(time) else None

    def severed(edge: Edge) -> bool:
        if not edge.node.leaf and run_at(edge.node.time):
            return True
        if edge.handle is None or edge.handle.parent is None:
            return False
        # Most edges are made and used between two runs of the statement.
        since = bisect_right(starts, edge.node.time)
        if not edge.node.leaf and since == bisect_right(starts, edge.handle.time):
            return False
        used_in = run_at(edge.handle.time)
        return any(run_at(handle.time) not in (None, used_in) for handle in edge.handle.back_to_op())

    if _cuts_off(case, severed, node):
        edits = (Enclose(source.path, source.span(run.node), f"{named[0]}.no_grad()"), *named[1])
        summary = f"run {wording.quote(run)} under `no_grad`; no optimizer uses the gradient through it."
        yield Proposal(summary, edits, _idle(case, severed))
