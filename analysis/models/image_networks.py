"""The common image networks of torchvision and timm, layer by layer, for programs that hook into them.

A full backward hook forbids the writes next to its layer, and only the architecture tells where those are.
For any other program such a network stays out of sight, which costs far less.
"""

from __future__ import annotations

import ast
import re

from ..engine.api import Engine
from ..project.imports import imports_text
from ..record.values import Args, Const, Value, constant
from .framework_code import FrameworkCode
from .registry import Library

# Only names, order and writes are true to the libraries. No size matters here.
NETWORKS = FrameworkCode(
    """
import torch
from collections import OrderedDict
from torch import nn
import torch.nn.functional as F

inplace = True

def conv(): return nn.Conv2d(1, 1, 1, bias=False)
def norm(): return nn.BatchNorm2d(1)

def stages(letters):
    made = []
    for letter in letters:
        if letter == "c": made.append(conv())
        elif letter == "b": made.append(nn.Conv2d(1, 1, 1))
        elif letter == "n": made.append(norm())
        elif letter == "r": made.append(nn.ReLU(inplace))
        elif letter == "6": made.append(nn.ReLU6(inplace))
        elif letter == "p": made.append(nn.MaxPool2d(2))
        elif letter == "d": made.append(nn.Dropout())
        else: made.append(nn.Linear(1, 1))
    return nn.Sequential(*made)

class BasicBlock(nn.Module):
    def __init__(self, shrinks, timm):
        self.conv1, self.bn1, self.timm = conv(), norm(), timm
        if timm: self.drop_block, self.act1, self.aa = nn.Identity(), nn.ReLU(inplace), nn.Identity()
        else: self.relu = nn.ReLU(inplace)
        self.conv2, self.bn2 = conv(), norm()
        if timm: self.act2 = nn.ReLU(inplace)
        self.downsample = nn.Sequential(conv(), norm()) if shrinks else None
    def forward(self, x):
        out = self.bn1(self.conv1(x))
        out = self.bn2(self.conv2(self.aa(self.act1(self.drop_block(out))) if self.timm else self.relu(out)))
        identity = x if self.downsample is None else self.downsample(x)
        out += identity
        return self.act2(out) if self.timm else self.relu(out)

class Bottleneck(nn.Module):
    def __init__(self, shrinks, timm):
        self.conv1, self.bn1, self.timm = conv(), norm(), timm
        if timm: self.act1 = nn.ReLU(inplace)
        self.conv2, self.bn2 = conv(), norm()
        if timm: self.drop_block, self.act2, self.aa = nn.Identity(), nn.ReLU(inplace), nn.Identity()
        self.conv3, self.bn3 = conv(), norm()
        if timm: self.act3 = nn.ReLU(inplace)
        else: self.relu = nn.ReLU(inplace)
        self.downsample = nn.Sequential(conv(), norm()) if shrinks else None
    def forward(self, x):
        out = self.bn2(self.conv2((self.act1 if self.timm else self.relu)(self.bn1(self.conv1(x)))))
        out = self.bn3(self.conv3(self.aa(self.act2(self.drop_block(out))) if self.timm else self.relu(out)))
        identity = x if self.downsample is None else self.downsample(x)
        out += identity
        return self.act3(out) if self.timm else self.relu(out)

class ResNet(nn.Module):
    def __init__(self, bottleneck, depths, timm):
        self.conv1, self.bn1, self.timm = conv(), norm(), timm
        setattr(self, "act1" if timm else "relu", nn.ReLU(inplace))
        self.maxpool = nn.MaxPool2d(2)
        block = Bottleneck if bottleneck else BasicBlock
        for stage, blocks in enumerate(depths, 1):
            made = [block(n == 0 and (bottleneck or stage > 1), timm) for n in blocks]
            setattr(self, f"layer{stage}", nn.Sequential(*made))
        pool = nn.AdaptiveAvgPool2d(1)
        if timm: self.global_pool = nn.Sequential(OrderedDict(pool=pool, flatten=nn.Flatten()))
        else: self.avgpool = pool
        self.fc = nn.Linear(1, 1)
    def forward(self, x):
        x = self.maxpool((self.act1 if self.timm else self.relu)(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(self.global_pool(x) if self.timm else torch.flatten(self.avgpool(x), 1))

class Stack(nn.Module):
    def __init__(self, features, classifier):
        self.features, self.avgpool = stages(features), nn.AdaptiveAvgPool2d(1)
        self.classifier = stages(classifier)
    def forward(self, x):
        return self.classifier(torch.flatten(self.avgpool(self.features(x)), 1))

class _DenseLayer(nn.Module):
    def __init__(self):
        self.norm1, self.relu1, self.conv1 = norm(), nn.ReLU(inplace), conv()
        self.norm2, self.relu2, self.conv2 = norm(), nn.ReLU(inplace), conv()
    def forward(self, given):
        return self.conv2(self.relu2(self.norm2(self.conv1(self.relu1(self.norm1(torch.cat(given, 1)))))))

class _DenseBlock(nn.Module):
    def __init__(self, layers):
        for n in layers: setattr(self, f"denselayer{n + 1}", _DenseLayer())
    def forward(self, x):
        for layer in self.children(): x = torch.cat([x, layer([x])], 1)
        return x

class DenseNet(nn.Module):
    def __init__(self, depths):
        parts = OrderedDict(conv0=conv(), norm0=norm(), relu0=nn.ReLU(inplace), pool0=nn.MaxPool2d(2))
        for stage, layers in enumerate(depths, 1):
            parts[f"denseblock{stage}"] = _DenseBlock(layers)
            if stage < 4:
                between = OrderedDict(norm=norm(), relu=nn.ReLU(inplace), conv=conv(), pool=nn.AvgPool2d(2))
                parts[f"transition{stage}"] = nn.Sequential(between)
        parts["norm5"] = norm()
        self.features, self.classifier = nn.Sequential(parts), nn.Linear(1, 1)
    def forward(self, x):
        features = self.features(x)
        out = F.relu(features, inplace=True)
        return self.classifier(torch.flatten(F.adaptive_avg_pool2d(out, 1), 1))

class InvertedResidual(nn.Module):
    def __init__(self, n):
        expansion = [stages(("c", "n", "6"))] if n > 1 else []
        self.conv = nn.Sequential(*expansion, stages(("c", "n", "6")), conv(), norm())
        self.adds = n not in (1, 2, 4, 7, 11, 14, 17)
    def forward(self, x):
        return x + self.conv(x) if self.adds else self.conv(x)

class MobileNetV2(nn.Module):
    def __init__(self, depths):
        blocks = [InvertedResidual(n + 1) for n in depths[0]]
        self.features = nn.Sequential(stages(("c", "n", "6")), *blocks, stages(("c", "n", "6")))
        self.classifier = stages(("d", "l"))
    def forward(self, x):
        return self.classifier(torch.flatten(F.adaptive_avg_pool2d(self.features(x), 1), 1))
""",
    "",
)
RESNET = re.compile(r"(?:wide_)?resne[x]?t(\d+)(?:_\d+x\d+d|_2)?")
RESNET_DEPTHS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}
VGG = re.compile(r"vgg(\d+)(_bn)?")
VGG_DEPTHS = {11: (1, 1, 2, 2, 2), 13: (2, 2, 2, 2, 2), 16: (2, 2, 3, 3, 3), 19: (2, 2, 4, 4, 4)}
DENSENET_DEPTHS = {
    "densenet121": (6, 12, 24, 16),
    "densenet161": (6, 12, 36, 24),
    "densenet169": (6, 12, 32, 32),
    "densenet201": (6, 12, 48, 32),
}


