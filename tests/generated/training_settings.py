"""The ways in which settings reach a generated program."""

import json
from dataclasses import dataclass, field

from .programs import indented

OPENED = 'with open("run.json") as file:'


@dataclass
class Delivery:
    """`lines` make `config`, or else `options` for the keywords of a call. `read` gives one setting."""

    read: str
    lines: list
    files: dict = field(default_factory=dict)
    argv: tuple = ()
    environment: dict = field(default_factory=dict)


def _from_file(read, lines, values):
    return Delivery(read, lines, {"run.json": json.dumps(values) + "\n"})


def constants(rng, defaults, values):
    return Delivery('@config["{}"]', [f"config = {values!r}"])


def json_file(rng, defaults, values):
    return _from_file('@config["{}"]', [OPENED, "    config = json.load(file)"], values)


def dict_update(rng, defaults, values):
    update = rng.choice(
        [
            ["config.update(json.load(file))"],
            ["config.update(**json.load(file))"],
            ["config = {**config, **json.load(file)}"],
            ["config |= json.load(file)"],
            ["for key, item in json.load(file).items():", "    config[key] = item"],
        ]
    )
    read = rng.choice(['@config["{}"]', '@config.get("{}")'])
    return _from_file(read, [f"config = {defaults!r}", OPENED, *indented(update)], values)


def dataclass_fields(rng, defaults, values):
    fields = [f"    {name}: {type(value).__name__} = {value!r}" for name, value in defaults.items()]
    made = rng.choice(["Config(**json.load(file))", "dataclasses.replace(Config(), **json.load(file))"])
    lines = ["@dataclasses.dataclass", "class Config:", *fields, "", "", OPENED, f"    config = {made}"]
    return _from_file("@config.{}", lines, values)


def keywords(rng, defaults, values):
    return _from_file("@{}", [OPENED, "    options = json.load(file)"], values)


def attributes(rng, defaults, values):
    own = [f"        self.{name} = {value!r}" for name, value in defaults.items()]
    shared = [f"    {name} = {value!r}" for name, value in defaults.items()]
    body = rng.choice([["    def __init__(self):", *own], shared])
    update = rng.choice(
        [
            ["for key, item in json.load(file).items():", "    setattr(config, key, item)"],
            ["for key, item in json.load(file).items():", "    setattr(config, key, item)"],
            ["config.__dict__.update(json.load(file))"],
            ["vars(config).update(json.load(file))"],
        ]
    )
    lines = ["class Config:", *body, "", "", "config = Config()", OPENED, *indented(update)]
    return _from_file("@config.{}", lines, values)


def command_line(rng, defaults, values):
    lines, argv = ["parser = argparse.ArgumentParser()"], []
    for name, default in defaults.items():
        if isinstance(default, bool):
            flag, action = (f"--no-{name}", "store_false") if default else (f"--{name}", "store_true")
            lines.append(f'parser.add_argument("{flag}", dest="{name}", action="{action}")')
            argv += [flag] if values[name] != default else []
        else:
            lines.append(f'parser.add_argument("--{name}", type=int, default={default})')
            argv += [f"--{name}", str(values[name])]
    return Delivery("@config.{}", [*lines, "config = parser.parse_args()"], argv=tuple(argv))


def environment(rng, defaults, values):
    lines = [f"config = {defaults!r}"]
    for name, default in defaults.items():
        variable = f"TRAIN_{name.upper()}"
        text = f'os.environ.get("{variable}", "{int(default)}")'
        read = f'{text} == "1"' if isinstance(default, bool) else f"int({text})"
        given = [f'if "{variable}" in os.environ:', f'    config["{name}"] = {read}']
        lines += rng.choice([given, [f'config["{name}"] = {read}']])
    variables = {f"TRAIN_{name.upper()}": str(int(value)) for name, value in values.items()}
    return Delivery('@config["{}"]', lines, environment=variables)


WAYS = {
    "constants": constants,
    "json file": json_file,
    "dict.update": dict_update,
    "dataclass": dataclass_fields,
    "**kwargs": keywords,
    "setattr": attributes,
    "argparse": command_line,
    "environment": environment,
}
