"""What CUDA kernels save besides, read from the derivatives.yaml that ships with torch."""

import re
from functools import cache
from importlib.resources import files

import yaml

ATTENTION = {"query": "query", "key": "key", "value": "value", "output": "result0"}
EFFICIENT = "_scaled_dot_product_efficient_attention"
CUDNN_RNN = ("_cudnn_rnn", {"input": "input", "hx": "hx", "weight": "weight", "result0": "result0"})
CUDNN_BATCH_NORM = ("cudnn_batch_norm", {"input": "input", "weight": "weight", "result0": "result0"})

# By subject: the kernels that stand in on CUDA, and what their arguments and results are called in the row.
KERNELS = {
    "nn.RNN": [CUDNN_RNN],
    "nn.GRU": [CUDNN_RNN],
    "nn.LSTM": [CUDNN_RNN],
    "nn.LSTMCell": [
        (
            "_thnn_fused_lstm_cell",
            {"cx": "hx", "input_bias": "weight", "result0": "result0", "result1": "result1"},
        )
    ],
    "nn.GRUCell": [("_thnn_fused_gru_cell", {"hx": "hx", "input_bias": "weight", "result0": "result0"})],
    "nn.BatchNorm2d": [CUDNN_BATCH_NORM],
    "nn.RMSNorm": [("_fused_rms_norm", {"input": "x", "weight": "weight", "result0": "result0"})],
    "nn.TransformerEncoderLayer": [(EFFICIENT, {"attn_bias": "src_mask"})],
    "nn.TransformerEncoder": [(EFFICIENT, {"attn_bias": "mask"})],
    "nn.TransformerDecoderLayer": [(EFFICIENT, {"attn_bias": "tgt_mask"})],
    "nn.TransformerDecoder": [(EFFICIENT, {"attn_bias": "tgt_mask"})],
    "nn.Transformer": [(EFFICIENT, {"attn_bias": "src_mask"}), (EFFICIENT, {"attn_bias": "tgt_mask"})],
    "nn.CTCLoss": [("_cudnn_ctc_loss", {"result0": "result0"})],
    "torch.nn.functional.batch_norm": [CUDNN_BATCH_NORM],
    "torch.nn.functional.ctc_loss": [("_cudnn_ctc_loss", {"result0": "result0"})],
    "torch.nn.functional.dropout": [("native_dropout", {"input": "input", "result0": "result0"})],
    "torch.nn.functional.grid_sample": [("cudnn_grid_sampler", {"self": "input", "grid": "grid"})],
    "torch.nn.functional.rms_norm": [
        ("_fused_rms_norm", {"input": "input", "weight": "weight", "result0": "result0"})
    ],
    "torch.rms_norm": [("_fused_rms_norm", {"input": "input", "weight": "weight", "result0": "result0"})],
    "torch.nn.functional.scaled_dot_product_attention": [
        ("_scaled_dot_product_flash_attention", ATTENTION),
        (EFFICIENT, ATTENTION | {"attn_bias": "attn_mask"}),
    ],
}


@cache
def _formulas():
    text = (files("torchgen") / "packaged/autograd/derivatives.yaml").read_text(encoding="utf-8")
    entries = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    # A key that names an output holds a forward-mode formula, which saves nothing.
    return {
        entry["name"].partition("(")[0]: " ".join(
            str(formula) for key, formula in entry.items() if key != "name" and not key.startswith("result")
        )
        for entry in entries
    }


def saved_on_cuda(label):
    """A kernel saves every tensor that its formulas mention, whoever needs the gradient."""
    return {
        ours
        for kernel, names in KERNELS.get(label, ())
        for theirs, ours in names.items()
        if re.search(rf"\b{theirs}\b", _formulas()[kernel])
    }
