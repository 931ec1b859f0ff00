"""A short stable-baselines3 SAC run must give no error under `trace`, and the same weights as without.

pip install stable-baselines3==2.9.2
python benchmarks/trace_sac.py
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

PROGRAM = """
import sys

import torch
from stable_baselines3 import SAC

torch.set_num_threads(1)
model = SAC("MlpPolicy", "Pendulum-v1", learning_starts=50, batch_size=32, seed=0, device="cpu")
model.learn(150)
torch.save(model.policy.state_dict(), sys.argv[1])
"""


def main() -> int:
    tracer = ["-m", "inplacefix.cli", "trace", "--python", sys.executable, "--format", "json"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sac.py").write_text(PROGRAM)
        subprocess.run([sys.executable, "sac.py", "plain.pt"], cwd=folder, check=True)
        command = [sys.executable, *tracer, "--no-contain", "--max-backwards", "0", "sac.py", "traced.pt"]
        result = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=False)
        plain, traced = (torch.load(Path(folder, name)) for name in ("plain.pt", "traced.pt"))
    findings = json.loads(result.stdout)["findings"]
    equal = sum(torch.equal(plain[name], traced[name]) for name in plain)
    print(f"{len(findings)} findings; {equal} of {len(plain)} weight tensors are equal bit for bit")
    return int(bool(result.returncode) or equal != len(plain))


if __name__ == "__main__":
    sys.exit(main())
