"""A state that a module keeps on `self`, where the training loop is out of sight.

One update may span several calls, so the module cuts the state only when it finds its weights changed.
"""

from __future__ import annotations

import ast
import textwrap
from collections.abc import Iterator

from ... import messages
from ...edits import Insert
from ...findings import Advice, Event, Finding
from ...record import wording
from ...record.graph import Access
from ...record.study import Study
from ...safety import gate
from ...safety.conventions import NotMeant
from ...safety.detaches import ChangesNoWorkingRun, HoldsTensors, IsSetOnlyByForward
from ...safety.obligations import Evidence, Proposal
from .detaching import detaching
from .detect import detect, entry_frame, kept_states

NAME, RANK = "carried-state", 110


def find(study: Study, evidence: Evidence) -> Iterator[Finding]:
    stores = study.once(kept_states) if detect(study) else []
    if not stores:
        return
    run, site = stores[0].run, stores[0].site
    state = messages.listed(dict.fromkeys(study.code_at(store.run, store.site) for store in stores))
    remedy = f"in your training loop, after each step, replace {state} by its `.detach()`."
    yield Finding(
        wording.place(run),
        NAME,
        "warning",
        "A state carries its graph from one call into the next, also past a step.",
        (wording.related("saved", run),),
        gate.judge(_cut_after_steps(study, stores), evidence).repairs,
        Advice(remedy=remedy),
        frozenset(f"{wording.scope_name(store.run)} keeps {store.key}" for store in stores),
        RANK,
        at_cause=True,
        needs_traceback=True,
        timeline=(
            Event("store", wording.place(run), "keeps the state with its graph", wording.quote(run, site)),
            Event("backward", None, "goes back into it after the weights have changed", "a later backward"),
        ),
        remarks=("The training loop was not found.",),
    )


def _cut_after_steps(study: Study, stores: list[Access]) -> Iterator[Proposal]:
    frame = entry_frame(stores[0].run)
    function, source = frame.function.node if frame.function else None, frame.source
    if not isinstance(function, ast.FunctionDef) or not function.args.args:
        return
    first = function.body[ast.get_docstring(function) is not None :][0]
    slots = [(store.holder, store.key) for store in stores]
    cuts = [detaching(study.history, slot, study.history.runs_of[first][0], after=False) for slot in slots]
    module, version = function.args.args[0].arg, source.fresh_name("version", first)
    if None in cuts or "weights_version" in source.text:
        return
    statements = (
        f"{version} = sum(p._version for p in {module}.parameters())  # Each optimizer step raises it.",
        f'if {version} != getattr({module}, "weights_version", {version}):\n'
        + textwrap.indent("\n".join(filter(None, cuts)), "    "),
        f"{module}.weights_version = {version}",
    )
    summary = (
        "detach the state in the first call after each step, so that gradients flow back within one update "
        "only. A `.detach()` after the step in your training loop would do the same."
    )
    owed = NotMeant(["state"]), IsSetOnlyByForward(study, stores), ChangesNoWorkingRun(study, True)
    yield Proposal(
        summary,
        (Insert(source.path, source.span(first), statements),),
        (*owed, *(HoldsTensors(study, slot) for slot in slots)),
        keeps_losses=False,
    )
