"""Lists, tuples and dicts."""

from __future__ import annotations

import ast
from collections.abc import Hashable

from ..record import paths
from ..record.graph import Handle, identity
from ..record.values import (
    FALSE,
    NONE,
    TRUE,
    Args,
    Choice,
    Class,
    Const,
    Counter,
    Dict,
    External,
    Function,
    Options,
    Partial,
    Plain,
    Seq,
    Slice,
    Text,
    Value,
    constant,
    options_of,
)
from . import calls, loops, registries, scalars
from .machine import MOST_OPTIONS, Machine

MOST_ENTRIES = 256
MOST_CHOSEN = 8


def entries(m: Machine, container: Seq | Dict) -> Options:
    """The items of a sequence, or the keys of a dict, that may be there on the current path."""
    m.load_items(container)
    if isinstance(container, Seq):
        return m.live(container.entries)
    present = ((m.live(options), key) for key, options in container.slots.items())
    return [
        (paths.common(g for g, _ in live), container.keys.get(key) or Const(key))
        for live, key in present
        if live
    ]


def exact(m: Machine, sequence: Seq) -> list[Value] | None:
    found = entries(m, sequence)
    if sequence.vague or any(guard & ~m.path for guard, _ in found):
        return None
    return [value for _, value in found]


def length(m: Machine, container: Seq | Dict) -> Value:
    found = entries(m, container)
    if container.vague or any(guard & ~m.path for guard, _ in found):
        # The same number until the list changes, so that `i < len(sizes) - 2` can tell the last round.
        if isinstance(container, Seq):
            container.length = container.length or Plain("number")
        return getattr(container, "length", None) or Plain("number")
    return Const(len(found))


def copy_of(m: Machine, value: Value, kind: str = "list") -> Seq:
    found, vague = loops.collect(m, value)
    copy = Seq(m.tick(), kind, found, vague)
    copy.is_uniform = loops.is_uniform(value)
    return copy


def _note_index(index: Value) -> None:
    if isinstance(index, Counter) and isinstance(index.root, Counter):
        index.root.was_index = True


def _position(index: Value) -> int | None:
    _note_index(index)
    position = index.sample if isinstance(index, Counter) else constant(index)
    return position if isinstance(position, int) else None


def item(m: Machine, sequence: Seq, index: Value) -> Value:
    found = entries(m, sequence)
    if isinstance(index, Slice):
        return _sliced(m, sequence, found, index)
    if isinstance(index, Plain) and index.outcome and len(exact(m, sequence) or ()) == 2:
        # `(no, yes)[test]` is an old way to write a conditional.
        answer = scalars.truth(m, index)
        if isinstance(answer, bool):
            return found[answer][1]
        return m.merge([(paths.opposite(answer), found[0][1]), (answer, found[1][1])])
    position = _position(index)
    sequence.walked |= isinstance(index, Counter) and sequence.vague
    if position is None or not found:
        sequence.drawn_from |= position is None
        return m.merge(found)
    if position < 0:
        found, position = found[::-1], -position - 1
    # An item that is only there on some paths shifts the ones after it.
    candidates: Options = []
    certain = 0
    for seen, (guard, value) in enumerate(found):
        if seen >= position:
            candidates.append((guard, value))
        certain += not guard & ~m.path
        if certain > position:
            break
    if len(candidates) == 2 and position == 0:
        candidates[1:] = [(rest, candidates[1][1]) for rest in paths.without(m.path, candidates[0][0])]
    return m.merge(candidates or found[-1:])


def _sliced(m: Machine, sequence: Seq, found: Options, index: Slice) -> Seq:
    bounds = [constant(bound, "?") for bound in index.bounds]
    sequence.windowed |= sequence.vague and isinstance(bounds[0], int) and bounds[0] < 0
    known = all(bound is None or isinstance(bound, int) for bound in bounds) and bounds[2] != 0
    if known and (exact(m, sequence) is not None or bounds[:2] == [None, None]):
        return Seq(m.tick(), sequence.kind, found[slice(*bounds)], sequence.vague)
    if bounds[0] is not None and bounds[1] is None and not known:
        # A tail of unknown length is how old items are left behind, so do not assume that they stay.
        found = found[-1:]
    elif known:
        found = found[slice(*bounds)] or found
    return Seq(m.tick(), sequence.kind, found, vague=True)


def append(m: Machine, sequence: Seq, added: Options, site: ast.AST | None, front: bool = False) -> None:
    new = [(guard | m.path, value) for guard, value in added]
    sequence.entries = new + sequence.entries if front else sequence.entries + new
    sequence.vague |= sequence.born < m.sampling_since or sequence.bounded
    if len(sequence.entries) > MOST_ENTRIES:
        half = MOST_ENTRIES // 2
        m.gap("shortened", site, *(dropped for _, dropped in sequence.entries[half:-half]))
        sequence.entries, sequence.vague = sequence.entries[:half] + sequence.entries[-half:], True
    for _, value in added:
        m.changed(sequence, value, site)


