"""A norm writes the sum that it reads, if later ops need that too.

BMM_SEEDS=FIRST:END chooses the random ones.
"""

import os
import random

import pytest
import torch
import torch.nn.functional as F
from runner import Runner

SEEDS = range(*map(int, os.environ.get("BMM_SEEDS", "0:24").split(":")))
NORMS = [
    lambda h: F.layer_norm(h, h.shape[-1:]),
    lambda h: h * h.square().mean(-1, True).rsqrt(),
    lambda h: h.softmax(-1),
]


@pytest.fixture(params=["cpu", "sm_90a", pytest.param("cuda", marks=pytest.mark.gpu)])
def runner(request, monkeypatch):
    return Runner(request.param, monkeypatch)


@pytest.mark.parametrize("norm", NORMS)
def test_a_sum_and_its_norm_are_one_op(runner, norm):
    runner.load(lambda x, y: (h := x + y, norm(h)), torch.randn(2, 300, 72))
    results, ops = runner.run_all()
    assert len(ops) == 1
    torch.testing.assert_close(list(results), list(runner.function(*runner.inputs)))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_readers_of_the_sum(runner, seed):
    draw = random.Random(seed)
    norm, other = draw.choices(NORMS, k=2)
    rows, width = draw.randint(1, 400), draw.choice([8 * draw.randint(1, 20), draw.randint(2, 99)])
    before = draw.choice(
        [
            lambda x, y, w: x + y,
            lambda x, y, w: x * y[0] + 1,
            lambda x, y, w: w[(x[:, 0] > 0).long()] + y,
            lambda x, y, w: (x @ w).flip(0) + y,
        ]
    )
    after = draw.choice(
        [
            lambda h, y, w: h + y @ w,
            lambda h, y, w: other(h + y @ w),
            lambda h, y, w: h @ w + y,
            lambda h, y, w: h.flip(1) * (y @ w),
            lambda h, y, w: h.sum(0) + y,
            lambda h, y, w: torch.cat([h, y, other(h * 2)]),
        ]
    )
    dtype = draw.choice([torch.float32, torch.bfloat16, torch.float16])
    inputs = [*torch.randn(2, rows, width), torch.randn(width, width) / width**0.5]
    runner.load(
        lambda x, y, w: after(h := before(x, y, w), norm(h), w), [x.to(dtype) for x in inputs]
    )
    runner.check()


@pytest.mark.usefixtures("fresh_dynamo")
@pytest.mark.parametrize("width", [72, 70_001])
def test_the_sum_may_replace_one_of_its_terms(device, width):
    def function(x, y):
        return NORMS[0](x.add_(y))

    x, y = torch.randn(2, 260, width, device=device)
    expected = function(total := x.clone(), y)
    torch.testing.assert_close(torch.compile(function, backend="bmm")(x, y), expected)
    assert torch.equal(x, total)
