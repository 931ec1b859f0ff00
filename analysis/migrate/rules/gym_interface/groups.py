"""Joins the files that must move to gymnasium together, and gathers what speaks against each move."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from ....edits import SetKeyword, Span
from ....findings import Place
from ....project.imports import import_closure
from ....project.pins import lowest_release
from ....project.project import Project
from ....project.source import Source
from ... import gym_names, syntax
from ...survey.contacts import Incident, Survey
from . import names, steps
from .classes import Classes
from .files import FilePlanner
from .plan import Plan
from .receivers import Receivers

# It brought the interface that gymnasium has.
NEW_GYM = (0, 26)
NAMES_ENVIRONMENT = re.compile(r"\b(?:make|register|wrappers|envs|vector|\w*Env|\w*Wrapper)\b")
READS_FLAG = re.compile(re.escape(steps.TIME_LIMIT_KEY) + r"""["'](?!\] *=(?!=))""")
IMPORTS_BY_NAME = re.compile(r"import_module|__import__|\bexec\(|load_source|spec_from_file_location")
TESTS_SPACE = re.compile(r"\b(?:isinstance|type)\(.*\b(?:spaces|Box|Discrete)\b")


class Group(NamedTuple):
    plans: list[Plan]
    objections: list[Incident]
    # Calls that nothing reaches, and that are left as they are.
    unreached: list[tuple[Source, ast.Attribute]]


