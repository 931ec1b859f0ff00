"""The training code: functions that run a backward, and those whose calls lead to one."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from ..project.call_graph import Call, has_backward, uses
from ..project.definitions import Defined, Definitions
from ..project.project import Project
from ..project.source import Definition, Source, per_source
from ..project.text_search import TextSearch, words_in
from .entries import Routine, Start, routines, trains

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


class _Namesakes:
    """The trainers of one name."""

    def __init__(self, trainers: dict[Trainer, Reason], search: TextSearch) -> None:
        self._search = search
        self._paths = {trainer.owner.path for trainer in trainers}
        self._clues: set[str] = set()
        # For the name of each class that may have the method, what the method needs.
        self.by_class: dict[str, set[frozenset[str]]] = {}
        for (owner, _), reason in trainers.items():
            if isinstance(owner.node, ast.ClassDef):
                for name in search.family(owner.node.name):
                    self.by_class.setdefault(name, set()).add(reason.needs)
            else:
                stem = owner.path.removesuffix(os.sep + "__init__.py").removesuffix(".py")
                self._clues.add(os.path.basename(stem))
        self._clues |= self.by_class.keys()
        # What a call on an unknown object needs.
        options = {needs or frozenset([name]) for name, own in self.by_class.items() for needs in own}
        self.needs = frozenset[str]().union(*options)

    def concern(self, path: str) -> bool:
        """A file that calls one of them names its class or its module."""
        return path in self._paths or bool(self._search.spelled_in(path, self._clues))


def training_routines(project: Project) -> list[tuple[str, tuple[Start, ...]]]:
    """By file. Callers come before what they call, so that the callee is seen with its real arguments."""
    search = _Search(project)
    search.run()
    return [(path, starts) for path in sorted(search.sources) if (starts := search.entries_of(path))]


class _Search:
    """Works outward from each backward. Texts are searched for a name, and only those with it are parsed."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._search = TextSearch(project)
        self._definitions = Definitions(project)
        # Held, since definitions are told apart by their nodes.
        self.sources: dict[str, Source] = {}
        self._known: dict[Trainer, Reason] = {}
        self._imports: dict[str, list[str]] = {}
        self._makes: dict[tuple[str, frozenset[str]], bool] = {}

    def run(self) -> None:
        fresh = {
            trainer: Reason(0)
            for path, text in self._search.texts.items()
            if has_backward(text)
            for source, routine, trainer in self._routines(path)
            if trains(source, routine.node)
        }
        distance = 0
        while fresh:
            distance += 1
            self._known |= fresh
            callers = [*self._inherited_callers(fresh), *self._callers(fresh)]
            fresh = {}
            for trainer, needs in callers:
                before = fresh.get(trainer) or self._known.get(trainer)
                if before is None or (before.needs and not needs):
                    fresh[trainer] = Reason(distance, needs)
                elif before.needs and before.needs is not needs and trainer in fresh:
                    fresh[trainer] = Reason(distance, before.needs | needs)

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
            for call in uses(source, routine.node).calls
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
                    calls = _calls_of(source, method, {callee.name}) if isinstance(method, Definition) else ()
                    if any(call.receiver == "self" for call in calls):
                        yield Trainer(callee.owner, method.name), reason.needs

    def _callers(self, callees: dict[Trainer, Reason]) -> Iterator[tuple[Trainer, frozenset[str]]]:
        by_name: dict[str, dict[Trainer, Reason]] = {}
        by_package: dict[str, set[str]] = {}
        for callee, reason in callees.items():
            by_name.setdefault(callee.name, {})[callee] = reason
            by_package.setdefault(self._search.package_of(callee.owner.path), set()).add(callee.name)
        namesakes = {name: _Namesakes(alike, self._search) for name, alike in by_name.items()}
        for path, names in self._search.files_that_call(by_package):
            names = {name for name in names if name not in COMMON_NAMES or namesakes[name].concern(path)}
            for source, routine, caller in self._routines(path) if names else ():
                for call in _calls_of(source, routine.node, names):
                    for needs in self._needs_of(caller, call, namesakes[call.name]):
                        yield caller, frozenset() if needs and self._knows(caller, needs) else needs

    def _needs_of(self, caller: Trainer, call: Call, callees: _Namesakes) -> Iterator[frozenset[str]]:
        """One for each way in which the call may mean one of the callees."""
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
            reasons = (self._known.get(Trainer(function, call.name)) for function in meant)
            yield from (reason.needs for reason in reasons if reason)
        elif call.name in COMMON_NAMES:
            yield from (
                needs
                for name in self._made_as(call.receiver, caller)
                for needs in callees.by_class.get(name, ())
            )
        elif callees.needs:
            yield callees.needs

    def _inherited_needs(self, lineage: list[Defined], name: str) -> Iterator[frozenset[str]]:
        reasons = (self._known.get(Trainer(cls, name)) for cls in lineage)
        return (reason.needs for reason in reasons if reason)

    def _made_as(self, variable: str | None, caller: Trainer) -> set[str]:
        """The classes whose new objects its file, or that of a base class, assigns to the variable."""
        assigned = re.compile(rf"{re.escape(variable or '')} *= *(?:\w+\.)*(\w+)\(")
        texts = (self._project.text(path) or "" for path in self._files_of(caller) if variable)
        return {name for text in texts for name in assigned.findall(text)}

    def _files_of(self, caller: Trainer) -> set[str]:
        return {caller.owner.path, *(base.path for base in self._definitions.lineage(caller.owner))}

    def _knows(self, caller: Trainer, classes: frozenset[str]) -> bool:
        """Whether its file or a base class could make such an object, or imports a factory that could."""
        return any(self._may_make(path, classes) for path in sorted(self._files_of(caller)))

    def _may_make(self, path: str, classes: frozenset[str]) -> bool:
        if path not in self._imports:
            self._imports[path] = [path, *sorted(self._definitions.imported_files(path))]
        if (path, classes) not in self._makes:
            self._makes[path, classes] = any(self._search.spelled_in(f, classes) for f in self._imports[path])
        return self._makes[path, classes]


def _calls_of(source: Source, node: Definition, names: set[str]) -> list[Call]:
    is_spelled = not names.isdisjoint(_spelled_calls(source, node))
    return [call for call in uses(source, node).calls if call.name in names] if is_spelled else []


@per_source
def _spelled_calls(source: Source, node: Definition) -> set[str]:
    return words_in("\n".join(source.lines[node.lineno - 1 : node.end_lineno]), "(")
