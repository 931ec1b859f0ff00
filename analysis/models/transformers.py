"""The pretrained models of Hugging Face transformers. Its Trainer is in `transformers_trainer.py`.

A model stays a network out of sight, or the hidden part of a subclass. What is known of it is kept among its
members: its class, and a real `Embedding` that stands for its input embeddings.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from ..engine import api
from ..engine.api import Engine
from ..project.source import Spread, dotted
from ..record.graph import EMBEDDED, Handle, Node
from ..record.values import (
    FALSE,
    NONE,
    TRUE,
    Args,
    Class,
    Const,
    External,
    Instance,
    Plain,
    Value,
    constant,
)
from .registry import ClassModel, Library
from .torch import autograd, hooks, inference, parameters, tensor_members, unseen
from .torch.ops.schema import Op, Saved
from .torch.parameters import parts_of

MODEL, OUTPUT = "PreTrainedModel", "<output>"
CLASS, EMBEDDINGS, CHECKPOINTS, QUANTIZED = "<class>", "<embeddings>", "<checkpoints>", "<quantized>"
REQUIRE_GRAD = External("transformers.<require-grad>")
IS_MODEL = re.compile(r"(?!DataCollator)\w+(Model|For[A-Z]\w+)$(?<!Output)")
FACTORIES = ("from_pretrained", "from_config", "_from_config")
QUANTIZING = ("load_in_8bit", "load_in_4bit", "quantization_config")
EMBEDDING_NAMES = {"embed_tokens", "wte", "word_embeddings", "embed_in"}
# These keep no tensor and add no hook.
SETS_UP = {
    "post_init", "init_weights", "tie_weights", "resize_token_embeddings", "save_pretrained",
    "print_trainable_parameters", "_set_gradient_checkpointing",
}  # fmt: skip
CHECKPOINTING = ("gradient_checkpointing_enable", "activation_checkpointing_enable")
ASKS_FOR_GRAD = re.compile(r"enable_input_require_grads\(|_checkpointing_enable\(")
FREEZES = re.compile(r"get_peft_model\(|PeftModel\.from_pretrained\(")
# A causal model shifts its labels into a copy, but for the decoders of a few encoder-decoder models.
SAVES_LABELS = re.compile(
    r"Classification$|MaskedLM|MultipleChoice|Seq2SeqLM|(T5|Bart)For(Conditional|Causal)"
)
COPIES_LABELS = re.compile(r"CausalLM|LMHead|QuestionAnswering")
SHIFTS_LABELS = re.compile(r"shift_?\w*(labels|logits)|labels\[(\.\.\.|:), ?1:\]")
WITHOUT_LOSS = ("logits", "last_hidden_state", "hidden_states", "pooler_output", "attentions")


def _call(m: Engine, qualified: str, args: Args, site: ast.AST) -> Value | None:
    *_, owner, name = qualified.split(".")
    if qualified == REQUIRE_GRAD.name:
        m.for_each(args.positional[2], lambda out: _require_grad(m, out))
        return NONE
    if IS_MODEL.fullmatch(cls := owner if name in FACTORIES else name):
        return tagged(m, unseen.call_by_name(m, qualified, args, site), cls, name, args)
    return None


def tagged(m: Engine, model: Value, cls: str, maker: str = FACTORIES[0], args: Args | None = None) -> Value:
    assert isinstance(model, Handle)
    given = args.keywords if args else {}
    is_quantized = any(constant(given.get(key, NONE), True) for key in QUANTIZING)
    unseen.remember(m, model, CLASS, Const(cls))
    # A checkpoint may be a quantized one.
    unseen.remember(
        m, model, QUANTIZED, TRUE if is_quantized else Plain() if maker == FACTORIES[0] else FALSE
    )
    return model


def root_of(m: Engine, value: Value) -> Handle | None:
    """The model of which the value is a part. A class of the project is one only if it has such a base."""
    if isinstance(value, Instance):
        return api.hidden_part(m, value) if value.native == MODEL else None
    if not isinstance(value, Handle):
        return None
    tensor = value.tensor
    while (owner := tensor.owner) and not (owner.part_of and owner.part_of.native != MODEL):
        if tensor.members and CLASS in tensor.members.slots:
            break
        tensor = owner
    return m.handle(tensor)


def models_in(m: Engine, value: Value) -> Iterator[Instance | Handle]:
    """It, and the pretrained models that it holds."""
    if isinstance(value, Handle):
        yield value
    elif isinstance(value, Instance) and value.is_module:
        for part, held in parts_of(m, value).items():
            yield from [part] if part.native == MODEL else ()
            yield from (handle for handle in held if unseen.recall(m, handle, CLASS))


def embeddings_of(m: Engine, model: Value, site: ast.AST) -> Value:
    if own := api.own_method(m, model, "get_input_embeddings"):
        return api.call(m, own, Args(), site)
    root = root_of(m, model)
    return _stand_in(m, root, site) if root else NONE


def _stand_in(m: Engine, root: Handle, site: ast.AST) -> Value:
    if not isinstance(layer := unseen.recall(m, root, EMBEDDINGS), Instance):
        layer = api.new_object(m, "Embedding", is_module=True)
        part = unseen.member(m, root, "embeddings.weight")
        assert isinstance(part, Handle)
        layer.slots["weight"] = [(0, made := parameters.of_unknown(m, part))]
        # A checkpoint brings its own dtype, and of a model from out of sight anything may be frozen.
        made.tensor.dtype = "" if unseen.recall(m, root, QUANTIZED) is FALSE else "other"
        made.tensor.maybe_frozen = unseen.recall(m, root, CLASS) is None
        unseen.remember(m, root, EMBEDDINGS, layer)
        if _may_be_hooked_elsewhere(m, root):
            made.tensor.maybe_frozen = True
            hooks.register(m, layer, "register_forward_hook", Args([REQUIRE_GRAD]), site)
    if not m.modes.grad and m.frame.function and _project_prepares_embeddings(m):
        # An evaluation script says nothing of how this function fares in training.
        m.record.unfinished.add((m.frame.source.path, m.frame.function.node.lineno))
    weight = layer.slots["weight"][-1][1]
    # Whatever has frozen the whole model since the last look has frozen these too.
    changes = root.tensor.weights.tensor.switches if root.tensor.weights else ()
    if isinstance(weight, Handle) and changes is not (earlier := m.memo.get(("switches", layer), ())):
        weight.tensor.switches += tuple(change for change in changes if change not in earlier)
        m.memo["switches", layer] = changes
    return layer


def _may_be_hooked_elsewhere(m: Engine, root: Handle) -> bool:
    """This run does not see the model set up, and the project does both things that make a leaf."""
    is_seen = unseen.recall(m, root, CLASS) is not None and (m.record.trains or not m.record.is_open)
    return not is_seen and _project_prepares_embeddings(m)


def _project_prepares_embeddings(m: Engine) -> bool:
    if "prepares embeddings" not in m.memo:
        texts = m.record.project.texts.values()
        m.memo["prepares embeddings"] = all(any(map(clue.search, texts)) for clue in (ASKS_FOR_GRAD, FREEZES))
    return bool(m.memo["prepares embeddings"])


def _require_grad(m: Engine, output: Value) -> None:
    if isinstance(output, Handle):
        tensor_members.set_requires_grad(m, output, TRUE)
        output.tensor.label = EMBEDDED


def require_input_grads(m: Engine, model: Value, site: ast.AST) -> None:
    """The hook makes a leaf of what the embeddings give, if they are frozen."""

    def hook(layer: Value) -> None:
        if isinstance(layer, Instance):
            entry = hooks.register(m, layer, "register_forward_hook", Args([REQUIRE_GRAD]), site)
            m.memo.setdefault(("input hooks", getattr(model, "tensor", model)), []).append(entry)

    for part in dict.fromkeys((model, *models_in(m, model))):
        m.for_each(embeddings_of(m, part, site), hook)


def enable_checkpointing(m: Engine, model: Value, site: ast.AST) -> None:
    if root := root_of(m, model):
        unseen.remember(m, root, CHECKPOINTS, TRUE, in_branch=True)
        cls = model.cls if isinstance(model, Instance) else None
        if constant(cls and api.class_member(m, cls, "main_input_name"), "input_ids") == "input_ids":
            require_input_grads(m, model, site)


def call_unknown(m: Engine, callee: Handle, args: Args, site: ast.AST) -> Value | None:
    """Asked about each call of something unknown, since a model may come from out of sight."""
    tensor = callee.tensor
    if unseen.recall(m, callee, CLASS):
        return _forward(m, callee, args, site)
    if not tensor.owner:
        return None
    name, receiver = tensor.label.rpartition(".")[2], m.handle(tensor.owner)
    model = tensor.owner.part_of or receiver
    if name == "enable_input_require_grads" or name in CHECKPOINTING:
        (require_input_grads if "grads" in name else enable_checkpointing)(m, model, site)
        return NONE
    if name in SETS_UP and (root := root_of(m, receiver)) and unseen.recall(m, root, CLASS):
        unseen.only_reads(m, args)
        return m.unknown()
    if name == "disable_input_require_grads":
        for entry in m.memo.get(("input hooks", getattr(model, "tensor", model)), ()):
            hooks.remove(m, entry)
        return NONE
    if name == "get_input_embeddings" and not args.all() and (root := root_of(m, receiver)):
        return _stand_in(m, root, site)
    if name in EMBEDDING_NAMES or tensor.owner.label.rpartition(".")[2] in EMBEDDING_NAMES:
        root = root_of(m, receiver)
        is_known = root and (unseen.recall(m, root, CLASS) or unseen.recall(m, root, EMBEDDINGS))
        if root and (is_known or _may_be_hooked_elsewhere(m, root)):
            layer = _stand_in(m, root, site)
            return api.call(
                m, layer if name in EMBEDDING_NAMES else api.get_attribute(m, layer, name, site), args, site
            )
    key = constant(args.first())
    if name == "get" and unseen.recall(m, receiver, OUTPUT) and isinstance(key, str):
        return unseen.member(m, receiver, key)
    return None


def _forward(m: Engine, model: Handle, args: Args, site: ast.AST) -> Value:
    """Only the loss saves the labels, so a backward from the logits does not need them."""
    cls = constant(unseen.recall(m, model, CLASS), "")
    is_certain = bool(SAVES_LABELS.search(cls))
    args = _with_batch(m, args, ("input_ids", "labels") if is_certain else ("input_ids",), site)
    labels = args.keywords.get("labels", NONE)
    result = unseen.call_unknown(m, model, args, site)
    if not (isinstance(result, Handle) and (node := result.tensor.node)):
        return result
    unsaved = {
        h for given in (labels, args.keywords.get("attention_mask", NONE)) for _, h in m.tensors_in(given)
    }
    node.saves = [save for save in node.saves if save.handle not in unsaved]
    unseen.remember(m, result, OUTPUT, TRUE)
    for name in WITHOUT_LOSS:
        unseen.remember(m, result, f"[{name!r}]", unseen.member(m, result, name))
    code = m.frame.source.code(m.frame.function.node) if m.frame.function else ""
    if not is_certain and (COPIES_LABELS.search(cls) or SHIFTS_LABELS.search(code)):
        return result

    def loss_node(certain: bool) -> Node | None:
        op = Op(cls, (), (Saved("labels"),), constants=("labels",))
        if made := autograd.record(
            m, op, autograd.gather_operands(m, {"input": result, "labels": labels}), site
        ):
            made.saves, made.unseen = [save._replace(certain=certain) for save in made.saves], not certain
        return made

    loss = m.fresh(loss_node(is_certain), None)
    for name in ("loss", "['loss']"):
        unseen.remember(m, result, name, loss)
    result.tensor.node = loss_node(False)  # An item by position may be the loss.
    return result


def _with_batch(m: Engine, args: Args, are_tensors: tuple[str, ...], site: ast.AST) -> Args:
    """Adds what `**batch` passes even of an unknown batch, each tensor with a place at which to clone it."""
    given, keywords = dict(args.keywords), getattr(site, "keywords", ())
    spread = next((keyword for keyword in keywords if keyword.arg is None and dotted(keyword.value)), None)
    batch = api.evaluate(m, spread.value) if spread else NONE
    for key in ("input_ids", "labels"):
        if isinstance(batch, Handle) and key not in given:
            given[key] = unseen.member(m, batch, f"[{key!r}]")
        if isinstance(item := given.get(key), Handle) and key in are_tensors:
            item.tensor.array_like = True
            inference.mark_torch(m, item)
        is_named = any(keyword.arg == key for keyword in keywords)
        if spread and not is_named and isinstance(item, Handle) and item.tensor.array_like:
            given[key] = m.handle(item.tensor, item, Spread(spread, key))
    return Args(args.positional, given, args.vague)


def _adopt(instance: Instance, base: str) -> bool:
    name = base.rpartition(".")[2]
    if is_model := base.startswith("transformers.") and bool(IS_MODEL.fullmatch(name)):
        instance.native, instance.is_module, instance.made_as = MODEL, True, name
    return is_model


def _initialise(m: Engine, instance: Instance, args: Args, site: ast.AST) -> None:
    m.put(instance, "config", args.get(0, "config") or m.unknown("config"))
    # With no caller in sight, it may as well come from a checkpoint.
    maker = FACTORIES[0] if m.record.is_open else ""
    tagged(m, api.hidden_part(m, instance), instance.made_as, maker)


def class_method(m: Engine, owner: Class, name: str, args: Args, site: ast.AST) -> Value | None:
    if name in FACTORIES:
        probe = Instance(m.tick(), owner, m.run)
        if any(_adopt(probe, base) for base in owner.foreign):
            config = args.keywords.get("config") or m.unknown("config")
            rest = args.positional[1:]
            model = api.call(m, owner, Args([config, *rest], args.keywords, vague=True), site)
            if root := root_of(m, model):
                tagged(m, root, probe.made_as, name, args)
            return model
    return None


LIBRARY = Library(_call, {MODEL: ClassModel(_initialise)}, _adopt)
