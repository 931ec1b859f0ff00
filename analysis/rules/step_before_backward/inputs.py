"""Writes the weights of an optimizer for `backward(inputs=...)`, by the names that their owner would use."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ... import conventions, limits
from ...project.source import Source
from ...record.graph import Backward, Handle, Step, Tensor, identity
from ...record.stale_case import StaleCase
from ...record.study import Study
from ...record.values import Instance, Value
from ...record.weights import held_weights
from ...safety.skipped_code import skipped_use


def weights_of(case: StaleCase, steps: list[tuple[Backward, Step]]) -> str | None:
    """Code for a list that is right at each of these executions of one backward, with the step of each."""
    history, settings = case.history, case.study.once(_settings)
    steps = [(b, replace(step, leaves=[x for x in step.leaves if x not in settings])) for b, step in steps]

    def route_for(test: Callable[[Value, Step], bool]) -> str | None:
        (backward, step), *others = steps
        bare, wrapped = _holder_of_optimizer(backward, step), None
        for route in history.routes(backward.run, backward.time, lambda value: test(value, step)):
            found = [(history.follow(route, b.run, b.time), s) for b, s in others]
            if all(value and test(value, s) for value, s in found):
                code = history.code(route, backward.run, backward.time, unwraps_last=False)
                code = code and code.replace(f'getattr({bare}, "module", {bare})', bare)
                if not (bare and code and "getattr(" in code):
                    return code or wrapped
                wrapped = wrapped or code
        return wrapped

    # torch raises for a frozen parameter, which a setting or code out of sight may have made of any of these.
    leaves = (leaf for _, step in steps for leaf in step.leaves)
    frozen = any(not leaf.grad or leaf.owner or leaf.switches or leaf.exposed for leaf in leaves)
    frozen = frozen or any(skipped_use(case.study, {"requires_grad", "requires_grad_"}, case.record.gaps))
    keep = " if p.requires_grad" if frozen else ""
    optimizer = route_for(lambda value, step: identity(value) == identity(step.owner))
    name = route_for(partial(_is_network, settings))
    if not name and optimizer and all(step.named and len(_roots(step)) == 1 for _, step in steps):
        name = _network_holding(steps[0][0].run.frame.source, optimizer)
    if name:
        return f"[p for p in {name}.parameters(){keep}]" if frozen else f"list({name}.parameters())"
    if not frozen and (parts := _parts(steps, settings, route_for)):
        return f"[{', '.join(parts)}]"
    return optimizer and f'[p for group in {optimizer}.param_groups for p in group["params"]{keep}]'


def _holder_of_optimizer(backward: Backward, step: Step) -> str:
    """`trainer.optimizer.step()` shows that `trainer` is in no wrapper, which would hide that attribute."""
    call = step.run.frame.source.code(step.site) if step.run.frame is backward.run.frame else ""
    holder = re.fullmatch(r"(\w+)\.(?!module\b)\w+\.step\(\)", call)
    return holder[1] if holder else ""


def _settings(study: Study) -> set[Tensor]:
    """A network that keeps `args.size` is taken to hold its weights, in case that is a network too."""
    called = {call.network.tensor for call in study.record.network_calls if isinstance(call.network, Handle)}
    return {
        leaf
        for leaf in study.record.leaves
        if leaf.owner and leaf.owner not in called and leaf.node not in study.passes.runners
        if re.fullmatch(r"[\w.]+", leaf.label) and conventions.SETTINGS.search(leaf.label)
    }


def _is_network(settings: set[Tensor], value: Value, step: Step) -> bool:
    if isinstance(value, Instance) and value.is_module:
        return _weights(value) - settings == set(step.leaves)
    # A callee that an optimizer is only named after may be a method, or a part of what it steps.
    weights = value.tensor.weights if isinstance(value, Handle) and step.named is None else None
    return bool(weights and step.leaves and weights.tensor is step.leaves[0] and len(_roots(step)) == 1)


def _weights(value: Value) -> set[Tensor]:
    if isinstance(value, Instance) and value.is_module:
        return {handle.tensor for handle in held_weights(value)}
    is_whole = isinstance(value, Handle) and not any(handle.view for handle in value.lineage())
    return {value.tensor} if isinstance(value, Handle) and is_whole else set()


def _roots(step: Step) -> list[Tensor]:
    owners = {leaf.owner for leaf in step.leaves}
    return [leaf for leaf in step.leaves if not leaf.owner or leaf.owner.owner not in owners]


def _network_holding(source: Source, optimizer: str) -> str | None:
    """For `agent.actor.optimizer`, where the file shows that such holders of an optimizer are networks."""
    holder, _, attribute = optimizer.rpartition(".")
    owner = holder.rpartition(".")[0]
    if not owner or conventions.stem(attribute):
        return None
    holders = set(re.findall(rf"\b({re.escape(owner)}\.\w+)\.{attribute}\b", source.text))
    calls = (f"{holder}(", *(f"{one}.forward(" for one in holders))
    return holder if any(call in source.text for call in calls) else None


def _parts(
    steps: list[tuple[Backward, Step]],
    settings: set[Tensor],
    route_for: Callable[[Callable[[Value, Step], bool]], str | None],
) -> list[str]:
    """The few networks and single parameters that make up what the optimizer holds."""
    own = steps[0][1].leaves
    if any(step.named or step.leaves != own for _, step in steps):
        return []
    missing, parts = list(own), list[str]()
    while missing and len(parts) < limits.NAMED_NETWORKS.value:
        found: list[Value] = []

        def is_next(value: Value, step: Step, found: list[Value] = found) -> bool:
            weights = _weights(value) - settings
            found += [value] if missing[0] in weights and weights <= set(missing) else []
            return bool(found) and identity(value) == identity(found[0])

        # An item of a list may stand for many.
        if not (name := route_for(is_next)) or "[" in name:
            return []
        parts.append(f"*{name}.parameters()" if isinstance(found[0], Instance) else name)
        missing[:] = [leaf for leaf in missing if leaf not in _weights(found[0])]
    return [] if missing else parts
