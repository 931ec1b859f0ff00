"""Puts a traced write to the rules and the gate. No repair is trusted until a new run bears it out."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from ..analysis.findings import Claim, Repair
from ..analysis.rules.leaf_write.rule import under_no_grad
from ..analysis.rules.rule_parts import rewrites
from ..analysis.rules.writes.write_site import WriteSite, clone_expression, together
from ..analysis.safety import gate
from ..analysis.safety.obligations import Proposal
from .events import StackFrame, TracedFault
from .origins import Origins
from .saves import clonable, operands_of
from .syntax import File, Files
from .traced_evidence import TracedEvidence
from .traced_writes import traced_site, written_expression


@dataclass(frozen=True)
class Option:
    repair: Repair
    # It cannot change a value, whatever the program does, so it needs no comparison.
    by_construction: bool = False


def options_for(faults: Sequence[TracedFault], files: Files, origins: Origins) -> list[Option]:
    """For the faults of one write: the safe ones first, each kind best first."""
    fault = faults[0]
    frame = origins.nearest(fault.written)
    if frame is None:
        return []
    file, site = files[frame.path], traced_site(faults, frame, files, origins)
    targets: dict[Claim, ast.expr | None] = {}
    # Each with whether it is right by construction.
    proposals: list[tuple[Proposal, bool]] = []
    if site and fault.kind == "leaf":
        enclosed = under_no_grad(file, site.statement, site.node, file.span(site.statement))
        proposals += [(proposal, True) for proposal in enclosed]
    elif site:
        for proposal, target in _at_the_write(site, fault, frame, file):
            proposals.append((proposal, False))
            targets.update(
                (owed, target)
                for owed in proposal.obligations
                if isinstance(owed, Claim) and owed.at != "flag"
            )
    if fault.kind != "leaf":
        proposals += _clones_at_saves(faults, files, origins)
    evidence = TracedEvidence(fault, origins, site, targets)
    judged = (
        Option(repair, certain)
        for one, certain in proposals
        for repair in gate.judge([one], evidence).repairs
    )
    return sorted(dict.fromkeys(judged), key=lambda option: not option.repair.safe)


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
    faults: Sequence[TracedFault], files: Files, origins: Origins
) -> Iterator[tuple[Proposal, bool]]:
    """Each makes one choice at every save that was hit. The last, as for `h * h`, makes all."""
    by_save = {(origins.nearest(fault.saved), fault.is_output): fault for fault in faults}
    choices = [clonable(fault, frame, files, origins) for (frame, _), fault in by_save.items() if frame]
    picks = [
        [one or options[0] for one, options in zip(picked, choices, strict=True) if options]
        for picked in zip_longest(*choices)
    ]
    if picks:
        picks.append([one for options in choices for one in options])
    for chosen in picks:
        summary = "clone the tensor where it is saved, so that the write hits another."
        yield together((clone for clone, _ in chosen), summary), all(certain for _, certain in chosen)
