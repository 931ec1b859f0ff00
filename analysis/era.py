"""Works out which torch a project was written for, from its pins and from the API that it uses."""

from __future__ import annotations

import os
import re

from .gym_names import imports_gym, imports_gymnasium
from .migration import LAST_OLD_TORCH, Migration, Release
from .pins import lowest_release
from .project import Project

# The first release that had each, newest first. Nothing that `migrate` itself writes may be listed.
NEWER_API: tuple[tuple[Release, tuple[str, ...]], ...] = (
    ((2, 0), ("torch.compile", "torch.func.", "torch.set_default_device", "F.scaled_dot_product_attention")),
    ((2, 0), ("torch.amp.", "import lightning", "from lightning", "torch.distributed.fsdp")),
    ((1, 12), ("foreach=True", "foreach=False", "backends.mps")),
    ((1, 10), ("torch.autocast", "torch.concat(", "label_smoothing=0")),
    ((1, 9), ("inference_mode(", "take_along_dim(", "nn.HuberLoss", "F.huber_loss", "nn.Mish")),
    ((1, 9), ("functional.huber_loss", "torch.special.")),
    ((1, 8), ("torch.linalg.", "torch.fx.", "torch.nan_to_num", "nn.Lazy", "torch.hstack(", "torch.vstack(")),
    ((1, 7), ("set_to_none=True", "torch.maximum(", "torch.minimum(", "torch.amax(", "torch.amin(")),
    ((1, 7), ("torch.clip(", "nn.SiLU", "F.silu(")),
    ((1, 6), ("cuda.amp", "optim.swa_utils")),
)
# Only code from before torch 0.4 has a reason for these.
OLDER_API = re.compile(r"\bVariable\(|\bvolatile ?=")
# Gymnasium came out in October 2022.
TORCH_OF_GYMNASIUM: Release = (1, 13)
COMMENT = re.compile(r"(?m)(?:^|\s)#.*")


def migration_of(project: Project, from_torch: Release | None = None) -> Migration:
    if from_torch:
        return Migration(from_torch, "--from-torch says")
    texts = dict(sorted(project.texts.items()))
    signs = []
    for folder in dict.fromkeys(map(os.path.dirname, texts)):
        if pinned := lowest_release(project, "torch", folder):
            signs.append(Migration(pinned[0], f"{os.path.basename(pinned[1])} says"))
    newer = _newest_api(texts)
    if not (signs or newer or any(OLDER_API.search(text) or imports_gym(text) for text in texts.values())):
        users = (path for path, text in texts.items() if imports_gymnasium(text))
        if user := next(users, None):
            return Migration(TORCH_OF_GYMNASIUM, f"the use of gymnasium in {os.path.basename(user)} suggests")
    return max([*signs, *filter(None, [newer])], default=Migration(LAST_OLD_TORCH))


def _newest_api(texts: dict[str, str]) -> Migration | None:
    users = {path: text for path, text in texts.items() if "torch" in text or "lightning" in text}
    for release, signs in NEWER_API:
        for path, text in users.items():
            if sign := next((sign for sign in signs if sign in text and sign in COMMENT.sub("", text)), None):
                return Migration(release, f"`{sign.rstrip('(.')}` in {os.path.basename(path)} shows")
    return None
