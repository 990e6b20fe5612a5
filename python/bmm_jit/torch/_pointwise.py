"""ATen's pointwise ops as scalar formulas, which follow eager's own."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from bmm_jit._ir import HALF_TYPES, Operand, Region, Scalar

aten = torch.ops.aten
Formula = Callable[..., Scalar]


@dataclass(frozen=True)
class Rule:
    """`formula` takes the op's own arguments, with scalars for its tensors."""

    formula: Formula
    # Tensors are promoted to one float type, and computed on in f32 or f64.
    # Otherwise the formula gets them as they are, and the result's type as `element`.
    promotes: bool = True
    # The position of a boolean argument, which is not promoted.
    condition: int | None = None
    # Python numbers are rounded to the promoted type too.
    rounds_numbers: bool = False
    # On a CPU, a second operand of one element is not, and so may lie outside f16's range.
    scales: bool = False
    # From the op's positional arguments, to whether the formula serves f64 too.
    has_f64: Callable[..., bool] = lambda *_: True


@functools.cache
def _rounds_f64_once() -> bool:
    """Whether eager casts f64 straight to 16 bits. Older releases go by way of f32."""
    with _disable_current_modes():
        past_a_tie = torch.tensor(1 + 2**-11 + 2**-40, dtype=torch.float64, device="cpu")
        return bool(past_a_tie.half() > 1)


def convert(x: Scalar, element: str) -> Scalar:
    """Eager's cast, bit for bit. An integer reaches 16 bits by way of f32."""
    if element == "bf16" and x.element in ("i32", "i64"):
        x = x.to("f32") + 0  # MLIR would merge two casts in a row.
    elif element in HALF_TYPES and x.element == "f64" and not _rounds_f64_once():
        x = x.to("f32")
    return x.to(element)


def constant(region: Region, value: float, element: str) -> Scalar:
    """A Python number, as eager casts it."""
    if element in HALF_TYPES and isinstance(value, float) and _rounds_f64_once():
        return region.constant(value, "f64").to(element)
    return region.constant(value, element)


def _never(*_: Any) -> bool:
    return False


def _scaled(x: Any, factor: float) -> Any:
    return x if factor == 1 else x * factor


def _unary(op: str) -> Formula:
    return lambda x: x.apply(op)


def _binary(op: str) -> Formula:
    return lambda x, y: x.apply(op, y)


def _sigmoid(x: Scalar) -> Scalar:
    return 1 / (1 + (-x).apply("math.exp"))


_GELU_SCALE, _GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715


def _gelu_inner(x: Scalar, approximate: str) -> Scalar:
    if approximate == "tanh":
        return (x * (x * x * (_GELU_SCALE * _GELU_CUBIC) + _GELU_SCALE)).apply("math.tanh")
    return (x * math.sqrt(0.5)).apply("math.erf")


def _gelu(x: Scalar, *, approximate: str = "none") -> Scalar:
    return x * 0.5 * (1 + _gelu_inner(x, approximate))


def _gelu_backward(grad: Scalar, x: Scalar, *, approximate: str = "none") -> Scalar:
    inner = _gelu_inner(x, approximate)
    if approximate == "tanh":
        slope = (1 - inner * inner) * (x * x * (3 * _GELU_CUBIC) + 1) * (_GELU_SCALE / 2)
    else:
        slope = (x * x * -0.5).apply("math.exp") * (_GELU_SCALE / 2)
    return grad * ((1 + inner) * 0.5 + x * slope)


def _clamp(x: Scalar, min: Operand | None = None, max: Operand | None = None) -> Scalar:
    x = x if min is None else x.apply("arith.maximumf", min)
    return x if max is None else x.apply("arith.minimumf", max)


_POWERS: dict[float, Formula] = {
    0: lambda x: x.like(1),
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: _unary("math.sqrt"),
    -0.5: _unary("math.rsqrt"),
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / (x * x),
}


def _pow(x: Operand, y: Operand) -> Scalar:
    if isinstance(y, Scalar):
        return y.like(x).apply("math.powf", y)
    assert isinstance(x, Scalar)
    return _POWERS[y](x) if y in _POWERS else x.apply("math.powf", y)


def _comparison(predicate: str) -> Rule:
    return Rule(lambda x, y: x.compare(predicate, y), rounds_numbers=True)


def _logic(op: str) -> Rule:
    return Rule(lambda x, y, element: x.to("i1").apply(op, y.to("i1")), promotes=False)


