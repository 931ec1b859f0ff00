"""Repairs of a graph that outlives its backward or its weights, from where a run saw old values used."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from itertools import product

from ...analysis import messages
from ...analysis.edits import Detach, Edit, Enclose, Insert, SetKeyword
from ...analysis.findings import Convention, Repair
from ...analysis.project.source import last_name
from ...analysis.project.torch_name import torch_name
from ...analysis.safety import gate
from ..recording import Holder, OldValue, TracedFault
from ..report.syntax import File, Files
from ..report.user_code import UserCode
from .cuts import Cuts, common_holders, last_word, spelled
from .measured import awaiting_proof
from .recomputation import Recomputation
from .value_sites import ValueSites, first_statement

_CUT = "gradient settings tensor"
# Where a cut is tried; whether it tests that the value has been set; whether it passes over plain variables.
_CUTS = [
    *product(["after the step"], [False], [False, True]),
    *product(["before it is used", "where a round begins"], [False, True], [False]),
]
_IDLE = "No optimizer steps on the gradient that goes that way."


class GraphRepairs:
    def __init__(self, faults: Sequence[TracedFault], files: Files, user_code: UserCode) -> None:
        self._faults, self._sites = faults, ValueSites(faults, files, user_code)
        self._again = Recomputation(self._sites)

    def for_old_values(self, values: Sequence[OldValue], *, steps_on_them: bool) -> Iterator[Repair]:
        """`steps_on_them`: an optimizer uses the gradient that goes through an old graph."""
        losses = [one for one in values if one.is_loss]
        values = [one for one in values if not one.is_loss]
        untrained = [one for one in values if not one.learns]
        yield from self._made_without_graph(untrained, "No optimizer trains what made it.")
        learning = [one for one in values if one.learns]
        # A cache may be filled from its own entries, and is no state for that.
        is_cached = any(map(self._again.is_cached, learning))
        if is_cached and steps_on_them:
            yield from self._again.repairs(learning)
        yield from self._cut_states([one for one in learning if not self._again.is_cached(one)])
        others = [one for one in learning if not one.is_fed_back]
        if not steps_on_them:
            yield from self._detached([use for one in others for use in self._last_mention(one)], _IDLE)
            yield from self._detached([use for one in others for use in self._sites.stores(one)], _IDLE)
        elif not is_cached:
            yield from self._again.repairs(others)
            yield from self._emptied(others)
            yield from self._kept_as_data(others)
            yield from self._again.from_inputs([*losses, *others])

    def retained(self) -> Iterator[Repair]:
        """For backward passes that share a forward."""
        edits = []
        for fault in self._faults:
            for file, frame in self._sites.own(fault.freed)[:1]:
                calls = [node for node in file.nodes(frame) if isinstance(node, ast.Call)]
                calls = [call for call in calls if last_name(call.func).endswith(("backward", "grad"))]
                edits += [
                    SetKeyword(file.path, file.span(call), "retain_graph", "True") for call in calls[:1]
                ]
        if edits:
            summary = "keep the graph with `retain_graph=True`, since a later backward shares its forward."
            yield awaiting_proof(summary, edits, "shared")

    def _made_without_graph(
        self, values: Sequence[OldValue], why: str, convention: Convention | None = None
    ) -> Iterator[Repair]:
        detaches: list[Edit] = []
        blocks: list[Edit] = []
        for value in values:
            if not (maker := self._sites.maker(value)):
                return
            file, frame = maker
            made = [node for node in file.nodes(frame) if isinstance(node, ast.expr)]
            if value.is_alone and made:
                detaches.append(Detach(file.path, file.span(made[-1])))
            statement = file.simple_statement(frame)
            if statement and (named := torch_name(file, statement)):
                blocks += [Enclose(file.path, file.span(statement), f"{named[0]}.no_grad()"), *named[1]]
        if values and len(detaches) == len(values):
            yield awaiting_proof(
                f"detach the value at {_line(detaches[0])}. {why}", detaches, _CUT, convention
            )
        if blocks:
            summary = f"compute the value at {_line(blocks[0])} under `no_grad`. {why}"
            yield awaiting_proof(summary, blocks, _CUT, convention)

    def _last_mention(self, value: OldValue) -> list[tuple[File, ast.expr]]:
        return list(self._sites.mentions(value))[-1:]

    def _detached(
        self,
        uses: Sequence[tuple[File, ast.expr]],
        why: str,
        convention: Convention | None = None,
        doubt: str = "",
    ) -> Iterator[Repair]:
        if uses:
            names = messages.listed(list(dict.fromkeys(f"`{file.code(node)}`" for file, node in uses)))
            edits = [Detach(file.path, file.span(node)) for file, node in uses]
            yield awaiting_proof(f"detach {names}. {why}", edits, _CUT, convention, doubt)

    def _emptied(self, values: Sequence[OldValue]) -> Iterator[Repair]:
        """Lists that are never reset. The trial shows whether they held anything but terms of the loss."""
        edits: dict[str, Edit] = {}
        for value in values:
            for file, frame in self._sites.own(value.used.stack)[:1]:
                holders = (one for found in value.used.holders_in(frame) for one in found)
                lists = (spelled(one[:-1]) for one in holders if one[-1].kind == "list")
                path = next((one for one in lists if one in file.lines[frame.line - 1]), None)
                use = self._sites.start_of_round(file, frame)
                if path and use:
                    is_last = isinstance(use, ast.Return)
                    anchor = next(
                        one for one in file.block_of(use) if not is_last or path in file.whole_lines(one)
                    )
                    edits[path] = Insert(
                        file.path, file.span(anchor), (f"{path}.clear()",), after=not is_last
                    )
        if edits and all(one.was_in_loss and not (one.learns_alone or one.is_bounded) for one in values):
            names = messages.listed([f"`{path}`" for path in edits])
            summary = f"empty {names} in each round, so that a loss does not include all earlier ones."
            yield awaiting_proof(summary, edits.values(), "settings unread", "sum")

    def _kept_as_data(self, values: Sequence[OldValue]) -> Iterator[Repair]:
        """What a queue, a replay buffer or a penalty keeps, while its weights go on learning otherwise."""
        if not values or any(one.learns_alone for one in values):
            return
        if all(one.is_anchor for one in values):
            why = "A penalty that pulls the weights back takes its anchor and its factors as constants."
            yield from self._made_without_graph(values, why, "stored")
        elif all(one.is_joined and one.is_bounded and _is_listed(one) for one in values):
            # An entry that no loss has taken yet may be waiting for its one backward, and is no data.
            if all(one.is_renewed and one.was_in_loss for one in values):
                yield from self._between_rounds(values, "only the newest entry keeps its graph", "stored")
            elif all(one.spans_rounds and one.is_reused for one in values):
                stores = [store for one in values for store in self._sites.stores(one)]
                # The convention also drops the term of an entry that is drawn at once, so no run can match.
                detached = self._detached(stores, "A replay buffer holds data.", "stored")
                yield from map(gate.proved_by_run, detached)

    def _cut_states(self, learning: Sequence[OldValue]) -> Iterator[Repair]:
        """Each is cut between two rounds, or else at its use."""
        states = {one.made for one in learning if one.is_fed_back}
        feeding = [one for one in learning if one.feeds_state or one.made in states]
        sums = states - {one.made for one in learning if not one.is_sum}
        doubt = ""
        if any(one.learns_alone for one in feeding):
            doubt = "some weights learn only through what is carried over"
        elif any(one.is_read and one.made in sums for one in learning):
            doubt = "the sum is also logged, and may have been meant to start from zero"
        values = [one for one in learning if one.made in states]
        owners = {holder[:-1] for one in values for holder in _holders(one) if holder[1:]}
        # What each round makes anew beside a state, in the same object, is a part of it.
        beside = [
            one
            for one in learning
            if one.is_bounded and not one.learns_alone and owners & {holder[:-1] for holder in _holders(one)}
        ]
        for cut in (values, feeding, [*feeding, *beside]):
            yield from self._between_rounds(cut, "each backward ends there", "state", doubt)
        uses = [use for one in feeding for use in self._last_mention(one)]
        yield from self._detached(uses, "Each round's backward then ends there.", "state", doubt)

    def _between_rounds(
        self, values: Sequence[OldValue], effect: str, convention: Convention, doubt: str = ""
    ) -> Iterator[Repair]:
        for when, is_guarded, is_deep in _CUTS:
            is_after = when == "after the step"
            places = [self._place_to_cut(value, when, is_deep) for value in values]
            # A queue's newest entry goes in before the use.
            if not any(places) or (when == "before it is used" and convention == "stored"):
                continue
            cuts: dict[tuple[File, ast.stmt], list[Holder]] = {}
            for file, anchor, holders in filter(None, places):
                cuts.setdefault((file, anchor), []).extend(holders)
            edits: list[Edit] = []
            for (file, anchor), holders in cuts.items():
                torch, imports = torch_name(file, anchor) or ("torch", ())
                code = Cuts(file, anchor, torch, is_guarded).statements(holders)
                edits.append(Insert(file.path, file.span(anchor), tuple(code), is_after))
                edits += imports if f"{torch}." in "".join(code) else ()
            words = (f"`{last_word(one)}`" for holders in cuts.values() for one in holders)
            summary = f"detach {messages.listed(list(dict.fromkeys(words)))} {when}, so that {effect}."
            yield awaiting_proof(summary, edits, _CUT, convention, doubt)

    def _place_to_cut(
        self, value: OldValue, when: str, is_deep: bool
    ) -> tuple[File, ast.stmt, list[Holder]] | None:
        """Nearest the step, or in the outermost code that leads to the use, if that can name it as well."""
        is_after, used = when == "after the step", self._sites.own(value.used.stack)
        mentioned = " ".join(file.lines[frame.line - 1] for file, frame in used)
        moment, best, most = value.stepped if is_after else value.used, None, (0, False)
        for file, frame in self._sites.own(moment.stack) if is_after else reversed(used):
            anchor = file.simple_statement(frame) if is_after else self._sites.start_of_round(file, frame)
            if anchor and when == "where a round begins":
                anchor = first_statement(file.block_of(anchor))
            # A variable may be left over, while the object that took its tensor is used.
            searches = [[one for one in found if one[is_deep:]] for found in moment.holders_in(frame)]
            count, holders = common_holders(searches, mentioned)
            is_too_late = isinstance(anchor, ast.Return) if is_after else frame in self._sites.backwards
            if anchor and holders and not is_too_late and _can_rebind(file, anchor, holders[0]):
                fit = (count, last_word(holders[0]) in mentioned)
                best, most = ((file, anchor, holders), fit) if fit > most else (best, most)
        return best


def _can_rebind(file: File, statement: ast.stmt, holder: Holder) -> bool:
    """To assign to a function's parameter, or to a global that it only reads, would not reach the owner."""
    scope = file.scope_of(statement)
    if scope is file.tree or any(step.kind not in ("tuple", "field") for step in holder[1:]):
        return True
    mentions = file.names(scope).get(str(holder[0].key), ())
    return any(isinstance(getattr(one, "ctx", None), ast.Store) for one in mentions)


def _holders(value: OldValue) -> list[Holder]:
    searches = (*value.used.holders, *value.stepped.holders)
    return [holder for by_frame in searches for found in by_frame for holder in found]


def _is_listed(value: OldValue) -> bool:
    return any(step.kind in ("list", "deque") for holder in _holders(value) for step in holder)


def _line(edit: Edit) -> str:
    return messages.line(edit.path, edit.span.line)
