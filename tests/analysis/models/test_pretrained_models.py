"""Code for transformers whose model, or whose training, is out of sight. The fixtures run the library."""

import os

import pytest
from inplacefix.analysis.project.project import Project
from inplacefix.workspace.fixing.repair_loop import repair

ROOT = os.path.abspath("/project")
TRAINER = """\
from transformers import Trainer


class Distiller(Trainer):
    def compute_loss(self, model, inputs, return_outputs=False, **kwargs):
        outputs = model(**inputs)
        labels = inputs["labels"]
        labels[:, 0] = 0
        loss = {loss}
        return (loss, outputs) if return_outputs else loss
"""
MERGER = """\
from torch import nn


class Merger(nn.Module):
    def __init__(self, llm):
        super().__init__()
        self.llm, self.projector = llm, nn.Linear(4, 8)

    def forward(self, input_ids, mask, patches):
        embeds = self.llm.model.embed_tokens(input_ids)
        embeds[mask] = self.projector(patches)
        return self.llm(inputs_embeds=embeds)
"""
SET_UP = """\
def prepare(llm, config):
    llm.enable_input_require_grads()
    return get_peft_model(llm, config)
"""


def repaired(**texts):
    outcome = repair(Project(ROOT, {os.path.join(ROOT, f"{name}.py"): text for name, text in texts.items()}))
    return [finding.rule for finding, _ in outcome.repaired], outcome.project.texts[
        os.path.join(ROOT, "main.py")
    ]


def test_a_subclass_is_trained_with_no_trainer_in_sight():
    text = TRAINER.format(loss="outputs.loss + outputs.logits.gather(-1, labels.unsqueeze(-1)).mean()")
    assert "labels = labels.clone()" in repaired(main=text)[1]
    # Whatever makes the trainer may hand it this, which reads the labels as they were written.
    assert "v.clone()" in repaired(main=text, metrics="def compute_metrics(seen): ...")[1]


@pytest.mark.parametrize(
    "loss", ["outputs.logits.gather(-1, labels.unsqueeze(-1)).mean()", "outputs.loss + labels[:, 1:].sum()"]
)
def test_labels_that_no_loss_needs_or_that_are_shifted_are_left_alone(loss):
    assert repaired(main=TRAINER.format(loss=loss))[0] == []


def test_embeddings_are_doubted_where_the_project_prepares_some():
    rules, text = repaired(main=MERGER, set_up=SET_UP)
    assert rules == ["leaf-write"]
    assert "embeds = embeds.clone()" in text
    assert "leaf-write" not in repaired(main=MERGER)[0]
