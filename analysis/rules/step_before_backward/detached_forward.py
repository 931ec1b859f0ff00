"""Two losses share `D(fake)`. The one that does not train the generator gets `D(fake.detach())`."""

from __future__ import annotations

import ast

from ...edits import Edit
from ...record import wording
from ...record.graph import Access, Edge, Handle, Node
from ...record.stale_case import StaleCase
from ...record.values import Frame, StatementRun
from ...safety.gradients import LeavesOutIdleWeights
from ...safety.obligations import Owed
from ..graphs.detaches import detachable
from .forward import Forward
from .forward_slice import Obstacle
from .fresh_names import Renames


class DetachedForward(Forward):
    """Only the part that learns runs again. Its weights are as they were, so it gives the same values."""

    def __init__(
        self, case: StaleCase, anchor: StatementRun, after: bool, statements: list[StatementRun], lift: bool
    ) -> None:
        super().__init__(case, anchor, after, statements, lift)
        if self.stepped_at:
            raise Obstacle("the repeated part uses weights that have changed")
        ends = (
            e for user, e in case.tainted_edges() if user in case.learning and e.node not in case.learning
        )
        self.inputs = {handle.site: handle for handle in map(self._input, ends) if handle.site}

    @staticmethod
    def outdated(case: StaleCase) -> set[Node]:
        return case.tainted & case.learning

    @staticmethod
    def places(case: StaleCase, old: list[StatementRun]) -> list[tuple[Frame, Frame]]:
        return Forward.places(case, old)[:1]

    def _input(self, edge: Edge) -> Handle:
        """The variable through which the repeated statements take this result of the old weights."""
        for handle in edge.back_to_op():
            is_variable = isinstance(handle.site, ast.Name | ast.Attribute)
            if is_variable and handle.run in self.units and detachable(self.case, handle.site):
                return handle
        raise Obstacle("no variable holds the result of the old weights")

    def placing(self, renames: Renames) -> Edit:
        source = self.source
        return super().placing(
            (*renames, *((source.span(s), f"{source.code(s)}.detach()") for s in self.inputs))
        )

    def summary(self) -> str:
        inputs = " and ".join(dict.fromkeys(f"`{self.source.code(site)}.detach()`" for site in self.inputs))
        return (
            f"repeat {wording.quote(self.units[0])} below the step with {inputs}; "
            "no optimizer uses this loss's gradient through that."
        )

    def owed(self, kept_names: list[Access]) -> Owed:
        case = self.case
        learners = {one: case.passes.learners(one) for one in case.passes.executions(case.backward)}
        tensors = (self.source.claim("tensor", "expression", site) for site in self.inputs)
        return *super().owed(kept_names), *tensors, LeavesOutIdleWeights(case.study, learners)
