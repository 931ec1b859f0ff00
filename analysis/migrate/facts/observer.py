"""Follows a run, keeps the facts of each value, and records each operation."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from itertools import product

from ...engine.machine import COST_OF_AN_ITEM, Machine
from ...models.torch.ops import table
from ...project.observed import key_of
from ...project.source import walk
from ...record.facts import UNKNOWN, Fact, Facts, Operation, Volatile, bearer, joined, refined
from ...record.graph import Handle, Tensor
from ...record.record import Record
from ...record.values import (
    Args,
    Choice,
    Const,
    Counter,
    External,
    Function,
    Instance,
    Method,
    Plain,
    Seq,
    Slice,
    Value,
    constant,
    options_of,
)
from .. import syntax
from . import arithmetic, of_numpy, of_torch
from .arithmetic import FLOAT, INTEGER
from .library_call import LibraryCall

CHANGE_RANK = {"squeeze_", "unsqueeze_", "resize_", "resize_as_", "set_", "t_", "transpose_"}
GRADIENT = ("grad", "_grad")
NUMBER = Fact("number", rank=0)
# By whether it is whole, and whether it is a zero or a one.
NUMBERS = {
    (is_whole, is_flag): (INTEGER if is_whole else FLOAT)._replace(is_flags=is_flag)
    for is_whole, is_flag in product((False, True), repeat=2)
}
# The functions of these modules hand on the values that they are given, but for those that compute.
CONTAINERS = ("builtins", "itertools", "collections", "functools", "random", "typing")
COMPUTES = {
    "int", "float", "bool", "len", "round", "abs", "min", "max", "sum", "randint", "randrange", "random",
    "uniform", "gauss",
}  # fmt: skip
# Neither arrays nor networks have these.
ONLY_OF_TENSORS = {"long", "byte", "unsqueeze", "permute", "numpy", "detach", "gather", "contiguous"}


def _few(facts: Iterable[Fact]) -> Facts:
    found = tuple(facts)
    if len(found) == 1:
        return found
    found = tuple(dict.fromkeys(found))
    return found or (UNKNOWN,)


def _of_constant(value: object) -> Fact:
    if isinstance(value, bool):
        return Fact("number", "bool", 0, is_flags=True)
    if isinstance(value, int | float):
        return NUMBERS[isinstance(value, int), value in (0, 1)]
    return arithmetic.NOTHING if value is None else arithmetic.ELLIPSIS if value is ... else UNKNOWN


def _parts_of(value: Value) -> list[Value]:
    if isinstance(value, Seq) and value.kind == "tuple":
        return [part for _, item in value.entries for part in _parts_of(item)]
    return [option for _, option in options_of(value)]


def _mark(m: Machine, flag: Value, written: ast.AST | None) -> Volatile:
    if isinstance(flag, Const) and flag.origin:
        source, literal = flag.origin
        written = literal if getattr(source.parent(literal), "arg", "") == "volatile" else written
    return Volatile(m.run, written, isinstance(flag, Const))


def _sets_gradients(m: Machine) -> bool:
    function = m.frame.function.node if m.frame.function else m.frame.source.tree
    key = "sets gradients", function
    if key not in m.memo:
        attributes = (node for node in walk(function) if isinstance(node, ast.Attribute))
        m.memo[key] = any(node.attr in GRADIENT and isinstance(node.ctx, ast.Store) for node in attributes)
    return bool(m.memo[key])


class FactObserver:
    def __init__(self, record: Record) -> None:
        self._facts = record.facts
        # What has been read as an attribute, and so may be called as a method.
        self._members: dict[Plain | Tensor, tuple[Value, str]] = {}
        # What was done to a tensor in place, which holds for all the handles that came before.
        self._reshaped: dict[Tensor, int] = {}
        self._marked: dict[Tensor, frozenset[Volatile]] = {}
        # For a function and its object: what came back, by what was given.
        self._results: dict[tuple[Function, Value | None], dict[tuple[Facts, ...], list[Facts]]] = {}

    def facts(self, m: Machine, value: Value, closed: tuple[Value, ...] = ()) -> Facts:
        """The `closed` lists are not looked into."""
        if isinstance(value, Handle):
            return self._of_handle(value)
        if isinstance(value, Const):
            return (_of_constant(value.value),)
        if isinstance(value, Choice):
            return _few(fact for _, option in m.live(value.options) for fact in self.facts(m, option, closed))
        if value in self._facts:
            return self._facts[value]
        if isinstance(value, Seq) and value.kind != "pieces" and value not in closed:
            items = [item for _, item in m.live(value.entries)]
            m.spend(len(items) * COST_OF_AN_ITEM)
            inner = [self.facts(m, item, (*closed, value)) for item in items]
            result = arithmetic.listed([fact for facts in inner for fact in facts])
            # What differs between branches, or in a sample, need not differ within one list.
            certain = [joined(facts) for facts in inner] if result.is_ragged else []
            is_one_branch = not value.vague and len({guard for guard, _ in value.entries}) < 2
            is_ragged = any(f.is_ragged for f in certain) or (
                is_one_branch and arithmetic.listed(certain).is_ragged
            )
            return (result._replace(is_ragged=is_ragged),)
        if isinstance(value, Slice):
            return (arithmetic.SLICE,)
        if isinstance(value, Plain) and value.kind == "number" and value.outcome:
            return (_of_constant(True),)
        return (INTEGER if isinstance(value, Counter) else UNKNOWN,)

    def _of_handle(self, handle: Handle) -> Facts:
        tensor, known = handle.tensor, bearer(self._facts, handle)
        found = self._facts.get(known) or ((Fact("tensor", "float"),) if tensor.is_parameter else (UNKNOWN,))
        if self._reshaped.get(tensor, -1) > known.time:
            found = _few(fact.anew().of_rank(None) for fact in found)
        if tensor in self._marked:
            found = _few(fact._replace(volatile=self._marked[tensor]) for fact in found)
        return found

    def _note(self, value: Value, facts: Facts) -> Value:
        """An operation that hands its operand back was given a handle of that expression's own."""
        if isinstance(value, Choice):
            for _, option in value.options:
                self._note(option, facts)
        elif isinstance(value, Seq) and facts[0].kind != "shape":
            for position, (_, part) in enumerate(value.entries):
                if facts[0].kind == "tensor" or facts[0].volatile:
                    self._note(part, self._of_output(value, position, facts))
        elif isinstance(value, Plain) and value in self._facts:
            # The engine gives one object for the shapes of all the views of a tensor.
            self._facts[value] = (
                (joined([*facts, *self._facts[value]]),) if facts != self._facts[value] else facts
            )
        elif facts != (UNKNOWN,) and not isinstance(value, Const | External | Method):
            self._facts[value] = facts
        return value

    def invoked(
        self,
        m: Machine,
        function: Function,
        args: Args,
        follow: Callable[[], Value],
        spare: Callable[[], Value],
    ) -> Value:
        """A summary may stand only for a call whose arguments had the same facts."""
        given = tuple(self.facts(m, value) for value in args.all())
        receiver = args.first() if isinstance(args.first(), Instance) else None
        earlier = self._results.setdefault((function, receiver), {})
        called = m.times_called.get(function.node)
        value = follow() if earlier and given not in earlier else spare()
        parts = _parts_of(value)
        if m.times_called.get(function.node) != called:
            earlier[given] = [self.facts(m, part) for part in parts]
        elif len(earlier.get(given, ())) == len(parts):
            for part, facts in zip(parts, earlier.get(given, ()), strict=True):
                self._note(part, facts)
        return value

    @staticmethod
    def _of_output(outputs: Seq, position: int, facts: Facts) -> Facts:
        if outputs.fields[position:][:1] == ("indices",):
            return _few(fact._replace(dtype="int", origins=frozenset(), is_count=False) for fact in facts)
        if outputs.fields or outputs.kind == "pieces":
            return facts
        return _few(Fact(fact.kind, volatile=fact.volatile) for fact in facts)

    def _see(
        self,
        m: Machine,
        called: tuple[str, str, Value | None],
        args: Args,
        site: ast.AST,
        start: int,
        value: Value,
        work_out: Callable[[list[Facts]], Iterable[Fact]] | None,
    ) -> Value:
        """Without `work_out`, the result has come by code in sight and has its facts already."""
        operands = [self.facts(m, operand) for operand in args.positional]
        keywords = {name: self.facts(m, operand) for name, operand in args.keywords.items()}
        if work_out:
            given = [*operands, *keywords.values()]
            result = _few(work_out(given or [(UNKNOWN,)]))
            if marked := [fact.volatile for facts in given for fact in facts if fact.volatile]:
                result = _few(
                    fact._replace(volatile=fact.volatile.union(*marked))
                    if fact.kind in ("", "tensor")
                    else fact
                    for fact in result
                )
            self._note(value, result)
        owner, name, callee = called
        if not m.frame.source.is_framework:
            op = Operation(
                owner, name, site, m.run, m.condition, start, m.tick(), args, operands, keywords, callee,
                value, self.facts(m, value, tuple(one for _, one in options_of(value))),
            )  # fmt: skip
            m.record.operations.append(op)
        return value

    def operated(
        self, m: Machine, name: str, operands: list[Value], result: Value, site: ast.AST, start: int
    ) -> Value:
        if (isinstance(result, Const) and name != "Index=") or name in ("Is", "IsNot", "In", "NotIn"):
            return result

        def work_out(facts: list[Facts]) -> Iterable[Fact]:
            if name == "Index":
                return (arithmetic.item(owner, self.parts(m, operands[1])) for owner in facts[0])
            if len(facts) == 1:
                return (arithmetic.unary(name, fact, site) for fact in facts[0])
            return (self._combined(name, left, right, site) for left, right in product(*facts[:2]))

        owners = (option for _, option in options_of(operands[0]))
        is_held = name == "Index" and not all(isinstance(owner, Handle | Plain) for owner in owners)
        is_own = is_held or isinstance(result, Seq) or (name == "Index" and self._is_known(m, result))
        if name.startswith("Index"):
            # The parts of an index count as operands, after the value that is set.
            operands = [operands[0], operands[1], *operands[2:], *self._split(m, operands[1])]
        works = None if is_own or name == "Index=" else work_out
        return self._see(m, ("operator", name, None), Args(operands), site, start, result, works)

    @staticmethod
    def _combined(name: str, left: Fact, right: Fact, site: ast.AST) -> Fact:
        result = arithmetic.binary(name.removesuffix("="), left, right, site)
        if name.endswith("=") and left.kind in ("tensor", "array"):
            return left._replace(is_flags=result.is_flags, is_count=result.is_count)
        return result

    @staticmethod
    def _split(m: Machine, index: Value) -> list[Value]:
        is_tuple = isinstance(index, Seq) and index.kind == "tuple" and not index.vague
        return [part for _, part in m.live(index.entries)] if isinstance(index, Seq) and is_tuple else [index]

    def parts(self, m: Machine, index: Value) -> list[Fact]:
        return [joined(self.facts(m, part)) for part in self._split(m, index)] or [UNKNOWN]

    def _is_known(self, m: Machine, value: Value) -> bool:
        """An unknown object has given back what the program stored in it."""
        return isinstance(value, Handle) and value.site is not None and self.facts(m, value) != (UNKNOWN,)

    def evaluated(self, m: Machine, node: ast.expr, value: Value) -> None:
        observed = m.project.observed
        seen = observed.facts.get(key_of(m.frame.source, node), ()) if observed else ()
        for _, option in m.live(options_of(value)) if seen else ():
            if not isinstance(option, Const | External | Method):
                self._facts[option] = _few(
                    fact for own in self.facts(m, option) for fact in refined(own, seen)
                )

    def row(self, m: Machine, owner: Value, result: Value) -> Value:
        facts = (arithmetic.row(f)._replace(volatile=f.volatile) for f in self.facts(m, owner))
        return self._note(result, _few(facts))

    def blurred(self, m: Machine, value: Value, result: Value) -> Value:
        return self._note(result, _few(fact._replace(is_flags=False) for fact in self.facts(m, value)))

    def got(self, m: Machine, owner: Value, name: str, result: Value, site: ast.AST) -> Value:
        if isinstance(owner, External):
            return self._note(result, (FLOAT,)) if isinstance(result, Plain) else result
        facts = self.facts(m, owner)
        if name in GRADIENT and isinstance(owner, Handle) and isinstance(result, Handle):
            if _sets_gradients(m):
                result.tensor.label = name  # So that both arms of a test for None are run.
            gradient = Fact("tensor", "float", gradient_of=owner.tensor)
            called = "attribute", "grad", None
            return self._see(m, called, Args([owner]), site, m.time, result, lambda _: [gradient])
        if isinstance(result, Handle | Plain) and not self._is_known(m, result):
            self._members[result.tensor if isinstance(result, Handle) else result] = owner, name
            found = _few(self._attribute(fact, name) for fact in facts)
            return result if found == (UNKNOWN,) else self._note(result, found)
        return result

    @staticmethod
    def _attribute(owner: Fact, name: str) -> Fact:
        if owner.kind == "settings":
            return NUMBER  # This is asked only where it is computed with.
        if owner.kind not in ("tensor", "array"):
            return UNKNOWN
        if name == "data" and owner.kind == "tensor":
            return owner._replace(is_view=False, volatile=frozenset())
        if name == "T":
            return owner._replace(layout="" if owner.layout or owner.rank == 1 else "reordered", order=())
        return of_torch.shape_of(owner) if name == "shape" else INTEGER if name == "ndim" else UNKNOWN

    def put(self, m: Machine, owner: Value, name: str, value: Value, site: ast.AST) -> None:
        if not isinstance(owner, Handle):
            return
        if name == "volatile":
            mark = _mark(m, value, getattr(m.run.node, "value", None))
            self._marked[owner.tensor] = frozenset([mark] if constant(value, True) else [])
        elif name == "data":
            self._reshaped[owner.tensor] = m.tick()
        elif name in GRADIENT:
            self._see(m, ("attribute", "grad=", None), Args([owner, value]), site, m.time, value, None)

    def call(self, m: Machine, callee: Value, args: Args, site: ast.AST) -> Value:
        start, value = m.time, m.outside.call(m, callee, args, site)
        receiver, name = self._receiver(callee)
        if (
            getattr(callee, "name", "") == "builtins.len"
            and isinstance(args.first(), Handle)
            and isinstance(value, Plain)
        ):
            value = value.derived.setdefault(len, Plain("number"))  # The engine gives a tensor's whole shape.
        owner = "unseen" if receiver is None else "method"
        if isinstance(callee, External):
            owner, _, name = callee.name.rpartition(".")
        elif isinstance(receiver, Instance) and name in ("__call__", "forward"):
            is_layer = table.layer(receiver.native) and (not receiver.cls or name == "forward")
            owner, name = ("layer", receiver.native) if is_layer else ("network", name)
        elif receiver is not None:
            args = args.after(receiver)

        def work_out(facts: list[Facts]) -> Iterable[Fact]:
            for first in facts[0]:
                op = LibraryCall(name, args, first, site, lambda other: joined(self.facts(m, other)))
                yield self._result(m, op, owner, receiver)
            if name in CHANGE_RANK and isinstance(receiver, Handle):
                self._reshaped[receiver.tensor] = m.time

        makes = isinstance(value, Handle | Plain | Choice) or (
            isinstance(value, Seq) and (value.born > start) and not owner.startswith(CONTAINERS)
        )
        is_distribution = isinstance(value, Instance) and value.is_distribution
        hands_back = owner == "network" or (owner in CONTAINERS and name not in COMPUTES)
        is_shape = owner == "builtins" and name == "tuple"
        works = work_out if ((makes or is_distribution) and not hands_back) or is_shape else None
        return self._see(m, (owner, name, receiver or callee), args, site, start, value, works)

    def _receiver(self, callee: Value) -> tuple[Value | None, str]:
        if isinstance(callee, Method):
            return callee.receiver, callee.name
        key = callee.tensor if isinstance(callee, Handle) else callee
        return self._members.get(key, (None, "")) if isinstance(key, Plain | Tensor) else (None, "")

    def _result(self, m: Machine, op: LibraryCall, owner: str, receiver: Value | None) -> Fact:
        if owner == "layer" and isinstance(receiver, Instance):
            return of_torch.layer(op, receiver)
        if owner == "method":
            return self._of_method(m, op, receiver)
        if owner.partition(".")[0] == "torch":
            result = of_torch.call(op, f"{owner}.{op.name}")
            flag = op.given(None, "volatile") if op.name == "Variable" else None
            if flag and constant(flag, True):
                mark = _mark(m, flag, syntax.keyword(op.site, "volatile"))
                return result._replace(volatile=frozenset([mark]))
            return result
        if owner.partition(".")[0] == "numpy":
            return of_numpy.draw(op) if owner == "numpy.random" else of_numpy.call(op, is_method=False)
        if owner == "argparse" and op.name == "ArgumentParser":
            return Fact("parser")
        if owner == "copy":
            return op.first
        return of_numpy.of_python(op, owner) if owner in ("builtins", "math", "random") else UNKNOWN

    def _of_method(self, m: Machine, op: LibraryCall, receiver: Value | None) -> Fact:
        kind = op.first.kind
        if isinstance(receiver, Instance):
            return of_torch.of_distribution(op.name, receiver) if receiver.is_distribution else UNKNOWN
        if kind in ("array", "scalar"):
            return of_numpy.call(op, is_method=True)
        if kind == "parser":
            return Fact("settings") if op.name == "parse_args" else UNKNOWN
        is_torchs = isinstance(receiver, Handle) and (
            receiver.tensor.is_torch(m.condition) or op.name in ONLY_OF_TENSORS
        )
        return of_torch.call(op, f"Tensor.{op.name}") if kind == "tensor" or is_torchs else UNKNOWN
