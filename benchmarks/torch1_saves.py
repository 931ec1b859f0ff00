"""Compares `SAVED_BY_TORCH_1` with the torch of the interpreter that runs this, which needs no inplacefix.

Each row must hold on the last release before its `until`. Prints those that do not, and then fails. Usage:

    python benchmarks/torch1_saves.py
"""

import runpy
import sys
import warnings
from pathlib import Path

import torch
from torch import nn

RELEASE = tuple(map(int, torch.__version__.split(".")[:2]))
TABLE = Path(__file__).resolve().parents[1] / "analysis/models/torch/ops/releases.py"
CALLS = {
    "indexing": lambda x: x[x > 1],
    "repeat": lambda x: x.repeat(1, 1, 2),
    "stack": lambda x: torch.stack([x, x]),
}


def call(name, x, in_place):
    if name in CALLS:
        return CALLS[name](x)
    settings = {"inplace": True} if in_place else {"output_size": 1} if "pool" in name.lower() else {}
    word = name.lower().replace("_", "")
    targets = {"crossentropy": [x[:, 0].detach().long()], "l1loss": [torch.ones_like(x)]}
    others = targets.get(word.replace("entropyloss", "entropy"), [])
    if name[0].isupper():
        return getattr(nn, name)(**settings)(x, *others)
    return getattr(nn.functional, name)(x, *others, **settings)


def is_saved(name, what):
    x = torch.rand(2, 4, 4, requires_grad=True) + 0.5
    result = call(name, x, what == "written")
    loss = result.sum()
    with torch.no_grad():
        (result if what == "result" else x).add_(0)
    try:
        loss.backward()
    except RuntimeError as error:
        return "inplace operation" in str(error)
    return False


def main():
    warnings.simplefilter("ignore")
    table = runpy.run_path(str(TABLE))["SAVED_BY_TORCH_1"]
    rows = {name: row for name, row in table.items() if row.until == (RELEASE[0], RELEASE[1] + 1)}
    wrong = [name for name, row in rows.items() if not all(is_saved(name, what) for what in row.saves)]
    print(f"torch {torch.__version__}: {len(rows)} rows compared, {len(wrong)} wrong", *wrong, flush=True)
    return int(bool(wrong) or not rows)


if __name__ == "__main__":
    sys.exit(main())
