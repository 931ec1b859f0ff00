"""A quick look for statements that may write to a tensor. A function that has none is no entry."""

from __future__ import annotations

import ast
import re
import weakref
from bisect import bisect_left

from ..project.source import Definition, Source, detached_operand, dotted, inner_statements
from .no_grad import SWITCHES_OFF

# Each pattern starts with a literal, which the regex engine finds many times faster than an alternation.
MAY_WRITE = [
    re.compile(pattern)
    for pattern in (
        r"=(?:(?<=[-+*/%&|^@]=)|(?<=<<=)|(?<=>>=)|(?<=\]=)(?!=)|(?<=\] =)(?!=)"
        r"|(?<=\s\s=)|(?<=\bout=)|(?<=max_norm=))",
        r"_\((?<!__\()",
        r"inplace(?![ \t]*(?:=[ \t]*False|:))",
        r"True\)",
        r"\.detach\(\)",
    )
]
TAKES_FLAG = re.compile(r"(lu6?|ish|anh|sigmoid|threshold|dropout\w*)$", re.IGNORECASE)
MENTIONS_TENSOR = re.compile(r"weight|bias|param|torch|tensor", re.IGNORECASE)
CONTAINERS = (ast.List, ast.ListComp, ast.Tuple, ast.Dict, ast.DictComp, ast.Set, ast.SetComp, ast.JoinedStr)
MAKES_NO_TENSOR = re.compile(
    r"(len|int|float|str|bool|list|dict|set|tuple|round|range|sorted|OrderedDict|defaultdict|deque|Counter"
    r"|(np|numpy|math|os|time|random|re|json)\..*"
    r"|.*\.(item|tolist|numpy|size|numel|format|join|copy|state_dict))$"
)


class WriteScan:
    def __init__(self, source: Source) -> None:
        self.source = source
        text = source.text
        positions = sorted(match.start() for pattern in MAY_WRITE for match in pattern.finditer(text))
        self.lines: list[int] = []
        line, seen = 1, 0
        for position in positions:
            line += text.count("\n", seen, position)
            seen = position
            self.lines.append(line)

    def in_function(self, node: Definition) -> bool:
        if not self._touches(node):
            return False
        unrecorded = any(SWITCHES_OFF.search(self.source.code(line)) for line in node.decorator_list)
        text = self.source.text
        torchless = (
            "import " in text and "torch" not in text and "import *" not in text and node.name != "forward"
        )
        return (
            not unrecorded
            and not torchless
            and any(self.in_statement(statement, node) for statement in node.body)
        )

    def _touches(self, node: ast.stmt | ast.expr) -> bool:
        first = bisect_left(self.lines, node.lineno)
        return first < len(self.lines) and self.lines[first] <= (node.end_lineno or node.lineno)

    def in_statement(self, node: ast.stmt, scope: Definition | ast.Module) -> bool:
        if not self._touches(node):
            return False
        if inner := inner_statements(node):
            return any(self.in_statement(statement, scope) for statement in inner)
        if isinstance(node, ast.AugAssign) and not self._is_plain_update(node, scope):
            return True
        targets = node.targets if isinstance(node, ast.Assign) else []
        for target in (part for whole in targets for part in getattr(whole, "elts", [whole])):
            assert isinstance(node, ast.Assign)
            if isinstance(target, ast.Subscript) and not self._is_item_of_container(
                target, node.value, scope
            ):
                return True
        if isinstance(node, ast.Assign) and getattr(node.targets[0], "attr", "") == "inplace":
            return isinstance(node.value, ast.Constant)
        if isinstance(node, ast.Expr) and detached_operand(node.value):
            return True
        return self._has_writing_call(node)

    def _has_writing_call(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Call):
            name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
            if name.endswith("_") and not name.endswith(("__", "grad_", "norm_", "unscale_")):
                initialises = ".data" in (text := self.source.code(node.func)) or "init." in text
                if not initialises and isinstance(node.func, ast.Attribute):
                    return True
            for keyword in node.keywords:
                is_off = isinstance(keyword.value, ast.Constant) and not keyword.value.value
                if keyword.arg in ("inplace", "out", "max_norm") and not is_off and "clip_grad" not in name:
                    return True
                if keyword.arg is None and "inplace" in self.source.code(keyword.value):
                    return True
            if node.args and getattr(node.args[-1], "value", None) is True and TAKES_FLAG.search(name):
                return True
            if node.args and "inplace" in getattr(node.args[-1], "id", ""):
                return True
        elif isinstance(node, ast.Dict) and any(
            getattr(key, "value", None) == "inplace" for key in node.keys
        ):
            return True
        children = (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr_context))
        return any(
            self._has_writing_call(child)
            for child in children
            if not isinstance(child, ast.expr) or self._touches(child)
        )

    def _is_plain_update(self, node: ast.AugAssign, scope: Definition | ast.Module) -> bool:
        if _is_no_tensor(node.value, numbers=False):
            return True
        if self._is_only_written(node.target, scope):
            return True
        if isinstance(node.target, ast.Subscript):
            return False
        if isinstance(node.target, ast.Name) and isinstance(scope, Definition) and scope.name == "__init__":
            values = [
                v
                for s in self.source.bindings(scope).get(node.target.id, ())
                for v in _assigned(s, node.target.id)
            ]
            return not any(value and MENTIONS_TENSOR.search(self.source.code(value)) for value in values)
        # A number that is only ever given numbers.
        return _is_no_tensor(node.value, numbers=True) and self._starts_plain(node.target, scope)

    def _is_item_of_container(
        self, target: ast.Subscript, value: ast.expr, scope: Definition | ast.Module
    ) -> bool:
        keyed = isinstance(target.slice, ast.JoinedStr) or isinstance(
            getattr(target.slice, "value", None), str
        )
        is_text = _is_no_tensor(value, numbers=False) and not isinstance(value, ast.Call)
        return (
            keyed
            or is_text
            or self._starts_plain(target.value, scope)
            or self._is_only_written(target, scope)
        )

    def _is_only_written(self, target: ast.expr, scope: Definition | ast.Module) -> bool:
        """An attribute that a method does nothing else with, so that nothing in it can have saved it."""
        while isinstance(target, ast.Subscript):
            target = target.value
        if (
            not (isinstance(target, ast.Attribute) and isinstance(scope, Definition))
            or scope.name == "forward"
        ):
            return False
        lines = self.source.lines[scope.lineno : scope.end_lineno]
        mention = re.compile(rf"\.{re.escape(target.attr)}\b(?!(\[[^=]*\])? ?[-+*/]?=[^=])")
        return not MENTIONS_TENSOR.search(target.attr) and not any(map(mention.search, lines))

    def _starts_plain(self, target: ast.expr, scope: Definition | ast.Module) -> bool:
        """Whether everything that the scope assigns to this variable is evidently no tensor."""
        if not isinstance(target, ast.Name):
            return False
        arguments = scope.args if isinstance(scope, Definition) else None
        if arguments and arguments.kwarg and arguments.kwarg.arg == target.id:
            return True
        if arguments and any(arg.arg == target.id for arg in (*arguments.args, *arguments.kwonlyargs)):
            declared = next(
                arg.annotation for arg in (*arguments.args, *arguments.kwonlyargs) if arg.arg == target.id
            )
            return declared is not None and bool(
                re.match(r"int|float|[dD]ict|[lL]ist|str", self.source.code(declared))
            )
        known: dict[str, bool] = self.source.memo.setdefault(("starts plain", scope), {})
        if (name := target.id) not in known:
            values = [
                value for s in self.source.bindings(scope).get(name, ()) for value in _assigned(s, name)
            ]
            known[name] = bool(values) and all(
                v is not None and _is_no_tensor(v, numbers=True) for v in values
            )
        return known[name]


