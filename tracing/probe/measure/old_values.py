"""Finds the ops that take a tensor whose graph an earlier backward has used, or a step has outdated."""

from __future__ import annotations

import contextlib
import sys
from types import FrameType
from typing import Any, Iterable, NamedTuple

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from .. import stacks, writes
from ..backwards import Emit, walk
from ..holders import Holders
from .fingerprints import fingerprint, has_values
from .loss_graph import LossGraph
from .measurer import READOUTS, Measurer, parameters_of
from .permissive import BACKWARDS, PermissiveAutograd, tensors_in

_ORIGIN, _USED = "inplacefix.origin", "inplacefix.used"
# Of the uses at one place: how many are searched for their holders, and in how many losses they are examined.
_MOST_SEARCHES = 40
_MOST_WALKS = 64
_MOST_EARLIER = 16
# Steps are searched for holders up to this reading of the clock.
_MOST_STEPS = 256


class Use:
    """All the times that one op takes an old result of one other op."""

    def __init__(self, stack: stacks.Stack, origin: Origin) -> None:
        self.stack, self.origin = stack, origin
        # The holders of each tensor, by frame: at this op, and at the step before it.
        self.holders: list[list[Any]] = []
        self.stepped: stacks.Stack = []
        self.holders_at_step: list[list[Any]] = []
        self.walks = 0
        self.earlier: list[stacks.Stack] = []
        self.facts: dict[str, bool] = {}
        # The trained weights behind its tensors, and the nodes of those that the last backward met.
        self.weights: set[int] = set()
        self.nodes: set[Any] = set()

    def note(self, **facts: bool) -> None:
        """What holds at least once."""
        self.facts.update({name: holds or self.facts.get(name, False) for name, holds in facts.items()})

    def note_always(self, **facts: bool) -> None:
        self.facts.update({name: holds and self.facts.get(name, True) for name, holds in facts.items()})


class Origin(NamedTuple):
    clock: int
    stack: stacks.Stack
    site: object
    # The op gave this tensor alone.
    is_alone: bool
    # The old nodes that the op took, and the uses that its result descends from since the clock last moved.
    old: list[tuple[Use, Any]]
    descends_from: frozenset[Use]
    # All the nodes that it took.
    taken: list[Any]
    # Each weight that it applied to data, with a fingerprint of that data.
    applied: frozenset[object] = frozenset()


