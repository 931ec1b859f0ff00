"""The forwards whose writes a run has made but could not judge, since it saw no backward pass them."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ..findings import Line
from ..record.graph import Write
from ..record.study import Study


def unjudged_forwards(study: Study) -> frozenset[Line]:
    passed = {node for backward in study.record.backwards for node in study.passes.nodes(backward)}
    writes = [write for write in study.record.writes if write.kind != "weights"]
    judged: set[ast.AST] = {w.site for w in writes if w.recorded and w.handle.tensor.node in passed}
    left = {write.site: write for write in writes if write.site not in judged}
    return frozenset(line for write in left.values() for line in _functions_up_to_forward(write))


def _functions_up_to_forward(write: Write) -> Iterator[Line]:
    """None where the forward itself switches autograd off, as it then would in training."""
    inner: list[Line] = []
    for run in reversed(write.run.stack()):
        if function := run.frame.function:
            inner.append((run.frame.source.path, function.node.lineno))
            if function.name == "forward":
                if run.frame.caller and run.frame.caller.grad == write.run.grad:
                    yield from inner
                return


def loses_a_network(study: Study) -> bool:
    """A backward goes through a network that the run did not see, which may be any of the project's."""
    graphs = map(study.passes.nodes, study.passes.real)
    return any(not nodes or any(node.unseen and node.weighted for node in nodes) for nodes in graphs)
