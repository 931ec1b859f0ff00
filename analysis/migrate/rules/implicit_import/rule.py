"""Python 2 looked for `import x` beside the importing file first. Python 3 needs `from . import x`."""

from __future__ import annotations

import ast
import os
import sys
from collections.abc import Iterator

from ....edits import Respell
from ....findings import Finding
from ....project.project import Project
from ....project.source import Source
from ..parts import LegacyRule, finding_at, propose

NAME = "implicit-import"


def _read(project: Project, source: Source) -> Iterator[Finding]:
    """Only for an `__init__.py` that does nothing but import its own modules."""
    folder, file = os.path.split(source.path)
    if file != "__init__.py" or not (project.migration and project.migration.had_gym):
        return
    imports = [node for node in source.tree.body if isinstance(node, ast.Import)]
    names = [alias.name for node in imports for alias in node.names]
    if len(imports) < len(source.tree.body) - bool(ast.get_docstring(source.tree)):
        return
    for name in names:
        is_elsewhere = name in sys.stdlib_module_names or project.module_at(
            os.path.join(os.path.dirname(folder), name)
        )
        if is_elsewhere or project.text(os.path.join(folder, f"{name}.py")) is None:
            return
    if imports:
        edits = tuple(Respell(source.path, source.span(node), "^import", "from . import") for node in imports)
        story = f"`{names[0]}` is a module of this package, where only Python 2 would look for it."
        yield finding_at(NAME, source, imports[0], story, [propose("import from `.`.", *edits)])


RULE = LegacyRule(NAME, clues=("import ",), read=_read)
