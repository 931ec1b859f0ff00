"""Pairs every row of the op table with the torch object it describes and with its sample calls."""

import ast
from functools import cache, partial, reduce
from typing import NamedTuple

import torch
from inplacefix.analysis.models.torch.ops import table
from inplacefix.analysis.models.torch.ops.notation import lines

from tests.analysis.models.ops import op_class_samples, op_samples
from tests.analysis.models.ops.op_probe import Call, tensors

torch.set_num_threads(1)

# Where this operand is a tensor that needs no gradient, the row with the suffix ".tensor" applies instead.
SELECTED_BY_GRADIENT = {
    *((label, "exponent") for label in ("torch.pow", "Tensor.pow", "Tensor.pow_")),
    *((label, "right") for label in ("operator.Pow", "operator.Pow=")),
}


class Subject(NamedTuple):
    label: str
    op: object
    # By its text, a function that makes a Call from who needs a gradient and from the float type.
    samples: dict
    # The subject whose values and gradients this one must match.
    twin: str | None = None
    # What ran before it and may have saved its operands: a distribution's constructor.
    earlier: object = None


def _index(text):
    index = {}
    for _, names, column in lines(text):
        for name in names:
            index.setdefault(name, []).extend(part.strip() for part in column.split(";"))
    return index


FUNCTIONS, LAYERS = _index(op_samples.FUNCTIONS), _index(op_class_samples.LAYERS)
DISTRIBUTIONS = _index(op_class_samples.DISTRIBUTIONS + op_class_samples.TRANSFORMS)


@cache
def _compiled(text):
    return compile(f"dict({text})", text, "eval")


def _evaluate(text):
    torch.default_generator.manual_seed(0)
    return eval(_compiled(text), vars(op_samples))


def _prepared(name, value, needs, dtype):
    if isinstance(value, (list, tuple)) and tensors(value):
        return getattr(value, "_make", type(value))(_prepared(name, item, needs, dtype) for item in value)
    if isinstance(value, op_samples.Made):
        return _construct(value.name, {k: _prepared(name, v, needs, dtype) for k, v in value.given.items()})
    if not isinstance(value, torch.Tensor) or not (value.is_floating_point() or value.is_complex()):
        return value
    if dtype is torch.float64:
        value = value.to(torch.promote_types(value.dtype, dtype))
    # The clone is no leaf, so it may be written.
    return value.requires_grad_(name in needs).clone()


def _arguments(text, params, needs, dtype):
    given = _evaluate(text)
    for name in (param.lstrip("*") for param in params):
        if name in op_samples.USUAL and name not in given:
            given[name] = op_samples.x(3, 3)
    return {name: _prepared(name, value, needs, dtype) for name, value in given.items() if value is not ...}


def _construct(name, given):
    unchecked = {} if name.endswith("Transform") else {"validate_args": False}
    made = getattr(torch.distributions, name)(**given, **unchecked)
    made.given = given
    return made


def _invoke(target, params, given, positional):
    """Passes by keyword all that may be, so that a wrong name in a row fails."""
    rest, leading = dict(given), []
    unknown = set(rest) - {param.lstrip("*") for param in params}
    assert not unknown, f"the sample names {unknown}, which the row does not"
    starred = [i + 1 for i, param in enumerate(params) if param[0] == "*"]
    for param in params[: max([positional, *starred])]:
        if param[0] == "*":
            leading += rest.pop(param[1:], ())
        elif param in rest:
            leading.append(rest.pop(param))
    return target(*leading, **rest)


def _member(name, owner, *args, **kwargs):
    found = getattr(owner, name)
    return found(*args, **kwargs) if callable(found) else found


def _python_operator(name):
    """Compiles the ast node itself, so that the row's name is tied to the syntax."""
    node = getattr(ast, name.rstrip("="))()
    left, right = ast.Name("left"), ast.Name("right")
    if name.endswith("="):
        body = ast.unparse(ast.AugAssign(left, node, right)) + "; return left"
    elif isinstance(node, ast.unaryop):
        body = "return " + ast.unparse(ast.UnaryOp(node, left))
    elif isinstance(node, ast.cmpop):
        body = "return " + ast.unparse(ast.Compare(left, [node], [right]))
    else:
        body = "return " + ast.unparse(ast.BinOp(left, node, right))
    scope = {}
    exec(f"def apply(left, right=None): {body}", scope)
    return scope["apply"]


def split_key(key):
    """ "torch.max.dim" is ("torch", "max.dim")."""
    name = table.op_index()[key][0]
    return key[: -len(name) - 1], name


def torch_object(prefix, name):
    return reduce(getattr, [*prefix.removeprefix("torch").split("."), name][prefix != "Tensor" :], torch)