def _call(m: Engine, qualified: str, args: Args, site: ast.AST) -> Value | None:
    if qualified == "torch.hub.load":
        is_ours = str(constant(args.first())).startswith("pytorch/vision")
        name = constant(args.get(1, "model")) if is_ours else None
    elif qualified in ("timm.create_model", "timm.models.create_model", "torchvision.models.get_model"):
        name = constant(args.first()) if "features_only" not in args.keywords else None
    elif qualified.startswith("torchvision.models."):
        name = qualified.rpartition(".")[2]
    else:
        return None
    made = _recipe(m, name.partition(".")[0], qualified.startswith("timm")) if isinstance(name, str) else None
    entry = m.run.stack()[0].frame.source.path
    if made and imports_text(m.record.project, entry, lambda text: "register_full_backward" in text):
        return NETWORKS.call(m, *made, site)
    return None


def _recipe(m: Engine, name: str, timm: bool) -> tuple[str, list[Value]] | None:
    """A class above, with its arguments. Lists stand for counts, since the engine would sample a range."""

    def listed(items: str | range) -> Value:
        return m.sequence([Const(item) for item in items])

    def counts(depths: tuple[int, ...]) -> Value:
        return m.sequence([listed(range(depth)) for depth in depths])

    if (match := RESNET.fullmatch(name)) and (depths := RESNET_DEPTHS.get(int(match[1]))):
        return "ResNet", [Const(int(match[1]) >= 50), counts(depths), Const(timm)]
    if timm:
        return None
    if (match := VGG.fullmatch(name)) and (convs := VGG_DEPTHS.get(int(match[1]))):
        features = "".join(("bnr" if match[2] else "br") * count + "p" for count in convs)
        return "Stack", [listed(features), listed("lrdlrdl")]
    if name == "alexnet":
        return "Stack", [listed("brpbrpbrbrbrp"), listed("dlrdlrl")]
    if name in DENSENET_DEPTHS:
        return "DenseNet", [counts(DENSENET_DEPTHS[name])]
    return ("MobileNetV2", [counts((17,))]) if name == "mobilenet_v2" else None


LIBRARY = Library(_call)
