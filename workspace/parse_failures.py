"""Says why a file cannot be parsed: Python 2, a newer Python, `async` as a name, or a plain mistake."""

from __future__ import annotations

import re
import sys

from .errors import OUT_OF_MEMORY
from .files.sources import SourceFile
from .tracebacks.logs import IS_TRACEBACK, is_traceback

_DEFINITION = r"^\s*(?:(?:async\s+)?def|class|type)\s+\w+\s*\["
# Newest first, so that a line gets the highest version it needs.
_NEWER_SYNTAX = (
    ((3, 15), "a lazy import", r"^\s*lazy\s+(?:import|from)\s"),
    ((3, 14), "a template string", r"""(?i)(?<![\w'"])(?:t|rt|tr)['"]"""),
    ((3, 13), "a default for a type parameter", _DEFINITION + r"[^\]]*="),
    ((3, 12), "type parameters", _DEFINITION),
    ((3, 12), "a `type` statement", r"^\s*type\s+\w+\s*="),
    (
        (3, 12),
        "an f-string with its own quotes, a backslash or a line break inside the braces",
        r"""(?i)\b(?:f|rf|fr)(['"])(?:(?!\1).)*\{(?:(?!\1)[^}])*(?:\1.*\1.*\}|\\|$)""",
    ),
    ((3, 11), "`except*`", r"^\s*except\s*\*"),
    ((3, 11), "a starred subscript or annotation", r"\w\[(?:[^\]]*,)?\s*\*\w|\*\w+\s*:\s*\*\w"),
)
_PYTHON_2 = (
    ("a print statement", r"(?:^|[:;])\s*print\s+[^\s(=]"),
    ("an exec statement", r"(?:^|[:;])\s*exec\s+[^\s(=]"),
    ("`raise E, message`", r"^\s*raise\s+[\w.]+\s*,"),
    ("the operator `<>`", r"<>"),
    ("backquotes", r"^[^#'\"]*`[^`]+`"),
    ("an old number literal", r"(?<![\w.])(?:\d+L|0+[1-7][0-7]*)(?![\w.])"),
    ("a `ur` string", r"""(?i)\bur['"]"""),
    ("a tuple as a parameter", r"\blambda\s*\(|^\s*def\s+\w+\s*\((?:[^()=]*,)?\s*\("),
)
_LONGEST_LINE = 1000


def explain_parse_failure(source: SourceFile, error: Exception) -> str:
    if source.nesting_problem:
        return source.nesting_problem
    # The parser also raises MemoryError when its stack is full.
    if isinstance(error, MemoryError) and "overflow" not in str(error):
        return OUT_OF_MEMORY
    if isinstance(error, (RecursionError, MemoryError)):
        return "nested too deeply for Python's parser"
    if is_traceback(source.text):
        return IS_TRACEBACK
    if not isinstance(error, SyntaxError) or not error.lineno:
        return f"cannot be parsed: {error}"
    where = source.name_line(error.lineno)
    line = source.shown_line(error.lineno)[0][:_LONGEST_LINE]
    if re.search(r"\basync\s*=(?!=)", line):
        return f"{where} uses `async=`, a syntax error since Python 3.7; torch now calls it `non_blocking=`"
    if re.match(r"\s*except\s+[\w.]+\s*,", line):
        return f"{where} has `except A, b:`, which is Python 2 (write `as`), or else needs Python 3.14"
    for what, pattern in _PYTHON_2:
        if re.search(pattern, line):
            return f"Python 2 code ({what} at {where}); convert it to Python 3 first, as with `futurize -w`"
    for version, what, pattern in _NEWER_SYNTAX:
        if version > sys.version_info[:2] and re.search(pattern, line):
            return f"{where} has {what}; run inplacefix with Python {version[0]}.{version[1]} or newer"
    # Python's own message may name a line of the text that a notebook's reader never sees.
    message = re.sub(r"\bline (\d+)", lambda match: source.name_line(int(match[1])), error.msg)
    return f"syntax error at {where}: {message}"
