"""What each definition can do, and which others it may run, from its syntax alone.

The graph is that of rapid type analysis: a function may run once its name is mentioned, and a method once
both its class and its name are.
"""

from __future__ import annotations

import ast
import re
from collections import deque
from collections.abc import Iterable, Iterator
from enum import Flag, auto
from typing import NamedTuple

from .definitions import Defined, Definitions, external_names, global_names
from .frameworks import TRAINING_METHODS, TRAINING_TEXTS
from .project import Project
from .source import Definition, Source, children, per_source

Code = ast.stmt | ast.Lambda

BUILDS = re.compile(r"(^|\.)(nn\.(?!functional|init|utils)|optim\.|autograd\b)")
LOOKUPS = {"import_module", "__import__", "__subclasses__", "globals", "eval"}
TYPE_TESTS = {"isinstance", "issubclass"}


class Effect(Flag):
    NONE = 0
    # Itself, or through a framework.
    BACKWARD = auto()
    STEP = auto()
    # It makes a layer, an optimizer or a tensor that requires a gradient.
    BUILD = auto()
    # It finds code by a computed name.
    LOOKUP = auto()

    TRAINING = BACKWARD | STEP | BUILD


class Call(NamedTuple):
    # Empty for a plain name, and None where it is no chain of attributes.
    receiver: str | None
    name: str


class Uses(NamedTuple):
    """Of one definition or statement. That of a class is about its header alone."""

    effects: Effect
    # The dotted names that it reads from the scopes around it.
    names: tuple[str, ...]
    attributes: frozenset[str]
    assigned_attributes: frozenset[str]
    # Those of them that it sets to an empty list.
    list_attributes: frozenset[str]
    calls: tuple[Call, ...]
    # Those that it takes from its first parameter; None if it also uses that as a whole.
    own_attributes: frozenset[str] | None


def has_backward(text: str) -> bool:
    """Also where a framework runs it, for a method that the text defines."""
    return any(clue in text for clue in TRAINING_TEXTS) or (
        "grad(" in text and "autograd" in text and bool(re.search(r"\bgrad\(", text))
    )


@per_source
def uses(source: Source, node: Code) -> Uses:
    return _Scan(source, node).result()


class _Scan:
    def __init__(self, source: Source, node: Code) -> None:
        self._source, self._node = source, node
        self._effects = Effect.NONE
        self._names: dict[str, None] = {}
        self._bound: set[str] = set()
        self._shared: set[str] = set()
        self._attributes: set[str] = set()
        self._assigned: set[str] = set()
        self._lists: set[str] = set()
        self._calls: dict[Call, None] = {}
        # No recursion: a long chain of `elif`s is deep.
        self._pending: list[ast.AST] = (
            [*node.bases, *node.decorator_list] if isinstance(node, ast.ClassDef) else [node]
        )
        for part in self._pending:
            self._visit(part)

    def _visit(self, node: ast.AST) -> None:
        if type(node) is ast.Name:
            if type(node.ctx) is ast.Load:
                self._names[node.id] = None
            else:
                self._bound.add(node.id)
        elif type(node) is ast.Attribute:
            self._chain(node)
        elif type(node) is ast.Call:
            self._call(node)
        elif type(node) is ast.arg:
            self._bound.add(node.arg)
        elif isinstance(node, ast.Global | ast.Nonlocal):
            self._shared.update(node.names)
        elif type(node) is not ast.Constant:
            if isinstance(node, ast.Assign | ast.AnnAssign):
                self._note_lists(node.targets[0] if isinstance(node, ast.Assign) else node.target, node.value)
            annotation = getattr(node, "annotation", None) or getattr(node, "returns", None)
            self._pending += [child for child in children(node) if child is not annotation]

    def _note_lists(self, target: ast.expr, value: ast.expr | None) -> None:
        if isinstance(target, ast.Attribute) and isinstance(value, ast.List) and not value.elts:
            self._lists.add(target.attr)
        for pair in zip(getattr(target, "elts", ()), getattr(value, "elts", ()), strict=False):
            self._note_lists(*pair)

    def _chain(self, node: ast.Attribute) -> str | None:
        """Its dotted name, if it has one."""
        if type(node.ctx) is not ast.Load:
            self._assigned.add(node.attr)
        parts: list[str] = []
        owner: ast.expr = node
        while type(owner) is ast.Attribute:
            parts.append(owner.attr)
            owner = owner.value
        self._attributes.update(parts)
        if type(owner) is not ast.Name:
            self._pending.append(owner)
            return None
        name = ".".join([owner.id, *reversed(parts)])
        self._names[name] = None
        return name

    def _call(self, node: ast.Call) -> None:
        callee, call = node.func, Call("", "")
        if isinstance(callee, ast.Attribute):
            name = self._chain(callee)
            is_super = getattr(getattr(callee.value, "func", None), "id", "") == "super"
            call = Call("super" if is_super else name and name.rpartition(".")[0], callee.attr)
        else:
            call = Call("", getattr(callee, "id", ""))
            self._pending.append(callee)
        self._calls[call] = None
        if call.name in LOOKUPS and (call.receiver == "" or "_" in call.name):
            self._effects |= Effect.LOOKUP
        elif call.name == "step" and not node.args:
            self._effects |= Effect.STEP
        if any(k.arg == "requires_grad" and getattr(k.value, "value", True) for k in node.keywords):
            self._effects |= Effect.BUILD
        # A class that is only compared with is not run.
        self._pending += node.args[: 1 if call.name in TYPE_TESTS else None]
        self._pending += node.keywords

    def result(self) -> Uses:
        node, effects = self._node, self._effects
        is_function = isinstance(node, Definition | ast.Lambda)
        local = self._bound - self._shared if is_function else set()
        names = tuple(name for name in self._names if name.partition(".")[0] not in local)
        external = [full for name in names for full in external_names(self._source, name)]
        switches_grad = "requires_grad_" in self._attributes or "requires_grad" in self._assigned
        if switches_grad or any(map(BUILDS.search, external)):
            effects |= Effect.BUILD
        if any("registry" in name.lower() for name in (*names, *self._attributes)):
            effects |= Effect.LOOKUP
        calls = (f"{call.receiver}.{call.name}(" for call in self._calls)
        spelled = " ".join([f"def {getattr(node, 'name', '')}(", *calls, *self._bound])
        if has_backward(spelled) or "torch.autograd.grad" in external:
            effects |= Effect.BACKWARD
        attributes, assigned, lists = map(frozenset, (self._attributes, self._assigned, self._lists))
        return Uses(effects, names, attributes, assigned, lists, tuple(self._calls), self._own_attributes())

    def _own_attributes(self) -> frozenset[str] | None:
        node = self._node
        first = [*node.args.posonlyargs, *node.args.args][:1] if isinstance(node, Definition) else []
        if not first or first[0].arg in self._names or "__dict__" in self._attributes:
            return None
        taken = (name.split(".")[1] for name in self._names if name.startswith(f"{first[0].arg}."))
        return frozenset([*taken, *(call.name for call in self._calls if call.receiver == "super")])


