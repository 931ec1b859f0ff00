"""What a traced run says to a claim.

The run shows that a tensor was there, and the trial that follows compares values and dtypes. Both see only
the paths that were taken, so for readers on other paths the text must speak.
"""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import dataclass

from ...analysis.findings import Claim
from ...analysis.models.torch.ops import table
from ...analysis.project.source import Source
from ...analysis.rules.writes.write_site import WriteSite
from ...analysis.safety.obligations import Objection
from ..recording import TracedFault
from ..report.user_code import UserCode
from .write_sites import REFERENCES


@dataclass(frozen=True)
class TracedEvidence:
    fault: TracedFault
    user_code: UserCode
    site: WriteSite | None
    # The tensor that each claim about the write would part from its aliases. Others are about a save.
    targets: Mapping[Claim, ast.expr | None]

    def objection(self, claim: Claim) -> Objection | None:
        if claim.kind == "unread" and claim in self.targets:
            return self._may_be_read(claim)
        if claim.kind == "no-forward":
            return (
                None
                if self._initialises_or_updates()
                else Objection("it may be part of a forward pass", True)
            )
        return None if claim.kind in ("tensor", "dtype", "unread") else Objection("a run does not show this")

    def _may_be_read(self, claim: Claim) -> Objection | None:
        target = self.targets[claim]
        is_temporary = target is not None and not isinstance(target, REFERENCES)
        is_own = is_temporary or bool(target and self.site and _is_fresh_local(target, self.site.source))
        if is_own and not (claim.at == "write" and self.fault.through_view):
            return None
        return Objection("code on a path that the run did not take may rely on the write")

    def _initialises_or_updates(self) -> bool:
        """One write of constants to a parameter, so that no gradient is cut."""
        fault, site = self.fault, self.site
        if site is None or site.kind == "flag" or fault.role != "parameter" or fault.from_graph:
            return False
        nodes = list(ast.walk(site.statement))
        underscored = sum(
            isinstance(n, ast.Call) and getattr(n.func, "attr", "").endswith("_") for n in nodes
        )
        functions = {frame.function for frame in self.user_code.own_frames(fault.written)}
        in_loop = any(isinstance(node, ast.For | ast.While) for node in site.source.ancestors(site.statement))
        initialises = "__init__" in functions or (functions == {"<module>"} and not in_loop)
        updates = any(isinstance(node, ast.Attribute) and node.attr == "grad" for node in nodes)
        is_one_write = site.is_whole_statement and underscored == (site.kind == "method")
        return is_one_write and "forward" not in functions and (initialises or updates)


def _is_fresh_local(node: ast.expr, file: Source) -> bool:
    """A variable of this scope that only ever gets the results of calls and arithmetic, and is not kept."""
    if not isinstance(node, ast.Name):
        return False
    scope, bound = file.scope_of(node), False
    for other in ast.walk(scope):
        if node.id in (getattr(other, "arg", None), *getattr(other, "names", ())):
            if not isinstance(other, ast.keyword) and file.scope_of(other) is scope:
                return False  # A parameter, a global or a nonlocal.
        elif isinstance(other, ast.Name) and other.id == node.id and file.scope_of(other) is scope:
            parent = file.parent(other)
            if isinstance(other.ctx, ast.Store) and not isinstance(parent, ast.AugAssign):
                if not isinstance(parent, ast.Assign) or len(parent.targets) > 1:
                    return False
                if not isinstance(parent.value, ast.Call | ast.BinOp | ast.UnaryOp):
                    return False
                bound = True
            elif other.lineno < node.lineno and _keeps(parent):
                return False
    return bound


def _keeps(parent: ast.AST | None) -> bool:
    """Whether a name that is read right below this node gets a second name, or a view."""
    if isinstance(parent, ast.Call):
        return getattr(parent.func, "attr", None) in ("append", "insert", "add", "setdefault")
    if isinstance(parent, ast.Attribute):
        return getattr(table.method(parent.attr), "result", None) in ("view", "maybe-view", "pieces")
    if isinstance(parent, ast.Subscript):
        return isinstance(parent.ctx, ast.Load)
    return isinstance(parent, ast.Assign | ast.List | ast.Tuple | ast.Dict | ast.NamedExpr | ast.IfExp)
