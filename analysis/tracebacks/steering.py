"""Runs an entry along the frames of a traceback.

Where a frame's statement calls something unknown, the next frame says what that was. The call keeps a gap,
since another run may call other code.
"""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple, cast

from .. import conventions, limits
from ..engine import attributes, calls, classes, scopes
from ..engine.machine import Config, Machine
from ..engine.outside import Outside
from ..entrypoints import driver
from ..entrypoints.entries import Entry
from ..findings import Line
from ..models import dispatch
from ..models.torch import unseen
from ..project.project import Project
from ..project.source import Source, children, inner_statements, last_name, walk
from ..project.symptom import Symptom
from ..record.faults import is_forbidden
from ..record.graph import Backward, Handle, Refusal, Save, SavedAs, Tensor, Write
from ..record.history import signature
from ..record.record import Record
from ..record.values import NONE, Args, Class, External, Function, Instance, Partial, Value, options_of
from .callbacks import Callbacks
from .frames import REFUSALS, Traceback
from .starts import Routine, routine_of

CALLED_AS_OBJECT = ("forward", "__call__")
ROUNDS = 2

# A call, with the statements that it ran under.
Maker = tuple[ast.AST, ...]


class _Callee(NamedTuple):
    routine: Routine
    # It is the callee itself, and not something that a library calls back.
    is_direct: bool


def run_steered(project: Project, entry: Entry, watched: Collection[Line]) -> Record:
    """Runs again once it has learnt which call made an object, so that the object is known from the start."""
    symptom = project.symptom
    assert symptom
    tb = Traceback(project, symptom)
    steering = _Steering(dict(_known_callees(project, symptom)), tb.refused_statement)
    lines = {*watched, *((line.source.path, line.number) for line in (*tb.failing, *tb.forward))}
    framed = _functions_of_frames(project, symptom)
    extended = False

    def goes_on(record: Record) -> bool:
        """No budget ends the run before one round of the failing backward has met the next."""
        nonlocal extended
        if entry.names and not record.backwards and framed.isdisjoint(record.entered):
            return False  # Nothing ties this function to the error.
        is_early = _most_rounds(b for b in record.backwards if tb.is_failing(b) is not False) < ROUNDS
        extended |= is_early
        return is_early

    for _ in range(limits.STEERED_RUNS.value):
        known = len(steering.makers)
        steering.stand_ins.clear()
        outside = cast(Outside, steering)
        record, _ = driver.run_entry(project, entry, Config(outside, watched=lines, goes_on=goes_on))
        if not steering.callbacks.learn(record, tb) and len(steering.makers) == known:
            break
    if amend(record, tb) or extended or any(gap.kind == "steered" for gap in record.gaps):
        record.traits.add("steered")
    return record


def is_steerable(record: Record, symptom: Symptom) -> bool:
    """Without frames, a steered run differs from this one only in its budget and in calling callbacks."""
    cut = min((gap.time for gap in record.gaps if gap.limit and gap.limit.is_work), default=None)
    if not symptom.is_bare or (cut and _most_rounds(b for b in record.backwards if b.time < cut) < ROUNDS):
        return True
    return Callbacks().learn(record, Traceback(record.project, symptom))


def _most_rounds(backwards: Iterable[Backward]) -> int:
    return max(Counter(backward.site for backward in backwards).values(), default=0)


def _functions_of_frames(project: Project, symptom: Symptom) -> set[Line]:
    stacks = (symptom.failing, symptom.forward)
    routines = (routine_of(project, marks, position) for marks in stacks for position in range(len(marks)))
    return {(routine.path, routine.node.lineno) for routine in routines if routine}


def _known_callees(project: Project, symptom: Symptom) -> Iterator[tuple[ast.Call, _Callee]]:
    for marks in (symptom.forward, symptom.failing):
        for position, mark in enumerate(marks[:-1]):
            source, routine = project.source(mark.path), routine_of(project, marks, position + 1)
            if source and routine and (statement := mark.statement(source)):
                is_direct = marks[position + 1].is_direct
                for call in _calls_to(source, statement, routine, is_direct):
                    yield call, _Callee(routine, is_direct)


def _calls_to(source: Source, statement: ast.stmt, routine: Routine, is_direct: bool) -> list[ast.Call]:
    """Those of the statement's calls that may have led to the function, the outermost first."""
    own = (part for part in children(statement) if isinstance(part, ast.expr | ast.withitem))
    every = [node for part in own for node in walk(part) if isinstance(node, ast.Call)]
    named = [c for c in every if last_name(c.func) == routine.node.name]
    if named or not is_direct:
        return named or every[: not inner_statements(statement)]
    fitting = [call for call in every if _takes(routine, call)]
    words = set(conventions.words(routine.owner[1][-1] if routine.owner else routine.node.name))
    return [c for c in fitting if words & set(conventions.words(source.code(c.func)))] or fitting


