"""Which equations we take, and the IR for each."""

import enum
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import lax
from jax.extend.core import JaxprEqn, Literal, Var

from bmm_jit import _ir
from bmm_jit.jax._call import PLATFORMS
from bmm_jit.jax._jaxpr import Atom, instructs_xla, type_of
from bmm_jit.jax._pointwise import ARITHMETIC, LACKS_F64, LOGIC, Formula

_ELEMENTS = {
    "float16": "f16",
    "bfloat16": "bf16",
    "float32": "f32",
    "float64": "f64",
    "bool": "i1",
    "int8": "i8",
    "int16": "i16",
    "int32": "i32",
    "int64": "i64",
}

_VIEWS = {"broadcast_in_dim", "copy", "name", "reshape", "squeeze", "stop_gradient", "transpose"}

# The parameters that the translation reads, or whose whole effect shows in the result's type. An op
# that sets any other, as `exp` may `accuracy` and `reshape` `dimensions`, stays with XLA.
_KNOWN_PARAMS = {
    "broadcast_in_dim": {"broadcast_dimensions", "shape", "sharding"},
    "convert_element_type": {"new_dtype", "sharding", "weak_type"},
    "dot_general": {"dimension_numbers", "out_sharding", "precision", "preferred_element_type"},
    "integer_pow": {"y"},
    "name": {"name"},
    "reshape": {"new_sizes", "sharding"},
    "squeeze": {"dimensions"},
    "transpose": {"permutation"},
}

# The algorithms that are what we do anyway for factors of one type.
_NATIVE_ALGORITHMS = {
    "f16": lax.DotAlgorithmPreset.F16_F16_F32,
    "bf16": lax.DotAlgorithmPreset.BF16_BF16_F32,
    "f32": lax.DotAlgorithmPreset.F32_F32_F32,
    "f64": lax.DotAlgorithmPreset.F64_F64_F64,
}


class Kind(enum.Enum):
    PRODUCT = enum.auto()
    POINTWISE = enum.auto()
    VIEW = enum.auto()


def _element(atom: Atom) -> str:
    return _ELEMENTS[type_of(atom).dtype.name]


def _is_plain(atom: Atom) -> bool:
    """Whether it is an array that we have a type for, of a known size, in one device's memory."""
    aval = type_of(atom)
    return (
        getattr(getattr(aval, "dtype", None), "name", None) in _ELEMENTS
        and all(isinstance(size, int) and size > 0 for size in aval.shape)
        and aval.sharding.spec == jax.P(*[None] * aval.ndim)
        and aval.memory_space == jax.memory.Space.Device
    )


def _allows_tf32(eqn: JaxprEqn, platform: str) -> bool | None:
    """None if the product asks for an algorithm that we do not have.

    On a GPU, JAX rounds f32 factors to TF32 at every precision but the highest.
    """
    precision, element = eqn.params["precision"], _element(eqn.invars[0])
    if precision is None or precision == lax.DotAlgorithmPreset.DEFAULT:
        return platform == "cuda"
    if isinstance(precision, tuple) and isinstance(precision[0], lax.Precision):
        return platform == "cuda" and lax.Precision.HIGHEST not in precision
    if precision == lax.DotAlgorithmPreset.TF32_TF32_F32 and (platform, element) == ("cuda", "f32"):
        return True
    return False if precision == _NATIVE_ALGORITHMS[element] else None


def _is_product(eqn: JaxprEqn, platform: str) -> bool:
    lhs, rhs, result = map(_element, [*eqn.invars, *eqn.outvars])
    (summed, _), _ = eqn.params["dimension_numbers"]
    return (
        bool(summed)
        and _ir.is_float(lhs)
        and lhs == rhs
        and result in (lhs, _ir.compute_type(lhs))
        and _allows_tf32(eqn, platform) is not None
    )


def _find_formula(eqn: JaxprEqn) -> Formula | None:
    """From the elements of the operands to that of the result."""
    name, params = eqn.primitive.name, eqn.params
    operands, result = [_element(x) for x in eqn.invars], _element(eqn.outvars[0])
    if name == "convert_element_type":
        # A cast to an integer differs between devices once it overflows.
        return (lambda x: x.to(result)) if _ir.is_float(result) or result == "i1" else None
    if name == "select_n" and len(operands) == 3 and operands[0] == "i1":
        return lambda which, if_false, if_true: which.select(if_true, if_false)
    if name in LOGIC and result == "i1":
        return LOGIC[name]
    if (
        name not in ARITHMETIC
        or len(set(operands)) != 1
        or not _ir.is_float(operands[0])
        or result not in (operands[0], "i1")
        or (name in LACKS_F64 and result == "f64")
    ):
        return None
    formula = ARITHMETIC[name]
    if name == "integer_pow":
        formula = functools.partial(formula, y=params["y"])
    wide = _ir.compute_type(operands[0])
    return lambda *xs: formula(*(x.to(wide) for x in xs)).to(result, optional=True)


