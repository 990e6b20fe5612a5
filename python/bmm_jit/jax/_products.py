"""`dot_general` and `ragged_dot_general`."""

import math

from jax import lax

from bmm_jit._indexing import count
from bmm_jit._ir import Tensor
from bmm_jit._partition import MOST_GROUPS, Kind
from bmm_jit._scalars import compute_type, is_float
from bmm_jit.jax._chains import list_dims
from bmm_jit.jax._jaxpr import type_of
from bmm_jit.jax._rule import Call, Rule

# The algorithms that are what we do anyway for factors of one type.
_NATIVE_ALGORITHMS = {
    "f16": lax.DotAlgorithmPreset.F16_F16_F32,
    "bf16": lax.DotAlgorithmPreset.BF16_BF16_F32,
    "f32": lax.DotAlgorithmPreset.F32_F32_F32,
    "f64": lax.DotAlgorithmPreset.F64_F64_F64,
}


def _allows_tf32(call: Call) -> bool | None:
    """None if the product asks for an algorithm that we do not have.

    On a GPU, JAX rounds f32 factors to TF32 at every precision but the highest.
    """
    precision, element, platform = call.params["precision"], call.operands[0], call.platform
    if precision is None or precision == lax.DotAlgorithmPreset.DEFAULT:
        return platform == "cuda"
    if isinstance(precision, tuple) and isinstance(precision[0], lax.Precision):
        return platform == "cuda" and lax.Precision.HIGHEST not in precision
    if precision == lax.DotAlgorithmPreset.TF32_TF32_F32 and (platform, element) == ("cuda", "f32"):
        return True
    return False if precision == _NATIVE_ALGORITHMS.get(element) else None


def _get_sum_type(call: Call) -> str | None:
    """None if we have no such product."""
    lhs, rhs = call.operands[:2]
    if lhs.startswith("f8") and rhs.startswith("f8"):
        return "f32" if call.element in ("f32", "bf16", "f16") else None
    if lhs == rhs == "i8":
        return "i32" if call.element == "i32" else None
    return (
        call.element
        if lhs == rhs and is_float(lhs) and call.element in (lhs, compute_type(lhs))
        else None
    )


def _serves(call: Call) -> bool:
    (summed, _), _ = call.params["dimension_numbers"]
    return bool(summed and _get_sum_type(call)) and _allows_tf32(call) is not None


def _multiply(call: Call, *factors: Tensor) -> Tensor:
    f, left, right = call.f, call.turn.lhs, 1 - call.turn.lhs
    batch, free, summed = list_dims(call.eqn, left)
    rows = free if call.turn.rows is None else [call.turn.rows]
    spread = [dim for dim in free if dim not in rows]
    others, columns, depth = list_dims(call.eqn, right)

    def merge(x: Tensor, groups: list[list[int]]) -> Tensor:
        sizes = [math.prod(x.shape[dim] for dim in group) for group in groups]
        return f.reshape(f.transpose(x, [dim for group in groups for dim in group]), sizes)

    lhs = merge(factors[left], [*([dim] for dim in batch + spread), rows, summed])
    rhs = merge(factors[right], [*([dim] for dim in others), *([] for _ in spread), depth, columns])
    element, precision = _get_sum_type(call), "tf32" if _allows_tf32(call) else ""
    assert element
    product = f.matmul(lhs, rhs, element, precision)

    # The result has the batch, and then the free dimensions of each operand in turn.
    places = [*((left, dim) for dim in spread + rows), *((right, dim) for dim in columns)]
    sizes = [*call.shape[: len(batch)], *(factors[side].shape[dim] for side, dim in places)]
    order = [*range(len(batch)), *(len(batch) + places.index(x) for x in sorted(places))]
    return f.convert(f.transpose(f.reshape(product, sizes), order), call.element)


def _serves_ragged(call: Call) -> bool:
    """It takes a matrix whose rows, or whose terms of the sum, are cut into groups."""
    numbers = call.params["ragged_dot_dimension_numbers"]
    (summed, _), (batch, _) = numbers.dot_dimension_numbers
    lhs, rhs, sizes = (type_of(x).shape for x in call.eqn.invars)
    return (
        (len(lhs), len(summed), len(batch), len(sizes)) == (2, 1, 0, 1)
        and len(rhs) == 2 + len(numbers.rhs_group_dimensions)
        and isinstance(sizes[0], int)
        and sizes[0] <= MOST_GROUPS
        and bool(_get_sum_type(call))
        and _allows_tf32(call) is not None
    )


def _multiply_ragged(call: Call, lhs: Tensor, rhs: Tensor, sizes: Tensor) -> Tensor:
    f, numbers = call.f, call.params["ragged_dot_dimension_numbers"]
    ((left,), (right,)), _ = numbers.dot_dimension_numbers
    order = [*numbers.rhs_group_dimensions, right]
    order += [dim for dim in range(rhs.rank) if dim not in order]
    square = sizes.shape * 2
    earlier = f.map(
        lambda size, group, other: other.compare("ole", group).select(size.to("i64"), 0),
        sizes,
        *(count(f, square, dim) for dim in (0, 1)),
    )
    ends = f.convert(f.reduce("sum", earlier, [1], "i64"), "i32")
    element, precision = _get_sum_type(call), "tf32" if _allows_tf32(call) else ""
    assert element
    factors = f.transpose(lhs, [1 - left, left]), f.transpose(rhs, order)
    return f.convert(f.grouped_matmul(*factors, ends, element, precision), call.element)


_PARAMS = ("out_sharding", "precision", "preferred_element_type")
RULES = {
    "dot_general": Rule(Kind.PRODUCT, _multiply, (*_PARAMS, "dimension_numbers"), _serves),
    "ragged_dot_general": Rule(
        Kind.PRODUCT, _multiply_ragged, (*_PARAMS, "ragged_dot_dimension_numbers"), _serves_ragged
    ),
}
