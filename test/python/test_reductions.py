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
