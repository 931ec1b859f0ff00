"""Autocast hands some ops converted copies of their operands, and it is those that they save."""

from __future__ import annotations

from collections.abc import Iterable

from ...engine.api import Engine
from ...record.dtypes import Dtype
from ...record.graph import Handle, Tensor
from ...record.values import NONE, TRUE, Args, Autocast, Const, Context, External, Value, constant, options_of
from .ops import table
from .ops.casts import CAST_WEIGHTS
from .ops.schema import Op

DEVICES = ("cpu", "cuda")
FULL_PRECISION = {None, "no", 32, "32", "32-true", 64, "64", "64-true"}
# Accelerate's "fp16" does nothing on the CPU, so it is not among these.
MIXED_PRECISION = {16, "16", "16-mixed", "bf16", "bf16-mixed"}


def region(state: Autocast) -> Context:
    return Context(lambda outer: outer._replace(autocast=state))


def context(qualified: str, args: Args) -> Context:
    """`torch.autocast`, and its older forms such as `torch.cuda.amp.autocast`."""
    package = qualified.split(".")[1]
    if package in DEVICES:
        device, enabled, dtype = package, args.get(0, "enabled"), args.get(1, "dtype")
    else:
        device = constant(args.get(0, "device_type"), "any")
        enabled, dtype = args.get(2, "enabled"), args.get(1, "dtype")
    if args.vague or not isinstance(enabled := enabled or TRUE, Const):
        return region("maybe")
    lowers = {_is_low(option) for _, option in options_of(dtype or NONE)}
    if not enabled.value or lowers == {False}:
        return region("")
    if lowers != {True}:
        return region("maybe")
    # A device type that the program works out is taken to be that of its tensors.
    states: dict[object, Autocast] = {"cpu": "cpu", "cuda": "cuda", "any": "any"}
    return region(states.get(device, "maybe"))


def may_enter(m: Engine, args: Args) -> None:
    """Code that is handed a region, as `ExitStack.enter_context` is, may enter it."""
    for value in args.all():
        for _, option in options_of(value):
            if isinstance(option, Context) and option.change(m.modes).autocast != m.modes.autocast:
                m.modes = m.modes._replace(autocast="maybe")


def _is_low(dtype: Value) -> bool | None:
    if isinstance(dtype, External):
        return dtype.name.endswith(("float16", ".half"))
    return True if isinstance(dtype, Const) else None


def of_framework(precision: Value | None, vague: bool = False) -> Autocast:
    """What a framework does with this setting. `vague` arguments may hold one that is not seen."""
    if precision is None:
        return "maybe" if vague else ""
    chosen = constant(precision, "?")
    return "" if chosen in FULL_PRECISION else "any" if chosen in MIXED_PRECISION else "maybe"


def _devices(m: Engine) -> tuple[str | None, ...]:
    """The devices on which autocast may be acting now. None stands for its doing nothing."""
    state, traits = m.modes.autocast, m.record.traits
    if state in DEVICES:
        is_there = "on-cuda" in traits if state == "cuda" else "uses-devices" not in traits
        return (state,) if is_there else (state, None)
    return DEVICES if state == "any" else (*DEVICES, None)


def _casts(m: Engine, op: Op) -> set[str | None]:
    return {device and table.cast(op.name, device) for device in _devices(m)}


def _precision(tensor: Tensor) -> str | None:
    """The dtype as far as autocast cares: "float", "low", "int" for one that it leaves, or None."""
    if tensor.dtype in ("int", "bool"):
        return "int"
    if tensor.dtype == "":
        return None if tensor.node and (tensor.node.unseen or tensor.node.op == "input") else "float"
    if tensor.dtype == "unseen" and not tensor.node:
        return "float"  # Data is not stored in autocast's type.
    return tensor.dtype if tensor.dtype in ("float", "low") else None


def copies(m: Engine, op: Op, param: str, tensor: Tensor) -> bool | None:
    """Whether the op gets a copy of this operand. None where a setting, a device or a dtype decides."""
    if not m.modes.autocast or op.mutates or (own := _precision(tensor)) == "int":
        return False

    def under(cast: str | None) -> bool | None:
        if cast == "partly" and param == "weight" and op.name[0].isupper():
            return op.name in CAST_WEIGHTS and (own == "float" or None)
        if cast is None or cast == own:
            return False
        # A target that is not known to be of floats may be of classes.
        is_known = (
            own and cast != "partly" and (tensor.dtype in ("float", "low") or param not in op.constants)
        )
        return True if is_known else None

    answers = set(map(under, _casts(m, op)))
    return answers.pop() if len(answers) == 1 else None


def result_dtype(m: Engine, op: Op, operands: Iterable[Handle], dtype: Dtype) -> Dtype:
    """Corrects the dtype that the op has outside autocast."""
    if not m.modes.autocast or dtype in ("int", "bool", "other"):
        return dtype
    if "norm" in op.name.lower() and (first := next(iter(operands), None)):
        operands = [first]  # A norm's weights promote nothing.
        dtype = "low" if first.tensor.dtype == "low" else dtype
    given = {_precision(handle.tensor) for handle in operands} - {"int"}
    casts = _casts(m, op)
    if casts - {None} == {"low"}:
        return "low"
    if casts == {"float"} or (given <= {"float"} and casts <= {"float", None}):
        return dtype if given <= {"float"} else "float"
    return dtype if casts == {None} and (None not in given or "float" in given) else "unseen"
