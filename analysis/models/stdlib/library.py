"""Sorts the calls of the standard library."""

from __future__ import annotations

import ast
import sys

from ...engine.machine import Machine
from ...record.values import (
    Args,
    Class,
    Const,
    Dict,
    External,
    Function,
    Instance,
    Method,
    Plain,
    Range,
    Seq,
    Value,
)
from .. import unseen
from ..registry import Library
from . import builtin_functions

GIVES_NUMBERS = {"math", "random", "time"}
GIVES_SETTINGS = {"argparse", "pickle", "json", "importlib", "configparser"}


# These keep nothing that they are given, and give no tensor back.
ONLY_READS = GIVES_NUMBERS | GIVES_SETTINGS | {
    "os", "sys", "pathlib", "shutil", "glob", "logging", "warnings", "datetime", "re", "string", "statistics",
    "pprint", "csv", "gc", "tempfile", "hashlib", "textwrap", "platform", "subprocess", "uuid", "numbers",
}  # fmt: skip
READING_BUILTINS = {
    "any",
    "all",
    "repr",
    "format",
    "hash",
    "id",
    "open",
    "input",
    "divmod",
    "ord",
    "chr",
    "dir",
}


def _call(m: Machine, qualified: str, args: Args, site: ast.AST) -> Value | None:
    if (result := builtin_functions.call(m, qualified, args, site)) is not None:
        return result
    package, _, name = qualified.partition(".")
    if qualified == "random.Random":
        return External("random")
    if qualified == "inspect.isclass" and isinstance(args.first(), Class | Function | Instance):
        return Const(isinstance(args.first(), Class))
    if package in ONLY_READS or (package == "builtins" and name in READING_BUILTINS):
        unseen.only_reads(m, args, draws=package == "random")
        if qualified == "logging.getLogger":
            return External("logging")
        if package in GIVES_NUMBERS:
            return Plain("number")
        return m.unknown("settings") if package in GIVES_SETTINGS else Plain()
    if all(isinstance(value, Const | Plain | Range | External) for value in args.all()):
        m.gap("library", site)
        return Plain()
    return unseen.call_function(m, name, args, site, "library")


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