def _function(prefix, name, /, *args, **kwargs):
    """Looked up late, since an older torch may lack it."""
    return torch_object(prefix, name)(*args, **kwargs)


def _samples_of(prefix, name, op):
    """The most specific entry wins, and an in-place op falls back on its twin's."""
    for candidate in (name, op.twin or name.rstrip("_")):
        for key in (f"{prefix.rpartition('.')[2]}.{candidate}", candidate):
            if key in FUNCTIONS:
                return [text.lstrip("!") for text in FUNCTIONS[key] if not (op.mutates and text[:1] == "!")]
    return [""] if op.params[0] in op_samples.USUAL else []


def _function_call(target, params, positional, text, extra, needs, dtype):
    given = _arguments(text, params, needs, dtype) | extra
    return Call(lambda: _invoke(target, params, given, positional), given)


def _function_subjects(key):
    prefix, name = split_key(key)
    if prefix == "operator":
        op = table.operator(name)
        target, positional = _python_operator(op.name), 2
    elif prefix == "Tensor":
        op = table.method(name)
        target, positional = partial(_member, op.name), 1
    else:
        op = table.function(key)
        target, positional = partial(_function, prefix, op.name), int(op.name in op_samples.POSITIONAL_ONLY)
    texts = _samples_of(prefix, name, op)

    def calls(**extra):
        return {text: partial(_function_call, target, op.params, positional, text, extra) for text in texts}

    yield Subject(key, op, calls(), op.twin and f"{prefix}.{op.twin}")
    if flagged := table.inplace_form(key):
        yield Subject(f"{key}(inplace)", flagged, calls(inplace=True), key)


def build_layer(name, text, **extra):
    options = _evaluate(text.partition("->")[0]) | extra
    training = options.pop("training", True)
    return getattr(torch.nn, name)(**options).train(training)


def held_tensors(module):
    """Every parameter and buffer by its name. The parameters of a composite layer are named as one."""
    held = {name: [tensor] for name, tensor in module.named_parameters()}
    if not held.keys() <= {"weight", "bias"}:
        held = {"weight": list(module.parameters())}
    return held | {name: [tensor] for name, tensor in module.named_buffers() if tensor.is_floating_point()}


def _layer_call(name, params, text, extra, needs, dtype):
    module = build_layer(name, text, **extra).to(dtype)
    if name.startswith("Lazy"):
        module(**_arguments(text.partition("->")[2], params, (), dtype))
    held = held_tensors(module)
    for own, group in held.items():
        for tensor in group:
            tensor.requires_grad_(own in needs and isinstance(tensor, torch.nn.Parameter))
    given = _arguments(text.partition("->")[2], params, needs, dtype)
    return Call(lambda: _invoke(module, params, given, 0), given | held)


def layer_samples(name):
    return LAYERS.get(name, [""])


def _layer_subjects(name):
    row = table.layer(name)

    def calls(**extra):
        return {t: partial(_layer_call, name, row.forward.params, t, extra) for t in layer_samples(name)}

    yield Subject(f"nn.{name}", row.forward, calls())
    if row.inplace:
        yield Subject(f"nn.{name}(inplace)", row.inplace, calls(inplace=True), f"nn.{name}")


def _constructor_call(name, text, needs, dtype):
    given = _arguments(text.partition("->")[0], (), needs, dtype)
    return Call(lambda: _construct(name, given), given)


def _member_call(name, member, params, text, needs, dtype):
    text, _, applied_to = text.partition("->")
    given = _arguments(text, (), needs, dtype)
    made, own = _construct(name, given), {}
    if applied_to:
        x = _arguments(applied_to, (), (), dtype)["x"]
        values = {"x": x, "y": made(x).detach().clone()}
        own = {param: _prepared(param, values[param], needs, dtype) for param in params}
        return Call(lambda: getattr(made, member)(*own.values()), given | own)
    if "value" in params:
        drawn = _construct(name, _arguments(text, (), (), dtype)).sample()
        own["value"] = _prepared("value", torch.rand_like(drawn) if member == "icdf" else drawn, needs, dtype)
    return Call(lambda: _member(member, made, **own), given | own)


def _distribution_subjects(name):
    row, texts = table.distribution(name), DISTRIBUTIONS.get(name, [])
    yield Subject(f"distributions.{name}", row.init, {t: partial(_constructor_call, name, t) for t in texts})
    for member, op in row.members.items():
        calls = {text: partial(_member_call, name, member, op.params, text) for text in texts}
        yield Subject(f"distributions.{name}.{member}", op, calls, earlier=row.init)


SUBJECTS = {
    subject.label: subject
    for make, index in (
        (_function_subjects, table.op_index()),
        (_layer_subjects, table.layer_index()),
        (_distribution_subjects, table.distribution_index()),
    )
    for key in index
    for subject in make(key)
}
