"""Whether a run has a graph that outlives an update, also where torch would let that pass."""

from __future__ import annotations

from ...record.outdated import stale_graphs
from ...record.study import Study


def detect(study: Study) -> bool:
    return len(study.passes.real) > 1 and bool(study.once(stale_graphs))
