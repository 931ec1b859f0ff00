"""The training code: functions that run a backward, and those whose calls lead to one."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .definitions import Defined, Definitions
from .entries import CALLER_LEVELS, Routine, Start, body_text, has_backward, routines
from .project import Project
from .source import Definition, Source, dotted

# Too common for a call on an unknown object to mean the project's method.
COMMON_NAMES = {
    "step",
    "train",
    "update",
    "backward",
    "forward",
    "main",
    "run",
    "fit",
    "__init__",
    "__call__",
}
CLASS_HEADER = re.compile(r"class (\w+)\(([^)]*)")
OWN_OBJECT = ("self", "cls", "super")


class Trainer(NamedTuple):
    # The class of a method, which may inherit it, or else the function itself.
    owner: Defined
    name: str


class Reason(NamedTuple):
    # How many calls lie between it and a backward.
    distance: int
    # It trains only if a caller hands it an object of one of these classes.
    needs: frozenset[str] = frozenset()


class Call(NamedTuple):
    # Empty for a plain name, and None where it is no chain of attributes.
    receiver: str | None
    name: str


def training_routines(project: Project) -> list[tuple[str, tuple[Start, ...]]]:
    """By file. Callers come before what they call, so that the callee is seen with its real arguments."""
    search = _Search(project)
    search.run()
    return [(path, starts) for path in sorted(search.sources) if (starts := search.entries_of(path))]


class _Search:
    """Works outward from each backward. Texts are searched for a name, and only those with it are parsed."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._texts = dict(project.texts.items())
        self._definitions = Definitions(project)
        # Held, since definitions are told apart by their nodes.
        self.sources: dict[str, Source] = {}
        self._known: dict[Trainer, Reason] = {}
        self._subclasses: dict[str, set[str]] | None = None
        self._audiences: dict[str, list[str]] = {}
        self._packages: dict[str, str] = {}
        self._near: dict[str, set[str]] = {}

    def run(self) -> None:
        fresh = {
            trainer: Reason(0)
            for path, text in self._texts.items()
            if has_backward(text)
            for source, routine, trainer in self._routines(path)
            if has_backward(body_text(source, routine.node))
        }
        for distance in range(1, CALLER_LEVELS + 1):
            self._known |= fresh
            callers = [*self._inherited_callers(fresh), *self._callers(fresh)]
            fresh = {}
            for trainer, needs in callers:
                before = fresh.get(trainer) or self._known.get(trainer)
                if before is None or (before.needs and not needs):
                    fresh[trainer] = Reason(distance, needs)
                elif before.needs and trainer in fresh:
                    fresh[trainer] = Reason(distance, before.needs | needs)
        self._known |= fresh

    def entries_of(self, path: str) -> tuple[Start, ...]:
        found = [
            (routine, reason.distance)
            for _, routine, trainer in self._routines(path)
            if (reason := self._known.get(trainer)) and not reason.needs
        ]
        source = self.sources[path]
        called = {
            call.name
            for routine, _ in found
            for call in _calls(source, routine.node)
            if call.name != routine.node.name
            and (call.name not in COMMON_NAMES or call.receiver in ("", "self"))
        }
        found.sort(key=lambda pair: (pair[0].node.name in called, -pair[1]))
        return tuple(routine.start for routine, _ in found)

    def _routines(self, path: str) -> Iterator[tuple[Source, Routine, Trainer]]:
        if source := self._project.source(path):
            self.sources[path] = source
            for routine in routines(source):
                yield (
                    source,
                    routine,
                    Trainer(Defined(path, routine.owner or routine.node), routine.node.name),
                )

    def _inherited_callers(self, callees: dict[Trainer, Reason]) -> Iterator[tuple[Trainer, frozenset[str]]]:
        """A method of a base class trains, for this class, if it calls one that does."""
        for callee, reason in callees.items():
            for base in self._definitions.lineage(callee.owner)[1:]:
                source = self._project.parse(base.path)
                for method in getattr(base.node, "body", ()):
                    calls = _calls_of(source, method, [callee.name]) if isinstance(method, Definition) else ()
                    if any(call.receiver == "self" for call in calls):
                        yield Trainer(callee.owner, method.name), reason.needs

    def _callers(self, callees: dict[Trainer, Reason]) -> Iterator[tuple[Trainer, frozenset[str]]]:
        by_name: dict[str, list[Trainer]] = {}
        for callee in callees:
            by_name.setdefault(callee.name, []).append(callee)
        wanted: dict[str, list[str]] = {}
        for name, alike in by_name.items():
            for path in self._files_that_may_call(name, alike):
                wanted.setdefault(path, []).append(name)
        for path, names in sorted(wanted.items()):
            for source, routine, caller in self._routines(path):
                for call in _calls_of(source, routine.node, names):
                    for needs in self._needs_of(caller, call, by_name[call.name]):
                        yield caller, frozenset() if needs and self._knows(caller, needs) else needs

    def _files_that_may_call(self, name: str, callees: list[Trainer]) -> set[str]:
        audience = {path for callee in callees for path in self._audience(callee.owner.path)}
        calling = {path for path in audience if f"{name}(" in self._texts[path]}
        own = {callee.owner.path for callee in callees}
        if name not in COMMON_NAMES:
            return calling
        clues = {clue for callee in callees for clue in self._clues(callee)}
        return {path for path in calling if path in own or any(clue in self._texts[path] for clue in clues)}

    def _clues(self, callee: Trainer) -> Iterable[str]:
        """A file that calls it names its class or its module."""
        path = callee.owner.path
        return self._family(callee) or [
            os.path.basename(path.removesuffix(os.sep + "__init__.py").removesuffix(".py"))
        ]

    def _needs_of(self, caller: Trainer, call: Call, callees: list[Trainer]) -> Iterator[frozenset[str]]:
        """One for each of the callees that the call may mean."""
        path = caller.owner.path
        if call.receiver in OWN_OBJECT:
            lineage = self._definitions.lineage(caller.owner)
            yield from self._inherited_needs(lineage[call.receiver == "super" :], call.name)
            return
        owners = self._definitions.named(path, call.receiver) if call.receiver else []
        if classes := [owner for owner in owners if isinstance(owner.node, ast.ClassDef)]:
            yield from self._inherited_needs(self._definitions.lineage(classes[0]), call.name)
        elif call.receiver == "" or any(owner.node is None for owner in owners):
            meant = self._definitions.named(path, f"{call.receiver}.{call.name}".lstrip("."))
            yield from (self._known[callee].needs for callee in callees if callee.owner in meant)
        else:
            for callee in callees:
                family = self._family(callee)
                if family and (call.name not in COMMON_NAMES or self._is_on(family, caller, call)):
                    yield self._known[callee].needs or family

    def _inherited_needs(self, lineage: list[Defined], name: str) -> Iterator[frozenset[str]]:
        reasons = (self._known.get(Trainer(cls, name)) for cls in lineage)
        return (reason.needs for reason in reasons if reason)

    def _is_on(self, classes: frozenset[str], caller: Trainer, call: Call) -> bool:
        """Whether a call with a common name is made on an object of one of the classes."""
        if not call.receiver:
            return False
        files = (caller.owner, *self._definitions.lineage(caller.owner))
        texts = {self._project.text(defined.path) or "" for defined in files}
        assigned = re.compile(rf"{re.escape(call.receiver)} *= *(?:\w+\.)*(\w+)\(")
        return any(not classes.isdisjoint(assigned.findall(text)) for text in texts)

    def _knows(self, caller: Trainer, classes: frozenset[str]) -> bool:
        """Whether its file or a base class could make such an object, or imports a factory that could."""
        files = {caller.owner.path, *(base.path for base in self._definitions.lineage(caller.owner))}
        for path in files - self._near.keys():
            texts = (
                self._project.text(file) or "" for file in (path, *self._definitions.imported_files(path))
            )
            self._near[path] = {word for text in texts for word in _values_named(text)}
        return any(not classes.isdisjoint(self._near[path]) for path in files)

    def _family(self, trainer: Trainer) -> frozenset[str]:
        """The names of a method's class and of those derived from it."""
        if not isinstance(trainer.owner.node, ast.ClassDef):
            return frozenset()
        if self._subclasses is None:
            self._subclasses = {}
            for name, bases in (
                header for text in self._texts.values() for header in CLASS_HEADER.findall(text)
            ):
                for base in re.findall(r"\w+", bases):
                    self._subclasses.setdefault(base, set()).add(name)
        family, fresh = set[str](), {trainer.owner.node.name}
        while fresh:
            family |= fresh
            fresh = {name for base in fresh for name in self._subclasses.get(base, ())} - family
        return frozenset(family)

    def _audience(self, path: str) -> list[str]:
        """The files that could use this one: another package must at least name its package."""
        package = self._package(os.path.dirname(path))
        if package not in self._audiences:
            name = os.path.basename(package)
            self._audiences[package] = [
                other
                for other, text in self._texts.items()
                if self._package(os.path.dirname(other)) in (package, "") or name in text
            ]
        return self._audiences[package]

    def _package(self, folder: str) -> str:
        """The outermost package around the folder, if any."""
        if folder not in self._packages:
            is_inside = len(folder) > len(self._project.root)
            outer = self._package(os.path.dirname(folder)) if is_inside else ""
            is_package = is_inside and os.path.join(folder, "__init__.py") in self._texts
            self._packages[folder] = outer or (folder if is_package else "")
        return self._packages[folder]


