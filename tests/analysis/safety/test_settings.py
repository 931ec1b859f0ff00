"""With one epoch this PPO works, so its old side is detached by default only if it is shown to have more."""

import pytest
from inplacefix.analysis.pipeline.analyse import analyse
from inplacefix.analysis.project.project import Project

TRAIN = """\
import dataclasses, json, sys, torch
import installed
from torch import nn
def train(epochs=4):
    policy = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3), nn.LogSoftmax(1))
    optimizer = torch.optim.SGD(policy.parameters(), lr=0.1)
    states, advantage = torch.randn(8, 4), torch.randn(8, 3)
    old = policy(states)
    for epoch in range(epochs):
        loss = -(torch.exp(policy(states) - old) * advantage).mean()
        optimizer.zero_grad()
        loss.backward(retain_graph=True)
        optimizer.step()
loaded = json.load(open("run.json"))
"""
CLASS = "class Config:\n    epochs = 4\nconfig = Config()\n"
OBJECT = "class Config:\n    def __init__(self):\n        self.epochs = 4\nconfig = Config()\n"
DICT = "config = {'epochs': 4}\n"
QUICK = "config = {'quick': False}\nconfig.update(loaded)\n"
SET_EACH = "for key, value in loaded.items():\n    "
CONSTANT = {
    "default": "train()",
    "argument": "train(4)",
    "keyword beside **": "train(epochs=4, **loaded)",
    "** of a known dict": "options = {}\ntrain(**options)",
    "dict": DICT + "train(config['epochs'])",
    "attribute": OBJECT + "train(config.epochs)",
    "class attribute": CLASS + "train(config.epochs)",
    "global": "EPOCHS = 4\ntrain(EPOCHS)",
}
SETTING = {
    "no caller": "",
    "**": "train(**loaded)",
    "update": DICT + "config.update(loaded)\ntrain(config['epochs'])",
    "update, computed": DICT + "config.update(loaded)\nrounds = config['epochs'] * 2\ntrain(rounds - 1)",
    "merged": DICT + "config = {**config, **loaded}\ntrain(config['epochs'])",
    "dict()": DICT + "config = dict(config, **loaded)\ntrain(config['epochs'])",
    "|": DICT + "config = config | loaded\ntrain(config['epochs'])",
    "|=": DICT + "config |= loaded\ntrain(config['epochs'])",
    "each key": DICT + SET_EACH + "config[key] = value\ntrain(config['epochs'])",
    "nested": "config = {'ppo': {'epochs': 4}}\nconfig.update(loaded)\ntrain(config['ppo']['epochs'])",
    "get": DICT + "config.update(loaded)\ntrain(config.get('epochs'))",
    "** of an updated dict": DICT + "config.update(loaded)\ntrain(**config)",
    "handed over": DICT + "installed.override(config)\ntrain(config['epochs'])",
    "setattr": OBJECT + SET_EACH + "setattr(config, key, value)\ntrain(config.epochs)",
    "setattr over a class": CLASS + SET_EACH + "setattr(config, key, value)\ntrain(config.epochs)",
    "setattr on a class": CLASS + SET_EACH + "setattr(Config, key, value)\ntrain(Config.epochs)",
    "__dict__": OBJECT + "config.__dict__.update(loaded)\ntrain(config.epochs)",
    "vars": CLASS + "vars(config).update(loaded)\ntrain(config.epochs)",
    "namespace": "import argparse\n"
    + CLASS
    + "argparse.ArgumentParser().parse_args(namespace=config)\ntrain(config.epochs)",
    "globals": "epochs = 4\nglobals().update(loaded)\ntrain(epochs)",
    "exec": "epochs = 4\nexec(open('overrides.py').read())\ntrain(epochs)",
    "skipped branch": QUICK + "epochs = 4\nif config['quick']:\n    epochs = 1\ntrain(epochs)",
    "conditional expression": QUICK + "train(1 if config['quick'] else 4)",
    "getter": DICT + "config.update(loaded)\ndef get(key):\n    return config[key]\ntrain(get('epochs'))",
    "imported": "from defaults import config\ntrain(config['epochs'])",
}
DEFAULTS = "import json\nconfig = {'epochs': 4}\nconfig.update(json.load(open('run.json')))\n"


def verdict(call):
    texts = {"/p/main.py": TRAIN + call + "\n", "/p/defaults.py": DEFAULTS}
    (finding,) = analyse(Project("/p", texts)).findings
    return finding.severity, finding.fix


@pytest.mark.parametrize("call", CONSTANT.values(), ids=CONSTANT)
def test_a_number_that_nothing_can_change_is_a_constant(call):
    assert verdict(call) == ("error", "safe")


def with_one_epoch(call):
    text = (TRAIN + call + "\n").replace("=4", "=1").replace("= 4", "= 1").replace(": 4", ": 1")
    return analyse(Project("/p", {"/p/main.py": text}))


@pytest.mark.parametrize("way", ["handed over", "vars", "namespace", "globals", "exec"])
def test_a_single_round_that_code_out_of_sight_may_change_is_named_as_not_examined(way):
    assert "`range(epochs)`" in " ".join(place.reason for place in with_one_epoch(SETTING[way]).unexamined)


def test_a_single_round_that_nothing_can_change_is_examined():
    assert not with_one_epoch(CONSTANT["attribute"]).unexamined


@pytest.mark.parametrize(
    "way", ["update", "**", "each key", "nested", "setattr", "setattr over a class", "setattr on a class"]
)
def test_a_default_with_which_the_program_works_hides_no_fault(way):
    assert [finding.severity for finding in with_one_epoch(SETTING[way]).findings] == ["warning"]


def test_a_loader_may_give_a_single_batch():
    texts = {"/p/main.py": TRAIN.replace("range(epochs)", "installed.batches()") + "train()\n"}
    assert analyse(Project("/p", texts)).findings[0].fix == "unsafe"


@pytest.mark.parametrize("call", SETTING.values(), ids=SETTING)
def test_a_number_that_something_could_change_is_a_setting(call):
    assert verdict(call) == ("warning", "unsafe")
