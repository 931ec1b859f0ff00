"""Lists and tuples, and what dicts have in common with them."""

from __future__ import annotations

import ast
from collections.abc import Hashable
from typing import cast

from .. import limits
from ..record import guards
from ..record.graph import Handle, identity
from ..record.values import (
    FALSE,
    NONE,
    TRUE,
    Args,
    Choice,
    Const,
    Counter,
    Dict,
    Function,
    Instance,
    Options,
    Plain,
    Seq,
    Slice,
    Value,
    constant,
    options_of,
)
from . import decorators, loops, scalars
from .machine import COST_OF_AN_ITEM, Machine


def entries(m: Machine, container: Seq | Dict) -> Options:
    """The items of a sequence, or the keys of a dict, that may be there on the current path."""
    m.load_items(container)
    m.spend(COST_OF_AN_ITEM * len(container.entries if isinstance(container, Seq) else container.slots))
    if isinstance(container, Seq):
        return m.live(container.entries)
    present = ((m.live(options), key) for key, options in container.slots.items())
    return [
        (guards.common(g for g, _ in live), container.keys.get(key) or Const(key))
        for live, key in present
        if live
    ]


def exact(m: Machine, sequence: Seq) -> list[Value] | None:
    found = entries(m, sequence)
    if sequence.vague or any(guard & ~m.condition for guard, _ in found):
        return None
    return [value for _, value in found]


def length(m: Machine, container: Seq | Dict) -> Value:
    found = entries(m, container)
    if container.vague or any(guard & ~m.condition for guard, _ in found):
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


def note_index(index: Value) -> None:
    if isinstance(index, Counter) and isinstance(index.root, Counter):
        index.root.was_index = True


def _position(index: Value) -> int | None:
    note_index(index)
    position = index.sample if isinstance(index, Counter) else constant(index)
    return position if isinstance(position, int) else None


def _key(m: Machine, index: Value) -> list[tuple[int, Hashable]]:
    return [(guard, identity(option)) for guard, option in m.live(options_of(index))]


def item(m: Machine, sequence: Seq, index: Value) -> Value:
    found = entries(m, sequence)
    if isinstance(index, Slice):
        return _sliced(m, sequence, found, index)
    if isinstance(index, Plain) and index.outcome and len(exact(m, sequence) or ()) == 2:
        # `(no, yes)[test]` is an old way to write a conditional.
        answer = scalars.truth(m, index)
        if isinstance(answer, bool):
            return found[answer][1]
        return m.merge([(guards.opposite(answer), found[0][1]), (answer, found[1][1])])
    if last := m.memo.get(("last store", sequence)):
        # Wherever that position is, it holds what has just been put there.
        key, condition, then, value = last
        if then is sequence.entries and key == _key(m, index) and guards.implies(m.condition, condition):
            return cast(Value, value)
    position = _position(index)
    sequence.walked |= isinstance(index, Counter) and sequence.vague
    if isinstance(index, Counter) and not sequence.vague:
        _pass_by(m, found)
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
        certain += not guard & ~m.condition
        if certain > position:
            break
    if len(candidates) == 2 and position == 0:
        candidates[1:] = [(rest, candidates[1][1]) for rest in guards.without(m.condition, candidates[0][0])]
    return m.merge(candidates or found[-1:])


def _pass_by(m: Machine, found: Options) -> None:
    """A sampled loop takes the first two items by their position. They stand for others of their kind."""

    def kind(value: Value) -> object:
        if isinstance(value, Instance):
            return value.cls, value.native
        if isinstance(value, Handle):
            return value.site
        return value.node if isinstance(value, Function) else type(value)

    taken = {kind(value) for _, value in found[:2]} | {Const, Plain}
    if lost := [value for _, value in found[2:] if kind(value) not in taken]:
        m.cut(limits.ROUNDS, None, *lost)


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


def shorten(m: Machine, sequence: Seq, site: ast.AST | None = None) -> Seq:
    """For a sequence that has grown: past the limit, only its two ends are followed."""
    if limits.LIST_ITEMS.is_exceeded(len(sequence.entries)):
        half = limits.LIST_ITEMS.value // 2
        dropped = dict.fromkeys(value for _, value in sequence.entries[half:-half])
        if lost := [value for value in dropped if not isinstance(value, Const | Plain)]:
            if gap := m.memo.get(("shortened", sequence)):
                gap.values += tuple(lost)  # The list is named once.
            else:
                m.memo["shortened", sequence] = m.cut(limits.LIST_ITEMS, site, *lost)
        ends = sequence.entries[:half] + sequence.entries[-half:]
        # A position no longer tells which constant is there.
        sequence.entries = [(guard, Plain() if isinstance(v, Const) else v) for guard, v in ends]
        sequence.vague = True
    return flatten_if_large(m, sequence, site)