class OldValues(PermissiveAutograd):
    def __init__(self, emit: Emit, measurer: Measurer) -> None:
        self._emit, self._measurer = emit, measurer
        # It counts backward passes and steps.
        self._clock = 0
        # By the id of each weight that an optimizer has: when it was last stepped.
        self._stepped_at: dict[int, int] = {}
        self._uses: dict[object, Use] = {}
        # The last step, and what its frames could reach.
        self._step: tuple[stacks.Stack, list[Holders | None]] = ([], [])
        # The weights that have got a gradient through a fresh graph since the first step.
        self._learning: set[int] = set()

    def install(self, undo: contextlib.ExitStack) -> None:
        self._measurer.on_optimizer = self._register
        undo.callback(register_optimizer_step_post_hook(self._stepped).remove)
        undo.callback(self._emit_uses)
        super().install(undo)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        with torch._C.DisableTorchFunction():
            inputs = [(one, one.grad_fn) for one in tensors_in([args, list(kwargs.values())]) if one.grad_fn]
            if func in BACKWARDS and not kwargs.get("create_graph"):
                self._backward([(one, one.grad_fn) for one in tensors_in(args[0]) if one.grad_fn])
            origin = _origin(inputs[0][1]) if inputs and func in READOUTS else None
            for use in origin.descends_from if origin else ():
                use.facts["is_read"] = True
        result = super().__torch_function__(func, types, args, kwargs)
        with torch._C.DisableTorchFunction():
            made = [one.grad_fn for one in tensors_in(args[0] if result is None and args else result)]
            if made := [one for one in made if one and all(one is not old for _, old in inputs)]:
                origin = self._new_origin(writes.name_of(func), inputs, isinstance(result, torch.Tensor))
                origin = origin._replace(applied=_applied(list(tensors_in([args, list(kwargs.values())]))))
                for node in made:
                    metadata: Any = node.metadata
                    metadata.setdefault(_ORIGIN, origin)
        return result

    def _new_origin(self, op: str, inputs: list[tuple[torch.Tensor, Any]], is_alone: bool) -> Origin:
        stack = stacks.current()
        site, old = stacks.identity(stack), []
        behind: set[Use] = set()
        reach: list[Holders | None] = []
        for tensor, node in inputs:
            origin = _origin(node)
            if origin is not None and origin.clock == self._clock:
                behind |= origin.descends_from
            elif origin is not None:
                use = self._uses.setdefault(
                    (site, origin.site), Use(stack, origin._replace(old=[], taken=[]))
                )
                use.facts["is_sum"] = op.strip("_") in ("add", "iadd", "radd") and tensor.numel() == 1
                use.note(is_joined=op.endswith(("cat", "concatenate", "stack")))
                use.facts["is_loss"] = op == "backward"
                if len(use.holders) < _MOST_SEARCHES:
                    reach = reach or _reach()
                    self._search(use, tensor, reach)
                old.append((use, node))
                behind.add(use)
        if states := [use for use in behind if use.origin.site == site]:
            for use in behind:
                use.facts["feeds_state"] = True
            for use in states:
                use.facts["is_fed_back"] = True
        return Origin(
            self._clock, stack, site, is_alone, old, frozenset(behind), [node for _, node in inputs]
        )

    def _search(self, use: Use, tensor: torch.Tensor, reach: list[Holders | None]) -> None:
        use.holders.append([one.of(tensor) if one else [] for one in reach])
        use.stepped = use.stepped or self._step[0]
        if use.stepped == self._step[0]:
            use.holders_at_step.append([one.of(tensor) if one else [] for one in self._step[1]])

    def _backward(self, losses: list[tuple[torch.Tensor, Any]]) -> None:
        roots = [node for _, node in losses]
        nodes = list(walk(roots))
        met = [pair for origin in filter(None, map(_origin, nodes)) for pair in origin.old]
        spent = {node for _, node in met if self._is_spent(node)}
        graph = LossGraph(list(walk(roots, spent)))
        if self._step[0] or (self._clock and not self._stepped_at):
            self._learning |= self._trained(graph.nodes)
        met = [pair for pair in met if pair[1] in spent]
        met += [pair for pair in self._new_origin("backward", losses, True).old if self._is_spent(pair[1])]
        origins = {node: origin for node in graph.nodes if (origin := _origin(node))}
        sites = {origin.site for origin in origins.values()}
        fresh = {
            (user.site, origins[one].site)
            for user in origins.values()
            for one in user.taken
            if one in origins
        }
        for key, use in self._uses.items():
            old = list(dict.fromkeys(node for user, node in met if user is use))
            if old and use.walks < _MOST_WALKS:
                self._examine(use, old, graph, is_renewed=key in fresh)
            if old or use.origin.site in sites:
                use.nodes = set(old)
        for node in nodes:
            if not hasattr(node, "variable"):
                node.metadata[_USED] = True
        self._clock += 1

    def _examine(self, use: Use, old: list[Any], graph: LossGraph, is_renewed: bool) -> None:
        use.walks += 1
        behind = self._trained(walk(old))
        use.weights |= behind
        use.earlier = use.earlier or [one.stack for one in map(_origin, walk(old[:1])) if one]
        use.note_always(
            was_in_loss=all(_USED in node.metadata for node in old),
            is_renewed=is_renewed,
            is_anchor=graph.is_anchor(old),
        )
        use.note(
            learns=bool(behind),
            is_reused=any(_USED in node.metadata for node in old),
            has_twin=graph.meets_twin(old, behind)
            or bool(_all_applied(walk(old)) & _all_applied(graph.nodes)),
            is_joined=len(old) > 1,
            is_bounded=not use.nodes.issubset(old),
            spans_rounds=len({node.metadata[_ORIGIN].clock for node in old}) > 1,
        )

    def _is_spent(self, node: Any) -> bool:
        made_at = node.metadata[_ORIGIN].clock
        return any(
            self._stepped_at.get(id(one.variable), -1) >= made_at
            if hasattr(one, "variable")
            else _USED in one.metadata
            for one in walk([node])
        )

    def _trained(self, nodes: Iterable[Any]) -> set[int]:
        """Without an optimizer, any leaf may be updated by hand."""
        leaves = {id(node.variable) for node in nodes if hasattr(node, "variable")}
        return leaves & set(self._stepped_at) if self._stepped_at else leaves

    def _register(self, optimizer: Any) -> None:
        for weight in parameters_of(optimizer):
            self._stepped_at.setdefault(id(weight), -1)

    def _stepped(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        self._stepped_at.update(dict.fromkeys(map(id, parameters_of(optimizer)), self._clock))
        self._clock += 1
        with torch._C.DisableTorchFunction():
            reach = _reach(self._clock < _MOST_STEPS)
            self._step = [(one.f_code, one.f_lasti) for one in _frames()], reach

    def _emit_uses(self) -> None:
        for use in self._uses.values():
            if "learns" in use.facts:
                event = {
                    "event": "old_value",
                    "used": [stacks.describe(use.stack), use.holders],
                    "stepped": [stacks.describe(use.stepped), use.holders_at_step],
                    "made": stacks.describe(use.origin.stack),
                    "earlier": [stacks.describe(one) for one in use.earlier[:_MOST_EARLIER]],
                    "is_alone": use.origin.is_alone,
                    "learns_alone": bool(use.weights - self._learning),
                }
                self._emit({**event, **use.facts})


def _applied(operands: list[torch.Tensor]) -> frozenset[object]:
    weights = [id(one) for one in operands if one.requires_grad and one.is_leaf and one.dim() > 1]
    data = [one for one in operands if weights and not one.requires_grad and has_values(one)]
    return frozenset((weights[0], *fingerprint(one)) for one in data[:1])


def _all_applied(nodes: Iterable[Any]) -> set[object]:
    return {pair for origin in filter(None, map(_origin, nodes)) for pair in origin.applied}


def _frames() -> list[FrameType]:
    return [one for one in stacks.frames(sys._getframe()) if not stacks.is_ours(one.f_code)]


def _reach(is_wanted: bool = True) -> list[Holders | None]:
    return [Holders(one) if is_wanted and _may_be_edited(one) else None for one in _frames()]


def _may_be_edited(frame: FrameType) -> bool:
    return stacks.is_the_programs(frame) and "site-packages" not in frame.f_code.co_filename


def _origin(node: Any) -> Origin | None:
    origin: Origin | None = node.metadata.get(_ORIGIN)
    return origin
