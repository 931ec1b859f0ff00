"""A repeated forward binds fresh names, so that every other reader keeps the value that it had."""

from __future__ import annotations

import ast
from collections.abc import Hashable
from functools import cached_property

from ... import conventions
from ...edits import Span, Substitute
from ...project.source import Source, dotted, names_in, walk
from ...record.graph import ITEMS, Access, Node, Tensor, tensors_in
from ...record.history import between, during, is_compound, signature
from ...record.op_kinds import terms_of
from ...record.values import Function
from ...safety.code_motion import other_reader
from ...safety.skipped_code import skipped_reads
from .forward_slice import ForwardSlice, covered

Renames = tuple[tuple[Span, str], ...]


class FreshNames:
    def __init__(self, forward: ForwardSlice) -> None:
        self.forward, self.case = forward, forward.case
        case, units = forward.case, forward.units
        self.moment = forward.moment(forward.anchor)
        own = signature(case.backward.run)
        self.feeding = forward.feeding
        others = (
            b for b in between(case.passes.real, units[0].start, self.moment) if signature(b.run) != own
        )
        self._spent = {node for b in others for node in case.passes.nodes(b)}
        stores = (s for unit in units for s in during(case.record.stores, unit) if s.holder.born < unit.start)
        # What the repeat sets again, and whose first value any other reader is to keep.
        self._contested = [
            s for s in stores if s.key != ITEMS and s.run.node not in forward.spare and self._is_contested(s)
        ]
        self.wanted = {
            str(s.key): s for s in self._contested if s.holder is forward.frame and self._is_read(s)
        }

    def _tensors(self, store: Access) -> list[Tensor]:
        tensors = (handle.tensor for _, handle in tensors_in(store.value))
        return [tensor for tensor in tensors if covered(self.forward.units, tensor.storage.born)]

    def _is_needed(self, store: Access) -> bool:
        """Whether this loss is to get the new value. What it takes only as a fixed number keeps the old."""
        if nodes := [tensor.node for tensor in self._tensors(store) if tensor.node]:
            return any(node in self.case.nodes for node in nodes)
        slot, history = (store.holder, store.key), self.case.history
        loads = (load for load in history.loads.get(slot, ()) if load in self.feeding)
        return any(store in history.definitions(slot, load.time, load.condition) for load in loads)

    def _is_contested(self, store: Access) -> bool:
        """Only this loss and its terms take the new value: they are what is trained on.

        A forward that stood above its loop had one value for all rounds, which no reader can have meant.
        """
        tensors = self._tensors(store)
        if not tensors or not self._is_needed(store):
            return bool(tensors)
        own = self._terms - self._spent
        if self.case.other_rounds or all(tensor.node in own for tensor in tensors):
            return False
        return not (self._serves_only_this_loss(store) and self._is_only_logged(store, set()))

    def _serves_only_this_loss(self, store: Access) -> bool:
        """Up to the new place. A first pass that was kept for a log alone would be wasted."""
        if store.holder is not self.forward.frame or self.case.study.escapes.holders.get(store.holder):
            return False
        loads = between(self.case.history.loads.get((store.holder, store.key), []), store.time, self.moment)
        nodes = (tensor.node for tensor in self._tensors(store))
        return (
            all(node and node not in self._spent for node in nodes)
            and all(covered(self.forward.units, load.time) for load in loads)
            and not self._is_read_unseen(store)
        )

    def _is_only_logged(self, store: Access, seen: set[ast.AST]) -> bool:
        """By the readers other than this loss, directly or through further variables."""
        history, slot = self.case.history, (store.holder, store.key)
        for load in between(history.loads.get(slot, []), max(store.time, self.moment), self.case.record.end):
            run = load.run
            is_other = load not in self.feeding and run.node not in seen and not _is_log(run.node)
            if is_other and store in history.definitions(slot, load.time, load.condition):
                seen.add(run.node)
                derived = [s for s in during(self.case.record.stores, run) if s.holder.born < run.start]
                if not (
                    isinstance(run.node, ast.Assign)
                    and all(isinstance(target, ast.Name) for target in run.node.targets)
                    and all(s.holder is store.holder and self._is_only_logged(s, seen) for s in derived)
                    and not self.feeding.intersection(history.loads_by[run])
                ):
                    return False
        return True

    @cached_property
    def _terms(self) -> set[Node]:
        return set(terms_of(self.case.backward))

    def _is_read(self, store: Access) -> bool:
        feeding = self.feeding if self._is_needed(store) else ()
        return bool(other_reader(self.case.study, store, self.moment, feeding)) or self._is_read_unseen(store)

    def _is_read_unseen(self, store: Access) -> bool:
        for reached, gap in self.case.study.escapes.readable.items():
            if reached is store.holder and gap.kind == "library":
                return True
            if (
                isinstance(reached, Function)
                and reached.scope is store.holder
                and _is_free(reached, store.key)
            ):
                return True
        for gap in self.case.study.gaps_of("lazy"):  # It looks its names up only when it is consumed.
            is_pending = gap.run.frame is store.holder and store.time < gap.time < self.moment
            if is_pending and gap.site and _mentions(gap.site, store.key):
                return True
        anchor = self.forward.anchor
        unrun = skipped_reads(self.case.study, anchor.frame, store.key)
        return any(read.lineno >= getattr(anchor.node, "lineno", 0) for _, read in unrun)

    def edits(self) -> tuple[Renames, list[Substitute], list[Access]]:
        """The new names in the repeat, those in the rest of the loss, and the stores that get none."""
        source, anchor = self.forward.source, self.forward.anchor.node
        renames: list[tuple[Span, str]] = []
        substitutions: list[Substitute] = []
        renamed = set()
        for name, store in self.wanted.items():
            needed = self._is_needed(store)
            inside, after = self._in_repeat(name), self._in_rest_of_loss(store) if needed else []
            if inside is None or after is None:
                continue
            is_unused = not after and all(isinstance(node.ctx, ast.Store) for node in inside)
            is_free = not source.reads(source.scope_of(anchor), "_")
            wanted = f"{'fresh' if 'new' in name.split('_') else 'new'}_{name}"
            fresh = "_" if is_unused and is_free else source.fresh_name(wanted, anchor)
            renames += [(source.span(node), fresh) for node in inside]
            substitutions += [Substitute(source.path, source.span(node), fresh) for node in after]
            renamed.add(name)
        kept = [s for s in self._contested if s.holder is not self.forward.frame or s.key not in renamed]
        return tuple(renames), substitutions, kept

    def _in_repeat(self, name: str) -> list[ast.Name] | None:
        """None where a statement both takes the old value and changes the variable in a way of its own."""
        found: list[ast.Name] = []
        for unit in self.forward.units:
            nodes = _mentions(unit.node, name)
            stores = [node for node in nodes if isinstance(node.ctx, ast.Store)]
            if found:
                found += nodes
            elif isinstance(unit.node, ast.Assign) or not stores:
                found += stores
            else:
                first = _statement_of(self.forward.source, min(nodes, key=lambda node: node.lineno))
                if (
                    not isinstance(first, ast.Assign)
                    or _mentions(first.value, name)
                    or isinstance(unit.node, ast.If)
                ):
                    return None
                found += nodes
        return found or None

    def _in_rest_of_loss(self, store: Access) -> list[ast.Name] | None:
        """None unless each such use is a plain statement that runs only after the repeat."""
        forward, history = self.forward, self.case.history
        source, anchor, slot = forward.source, forward.anchor.node, (store.holder, store.key)
        below = [*source.after(anchor), *([] if forward.after else [anchor])]
        found: dict[ast.Name, None] = {}
        for load in between(history.loads.get(slot, []), self.moment, self.case.backward.time):
            if load in self.feeding and store in history.definitions(slot, load.time, load.condition):
                statement = load.run.node
                is_below = any(node in below for node in (statement, *source.ancestors(statement)))
                if not is_below or load.run.frame is not forward.frame or is_compound(statement):
                    return None
                nodes = _mentions(statement, store.key)
                if isinstance(statement, ast.AugAssign) and statement.target in nodes:
                    return None
                found.update((node, None) for node in nodes if isinstance(node.ctx, ast.Load))
        return list(found)


def _is_log(statement: ast.AST) -> bool:
    """A call such as `writer.add_scalar(...)`, or a store such as `self.stats["q"] = ...`."""
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        place = statement.value.func
    elif isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Subscript):
        place = statement.targets[0].value
    else:
        return False
    return bool(conventions.LOGS.search(dotted(place) or ""))


def _mentions(code: ast.AST, name: Hashable) -> list[ast.Name]:
    return [node for node in walk(code) if isinstance(node, ast.Name) and node.id == name]


def _statement_of(source: Source, node: ast.AST) -> ast.AST | None:
    return next((outer for outer in source.ancestors(node) if isinstance(outer, ast.stmt)), None)


def _is_free(function: Function, name: Hashable) -> bool:
    own = {arg.arg for arg in ast.walk(function.node.args) if isinstance(arg, ast.arg)}
    return name in names_in([function.node], ast.Load) - names_in([function.node], ast.Store) - own
