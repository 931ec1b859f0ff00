"""The types in a saved object that `torch.load` must be told of, as the loading file can name them."""

from __future__ import annotations

import ast
import re

from ....project.source import Source
from ....record.facts import Fact, noted
from ....record.graph import Handle, identity
from ....record.study import Study
from ....record.values import Choice, Class, Const, Dict, Instance, Plain, Seq, Value
from ... import syntax

# These hold further classes, or are not of `torch.nn`.
NOT_PLAIN = re.compile("Attention|Transformer|Lazy|Distributed|Optimizer|Scheduler|GradScaler|DataLoader")
DTYPES = {"float64": ["Float64"], "float32": ["Float32"], "bool": ["Bool"], "uint8": ["UInt8"]}
USUAL_DTYPES = ["Float64", "Float32", "Int64"]


class Contents:
    def __init__(self, study: Study, source: Source, site: ast.expr, torch: str) -> None:
        self._study, self._source, self._site = study, source, site
        self._nn = next(iter(sorted(syntax.imported_as(source, "torch.nn") - {"torch.nn"})), f"{torch}.nn")
        self._seen: set[Value] = set()
        self._plain = {identity(s.value) for s in study.record.operations if s.name == "state_dict"}
        self.names: dict[str, None] = {}
        # For the message.
        self.kinds: dict[str, None] = {}
        # Every value is known, and the file has a name for its type.
        self.is_complete = True

    def add(self, value: Value) -> None:
        if value in self._seen or isinstance(value, Const) or identity(value) in self._plain:
            return
        self._seen.add(value)
        inner: list[tuple[int, Value]] = []
        if isinstance(value, Choice):
            inner = value.options
        elif isinstance(value, Seq):
            inner = value.entries
            self.is_complete &= not (value.bounded or value.fields)
        elif isinstance(value, Dict | Instance):
            inner = [option for key, held in value.slots.items() if str(key)[:1] != "<" for option in held]
            if isinstance(value, Instance):
                self._add_object(value)
                inner += [(0, value.content)] if value.content else []
        else:
            for fact in noted(self._study.record.facts, value):
                self._add_plain(value, fact)
        for _, part in inner:
            self.add(part)

    def _add_object(self, instance: Instance) -> None:
        self.kinds["a whole network" if instance.is_module else "an object"] = None
        if instance.cls:
            self._add_class(instance.cls)
        elif instance.is_module and not NOT_PLAIN.search(instance.native):
            self.names[f"{self._nn}.{instance.native}"] = None
        else:
            self.is_complete = False

    def _add_class(self, cls: Class) -> None:
        source = self._source
        bindings = source.bindings(source.tree).get(cls.name, [])
        is_in_time = source.scope_of(self._site) is not source.tree or all(
            statement.lineno < self._site.lineno for statement in bindings
        )
        is_named = len(bindings) == 1 and (bindings[0] is cls.node or isinstance(bindings[0], ast.ImportFrom))
        self.is_complete &= is_named and is_in_time and "?" not in cls.foreign
        self.names[cls.name] = None

    def _add_plain(self, value: Value, fact: Fact) -> None:
        if fact.kind in ("array", "scalar"):
            self.kinds["numpy values"] = None
            numpy = next(iter(sorted(syntax.imported_as(self._source, "numpy"))), "")
            self.is_complete &= bool(numpy) and fact.dtype != "other"
            makers = ["_core.multiarray.scalar"] * (not fact.has_axes)
            makers += ["ndarray", "_core.multiarray._reconstruct"] * (fact.kind == "array")
            dtypes = [f"dtypes.{name}DType" for name in DTYPES.get(fact.dtype, USUAL_DTYPES)]
            self.names |= dict.fromkeys(f"{numpy}.{name}" for name in (*makers, "dtype", *dtypes))
        elif fact.kind == "settings":
            self.kinds["parsed arguments"] = None
            modules = {
                alias.name
                for one in syntax.nodes_of(self._source, ast.Import)
                for alias in one.names
                if not alias.asname
            }
            self.is_complete &= "argparse" in modules
            self.names["argparse.Namespace"] = None
        elif not fact.kind:
            is_tensor = isinstance(value, Handle) and value.tensor.is_torch(0)
            self.is_complete &= is_tensor or (isinstance(value, Plain) and value.kind != "array")
