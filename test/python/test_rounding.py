"""All readers of a value see the same bits, and a cast rounds once."""

import math

import numpy as np
import pytest
import torch
from programs import integers

import bmm_jit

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
    "less_the_column_maximum": lambda y: y.float() * 3 - y.amax(0).float() * 3,
    "returned": lambda y: (y, y * 3),
    "returned_in_part": lambda y: (y.relu(), y.abs() * 3),
    "returned_and_widened": lambda y: (y.mT, y.float()),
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


READERS = {
    "pytorch": lambda y: (y.flip(0), y * 3),
    "a_product": lambda y: (y @ torch.eye(24, dtype=y.dtype, device=y.device), y * 3),
    "a_row_op": lambda y: (y, (y * 3 - y.amax(-1, keepdim=True) * 0)),
}


@pytest.mark.parametrize("name", READERS)
def test_what_another_kernel_reads_is_what_its_own_reads_on(device, name):
    def function(x):
        return READERS[name](x * 0.1 + 1)

    y, tripled = torch.compile(function, backend="bmm")(torch.randn(40, 24, device=device).to(bf16))
    assert torch.equal((y.flip(0) if name == "pytorch" else y) * 3, tripled)


def test_inductors_kernels_read_on_what_they_store(device):
    compiled = torch.compile(lambda x: (y := x * 0.1 + 1, y * 3), backend="bmm_inductor")
    y, tripled = compiled(torch.randn(40, 24, device=device).to(bf16))
    assert torch.equal(y * 3, tripled)


@pytest.mark.parametrize("sizes", [(40, 8, 24), (512, 256, 384)], ids=str)
def test_sibling_products_share_a_value_whether_or_not_they_stay_together(device, sizes):
    def function(x, gate, up):
        y = x @ gate * 0.1
        return y, y * (x @ up)

    m, k, n = sizes
    x, gate, up = (integers(shape, bf16, device) for shape in [(m, k), (k, n), (k, n)])
    results = torch.compile(function, backend="bmm")(x, gate, up)
    torch.testing.assert_close(results, function(x, gate, up), rtol=0, atol=0)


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


def cast(op, source, target, count):
    t, r = (f"tensor<{count}x{element}>" for element in (source, target))
    return f"""
    func.func @main(%x: {t}) -> {r} {{
      %y = bmm.pointwise(%x) : ({t}) -> {r} {{
      ^bb0(%s: {source}):
        %r = arith.{op} %s : {source} to {target}
        bmm.yield %r : {target}
      }}
      return %y : {r}
    }}"""


def get_neighbours(dtype):
    """Each pair of adjacent values that are not negative, the last of which is infinity."""
    end = torch.tensor(math.inf, dtype=dtype).view(torch.int16).item()
    values = torch.arange(end + 1, dtype=torch.int16).view(dtype)
    return values[:-1], values[1:]


@pytest.mark.parametrize(("dtype", "element"), [(f16, "f16"), (bf16, "bf16")], ids=str)
def test_f64_rounds_once_on_either_side_of_every_tie(device, dtype, element):
    low, high = get_neighbours(dtype)
    gaps = (high.double() - low.double()).nan_to_num(posinf=(low[-1] - low[-2]).item())
    ties = low.double() + gaps / 2
    special = torch.tensor([1e300, 1e-300, math.inf, math.nan], dtype=torch.float64)
    x = torch.cat([ties * (1 - 2**-50), ties, ties * (1 + 2**-50), special])
    even = torch.where(low.view(torch.int16) % 2 == 0, low, high)
    expected = torch.cat([low, even, high, special.to(dtype)])
    result = bmm_jit.compile(cast("truncf", "f64", element, "?"))(torch.cat([x, -x]).to(device))
    torch.testing.assert_close(
        result.cpu(), torch.cat([expected, -expected]), rtol=0, atol=0, equal_nan=True
    )


@pytest.mark.parametrize(
    ("op", "source", "target", "bits"),
    [
        ("sitofp", "i32", "bf16", 8),
        ("uitofp", "i32", "bf16", 8),
        ("sitofp", "i64", "bf16", 8),
        ("uitofp", "i64", "bf16", 8),
        ("sitofp", "i64", "f32", 24),
    ],
)
def test_an_integer_rounds_once(device, op, source, target, bits):
    width, signs = int(source[1:]), (1, -1) if op == "sitofp" else (1,)
    numbers, expected = zip(
        *(
            (
                sign * (2**power + 2 ** (power - bits) * odd + nudge),
                sign * 2**power * (1 + 2.0**-bits * (odd + nudge)),
            )
            for power in range(bits + 1, width - (op == "sitofp"))
            for odd in (1, 3)
            for nudge in (1, -1)
            for sign in signs
        ),
        strict=True,
    )
    x = np.array([number % 2**width for number in numbers], f"uint{width}")
    x = x.view(f"int{width}") if op == "sitofp" else x
    result = bmm_jit.compile(cast(op, source, target, "?"))(torch.from_numpy(x).to(device))
    assert result.tolist() == list(expected)


def test_casts_and_numbers_round_as_eagers_do(device):
    def function(x, wide, whole):
        near = 1 + 2**-8 + 2**-40
        return (
            x * wide.to(bf16),
            x * whole.to(bf16),
            x * whole,
            x * torch.full_like(x, near),
            x == near,
        )

    x = torch.ones(8, dtype=bf16, device=device)
    wide = torch.full((8,), 1 + 2**-8 + 2**-40, dtype=torch.float64, device=device)
    whole = torch.full((8,), 2**30 + 2**22 + 1, device=device)
    results = torch.compile(function, backend="bmm")(x, wide, whole)
    torch.testing.assert_close(results, function(x, wide, whole), rtol=0, atol=0)
