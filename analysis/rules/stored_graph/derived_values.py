"""A value that a constructor derives from weights, such as `self.std = self.log_std.exp()`.

It is computed where it is used: on the point if only the class itself reads it, and otherwise by a property.
"""

from __future__ import annotations

import ast
import copy
import re
from collections.abc import Collection, Iterator

from ...edits import Edit, Insert, Remove, Substitute
from ...findings import Advice
from ...project.source import Definition, names_in, walk
from ...record import wording
from ...record.graph import Access, Handle, identity, tensors_in
from ...record.history import between, during, is_constructing
from ...record.stale_case import StaleCase
from ...record.values import Const, Frame, Instance, Plain, StatementRun, Value
from ...safety.code_motion import Repeatable
from ...safety.obligations import Obligation, Proposal, Unmet
from ...safety.settings import KeepsWorkingRuns
from ..registry import Explanation
from ..step_before_backward.forward_slice import Obstacle

# What an attribute of a network must not hide.
MODULE_MEMBERS = {
    "apply", "buffers", "children", "compile", "cpu", "cuda", "double", "eval", "float", "forward", "half",
    "modules", "parameters", "to", "train", "training", "type",
}  # fmt: skip


def derived_in_constructor(case: StaleCase) -> Explanation | None:
    # An object that is made anew for each update is only a part of the forward pass.
    lasting = _derived_stores(case) if case.other_rounds else ()
    stores = list({store.site: store for store in lasting}.values())
    if not stores:
        return None
    first = stores[0]
    keeper = wording.Moment(first.time, "store", first.run, None, "keeps the result for all updates")
    headline = (
        f"{wording.quote(first.run, first.site)} is computed once, from weights that each step changes."
    )
    proposals, obstacle = [], ""
    try:
        proposals.append(_proposal(case, [_Derived(case, store) for store in stores]))
    except Obstacle as reason:
        obstacle = str(reason)
    advice = Advice(obstacle, "compute it in `forward`, so that it follows the weights.")
    return Explanation("stored-graph", keeper, headline, proposals, advice)


def _derived_stores(case: StaleCase) -> Iterator[Access]:
    for store in between(case.record.stores, 0, case.updates[0].time):
        is_kept = isinstance(store.holder, Instance) and isinstance(store.site, ast.Attribute)
        if is_kept and is_constructing(store.run):
            nodes = (handle.tensor.node for _, handle in tensors_in(store.value))
            is_set_once = len(case.history.stores[store.holder, store.key]) == 1
            if is_set_once and any(
                node and node in case.tainted and node.time < store.time for node in nodes
            ):
                yield store


def _proposal(case: StaleCase, values: list[_Derived]) -> Proposal:
    names = " and ".join(f"`{value.source.code(value.target)}`" for value in values)
    edits = values[0].inlined() if len(values) == 1 else []
    how = "where it is used" if edits else "in a property"
    edits = edits or [edit for value in values for edit in value.as_property()]
    owed: list[Obligation] = [
        KeepsWorkingRuns(
            case, read_after_step(case, {(one.store.holder, one.store.key) for one in values}), reruns=True
        ),
        Repeatable(case.study, [value.run for value in values], (), case.backward.time),
        *(Unmet(doubt) for value in values for doubt in value.doubts()),
    ]
    summary = f"compute {names} {how}, so that each forward takes it from the current weights."
    return Proposal(summary, tuple(dict.fromkeys(edits)), tuple(owed))


def read_after_step(case: StaleCase, slots: Collection[object]) -> StatementRun | None:
    """A reader that feeds no backward. It would get other numbers even in a run with a single update."""
    record = case.record
    for load in between(record.loads, case.updates[0].time, record.end):
        if (load.holder, load.key) in slots:
            nodes = (handle.tensor.node for handle in during(record.handles, load.run))
            if not any(node and node.time > load.time and node in case.passes.runners for node in nodes):
                return load.run
    return None


