"""Since torch 2.0, `zero_grad()` sets each `.grad` to None, where it once filled it with zeros."""

from __future__ import annotations

import ast

from ....edits import Edit, Respell, SetKeyword
from ....project.source import Source
from ....record.study import Study
from ....record.values import Instance
from ... import syntax
from ..parts import Answer, Fine, LegacyRule, era_doubt, finding_at, propose

NAME = "zeroed-grad"


def _sites(source: Source) -> list[ast.expr]:
    return [call for call in syntax.calls_of(source, "zero_grad") if not (call.args or call.keywords)]


def _look(study: Study, source: Source, site: ast.expr) -> Answer:
    from .idle import SETS_NONE
    from .reliance import Reliance

    if site in study.record.call_sites:
        return Fine("the project's own `zero_grad` is called here too, and may not take the keyword")
    reliance = study.once(Reliance)
    if site not in reliance.reasons:
        return Fine()
    is_torchs = all(isinstance(clear.owner, Instance) for clear in reliance.clears if clear.site is site)
    may_be_own = not is_torchs and any(
        "def zero_grad" in text for text in study.record.project.texts.values()
    )
    doubt = "the project has a `zero_grad` of its own, which may not take the keyword" if may_be_own else ""
    edit: Edit = SetKeyword(source.path, source.span(site), "set_to_none", "False")
    if source.code(site).endswith("zero_grad()") and site.lineno == site.end_lineno:
        edit = Respell(source.path, source.span(site), r"\)$", "set_to_none=False)")  # Spares loading libcst.
    proposal = propose("fill the gradients with zeros, as before.", edit, doubt=doubt)
    story = f"`zero_grad()` now sets gradients to None. {reliance.reasons[site]}"
    guess = "" if site in reliance.faulty else era_doubt(study, source, SETS_NONE)
    return finding_at(NAME, source, site, story, [proposal], guess=guess)


RULE = LegacyRule(NAME, clues=("zero_grad(",), is_silent=True, sites=_sites, look=_look)
