"""Small programs, and ways to lay them out, for the tests of files and commands."""

import contextlib
import json
import os
import re
import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]

SETUP = "import torch\nx = torch.ones(3, requires_grad=True)\n"
BROKEN = SETUP + "y = torch.sigmoid(x)\ny += x\ny.sum().backward()\n"
REPAIRED = BROKEN.replace("y += x", "y = y + x")
# Its repair adds a line.
INDEXED = BROKEN.replace("y += x", "y[0] = x[1]")
INDEXED_REPAIRED = INDEXED.replace("y[0]", "y = y.clone()\ny[0]")
HARMLESS = BROKEN.replace("torch.sigmoid(x)", "x * 2")
# Nothing is wrong yet, and making the detach work would stop `x` from learning.
UNSAFE = SETUP + "y = x * 2\ny.detach()\n(y * x).sum().backward()\n"

LIBRARY = "import torch\n\n\ndef squash(x):\n    return torch.sigmoid(x)\n"
CLIENT = "from library import squash\n" + BROKEN.replace("torch.sigmoid", "squash")
# The write is in the imported file, and the save and the backward in the one that imports it.
WRITER = "def bump(y, x):\n    y += x\n    return y\n"
WRITER_CLIENT = "from writer import bump\n" + BROKEN.replace("y += x", "y = bump(y, x)")


def lay_out(files):
    for name, content in files.items():
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def notebook(*cells, **dump_options):
    """A cell is its code, or a pair of its type and its source."""

    def cell(given):
        kind, source = ("code", given) if isinstance(given, str) else given
        extras = {"execution_count": 1, "outputs": [{"output_type": "stream", "text": ["y += x\n", "é"]}]}
        lines = source.splitlines(keepends=True)
        return {"cell_type": kind, **(extras if kind == "code" else {}), "metadata": {}, "source": lines}

    document = {"cells": [cell(given) for given in cells], "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    return json.dumps(document, **{"indent": 1, "ensure_ascii": False, **dump_options}).encode() + b"\n"


def code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (CHECKOUT / "docs" / page).read_text(), re.M | re.S)


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, timeout=300, **options)


@contextlib.contextmanager
def working_in(folder):
    """`contextlib.chdir`, which Python 3.10 lacks."""
    home = os.getcwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(home)
