"""Finds the ops that are given a piece of a split after the whole tensor was written."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from ...project.source import dotted
from ...record import guards
from ...record.faults import is_forbidden
from ...record.graph import Edge, Handle, Node, Write
from ...record.history import between
from ...record.passes import reach
from ...record.study import Study
from ...record.values import Seq


class LateUse(NamedTuple):
    # The whole tensor, as it was when torch made the pieces.
    split: Handle
    write: Write
    piece: Handle
    user: Node


def detect(study: Study) -> list[LateUse]:
    return study.once(_all_late_uses)


def _all_late_uses(study: Study) -> list[LateUse]:
    return list(_late_uses(study))


def _late_uses(study: Study) -> Iterator[LateUse]:
    record = study.record
    written = {write.handle.tensor.storage for write in record.writes if _counts(write)}
    if not (written and any(handle.piece and handle.tensor.storage in written for handle in record.handles)):
        return
    # The record keeps no list of nodes, but each result has a handle.
    made = {handle.tensor.node: None for handle in record.handles if handle.tensor.node}
    nodes = {*made, *reach(Edge(0, None, node) for node in made)}
    for node in sorted((node for node in nodes if not node.unseen), key=lambda node: node.time):
        for edge in node.edges:
            piece = edge.handle
            if piece and edge.node.needs_grad and (split := _split_of(piece)):
                for write in filter(_counts, between(piece.tensor.storage.writes, split.time, node.time)):
                    use = LateUse(split, write, piece, node)
                    if _is_sure(study, use, node.condition | edge.guard | piece.condition):
                        yield use


def _counts(write: Write) -> bool:
    """Refused writes and updates of weights have rules of their own."""
    is_own = not (is_forbidden(write) or write.on_leaf or write.run.frame.source.is_framework)
    return is_own and write.certain and write.counted is True and write.kind not in ("weights", "lookup")


def _split_of(piece: Handle) -> Handle | None:
    refusal = piece.refusal
    view = refusal.view if refusal and refusal.kind == "piece" and refusal.certain else None
    if not (view and view.tensor is piece.tensor and view.parent and view.piece):
        return None
    # A row is made in its round here, but torch unbinds them all when the loop begins.
    return view.parent if isinstance(view.piece[0], Seq) or _is_looped_over(view.parent) else view


def _is_looped_over(whole: Handle) -> bool:
    outer = whole.run.frame.source.parent(whole.site) if whole.site else None
    if isinstance(outer, ast.Call):
        return dotted(outer.func) in ("enumerate", "zip")
    return isinstance(outer, ast.For) and outer.iter is whole.site


def _is_sure(study: Study, use: LateUse, condition: int) -> bool:
    split, write, piece, user = use
    record = study.record
    # Two unknown tests may exclude each other, so one of the two events must bring the other with it.
    is_implied = guards.implies(condition, write.condition) or guards.implies(
        write.condition | split.condition, condition
    )
    if not (split.run.grad and is_implied and record.possible(condition | write.condition)):
        return False
    if split.tensor.not_torch_on:
        return False  # It is used as a list too.
    if record.is_open and user.run.stack()[0] is not split.run.stack()[0]:
        return False  # The order of the calls is only the driver's idea.
    if not record.maybe_views.isdisjoint(set(piece.lineage()) ^ set(write.handle.lineage())):
        return False
    times = split.time, write.time, user.time
    return not any(gap.covers(time) for gap in study.gaps_of("context", "lazy") for time in times)
