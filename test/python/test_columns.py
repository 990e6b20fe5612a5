"""Softmax, norms and variances along a dimension that is not contiguous, on a GPU.

BMM_SEEDS=FIRST:END chooses the random ones.
"""

import os
import random

import pytest
import torch
import torch.nn.functional as F
from runner import Runner

SEEDS = range(*map(int, os.environ.get("BMM_SEEDS", "0:24").split(":")))
f16, bf16, f32, f64 = torch.float16, torch.bfloat16, torch.float32, torch.float64


@pytest.fixture(params=["sm_90a", "sm_75", pytest.param("cuda", marks=pytest.mark.gpu)])
def gpu(request, monkeypatch):
    return Runner(request.param, monkeypatch)


FORMS = [
    lambda x, dim: x.softmax(dim),
    lambda x, dim: x.var(dim),
    lambda x, dim: x - x.amax(dim, True) * x.mean(dim, True),
    lambda x, dim: x * x.square().mean(dim, True).rsqrt(),
    lambda x, dim: F.layer_norm(x.movedim(dim, -1), [x.shape[dim]]),
]
STARTS = [
    lambda x, y: x * 2,
    lambda x, y: F.silu(x) - y,
    lambda x, y: torch.where(y > 1, x, 0.5 * x).tanh(),
]


@pytest.mark.parametrize("form", FORMS[:4])
def test_short_columns_take_one_kernel(gpu, form):
    inputs = [torch.randn(9, 11, 250).half(), torch.randn(11, 1).half()]
    gpu.load(lambda x, y: form(x * y, 1), inputs)
    (op,) = gpu.check()
    assert (op["batch"], op["m"], op["n"]) == (9, 250, 11)


@pytest.mark.parametrize("rows", [2, 8, 32, 64])
@pytest.mark.parametrize("threads", [1, 2, 16])
def test_any_threads_share_a_column(gpu, rows, threads):
    # Each column lies above the last, and so would show in a neighbour's peak.
    x = torch.randint(3, (37, 2051)) + 4.0 * torch.arange(2051)
    gpu.load(lambda x: x - x.amax(0) + (x - x.amin(0)).sum(0), [x])
    rows = max(rows, 32 // threads)
    fields = f"tile = {rows}x{8 * threads}x1, workers = {rows}x{threads}x1"
    result, _ = gpu.run(schedule=f"#bmm.schedule<family = row, {fields}>")
    assert torch.equal(result, gpu.function(*gpu.inputs))


@pytest.mark.parametrize("dtype", [bf16, f32], ids=str)
def test_passes_over_long_columns_agree_with_nothing_stored(gpu, dtype):
    """If one pass rounded the products and another did not, no peak would come to 0."""
    inputs = [torch.randn(2100, 24).to(dtype), torch.randn(24).to(dtype)]
    gpu.load(lambda x, y: (z := x * y) - z.amax(0), inputs)
    result, ops = gpu.run()
    assert len(ops) == 2
    assert not result.amax(0).any()


@pytest.mark.parametrize("seed", SEEDS)
def test_random_columns(gpu, seed):
    draw = random.Random(seed)
    length = draw.choice([draw.randint(2, 20), 8 * draw.randint(1, 12), draw.randint(2049, 2200)])
    width = draw.choice([draw.randint(2, 40), 8 * draw.randint(1, 4)])
    shape = [2048 // width + 1 if length < 2048 else 2, length, width]
    dtype = draw.choice([f16, bf16, f32, f32, f64])
    inputs = [
        torch.randn(sizes).to(dtype) for sizes in (shape, [draw.choice([1, n]) for n in shape])
    ]
    order = draw.choice([[0, 1, 2], [1, 0, 2], [0, 2, 1], draw.sample(range(3), 3)])
    form, start = draw.choice(FORMS), draw.choice(STARTS)
    gpu.load(lambda x, y: form(start(x, y), order.index(1)), [x.permute(order) for x in inputs])
    ops = gpu.check()
    if len(ops) == 1:
        for candidate in draw.sample(ops[0]["candidates"], 2):
            gpu.check(schedule=candidate["schedule"])
