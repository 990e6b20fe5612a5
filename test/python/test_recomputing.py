"""A backward pass sees the values that the forward pass saw, whatever it computes again."""

import pytest
import torch
import torch.nn.functional as F
from torch._functorch import config
from torch.utils.checkpoint import checkpoint

f16, bf16, f32 = torch.float16, torch.bfloat16, torch.float32

pytestmark = pytest.mark.usefixtures("fresh_dynamo")


def again(function, *inputs):
    return checkpoint(function, *inputs, use_reentrant=False)


def differentiate(function, *inputs):
    """The result, and the gradients of its sum."""
    inputs = [x.detach().requires_grad_() for x in inputs]
    result = function(*inputs)
    return result, *torch.autograd.grad(result.sum(), inputs)


def watch_saved(sizes):
    """Notes how many floats each saved tensor has."""

    def pack(x):
        sizes.append(x.numel() * x.is_floating_point())
        return x

    return torch.autograd.graph.saved_tensors_hooks(pack, lambda x: x)


# In each, a last bit of the value that is reduced decides much of the gradient.
PEAKS = {
    "logsumexp": lambda x, y: (x * y).logsumexp(-1),
    "widened": lambda x, y: (x * y + y).float().logsumexp(-1),
    "amax": lambda x, y: (x * y + y).amax(-1),
    "amax_after": lambda x, y: again(lambda x, y: x * y + y, x, y).amax(-1),
    "amax_within": lambda x, y: again(lambda x, y: (x * y + y).amax(-1), x, y),
    "logsumexp_after": lambda x, y: again(torch.mul, x, y).mT.logsumexp(0),
    "largest_size": lambda x, y: again(torch.mul, x, y).norm(torch.inf, -1),
    "softmax": lambda x, y: again(lambda x, y: (x * y).softmax(-1)[:, 0], x, y),
}


@pytest.mark.parametrize(
    ("name", "dtype", "budget"),
    [
        *((name, bf16, 1.0) for name in PEAKS),
        ("amax_after", f16, 1.0),
        *((name, bf16, budget) for name in ("logsumexp", "amax") for budget in (0.0, 0.5)),
    ],
    ids=str,
)
def test_a_gradient_is_that_of_the_result(device, name, dtype, budget):
    x, y = ((torch.randn(64, 96, device=device) * scale).to(dtype) for scale in (100, 1))
    with config.patch(activation_memory_budget=budget):
        results = differentiate(torch.compile(PEAKS[name], backend="bmm"), x, y)
    eager = differentiate(PEAKS[name], x, y)
    exact = differentiate(PEAKS[name], x.double(), y.double())
    for ours, theirs, wanted in zip(results, eager, exact, strict=True):
        assert (ours - wanted).norm() <= 1.5 * (theirs - wanted).norm()


@pytest.mark.parametrize(
    ("backend", "dtype"), [("bmm", f32), ("bmm", bf16), ("bmm_inductor", bf16)], ids=str
)
def test_the_maximum_of_a_checkpointed_product_is_found_again(device, backend, dtype):
    def function(x, w, bias):
        return again(lambda x, w, bias: x @ w * 0.3 + bias, x, w, bias).amax(-1)

    inputs = [
        torch.randn(shape, device=device).to(dtype) for shape in [(48, 640), (640, 72), (72,)]
    ]
    with watch_saved(sizes := []):
        *_, by_bias = differentiate(torch.compile(function, backend=backend), *inputs)
    torch.testing.assert_close(by_bias.float().sum().item(), 48.0, rtol=0.01, atol=0)
    assert 48 * 72 not in sizes


NOISE = {
    "dropout": lambda x: F.dropout(x, 0.5),
    "bernoulli": lambda x: x * torch.bernoulli(torch.full_like(x, 0.5)),
    "randint": lambda x: x * torch.randint(0, 2, x.shape, device=x.device),
    "checkpointed": lambda x: again(lambda x: F.dropout(x, 0.5), x),
    "checkpointed_and_not": lambda x: F.dropout(again(lambda x: F.dropout(x, 0.5), x), 0.5),
}


@pytest.mark.parametrize(
    ("backend", "name", "budget"),
    [
        *(("bmm", "dropout", budget) for budget in (0.05, 0.5)),
        *(("bmm", name, 0.0) for name in NOISE),
        ("bmm_inductor", "dropout", 0.0),
    ],
)
def test_noise_is_drawn_once(device, backend, name, budget):
    def function(x, w):
        return NOISE[name](NOISE[name](x * 2) @ w @ w)

    x, w = torch.ones(32, 32, device=device), torch.eye(32, device=device)
    with config.patch(activation_memory_budget=budget):
        result, slope, _ = differentiate(torch.compile(function, backend=backend), x, w)
    assert 0 < result.count_nonzero() < result.numel()
    assert torch.equal(slope, result)


def test_no_budget_saves_only_what_cannot_be_computed_again(device):
    def function(x, w):
        x = F.scaled_dot_product_attention(x, x, x)
        return (F.dropout((x @ w).tanh().sum(-1), 0.5) ** 2).tanh()

    x, w = torch.randn(1, 2, 16, 8, device=device), torch.randn(8, 24, device=device)
    with config.patch(activation_memory_budget=0.0), watch_saved(sizes := []):
        differentiate(torch.compile(function, backend="bmm"), x, w)
    assert sorted(size for size in sizes if size > 32) == [w.numel(), x.numel()]
