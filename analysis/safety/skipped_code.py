"""What code that a constant rules out could do under another setting: read, write, or run a backward."""

from __future__ import annotations

import ast
from collections.abc import Collection, Hashable, Iterable, Iterator

from ..project.source import Definition, Source, dotted, last_name, walk
from ..record.gaps import Gap
from ..record.graph import Edge, Handle, Tensor, tensors_in
from ..record.history import between, grouped
from ..record.passes import Severed, Through, reach
from ..record.study import Study
from ..record.values import Frame, Function, Holder, Instance, Value
from ..record.weights import modules, optimized_leaves
from .obligations import Objection

BACKWARDS = {"backward", "manual_backward", "grad"}


def skipped_reads(study: Study, holder: Holder, key: Hashable) -> list[tuple[Source, ast.expr]]:
    """Where a variable, or an attribute of this name, is read by code that the run did not get to."""
    skipped = {part for gap in study.once(_branches) for part in gap.block}
    found = []
    for source, node in _reads(study, holder, str(key)):
        around = [node, *source.ancestors(node)]
        end = next(at for at, outer in enumerate(around) if isinstance(outer, ast.stmt))
        if around[end] not in study.history.runs_of or not skipped.isdisjoint(around[:end]):
            found.append((source, node))
    return found


def _branches(study: Study) -> list[Gap]:
    """The last time that each was skipped, when it had the most to see."""
    return list({gap.site: gap for gap in study.gaps_of("branch")}.values())


def _reads(study: Study, holder: Holder, name: str) -> Iterator[tuple[Source, ast.expr]]:
    if isinstance(holder, Frame):
        source, scope = holder.source, holder.function.node if holder.function else holder.source.tree
        for read in source.reads(scope, name):
            inner = source.scope_of(read)
            if inner is scope or name not in source.bound_names(inner) or _shares(inner, name):
                yield source, read
        return
    for source in _own_sources(study):
        for node in walk(source.tree):
            if isinstance(node, ast.Attribute) and node.attr == name and isinstance(node.ctx, ast.Load):
                yield source, node


def _shares(scope: ast.AST, name: str) -> bool:
    return any(isinstance(node, ast.Global | ast.Nonlocal) and name in node.names for node in walk(scope))


def _own_sources(study: Study) -> list[Source]:
    return [source for source in study.record.sources if source.path in study.record.project.texts]


def skipped_layer_call(study: Study, layers: set[Instance]) -> Objection | None:
    """For turning their `inplace` flag off. Such a call may be there for what it does to its argument."""
    gaps = {gap.site: gap for gap in study.gaps_of("branch") if not layers.isdisjoint(gap.values)}
    names = {store.key for store in study.record.stores if store.value in layers} if gaps else set()
    for gap in gaps.values():
        calls = (node for part in gap.block for node in walk(part) if isinstance(node, ast.Call))
        if any(last_name(call.func) in names and _may_read_argument(study, gap, call) for call in calls):
            return Objection(f"{study.tell(gap)}, and may rely on the in-place change")
    return None


def _may_read_argument(study: Study, gap: Gap, call: ast.Call) -> bool:
    """Whether later code may. `x = relu(x)` leaves only the other names of that tensor."""
    if not call.args or isinstance(call.args[0], ast.Call | ast.BinOp):
        return False
    name, statement = dotted(call.args[0]), gap.run.frame.source.parent(call)
    if not (name and isinstance(statement, ast.Assign) and dotted(statement.targets[0]) == name):
        return True
    memories = {value.tensor.storage.memory for value in gap.values if isinstance(value, Handle)}
    later = between(study.record.handles, gap.time, study.record.end + 1)
    aliases = (handle for handle in later if handle.tensor.storage.memory in memories and handle.site)
    return any(
        not any(one.time > gap.time and _is_load_of(one, name, gap) for one in handle.lineage())
        for handle in aliases
    )


def _is_load_of(handle: Handle, name: str, gap: Gap) -> bool:
    return bool(handle.site and dotted(handle.site) == name and handle.run.frame is gap.run.frame)


def skipped_backward(study: Study, severed: Severed) -> Objection | None:
    """For a cut. Such a backward may go through a graph that it names, or run the cut forward again."""
    # Another way to run a backward that was seen, as with a scaler, loses no more than that one does.
    losses = {edge.node for backward in study.passes.real for edge in backward.roots}
    for gap in (gap for gap in study.once(_branches) if _never_runs(study, gap)):
        code = study.once(_with_callees, *gap.block)
        if BACKWARDS.isdisjoint(last_name(node.func) for node in code if isinstance(node, ast.Call)):
            continue
        named = _named_by(study, gap, code)
        networks = {part for one in named if isinstance(one, Instance) for part in modules(one)}
        handles = (handle for value in named for _, handle in tensors_in(value))
        roots = [Edge(0, one, node) for one in handles if (node := one.tensor.node) and node not in losses]
        edges = (*roots, *(edge for node in reach(roots) for edge in node.edges))
        frames = _frames_of_cut(study, severed)
        if any(map(severed, edges)) or any(_may_run(frame, code, networks) for frame in frames):
            return Objection(f"{study.tell(gap)}, and may need the gradient through this value")
    return None


