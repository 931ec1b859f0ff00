"""Every guess from a name.

The four conventions are the only ones that may stand in for evidence, and docs/assumptions.md lists them.
The hints below them only decide where to look and what to propose first. No repair is safe on their account.
"""

from __future__ import annotations

import re
from enum import Enum
from functools import partial


class Convention(Enum):
    """Each with the words by which a message names it."""

    USUAL_NAMES = "an unbound name means what it usually does"
    NAMED_OPTIMIZER = "an optimizer steps the network that it is attached to or named after"
    SAVED_RESULT = "a call out of sight may have saved what it takes and gives, and is not written through"
    KEPT_DETACH = "a discarded `.detach()` of a recurrent state was meant to be kept"


# USUAL_NAMES

USUAL_NAMES = {
    **dict.fromkeys(("torch", "T", "th"), "torch"),
    "nn": "torch.nn",
    "F": "torch.nn.functional",
    "optim": "torch.optim",
    "autograd": "torch.autograd",
    "Variable": "torch.autograd.Variable",
    **{name: f"torch.utils.data.{name}" for name in ("DataLoader", "TensorDataset", "Dataset")},
    **{name: f"torch.optim.{name}" for name in ("SGD", "Adam", "AdamW", "RMSprop")},
    **{name: f"torch.distributions.{name}" for name in ("Categorical", "Bernoulli")},
    **{name: f"torch.distributions.{name}" for name in ("Normal", "MultivariateNormal")},
    **{name: f"torch.amp.{name}" for name in ("autocast", "GradScaler")},
    "clip_grad_norm_": "torch.nn.utils.clip_grad_norm_",
    **{name: f"tqdm.{name}" for name in ("tqdm", "trange")},
    **{name: f"collections.{name}" for name in ("deque", "namedtuple", "defaultdict", "OrderedDict")},
    **{name: name for name in ("math", "random", "copy", "itertools", "time", "os")},
    "deepcopy": "copy.deepcopy",
    "np": "numpy",
    "pl": "pytorch_lightning",
    "LightningModule": "lightning.LightningModule",
    "Accelerator": "accelerate.Accelerator",
    "plt": "matplotlib.pyplot",
}  # fmt: skip

# NAMED_OPTIMIZER

OPTIMIZER_WORDS = {"opt", "optim", "optimizer", "optimiser", "optimizers", "optims", "solver", "adam", "sgd"}
FILLER_WORDS = {"self", "net", "network", "model", "forward", "module", "local", "eval", "online"}
UNTRAINED_WORDS = {"target", "targ", "tgt", "teacher", "old", "ref", "reference", "slow", "ema", "frozen"}
# What an optimizer with no name of its own is taken to be for, and what one letter may stand for.
NETWORK_WORDS = {
    "net", "network", "model", "actor", "critic", "policy", "pi", "q", "qf", "qnet", "value", "vf", "dqn",
    "encoder", "decoder", "generator", "gen", "discriminator", "disc", "dis", "classifier", "backbone",
    "head", "rnn", "lstm", "gru", "cell", "mlp", "cnn", "student", "vae", "unet", "transformer",
}  # fmt: skip


def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def stem(name: str) -> list[str]:
    return [word for word in words(name) if word not in OPTIMIZER_WORDS and word not in FILLER_WORDS]


def is_optimizer(name: str) -> bool:
    return not OPTIMIZER_WORDS.isdisjoint(words(name))


def steps(optimizer: str, callee: str, is_module: bool = False) -> bool:
    """`critic_optim` steps `critic` and `critic.q1`, `d_opt` steps `disc`, and `x.optimizer` steps `x`."""
    own = stem(optimizer)
    if UNTRAINED_WORDS & (set(stem(callee)) - set(own)):
        return False
    holder = callee.rpartition(".")[0]
    for name in (callee, holder) if holder not in ("", "self") else (callee,):
        named = stem(name)
        is_network = is_module or not NETWORK_WORDS.isdisjoint(words(name.rpartition(".")[2])[-2:])
        if len(named) >= len(own) and all(map(partial(_abbreviates, is_network), own, named)):
            numbered = bool(own) and all(len(word) <= 2 for word in named[len(own) :])
            if is_network or numbered or len(named) == len(own):
                return True
    return False


def _abbreviates(is_network: bool, one: str, other: str) -> bool:
    short, long = sorted((one, other), key=len)
    return short == long or (
        long.startswith(short) and (is_network or long in NETWORK_WORDS or len(short) > 2)
    )


