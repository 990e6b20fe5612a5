"""Siblings, prologues, reductions, 8-bit factors and row ops give exact results."""

import pytest
import torch
import torch.nn.functional as F
from fusions import (
    FUSIONS,
    NAMES,
    SCHEDULES,
    SWAPPED,
    bf16,
    e4m3,
    e5m2,
    f16,
    f32,
    i8,
    layer_norm,
    less_the_peak,
    linear,
    pointwise,
    softmax,
)
from programs import poison

import bmm_jit
from bmm_jit import _ir


def check(name, device, problem, **options):
    fusion = FUSIONS[name]
    operands = [
        torch.randint(-2, 4, shape).to(t).to(device) for shape, t in fusion.operands(*problem)
    ]
    poison(device)
    results = bmm_jit.compile(fusion.text(*problem), **options)(*operands)
    expected = fusion.expect(problem[0], *(x.float().double() for x in operands))
    for result, exact in zip(results if len(expected) > 1 else [results], expected, strict=True):
        torch.testing.assert_close(result, exact.to(result.dtype), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        pytest.param(name, fields, marks=() if "cpu" in fields else pytest.mark.hopper)
        for name, schedules in SCHEDULES.items()
        for fields in schedules
    ],
)
def test_one_fused_op_in_each_family(name, fields, counted):
    device = "cpu" if "cpu" in fields else "cuda"
    for problem in [(bf16, 200, 272, 208), (f16, 131, 77, 400 if "wgmma" in fields else 203)]:
        check(name, device, problem, schedule=f"#bmm.schedule<{fields}>")
    assert counted()["generated_calls"] == 2


@pytest.mark.parametrize("name", FUSIONS)
def test_whatever_the_cost_model_chooses(device, name):
    for problem in [(f16, 1, 300, 65), (f32, 70, 3, 128), (bf16, 320, 256, 1), (bf16, 5, 7, 0)]:
        check(name, device, problem)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["gated", "dequantized", "row_min"])
def test_forcing_cublas_takes_the_op_apart(name, counted):
    check(name, "cuda", (f16, 64, 128, 64), matmul="cublas")
    assert counted()["cublas_calls"] == (2 if name == "gated" else 1)


@pytest.mark.gpu
def test_scaled_weights_on_the_left_keep_their_scales():
    w = torch.randint(-3, 4, (14336, 512), dtype=i8, device="cuda")
    s, x = (torch.randint(-2, 3, shape).to("cuda", bf16) for shape in [(14336, 1), (512, 64)])
    f, kept = _ir.Function(), s.clone()
    codes, scales, rhs = (f.argument(t.shape, NAMES[t.dtype]) for t in (w, s, x))
    lhs = pointwise(f, lambda w, s: w * s, codes, scales, to="bf16")
    result = bmm_jit.compile(f.finish([f.matmul(lhs, rhs, "bf16")]))(w, s, x)
    assert torch.equal(s, kept)
    assert torch.equal(result, ((w.double() * s) @ x.double()).to(bf16))


@pytest.mark.parametrize("dtype", [e4m3, e5m2], ids=str)
def test_every_8_bit_float_is_widened_exactly(device, dtype):
    x, t = torch.arange(256, dtype=torch.uint8).view(dtype), NAMES[dtype]
    result = bmm_jit.compile(f"""
    func.func @main(%x: tensor<256x{t}>) -> tensor<256xf32> {{
      %y = bmm.pointwise(%x) : (tensor<256x{t}>) -> tensor<256xf32> {{
      ^bb0(%a: {t}):
        %b = arith.extf %a : {t} to f32
        bmm.yield %b : f32
      }}
      return %y : tensor<256xf32>
    }}""")(x.to(device))
    torch.testing.assert_close(result.cpu(), x.float(), rtol=0, atol=0, equal_nan=True)


ROWS = [(5, 3, 2), (67, 24), (3, 768), (2, 197), (2, 70001)]