def skipped_use(study: Study, attributes: set[str], gaps: Iterable[Gap]) -> Iterator[Gap]:
    """The branches among the gaps that mention one of these attributes, or call a function that does."""
    for gap in (gap for gap in gaps if gap.kind == "branch"):
        if not attributes.isdisjoint(study.once(_attributes, *gap.block)):
            yield gap


def _attributes(study: Study, *block: ast.AST) -> set[str]:
    return {node.attr for node in study.once(_with_callees, *block) if isinstance(node, ast.Attribute)}


def skipped_step(study: Study, leaves: set[Tensor], start: int, end: int) -> Gap | None:
    """One that may update these weights in that time, by an optimizer or by hand."""
    gaps = (gap for gap in between(study.gaps_of("branch"), start, end) if _never_runs(study, gap))
    for gap in skipped_use(study, {"step", "data"}, gaps):
        code = study.once(_with_callees, *gap.block)
        named = _named_by(study, gap, code)
        stepping = (one for one in study.record.optimizers if one in named)
        if any(map(_sets_data, code)) or any(
            not leaves.isdisjoint(optimized_leaves(one)) for one in stepping
        ):
            return gap
    return None


def _never_runs(study: Study, gap: Gap) -> bool:
    """The record has the updates of a branch that other calls or rounds take."""
    return gap.block[0] not in study.history.runs_of


def _sets_data(node: ast.AST) -> bool:
    """`p.data = ...`, `p.data -= ...` or `p.data.add_(...)`, but not the same for `p.grad`."""
    if not isinstance(node, ast.Attribute):
        return False
    data = node.value if node.attr.endswith("_") else node if isinstance(node.ctx, ast.Store) else None
    return isinstance(data, ast.Attribute) and data.attr == "data" and last_name(data.value) != "grad"


def skipped_growth(gaps: Iterable[Gap], names: Collection[Hashable]) -> Gap | None:
    """One that appends to a list, or adds to a count, with one of these names."""
    for gap in {gap.site: gap for gap in gaps if gap.kind == "branch"}.values():
        for node in (node for part in gap.block for node in walk(part)):
            is_append = isinstance(node, ast.Attribute) and node.attr in ("append", "extend", "insert")
            grown = node.target if isinstance(node, ast.AugAssign) else getattr(node, "value", None)
            if (is_append or isinstance(node, ast.AugAssign)) and last_name(grown) in names:
                return gap
    return None


def _with_callees(study: Study, *block: ast.AST) -> set[ast.AST]:
    """Its nodes, and those of the functions that it may call, by their names."""
    definitions = study.once(_definitions)
    found = [node for part in block for node in walk(part)]
    seen: set[str] = set()
    for node in found:
        if isinstance(node, ast.Call) and (name := last_name(node.func)) not in seen:
            seen.add(name)
            found += [inner for one in definitions.get(name, ()) for inner in walk(one)]
    return set(found)


def _definitions(study: Study) -> dict[str, list[Definition]]:
    nodes = (node for source in _own_sources(study) for node in walk(source.tree))
    return grouped((node.name, node) for node in nodes if isinstance(node, Definition))


def _named_by(study: Study, gap: Gap, code: set[ast.AST]) -> list[Value]:
    """With all that the attributes in this code, and the globals in its functions, have held."""
    names = {last_name(node) for node in code if isinstance(node, ast.Name | ast.Attribute)}
    objects = [value for value in gap.values if isinstance(value, Instance)]
    scopes = [value.scope for value in gap.values if isinstance(value, Function)]
    stores = (study.history.stores.get((one, name), ()) for one in (*objects, *scopes) for name in names)
    return [*gap.values, *(store.value for held in stores for store in held)]


def _frames_of_cut(study: Study, severed: Severed) -> set[Frame]:
    nodes = (node for backward in study.passes.through(severed) for node in study.passes.nodes(backward))
    cut = (edge.handle for node in nodes for edge in node.edges if edge.handle and severed(edge))
    handles = severed.handles if isinstance(severed, Through) else cut
    return {handle.run.frame for handle in handles}


def _may_run(frame: Frame, code: set[ast.AST], networks: set[Instance]) -> bool:
    if not frame.function:
        return False
    return frame.function.node in code or (frame.function.name == "forward" and frame.receiver in networks)
