"""A program for each kind of fusion, with its value in PyTorch and schedules that suit it."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from programs import ELEMENTS

from bmm_jit import _ir

f16, bf16, f32 = torch.float16, torch.bfloat16, torch.float32
e4m3, e5m2, i8 = torch.float8_e4m3fn, torch.float8_e5m2, torch.int8
NAMES = {**ELEMENTS, e4m3: "f8E4M3FN", e5m2: "f8E5M2", i8: "i8", torch.int64: "i64"}


class Fusion(NamedTuple):
    operands: Callable  # From the float type, M, N and K to each operand's shape and type.
    build: Callable  # From an _ir.Function and its arguments to its results.
    expect: Callable  # From the float type and the operands in f64 to the results.

    def text(self, *problem):
        f = _ir.Function()
        arguments = [f.argument(shape, NAMES[dtype]) for shape, dtype in self.operands(*problem)]
        return f.finish(self.build(f, *arguments))


def linear(f, x, w, element=None):
    return f.matmul(x, f.transpose(w, [1, 0]), element or x.element)


def pointwise(f, formula, *inputs, to=None):
    def compute(_, values):
        return formula(*(value.to("f32") for value in values)).to(to or inputs[0].element)

    return f.pointwise(inputs, inputs[0].shape, compute)


def rounded(x, dtype):
    return x.to(dtype).double()


def gated(f, x, g, u):
    gate, up = linear(f, x, g), linear(f, x, u)
    return [pointwise(f, lambda g, u: g.apply("arith.maximumf", 0) * 0.0625 * u, gate, up), gate]


def heads(f, x, q, k, v, bias):
    return [
        linear(f, x, q),
        pointwise(f, lambda y, b: y + b, linear(f, x, k), bias),
        linear(f, x, v),
    ]


def dequantized(f, x, w, scale):
    return [linear(f, x, pointwise(f, lambda w, s: w * s, w, scale, to=x.element))]


def widened(f, x, w):
    return [
        f.matmul(
            f.transpose(x, [1, 0]),
            f.transpose(pointwise(f, lambda w: w, w, to=x.element), [1, 0]),
            x.element,
        )
    ]


def shifted(f, x, w, shift):
    # Neither prologue takes 0 to 0, so padding must be masked after them.
    lhs = pointwise(f, lambda x, s: x + s + 1, x, shift)
    return [f.matmul(lhs, pointwise(f, lambda w: 2 - w, w), x.element)]


def reduced(combiner, dims):
    def build(f, x, w):
        y = pointwise(
            f, lambda y: y - 2000 if combiner == "max" else y + 2000, linear(f, x, w, "f32")
        )
        return [f.reduce(combiner, y, dims, "f32")]

    function = {"min": torch.amin, "max": torch.amax}[combiner]
    return Fusion(
        lambda t, m, n, k: [((m, k), t), ((n, k), t)],
        build,
        lambda t, x, w: [function(x @ w.T + (-2000 if combiner == "max" else 2000), dims)],
    )


def with_sums(f, x, w):
    y = linear(f, x, w)
    return [y, f.reduce("sum", y, [1], "f32")]


FUSIONS = {
    "gated": Fusion(
        lambda t, m, n, k: [((m, k), t), ((n, k), t), ((n, k), t)],
        gated,
        lambda t, x, g, u: [rounded(x @ g.T, t).relu() / 16 * rounded(x @ u.T, t), x @ g.T],
    ),
    "heads": Fusion(
        lambda t, m, n, k: [((m, k), t), *[((n, k), t)] * 3, ((n,), t)],
        heads,
        lambda t, x, q, k, v, bias: [x @ q.T, rounded(x @ k.T, t) + bias, x @ v.T],
    ),
    "dequantized": Fusion(
        lambda t, m, n, k: [((m, k), t), ((n, k), i8), ((n, 1), t)],
        dequantized,
        lambda t, x, w, scale: [F.linear(x, w * scale)],
    ),
    "widened": Fusion(
        lambda t, m, n, k: [((k, 8 * m), t), ((n, k), e4m3)], widened, lambda t, x, w: [x.T @ w.T]
    ),
    "shifted": Fusion(
        lambda t, m, n, k: [((m, k), t), ((k, n), t), ((k,), t)],
        shifted,
        lambda t, x, w, shift: [(x + shift + 1) @ (2 - w)],
    ),
    "row_min": reduced("min", [1]),
    "column_max": reduced("max", [0]),
    "whole_max": reduced("max", [0, 1]),
    "with_sums": Fusion(
        lambda t, m, n, k: [((m, k), t), ((n, k), t)],
        with_sums,
        lambda t, x, w: [x @ w.T, rounded(x @ w.T, t).sum(1)],
    ),
    "fp8": Fusion(
        lambda t, m, n, k: [((m, k), e4m3), ((n, k), e5m2), ((m, 1), f32)],
        lambda f, x, w, s: [pointwise(f, lambda y, s: y * s, linear(f, x, w, "f32"), s, to="bf16")],
        lambda t, x, w, scale: [x @ w.T * scale],
    ),
    "int8": Fusion(
        lambda t, m, n, k: [((m, k), i8), ((k, n), i8)],
        lambda f, x, w: [f.matmul(x, w, "i32")],
        lambda t, x, w: [x @ w],
    ),
}

WGMMA = "family = wgmma, tile = 128x64x64, workers = 2x1x1, stages = 3"
SWAPPED = "family = wgmma, tile = 64x32x64, stages = 3, swap = true"
MMA = "family = mma, tile = 64x64x32, workers = 2x2x1, stages = 2"
SIMT = "family = simt, tile = 32x64x16, workers = 8x16x1, stages = 2"
STREAM = "family = stream, tile = 2x4x128, workers = 8x1x32"
CPU = "family = cpu, tile = 3x8x1, block = 32x32x64, pack = both"
SPLIT, CLUSTER, SWAP = ", split = 3", ", cluster = 1x1x2", ", swap = true"

_SIBLINGS = [WGMMA + ", cluster = 2x1x1", SWAPPED + CLUSTER, WGMMA + SPLIT, MMA, SIMT + CLUSTER]
_PROLOGUES = [MMA, MMA + SWAP + SPLIT, SIMT, STREAM, CPU, CPU + SWAP]
_CONVERTING = [
    SWAPPED + CLUSTER,
    WGMMA + SWAP + SPLIT + ", cluster = 1x2x1",
    "family = wgmma, tile = 256x128x64, workers = 2x1x1, stages = 4, swap = true",
]
_ROWS = [WGMMA, SWAPPED + ", pingpong = true", MMA, SIMT, CPU]
_NARROW = [WGMMA.replace("x64,", "x128,"), SWAPPED.replace("x64,", "x128,") + CLUSTER]
SCHEDULES = {
    "gated": [*_SIBLINGS, WGMMA.replace("x64x", "x96x"), STREAM, CPU, CPU + SWAP + SPLIT],
    "heads": [WGMMA, SWAPPED, MMA + SPLIT, CPU],
    "widened": [*_CONVERTING, MMA, CPU],
    "dequantized": [
        *_PROLOGUES,
        *_CONVERTING,
        "family = mma, tile = 16x64x128, workers = 1x4x1, stages = 2",
    ],
    "shifted": _PROLOGUES,
    "row_min": _ROWS,
    "column_max": [WGMMA, SWAPPED, MMA, SIMT + SWAP, CPU + SWAP],
    "whole_max": [WGMMA + ", stream_k = true", SWAPPED, CPU],
    "with_sums": _ROWS,
    "fp8": [
        *_NARROW,
        _NARROW[0] + SPLIT,
        "family = wgmma, tile = 256x128x128, workers = 2x1x1, stages = 4",
        MMA,
        CPU,
    ],
    "int8": [*(fields + ", repack = rhs" for fields in _NARROW), SIMT, CPU],
}


def row_reduce(f, combiner, x):
    return f.reshape(f.reduce(combiner, x, [len(x.shape) - 1], "f32"), (*x.shape[:-1], 1))


def softmax(shape, element):
    f = _ir.Function()
    x = pointwise(f, lambda x: x, f.argument(shape, element), to="f32")
    powers = pointwise(f, lambda x, m: (x - m).apply("math.exp"), x, row_reduce(f, "max", x))
    return f.finish(
        [pointwise(f, lambda p, s: p / s, powers, row_reduce(f, "sum", powers), to=element)]
    )


def less_the_peak(shape, element):
    """x - max(x * y), where y is f32; and the sum of that over each row."""
    f = _ir.Function()
    x, y = f.argument(shape, element), f.argument(shape, "f32")
    peak = row_reduce(f, "max", pointwise(f, lambda x, y: x * y, x, y, to="f32"))
    rest = pointwise(f, lambda x, peak: x - peak, x, peak, to="f32")
    return f.finish([pointwise(f, lambda x: x, rest, to=element), row_reduce(f, "sum", rest)])


def layer_norm(shape, element):
    """Of a sum, with a weight; it also gives the mean."""
    f, n = _ir.Function(), shape[-1]
    x, residual, weight = (f.argument(s, element) for s in (shape, shape, (n,)))
    x = pointwise(f, lambda x, r: x + r, x, residual, to="f32")
    mean = pointwise(f, lambda total: total / n, row_reduce(f, "sum", x))
    centered = pointwise(f, lambda x, m: x - m, x, mean)
    squares = row_reduce(f, "sum", pointwise(f, lambda c: c * c, centered))
    scale = pointwise(f, lambda s: (s / n + 1e-5).apply("math.rsqrt"), squares)
    return f.finish(
        [pointwise(f, lambda c, s, w: c * s * w, centered, scale, weight, to=element), mean]
    )


def folded_rows(shape):
    """A row op that also gives its sum down all rows, and a minimum down those of each matrix."""
    b, m, n = shape
    types = f"tensor<{b}x{m}x{n}xf16>, tensor<{n}xf32>, tensor<{b}x{n}xf32>"
    maps = ", ".join(f"affine_map<(b, m, n) -> ({x})>" for x in ["b, m, n", "b, m, n", "n", "b, n"])
    return f"""
    func.func @main(%x: tensor<{b}x{m}x{n}xf16>) -> ({types}) {{
      %r:3 = bmm.fused ins(%x) maps [{maps}] : (tensor<{b}x{m}x{n}xf16>) -> ({types}) {{
      ^bb0(%narrow: f16):
        %one = arith.constant 1.0 : f32
        %wide = arith.extf %narrow : f16 to f32
        %peak = bmm.across max [2] %wide : f32
        %least = bmm.across min [2] %wide : f32
        %below = arith.subf %wide, %peak : f32
        %y = arith.subf %below, %one : f32
        %scaled = arith.mulf %y, %least : f32
        %rounded = arith.truncf %y : f32 to f16
        %sum = bmm.across add [0, 1] %y : f32
        %low = bmm.across min [1] %scaled : f32
        bmm.yield %rounded, %sum, %low : f16, f32, f32
      }}
      return %r#0, %r#1, %r#2 : {types}
    }}"""


def reduced_runs(m, n, k, length, element):
    """Numbers less half their run's peak, that half, and each run's sum of those differences.

    They are a product's, or with no `k` those of a row op.
    """
    runs = f"tensor<{m}x{n // length}xf32>"
    types = f"tensor<{m}x{n}x{element}>, {runs}, {runs}"
    given = [f"tensor<{x}>" for x in ([f"{m}x{k}xf16", f"{n}x{k}xf16"] if k else [f"{m}x{n}xf32"])]
    indices = [*(["m, k", "n, k"] if k else ["m, n"]), "m, n", *[f"m, n floordiv {length}"] * 2]
    maps = ", ".join(f"affine_map<(m, n{', k' * bool(k)}) -> ({x})>" for x in indices)
    start = "%x = arith.addf %in, %in : f32"
    if not k:
        start = "%least = bmm.across min [1] %in : f32\n%x = arith.subf %in, %least : f32"
    return f"""
    func.func @main({", ".join(f"%a{i}: {x}" for i, x in enumerate(given))}) -> ({types}) {{
      %r:3 = bmm.fused {"product(%a0, %a1)" if k else "ins(%a0)"} maps [{maps}]
          : ({", ".join(given)}) -> ({types}) {{
      ^bb0(%in: f32):
        {start}
        %peak = bmm.within max {length} of [1] %x
        %half = arith.constant 0.5 : f32
        %shift = arith.mulf %peak, %half : f32
        %y = arith.subf %x, %shift : f32
        %sum = bmm.within add {length} of [1] %y
        %rounded = arith.truncf %y : f32 to {element}
        bmm.yield %rounded, %shift, %sum : {element}, f32, f32
      }}
      return %r#0, %r#1, %r#2 : {types}
    }}"""
