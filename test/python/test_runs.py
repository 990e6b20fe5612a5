"""Quantizing by blocks joins the norm or the product that makes the activation.

BMM_SEEDS=FIRST:END chooses the random ones.
"""

import os
import random

import pytest
import torch
import torch.nn.functional as F
from fusions import reduced_runs
from runner import Runner

import bmm_jit
from bmm_jit.torch._values import ELEMENTS

SEEDS = range(*map(int, os.environ.get("BMM_SEEDS", "0:24").split(":")))
bf16, e4m3 = torch.bfloat16, torch.float8_e4m3fn


@pytest.fixture(params=["sm_90a", pytest.param("cuda", marks=pytest.mark.hopper)])
def gpu(request, monkeypatch):
    # With memory to spare, a few cores would rather write the activation.
    return Runner(request.param, monkeypatch, "cores = 4, gb_per_s = 30")


def quantize(x, length=128):
    blocks = x.float().unflatten(-1, (-1, length))
    scales = blocks.abs().amax(-1, keepdim=True).clamp(min=1e-4) / 448
    return (blocks / scales).to(e4m3).flatten(-2), scales.squeeze(-1)


def rms_norm(x):
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    return (wide * (wide.square().mean(-1, True) + 1e-6).rsqrt()).to(x.dtype)


def multiply_codes(x, w):
    """With scales for blocks, as `_scaled_mm` has them."""
    codes, scales = quantize(x.flatten(0, -2))
    blocks = w[::128, ::128].float().abs().T + 0.5
    return torch._scaled_mm(codes, w.to(e4m3).T, scales.T.contiguous().T, blocks, out_dtype=bf16)


PRODUCERS = {
    "rms_norm": lambda x, w, y: rms_norm(y) * w[:, 0],
    "layer_norm": lambda x, w, y: F.layer_norm(y + w[:, 0], y.shape[-1:]),
    "linear": lambda x, w, y: F.linear(x, w, w[:, 1]),
    "residual": lambda x, w, y: F.linear(x, w).relu() + y,
    "gate": lambda x, w, y: F.silu(F.linear(x, w)) * F.linear(x, w.flip(0)),
    "decoded": lambda x, w, y: F.linear(x, (w * 64).to(torch.int8).to(x.dtype) * w[:, :1]),
    "gathered": lambda x, w, y: F.linear(w[(x[..., 0] > 0).long()], w) * y,
    "normed": lambda x, w, y: F.linear(rms_norm(x), w),
    "softmax": lambda x, w, y: (F.linear(x, w) + y).softmax(-1),
}


def check(gpu, name, rows, width, length, dtype=bf16, turned=False, depth=64):
    """Returns the ops. Each code is the nearest to what eager's activation is, within its error."""
    shapes = (*rows, depth), (width, depth), (*rows, width)

    def function(*inputs):
        codes, scales = quantize(PRODUCERS[name](*inputs), length)
        return codes, scales.mT.contiguous().mT if turned else scales

    gpu.load(function, [(torch.randn(x) / 3).to(dtype) for x in shapes])
    (codes, scales), ops = gpu.run_all()
    exact = PRODUCERS[name](*(x.double() for x in gpu.inputs))
    blocks = codes.float().unflatten(-1, (-1, length))
    assert blocks.abs().amax(-1).eq(448).all()
    error = (blocks * scales[..., None]).flatten(-2) - exact
    slack = 2 * (PRODUCERS[name](*gpu.inputs) - exact).abs().max() + exact.abs().max() * 2**-17
    assert (error.abs() <= exact.abs() / 16 + slack).all()
    return ops


@pytest.mark.parametrize("name", ["rms_norm", "layer_norm", "linear", "residual"])
@pytest.mark.parametrize("length", [32, 128])
def test_an_activation_is_quantized_where_it_is_made(gpu, name, length):
    rows = 16_896 if gpu.device == "cuda" else 128
    assert len(check(gpu, name, (2, rows), 256, length, depth=1024)) == 1


@pytest.mark.parametrize("seed", SEEDS)
def test_random_activations(gpu, seed):
    draw, scale = random.Random(seed), 12 if gpu.device == "cuda" else 1
    length, dtype = 16 << draw.randrange(4), draw.choice([bf16, bf16, torch.half, torch.float])
    rows = *[2] * draw.randrange(2), draw.randint(1, 150 * scale)
    width = length * draw.randint(1, 4 * scale)
    check(gpu, draw.choice(list(PRODUCERS)), rows, width, length, dtype, draw.random() < 0.4)


@pytest.mark.parametrize("seed", SEEDS)
def test_any_schedule_reduces_runs_exactly(gpu, seed):
    draw, scale = random.Random(seed), 10 if gpu.device == "cuda" else 1
    length, dtype = 16 << draw.randrange(4), draw.choice([torch.half, e4m3])
    m, n = draw.randint(1, 300 * scale), length * draw.randint(1, 5 * scale)
    k = draw.choice([0, 8, 72])
    inputs = [torch.randint(-1, 2, (rows, k or n), device=gpu.device).half() for rows in (m, n)]
    if k:
        x = 2 * F.linear(*inputs).float()
    else:
        inputs = [torch.randint(-40, 40, (m, n), device=gpu.device).float()]
        x = inputs[0] - inputs[0].amin(1, True)
    x = x.unflatten(1, (-1, length))
    y = x - x.amax(2, True) / 2
    expected = y.flatten(1).to(dtype), x.amax(2) / 2, y.sum(2)
    text = reduced_runs(m, n, k, length, ELEMENTS[dtype])
    (op,) = bmm_jit.compile(text, **gpu.options).describe(*inputs)
    for candidate in draw.sample(op["candidates"], min(len(op["candidates"]), 3)):
        got = bmm_jit.compile(text, **gpu.options, schedule=candidate["schedule"])(*inputs)
        for ours, exact in zip(got, expected, strict=True):
            assert torch.equal(ours.float(), exact.float()), candidate


def test_codes_go_from_a_norm_to_an_fp8_product_and_on(gpu):
    def layer(x, w):
        return quantize(multiply_codes(rms_norm(x), w).relu())

    x, w = torch.randn(2, 64, 256).to(bf16), torch.randn(384, 256).to(bf16)
    gpu.load(layer, [x, w])
    (codes, scales), ops = gpu.run_all()
    assert ["wgmma" in op["schedule"] for op in ops if op["product"]] == [True]
    blocks = (w[::128, ::128].float().abs() + 0.5).repeat_interleave(128, 0)
    decoded = w.to(e4m3).float() * blocks.repeat_interleave(128, 1)
    exact = F.linear(rms_norm(x.float()), decoded).relu().flatten(0, 1)
    error = (codes.float() * scales.repeat_interleave(128, 1)).cpu() - exact
    assert error.norm() < 0.05 * exact.norm()


def test_a_view_may_split_the_columns_of_weights_that_are_decoded(gpu):
    """Their rows then follow two loops."""

    def function(x, codes, scales):
        weights = codes.to(x.dtype) * scales.repeat_interleave(128, 0)
        return F.linear(x, weights).unflatten(1, (-1, 128)) * x[:, :3, None]

    codes = torch.randint(-9, 9, (384, 72), dtype=torch.int8)
    gpu.load(function, [torch.randn(40, 72).to(bf16), codes, torch.rand(3, 1).to(bf16)])
    gpu.check()
