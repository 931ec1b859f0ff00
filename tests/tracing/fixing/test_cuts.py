"""The statements that are written for a kept tensor do detach it, wherever it lies."""

import sys
from collections import deque, namedtuple
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
import torch
from inplacefix.tracing.fixing.cuts import Cuts, common_holders
from inplacefix.tracing.probe.holders import Holders
from inplacefix.tracing.recording import Step
from inplacefix.tracing.report.syntax import File

Pair = namedtuple("Pair", "count state")


@dataclass(frozen=True)
class Frozen:
    state: object


@dataclass(slots=True)
class Slotted:
    state: object


def in_layers(state):
    layers = torch.nn.Sequential(torch.nn.Tanh(), torch.nn.ReLU(), torch.nn.Tanh())
    layers[0].state, layers[2].state = state(), state()
    return layers


CONTAINERS = {
    "a queue": lambda state: deque([state(), state()], maxlen=2),
    "a list with gaps": lambda state: [None, state(), 0, state()],
    "lists of tuples": lambda state: [[(state(), state())], [(state(), state())]],
    "a dictionary with tuples as keys": lambda state: {(0, 1): state(), (1, 0): state()},
    "objects in a dictionary": lambda state: {name: SimpleNamespace(state=state()) for name in "ab"},
    "dictionaries in a tuple": lambda state: ({"h": state()}, {"h": state()}),
    "named tuples in a queue": lambda state: deque([Pair(1, state()), Pair(2, state())]),
    "a tuple with a number": lambda state: (3, state()),
    "a frozen dataclass": lambda state: Frozen(state()),
    "slots": lambda state: Slotted(state()),
    "a class": lambda state: type("Shared", (), {"state": state()}),
    "some of the layers": in_layers,
}


def tensors_with_graphs(kept):
    holders = Holders(sys._getframe())
    found = [one for one, _ in holders._reached if isinstance(one, torch.Tensor) and one.grad_fn]
    return [[tuple(Step(*step) for step in way) for way in holders.of(one)] for one in found]


@pytest.mark.parametrize("is_guarded", [False, True])
@pytest.mark.parametrize("name", CONTAINERS)
def test_no_graph_is_left(name, is_guarded):
    weight = torch.ones(2, requires_grad=True)
    variables = {"kept": CONTAINERS[name](weight.exp), "torch": torch}
    count, holders = common_holders(tensors_with_graphs(variables["kept"]), "")
    file = File("main.py", "step()\n")
    exec("\n".join(Cuts(file, file.tree.body[0], "torch", is_guarded).statements(holders)), variables)
    assert count and not tensors_with_graphs(variables["kept"])
