"""A workload for each kind of fusion that the other cases lack."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from cases import Case, bf16, f16, f32, nt
from torch import Tensor

e4m3, i8 = torch.float8_e4m3fn, torch.int8


def row_min(m: int, n: int, k: int) -> Case:
    name, shapes = f"reduce/row_min_{m}x{n}x{k}", ((m, k), (n, k))
    return Case(name, lambda x, w: (x @ w.T).amin(1), shapes, f16, 2 * m * n * k, k)


def bias_gradient(m: int, n: int, k: int) -> Case:
    def function(grad: Tensor, w: Tensor, y: Tensor) -> Tensor:
        return torch.where(y > 0, grad @ w, 0).sum(0)

    name, shapes = f"reduce/bias_gradient_{m}x{n}x{k}", ((m, k), (k, n), (m, n))
    return Case(name, function, shapes, bf16, 2 * m * n * k, k)


def int8_weights(m: int, n: int, k: int) -> Case:
    def function(x: Tensor, w: Tensor, scale: Tensor) -> Tensor:
        return F.linear(x, w.to(x.dtype)) * scale

    name, shapes = f"weights/int8_{m}x{n}x{k}", ((m, k), (n, k), (n,))
    return Case(name, function, shapes, bf16, 2 * m * n * k, 1, (bf16, i8))


def heads(b: int, s: int, width: int) -> Case:
    def function(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
        return (F.linear(x, w, bias).view(b, s, -1, 64).transpose(1, 2) * 0.125).contiguous()

    name, shapes = f"view/heads_{b}x{s}x{width}", ((b, s, width), (width, width), (width,))
    return Case(name, function, shapes, f16, 2 * b * s * width * width, width)


def fp8(m: int, n: int, k: int) -> Case:
    def function(x: Tensor, w: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return torch._scaled_mm(x, w.T, a, b, out_dtype=bf16)

    def formula(x: Tensor, w: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return x @ w.T * a * b

    name, shapes = f"8bit/fp8_{m}x{n}x{k}", ((m, k), (n, k), (), ())
    return Case(name, function, shapes, bf16, 2 * m * n * k, 1, (e4m3, e4m3, f32, f32), formula)


def int8(m: int, n: int, k: int) -> Case:
    def function(x: Tensor, w: Tensor) -> Tensor:
        return torch._int_mm(x, w.T)

    name, shapes = f"8bit/int8_{m}x{n}x{k}", ((m, k), (n, k))
    return Case(name, function, shapes, torch.int32, 2 * m * n * k, 1, (i8, i8), F.linear)


def softmax(m: int, n: int, dtype: torch.dtype) -> Case:
    return Case(f"rows/softmax_{m}x{n}", lambda x: x.softmax(-1), ((m, n),), dtype, 5 * m * n, 1)


def norm(function: Callable[..., Tensor], m: int, n: int, dtype: torch.dtype) -> Case:
    name, shapes = f"rows/residual_{function.__name__}_{m}x{n}", ((m, n), (m, n), (n,))
    return Case(
        name, lambda x, r, w: function(x + r, (n,), w, eps=1e-5), shapes, dtype, 8 * m * n, 1
    )


def gate(m: int, n: int) -> Case:
    name, shapes = f"rows/pointwise_{m}x{n}", ((m, n), (m, n))
    return Case(name, lambda g, u: F.silu(g) * u, shapes, bf16, 5 * m * n, 1)


CASES = [
    row_min(16384, 16384, 128),
    bias_gradient(16384, 3072, 768),
    nt("weights", 1, 16, 4096, 14336, bf16),
    int8_weights(16, 4096, 14336),
    int8_weights(1, 14336, 4096),
    heads(32, 512, 768),
    fp8(4096, 4096, 4096),
    fp8(8192, 8192, 8192),
    fp8(32, 8192, 8192),
    int8(4096, 4096, 4096),
    softmax(32768, 2048, bf16),
    softmax(2048, 32000, f32),
    norm(F.layer_norm, 65536, 768, f16),
    norm(F.rms_norm, 16384, 4096, bf16),
    gate(8192, 14336),
    softmax(151296, 197, f16),
    softmax(2048, 50257, f32),
    softmax(4096, 50257, bf16),
]
