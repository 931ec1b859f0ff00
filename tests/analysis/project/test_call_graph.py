"""What the call graph says that a function can do."""

import pytest
from inplacefix.analysis.project.call_graph import CallGraph, Effect
from inplacefix.analysis.project.project import Project

LIBRARY = """
import torch
from torch import nn
from torch.autograd import grad as gradient
from torch.nn import Tanh


def make():
    return Tanh()


class Agent:
    def act(self):
        return 1

    def learn(self, loss):
        loss.backward()


class Net(nn.Module):
    pass
"""


def effects_of(body, signature=""):
    main = f"import library\nfrom library import *\nfrom torch import nn\ndef f({signature}):\n    {body}\n"
    project = Project("/p", {"/p/library.py": LIBRARY, "/p/main.py": main})
    graph, function = CallGraph(project), project.parse("/p/main.py").tree.body[-1]
    each = (Effect.BACKWARD, Effect.STEP, Effect.BUILD, Effect.LOOKUP)
    return {effect.name for effect in each if graph.may(effect, "/p/main.py", function)}


@pytest.mark.parametrize(
    ("body", "effects"),
    [
        ("make()", {"BUILD"}),
        ("library.make()", {"BUILD"}),
        ("Net()", {"BUILD"}),
        ("x.requires_grad = True", {"BUILD"}),
        ("zeros(3, requires_grad=True)", {"BUILD"}),
        ("Agent().learn(1)", {"BACKWARD"}),
        ("trainer.train()", {"BACKWARD"}),
        ("optimizer.step()", {"STEP"}),
        ("eval(name)", {"LOOKUP"}),
        ("getattr(library, name)()", {"BUILD"}),
        ("Agent().act()", set()),
        ("other.learn(1)", set()),
        ("env.step(action)", set()),
        ("net.eval()", set()),
        ("zeros(3, requires_grad=False)", set()),
        ("isinstance(x, (Net, nn.Linear))", set()),
        ("'Calls make() and loss.backward().'", set()),
        ("make = 1; print(make)", set()),
    ],
)
def test_effects_are_found_through_callees(body, effects):
    assert effects_of(body) == effects


def test_an_annotation_runs_nothing_but_a_default_may():
    assert effects_of("pass", "net: nn.Module") == set()
    assert effects_of("pass", "layer=nn.ReLU") == {"BUILD"}
