"""The builtins and the parts of the standard library that move tensors around."""

from __future__ import annotations

import ast

from ... import limits
from ...engine import api
from ...engine.api import Engine
from ...record.graph import Handle
from ...record.values import (
    NONE,
    Args,
    Class,
    Const,
    Context,
    Partial,
    Plain,
    Seq,
    Slice,
    Text,
    Value,
    constant,
)
from ..torch import tensors
from ..torch.ops import table
from . import copies, iterables, reflection
from .iterables import Builtin

TEXT_METHODS = {"lower", "upper", "strip", "startswith", "endswith", "replace", "format", "split", "find"}


def call(m: Engine, qualified: str, args: Args, site: ast.AST) -> Value | None:
    package, name = qualified.partition(".")[0], qualified.rpartition(".")[2]
    key = name if package == "builtins" else f"{package}.{name}"
    handler = FUNCTIONS.get(key) or iterables.FUNCTIONS.get(key) or reflection.FUNCTIONS.get(key)
    return handler(m, args, site) if handler else None


def text_method(m: Engine, text: Const, name: str, args: Args) -> Value:
    known = [value.value for value in args.positional if isinstance(value, Const)]
    # A replacement or a format can multiply their lengths.
    is_short = not any(limits.CONSTANT_LENGTH.is_exceeded(len(one)) for one in known if isinstance(one, str))
    if isinstance(text.value, str) and name in TEXT_METHODS and len(known) == len(args.all()) and is_short:
        try:
            # A format can ask for any width, so only bare fields are filled in.
            result = getattr(text.value, name)(*known) if name != "format" or ":" not in text.value else None
        except (TypeError, ValueError, LookupError, AttributeError):
            return Plain()
        if isinstance(result, list):
            return api.shorten(m, m.sequence([Const(part) for part in result]))
        if result is not None:
            return api.folded(result)
    for argument in args.all():
        m.read(argument)
    if isinstance(text.value, str) and name == "format":
        return Text(text.value.partition("{")[0], text.value.rpartition("}")[2])
    return Plain()


def _sum(m: Engine, args: Args, site: ast.AST) -> Value:
    terms = args.first() if isinstance(args.first(), Handle) else api.copy_of(m, args.first())
    start = args.get(1, "start") or Const(0)
    if isinstance(start, Seq):
        return iterables.flatten(m, args, site)
    handles = [handle for _, handle in m.tensors_in(terms)]
    if not any(handle.tensor.array_like or handle.tensor.node for handle in handles):
        return api.binary(m, ast.Add, Plain("number"), start, site)
    add = table.row("operator.Add")._replace(rank="unknown")
    return tensors.apply(m, add, {"left": terms, "right": start}, site)


def _extreme(m: Engine, args: Args, site: ast.AST) -> Value:
    items = [v for _, v in api.collect(m, args.first())[0]] if len(args.positional) == 1 else args.positional
    for item in items:
        m.read(item)
    if any(handle.tensor.node for item in items for _, handle in m.tensors_in(item)):
        return m.merge([(0, item) for item in items])
    return Plain("number")


def _convert(kind: type) -> Builtin:
    def convert(m: Engine, args: Args, site: ast.AST) -> Value:
        value = args.first()
        m.read(value)
        if kind is bool:
            return api.as_value(api.truth(m, value))
        if not isinstance(value, Const):
            return Plain("other" if kind is str else "number")
        try:
            return Const(kind(value.value))
        except (TypeError, ValueError, OverflowError):
            return Plain()

    return convert


def _absolute(m: Engine, args: Args, site: ast.AST) -> Value:
    value = args.first()
    if any(handle.tensor.array_like or handle.tensor.node for _, handle in m.tensors_in(value)):
        return tensors.apply(m, table.row("Tensor.abs"), {"input": value}, site)
    return Plain(value.kind if isinstance(value, Plain) else "number")


def _print(m: Engine, args: Args, site: ast.AST) -> Value:
    for argument in args.all():
        m.read(argument)
    m.effect("output")
    return NONE


def _named_tuple(m: Engine, args: Args, site: ast.AST) -> Value:
    given = args.get(1, "field_names") or NONE
    if isinstance(text := constant(given), str):
        names = text.replace(",", " ").split()
    else:
        items = (
            item.entries[0][1] if isinstance(item, Seq) else item for _, item in api.collect(m, given)[0]
        )
        names = [str(constant(item)) for item in items]
    return Class(str(constant(args.first())), None, [], ["typing.NamedTuple"], dict.fromkeys(names))


def _default_dict(m: Engine, args: Args, site: ast.AST) -> Value:
    mapping = api.new_dict(m, args.rest())
    mapping.default = args.get(0)
    return mapping


def _namespace(m: Engine, args: Args, site: ast.AST) -> Value:
    namespace = api.new_object(m)
    for name, value in args.keywords.items():
        m.put(namespace, name, value)
    return namespace


FUNCTIONS: dict[str, Builtin] = {
    "dict": lambda m, args, site: api.new_dict(m, args),
    "sum": _sum,
    "min": _extreme,
    "max": _extreme,
    "abs": _absolute,
    "round": lambda m, args, site: Plain("number"),
    "pow": lambda m, args, site: api.binary(m, ast.Pow, args.first(), args.get(1) or NONE, site),
    "slice": lambda m, args, site: Slice((Plain("number"), Plain("number"), NONE)),
    **{kind.__name__: _convert(kind) for kind in (int, float, str, bool)},
    "print": _print,
    "staticmethod": lambda m, args, site: Partial(args.first(), Args()),
    "functools.partial": lambda m, args, site: Partial(args.first(), args.rest()),
    "types.MethodType": lambda m, args, site: Partial(args.first(), Args(args.positional[1:2])),
    "copy.deepcopy": lambda m, args, site: copies.duplicate(m, args.first(), {}),
    "copy.copy": lambda m, args, site: copies.shallow_copy(m, args.first()),
    "collections.namedtuple": _named_tuple,
    "typing.NamedTuple": _named_tuple,
    "typing.cast": lambda m, args, site: args.get(1) or NONE,
    "collections.OrderedDict": lambda m, args, site: api.new_dict(m, args),
    "collections.defaultdict": _default_dict,
    "munch.Munch": lambda m, args, site: api.new_dict(m, args),
    "types.SimpleNamespace": _namespace,
    "argparse.Namespace": _namespace,
    "contextlib.nullcontext": lambda m, args, site: Context(),
}
