"""Shifts whole statements to another depth. libcst knows which lines lie inside a string."""

from __future__ import annotations

import libcst as cst

from .fragments import parse_module


class ReindentTransformer(cst.CSTTransformer):
    """Shifts what libcst does not shift by itself. With `unit`, that replaces each four spaces of nesting."""

    def __init__(self, old: str, new: str, unit: str | None) -> None:
        self.old, self.new, self.unit = old, new, unit

    def leave_SimpleWhitespace(
        self, original_node: cst.SimpleWhitespace, updated_node: cst.SimpleWhitespace
    ) -> cst.SimpleWhitespace:
        return cst.SimpleWhitespace(updated_node.value.replace(f"\\\n{self.old}", f"\\\n{self.new}"))

    def leave_EmptyLine(self, original_node: cst.EmptyLine, updated_node: cst.EmptyLine) -> cst.EmptyLine:
        return updated_node if updated_node.comment else updated_node.with_changes(indent=False)

    def leave_IndentedBlock(
        self, original_node: cst.IndentedBlock, updated_node: cst.IndentedBlock
    ) -> cst.IndentedBlock:
        return updated_node.with_changes(indent=self.unit) if self.unit else updated_node

    def leave_ParenthesizedWhitespace(
        self, original_node: cst.ParenthesizedWhitespace, updated_node: cst.ParenthesizedWhitespace
    ) -> cst.ParenthesizedWhitespace:
        nesting = updated_node.last_line.value.replace("    ", self.unit or "    ")
        return updated_node.with_changes(last_line=cst.SimpleWhitespace(nesting))


def _opening(indent: str) -> str:
    """After these lines, code at this indentation parses, and its leading comments stay with it."""
    return f"if True:\n{indent}pass\n" if indent else "pass\n"


def reindent(lines: str, old: str, new: str, unit: str | None = None) -> str:
    if old == new and unit is None:
        return lines
    # libcst cannot keep a form feed before a statement, so it gets a line of its own.
    if lines.startswith("\f"):
        return "\f\n" + reindent(lines.lstrip("\f"), old, new, unit)
    module = parse_module(_opening(old) + lines)
    block = cst.ensure_type(module.body[0], cst.If).body if old else module
    shifted = block.visit(ReindentTransformer(old, new, unit))
    assert isinstance(shifted, cst.IndentedBlock | cst.Module)
    body, footer = shifted.body, shifted.footer
    if new:
        body, footer = [cst.If(cst.Name("True"), cst.IndentedBlock(body, indent=new, footer=footer))], []
    return module.with_changes(body=body, footer=footer).code[len(_opening(new)) :]