def _takes(routine: Routine, call: ast.Call) -> bool:
    declared = routine.node.args
    named = calls.parameters(routine.node)[bool(routine.owner) :]
    keywords = {keyword.arg for keyword in call.keywords}
    if None in keywords or any(isinstance(argument, ast.Starred) for argument in call.args):
        return True
    missing = (name for name, default in named[len(call.args) :] if default is None and name not in keywords)
    known = declared.kwarg or keywords <= {name for name, _ in named}
    return bool(known and (declared.vararg or len(call.args) <= len(named)) and not any(missing))


class _Steering:
    """The outside, with what the frames tell about it."""

    def __init__(self, leads: dict[ast.Call, _Callee], refused: ast.stmt | None) -> None:
        self._known_callees, self._refused = leads, refused
        self.makers: dict[Maker, Routine] = {}
        self.callbacks = Callbacks()
        # The objects that stand for unknown ones whose making was not seen.
        self.stand_ins: dict[Tensor, Value] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(dispatch, name)

    def attribute(self, m: Machine, owner: Handle | External, name: str, site: ast.AST) -> Value:
        if isinstance(owner, Handle) and owner.tensor in self.stand_ins:
            return attributes.get(m, self.stand_ins[owner.tensor], name, site)
        return dispatch.attribute(m, owner, name, site)

    def update(self, m: Machine, node: ast.AugAssign, old: Handle, operand: Value) -> Value | None:
        self._take_for_tensor(m, old)
        return dispatch.update(m, node, old, operand)

    def update_item(self, m: Machine, node: ast.AugAssign, owner: Value, index: Value) -> None:
        self._take_for_tensor(m, owner)
        dispatch.update_item(m, node, owner, index)

    def set_item(self, m: Machine, owner: Handle, index: Value, value: Value, site: ast.Subscript) -> None:
        self._take_for_tensor(m, owner)
        dispatch.set_item(m, owner, index, value, site)

    def _take_for_tensor(self, m: Machine, target: Value) -> None:
        """Only torch refuses a write in these words."""
        if m.run.node is self._refused and isinstance(target, Handle):
            target.tensor.array_like = True
            target.tensor.torch_on += (m.condition,)

    def call(self, m: Machine, callee: Value, args: Args, site: ast.AST) -> Value:
        made = self.makers.get((*signature(m.run), site)) if self.makers else None
        if made and (cls := _class_of(m, made)):
            m.gap("steered", site, *args.all())
            return calls.call(m, cls, _fitted(m, cls, args), site)
        known = self._known_callees.get(site) if isinstance(site, ast.Call) else None
        is_unknown = isinstance(callee, Handle)
        target = self.stand_ins.get(callee.tensor) if isinstance(callee, Handle) else None
        if known and known.is_direct and is_unknown and not target and not m.active.get(known.routine.node):
            target = self._callee(m, cast(Handle, callee), known.routine, site)
        if target:
            m.gap("steered", site, *args.all())
            return calls.call(m, target, args, site)
        if is_unknown and (used := self.callbacks.results(m, site)):
            m.gap("steered", site)
            args = Args([*args.positional, *used], args.keywords, args.vague)
        result = dispatch.call(m, callee, args, site)
        if (
            known
            and not known.is_direct
            and m.last_run_at.get(known.routine.node.body[0], -1) < m.run.start - 1
        ):
            _call_back(m, known.routine, site)
        return result

    def _callee(self, m: Machine, callee: Handle, routine: Routine, site: ast.AST) -> Value | None:
        if not routine.owner:
            return _function_of(m, routine)
        if not (cls := _class_of(m, routine)) or routine.node.name == "__init__":
            return cls
        name, tensor = routine.node.name, callee.tensor
        is_named = tensor.owner is not None and tensor.label.endswith(f".{name}")
        unknown = tensor.owner if is_named else tensor if name in CALLED_AS_OBJECT else None
        if unknown is None or m.active.get(getattr(classes.member(m, cls, "__init__"), "node", site)):
            return None
        maker = next((g for g in m.record.gaps if getattr(g.result, "tensor", None) is unknown), None)
        # A call that was given such an object has only wrapped it.
        made = next((value for value in maker.values if _is_of(value, cls)), None) if maker else None
        if made is None:
            if maker and maker.site:
                self.makers.setdefault((*signature(maker.run), maker.site), routine)
            made = driver.construct(m, cls, is_entry=False)
        self.stand_ins[unknown] = made
        # Whatever trains the unknown object trains this one.
        unseen.expose(m, Args([made]))
        m.gap("steered", site, made)
        return attributes.get(m, made, name, site) if is_named else made


