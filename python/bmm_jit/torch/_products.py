"""ATen's products, and the convolutions that are products."""

import math
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import guard_int, statically_known_true, sym_eq

from bmm_jit._indexing import along
from bmm_jit._ir import Function, Shape, Tensor
from bmm_jit._partition import MOST_GROUPS, Kind
from bmm_jit._scalars import Scalar, compute_type
from bmm_jit.torch._rule import Call, Rule, Rules
from bmm_jit.torch._values import FP8, get_arguments, get_shape, is_empty, value_of

aten = torch.ops.aten

# These stand in the IR for the precisions that PyTorch's flags give when it runs.
MATMUL_PRECISION, CONV_PRECISION = "of_matmul", "of_conv"
# The rows or columns of a block with one scale.
_BLOCK = 128


def _run_product(lhs: torch.Tensor, rhs: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return (lhs.to(dtype) @ rhs.to(dtype)).contiguous()


# ATen has no product whose rhs broadcasts over a batch, and whose result may be wider.
_library = torch.library.Library("bmm_jit", "FRAGMENT")
_library.define("matmul(Tensor lhs, Tensor rhs, ScalarType dtype) -> Tensor")
_library.impl("matmul", _run_product, "CompositeExplicitAutograd")
torch.library.register_fake(
    "bmm_jit::matmul",
    lambda lhs, rhs, dtype: lhs.new_empty((*lhs.shape[:-1], rhs.shape[-1]), dtype=dtype),
    lib=_library,
)
PRODUCT = torch.ops.bmm_jit.matmul.default


def _multiply(call: Call, lhs: Tensor, rhs: Tensor, element: str) -> Tensor:
    f = call.f
    lhs = f.reshape(lhs, (1, *lhs.shape)) if lhs.rank == 1 else lhs
    rhs = f.reshape(rhs, (*rhs.shape, 1)) if rhs.rank == 1 else rhs
    return f.reshape(f.matmul(lhs, rhs, element, MATMUL_PRECISION), call.shape)


def _product(call: Call, lhs: Tensor, rhs: Tensor, *_: Any) -> Tensor:
    return _multiply(call, lhs, rhs, call.element)


def _add_product(call: Call, addend: Tensor, lhs: Tensor, rhs: Tensor) -> Tensor:
    # With nothing to sum, not even an infinite alpha shows.
    alpha: Any = call.node.kwargs.get("alpha", 1) if lhs.shape[-1] != 0 else 1
    beta: Any = call.node.kwargs.get("beta", 1)
    wide = compute_type(call.element)

    def combine(product: Scalar, other: Scalar) -> Scalar:
        # Canonicalization drops a factor of 1, and an addend that is not read.
        total: Scalar = product * alpha
        return (total + other.to(wide) * beta if beta else total).to(call.element)

    return call.map(combine, _multiply(call, lhs, rhs, wide), addend)


def _refuse_product(node: fx.Node, *_: Any) -> str | None:
    if node.target != aten._int_mm.default and not value_of(node).is_floating_point():
        return "an integer product"
    if any(isinstance(x, fx.Node) for x in node.kwargs.values()):
        return "a symbolic number"
    # Whether NaN in a factor then shows depends on the BLAS library.
    return "alpha is 0" if node.kwargs.get("alpha") == 0 else None


def _grouped_product(call: Call, lhs: Tensor, rhs: Tensor, ends: Tensor | None, *_: Any) -> Tensor:
    f = call.f
    if not ends:
        return _product(call, lhs, rhs)
    if lhs.rank == 2:
        return f.grouped_matmul(lhs, rhs, ends, call.element, MATMUL_PRECISION)
    factors = f.transpose(rhs, [1, 0]), f.transpose(lhs, [0, 2, 1])
    return f.transpose(f.grouped_matmul(*factors, ends, call.element, MATMUL_PRECISION), [1, 0])


def _refuse_grouped_product(_: fx.Node, *arguments: Any) -> str | None:
    ends, bias = arguments[2:4]
    if bias is not None:
        return "a bias"
    if ends is not None and not 0 < guard_int(ends.shape[0]) <= MOST_GROUPS:
        return f"it has no groups, or more than {MOST_GROUPS}"
    return None


def _spread_scale(f: Function, scale: Tensor, shape: Shape) -> Tensor:
    """One for each element of a matrix of `shape`, where each is for a block of it."""
    for dim, size in enumerate(shape):
        if (count := scale.shape[dim]) != size:
            before, after = scale.shape[:dim], scale.shape[dim + 1 :]
            scale = f.reshape(scale, [*before, count, 1, *after])
            scale = f.broadcast(scale, [*before, count, _BLOCK, *after])
            scale = f.reshape(scale, [*before, count * _BLOCK, *after])
            scale = f.slice(scale, [0, 0], [1, 1], [*before, size, *after])
    return scale


def _scaled_product(call: Call, lhs: Tensor, rhs: Tensor, *rest: Any) -> Tensor:
    f, scales = call.f, [x if x.rank == 2 else call.f.reshape(x, ()) for x in rest[:2]]
    if _has_blocks(*get_arguments(call.node, value_of)[:4]):
        lhs, rhs = (
            f.map(lambda x, scale: x.to("f32") * scale, x, _spread_scale(f, scales.pop(0), x.shape))
            for x in (lhs, rhs)
        )

    def finish(product: Scalar, *others: Scalar) -> Scalar:
        product = math.prod(others[: len(scales)], start=product)
        return sum((x.to("f32") for x in others[len(scales) :]), product).to(call.element)

    return call.map(finish, f.matmul(lhs, rhs, "f32", "fp8"), *scales, *filter(None, rest[2:3]))


def _has_shape(x: torch.Tensor, *shape: Any) -> bool:
    return statically_known_true(sym_eq(tuple(x.shape), shape))


def _has_blocks(lhs: torch.Tensor, rhs: torch.Tensor, *scales: torch.Tensor) -> bool:
    """Whether the scales are any but one for the whole, or for each row and column."""
    rows = [(lhs.shape[0], 1), (1, rhs.shape[1])]
    return not all(
        statically_known_true(x.numel() == 1) or _has_shape(x, *row)
        for x, row in zip(scales, rows, strict=True)
    )


def _refuse_scaled_product(
    node: fx.Node, lhs: torch.Tensor, rhs: torch.Tensor, *rest: Any
) -> str | None:
    *scales, _bias, result_scale = rest[:4]
    if lhs.dtype not in FP8 or rhs.dtype not in FP8:
        return "no rule for these dtypes"
    if result_scale is not None or value_of(node).dtype in FP8:
        return "an 8-bit result"
    if any(x.dtype != torch.float32 for x in scales):
        return "its scales are not f32"
    if not _has_blocks(lhs, rhs, *scales):
        return None
    (m, k), n = lhs.shape, rhs.shape[1]
    down, depth, across = ((size + _BLOCK - 1) // _BLOCK for size in (m, k, n))
    known = any(_has_shape(scales[0], x, depth) for x in (m, down)) and any(
        _has_shape(scales[1], depth, x) for x in (n, across)
    )
    return None if known and not is_empty(lhs) and not is_empty(rhs) else "scales by other blocks"


def _spread(numbers: list[int], rank: int) -> list[int]:
    return numbers * rank if len(numbers) == 1 else numbers


def _convolve(
    call: Call, x: Tensor, weight: Tensor, bias: Tensor | None, strides: list[int], *_: Any
) -> Tensor:
    f, (batch, channels), (filters, *grid) = call.f, x.shape[:2], call.shape[1:]
    window, rank = weight.shape[2:], len(grid)
    steps = [
        step if size == 1 else 1 for step, size in zip(_spread(strides, rank), window, strict=True)
    ]
    used = [count * size for count, size in zip(grid, window, strict=True)]
    x = f.slice(x, [0] * x.rank, [1, 1, *steps], [batch, channels, *used])
    depth, patches = math.prod(weight.shape[1:]), math.prod(grid)
    if depth == channels:
        x = f.transpose(f.reshape(x, [batch, depth, patches]), [0, 2, 1])
    else:
        x = f.reshape(
            x, [batch, channels, *(n for pair in zip(grid, window, strict=True) for n in pair)]
        )
        x = f.transpose(x, [0, *range(2, x.rank, 2), *range(1, x.rank, 2)])
        x = f.reshape(x, [batch, patches, depth])
    wide = compute_type(call.element) if bias else call.element
    y = f.matmul(x, f.transpose(f.reshape(weight, [filters, depth]), [1, 0]), wide, CONV_PRECISION)
    y = f.reshape(f.transpose(y, [0, 2, 1]), call.shape)
    if not bias:
        return y
    return call.map(lambda y, b: (y + b.to(wide)).to(call.element), y, along(f, bias, 1, y.rank))


def _refuse_convolution(
    node: fx.Node, x: torch.Tensor, weight: torch.Tensor, *rest: Any
) -> str | None:
    _bias, strides, padding, dilation, transposed, _, groups = rest
    window = get_shape(weight)[2:]
    if (
        not all(isinstance(n, int) for n in (*window, *strides, *padding, *dilation, groups))
        or transposed
        or groups != 1
        or any(padding)
        or set(dilation) != {1}
        or any(
            size not in (1, step)
            for size, step in zip(window, _spread(strides, len(window)), strict=True)
        )
        or is_empty(x)
    ):
        return "a library op"
    return _refuse_product(node)


_PLAIN = (aten.mm.default, aten.bmm.default, aten.mv.default, aten.dot.default)
_ADDING = (aten.addmm.default, aten.baddbmm.default, aten.addmv.default)

RULES: Rules = {
    **dict.fromkeys(
        [*_PLAIN, aten.mm.dtype, aten.bmm.dtype, aten._int_mm.default, PRODUCT],
        Rule(Kind.PRODUCT, _product, _refuse_product),
    ),
    **dict.fromkeys(_ADDING, Rule(Kind.PRODUCT, _add_product, _refuse_product)),
    aten._grouped_mm.default: Rule(Kind.PRODUCT, _grouped_product, _refuse_grouped_product),
    aten._scaled_mm.default: Rule(Kind.PRODUCT, _scaled_product, _refuse_scaled_product),
    aten.convolution.default: Rule(Kind.PRODUCT, _convolve, _refuse_convolution),
}
