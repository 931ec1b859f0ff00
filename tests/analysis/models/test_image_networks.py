"""The networks of torchvision and timm, as the analysis knows them, against the libraries themselves."""

import json
import os
import sys
from pathlib import Path

import pytest
from inplacefix.analysis.pipeline.analyse import analyse
from inplacefix.analysis.project.project import Project
from inplacefix.workspace.fixing.repair_loop import repair

from tests.helpers.sample_programs import run

MAIN = os.path.abspath("/project/main.py")
PROGRAM = """\
import torch, {library}
model = {made}
model.get_submodule("{layer}").register_full_backward_hook(lambda *_: None)
model(torch.randn(2, 3, 32, 32, requires_grad=True)).sum().backward()
"""
LOOP = 'for module in model.modules():\n    if hasattr(module, "inplace"):\n        module.inplace = False\n'
LIBRARIES = ["torchvision==0.28.0", "timm==1.0.32", "pillow"]
TORCHVISION = ["resnet18", "resnet50", "vgg11", "vgg13_bn", "alexnet", "densenet121", "mobilenet_v2"]
TORCHVISION += ["resnext50_32x4d"]
MADE = [f"torchvision.models.{name}()" for name in TORCHVISION]
MADE += [f'timm.create_model("{name}")' for name in ("resnet18", "resnet50")]


def project_of(made, layer):
    text = PROGRAM.format(library=made.partition(".")[0], made=made, layer=layer)
    return Project(os.path.dirname(MAIN), {MAIN: text})


def verdict(made, layer):
    analysis = analyse(project_of(made, layer))
    assert not analysis.crashes
    fixes = {finding.fix for finding in analysis.findings}
    return "works" if not fixes else "flags" if fixes == {"safe"} else "no flag"


def test_a_loop_turns_the_flags_off():
    project = project_of("torchvision.models.vgg16()", "features.28")
    before = project.texts[MAIN].splitlines(keepends=True)
    assert repair(project).project.texts[MAIN] == "".join([*before[:2], LOOP, *before[2:]])


def test_a_write_that_no_flag_turns_off_is_named():
    (finding,) = analyse(project_of("torchvision.models.resnet50()", "layer4.2.bn3")).findings
    assert finding.place.line == 3
    assert finding.fix is None
    assert "`out += identity`" in finding.message


def test_a_hook_on_a_whole_block_is_left_alone():
    assert verdict("torchvision.models.resnet50()", "layer4.2") == "works"


@pytest.fixture(scope="module")
def verdicts_of_torch(tmp_path_factory):
    """The libraries get a folder of their own: transformers fails beside a torchvision that cannot load."""
    target = tmp_path_factory.mktemp("libraries")
    done = run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "-t", target, *LIBRARIES)
    assert done.returncode == 0, done.stderr.decode()
    probe = Path(__file__).with_name("probe_image_networks.py")
    done = run(sys.executable, probe, *MADE, env=os.environ | {"PYTHONPATH": str(target)})
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


@pytest.mark.install
@pytest.mark.parametrize("made", MADE)
def test_the_layers_fail_as_in_the_library(made, verdicts_of_torch):
    truth = verdicts_of_torch[made]
    assert {"works", "flags"} <= set(truth.values())
    assert {layer: verdict(made, layer) for layer in truth} == truth
