"""Guesses from names."""

from __future__ import annotations

# What these names mean in a pasted fragment that lacks its imports.
CUSTOMARY = {
    "torch": "torch",
    "T": "torch",
    "th": "torch",
    "nn": "torch.nn",
    "F": "torch.nn.functional",
    "optim": "torch.optim",
    "Variable": "torch.autograd.Variable",
    "np": "numpy",
    "math": "math",
    "random": "random",
    "copy": "copy",
}
