"""Turns results into plain JSON values and back, led by their type annotations.

Decoding makes only the types that an annotation names, and their subclasses, so the data cannot choose code.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

Decoder = Callable[[Any], Any]
_SCALARS = (str, int, bool, float, NoneType)


def encode(value: object) -> object:
    """Raises TypeError for what has no plain form."""
    if type(value) in _SCALARS:
        return value
    if type(value) in (tuple, list, set, frozenset):
        return list(map(encode, value))  # type: ignore[call-overload]
    return {type(value).__name__: [encode(getattr(value, name)) for name in _field_names(type(value))]}


def decode(data: object, annotation: Any) -> Any:
    """Raises ValueError for data of another shape."""
    try:
        return _decoder(annotation)(data)
    except (TypeError, KeyError, AttributeError, NameError) as error:
        raise ValueError(f"not a {annotation}") from error


def _field_names(kind: Any) -> tuple[str, ...]:
    if issubclass(kind, tuple):
        return tuple(kind._fields)
    return tuple(field.name for field in dataclasses.fields(kind))


def _expect(holds: bool, data: Any) -> Any:
    if not holds:
        raise ValueError(f"unexpected {type(data).__name__}")
    return data


@cache
def _decoder(annotation: Any) -> Decoder:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation in _SCALARS:
        return lambda data: _expect(type(data) is annotation, data)
    if origin is Literal:
        return lambda data: _expect(data in arguments, data)
    if origin in (Union, UnionType):
        return lambda data: _first_that_fits(data, arguments)
    if origin is tuple and arguments[-1] is not ...:
        parts = list(map(_decoder, arguments))
        return lambda data: tuple(_each(parts, data))
    if origin in (tuple, list, set, frozenset):
        item = _decoder(arguments[0])
        return lambda data: origin(map(item, _expect(type(data) is list, data)))
    return lambda data: _instance(data, annotation)


def _each(decoders: list[Decoder], data: Any) -> list[Any]:
    return [decoder(part) for decoder, part in zip(decoders, _expect(type(data) is list, data), strict=True)]


def _first_that_fits(data: Any, options: tuple[Any, ...]) -> Any:
    for option in options[:-1]:
        try:
            return decode(data, option)
        except ValueError:
            continue
    return decode(data, options[-1])


def _instance(data: Any, base: type) -> Any:
    ((name, fields),) = data.items()
    kind, decoders = _class_named(name, base)
    return kind(*_each(decoders, fields))


@cache
def _class_named(name: str, base: type) -> tuple[type, list[Decoder]]:
    kind = {kind.__name__: kind for kind in _family(base)}[name]
    hints = get_type_hints(kind)
    return kind, [_decoder(hints[field]) for field in _field_names(kind)]


def _family(base: type[object]) -> Iterator[type]:
    yield base
    for subclass in base.__subclasses__():
        yield from _family(subclass)
