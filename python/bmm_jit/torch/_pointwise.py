"""ATen's pointwise ops as scalar formulas, which follow eager's own."""

import functools
import math
import operator
import platform
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from bmm_jit._scalars import HALF_TYPES, Operand, Region, Scalar, get_range, is_float, is_signed

aten = torch.ops.aten
Compute = Callable[..., Scalar]


def _never(*_: Any) -> bool:
    return False


def _always(*_: Any) -> bool:
    return True


@dataclass(frozen=True)
class Formula:
    """`compute` takes the op's own arguments, with scalars for its tensors."""

    compute: Compute
    # Tensors are promoted to one type, and 16-bit floats are computed on in f32.
    # Otherwise it gets them as they are, with the result's type as `element`, and `cpu`.
    promotes: bool = True
    # The position of a boolean argument, which is not promoted.
    condition: int | None = None
    # Python numbers are rounded to the promoted type too.
    rounds_numbers: bool = False
    # On a CPU, a second operand of one element is not, and so may lie outside f16's range.
    scales: bool = False
    # The second operand may be a symbolic size.
    takes_sizes: bool = False
    # From the op's positional arguments, to whether it serves these promoted types.
    has_floats: Callable[..., bool] = _always
    has_f64: Callable[..., bool] = _always
    has_integers: Callable[..., bool] = _never
    has_booleans: bool = False


@functools.cache
def _rounds_f64_once() -> bool:
    """Whether eager casts f64 straight to 16 bits. Older releases go by way of f32."""
    with _disable_current_modes():
        past_a_tie = torch.tensor(1 + 2**-11 + 2**-40, dtype=torch.float64, device="cpu")
        return bool(past_a_tie.half() > 1)


@functools.cache
def _saturates_e4m3() -> bool:
    """Whether eager casts what is too large to the largest number. Older releases give NaN."""
    with _disable_current_modes():
        large = torch.tensor(1e4, dtype=torch.float32, device="cpu")
        return bool(large.to(torch.float8_e4m3fn).float().isfinite())


def _truncate(x: Scalar, element: str) -> Scalar:
    """As x86 does it: by way of 32 or 64 bits, whose least value stands for all that overflow."""
    through = "i32" if element in ("i8", "i16", "i32") else "i64"
    values, wide = get_range(through), x.to("f64" if x.element == "f64" else "f32")
    return wide.compare("olt", values.stop).select(wide.to(through), values[0]).to(element)


def convert(x: Scalar, element: str, *, cpu: bool) -> Scalar:
    """Eager's cast, bit for bit. An integer reaches 16 bits by way of f32."""
    if is_float(x.element) and not is_float(element) and element not in ("i1", "u64"):
        if cpu and platform.machine() == "x86_64":
            return _truncate(x, element)
        return x.to("i32" if element in ("i8", "i16", "i32") else "i64").to(element)
    if element == "bf16" and x.element[1:] in ("32", "64") and not is_float(x.element):
        x = x.to("f32") + 0  # MLIR would merge two casts in a row.
    elif element in HALF_TYPES and x.element == "f64" and not _rounds_f64_once():
        x = x.to("f32")
    elif element == "f8E4M3FN" != x.element and _saturates_e4m3():
        x = x.to("f32").maximum(-448).minimum(448)
    return x.to(element)


def constant(region: Region, value: float, element: str) -> Scalar:
    """A Python number, as eager casts it."""
    if element in HALF_TYPES and isinstance(value, float) and _rounds_f64_once():
        return region.constant(value, "f64").to(element)
    return region.constant(value, element)


def _scaled(x: Any, factor: float) -> Any:
    return x if factor == 1 else x * factor


def _unary(op: str) -> Compute:
    return lambda x: x.apply(op)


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
    x = x if min is None else x.maximum(min)
    return x if max is None else x.minimum(max)


