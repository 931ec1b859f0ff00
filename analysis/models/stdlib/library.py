"""Sorts the calls of the standard library."""

from __future__ import annotations

import ast
import sys

from ...engine.machine import Machine
from ...record.values import Args, Const, Dict, Instance, Method, Plain, Seq, Value
from .. import unseen
from ..registry import Library
from . import builtin_functions

GIVES_NUMBERS = {"math", "random", "time"}
GIVES_SETTINGS = {"argparse", "pickle", "json", "importlib", "configparser"}


def _call(m: Machine, qualified: str, args: Args, site: ast.AST) -> Value | None:
    if (result := builtin_functions.call(m, qualified, args, site)) is not None:
        return result
    package = qualified.partition(".")[0]
    unseen.only_reads(m, args, draws=package == "random")
    if package in GIVES_NUMBERS:
        return Plain("number")
    return m.unknown("settings") if package in GIVES_SETTINGS else Plain()


def _adopt(instance: Instance, base: str) -> bool:
    name = base.rpartition(".")[2]
    if name in ("dict", "OrderedDict"):
        instance.content = Dict(instance.born)
    elif name in ("list", "deque"):
        instance.content = Seq(instance.born, "list", [])
    else:
        return False
    return True


def _method(m: Machine, method: Method, args: Args, site: ast.AST) -> Value | None:
    text = method.receiver
    return builtin_functions.text_method(m, text, method.name, args) if isinstance(text, Const) else None


LIBRARY = Library(sys.stdlib_module_names, _call, adopt=_adopt, method=_method)
