"""JAX's pointwise primitives as scalar formulas."""

import functools
from collections.abc import Callable

from bmm_jit._ir import Scalar

Formula = Callable[..., Scalar]


def _op(name: str) -> Formula:
    return lambda x, *others: x.apply(name, *others)


def _comparison(predicate: str) -> Formula:
    return lambda x, y: x.compare(predicate, y)


def _integer_pow(x: Scalar, *, y: int) -> Scalar:
    if y < 0:
        return 1 / _integer_pow(x, y=-y)
    if y < 2:
        return x if y else x.like(1)
    half = _integer_pow(x * x, y=y // 2)
    return half * x if y % 2 else half


# erfc(z) * exp(z^2) / t as a polynomial in t = 1 / (1 + z / 2), highest power first. It is a
# least-squares fit for z from 0 to 10, past which f32 underflows, and is within 2.5e-7.
_ERFC = (
    *(-0.0625041885, 0.299992637, -0.516361105, 0.308309292, -0.0453569446),
    *(0.209752553, 0.241524821, 0.282565808, 0.282076935),
)


def _erfc(x: Scalar) -> Scalar:
    """The exact GELU's tail needs this: 1 - erf(x) would cancel."""
    t = 1 / (1 + x.apply("math.absf") * 0.5)
    series = functools.reduce(lambda p, c: p.apply("math.fma", t, c), _ERFC[1:], x.like(_ERFC[0]))
    tail = (-(x * x)).apply("math.exp") * t * series
    return x.compare("olt", 0).select(2 - tail, tail)


# Each of these takes operands of one float type, widened to f32 or f64.
ARITHMETIC: dict[str, Formula] = {
    "abs": _op("math.absf"),
    "add": _op("arith.addf"),
    "add_any": _op("arith.addf"),
    "ceil": _op("math.ceil"),
    "clamp": lambda low, x, high: x.apply("arith.maximumf", low).apply("arith.minimumf", high),
    "div": _op("arith.divf"),
    "eq": _comparison("oeq"),
    "erf": _op("math.erf"),
    "erfc": _erfc,
    "exp": _op("math.exp"),
    "floor": _op("math.floor"),
    "ge": _comparison("oge"),
    "gt": _comparison("ogt"),
    "integer_pow": _integer_pow,
    "is_finite": lambda x: x.apply("math.absf").compare("olt", float("inf")),
    "le": _comparison("ole"),
    "log": _op("math.log"),
    "logistic": lambda x: 1 / (1 + (-x).apply("math.exp")),
    "lt": _comparison("olt"),
    "max": _op("arith.maximumf"),
    "min": _op("arith.minimumf"),
    "mul": _op("arith.mulf"),
    "ne": _comparison("une"),
    "neg": _op("arith.negf"),
    "pow": _op("math.powf"),
    "rsqrt": _op("math.rsqrt"),
    "sqrt": _op("math.sqrt"),
    "square": lambda x: x * x,
    "sub": _op("arith.subf"),
    "tanh": _op("math.tanh"),
}
LACKS_F64 = {"erf", "erfc", "pow"}

# These take booleans.
LOGIC: dict[str, Formula] = {
    "and": _op("arith.andi"),
    "not": lambda x: x.apply("arith.xori", 1),
    "or": _op("arith.ori"),
    "xor": _op("arith.xori"),
}