def extend(m: Machine, sequence: Seq, more: Value, site: ast.AST | None) -> None:
    found, vague = loops.collect(m, more)
    append(m, sequence, found, site)
    sequence.vague |= vague


def clear(m: Machine, container: Seq | Dict) -> None:
    if isinstance(container, Seq):
        container.entries = m.outside_path(container.entries)
        container.vague &= bool(container.entries)
    else:
        container.slots = {key: m.outside_path(options) for key, options in container.slots.items()}
    m.changed(container)


def set_item(m: Machine, sequence: Seq, index: Value, value: Value, site: ast.AST) -> None:
    if isinstance(index, Slice):
        more = copy_of(m, value)
        if all(constant(bound, "?") is None for bound in index.bounds):
            clear(m, sequence)
        extend(m, sequence, more, site)
        return
    position = _position(index)
    slots = [at for at, (guard, _) in enumerate(sequence.entries) if not paths.clashes(guard | m.path)]
    if position is None or not -len(slots) <= position < len(slots):
        append(m, sequence, [(0, value)], site)
        sequence.vague = True
        return
    guard, old = sequence.entries[slots[position]]
    kept = m.outside_path([(guard | own, option) for own, option in options_of(old)])
    sequence.entries = list(sequence.entries)
    sequence.entries[slots[position]] = (guard, m.merge([*kept, (m.path, value)]))
    m.changed(sequence, value, site)


def remove_at(m: Machine, sequence: Seq, index: Value) -> Value:
    if isinstance(index, Slice):
        bounds, items = [constant(bound, "?") for bound in index.bounds], exact(m, sequence)
        if (
            items is None
            or m.path
            or bounds[2] == 0
            or not all(b is None or isinstance(b, int) for b in bounds)
        ):
            clear(m, sequence)
        else:
            del items[slice(*bounds)]
            sequence.entries = [(0, kept) for kept in items]
            m.changed(sequence)
        return NONE
    removed = item(m, sequence, index)
    position = _position(index)
    slots = [at for at, (guard, _) in enumerate(sequence.entries) if not paths.clashes(guard | m.path)]
    if sequence.born < m.sampling_since or position is None:
        sequence.vague = True
    if position is not None and -len(slots) <= position < len(slots):
        at = slots[position]
        rest = m.outside_path(sequence.entries[at : at + 1])
        sequence.entries = sequence.entries[:at] + rest + sequence.entries[at + 1 :]
    m.changed(sequence)
    return removed


def key_of(m: Machine, key: Value) -> Hashable:
    _note_index(key)
    if isinstance(key, Const):
        literal: Hashable = key.value
        return literal
    if isinstance(key, Seq) and (parts := exact(m, key)) is not None:
        return tuple(key_of(m, part) for part in parts)
    return identity(key)


def lookup(m: Machine, mapping: Dict, key: Value) -> Value | None:
    _note_index(key)
    if isinstance(key, Counter) and key.sample in mapping.slots:
        key = Const(key.sample)
    registries.fill(m, mapping, key)
    own = key_of(m, key)
    found = m.load(mapping, own)
    if found is not None and (not mapping.vague or isinstance(key, Const | Seq)):
        return found
    if found is None and (chosen := _by_setting(m, mapping, key)):
        return chosen
    guards = [guard for guard, _ in m.live(mapping.slots.get(own, []))]
    # On the paths that have not set it, a key that is not known may be any of the others.
    unset = paths.without(m.path, paths.common(guards)) if guards else [0]
    names = mapping.slots if unset and (mapping.vague or not isinstance(key, Const)) else ()
    alike = [name for name in names if name != own and _may_equal(key, mapping.keys.get(name, key))]
    for name in alike[-MOST_OPTIONS:] if mapping.vague else ():
        m.load(mapping, name)
    others = [
        (guard | rest, value)
        for name in alike
        for guard, value in m.live(mapping.slots[name])
        for rest in unset
        if not paths.clashes(guard | rest)
    ]
    return m.merge([*others, *m.live(mapping.slots.get(own, []))]) if others else found


def _by_setting(m: Machine, table: Dict, key: Value) -> Value | None:
    """A table of classes or functions is a chain of tests, so one key always chooses the same one."""
    rows = [(table.keys.get(name), options) for name, options in table.slots.items()]
    if table.vague or not isinstance(key, Plain | Handle) or not 1 < len(rows) <= MOST_CHOSEN:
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
            rest |= paths.opposite(answer)
    return m.merge([*chosen, (rest, m.merge(m.live(rows[-1][1])))])


def _is_code(value: Value) -> bool:
    if isinstance(value, Seq | Choice):
        parts = value.entries if isinstance(value, Seq) else value.options
        return bool(parts) and all(_is_code(part) for _, part in parts)
    return isinstance(value, Function | Class | Partial | External)


def _may_equal(one: Value, other: Value) -> bool:
    if isinstance(one, Const) and isinstance(other, Const):
        return False
    starts = [key.start if isinstance(key, Text) else constant(key) for key in (one, other)]
    if not all(isinstance(start, str) for start in starts):
        return True
    return bool(max(starts, key=len).startswith(min(starts, key=len)))


