"""Numbers, strings and truth: as much of them as choosing branches takes."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Hashable
from typing import Any

from .. import limits
from ..record import guards
from ..record.graph import Handle, identity
from ..record.values import (
    FALSE,
    TRUE,
    Choice,
    Const,
    Counter,
    Dict,
    External,
    Instance,
    Plain,
    Range,
    Seq,
    Text,
    Value,
    constant,
    is_number,
    options_of,
)
from . import containers, number_tests
from .machine import Machine

FOLD: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Eq: operator.eq,
    ast.Is: operator.eq,
    ast.Lt: operator.lt,
    ast.Gt: operator.gt,
}
NEGATED: dict[type[ast.cmpop], type[ast.cmpop]] = {
    ast.NotEq: ast.Eq,
    ast.IsNot: ast.Is,
    ast.GtE: ast.Lt,
    ast.LtE: ast.Gt,
    ast.NotIn: ast.In,
}

# A width or a precision can make a text of any length.
LONG_FIELD = re.compile(r"%[^a-zA-Z%]*(\d{3}|\*)|%\(")

# True, False, or the outcome of a decision that means "true".
Truth = bool | int


def _remembered(left: Value, key: Hashable, make: Callable[[], Value]) -> Value:
    if isinstance(left, Handle):
        if left.tensor.derived is None:
            left.tensor.derived = {}
        known = left.tensor.derived
    elif isinstance(left, Plain):
        known = left.derived
    else:
        return make()
    if key not in known:
        known[key] = make()
    return known[key]


def folded(value: object) -> Value:
    """A computed constant. One that is too large is unknown, so that no program can make it grow for ever."""
    if isinstance(value, int) and limits.CONSTANT_BITS.is_exceeded(value.bit_length()):
        return Plain("number")
    if isinstance(value, str | bytes) and limits.CONSTANT_LENGTH.is_exceeded(len(value)):
        return Text("") if isinstance(value, str) else Plain()
    return Const(value)


def _is_costly(op: type[ast.AST], left: object, right: object) -> bool:
    """Whether one operation could take long or fill the memory, as `10 ** 10 ** 10` would."""
    if op is ast.Pow and isinstance(left, int) and isinstance(right, int):
        return limits.CONSTANT_BITS.is_exceeded((left.bit_length() - 1) * right)
    if op is ast.Mod and isinstance(left, str | bytes):
        return bool(LONG_FIELD.search(str(left)))
    text, count = (left, right) if isinstance(right, int) else (right, left)
    if op is ast.Mult and isinstance(text, str | bytes) and isinstance(count, int):
        return limits.CONSTANT_LENGTH.is_exceeded(len(text) * count)
    return False


def arithmetic(op: type[ast.AST], left: Value, right: Value) -> Value:
    if isinstance(left, Const) and isinstance(right, Const) and op in FOLD:
        try:
            if not _is_costly(op, left.value, right.value):
                return folded(FOLD[op](left.value, right.value))
        except (ArithmeticError, TypeError, ValueError):
            return Plain()
    if isinstance(left, Const) and not isinstance(right, Const) and op in (ast.Add, ast.Mult):
        left, right = right, left
    return _remembered(left, (op.__name__, identity(right)), lambda: _with_formula(op, left, right))


def _with_formula(op: type[ast.AST], left: Value, right: Value) -> Value:
    result = _symbolic(op, left, right)
    if op in (ast.Add, ast.Sub, ast.Mod) and isinstance(left, Plain) and type(constant(right)) is int:
        result.formula = number_tests.then(left, FOLD[op], constant(right), whole=op is ast.Mod)
    return result


def _symbolic(op: type[ast.AST], left: Value, right: Value) -> Plain:
    shifts = op in (ast.Add, ast.Sub) and is_number(left)
    if shifts and isinstance(left, Plain) and isinstance(right, Const) and type(right.value) is int:
        shift = right.value if op is ast.Add else -right.value
        result = Counter(left.sample + shift, left.first) if isinstance(left, Counter) else Plain("number")
        result.root, result.offset = left.root, left.offset + shift
        return result
    if any(isinstance(side, Plain) and side.kind == "array" for side in (left, right)):
        return Plain("array")
    return Plain("number" if is_number(left) or is_number(right) else "other")


def truth(m: Machine, value: Value) -> Truth:
    if isinstance(value, Const):
        value.tested = True
        return bool(value.value)
    if isinstance(value, Counter) and value.start == 0:
        return not value.first
    if isinstance(value, Plain | Handle):
        subject = value.tensor if isinstance(value, Handle) else value
        m.read(value)
        if not subject.outcome:
            subject.outcome = m.decide()
            if isinstance(value, Plain) and value.formula and m.record.trains:
                number_tests.register(m, value.formula, subject.outcome)
        return _on_this_path(m, subject.outcome)
    if isinstance(value, Choice):
        return _truth_of_choice(m, value)
    if isinstance(value, Seq | Dict):
        entries = containers.entries(m, value)
        if not value.vague and (
            not entries or any(guards.implies(m.condition, guard) for guard, _ in entries)
        ):
            return bool(entries)
        return m.decide()
    if isinstance(value, Instance) and value.content is not None and value.is_module:
        return truth(m, value.content)
    return m.decide() if isinstance(value, Range | External) else True


def _on_this_path(m: Machine, outcome: int) -> Truth:
    m.consulted |= outcome
    if m.condition & outcome:
        return True
    return False if m.condition & guards.opposite(outcome) else outcome


def _truth_of_choice(m: Machine, value: Choice) -> Truth:
    yes: list[int] = []
    no: list[int] = []
    for guard, option in m.live(value.options):
        answer = truth(m, option)
        if isinstance(answer, bool):
            (yes if answer else no).append(guard)
        else:
            yes.append(guard | answer)
            no.append(guard | guards.opposite(answer))
    if not yes or not no:
        return bool(yes)
    always_no = guards.common(no)
    for outcome in guards.outcomes(guards.common(yes) & ~m.condition):
        if always_no & guards.opposite(outcome):
            return outcome
    key = (tuple(yes), tuple(no))
    # An item at an unknown position is any of several, with nothing to tell them apart.
    if key not in m.compound_tests or not all(_excludes(guard, no) for guard in yes):
        outcome = m.compound_tests[key] = m.decide()
        for side, conditions, others in ((outcome, yes, no), (guards.opposite(outcome), no, yes)):
            m.record.rule_out(*[guard | side for guard in others if _excludes(guard, conditions)])
            needed = guards.outcomes(guards.common(conditions) & ~m.condition)
            m.record.rule_out(*[side | guards.opposite(part) for part in needed])
    return _on_this_path(m, m.compound_tests[key])


def _excludes(guard: int, others: list[int]) -> bool:
    return all(guards.clashes(guard | other) for other in others)


def as_value(answer: Truth, negate: bool = False) -> Value:
    if isinstance(answer, bool):
        return TRUE if answer != negate else FALSE
    return Plain("number", guards.opposite(answer) if negate else answer)


def compare(m: Machine, op: type[ast.cmpop], left: Value, right: Value) -> Value:
    if op in NEGATED:
        return as_value(truth(m, compare(m, NEGATED[op], left, right)), negate=True)
    if isinstance(left, Choice) or isinstance(right, Choice):
        sides = [[option for _, option in m.live(options_of(side))] for side in (left, right)]
        unknown = (side for side in sides if all(type(option) in (Plain, Handle) for option in side))
        if op not in (ast.Is, ast.In) and any(limits.OPERANDS.is_exceeded(len(side)) for side in unknown):
            # One test stands for that of each pair, as none has a known answer.
            key = op, *(tuple(map(identity, side)) for side in sides)
            answer: Value = m.memo.setdefault(key, Plain("number"))
            return answer
        return m.fork(left, lambda one: m.fork(right, lambda other: compare(m, op, one, other)))
    if op is ast.In:
        return containers.contains(m, right, left)
    if isinstance(left, Const) and isinstance(right, Const):
        try:
            return as_value(bool(FOLD[op](left.value, right.value)))
        except TypeError:
            return Plain("number")
    if isinstance(left, Const):
        swapped: dict[type[ast.cmpop], type[ast.cmpop]] = {ast.Lt: ast.Gt, ast.Gt: ast.Lt}
        return compare(m, swapped.get(op, op), right, left)
    known = _known_comparison(m, op, left, right)
    if known is not None:
        return as_value(known)
    if isinstance(left, Plain) and left.kind == "array" and op is not ast.Is:
        return Plain("array")
    return _remembered(left, (op.__name__, identity(right)), lambda: _new_comparison(m, op, left, right))


def _new_comparison(m: Machine, op: type[ast.cmpop], left: Value, right: Value) -> Value:
    result = Plain("number", m.decide())
    number = as_number(left) if m.record.trains and isinstance(right, Const) and is_number(right) else None
    if isinstance(number, Plain):
        number_tests.register(m, number_tests.then(number, FOLD[op], constant(right)), result.outcome)
    if op is ast.Eq and isinstance(right, Const) and isinstance(left, Handle | Plain):
        # Nothing equals two different constants.
        rivals = number_tests.related(m, ("equal", identity(left)), result.outcome, is_equality=True)
        m.record.rule_out(*(rival | result.outcome for rival in rivals))
    return result


def _known_comparison(m: Machine, op: type[ast.cmpop], left: Value, right: Value) -> bool | None:
    if isinstance(left, Counter) and isinstance(left.root, Counter):
        return _round_comparison(m, op, left.root, left.offset, right)
    if op not in (ast.Is, ast.Eq):
        return None
    if isinstance(right, Const) and right.value is None:
        if isinstance(left, Handle):
            made_here = left.tensor.array_like and not left.tensor.label
            return False if made_here or left.tensor.from_network else None
        return None if isinstance(left, Plain) and left.kind == "other" else False
    if isinstance(left, Handle | Plain | Seq | Dict) or isinstance(right, Handle | Plain):
        return True if identity(left) == identity(right) else None
    if isinstance(left, External) and not left.name.rpartition(".")[2][:1].isupper():
        return True if identity(left) == identity(right) else None
    return identity(left) == identity(right)


def _round_comparison(
    m: Machine, op: type[ast.cmpop], counter: Counter, offset: int, right: Value
) -> bool | None:
    """Tests for a loop's first or last round."""
    bound = right.value - offset if isinstance(right, Const) and type(right.value) is int else None
    if bound is not None and counter.start is not None:
        if bound == counter.start:
            return counter.first if op is ast.Eq else (op is ast.Gt and not counter.first)
        if bound == counter.start + 1 and op is ast.Lt:
            return counter.first
    stops = m.live(options_of(counter.stop)) if counter.stop else []
    stop, short_of_stop = stops[0][1] if len(stops) == 1 else None, None
    if isinstance(stop, Const) and bound is not None and type(stop.value) is int:
        short_of_stop = stop.value - bound
    elif isinstance(stop, Plain) and isinstance(right, Plain) and right.root is stop.root:
        short_of_stop = stop.offset - right.offset + offset
    if short_of_stop == 1:
        counter.was_last = not counter.first
        return not counter.first if op is ast.Eq else (op is ast.Lt and counter.first)
    return None


def as_number(value: Value) -> Value:
    """An unknown value that is used as a count: the same number each time."""
    return _remembered(value, "number", lambda: Plain("number")) if isinstance(value, Handle) else value