_POWERS: dict[float, Compute] = {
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


def _lerp(start: Scalar, end: Scalar, weight: Operand) -> Scalar:
    share, distance = start.like(weight), end - start
    return (
        abs(share)
        .compare("olt", 0.5)
        .select(start + share * distance, end - distance * (1 - share))
    )


def _sign(x: Scalar) -> Scalar:
    return x.compare("ogt", 0).to(x.element) - x.compare("olt", 0).to(x.element)


def _modulo(x: Scalar, y: int) -> Scalar:
    rest = x.remainder(y)
    return rest.compare("olt" if y > 0 else "ogt", 0).select(rest + y, rest)


def _divide(x: Scalar, y: int, *, rounding_mode: str = "floor") -> Scalar:
    if rounding_mode == "trunc":
        return x / y
    return x / y - x.remainder(y).compare("olt" if y > 0 else "ogt", 0).to(x.element)


def _division(compute: Compute) -> Formula:
    """Of integers, by a number. Eager raises an error at a divisor of 0."""
    return Formula(
        compute, has_floats=_never, has_integers=lambda _, y: isinstance(y, int) and y != 0
    )


def _arithmetic(compute: Compute, **traits: Any) -> Formula:
    return Formula(compute, has_integers=_always, **traits)


def _comparison(predicate: str) -> Formula:
    return _arithmetic(
        lambda x, y: x.compare(predicate, y),
        rounds_numbers=True,
        takes_sizes=True,
        has_booleans=True,
    )


def _logic(op: Compute) -> Formula:
    return Formula(lambda *xs, **_: op(*(x.to("i1") for x in xs)), promotes=False)


_LEFT_SHIFT = _arithmetic(lambda x, y: x.shift("shli", y))
_RIGHT_SHIFT = _arithmetic(lambda x, y: x.shift("shrsi" if is_signed(x.element) else "shrui", y))
_CAST = Formula(lambda x, *_, element, cpu: convert(x, element, cpu=cpu), promotes=False)

_FORMULAS: dict[Any, Formula] = {
    aten.add: _arithmetic(lambda x, y, alpha=1: x + _scaled(y, alpha), takes_sizes=True),
    aten.sub: _arithmetic(lambda x, y, alpha=1: x - _scaled(y, alpha), takes_sizes=True),
    aten.rsub: _arithmetic(lambda x, y, alpha=1: y - _scaled(x, alpha), takes_sizes=True),
    aten.mul: _arithmetic(operator.mul, scales=True, takes_sizes=True),
    aten.div: Formula(operator.truediv, scales=True, takes_sizes=True),
    **dict.fromkeys(
        [aten.div.Tensor_mode, aten.div.Scalar_mode, aten.floor_divide], _division(_divide)
    ),
    aten.remainder: _division(_modulo),
    aten.fmod: _division(Scalar.remainder),
    aten.addcmul: _arithmetic(lambda x, y, z, value=1: x + _scaled(y, value) * z),
    aten.addcdiv: Formula(lambda x, y, z, value=1: x + _scaled(y, value) / z),
    aten.lerp: Formula(_lerp),
    aten.neg: _arithmetic(operator.neg),
    aten.sign: _arithmetic(_sign),
    aten.sin: Formula(_unary("math.sin"), has_f64=_never),
    aten.cos: Formula(_unary("math.cos"), has_f64=_never),
    aten.reciprocal: Formula(lambda x: 1 / x),
    aten.abs: _arithmetic(abs),
    aten.floor: Formula(_unary("math.floor")),
    aten.ceil: Formula(_unary("math.ceil")),
    aten.round: Formula(_unary("math.roundeven")),
    aten.sqrt: Formula(_unary("math.sqrt")),
    aten.rsqrt: Formula(_unary("math.rsqrt")),
    aten.exp: Formula(_unary("math.exp")),
    aten.log: Formula(_unary("math.log")),
    aten.tanh: Formula(_unary("math.tanh")),
    aten.erf: Formula(_unary("math.erf"), has_f64=_never),
    aten.pow: Formula(
        _pow,
        has_f64=lambda _, y: isinstance(y, int | float) and y in _POWERS,
        has_integers=lambda _, y: isinstance(y, int) and 0 <= y <= 3,
    ),
    aten.maximum: _arithmetic(Scalar.maximum, has_booleans=True),
    aten.minimum: _arithmetic(Scalar.minimum, has_booleans=True),
    aten.clamp: _arithmetic(_clamp),
    aten.clamp_min: _arithmetic(_clamp),
    aten.clamp_max: _arithmetic(lambda x, max: _clamp(x, None, max)),
    aten.hardtanh: Formula(lambda x, low=-1, high=1: _clamp(x, low, high)),
    aten.relu: _arithmetic(lambda x: _clamp(x, 0)),
    aten.leaky_relu: Formula(lambda x, slope=0.01: x.compare("ogt", 0).select(x, x * slope)),
    aten.sigmoid: Formula(_sigmoid),
    aten.silu: Formula(lambda x: x / (1 + (-x).apply("math.exp"))),
    aten.gelu: Formula(_gelu, has_f64=_never),
    aten.threshold_backward: Formula(lambda g, x, t: x.compare("ole", t).select(g.like(0), g)),
    aten.gelu_backward: Formula(_gelu_backward, has_f64=_never),
    aten.native_dropout_backward: Formula(lambda grad, kept, scale: grad * kept * scale),
    aten.eq: _comparison("oeq"),
    aten.ne: _comparison("une"),
    aten.lt: _comparison("olt"),
    aten.le: _comparison("ole"),
    aten.gt: _comparison("ogt"),
    aten.ge: _comparison("oge"),
    aten.isnan: Formula(lambda x: x.compare("uno", x)),
    aten.isinf: Formula(lambda x: abs(x).compare("oeq", math.inf)),
    aten.where: _arithmetic(lambda c, x, y: c.select(x, y), condition=0, has_booleans=True),
    aten.masked_fill: _arithmetic(
        lambda x, c, y: c.select(x.like(y), x), condition=1, rounds_numbers=True, has_booleans=True
    ),
    aten.logical_and: _logic(operator.and_),
    aten.logical_or: _logic(operator.or_),
    aten.logical_xor: _logic(operator.xor),
    aten.logical_not: _logic(operator.invert),
    aten.bitwise_and: _arithmetic(operator.and_, has_booleans=True),
    aten.bitwise_or: _arithmetic(operator.or_, has_booleans=True),
    aten.bitwise_xor: _arithmetic(operator.xor, has_booleans=True),
    aten.bitwise_not: _arithmetic(operator.invert, has_booleans=True),
    **dict.fromkeys([aten.bitwise_left_shift, aten.__lshift__], _LEFT_SHIFT),
    **dict.fromkeys([aten.bitwise_right_shift, aten.__rshift__], _RIGHT_SHIFT),
    aten._to_copy: _CAST,
    torch.ops.prims.convert_element_type: _CAST,
}

# Other overloads round, write to `out`, or the like.
_OVERLOADS = {"default", "self", "Tensor", "Scalar", "Tensor_Tensor", "Tensor_Scalar"}


def find_formula(op: Any) -> Formula | None:
    if getattr(op, "_overloadname", None) in _OVERLOADS:
        return _FORMULAS.get(op.overloadpacket)
    return _FORMULAS.get(op) if isinstance(op, torch._ops.OpOverload) else None
