"""The hooks of a module. Forward hooks are run; a full backward hook matters for what it forbids."""

from __future__ import annotations

import ast

from ...engine import api
from ...engine.api import Engine
from ...record import guards
from ...record.graph import Handle
from ...record.values import NONE, Args, Choice, Const, Instance, Method, Seq, Value
from . import writes

BEFORE, AFTER, BACKWARD = "<pre-hooks>", "<hooks>", "<backward-hooks>"
SLOTS = {
    "register_forward_pre_hook": BEFORE,
    "register_forward_hook": AFTER,
    # The older kind forbids nothing.
    "register_backward_hook": "<old-backward-hooks>",
    "register_full_backward_hook": BACKWARD,
    "register_full_backward_pre_hook": BACKWARD,
}
# The `native` of what registering gives back. A module's slots hold these objects.
REMOVABLE = "RemovableHandle"
HOOK = "<hook>"
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def register(m: Engine, module: Instance, method: str, args: Args, site: ast.AST) -> Instance:
    slot, hook = SLOTS[method], args.get(0, "hook") or NONE
    entry = api.new_object(m, REMOVABLE)
    if "backward" in method:
        # It runs in a backward, which is not followed into it.
        m.gap("call", site, hook).in_backward = m.gap("outside", site, module).in_backward = True
    if slot == BACKWARD:
        place = (m.frame.source, site) if isinstance(site, ast.expr) else None
        is_brief = isinstance(m.run.node, ast.With)  # Where the block ends is not followed.
        hook = NONE if is_brief or _is_one_of_several(m, entry, site) else Const(True, place)
    m.put(entry, HOOK, hook)
    module.slots.setdefault(slot, []).append((m.condition, entry))
    m.record.hooks.append(entry)
    return entry


def _is_one_of_several(m: Engine, entry: Instance, site: ast.AST) -> bool:
    """An unknown name or index picks the layer. To hook each candidate would blame writes that are fine."""
    loop = next((run for run in m.run.stack()[::-1] if isinstance(run.node, ast.For)), None)
    if loop and _picks_by_unknown_test(m, loop.start):
        return True
    if any(isinstance(outer, COMPREHENSIONS) for outer in m.frame.source.ancestors(site)):
        return _picks_by_unknown_test(m, m.run.start)
    rivals: list[tuple[int, Instance]] = m.memo.setdefault((m.run, site), [])
    others = [other for condition, other in rivals if not guards.clashes(condition | m.condition)]
    rivals.append((m.condition, entry))
    for other in others:
        other.slots[HOOK] = [(0, NONE)]
    return bool(others)


def _picks_by_unknown_test(m: Engine, since: int) -> bool:
    """A setting such as `if guided:` holds for the whole loop, and stands outside it."""
    return any(m.record.test_of(outcome).time > since for outcome in guards.outcomes(m.condition))


def attribute(entry: Instance, name: str) -> Value | None:
    return Method(entry, name) if name == "remove" else None


def remove(m: Engine, entry: Instance) -> Value:
    m.store(entry, HOOK, NONE)
    return NONE


def _registered(m: Engine, module: Instance, slot: str) -> list[tuple[int, Value]]:
    if slot not in module.slots:
        return []
    m.load(module, slot)
    found = []
    for guard, entry in m.live(module.slots[slot]):
        assert isinstance(entry, Instance)
        m.load(entry, HOOK)
        found += [(guard | own, hook) for own, hook in m.live(entry.slots[HOOK]) if hook is not NONE]
    return [option for option in found if not guards.clashes(option[0])]


def before(m: Engine, module: Instance, args: Args, site: ast.AST) -> Args:
    """The arguments as `forward` gets them."""
    for hook in _registered(m, module, BEFORE):
        api.call(m, Choice([hook]), Args([module, _shown(m, m.sequence(args.positional, "tuple"))]), site)
    if BACKWARD not in module.slots:
        return args
    return Args([_guarded(m, module, value) for value in args.positional], args.keywords, args.vague)


def after(m: Engine, module: Instance, args: Args, result: Value, site: ast.AST) -> Value:
    """The result as the caller gets it."""
    for guard, hook in _registered(m, module, AFTER):
        given = [module, _shown(m, m.sequence(args.positional, "tuple")), _shown(m, result)]
        replaced = api.call(m, Choice([(guard, hook)]), Args(given), site)
        if replaced is not NONE:
            result = m.merge(
                [(guard, replaced), *((rest, result) for rest in guards.without(m.condition, guard))]
            )
    if BACKWARD not in module.slots:
        return result
    if isinstance(result, Seq) and result.kind == "tuple":
        guarded = Seq(
            m.tick(), "tuple", [(g, _guarded(m, module, v)) for g, v in result.entries], result.vague
        )
        guarded.fields, guarded.record = result.fields, result.record
        return guarded
    return _guarded(m, module, result)


def _shown(m: Engine, value: Value) -> Value:
    """What a forward hook is handed, marked so that the record can tell who only watches a layer."""

    def mark(option: Value) -> Value:
        if isinstance(option, Seq) and option.kind == "tuple" and not option.fields:
            return Seq(m.tick(), "tuple", [(g, _shown(m, item)) for g, item in option.entries], option.vague)
        if isinstance(option, Handle):
            m.record.watched.add(option := m.handle(option.tensor, option))
        return option

    return m.fork(value, mark)


def _guarded(m: Engine, module: Instance, value: Value) -> Value:
    """torch sends each tensor that needs a gradient through a Function that returns it as it is."""
    hooks = _registered(m, module, BACKWARD) if m.modes.grad else []
    if not hooks:
        return value
    guard, hook = min(hooks, key=lambda option: bool(option[0] & ~m.condition))
    assert isinstance(hook, Const)

    def protect(option: Value) -> Value:
        node = option.tensor.node if isinstance(option, Handle) and option.tensor.grad is not False else None
        if not (isinstance(option, Handle) and node and (node.needs_grad or node.may_need_grad)):
            return option
        certain = bool(option.tensor.grad) and guards.implies(m.condition, guard)
        return writes.protected(m, option, "hook", hook.origin, certain)

    return m.fork(value, protect)