@pytest.mark.parametrize("dtype", [f16, f32], ids=str)
@pytest.mark.parametrize("shape", ROWS, ids=str)
def test_row_ops_are_one_kernel(device, shape, dtype, counted):
    x, residual = torch.randn(2, *shape).to(device, dtype)
    weight = torch.randn(shape[-1]).to(device, dtype)
    normed, mean = bmm_jit.compile(layer_norm(shape, NAMES[dtype]))(x, residual, weight)
    total = x.double() + residual.double()
    torch.testing.assert_close(normed, F.layer_norm(total, shape[-1:], weight.double()).to(dtype))
    torch.testing.assert_close(mean, total.mean(-1, keepdim=True).float())

    x[0, ..., 0], x[1, ..., 1] = -torch.inf, torch.nan
    result = bmm_jit.compile(softmax(shape, NAMES[dtype]))(x)
    torch.testing.assert_close(result, x.double().softmax(-1).to(dtype), equal_nan=True)
    assert counted()["generated_calls"] == 2


def check_row_ends(length, fields):
    # Each row's values are above those of the row before, and so would show in a neighbour's peak.
    x = (torch.randint(0, 3, (9, length)) + 4 * torch.arange(9)[:, None]).cuda()
    chosen = f"#bmm.schedule<family = row, {fields}>"
    program = bmm_jit.compile(less_the_peak(x.shape, "f16"), schedule=chosen)
    for y in (1, -1):
        rest, total = program(x.half(), torch.full(x.shape, float(y), device=x.device))
        expected = x - (x * y).amax(-1, keepdim=True)
        assert torch.equal(rest, expected.half())
        assert torch.equal(total, expected.sum(-1, keepdim=True).float())


@pytest.mark.gpu
@pytest.mark.parametrize("length", [15, 16, 17, 47, 48, 49, 63, 64, 65, 127, 128, 129])
def test_a_row_ends_at_any_run(length):
    check_row_ends(length, "tile = 2x64x1, workers = 2x16x1")


@pytest.mark.hopper
@pytest.mark.parametrize("length", [100, 5000, 20001])
def test_a_cluster_shares_a_row(length):
    x = torch.randn(301, length, device="cuda")
    fields = "family = row, tile = 2x2048x1, workers = 2x128x1, cluster = 1x3x1"
    result = bmm_jit.compile(softmax(x.shape, "f32"), schedule=f"#bmm.schedule<{fields}>")(x)
    torch.testing.assert_close(result, x.double().softmax(-1).float())


@pytest.mark.hopper
@pytest.mark.parametrize("dtype", [f32, torch.float64, torch.int64], ids=str)
def test_a_cluster_takes_many_reductions_of_a_row(dtype):
    x, element = torch.randint(-99, 99, (999, 30000), device="cuda").to(dtype), NAMES[dtype]
    x *= 1 << 33
    f = _ir.Function()
    rest, expected = f.argument(x.shape, element), x
    for _ in range(5):
        peak = f.reshape(f.reduce("max", rest, [1], element), (999, 1))
        rest = f.pointwise([rest, peak], x.shape, lambda _, v: v[1] - v[0] - v[0])
        expected = expected.amax(1, keepdim=True) - 2 * expected
    fields = "family = row, tile = 1x6144x1, workers = 1x256x1, cluster = 1x5x1"
    result = bmm_jit.compile(f.finish([rest]), schedule=f"#bmm.schedule<{fields}>")(x)
    assert torch.equal(result, expected)


@pytest.mark.hopper
@pytest.mark.parametrize("blocks", [1, 2])
@pytest.mark.parametrize("length", [2049, 4093, 4095, 9001])
def test_long_rows_that_are_not_aligned(length, blocks):
    check_row_ends(length, f"tile = 1x2048x1, workers = 1x128x1, cluster = 1x{blocks}x1")


@pytest.mark.hopper
def test_padding_stays_zero_after_a_prologue_in_registers():
    f = _ir.Function()
    x, w = f.argument((16, 80), "f16"), f.argument((64, 80), "i8")
    text = f.finish([linear(f, x, pointwise(f, lambda w: 4 / w, w, to="f16"))])
    program = bmm_jit.compile(text, schedule=f"#bmm.schedule<{SWAPPED}>")
    result = program(torch.ones(16, 80).half().cuda(), torch.full((64, 80), 2, dtype=i8).cuda())
    assert result.eq(160).all()