def write_scan(source: Source) -> WriteScan:
    if "write_scan" not in source.memo:
        source.memo["write_scan"] = WriteScan(weakref.proxy(source))
    found: WriteScan = source.memo["write_scan"]
    return found


def _assigned(statement: ast.stmt, name: str) -> list[ast.expr | None]:
    """What the statement assigns to the name; None for something that cannot be told."""
    if isinstance(statement, ast.For) and any(
        getattr(n, "id", "") == name for n in ast.walk(statement.target)
    ):
        return [None]
    if inner := inner_statements(statement):
        return [value for nested in inner for value in _assigned(nested, name)]
    if isinstance(statement, ast.AugAssign | ast.AnnAssign):
        return [statement.value] if getattr(statement.target, "id", "") == name else []
    found: list[ast.expr | None] = []
    for target in statement.targets if isinstance(statement, ast.Assign) else ():
        assert isinstance(statement, ast.Assign)
        if getattr(target, "id", "") == name:
            found.append(statement.value)
        elif any(getattr(part, "id", "") == name for part in getattr(target, "elts", ())):
            found.append(None)
    return found


def _is_no_tensor(node: ast.expr, numbers: bool) -> bool:
    """With `numbers`, also what may be added to a tensor."""
    if isinstance(node, ast.Constant):
        return numbers or isinstance(node.value, str | bytes)
    if isinstance(node, ast.BinOp):
        return _is_no_tensor(node.left, numbers) and _is_no_tensor(node.right, numbers)
    if isinstance(node, ast.Call):
        name = dotted(node.func) or f".{getattr(node.func, 'attr', '')}"
        is_number = not re.match(r"list|dict|set|tuple|str|sorted|OrderedDict|defaultdict|deque", name)
        return bool(MAKES_NO_TENSOR.match(name)) and (numbers or not is_number)
    return isinstance(node, CONTAINERS)
