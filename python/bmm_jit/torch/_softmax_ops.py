"""Our ops for a softmax along the last dimension that saves two numbers of each row."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from bmm_jit import _softmax
from bmm_jit._ir import Tensor
from bmm_jit._partition import Kind
from bmm_jit.torch._rule import Call, Rule, Rules

_library = torch.library.Library("bmm_jit", "FRAGMENT")


def define(name: str, signature: str, run: Any, fake: Any = None) -> Any:
    """An op that PyTorch runs by `run`, while its region compiles or if that cannot be."""
    _library.define(name + signature)
    _library.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"bmm_jit::{name}", fake or run, lib=_library)
    return getattr(torch.ops.bmm_jit, name).default


def find_statistics(scores: Any, safe: bool) -> list[Any]:
    """As `_softmax.normalize` has them."""
    peak = scores.float().amax(-1, keepdim=True)
    shift = -(scores - peak).exp().sum(-1, keepdim=True).log2()
    return [x.where(peak != -math.inf, 0) if safe else x for x in (peak, shift)]


def _restore(scores: Any, base: Any, shift: Any, dtype: torch.dtype) -> Any:
    return ((scores - base).exp() * shift.exp2()).to(dtype).contiguous()


def _normalize(scores: Any, safe: bool, dtype: torch.dtype) -> Any:
    statistics = [x.contiguous() for x in find_statistics(scores, safe)]
    return _restore(scores, *statistics, dtype), *statistics  # type: ignore[call-arg]


def _differentiate(scores: Any, base: Any, shift: Any, grad: Any, mean: Any, dtype: Any) -> Any:
    return (_restore(scores, base, shift, torch.float32) * (grad - mean)).to(dtype).contiguous()


NORMALIZE = define(
    "softmax",
    "(Tensor scores, bool safe, ScalarType dtype) -> (Tensor, Tensor, Tensor)",
    _normalize,
)
RESTORE = define(
    "softmax_again",
    "(Tensor scores, Tensor base, Tensor shift, ScalarType dtype) -> Tensor",
    _restore,
)
# `mean` is each row's sum of `grad` times the weights.
DIFFERENTIATE = define(
    "softmax_backward",
    "(Tensor scores, Tensor base, Tensor shift, Tensor grad, Tensor mean, ScalarType dtype)"
    " -> Tensor",
    _differentiate,
)


def _build_normalize(call: Call, scores: Tensor, safe: bool, _: Any) -> Sequence[Tensor]:
    return _softmax.normalize(call.f, call.f.convert(scores, "f32"), safe=safe)


def _build_restore(
    call: Call, scores: Tensor, base: Tensor, shift: Tensor, *_: Any
) -> Sequence[Tensor]:
    return [_softmax.restore(call.f, call.f.convert(scores, "f32"), base, shift)]


def _build_differentiate(call: Call, *arguments: Any) -> Sequence[Tensor]:
    (weights,), (grad, mean) = _build_restore(call, *arguments), arguments[3:5]
    return [call.f.map(lambda x, pull, by: x * (pull.to("f32") - by), weights, grad, mean)]


RULES: Rules = {
    NORMALIZE: Rule(Kind.COMPOSITE, _build_normalize),
    RESTORE: Rule(Kind.POINTWISE, _build_restore),
    DIFFERENTIATE: Rule(Kind.POINTWISE, _build_differentiate),
}
