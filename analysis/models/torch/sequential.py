"""The stages of a Sequential. One may be replaced by its name, as in-place activations often are."""

from __future__ import annotations

from collections.abc import Hashable

from ...engine import api
from ...engine.api import Engine
from ...record.values import Const, Dict, Instance, Options, Seq, options_of


def name(m: Engine, module: Instance, key: Hashable, position: int) -> None:
    m.memo.setdefault((module, "names"), {})[key] = position


def by_name(m: Engine, module: Instance, content: Seq) -> Dict:
    """`_modules`. What the program stores in it is picked up when the stages are next run."""
    view = Dict(module.born)
    for position, (guard, stage) in enumerate(content.entries):
        view.slots[str(position)], view.keys[str(position)] = [(guard, stage)], Const(str(position))
    view.vague = content.vague
    m.memo.setdefault((module, "views"), []).append((view, dict(view.slots)))
    return view


def current(m: Engine, module: Instance, content: Seq) -> Options:
    stages, views = list(api.entries(m, content)), m.memo.get((module, "views"), ())
    if not (module.slots or views) or api.exact(m, content) is None:
        return stages
    positions: dict[Hashable, int] = {str(position): position for position in range(len(stages))}
    named: dict[Hashable, int] = m.memo.get((module, "names")) or positions
    new = {named[key]: options for key, options in module.slots.items() if key in named}
    for view, before in views:
        changed = (key for key in positions if view.slots.get(key) is not before.get(key))
        new |= {positions[key]: view.slots[key] for key in changed if key in view.slots}
    # A network that may be wrapped has itself as its `module`.
    listed = {module, *(stage for _, entry in stages for _, stage in options_of(entry))}
    for key, options in module.slots.items():
        # A module that is set as an attribute becomes the next stage.
        if key not in named:
            stages += [
                (guard, part)
                for guard, part in m.live(options)
                if isinstance(part, Instance) and part.is_module and part not in listed
            ]
    for position, options in new.items():
        if (live := m.live(options)) and position < len(stages):
            guard, old = stages[position]
            is_everywhere = any(not own & ~m.condition for own, _ in live)
            stages[position] = guard, m.merge(live if is_everywhere else [*live, (0, old)])
    return stages
