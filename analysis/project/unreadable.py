"""The statement that stands for code which may run but cannot be read, such as a notebook's magic.

Python does nothing with it. The engine takes it for a call out of sight that is given the names in it.
"""

from __future__ import annotations

import ast
import keyword
import re

_LABEL = "unread code"


def stand_in(code: str) -> str:
    words = dict.fromkeys(re.findall(r"(?<![\w.])[^\W\d]\w*", code))
    return f'"{_LABEL}", "{" ".join(word for word in words if not keyword.iskeyword(word))}"'


def names_in(node: ast.expr) -> list[str] | None:
    """None unless the expression is such a stand-in."""
    match node:
        case ast.Tuple([ast.Constant(label), ast.Constant(str(names))]) if label == _LABEL:
            return names.split()
    return None
