"""The statements that detach tensors wherever they are kept: in attributes, containers and tuples."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from textwrap import indent

from ...analysis.record.history import grouped
from ..recording import Holder, Step
from ..report.syntax import File

_CONTAINERS = ("list", "deque", "tuple", "dict")
# The variables of nested loops, and of nested comprehensions.
_ITEMS, _PARTS = ("item", "entry"), ("part", "piece")


def spelled(holder: Holder) -> str:
    """As `ast.unparse` would."""
    return "".join(_access(step, "'") for step in holder)


def last_word(holder: Holder) -> str:
    return str(next(step.key for step in reversed(holder) if step.kind not in _CONTAINERS))


def common_holders(searches: Sequence[Sequence[Holder]], mentioned: str) -> tuple[int, list[Holder]]:
    """How many of the tensors have a holder, and the ways of as few forms as lead to them all.

    A list of past states holds them too, so one whose name is `mentioned` goes first.
    """
    left, chosen = list(filter(None, searches)), []
    while left:
        counts = Counter(form for found in left for form in dict.fromkeys(map(_form, found)))
        best = max(counts, key=lambda form: (counts[form], last_word(form) in mentioned))
        chosen += [one for found in left for one in found if _form(one) == best]
        left = [found for found in left if best not in map(_form, found)]
    return sum(map(bool, searches)), chosen


def _form(holder: Holder) -> Holder:
    return tuple(Step(step.kind, None) if step.kind in _CONTAINERS else step for step in holder)


class Cuts:
    """With `is_guarded`, what is to be cut may not have been set yet."""

    def __init__(self, file: File, near: ast.stmt, torch: str, is_guarded: bool) -> None:
        self._file, self._near, self._torch, self._is_guarded = file, near, torch, is_guarded
        self._quote = '"' if file.text.count('"') > file.text.count("'") else "'"

    def statements(self, holders: Iterable[Holder]) -> list[str]:
        return list(self._cut("", list(holders), 0))

    def _cut(self, code: str, ways: list[Holder], depth: int) -> Iterator[str]:
        if not all(ways):
            yield f"{code} = {code}.detach()"
        elif ways[0][0].kind in ("tuple", "field") and (value := self._value(code, ways)):
            yield f"{code} = {value}"
        else:
            for step, rest in self._branches(ways):
                if step.key is None:
                    yield from self._cut_each(code, step, rest, depth)
                elif step.kind == "frozen" and not all(rest):
                    yield f"{code}.{step.key}.detach_()"
                else:
                    member = code + _access(step, self._quote)
                    yield from _under(self._test(member, step, rest), self._cut(member, rest, depth))

    def _cut_each(self, code: str, step: Step, rest: list[Holder], depth: int) -> Iterator[str]:
        item, key = self._name(_ITEMS, depth), self._name(["key" if step.kind == "dict" else "index"], 0)
        test = "" if step.is_even else self._fits(item, rest)
        if all(rest) and (rest[0][0].kind not in ("tuple", "field") or not self._value(item, rest)):
            loop = f"for {item} in {code}{'.values()' * (step.kind == 'dict')}"
            yield _block(loop, _under(test, self._cut(item, rest, depth + 1)))
        elif step.kind == "list":  # In place, since the list may have other names.
            yield f"{code}[:] = [{self._each(code, step, rest, 0)}]"
        else:
            pairs = f"{code}.items()" if step.kind == "dict" else f"enumerate({code})"
            cut = f"{code}[{key}] = {self._value(item, rest)}"
            yield _block(f"for {key}, {item} in {pairs}", _under(test, [cut]))

    def _value(self, code: str, ways: list[Holder], depth: int = 0) -> str | None:
        """The same without its graphs. None if they lie in an object that can be changed in place."""
        if not all(ways):
            return f"{code}.detach()"
        if any(step.kind not in ("tuple", "field", "list") for way in ways for step in way):
            return None
        step = ways[0][0]
        if step.kind == "field":
            fields = (
                f"{one.key}={self._value(f'{code}.{one.key}', rest, depth)}"
                for one, rest in self._branches(ways)
            )
            return f"{code}._replace({', '.join(fields)})"
        each = self._each(code, step, [way[1:] for way in ways], depth)
        return f"[{each}]" if step.kind == "list" else f"tuple({each})"

    def _each(self, code: str, step: Step, rest: list[Holder], depth: int) -> str:
        item = self._name(_PARTS, depth)
        test = "" if step.is_even else f" if {self._fits(item, rest)} else {item}"
        return f"{self._value(item, rest, depth + 1)}{test} for {item} in {code}"

    def _fits(self, code: str, ways: list[Holder]) -> str:
        """Tells the items that lead on from the others of their container."""
        if not all(ways):
            return f"{self._torch}.is_tensor({code})"
        step = ways[0][0]
        if step.kind in ("attribute", "field", "frozen"):
            return f"hasattr({code}, {self._quote}{step.key}{self._quote})"
        return f"isinstance({code}, {step.kind})" if step.kind != "deque" else f"{code} is not None"

    def _test(self, code: str, step: Step, rest: list[Holder]) -> str:
        is_last = all(one.kind in _CONTAINERS or one.kind == "field" for way in rest for one in way)
        starts_as_none = re.search(rf"\b{re.escape(str(step.key))}\W* ?[=:] ?None\b", self._file.text)
        if is_last and (starts_as_none or (self._is_guarded and all(rest))):
            return f"{code} is not None"
        return self._fits(code, rest) if is_last and self._is_guarded else ""

    def _branches(self, ways: list[Holder]) -> Iterator[tuple[Step, list[Holder]]]:
        """Items are taken all at once, since their number may be a setting and their keys may be data.

        Only keys that the code itself spells out, or one place among others of other kinds, are named.
        """
        for kind, alike in grouped((way[0].kind, way) for way in ways).items():
            keys, is_even = {way[0].key for way in alike}, all(way[0].is_even for way in alike)
            is_named = all(_access(Step(kind, str(key)), self._quote) in self._file.text for key in keys)
            if kind in _CONTAINERS and not is_named and (is_even or len(keys) > 1):
                yield Step(kind, None, is_even), [way[1:] for way in alike]
            else:
                yield from grouped((Step(kind, way[0].key), way[1:]) for way in alike).items()

    def _name(self, names: Sequence[str], depth: int) -> str:
        return self._file.fresh_name(names[depth] if names[depth:] else f"{names[0]}_{depth}", self._near)


def _access(step: Step, quote: str) -> str:
    if step.kind not in _CONTAINERS:
        return f"{'.' * (step.kind != 'name')}{step.key}"
    key = repr(step.key)
    return "[" + (key if quote in key else key.replace("'", quote)) + "]"


def _under(test: str, statements: Iterable[str]) -> Iterable[str]:
    return [_block(f"if {test}", statements)] if test else statements


def _block(header: str, statements: Iterable[str]) -> str:
    return f"{header}:\n" + indent("\n".join(statements), "    ")
