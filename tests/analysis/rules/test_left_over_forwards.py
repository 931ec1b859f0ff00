"""Copies of the weights would let a loss go on using the result of an earlier round."""

from inplacefix.analysis.pipeline.analyse import analyse
from inplacefix.analysis.project.project import Project

PHASES = """import torch
from torch import nn

encoder, decoder = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)), nn.Linear(2, 2)
first = torch.optim.SGD(encoder.parameters(), lr=0.1)
second = torch.optim.SGD([*encoder.parameters(), *decoder.parameters()], lr=0.1)
for phase in ("labelled", "unlabelled"):
    x = torch.randn(3, 2)
    first.zero_grad()
    second.zero_grad()
    if phase == "labelled":
        outputs = decoder(encoder(x))
        front = outputs[:, 0]
        front.sum().backward(retain_graph=True)
        first.step()
    else:
        outputs = decoder(encoder(x))
        (front - x[:, 0]).square().sum().backward()
        second.step()
"""


def test_a_result_that_a_later_round_forgets_to_renew_gets_no_copies_by_default():
    (finding,) = analyse(Project("/p", {"/p/main.py": PHASES})).findings
    assert finding.severity == "error"
    assert not any(made.safe and "saved_tensors_hooks" in made.summary for made in finding.repairs)
    assert any("earlier round" in (made.doubt or "") for made in finding.repairs)
