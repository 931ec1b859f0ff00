"""Repairs that compute an old value again, and so keep every term of the gradient."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from functools import partial
from itertools import pairwise, product

from ...analysis import conventions, messages
from ...analysis.edits import Edit, Insert, Relocate, Reword, Substitute
from ...analysis.findings import Repair
from ...analysis.project.source import Definition, last_name, names_in, walk
from ...analysis.record.history import grouped
from ...analysis.rules.stored_graph.caches import cache_around, unwrapped
from ..recording import OldValue
from ..report.syntax import File
from .cuts import common_holders, last_word, spelled
from .measured import awaiting_proof
from .value_sites import ValueSites, binding, first_statement, iterable_of

# Of an expression that takes the place of a name.
_SHORT, _LONGEST = 40, 100

# What is done, in words, and its edits.
Change = tuple[str, list[Edit]]
Way = Callable[[OldValue], Change | None]


class Recomputation:
    def __init__(self, sites: ValueSites) -> None:
        self._sites = sites

    def repairs(self, values: Sequence[OldValue]) -> Iterator[Repair]:
        """Not for a value that may be an old copy, which is meant to differ from what the weights give."""
        if any(map(self._may_be_old_copy, values)):
            return
        short, long = (partial(self._with_its_expression, most) for most in (_SHORT, _LONGEST))
        ways: list[Way] = [self._uncached, short, self._repeated, long, self._passed_as_function]
        yield from _each_way(
            values, [*ways, self._terms_kept, self._iterated_lazily, self._with_cache_cleared]
        )

    def from_inputs(self, values: Sequence[OldValue]) -> Iterator[Repair]:
        """For outputs that wait in a container for their one backward, while steps are taken."""
        if all(one.is_loss or (one.learns_alone and not one.has_twin) for one in values):
            yield from _each_way(values, [self._from_stored_inputs, self._iterated_lazily, self._refreshed])

    def is_cached(self, value: OldValue) -> bool:
        return self._uncached(value) is not None

    def _may_be_old_copy(self, value: OldValue) -> bool:
        names = {last_word(one) for frames in value.used.holders for found in frames for one in found}
        names.update(frame.function for _, frame in self._sites.own(value.made)[:1])
        words = {word for name in names for word in conventions.words(name)}
        return value.has_twin or (not value.learns_alone and bool(words & conventions.UNTRAINED_WORDS))

    def _uncached(self, value: OldValue) -> Change | None:
        for file, frame in self._sites.own(value.made):
            statement = file.statement(frame)
            if cache := statement and cache_around(file, statement):
                return cache.summary, [cache.edit]
            for call in (one for one in walk(file.tree) if isinstance(one, ast.Call) and len(one.args) == 1):
                maker = call.func.func if isinstance(call.func, ast.Call) else call.func
                if last_name(maker) in ("cache", "lru_cache") and last_name(call.args[0]) == frame.function:
                    edit = Reword(file.path, file.span(call), (file.span(call.args[0]),))
                    return f"take `{last_name(maker)}` off `{frame.function}`", [edit]
        for file, frame in self._sites.own(value.used.stack):
            anchor = self._sites.start_of_round(file, frame)
            for outer in file.ancestors(anchor) if anchor else ():
                context = file.code(outer.items[0].context_expr) if isinstance(outer, ast.With) else ""
                if isinstance(outer, ast.With) and context.endswith("cached()"):
                    return f"take the loop out of `{context}`", [unwrapped(file, outer, outer.body)]
        return None

    def _with_cache_cleared(self, value: OldValue) -> Change | None:
        for file, frame in self._sites.own(value.stepped.stack):
            _, holders = common_holders(value.stepped.holders_in(frame), "")
            is_in_dict = holders and holders[0][-1].kind == "dict"
            call = f"{spelled(holders[0][:-1])}.clear()" if is_in_dict else self._cache_clear(value)
            step = file.simple_statement(frame)
            if call and step and not isinstance(step, ast.Return):
                return f"call `{call}` after the step", [
                    Insert(file.path, file.span(step), (call,), after=True)
                ]
        return None

    def _cache_clear(self, value: OldValue) -> str | None:
        """The call by which the program itself empties the cache of a function that made it, too seldom."""
        for file, frame in self._sites.own(value.made):
            if found := re.search(rf"[\w.]*\b{re.escape(frame.function)}\.cache_clear\(\)", file.text):
                return found[0]
        return None

    def _with_its_expression(self, longest: int, value: OldValue) -> Change | None:
        for file, use in self._sites.mentions(value):
            statements, name = _earlier_statements(file, value), ast.unparse(use)
            for function in (one for one in statements if isinstance(one, Definition)):
                if change := _late_default(file, function, name):
                    return change
            if made := _definitions(statements).get(name) or self._expression(file, value):
                code = _code(file, made)
                edit = Substitute(file.path, file.span(use), code)
                return (f"compute `{code}` where it is used", [edit]) if len(code) <= longest else None
        return None

    def _expression(self, file: File, value: OldValue) -> ast.expr | None:
        """What made it, whatever it has been called since."""
        found, frame = self._sites.maker(value) or (None, None)
        made = file.nodes(frame)[-1:] if frame and found is file and value.is_alone else []
        if not (made and isinstance(made[0], ast.expr)):
            return None
        earlier = (one for one in _earlier_statements(file, value) if (one.end_lineno or 0) < made[0].lineno)
        return _inlined(made[0], _definitions(list(earlier)))

    def _passed_as_function(self, value: OldValue) -> Change | None:
        """A function that loops over steps is given it as an argument, by its only caller."""
        for (file, frame), (home, caller) in pairwise(self._sites.own(value.used.stack)):
            anchor, call = self._sites.start_of_round(file, frame), next(reversed(home.nodes(caller)), None)
            function, made = anchor and file.scope_of(anchor), self._expression(home, value)
            if not (isinstance(function, Definition) and isinstance(call, ast.Call) and made):
                continue
            held = {spelled(one) for found in value.used.holders_in(frame) for one in found}
            names = [one.arg for one in function.args.args if one.arg != "self"]
            given = dict(zip(names, call.args, strict=False))
            given.update((one.arg, one.value) for one in call.keywords if one.arg)
            name = next((one for one in names if one in held and one in given), None)
            calls = sum(len(re.findall(rf"(?<!def )\b{function.name}\(", one.text)) for one in {file, home})
            if name and calls == 1 and name not in names_in(function.body, ast.Store):
                code = _code(home, made)
                return f"pass a function for `{name}`, which computes `{code}` at each use", [
                    Reword(home.path, home.span(given[name]), (f"lambda: {code}",)),
                    *(
                        Substitute(file.path, file.span(one), f"{name}()")
                        for one in file.reads(function, name)
                    ),
                ]
        return None

    def _terms_kept(self, value: OldValue) -> Change | None:
        """An attribute to which terms are added once, from variables that are gone by the time of its use."""
        for file, frame in self._sites.own(value.made)[:1]:
            adding = file.statement(frame)
            return _as_list_of_terms(file, adding) if adding else None
        return None

    def _refreshed(self, value: OldValue) -> Change | None:
        """A method without arguments has left it on its object."""
        for (home, frame), (file, use) in product(self._sites.own(value.made), self._sites.mentions(value)):
            statement = home.statement(frame)
            method = statement and home.scope_of(statement)
            if not (
                isinstance(use, ast.Attribute)
                and isinstance(method, Definition)
                and isinstance(statement, ast.Assign)
            ):
                continue
            is_own = ast.unparse(statement.targets[0]) == f"self.{use.attr}"
            if is_own and len(method.args.args) == 1 and method.name != "__init__":
                user = next(one for one in file.ancestors(use) if isinstance(one, ast.stmt))
                call = f"{file.code(use.value)}.{method.name}()"
                return f"call `{call}` again before its result is used", [
                    Insert(file.path, file.span(user), (call,))
                ]
        return None

    def _iterated_lazily(self, value: OldValue) -> Change | None:
        """A loop steps between the items of one result, or of a list that is made at once."""
        for file, use in self._sites.mentions(value):
            taken = binding(file, use)
            items = taken and iterable_of(file, taken)
            if not items:
                continue
            made = _inlined(items, _definitions(_earlier_statements(file, value)))
            if isinstance(made, ast.ListComp):
                code = f"({_code(file, made)[1:-1]})"
            else:
                index = file.fresh_name("index", use)
                item = ast.unparse(ast.Subscript(made, ast.Name(index)))
                code = f"({item} for {index} in range(len({file.code(items)})))"
            summary = f"compute each item of `{file.code(items)}` when the loop gets to it"
            return summary, [Reword(file.path, file.span(items), (code,))]
        return None

    def _repeated(self, value: OldValue) -> Change | None:
        """The statements that made it: above the loop that uses it, or in another method of the class."""
        for file, frame in self._sites.own(value.used.stack):
            anchor = self._sites.start_of_round(file, frame)
            outer = anchor and file.parent(anchor)
            made: list[ast.stmt] = [
                one for one in _earlier_statements(file, value) if isinstance(one, ast.Assign | ast.Expr)
            ]
            if isinstance(outer, ast.For | ast.While):
                above = {one for around in (outer, *file.ancestors(outer)) for one in file.before(around)}
                made = [one for one in made if one in above and file.scope_of(one) is file.scope_of(outer)]
            elif isinstance(outer, Definition) and isinstance(owner := file.parent(outer), ast.ClassDef):
                anchor = first_statement(outer.body)
                made = [one for one in made if file.parent(file.scope_of(one)) is owner]
                calls: list[ast.stmt] = [one for one in made if isinstance(one, ast.Expr)]
                made = calls[:1] or made
                made = [one for one in made if file.scope_of(one) is not outer]
            if anchor and made and isinstance(outer, ast.For | ast.While | Definition):
                edit = Relocate(file.path, file.span(anchor), tuple(map(file.span, made)))
                return f"repeat `{file.code(made[-1])}` in each round", [edit]
        return None

    def _from_stored_inputs(self, value: OldValue) -> Change | None:
        stores, uses = self._sites.stores(value), list(self._sites.mentions(value))
        if len(stores) != 1 or not uses or stores[0][0] is not uses[0][0]:
            return None
        (file, stored), (_, use) = stores[0], uses[0]
        producer = next(
            (one for one in file.ancestors(stored) if isinstance(one, ast.For | ast.While | Definition)), None
        )
        inside = set(ast.walk(producer)) if producer else set()
        made = _inlined(
            stored, _definitions([one for one in _earlier_statements(file, value) if one in inside])
        )
        varying = file.bound_names(producer) - {"self"} if producer else set()
        if not (inputs := sorted(varying & names_in([made]))):
            return None
        kept = inputs[0] if len(inputs) == 1 else f"({', '.join(inputs)})"
        summary = f"keep `{kept}` in place of `{file.code(stored)}`, and compute that where it is used"
        edits: list[Edit] = [Reword(file.path, file.span(stored), (kept,))]
        taken = binding(file, use)
        if taken and taken not in inside:
            taker = next(one for one in file.ancestors(taken) if isinstance(one, ast.stmt))
            anchor = taker.body[0] if isinstance(taker, ast.For) else taker
            again = Insert(
                file.path, file.span(anchor), (f"{taken.id} = {_code(file, made)}",), anchor is taker
            )
            return summary, [*edits, Reword(file.path, file.span(taken), (kept,)), again]
        parts = [ast.Subscript(use, ast.Constant(at)) for at in range(len(inputs))] if inputs[1:] else [use]
        code = ast.unparse(_inlined(made, dict(zip(inputs, parts, strict=True))))
        return summary, [*edits, Substitute(file.path, file.span(use), code)]


def _each_way(values: Sequence[OldValue], ways: Sequence[Way]) -> Iterator[Repair]:
    """Each way that fits all the values; then each that fits some, with the first that fits for the rest."""
    found = [[way(value) for way in ways] for value in values]
    firsts = [next(filter(None, changes), None) for changes in found]
    order = sorted(range(len(ways)), key=lambda index: not all(changes[index] for changes in found))
    for index in order if all(firsts) else ():
        if any(changes[index] for changes in found):
            chosen = [one for own, first in zip(found, firsts, strict=True) if (one := own[index] or first)]
            done = messages.listed(list(dict.fromkeys(words for words, _ in chosen)))
            edits = _merged([edit for _, edits in chosen for edit in edits])
            yield awaiting_proof(f"{done}, so that it follows the weights.", edits, "repeat settings")


def _merged(edits: Sequence[Edit]) -> Iterator[Edit]:
    """Values that share statements have them repeated once."""
    repeats = grouped(((one.path, one.span), one) for one in edits if isinstance(one, Relocate))
    for place, own in repeats.items():
        yield Relocate(*place, tuple(sorted({span for one in own for span in one.statements})))
    yield from (one for one in edits if not isinstance(one, Relocate))


def _earlier_statements(file: File, value: OldValue) -> list[ast.stmt]:
    """Those that made its graph, from the top down."""
    frames = {frame for stack in value.earlier for frame in stack if frame.path == file.path}
    return sorted(
        set(filter(None, map(file.statement, frames))), key=lambda one: (one.lineno, one.col_offset)
    )


def _definitions(statements: Sequence[ast.stmt]) -> dict[str, ast.expr]:
    """What each target is assigned, in terms of none of the others."""
    found: dict[str, ast.expr] = {}
    assignments = [one for one in statements if isinstance(one, ast.Assign)]
    for statement in assignments:
        found[ast.unparse(statement.targets[0])] = _inlined(statement.value, found)
    return found


def _inlined(node: ast.expr, definitions: Mapping[str, ast.expr]) -> ast.expr:
    """The node itself, if it names none of them."""
    names = (one for one in ast.walk(node) if isinstance(one, ast.Name | ast.Attribute))
    copies = {id(one): definitions[name] for one in names if (name := ast.unparse(one)) in definitions}
    return deepcopy(node, copies) if copies else node


def _code(file: File, node: ast.expr) -> str:
    return file.code(node) if node in walk(file.tree) else ast.unparse(node)


def _as_list_of_terms(file: File, adding: ast.stmt) -> Change | None:
    match adding:
        case ast.AugAssign(ast.Attribute() as total, ast.Add(), term):
            pass
        case ast.Assign([ast.Attribute() as total], ast.BinOp(old, ast.Add(), term)):
            if ast.unparse(old) != ast.unparse(total):
                return None
        case _:
            return None
    terms, inside = f"{file.code(total)}_terms", walk(adding)
    named = (one for one in walk(file.tree) if isinstance(one, ast.Attribute) and one.attr == total.attr)
    others = [one for one in named if one not in inside]
    starts = [file.parent(one) for one in others if isinstance(one.ctx, ast.Store)]
    if len(starts) != 1 or not isinstance(starts[0], ast.Assign) or terms in file.text:
        return None
    variables = sorted(names_in([term]) & file.bound_names(file.scope_of(adding)) - {"self"})
    function = f"lambda {', '.join(f'{one}={one}' for one in variables)}: {file.code(term)}"
    edits = [
        Insert(file.path, file.span(starts[0]), (f"{terms} = []",), after=True),
        Reword(file.path, file.span(adding), (f"{terms}.append({function})",)),
    ]
    for read in (one for one in others if isinstance(one.ctx, ast.Load)):
        code = f"{file.code(read)} + sum(term() for term in {file.code(read)}_terms)"
        edits.append(Substitute(file.path, file.span(read), code))
    return f"keep the terms of `{file.code(total)}` as functions, and add them up where it is used", edits


def _late_default(file: File, function: Definition, name: str) -> Change | None:
    given = function.args
    names = [one.arg for one in (*given.posonlyargs, *given.args, *given.kwonlyargs)]
    default = dict(zip(names[::-1], [*given.defaults, *given.kw_defaults][::-1], strict=False)).get(name)
    if default is None:
        return None
    code = f"if {name} is None:\n    {name} = {file.code(default)}"
    return f"compute the default of `{name}` at each call", [
        Substitute(file.path, file.span(default), "None"),
        Insert(file.path, file.span(first_statement(function.body)), (code,)),
    ]
