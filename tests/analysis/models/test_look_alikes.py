"""Calls that look like an op on a tensor that saves, and are something else."""

import pytest
from inplacefix.analysis.pipeline.analyse import analyse
from inplacefix.analysis.project.project import Project

from tests.helpers.sample_programs import lay_out

ENCODER = """import torch
from torch.nn.utils.rnn import pack_sequence, pad_packed_sequence


class Encoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = torch.nn.LSTM(3, 3)
        self.drop = torch.nn.Dropout(0.2, inplace=True)

    def forward(self, words):
        output, _ = self.lstm({})
        self.drop(output[0])
        return {}
"""


def findings(code):
    return analyse(Project("/p", {"/p/main.py": code})).findings


@pytest.mark.parametrize(
    ("given", "returned", "is_cloned"),
    [
        ("pack_sequence(words)", "pad_packed_sequence(output)", False),
        ("words", "pad_packed_sequence(output)", False),
        ("words", "output", True),
    ],
)
def test_a_packed_sequence_has_no_clone(cli, folder, given, returned, is_cloned):
    lay_out({"main.py": ENCODER.format(given, returned)})
    assert len(findings(ENCODER.format(given, returned))) == 1
    assert ("output.clone()" in cli("apply", "--diff").text) == is_cloned


@pytest.mark.parametrize(("out", "count"), [("None", 1), ("torch.empty(2)", 0)])
def test_an_op_with_a_destination_saves_nothing(out, count):
    code = f"""import torch
class Search(torch.nn.Module):
    def forward(self, x):
        index = torch.zeros(2).long()
        scores = torch.gather(x, 0, index, out={out})
        index.add_(2)
        return scores
"""
    assert len(findings(code)) == count


@pytest.mark.parametrize(("body", "count"), [("self.h.detach_()", 0), ("return State(self.h.detach())", 1)])
def test_a_detach_method_of_the_project_may_work_in_place(body, count):
    code = f"""import torch
class State:
    def detach(self):
        {body}

def train(model, batches, state):
    for x in batches:
        loss, state = model(x, state)
        loss.backward()
        state.detach()
"""
    assert len(findings(code)) == count