def _values_named(text: str) -> Iterable[str]:
    """The names that are called, assigned or listed, as a class is by the code that makes its objects."""
    return re.findall(r"(?<!class )\b(\w+)(?:\(|[,\]})\n])", text)


def _calls_of(source: Source, node: Definition, names: list[str]) -> list[Call]:
    text = "".join(source.lines[node.lineno - 1 : node.end_lineno])
    is_spelled = any(f"{name}(" in text for name in names)
    return [call for call in _calls(source, node) if call.name in names] if is_spelled else []


def _calls(source: Source, node: Definition) -> list[Call]:
    key = "calls", node
    if key not in source.memo:
        calls = (inner for inner in ast.walk(node) if isinstance(inner, ast.Call))
        source.memo[key] = list(dict.fromkeys(filter(None, map(_call_of, calls))))
    found: list[Call] = source.memo[key]
    return found


def _call_of(node: ast.Call) -> Call | None:
    callee = node.func
    if isinstance(callee, ast.Name):
        return Call("", callee.id)
    if not isinstance(callee, ast.Attribute):
        return None
    if isinstance(callee.value, ast.Call) and getattr(callee.value.func, "id", "") == "super":
        return Call("super", callee.attr)
    try:
        return Call(dotted(callee.value), callee.attr)
    except RecursionError:
        return None
