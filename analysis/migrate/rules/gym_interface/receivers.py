"""Decides for each `x.step`, `x.reset` and so on whether `x` is an environment of gym."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Mapping
from functools import cached_property

from ....findings import Place
from ....project.source import Source
from ... import gym_names, syntax
from ...survey.contacts import OF_GYM, Contact, Layer, Survey
from .classes import Classes
from .plan import Plan

NAMED_LIKE_ENVIRONMENT = re.compile(r"(?i)env(?:ironment)?s?(?:\b|_|\d)")
ANY_OF_GYM = (Layer("made"), Layer("builtin"))


class Receivers:
    def __init__(self, surveys: Mapping[str, Survey], classes: Classes, sources: list[Source]) -> None:
        self.classes, self._sources = classes, sources
        self._contacts: dict[Place, dict[Contact, None]] = {}
        for survey in surveys.values():
            for contact in survey.contacts:
                self._contacts.setdefault(contact.place, {})[contact] = None
        self._lines = {(place.path, place.line) for place in self._contacts}
        self._has_lost = any(one.kind == "lost" for survey in surveys.values() for one in survey.incidents)
        self._mentions: dict[Source, dict[tuple[ast.AST, str], list[ast.Attribute]]] = {}
        self._inferred_keys: set[tuple[ast.AST, str]] = set()
        # Calls that nothing in sight reaches, and that may be a home-made environment's.
        self.unreached: list[tuple[Source, ast.Attribute]] = []

    def is_gyms(self, layer: Layer) -> bool:
        own = self.classes.of_layer(layer)
        return own.has_gym_interface or not own.gym_bases if own else layer.kind in OF_GYM

    def has_line(self, source: Source, line: int) -> bool:
        return (source.path, line) in self._lines

    def seen(self, source: Source, node: ast.Attribute) -> list[Contact]:
        return list(self._contacts.get(source.place(node), ()))

    def of_gym(self, plan: Plan, node: ast.Attribute, is_edited: bool = True) -> list[Contact]:
        """The environments of gym that the call is made on. Whatever else it may be made on is objected."""
        source = plan.source
        seen = self.seen(source, node)
        known = _known(seen) or _known(
            c for other in self._siblings(source, node) for c in self.seen(source, other)
        )
        gyms = [contact for contact in known if self.is_gyms(contact.layers[0])]
        is_lost = any(contact.layers[0].kind == "unknown" for contact in seen)
        code = f"`{source.code(node)}`"
        if not known:
            return self._inferred(plan, node, is_lost) if is_edited else []
        for outer in {contact.layers[0] for contact in known if gyms and is_edited and contact not in gyms}:
            if outer.kind == "foreign":
                plan.object("doubt", node, f"calls {code} on an environment of another package too")
            else:
                plan.object(
                    "harm", node, f"calls {code} on a `{outer.name}` too, which keeps the old interface"
                )
        for inner in {layer for contact in gyms for layer in contact.layers if not self.is_gyms(layer)}:
            plan.object(
                "harm", node, f"calls {code} on a wrapped `{inner.name}`, whose results are not gym's"
            )
        if gyms and is_edited and is_lost and self._other_kind:
            plan.object("doubt", node, f"calls {code} on something else too, which may be {self._other_kind}")
        return gyms

    def _inferred(self, plan: Plan, node: ast.Attribute, is_lost: bool) -> list[Contact]:
        """No run shows the receiver. What is used as an environment is gym's, if there is no other kind."""
        source = plan.source
        is_stepped = any(
            unpacked_count(source, one) == 4 for one in self._siblings(source, node) if one.attr == "step"
        )
        if not (is_stepped or NAMED_LIKE_ENVIRONMENT.search(source.code(node.value).rpartition(".")[2])):
            # Little else has a `reset` whose result is used.
            given = getattr(source.parent(node), "args", ())
            if node.attr != "reset" or given or not (is_lost or self._has_lost):
                return []
            plan.object(
                "doubt", node, f"calls `{source.code(node)}` on something that may not be an environment"
            )
        else:
            self._inferred_keys.add(self._key(source, node))
        if self._other_kind:
            if not (is_lost or self._has_lost):
                self._inferred_keys.discard(self._key(source, node))
                self.unreached.append((source, node))
                return []
            reason = (
                f"calls `{source.code(node)}` on something that may be {self._other_kind} as well as gym's"
            )
            plan.object("doubt", node, reason)
        plan.has_inferred = True
        return [Contact(source.place(node), ANY_OF_GYM, 1)]

    @cached_property
    def _other_kind(self) -> str:
        """Another kind of environment that the project has, as a noun phrase."""
        if own := next((own for own in self.classes.every if own.is_home_made), None):
            return f"a `{own.node.name}`"
        return "another package's" * bool(self.foreign_steppers)

    @cached_property
    def foreign_steppers(self) -> set[str]:
        """The files that step an environment of another package."""
        return {
            source.path
            for source in self._sources
            for node in (syntax.nodes_of(source, ast.Attribute) if ".step(" in source.text else ())
            if node.attr == "step" and unpacked_count(source, node) == 4
            if any(contact.layers[0].kind == "foreign" for contact in self.seen(source, node))
        }

    def is_inferred(self, source: Source, node: ast.Attribute) -> bool:
        """Whether it is taken from something that a call has been inferred to be gym's."""
        return not self.seen(source, node) and self._key(source, node) in self._inferred_keys

    def _key(self, source: Source, node: ast.Attribute) -> tuple[ast.AST, str]:
        text = source.code(node.value)
        own = self.classes.around(source, node) if text.startswith("self") else None
        return own.node if own else source.scope_of(node), text

    def _siblings(self, source: Source, node: ast.Attribute) -> list[ast.Attribute]:
        """The uses of the interface on the same variable, or on the same attribute of `self`."""
        if source not in self._mentions:
            self._mentions[source] = {}
            for one in syntax.nodes_of(source, ast.Attribute):
                if one.attr.lstrip("_") in gym_names.CALLED_BY_USERS:
                    self._mentions[source].setdefault(self._key(source, one), []).append(one)
        return self._mentions[source].get(self._key(source, node), [])


def _known(contacts: Iterable[Contact]) -> list[Contact]:
    return [contact for contact in contacts if contact.layers[0].kind not in ("unknown", "stand-in")]


def unpacked_count(source: Source, method: ast.Attribute) -> int | None:
    """Into how many names the result of calling it is unpacked."""
    statement = source.parent(source.parent(method) or method)
    if isinstance(statement, ast.Assign) and isinstance(target := statement.targets[0], ast.Tuple | ast.List):
        return None if any(isinstance(one, ast.Starred) for one in target.elts) else len(target.elts)
    return None
