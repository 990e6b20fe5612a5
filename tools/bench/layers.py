"""Attention and other chains of products, with the library calls that a user has for each.

Sizes are batch x heads:heads of the keys x queries x keys x size of a head.
"""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from cases import Case, Function, bf16, f16, f32
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

# Batch, heads, heads of the keys, queries, keys, and the size of a head.
Sizes = tuple[int, int, int, int, int, int]


@dataclass(frozen=True)
class Attention(Case):
    # From a device to the inputs that follow the queries, keys and values.
    draw_more: Callable[[str], list[Tensor]] = lambda _: []

    def draw(self, device: str) -> list[Tensor]:
        """The heads lie side by side, as a projection leaves them."""
        drawn = (torch.randn(shape, device=device, dtype=self.dtype) for shape in self.shapes)
        return [*(x.transpose(1, 2) for x in drawn), *self.draw_more(device)]

    def expect(self, tensors: Sequence[Tensor]) -> Tensor:
        """The scores of the longest cases would not fit a GPU in f64."""
        wide = torch.float64 if self.dtype == f32 else f32
        return self.function(*(x.to(wide) if x.is_floating_point() else x for x in tensors))


def _on_kernel(kernel: SDPBackend, function: Function) -> Callable[..., Function]:
    return lambda *_: sdpa_kernel(kernel)(function)


def _on_flex(visible: Function | None, change: Function | None = None) -> Callable[..., Function]:
    """Both functions take the further inputs first. Inductor compiles it."""

    def prepare(q: Tensor, k: Tensor, _v: Tensor, *first: Tensor) -> Function:
        mask = visible and create_block_mask(
            lambda b, h, i, j: visible(*first, b, h, i, j),
            *(len(q) if first else None, None, q.shape[2], k.shape[2], q.device),
        )

        def attend(q: Tensor, k: Tensor, v: Tensor, *more: Tensor) -> Any:
            mod = change and (lambda x, b, h, i, j: change(*more, x, b, h, i, j))
            return flex_attention(q, k, v, mod, mask, enable_gqa=q.shape[1] > k.shape[1])

        return torch.compile(attend, dynamic=False)

    return prepare


def _case(
    name: str, sizes: Sizes, dtype: torch.dtype, function: Function, shown: float, **fields: Any
) -> Attention:
    """Only the share of the scores that is `shown` counts as work."""
    b, h, kv, m, n, d = sizes
    shapes, flops = ((b, m, h, d), *[(b, n, kv, d)] * 2), int(4 * b * h * m * n * d * shown)
    return Attention(f"{name}{b}x{h}:{kv}x{m}x{n}x{d}", function, shapes, dtype, flops, d, **fields)


def sdpa(sizes: Sizes, dtype: torch.dtype, *, causal: bool = False) -> Attention:
    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        grouped = q.shape[1] > k.shape[1]
        return F.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=grouped)

    libraries = {
        "cudnn": _on_kernel(SDPBackend.CUDNN_ATTENTION, attend),
        "flash": _on_kernel(SDPBackend.FLASH_ATTENTION, attend),
        "flex": _on_flex((lambda b, h, i, j: j <= i) if causal else None),
    }
    name = ("decode/" if sizes[3] == 1 else "attention/") + "causal_" * causal
    return _case(name, sizes, dtype, attend, 0.5 if causal else 1, libraries=libraries)


def _score(q: Tensor, k: Tensor) -> Tensor:
    return q @ k.mT * float(q.shape[-1] ** -0.5)


def causal_by_hand(sizes: Sizes) -> Attention:
    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        seen = torch.ones(sizes[3:5], dtype=torch.bool, device=q.device).tril()
        return torch.where(seen, _score(q, k), -torch.inf).softmax(-1) @ v

    library = sdpa(sizes, bf16, causal=True)
    return _case("variants/by_hand_", sizes, bf16, attend, 0.5, libraries=library.libraries)


