"""Chooses the repairs for one statement that writes to a tensor, best first."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import replace

from .. import wording
from ..edits import CloneAtSave, CloneBeforeWrite, Edit, FlagOff, Insert, Rebind, Substitute
from ..findings import Cut, Repair
from ..record.faults import Fault
from ..record.graph import Handle, Write, tensors_in
from ..record.record import Record
from ..source import dotted, is_pure, root_of
from . import leaf_writes, masks
from .cuts import Cuts, cut_at, flag_is_only_a_flag
from .out_of_place import keeps_dtype, without_underscores
from .snapshots import copying_saves

MOST_REPAIRS = 4


class Planner:
    def __init__(self, record: Record) -> None:
        self.record = record
        self.cuts = Cuts(record)
        self.is_mask = masks.is_mask

    def plan(
        self, writes: list[Write], faults: list[Fault], forbidden: list[Write]
    ) -> tuple[tuple[Repair, ...], str]:
        """`writes` are all executions of the statement. Gives the repairs, and advice for want of any."""
        self.cuts.obstacle = None
        if forbidden and forbidden[0].on_leaf:
            return self._leaf_write(writes, forbidden[0])
        candidates = [
            *self._at_the_write(writes),
            *_flags_off_where_passed([*(f.write for f in faults), *forbidden]),
        ]
        owned = [repair for repair in candidates if all(map(self.cuts.holds, repair.cuts))]
        obstacle = self.cuts.obstacle
        at_save = self._at_the_saves(faults, forbidden)
        borrowed = [write for write in writes if _is_borrowed(write)]
        if not borrowed:
            repairs = owned + at_save
        elif not faults and not forbidden:
            repairs = []
        else:
            trusted = owned if self._all_callers_seen(borrowed) else []
            kept_on_object = any(isinstance(_root(write), ast.Attribute) for write in borrowed)
            repairs = at_save + trusted if kept_on_object else trusted + at_save
        if faults and not forbidden and all(fault.save.certain for fault in faults):
            repairs = repairs[: MOST_REPAIRS - 1] + list(copying_saves(self.record, faults))
        if not repairs and (faults or forbidden):
            repairs = [
                Repair(
                    f"{r.summary} That is right unless the callee out of sight returns its input.",
                    r.edits,
                    False,
                )
                for r in candidates
                if r not in owned and all(self.cuts.holds(cut, trust_unknown=True) for cut in r.cuts)
            ]
        return tuple(repairs[:MOST_REPAIRS]), self._advice(writes[0], obstacle, bool(faults or forbidden))

    def _advice(self, write: Write, obstacle: Handle | None, faulty: bool) -> str:
        if obstacle and obstacle.site:
            here = wording.place(write.run, write.site)
            at = wording.line(self.record, wording.place(obstacle.run, obstacle.site), here)
            alias = wording.quote(obstacle.run, obstacle.site)
            why = f"{alias} at {at} shares the tensor and relies on the write"
        elif obstacle or _is_borrowed(write):
            why = "the tensor is not this code's own, and a caller may rely on the write"
        else:
            why = "the statement has no out-of-place form that is sure to give the same values"
        remedy = " Compute a new tensor instead, and hand it to whatever reads the old one." if faulty else ""
        return f"Not rewritten: {why}.{remedy}"

    def _all_callers_seen(self, writes: list[Write]) -> bool:
        """Whether every call of the function that the project spells out was followed."""
        record = self.record
        if record.exhausted:
            return False
        for name in {w.run.frame.function.name for w in writes if w.run.frame.function} - {
            "forward",
            "__call__",
        }:
            pattern = re.compile(rf"(?<!def )\b{re.escape(name)}\(")
            spelled = sum(
                len(pattern.findall(text)) for text in record.project.texts.values() if name in text
            )
            calls = (site.func for site in record.call_sites if isinstance(site, ast.Call))
            if spelled > sum(getattr(f, "attr", getattr(f, "id", "")) == name for f in calls):
                return False
        return True

    def _at_the_write(self, writes: list[Write]) -> Iterator[Repair]:
        write = writes[0]
        statement, source = write.run.node, write.run.frame.source
        if write.kind == "flag":
            flag = write.flag
            if (
                flag
                and flag.origin
                and all(w.flag and flag_is_only_a_flag(self.record, w.flag) for w in writes)
            ):
                home, literal = flag.origin
                edit = FlagOff(home.path, home.span(literal))
                yield Repair("turn `inplace` off.", (edit,), cuts=(cut_at("flag", home, literal),))
            return
        if write.kind in ("weights", "lookup") or any(w.handle.tensor.is_parameter for w in writes):
            return
        same_dtype = all(
            keeps_dtype(w) for w in self.record.writes if w.run.node is statement and w.kind != "weights"
        )
        if isinstance(write.site, ast.AugAssign):
            if same_dtype and is_pure(write.site.target) and write.site not in self.record.not_tensors:
                edit_ = Rebind(source.path, source.span(statement))
                summary = f"compute a new `{source.code(write.site.target)}` instead."
                yield Repair(summary, (edit_,), cuts=(cut_at("write", source, write.site),))
        elif write.kind != "indexed" and same_dtype and (found := without_underscores(write)):
            rewritten, variable = found
            if variable is None:
                yield Repair(
                    "use the out-of-place op.", (rewritten,), cuts=(cut_at("write", source, write.site),)
                )
            elif self._is_rebindable(variable):
                cut = cut_at("expression", source, variable)
                yield Repair("use the out-of-place op and keep its result.", (rewritten,), cuts=(cut,))
        root = _root(write)
        if root is None or not self._is_rebindable(root) or not self._is_whole_statement(write):
            return
        cuts = (cut_at("expression", source, root),)
        if not all(handle.tensor.array_like for handle in self.cuts.handles(cuts[0])):
            return
        if where := masks.as_where(self.record, writes):
            yield Repair("select with `where` instead.", where, cuts=cuts)
        name = source.code(root)
        uses_target = any(self._right_side_uses_target(w) for w in writes)
        if not uses_target or isinstance(statement, ast.Assign | ast.AugAssign):
            temporary = source.fresh_name("value", statement) if uses_target else None
            clone = CloneBeforeWrite(source.path, source.span(statement), name, temporary)
            yield Repair(f"write to a clone of `{name}`.", (clone,), cuts=cuts)

    def _is_rebindable(self, variable: ast.expr) -> bool:
        return variable not in self.record.not_rebindable and variable not in self.record.not_tensors

    def _is_whole_statement(self, write: Write) -> bool:
        statement = write.run.node
        if isinstance(statement, ast.AugAssign):
            return write.site in (statement, statement.target) and statement not in self.record.not_tensors
        if isinstance(statement, ast.Assign):
            return statement.targets == [write.site]
        return isinstance(statement, ast.Expr) and statement.value is write.site

    def _right_side_uses_target(self, write: Write) -> bool:
        """Whether the statement itself saves or writes the tensor, so that a clone above it is no help."""
        storage = write.handle.tensor.storage
        if any(other is not write and write.run.covers(other.time) for other in storage.memory.writes):
            return True
        pending = [write.handle.tensor.node] if write.handle.tensor.node else []
        pending += [h.tensor.node for value in write.operands for _, h in tensors_in(value) if h.tensor.node]
        seen = set(pending)
        while pending:
            node = pending.pop()
            spoiled = (save for save in node.saves if write.run.start < save.time < write.time)
            if any(save.handle.tensor.storage is storage for save in spoiled):
                return True
            fresh = {edge.node for edge in node.edges if edge.node.time > write.run.start} - seen
            seen |= fresh
            pending += fresh
        return False

    def _at_the_saves(self, faults: list[Fault], forbidden: list[Write]) -> list[Repair]:
        """A clone between each save and the write; every alias that the write must reach is kept."""
        chosen: dict[Cut, tuple[Edit, Handle]] = {}
        routes = [_route(fault.save.handle, fault.write) for fault in faults]
        routes += [[h for h in _route(None, write) if h.piece] for write in forbidden]
        for route in routes:
            options = ((handle, self._clone_at(handle)) for handle in route)
            found = next(((handle, option) for handle, option in options if option), None)
            if found is None:
                return []
            handle, (cut, edit) = found
            chosen[cut] = edit, handle
        names = " and ".join(dict.fromkeys(wording.quote(h.run, h.site) for _, h in chosen.values()))
        edits = tuple(edit for edit, _ in chosen.values())
        return [
            Repair(f"clone {names}, so that the write misses what was saved.", edits, cuts=tuple(chosen))
        ] * bool(edits)

    def _clone_at(self, handle: Handle) -> tuple[Cut, Edit] | None:
        site, source = handle.site, handle.run.frame.source
        if site is None or site in self.record.not_tensors or source.path not in self.record.project.texts:
            return None
        edit: Edit = CloneAtSave(source.path, source.span(site))
        if isinstance(getattr(site, "ctx", None), ast.Store):
            if not (isinstance(site, ast.Name) and isinstance(handle.run.node, ast.Assign)):
                return None
            if any(isinstance(outer, ast.comprehension) for outer in source.ancestors(site)):
                return None
            edit = Insert(
                source.path, source.span(handle.run.node), (f"{site.id} = {site.id}.clone()",), after=True
            )
        elif isinstance(site, ast.arg):
            function = handle.run.node
            if not isinstance(function, ast.FunctionDef):
                return None
            first = function.body[bool(ast.get_docstring(function)) and len(function.body) > 1]
            edit = Insert(source.path, source.span(first), (f"{site.arg} = {site.arg}.clone()",))
        elif isinstance(site, ast.Starred):
            return None
        cut = cut_at("expression", source, site)
        tensors = all(h.tensor.array_like for h in self.cuts.handles(cut))
        return (cut, edit) if tensors and self.cuts.holds(cut) else None

    def _leaf_write(self, writes: list[Write], write: Write) -> tuple[tuple[Repair, ...], str]:
        simple = isinstance(write.run.node, ast.Expr | ast.AugAssign) or self._is_whole_statement(write)
        if simple and (enclosed := leaf_writes.under_no_grad(self.record, write)):
            return (enclosed,), ""
        if leaf_writes.is_weight(self.record, write):
            return (), leaf_writes.ADVICE
        rebinds = [repair for repair in self._at_the_write(writes) if all(map(self.cuts.holds, repair.cuts))]
        if not rebinds:
            found = next(filter(None, map(self._clone_at, _route(None, write)[::-1])), None)
            rebinds = [Repair("work on a clone of the leaf.", (found[1],), cuts=(found[0],))] if found else []
        # What is written now joins the graph, so more weights learn than before.
        return tuple(replace(repair, keeps_losses=False) for repair in rebinds), leaf_writes.ADVICE


def _flags_off_where_passed(harmful: list[Write]) -> Iterator[Repair]:
    """One flag may serve several layers, of which others must go on writing."""
    origins = dict.fromkeys(write.flag_argument for write in harmful)
    if origins and None not in origins:
        passed = [origin for origin in origins if origin]
        edits = tuple(Substitute(source.path, source.span(node), "False") for source, node in passed)
        yield Repair(
            "turn `inplace` off for this layer.", edits, cuts=tuple(cut_at("flag", *o) for o in passed)
        )


def _root(write: Write) -> ast.expr | None:
    site = write.site
    target: ast.expr
    if isinstance(site, ast.AugAssign):
        target = site.target
    elif isinstance(site, ast.Call) and write.kind == "function":
        target = site.args[0] if site.args and not any(k.arg == "out" for k in site.keywords) else site
    else:
        target = site if isinstance(site, ast.expr) else ast.Constant(None)
    root = root_of(target)
    on_route = any(handle.site is root for handle in write.handle.lineage())
    return root if dotted(root) and on_route else None


def _is_borrowed(write: Write) -> bool:
    """The tensor was there before this call. A layer's flag is judged by the reads in sight alone."""
    frame = write.run.frame
    return (
        write.kind != "flag" and frame.function is not None and write.handle.tensor.storage.born < frame.born
    )


def _route(saved: Handle | None, write: Write) -> list[Handle]:
    """The handles between a save and a write, nearest the save first."""
    down = [
        handle for handle in write.handle.lineage() if handle.tensor.storage is write.handle.tensor.storage
    ]
    shared = set(down)
    up = []
    for handle in saved.lineage() if saved else ():
        if handle in shared:
            down = down[: down.index(handle)]
            break
        up.append(handle)
    # A clone of the write's own target would throw the write away.
    return up + [handle for handle in down[::-1] if handle.run is not write.run or write.kind == "flag"]
