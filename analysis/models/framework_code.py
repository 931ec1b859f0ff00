"""A library's own code, such as its training loop, which its model writes as Python for the engine to run."""

from __future__ import annotations

import ast
from typing import NamedTuple

from ..engine import api
from ..engine.api import Engine
from ..project.source import FrameworkSource
from ..record.values import Args, Frame, Function, Instance, Partial, Value
from .torch import unseen


class FrameworkCode(NamedTuple):
    # Definitions of functions. A message may quote them, so they use the framework's own names.
    text: str
    # What a finding adds where its backward or its step is in this code.
    remark: str

    def call(
        self, m: Engine, name: str, values: list[Value], site: ast.AST, stands_at: Function | None = None
    ) -> Value:
        """The project has no line for this code, so findings give that of `stands_at`, or of the site."""
        home, node = (stands_at.scope.source, stands_at.node) if stands_at else (m.frame.source, site)
        key = self.text, node
        if key not in m.memo:
            source = FrameworkSource(self.text, self.remark, home, node)
            frame = m.memo[key] = Frame(0, source, None, None)
            frame.pending, frame.importing = source.bindings(source.tree), True
        function = api.own_name(m, m.memo[key], name)
        assert function
        return api.call(m, function, Args(values), site)


def own_function(m: Engine, owner: Value, name: str) -> Function | None:
    """One that the project defines."""
    method = api.own_method(m, owner, name)
    return method.callee if isinstance(method, Partial) and isinstance(method.callee, Function) else None


def takes(m: Engine, owner: Value, method: str, parameter: str) -> bool:
    function = own_function(m, owner, method)
    return bool(function and parameter in dict(api.parameters(function.node)))


def send(m: Engine, owner: Value, name: str, args: Args, site: ast.AST) -> Value:
    return api.call(m, api.get_attribute(m, owner, name, site), args, site)


def batches(m: Engine, data: Value) -> Value:
    """What the loop runs over: a loader in sight, or else data with no graph."""
    if isinstance(data, Instance) and data.native == "DataLoader":
        return data
    if not getattr(data, "is_module", False):
        m.gap("outside", None, data)
    sample = m.sequence([unseen.data(m, "batch") for _ in range(2)], vague=True)
    sample.is_uniform = True
    m.gap("outside", None, sample)
    return sample
