"""The builtins that ask about types and attributes."""

from __future__ import annotations

import ast

from ...engine import api
from ...engine.api import Engine
from ...record import guards
from ...record.graph import Handle, Tensor
from ...record.values import (
    FALSE,
    NONE,
    TRUE,
    Args,
    Class,
    Const,
    Dict,
    External,
    Frame,
    Function,
    Holder,
    Instance,
    Partial,
    Plain,
    Seq,
    Super,
    Value,
    constant,
    options_of,
)
from ..torch import networks
from ..torch.ops import table
from .iterables import Builtin

PYTHON_TYPES: dict[str, type | tuple[type, ...]] = {
    "int": int,
    "float": float,
    "str": str,
    "bool": bool,
    "Number": (int, float),
}
CONTAINER_TYPES = {"list": ("list",), "tuple": ("tuple", "pieces"), "Sequence": ("list", "tuple", "pieces")}


def is_instance(m: Engine, value: Value, types: Value) -> Value:
    def check(option: Value) -> Value:
        answers = [_is_instance(option, cls, m.condition) for cls in _flat_types(types)]
        if True in answers or None not in answers:
            return TRUE if True in answers else FALSE
        answer = api.compare(m, ast.Eq, option, External(f"<type of {getattr(types, 'name', id(types))}>"))
        if isinstance(option, Handle) and isinstance(answer, Plain):
            _narrow(option.tensor, _flat_types(types), answer.outcome)
        return answer

    return m.fork(value, check)


def _narrow(tensor: Tensor, types: list[Value], outcome: int) -> None:
    are_tensors = [isinstance(cls, External) and cls.name.endswith(("Tensor", "Variable")) for cls in types]
    if all(are_tensors):
        tensor.torch_on += (outcome,)
    tensor.not_torch_on += (guards.opposite(outcome) if any(are_tensors) else outcome,)


def _flat_types(types: Value) -> list[Value]:
    return [t for _, item in types.entries for t in _flat_types(item)] if isinstance(types, Seq) else [types]


def _is_instance(value: Value, cls: Value, condition: int) -> bool | None:
    if not isinstance(cls, Class | External) or isinstance(value, Plain):
        return None if not isinstance(cls, External) or not cls.name.startswith("torch") else False
    name = cls.name.rpartition(".")[2]
    if isinstance(value, Handle):
        if not value.tensor.array_like:
            return None
        if name == "Parameter":
            return value.tensor.is_parameter
        if name in ("Tensor", "Variable", "ndarray") and not value.tensor.is_torch(condition):
            return None
        return name in ("Tensor", "Variable")
    if isinstance(cls, Class):
        own = value.cls if isinstance(value, Instance) else value.record if isinstance(value, Seq) else None
        return bool(own and api.inherits(own, cls))
    if isinstance(value, Const):
        return name in PYTHON_TYPES and isinstance(value.value, PYTHON_TYPES[name])
    if isinstance(value, Seq):
        return value.kind in CONTAINER_TYPES.get(name, ()) or name == "Iterable"
    if isinstance(value, Instance):
        base = name.lstrip("_").removesuffix("Nd")
        return (
            (name == "Module" and value.is_module)
            or value.native == name
            or (_is_installed(value) and value.cls is not None and value.cls.name == name)
            or (name[0] == "_" and base in value.native)
        )
    if isinstance(value, Dict):
        return name in ("dict", "Mapping", "OrderedDict")
    return name == "Callable" if isinstance(value, Function | Partial) else None if name == "type" else False


def _is_callable(value: Value) -> Value:
    is_class = isinstance(value, External) and value.name.startswith("torch.nn.")
    if is_class or isinstance(value, Function | Partial | Class):
        return TRUE
    return FALSE if isinstance(value, Const | Seq | Dict) else Plain("number")


def _type(m: Engine, args: Args, site: ast.AST) -> Value:
    value = args.first()
    if isinstance(value, Instance) and (value.cls or value.is_module):
        return value.cls or External(f"torch.nn.{value.native}")
    if isinstance(value, Seq) and value.kind in ("list", "tuple"):
        return value.record or External(f"builtins.{value.kind}")
    is_tensor = isinstance(value, Handle) and value.tensor.array_like and value.tensor.is_torch(m.condition)
    return External("torch.Tensor") if is_tensor else m.unknown()


