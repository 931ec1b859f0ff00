"""What the probe measures in the runs of `--fix`, as evidence for a repair."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Fingerprint(NamedTuple):
    shape: tuple[int, ...]
    # The machine epsilon of the tensor's type.
    precision: float
    # The squared norm, two projections, and the number of entries that are not finite.
    sums: tuple[float, float, float, float]


class BackwardPass(NamedTuple):
    losses: list[Fingerprint]
    gradients: list[Fingerprint]


class Loss(NamedTuple):
    values: list[Fingerprint]
    # The groups of weights that it was computed from, each with how often it had been updated.
    versions: frozenset[tuple[str, int]]


class Reading(NamedTuple):
    value: Fingerprint
    # A checksum of the versions of weights that reach it other than through a loss.
    meaning: int
    # Weights reach it, and only through losses or their terms.
    is_loss: bool


# By optimizer, the gradients of its parameters at each step.
Steps = dict[int | str, list[list[Fingerprint]]]


@dataclass
class Measurements:
    passes: list[BackwardPass] = field(default_factory=list)
    # The values that left torch before each backward, and after the last.
    readouts: list[Fingerprint] = field(default_factory=list)
    # A checksum of the random generators at the same moments.
    draws: list[int] = field(default_factory=list)
    steps: Steps = field(default_factory=dict)
    # The same up to the first error or stale step, if there was one.
    worked: Steps | None = None
    # Whether one used a gradient that came through nodes from before that optimizer's last step.
    has_stale_step: bool = False
    # The rest is known only where the weights were held still.
    # By weight, its gradient at each write that is no optimizer's.
    updates: Steps = field(default_factory=dict)
    losses: list[Loss] = field(default_factory=list)
    buffers: list[Fingerprint] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    # Whether `readings` goes on to the end of the run.
    read_all: bool = False
    held_still: bool = False

    def note_error(self) -> None:
        if self.worked is None:
            self.worked = {optimizer: list(steps) for optimizer, steps in self.steps.items()}

    def take(self, event: Mapping[str, Any]) -> None:
        match event["event"]:
            case "backward":
                self.passes.append(BackwardPass(_all(event["losses"]), _all(event["gradients"])))
            case "readouts":
                self.readouts.append(_one(event["entry"]))
                self.draws.append(event["draws"])
            case "step":
                if event.get("stale"):
                    self.has_stale_step = True
                    self.note_error()
                steps = self.steps if isinstance(event["optimizer"], int) else self.updates
                steps.setdefault(event["optimizer"], []).append(_all(event["gradients"]))
            case "loss":
                self.losses.append(Loss(_all(event["entries"]), frozenset(map(tuple, event["versions"]))))
            case "buffers":
                self.buffers.append(_one(event["entry"]))
            case "held":
                self.readings = [Reading(_one(entry), *rest) for entry, *rest in event["readings"]]
                self.read_all, self.held_still = event["read_all"], not event["moved"]


def _one(entry: Mapping[str, Any]) -> Fingerprint:
    return Fingerprint(tuple(entry["shape"]), entry["precision"], tuple(entry["sums"]))


def _all(entries: list[Mapping[str, Any]]) -> list[Fingerprint]:
    return [_one(entry) for entry in entries]
