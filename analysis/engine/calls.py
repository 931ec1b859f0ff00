"""Calls: binding arguments and running the project's own functions."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from .. import limits
from ..limits import Limit
from ..project.source import SCOPES, Definition
from ..record.graph import Handle
from ..record.values import (
    NONE,
    Args,
    Choice,
    Class,
    Const,
    Context,
    Dict,
    External,
    Frame,
    Function,
    Generator,
    Instance,
    Method,
    Partial,
    Plain,
    Seq,
    StatementRun,
    Value,
    constant,
    is_number,
    options_of,
)
from . import (
    attributes,
    budget,
    classes,
    containers,
    decorators,
    dicts,
    expressions,
    guesses,
    loops,
    statements,
)
from .machine import Machine
from .summaries import store

OWN_CALLABLES = (Function, Class, Partial, Instance)


def evaluate_call(m: Machine, node: ast.Call) -> Value:
    callee = expressions.evaluate(m, node.func)
    args = Args()
    for argument in node.args:
        if isinstance(argument, ast.Starred):
            given = containers.shorten(m, containers.copy_of(m, expressions.evaluate(m, argument.value)))
            spread, args.vague = given.entries, args.vague or given.vague
            args.positional += [Choice([(guard, v)]) if guard & ~m.condition else v for guard, v in spread]
        else:
            args.positional.append(expressions.evaluate(m, argument))
    for keyword in node.keywords:
        value = expressions.evaluate(m, keyword.value)
        if keyword.arg:
            args.keywords[keyword.arg] = value
        else:
            m.fork(value, lambda mapping: _spread_keywords(m, mapping, args))
    return call(m, callee, args, node)


def _spread_keywords(m: Machine, mapping: Value, args: Args) -> Value:
    args.vague |= not isinstance(mapping, Dict) or mapping.vague
    if isinstance(mapping, Dict):
        for _, key in containers.entries(m, mapping):
            if isinstance(name := constant(key), str):
                args.keywords[name] = dicts.lookup(m, mapping, key) or NONE
    return NONE


def call(m: Machine, callee: Value, args: Args, site: ast.AST) -> Value:
    if type(callee) is External:
        return (m.observer or m.outside).call(m, callee, args, site)
    if m.budget.is_quick and isinstance(callee, Function | Class) and m.outside.may_cut_short(m, args):
        result = budget.attempt(m, callee, lambda: call(m, callee, args, site))
        if result is None:
            result = m.outside.call_unfollowed(m, callee, args, site)
            m.cut(limits.QUICK_STATEMENTS, site).result = result
        return result
    if isinstance(callee, Function):
        return invoke(m, callee, args, site)
    if isinstance(callee, Partial):
        fixed = callee.args
        joined = Args(fixed.positional + args.positional, {**fixed.keywords, **args.keywords}, args.vague)
        return call(m, callee.callee, joined, site)
    if isinstance(callee, Method) and isinstance(callee.receiver, Seq):
        return containers.sequence_method(m, callee.receiver, callee.name, args, site)
    if isinstance(callee, Method) and isinstance(callee.receiver, Dict):
        return dicts.dict_method(m, callee.receiver, callee.name, args, site)
    if isinstance(callee, Class):
        return classes.instantiate(m, callee, args, site)
    if isinstance(callee, Instance):
        m.spend(0)  # Layers are called from one statement, and may hold one another many times over.
        method = attributes.special(m, callee, "__call__")
        return call(m, method or Method(callee, "__call__"), args, site)
    if isinstance(callee, Choice):
        # None is not callable, so those paths do not go on.
        callables = Choice([option for option in callee.options if not isinstance(option[1], Const)])
        return guesses.call_each(m, callables, args, site)
    if isinstance(callee, Context):
        return _under(callee, args.first())
    return (m.observer or m.outside).call(m, callee, args, site)


def _under(context: Context, callee: Value) -> Value:
    """As in `no_grad()(function)`."""
    if isinstance(callee, Partial):
        return Partial(_under(context, callee.callee), callee.args)
    return replace(callee, contexts=(context, *callee.contexts)) if isinstance(callee, Function) else callee


def invoke(m: Machine, function: Function, args: Args, site: ast.AST) -> Value:
    if function.wrapper and function.inner:
        function.inner.owner = function.owner
        return call(m, function.wrapper, args, site)
    if m.config.skips and m.config.skips(function, args):
        return m.unknown()
    if limit := _exceeded_limit(m, function, args):
        return budget.cut_call(m, limit, function, args, site)
    if m.config.explorer:
        return _follow(m, function, args, site)
    follow = partial(budget.call, m, function, args, site, partial(_follow, m, function, args, site))
    if m.frame.importing or not m.record.trains:
        return follow()
    if m.observer:
        spare = partial(store.call, m, function, args, site, follow)
        return m.observer.invoked(m, function, args, follow, spare)
    return store.call(m, function, args, site, follow)


def _exceeded_limit(m: Machine, function: Function, args: Args) -> Limit | None:
    """A network may hold others of its own class, but only as many as were made."""
    if limits.CALL_DEPTH.is_exceeded(m.frame.depth):
        return limits.CALL_DEPTH
    depth, receiver = m.active.get(function.node, 0) + 1, args.first()
    is_network = isinstance(receiver, Instance) and receiver.is_module
    if is_network and function.name == "__init__":
        return limits.NESTED_NETWORKS if limits.NESTED_NETWORKS.is_exceeded(depth) else None
    # One level of a recursion over unknown data is like the next.
    if not limits.RECURSION.is_exceeded(depth + (depth > 2 and not _has_structure(m, function, args))):
        return None
    is_new = is_network and all(outer.frame.receiver is not receiver for outer in m.run.stack())
    return None if is_new else limits.RECURSION


def _has_structure(m: Machine, function: Function, args: Args) -> bool:
    """A constant that each level only hands on, such as a size, does not end the recursion."""
    outer = next((given for one, given, _ in reversed(m.budget.calls) if one.node is function.node), Args())
    received = {value for argument in outer.all() for _, value in options_of(argument)}
    values = (value for argument in args.all() for _, value in options_of(argument))
    return any(isinstance(v, Seq | Dict) or (isinstance(v, Const) and v not in received) for v in values)


def _follow(m: Machine, function: Function, args: Args, site: ast.AST) -> Value:
    scope = function.scope
    # A method does not see the names of its class's body.
    frame = Frame(m.tick(), scope.source, scope.outer if scope.pending and scope.outer else scope, m.run)
    frame.function = function
    frame.receiver = args.positional[0] if args.positional else None
    m.record.call_sites.add(site)
    caller, m.run = m.run, StatementRun(function.node, frame, m.run, m.time, m.condition, m.modes.grad)
    _bind_parameters(m, frame, function, args)
    m.run.end, m.run = m.tick(), caller
    if _yields(function):
        return Generator(frame)
    gap = m.gap("context", site) if function.has_unseen_decorator else None
    result = _run(m, frame)
    if gap:
        gap.until = m.tick()
        # The wrapper may keep a tensor that it is given, or return it.
        m.gap("outside", site, *(value for value in args.all() if isinstance(value, Handle | Choice)))
    if function.decorators & decorators.CACHES:
        m.gap("cache", site, result)  # The next caller gets the same tensor.
    return result


def _yields(function: Function) -> bool:
    node, source = function.node, function.scope.source
    known: dict[ast.AST, bool] = source.memo.setdefault("yields", {})
    if node not in known:
        mentioned = any("yield" in line for line in source.lines[node.lineno - 1 : node.end_lineno])
        known[node] = mentioned and _has_own_yield(node)
    return known[node]


def _has_own_yield(node: ast.AST) -> bool:
    children = (child for child in ast.iter_child_nodes(node) if not isinstance(child, SCOPES))
    return isinstance(node, ast.Yield | ast.YieldFrom) or any(map(_has_own_yield, children))


def _run(m: Machine, frame: Frame) -> Value:
    function = frame.function
    assert function
    node = function.node
    saved = m.frame, m.run, m.condition, m.breaks, m.continues
    outer_modes = m.modes
    for context in function.contexts:
        m.modes = context.change(m.modes)
    m.frame, m.breaks, m.continues = frame, [], []
    m.active[node] = m.active.get(node, 0) + 1
    m.times_called[node] = m.times_called.get(node, 0) + 1
    key = (frame.source.path, node.lineno)
    m.record.entered[key] = m.record.entered.get(key, False) or m.modes.grad
    try:
        if isinstance(node, ast.Lambda):
            run = m.run = StatementRun(node.body, frame, m.run, m.tick(), m.condition, m.modes.grad)
            frame.exits.append((m.condition, expressions.evaluate(m, node.body)))
            run.end = m.tick()
        elif statements.execute(m, node.body):
            frame.exits.append((m.condition, NONE))
    except loops.Stopped:
        m.frame, m.run, m.condition, m.breaks, m.continues = saved
        raise
    finally:
        m.active[node] -= 1
    m.frame, m.run, m.condition, m.breaks, m.continues = saved
    m.modes = outer_modes if function.contexts else m.modes
    return m.merge(frame.exits)


def resume(m: Machine, generator: Generator, consume: Callable[[Value], None]) -> None:
    """Run a generator, handing each item to its consumer in the consumer's own frame."""
    if generator.frame.born < m.run.start:
        m.effect("consumes")
    consumer = m.frame, m.run, m.breaks, m.continues

    def give(item: Value) -> None:
        producer = m.frame, m.run, m.breaks, m.continues
        m.frame, m.run, m.breaks, m.continues = consumer
        consume(m.sequence([Plain("number"), item], "tuple") if generator.numbered else item)
        m.frame, m.run, m.breaks, m.continues = producer

    if generator.frame.on_yield is None:
        generator.frame.on_yield = give
        _run(m, generator.frame)
    else:
        consume(m.unknown())


