"""A norm over the last few dimensions is one row op.

BMM_SEEDS=FIRST:END chooses the random ones.
"""

import os
import random

import pytest
import torch
from runner import Runner

SEEDS = range(*map(int, os.environ.get("BMM_SEEDS", "0:32").split(":")))
NORMS = [
    lambda x, dims: x - x.mean(dims, True),
    lambda x, dims: x * (x.square().mean(dims, True) + 1e-3).rsqrt(),
    lambda x, dims: (y := (x - x.amax(dims, True)).exp()) / y.sum(dims, True),
    lambda x, dims: (x - x.mean(dims, True)) * (x.var(dims, keepdim=True) + 1e-3).rsqrt(),
]


@pytest.fixture(params=["cpu", "sm_90a", pytest.param("cuda", marks=pytest.mark.gpu)])
def runner(request, monkeypatch):
    return Runner(request.param, monkeypatch)


@pytest.mark.parametrize("norm", NORMS)
def test_an_instance_norm_by_hand_is_one_op(runner, norm):
    inputs = [torch.randn(20, 16, 6, 8), torch.randn(16, 1, 1), torch.randn(6, 8)]
    runner.load(lambda x, gain, shift: norm(x + shift, (2, 3)) * gain, inputs)
    assert len(runner.check()) == 1


@pytest.mark.parametrize("seed", SEEDS)
def test_random_planes(runner, seed):
    draw = random.Random(seed)
    shape = [draw.choice([1, draw.randint(2, 9), draw.randint(2, 24)]) for _ in range(3)] + [6]
    dtype = draw.choice([torch.float32, torch.bfloat16, torch.float16])

    def draw_input(share):
        sizes = [size if draw.random() < share else 1 for size in shape]
        order = draw.sample(range(4), 4) if draw.random() < 0.15 else range(4)
        return torch.empty_permuted(sizes, tuple(order), dtype=dtype).normal_()

    first, second = draw.choices(NORMS, k=2)
    inner, outer = (tuple(range(draw.randint(0, 2), 4)) for _ in range(2))
    finish = draw.choice(
        [
            lambda h, y, b: y * b,
            lambda h, y, b: second(y * b + h, outer),
            lambda h, y, b: torch.cat([h, y.flip(3)]),
            lambda h, y, b: y @ (h * b).mT,
        ]
    )
    inputs = [draw_input(1), draw_input(0.7), draw_input(0.7)]
    runner.load(lambda x, a, b: finish(h := x + a, first(h, inner), b), inputs)
    runner.check()
