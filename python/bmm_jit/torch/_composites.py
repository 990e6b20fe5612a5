"""Softmax and the normalizations, spelled out as reductions and pointwise ops.

Each computes in f32 or f64 throughout, and the translator rounds what it returns.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from bmm_jit._ir import Function, Scalar, Tensor

aten = torch.ops.aten
Results = Sequence[Tensor | None]


class Algebra:
    """Ops on tensors whose results have the type `element`, and keep reduced dimensions."""

    def __init__(self, function: Function, element: str, order: Sequence[int] = ()) -> None:
        self.function, self.element, self._order = function, element, order

    def map(self, formula: Callable[..., Scalar], *inputs: Tensor) -> Tensor:
        shape = torch.broadcast_shapes(*(x.shape for x in inputs))
        return self.function.pointwise_in_order(
            self._order,
            inputs,
            shape,
            lambda _, values: formula(*(x.to(self.element) for x in values)),
        )

    def widen(self, x: Tensor) -> Tensor:
        return x if x.element == self.element else self.map(lambda x: x, x)

    def reduce(self, combiner: str, x: Tensor, dims: Sequence[int]) -> Tensor:
        if not dims:
            return x
        kept = [1 if dim in dims else size for dim, size in enumerate(x.shape)]
        return self.function.reshape(self.function.reduce(combiner, x, dims, self.element), kept)

    def mean(self, x: Tensor, dims: Sequence[int]) -> Tensor:
        count = math.prod(x.shape[dim] for dim in dims)
        return self.map(lambda total: total / count, self.reduce("add", x, dims))

    def affine(self, x: Tensor, weight: Tensor | None, bias: Tensor | None = None) -> Tensor:
        x = self.map(Scalar.__mul__, x, weight) if weight else x
        return self.map(Scalar.__add__, x, bias) if bias else x


def _last(x: Tensor, count: int = 1) -> range:
    return range(len(x.shape) - count, len(x.shape))


def _exp(x: Scalar) -> Scalar:
    return x.apply("math.exp")


def _shift(a: Algebra, x: Tensor) -> tuple[Tensor, Tensor]:
    """Each row less its maximum, and that maximum."""
    x = a.widen(x)
    peak = a.reduce("max", x, _last(x))
    return a.map(Scalar.__sub__, x, peak), peak


def _normalize(a: Algebra, shifted: Tensor) -> Tensor:
    powers = a.map(_exp, shifted)
    scale = a.map(lambda total: 1 / total, a.reduce("add", powers, _last(powers)))
    return a.map(Scalar.__mul__, powers, scale)


def _softmax(a: Algebra, x: Tensor, *_: Any) -> Results:
    return [_normalize(a, _shift(a, x)[0])]


def _safe_softmax(a: Algebra, x: Tensor, *_: Any) -> Results:
    """A row that is masked throughout gives zeros."""
    shifted, peak = _shift(a, x)
    y = _normalize(a, shifted)
    return [a.map(lambda y, peak: peak.compare("une", -math.inf).select(y, 0), y, peak)]


def _log_softmax(a: Algebra, x: Tensor, *_: Any) -> Results:
    shifted, _peak = _shift(a, x)
    total = a.reduce("add", a.map(_exp, shifted), _last(x))
    return [a.map(Scalar.__sub__, shifted, a.map(lambda total: total.apply("math.log"), total))]


def _softmax_backward(a: Algebra, grad: Tensor, y: Tensor, *_: Any) -> Results:
    grad = a.widen(grad)
    dot = a.reduce("add", a.map(Scalar.__mul__, grad, y), _last(y))
    return [a.map(lambda grad, y, dot: y * (grad - dot), grad, y, dot)]


def _log_softmax_backward(a: Algebra, grad: Tensor, y: Tensor, *_: Any) -> Results:
    grad = a.widen(grad)
    total = a.reduce("add", grad, _last(y))
    return [a.map(lambda grad, y, total: grad - _exp(y) * total, grad, y, total)]


def _get_limits(a: Algebra) -> torch.finfo:
    return torch.finfo(torch.float64 if a.element == "f64" else torch.float32)


def _rms_norm(
    a: Algebra, x: Tensor, shape: list[int], weight: Tensor | None, eps: float | None
) -> tuple[Tensor, Tensor]:
    if eps is None:
        eps = _get_limits(a).eps
    x = a.widen(x)
    power = a.mean(a.map(lambda x: x * x, x), _last(x, len(shape)))
    scale = a.map(lambda power: (power + eps).apply("math.rsqrt"), power)
    return a.affine(a.map(Scalar.__mul__, x, scale), weight), scale


def _layer_norm(
    a: Algebra, x: Tensor, shape: list[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> Results:
    """Takes its moments about a first guess at the mean.

    A mean that is summed is off in its last bits, and they are all that is left of a row that
    varies little. The mean of the differences from the guess makes up for them.
    """
    x, row = a.widen(x), _last(x, len(shape))
    share, most = 1 / max(math.prod(shape), 1), _get_limits(a).max
    guess = a.reduce("add", a.map(lambda x: x * share, x), row)
    guess = a.map(lambda g: g.apply("arith.minimumf", most).apply("arith.maximumf", -most), guess)
    near = a.map(Scalar.__sub__, x, guess)
    rest, power = a.mean(near, row), a.mean(a.map(lambda x: x * x, near), row)

    def get_scale(rest: Scalar, power: Scalar) -> Scalar:
        square = rest * rest
        variance = power.compare("ugt", square).select(power - square, 0)
        return (variance + eps).apply("math.rsqrt")

    scale = a.map(get_scale, rest, power)
    y = a.map(lambda near, rest, scale: (near - rest) * scale, near, rest, scale)
    return a.affine(y, weight, bias), a.map(Scalar.__add__, guess, rest), scale


def _norm_backward(
    a: Algebra,
    grad: Tensor,
    x: Tensor,
    shape: list[int],
    mean: Tensor | None,
    scale: Tensor,
    weight: Tensor | None,
    *_: Any,
) -> Results:
    """The gradients of the input, the weight and the bias. RMSNorm has no `mean`."""
    row, rows = _last(x, len(shape)), range(len(x.shape) - len(shape))
    grad = a.widen(grad)
    unit = a.map(Scalar.__mul__, a.map(Scalar.__sub__, x, mean) if mean else x, scale)
    weighted = a.affine(grad, weight)
    along = a.mean(a.map(Scalar.__mul__, weighted, unit), row)
    if mean:
        weighted = a.map(Scalar.__sub__, weighted, a.mean(weighted, row))
    return (
        a.map(lambda g, unit, along, s: (g - unit * along) * s, weighted, unit, along, scale),
        a.reduce("add", a.map(Scalar.__mul__, grad, unit), rows),
        a.reduce("add", grad, rows),
    )


def _rms_norm_backward(
    a: Algebra, grad: Tensor, x: Tensor, shape: list[int], *rest: Any
) -> Results:
    return _norm_backward(a, grad, x, shape, None, *rest)


def _batch_norm(a: Algebra, x: Tensor, *arguments: Any) -> Results:
    """With running statistics, and so pointwise. On a CPU, its other two results are empty."""
    *channels, _momentum, eps = arguments
    shape = [x.shape[1]] + [1] * (len(x.shape) - 2)
    weight, bias, mean, variance = (v and a.function.reshape(v, shape) for v in channels)
    # All in one op, since a kernel for the channels alone would cost more than it saves.
    y = a.map(lambda x, m, v: (x - m) * (v + eps).apply("math.rsqrt"), x, mean, variance)
    scale = a.map(lambda v: (v + eps).apply("math.rsqrt"), variance)
    return a.affine(y, weight, bias), mean, scale


def _refuse_softmax(x: torch.Tensor, dim: int, dtype: Any = None) -> str | None:
    if isinstance(dtype, torch.dtype) and dtype != x.dtype:
        return "it converts its input"
    return None if dim % x.dim() == x.dim() - 1 else "not along the last dimension"


def _refuse_softmax_backward(grad: torch.Tensor, _y: Any, dim: int, _dtype: Any) -> str | None:
    return _refuse_softmax(grad, dim)


@dataclass(frozen=True)
class Composite:
    """Both take the op's own arguments: `build` with IR values, `refuse` with fake tensors."""

    build: Callable[..., Results]
    refuse: Callable[..., str | None] = lambda *_: None


COMPOSITES: dict[Any, Composite] = {
    aten._softmax.default: Composite(_softmax, _refuse_softmax),
    aten._safe_softmax.default: Composite(_safe_softmax, _refuse_softmax),
    aten._log_softmax.default: Composite(_log_softmax, _refuse_softmax),
    aten._softmax_backward_data.default: Composite(_softmax_backward, _refuse_softmax_backward),
    aten._log_softmax_backward_data.default: Composite(
        _log_softmax_backward, _refuse_softmax_backward
    ),
    aten.native_layer_norm.default: Composite(_layer_norm),
    aten.native_layer_norm_backward.default: Composite(_norm_backward),
    aten._fused_rms_norm.default: Composite(_rms_norm),
    aten._fused_rms_norm_backward.default: Composite(_rms_norm_backward),
    aten._native_batch_norm_legit_no_training.default: Composite(_batch_norm),
}
