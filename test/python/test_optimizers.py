"""A compiled step of an optimizer is one call, which updates each tensor in place."""

import copy

import pytest
import torch

from bmm_jit.torch._backend import Backend

pytestmark = pytest.mark.usefixtures("fresh_dynamo")

SHAPES = [(320, 200), (300,), (40, 16, 100)] * 3


def train(kind, keywords, parameters, backend=None):
    optimizer, source = kind(parameters, **keywords), torch.Generator().manual_seed(0)
    step = torch.compile(optimizer.step, backend=backend) if backend else optimizer.step
    for x in parameters:
        x.grad = torch.empty_like(x)
    for _ in range(3):
        for x in parameters:
            x.grad.copy_(torch.randn(x.shape, generator=source))
        step()


@pytest.mark.parametrize(
    ("kind", "keywords"),
    [
        (torch.optim.AdamW, {"foreach": False}),
        (torch.optim.AdamW, {"foreach": True}),
        (torch.optim.Adam, {"foreach": True, "amsgrad": True, "weight_decay": 0.1}),
        (torch.optim.SGD, {"foreach": True, "momentum": 0.9, "nesterov": True}),
    ],
)
def test_a_step_takes_about_one_kernel_for_each_tensor(device, kind, keywords):
    ours = [torch.nn.Parameter(torch.randn(shape, device=device)) for shape in SHAPES]
    eager, graphs = copy.deepcopy(ours), []
    train(kind, keywords, ours, Backend(lambda _, graph: graphs.append(graph)))
    train(kind, keywords, eager)
    torch.testing.assert_close(ours, eager)
    assert not graphs[-1].left
    (region,) = graphs[-1].regions.values()
    (variant,) = region.variants.values()
    assert len(variant.describe()) <= len(SHAPES) + 2
