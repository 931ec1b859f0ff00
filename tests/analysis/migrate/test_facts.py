"""What the engine establishes of a value must be what torch and numpy really give."""

import ast
import itertools
import warnings
from dataclasses import replace

import pytest
from inplacefix.analysis.entrypoints import driver
from inplacefix.analysis.entrypoints.entries import Entry
from inplacefix.analysis.migrate.facts.observer import FactObserver
from inplacefix.analysis.project.migration import Migration
from inplacefix.analysis.project.project import Project
from inplacefix.analysis.record.dtypes import FLOATS
from inplacefix.analysis.record.facts import joined, noted
from inplacefix.tracing.probe.legacy_values import describe

HEAD = """
import math, random
import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.autograd import Variable
x, v, s = torch.rand(2, 3), torch.ones(3), torch.tensor(0.5)
n, u, b = torch.LongTensor([1, 0, 1]), torch.ByteTensor([1, 0, 1]), torch.ones(3) > 0
a, w, k, z = np.ones((2, 3)), np.ones(3, dtype=np.float32), np.arange(3), np.float64(2)
rng = np.random.RandomState(0)
"""
OPERANDS = ["x", "v", "s", "n", "u", "b", "a", "w", "k", "z", "2", "1.5", "True"]
TENSOR_METHODS = """
to(x.dtype) to(n.dtype) to(x.device) to(x.device,x.dtype) to(device="cpu")
type(x.dtype) new_ones(2,dtype=x.dtype)
sum() sum(0) sum(dim=-1,keepdim=True) sum((0,)) mean() mean(0) std() std(0) std(False) var(0,True,True)
norm() norm(2,0) max() max(0)[0] max(0)[1] min(0,True)[0] max(v) argmax() argmax(0) any() all() prod()
median() topk(1)[1] sort()[0] cumsum(0) float() double() long() byte() bool() type(torch.LongTensor)
to(torch.uint8) to("cpu") to(n) type_as(x) cpu() detach() data clone() numpy() view(-1) view(1,-1)
view(x.size()) reshape((-1,1)) view_as(v) unsqueeze(0) squeeze() t() T transpose(0,-1) flatten() repeat(2,1)
expand(2,3) contiguous() abs() exp() clamp(0,1) clamp(0.5,1) pow(2) pow(0.5) mul(v) add(1.5) eq(1) nonzero()
chunk(1)[0] unbind(0)[0] size(0) dim() new_zeros(2) gather(0,n) index_select(0,n) masked_fill(b,0) matmul(v)
item() tolist() softmax(0) sign() round()
"""
ARRAY_METHODS = """
sum() sum(0) sum(axis=0,keepdims=True) mean() std() max() argmax() argmax(0) astype(int) astype("float32")
copy() reshape(-1) reshape(1,-1) flatten() squeeze() squeeze(0) T transpose() tolist() item() clip(0,1)
clip(0.5,1) dot(w) cumsum() round() shape[0]
"""
INDICES = [
    "0",
    "-1",
    ":",
    "None",
    "...",
    "0, 1",
    ":, 0",
    "..., 0",
    "[0, 1]",
    "n",
    "b",
    "k",
    "n[0]",
    "k[0]",
    "0, None",
]
MAKERS = """
torch.tensor torch.as_tensor torch.Tensor torch.LongTensor torch.from_numpy torch.zeros_like torch.stack
torch.cat np.array np.asarray np.float32 np.zeros_like np.stack np.concatenate np.cos np.abs np.sqrt np.mean
np.sum np.max np.sign np.floor np.square np.linalg.norm np.argsort np.sort np.round np.ascontiguousarray
rng.choice rng.normal abs float int round len Variable torch.zeros np.zeros torch.sum torch.max torch.exp
F.relu math.floor math.cos
"""
DATA = [
    *OPERANDS,
    "[1, 2]",
    "[1, 0.5]",
    "[z, 1]",
    "[w, w]",
    "[[True]]",
    "[v, v]",
    "(2, 3)",
    "x.shape",
    "[w[0], 0.5]",
]
OTHERS = """
nn.Linear(3,2)(v) nn.Linear(3,2)(x) nn.Linear(3,2,bias=False)(v) nn.MSELoss()(x,x)
nn.MSELoss(reduce=False)(x,x) nn.MSELoss(reduction="none")(x,x) nn.CrossEntropyLoss()(x,n[:2])
F.mse_loss(x,x) F.l1_loss(x,x,reduction="none") F.nll_loss(x,n[:2]) nn.Embedding(2,2)(n) nn.Flatten(0)(x)
nn.LSTMCell(3,2)(x)[0] nn.GRU(3,2)(x)[1] torch.arange(3) torch.arange(0,1,0.5) torch.randint(2,(3,))
torch.full((2,),1.0) torch.eye(2) torch.where(b,n,v) torch.max(n,v) torch.cat([n,v])
torch.distributions.Categorical(v).sample() np.full(2,1) np.linspace(0,1) rng.randn() rng.randn(2)
rng.randint(2) rng.randint(2,size=(1,2)) rng.uniform(-w,w) np.clip(k,0,0.5) np.maximum(w,z)
np.expand_dims(w,0) np.array(w,ndmin=2) np.dot(w,w) max(1,2) max(1,0.5) random.random() random.randint(0,1)
-n ~u ~k -z x@v a@w
"""
GROUPS = {
    "operators": [
        f"{left} {operator} {right}"
        for left, right in itertools.product(OPERANDS, repeat=2)
        for operator in ("+", "*", "/", "//", "**", "<", "&")
        # An integer tensor is taken to divide as it once did.
        if not (operator == "/" and {left, right} & {"n", "u", "b"})
    ],
    "methods of tensors": [f"{tensor}.{method}" for tensor in "xvsnub" for method in TENSOR_METHODS.split()],
    "methods of arrays": [f"{array}.{method}" for array in "awkz" for method in ARRAY_METHODS.split()],
    "subscripts": [f"{owner}[{index}]" for owner in "xvnawk" for index in INDICES],
    "functions": [f"{maker}({data})" for maker in MAKERS.split() for data in DATA],
    "others": OTHERS.split(),
}


