"""Results, each with the facts about the project that it rests on. One is reused while all its facts hold."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

# A kind and its arguments, such as the content of a file or the target of an import. `Project` answers them.
Question = tuple[str, ...]
Fact = tuple[Question, str]

# The repair loop makes one in each round, and goes back to an earlier text when a repair is not confirmed.
MOST_VERSIONS = 8


class Remembered(NamedTuple):
    facts: tuple[Fact, ...]
    value: Any
    # It comes from an earlier command, and is decoded when first used.
    is_encoded: bool = False
    # It was worked out for another text. No later command may depend on that.
    is_carried: bool = False


class ResultCache:
    def __init__(self) -> None:
        # The last used comes first.
        self._versions: dict[str, list[Remembered]] = {}
        self._used: dict[str, Remembered] = {}
        # How many results were worked out, as against recalled.
        self.learned = 0

    def find(self, key: str, annotation: Any, answer: Callable[[Question], str]) -> Remembered | None:
        for known in self._versions.get(key, ()):
            if not all(answer(question) == expected for question, expected in known.facts):
                continue
            if known.is_encoded:
                from .serialization import decode

                try:
                    known = Remembered(known.facts, decode(known.value, annotation))
                except ValueError:
                    continue
            self._put_first(key, known)
            return known
        return None

    def add(self, key: str, known: Remembered) -> None:
        self.learned += 1
        self._put_first(key, known)

    def of_type(self, kind: type) -> list[tuple[str, Remembered]]:
        every = ((key, known) for key, versions in self._versions.items() for known in versions)
        return [(key, known) for key, known in every if isinstance(known.value, kind)]

    def take_used(self) -> dict[str, Remembered]:
        """What was found or added since the last call. A worker hands these to its parent."""
        used, self._used = self._used, {}
        return used

    def _put_first(self, key: str, known: Remembered) -> None:
        others = [other for other in self._versions.get(key, ()) if other.facts != known.facts]
        self._versions[key] = [known, *others][:MOST_VERSIONS]
        self._used[key] = known

    def exported(self) -> object:
        """As JSON values. What this command had no use for is left out, so that nothing piles up."""
        from .serialization import encode

        numbers: dict[Fact, int] = {}
        results = [
            [
                key,
                [numbers.setdefault(fact, len(numbers)) for fact in known.facts],
                known.value if known.is_encoded else encode(known.value),
            ]
            for key in self._used
            for known in self._versions[key]
            if not known.is_carried
        ]
        return {"facts": list(numbers), "results": results}

    @classmethod
    def imported(cls, data: Any) -> ResultCache:
        """Raises ValueError for what `exported` did not make."""
        cache = cls()
        try:
            facts = [(tuple(map(str, question)), answer) for question, answer in data["facts"]]
            for key, numbers, value in data["results"]:
                known = Remembered(tuple(facts[number] for number in numbers), value, is_encoded=True)
                cache._versions.setdefault(key, []).append(known)
        except (TypeError, LookupError) as error:
            raise ValueError("not an exported cache") from error
        return cache