def flatten_if_large(m: Machine, sequence: Seq, site: ast.AST | None) -> Seq:
    """`a = [a, a]` doubles the work of whatever goes through `a`, so past the limit its lists are unknown."""
    if inner := [value for _, value in sequence.entries if isinstance(value, Seq)]:
        m.sizes[sequence] = size = sum(m.sizes.get(value, 1) + 1 for value in inner)
        if limits.NESTED_ITEMS.is_exceeded(size):
            del m.sizes[sequence]
            m.cut(limits.NESTED_ITEMS, site, *inner)
            sequence.entries = [(g, m.unknown() if isinstance(v, Seq) else v) for g, v in sequence.entries]
    return sequence


def append(m: Machine, sequence: Seq, added: Options, site: ast.AST | None, front: bool = False) -> None:
    new = [(guard | m.condition, value) for guard, value in added]
    sequence.entries = new + sequence.entries if front else sequence.entries + new
    sequence.vague |= sequence.born < m.sampling_since or sequence.bounded
    shorten(m, sequence, site)
    for _, value in added:
        m.changed(sequence, value, site)


def extend(m: Machine, sequence: Seq, more: Value, site: ast.AST | None) -> None:
    found, vague = loops.collect(m, more)
    append(m, sequence, found, site)
    sequence.vague |= vague


def clear(m: Machine, container: Seq | Dict) -> None:
    if isinstance(container, Seq):
        container.entries = m.outside_condition(container.entries)
        container.vague &= bool(container.entries)
    else:
        container.slots = {key: m.outside_condition(options) for key, options in container.slots.items()}
    m.changed(container)


def set_item(m: Machine, sequence: Seq, index: Value, value: Value, site: ast.AST) -> None:
    if isinstance(index, Slice):
        more = copy_of(m, value)
        if all(constant(bound, "?") is None for bound in index.bounds):
            clear(m, sequence)
        extend(m, sequence, more, site)
        return
    position = _position(index)
    slots = [at for at, (guard, _) in enumerate(sequence.entries) if not guards.clashes(guard | m.condition)]
    if position is None or not -len(slots) <= position < len(slots):
        append(m, sequence, [(0, value)], site)
        sequence.vague = True
        m.memo["last store", sequence] = _key(m, index), m.condition, sequence.entries, value
        return
    guard, old = sequence.entries[slots[position]]
    kept = m.outside_condition([(guard | own, option) for own, option in options_of(old)])
    sequence.entries = list(sequence.entries)
    sequence.entries[slots[position]] = (guard, m.merge([*kept, (m.condition, value)]))
    m.changed(sequence, value, site)


def remove_at(m: Machine, sequence: Seq, index: Value) -> Value:
    if isinstance(index, Slice):
        bounds, items = [constant(bound, "?") for bound in index.bounds], exact(m, sequence)
        if (
            items is None
            or m.condition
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
    slots = [at for at, (guard, _) in enumerate(sequence.entries) if not guards.clashes(guard | m.condition)]
    if sequence.born < m.sampling_since or position is None:
        sequence.vague = True
    if position is not None and -len(slots) <= position < len(slots):
        at = slots[position]
        rest = m.outside_condition(sequence.entries[at : at + 1])
        sequence.entries = sequence.entries[:at] + rest + sequence.entries[at + 1 :]
    m.changed(sequence)
    return removed


def contains(m: Machine, container: Value, wanted: Value) -> Value:
    if (
        isinstance(container, Const)
        and isinstance(container.value, str)
        and isinstance(constant(wanted), str)
    ):
        return TRUE if constant(wanted) in container.value else FALSE
    if isinstance(container, Dict):
        decorators.fill(m, container, wanted)
    if isinstance(container, Seq | Dict):
        found = entries(m, container)
        conditions = [guard for guard, item in found if identity(item) == identity(wanted)]
        if conditions:
            absent: Options = [
                (rest, FALSE) for rest in guards.without(m.condition, guards.common(conditions))
            ]
            return Choice([(guards.common(conditions), TRUE), *absent]) if absent else TRUE
        all_known = isinstance(wanted, Const) and all(isinstance(item, Const) for _, item in found)
        if not container.vague and (all_known or not found):
            return FALSE
    return Plain("number")


def concatenate(m: Machine, left: Value, right: Value) -> Seq:
    joined = copy_of(m, left, left.kind if isinstance(left, Seq) else "list")
    found, vague = loops.collect(m, right)
    joined.entries, joined.vague = joined.entries + found, joined.vague or vague
    return shorten(m, joined)


def repeat(m: Machine, sequence: Seq, times: Value) -> Seq:
    count = constant(times)
    known = isinstance(count, int) and not limits.REPEATED_ITEMS.is_exceeded(
        count * (len(sequence.entries) or 1)
    )
    found = entries(m, sequence) * (max(count, 0) if known else 2)
    return shorten(m, Seq(m.tick(), sequence.kind, found, sequence.vague or not known))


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
