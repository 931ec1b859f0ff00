"""Recurrent state that carries its graph from one update into the next."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ... import messages
from ...edits import Insert
from ...findings import Advice
from ...record import guards, wording
from ...record.faults import Update
from ...record.graph import ITEMS, Access, Edge, Node, Site, tensors_in
from ...record.history import Slot, between, frames_of, is_compound, signature, whole_update
from ...record.op_kinds import SUMS, terms_of
from ...record.passes import Through, leading_to, reach
from ...record.stale_case import Crossing, StaleCase
from ...record.values import Seq, StatementRun
from ...safety.conventions import NotMeant
from ...safety.detaches import HoldsTensors
from ...safety.gradients import CutsOnlyStaleTerms
from ...safety.obligations import Owed, Proposal
from ...safety.settings import KeepsWorkingRuns
from ..graphs.detaches import detach_at, detach_claims, detachable, quoted
from ..graphs.framework_rounds import after_last_use, start_of_call
from ..registry import Cause, Explanation, Rule
from .detaching import by_own_method, detaching, detaching_in_layers, shortened
from .unseen_loop import NAME, RANK, find

NOT_HELD = "no variable holds the state where the update ends"
MOST_NAMES = 3


def carried_state(case: StaleCase) -> Explanation | None:
    carried = _carried(case)
    if not carried:
        return None
    # A state that saved no weights raises nothing, but would lead back through every earlier round.
    whole = case.with_all_used_nodes()
    carried += [crossing for crossing in _carried(whole) if crossing.edge.node not in case.tainted]
    stores = [crossing.store for crossing in carried if crossing.store]
    store = next((store for store in stores if store.site), stores[0])
    keeper = wording.Moment(store.time, "store", store.run, None, "keeps the state with its graph")
    state = wording.quote(store.run, store.site) if store.site else "A state"
    headline = f"{state} is carried into the next update without being detached."
    at_boundary = list(_at_boundary(case, carried))[:1]
    at_store = _at_store(case, stores)
    in_model = any(s.run.frame.function and s.run.frame.function.name == "forward" for s in stores)
    on_object = all(isinstance(store.site, ast.Attribute) for store in stores)
    proposals = at_store + at_boundary if on_object and not in_model else at_boundary + at_store
    step = case.study.code_at(case.last.run, case.last.site)
    remedy = f"after {step}, replace {_names(carried)} by its `.detach()`, or each tensor if it is a tuple."
    return Explanation(NAME, keeper, headline, proposals, Advice(NOT_HELD, remedy))


def _names(carried: list[Crossing]) -> str:
    stores = (crossing.store for crossing in carried if crossing.store and crossing.store.site)
    names = dict.fromkeys(wording.quote(store.run, store.site) for store in stores)
    return messages.listed(names) if 0 < len(names) <= MOST_NAMES else "the state"


def _carried(case: StaleCase) -> list[Crossing]:
    found = []
    for crossing in case.crossings:
        if crossing.store and crossing.store.key == ITEMS:
            # A list of states that is built anew in each round is kept by the variable that it is given to.
            moment = next(update.time for update in case.updates if update.time > crossing.store.time)
            handles = crossing.edge.back_to_op()
            stores = (s for h in handles for s in case.keepers(h, moment))
            named = (s for s in stores if s.key != ITEMS and s.site and isinstance(s.value, Seq))
            rebuilt = crossing.user and feeds_its_successor(case, crossing.user, crossing.edge.node)
            crossing = crossing._replace(store=next(named, crossing.store)) if rebuilt else crossing
        if _is_recurrent(case, crossing):
            found.append(crossing)
    # Its successor may pass a write to other weights on the way to its own loss, which ends no update.
    used = [one for one in found if case.passes.runners[one.edge.node][0] is not case.backward]
    return [one for one in found if one in used or _slots([one])[0] not in _slots(used)]


def _is_recurrent(case: StaleCase, crossing: Crossing) -> bool:
    """The statement that made it makes its successor from it, after the step."""
    store = crossing.store
    if (
        store is None
        or crossing.user is None
        or (store.key == ITEMS and not isinstance(store.site, ast.Subscript))
    ):
        return False
    old = crossing.edge.node
    is_added_up = crossing.user.op in SUMS and (
        old in terms_of(case.backward) or old.site is crossing.user.site
    )
    if is_added_up and case.passes.runners[old][0] is case.backward:
        return False  # Losses that are added up across steps, and all still wait for their backward.
    if _only_decays(crossing.user, old):
        return False
    moment = next(update.time for update in case.updates if update.time > old.time)
    if feeds_its_successor(case, crossing.user, old):
        return True
    for later in between(case.history.stores[store.holder, store.key], moment, case.record.end):
        nodes = [h.tensor.node for _, h in tensors_in(later.value) if h.tensor.node]
        fresh = [Edge(0, None, node) for node in nodes if node.time > moment]
        renews = later.site is store.site or bool(case.earlier_rounds)
        if renews and old in case.passes.behind(*fresh):
            return True
    return False


def _only_decays(user: Node, old: Node) -> bool:
    """As in `scale = 0.9 * scale`, which takes in neither data nor weights, and so is no recurrence."""
    return user.site is old.site and len(user.edges) == 1 and not user.takes_data


def feeds_its_successor(case: StaleCase, user: Node, old: Node) -> bool:
    """The op that made the old node runs again, on something computed from it."""
    successors = leading_to(case.tainted, {user})
    return any(n.site and n.site is old.site and signature(n.run) == signature(old.run) for n in successors)


def _at_boundary(case: StaleCase, carried: list[Crossing]) -> Iterator[Proposal]:
    stored = max(c.store.time for c in carried if c.store)
    later = [update for update in case.updates if update.time > stored]
    # Weights may be written before the loss has gone back through the state, which ends no update.
    used = max(case.passes.runners[crossing.edge.node][0].time for crossing in carried)
    update = next((update for update in later if update.time > used), later[0])
    if update.run.frame.source.is_framework:
        yield from _within_call(case, carried)
        return
    # A worker may step the shared weights, and take them over only at the start of its next round.
    steps = [step for step in between(case.record.steps, stored, update.time) if not step.clears]
    for end in (update, *steps[-1:]):
        yield from _after(case, carried, end)


def _after(case: StaleCase, carried: list[Crossing], update: Update) -> Iterator[Proposal]:
    held = min(c.edge.node.time for c in carried)
    for frame in frames_of(update.run)[::-1]:
        anchor = update.run.within(frame)
        if anchor is None or is_compound(anchor.node):
            continue
        # Where a setting chooses the optimizer, the statement steps one of them whichever it is.
        is_step = (
            anchor is update.run and isinstance(anchor.node, ast.Expr) and anchor.node.value is update.site
        )
        if not (is_step or guards.implies(anchor.condition, update.condition)):
            continue
        if anchor.start < held and frame is not update.run.frame:
            continue  # The call holds whole rounds, or the start of this one.
        backwards = between(case.record.backwards, 0, update.time)
        anchor = _last_step_of_round(case, whole_update(anchor, backwards[-1].time if backwards else held))
        yield from _inserted(case, carried, anchor, "after the step")


def _within_call(case: StaleCase, carried: list[Crossing]) -> Iterator[Proposal]:
    """The loss keeps its graph, so the state may be detached before a framework takes the step."""
    stores = [crossing.store.run for crossing in carried if crossing.store]
    if len({frame.function for run in stores for frame in frames_of(run)[-1:]}) != 1:
        return
    anchors = (
        (after_last_use(case, _slots(carried), stores[0]), "once this batch has used it", True),
        (start_of_call(case, stores[0]), "before the next batch uses it", False),
    )
    for anchor, when, after in anchors:
        if anchor and not _holds_learned_start(case, carried, anchor, after):
            yield from _inserted(case, carried, anchor, when, after)


def _holds_learned_start(case: StaleCase, carried: list[Crossing], anchor: StatementRun, after: bool) -> bool:
    """At times another statement has just set the state to something that learns."""
    carrying = {crossing.store.run.node for crossing in carried if crossing.store}
    held = (
        handle
        for run in case.history.runs_of[anchor.node]
        for slot in _slots(carried)
        for store in case.history.definitions(slot, run.end if after else run.start, run.condition)
        if store.run.node not in carrying
        for _, handle in tensors_in(store.value)
    )
    nodes = reach(Edge(0, None, handle.tensor.node) for handle in held if handle.tensor.node)
    return any(node.leaf and case.passes.is_trained(node.leaf) for node in nodes)


def _slots(carried: list[Crossing]) -> list[Slot]:
    return list(dict.fromkeys((c.store.holder, c.store.key) for c in carried if c.store))


def _inserted(
    case: StaleCase, carried: list[Crossing], anchor: StatementRun, when: str, after: bool = True
) -> Iterator[Proposal]:
    slots, source = _slots(carried), anchor.frame.source
    own = by_own_method(case.history, slots, anchor) if after else None
    statements = [own or detaching(case.history, slot, anchor, after) for slot in slots]
    if None in statements and after:
        statements = [detaching_in_layers(case.history, slots, anchor)]
    if None in statements:
        return
    code = shortened(tuple(dict.fromkeys(filter(None, statements))), source.fresh_name("layer", anchor.node))
    edit = Insert(source.path, source.span(anchor.node), code, after)
    is_plain = len(edit.statements) == 1 and "\n" not in edit.statements[0]
    action = f"add `{edit.statements[0]}`" if is_plain else f"detach {_names(carried)}"
    where = f"{'below' if after else 'above'} {messages.line_of_file(source.path, edit.span.line)}"
    summary = f"{action} {when} ({where}), so that each backward stays within its own update."
    if any(_is_sometimes_cut(case, slot) for slot in slots):
        summary += " Until now it was detached only every few updates."
    severed = {crossing.edge for crossing in carried}.__contains__
    owed: Owed = (
        NotMeant(["state"]),
        CutsOnlyStaleTerms(case, severed),
        KeepsWorkingRuns(case),
        *(HoldsTensors(case.study, slot) for slot in slots),
    )
    yield Proposal(summary, (edit,), owed, keeps_losses=False)


def _last_step_of_round(case: StaleCase, anchor: StatementRun) -> StatementRun:
    """Steps that follow at once belong to the same update."""
    for node in anchor.frame.source.after(anchor.node):
        run = next((run for run in case.history.runs_of.get(node, ()) if run.start > anchor.end), None)
        if run is None or is_compound(node) or not between(case.record.steps, run.start, run.end):
            break
        if between(case.record.backwards, run.start, run.end):
            break
        anchor = run
    return anchor


def _is_sometimes_cut(case: StaleCase, slot: Slot) -> bool:
    return any("detach" in store.run.frame.source.code(store.run.node) for store in case.history.stores[slot])


def _at_store(case: StaleCase, stores: list[Access]) -> list[Proposal]:
    """Where the state is used only after a step, it may as well be stored without its graph."""
    sites: dict[Site, None] = {}
    for store in stores:
        statement = store.run.node
        single = isinstance(statement, ast.Assign) and statement.targets == [store.site]
        if not single or not isinstance(statement, ast.Assign) or statement.value in case.record.not_tensors:
            return []
        sites[statement.value] = None
    handles = [handle for handle in case.record.handles if handle.site in sites]
    severed = Through(handles)
    steps = [step for step in case.record.steps if not step.clears]
    for backward in case.record.backwards:
        for node in case.passes.nodes(backward):
            for edge in filter(severed, node.edges):
                stepped = {
                    leaf for step in between(steps, edge.node.time, backward.time) for leaf in step.leaves
                }
                reached = {inner.leaf for inner in reach([edge])} & case.passes.learners(backward)
                if reached - stepped or not backward.real:
                    return []
        if any(map(severed, backward.roots)):
            return []
    if not all(detachable(case, site) for site in sites):
        return []
    summary = f"detach {quoted(case, sites)}, where the state is stored."
    owed: Owed = NotMeant(["state"]), CutsOnlyStaleTerms(case, severed), KeepsWorkingRuns(case)
    owed += tuple(detach_claims(case, sites))
    return [Proposal(summary, tuple(detach_at(case, site) for site in sites), owed, keeps_losses=False)]


RULE = Rule(NAME, RANK, causes=(Cause(3, carried_state),), find=find)
