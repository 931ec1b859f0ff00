"""What a run, abstract or traced, says to a claim."""

from __future__ import annotations

import ast
from functools import cached_property
from typing import NamedTuple

from ..edits import Span
from ..findings import Claim
from ..project.source import Source
from ..record import wording
from ..record.faults import Freed, is_forbidden, update_of
from ..record.graph import Backward, Handle, Write
from ..record.history import between, grouped, signature
from ..record.passes import Through
from ..record.study import Study
from ..record.values import Instance
from . import dtypes
from .gradients import objection_to_cutting
from .leaf_writes import objection_to_no_grad
from .obligations import Objection
from .readers import Cut, VariableCut
from .retains import may_be_needed_later
from .skipped_code import skipped_layer_call, skipped_use
from .unseen_code import unfollowed_callers, unseen_callers


class TracedEvidence(NamedTuple):
    """A traced run has shown a tensor, and the trial that follows compares values and dtypes.

    Both see only the paths that were taken, so the tracer adds these facts from the text.
    """

    # The claims about a write whose tensor may have another name.
    aliased: frozenset[Claim] = frozenset()
    # The write initialises or updates a parameter, from values that need no gradient.
    sets_parameter: bool = False

    def objection(self, claim: Claim) -> Objection | None:
        if claim.kind == "unread" and claim in self.aliased:
            return Objection("code on a path that the run did not take may rely on the write")
        if claim.kind == "no-forward":
            return None if self.sets_parameter else Objection("it may be part of a forward pass", True)
        return (
            None
            if claim.kind in ("tensor", "dtype", "unread")
            else Objection("the run could not test this fix")
        )


