"""Programs, operands and tools that several test files use."""

import shutil
import subprocess
from pathlib import Path

import torch

import bmm_jit

ROOT = Path(__file__).parents[2]
ELEMENTS = {
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
}


def product(dtype, precision=""):
    """A batched product of any sizes."""
    t = f"tensor<?x?x?x{ELEMENTS[dtype]}>"
    return f"""
    func.func @main(%a: {t}, %b: {t}) -> {t} {{
      %c = bmm.batch_matmul %a, %b {precision} : {t}, {t} -> {t}
      return %c : {t}
    }}"""


def layer(dtype):
    """y = a @ b + bias + residual, and y > 0: two kinds of input and two of output."""
    e = ELEMENTS[dtype]
    t, row, flags = f"tensor<?x?x?x{e}>", f"tensor<?x{e}>", "tensor<?x?x?xi1>"
    return f"""
    func.func @main(%a: {t}, %b: {t}, %bias: {row}, %residual: {t}) -> ({t}, {flags}) {{
      %c = bmm.batch_matmul %a, %b : {t}, {t} -> {t}
      %y = bmm.pointwise(%c, %bias, %residual) : ({t}, {row}, {t}) -> {t} {{
      ^bb0(%x: {e}, %u: {e}, %v: {e}):
        %0 = arith.addf %x, %u : {e}
        %1 = arith.addf %0, %v : {e}
        bmm.yield %1 : {e}
      }}
      %p = bmm.pointwise(%y) : ({t}) -> {flags} {{
      ^bb0(%x: {e}):
        %zero = arith.constant 0.0 : {e}
        %0 = arith.cmpf ogt, %x, %zero : {e}
        bmm.yield %0 : i1
      }}
      return %y, %p : {t}, {flags}
    }}"""


def integers(shape, dtype, device, layout="dense"):
    """Small integers, whose sums are exact, in a buffer that is otherwise full of NaN."""
    *outer, rows, columns = shape
    if "transposed" in layout:
        return integers((*outer, columns, rows), dtype, device, layout.replace("transposed", "")).mT
    step, offset = 2 if "strided" in layout else 1, int("offset" in layout)
    pitch = columns * step + offset
    if "padded" in layout:
        pitch = pitch // 8 * 8 + 8
    buffer = torch.full((*outer, rows, pitch), torch.nan, dtype=dtype, device=device)
    view = buffer[..., offset : offset + columns * step : step]
    return view.copy_(torch.randint(-2, 4, shape))


def poison(device):
    """Leaves NaN in the memory that the allocator will hand out next."""
    for size in (1 << 10, 1 << 17, 1 << 22):
        torch.full((size,), -1, dtype=torch.int32, device=device)


def check_product(a, b, precision="", **options):
    poison(a.device)
    result = bmm_jit.compile(product(a.dtype, precision), **options)(a, b)
    expected = (a.double() @ b.double()).to(a.dtype)
    torch.testing.assert_close(result, expected, rtol=0, atol=0, msg=lambda m: f"{options}\n{m}")


def check_layer(a, b, layout="dense", **options):
    bias = integers((1, b.shape[-1]), a.dtype, a.device, layout)[0]
    residual = integers((*a.shape[:-1], b.shape[-1]), a.dtype, a.device, layout)
    poison(a.device)
    y, positive = bmm_jit.compile(layer(a.dtype), **options)(a, b, bias, residual)
    rounded = (a.double() @ b.double()).to(a.dtype).double()
    expected = (rounded + bias + residual).to(a.dtype)
    torch.testing.assert_close(y, expected, rtol=0, atol=0, msg=lambda m: f"{options}\n{m}")
    assert torch.equal(positive, expected > 0), options


def run_tool(name, *arguments, **keywords):
    built = Path(bmm_jit.__file__).parents[2] / "bin" / name
    tool = built if built.exists() else shutil.which(name)
    command = [tool, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **keywords)
