"""The probe changes no result, leaves nothing behind, and names what it cannot see into."""

import contextlib
import gc
import threading
import warnings
import weakref

import pytest
import torch
from inplacefix.tracing import trace
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, Dataset


def same_under_trace(compute):
    torch.manual_seed(0)
    plain = compute()
    torch.manual_seed(0)
    with trace() as traced:
        result = compute()
    assert len(result) == len(plain) > 0
    assert all(torch.equal(a, b) for a, b in zip(plain, result, strict=True))
    assert traced.findings == []
    return traced


def trained(forward=lambda net, x: net(x), optimizer=torch.optim.Adam):
    net = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(True), nn.Dropout(), nn.Linear(8, 4))
    stepper = optimizer(net.parameters(), lr=0.1)

    def closure():
        stepper.zero_grad()
        loss = forward(net, torch.randn(5, 4, requires_grad=True)).float().square().mean()
        loss.backward()
        return loss

    for _ in range(2):
        if optimizer is torch.optim.LBFGS:
            stepper.step(closure)
        else:
            closure()
            stepper.step()
    return list(net.state_dict().values())


def under_autocast(net, x):
    with torch.autocast("cpu"):
        return net(x)


def with_a_gradient_penalty(net, x):
    return torch.autograd.grad(net(x).tanh().sum(), x, create_graph=True)[0]


def under_a_mode_of_its_own(net, x):
    with torch.device("cpu"):
        torch.optim.SGD(net.parameters(), lr=0.1).zero_grad()
        return net(x) + torch.ones(4)


def through_a_sparse_tensor(net, x):
    return torch.sparse.mm(torch.eye(5).to_sparse(), net(x)).add_(1)


@pytest.mark.parametrize(
    "forward",
    [
        lambda net, x: net(x),
        lambda net, x: checkpoint(net, x, use_reentrant=True),
        under_autocast,
        with_a_gradient_penalty,
        under_a_mode_of_its_own,
        through_a_sparse_tensor,
    ],
)
def test_training_ends_with_the_same_weights(forward):
    traced = same_under_trace(lambda: trained(forward))
    assert traced.untraced == [] and traced.backwards >= 2


def test_an_optimizer_that_runs_the_forward_itself():
    assert same_under_trace(lambda: trained(optimizer=torch.optim.LBFGS)).backwards > 2


@pytest.mark.parametrize(
    ("forward", "named"),
    [
        (lambda net, x: checkpoint(net, x, use_reentrant=False), "non-reentrant checkpointing"),
        (lambda net, x: net(x) * torch.func.grad(lambda y: y.sin().sum())(x), "torch.func"),
        (lambda net, x: torch.compile(net, backend="aot_eager")(x), "torch.compile"),
        (
            lambda net, x: torch.compile(backend="eager", fullgraph=True)(lambda y: y.sin())(net(x)),
            "torch.compile",
        ),
    ],
)
def test_what_is_not_traced_still_works_and_is_named(forward, named):
    traced = same_under_trace(lambda: trained(forward))
    assert len(traced.untraced) == 1 and named in traced.untraced[0]


def test_another_threads_backward_is_named_as_not_traced():
    x = torch.ones(2, requires_grad=True)
    with trace() as traced:
        worker = threading.Thread(target=lambda: x.exp().sum().backward())
        worker.start()
        worker.join()
    assert x.grad is not None and traced.untraced == ["backward passes in other threads"]


@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_a_transformer_keeps_its_fast_path():
    def infer():
        encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 1).eval()
        with torch.no_grad():
            return [encoder(torch.randn(1, 3, 4), src_key_padding_mask=torch.tensor([[False, False, True]]))]

    same_under_trace(infer)


class Squares(Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return torch.full((2,), float(index)).pow_(2), torch._C._len_torch_function_stack()


def test_dataloader_workers_run_without_the_probe():
    same_under_trace(lambda: [part for batch in DataLoader(Squares(), 2, num_workers=1) for part in batch])


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, gradient):
        return 2 * ctx.saved_tensors[0] * gradient


def test_a_fault_in_what_a_custom_function_saved():
    x = torch.tensor([3.0], requires_grad=True)
    with trace() as traced:
        y = x + 0
        square = Square.apply(y)
        y.zero_()
        square.backward()
    assert x.grad.item() == 6 and "`Square`" in traced.findings[0].message


def test_a_fault_within_a_reentrant_checkpoint():
    x = torch.zeros(1, requires_grad=True)
    with trace() as traced:
        checkpoint(lambda y: y.exp().add_(5), x, use_reentrant=True).backward()
    assert x.grad.item() == 1 and len(traced.findings) == 1


def test_graphs_are_freed_without_the_cycle_collector():
    x = torch.ones(3, requires_grad=True)
    gc.disable()
    try:
        with trace():
            for backward in (False, True):
                y = x.exp()
                if backward:
                    y.sum().backward()
                y += 1
                storage = torch.multiprocessing.reductions.StorageWeakRef(y.untyped_storage())
                alive = weakref.ref(y)
                del y
                assert alive() is None and storage.expired()
    finally:
        gc.enable()


def test_torch_is_as_before_after_the_block_even_if_it_raises():
    def state():
        owners = (torch, torch.autograd.Variable, torch.optim.Optimizer, nn.ReLU, nn.MultiheadAttention)
        names = ("compile", "_execution_engine", "zero_grad", "__setattr__", "__call__")
        return [vars(owner).get(name) for owner in owners for name in names]

    before = state()
    with pytest.raises(KeyError), trace():
        assert state() != before
        raise KeyError
    assert state() == before and torch._C._len_torch_function_stack() == 0
    with pytest.raises(RuntimeError, match="inplace operation"):
        torch.ones(1, requires_grad=True).exp().add_(1).backward()


def test_tracing_twice_at_once_is_refused():
    with trace(), pytest.raises(RuntimeError, match="already tracing"), trace():
        pass


def test_warnings_name_the_lines_that_they_name_without_the_probe():
    def warned(context):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("default")
            with context:
                x = torch.ones(2, 1)
                for _ in range(2):
                    torch.tensor(x)
                    torch.tensor(x)
                    nn.functional.mse_loss(x, torch.ones(2))
                    nn.Softmax()(x)
                    warnings.warn("the program's own", stacklevel=1)
        return [(one.filename, one.lineno, str(one.message)) for one in caught]

    filters = list(warnings.filters)
    plain = warned(contextlib.nullcontext())
    assert len(plain) == 5 and warned(trace()) == plain and warnings.filters == filters
