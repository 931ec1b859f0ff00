"""Turns the record of one run into findings. Most runs have none, so the rules are loaded only on demand."""

from __future__ import annotations

import ast
import importlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

from ..findings import Finding, Place
from ..record import wording
from ..record.faults import Fault, is_forbidden
from ..record.graph import Write
from ..record.history import is_constructing
from ..record.record import Record
from ..record.study import Study
from ..record.values import in_forward
from . import RULES, has_detector
from .certainty import Certainty, certainty_of, dismissed_by_name, writes_without_graph


class Diagnosis:
    def __init__(self, record: Record, notes: bool) -> None:
        self.study = study = Study(record)
        self.note_places: set[Place] = set()
        self.findings: list[Finding] = []
        # The places of the findings that stand only if a caller wants a gradient.
        self.presumed: set[Place] = set()
        self.unexamined = list(writes_without_graph(study))
        self._grounds = {fault: certainty_of(study, fault) for fault in study.spoiled}
        reported = list(self._writes_to_report(notes))
        retains = any(backward.retains for backward in study.passes.real)
        trains = any((study.stale, study.shared, record.discards, record.replicas, retains))
        trains = trains or any(detect(study) for detect in _detectors())
        if reported or trains:
            from ..safety.evidence import RecordEvidence

            evidence = RecordEvidence(study)
        if reported:
            from .write_findings import write_finding

            for writes, faults in reported:
                finding = write_finding(study, evidence, writes, faults)
                self.findings.append(self._qualified(finding, writes, faults))
        if trains:
            from .graph_findings import graph_findings, hidden_faults

            self.findings += graph_findings(study, evidence)
            self.unexamined += hidden_faults(study)
        self.note_places |= {finding.place for finding in self.findings if finding.severity == "note"}

    def _writes_to_report(self, notes: bool) -> Iterator[tuple[list[Write], list[Fault]]]:
        """The executions of each writing statement, with their faults."""
        by_write: dict[Write, list[Fault]] = {}
        has_traceback = self.study.record.project.symptom is not None
        for fault, certainty in self._grounds.items():
            if certainty is Certainty.NAMED_HARMLESS and not has_traceback:
                self.unexamined.append(dismissed_by_name(self.study, fault))
            elif certainty in (Certainty.SHOWN, Certainty.PRESUMED) or (
                has_traceback and certainty is not Certainty.NONE
            ):
                by_write.setdefault(fault.write, []).append(fault)
        groups: dict[ast.AST, list[Write]] = {}
        for write in self.study.record.writes:
            if write in by_write or write.kind not in ("weights", "lookup"):
                origin = write.flag.origin if write.flag else None
                groups.setdefault(origin[1] if origin else write.site, []).append(write)
        for writes in groups.values():
            faults = [fault for write in writes for fault in by_write.get(write, ())]
            if faults or any(
                is_forbidden(write) and not self._repeats_setup(write, writes) for write in writes
            ):
                yield writes, faults
            elif any(map(_is_in_graph, writes)) and not any(map(is_forbidden, writes)):
                self.note_places.add(wording.write_place(writes[0]))
                if notes:
                    yield writes, []

    def _qualified(self, finding: Finding, writes: list[Write], faults: list[Fault]) -> Finding:
        certainty = {self._grounds[fault] for fault in faults}
        if not faults or Certainty.SHOWN in certainty or any(map(is_forbidden, writes)):
            return finding
        if Certainty.PRESUMED in certainty:
            self.presumed.add(finding.place)
            return finding
        return replace(finding, severity="warning", needs_traceback=True)

    def _repeats_setup(self, write: Write, executions: list[Write]) -> bool:
        """The constructor ran this method well, and calling it once more is only the driver's idea."""
        first, frame = executions[0], write.run.frame
        is_entry = self.study.record.is_open and frame.caller is write.run.stack()[0]
        ran_well = is_constructing(first.run) and not is_forbidden(first)
        return is_entry and ran_well and not is_constructing(write.run)


@cache
def _detectors() -> list[Callable[[Study], object]]:
    folders = (rule.replace("-", "_") for rule in RULES if has_detector(rule))
    return [importlib.import_module(f".{folder}.detect", __package__).detect for folder in folders]


def _is_in_graph(write: Write) -> bool:
    node = write.handle.tensor.node
    if not (write.recorded and node and write.handle.tensor.array_like):
        return False
    if write.run.frame.source.is_framework:
        return False
    if write.handle.tensor.is_clone:
        return False  # That is the repair, and is no more worth a note than any out-of-place op.
    return node.needs_grad or node.weighted or in_forward(write.run) or write.handle.tensor.from_network
