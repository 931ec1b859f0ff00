"""Says what one of autograd's messages means, and what usually causes it."""

from __future__ import annotations

import re
from typing import NamedTuple

from ...analysis.models.torch.ops import table
from ...analysis.project.symptom import Kind, Message
from ...analysis.tracebacks import node_names


class Meaning(NamedTuple):
    text: str
    # The rules whose pages say more.
    rules: tuple[str, ...]


WRITES = ("augmented-assignment", "inplace-flag", "indexed-write", "masked-write", "inplace-method")
STEPS = ("step-before-backward", "carried-state", "stored-graph")
_STEP = (
    "An optimizer's step or a `load_state_dict` usually wrote to it between the forward and the backward. "
    "Look for a second loss that uses a network after its step, and for a state or a stored output that "
    "carries its graph into the next update."
)
_MODIFIED = "A forward op saved a tensor, and something wrote to it before the backward that needs it."
_OF_KIND: dict[Kind, Meaning] = {
    "modified": Meaning(
        f"{_MODIFIED} The write is `+=`, an assignment to an index, a method that ends in `_`, a layer with "
        "`inplace=True`, or an optimizer's step.",
        (*WRITES[:2], STEPS[0]),
    ),
    "freed": Meaning(
        "Two backwards run through the same part of a graph, and the first has freed it. Usually a state, a "
        "sum or a stored output comes from an earlier update, or two losses share a forward. Detach it, or "
        "compute it again. `retain_graph=True` is right only if no step comes between the two.",
        ("second-backward", *STEPS[::-1]),
    ),
    "leaf": Meaning(
        "The code writes in place to a tensor that requires grad and that no op made, such as a parameter or "
        "embeddings that were told to require grad, or to a view of one. In a forward pass, clone it first. "
        "An initialisation or an update of weights belongs under `torch.no_grad()`.",
        ("leaf-write",),
    ),
    "split": Meaning(
        "The code writes in place to an output of `split`, `chunk` or `unbind`, which a `for` over a tensor "
        "also makes, or to the tensor that they came from. Compute a new tensor, or clone the piece first.",
        (*WRITES[:3], "stale-piece"),
    ),
    "hook": Meaning(
        "A layer has a full backward hook, and the code writes in place to its input or its output. The "
        "write is usually the `nn.ReLU(inplace=True)` or the `out += identity` that comes next.",
        WRITES[1::-1],
    ),
    "function": Meaning(
        "A custom Function, or a layer with a backward hook, returned its input or a view, and the code "
        "writes to that in place. Clone it first, or use the out-of-place form of the write.",
        WRITES[:2],
    ),
    "no-grad-view": Meaning(
        "A view was taken with autograd off, and it or its base is written to with autograd on. Put the view "
        "and the write on the same side of `no_grad` or `inference_mode`.",
        ("leaf-write",),
    ),
}
_WRITING_NODES = {
    "add": "`+=`", "sub": "`-=`", "mul": "`*=` or an in-place dropout", "div": "`/=`", "clamp": "`clamp_`",
    "maskedfill": "`masked_fill_`", "scatter": "`scatter_`", "squeeze": "`squeeze_`",
    "unsqueeze": "`unsqueeze_`",
}  # fmt: skip
_REFUSING_NODES: dict[str, Kind] = {
    "backwardhookfunction": "hook", "split": "split", "splitwithsizes": "split", "unbind": "split",
}  # fmt: skip


def meaning_of(message: Message) -> Meaning:
    if message.kind != "modified" or message.shape is None:
        return _OF_KIND[message.kind]
    cause = _cause(message)
    facts = f"The tensor is a `{message.tensor_type}` of shape {list(message.shape)}"
    if message.version is not None and message.expected is not None:
        count = message.version - message.expected
        facts += (
            f", and was written to {({1: 'once', 2: 'twice'}).get(count, f'{count} times')} after the save"
        )
    return Meaning(f"{_MODIFIED} {facts}. {cause.text}", cause.rules)


_TABLE = (
    " It may also be a buffer, such as a transformer's position ids, which DistributedDataParallel "
    "overwrote at each forward before torch 2.12."
)


def _cause(message: Message) -> Meaning:
    if node_names.is_integer(message.tensor_type):
        return Meaning(
            "A tensor of this type is an index, a mask or the labels of a loss. Look for code that updates "
            "it in place after it was used, often in the next round of a loop."
            + _TABLE
            * message.may_be_buffer,
            ("indexed-write", "masked-write", "buffer-write"),
        )
    if message.op:
        return _of_node(message.op)
    text = f"No op made it, so it is a weight, a buffer or an input. If it is a weight: {_STEP}"
    if message.may_be_buffer:
        text += (
            " One axis also suggests the running statistics of a batch norm, which DistributedDataParallel "
            "overwrote at each forward before torch 2.12."
        )
    return Meaning(text, (*STEPS, "buffer-write"))


def meaning_of_node(name: str) -> Meaning | None:
    """For a name such as `ReluBackward0` or `Relu`; None for any other text."""
    bare = node_names.bare(name) if re.fullmatch(r"[\w:]{1,200}", name) else ""
    is_known = bare in node_names.VIEWS | node_names.ACTIVATIONS | {*_WRITING_NODES, "copyslices"}
    if bare in _REFUSING_NODES:
        return _OF_KIND[_REFUSING_NODES[bare]]
    if bare and (is_known or re.search(r"Backward\d*$", name) or _saves_output(bare)):
        cause = _of_node(name)
        return cause._replace(text=f"{_MODIFIED} {cause.text}")
    return None


def _of_node(name: str) -> Meaning:
    bare = node_names.bare(name)
    if bare in node_names.OF_WEIGHTS:
        view = "If the shape is no layer's, it is a view of a tensor that was written to in place."
        return Meaning(
            f"`{name}` usually stands for the weight of a layer, such as a Linear. {_STEP} {view}", STEPS
        )
    if bare == "copyslices":
        return Meaning(
            f"`{name}` is an assignment to a part of the tensor. Typically a loop fills the tensor while it "
            "computes from the parts that are already there. Collect the parts in a list and stack them.",
            ("indexed-write", "masked-write"),
        )
    if _saves_output(bare):
        return Meaning(
            f"`{name}` saves its own output, so the write comes just after that op: look for `+=`, an "
            "assignment to an index, or a dropout with `inplace=True`. Turning `inplace` off on the op that "
            "the message names does not help.",
            WRITES,
        )
    if bare in _WRITING_NODES:
        return Meaning(
            f"`{name}` made the tensor, or is the write itself ({_WRITING_NODES[bare]}). Another op had "
            "saved the tensor as its input, as in `x /= x.norm()`.",
            (WRITES[0], WRITES[4], WRITES[2]),
        )
    made = "took a view of the tensor" if bare in node_names.VIEWS else "made the tensor or last wrote to it"
    return Meaning(
        f"`{name}` {made}, and a later op saved it as its input. Look for a write after that use, to the "
        "tensor or to any view of it.",
        WRITES,
    )


def _saves_output(bare: str) -> bool:
    names = (key for key, (name, _, _) in table.op_index().items() if name.replace("_", "") == bare)
    rows = filter(None, map(table.function, names))
    saves = (saved for row in rows if not row.mutates for saved in row.saves)
    return bare in node_names.ACTIVATIONS or any(saved.what.startswith("result") for saved in saves)