_NOT = Rule(lambda x, element: x.to("i1").apply("arith.xori", 1), promotes=False)

_RULES: dict[Any, Rule] = {
    aten.add: Rule(lambda x, y, alpha=1: x + _scaled(y, alpha)),
    aten.sub: Rule(lambda x, y, alpha=1: x - _scaled(y, alpha)),
    aten.rsub: Rule(lambda x, y, alpha=1: y - _scaled(x, alpha)),
    aten.mul: Rule(lambda x, y: x * y, scales=True),
    aten.div: Rule(lambda x, y: x / y, scales=True),
    aten.addcmul: Rule(lambda x, y, z, value=1: x + _scaled(y, value) * z),
    aten.neg: Rule(lambda x: -x),
    aten.reciprocal: Rule(lambda x: 1 / x),
    aten.abs: Rule(_unary("math.absf")),
    aten.floor: Rule(_unary("math.floor")),
    aten.ceil: Rule(_unary("math.ceil")),
    aten.round: Rule(_unary("math.roundeven")),
    aten.sqrt: Rule(_unary("math.sqrt")),
    aten.rsqrt: Rule(_unary("math.rsqrt")),
    aten.exp: Rule(_unary("math.exp")),
    aten.log: Rule(_unary("math.log")),
    aten.tanh: Rule(_unary("math.tanh")),
    aten.erf: Rule(_unary("math.erf"), has_f64=_never),
    aten.pow: Rule(_pow, has_f64=lambda _, y: y in _POWERS),
    aten.maximum: Rule(_binary("arith.maximumf")),
    aten.minimum: Rule(_binary("arith.minimumf")),
    aten.clamp: Rule(_clamp),
    aten.clamp_min: Rule(_clamp),
    aten.clamp_max: Rule(lambda x, max: _clamp(x, None, max)),
    aten.hardtanh: Rule(lambda x, low=-1, high=1: _clamp(x, low, high)),
    aten.relu: Rule(lambda x: _clamp(x, 0)),
    aten.leaky_relu: Rule(lambda x, slope=0.01: x.compare("ogt", 0).select(x, x * slope)),
    aten.sigmoid: Rule(_sigmoid),
    aten.silu: Rule(lambda x: x / (1 + (-x).apply("math.exp"))),
    aten.gelu: Rule(_gelu, has_f64=_never),
    aten.threshold_backward: Rule(lambda g, x, t: x.compare("ole", t).select(g.like(0), g)),
    aten.gelu_backward: Rule(_gelu_backward, has_f64=_never),
    aten.native_dropout_backward: Rule(lambda grad, kept, scale: grad * kept * scale),
    aten.eq: _comparison("oeq"),
    aten.ne: _comparison("une"),
    aten.lt: _comparison("olt"),
    aten.le: _comparison("ole"),
    aten.gt: _comparison("ogt"),
    aten.ge: _comparison("oge"),
    aten.isnan: Rule(lambda x: x.compare("uno", x)),
    aten.where: Rule(lambda c, x, y: c.select(x, y), condition=0),
    aten.masked_fill: Rule(lambda x, c, y: c.select(x.like(y), x), True, 1, rounds_numbers=True),
    aten.logical_and: _logic("arith.andi"),
    aten.logical_or: _logic("arith.ori"),
    aten.logical_xor: _logic("arith.xori"),
    aten.logical_not: _NOT,
    aten._to_copy: Rule(lambda x, element, **_: convert(x, element), promotes=False),
    torch.ops.prims.convert_element_type: Rule(
        lambda x, _, element: convert(x, element), promotes=False
    ),
}

# These count only when they work on booleans, and then are the logical ops.
_BITWISE = {
    aten.bitwise_and.Tensor: aten.logical_and,
    aten.bitwise_or.Tensor: aten.logical_or,
    aten.bitwise_xor.Tensor: aten.logical_xor,
    aten.bitwise_not.default: aten.logical_not,
}

# Other overloads round, write to `out`, or the like.
_OVERLOADS = {"default", "self", "Tensor", "Scalar", "Tensor_Tensor", "Tensor_Scalar"}


def find_rule(op: Any, result: torch.dtype) -> Rule | None:
    if op in _BITWISE:
        return _RULES[_BITWISE[op]] if result == torch.bool else None
    if getattr(op, "_overloadname", None) not in _OVERLOADS:
        return None
    return _RULES.get(op.overloadpacket)
