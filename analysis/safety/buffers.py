"""What it owes to stop DistributedDataParallel from copying buffers between processes."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ..project.project import Project
from ..record.record import Replica
from ..record.values import Instance
from ..record.weights import held_weights, modules
from .obligations import Objection, Obligation

OWN_BUFFER = re.compile(r"\b(register_buffer|Buffer)\(")


@dataclass(eq=False, repr=False)
class KeepsGradients(Obligation):
    """A batch norm trains without its statistics, and those of the first process stay as they were."""

    kind = "buffers"
    replica: Replica
    project: Project

    def objection(self) -> Objection:
        network = self.replica.network
        has_only_statistics = (
            isinstance(network, Instance)
            and not any(handle.tensor.owner for handle in held_weights(network))
            and not any(("<buffer>", key) in part.slots for part in modules(network) for key in part.slots)
        )
        # By convention a library's network has no buffers but statistics and constants.
        has_only_statistics |= not any(OWN_BUFFER.search(text) for text in self.project.texts.values())
        return Objection("each process would then keep statistics of its own", may_work=has_only_statistics)