# KEPT_DETACH

STATE_NAME = re.compile(
    r"hid|carry|memory|(rnn|lstm|gru|cell|recurrent)_?state|\b_?[hc](x|n|t|0|_\w{1,4})?\b|^state$"
)

# The premise that an argument which is named like data has no graph

DATA_WORDS = {
    "x", "y", "input", "data", "batch", "image", "img", "label", "target", "true", "real", "mask", "state",
    "ob", "observation", "action", "reward", "return", "advantage", "adv", "done", "old", "loader", "device",
    "lr", "gamma", "beta", "lambda", "lam", "tau", "ep", "epsilon", "clip", "coef", "coeff", "decay",
    "num", "n",
}  # fmt: skip


def is_data(name: str) -> bool:
    """Whether an argument is named like data, a coefficient or the settings."""
    return bool(SETTINGS.search(name)) or any(word.removesuffix("s") in DATA_WORDS for word in words(name))


# Hints

STORES = re.compile(
    r"(append|appendleft|extend|insert|add|put|push|update|setdefault|store"
    r"|remember|save|record|cache|memorize)(_|$)"
)
# Methods that store, fetch or report. Their results are given no graph.
NO_NETWORK = re.compile(
    STORES.pattern
    + r"|(step|reset|render|close|seed|get|pop|keys|values|items|copy|format|join|split|read|write"
    r"|load|log|info|debug|warning|print|plot|clear|flush|set_description|set_postfix|parse_args|add_argument"
    r"|index|count|size|next|sample_batch|sample_buffer|get_batch|state_dict|strip|replace|startswith"
    r"|lower|astype|tolist)$"
)
# A callee, or a place that is assigned to, which only reports.
LOGS = re.compile(
    r"(^|[._])(print|log|logger|logging|writer|wandb|stats|statistics|metrics|set_postfix|set_description)($|\.)"
)
ONLY_LOOKS_UP = re.compile(r"get|keys|values|items|format|size|index|count|copy|astype|tolist")
DRAWS = re.compile(r"r?sample|reset_noise$")
SETTINGS = re.compile(
    r"(^|[._])(args|cfg|conf|config|opt|opts|options|params|hp|hparams|settings|device|dir|path)\b"
)
CONSTRUCTS = re.compile(
    r"(^|_)(class|cls|factory|builder)$|^(make|build|create|setup|init)_|^[A-Z][a-z]+[A-Z]"
)
PREPARES_DATA = re.compile(r"(^|\.)((\w+_)?transforms?|augment\w*|preprocess\w*|tokenizer)$")
# These save no output. A write that is passed over on their account is listed as not examined.
CRITERION = re.compile(r"loss|criteri|crit$", re.IGNORECASE)
# A layer goes by the name of its maker or of the parameter that brings it, and only then by its attribute.
PLAIN_LAYER = re.compile(r"(^|[._])(bn|norm|plain layer)_?\d*$")
MAKES_PLAIN_LAYER = re.compile(
    r"(norm|conv)_?(layer|cls|class|type|[123]d|\[\])$|norm$|^conv$", re.IGNORECASE
)
LOADER = re.compile(r"loader|dataset|data_?iter|batches", re.IGNORECASE)
LOSS = re.compile(r"loss", re.IGNORECASE)
# An agent's methods that are called before, and after, a training method that nothing in sight calls.
ACTS = re.compile(
    r"act$|(select|choose|get|take|sample|pick)_action|store|remember|push|add|put_|observe|record"
)
RESETS = re.compile(r"clear|reset|empty|flush|detach|repackage|init_hidden|after_update")
MASK_NAME = re.compile(r"mask|done|terminal|terminated|ended|finished|invalid|\bis_|pad|flag", re.IGNORECASE)
TARGET_NAME = re.compile(r"target|next|goal|backup|bootstrap", re.IGNORECASE)
ACTION_NAME = re.compile(r"\bact")
# Where training starts, and methods that only set a module up.
STARTS_TRAINING = re.compile(r"train|fit|run|learn|main")
RUNS_BACKWARD = re.compile(r"backward|backprop|minimi[sz]e|optimi[sz]e|step|update|scaler")
SETS_UP = re.compile(r"(^|_)init(_|$)(?!_)|reset_param|load|prune|fuse|reparam")
FORWARD_INPUTS = {"x", "input"}
SCALER_WORD = "scaler"
SCHEDULER_NAME = re.compile(r"LR|[sS]chedul|Plateau|Restarts")
SCHEDULER_PREFIX = "sched"
