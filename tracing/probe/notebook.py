"""Runs a notebook, which the command has given as one text with a marker before each cell."""

from __future__ import annotations

import ast
import os
import re
import sys
import traceback
from typing import Any

_MARKER = re.compile(r"pass  # notebook cell (\d+)$")


def run(path: str, text: str, namespace: dict[str, Any]) -> None:
    os.chdir(os.path.dirname(path))  # As Jupyter does.
    os.environ.setdefault("MPLBACKEND", "agg")  # A window would wait to be closed.
    namespace.update(display=lambda *values, **options: print(*values), get_ipython=lambda: None)
    tree = ast.parse(text, path)
    # Any cell may begin with one.
    tree.body.sort(key=lambda node: not (isinstance(node, ast.ImportFrom) and node.module == "__future__"))

    def print_error(kind: Any, error: Any, trace: Any) -> None:
        shown = "".join(traceback.format_exception(kind, error, trace))
        place = re.compile(f'(?<={re.escape(path)}", )line (\\d+)')
        sys.stderr.write(place.sub(lambda match: _name(text, int(match[1])), shown))

    sys.excepthook = print_error
    exec(compile(tree, path, "exec", dont_inherit=True), namespace)


def _name(text: str, line: int) -> str:
    for distance, code in enumerate(reversed(text.split("\n")[:line])):
        marker = _MARKER.match(code)
        if marker:
            return f"cell {marker[1]}, line {distance}"
    return f"line {line}"
