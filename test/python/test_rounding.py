"""A skipped 16-bit rounding changes last bits, and never a decision."""

import math

import pytest
import torch
from programs import integers

f16, bf16 = torch.float16, torch.bfloat16

pytestmark = pytest.mark.usefixtures("fresh_dynamo")


def softmax(y, dim):
    powers = (y - y.amax(dim, keepdim=True)).exp()
    return powers / powers.sum(dim, keepdim=True)


def peak(y):
    return y.amax(-1, keepdim=True)


# Each takes a value that no 16-bit type holds, and rounds nothing else that shows.
DECISIONS = {
    "equal_to_its_bound": lambda y: y.clamp(max=0.3) == 0.3,
    "overflow": lambda y: (y * 60000).abs() == math.inf,
    "floor": lambda y: ((y * 2).floor(), y - y.floor()),
    "widened": lambda y: y.float() > 0.3,
    "is_the_maximum": lambda y: y == peak(y),
    "less_the_maximum": lambda y: y - peak(y),
    "less_the_minimum": lambda y: y - y.amin(-1, keepdim=True),
    "less_the_largest_size": lambda y: y.relu() - peak(y.abs()),
    "less_a_wide_maximum": lambda y: (y, y.float().amax(0)),
}


@pytest.mark.parametrize("dtype", [f16, bf16], ids=str)
@pytest.mark.parametrize("name", DECISIONS)
def test_decisions_are_eagers(device, name, dtype, counted):
    def function(a, b):
        return DECISIONS[name](a @ b * 0.1)

    inputs = integers((40, 8), dtype, device), integers((8, 24), dtype, device)
    results = torch.compile(function, backend="bmm")(*inputs)
    torch.testing.assert_close(results, function(*inputs), rtol=0, atol=0)
    assert counted()["fallback_ops"] == 0


@pytest.mark.parametrize("dim", [0, 1])
def test_a_spelled_out_softmax_of_masked_scores_is_uniform(device, dim):
    compiled = torch.compile(lambda x: softmax(x * 0.1 - 1e9, dim), backend="bmm")
    assert compiled(integers((32, 32), bf16, device)).eq(1 / 32).all()


@pytest.mark.parametrize(
    ("function", "scale"),
    [
        (torch.mul, torch.tensor(1e-8)),
        (torch.div, torch.tensor(1e5)),
        (torch.div, torch.tensor([100000])),
    ],
)
def test_a_cpu_scale_may_lie_outside_f16s_range(function, scale):
    def scaled(a, b, scale):
        return function(a @ b, scale)

    inputs = integers((40, 8), f16, "cpu") * 64, integers((8, 24), f16, "cpu"), scale
    expected = scaled(*inputs)
    assert expected.any()
    torch.testing.assert_close(
        torch.compile(scaled, backend="bmm")(*inputs), expected, rtol=1e-3, atol=0
    )
