"""A write to a tensor that needs no gradient itself. The rewrites are those of its form."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ...findings import Finding
from ...record.faults import Fault
from ...record.graph import Write
from ...record.study import Study
from ...safety.obligations import Evidence
from ..rule_parts import Rule


def _is_buffer(write: Write, faults: Sequence[Fault]) -> bool:
    if write.kind in ("weights", "lookup"):
        return True
    return bool(faults) and faults[0].save.handle.tensor.node is None and not write.target_grad


def _find(study: Study, evidence: Evidence) -> Iterable[Finding]:
    if not study.record.replicas:
        return ()
    from .broadcasts import findings

    return findings(study, evidence, RULE.name)


RULE = Rule("buffer-write", 30, _is_buffer, find=_find)
