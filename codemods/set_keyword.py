"""`inputs=` keeps a backward away from stepped weights; `retain_graph=` is for shared graphs alone."""

from __future__ import annotations

import ast

import libcst as cst

from ..analysis.edits import SetKeyword
from .draft import Draft, Phase
from .errors import EditError
from .fragments import ShallowTransformer, parenthesised, parse_expression, rewrite_expression

Gap = cst.BaseParenthesizableWhitespace
_NOTHING = cst.SimpleWhitespace("")


def _gap_after(argument: cst.Arg) -> Gap:
    if isinstance(argument.comma, cst.Comma) and argument.whitespace_after_arg.empty:
        return argument.comma.whitespace_after
    return argument.whitespace_after_arg


def _gap_before(call: cst.Call, index: int) -> Gap:
    return _gap_after(call.args[index - 1]) if index else call.whitespace_before_args


def _followed_by(argument: cst.Arg, gap: Gap, *, comma: bool) -> cst.Arg:
    if comma:
        return argument.with_changes(comma=cst.Comma(whitespace_after=gap), whitespace_after_arg=_NOTHING)
    return argument.with_changes(comma=cst.MaybeSentinel.DEFAULT, whitespace_after_arg=gap)


def _comments(gap: Gap) -> list[cst.Comment]:
    if not isinstance(gap, cst.ParenthesizedWhitespace):
        return []
    return [comment for comment in (gap.first_line.comment, *(n.comment for n in gap.empty_lines)) if comment]


def _joined(before: Gap, after: Gap, *, closing: bool) -> Gap:
    """The one gap that is left where an argument between two gaps goes."""
    if not isinstance(before, cst.ParenthesizedWhitespace):
        return after if closing or isinstance(after, cst.ParenthesizedWhitespace) else before
    if not isinstance(after, cst.ParenthesizedWhitespace):
        return after if closing and not _comments(before) else before
    orphans = [cst.EmptyLine(before.indent, before.last_line, comment) for comment in _comments(after)]
    return after.with_changes(first_line=before.first_line, empty_lines=[*before.empty_lines, *orphans])


def _without(call: cst.Call, index: int) -> cst.Call:
    arguments = list(call.args)
    removed = arguments.pop(index)
    closing = index == len(arguments)
    gap = _joined(_gap_before(call, index), _gap_after(removed), closing=closing)
    if index == 0:
        keep = arguments or _comments(gap)
        return call.with_changes(args=arguments, whitespace_before_args=gap if keep else _NOTHING)
    arguments[index - 1] = _followed_by(arguments[index - 1], gap, comma=isinstance(removed.comma, cst.Comma))
    return call.with_changes(args=arguments)


def _with(call: cst.Call, new: cst.Arg) -> cst.Call:
    if not call.args:
        return call.with_changes(args=[new])
    *earlier, last = call.args
    if isinstance(last.value, cst.GeneratorExp):
        last = last.with_changes(value=parenthesised(last.value))
    before, closing = _gap_before(call, len(earlier)), _gap_after(last)
    between: Gap = cst.SimpleWhitespace(" ")
    if isinstance(before, cst.ParenthesizedWhitespace) and isinstance(closing, cst.ParenthesizedWhitespace):
        # One argument a line: the new one gets its own, and comments stay where they are.
        between = closing.with_changes(indent=before.indent, last_line=before.last_line)
        closing = closing.with_changes(first_line=cst.TrailingWhitespace(), empty_lines=[])
    new = _followed_by(new, closing, comma=isinstance(last.comma, cst.Comma))
    return call.with_changes(args=[*earlier, _followed_by(last, between, comma=True), new])


class SetKeywordTransformer(ShallowTransformer):
    def __init__(self, name: str, value: str | None) -> None:
        self.name = name
        self.value = None if value is None else parse_expression(value)

    def leave_Call(self, original_node: cst.Call, updated_node: cst.Call) -> cst.Call:
        for index, argument in enumerate(updated_node.args):
            if argument.keyword and argument.keyword.value == self.name:
                if self.value is None:
                    return _without(updated_node, index)
                arguments = list(updated_node.args)
                arguments[index] = argument.with_changes(value=self.value)
                return updated_node.with_changes(args=arguments)
        if self.value is None:
            raise EditError(f"the call has no keyword `{self.name}` to remove")
        return _with(
            updated_node, cst.Arg(self.value, cst.Name(self.name), cst.AssignEqual(_NOTHING, _NOTHING))
        )


def plan(edit: SetKeyword, draft: Draft) -> None:
    call = draft.source.find(edit.span, ast.Call)
    rewrite_expression(draft, call, Phase.ARGUMENTS, SetKeywordTransformer(edit.name, edit.value))