class RecordEvidence:
    def __init__(self, study: Study) -> None:
        self.study, self.record = study, study.record
        self._known: dict[Claim, Objection | None] = {}

    def objection(self, claim: Claim) -> Objection | None:
        """For the run that makes the claim, whose silence is no answer."""
        is_met = self._backwards(claim) if claim.at == "backward" else self._handles(claim)
        return self.reply(claim) or (
            None if is_met else Objection("the code that it edits could not be checked")
        )

    def reply(self, claim: Claim) -> Objection | None:
        """For any other run, which has no objection if it does not get there."""
        if claim not in self._known:
            check = {
                "tensor": self.is_tensor,
                "unread": self.is_unread,
                "dtype": self.keeps_dtype,
                "gradient": self.is_idle,
                "no-forward": self.is_no_forward,
                "needless": self.is_needless,
                "fails": self.fails,
                "no-other-type": self._is_something_else,
            }[claim.kind]
            self._known[claim] = check(claim)
        return self._known[claim]

    @cached_property
    def _handles_by_line(self) -> dict[int, list[Handle]]:
        return grouped((handle.site.lineno, handle) for handle in self.record.handles if handle.site)

    @cached_property
    def _writes_by_line(self) -> dict[int, list[Write]]:
        return grouped((getattr(write.site, "lineno", 0), write) for write in self.record.writes)

    @cached_property
    def _others_by_line(self) -> dict[int, list[ast.AST]]:
        others = (*self.record.not_tensors, *self.record.unknown_updates)
        return grouped((getattr(node, "lineno", 0), node) for node in others)

    @cached_property
    def _writes_by_statement(self) -> dict[ast.AST, list[Write]]:
        return grouped((write.run.node, write) for write in self.record.writes)

    @cached_property
    def _writes_by_flag(self) -> dict[tuple[str, Span], list[Write]]:
        return grouped(
            ((source.path, source.span(node)), write)
            for write in self.record.writes
            if write.kind == "flag"
            for source, node in filter(None, {write.flag.origin if write.flag else None, write.flag_argument})
        )

    @cached_property
    def _backwards_by_line(self) -> dict[int, list[Backward]]:
        return grouped((wording.place(one.run, one.site).line, one) for one in self.study.passes.real)

    def _writes(self, claim: Claim) -> list[Write]:
        if claim.at == "flag":
            return self._writes_by_flag.get((claim.path, claim.span), [])
        near = self._writes_by_line.get(claim.span.line, ())
        return [write for write in near if _is_at(claim, write.run.frame.source, write.site)]

    def _layers(self, claim: Claim) -> set[Instance]:
        origins = {write.flag.origin for write in self._writes(claim) if write.flag}
        return {layer for flag, layer in self.record.flags if flag.origin and flag.origin in origins}

    def _handles(self, claim: Claim) -> list[Handle]:
        if claim.at not in ("expression", "variable"):
            return [write.handle for write in self._writes(claim)]
        near = self._handles_by_line.get(claim.span.line, ())
        return [handle for handle in near if _is_at(claim, handle.run.frame.source, handle.site)]

    def is_tensor(self, claim: Claim) -> Objection | None:
        needs_torch = claim.at in ("expression", "variable")
        for handle in self._handles(claim):
            run, site, tensor = handle.run, handle.site, handle.tensor
            if run.node in self.record.unknown_updates:
                return Objection(f"{wording.quote(run)} also updates a value that may not be a tensor")
            if objection := unseen_callers(self.study, handle, needs_torch):
                return objection
            if self.record.not_tensors & {site, run.node} or not (tensor.array_like or tensor.from_network):
                return Objection(f"{wording.quote(run, site)} is not always a tensor", True)
            if not self.study.trust.is_tensor(handle):
                # A write to anything else raises no error, so a traceback that it fits settles this.
                reason = f"{wording.quote(run, site)} may not be a torch tensor"
                return Objection(reason, may_work=tensor.from_network)
        return self._is_something_else(claim)

    def _is_something_else(self, claim: Claim) -> Objection | None:
        """A run that gets there with an array or a list has no handle and no write to show for it."""
        near = self._others_by_line.get(claim.span.line, ()) if claim.at != "flag" else ()
        source = next((s for s in self.record.sources if s.path == claim.path), None)
        for node in near:
            if source and source.parent(node) and source.span(node) == claim.span:
                is_seen = node in self.record.not_tensors
                return Objection(f"`{source.code(node)}` is not always a tensor", is_seen)
        return None

    def is_unread(self, claim: Claim) -> Objection | None:
        doubt = skipped_layer_call(self.study, self._layers(claim)) if claim.at == "flag" else None
        for handle in self._handles(claim):
            cut = (VariableCut if claim.at == "variable" else Cut)(self.study, handle)
            for objection in cut.objections():
                if objection.is_seen:
                    return objection
                doubt = doubt or objection
            if handle.tensor.is_leaf:
                below = (one.gap for one in self.study.escapes.of(cut.memory) if cut.is_below(one.handle))
                for gap in skipped_use(self.study, {"grad"}, below):
                    doubt = Objection(f"{self.study.tell(gap)}, and may read the gradient of the leaf")
            frame, storage = handle.run.frame, handle.tensor.storage
            if not doubt and frame.caller and storage.born < frame.born:
                # No write below the cut reaches the caller's tensor, whichever statement makes it.
                later = between(storage.writes, handle.time, max(frame.caller.end, handle.run.end))
                if any(write.kind != "flag" and cut.is_below(write.handle) for write in later):
                    doubt = unfollowed_callers(self.record, frame)
        return doubt

    def keeps_dtype(self, claim: Claim) -> Objection | None:
        statements = {write.run.node for write in self._writes(claim)}
        chained = (w for node in statements for w in self._writes_by_statement[node] if w.kind != "weights")
        is_kept = all(map(dtypes.keeps_dtype, chained))
        return None if is_kept else Objection("the result may get a wider dtype", True)

    def is_idle(self, claim: Claim) -> Objection | None:
        """Asked of the other runs that get to a detach. One that fails along the same path loses nothing."""
        severed = Through(self._handles(claim))
        failing, passes = self.study.failing, self.study.passes
        for backward in passes.through(severed):
            if not passes.cut_off(backward, severed).isdisjoint(f.node for f in failing.get(backward, ())):
                return None
        return objection_to_cutting(self.study, severed)

    def is_no_forward(self, claim: Claim) -> Objection | None:
        # The first execution raises, so the later ones say nothing of what was meant.
        forbidden = list(filter(is_forbidden, self._writes(claim)))
        return objection_to_no_grad(self.record, forbidden[0]) if forbidden else None

    def is_needless(self, claim: Claim) -> Objection | None:
        is_needed = any(may_be_needed_later(self.study, backward) for backward in self._backwards(claim))
        return Objection("a later backward may need the graph", True) if is_needed else None

    def fails(self, claim: Claim) -> Objection | None:
        """Asked of the other runs that share a training step, whose numbers an edit would change."""
        if claim.at == "write":
            return self._always_spoils(claim)
        own = self._backwards(claim)
        faults = (fault for backward in own for fault in self.study.failing.get(backward, ()))
        if not own or self.record.spent or any(isinstance(f, Freed) or f.raises is not False for f in faults):
            return None
        return Objection(
            f"{self.study.code_at(own[0].run.stack()[1])} runs this step too, and works as it is"
        )

    def _always_spoils(self, claim: Claim) -> Objection | None:
        """Each caller that gets to this step goes on to a backward that fails by it."""
        faults = (fault for faults in self.study.failing.values() for fault in faults)
        raising = (fault for fault in faults if isinstance(fault, Freed) or fault.raises is not False)
        failing = {signature(update_of(fault).run) for fault in raising}
        for write in self._writes(claim) if not self.record.spent else ():
            # A function that is run on its own has no caller to ask.
            caller = write.run.frame.caller
            if caller and isinstance(caller.node, ast.stmt) and signature(write.run) not in failing:
                return Objection(f"{self.study.code_at(caller)} runs this step too, and works as it is")
        return None

    def _backwards(self, claim: Claim) -> list[Backward]:
        near = self._backwards_by_line.get(claim.span.line, ())
        return [
            one for one in near if _is_at(claim, one.run.frame.source, wording.located(one.run, one.site))
        ]


def _is_at(claim: Claim, source: Source, node: ast.AST | None) -> bool:
    return source.path == claim.path and node is not None and source.span(node) == claim.span