def padded(sizes: Sizes) -> Attention:
    """The lengths rise evenly to that of the keys."""
    batch, keys = sizes[0], sizes[4]

    def draw_mask(device: str) -> list[Tensor]:
        lengths = torch.arange(1, batch + 1, device=device) * keys // batch
        return [torch.arange(keys, device=device) < lengths[:, None]]

    def attend(q: Tensor, k: Tensor, v: Tensor, real: Tensor) -> Tensor:
        return F.scaled_dot_product_attention(q, k, v, real[:, None, None])

    libraries = {
        "cudnn": _on_kernel(SDPBackend.CUDNN_ATTENTION, attend),
        "flex": _on_flex(lambda real, b, h, i, j: real[b, j]),
    }
    shown = (batch + 1) / (2 * batch)
    return _case(
        "variants/padded_", sizes, f16, attend, shown, draw_more=draw_mask, libraries=libraries
    )


def biased(sizes: Sizes) -> Attention:
    def draw_bias(device: str) -> list[Tensor]:
        return [torch.randn(1, sizes[1], *sizes[3:5], device=device, dtype=f16)]

    def attend(q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
        return (_score(q, k) + bias).softmax(-1) @ v

    libraries = {
        "sdpa": lambda *_: F.scaled_dot_product_attention,
        "flex": _on_flex(None, lambda bias, x, b, h, i, j: x + bias[0, h, i, j]),
    }
    return _case("variants/bias_", sizes, f16, attend, 1, draw_more=draw_bias, libraries=libraries)


def capped_window(sizes: Sizes, window: int) -> Attention:
    def cap(scores: Tensor, *_: Tensor) -> Tensor:
        return 30 * (scores / 30).tanh()

    def is_near(_b: Any, _h: Any, i: Tensor, j: Tensor) -> Tensor:
        return (j <= i) & (j > i - window)

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        i, j = (torch.arange(length, device=q.device) for length in sizes[3:5])
        near = is_near(None, None, i[:, None], j)
        return torch.where(near, cap(_score(q, k)), -torch.inf).softmax(-1) @ v

    shown, libraries = (
        window / sizes[4] * (1 - window / sizes[4] / 2),
        {"flex": _on_flex(is_near, cap)},
    )
    return _case(f"variants/window{window}_", sizes, bf16, attend, shown, libraries=libraries)


def narrow_mlp(rows: int, width: int, inner: int) -> Case:
    def apply(x: Tensor, up: Tensor, down: Tensor) -> Tensor:
        return F.linear(F.gelu(F.linear(x, up)), down)

    shapes = (rows, width), (inner, width), (width, inner)
    return Case(
        f"chain/mlp_{rows}x{width}x{inner}", apply, shapes, bf16, 4 * rows * width * inner, width
    )


GPU: list[Case] = [
    sdpa((1, 12, 12, 128, 128, 64), f16),
    sdpa((64, 16, 16, 257, 257, 80), f16),
    sdpa((32, 12, 12, 512, 512, 64), f16),
    sdpa((8, 12, 12, 1024, 1024, 64), bf16, causal=True),
    sdpa((2, 32, 8, 4096, 4096, 128), bf16, causal=True),
    sdpa((1, 16, 16, 8192, 8192, 128), bf16),
    sdpa((1, 32, 8, 1, 2048, 128), bf16),
    sdpa((1, 28, 4, 1, 32768, 128), bf16),
    sdpa((32, 32, 8, 1, 2048, 128), bf16),
    causal_by_hand((8, 12, 12, 1024, 1024, 64)),
    padded((32, 12, 12, 512, 512, 64)),
    biased((16, 12, 12, 512, 512, 64)),
    biased((2048, 4, 4, 64, 64, 32)),
    capped_window((1, 16, 16, 4096, 4096, 128), 1024),
    narrow_mlp(1 << 19, 96, 384),
]

# Eager's own kernel is the only library there.
CPU: list[Case] = [
    dataclasses.replace(case, libraries={})
    for case in (
        sdpa((8, 12, 12, 512, 512, 64), f32),
        sdpa((1, 32, 8, 1, 2048, 128), f32),
    )
]