def classify(eqn: JaxprEqn, platform: str) -> Kind | None:
    """What `eqn` is to us; None if it stays with XLA."""
    name = eqn.primitive.name
    given = {param for param, value in eqn.params.items() if value is not None}
    if (
        platform not in PLATFORMS
        or len(eqn.outvars) != 1
        or not given.issubset(_KNOWN_PARAMS.get(name, ()))
        or not all(map(_is_plain, [*eqn.invars, *eqn.outvars]))
        or instructs_xla(eqn)
    ):
        return None
    if name == "dot_general":
        return Kind.PRODUCT if _is_product(eqn, platform) else None
    if name in _VIEWS:
        return Kind.VIEW
    return Kind.POINTWISE if _find_formula(eqn) else None


# A tensor whose elements are all the same. It is computed in each scalar region that reads it.
Splat = Callable[[_ir.Region], _ir.Scalar]


class Translator:
    """Builds the IR of classified equations."""

    def __init__(self, inputs: Sequence[Var], eqns: Sequence[JaxprEqn], platform: str) -> None:
        self._function, self._platform = _ir.Function(), platform
        self._values: dict[Var, _ir.Tensor | Splat] = {
            var: self._function.argument(type_of(var).shape, _element(var)) for var in inputs
        }
        builders = {
            Kind.PRODUCT: self._product,
            Kind.POINTWISE: self._pointwise,
            Kind.VIEW: self._view,
        }
        for eqn in eqns:
            kind = classify(eqn, platform)
            assert kind
            self._values[eqn.outvars[0]] = builders[kind](eqn, type_of(eqn.outvars[0]).shape)

    def finish(self, outputs: Sequence[Var]) -> str:
        return self._function.finish([self._tensor(var) for var in outputs])

    def _value(self, atom: Atom) -> _ir.Tensor | Splat:
        if isinstance(atom, Literal):
            number = float(atom.val) if _ir.is_float(_element(atom)) else int(atom.val)
            return lambda region: region.constant(number, _element(atom))
        return self._values[atom]

    def _tensor(self, atom: Atom) -> _ir.Tensor:
        value = self._value(atom)
        if isinstance(value, _ir.Tensor):
            return value
        return self._function.pointwise([], type_of(atom).shape, lambda region, _: value(region))

    def _view(self, eqn: JaxprEqn, shape: tuple[int, ...]) -> _ir.Tensor | Splat:
        source = self._value(eqn.invars[0])
        if not isinstance(source, _ir.Tensor):
            return source
        if eqn.primitive.name == "transpose":
            return self._function.transpose(source, list(map(int, eqn.params["permutation"])))
        if eqn.primitive.name != "broadcast_in_dim":
            return self._function.reshape(source, shape)
        places = eqn.params["broadcast_dimensions"]
        ordered = self._function.transpose(
            source, sorted(range(len(places)), key=places.__getitem__)
        )
        sizes = dict(zip(places, source.shape, strict=True))
        aligned = self._function.reshape(ordered, [sizes.get(dim, 1) for dim in range(len(shape))])
        return self._function.broadcast(aligned, shape)

    def _product(self, eqn: JaxprEqn, shape: tuple[int, ...]) -> _ir.Tensor:
        def as_matrices(side: int) -> _ir.Tensor:
            tensor = self._tensor(eqn.invars[side])
            summed, batch = (list(map(int, dims[side])) for dims in eqn.params["dimension_numbers"])
            free = [dim for dim in range(len(tensor.shape)) if dim not in summed + batch]
            rows, columns = (summed, free) if side else (free, summed)
            groups = [*([dim] for dim in batch), rows, columns]
            sizes = [math.prod(tensor.shape[dim] for dim in group) for group in groups]
            ordered = self._function.transpose(tensor, batch + rows + columns)
            return self._function.reshape(ordered, sizes)

        element, tf32 = _element(eqn.outvars[0]), bool(_allows_tf32(eqn, self._platform))
        product = self._function.matmul(as_matrices(0), as_matrices(1), element, tf32=tf32)
        return self._function.reshape(product, shape)

    def _pointwise(self, eqn: JaxprEqn, shape: tuple[int, ...]) -> _ir.Tensor | Splat:
        formula: Any = _find_formula(eqn)
        operands = [self._value(atom) for atom in eqn.invars]
        tensors = [x for x in operands if isinstance(x, _ir.Tensor)]

        def compute(region: _ir.Region, elements: Sequence[_ir.Scalar] = ()) -> _ir.Scalar:
            rest = iter(elements)
            scalars = [next(rest) if isinstance(x, _ir.Tensor) else x(region) for x in operands]
            result: _ir.Scalar = formula(*scalars)
            return result

        return self._function.pointwise(tensors, shape, compute) if tensors else compute
