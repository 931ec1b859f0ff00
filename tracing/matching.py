"""Which static findings speak of a traced fault. They know the cause and the repair; the run, the facts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from ..analysis.findings import Finding, Place, Related
from .events import Stack, TracedFault
from .narrator import Narrator

# The lines of the traced text that a place stands for.
Lines = Callable[[Place], Iterable[int]]


def own_lines(place: Place) -> range:
    return range(place.line, place.end_line + 1)


def corresponds(finding: Finding, fault: TracedFault, lines: Lines = own_lines) -> bool:
    if finding.severity == "note" or fault.kind == "silent":
        return False

    def on(role: str, *stacks: Stack) -> bool:
        places = [related.place for related in finding.related if related.role == role]
        if role == "written":
            places.append(finding.place)
        passed = {
            (frame.path, line) for stack in stacks for frame in stack for line in {frame.line, frame.end_line}
        }
        return any((place.path, line) in passed for place in places for line in lines(place))

    if finding.in_framework and (fault.kind == "freed" or fault.on_weights):
        return on("saved", fault.saved)
    if fault.kind == "freed":
        return finding.training_rank is not None and on("backward", fault.backward)
    if fault.is_stale_view:
        return on("used", fault.written)
    if fault.kind == "unseen-write":
        return on("backward", fault.backward) and (not fault.saved or on("saved", fault.saved))
    if fault.on_weights and finding.training_rank is not None:
        return on("written", fault.written) or (on("saved", fault.saved) and on("backward", fault.backward))
    return on("written", fault.written, fault.flag)


def merge(narrator: Narrator, faults: Sequence[TracedFault], static: Sequence[Finding]) -> list[Finding]:
    """The traced findings, each with the cause and the repairs that the static analysis knows for it."""
    merged: dict[tuple[Place, str], Finding] = {}
    for one in narrator.tell(faults):
        seen = one.finding
        matches = [known for known in static if any(corresponds(known, fault) for fault in one.faults)]
        same = [
            known
            for known in matches
            if (known.place.path, known.place.line) == (seen.place.path, seen.place.line)
        ]
        if matches and one.faults[0].is_stale_view:  # Only reading knows the write.
            merged.update({(known.place, known.rule): known for known in matches})
            continue
        causes = [
            known
            for known in matches
            if known not in same and known.training_rank and known.rule != seen.rule
        ]
        for cause in causes:
            story = f"{cause.story} In the run: {narrator.story(cause.place, one.faults)}"
            told = merged.get((cause.place, cause.rule)) or replace(
                cause, severity="error", story=story, related=()
            )
            # It stands at the store or the discarded detach, and names the write that the run saw.
            write = [Related("written", seen.place)] if one.faults[0].written else []
            related = tuple(dict.fromkeys([*told.related, *seen.related, *write]))
            merged[cause.place, cause.rule] = replace(told, related=related)
        if same or not causes:
            for known in (same or matches)[:1]:
                seen = replace(seen, repairs=known.repairs, advice=known.advice or seen.advice)
                seen = replace(seen, rule=known.rule) if same else seen
            merged[seen.place, seen.rule + seen.story] = seen
    return sorted(merged.values(), key=lambda finding: finding.place)
