"""DataLoader and TensorDataset."""

from __future__ import annotations

from ...engine import api
from ...engine.api import Engine
from ...record.graph import Handle
from ...record.values import NONE, Dict, Instance, Seq, Value, options_of
from . import tensors, unseen
from .ops import table


def new_loader(m: Engine, dataset: Value) -> Value:
    """The batches are stacked when they are drawn, from whatever the dataset holds by then."""
    loader = api.new_object(m, "DataLoader")
    m.put(loader, "dataset", dataset)
    return loader


def batches(m: Engine, loader: Instance) -> list[Value]:
    found, _ = api.collect(m, m.load(loader, "dataset") or NONE)
    return [collated(m, m.merge(found)) for _ in range(2)]


def _column(m: Engine, sample: Value, key: Value) -> Value:
    return m.fork(sample, lambda row: (isinstance(row, Dict) and api.lookup(m, row, key)) or NONE)


def collated(m: Engine, sample: Value) -> Value:
    examples = [option for _, option in options_of(sample)]
    first = examples[-1]
    if isinstance(first, Seq):
        batch = m.sequence([collated(m, part) for part in api.unpack(m, sample, len(first.entries))], "tuple")
        batch.fields, batch.record = first.fields, first.record
        return batch
    if isinstance(first, Dict):
        columns = Dict(m.tick())
        for key in first.keys.values():
            api.set_key(m, columns, key, collated(m, _column(m, sample, key)))
        return columns
    if isinstance(first, Handle) and not first.tensor.array_like:
        return unseen.data(m)
    stacked = tensors.apply(m, table.row("torch.stack"), {"tensors": sample}, m.run.node, "function")
    if isinstance(stacked, Handle) and not isinstance(first, Handle):
        stacked.tensor.dtype = "other"  # Python's floats are collated as float64.
    return stacked
