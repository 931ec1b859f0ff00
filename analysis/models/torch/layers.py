"""The layers of torch.nn that the op table describes."""

from __future__ import annotations

import ast
import re

from ...engine.api import Engine
from ...record.graph import Handle, NetworkCall, Save, tensors_in
from ...record.values import NONE, Args, Const, Instance, Seq, Value, constant, options_of
from . import autograd, inference, tensor_members, tensors, writes
from .autograd import Bound
from .ops import table
from .ops.schema import Layer, Op

# A program that names one of these may have converted its networks out of sight.
RARE_DTYPE = re.compile(r"\.(half|double)\(\)|float16|torch\.(half|double|float64)|(Half|Double)Tensor")
# On the CPU these save no weights unless an input needs a gradient.
FUSED_CELLS = {"GRUCell", "LSTMCell"}
PACKS = re.compile(r"pack_(padded_)?sequence|PackedSequence|if .*\n.*pad_packed_sequence")
RECURRENT = {"RNN", "GRU", "LSTM"}


STATISTICS = ("running_mean", "running_var")


def initialise(m: Engine, instance: Instance, row: Layer, args: Args, site: ast.AST) -> None:
    settings = {**dict(zip(row.init, args.positional, strict=False)), **args.keywords}
    for name, value in settings.items():
        if name not in row.weights:
            instance.slots[name] = list(options_of(value))
    instance.flag_argument = tensor_members.flag_argument(m, site)
    for _, flag in options_of(settings.get("inplace", NONE)):
        if isinstance(flag, Const) and flag.value:
            m.record.flags.append((flag, instance))
    default_affine = not instance.native.startswith("InstanceNorm")
    affine = constant(settings.get("affine") or settings.get("elementwise_affine"), default_affine)
    for name in row.weights:
        if not affine or (name == "bias" and constant(settings.get("bias"), True) is False):
            instance.slots[name] = [(0, NONE)]
        else:
            weight = autograd.make_leaf(m, m.fresh(None, False), parameter=True)
            if inference.named_dtype(settings.get("dtype")) == "other":
                weight.tensor.dtype = "other"
            instance.slots[name] = [(0, weight)]


def _setting(module: Instance, name: str, default: object) -> object:
    """A layer's setting; "?" where it is given but not known."""
    options = module.slots.get(name)
    return constant(options[-1][1], "?") if options else default


def _settings(m: Engine, module: Instance, row: Layer) -> Bound:
    """Those that decide what the layer saves. A stack of transformer layers has those of its layer."""
    held = (module.slots.get(name) for name in ("encoder_layer", "decoder_layer"))
    inner = next(
        (value for options in held for _, value in options or () if isinstance(value, Instance)), module
    )
    names = {
        condition.param for conditions, _ in table.special_cases(module.native) for condition in conditions
    }
    own = (name for name in names if name in inner.slots or name in row.init)
    return {name: m.merge(m.live(inner.slots.get(name, [(0, NONE)]))) for name in own}


def forward(m: Engine, module: Instance, row: Layer, args: Args, site: ast.AST) -> Value:
    op = row.forward
    bound = tensors.bind(op, args)
    for value in bound.values():
        inference.mark_torch(m, value)
        if isinstance(value, Handle):
            value.tensor.array_like = True
            if row.weights and value.tensor.dtype == "unseen" and not m.modes.autocast:
                value.tensor.dtype = ""  # It must be that of the weights.
    for name in row.weights:
        bound[name] = m.merge(m.live(module.slots.get(name, [(0, NONE)])))
    for name in row.buffers:
        if name in module.slots:
            bound[name] = m.merge(m.live(module.slots[name]))
    if row.weights and "Norm" not in module.native and not m.modes.autocast:
        _settle_dtypes(m, op, bound)
    if row.weights and isinstance(site, ast.Call) and not module.cls:
        m.record.network_calls.append(NetworkCall(module, site, m.run, m.time))
    training_mode = _setting(module, "training", True) is not False
    if op.draws:
        default = 0.5 if "p" in row.init else 0.1 if "Transformer" in module.native else 0
        rate = _setting(module, "p" if "p" in row.init else "dropout", 1 if "lower" in row.init else default)
        op = op._replace(draws=training_mode and rate != 0)
    if row.statistics and training_mode and _tracks_statistics(module):
        m.effect("statistics", module)
    if _setting(module, "max_norm", None) is not None:
        for guard, weight in m.tensors_in(bound["weight"]):
            writes.mark(m, "lookup", weight, site, guard).recorded = False
    if row.inplace and (flag := m.load(module, "inplace")):
        return tensor_members.flagged(m, op, row.inplace, bound, flag, site, module.flag_argument)
    result = tensors.apply(m, op, bound, site, settings=_settings(m, module, row))
    if row.statistics:
        _note_forward(m, module, result)
    elif module.native in RECURRENT and isinstance(result, Seq) and "input" in bound:
        output, is_packed = result.entries[0][1], _is_unpacked_later(m, site)
        result.entries[0] = 0, m.fork(bound["input"], lambda given: _packed_like(m, given, output, is_packed))
    elif module.native in FUSED_CELLS:
        for _, output in tensors_in(result):
            if (node := output.tensor.node) and all(edge.node.leaf for edge in node.edges):
                node.saves = [save._replace(on_every_device=save.what != "weights") for save in node.saves]
    kept = ("other", "low", "unseen") if m.modes.autocast else ("other",)
    if isinstance(result, Handle) and row.weights and result.tensor.dtype not in kept:
        result.tensor.dtype = "float"
    return result


