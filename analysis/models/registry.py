"""Which file models which library, and the questions that such a model may answer."""

from __future__ import annotations

import ast
import importlib
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cache

from ..engine.api import Engine
from ..record.values import Args, Instance, Value

# Each model with the top-level packages that it knows. Where two know one, the earlier is asked first.
MODELS: dict[str, Collection[str]] = {
    "accelerate": {"accelerate"},
    "arrays": {"numpy", "scipy", "pandas", "cv2", "sklearn"},
    "einops": {"einops"},
    "fabric": {"lightning", "lightning_fabric"},
    "image_networks": {"torchvision", "timm", "torch"},
    "lightning": {"lightning", "pytorch_lightning"},
    "peft": {"peft"},
    "reporting": {"tqdm", "tensorboardX", "matplotlib", "seaborn", "wandb", "visdom"},
    "transformers": {"transformers"},
    "transformers_trainer": {"transformers"},
    "python": {*sys.stdlib_module_names, "munch"},
    "pytorch": {"torch"},
}
# A parameter that is annotated with one of these classes is given a new object of it.
PASSED_IN = ("Accelerator", "Fabric")


@dataclass(frozen=True)
class ClassModel:
    """A class of a library. Where a hook gives None, the object is treated as any other of torch's."""

    # Runs the constructor, for a class of the project that extends this one.
    initialise: Callable[[Engine, Instance, Args, ast.AST], None] | None = None
    attribute: Callable[[Engine, Instance, str, ast.AST], Value | None] | None = None
    # Runs a method that `attribute` gave as a `Method`.
    method: Callable[[Engine, Instance, str, Args, ast.AST], Value | None] | None = None
    # Runs the framework's loop in place of this method, which has no caller in sight. False if it does not.
    drive: Callable[[Engine, Instance, str, ast.AST], bool] | None = None


@dataclass(frozen=True)
class Library:
    """What a model defines as `LIBRARY`."""

    # Calls a function or a class, by its qualified name. A call for which it gives None is a gap.
    call: Callable[[Engine, str, Args, ast.AST], Value | None]
    # By `Instance.native`, which `call` or `adopt` sets.
    classes: Mapping[str, ClassModel] = field(default_factory=dict)
    # Marks a new object of a class of the project, given the qualified name of a base. False if not its own.
    adopt: Callable[[Instance, str], bool] = lambda instance, base: False
    # Whether `from module import *` binds the name.
    exports: Callable[[str, str], bool] = lambda module, name: False


# Those of the models that have been loaded.
_classes: dict[str, ClassModel] = {}
_NO_MODEL = ClassModel()


def class_of(instance: Instance) -> ClassModel:
    return _classes.get(instance.native, _NO_MODEL)


@cache
def owners(package: str) -> list[Library]:
    """A model is loaded once a program uses one of its packages."""
    names = [name for name, packages in MODELS.items() if package in packages]
    libraries = [importlib.import_module(f".{name}", __package__).LIBRARY for name in names]
    for library in libraries:
        _classes.update(library.classes)
    return libraries
