"""What an unknown key picks may be any item. Such an alias holds a repair back, but shows no fault."""

from __future__ import annotations

import ast

from ..project.source import dotted
from ..record import guards
from ..record.graph import Handle
from ..record.record import Guess
from ..record.values import Args, Choice, Instance, Options, Value
from . import calls
from .machine import Machine


def guessed(m: Machine, value: Value, guess: Guess) -> Value:
    if isinstance(value, Choice):
        return Choice([(guard, guessed(m, option, guess)) for guard, option in value.options])
    if isinstance(value, Handle):
        value = m.handle(value.tensor, value)
        m.record.guessed[value] = guess
    return value


def call_each(m: Machine, callees: Choice, args: Args, site: ast.AST) -> Value:
    """Each candidate is run on the same input, which one with an `inplace` flag would spoil for the rest."""
    options = m.live(callees.options)
    writers = [layer for _, layer in options if isinstance(layer, Instance) and "inplace" in layer.slots]
    # After a test of the type, what follows may be only for some of them, and nothing tells which.
    suspects = [layer for _, layer in options] if _is_told_apart(m, site) else writers
    doubted = {one for guard, one in options if one in suspects and _has_rival(options, guard, one)}
    if len(writers) == len(options):
        doubted -= set(writers[:1])  # Whichever it is, one of them writes.

    def call(callee: Value) -> Value:
        if callee not in doubted:
            return calls.call(m, callee, args, site)
        given = [guessed(m, value, Guess(m.tick())) for value in args.positional]
        return calls.call(m, callee, Args(given, args.keywords, args.vague), site)

    return m.fork(callees, call)


def _is_told_apart(m: Machine, site: ast.AST) -> bool:
    """The caller tests the type of the variable that it calls."""
    callee, function, source = getattr(site, "func", None), m.frame.function, m.frame.source
    if not (isinstance(callee, ast.Name) and function):
        return False
    users = (source.parent(read) for read in source.reads(function.node, callee.id))
    return any(isinstance(user, ast.Call) and dotted(user.func) in ("isinstance", "type") for user in users)


def _has_rival(options: Options, guard: int, layer: Value) -> bool:
    return any(other is not layer and not guards.clashes(own | guard) for own, other in options)