def _bind_parameters(m: Machine, frame: Frame, function: Function, args: Args) -> None:
    signature = function.node.args
    names = [arg.arg for arg in (*signature.posonlyargs, *signature.args)]
    keywords = dict(args.keywords)
    values: dict[str, Value] = dict(zip(names, args.positional, strict=False))
    for name, default in (
        parameters(function.node)[len(values) :] if len(values) < len(names) or signature.kwonlyargs else ()
    ):
        if name in keywords:
            values[name] = keywords.pop(name)
        elif default is None:
            values[name] = m.unknown(name, may_need_grad=function.name != "__init__")
        else:
            values[name] = default_value(m, function.scope, default)
            if args.vague and m.record.trains and is_number(values[name]) and name != "inplace":
                values[name] = Plain("number")  # A `**` may have replaced it.
    if signature.vararg:
        values[signature.vararg.arg] = m.sequence(args.positional[len(names) :], "tuple", args.vague)
    if signature.kwarg:
        values[signature.kwarg.arg] = dicts.new_dict(m, Args([], keywords, args.vague))
    for arg in (*signature.posonlyargs, *signature.args, *signature.kwonlyargs):
        values[arg.arg] = expressions.at_site(m, values[arg.arg], arg)
    for name, value in values.items():
        (m.store if m.record.trains else m.put)(frame, name, value)


def parameters(node: Definition | ast.Lambda) -> list[tuple[str, ast.expr | None]]:
    """The named parameters in order, with their defaults."""
    signature = node.args
    positional = [*signature.posonlyargs, *signature.args]
    defaults = [None] * (len(positional) - len(signature.defaults)) + signature.defaults
    pairs = [
        *zip(positional, defaults, strict=True),
        *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
    ]
    return [(arg.arg, default) for arg, default in pairs]


def default_value(m: Machine, scope: Frame, default: ast.expr) -> Value:
    frame, run = m.frame, m.run
    m.frame, m.run = scope, StatementRun(default, scope, None, m.time, m.condition, m.modes.grad)
    value = expressions.evaluate(m, default)
    m.frame, m.run = frame, run
    if isinstance(value, Seq | Dict):
        value.vague = True  # It is shared with every earlier call.
    return value