class Grouping:
    def __init__(self, project: Project, surveys: Mapping[str, Survey]) -> None:
        self._project, self._surveys = project, surveys
        self._sources = list(filter(None, map(project.source, sorted(project.texts))))
        self._receivers = Receivers(surveys, Classes(project, self._sources), self._sources)
        self._plans = self._planned()
        # A file of each group that uses both interfaces, and is left as it is.
        self.mixed: list[Plan] = []
        self._strays: list[str] = []
        # For each file, those that a program which starts there may run.
        self._reach = {path: set(import_closure(project, path)) for path in project.texts}
        for path, survey in surveys.items():
            self._reach[path] |= survey.files
        self._incidents = {one for survey in surveys.values() for one in survey.incidents}

    def _planned(self) -> dict[str, Plan]:
        project, sources = self._project, self._sources
        keeps_flag = any(READS_FLAG.search(source.text) for source in sources)
        known = names.Known.of(sources)
        plans, pictured = {source.path: Plan(source) for source in sources}, set[Place]()
        for source in sources:
            if gym_names.MAY_USE_ENVIRONMENT.search(source.text):
                planner = FilePlanner(source, self._receivers, keeps_flag)
                plans[source.path] = planner.plan
                pictured.update(planner.pictured)
                if not project.shadows("gym", source.path):
                    names.convert_imports(planner.plan)
                names.convert_others(planner.plan, known)
                names.check_packages(planner.plan, known)
            names.convert_ids(plans[source.path], known)
        for place in sorted(place for place in pictured if place.path in plans):
            span = Span(place.line, place.column - 1, place.end_line, place.end_column - 1)
            plans[place.path].edits.append(SetKeyword(place.path, span, "render_mode", "'rgb_array'"))
        return plans

    def groups(self) -> list[Group]:
        """A file that takes only spaces from gym serves either library, so it ties no programs together."""
        plans = self._plans
        involved = {path for path, plan in plans.items() if plan.edits or plan.incidents or plan.is_modern}
        reached = set[str]().union(*self._reach.values())
        involved |= {path for path in reached - plans.keys() if gym_names.imports_gym(self._text(path))}
        loose = {path for path in involved & plans.keys() if self._takes_only_spaces(plans[path])}
        links = [files & (involved - loose) for files in self._reach.values()]
        # So do an environment that was lost from sight and the calls that are taken to get it.
        moved = self._around(
            {path for path in plans if gym_names.imports_gymnasium(self._text(path))} - loose
        )
        takers = {path for path, plan in plans.items() if plan.has_inferred} - moved
        losers = {one.place.path for one in self._incidents if one.kind == "lost"}
        links += [files & (involved - loose) | takers for files in self._reach.values() if files & losers]
        cores = _joined(links)
        sets = [core | self._around(core) & loose for core in cores]
        sets += [{path} for path in sorted(loose.difference(*sets))]
        self.mixed = [plan for files in sets if (plan := self._old_beside_modern(files))]
        self._strays = self._dynamic_callers(cores)
        judged = [
            (files, self._objections(files, files - loose or files)) for files in sets if self._is_old(files)
        ]
        clean = _joined(files for files, objections in judged if not objections)
        held = [(files, objections) for files, objections in judged if objections]
        return [
            self._group(files, objections) for files, objections in (*((files, []) for files in clean), *held)
        ]

    def _group(self, files: set[str], objections: list[Incident]) -> Group:
        around = self._around(files)
        unreached = [
            (s, node) for s, node in self._receivers.unreached if s.path in around and node.attr == "step"
        ]
        return Group(
            [self._plans[path] for path in sorted(files & self._plans.keys())], objections, unreached
        )

    def _text(self, path: str) -> str:
        return self._project.text(path) or ""

    def _around(self, files: set[str]) -> set[str]:
        """All that the programs which run any of these files may run."""
        return {other for reached in self._reach.values() if reached & files for other in reached}

    def _takes_only_spaces(self, plan: Plan) -> bool:
        source = plan.source
        if plan.topics != {names.IMPORTS} or plan.incidents or plan.is_modern:
            return False
        used = {syntax.qualified_name(source, node) for node in syntax.nodes(source)}
        if any(name.startswith("gym.") and NAMES_ENVIRONMENT.search(name) for name in used):
            return False
        return not any(TESTS_SPACE.search(self._text(path)) for path in self._around({source.path}))

    def _is_old(self, files: set[str]) -> bool:
        """Code that is written for gym 0.26, or for both libraries, is meant to be as it is."""
        plans = [self._plans[path] for path in files & self._plans.keys()]
        if not any(names.IMPORTS in plan.topics for plan in plans) or any(map(self._is_modern, plans)):
            return False
        if any(plan.takes_info for plan in plans) and not any(plan.is_old for plan in plans):
            return False
        if any(plan.topics - {names.IMPORTS, names.IDS} for plan in plans):
            return True
        has_moved = not self._project.migration or self._project.migration.had_gymnasium
        return not (has_moved or any(plan.is_modern for plan in self._plans.values()))

    def _old_beside_modern(self, files: set[str]) -> Plan | None:
        plans = [self._plans[path] for path in sorted(files & self._plans.keys())]
        if not (any(plan.is_old for plan in plans) and any(map(self._is_modern, plans))):
            return None
        return next((plan for plan in plans if names.IMPORTS in plan.topics), None)

    def _is_modern(self, plan: Plan) -> bool:
        source = plan.source
        pinned = lowest_release(self._project, "gym", os.path.dirname(source.path))
        if plan.is_modern or (pinned and pinned[0] >= NEW_GYM) or gym_names.imports_gymnasium(source.text):
            return True
        makes = names.makes(source) if "render_mode" in source.text else ()
        return any(syntax.keyword(call, "render_mode") for call in makes)

    def _objections(self, files: set[str], core: set[str]) -> list[Incident]:
        around = self._around(core)
        plans = [self._plans[path] for path in sorted(files & self._plans.keys())]
        found = {one for one in self._incidents if one.kind != "lost" and one.place.path in around}
        found.update(*(plan.incidents for plan in plans), self._out_of_reach(core, around))
        changed = [plan for plan in plans if plan.topics - {names.IMPORTS, names.IDS, names.OTHER}]
        is_program = any(one.is_program and one.files & core for one in self._surveys.values())
        found.update(self._unseen_partners(plans, around, is_program))
        if changed and not is_program:
            reason = "is used by no program in sight, so its callers may keep the old interface"
            found.add(Incident("doubt", whole_file(changed[0].source.path), reason))
        return sorted(found, key=lambda one: (one.place, one.reason))

    def _dynamic_callers(self, cores: list[set[str]]) -> list[str]:
        """The files that step an environment and import no gym, in programs that import modules by name."""
        steppers = {source.path for source, _ in self._receivers.unreached}
        steppers |= {path for path, plan in self._plans.items() if plan.has_inferred and plan.is_old}
        users = {path for path, plan in self._plans.items() if names.IMPORTS in plan.topics}
        steppers = steppers.difference(*(core for core in cores if core & users))
        return [
            path
            for path in sorted(steppers)
            if any(IMPORTS_BY_NAME.search(self._text(other)) for other in self._around({path}))
        ]

    def _unseen_partners(self, plans: list[Plan], around: set[str], is_program: bool) -> Iterator[Incident]:
        """Signs that an environment is stepped, or is made, by code that stays with gym."""
        for path in self._strays[:1]:
            yield Incident("doubt", whole_file(path), "steps an environment that it may import by name")
        if not any(plan.is_old or steps.TOPIC in plan.topics for plan in plans):
            lost = (one for one in self._incidents if one.kind == "lost" and one.place.path in around)
            yield from (one._replace(kind="doubt") for one in lost)
        if not is_program or around & self._receivers.foreign_steppers:
            for path in (plan.source.path for plan in plans if TESTS_SPACE.search(plan.source.text)):
                yield Incident(
                    "doubt", whole_file(path), "tests the class of a space, which may still be gym's"
                )

    def _out_of_reach(self, core: set[str], around: set[str]) -> Iterator[Incident]:
        """Code that cannot be edited here, and that may share an environment with these files."""
        project = self._project
        assert project.migration
        for path in sorted(around & project.texts.keys() - self._plans.keys()):
            if gym_names.USES_INTERFACE.search(project.texts[path]):
                yield Incident("harm", whole_file(path), "cannot be parsed, and would have to change too")
        stems = {
            os.path.basename(path.removesuffix(".py").removesuffix(os.sep + "__init__")) for path in core
        }
        missing = {path for path, words in project.migration.other_files if not stems.isdisjoint(words)}
        missing |= core - project.texts.keys()
        missing |= {
            contact.place.path
            for survey in self._surveys.values()
            if survey.files & core
            for contact in survey.contacts
            if contact.layers[0].kind in ("made", "class")
            and contact.place.path not in project.texts
            and gym_names.USES_INTERFACE.search(self._text(contact.place.path))
        }
        for path in sorted(missing):
            yield Incident("harm", whole_file(path), "was not given, and would have to change too")


def whole_file(path: str) -> Place:
    return Place(path, 1, 1, 1, 1)


def _joined(links: Iterable[set[str]]) -> list[set[str]]:
    groups: list[set[str]] = []
    for link in filter(None, links):
        met = [group for group in groups if group & link]
        groups = [group for group in groups if not group & link] + [link.union(*met)]
    return sorted(groups, key=min)
