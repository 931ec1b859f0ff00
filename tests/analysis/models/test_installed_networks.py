"""The networks of torchvision and timm, as the analysis knows them, against the libraries themselves.

Neither library is a dependency, so those comparisons run only where it is installed.
"""

import os

import pytest
import torch
from inplacefix.analysis.pipeline.analyse import analyse
from inplacefix.analysis.project.project import Project
from inplacefix.workspace.fixing.repair_loop import repair

MAIN = os.path.abspath("/project/main.py")
PROGRAM = """\
import torch, {library}
model = {made}
model.get_submodule("{layer}").register_full_backward_hook(lambda *_: None)
model(torch.randn(2, 3, 32, 32, requires_grad=True)).sum().backward()
"""
LOOP = 'for module in model.modules():\n    if hasattr(module, "inplace"):\n        module.inplace = False\n'
TORCHVISION = ["resnet18", "resnet50", "vgg11", "vgg13_bn", "alexnet", "densenet121", "mobilenet_v2"]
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


def is_refused(model, layer):
    with layer.register_full_backward_hook(lambda *_: None):
        try:
            model(torch.randn(2, 3, 64, 64, requires_grad=True))
        except RuntimeError as error:
            assert "BackwardHookFunction" in str(error)
            return True
    return False


@pytest.mark.parametrize("made", MADE)
def test_the_layers_fail_as_in_the_library(made):
    library = made.partition(".")[0]
    model = eval(made, {library: pytest.importorskip(library)}).eval()
    layers = list(model.named_modules())[1:]
    # The middle repeats the same blocks.
    layers = dict(layers[:16] + layers[-14:])
    refused = {name for name, layer in layers.items() if is_refused(model, layer)}
    exec(LOOP, {"model": model})
    for name, layer in layers.items():
        truth = "works" if name not in refused else "no flag" if is_refused(model, layer) else "flags"
        assert verdict(made, name) == truth, name