def changed_inputs(case: StaleCase, run: StatementRun, own: Collection[object] = ()) -> Iterator[str]:
    """What the statement reads and something other than training changes later, but for its `own` slots."""
    record, what = case.record, wording.quote(run)
    for load in during(record.loads, run):
        is_outside = not isinstance(load.holder, Frame) or load.holder.outer is None
        if (
            is_outside
            and (load.holder, load.key) not in own
            and between(case.history.stores.get((load.holder, load.key), []), load.time, record.end)
        ):
            yield f"`{load.key}` changes after {what} has read it"
    first = case.passes.real[0].time
    for handle in during(record.handles, run):
        writes = between(handle.tensor.storage.writes, run.end, record.end)
        if writes and (writes[0].time < first or not case.passes.is_trained(handle.tensor)):
            yield f"what {what} reads is changed other than by training"


class _Derived:
    """One assignment. Raises Obstacle."""

    def __init__(self, case: StaleCase, store: Access) -> None:
        self.case, self.store, self.run = case, store, store.run
        self.source, self.frame, self.name = store.run.frame.source, store.run.frame, str(store.key)
        statement, method = store.run.node, store.run.frame.function
        owner = method.owner.node if method and method.owner else None
        if not (
            method
            and owner
            and isinstance(method.node, Definition)
            and isinstance(statement, ast.Assign)
            and statement in method.node.body
            and statement.targets == [store.site]
            and self.frame.receiver is store.holder
        ):
            raise Obstacle("it is not a plain assignment in a method of its class")
        self.statement, self.method, self.owner = statement, method.node, owner
        self.target, self.receiver = statement.targets[0], method.node.args.args[0].arg
        if not self._is_set_once(self.name) or self.name in self.source.bindings(owner):
            raise Obstacle(f"`{self.name}` is also set elsewhere")
        later = between(case.record.stores, store.time, case.record.end)
        is_filled = not isinstance(store.value, Instance) and any(one.holder is store.value for one in later)
        if is_filled or any(handle.tensor.storage.writes for _, handle in tensors_in(store.value)):
            raise Obstacle(f"`{self.name}` is also changed in place")
        # The statements that keep a variable of the constructor on the object.
        self.kept: dict[str, str] = {}
        self.value = self._code(statement)

    def _mentions(self, name: str) -> Iterator[ast.Attribute]:
        project = self.case.record.project
        for path in sorted({*project.texts, *self.case.record.files}):
            source = project.source(path) if re.search(rf"\.\s*{name}\b", project.text(path) or "") else None
            nodes = walk(source.tree) if source else ()
            yield from (node for node in nodes if isinstance(node, ast.Attribute) and node.attr == name)

    def _is_set_once(self, name: str) -> bool:
        """An unrelated class may have an attribute of that name."""
        stores = [node for node in self._mentions(name) if not isinstance(node.ctx, ast.Load)]
        own = set(walk(self.owner))
        through_others = (node for node in stores if getattr(node.value, "id", "") != self.receiver)
        is_inherited = any(re.search(rf"class \w+\(.*\b{self.owner.name}\b", text) for text in self._texts())
        return not any(through_others) and sum(is_inherited or node in own for node in stores) == 1

    def _texts(self) -> list[str]:
        project = self.case.record.project
        return [project.text(path) or "" for path in sorted(project.texts)]

    def _code(self, statement: ast.Assign) -> str:
        """The value, in terms that hold in any method."""
        run = next(r for r in self.case.history.runs_of[statement] if r.frame is self.frame)
        loads = {load.key: load for load in during(self.case.record.loads, run) if load.holder is self.frame}
        own = (
            node
            for node in walk(statement.value)
            if isinstance(node, ast.Name) and node.id != self.receiver and node.id in self.frame.slots
        )
        stand_ins = {}
        for node in own:
            if node.id not in loads or node.id in names_in([statement.value], ast.Store):
                raise Obstacle(f"`{node.id}` exists only in the constructor")
            stand_ins[id(node)] = ast.parse(self._variable(loads[node.id]), mode="eval").body
        if not stand_ins:
            return self.source.code(statement.value)
        return ast.unparse(copy.deepcopy(statement.value, stand_ins))

    def _variable(self, load: Access) -> str:
        name, history = str(load.key), self.case.history
        if between(history.stores[load.holder, load.key], load.time, self.run.start):
            raise Obstacle(f"`{name}` changes within the constructor")
        for store in between(self.case.record.stores, self.frame.born, self.case.record.end):
            statement = store.run.node
            if (
                store.holder is self.store.holder
                and store.run.frame is self.frame
                and store.time < self.run.start
                and isinstance(statement, ast.Assign)
                and getattr(statement.value, "id", "") == name
                and identity(store.value) == identity(load.value)
                and self._is_set_once(str(store.key))
            ):
                return f"{self.receiver}.{store.key}"
        if any(handle.tensor.node in self.case.tainted for _, handle in tensors_in(load.value)):
            (made, *others) = history.definitions((load.holder, load.key), load.time, load.condition)
            statement = made.run.node
            if not others and isinstance(statement, ast.Assign) and statement.targets == [made.site]:
                return self._code(statement)
        elif _is_plain_data(load.value) and not self._is_member(name):
            self.kept[name] = f"{self.receiver}.{name} = {name}"
            return f"{self.receiver}.{name}"
        raise Obstacle(f"`{name}` exists only in the constructor")

    def _is_member(self, name: str) -> bool:
        cls = self.store.holder.cls if isinstance(self.store.holder, Instance) else None
        bodies = (one.body for one in ((cls, *cls.ancestors) if cls else ()))
        is_method = name in MODULE_MEMBERS or any(body and name in (body.pending or ()) for body in bodies)
        return is_method or any(getattr(n.value, "id", "") == self.receiver for n in self._mentions(name))

    def doubts(self) -> Iterator[str]:
        case, record, what = self.case, self.case.record, wording.quote(self.run)
        during_constructor = between(record.effects, self.frame.born, self.run.end)
        kinds = {
            effect.kind
            for effect in during_constructor
            if self._is_computed_in(effect.run.within(self.frame))
        }
        if kinds & {"draw", "statistics"}:
            yield f"{what} would draw random numbers, or move statistics, at each use"
        yield from changed_inputs(case, self.run)

    def _is_computed_in(self, run: StatementRun | None) -> bool:
        """Whether that statement of the constructor made a part of the value's graph."""
        return run is self.run or any(node.run.within(self.frame) is run for node in self.case.tainted)

    def _taken_out(self) -> list[Edit]:
        span = self.source.span(self.statement)
        left = tuple(self.kept.values()) or ("pass",) * (len(self.method.body) == 1)
        keeping = [Insert(self.source.path, span, left)] if left else []
        return [*keeping, Remove(self.source.path, span)]

    @property
    def _comment(self) -> str:
        end = self.source.span(self.statement)
        rest = self.source.lines[end.end_line - 1][end.end_column :]
        return rest if rest.lstrip().startswith("#") else ""

    def as_property(self) -> list[Edit]:
        code = f"\n@property\ndef {self.name}({self.receiver}):\n    return {self.value}{self._comment}"
        return [*self._taken_out(), Insert(self.source.path, self.source.span(self.method), (code,), True)]

    def inlined(self) -> list[Edit]:
        """Empty unless one other method of the class is the only reader."""
        study, source = self.case.study, self.source
        reads = [node for node in self._mentions(self.name) if node is not self.target]
        is_exposed = study.record.is_open or self.store.holder in study.escapes.holders
        if is_exposed or len(reads) != 1 or self._comment:
            return []
        (read,) = reads
        if read not in walk(self.owner) or any(re.search(f"['\"]{self.name}['\"]", t) for t in self._texts()):
            return []
        method = source.scope_of(read)
        is_own = method in self.owner.body and getattr(read.value, "id", "") == self.receiver
        if method is self.method or not is_own:
            return []
        bound = source.bound_names(method)
        if (bound - {self.receiver}) & names_in([ast.parse(self.value)]):
            return []
        return [*self._taken_out(), Substitute(source.path, source.span(read), self.value)]


def _is_plain_data(value: Value) -> bool:
    """A network or a parameter that became an attribute would join the object's parameters."""
    if isinstance(value, Handle):
        return value.tensor.array_like and not value.tensor.is_parameter
    return isinstance(value, Const | Plain)
