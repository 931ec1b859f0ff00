"""`inplacefix migrate` as a command: its options, its statuses, batches, and the example."""

import json
import re

import pytest
from inplacefix.analysis.migrate.era import migration_of
from inplacefix.analysis.project.project import Project
from inplacefix.workspace import runs

from tests.helpers.fixture_cases import read_program
from tests.helpers.legacy_cases import printed_by
from tests.helpers.sample_programs import CHECKOUT, lay_out

LOOP = """def first_reward(env):
    state = env.reset()
    state, reward, done, _ = env.step(0)
    return reward
"""
MAIN = "import gym\nfrom loop import first_reward\n\nprint(first_reward(gym.make('CartPole-v0')))\n"
PROGRAM = {"main.py": MAIN, "loop.py": LOOP}
WRITE = "import torch\ny = torch.ones(2, requires_grad=True).sigmoid()\ny += 1\ny.sum().backward()\n"
HINT = "use `inplacefix migrate`"


def texts(folder, names):
    return {name: (folder / name).read_text(encoding="utf-8") for name in names}


@pytest.mark.slow
def test_the_example_learns_once_it_is_migrated(cli, folder):
    example = read_program(CHECKOUT / "examples", "legacy")
    lay_out(example)
    with pytest.raises(ModuleNotFoundError, match="gym"):
        printed_by(example)
    ran = cli("migrate")
    assert ran.status == 0
    assert set(re.findall(r"(?m)^\S+:\d+: ([\w-]+) ", ran.errors)) == {
        "gym-interface",
        "numpy-alias",
        "zeroed-grad",
    }
    lengths = [float(number) for number in re.findall(r"[\d.]+", printed_by(texts(folder, example)))]
    assert max(lengths[-2:]) > 2 * lengths[0]
    again = cli("migrate", "--diff")
    assert (again.status, again.text) == (0, "")


@pytest.mark.parametrize("command", ["check", "apply"])
def test_other_commands_only_point_to_migrate(cli, folder, command):
    lay_out(PROGRAM)
    ran = cli(command)
    assert (ran.status, ran.text, texts(folder, PROGRAM)) == (0, "", PROGRAM)
    assert len(ran.errors.splitlines()) == 2 and HINT in ran.errors
    cli("migrate")
    assert HINT not in cli(command).errors


def test_the_cache_keeps_the_commands_apart(cli, folder):
    lay_out(PROGRAM | {"write.py": WRITE})
    outputs = [cli(command, "--diff") for command in ("migrate", "apply", "migrate", "apply")]
    assert outputs[:2] == outputs[2:]
    assert ["gymnasium" in ran.text for ran in outputs[:2]] == [True, False]
    assert all("y = y + 1" in ran.text for ran in outputs)


def test_a_later_repair_is_told_at_its_line_in_the_given_file(cli, folder):
    lay_out({"main.py": "import gym\n_, _, done, _ = gym.make('CartPole-v0').step(0)\n" + WRITE})
    assert "main.py:5:1: augmented-assignment" in cli("migrate").errors


@pytest.mark.parametrize("given", ["main.py", "loop.py"])
def test_half_a_program_is_not_migrated(cli, folder, given):
    lay_out(PROGRAM)
    ran = cli("migrate", given, "--unsafe-fixes")
    assert texts(folder, PROGRAM) == PROGRAM
    assert given == "loop.py" or (ran.status, "loop.py was not given" in " ".join(ran.errors.split())) == (
        1,
        True,
    )


def test_a_caller_that_was_not_given_holds_back_the_environment(cli, folder):
    program = {
        "envs.py": "import gym\n\nenv = gym.make('CartPole-v0')\nprint(env.reset())\n",
        "play.py": "from envs import env\n\nstate = env.reset()\n",
    }
    lay_out(program)
    assert cli("migrate", "envs.py").status == 1
    assert texts(folder, program) == program


def test_a_caller_in_python_2_holds_back_the_environment(cli, folder):
    program = PROGRAM | {"loop.py": LOOP + "print 'done'\n"}
    lay_out(program)
    ran = cli("migrate")
    assert (ran.status, texts(folder, program)) == (2, program)
    assert "loop.py: Python 2 code" in ran.errors and "futurize" in ran.errors


def test_one_program_does_not_hold_back_another(cli, folder):
    maze = "from gym.spaces import Box\n\nclass Maze:\n    def reset(self): return 0\n"
    maze += "    def step(self, action): return 0, 0, [True, True], {}\n"
    alone = "import gym\nimport maze\n\nstate = gym.make('CartPole-v0').reset()\n"
    program = PROGRAM | {"maze.py": maze, "alone.py": alone}
    program["main.py"] += "from maze import Maze\nfirst_reward(Maze())\n"
    lay_out(program)
    assert cli("migrate").status == 1
    assert [name for name, text in texts(folder, program).items() if text != program[name]] == [
        "maze.py",
        "alone.py",
    ]
    again = cli("migrate", "--diff")
    assert (again.status, again.text) == (1, "")


def test_a_comment_at_one_call_holds_back_the_whole_move(cli, folder):
    program = PROGRAM | {"loop.py": LOOP.replace("reset()", "reset()  # inplacefix: ignore[gym-interface]")}
    lay_out(program)
    assert (cli("migrate").status, texts(folder, program)) == (0, program)


def test_a_buffer_is_migrated(cli):
    ran = cli("migrate", "-", stdin="import gym\r\nstate = gym.make('CartPole-v0').reset()\r\n")
    assert ran.output == b"import gymnasium as gym\r\nstate, _ = gym.make('CartPole-v0').reset()\r\n"


