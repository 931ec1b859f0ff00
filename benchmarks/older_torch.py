"""Compares the op table with the torch of the interpreter that runs this, which may be any torch 2.

Prints each row that names too few saves, and then fails. Usage, where inplacefix can be imported:

    python benchmarks/older_torch.py
"""

import sys
import warnings
from contextlib import suppress
from pathlib import Path

import torch
from inplacefix.analysis.models.torch.ops.releases import SAVED_EARLIER

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.analysis.models.ops.op_probe import can_need_gradient, claimed, gradient_patterns, observe
from tests.analysis.models.ops.op_subjects import SELECTED_BY_GRADIENT, SUBJECTS

RELEASE = tuple(map(int, torch.__version__.split(".")[:2]))


def observations(subject):
    for sample in subject.samples.values():
        # This release lacks the op, or one of the sample's arguments.
        with suppress(AttributeError, TypeError, RuntimeError, ValueError, AssertionError):
            operands = sample((), torch.float32).operands
            names = [n for n in operands if can_need_gradient(operands[n]) and n not in subject.op.constants]
            for needs in gradient_patterns(names):
                if all(name in needs for name in names if (subject.label, name) in SELECTED_BY_GRADIENT):
                    yield observe(sample(needs, torch.float32), needs)


def main():
    warnings.simplefilter("ignore")
    if not hasattr(torch.autograd.graph, "get_gradient_edge"):
        torch.autograd.graph.get_gradient_edge = lambda tensor: tensor
    compared, wrong, borne_out = 0, 0, set()
    for label, subject in SUBJECTS.items():
        op, seen = subject.op, list(observations(subject))
        compared += any(one.needs for one in seen)
        more = {what for one in seen for what in one.saved - claimed(op, one.needs, len(one.outputs))}
        if (earlier := SAVED_EARLIER.get(op.name)) and earlier.until > RELEASE and more == set(earlier.saves):
            borne_out.add(op.name)
        elif more:
            wrong += 1
            print(f"{label} also saves {', '.join(sorted(more))}")
    for name, earlier in SAVED_EARLIER.items():
        if earlier.until > RELEASE and name not in borne_out:
            wrong += 1
            print(f"{name} does not save what releases.py says")
    print(f"torch {torch.__version__}: {compared} rows with a gradient compared, {wrong} wrong")
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
