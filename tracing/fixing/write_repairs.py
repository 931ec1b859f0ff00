"""Puts a traced write to the rules and the gate. No repair is trusted until a new run confirms it."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest

from ...analysis.findings import Claim, Repair
from ...analysis.models.torch.ops import table
from ...analysis.rules.leaf_write.rule import under_no_grad
from ...analysis.rules.registry import rewrites
from ...analysis.rules.writes.local_aliases import piling_up
from ...analysis.rules.writes.write_site import WriteSite, clone_expression, combined
from ...analysis.safety import gate
from ...analysis.safety.evidence import TracedEvidence
from ...analysis.safety.obligations import Proposal
from ..recording import StackFrame, TracedFault
from ..report.syntax import File, Files
from ..report.user_code import UserCode, import_path
from .single_views import single_views
from .write_sites import (
    REFERENCES,
    adds_offset,
    fills_fixed_entries,
    may_be_aliased,
    sets_parameter,
    traced_site,
    written_expression,
)

_PLAIN_OPS = ("torch/nn/functional.py", "torch/functional.py", "torch/_tensor.py")


@dataclass(frozen=True)
class Option:
    repair: Repair
    # It cannot change a value, whatever the program does, so it needs no comparison.
    by_construction: bool = False


def options_for(faults: Sequence[TracedFault], files: Files, user_code: UserCode) -> list[Option]:
    """For the faults of one write: the safe ones first, each kind best first."""
    fault = faults[0]
    frame = user_code.nearest(fault.written)
    if frame is None:
        return []
    file, site = files[frame.path], traced_site(faults, frame, files, user_code)
    aliased: dict[Claim, bool] = {}
    # Each with whether it is right by construction.
    proposals: list[tuple[Proposal, bool]] = []
    if site and fault.kind == "leaf":
        enclosed = under_no_grad(file, site.statement, site.node, file.span(site.statement))
        proposals += [(proposal, True) for proposal in enclosed]
        if adds_offset(site, fault, user_code) or fills_fixed_entries(site, fault):
            proposals = [(proposal, True) for proposal in islice(rewrites(site), 1)]
    elif site:
        for proposal, target in _at_the_write(site, fault, frame, file):
            proposals.append((proposal, False))
            for claim in proposal.obligations:
                if isinstance(claim, Claim) and claim.at != "flag":
                    is_view = claim.at == "write" and fault.through_view
                    # A write that torch refuses has never reached a reader, on any path.
                    aliased[claim] = fault.kind != "view" and (is_view or may_be_aliased(target, file))
    if fault.kind != "leaf":
        proposals += _clones_at_saves(faults, files, user_code)
    if fault.kind == "overwritten":
        doubt = piling_up(file, file.statement(frame))
        proposals = [(proposal.owing(*doubt), certain) for proposal, certain in proposals]
    evidence = TracedEvidence(
        frozenset(filter(aliased.get, aliased)), site is not None and sets_parameter(site, fault, user_code)
    )
    judged = (
        Option(repair, certain)
        for one, certain in proposals
        for repair in gate.judge([one], evidence).repairs
    )
    options = sorted(dict.fromkeys(judged), key=lambda option: not option.repair.safe)
    piece = (
        site
        and fault.kind == "view"
        and not fault.is_stale_view
        and written_expression(site.statement, fault)
    )
    views = single_views(file, piece) if piece else None
    return [*options, *([Option(gate.proved_by_run(views))] if views else [])]


def _at_the_write(
    site: WriteSite, fault: TracedFault, frame: StackFrame, file: File
) -> Iterator[tuple[Proposal, ast.expr | None]]:
    """Each with the expression for the tensor that it parts from its aliases."""
    target = written_expression(site.statement, fault)
    yield from ((proposal, target) for proposal in rewrites(site))
    # A layer or a library writes to what it is given.
    for call in (node for node in file.nodes(frame) if isinstance(node, ast.Call) and site.kind == "flag"):
        for argument in operands_of(call, receiver=False):
            summary = f"pass a clone of `{file.code(argument)}`."
            yield clone_expression(file, argument)._replace(summary=summary), argument


def _clones_at_saves(
    faults: Sequence[TracedFault], files: Files, user_code: UserCode
) -> Iterator[tuple[Proposal, bool]]:
    """Each makes one choice at every save that was hit. The last, as for `h * h`, makes all."""
    by_save = {(user_code.nearest(fault.saved), fault.is_output): fault for fault in faults}
    choices = [clonable(fault, frame, files, user_code) for (frame, _), fault in by_save.items() if frame]
    picks = [
        [one or options[0] for one, options in zip(picked, choices, strict=True) if options]
        for picked in zip_longest(*choices)
    ]
    if picks:
        picks.append([one for options in choices for one in options])
    for chosen in picks:
        summary = "clone the tensor where it is saved, so that the write leaves that copy alone."
        yield combined((clone for clone, _ in chosen), summary), all(certain for _, certain in chosen)


def clonable(
    fault: TracedFault, frame: StackFrame, files: Files, user_code: UserCode
) -> list[tuple[Proposal, bool]]:
    """The expressions that may stand for the saved tensor, each with whether a clone is surely harmless."""
    file = files[frame.path]
    nodes = [node for node in file.nodes(frame) if isinstance(node, ast.expr | ast.AugAssign)]
    inner = [import_path(one.path) for one in user_code.within(fault.saved)]
    exact = len(nodes) == 1 and not fault.saved_in_place
    outputs: list[ast.expr | ast.AugAssign] = [
        node for node in nodes if isinstance(node, ast.Call | ast.BinOp) and not _is_unpacked(node, file)
    ]
    outputs.sort(key=lambda node: fault.saved_by not in file.code(getattr(node, "func", node)).lower())
    operands = [operand for node in nodes for operand in operands_of(node, receiver=True)]
    hints = _names_of_target(fault, files, user_code)
    operands.sort(key=lambda node: (hints.isdisjoint(_names(node)), not isinstance(node, REFERENCES)))
    if fault.is_output:
        options = outputs
        certain = exact and all(path.startswith("torch/nn/") or path in _PLAIN_OPS for path in inner)
    else:
        # Library code may have saved the very tensor that it returns, as an input of a later op.
        options = [*operands, *(outputs if inner else ())]
        certain = exact and all(path in _PLAIN_OPS for path in inner)
    return [(clone_expression(file, node), certain) for node in options if isinstance(node, ast.expr)]


def _is_unpacked(node: ast.AST, file: File) -> bool:
    parent = file.parent(node)
    return isinstance(parent, ast.Assign) and isinstance(parent.targets[0], ast.Tuple | ast.List)


def _names_of_target(fault: TracedFault, files: Files, user_code: UserCode) -> set[str]:
    names = {fault.name.rpartition(".")[2]} if fault.name else set()
    frame = user_code.nearest(fault.written)
    statement = frame and files[frame.path].statement(frame)
    target = statement and written_expression(statement, fault)
    return names | (_names(target) if target else set())


def _names(node: ast.AST) -> set[str]:
    """The last name of a reference: `noise` for `self.noise[0]`."""
    while isinstance(node, ast.Subscript):
        node = node.value
    return {name for name in (getattr(node, "id", None), getattr(node, "attr", None)) if name}


def operands_of(node: ast.AST, *, receiver: bool) -> list[ast.expr]:
    found: list[ast.expr] = []
    if isinstance(node, ast.BinOp):
        found = [node.left, node.right]
    elif isinstance(node, ast.AugAssign):
        found = [node.value]
    elif isinstance(node, ast.Subscript):
        found = [node.slice]
    elif isinstance(node, ast.Call):
        found = [
            *node.args,
            *(keyword.value for keyword in node.keywords if keyword.arg not in (None, "out")),
        ]
        method = node.func
        if receiver and isinstance(method, ast.Attribute) and table.method(method.attr):
            found.append(method.value)
    flat = [item for one in found for item in (one.elts if isinstance(one, ast.Tuple | ast.List) else [one])]
    return [one for one in flat if isinstance(one, (*REFERENCES, ast.Call, ast.BinOp))]
