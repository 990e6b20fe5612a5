"""bmm.reduce along any dimension, in any layout."""

import pytest
import torch
from programs import ELEMENTS, integers

import bmm_jit

f16, f32, f64 = torch.float16, torch.float32, torch.float64
COMBINERS = {"add": torch.sum, "max": torch.amax, "min": torch.amin}


def reduction(combiner, dim, dtype):
    t, r = (f"tensor<{'?x' * rank}{ELEMENTS[dtype]}>" for rank in (3, 2))
    return bmm_jit.compile(f"""
    func.func @main(%x: {t}) -> {r} {{
      %y = bmm.reduce {combiner} %x [{dim}] : {t} -> {r}
      return %y : {r}
    }}""")


@pytest.mark.parametrize("dim", range(3))
@pytest.mark.parametrize(("combiner", "dtype"), [("add", f32), ("max", f16), ("min", f64)], ids=str)
def test_reduce(device, combiner, dtype, dim):
    for shape, layout in [((3, 67, 136), ""), ((2, 5, 70001), "offset"), ((9, 1, 8), "transposed")]:
        x = integers(shape, dtype, device, layout)
        x -= 5 if combiner == "max" else -5  # Padding with zeros would show.
        x[0, 0, 0] = torch.nan
        expected = COMBINERS[combiner](x, dim)
        result = reduction(combiner, dim, dtype)(x)
        torch.testing.assert_close(result, expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    ("combiner", "value"), [("add", 0), ("max", -torch.inf), ("min", torch.inf)]
)
def test_nothing_reduces_to_the_identity(device, combiner, value):
    result = reduction(combiner, 1, f32)(torch.empty(2, 0, 3, device=device))
    assert result.tolist() == [[value] * 3] * 2


def constant(x):
    """Only the compiler can tell."""
    return torch.where(x > 0, 2, 2.0)


OF_CONSTANTS = {
    "sum": lambda x: constant(x).sum((1, 0), keepdim=True) * x[:, :1, None],
    "rows": lambda x: constant(x).sum(1, keepdim=True) * torch.ones(3, device=x.device),
    "softmax": lambda x: constant(x).softmax(1)[:, 0] + x[:, 0],
    "scatter": lambda x: x[0].index_add(0, constant(x[0]).long(), constant(x[1])),
}


@pytest.mark.usefixtures("fresh_dynamo")
@pytest.mark.parametrize("name", OF_CONSTANTS)
def test_a_loop_over_constants_keeps_its_length(device, name):
    x, function = torch.randn(2, 5, device=device), OF_CONSTANTS[name]
    torch.testing.assert_close(torch.compile(function, backend="bmm")(x), function(x))
