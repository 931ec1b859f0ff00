"""Tells which of the first findings each repair has repaired."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

from ...analysis import messages
from ...analysis.edits import ImportTorch
from ...analysis.findings import Finding, Line, Repair
from ...analysis.project.project import Project
from ...analysis.record.history import grouped
from ..files.lines import changed_blocks, split_lines
from .independence import Plan

# A rule, a file and a line of its given text.
Statement = tuple[str, str, int]


class Kept(NamedTuple):
    """A repair that was made. Its finding's place and its words count the lines of the given texts."""

    finding: Finding
    line: str
    repair: Repair
    # Where its first edit is.
    edited: Line
    # The findings that were left after its round.
    standing: Container[Statement]


def line_of(project: Project, finding: Finding) -> str:
    """The same after edits elsewhere have moved the finding."""
    path = finding.place.path
    # A pin stands in a file that is not Python.
    lines = project.parse(path).lines if finding.faults else (project.text(path) or "").split("\n")
    return lines[finding.place.line - 1].replace(".detach()", "")


def _statement(finding: Finding) -> Statement:
    return finding.rule, finding.place.path, finding.place.line


def as_kept(
    plans: list[Plan], given: Mapping[str, str], before: Project, after: Project, left: list[Finding]
) -> Iterator[Kept]:
    """The plans of one round, which has made `after` of `before`."""
    standing = {
        (f.rule, f.place.path, _earlier(f.place.path, f.place.line, given, after.texts)) for f in left
    }
    for finding, made in plans:
        edit = next((edit for edit in made.edits if not isinstance(edit, ImportTorch)), made.edits[0])
        edited = edit.path, _earlier(edit.path, edit.span.line, given, before.texts)
        moved, told = in_given_texts((finding, made), given, before.texts)
        yield Kept(moved, line_of(before, finding), told, edited, standing)


def attribute(project: Project, first: list[Finding], left: list[Finding], kept: list[Kept]) -> list[Plan]:
    """The first findings that are gone, each with what repaired it. One repair may fix several."""
    if not kept:
        return []
    repaired = {(one.finding.faults, one.line) for one in kept}
    gone = _gone(
        first,
        left,
        lambda f: (_statement(f) not in kept[-1].standing, (f.faults, line_of(project, f)) in repaired),
    )
    if not gone:
        return [(one.finding, one.repair) for one in kept]
    kept = [_for_its_forward(project, one, gone) for one in kept]
    own: list[list[Kept]] = [[] for _ in gone]
    for one in _hand_out(project, gone, kept, own):
        # A fault that hid behind another has no finding of its own, but its repair must be reported too.
        nearest = max(range(len(gone)), key=lambda at: _nearness(gone[at], one.finding, bool(own[at])))
        own[nearest].append(one)
    plans = []
    order = {id(one): position for position, one in enumerate(kept)}
    for finding, ones in zip(gone, own, strict=True):
        ones.sort(key=lambda one: order[id(one)])
        is_own = bool(ones) and _statement(ones[0].finding) == _statement(finding)
        repairs = [one.repair if is_own and one is ones[0] else _placed(one) for one in ones]
        made, *others = repairs or [_shared(finding, kept)]
        plans.append((finding, replace(made, also=tuple(others))))
    return plans


def _for_its_forward(project: Project, one: Kept, gone: list[Finding]) -> Kept:
    """The findings of one backward have the same repairs. One that edits a forward is for that forward's."""
    if one.finding.training_rank is None:
        return one
    siblings = (other for other in gone if other.faults == one.finding.faults)
    meant = next((other for other in (one.finding, *siblings) if one.edited in _lines(other)), None)
    if meant is None or meant is one.finding:
        return one
    return one._replace(finding=meant, line=line_of(project, meant))


def _lines(finding: Finding) -> set[Line]:
    return {(event.place.path, event.place.line) for event in finding.timeline if event.place}


