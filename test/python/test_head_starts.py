"""A product loads its weights while the kernels before it still run, and never too early.

BMM_SEEDS=FIRST:END chooses the random ones.
"""

import os
import random

import pytest
import torch
import torch.nn.functional as F
from runner import Runner
from schedules import WGMMA, schedule
from test_readers import NORMS

import bmm_jit

SEEDS = range(*map(int, os.environ.get("BMM_SEEDS", "0:16").split(":")))
HOPPER = pytest.param("cuda", marks=pytest.mark.hopper)
ENDS = [
    lambda y, _: y,
    lambda y, z: F.silu(y) * z,
    lambda y, z: torch.cat([y.relu(), z + 1], -1),
]


@pytest.fixture(params=["sm_90a", HOPPER])
def gpu(request, monkeypatch):
    return Runner(request.param, monkeypatch)


def make_layer(norm, end):
    """Its second product has a settled factor."""

    def layer(x, first, gain, bias, w, v, scale=None):
        x = norm(F.linear(x, first), gain)
        if scale is not None:
            w, v = (codes.to(x.dtype) * scale for codes in (w, v))
        return end(F.linear(x, w, bias), F.linear(x, v))

    return layer


def draw_inputs(m, n, k, dtype, *, codes=False):
    floats = [torch.randn(m, 16), torch.randn(k, 16) / 4, torch.randn(k), torch.randn(n)]
    floats += [torch.rand(n, 1) / 64 * k**-0.5] if codes else []
    floats = [x.to(dtype) for x in floats]
    weights = [
        torch.randint(-127, 128, (n, k), dtype=torch.int8)
        if codes
        else (torch.randn(n, k) * k**-0.5).to(dtype)
        for _ in range(2)
    ]
    return floats[:4] + weights + floats[4:]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_thin_layers(gpu, seed):
    draw, scale = random.Random(seed), 20 if gpu.device == "cuda" else 1
    n, k = draw.randint(2, 200 * scale), 16 * draw.randint(2, 40 * scale)
    dtype = draw.choice([torch.float16, torch.bfloat16, torch.float32])
    inputs = draw_inputs(draw.choice([1, 1, 2, 3, 4]), n, k, dtype, codes=draw.random() < 0.2)
    gpu.load(make_layer(draw.choice(NORMS), draw.choice(ENDS)), inputs)
    gpu.check()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("settled", [False, True])
def test_any_packed_schedule(gpu, seed, settled):
    draw = random.Random(seed)
    dtype = draw.choice([torch.bfloat16, torch.float32, torch.float64])
    lanes, run = draw.choice([32, 128, 256]), 16 // dtype.itemsize
    depth = lanes * run * draw.randint(1, 3)
    batch, m, n = draw.choice([1, 3]), draw.randint(2, 5), draw.randint(6, 70)
    k = run * draw.randint(3, depth // run)
    x, w = torch.randn(batch, m, k), torch.randn(batch, n, k + run) * k**-0.5

    def layer(x, w):
        # The first row is looked up, so that a kernel comes first.
        rows = x[:, torch.arange(m, device=x.device) // 2] if settled else x
        return rows @ w[..., :k].mT

    gpu.load(layer, [x.to(dtype), w.to(dtype)])
    tile = f"{draw.randint(1, 3)}x{draw.choice([1, 3, 4])}x{depth}"
    fields = f"tile = {tile}, workers = {draw.choice([1, 256 // lanes])}x1x{lanes}, pack = rhs"
    assert "pack = rhs" in gpu.check(schedule=schedule("stream", fields))[-1]["schedule"]


@pytest.mark.parametrize("fields", WGMMA)
@pytest.mark.parametrize("k", [72, 520])
def test_a_ring_is_filled_ahead_under_any_schedule(gpu, fields, k):
    def layer(x, w):
        return F.linear(x[torch.arange(300, device=x.device) // 2], w)

    gpu.load(layer, [torch.randn(300, k).half(), (torch.randn(520, k) * k**-0.5).half()])
    gpu.check(schedule=schedule("wgmma", fields))


def test_a_decoders_products_are_packed(monkeypatch):
    gpu = Runner("sm_90a", monkeypatch, "cores = 132")
    gpu.load(make_layer(NORMS[1], ENDS[1]), draw_inputs(1, 1024, 2048, torch.bfloat16))
    assert "pack = rhs" in gpu.check()[-1]["schedule"]


@pytest.mark.hopper
@pytest.mark.parametrize("rows", [1, 64])
def test_weights_that_the_call_before_writes_are_not_read_early(rows):
    """The writer is slow, and has few blocks, so it lets later kernels start at once."""
    write = bmm_jit.compile("""
    func.func @main(%a: tensor<2048x8192xf32>, %b: tensor<8192x1024xf32>) -> tensor<2048x1024xf16> {
      %0 = bmm.matmul %a, %b : tensor<2048x8192xf32>, tensor<8192x1024xf32> -> tensor<2048x1024xf32>
      %1 = bmm.pointwise(%0) : (tensor<2048x1024xf32>) -> tensor<2048x1024xf16> {
      ^bb0(%x: f32):
        %y = arith.truncf %x : f32 to f16
        bmm.yield %y : f16
      }
      return %1 : tensor<2048x1024xf16>
    }""")
    read = bmm_jit.jit(lambda x, ids, w: F.linear(x[ids], w))
    with torch.device("cuda"):
        a, b, w = torch.zeros(2048, 8192), torch.ones(8192, 1024), torch.zeros(2048, 1024).half()
        x, ids = torch.ones(8, 1024).half() / 128, torch.randint(8, (rows,))
    for step in range(1, 20):
        a[:, 0] = step
        write(a, b, out=w)
        assert (read(x, ids, w) == 8 * step).all()
