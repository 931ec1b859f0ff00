"""The Trainer of Hugging Face transformers."""

from __future__ import annotations

import ast
import re

from ..engine import attributes, calls, containers, dicts
from ..engine.machine import Machine
from ..record.graph import Handle
from ..record.values import (
    FALSE,
    NONE,
    TRUE,
    Args,
    Const,
    Context,
    Dict,
    External,
    Function,
    Instance,
    Method,
    Partial,
    Plain,
    Seq,
    Value,
    constant,
    options_of,
)  # fmt: skip
from . import transformers, unseen
from .loops import Loop, send
from .registry import Library
from .torch import parts, training

TRAINING_TEXTS = ("trainer.train(", "return_outputs")

TRAINER, UNSEEN_SETTINGS = "TransformersTrainer", "<unseen-settings>"
# No collator passes these.
NOT_IN_BATCHES = re.compile(
    r"inputs_embeds|past_|cache|output_|return_|position|logits_to|num_items|head_mask"
)

LOOP = Loop(
    """
def train(trainer, model):
    for inputs in trainer.batches():
        trainer.training_step(model, inputs, trainer.num_items_in_batch)
        trainer.optimizer.step()
        trainer.optimizer.zero_grad()
    trainer.evaluate()

def training_step(trainer, model, inputs):
    model.train()
    inputs = trainer._prepare_inputs(inputs)
    loss = trainer.compute_loss(model, inputs, num_items_in_batch=trainer.num_items_in_batch)
    loss.backward()
    return loss.detach()

def compute_loss(trainer, model, inputs, return_outputs):
    if trainer.compute_loss_func is None:
        outputs = model(**inputs)
        loss = trainer.loss_of(outputs)
    else:
        labels = inputs.pop("labels")
        outputs = model(**inputs)
        loss = trainer.compute_loss_func(outputs, labels, num_items_in_batch=trainer.num_items_in_batch)
    return (loss, outputs) if return_outputs else loss
""",
    " The Trainer runs that backward and that step itself, after `compute_loss` has returned.",
)
TRAINER_METHODS = {
    "train", "training_step", "compute_loss", "evaluate", "predict", "batches", "loss_of", "_prepare_inputs",
    "compute_loss_context_manager", "autocast_smart_context_manager", "log",
}  # fmt: skip


def _call(m: Machine, qualified: str, args: Args, site: ast.AST) -> Value | None:
    name = qualified.rpartition(".")[2]
    if name in ("Trainer", "Seq2SeqTrainer"):
        _initialise(m, trainer := Instance(m.tick(), None, m.run, TRAINER), args, site)
        return trainer
    if name.endswith("TrainingArguments"):
        switches = ("gradient_checkpointing", "activation_checkpointing", "fp16", "bf16")
        defaults = (
            {} if args.vague else {**dict.fromkeys(switches, FALSE), "gradient_accumulation_steps": Const(1)}
        )
        settings = m.unknown("args")
        for key, value in (defaults | args.keywords).items():
            unseen.set_member(m, settings, key, value, site)
        return settings
    return None


def _adopt(instance: Instance, base: str) -> bool:
    if is_trainer := base.startswith("transformers.") and base.endswith("Trainer"):
        instance.native = TRAINER
    return is_trainer


def _initialise(m: Machine, trainer: Instance, args: Args, site: ast.AST) -> bool:
    if trainer.native != TRAINER:
        return False
    given = dict.fromkeys(("model", "compute_loss_func", "compute_metrics", "callbacks", "optimizers"), NONE)
    settings: dict[str, Value] = {**given, "args": m.unknown("args"), UNSEEN_SETTINGS: Const(args.vague)}
    settings |= dict(zip(("model", "args", "data_collator"), args.positional, strict=False)) | args.keywords
    if constant(settings["model"], "?") is None:
        settings["model"] = m.unknown("model")
    if isinstance(model := settings["model"], Handle) and not unseen.recall(m, model, transformers.CLASS):
        transformers.tagged(m, model, "")
    for name, value in settings.items():
        m.put(trainer, name, value)
    followed = ("model", "args", "optimizers", "compute_loss_func")
    m.gap("call", site, *(value for name, value in settings.items() if name not in followed))
    return True


def _method(m: Machine, method: Method, args: Args, site: ast.AST) -> Value | None:
    owner, name = method.receiver, method.name
    if isinstance(owner, Instance) and owner.native == TRAINER and name in TRAINER_METHODS:
        return _trainer_method(m, owner, name, args, site)
    return None


def _attribute(m: Machine, trainer: Instance, name: str, site: ast.AST) -> Value | None:
    if trainer.native != TRAINER:
        return None
    if name == "accelerator":
        m.put(trainer, name, calls.call(m, External("accelerate.Accelerator"), Args(), site))
    return Method(trainer, name) if name in TRAINER_METHODS else m.load(trainer, name)


def _own_code(m: Machine, trainer: Instance) -> Function | None:
    """The first function of the project that the loop calls."""
    models = [model for _, model in m.live(trainer.slots.get("model", []))]
    found = [attributes.special(m, trainer, name) for name in ("compute_loss", "training_step")]
    found += [m.load(trainer, "compute_loss_func")]
    found += [
        attributes.special(m, part, "forward")
        for model in models
        if isinstance(model, Instance)
        for part in parts.parts_of(m, model)
    ]
    functions = (one.callee if isinstance(one, Partial) else one for one in found)
    return next((function for function in functions if isinstance(function, Function)), None)


