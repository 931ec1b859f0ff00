"""A repair is planned in one run. Every other run that gets to the same code must bear it too."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from .claim_sites import Site, claims_of, code_at, code_run_by
from .entries import Entry
from .examiner import Query, Reply
from .findings import Claim, Finding, Repair
from .project import Project


def confirmed_everywhere(
    project: Project,
    findings: list[Finding],
    reached: Mapping[Entry, frozenset[Site]],
    idle_scripts: Mapping[Entry, tuple[str, ...]],
    ask: Callable[[list[Query]], Sequence[Sequence[Reply | None]]],
) -> list[Finding]:
    """Puts each claim to every entry that runs its code, and drops the repairs that edit a file not given.

    `idle_scripts` were not run so far. Each comes with the files and folders whose code it may run.
    """
    queries = _queries(project, findings, reached)
    for script, may_run in idle_scripts.items():
        if near := tuple(claim for claim in claims_of(findings) if claim.path.startswith(may_run)):
            queries.append((script, near))
    raised = [
        (claim, reply)
        for (_, claims), replies in zip(queries, ask(queries), strict=True)
        for claim, reply in zip(claims, replies, strict=True)
        if reply
    ]
    reconsidered = _reconsidering(dict(sorted(raised, key=lambda pair: pair[1][1])))
    confirmed = []
    for finding in findings:
        given = (r for r in finding.repairs if all(edit.path in project.texts for edit in r.edits))
        judged = filter(None, map(reconsidered, given))
        repairs = tuple(repair for repair in judged if repair.safe or finding.severity != "note")
        if finding.repairs and not repairs:
            if finding.rule == "needless-retain-graph":
                continue
            outside = any(edit.path not in project.texts for edit in finding.repairs[0].edits)
            why = (
                "it is in a file that was not given"
                if outside
                else "another caller relies on the code as it is"
            )
            finding = replace(finding, advice=f"Not repaired, since {why}: {finding.repairs[0].summary}")
        confirmed.append(replace(finding, repairs=repairs))
    return confirmed


def _queries(
    project: Project, findings: list[Finding], reached: Mapping[Entry, frozenset[Site]]
) -> list[Query]:
    """A claim that only one entry gets to has been judged by it."""
    codes = {claim: code_at(project, claim) for claim in claims_of(findings)}
    callers: dict[Site, list[Entry]] = {code: [] for code in codes.values()}
    for entry, functions in reached.items():
        for code in code_run_by(entry, functions) & callers.keys():
            callers[code].append(entry)
    shared: dict[Entry, list[Claim]] = {}
    for claim, code in codes.items():
        for entry in callers[code] if len(callers[code]) > 1 else ():
            shared.setdefault(entry, []).append(claim)
    return [(entry, tuple(claims)) for entry, claims in shared.items()]


def _reconsidering(replies: Mapping[Claim, Reply]) -> Callable[[Repair], Repair | None]:
    if not replies:
        return lambda repair: repair  # Spares the import, where all results were recalled.
    from .safety import gate
    from .safety.obligations import Objection

    objections = {claim: Objection(*reply) for claim, reply in replies.items()}
    return lambda repair: gate.reconsider(repair, objections)
