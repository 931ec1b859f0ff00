"""Decides for each call whether to follow it, to learn from it, or to use a summary."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from ... import limits
from ...record.values import Args, Function, Instance, Value
from ..machine import Machine
from .learning import Start, learn
from .replay import Replay
from .results import Unfit
from .signature import Signature
from .summary import Summary


@dataclass
class _Callee:
    """A function, with the object whose method it is."""

    summaries: dict[Hashable, list[Summary]] = field(default_factory=dict)
    is_known: bool = False
    failures: int = 0
    # Summaries made since one was last used.
    unused: int = 0


def call(m: Machine, function: Function, args: Args, site: ast.AST, follow: Callable[[], Value]) -> Value:
    receiver = args.positional[0] if args.positional and isinstance(args.positional[0], Instance) else None
    callee: _Callee = m.callees.setdefault((function, receiver), _Callee())
    is_forward = bool(receiver and receiver.is_module and function.name == "forward")
    # Most calls are made once. A network is called again, but its parts only through it.
    is_wanted = callee.is_known or (is_forward and not m.learning)
    callee.is_known = True
    is_hopeless = limits.FAILED_SUMMARIES.is_exceeded(callee.failures + 1)
    if not is_wanted or (is_hopeless and not callee.summaries):
        return follow()
    signature = Signature(m, args)
    alike = callee.summaries.get(signature.key, [])
    for summary in alike if m.is_long else ():
        if _fits(m, summary, signature):
            callee.unused = 0
            m.record.call_sites.add(site)
            m.budget.left -= 1 + len(summary.parts)
            return Replay(m, summary, signature).result(site)
    if is_hopeless or limits.UNUSED_SUMMARIES.is_exceeded(callee.unused + 1):
        return follow()
    start = Start.now(m, signature)
    consulted, learning, m.consulted, m.learning = m.consulted, m.learning, 0, m.learning or is_forward
    try:
        result = follow()
        if m.time - start.time < limits.WORTH_A_SUMMARY.value:
            raise Unfit
        learned = learn(m, start, signature, result, may_build_graph=bool(receiver and receiver.is_module))
        callee.summaries[signature.key] = [learned, *alike][: limits.ALIKE_SUMMARIES.value]
        callee.unused += 1
    except Unfit:
        callee.failures += 1
    finally:
        m.consulted, m.learning = m.consulted | consulted, learning
    return result


def _fits(m: Machine, summary: Summary, signature: Signature) -> bool:
    described = [*(handle.tensor for handle in signature.tensors), *signature.plains]
    return (
        all(described[position] is pinned for position, pinned in summary.pinned.items())
        # The followed call speaks for this one, about its faults and about who reads its writes.
        and (
            m.record.possible(summary.condition | m.condition * summary.is_faulty)
            or not m.record.possible(m.condition)
        )
        and not m.watches(summary.functions)
        and summary.premises.hold()
    )
