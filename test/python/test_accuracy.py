"""Transcendentals keep the bounds of docs/numerics.md."""

import math

import pytest
import torch
import torch.nn.functional as F
from programs import ELEMENTS

import bmm_jit

f16, bf16, f32, f64 = torch.float16, torch.bfloat16, torch.float32, torch.float64
FUNCTIONS = {
    "math.exp": torch.exp,
    "math.log": torch.log,
    "math.tanh": torch.tanh,
    "math.erf": torch.erf,
    "math.sin": torch.sin,
    "math.cos": torch.cos,
    "math.sqrt": torch.sqrt,
    "math.rsqrt": torch.rsqrt,
}
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, -2.0, 3.0, -3.0, 1e-40, math.inf, -math.inf, math.nan]


def apply(op, *arguments):
    e = ELEMENTS[arguments[0].dtype]
    t, names = f"tensor<?x{e}>", [f"%x{i}" for i in range(len(arguments))]
    scalars = [f"%s{i}" for i in range(len(arguments))]
    return bmm_jit.compile(f"""
    func.func @main({", ".join(f"{x}: {t}" for x in names)}) -> {t} {{
      %y = bmm.pointwise({", ".join(names)}) : ({", ".join(t for _ in names)}) -> {t} {{
      ^bb0({", ".join(f"{s}: {e}" for s in scalars)}):
        %r = {op} {", ".join(scalars)} : {e}
        bmm.yield %r : {e}
      }}
      return %y : {t}
    }}""")(*arguments)


def samples(dtype):
    """Every 16-bit value; else random bits, the common range and the special values."""
    if dtype.itemsize == 2:
        return torch.arange(-(1 << 15), 1 << 15, dtype=torch.int16).view(dtype)
    bits = torch.randint(0, 256, (dtype.itemsize << 18,), dtype=torch.uint8).view(dtype)
    ranges = [torch.randn(1 << 18, dtype=dtype) * scale for scale in (0.5, 3, 60)]
    return torch.cat([bits, *ranges, torch.tensor(SPECIAL, dtype=dtype)])


def assert_within(result, exact, ulps, absolute=0):
    result, info = result.cpu(), torch.finfo(result.dtype)
    rounded = exact.to(result.dtype)
    finite = rounded.isfinite()
    torch.testing.assert_close(result[~finite], rounded[~finite], equal_nan=True)
    ulp = torch.ldexp(
        torch.full_like(exact, info.eps / 2), exact.abs().clamp_min(info.tiny).frexp().exponent
    )
    excess = (((result.double() - exact).abs() - absolute) / ulp)[finite]
    assert excess.max() <= ulps, f"{excess.max()} ulp at {exact[finite][excess.argmax()]}"


@pytest.mark.parametrize("dtype", [f16, bf16, f32, f64], ids=str)
@pytest.mark.parametrize("op", FUNCTIONS)
def test_unary(device, op, dtype):
    x = samples(dtype)
    if op in ("math.erf", "math.sin", "math.cos") and dtype == f64:
        with pytest.raises(bmm_jit.CompileError, match="not supported in a scalar region"):
            apply(op, x)
        return
    ulps = 1 if dtype.itemsize == 2 else 4
    assert_within(apply(op, x.to(device)), FUNCTIONS[op](x.double()), ulps)


@pytest.mark.parametrize("dtype", [f16, bf16, f32], ids=str)
@pytest.mark.parametrize(("op", "function"), [("math.powf", torch.pow), ("arith.divf", torch.div)])
def test_binary(device, op, function, dtype):
    x = samples(dtype)
    pairs = torch.cartesian_prod(*[torch.tensor(SPECIAL).to(dtype)] * 2)
    x, y = torch.cat([x, pairs[:, 0]]), torch.cat([x[torch.randperm(len(x))], pairs[:, 1]])
    assert_within(apply(op, x.to(device), y.to(device)), function(x.double(), y.double()), 1)


ACTIVATIONS = {
    "gelu": F.gelu,
    "tanh_gelu": lambda x: F.gelu(x, approximate="tanh"),
    "silu": F.silu,
    "sigmoid": torch.sigmoid,
}


@pytest.mark.parametrize("dtype", [f16, bf16, f32], ids=str)
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activation(device, name, dtype, counted):
    torch.compiler.reset()
    function, x = ACTIVATIONS[name], samples(dtype)
    x = x[x.abs() < 60][:, None]
    one = torch.ones(1, 1, dtype=dtype, device=device)
    result = torch.compile(lambda x, one: function(x @ one), backend="bmm")(x.to(device), one)
    assert counted()["fallback_ops"] == 0
    cancels = x.double().abs() * 1e-6 if "gelu" in name else 0
    assert_within(result, function(x.double()), 1 if dtype.itemsize == 2 else 4, cancels)
