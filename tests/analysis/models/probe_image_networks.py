"""Prints, as JSON, what a full backward hook on each layer does to the networks that the arguments make.

It has a process of its own, since other libraries behave otherwise once torchvision can be imported.
"""

import json
import sys
from types import ModuleType

import torch


def is_refused(model, layer):
    with layer.register_full_backward_hook(lambda *_: None):
        try:
            model(torch.randn(1, 3, 64, 64, requires_grad=True))
        except RuntimeError as error:
            if "BackwardHookFunction" not in str(error):
                raise
            return True
    return False


def verdicts(model):
    layers = list(model.eval().named_modules())[1:]
    # The middle repeats the same blocks.
    layers = dict(layers[:16] + layers[-14:])
    refused = {name for name, layer in layers.items() if is_refused(model, layer)}
    for module in model.modules():
        if hasattr(module, "inplace"):
            module.inplace = False
    return {
        name: "works" if name not in refused else "no flag" if is_refused(model, layer) else "flags"
        for name, layer in layers.items()
    }


if __name__ == "__main__":
    # These two describe torchvision's compiled ops, which load only beside the build of torch that they were
    # compiled for. The networks are plain Python and use none of them.
    for name in ("torchvision._meta_registrations", "torchvision._autograd_registrations"):
        sys.modules[name] = ModuleType(name)
    libraries = {name: __import__(name) for name in ("torchvision", "timm")}
    json.dump({made: verdicts(eval(made, libraries)) for made in sys.argv[1:]}, sys.stdout)