def _trainer_method(m: Machine, trainer: Instance, name: str, args: Args, site: ast.AST) -> Value:
    model, own = m.load(trainer, "model"), _own_code(m, trainer)
    if own is None or model is None:
        return unseen.call_function(m, name, args.after(trainer), site)
    if name == "train":
        _train(m, trainer, model, own, site)
    elif name in ("training_step", "compute_loss"):
        values = [trainer, args.get(0, "model") or model, args.get(1, "inputs") or NONE]
        values += [args.get(2, "return_outputs") or FALSE] if name == "compute_loss" else []
        return LOOP.call(m, name, values, site, own)
    elif name in ("evaluate", "predict"):
        _evaluate(m, trainer, model, name, site)
    elif name == "batches":
        batches = m.sequence([_batch(m, model), _batch(m, model)], vague=True)
        batches.is_uniform = True
        return batches
    elif name == "loss_of":
        return m.fork(args.first(), lambda outputs: _loss_of(m, outputs, site))
    elif name == "_prepare_inputs":
        return args.first()
    elif name == "log":
        unseen.only_reads(m, args)
    else:
        return Context()
    return m.unknown()


def _train(m: Machine, trainer: Instance, model: Value, own: Function, site: ast.AST) -> None:
    def setting(name: str) -> Value:
        return attributes.get(m, m.load(trainer, "args") or NONE, name, site)

    m.record.traits.add("uses-devices")
    for name in ("gradient_checkpointing", "activation_checkpointing"):
        transformers.when(
            m,
            setting(name),
            lambda: m.for_each(
                model, lambda one: send(m, one, "gradient_checkpointing_enable", Args(), site)
            ),
        )
    if (callbacks := m.load(trainer, "callbacks")) not in (None, NONE):
        m.gap("call", site, callbacks or NONE, model)
    given = m.load(trainer, "optimizers")
    optimizer = containers.item(m, given, Const(0)) if isinstance(given, Seq) else NONE
    if not isinstance(optimizer, Instance):
        optimizer = Instance(m.tick(), None, m.run, training.OPTIMIZER)
        training.new_optimizer(m, optimizer, Args([send(m, model, "parameters", Args(), site)]))
    m.put(trainer, "optimizer", optimizer)
    m.put(trainer, "num_items_in_batch", Plain("number"))
    outer = m.modes
    may_mix = any(constant(setting(name), True) for name in ("fp16", "bf16"))
    m.modes = outer._replace(grad=True, autocast="maybe" if may_mix else "")
    LOOP.call(m, "train", [trainer, model], site, own)
    m.modes = outer


def _evaluate(m: Machine, trainer: Instance, model: Value, name: str, site: ast.AST) -> None:
    batch, outer = _batch(m, model), m.modes
    # The labels that the metrics get are taken from the batch beforehand, and share its memory.
    is_open = constant(m.load(trainer, UNSEEN_SETTINGS)) and any(
        "compute_metrics" in text for text in m.project.texts.values()
    )
    if name == "predict" or is_open or m.load(trainer, "compute_metrics") not in (None, NONE):
        m.gap("outside", site, m.load(batch, "labels") or NONE)
    m.modes = outer._replace(grad=False)
    calls.call(
        m,
        attributes.get(m, trainer, "compute_loss", site),
        Args([model, batch], {"return_outputs": TRUE}),
        site,
    )
    m.modes = outer


def _batch(m: Machine, model: Value) -> Dict:
    """The Trainer keeps the columns that the model's `forward` names."""
    names = ["input_ids", "attention_mask", "labels"]
    for _, option in options_of(model):
        networks_in = parts.parts_of(m, option) if isinstance(option, Instance) else ()
        forward = next(filter(None, (attributes.special(m, part, "forward") for part in networks_in)), None)
        if isinstance(forward, Partial) and isinstance(forward.callee, Function):
            declared = calls.parameters(forward.callee.node)[1:]
            names += (
                name
                for name, default in declared
                if not NOT_IN_BATCHES.search(name) and getattr(default, "value", None) is None
            )
    items = {name: unseen.data(m, name) for name in dict.fromkeys(names)}
    for name in names[:3]:
        # Labels may be lists, so their use must still show that they are torch's.
        items[name].tensor.array_like, items[name].tensor.torch_on = True, () if name == "labels" else (0,)
    return dicts.new_dict(m, Args([], dict(items), vague=True))


def _loss_of(m: Machine, outputs: Value, site: ast.AST) -> Value:
    return (
        containers.item(m, outputs, Const(0))
        if isinstance(outputs, Seq)
        else attributes.get(m, outputs, "loss", site)
    )


def _drive(m: Machine, trainer: Instance, name: str, site: ast.AST) -> bool:
    """No `trainer.train()` is in sight, so the model and the settings are not known."""
    if trainer.native != TRAINER or name not in ("compute_loss", "training_step"):
        return False
    if "model" not in trainer.slots:
        _initialise(m, trainer, Args(vague=True), site)
    m.put(trainer, UNSEEN_SETTINGS, TRUE)
    _trainer_method(m, trainer, "train", Args(), site)
    return True


LIBRARY = Library({"transformers"}, _call, _adopt, _initialise, _attribute, _method, drive=_drive)