def _has(m: Engine, owner: Value, name: str) -> bool | None:
    if not isinstance(owner, Instance):
        return False if isinstance(owner, Const) else None
    if m.load(owner, name) is not None or (owner.cls and api.class_member(m, owner.cls, name)):
        return True
    if networks.attribute(m, owner, name):
        return True
    if name == "inplace" and owner.is_module and (_is_installed(owner) or not owner.cls):
        return bool((row := table.layer(owner.native)) and row.inplace)
    return None if m.record.is_open or owner.native or (owner.cls and "?" in owner.cls.foreign) else False


def _is_installed(instance: Instance) -> bool:
    """Its class stands for a library's, and has the same name."""
    return bool(instance.cls and instance.cls.body and instance.cls.body.source.is_framework)


def _get_attribute(m: Engine, args: Args, site: ast.AST) -> Value:
    owner, default = args.first(), args.get(2)

    def named(key: Value) -> Value:
        if not isinstance(name := constant(key), str):
            m.gap("shortened", site, owner)
            return _any_attribute(m, owner)
        return (
            default if default and _has(m, owner, name) is False else api.get_attribute(m, owner, name, site)
        )

    return m.fork(args.get(1) or NONE, named)


def _any_attribute(m: Engine, owner: Value) -> Value:
    """An attribute whose name is not known: one of those that were set under such a name."""
    if isinstance(owner, Instance):
        nameless = [o for name, options in owner.slots.items() if str(name)[1:-1].isdigit() for o in options]
        if nameless:
            return m.merge(m.live(nameless))
        if table.layer(owner.native) and (weight := m.load(owner, "weight")):
            return weight
    return m.unknown()


def _set_attribute(m: Engine, args: Args, site: ast.AST) -> Value:
    owner, name, value = args.first(), constant(args.get(1)), args.get(2) or NONE
    if not isinstance(name, str):
        name = f"<{len(getattr(owner, 'slots', ()))}>"
        m.gap("shortened", site, value)
        _forget_defaults(m, owner)
    api.set_attribute(m, owner, name, value, site)
    return NONE


def _forget_defaults(m: Engine, owner: Value) -> None:
    """An attribute under an unknown name may replace any number of the object or of its class."""
    cls = owner.cls if isinstance(owner, Instance) else owner
    holder = owner.body if isinstance(owner, Class) else owner
    if not (m.record.trains and isinstance(holder, Holder)) or getattr(owner, "is_module", False):
        return
    for name in (cls.body.pending or ()) if isinstance(cls, Class) and cls.body else ():
        assert isinstance(cls, Class)
        if isinstance(default := api.class_member(m, cls, name), Const) and name not in holder.slots:
            m.put(holder, name, default)
    api.forget_numbers(m, holder)


def _has_attribute(m: Engine, args: Args, site: ast.AST) -> Value:
    name = constant(args.get(1))
    owners = m.live(options_of(args.first()))
    answers = [(guard, _has(m, owner, name) if isinstance(name, str) else None) for guard, owner in owners]
    if any(answer is None for _, answer in answers):
        return Plain("number")
    return m.merge([(guard, TRUE if answer else FALSE) for guard, answer in answers])


def _any_variable(m: Engine, args: Args, site: ast.AST) -> Value:
    if isinstance(holder := args.first(), Instance):
        return api.slots_as_dict(holder)
    frames: list[Frame] = [m.frame]
    while frames[-1].outer:
        frames.append(frames[-1].outer)
    m.gap("library", site, *frames, *args.all())
    return m.unknown()


def _vars(m: Engine, args: Args, site: ast.AST) -> Value:
    """Given an object, it shows none of the caller's variables."""
    if not args.all() or isinstance(args.first(), Instance):
        return _any_variable(m, args, site)
    m.gap("library", site, *args.all())
    return m.unknown()


def _super(m: Engine, args: Args, site: ast.AST) -> Value:
    cls = args.get(0) or (m.frame.function.owner if m.frame.function else None)
    receiver = args.get(1) or m.frame.receiver
    return Super(receiver, cls) if receiver and isinstance(cls, Class) else m.unknown()


FUNCTIONS: dict[str, Builtin] = {
    "isinstance": lambda m, args, site: is_instance(m, args.first(), args.get(1) or NONE),
    "callable": lambda m, args, site: m.fork(args.first(), _is_callable),
    "type": _type,
    "getattr": _get_attribute,
    "setattr": _set_attribute,
    "hasattr": _has_attribute,
    "super": _super,
    "vars": _vars,
    **dict.fromkeys(("locals", "globals", "eval", "exec"), _any_variable),
}
