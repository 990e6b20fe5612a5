"""Our ops for attention and its gradients: what they mean to PyTorch, and their IR."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils._sympy.functions import FloorDiv

from bmm_jit import _softmax
from bmm_jit._indexing import along, count
from bmm_jit._ir import Function, Tensor
from bmm_jit._partition import Kind
from bmm_jit._scalars import Scalar, compute_type
from bmm_jit.torch._products import MATMUL_PRECISION
from bmm_jit.torch._rule import Call, Rule, Rules
from bmm_jit.torch._softmax_ops import define, find_statistics

SDPA = torch.ops.aten.scaled_dot_product_attention.default
COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


def _attend(*arguments: Any) -> Any:
    *given, causal, scale, grouped = arguments
    return SDPA._op_dk(COMPOSITE, *given, 0.0, causal, scale=scale, enable_gqa=grouped)


def _widen(q: Any, x: Any, grouped: bool) -> Any:
    """Keys or values in f32, for each head of the queries."""
    return (x.repeat_interleave(q.shape[-3] // x.shape[-3], -3) if grouped else x).float()


def _score(q: Any, k: Any, mask: Any, causal: bool, scale: float, grouped: bool) -> Any:
    scores = q.float() @ _widen(q, k, grouped).mT * scale
    if mask is not None:
        scores = scores.where(mask, -math.inf) if mask.dtype == torch.bool else scores + mask
    if causal:
        scores = scores.where(scores.new_ones(scores.shape[-2:]).tril() > 0, -math.inf)
    return scores


def _attend_and_count(q: Any, k: Any, v: Any, *rest: Any) -> Any:
    with torch.autocast(q.device.type, enabled=False):
        statistics = find_statistics(_score(q, k, *rest), safe=True)
        return _attend(q, k, v, *rest), *(x.squeeze(-1) for x in statistics)


def _differentiate(
    grad: Any, _y: Any, _base: Any, _shift: Any, q: Any, k: Any, v: Any, *rest: Any
) -> Any:
    mask, _, scale, grouped = rest

    def fit(x: Any, like: Any) -> Any:
        if grouped:
            x = x.unflatten(-3, (like.shape[-3], -1)).sum(-3)
        return torch.empty_like(like).copy_(x.sum_to_size(like.shape))

    with torch.autocast(q.device.type, enabled=False):
        weights = torch.ops.aten._safe_softmax(_score(q, k, *rest), -1)
        pull = weights * (grad.float() @ _widen(q, v, grouped).mT)
        pull = pull - weights * pull.sum(-1, keepdim=True)
        return (
            torch.empty_like(q).copy_(pull @ _widen(q, k, grouped) * scale),
            fit(pull.mT @ q.float() * scale, k),
            fit(weights.mT @ grad.float(), v),
            pull.sum_to_size(mask.shape).to(mask.dtype) if _is_bias(mask) else None,
        )


def _is_bias(mask: Any) -> bool:
    return mask is not None and mask.is_floating_point()


def _fake_statistics(q: Any, *rest: Any) -> Any:
    rows = (q.new_empty(q.shape[:-1], dtype=torch.float32) for _ in range(2))
    return torch.empty_like(_attend(q, *rest)), *rows


def _fake_gradients(*arguments: Any) -> Any:
    *factors, mask = arguments[4:8]
    return *map(torch.empty_like, factors), mask.new_empty(mask.shape) if _is_bias(mask) else None


_PARAMETERS = (
    "Tensor query, Tensor key, Tensor value, Tensor? mask, bool causal, float? scale, bool grouped"
)
ATTENTION = define(
    "attention", f"({_PARAMETERS}) -> Tensor", _attend, lambda *x: torch.empty_like(_attend(*x))
)
# These two need a `scale`. The first also gives each row's base and shift; see `_softmax`.
FORWARD = define(
    "attention_forward",
    f"({_PARAMETERS}) -> (Tensor, Tensor, Tensor)",
    _attend_and_count,
    _fake_statistics,
)
BACKWARD = define(
    "attention_backward",
    f"(Tensor grad, Tensor result, Tensor base, Tensor shift, {_PARAMETERS})"
    " -> (Tensor, Tensor, Tensor, Tensor?)",
    _differentiate,
    _fake_gradients,
)


def _save(ctx: Any, inputs: Sequence[Any], output: Sequence[Any]) -> None:
    ctx.save_for_backward(*output, *inputs[:4])
    ctx.mark_non_differentiable(*output[1:])
    ctx.settings = inputs[4:]


torch.library.register_autograd(
    FORWARD,
    lambda ctx, grad, *_: (*BACKWARD(grad, *ctx.saved_tensors, *ctx.settings), None, None, None),
    setup_context=_save,
)


class _Attention:
    """The heads that share their keys get a dimension, along which the keys broadcast."""

    def __init__(
        self,
        f: Function,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        mask: Tensor | None,
        causal: bool,
        scale: float | None,
        grouped: bool,
    ) -> None:
        self._f, self._rank, self._wide = f, q.rank, compute_type(q.element)
        self._heads: Any = q.shape[-3] if grouped else 1
        self._shared: Any = k.shape[-3] if grouped else 1
        self.scale = q.shape[-1] ** -0.5 if scale is None else scale
        self.queries, self.keys, self.values = map(self.line_up, (q, k, v))

        def hide(score: Scalar, by: Scalar) -> Scalar:
            return by.select(score, -math.inf) if by.element == "i1" else score + by.to(self._wide)

        scores = f.map(lambda x: x * self.scale, self.multiply(self.queries, self.turn(self.keys)))
        if mask:
            scores = f.map(hide, scores, self.line_up(mask))
        if causal:
            places = (count(f, scores.shape[-2:], dim) for dim in (0, 1))
            scores = f.map(lambda x, i, j: hide(x, i.compare("oge", j)), scores, *places)
        self.scores = scores

    def line_up(self, x: Tensor) -> Tensor:
        x, heads, shared = (
            along(self._f, x, self._rank - x.rank, self._rank),
            self._heads,
            self._shared,
        )
        if shared in (1, heads):
            return x
        split = (shared, FloorDiv(heads, shared)) if x.shape[-3] == heads else (x.shape[-3], 1)
        return self._f.reshape(x, [*x.shape[:-3], *split, *x.shape[-2:]])

    def turn(self, x: Tensor) -> Tensor:
        return self._f.transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])

    def multiply(self, lhs: Tensor, rhs: Tensor, element: str | None = None) -> Tensor:
        return self._f.matmul(lhs, rhs, element or self._wide, MATMUL_PRECISION)

    def weigh(self, weights: Tensor) -> Tensor:
        element = self.values.element
        return self.multiply(self._f.convert(weights, element), self.values, element)

    def collect(self, x: Tensor, like: Tensor) -> Tensor:
        """The sum of `x` over all that `like` is repeated along."""
        sizes = zip(x.shape, self.line_up(like).shape, strict=True)
        dims = [dim for dim, (size, own) in enumerate(sizes) if own == 1 and size != 1]
        return self._f.reduce("sum", x, dims, "f32") if dims else x


def _build(call: Call, *arguments: Any) -> Tensor:
    attention = _Attention(call.f, *arguments)
    scores = attention.scores
    types = [(scores.shape, scores.element)]
    (weights,) = call.f.composite("safe_softmax", [scores], [scores.rank - 1], types)
    return call.f.reshape(attention.weigh(weights), call.shape)


def _build_forward(call: Call, *arguments: Any) -> Sequence[Tensor]:
    attention = _Attention(call.f, *arguments)
    weights, *statistics = _softmax.normalize(call.f, attention.scores, safe=True)
    return attention.weigh(weights), *statistics


def _build_backward(
    call: Call, grad: Tensor, y: Tensor, base: Tensor, shift: Tensor, *arguments: Any
) -> Sequence[Tensor | None]:
    """A softmax's gradient needs each row's sum of weight x pull, which is that of `grad` x `y`."""
    f, (q, k, v, mask) = call.f, arguments[:4]
    terms = f.map(lambda a, b: a.to("f32") * b.to("f32"), grad, y)
    mean = f.reduce("sum", terms, [y.rank - 1], "f32")
    a = _Attention(f, *arguments)
    mean, base, shift = (f.reshape(x, [*a.scores.shape[:-1], 1]) for x in (mean, base, shift))
    pull = f.map(lambda x, by: x - by, a.multiply(a.line_up(grad), a.turn(a.values)), mean)
    weights = _softmax.restore(f, a.scores, base, shift)
    slopes = f.map(lambda x, by: x * by, weights, pull)
    if not mask or mask.element != "f32":
        slopes = f.convert(slopes, q.element)

    def sum_rows(x: Tensor, factor: Tensor, like: Tensor) -> Tensor:
        return a.collect(a.multiply(a.turn(f.convert(x, q.element)), factor), like)

    def scale(x: Tensor) -> Tensor:
        return f.map(lambda value: (value * a.scale).to(q.element), x)

    return (
        scale(a.multiply(f.convert(slopes, q.element), a.keys)),
        scale(sum_rows(slopes, a.queries, k)),
        f.convert(sum_rows(weights, a.line_up(grad), v), v.element),
        a.collect(slopes, mask) if mask and mask.element != "i1" else None,
    )


RULES: Rules = {
    ATTENTION: Rule(Kind.PRODUCT, _build),
    FORWARD: Rule(Kind.PRODUCT, _build_forward),
    BACKWARD: Rule(Kind.PRODUCT, _build_backward),
}
