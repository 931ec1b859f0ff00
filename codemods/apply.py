"""Makes the edits of one file. Every byte that no edit concerns stays as it is."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import libcst as cst

from ..analysis import edits as kinds
from ..analysis.edits import Edit
from . import (
    append_call,
    clone_at_save,
    clone_before_write,
    detach,
    enclose,
    flag_off,
    hoist,
    import_torch,
    insert,
    out_of_place,
    reassign_detach,
    rebind,
    relocate,
    remove,
    respell,
    reword,
    set_keyword,
    substitute,
    where,
)
from .draft import Draft
from .errors import EditError
from .layout import Layout
from .source import SourceText, parse

__all__ = ["EditError", "apply_edits"]

_WITHIN_A_STATEMENT: dict[type[Edit], Callable[[Any, Draft], None]] = {
    kinds.AppendCall: append_call.plan,
    kinds.CloneAtSave: clone_at_save.plan,
    kinds.CloneBeforeWrite: clone_before_write.plan,
    kinds.Detach: detach.plan,
    kinds.FlagOff: flag_off.plan,
    kinds.OutOfPlace: out_of_place.plan,
    kinds.Rebind: rebind.plan,
    kinds.Respell: respell.plan,
    kinds.Reword: reword.plan,
    kinds.SetKeyword: set_keyword.plan,
    kinds.Substitute: substitute.plan,
    kinds.Where: where.plan,
}
_AMONG_STATEMENTS: dict[type[Edit], Callable[[Any, Layout], None]] = {
    kinds.Enclose: enclose.plan,
    kinds.Hoist: hoist.plan,
    kinds.Remove: remove.plan,
    kinds.ImportTorch: import_torch.plan,
    kinds.Insert: insert.plan,
    kinds.ReassignDetach: reassign_detach.plan,
    kinds.Relocate: relocate.plan,
}


def apply_edits(text: str, edits: Sequence[Edit]) -> str:
    """`text` has LF line ends, and all spans refer to it. Raises EditError unless every edit can be made."""
    if not edits:
        return text
    # The import is one edit whatever its span, and precedes anything else put before the first statement.
    imports = [edit for edit in edits if isinstance(edit, kinds.ImportTorch)][:1]
    unique = [*imports, *dict.fromkeys(edit for edit in edits if not isinstance(edit, kinds.ImportTorch))]
    terminated = text.endswith("\n")
    source = SourceText(text if terminated else text + "\n")
    try:
        layout = _plan(source, unique)
        if layout.draft.crowded:
            layout = _plan(source.unfolded(layout.draft.crowded), unique)
        layout.finish()
        result = layout.draft.result()
    except (cst.ParserSyntaxError, cst.CSTValidationError) as error:
        raise EditError(f"the edit does not give valid code: {str(error).splitlines()[0]}") from error
    except RecursionError as error:
        raise EditError("the code is nested too deeply to rewrite") from error
    parse(result, "the result")
    return result if terminated else result.removesuffix("\n")


def _plan(source: SourceText, edits: Sequence[Edit]) -> Layout:
    layout = Layout(Draft(source))
    for edit in edits:
        if type(edit) in _WITHIN_A_STATEMENT:
            _WITHIN_A_STATEMENT[type(edit)](edit, layout.draft)
        else:
            _AMONG_STATEMENTS[type(edit)](edit, layout)
    return layout
