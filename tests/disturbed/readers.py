"""Keeps a tensor before a write or an update, and reads it afterwards, in sight or in hiding."""

import ast
import re

from .syntax import add_to_head, called, code, nodes, parse, sites, unparse, written
from .variant import HIDDEN, Variant

SHOW = "print({}, file=sys.stderr)"
ON_ERROR = "try:\n    float('n/a')\nexcept ValueError:\n    " + SHOW
# What comes before the statement, and what comes after it. `@` is the tensor.
READERS = [
    ("", SHOW.format("@")),
    ("spare = @", SHOW.format("spare")),
    ("spare = @.detach()", SHOW.format("spare")),
    ("spare = [@]", SHOW.format("spare[0]")),
    ("spare = {}\nspare['last'] = @", SHOW.format("spare.get('last')")),
    ("spare = types.SimpleNamespace()\nspare.last = @", SHOW.format("spare.last")),
    ("", ON_ERROR.format("@")),
    ("spare = @", ON_ERROR.format("spare")),
    (f"{HIDDEN}.note(@)", f"{HIDDEN}.flush()"),
    ("spare = [@]", f"{HIDDEN}.note(*spare)\n{HIDDEN}.flush()"),
    ("spare = lambda: @", f"{HIDDEN}.poll(spare)"),
    ("spare = queue.Queue()\nspare.put(@)", SHOW.format("spare.get_nowait()")),
    ("spare = dataclasses.replace(Spare(None), last=@)", SHOW.format("spare.last")),
    ("spare = functools.partial(print, @, file=sys.stderr)", "spare()"),
    ("spare = (each for each in [@])", SHOW.format("next(spare)")),
    ("spare = (@ for once in range(1))", SHOW.format("next(spare)")),
]
HEADS = {module: f"import {module}" for module in ("sys", "types", "queue", "functools", HIDDEN)}
HEADS["dataclasses"] = "import dataclasses\n@dataclasses.dataclass\nclass Spare:\n    last: object"
HIDDEN_READERS = """import sys

noted = []


def note(value):
    noted.append(value)


def flush():
    print(noted.pop(), file=sys.stderr)


def poll(source):
    print(source(), file=sys.stderr)
"""


def _operands(site):
    """What a call or a write may change in place."""
    if target := written(site.statement):
        return [] if nodes([target], ast.Call) else [target]
    match site.statement:
        case ast.Assign(value=ast.Call(args=[ast.Name() as first, *_])):
            return [first]
        case ast.Expr(ast.Call(args=[ast.Name() as first, *_])) if called(site.statement) != "print":
            return [first]
    return []


def _computed_before(site):
    """What a repair of an update may compute again, move or reset."""
    if called(site.statement) in (None, "print", "zero_grad", "append"):
        return []
    assignments = nodes(site.block[: site.index], ast.Assign)
    return [target for node in assignments for target in node.targets if not isinstance(target, ast.Tuple)]


def _pick(trees, rng):
    everywhere = sites(trees)
    writes = [(site, node) for site in everywhere if written(site.statement) for node in _operands(site)]
    calls = [(site, node) for site in everywhere for node in _operands(site)]
    updates = [(site, node) for site in everywhere for node in _computed_before(site)]
    steps = [(site, node) for site, node in updates if called(site.statement) == "step"]
    groups = [group for group in (writes, writes, writes, steps, steps, steps, calls, updates) if group]
    return rng.choice(rng.choice(groups)) if groups else None


def add_a_reader(program, rng):
    trees = parse(program)
    if not (picked := _pick(trees, rng)):
        return None
    site, tensor = picked
    keep, read = (text.replace("@", ast.unparse(tensor)) for text in rng.choice(READERS))
    last = len(site.block) - isinstance(site.block[-1], (ast.Return, ast.Break, ast.Continue))
    position = rng.choice([last, rng.randint(site.index + 1, last)])
    site.block[position:position] = code(read)
    site.block[site.index : site.index] = code(keep)
    used = [module for module in HEADS if re.search(rf"\b{module}\.", f"{keep} {read}")]
    add_to_head(site.tree, "\n".join(HEADS[module] for module in used))
    return Variant(unparse(trees), hidden=HIDDEN_READERS if HIDDEN in used else "", has_readers=True)
