"""Iteration. Short known loops run in full; the rest run twice, so that one round can meet the next."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial
from itertools import takewhile

from .. import limits
from ..limits import Threshold
from ..project.source import dotted
from ..record import guards
from ..record.graph import Handle
from ..record.history import between
from ..record.values import (
    Args,
    Choice,
    Const,
    Counter,
    Dict,
    Generator,
    Instance,
    Options,
    Plain,
    Range,
    Seq,
    Value,
    constant,
)
from . import attributes, calls, containers, expressions, scalars, statements, unfollowed
from .machine import Machine
from .rounds import Builder, Rounds


class Stopped(Exception):
    """The consumer of a generator has left its loop."""


def collect(m: Machine, value: Value, longest: Threshold = limits.ROUNDS) -> tuple[Options, bool]:
    """The items that iteration gives, and whether they are only a sample."""
    if isinstance(value, Seq | Dict):
        return containers.entries(m, value), value.vague
    if isinstance(value, Range):
        return _numbers(value, longest)
    if isinstance(value, Choice):
        found: Options = []
        vague = False
        for guard, option in m.live(value.options):
            items, sampled = collect(m, option, longest)
            found += [(guard | own, item) for own, item in items]
            vague |= sampled
        return found, vague
    if isinstance(value, Generator):
        yielded = m.sequence([])
        # A loop over `zip(generator, ...)` would take the items one by one.
        gap = m.gap("lazy", m.run.node.iter) if isinstance(m.run.node, ast.For) else None
        calls.resume(m, value, lambda item: containers.append(m, yielded, [(0, item)], None))
        if gap:
            gap.until = m.tick()
        return m.live(yielded.entries), yielded.vague
    if isinstance(value, Instance):
        return _instance_items(m, value)
    if isinstance(value, Handle):
        return [(0, _row(m, value, m.outside.row(m, value, position))) for position in range(2)], True
    if isinstance(text := constant(value), str) and not longest.is_exceeded(len(text) / 2):
        return [(0, Const(character)) for character in text], False
    if isinstance(value, Const):
        return ([] if value.value is None else [(0, Plain()), (0, Plain())]), value.value is not None
    rows = (_row(m, value, Plain(value.kind)) if isinstance(value, Plain) else m.unknown() for _ in range(2))
    return [(0, row) for row in rows], True


def _row(m: Machine, owner: Value, item: Value) -> Value:
    return m.observer.row(m, owner, item) if m.observer else item


def _numbers(span: Range, longest: Threshold) -> tuple[Options, bool]:
    start, stop, step = (constant(bound) for bound in (span.start, span.stop, span.step))
    if all(isinstance(bound, int) for bound in (start, stop, step)) and step:
        numbers = range(start, stop, step)
        if not numbers[longest.value :]:
            return [(0, Const(number)) for number in numbers], False
    known = isinstance(start, int)
    stride = step if isinstance(step, int) else 1
    first = start if known else (0 if stride > 0 else 1)
    begins = start if known and stride > 0 else None
    ends = span.stop if stride == 1 else None
    return [(0, Counter(first + n * stride, n == 0, begins, ends)) for n in range(2)], True


def _instance_items(m: Machine, value: Instance) -> tuple[Options, bool]:
    if (items := m.outside.library_items(m, value)) is not None:
        return [(0, item) for item in items], True
    if (method := attributes.special(m, value, "__iter__")) is not None:
        iterator = calls.call(m, method, Args(), m.run.node)
        if not isinstance(iterator, Instance):
            return collect(m, iterator)
        if (advance := attributes.special(m, iterator, "__next__")) is not None:
            return [(0, calls.call(m, advance, Args(), m.run.node)) for _ in range(2)], True
    if value.content is not None:
        return collect(m, value.content)
    if (method := attributes.special(m, value, "__getitem__")) is not None:
        return [(0, calls.call(m, method, Args([Plain("number")]), m.run.node)) for _ in range(2)], True
    return [(0, m.unknown()) for _ in range(2)], True


def unpack(m: Machine, value: Value, count: int, star: int | None = None) -> list[Value]:
    if isinstance(value, Choice):
        outer, columns = m.condition, []
        for guard, option in m.live(value.options):
            if constant(option, "?") is not None:
                m.condition = outer | guard
                columns.append((guard, unpack(m, option, count, star)))
        m.condition = outer
        return [m.merge([(guard, parts[n]) for guard, parts in columns]) for n in range(count)]
    if isinstance(value, Handle):
        return [_row(m, value, m.outside.row(m, value, at, unpacking=True)) for at in range(count)]
    if isinstance(value, Plain | Const):
        return [
            _row(m, value, Plain(value.kind if isinstance(value, Plain) else "other")) for _ in range(count)
        ]
    sequence = value if isinstance(value, Seq) else containers.copy_of(m, value)
    if sequence.kind == "pieces":
        return [m.outside.row(m, sequence, position) for position in range(count)]
    parts: list[Value] = []
    for position in range(count):
        if position == star:
            found = containers.entries(m, sequence)
            parts.append(Seq(m.tick(), "list", found[star : len(found) - (count - star - 1)], sequence.vague))
        else:
            at = position if star is None or position < star else position - count
            parts.append(containers.item(m, sequence, Const(at)))
    return parts


class _Loop:
    """Runs rounds of a body, and gathers the paths that leave it."""

    def __init__(self, m: Machine, sampled: bool) -> None:
        self.m = m
        self.outer = m.breaks, m.continues, m.sampling_since
        self.exits_before = len(m.frame.exits)
        self.breaks: list[int] = []
        self.alive = True
        if sampled:
            m.sampling_since = m.tick()

    def round(self, body: Callable[[], bool], guard: int = 0) -> None:
        m = self.m
        if not self.alive or guards.clashes(m.condition | guard):
            return
        skipping = guards.without(m.condition, guard)
        m.breaks, m.continues = self.breaks, []
        m.condition |= guard
        ends = [m.condition] if body() else []
        ends += m.continues + skipping
        self.alive = bool(ends)
        m.condition = guards.common(ends)
        m.breaks, m.continues = self.outer[:2]

    def finish(self, otherwise: list[ast.stmt], endless: bool = False) -> bool:
        m = self.m
        m.sampling_since = self.outer[2]
        leaves_elsewhere = self.breaks or len(m.frame.exits) > self.exits_before
        if endless and leaves_elsewhere and self.alive:
            if m.condition not in self.breaks and m.condition:
                m.record.rule_out(m.condition)
            self.alive = False
        ends = list(self.breaks)
        if self.alive and statements.execute(m, otherwise):
            ends.append(m.condition)
        m.condition = guards.common(ends)
        return bool(ends)


def each(
    m: Machine,
    iterable: Value,
    body: Callable[[Value], bool],
    otherwise: list[ast.stmt],
    site: ast.AST | None = None,
) -> bool:
    if isinstance(iterable, Generator):
        return _each_yield(m, iterable, body, otherwise)
    in_constructor = bool(m.frame.function and m.frame.function.name == "__init__")
    longest: Threshold = limits.ROUNDS
    if in_constructor or _calls_by_index(m, site):
        longest = limits.BUILDING_ROUNDS if in_constructor else limits.CALLING_ROUNDS
    found, sampled = collect(m, iterable, longest)
    if not found and isinstance(site, ast.For):
        unfollowed.skip(m, "branch", site.body)
    if sampled and isinstance(iterable, Choice) and found[2:] and all(_is_unknown(item) for _, item in found):
        # Its alternatives share two rounds, since their items tell nothing.
        rows = dict(reversed(found)), dict(found)
        m.gap("shortened", None, *(item for _, item in found))
        found = [(0, m.merge(list(items.items()))) for items in rows]
    if sampled and not isinstance(iterable, Seq) and limits.ROUNDS.is_exceeded(len(found) / 2):
        ends = limits.ROUNDS.value
        m.cut(limits.ROUNDS, getattr(site, "iter", None), *(item for _, item in found[ends:-ends]))
        found = found[:ends] + found[-ends:]
    if sampled and not is_long(iterable):
        m.gap("count" if isinstance(iterable, Range) else "length", getattr(m.run.node, "iter", None))
    # The items of a list are different things. Those that stand for numbers or for a loader's are alike.
    are_alike = sampled and len(found) == 2 and is_uniform(iterable)
    rounds = Rounds(m, site) if are_alike and site else None
    loop = _Loop(m, sampled)
    starts = []
    builder = Builder(m) if in_constructor and isinstance(iterable, Range) and found[3:] else None
    for position, (guard, item) in enumerate(found):
        if builder and position < len(found) - 1 and builder.has_made_enough():
            continue
        starts.append(m.time)
        if isinstance(iterable, Seq):
            m.load_items(iterable)
        loop.round(partial(body, item), guard)
        if sampled and not isinstance(iterable, Seq) and m.config.explorer:
            return loop.finish(otherwise)
        may_be_enough = position == 0 and not any(counter.was_index for counter in _counters(item))
        if rounds and may_be_enough and rounds.first_is_enough():
            return loop.finish(otherwise)
    if sampled and len(found) == 2 and not _has_ended(found[1][1]) and needs_third_round(m, *starts):
        guard, item = found[1]
        if isinstance(item, Counter):
            item = Counter(item.sample + 1, False, item.start, item.stop)
        loop.round(partial(body, item), guard)
    if rounds:
        rounds.finish(any(c.was_last or c.was_index for _, item in found for c in _counters(item)))
    return loop.finish(otherwise)


def _is_unknown(item: Value) -> bool:
    if isinstance(item, Choice):
        return all(_is_unknown(option) for _, option in item.options)
    if not isinstance(item, Handle):
        return type(item) is Plain and item.kind != "array"
    tensor = item.tensor
    return not (tensor.node or tensor.array_like or tensor.weights or tensor.members)


def _calls_by_index(m: Machine, loop: ast.AST | None) -> bool:
    """As in `for k in range(23): x = self.layers[k](x)`, where it matters which layer comes last."""
    if not (isinstance(loop, ast.For) and isinstance(loop.target, ast.Name) and len(loop.body) == 1):
        return False
    callee = getattr(getattr(loop.body[0], "value", None), "func", None)
    if not (isinstance(callee, ast.Subscript) and getattr(callee.slice, "id", "") == loop.target.id):
        return False
    layers = expressions.evaluate(m, callee.value) if dotted(callee.value) else None
    layers = layers.content if isinstance(layers, Instance) else layers
    return isinstance(layers, Seq) and containers.exact(m, layers) is not None


def outlasts_rounds(m: Machine, target: ast.expr) -> bool:
    """Whether the variable may have been counting in rounds that were left out."""
    is_local = isinstance(target, ast.Name) and target.id not in m.frame.shared
    return bool(m.sampling_since) and not (is_local and m.frame.born > m.sampling_since)


def is_uniform(iterable: Value) -> bool:
    """Whether its sample stands for items that are all alike."""
    if isinstance(iterable, Handle):
        return iterable.tensor.owner is None  # The items of an attribute keep a state each.
    if isinstance(iterable, Instance):
        return iterable.content is None or bool(iterable.native and not iterable.is_module)
    return iterable.is_uniform if isinstance(iterable, Seq) else not isinstance(iterable, Dict | Choice)


def is_long(iterable: Value) -> bool:
    """Whether it is known to have three items or more, so that its sample hides no early end."""
    if isinstance(iterable, Range):
        bounds = [constant(bound) for bound in (iterable.start, iterable.stop, iterable.step)]
        return all(isinstance(bound, int) for bound in bounds) and bool(bounds[2] and range(*bounds)[2:])
    if isinstance(iterable, Handle):
        views = sum(isinstance(handle.site, ast.Call | ast.Subscript) for handle in iterable.lineage())
        return iterable.tensor.length > 2 and views <= 1
    return isinstance(iterable, Seq) and iterable.is_long


def _has_ended(item: Value) -> bool:
    """The body has asked whether this round is the last, and was told so."""
    return any(counter.was_last for counter in _counters(item))


def _counters(item: Value) -> list[Counter]:
    parts = [value for _, value in item.entries] if isinstance(item, Seq) else [item]
    return [part for part in parts if isinstance(part, Counter)]


def needs_third_round(m: Machine, first: int, second: int) -> bool:
    """Given when two rounds began, whether they were too few for two alike updates to meet.

    Training may wait for a warm-up. Or a state is carried over, which in the first round had no graph, so
    that some weights were not saved. Or a write, as to a mask, begins only with the second round.
    """
    writes = between(m.record.writes, first, m.time + 1)
    earlier = {write.site for write in writes if write.time < second}
    if any(w.site not in earlier and w.recorded and w.handle.tensor.storage.born < first for w in writes):
        return True
    recent = list(takewhile(lambda backward: backward.time > first, reversed(m.record.backwards)))
    if not recent or recent[-1].time > second:
        return bool(recent)
    pending = [edge.node for backward in recent if backward.time > second for edge in backward.roots]
    seen = set(pending)
    while pending:
        node = pending.pop()
        if first < node.time < second and node.edges:
            return True
        further = {edge.node for edge in node.edges if edge.node.time > first} - seen
        seen |= further
        pending += further
    return False


def _each_yield(
    m: Machine, source: Generator, body: Callable[[Value], bool], otherwise: list[ast.stmt]
) -> bool:
    m.gap("length", getattr(m.run.node, "iter", None))
    loop = _Loop(m, sampled=True)

    def consume(item: Value) -> None:
        loop.round(lambda: body(item))
        if not loop.alive:
            raise Stopped

    try:
        calls.resume(m, source, consume)
    except Stopped:
        if loop.alive:
            raise
    return loop.finish(otherwise)


def for_statement(m: Machine, node: ast.For | ast.AsyncFor) -> bool:
    def body(item: Value) -> bool:
        statements.assign(m, node.target, item)
        return statements.execute(m, node.body)

    iterable = unfollowed.evaluate_kept(m, node.iter)
    if isinstance(iterable, Handle):
        iterable = m.outside.iterable(m, iterable)
    return each(m, iterable, body, node.orelse, node)


def while_statement(m: Machine, node: ast.While) -> bool:
    if not isinstance(node.test, ast.Constant):
        m.gap("length", node.test)
    loop = _Loop(m, sampled=True)
    rounds = Rounds(m, node)
    starts: list[int] = []
    for position in range(3):
        if position == 1 and (rounds.first_is_enough() or m.config.explorer):
            break
        if position == 2 and not needs_third_round(m, *starts):
            break
        starts.append(m.time)
        answer = loop.alive and scalars.truth(m, expressions.evaluate(m, node.test))
        if answer is False:
            if not position:
                unfollowed.skip(m, "branch", node.body)
            return loop.finish(node.orelse)
        if position and answer is not True:  # The first round is taken to happen.
            loop.breaks.append(m.condition | guards.opposite(answer))
            m.condition |= answer
        loop.round(lambda: statements.execute(m, node.body))
    if starts[1:]:
        rounds.finish()
    answer = loop.alive and scalars.truth(m, expressions.evaluate(m, node.test))
    if not isinstance(answer, bool):
        m.record.rule_out(m.condition | answer)  # What follows the loop is only for paths that leave it.
    return loop.finish(node.orelse, endless=isinstance(node.test, ast.Constant) and bool(node.test.value))
