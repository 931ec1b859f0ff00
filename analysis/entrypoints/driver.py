"""Runs one entry, standing in for whatever callers are out of sight."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from .. import conventions, limits
from ..conventions import ACTS, RESETS
from ..engine import attributes, calls, classes, loops, scopes, statements
from ..engine.machine import Config, Exhausted, Machine
from ..findings import Line
from ..models import dispatch
from ..models.torch import functions
from ..project.project import Project
from ..project.source import Definition, Source, dotted
from ..record.graph import Backward, Edge, Handle
from ..record.record import Record
from ..record.values import (
    NONE,
    Args,
    Class,
    Const,
    External,
    Frame,
    Function,
    Generator,
    Instance,
    Plain,
    StatementRun,
    Value,
)
from .entries import Entry, body_text, routines
from .returned_state import handed_back

RECURSION_LIMIT = 6_000
PLAIN = Config(dispatch)

NUMBER_TYPES = re.compile(r"(Optional\[)?(int|float|bool)\b")
LISTS_OF_TENSORS = re.compile(r"([lL]ist|Sequence)\[(\w+\.)?Tensor\]")
CONTAINER_TYPES = re.compile(r"list|dict|tuple|sequence|mapping", re.IGNORECASE)
TAKES_LIST = re.compile(r"len|enumerate|zip|list|tuple|sum|reversed|\w+\.(cat|concat|stack)")
TENSOR_TYPE = re.compile(r"[\w.]*Tensor")
OTHER_TYPES = re.compile(r"(Optional\[)?(str|np\.|numpy\.|Path)")


def run_entry(project: Project, entry: Entry, config: Config = PLAIN) -> tuple[Record, bool]:
    """Also tells whether a quick run has cut any call short."""
    source = project.parse(entry.path)
    of_routine = limits.TRAINING_BUDGET if entry.trains else limits.FORWARD_BUDGET
    work = of_routine if entry.names else limits.SCRIPT_BUDGET
    own = source.bindings(source.tree).get(entry.names[0], []) if entry.names else source.tree.body
    lines = sum((node.end_lineno or 0) - node.lineno + 1 for node in own)
    budget = work.value + limits.BUDGET_PER_LINE.value * lines
    # The entry itself is followed, however irrelevant it seems.
    starts = [(entry.path, one.node.lineno) for one in routines(source) if one.names == entry.names]
    config = replace(config, watched=[*config.watched, *starts])
    m = Machine(Record(project, entry.trains, is_open=bool(entry.names)), source, budget, config)
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, RECURSION_LIMIT))
    try:
        if entry.names:
            _run_routine(m, source, entry)
        else:
            _run_script(m, source)
    except (Exhausted, RecursionError):
        m.condition = 0
        # Between two statements of a function, the statement under way is still its caller's.
        frames = dict.fromkeys([*(run.frame for run in m.run.stack()), m.frame])
        m.record.unfinished.update(_unfinished(m, [frame for frame in frames if frame.function]))
        m.cut(work, None, *frames).kind = "work"
    finally:
        sys.setrecursionlimit(limit)
    return m.finish(), bool(m.budget.cut_short)


def _unfinished(m: Machine, active: list[Frame]) -> Iterator[Line]:
    """The functions under way in which an entry of their own might get further than this run has."""
    has_trained = m.record.is_open and m.record.trains and m.record.backwards
    for frame in active:
        had_the_work = m.time - frame.born > 0.9 * (m.time - active[0].born)
        if frame.function and not (has_trained and had_the_work and frame.receiver is active[0].receiver):
            yield frame.source.path, frame.function.node.lineno


def _run_script(m: Machine, source: Source) -> None:
    m.modules[source.path] = m.frame
    m.frame.slots["__name__"] = [(0, Const("__main__"))]
    statements.execute(m, source.tree.body)
    if not m.record.backwards:
        m.condition = 0
        _hand_over(m, m.sequence(list(m.results)))


def _run_routine(m: Machine, source: Source, entry: Entry) -> None:
    *outer, name = entry.names
    found = scopes.own_name(m, scopes.module_frame(m, source), entry.names[0])
    for inner in outer[1:]:
        found = classes.member(m, found, inner) if isinstance(found, Class) else None
    receiver: Value = NONE
    if isinstance(found, Class) and outer:
        receiver = construct(m, found, is_entry=name == "__init__")
        found = None if name == "__init__" else classes.member(m, found, name)
    if not isinstance(found, Function):
        return
    # What is counted in one call says nothing of how many there have been.
    m.sampling_since = m.tick()
    if isinstance(receiver, Instance) and receiver.cls and functions.runs_unrecorded(receiver.cls, found):
        m.modes = m.modes._replace(grad=False)
    results: list[Value] = []
    starts: list[int] = []
    is_driven = _drive(m, receiver, name)
    for count in range(0 if is_driven else 3 if entry.trains and isinstance(receiver, Instance) else 1):
        if count == 2 and not loops.needs_third_round(m, *starts):
            break
        starts.append(m.time)
        _call_others(m, receiver, found, ACTS if entry.trains else None)
        results.append(call_on(m, receiver, found))
        _call_others(m, receiver, found, RESETS if entry.trains else None)
    if not entry.trains:
        results += [_use(m, result) for result in results if isinstance(result, Generator | Function)]
    m.gap("outside", found.node, receiver, *results, *m.modules.values())
    if not m.record.backwards:
        kept = [
            store.value
            for store in m.record.stores
            if store.holder is receiver and store.time > m.sampling_since
        ]
        _hand_over(m, m.sequence([*results, *m.results, *kept]))


def _use(m: Machine, result: Generator | Function) -> Value:
    """A caller goes through a generator that it gets, and calls a function."""
    if isinstance(result, Function):
        return call_on(m, NONE, result)
    return _call_with(m, External("builtins.list"), Args([result]))


def _drive(m: Machine, receiver: Value, method: str) -> bool:
    top = m.run
    run = m.run = StatementRun(top.node, m.frame, None, m.tick(), m.condition, m.modes.grad)
    is_driven = isinstance(receiver, Instance) and dispatch.drive(m, receiver, method, top.node)
    run.end, m.run = m.tick(), top
    return is_driven


def construct(m: Machine, cls: Class, is_entry: bool) -> Value:
    """If the work runs out here, the method is still run, on as much of the object as there is."""
    left, state = m.budget.left, m.state()
    try:
        return _call(m, cls, classes.member(m, cls, "__init__"), bound=True)
    except Exhausted:
        made = (run.frame.receiver for run in m.run.stack())
        receiver = next((one for one in made if isinstance(one, Instance) and one.cls is cls), None)
        if is_entry or receiver is None:
            raise
        work = limits.TRAINING_BUDGET if m.record.trains else limits.FORWARD_BUDGET
        m.cut(work, None, receiver).for_want_of_work = receiver.is_unfinished = True
        m.restore(state)
        return receiver
    finally:
        m.budget.left = max(m.budget.left, left / 2)


def _hand_over(m: Machine, value: Value) -> None:
    """A caller out of sight will run backward on these, and on what was stored in an unknown one."""
    found = list(m.tensors_in(value))
    slots = (options for _, h in found if h.tensor.members for options in h.tensor.members.slots.values())
    found += [(guard, one) for options in slots for guard, one in options if isinstance(one, Handle)]
    roots = [Edge(guard, h, h.tensor.node) for guard, h in found if h.tensor.node]
    m.record.backwards.append(Backward(roots, m.run.node, m.run, m.tick(), 0, real=False))


def _call_others(m: Machine, receiver: Value, trainer: Function, pattern: re.Pattern[str] | None) -> None:
    """An agent is asked to act before it learns, and to forget afterwards, unless it does so itself."""
    if not (
        pattern and isinstance(receiver, Instance) and receiver.cls and isinstance(trainer.node, Definition)
    ):
        return
    own_text = body_text(trainer.scope.source, trainer.node)
    bodies = [cls.body for cls in (receiver.cls, *receiver.cls.ancestors) if cls.body]
    for name in dict.fromkeys(name for body in bodies for name in body.pending or ()):
        if pattern.match(name) and f"{name}(" not in own_text:
            method = classes.member(m, receiver.cls, name)
            if isinstance(method, Function) and not method.decorators & attributes.PROPERTIES:
                call_on(m, receiver, method)


def call_on(m: Machine, receiver: Value, function: Function) -> Value:
    if function.inner:  # A wrapper may take its arguments by position only.
        function.inner.owner, function = function.owner, function.inner
    bound = receiver is not NONE and "staticmethod" not in function.decorators
    if bound and "classmethod" in function.decorators and isinstance(receiver, Instance) and receiver.cls:
        receiver = receiver.cls
    return _call(m, function, function, bound, receiver if bound else None)


def _call(
    m: Machine, callee: Value, signature: Value | None, bound: bool, receiver: Value | None = None
) -> Value:
    args = Args([receiver] if receiver else [], _arguments(m, signature, bound), vague=True)
    result = _call_with(m, callee, args)
    if (
        isinstance(callee, Function)
        and not m.record.trains
        and (state := handed_back(m, callee, args, result))
    ):
        again = _call_with(
            m, callee, Args(args.positional, _arguments(m, signature, bound) | state, vague=True)
        )
        return m.sequence([result, again], "tuple")
    return result


def _call_with(m: Machine, callee: Value, args: Args) -> Value:
    top = m.run
    run = m.run = StatementRun(top.node, m.frame, None, m.tick(), m.condition, m.modes.grad)
    result = calls.call(m, callee, args, top.node)
    run.end, m.run = m.tick(), top
    return result


def _arguments(m: Machine, signature: Value | None, bound: bool) -> dict[str, Value]:
    keywords: dict[str, Value] = {}
    if isinstance(signature, Function):
        declared = signature.node.args
        annotations = {
            a.arg: a.annotation for a in (*declared.posonlyargs, *declared.args, *declared.kwonlyargs)
        }
        given = calls.parameters(signature.node)[bound:]
        # A method that was pasted without its class still takes its input after `self`.
        for position, (name, default) in enumerate(given, -any(name == "self" for name, _ in given[:1])):
            written = annotations[name]
            annotation = signature.scope.source.code(written) if written else ""
            value = dispatch.passed_in(m, signature, written) if written else None
            if value := value or _argument(m, signature, name, default, annotation, position):
                keywords[name] = value
    return keywords


def _argument(
    m: Machine, function: Function, name: str, default: ast.expr | None, annotation: str, position: int
) -> Value | None:
    """What a caller might pass; None to take the default."""
    constructing = function.name == "__init__"
    if default is not None:
        literal = default.value if isinstance(default, ast.Constant) else "a name or a call"
        if isinstance(literal, int | float) and name != "inplace":
            return Plain("number")
        if literal is not None or constructing:
            return None
    if NUMBER_TYPES.match(annotation) and "Tensor" not in annotation:
        return Plain("number")
    if OTHER_TYPES.match(annotation) and "Tensor" not in annotation:
        return Plain("array" if "np." in annotation else "other")
    is_input = function.name == "forward" and not position and name in conventions.FORWARD_INPUTS
    is_input = is_input and not CONTAINER_TYPES.search(annotation)
    form = _form_of_input(function, name) if is_input else "unknown"
    if LISTS_OF_TENSORS.fullmatch(annotation) or (form == "list" and not annotation):
        items = [_argument(m, function, name, None, "Tensor", position) or NONE for _ in range(2)]
        m.gap("outside", function.node, listed := m.sequence(items, vague=True))
        return listed
    value = m.unknown(name, may_need_grad=not constructing)
    value.tensor.array_like = form == "tensor" or bool(TENSOR_TYPE.fullmatch(annotation))
    if function.name == "forward" or TENSOR_TYPE.fullmatch(re.sub(r"Optional\[|\]| \| None", "", annotation)):
        value.tensor.torch_on = (0,)
    m.gap("outside", function.node, value)
    return value


def _form_of_input(function: Function, name: str) -> Literal["tensor", "list", "unknown"]:
    """One that is used item by item, as in `x[i] = head(x[i])`, may be a list or a dict."""
    source = function.scope.source
    rebinding = (n for n in source.names(function.node).get(name, ()) if isinstance(n, ast.Name))
    assigned = (source.parent(n) for n in rebinding if isinstance(n.ctx, ast.Store))
    last = min((n.end_lineno or 0 for n in assigned if isinstance(n, ast.Assign)), default=sys.maxsize)
    users = [source.parent(read) for read in source.reads(function.node, name) if read.lineno <= last]
    stores = [user for user in users if isinstance(user, ast.Subscript) and isinstance(user.ctx, ast.Store)]
    members = {user.attr for user in users if isinstance(user, ast.Attribute)}
    callees = (dotted(user.func) or "" for user in users if isinstance(user, ast.Call))
    is_list = members <= set(dir(list)) and all(map(TAKES_LIST.fullmatch, callees))
    is_taken_apart = is_list and any(isinstance(user, ast.Subscript) for user in users)
    if any(map(_needs_array, users)) or not (stores or members or is_taken_apart):
        return "tensor"
    return "list" if is_list and any(isinstance(store.slice, ast.Name) for store in stores) else "unknown"


def _needs_array(user: ast.AST | None) -> bool:
    if isinstance(user, ast.Attribute):
        return not (hasattr(list, user.attr) or hasattr(dict, user.attr))
    if isinstance(user, ast.Subscript):
        parts = getattr(user.slice, "elts", ())
        has_axes = any(isinstance(p, ast.Slice) or getattr(p, "value", 0) in (None, ...) for p in parts)
        return has_axes or isinstance(user.slice, ast.Compare)
    if isinstance(user, ast.BinOp):
        return not any(isinstance(side, ast.List | ast.ListComp) for side in (user.left, user.right))
    return isinstance(user, ast.Compare) and not isinstance(
        user.ops[0], ast.In | ast.NotIn | ast.Is | ast.IsNot
    )
