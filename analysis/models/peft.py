"""Hugging Face peft. What matters of it is that it freezes a model's embeddings, and may hook them."""

from __future__ import annotations

import ast
import re

from ..engine import api
from ..engine.api import Engine
from ..record.values import FALSE, NONE, TRUE, Args, Const, Instance, Method, Plain, Seq, Value
from . import transformers
from .registry import ClassModel, Library
from .torch import networks, parameters, tensor_members, unseen
from .torch.parameters import parts_of

CONFIG, WRAPPER = "PeftConfig", "PeftModel"
# Under these keys a configuration may name the embeddings, which then learn.
NAMES_MODULES = ("target_modules", "modules_to_save", "trainable_token_indices")
IS_EMBEDDING = re.compile(r"embed|wte")
WRAPS = re.compile(r"get_peft_model$|Peft\w*Model\w*(\.from_pretrained)?$")


def _call(m: Engine, qualified: str, args: Args, site: ast.AST) -> Value | None:
    name, model = qualified.rpartition(".")[2], args.get(0, "model") or NONE
    if name.endswith("Config"):
        config = api.new_object(m, CONFIG)
        for key in NAMES_MODULES:
            m.put(config, key, args.keywords.get(key, Plain() if args.vague else NONE))
        return config
    if WRAPS.search(qualified) and ".Auto" not in qualified:
        return m.fork(model, lambda one: _adapted(m, one, args.get(1, "peft_config") or NONE, site))
    if name in ("prepare_model_for_kbit_training", "prepare_model_for_int8_training"):
        m.for_each(
            model, lambda one: _prepare(m, one, args.get(1, "use_gradient_checkpointing") or TRUE, site)
        )
        return model
    return None


def _may_name_embeddings(m: Engine, value: Value) -> bool | None:
    if isinstance(value, Seq):
        answers = [_may_name_embeddings(m, item) for _, item in value.entries]
        return any(answers) or (None if None in answers or value.vague else False)
    if isinstance(value, Const):
        return value.value is not None and (
            not isinstance(value.value, str) or bool(IS_EMBEDDING.search(value.value))
        )
    return None


def _adapted(m: Engine, model: Value, config: Value, site: ast.AST) -> Value:
    """The adapters are not modelled: the other weights stand for them, and may or may not be frozen."""
    is_known = isinstance(config, Instance) and config.native == CONFIG
    given = (api.get_attribute(m, config, key, site) if is_known else Plain() for key in NAMES_MODULES)
    learn = _may_name_embeddings(m, m.sequence(list(given)))
    own = parameters.of(m, model) if isinstance(model, Instance) else []
    for handle in own:
        handle.tensor.maybe_frozen = True
    layers = [transformers.embeddings_of(m, part, site) for part in transformers.models_in(m, model)]
    if isinstance(model, Instance):
        layers += (part for part in parts_of(m, model) if part.native == "Embedding")
    for layer in layers:
        m.for_each(layer, lambda one: _set_trainable(m, one, Plain() if learn is None else Const(learn)))
    if root := transformers.root_of(m, model):
        checkpoints = unseen.recall(m, root, transformers.CHECKPOINTS) or FALSE
        api.when(m, checkpoints, lambda: transformers.require_input_grads(m, model, site))
    elif api.own_method(m, model, "get_input_embeddings"):
        # peft takes any other model to use checkpointing.
        transformers.require_input_grads(m, model, site)
    if not isinstance(model, Instance):
        return model
    wrapper = model
    for name in ("model", "base_model"):
        inner, wrapper = wrapper, api.new_object(m, WRAPPER, is_module=True)
        m.put(wrapper, name, inner)
        m.put(wrapper, "forward", inner)
    return wrapper


def _set_trainable(m: Engine, layer: Value, wanted: Value) -> None:
    for weight in parameters.of(m, layer) if isinstance(layer, Instance) else ():
        weight.tensor.maybe_frozen = False
        tensor_members.set_requires_grad(m, weight, wanted)


def _prepare(m: Engine, model: Value, checkpoints: Value, site: ast.AST) -> None:
    """It freezes everything, but the adapters that follow need weights to stand for them."""
    for part in transformers.models_in(m, model):
        m.for_each(transformers.embeddings_of(m, part, site), lambda layer: _set_trainable(m, layer, FALSE))
    if root := transformers.root_of(m, model):
        quantized = unseen.recall(m, root, transformers.QUANTIZED) or Plain()

        def if_quantized() -> None:
            api.when(m, checkpoints, lambda: transformers.enable_checkpointing(m, model, site))

        api.when(m, quantized, if_quantized)


def _attribute(m: Engine, wrapper: Instance, name: str, site: ast.AST) -> Value | None:
    """A wrapper hands on what it lacks."""
    if networks.attribute(m, wrapper, name):
        return None
    if name in ("print_trainable_parameters", "get_base_model"):
        return Method(wrapper, name)
    return api.get_attribute(m, m.load(wrapper, "forward") or NONE, name, site)


def _method(m: Engine, wrapper: Instance, name: str, args: Args, site: ast.AST) -> Value | None:
    if name == "get_base_model":
        return api.get_attribute(m, wrapper, "model", site)
    return NONE if name == "print_trainable_parameters" else None


LIBRARY = Library(_call, {WRAPPER: ClassModel(attribute=_attribute, method=_method)})
