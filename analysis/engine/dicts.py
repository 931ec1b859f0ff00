"""Dicts: their keys, and what a key fetches."""

from __future__ import annotations

import ast
from collections.abc import Hashable

from .. import limits
from ..record import guards
from ..record.graph import Handle, identity
from ..record.record import Guess
from ..record.values import (
    NONE,
    Args,
    Choice,
    Class,
    Const,
    Counter,
    Dict,
    External,
    Function,
    Holder,
    Options,
    Partial,
    Plain,
    Seq,
    Text,
    Value,
    constant,
    ends_of,
    is_number,
)
from . import calls, containers, decorators, guesses, loops, scalars
from .machine import Machine


def key_of(m: Machine, key: Value) -> Hashable:
    containers.note_index(key)
    if isinstance(key, Const):
        literal: Hashable = key.value
        return literal
    if isinstance(key, Seq) and (parts := containers.exact(m, key)) is not None:
        return tuple(key_of(m, part) for part in parts)
    return identity(key)


def lookup(m: Machine, mapping: Dict, key: Value) -> Value | None:
    containers.note_index(key)
    if isinstance(key, Counter) and key.sample in mapping.slots:
        key = Const(key.sample)
    elif (
        isinstance(key, Seq)
        and (sample := tuple(_sample_of(part) for _, part in key.entries)) in mapping.keys
    ):
        key = mapping.keys[sample]
    decorators.fill(m, mapping, key)
    own = key_of(m, key)
    found = m.load(mapping, own)
    if found is not None and (not mapping.vague or isinstance(key, Const | Seq)):
        return found
    if found is None and (chosen := _by_setting(m, mapping, key)):
        return chosen
    conditions = [guard for guard, _ in m.live(mapping.slots.get(own, []))]
    # On the paths that have not set it, a key that is not known may be any of the others.
    unset = guards.without(m.condition, guards.common(conditions)) if conditions else [0]
    names = mapping.slots if unset and (mapping.vague or not isinstance(key, Const)) else ()
    alike = [name for name in names if name != own and _may_equal(key, mapping.keys.get(name, key))]
    for name in alike[-limits.OPTIONS.value :] if mapping.vague else ():
        m.load(mapping, name)
    unlike = {name for name in alike if alike[1:] and not _look_alike(key, mapping.keys.get(name, key))}
    others = [
        (guard | rest, guesses.guessed(m, value, Guess(own)) if name in unlike else value)
        for name in alike
        for guard, value in m.live(mapping.slots[name])
        for rest in unset
        if not guards.clashes(guard | rest)
    ]
    return m.merge([*others, *m.live(mapping.slots.get(own, []))]) if others else found


def _own_value(m: Machine, mapping: Dict, key: Value) -> Value:
    """For going through all keys. What an equal key may have put in its place comes up under that key."""
    return m.load(mapping, key_of(m, key)) or lookup(m, mapping, key) or NONE


def _sample_of(part: Value) -> Hashable:
    return part.sample if isinstance(part, Counter) else constant(part, part)


def _by_setting(m: Machine, table: Dict, key: Value) -> Value | None:
    """A table of classes or functions is a chain of tests, so one key always chooses the same one."""
    rows = [(table.keys.get(name), options) for name, options in table.slots.items()]
    if table.vague or not isinstance(key, Plain | Handle) or len(rows) < 2:
        return None
    if limits.CHOSEN_ROWS.is_exceeded(len(rows)):
        return None
    if not all(isinstance(name, Const) and o and all(_is_code(value) for _, value in o) for name, o in rows):
        return None
    chosen: Options = []
    rest = 0
    for name, options in rows[:-1]:
        assert name
        answer = scalars.truth(m, scalars.compare(m, ast.Eq, key, name))
        if answer is True:
            return m.merge(m.live(options))
        if answer is not False:
            chosen.append((rest | answer, m.merge(m.live(options))))
            rest |= guards.opposite(answer)
    return m.merge([*chosen, (rest, m.merge(m.live(rows[-1][1])))])


def _is_code(value: Value) -> bool:
    if isinstance(value, Seq | Choice):
        parts = value.entries if isinstance(value, Seq) else value.options
        return bool(parts) and all(_is_code(part) for _, part in parts)
    return isinstance(value, Function | Class | Partial | External)


def _paired(one: Value, other: Value) -> list[tuple[Value, Value]] | None:
    """The parts of two tuples of one length, side by side."""
    if isinstance(one, Seq) and isinstance(other, Seq) and len(one.entries) == len(other.entries):
        return [(own, theirs) for (_, own), (_, theirs) in zip(one.entries, other.entries, strict=True)]
    return None


