"""A softmax whose backward pass needs only two numbers of each row, for the front ends.

A weight is `exp(score - base) * 2**shift`. In one number, a large base would swallow the shift.
"""

import math

from bmm_jit._ir import Function, Tensor
from bmm_jit._scalars import Scalar

_LOG2E = math.log2(math.e)


def _exp(x: Scalar, peak: Scalar) -> Scalar:
    return (x - peak).apply("math.exp")


def _unless_hidden(x: Scalar, peak: Scalar) -> Scalar:
    return peak.compare("une", -math.inf).select(x, 0)


def normalize(f: Function, scores: Tensor, *, safe: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The weights, the bases and the shifts. If `safe`, a row that is all hidden gives 0."""

    def reduce(name: str, x: Tensor) -> Tensor:
        return f.reshape(f.reduce(name, x, [x.rank - 1], x.element), [*x.shape[:-1], 1])

    peak = reduce("max", scores)
    powers = f.map(_exp, scores, peak)
    total = reduce("sum", powers)
    weights = f.map(lambda x, share: x * share, powers, f.map(lambda x: 1 / x, total))
    results = weights, peak, f.map(lambda x: x.apply("math.log") * -_LOG2E, total)
    weights, base, shift = (f.map(_unless_hidden, x, peak) if safe else x for x in results)
    return weights, base, shift


def restore(f: Function, scores: Tensor, base: Tensor, shift: Tensor) -> Tensor:
    """The weights again. A kernel takes powers of 2, and so spends nothing on the last factor."""
    return f.map(
        lambda x, most, by: ((x - most).apply("math.fma", _LOG2E, by) * math.log(2)).apply(
            "math.exp"
        ),
        scores,
        base,
        shift,
    )