def get_key(m: Machine, mapping: Dict, key: Value, site: ast.AST) -> Value:
    if mapping.default and m.load(mapping, key_of(m, key)) is None:
        set_key(m, mapping, key, calls.call(m, mapping.default, Args(), site), site)
    return lookup(m, mapping, key) or m.unknown()


def set_key(m: Machine, mapping: Dict, key: Value, value: Value, site: ast.AST | None = None) -> None:
    name = key_of(m, key)
    mapping.keys.setdefault(name, key)
    mapping.vague |= not isinstance(key, Const | Seq)
    m.store(mapping, name, value, site)


def remove_key(m: Machine, mapping: Dict, key: Value) -> None:
    name = key_of(m, key)
    if name in mapping.slots:
        mapping.slots[name] = m.outside_path(mapping.slots[name])
    m.changed(mapping)


def new_dict(m: Machine, args: Args) -> Dict:
    mapping = Dict(m.tick())
    mapping.may_be_registry = m.frame.importing and not args.all()
    update(m, mapping, args)
    return mapping


def update(m: Machine, mapping: Dict, args: Args) -> None:
    def add(source: Value) -> Value:
        if isinstance(source, Dict):
            mapping.vague |= source.vague
            for _, key in entries(m, source):
                set_key(m, mapping, key, lookup(m, source, key) or NONE)
        elif isinstance(source, Seq):
            mapping.vague |= source.vague
            for _, pair in entries(m, source):
                key, value = loops.unpack(m, pair, 2)
                set_key(m, mapping, key, value)
        elif source is not NONE:
            m.gap("shortened", None, source)
            mapping.vague = True
        return NONE

    for source in args.positional:
        m.fork(source, add)
    for name, value in args.keywords.items():
        set_key(m, mapping, Const(name), value)
    mapping.vague |= args.vague


def contains(m: Machine, container: Value, wanted: Value) -> Value:
    if (
        isinstance(container, Const)
        and isinstance(container.value, str)
        and isinstance(constant(wanted), str)
    ):
        return TRUE if constant(wanted) in container.value else FALSE
    if isinstance(container, Dict):
        registries.fill(m, container, wanted)
    if isinstance(container, Seq | Dict):
        found = entries(m, container)
        guards = [guard for guard, item in found if identity(item) == identity(wanted)]
        if guards:
            absent: Options = [(rest, FALSE) for rest in paths.without(m.path, paths.common(guards))]
            return Choice([(paths.common(guards), TRUE), *absent]) if absent else TRUE
        all_known = isinstance(wanted, Const) and all(isinstance(item, Const) for _, item in found)
        if not container.vague and (all_known or not found):
            return FALSE
    return Plain("number")


def concatenate(m: Machine, left: Value, right: Value) -> Seq:
    joined = copy_of(m, left, left.kind if isinstance(left, Seq) else "list")
    found, vague = loops.collect(m, right)
    joined.entries, joined.vague = joined.entries + found, joined.vague or vague
    return joined


def repeat(m: Machine, sequence: Seq, times: Value) -> Seq:
    count = constant(times)
    known = isinstance(count, int) and count * len(sequence.entries) <= 32
    return Seq(
        m.tick(), sequence.kind, entries(m, sequence) * (count if known else 2), sequence.vague or not known
    )


def sequence_method(m: Machine, sequence: Seq, name: str, args: Args, site: ast.AST) -> Value:
    if name in ("append", "add", "appendleft", "put"):
        append(m, sequence, [(0, args.first())], site, front=name == "appendleft")
    elif name == "insert":
        append(m, sequence, [(0, args.get(1) or NONE)], site, front=constant(args.first()) == 0)
    elif name in ("extend", "update"):
        extend(m, sequence, args.first(), site)
    elif name == "clear":
        clear(m, sequence)
    elif name in ("pop", "popleft", "get"):
        return remove_at(m, sequence, args.get(0) or Const(-1 if name == "pop" else 0))
    elif name == "copy":
        return copy_of(m, sequence, sequence.kind)
    elif name == "reverse":
        sequence.entries = sequence.entries[::-1]
        m.changed(sequence)
    elif name in ("remove", "sort", "discard"):
        sequence.vague = True
        m.changed(sequence)
    elif name == "_replace":
        changed = copy_of(m, sequence, "tuple")
        changed.fields, changed.record = sequence.fields, sequence.record
        for field, value in args.keywords.items():
            if field in changed.fields:
                set_item(m, changed, Const(changed.fields.index(field)), value, site)
        return changed
    else:
        m.read(m.sequence([sequence, *args.all()], "tuple"))
        return Plain("number")
    return NONE


def dict_method(m: Machine, mapping: Dict, name: str, args: Args, site: ast.AST) -> Value:
    if name in ("keys", "values", "items"):
        rows: Options = []
        for guard, key in entries(m, mapping):
            value = lookup(m, mapping, key) or NONE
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
        clear(m, mapping)
    elif name == "copy":
        return new_dict(m, Args([mapping]))
    else:
        m.gap("library", site, mapping, *args.all())
        return m.unknown()
    return NONE
