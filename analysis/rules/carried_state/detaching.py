"""The statement that detaches a state, whatever its structure."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from ... import limits
from ...record.graph import ITEMS, Handle, tensors_in
from ...record.history import History, Slot
from ...record.values import Const, Dict, Instance, Seq, StatementRun, Value, options_of
from ...record.weights import modules

_DETACHES = re.compile(r"self\.([\w.]+)(?:\.detach_| = self\.\1\.detach)\(\)")
_NAMED_TUPLE = re.compile(r"named\w*tuple", re.IGNORECASE)


def shortened(statements: tuple[str, ...], name: str) -> tuple[str, ...]:
    """One loop, where a few objects each have the same several attributes detached."""
    attributes: dict[str, list[str]] = {}
    for statement in statements:
        if not (plain := re.fullmatch(r"(([\w.\[\]]+)\.(\w+)) = \1\.detach\(\)", statement)):
            return statements
        attributes.setdefault(plain[2], []).append(plain[3])
    first, *others = attributes.values()
    is_regular = others and first[1:] and all(set(other) == set(first) for other in others)
    # The next analysis has to run every round.
    if not is_regular or len(attributes) > limits.ROUNDS.value:
        return statements
    body = "".join(f"\n    {name}.{attribute} = {name}.{attribute}.detach()" for attribute in first)
    return (f"for {name} in ({', '.join(attributes)}):{body}",)


def by_own_method(history: History, slots: list[Slot], anchor: StatementRun) -> str | None:
    """The call of a method that detaches just these states, where the program has one."""
    names = {history.slot_name(slot, anchor, assigning=True) for slot in slots}
    held = (value for slot in slots for value in history.values(slot, anchor.end, anchor.condition))
    # `detach_` raises for a view.
    are_plain = all(isinstance(one, Handle) and not one.view for v in held for _, one in options_of(v))
    if not are_plain or not all(isinstance(holder, Instance) for holder, _ in slots):
        return None
    for route in history.routes(anchor, anchor.end, lambda value: any(_detaching_methods(value))):
        owner = history.code(route, anchor, anchor.end)
        for method, attributes in _detaching_methods(history.follow(route, anchor, anchor.end)):
            if owner and {f"{owner}.{attribute}" for attribute in attributes} == names:
                return f"{owner}.{method}()"
    return None


def _detaching_methods(value: Value | None) -> Iterator[tuple[str, set[str]]]:
    """Those that do nothing else, each with the attributes that it detaches."""
    options = options_of(value) if value else ()
    classes = {one.cls.node if isinstance(one, Instance) and one.cls else None for _, one in options}
    cls = classes.pop() if len(classes) == 1 else None
    for node in cls.body if cls else ():
        if isinstance(node, ast.FunctionDef) and not node.decorator_list and ast.unparse(node.args) == "self":
            body = node.body[ast.get_docstring(node) is not None :]
            if body and all(found := [_DETACHES.fullmatch(ast.unparse(statement)) for statement in body]):
                yield node.name, {match[1] for match in filter(None, found)}


def _detaching_all(history: History, states: Dict, anchor: StatementRun) -> str | None:
    """For keys that are computed, of which the run has met only a sample."""
    name = history.slot_name((states, ITEMS), anchor, assigning=False)
    stores = [store for key in states.slots for store in history.stores.get((states, key), ())]
    with_graph = {s.site for s in stores if any(h.tensor.node for _, h in tensors_in(s.value))}
    key, item = (anchor.frame.source.fresh_name(wanted, anchor.node) for wanted in ("key", "part"))
    inner = _expression([store.value for store in stores], item, item + "_item")
    if not (name and inner) or len(with_graph) > 1:
        return None  # It may hold other things, which still need their graphs.
    return f"for {key}, {item} in {name}.items():\n    {name}[{key}] = {inner}"


def detaching(history: History, slot: Slot, anchor: StatementRun, after: bool) -> str | None:
    if isinstance(slot[0], Dict) and slot[0].vague:
        return _detaching_all(history, slot[0], anchor)
    name = history.slot_name(slot, anchor, assigning=True)
    if name is None:
        return None
    source = anchor.frame.source
    item = source.fresh_name("part", anchor.node)
    if slot[1] == ITEMS:
        assert isinstance(slot[0], Seq)
        inner = _expression([value for _, value in slot[0].entries], item, item + "_item")
        return inner and f"{name}[:] = [{inner} for {item} in {name}]"
    runs = [
        run for run in history.runs_of[anchor.node] if slot[0] is run.frame or slot[0] is not anchor.frame
    ]
    held = [
        history.values(slot, run.end if after else run.start, run.condition)
        for run in runs
        if run.end > slot[0].born
    ]
    if not all(held):
        return None  # At times the name is not yet bound there.
    values = [value for own in held for value in own]
    tensors = [value for value in values if not (isinstance(value, Const) and value.value is None)]
    may_be_none = len(tensors) < len(values)
    options = [option for value in tensors for _, option in options_of(value)]
    if options and all(isinstance(one, Handle) and not one.tensor.array_like for one in options):
        return _detaching_unknown(history, options, name, item, may_be_none)
    expression = _expression(tensors, name, item)
    if expression is None or not may_be_none:
        return expression and f"{name} = {expression}"
    return f"if {name} is not None:\n    {name} = {expression}"


def _detaching_unknown(history: History, states: list[Value], name: str, item: str, may_be_none: bool) -> str:
    """For a state from out of sight, which is a tensor or holds some. A named tuple must keep its fields."""
    members = (one.tensor.members for one in states if isinstance(one, Handle) and one.tensor.members)
    has_fields = any(str(key).isidentifier() for holder in members for key in holder.slots)
    is_named = has_fields or any(map(_NAMED_TUPLE.search, history.record.project.texts.values()))
    maker = f'getattr({name}, "_make", type({name}))' if is_named else f"type({name})"
    otherwise = f"elif {name} is not None" if may_be_none else "else"
    return (
        f"if isinstance({name}, (tuple, list)):\n    {name} = {maker}({item}.detach() for {item} in {name})\n"
        f"{otherwise}:\n    {name} = {name}.detach()"
    )


def detaching_in_layers(history: History, slots: list[Slot], anchor: StatementRun) -> str | None:
    """One loop over a network, for layers of one class that cannot be named one by one."""
    layers = {holder for holder, _ in slots if isinstance(holder, Instance) and holder.is_module}
    keys = list(dict.fromkeys(str(key) for _, key in slots))
    if any(holder not in layers for holder, _ in slots) or len({layer.cls for layer in layers}) > 1:
        return None

    def holds_them(value: Value) -> bool:
        return isinstance(value, Instance) and value.is_module and layers <= set(modules(value))

    route = next(history.routes(anchor, anchor.end, holds_them), None)
    network = history.follow(route, anchor, anchor.end) if route else None
    if not (route and isinstance(network, Instance)) or "[" in "".join(route):
        return None
    # The loop tells them by an attribute, so all that have it must carry it, and have the others too.
    if {part for part in modules(network) if keys[0] in part.slots} != layers:
        return None
    name, item = (anchor.frame.source.fresh_name(wanted, anchor.node) for wanted in ("layer", "part"))
    lines = [f"for {name} in {''.join(route)}.modules():", f'    if hasattr({name}, "{keys[0]}"):']
    for key in keys:
        held = [history.values((layer, key), anchor.end, anchor.condition) for layer in layers]
        expression = _expression([value for own in held for value in own], f"{name}.{key}", item)
        if not (all(held) and expression):
            return None
        lines.append(f"        {name}.{key} = {expression}")
    return "\n".join(lines)


def _expression(held: list[Value], name: str, item: str) -> str | None:
    """Code for a detached copy of the same structure, whichever of the values it is given."""
    values = [option for value in held for _, option in options_of(value)]
    sequences = [value for value in values if isinstance(value, Seq)]
    handles = [value for value in values if isinstance(value, Handle)]
    if any(isinstance(value, Const) and value.value is None for value in values):
        inner = _expression([v for v in values if not isinstance(v, Const)], name, item)
        return inner and f"None if {name} is None else {inner}"
    if values and all(isinstance(value, Dict) for value in values):
        parts = [
            v
            for value in values
            if isinstance(value, Dict)
            for options in value.slots.values()
            for _, v in options
        ]
        inner = _expression(parts, item, item + "_item")
        return inner and f"{{key: {inner} for key, {item} in {name}.items()}}"
    if not values or len(sequences) + len(handles) < len(values):
        return None
    if not sequences:
        if any(handle.tensor.array_like for handle in handles):
            # What a callee out of sight returns has the form of the state that it was given.
            return f"{name}.detach()"
        # A state from out of sight may be a named tuple, whose fields are read later.
        parts_detached = f'getattr({name}, "_make", type({name}))({item}.detach() for {item} in {name})'
        return f"{parts_detached} if isinstance({name}, (tuple, list)) else {name}.detach()"
    inner = _expression([v for sequence in sequences for _, v in sequence.entries], item, item + "_item")
    if inner is None:
        return None
    inner = f"({inner})" if " if " in inner else inner
    if any(handle.tensor.array_like for handle in handles):
        # A setting chooses between an LSTM, whose state is a pair, and another kind of RNN.
        are_tuples = all(sequence.kind == "tuple" and not sequence.fields for sequence in sequences)
        pair = f"tuple({inner} for {item} in {name})"
        return f"{pair} if isinstance({name}, tuple) else {name}.detach()" if are_tuples else None
    if any(sequence.fields for sequence in sequences):
        return f"{name}._make({inner} for {item} in {name})" if all(s.fields for s in sequences) else None
    return (
        f"[{inner} for {item} in {name}]"
        if sequences[0].kind == "list"
        else f"tuple({inner} for {item} in {name})"
    )