def established(expression):
    project = Project("/project", {"/project/main.py": HEAD + expression})
    project.migration = Migration()
    source = project.parse("/project/main.py")
    record, _ = driver.run_entry(project, Entry(source.path), replace(driver.PLAIN, observer=FactObserver))
    statement = source.tree.body[-1]
    assert isinstance(statement, ast.Expr)
    return joined(noted(record.facts, record.values[statement.value][-1].value))


def disagreements(fact, real):
    wrong = [name for name in ("kind", "rank") if getattr(fact, name) not in ("", None, real[name])]
    wrong += ["dtype"] * (
        fact.dtype not in ("", real["dtype"]) and not (fact.dtype == "float" and real["dtype"] in FLOATS)
    )
    return wrong + ["has_axes"] * (fact.has_axes and real["rank"] == 0)


@pytest.mark.parametrize("group", GROUPS)
def test_what_is_established_is_true(group):
    names, wrong, known = {}, {}, []
    exec(HEAD, names)
    for expression in GROUPS[group]:
        if expression == "w ** z" and names["np"].lib.NumpyVersion(names["np"].__version__) < "2.3.0":
            continue  # That numpy squares by a short cut, which keeps the base's dtype.
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                real = describe(eval(expression, names), opens_lists=True)
        except (RuntimeError, TypeError, ValueError, IndexError, AttributeError):
            continue
        fact = established(expression)
        known.append(bool(fact.dtype))
        if real and (fields := disagreements(fact, real)):
            wrong[expression] = {name: (getattr(fact, name), real.get(name)) for name in fields}
    assert not wrong, "\n".join(f"{expression}: {fields}" for expression, fields in wrong.items())
    assert sum(known) > len(known) / 2
