"""Random grouped products and quantized factors, written as their users write them."""

import itertools
import random

import torch
import torch.nn.functional as F
from torch._subclasses.fake_tensor import is_fake

f16, bf16, f32 = torch.float16, torch.bfloat16, torch.float32
FP8 = torch.float8_e4m3fn, torch.float8_e5m2


def grouped(a, b, ends):
    """`torch._grouped_mm` where it is traced, and else what it means, in any type."""
    if is_fake(a):
        return torch._grouped_mm(a, b, ends)
    if a.dim() == 3:
        return grouped(b.T, a.mT, ends).T
    size = a.shape[b.dim() == 2]
    bounds = list(itertools.accumulate([0, *ends.clamp(max=size).tolist()], max))
    spans = list(itertools.starmap(slice, itertools.pairwise(bounds)))
    if b.dim() == 2:
        return torch.stack([a[:, span] @ b[span] for span in spans])
    rest = a.new_zeros(size - bounds[-1], b.shape[2])
    return torch.cat([*(a[span] @ own for span, own in zip(spans, b, strict=True)), rest])


def draw_ends(draw, groups, size):
    """Some groups are empty, one may have all, and they may leave some or be out of order."""
    used = draw.choice([size, size, draw.randint(0, size)])
    cuts = [draw.randint(0, used) for _ in range(draw.choice([0, 2, groups, groups]))]
    ends = [*sorted(draw.choices([*cuts, 0, used], k=groups - 1)), used]
    if draw.random() < 0.15:
        ends[draw.randrange(groups)] = draw.choice([-5, size + 9, 2**31 - 1, 0])
    return torch.tensor(ends, dtype=torch.int32)


def lay_out(draw, x):
    return x.mT.contiguous().mT if draw.random() < 0.5 else x


def stack(codes, dim):
    return torch.stack(codes, dim % codes[0].dim() + 1).flatten(
        dim % codes[0].dim(), dim % codes[0].dim() + 1
    )


def shift_all(words, dim, bits, shifts=None):
    width = words.element_size() * 8
    if shifts is None:
        shifts = torch.arange(0, width, bits, dtype=words.dtype, device=words.device)
    dim %= words.dim()
    shifts = shifts.view(-1, *[1] * (words.dim() - dim - 1))
    return ((words.unsqueeze(dim + 1) >> shifts) & (2**bits - 1)).flatten(dim, dim + 1)


def interleave(words, dim):
    codes = words.new_empty(*words.shape[:dim], 2 * words.shape[dim], *words.shape[dim:][1:])
    codes.transpose(dim, -1)[..., ::2] = words.transpose(dim, -1) // 16
    codes.transpose(dim, -1)[..., 1::2] = words.transpose(dim, -1) % 16
    return codes


def halve_blocks(words, dim):
    blocks = words.unflatten(dim, (-1, 16))
    return torch.cat([blocks & 15, blocks >> 4], dim).flatten(dim - 1, dim)


# The type of a word, the bits of a code, and the codes of words along a dimension.
PACKINGS = {
    "high first": (torch.uint8, 4, lambda p, dim: stack([p >> 4, p & 15], dim)),
    "low first": (torch.uint8, 4, lambda p, dim: stack([p & 15, p >> 4], dim)),
    "signed": (torch.int8, 4, lambda p, dim: stack([(p << 4) >> 4, p >> 4], dim) + 8),
    "interleaved": (torch.uint8, 4, torch.func.functionalize(interleave)),
    "halves": (torch.uint8, 4, lambda p, dim: torch.cat([p & 15, p >> 4], dim)),
    "halves of blocks": (torch.uint8, 4, halve_blocks),
    "two bits": (torch.uint8, 2, lambda p, dim: shift_all(p, dim, 2)),
    "words": (torch.int32, 4, lambda p, dim: shift_all(p, dim, 4)),
    "stacked words": (
        torch.int32,
        4,
        lambda p, dim: stack([p >> 4 * i & 15 for i in range(8)], dim),
    ),
    "bytes of words": (torch.int32, 8, lambda p, dim: shift_all(p, dim, 8)),
    "bytes": (torch.uint8, 8, lambda p, _: p),
}


