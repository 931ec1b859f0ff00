"""Sorts the calls of Python's builtins and standard library among the files of `stdlib/`."""

from __future__ import annotations

import ast

from ..engine.api import Engine
from ..record.values import (
    Args,
    Class,
    Const,
    Dict,
    External,
    Function,
    Instance,
    Plain,
    Range,
    Seq,
    Value,
)
from .registry import Library
from .stdlib import builtin_functions
from .torch import unseen

GIVES_NUMBERS = {"math", "random", "time"}
GIVES_SETTINGS = {"argparse", "pickle", "json", "importlib", "configparser"}


# These keep nothing that they are given, and give no tensor back.
ONLY_READS = GIVES_NUMBERS | GIVES_SETTINGS | {
    "os", "sys", "pathlib", "shutil", "glob", "logging", "warnings", "datetime", "re", "string", "statistics",
    "pprint", "csv", "gc", "tempfile", "hashlib", "textwrap", "platform", "subprocess", "uuid", "numbers",
}  # fmt: skip
READING_BUILTINS = {
    "any", "all", "repr", "format", "hash", "id", "open", "input", "divmod", "ord", "chr", "dir",
}  # fmt: skip


def _call(m: Engine, qualified: str, args: Args, site: ast.AST) -> Value | None:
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


LIBRARY = Library(_call, adopt=_adopt)
