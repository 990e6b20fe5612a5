"""The workloads, as plain PyTorch. Sizes are batch x M x N x K."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain, repeat

import torch
import torch.nn.functional as F

f32, f16, bf16 = torch.float32, torch.float16, torch.bfloat16
Shape = tuple[int, ...]
Function = Callable[..., torch.Tensor]


@dataclass(frozen=True)
class Case:
    name: str  # group/label
    function: Function
    shapes: tuple[Shape, ...]
    dtype: torch.dtype
    flops: int
    depth: int  # The second operand is scaled by depth**-0.5, so that results stay near 1.
    narrow: tuple[torch.dtype, ...] = ()  # The types of the first operands, where they differ.
    formula: Function | None = None  # For f64, if `function` does not take it.
    # Each takes one set of inputs for what it prepares, untimed, and gives what is timed.
    libraries: dict[str, Callable[..., Function]] = field(default_factory=dict)

    def draw(self, device: str) -> list[torch.Tensor]:
        tensors = [torch.randn(shape, device=device) for shape in self.shapes]
        if len(tensors) > 1:
            tensors[1] *= self.depth**-0.5
        dtypes = chain(self.narrow, repeat(self.dtype))
        return [
            (tensor if dtype.is_floating_point else (30 * tensor).clamp(-127, 127)).to(dtype)
            for tensor, dtype in zip(tensors, dtypes, strict=False)
        ]

    def expect(self, tensors: Sequence[torch.Tensor]) -> torch.Tensor:
        return (self.formula or self.function)(*(x.double() for x in tensors))


def nn(group: str, b: int, m: int, n: int, k: int, dtype: torch.dtype) -> Case:
    name, shapes = f"{group}/{b}x{m}x{n}x{k}", ((b, m, k), (b, k, n))
    return Case(name, lambda x, y: torch.bmm(x, y), shapes, dtype, 2 * b * m * n * k, k)


def nt(group: str, b: int, m: int, n: int, k: int, dtype: torch.dtype) -> Case:
    name, shapes = f"{group}/{b}x{m}x{n}x{k}", ((b, m, k), (b, n, k))
    return Case(name, lambda x, y: torch.bmm(x, y.mT), shapes, dtype, 2 * b * m * n * k, k)


def mm(m: int, n: int, k: int, dtype: torch.dtype) -> Case:
    name, shapes = f"mm/{m}x{n}x{k}", ((m, k), (k, n))
    return Case(name, lambda x, y: torch.mm(x, y), shapes, dtype, 2 * m * n * k, k)


def bias_gelu(m: int, n: int, k: int, dtype: torch.dtype) -> Case:
    name, shapes = f"fused/bias_gelu_{m}x{n}x{k}", ((m, k), (n, k), (n,))
    return Case(name, lambda x, w, b: F.gelu(F.linear(x, w, b)), shapes, dtype, 2 * m * n * k, k)


def bias_residual(m: int, n: int, k: int, dtype: torch.dtype) -> Case:
    name, shapes = f"fused/bias_residual_{m}x{n}x{k}", ((m, k), (n, k), (n,), (m, n))
    return Case(name, lambda x, w, b, r: F.linear(x, w, b) + r, shapes, dtype, 2 * m * n * k, k)


def swiglu(m: int, n: int, k: int, dtype: torch.dtype) -> Case:
    def function(x: torch.Tensor, gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
        return F.silu(F.linear(x, gate)) * F.linear(x, up)

    shapes = ((m, k), (n, k), (n, k))
    return Case(f"fused/swiglu_{m}x{n}x{k}", function, shapes, dtype, 4 * m * n * k, k)


def scores(b: int, s: int, d: int, dtype: torch.dtype) -> Case:
    def function(q: torch.Tensor, k: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return torch.tanh(torch.bmm(q, k.mT) / 30) * 30 + mask

    name, shapes = f"fused/softcap_mask_{b}x{s}x{s}x{d}", ((b, s, d), (b, s, d), (1, s, s))
    return Case(name, function, shapes, dtype, 2 * b * s * s * d, d)


def experts(b: int, m: int, n: int, k: int, dtype: torch.dtype) -> Case:
    def function(x: torch.Tensor, w: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        return torch.baddbmm(bias, x, w).relu().square()

    name, shapes = f"fused/baddbmm_relu2_{b}x{m}x{n}x{k}", ((b, m, k), (b, k, n), (b, 1, n))
    return Case(name, function, shapes, dtype, 2 * b * m * n * k, k)


def total(s: int, b: int, k: int) -> Case:
    def function(x: torch.Tensor) -> torch.Tensor:
        return torch.einsum("sbk,tbk->", x, x)

    return Case(f"dot/einsum_{s}x{b}x{k}", function, ((s, b, k),), f32, (s + 1) * b * k, 1)


GPU = [
    *(nn("dot", 1, 1, 1, k, f32) for k in (4096, 65536, 131072)),
    total(2, 128, 65536),
    *(nn("fp32", 1, size, size, size, f32) for size in (128, 512, 2048)),
    *(nn("fp32", 1, size + 1, size - 1, size + 1, f32) for size in (256, 1024, 2048)),
    *(nn("narrow", 1, m, n, m, f32) for m, n in ((4097, 3), (8193, 5), (16385, 7))),
    *(nn("splitk", 1, 128, n, 65536, f16) for n in (128, 512, 2304)),
    *(nn("splitk", 1, 256, n, 65536, f16) for n in (384, 1536, 13824)),
    *(nt("bert", 1, m, n, 1024, f16) for m in (64, 128) for n in (1024, 4096)),
    nt("bert", 1, 128, 1024, 4096, f16),
    nt("bert", 16, 128, 128, 64, f16),
    nt("bert", 16, 128, 64, 128, f16),
    *(nt("large", 1, size, size, size, bf16) for size in (2048, 4096, 8192)),
    nn("large", 32, 1024, 1024, 1024, bf16),
    nt("unaligned", 1, 2048, 50257, 768, bf16),
    nn("unaligned", 1, 2049, 2047, 2049, f16),
    nn("unaligned", 384, 197, 64, 197, f16),
    nt("decode", 1, 1, 4096, 4096, bf16),
    nt("decode", 1, 16, 4096, 14336, bf16),
    nt("decode", 1, 32, 6144, 4096, bf16),
    nn("tiny", 1 << 20, 3, 3, 3, f32),
    nn("tiny", 1 << 20, 4, 1, 4, f32),
    nn("tiny", 1, 1 << 22, 3, 3, f32),
    nn("tiny", 1 << 16, 16, 16, 16, f16),
    bias_gelu(128, 3072, 768, f16),
    bias_gelu(16384, 3072, 768, bf16),
    bias_residual(16384, 768, 3072, bf16),
    bias_residual(128, 768, 3072, f16),
    swiglu(2048, 14336, 4096, bf16),
    swiglu(16, 14336, 4096, bf16),
    scores(96, 512, 64, bf16),
    experts(16, 512, 2048, 1024, bf16),
]

BATCH_1 = [
    case
    for m, n, k, dtype in ((1, 1, 1024, f32), (1, 1, 131072, f32), (65537, 3, 65537, f16))
    for case in (nn("bmm", 1, m, n, k, dtype), mm(m, n, k, dtype))
]

CPU = [
    nt("attention", 2048, 32, 32, 64, f32),
    nn("attention", 2048, 32, 64, 32, f32),
    nt("attention", 1024, 1, 48, 64, f32),
    nt("attention", 16, 128, 128, 64, f32),
    nn("dot", 1, 1, 1, 131072, f32),
    nn("narrow", 1, 4097, 3, 4097, f32),
    nn("tiny", 1 << 18, 3, 3, 3, f32),
    nn("tiny", 1 << 14, 16, 16, 16, f32),
    nn("large", 1, 1024, 1024, 1024, f32),
    nn("large", 1, 1025, 1023, 1025, f32),
    nt("bf16", 1, 1024, 1024, 1024, bf16),
    bias_gelu(128, 3072, 768, f32),
    scores(48, 256, 64, f32),
]


def draw_layers(count: int) -> list[Case]:
    """Mid-sized layers whose last wave is seldom full. The cost model has seen none of them."""
    source, kinds = random.Random(1), (bias_residual, swiglu, bias_gelu)

    def size(least: int, most: int) -> int:
        return round(least * math.pow(most / least, source.random()) / 8) * 8

    return [
        kinds[index % len(kinds)](size(256, 6000), size(700, 8000), size(700, 8000), bf16)
        for index in range(count)
    ]


HELD_OUT = [bias_residual(3000, 1304, 5000, bf16), swiglu(800, 5600, 2000, bf16), *draw_layers(22)]
HELD_OUT += [bias_residual(3000, 1300, 5000, bf16)]
