"""The gradient of a bias or of a norm's weight is summed in the row op or braid beside it.

BMM_SEEDS=FIRST:END chooses the random ones.
"""

import os
import random

import pytest
import torch
import torch.nn.functional as F
from fusions import folded_rows
from trainer import Trainer

import bmm_jit

SEEDS = range(*map(int, os.environ.get("BMM_SEEDS", "0:16").split(":")))
CUDA = pytest.param("cuda", marks=pytest.mark.gpu)
f16, bf16, f32 = torch.float16, torch.bfloat16, torch.float32


@pytest.fixture(params=["sm_90a", CUDA])
def gpu(request, monkeypatch):
    # With memory to spare, a few cores would rather read the rows again.
    return Trainer(request.param, monkeypatch, "cores = 4, gb_per_s = 30")


def count_sums(gpu):
    """The ops that only sum down the rows."""
    return sum(not op["product"] and op["m"] == 1 and op["k"] > 1 for op in gpu.ops)


NORMS = [
    lambda x, gain, bias: F.layer_norm(x, gain.shape, gain, bias),
    lambda x, gain, bias: F.rms_norm(x + bias, gain.shape, gain),
    lambda x, gain, bias: (x * gain + bias).softmax(-1),
    lambda x, gain, bias: gain * (x + bias) * (x + bias).square().mean(-1, True).rsqrt(),
]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("norm", NORMS[:2])
def test_a_norms_gradients_are_one_op(gpu, norm, dynamic):
    rows = 40_000 if gpu.device == "cuda" else 170
    inputs = [torch.randn(shape).to(bf16) for shape in [(3, rows, 96), (96,), (96,)]]
    gpu.load(norm, inputs)
    gpu.check(dynamic=dynamic)
    assert len(gpu.ops) == 2


def attend(x, *parameters):
    """It has one projection or three, whose biases are cast as under autocast."""
    pairs = zip(parameters[::2], parameters[1::2], strict=True)
    parts = [F.linear(x, weight, bias.to(x.dtype)) for weight, bias in pairs]
    parts = parts if parts[1:] else parts[0].chunk(3, -1)
    parts = [part.unflatten(-1, (-1, 32)).transpose(1, 2) for part in parts]
    return F.scaled_dot_product_attention(*parts, is_causal=True, enable_gqa=True)


def draw_projections(rows, widths, dtype=bf16, wide=bf16):
    parameters = [[torch.randn(n, 64).to(dtype) / 8, torch.randn(n).to(wide)] for n in widths]
    return [torch.randn(*rows, 64).to(dtype), *(x for pair in parameters for x in pair)]


@pytest.mark.parametrize("widths", [[192], [64, 64, 64]], ids=str)
def test_the_biases_of_attention_are_summed_in_its_braids(gpu, widths):
    gpu.load(attend, draw_projections((3, 150), widths, wide=f32))
    gpu.check()
    assert count_sums(gpu) == 0


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_random_projections(gpu, seed):
    draw = random.Random(seed)
    dtype, kept = draw.choice([f16, bf16]), 32 * draw.randint(1, 2)
    widths = draw.choice([[3 * kept], [kept] * 3, [2 * kept, kept, kept]])
    rows = draw.randint(1, 3), draw.randint(17, 900 if gpu.device == "cuda" else 150)
    gpu.load(attend, draw_projections(rows, widths, dtype, draw.choice([dtype, f32])))
    gpu.check(dynamic=draw.random() < 0.3)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_norms(gpu, seed):
    draw = random.Random(seed)
    scale, dtype = 12 if gpu.device == "cuda" else 1, draw.choice([f16, bf16, f32])
    width = draw.choice([8 * draw.randint(1, 30 * scale), draw.randint(2, 100 * scale)])
    x = torch.randn(draw.randint(1, 4), draw.randint(1, 60 * scale), width + 8).to(dtype)
    x = draw.choice([x[..., :width].clone(), x[..., :width], x[..., 8:].transpose(0, 1)])
    norm, weights = draw.choice(NORMS), [torch.randn(width).to(dtype) for _ in range(3)]
    if draw.random() < 0.5:
        gpu.load(norm, [x, *weights[:2]])
    else:
        square = (torch.randn(width, width) / width**0.5).to(dtype)
        gpu.load(lambda x, w, a, b, c: norm(x + F.linear(x, w, a), b, c), [x, square, *weights])
    gpu.check(products=[2] if len(gpu.inputs) > 3 else [], dynamic=draw.random() < 0.2)


@pytest.mark.parametrize("seed", SEEDS)
def test_any_schedule_folds_exactly(gpu, seed):
    draw, scale = random.Random(seed), 20 if gpu.device == "cuda" else 1
    shape = draw.randint(1, 3), draw.randint(2, 90 * scale), draw.randint(2, 40 * scale)
    shape = draw.choice([shape, (*shape[:2], 8 * shape[2])])
    x = torch.randint(-3, 4, (shape[0], shape[1] + 1, shape[2]), device=gpu.device).half()
    x = draw.choice([x[:, 1:], x[:, 1:].contiguous()]) - 9
    y = x.float() - x.amax(2, True) - 1
    expected = y.half(), y.sum((0, 1)), (y * x.amin(2, True)).amin(1)
    text = folded_rows(shape)
    ops = bmm_jit.compile(text, **gpu.options).describe(x)
    schedules = [each["schedule"] for each in ops[0]["candidates"]] if len(ops) == 1 else []
    for options in [{}, *({"schedule": s} for s in draw.sample(schedules, min(len(schedules), 3)))]:
        got = bmm_jit.compile(text, **gpu.options, **options)(x)
        assert all(map(torch.equal, got, expected)), options


def test_a_cpu_takes_the_folds_out():
    x = torch.randint(-3, 4, (2, 5, 24)).half()
    y = x.float() - x.amax(2, True) - 1
    assert torch.equal(bmm_jit.compile(folded_rows(x.shape))(x)[1], y.sum((0, 1)))