class Node(NamedTuple):
    path: str
    code: Code
    uses: Uses


class CallGraph:
    """Its edges are worked out as they are needed."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.definitions = Definitions(project)
        self._mentioned: dict[Code, list[Defined]] = {}
        self._effects: dict[tuple[tuple[Code, ...], Effect], bool] = {}

    def node(self, path: str, code: Code) -> Node:
        return Node(path, code, uses(self.project.parse(path), code))

    def mentioned_by(self, node: Node) -> list[Defined]:
        """The functions, classes and assignments that it names."""
        if node.code not in self._mentioned:
            found = (one for name in node.uses.names for one in self._meanings(node.path, name))
            self._mentioned[node.code] = list(dict.fromkeys(found))
        return self._mentioned[node.code]

    def _meanings(self, path: str, name: str) -> Iterator[Defined]:
        """The first thing in a dotted name that is no module, or all of a module that is handed on."""
        first, *rest = name.split(".")
        found = self.definitions.named(path, first)
        for part in rest:
            if not found or part == "__dict__":
                break
            yield from (one for one in found if one.node)
            found = [
                member for one in found if not one.node for member in self.definitions.members(one, part)
            ]
        for one in found:
            if one.node:
                yield one
            elif source := one.path.endswith(".py") and self.project.source(one.path):
                members = (m for name in global_names(source) for m in self.definitions.named(one.path, name))
                yield from (member for member in members if member.node)

    def may(self, effect: Effect, path: str, *code: Code) -> bool:
        """Whether the code, or any that it names at any remove, has one of these effects."""
        if (code, effect) not in self._effects:
            reachable = Reachable(self)
            for start in code:
                reachable.add(path, start)
            self._effects[code, effect] = any(node.uses.effects & effect for node in reachable)
        return self._effects[code, effect]


class Reachable:
    """The code that may run, nearest first. More may be added while it is gone through."""

    def __init__(self, graph: CallGraph) -> None:
        self._graph = graph
        self._pending: deque[tuple[str, Code]] = deque()
        self._seen: set[Code] = set()
        self._classes: set[Defined] = set()
        self._attributes = {"forward", *TRAINING_METHODS}
        # Methods whose names have not been mentioned so far.
        self._waiting: dict[str, list[tuple[str, Code]]] = {}

    def __iter__(self) -> Iterator[Node]:
        while self._pending:
            yield (node := self._graph.node(*self._pending.popleft()))
            self.mention(node.uses.attributes)
            for path, code in self._graph.mentioned_by(node):
                assert code
                self.add(path, code)

    def mention(self, attributes: Iterable[str]) -> None:
        for name in sorted(set(attributes) - self._attributes):
            self._attributes.add(name)
            for method in self._waiting.pop(name, ()):
                self.add(*method)

    def add(self, path: str, code: Code) -> None:
        if code not in self._seen:
            self._seen.add(code)
            self._pending.append((path, code))
            if isinstance(code, ast.ClassDef):
                self.add_object(path, code)
                for member in code.body:
                    if getattr(member, "name", "") == "__init__":
                        self.add(path, member)

    def add_object(self, path: str, cls: ast.ClassDef) -> None:
        """The methods of an object that exists already."""
        for owner in self._graph.definitions.lineage(Defined(path, cls)):
            members = () if owner in self._classes else getattr(owner.node, "body", ())
            self._classes.add(owner)
            for member in members:
                name = getattr(member, "name", "")
                if name and not (name in self._attributes or name.endswith("__")):
                    self._waiting.setdefault(name, []).append((owner.path, member))
                elif name != "__init__" and not isinstance(member, ast.Expr):
                    self.add(owner.path, member)
