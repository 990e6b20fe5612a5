"""Mixtures of experts, and linear layers with packed or block-scaled weights."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from cases import Case, Function, bf16, f32
from torch import Tensor

GROUP = 128


@dataclass(frozen=True)
class Mixture(Case):
    top: int = 1

    def draw(self, device: str) -> list[Tensor]:
        """Some experts are more popular than others."""
        x, up, down = super().draw(device)
        taste = torch.randn(len(x), len(up), device=device) + torch.randn_like(up[:, 0, 0]) / 4
        shares, chosen = (each.flatten() for each in taste.softmax(1).topk(self.top))
        order, ends = chosen.argsort(), chosen.bincount(minlength=len(up)).cumsum(0)
        down *= down.shape[-1] ** -0.5
        return [x, up, down, shares.to(self.dtype), order, order.argsort(), ends.int()]

    def expect(self, tensors: Sequence[Tensor]) -> Tensor:
        return self.function(*(x.float() if x.is_floating_point() else x for x in tensors))


@dataclass(frozen=True)
class Packed(Case):
    def draw(self, device: str) -> list[Tensor]:
        x, _, scales = super().draw(device)
        codes = torch.randint(256, self.shapes[1], device=device, dtype=torch.uint8)
        return [x, codes, scales * self.depth**-0.5 / 4]

    def expect(self, tensors: Sequence[Tensor]) -> Tensor:
        x, codes, scales = tensors
        return self.function(x.double(), codes, scales.double())


def mixture(tokens: int, top: int, experts: int, width: int, inner: int) -> Mixture:
    def apply(x: Tensor, up: Tensor, down: Tensor, *routing: Tensor) -> Tensor:
        shares, order, inverse, ends = routing
        gate, value = torch._grouped_mm(x[order // top], up.mT, ends).split(inner, 1)
        rows = shares[order, None] * torch._grouped_mm(F.silu(gate) * value, down.mT, ends)
        return torch.unflatten(rows[inverse], 0, (tokens, top)).sum(1)

    name, flops = f"moe/{tokens}x{top}of{experts}x{width}x{inner}", 6 * tokens * top * width * inner
    shapes = (tokens, width), (experts, 2 * inner, width), (experts, width, inner)
    return Mixture(name, apply, shapes, bf16, flops, width, top=top)


def int4(m: int, n: int, k: int) -> Packed:
    def apply(x: Tensor, codes: Tensor, scales: Tensor) -> Tensor:
        values = torch.stack([codes >> 4, codes & 15], 2).to(x.dtype) - 8
        return F.linear(x, (values.view(n, -1, GROUP) * scales.unsqueeze(2)).flatten(1))

    def on_tinygemm(*_: Tensor) -> Function:
        @functools.cache
        def repack(codes: Tensor, scales: Tensor) -> tuple[Tensor, int, Tensor]:
            with_zeros = F.pad(scales.T.unsqueeze(2), (0, 1)).contiguous()
            return torch._convert_weight_to_int4pack(codes, 8), GROUP, with_zeros

        return lambda x, *weight: torch._weight_int4pack_mm(x, *repack(*weight))

    name, shapes = f"low_bit/int4_{m}x{n}x{k}", ((m, k), (n, k // 2), (n, k // GROUP))
    return Packed(name, apply, shapes, bf16, 2 * m * n * k, k, libraries={"tinygemm": on_tinygemm})


def block_fp8(m: int, n: int, k: int) -> Case:
    def apply(x: Tensor, w: Tensor, of_x: Tensor, of_w: Tensor) -> Tensor:
        return torch._scaled_mm(x, w.T, of_x.T, of_w.T, out_dtype=bf16)

    def formula(x: Tensor, w: Tensor, of_x: Tensor, of_w: Tensor) -> Tensor:
        block = x.new_ones(GROUP, GROUP)
        return F.linear(x * of_x.T.contiguous().kron(block[:1]), w * of_w.kron(block))

    shapes = (m, k), (n, k), (k // GROUP, m), (n // GROUP, k // GROUP)
    types = (torch.float8_e4m3fn,) * 2 + (f32,) * 2
    return Case(f"low_bit/fp8_{m}x{n}x{k}", apply, shapes, bf16, 2 * m * n * k, 1, types, formula)


CASES: list[Case] = [
    mixture(16, 8, 128, 2048, 768),
    mixture(4096, 8, 128, 2048, 768),
    mixture(4096, 2, 8, 4096, 14336),
    int4(1, 14336, 4096),
    int4(16, 4096, 14336),
    int4(128, 14336, 4096),
    block_fp8(64, 7168, 4096),
    block_fp8(4096, 7168, 4096),
]