def _is_unpacked_later(m: Engine, site: ast.AST) -> bool:
    """The function unpacks the layer's output and packs nothing, so its input was packed out of sight."""
    match m.run.node:
        case ast.Assign([ast.Tuple([ast.Name(name), _])], call) if call is site and m.frame.function:
            code = m.frame.source.code(m.frame.function.node)
            return bool(re.search(rf"pad_packed_sequence\(\s*{name}\s*[,)]", code)) and not PACKS.search(code)
    return False


def _packed_like(m: Engine, given: Value, output: Value, is_packed: bool) -> Value:
    """A recurrent layer that is given a `PackedSequence` returns one."""
    if not (is_packed or (isinstance(given, Seq) and given.fields)):
        return output
    fields = table.row("torch.nn.utils.rnn.pack_sequence").fields
    packed = m.sequence([output, *(m.fresh(None, False) for _ in fields[1:])], "tuple")
    packed.fields = fields
    return packed


def _settle_dtypes(m: Engine, op: Op, bound: Bound) -> None:
    """Data from numpy may have 64 bits, but a layer raises unless its input has the dtype of its weights."""
    data = bound.get(op.params[0])
    if not (isinstance(data, Handle) and data.tensor.dtype == "other") or op.params[0] in op.constants:
        return
    weights = {handle.tensor.dtype for _, handle in m.tensors_in(bound["weight"])}
    if "other" not in weights and not any(RARE_DTYPE.search(source.text) for source in m.record.sources):
        data.tensor.dtype = ""


def _tracks_statistics(norm: Instance) -> bool:
    options = norm.slots.get("track_running_stats")
    return bool(constant(options[-1][1], True)) if options else not norm.native.startswith("InstanceNorm")


def _note_forward(m: Engine, norm: Instance, result: Value) -> None:
    if isinstance(result, Handle) and (node := result.tensor.node) and not m.modes.copies_saves:
        m.memo.setdefault(("forwards", norm), []).append((node, m.time, m.condition, m.modes.checks_saves))


def make_statistics(m: Engine, module: Instance) -> None:
    """Networks hold many running statistics and programs seldom touch one, so each is made only on demand.

    The forward passes that came before then get their saves.
    """
    row = table.layer(module.native)
    if not (row and row.statistics):
        return
    for name in (name for name in STATISTICS if name not in module.slots):
        module.slots[name] = [(0, NONE)]
        if _tracks_statistics(module):
            statistic = m.fresh(None, False)
            storage = statistic.tensor.storage
            statistic.tensor.torch_on, storage.born, storage.memory.born = (0,), module.born, module.born
            module.slots[name], module.slots["<buffer>", name] = [(0, statistic)], []
            m.structure += 1
            is_saved = any(saved.what == name for saved in row.forward.saves)
            for node, time, condition, checked in m.memo.get(("forwards", module), ()) if is_saved else ():
                storage.is_saved = True
                node.saves.append(Save(statistic, "input", time, condition, True, checked))
