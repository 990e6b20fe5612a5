"""JAX's pointwise primitives as scalar formulas."""

import functools
import operator
from collections.abc import Callable

from bmm_jit._scalars import Scalar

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


def _divide(x: Scalar, y: Scalar) -> Scalar:
    return y.compare("oeq", 0).select(x.like(-1), x / y)


def _sign(x: Scalar) -> Scalar:
    return x.compare("ogt", 0).select(x.like(1), x.compare("olt", 0).select(x.like(-1), x))


# Each takes operands of one type. 16-bit floats are widened to f32.
_COMPARISONS: dict[str, Formula] = {
    **{name: _comparison(f"o{name}") for name in ("eq", "ge", "gt", "le", "lt")},
    "ne": _comparison("une"),
    "max": Scalar.maximum,
    "min": Scalar.minimum,
}
_ARITHMETIC: dict[str, Formula] = {
    "abs": abs,
    "add": operator.add,
    "add_any": operator.add,
    "clamp": lambda low, x, high: x.maximum(low).minimum(high),
    "integer_pow": _integer_pow,
    "mul": operator.mul,
    "neg": operator.neg,
    "sign": _sign,
    "square": lambda x: x * x,
    "sub": operator.sub,
}
OF_FLOATS: dict[str, Formula] = {
    **_COMPARISONS,
    **_ARITHMETIC,
    **{
        name: _op(f"math.{name}")
        for name in ("ceil", "cos", "erf", "exp", "floor", "log", "rsqrt", "sin", "sqrt", "tanh")
    },
    "div": operator.truediv,
    "erfc": _erfc,
    "is_finite": lambda x: abs(x).compare("olt", float("inf")),
    "logistic": lambda x: 1 / (1 + (-x).apply("math.exp")),
    "one_minus_square": lambda x: (1 + x) * (1 - x),
    "pow": _op("math.powf"),
}
LACKS_F64 = {"cos", "erf", "erfc", "pow", "sin"}

OF_BOOLEANS: dict[str, Formula] = {
    **_COMPARISONS,
    "and": operator.and_,
    "not": operator.invert,
    "or": operator.or_,
    "xor": operator.xor,
}
OF_INTEGERS: dict[str, Formula] = {
    **OF_BOOLEANS,
    **_ARITHMETIC,
    "div": _divide,
    "rem": lambda x, y: y.compare("oeq", 0).select(x, x.remainder(y)),
    "shift_left": lambda x, y: x.shift("shli", y),
    "shift_right_arithmetic": lambda x, y: x.shift("shrsi", y),
    "shift_right_logical": lambda x, y: x.shift("shrui", y),
}
