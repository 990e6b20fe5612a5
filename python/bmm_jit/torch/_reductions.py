"""ATen's reductions, softmax and normalizations, by the names that `--bmm-decompose` knows."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx

from bmm_jit._indexing import along
from bmm_jit._ir import Size, Tensor
from bmm_jit._partition import Kind
from bmm_jit._scalars import Scalar, compute_type, is_float
from bmm_jit.torch._rule import Call, Rule, Rules
from bmm_jit.torch._values import ELEMENTS, get_order, get_results, guess, is_empty, value_of

aten = torch.ops.aten
Results = Sequence[Tensor | None]

# A running sum takes quadratic time, and so only serves for positions.
_MAX_RUNNING_TERMS = 1 << 24


def _get_dims(x: Tensor, named: int | Sequence[int] | None) -> list[int]:
    dims = [named] if isinstance(named, int) else named or range(x.rank)
    return sorted(dim % x.rank for dim in dims)


def _keep(x: Tensor, dims: Sequence[int]) -> list[Size]:
    return [1 if dim in dims else size for dim, size in enumerate(x.shape)]


def _widen(call: Call, x: Tensor) -> Tensor:
    return x if is_float(x.element) else call.f.convert(x, "i64")


def _reduce(name: str, call: Call, x: Tensor, named: Any = None, *_: Any) -> Results:
    x = call.f.convert(x, "i1") if name in ("any", "all") else _widen(call, x)
    dims, exact = _get_dims(x, named), name in ("sum", "max", "min") and call.element == x.element
    element = x.element if exact else compute_type(x.element)
    return [call.f.reduce(name, x, dims, element)]


def _find(name: str, call: Call, x: Tensor, named: int | None = None, *_: Any) -> Results:
    """The place of the extreme, and its value."""
    x = _widen(call, x)
    dims = _get_dims(x, named)
    types = [(_keep(x, dims), element) for element in ("i64", compute_type(x.element))]
    return call.f.composite(f"arg{name}", [x], dims, types)


def _pick(name: str, call: Call, *arguments: Any) -> Results:
    if any(user.args[1] for user in call.node.users):
        return _find(name, call, *arguments)[::-1]
    return _reduce(name, call, *arguments)


def _variance(call: Call, x: Tensor, named: Any = None) -> list[Tensor]:
    dims, correction = _get_dims(x, named), call.node.kwargs.get("correction")
    number: Any = 1 if correction is None else correction
    f, order = call.f, get_order(value_of(call.node.all_input_nodes[0]))
    x, dims = f.transpose(x, order), [order.index(dim) for dim in dims]
    types = [(_keep(x, dims), compute_type(x.element))] * 2
    moments = f.composite("chunked_var", [x], dims, types, number=number)
    return [f.transpose(each, [order.index(dim) for dim in range(x.rank)]) for each in moments]


def _root(call: Call, x: Tensor) -> Results:
    return [call.f.map(lambda value: value.apply("math.sqrt"), x)]


def _length(call: Call, x: Tensor, _order: float, named: Any, *_: Any) -> Results:
    wide = compute_type(x.element)
    squares = call.f.map(lambda value: value.to(wide) * value.to(wide), x)
    return _root(call, call.f.reduce("sum", squares, _get_dims(x, named), wide))


def _running_sum(call: Call, x: Tensor, dim: int) -> Results:
    return call.f.composite("cumsum", [_widen(call, x)], [dim % x.rank], [(x.shape, "i64")])


def _refuse_reduction(node: fx.Node, x: torch.Tensor, named: Any = None, *_: Any) -> str | None:
    if not x.dim() or x.dtype == torch.uint64:
        return "a reduction of a scalar, or of uint64"
    if node.target in (aten.any.dims, aten.all.dims, aten.logsumexp.default) and named == []:
        return "a reduction over no dimension"
    if any(isinstance(value, fx.Node) for value in node.kwargs.values()):
        return "a symbolic number"
    given: Any = node.kwargs.get("dtype") or x.dtype
    source, asked = ELEMENTS[x.dtype], ELEMENTS[given]
    if is_float(source):
        return None if asked in (source, compute_type(source)) else "it converts its input"
    exact = not get_results(node)[0].is_floating_point() and (asked != "i1" or given == x.dtype)
    return None if exact and node.kwargs.get("dtype") != torch.bool else "it converts its input"


def _refuse_moments(node: fx.Node, x: torch.Tensor, *rest: Any) -> str | None:
    return "an empty input" if is_empty(x) else _refuse_reduction(node, x, *rest)


def _refuse_length(node: fx.Node, x: torch.Tensor, order: float, *rest: Any) -> str | None:
    return _refuse_reduction(node, x, *rest) if order == 2 else "a norm other than the Euclidean"


def _refuse_running_sum(node: fx.Node, x: torch.Tensor, dim: int) -> str | None:
    if x.is_floating_point() or (
        x.dim() and guess(x.numel() * x.shape[dim], large=True) > _MAX_RUNNING_TERMS
    ):
        return "a running sum of floats, or a long one"
    return _refuse_reduction(node, x)


def _along(name: str, count: int, call: Call, *arguments: Any) -> Results:
    x = arguments[0]
    types = [(x.shape, compute_type(x.element))]
    return call.f.composite(name, arguments[:count], [arguments[count] % x.rank], types)


def _normalize(name: str, call: Call, x: Tensor, shape: list[Size], *rest: Any) -> Results:
    """The result, and the statistics of each row. A missing weight or bias changes nothing."""
    *affine, eps = rest
    wide, dims = compute_type(x.element), range(x.rank - len(shape), x.rank)
    inputs = [x, *(y or call.cast(neutral) for y, neutral in zip(affine, (1, -0.0), strict=False))]
    types = [(x.shape, wide), *[(tuple(_keep(x, dims)), wide)] * len(affine)]
    if eps is None:
        eps = torch.finfo(torch.float64 if wide == "f64" else torch.float32).eps
    return call.f.composite(name, inputs, dims, types, number=eps)


def _norm_backward(
    name: str, count: int, call: Call, grad: Tensor, x: Tensor, shape: list[Size], *rest: Any
) -> Results:
    """There are `count` statistics of each row, and as many parameters."""
    wide, first = compute_type(x.element), x.rank - len(shape)
    inputs = [grad, x, rest[count] or call.cast(1), *reversed(rest[:count])]
    types = [(x.shape, wide), *[(tuple(_keep(x, range(first))), wide)] * count]
    return call.f.composite(name, inputs, range(first, x.rank), types)


def _batch_norm(call: Call, x: Tensor, *arguments: Any) -> Results:
    """With running statistics, and so pointwise. On a CPU, its other two results are empty."""
    channels = arguments[:-2]  # The momentum is for training.
    eps: float = arguments[-1]
    weight, bias, mean, variance = (v and along(call.f, v, 1, x.rank) for v in channels)
    wide = compute_type(x.element)

    def get_scale(v: Scalar) -> Scalar:
        return (v.to(wide) + eps).apply("math.rsqrt")

    # All in one op, since a kernel for the channels alone would cost more than it saves.
    def normalize(x: Scalar, m: Scalar, v: Scalar, w: Scalar, b: Scalar) -> Scalar:
        scaled: Scalar = (x.to(wide) - m.to(wide)) * get_scale(v) * w.to(wide)
        return scaled + b.to(wide)

    y = call.map(normalize, x, mean, variance, weight or call.cast(1), bias or call.cast(-0.0))
    return y, mean, call.f.map(get_scale, variance)


def _refuse_composite(node: fx.Node, x: torch.Tensor, *rest: Any) -> str | None:
    if not all(y.is_floating_point() for y in (x, *rest) if torch.is_tensor(y)):
        return "integer operands"
    if any(isinstance(y, float) and not math.isfinite(y) for y in rest):
        return "an epsilon that is not finite"
    return "a scalar or empty input" if not x.dim() or is_empty(x) else None


def _refuse_softmax(node: fx.Node, x: torch.Tensor, dim: int, dtype: Any = None) -> str | None:
    if isinstance(dtype, torch.dtype) and dtype != x.dtype:
        return "it converts its input"
    return _refuse_composite(node, x)


def _refuse_softmax_backward(
    node: fx.Node, grad: torch.Tensor, _y: Any, dim: int, _dtype: Any
) -> str | None:
    return _refuse_softmax(node, grad, dim)


def _reduction(build: Any, *first: Any, refuse: Any = _refuse_reduction) -> Rule:
    return Rule(Kind.REDUCTION, functools.partial(build, *first), refuse)


def _composite(build: Any, *first: Any, refuse: Any = _refuse_composite) -> Rule:
    return Rule(Kind.COMPOSITE, functools.partial(build, *first), refuse)


_NAMES = {
    "sum": (aten.sum.default, aten.sum.dim_IntList),
    "mean": (aten.mean.default, aten.mean.dim),
    "max": (aten.amax.default, aten.max.default),
    "min": (aten.amin.default, aten.min.default),
    "any": (aten.any.default, aten.any.dim, aten.any.dims),
    "all": (aten.all.default, aten.all.dim, aten.all.dims),
}

ONE_PASS = {aten.linalg_vector_norm.default, *(op for ops in _NAMES.values() for op in ops)}
VARIANCES = {aten.var.correction, aten.var_mean.correction, aten.std.correction}
RULES: Rules = {
    **{op: _reduction(_reduce, name) for name, ops in _NAMES.items() for op in ops},
    aten.logsumexp.default: _reduction(_reduce, "logsumexp", refuse=_refuse_moments),
    aten.max.dim: _reduction(_pick, "max"),
    aten.min.dim: _reduction(_pick, "min"),
    aten.argmax.default: _reduction(_find, "max"),
    aten.argmin.default: _reduction(_find, "min"),
    aten.var.correction: _reduction(_variance, refuse=_refuse_moments),
    aten.var_mean.correction: _reduction(_variance, refuse=_refuse_moments),
    aten.std.correction: _reduction(
        lambda call, *given: _root(call, _variance(call, *given)[0]), refuse=_refuse_moments
    ),
    aten.linalg_vector_norm.default: _reduction(_length, refuse=_refuse_length),
    aten.cumsum.default: _reduction(_running_sum, refuse=_refuse_running_sum),
    **{
        getattr(aten, f"_{name}").default: _composite(_along, name, 1, refuse=_refuse_softmax)
        for name in ("softmax", "safe_softmax", "log_softmax")
    },
    **{
        getattr(aten, f"_{name}_data").default: _composite(
            _along, name, 2, refuse=_refuse_softmax_backward
        )
        for name in ("softmax_backward", "log_softmax_backward")
    },
    aten.native_layer_norm.default: _composite(_normalize, "layer_norm"),
    aten._fused_rms_norm.default: _composite(_normalize, "rms_norm"),
    aten.native_layer_norm_backward.default: _composite(_norm_backward, "layer_norm_backward", 2),
    aten._fused_rms_norm_backward.default: _composite(_norm_backward, "rms_norm_backward", 1),
    aten._native_batch_norm_legit_no_training.default: _composite(_batch_norm),
}
