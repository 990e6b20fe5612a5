"""`dot_general`."""

import math

from jax import lax

from bmm_jit._ir import Tensor
from bmm_jit._partition import Kind
from bmm_jit._scalars import compute_type, is_float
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
    lhs, rhs = call.operands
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
    def as_matrices(side: int) -> Tensor:
        x = factors[side]
        summed, batch = (list(map(int, dims[side])) for dims in call.params["dimension_numbers"])
        free = [dim for dim in range(x.rank) if dim not in summed + batch]
        rows, columns = (summed, free) if side else (free, summed)
        groups = [*([dim] for dim in batch), rows, columns]
        sizes = [math.prod(x.shape[dim] for dim in group) for group in groups]
        return call.f.reshape(call.f.transpose(x, batch + rows + columns), sizes)

    element, precision = _get_sum_type(call), "tf32" if _allows_tf32(call) else ""
    assert element
    product = call.f.matmul(as_matrices(0), as_matrices(1), element, precision)
    return call.f.convert(call.f.reshape(product, call.shape), call.element)


_PARAMS = ("dimension_numbers", "out_sharding", "precision", "preferred_element_type")
RULES = {"dot_general": Rule(Kind.PRODUCT, _multiply, _PARAMS, _serves)}
