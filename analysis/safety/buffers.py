"""What it owes to stop DistributedDataParallel from copying buffers between processes."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ..project.project import Project
from ..project.source import Definition, Source, dotted, last_name, walk
from ..record.record import Replica
from ..record.values import Instance
from ..record.weights import held_weights, modules
from .obligations import Objection, Obligation

OWN_BUFFER = re.compile(r"\b(register_buffer|Buffer)\(")
# Without the broadcast, each process keeps the values that it started with.
DIFFERS_BY_PROCESS = re.compile(r"rand|normal_?\(|uniform|bernoulli|multinomial|sample\(|init\.|rank")
WRITES_ARGUMENT = re.compile(r"[^_]_$|(batch|instance)_norm|all_reduce|broadcast")
# Torch's own layers have these too, so outside the class the name says nothing.
COMMON_NAMES = ("weight", "bias")


@dataclass(eq=False, repr=False)
class KeepsGradients(Obligation):
    """A batch norm trains without its statistics, and a constant is the same in every process."""

    kind = "buffers"
    replica: Replica
    project: Project

    def objection(self) -> Objection:
        network, names = self.replica.network, None
        if isinstance(network, Instance) and not any(handle.tensor.owner for handle in held_weights(network)):
            names = {
                key for part in modules(network) for key in part.slots if ("<buffer>", key) in part.slots
            }
        # By convention a library's network has no buffers but statistics and constants.
        for name in _varying_buffers(self.project):
            if names is None or (name in names if name else names):
                buffer = f"the buffer `{name}`" if name else "the network's buffers"
                return Objection(f"{buffer} could then differ from one process to the next")
        return Objection("each process would then keep statistics of its own", may_work=True)


def _varying_buffers(project: Project) -> Iterator[str]:
    """The project's own that are not shown to be constants. One whose name is computed has an empty one."""
    for source in _sources_with(project, OWN_BUFFER):
        for call in (node for node in walk(source.tree) if isinstance(node, ast.Call)):
            if last_name(call.func) == "Buffer":
                yield ""
            elif last_name(call.func) == "register_buffer":
                name = str(getattr(call.args[0], "value", "")) if len(call.args) > 1 else ""
                name *= name.isidentifier()
                if not (name and _starts_alike(source, call)) or _is_written(project, source, call, name):
                    yield name


def _sources_with(project: Project, pattern: re.Pattern[str]) -> Iterator[Source]:
    paths = (path for path, text in project.texts.items() if pattern.search(text))
    return filter(None, map(project.source, paths))


def _starts_alike(source: Source, call: ast.Call) -> bool:
    """It is made once, by that code itself, and from nothing that is drawn."""
    scope, parts = source.scope_of(call), [call.args[1]]
    if not isinstance(scope, Definition | ast.Module):
        return False
    bindings = source.bindings(scope)
    for part in parts:
        read = (node.id for node in walk(part) if isinstance(node, ast.Name))
        made = (one for name in read for one in bindings.get(name, ()) if isinstance(one, ast.Assign))
        parts += [one.value for one in dict.fromkeys(made) if one.value not in parts]
    is_made_here = any(
        (dotted(node.func) or "").startswith(("torch.", "np."))
        for part in parts
        for node in walk(part)
        if isinstance(node, ast.Call)
    )
    names = {node.id for part in parts for node in walk(part) if isinstance(node, ast.Name)} & bindings.keys()
    filled = (s for s in walk(scope) if isinstance(s, ast.Expr | ast.Assign | ast.AugAssign))
    related = [s for s in filled if any(getattr(n, "id", "") in names - {"self"} for n in walk(s))]
    is_drawn = any(DIFFERS_BY_PROCESS.search(source.code(node)) for node in (*parts, *related))
    return is_made_here and not is_drawn and getattr(scope, "name", "__init__") == "__init__"


def _is_written(project: Project, home: Source, call: ast.Call, name: str) -> bool:
    owner = next((outer for outer in home.ancestors(call) if isinstance(outer, ast.ClassDef)), home.tree)
    places: list[tuple[Source, ast.AST]] = [(home, owner)]
    if name not in COMMON_NAMES:
        places = [(source, source.tree) for source in _sources_with(project, re.compile(rf"\.{name}\b"))]
    return any(
        _may_write(project, source, node)
        for source, tree in places
        for node in walk(tree)
        if isinstance(node, ast.Attribute) and node.attr == name
        if not (_is_another(source, node, owner) or _takes_over(source, node))
    )


def _takes_over(source: Source, use: ast.Attribute) -> bool:
    """One layer gets the buffer of another, as when a batch norm is replaced by a frozen one."""
    call = next((outer for outer in source.ancestors(use) if isinstance(outer, ast.Call)), None)
    copied = dotted(call.args[0]) if call and call.args and last_name(call.func) == "copy_" else None
    return (copied or "").removesuffix(".data").endswith(f".{use.attr}")


def _is_another(source: Source, use: ast.Attribute, owner: ast.AST) -> bool:
    """An attribute of a class that extends only torch's Module is that class's own."""
    cls = next((outer for outer in source.ancestors(use) if isinstance(outer, ast.ClassDef)), owner)
    is_plain = [last_name(base) for base in getattr(cls, "bases", ())] == ["Module"]
    is_base = getattr(cls, "name", "") in map(last_name, getattr(owner, "bases", ()))
    return dotted(use.value) == "self" and cls is not owner and is_plain and not is_base


def _may_write(project: Project, source: Source, use: ast.AST, aliases: frozenset[str] = frozenset()) -> bool:
    """Follows the value through indexing, methods and local names, any of which may give a view of it."""
    for outer in source.ancestors(use):
        if isinstance(getattr(use, "ctx", None), ast.Store):
            return True
        if isinstance(outer, ast.Attribute) and WRITES_ARGUMENT.search(outer.attr):
            return True
        if isinstance(outer, ast.keyword) and outer.arg == "out":
            return True
        if isinstance(outer, ast.Call) and use is not outer.func:
            callee = last_name(outer.func) or ""
            is_torch = (dotted(outer.func) or "").startswith(("torch.", "F."))
            is_own = not is_torch and any(f"def {callee}(" in text for text in project.texts.values())
            return is_own or bool(WRITES_ARGUMENT.search(callee))
        if isinstance(outer, ast.Assign | ast.For):
            targets = outer.targets if isinstance(outer, ast.Assign) else [outer.target]
            names = {node.id for one in targets for node in walk(one) if isinstance(node, ast.Name)} - aliases
            scope = source.scope_of(outer)
            later = (n for n in walk(scope) if isinstance(n, ast.Name) and n.id in names - {"self"})
            return isinstance(scope, Definition | ast.Module) and any(
                isinstance(next(iter(source.ancestors(node))), ast.AugAssign)
                if isinstance(node.ctx, ast.Store)
                else _may_write(project, source, node, aliases | names)
                for node in later
            )
        is_part = isinstance(outer, ast.Attribute | ast.Subscript) and outer.value is use
        if not (is_part or isinstance(outer, ast.Call | ast.keyword | ast.Tuple | ast.List | ast.IfExp)):
            return False
        use = outer
    return False
