"""Training code of any size, for the speed benchmark.

Each program holds known faults, the last near its end, so that a run cannot look fast by giving up.
"""

from __future__ import annotations

import json

HEAD = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n"

SHARED = f"""{HEAD}

class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(width, width), nn.ReLU(inplace=True), nn.Linear(width, width))

    def forward(self, x):
        out = self.body(x)
        out += x
        return out


def optimise(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""

AGENT = """

class Critic{n}(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.trunk = Residual(width)
        self.head = nn.Linear(width, 4)

    def forward(self, state, legal):
        hidden = torch.{activation}(self.trunk(state))
        hidden += state
        values = self.head(hidden)
        values[~legal] = -1e9
        return values


def train{n}(batches, gamma=0.99):
    critic, target = Critic{n}(8), Critic{n}(8)
    optimizer = torch.optim.Adam(critic.parameters())
    steps, history = 0, {{}}
    for state, legal, action, reward, following, done in batches:
        with torch.no_grad():
            future = target(following, legal).max(1)[0]
            future[done] = 0.0
        chosen = critic(state, legal).gather(1, action).squeeze(1)
        loss = F.mse_loss(chosen, reward + gamma * future)
        optimise(optimizer, loss)
        steps += 1
        history[steps] = loss.item()
        if steps % 100 == 0:
            target.load_state_dict(critic.state_dict())
    return history
"""

LONG_HEAD = """

def train(x, mask, target, scale):
    layer, gate = nn.Linear(8, 8), nn.Linear(8, 8)
    optimizer = torch.optim.SGD([*layer.parameters(), *gate.parameters()], lr=0.1)
    state, loss = x, 0
"""
LAYER = """\
    hidden{n} = layer(state)
    hidden{n} += x
    hidden{n}[mask] = 0.0
    if scale > {n}:
        hidden{n} *= 0.5
    state = torch.tanh(hidden{n}) * torch.sigmoid(gate(state))
    loss += F.mse_loss(state, target)
"""
UPDATE = """\
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    state, loss = state.detach(), 0
"""
LONG_TAIL = """\
    out = torch.sigmoid(layer(state))
    out += x
    (loss + out.sum()).backward()
"""

GAN = """

def train_gan{n}(batches):
    generator, critic = nn.Linear(4, 8), nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 1))
    generator_opt = torch.optim.Adam(generator.parameters())
    critic_opt = torch.optim.Adam(critic.parameters())
    for real, noise in batches:
        fake = generator(noise)
        score = critic(fake).mean()
        critic_loss = score - critic(real).mean()
        critic_opt.zero_grad()
        critic_loss.backward(retain_graph=True)
        critic_opt.step()
        generator_loss = -score
        generator_opt.zero_grad()
        generator_loss.backward()
        generator_opt.step()
"""

FILL_HEAD = """

def fill(x, width):
    layer = nn.Linear(8, 8)
    table = torch.zeros(8, width)
    table[:, 0] = layer(x)
"""
COLUMN = "    table[:, {m}] = torch.sin(table[:, {n}])\n"
FILL_TAIL = "    table.sum().backward()\n"

CELL = """\
layer{n} = nn.Linear(8, 8)
optimizer = torch.optim.SGD(layer{n}.parameters(), lr=0.1)
for step in range(100):
    x = torch.randn(4, 8)
    hidden = torch.tanh(layer{n}(x))
    hidden += x
    optimizer.zero_grad()
    hidden.sum().backward()
    optimizer.step()
"""


def agents(count: int, head: str = f"{HEAD}\nfrom shared import Residual, optimise\n") -> str:
    """Networks and their training loops, with one fault: tanh saves the output that is then added to."""
    activations = ["sin"] * (count - 1) + ["tanh"]
    return head + "".join(AGENT.format(n=n, activation=name) for n, name in enumerate(activations))


def long_forward(layers: int) -> dict[str, str]:
    """One function that builds one graph, with one fault."""
    return _long_function(LAYER, layers)


def long_training(updates: int) -> dict[str, str]:
    """One function with many backwards and steps, and one fault."""
    return _long_function(LAYER + UPDATE, updates)


def _long_function(part: str, count: int) -> dict[str, str]:
    return {"train.py": HEAD + LONG_HEAD + "".join(part.format(n=n) for n in range(count)) + LONG_TAIL}


def faulty_gans(count: int) -> dict[str, str]:
    """Training functions in one file. Each steps the critic between the generator's forward and backward."""
    return {"gans.py": HEAD + "".join(GAN.format(n=n) for n in range(count))}


def indexed_writes(count: int) -> dict[str, str]:
    """One function that fills one tensor, each column from the last. Every write spoils a save."""
    return {
        "fill.py": HEAD + FILL_HEAD + "".join(COLUMN.format(n=n, m=n + 1) for n in range(count)) + FILL_TAIL
    }


def faulty_files(count: int) -> dict[str, str]:
    """Files that import one shared module. Each has a faulty write and a faulty training loop."""
    return {"shared.py": SHARED} | {f"agent{n}.py": agents(1) + GAN.format(n=n) for n in range(count)}


def notebook_cells(count: int) -> dict[str, str]:
    """One notebook, in which each cell trains and has one fault."""
    cells = [
        {"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": [], "source": lines}
        for code in (HEAD, *(CELL.format(n=n) for n in range(count)))
        for lines in [code.rstrip("\n").splitlines(keepends=True)]
    ]
    notebook = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    return {"cells.ipynb": json.dumps(notebook, indent=1) + "\n"}