def _is_of(value: Value, cls: Class) -> bool:
    return isinstance(value, Instance) and value.cls is not None and classes.inherits(value.cls, cls)


def _fitted(m: Machine, cls: Class, args: Args) -> Args:
    """The call may have been to a factory, such as `instantiate(config)`, that takes other arguments."""
    constructor = classes.member(m, cls, "__init__")
    named = calls.parameters(constructor.node)[1:] if isinstance(constructor, Function) else []
    required = {name for name, default in named[len(args.positional) :] if default is None}
    fits = len(args.positional) <= len(named) and (args.vague or required <= args.keywords.keys())
    return args if fits else Args(vague=True)


def _class_of(m: Machine, routine: Routine) -> Class | None:
    assert routine.owner
    path, (first, *inner) = routine.owner
    found = scopes.own_name(m, scopes.module_frame(m, m.project.parse(path)), first)
    for name in inner:
        found = classes.member(m, found, name) if isinstance(found, Class) else None
    return found if isinstance(found, Class) else None


def _values_so_far(m: Machine) -> Iterator[Value]:
    """What was handed to code out of sight or stored, the latest first."""
    handed = (value for gap in reversed(m.record.gaps) for value in gap.values)
    for group in (handed, (store.value for store in reversed(m.record.stores))):
        for value in group:
            yield from (o.callee if isinstance(o, Partial) else o for _, o in options_of(value))


def _function_of(m: Machine, routine: Routine) -> Function | None:
    found: Iterator[Value | None] = _values_so_far(m)
    if not routine.is_nested:
        module = scopes.module_frame(m, m.project.parse(routine.path))
        found = iter([scopes.own_name(m, module, routine.node.name)])
    return next((one for one in found if isinstance(one, Function) and one.node is routine.node), None)


def _call_back(m: Machine, routine: Routine, site: ast.AST) -> None:
    """A library calls it with arguments of its own, and may do so again."""
    if m.active.get(routine.node):
        return
    receiver: Value = NONE
    function: Value | None = None if routine.owner else _function_of(m, routine)
    if routine.owner and (cls := _class_of(m, routine)) and routine.node.name != "__init__":
        seen = next((value for value in _values_so_far(m) if _is_of(value, cls)), None)
        receiver = seen or driver.construct(m, cls, is_entry=False)
        function = classes.member(m, cls, routine.node.name)
    if isinstance(function, Function):
        for _ in range(2):
            result = driver.call_on(m, receiver, function)
            m.gap("steered", site, receiver, result)


def amend(record: Record, tb: Traceback) -> bool:
    """Adds to the record what the traceback shows and reading could not. Tells whether there was anything."""
    if tb.message.is_refusal:
        return _mark_refused(record, tb)
    return tb.message.kind == "modified" and _add_saves(record, tb)


def _writes_at_fault(record: Record, tb: Traceback) -> list[Write]:
    """Those of the statement that raised, in torch's own code at most."""
    statement = tb.refused_statement
    own = (write for write in record.writes if write.run.node is statement and write.recorded)
    # A clone is never refused, so the traceback is from before its repair.
    return [write for write in own if not write.handle.tensor.is_clone]


def _mark_refused(record: Record, tb: Traceback) -> bool:
    writes, kind = _writes_at_fault(record, tb), REFUSALS.get(tb.message.kind)
    # Of several layers in one call, or several writes to different tensors, it could be any.
    targets = {(write.site, write.flag.origin if write.flag else None) for write in writes}
    first_run = [write for write in writes if write.run is writes[0].run]
    is_one_chain = all(w.kind == "method" and w.handle.tensor is writes[0].handle.tensor for w in first_run)
    if not kind or not writes or any(map(is_forbidden, writes)) or (len(targets) > 1 and not is_one_chain):
        return False
    for write in writes:
        if write.site is writes[0].site and write.flag is writes[0].flag:
            write.refusal = Refusal(kind)
    return True


def _add_saves(record: Record, tb: Traceback) -> bool:
    """Anomaly mode names the statement that saved. A call out of sight in it saved what it took or gave."""
    added = False
    for gap in record.gaps if tb.forward else ():
        node = gap.node
        if node and gap.run.node is tb.forward[-1].statement and isinstance(gap.result, Handle):
            known = {save.handle for save in node.saves}
            given = (value for value in gap.values if isinstance(value, Handle))
            possible: list[tuple[Handle, SavedAs]] = [(gap.result, "output"), *((h, "input") for h in given)]
            for handle, what in (pair for pair in possible if pair[0] not in known):
                node.saves.append(Save(handle, what, gap.result.time, node.condition, certain=False))
                added = True
    return added