def _hand_out(project: Project, gone: list[Finding], kept: list[Kept], own: list[list[Kept]]) -> list[Kept]:
    """Gives each finding the repair that was made for it, and returns the other repairs.

    An earlier repair may have changed a finding's faults, shifted it within its line, or moved that line.
    """
    keys: tuple[Callable[[Finding, str], Hashable], ...] = (
        lambda finding, line: (finding.rule, finding.place, finding.faults),
        lambda finding, line: (finding.rule, finding.place.path, finding.place.line, line),
        lambda finding, line: (finding.rule, finding.place.path, line),
    )
    for key in keys:
        waiting = grouped((key(one, line_of(project, one)), at) for at, one in enumerate(gone) if not own[at])
        others = []
        for one in kept:
            # It may have mended another fault of the same backward.
            is_missed = one.finding.training_rank is not None and _statement(one.finding) in one.standing
            if not is_missed and (positions := waiting.get(key(one.finding, one.line))):
                own[positions.pop(0)].append(one)
            else:
                others.append(one)
        kept = others
    return kept


def _nearness(finding: Finding, hidden: Finding, has_repair: bool) -> tuple[bool, bool, int]:
    return bool(finding.faults & hidden.faults), not has_repair, len(_lines(finding) & _lines(hidden))


def _placed(one: Kept) -> Repair:
    """Away from its finding, a repair has to say where it is made."""
    return replace(one.repair, summary=messages.placed(one.repair.summary, *one.edited))


def _shared(finding: Finding, kept: list[Kept]) -> Repair:
    """For a finding that went with the repair of another."""
    sharing = [one for one in kept if one.finding.faults & finding.faults]
    if not sharing and finding.repairs:
        return finding.repairs[0]
    ending = [one for one in sharing or kept if _statement(finding) not in one.standing] or (sharing or kept)[
        -1:
    ]
    same_round = (one for one in ending if one.standing is ending[0].standing)
    one = min(same_round, key=lambda one: abs(one.finding.place.line - finding.place.line))
    other = messages.line_of_file(one.finding.place.path, one.finding.place.line)
    return replace(one.repair, summary=f"the fix for {other} covers this too: {one.repair.summary}")


def in_given_texts(plan: Plan, given: Mapping[str, str], edited: Mapping[str, str]) -> Plan:
    """A repair that was found in the `edited` texts, with the lines that it had in the `given` ones."""
    from ...analysis.safety import gate

    finding, made = plan
    place = finding.place
    line, end_line = (_earlier(place.path, line, given, edited) for line in (place.line, place.end_line))
    place = replace(place, line=line, end_line=end_line)
    return replace(finding, place=place), gate.renumbered(made, partial(_earlier, given=given, edited=edited))


def _earlier(path: str, line: int, given: Mapping[str, str], edited: Mapping[str, str]) -> int:
    if path not in edited or edited[path] == given[path]:
        return line
    blocks = _blocks(given[path], edited[path])
    gone, come = next((block for block in reversed(blocks) if block[1].start < line), (range(0), range(0)))
    if line > come.stop:
        return line - come.stop + gone.stop
    return max(1, min(gone.start + line - come.start, gone.stop))


@lru_cache(maxsize=4)
def _blocks(given: str, edited: str) -> list[tuple[range, range]]:
    return list(changed_blocks(split_lines(given), split_lines(edited)))


def _gone(
    first: list[Finding], left: list[Finding], was_repaired: Callable[[Finding], tuple[bool, bool]]
) -> list[Finding]:
    """Findings may share a name. Those that got no repair are then the first to be taken for what is left."""
    still = Counter(finding.faults for finding in left)
    standing = Counter(fault for finding in left for fault in finding.faults)
    gone = set()
    for position, finding in sorted(enumerate(first), key=lambda pair: (was_repaired(pair[1]), -pair[0])):
        if still[finding.faults]:
            still[finding.faults] -= 1
            standing.subtract(finding.faults)
        elif len(finding.faults) < 2 or not any(standing[fault] for fault in finding.faults):
            gone.add(position)
    return [first[position] for position in sorted(gone)]
