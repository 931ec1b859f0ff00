"""What tracing costs: CPU time against a plain run and anomaly mode, and memory over 1,000 steps.

python benchmarks/trace_cost.py
"""

from __future__ import annotations

import contextlib
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from inplacefix.tracing import trace
from torch import nn

REPEATS = 15
STEPS = 50
MEMORY_STEPS = 1000
Step = Callable[[], None]


def mlp(inputs: int, width: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 10)
    )


def conv_net() -> nn.Module:
    blocks = [
        layer
        for channels in ((3, 8), (8, 16))
        for layer in (
            nn.Conv2d(*channels, 3, padding=1),
            nn.BatchNorm2d(channels[1]),
            nn.ReLU(True),
            nn.MaxPool2d(2),
        )
    ]
    return nn.Sequential(*blocks, nn.Flatten(), nn.Linear(16 * 4 * 4, 10))


MODELS: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {
    "MLP 784-256-256-10, batch 64": (lambda: mlp(784, 256), (64, 784)),
    "MLP 64-64-64-10, batch 64": (lambda: mlp(64, 64), (64, 64)),
    "conv net, batch 16 of 3x16x16": (conv_net, (16, 3, 16, 16)),
}
MODES: dict[str, Callable[[], Any]] = {
    "plain": contextlib.nullcontext,
    "trace": trace,
    "anomaly": lambda: torch.autograd.set_detect_anomaly(True),
}


def training_step(name: str, *, faulty: bool = False) -> Step:
    build, shape = MODELS[name]
    model = build()
    optimizer = torch.optim.Adam(model.parameters())

    def step() -> None:
        scores = model(torch.randn(shape))
        if faulty:
            scores = scores.tanh()
            scores *= 2
        optimizer.zero_grad()
        nn.functional.cross_entropy(scores, torch.randint(10, shape[:1])).backward()
        optimizer.step()

    return step


def time_ratios(step: Step) -> dict[str, float]:
    """The modes take turns, so that a busy machine weighs on all alike."""
    ratios: dict[str, list[float]] = {mode: [] for mode in MODES}
    for _ in range(REPEATS):
        seconds = {}
        for mode, context in MODES.items():
            with context():
                start = time.process_time()
                for _ in range(STEPS):
                    step()
                seconds[mode] = time.process_time() - start
        for mode in MODES:
            ratios[mode].append(seconds[mode] / seconds["plain"])
    return {mode: statistics.median(values) for mode, values in ratios.items()}


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def memory_growth(step: Step) -> tuple[float, int]:
    """Resident megabytes and Python's allocated blocks gained between step 100 and step 1,100."""
    with trace():
        for _ in range(100):
            step()
        megabytes, blocks = resident_megabytes(), sys.getallocatedblocks()
        for _ in range(MEMORY_STEPS):
            step()
        return resident_megabytes() - megabytes, sys.getallocatedblocks() - blocks


def command_ratio(name: str) -> float:
    """The whole command, start-up included, against `python` on the same script of 50 steps."""
    script = f"import sys\nsys.path.insert(0, {str(Path(__file__).parent)!r})\nimport trace_cost\n"
    script += f"step = trace_cost.training_step({name!r})\nfor _ in range({STEPS}):\n    step()\n"
    tracer = ["-m", "inplacefix.cli", "trace", "--python", sys.executable]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.py").write_text(script)

        def seconds(*prefix: str) -> float:
            start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            subprocess.run([sys.executable, *prefix, "train.py"], cwd=folder, check=True, capture_output=True)
            return float(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start)

        return statistics.median(seconds(*tracer) / seconds() for _ in range(3))


def main() -> None:
    print(
        "| Model | trace | anomaly mode | whole command | MB gained | with a fault a step | blocks gained |"
    )
    print("|---|---|---|---|---|---|---|")
    for name in MODELS:
        ratios = time_ratios(training_step(name))
        clean, faulty = (memory_growth(training_step(name, faulty=faulty)) for faulty in (False, True))
        print(
            f"| {name} | {ratios['trace']:.2f}x | {ratios['anomaly']:.2f}x | {command_ratio(name):.2f}x "
            f"| {clean[0]:.1f} | {faulty[0]:.1f} | {max(clean[1], faulty[1])} |",
            flush=True,
        )


torch.set_num_threads(1)
if __name__ == "__main__":
    main()