def test_what_is_left_can_be_had_as_json(cli, folder):
    lay_out(PROGRAM | {"requirements.txt": "torch==1.1.0 --hash=sha256:00\n"})
    ran = cli("migrate", "--format", "json")
    (pin,) = json.loads(ran.text)["findings"]
    assert (ran.status, pin["rule"], pin["path"], pin["line"]) == (0, "old-pin", "requirements.txt", 1)
    assert "`torch>=2.3`" in pin["message"]


def test_a_notice_is_told_once(cli, folder):
    seeded = "import gym\nenv = gym.make('CartPole-v0')\nenv.seed(1)\n"
    lay_out({"a.py": seeded, "b.py": seeded})
    ran = cli("migrate", "--format", "concise")
    assert (ran.status, ran.text.count("old-numbers The same seed")) == (0, 1)


@pytest.mark.parametrize(
    ("files", "release"),
    [
        ({"a.py": "import torch\n# torch.compile(net)\n"}, (1, 4)),
        ({"a.py": "import torch\n", "requirements.txt": "torch==0.4.1\n"}, (0, 4)),
        ({"a.py": "import torch\n", "requirements.txt": "torch>=2.1,<3\n"}, (2, 1)),
        ({"a.py": "import torch\ntorch.compile(net)\n", "requirements.txt": "torch>=1.0\n"}, (2, 0)),
        ({"a.py": "import gymnasium\n"}, (1, 13)),
        ({"a.py": "import gymnasium\nx = Variable(x)\n"}, (1, 4)),
        ({"a.py": "import torch\nopt.zero_grad(set_to_none=False)\n"}, (1, 4)),
    ],
)
def test_the_era_comes_from_pins_and_newer_api(folder, files, release):
    lay_out(files)
    given = {str(folder / name): text for name, text in files.items()}
    project = Project(str(folder), {path: given[path] for path in given if path.endswith(".py")}, given.get)
    assert migration_of(project).torch == release
    assert migration_of(project, (1, 1)).torch == (1, 1)


@pytest.mark.parametrize(
    "options",
    [
        ("--from-torch", "old"),
        ("--format", "markdown"),
        ("--batch", "--format", "sarif"),
        ("--batch", "none"),
    ],
)
def test_wrong_options_are_refused(cli, folder, options):
    lay_out(PROGRAM)
    ran = cli("migrate", *options)
    assert (ran.status, texts(folder, PROGRAM)) == (2, PROGRAM)
    assert ran.errors.startswith("inplacefix: ")


def lay_out_clones():
    example = read_program(CHECKOUT / "examples", "legacy")
    clones = {
        "a3c": example,
        "bad-settings": {"pyproject.toml": "[tool.inplacefix]\nunknown = 1\n"},
        "old": {"main.py": "print 'hello'\n"},
        # It must not take the `loop` of its neighbour for its own.
        "part": {"main.py": MAIN},
        "whole": PROGRAM,
    }
    for name, files in clones.items():
        lay_out({f"{name}/{path}": text for path, text in (files | {".git/HEAD": ""}).items()})


def test_a_folder_of_clones_ends_with_a_table(cli, folder):
    lay_out_clones()
    ran = cli("migrate", "--format", "json")
    assert ran.status == 2
    assert [tuple(row.values())[:7] for row in json.loads(ran.text)["repositories"]] == [
        ("a3c", 3, 0, 1, 0, 0, 0),
        ("bad-settings", 0, 0, 0, 0, 0, 2),
        ("old", 0, 0, 0, 0, 1, 2),
        ("part", 0, 1, 0, 0, 0, 1),
        ("whole", 1, 0, 0, 0, 0, 0),
    ]
    table = cli("migrate", "--format", "markdown").text
    assert "| whole | 0 | 0 | 0 | 0 | 0 | nothing rewritten, not run |" in table


def test_a_bug_in_one_repository_does_not_stop_the_rest(cli, folder, monkeypatch):
    lay_out_clones()
    fix = runs.fix
    monkeypatch.setattr(
        runs, "fix", lambda space, **more: 1 / 0 if space.root.endswith("a3c") else fix(space, **more)
    )
    ran = cli("migrate", "--diff")
    assert "a3c: internal error" in ran.errors
    assert re.findall(r"(?m)^\+\+\+ b/(.*)", ran.text) == ["whole/loop.py", "whole/main.py"]


def test_each_repair_is_told_at_its_own_place(cli, folder):
    text = "from numpy import asscalar\nimport numpy as np\nprint(np.int(1), np.Inf)\nprint(asscalar)\n"
    (folder / "main.py").write_text(text)
    told = [line for line in cli("migrate").errors.splitlines() if ": numpy-alias " in line]
    assert told == ["main.py:3:7: numpy-alias use `int`.", "main.py:3:18: numpy-alias use `np.inf`."]


def test_a_call_that_could_not_be_judged_is_still_named_after_the_move(cli, folder):
    (folder / "main.py").write_text(
        "import gym\n"
        "class Maze:\n"
        "    def reset(self): return 0\n"
        "    def step(self, action): return 0, 0, True, {}\n"
        "state, reward, done, _ = gym.make('CartPole-v0').step(0)\n"
        "def unused(player):\n"
        "    state, reward, done, _ = player.world.step(1)\n"
    )
    ran = cli("migrate", "--format", "concise")
    assert ran.text.startswith("main.py:8:30: gym-interface No caller of this code was found")
    assert "Repaired 1 finding" in ran.errors
