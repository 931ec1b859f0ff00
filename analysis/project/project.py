"""The files under analysis. Whatever is asked about them is noted, so that results can be remembered."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, TypeVar

from .cache import Question, Remembered, ResultCache
from .forward_hooks import REGISTERS, hooked_in
from .migration import Migration
from .modules import ModuleFinder
from .pin_files import pin_files_in
from .source import Source
from .symptom import Symptom

if TYPE_CHECKING:
    from .observed import Observed

PARSE_ERRORS = (SyntaxError, ValueError, RecursionError, MemoryError)
EVERY_FILE: Question = ("every file",)

Value = TypeVar("Value")


def digest(text: str) -> str:
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=16).hexdigest()


class _GivenTexts(Mapping[str, str]):
    def __init__(self, texts: dict[str, str], asked: list[set[Question]]) -> None:
        self._texts, self._asked = texts, asked

    def __getitem__(self, path: str) -> str:
        self._asked[-1].add(("file", path))
        return self._texts[path]

    def __iter__(self) -> Iterator[str]:
        self._asked[-1].add(EVERY_FILE)
        return iter(self._texts)

    def __len__(self) -> int:
        self._asked[-1].add(EVERY_FILE)
        return len(self._texts)

    def values(self) -> Any:
        self._asked[-1].add(EVERY_FILE)
        return self._texts.values()

    def items(self) -> Any:
        self._asked[-1].add(EVERY_FILE)
        return self._texts.items()


class Project:
    """Source texts by absolute path.

    `texts` are the files to report on and to edit. `read` gives the text of any other file below `root`
    that they import, or None.
    """

    def __init__(
        self,
        root: str,
        texts: Mapping[str, str],
        read: Callable[[str], str | None] = lambda path: None,
        cache: ResultCache | None = None,
    ) -> None:
        self.root = root
        self.read = read
        self.cache = cache or ResultCache()
        # What a traceback says. A cache serves only one, and the project after an edit inherits it.
        self.symptom: Symptom | None = None
        # Set for `migrate`, which turns the legacy rules on. It too is inherited.
        self.migration: Migration | None = None
        # What a real run has shown, under `trace --legacy`. As for a traceback, a cache serves only one.
        self.observed: Observed | None = None
        self._given = dict(texts)
        # Set before any analysis, where a traceback shows a torch whose DDP overwrites saved buffers.
        self.shows_old_ddp = False
        # The questions of each computation under way, the innermost last.
        self._asked: list[set[Question]] = [set()]
        self.texts: Mapping[str, str] = _GivenTexts(self._given, self._asked)
        self._modules = ModuleFinder(root, self._given, read)
        self._answers: dict[Question, str] = {}
        self._digests: dict[str, tuple[str, str]] = {}
        # The last used comes last.
        self._parsed: dict[str, Source] = {}
        self._parsed_since_counted = 0
        self._needed: set[str] = set()

    def with_texts(self, changed: Mapping[str, str]) -> Project:
        """The same project after an edit. Files that did not change are not parsed again."""
        project = Project(self.root, {**self._given, **changed}, self.read, self.cache)
        project.shows_old_ddp = self.shows_old_ddp
        project._parsed, project._digests, project._needed = self._parsed, self._digests, self._needed
        project.symptom, project.migration = self.symptom, self.migration
        project.observed = self.observed
        return project

    def text(self, path: str) -> str | None:
        self._asked[-1].add(("file", path))
        return self._modules.text(path)

    def is_in_package(self, path: str) -> bool:
        return self.text(os.path.join(os.path.dirname(path), "__init__.py")) is not None

    def shadows(self, package: str, importer: str) -> bool:
        """Whether Python would take the project's own file for this package, and not the installed one."""
        found = self.find_module(package, importer) or ""
        folder = os.path.dirname(found.removesuffix(os.sep + "__init__.py"))
        is_above = importer.startswith(os.path.join(folder, "")) or os.path.basename(folder) == "src"
        return found.endswith(".py") and is_above and self.text(os.path.join(folder, "__init__.py")) is None

    def has_old_ddp(self) -> bool:
        return bool(self._ask("old ddp"))

    def hooked_layers(self) -> set[str]:
        return set(self._ask("hooked layers").split())

    def requirement_files(self, folder: str) -> list[str]:
        names = self._ask("requirements", folder).split()
        return [os.path.join(folder, name) for name in names]

    def module_at(self, stem: str) -> str | None:
        """The file of the module at this path, or the folder itself for a package with no __init__."""
        return self._ask("module", stem) or None

    def find_module(self, name: str, importer: str, level: int = 0) -> str | None:
        folder = os.path.dirname(importer)
        if not level:
            return self._ask("import", name, folder) or None
        for _ in range(level - 1):
            folder = os.path.dirname(folder)
        return self.module_at(os.path.join(folder, *name.split(".")) if name else folder)

    def parse(self, path: str) -> Source:
        """Raises one of PARSE_ERRORS."""
        text = self.text(path) or ""
        known = self._parsed.pop(path, None)
        if known is None or known.text != text:
            known = Source(path, text)
            self._parsed_since_counted += len(text)
        self._parsed[path] = known
        return known

    def source(self, path: str) -> Source | None:
        """A file that another has need of."""
        self._needed.add(path)
        try:
            return self.parse(path) if self.text(path) is not None else None
        except PARSE_ERRORS:
            return None

    def forget_unless_needed(self, path: str) -> None:
        """The next tree can then reuse this one's memory, which is much faster than asking for more."""
        if path not in self._needed:
            self._parsed.pop(path, None)

    def forget_trees(self, keep: int) -> None:
        """Bounds memory, since a tree is far larger than its text. `keep` counts characters."""
        if self._parsed_since_counted < keep // 16:
            return
        self._parsed_since_counted = 0
        excess = sum(len(source.text) for source in self._parsed.values()) - keep
        while excess > 0:
            excess -= len(self._parsed.pop(next(iter(self._parsed))).text)

    def remembered(self, key: Hashable, annotation: Any, compute: Callable[[], Value]) -> Value:
        """What `compute` gives, which may depend only on `key` and on what it asks of this project."""
        name = repr((key, self.migration._replace(other_files=())) if self.migration else key)
        known = self.cache.find(name, annotation, self._answer)
        if known is None:
            with self.watching() as questions:
                value = compute()
            known = Remembered(tuple((q, self._answer(q)) for q in sorted(questions)), value)
            self.cache.add(name, known)
        elif len(self._asked) > 1:
            self._asked[-1].update(question for question, _ in known.facts)
        found: Value = known.value
        return found

    def adopt_results(
        self, old_texts: Mapping[str, str], kind: type[Value], revise: Callable[[Value], Value | None]
    ) -> None:
        """Lets results for earlier texts of given files stand, as `revise` makes them, unless as None."""
        earlier = self.with_texts(old_texts)
        outdated = {EVERY_FILE, *(("file", path) for path in old_texts)}
        for key, known in self.cache.of_type(kind):
            is_outdated = any(question in outdated for question, _ in known.facts)
            if (
                is_outdated
                and all((earlier if q in outdated else self)._answer(q) == a for q, a in known.facts)
                and (value := revise(known.value)) is not None
            ):
                facts = tuple((question, self._answer(question)) for question, _ in known.facts)
                self.cache.add(key, Remembered(facts, value, is_carried=True))

    @contextmanager
    def watching(self) -> Iterator[set[Question]]:
        """Gathers the questions that are asked inside."""
        questions: set[Question] = set()
        self._asked.append(questions)
        try:
            yield questions
        finally:
            self._asked.pop()
            self.rests_on(questions)

    def rests_on(self, questions: set[Question]) -> None:
        """For a computation that uses the outcome of an earlier one."""
        if len(self._asked) > 1:
            self._asked[-1] |= questions

    def _ask(self, *question: str) -> str:
        self._asked[-1].add(question)
        return self._answer(question)

    def _answer(self, question: Question) -> str:
        if question not in self._answers:
            self._answers[question] = self._look_up(question) or ""
        return self._answers[question]

    def _look_up(self, question: Question) -> str | None:
        match question:
            case "file", path:
                return self._digest(path) + ("" if path in self._given else " not given")
            case "import", name, folder:
                return self._modules.search(name, folder)
            case "module", stem:
                return self._modules.module_at(stem)
            case ("old ddp",):
                return "yes" * self.shows_old_ddp
            case ("hooked layers",):
                texts = (text for text in self._given.values() if "_hook(" in text and REGISTERS.search(text))
                return " ".join(sorted({layer for text in texts for layer in hooked_in(text)}))
            case "requirements", folder:
                return " ".join(pin_files_in(folder))
        return digest(repr([(path, self._digest(path)) for path in sorted(self._given)]))

    def _digest(self, path: str) -> str:
        if (text := self._modules.text(path)) is None:
            return ""
        if path not in self._digests or self._digests[path][0] is not text:
            self._digests[path] = text, digest(text)
        return self._digests[path][1]
