"""Groups of graph nodes, by what their ops compute."""

from __future__ import annotations

import re

from .graph import Backward, Node

LOG_PROBABILITIES = {"log_prob", "log_softmax", "LogSoftmax", "log", "exp", "cross_entropy", "nll_loss"}
PROBABILITIES = LOG_PROBABILITIES | {"softmax", "Softmax", "probs"}
REGRESSIONS = {
    "mse_loss", "smooth_l1_loss", "huber_loss", "l1_loss", "MSELoss", "SmoothL1Loss", "HuberLoss", "L1Loss",
}  # fmt: skip
LOSS_OP = re.compile(r"[lL]oss|cross_entropy|kl_div")
DIVERGENCES = {"kl_div", "KLDivLoss", "kl_divergence"}
DISTANCES = {"Pow", "pow", "square", "abs", "norm"}
CLIPS = {"clamp", "clip"}
PRODUCTS = {"Mult", "mul", "Mult=", "dot"}
QUOTIENTS = {"Div", "div", "Div="}
DIFFERENCES = {"Sub", "sub", "Sub="}
ADDITIONS = {"Add", "Add=", "add", "add_"}
SUMS = DIFFERENCES | ADDITIONS | {"either"}
SCALES = {"Mult", "Mult=", "mul", "USub", "neg"} | QUOTIENTS
JOINS = {"cat", "stack", "hstack", "concat"}
KEEPS_VALUES = {
    "stack", "cat", "clone", "either", "indexing", "reshape", "contiguous", "flatten", "float", "to",
}  # fmt: skip


def terms_of(backward: Backward) -> list[Node]:
    """The loss, and what it is a weighted sum of."""
    found = [edge.node for edge in backward.roots]
    for node in found:
        if node.op in SUMS or (node.op in SCALES and len(node.edges) == 1):
            found += [edge.node for edge in node.edges if edge.node not in found]
    return found