class Weights:
    """Quantized matrices of N x K, and what decodes them."""

    def __init__(self, draw, batch, n, k, dtype, packing=None):
        self.packing = packing or draw.choice(list(PACKINGS))
        word, self.bits, self.unpack = PACKINGS[self.packing]
        self.dim, self.k = draw.choice([-1, -1, -2]), k
        shape = [*batch, n, k]
        shape[self.dim] //= word.itemsize * 8 // self.bits
        limits = torch.iinfo(word)
        words = torch.randint(limits.min, limits.max + 1, shape, dtype=word)
        self.group = draw.choice([16, 32, 64, 128, 128, 96, k])
        self.zero = draw.choice(["middle", "middle", "codes", "floats", "table"])
        self.is_wide = draw.random() < 0.25
        groups = (*batch, n, -(-k // self.group))
        scales = (torch.rand(groups) + 0.5) * k**-0.5 * 2 ** (2 - self.bits)
        zeros = {
            "codes": torch.randint(2**self.bits, groups, dtype=torch.int32),
            "floats": (torch.randn(groups) * k**-0.5).to(dtype),
        }.get(self.zero, (torch.randn(2**self.bits) * 2 ** (self.bits - 2)).to(dtype))
        self.inputs = [
            lay_out(draw, words),
            lay_out(draw, scales.to(f32 if self.is_wide else dtype)),
            zeros,
        ]

    def decode(self, dtype, words, scales, zeros):
        def spread(x):
            return x.repeat_interleave(self.group, -1)[..., : self.k]

        codes, wide = self.unpack(words, self.dim), scales.dtype
        if self.zero == "table":
            values = zeros[codes.long()].to(wide)
        elif self.zero == "codes":
            values = (codes.int() - spread(zeros)).to(wide)
        else:
            values = codes.to(wide) - 2 ** (self.bits - 1)
        values = values * spread(scales)
        return (values + spread(zeros) if self.zero == "floats" else values).to(dtype)


class Quantized:
    """A linear layer with such weights."""

    def __init__(self, seed, scale=1, dtypes=(f16, bf16), packing=None):
        draw = random.Random(seed)
        dtype = draw.choice(dtypes)
        m = draw.choice([1, 1, 5, 16, draw.randint(2, 70 * scale)])
        n, k = 32 * draw.randint(1, 6 * scale), 32 * draw.randint(2, 18 * scale)
        if draw.random() < 0.5:
            n, k = n + -n % 128, k + -k % 256
        self.weights = Weights(draw, (), n, k, dtype, packing)
        self.finish = draw.choice([torch.positive, F.gelu])
        self.inputs = [torch.randn(m, k).to(dtype), torch.randn(n).to(dtype), *self.weights.inputs]

    def __call__(self, x, bias, *weights):
        return self.finish(F.linear(x, self.weights.decode(x.dtype, *weights), bias))


class Scaled:
    """A product of 8-bit floats, with scales for blocks."""

    def __init__(self, seed, scale=1):
        draw = random.Random(seed)
        m, n = draw.randint(1, 150 * scale), 16 * draw.randint(1, 20 * scale)
        k = draw.choice([128, 16]) * draw.randint(1, 5) + 256
        self.heights = draw.choice([(1, 128), (1, 128), (1, 1), (128, 1)])
        self.is_wide = draw.random() < 0.5
        self.inputs = [torch.randn(n).bfloat16()]
        for rows, height in zip((m, n), self.heights, strict=True):
            scales = (torch.rand(-(-rows // height), -(-k // 128)) + 0.5) * k**-0.25
            self.inputs += [torch.randn(rows, k).to(draw.choice(FP8)), lay_out(draw, scales)]

    def __call__(self, bias, x, x_scales, w, w_scales):
        def decode(codes, scales, height):
            spread = scales.repeat_interleave(height, 0).repeat_interleave(128, 1)
            values = codes.to(scales.dtype) * spread[: len(codes), : codes.shape[1]]
            return values if self.is_wide else values.to(bias.dtype)

        y = F.linear(*map(decode, (x, w), (x_scales, w_scales), self.heights))
        return y.to(bias.dtype) + bias


class Grouped:
    """A grouped product in any form, with what may be fused around it.

    All that no group has is NaN.
    """

    def __init__(self, seed, scale=1):
        draw = random.Random(seed)
        self.form = draw.choice(["rows", "rows", "rows", "columns", "sum"])
        groups = draw.choice([1, 2, 5, 8, 40])
        size = 8 * draw.choice([1, 3, draw.randint(4, 45 * scale)])
        n, k = 32 * draw.randint(1, 5 * scale), 32 * draw.randint(1, 5 * scale)
        ends = draw_ends(draw, groups, size)
        bounds = torch.cat([ends.new_zeros(1), ends.clamp(0, size)]).cummax(0).values
        self.gathers = self.form == "rows" and draw.random() < 0.5
        self.gates = self.form == "rows" and draw.random() < 0.5
        self.weights = None
        x = torch.randn(size, k).bfloat16()
        if self.form == "sum":
            others = [lay_out(draw, torch.randn(size, n).bfloat16())]
            others[0][bounds[-1] :] = torch.nan
        elif draw.random() < 0.3:
            self.weights = Weights(draw, (groups,), n, k, bf16)
            others = self.weights.inputs
        else:
            others = [lay_out(draw, (torch.randn(groups, n, k) * k**-0.5).bfloat16())]
            others[0][bounds.diff() == 0] = torch.nan
        if not self.gathers:
            x[bounds[-1] :] = torch.nan
        rows = torch.randint(-size, size, (size,))
        share = torch.rand(n if self.form == "sum" else size).bfloat16()
        self.inputs = [x if self.gathers else lay_out(draw, x), rows, share, ends, *others]

    def __call__(self, x, rows, share, ends, *others):
        if self.form == "sum":
            return grouped(x.T, others[0], ends) * share
        w = self.weights.decode(x.dtype, *others) if self.weights else others[0]
        if self.form == "columns":
            return grouped(w, x.T, ends) * share + 1
        y = grouped(x[rows] if self.gathers else x, w.mT, ends)
        if self.gates:
            gate, value = y.chunk(2, -1)
            y = F.silu(gate) * value
        return y * share[:, None] + 1