def _may_equal(one: Value, other: Value) -> bool:
    if isinstance(one, Const) and isinstance(other, Const):
        return bool(one.value == other.value)
    if isinstance(one, Seq) and isinstance(other, Seq):
        pairs = _paired(one, other)
        return one.vague or other.vague or (pairs is not None and all(_may_equal(*pair) for pair in pairs))
    if any(isinstance(a, Seq) and isinstance(b, Const | Text) for a, b in ((one, other), (other, one))):
        return False
    own, theirs = ends_of(one), ends_of(other)
    if not (own and theirs):
        return True
    starts, ends = (sorted(pair, key=len) for pair in zip(own, theirs, strict=True))
    return starts[1].startswith(starts[0]) and ends[1].endswith(ends[0])


def _look_alike(one: Value, other: Value) -> bool:
    """For keys that may be equal: whether something speaks for it."""
    if pairs := _paired(one, other):
        return all(_look_alike(*pair) for pair in pairs)
    if identity(one) == identity(other) or (is_number(one) and is_number(other)):
        return True
    own, theirs = ends_of(one), ends_of(other)
    return bool(own and theirs and any(own) and any(theirs))


def get_key(m: Machine, mapping: Dict, key: Value, site: ast.AST) -> Value:
    if mapping.default and m.load(mapping, key_of(m, key)) is None:
        set_key(m, mapping, key, calls.call(m, mapping.default, Args(), site), site)
    return lookup(m, mapping, key) or m.unknown()


def set_key(m: Machine, mapping: Dict, key: Value, value: Value, site: ast.AST | None = None) -> None:
    name = key_of(m, key)
    mapping.keys.setdefault(name, key)
    mapping.vague |= not isinstance(key, Const | Seq)
    is_unknown = isinstance(key, Plain | Handle) and isinstance(value, Plain | Handle)
    # Between entries that follow one another, as in `dict(net.named_parameters())`, no number has come.
    if is_unknown and m.memo.get("unknown entry") != (mapping, len(m.record.stores)):
        forget_numbers(m, mapping)
    m.store(mapping, name, value, site)
    if is_unknown:
        m.memo["unknown entry"] = mapping, len(m.record.stores)


def remove_key(m: Machine, mapping: Dict, key: Value) -> None:
    name = key_of(m, key)
    if name in mapping.slots:
        mapping.slots[name] = m.outside_condition(mapping.slots[name])
    m.changed(mapping)


def new_dict(m: Machine, args: Args) -> Dict:
    mapping = Dict(m.tick())
    mapping.may_be_registry = m.frame.importing and not args.all()
    update(m, mapping, args)
    return mapping


def forget_numbers(m: Machine, holder: Holder) -> None:
    """Entries under unknown names may have replaced these defaults. Only training turns on their values."""
    sections = [holder] if m.record.trains else []
    for section in sections:
        for name, options in list(section.slots.items()):
            numbers = [value for _, value in options if isinstance(value, Const) and is_number(value)]
            if options and len(numbers) == len(options) and "inplace" not in str(name):
                m.store(section, name, Plain("number"))
            sections += [value for _, value in options if isinstance(value, Dict) and value not in sections]


def update(m: Machine, mapping: Dict, args: Args) -> None:
    def add(source: Value) -> Value:
        if source is not NONE and getattr(source, "vague", True):
            forget_numbers(m, mapping)
        if isinstance(source, Dict):
            mapping.vague |= source.vague
            for _, key in containers.entries(m, source):
                set_key(m, mapping, key, _own_value(m, source, key))
        elif isinstance(source, Seq):
            mapping.vague |= source.vague
            for _, pair in containers.entries(m, source):
                key, value = loops.unpack(m, pair, 2)
                set_key(m, mapping, key, value)
        elif source is not NONE:
            m.gap("shortened", None, source)
            mapping.vague = True
        return NONE

    for source in args.positional:
        m.fork(source, add)
    if args.vague:
        forget_numbers(m, mapping)
    for name, value in args.keywords.items():
        set_key(m, mapping, Const(name), value)
    mapping.vague |= args.vague


def dict_method(m: Machine, mapping: Dict, name: str, args: Args, site: ast.AST) -> Value:
    if name in ("keys", "values", "items"):
        rows: Options = []
        for guard, key in containers.entries(m, mapping):
            value = _own_value(m, mapping, key)
            row = {"keys": key, "values": value}.get(name) or m.sequence([key, value], "tuple")
            rows.append((guard, row))
        return Seq(m.tick(), "list", rows, mapping.vague)
    if name in ("get", "pop", "setdefault"):
        found = lookup(m, mapping, args.first())
        fallback = args.get(1, "default")
        if name == "pop":
            remove_key(m, mapping, args.first())
        elif name == "setdefault" and m.load(mapping, key_of(m, args.first())) is None:
            found = fallback or NONE
            set_key(m, mapping, args.first(), found, site)
        if found is None and mapping.vague and not isinstance(fallback, Handle):
            return m.unknown()
        return found or fallback or NONE
    if name == "update":
        update(m, mapping, args)
    elif name == "clear":
        containers.clear(m, mapping)
    elif name == "copy":
        return new_dict(m, Args([mapping]))
    else:
        m.gap("library", site, mapping, *args.all())
        return m.unknown()
    return NONE
