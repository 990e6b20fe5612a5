"""How one primitive is taken."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from jax.extend.core import JaxprEqn

from bmm_jit._ir import Function, Tensor
from bmm_jit._partition import Kind
from bmm_jit.jax._jaxpr import Atom, type_of

ELEMENTS = {
    "float16": "f16",
    "bfloat16": "bf16",
    "float32": "f32",
    "float64": "f64",
    "float8_e4m3fn": "f8E4M3FN",
    "float8_e5m2": "f8E5M2",
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
    "bool": "i1",
    "int8": "i8",
    "int16": "i16",
    "int32": "i32",
    "int64": "i64",
}


def element_of(atom: Atom) -> str:
    return ELEMENTS[type_of(atom).dtype.name]


@dataclass(frozen=True)
class Turn:
    """How a product's factors become matrices."""

    lhs: int = 0
    """The operand that is the lhs."""
    rows: int | None = None
    """The one free dimension of it that gives the rows, if the others are to join the batch."""


class Call:
    """An equation, for one platform. `shape` and `element` are its first result's."""

    def __init__(self, eqn: JaxprEqn, platform: str, function: Function | None = None) -> None:
        self.eqn, self.params, self.platform = eqn, eqn.params, platform
        self.f, self.turn = function or Function(), Turn()
        self.rounds = False
        """Whether a 16-bit result must be rounded for the ops that it is fused with, too."""
        self.shape: tuple[int, ...] = type_of(eqn.outvars[0]).shape
        self.element = element_of(eqn.outvars[0])
        self.operands = [element_of(x) for x in eqn.invars]

    def get_dims(self, name: str) -> list[int]:
        return list(map(int, self.params[name]))


@dataclass(frozen=True)
class Rule:
    kind: Kind
    build: Callable[..., Tensor | list[Tensor]]
    """From a `Call` and the operands to the results."""
    params: Collection[str] = ()
    """Those that it reads, or whose whole effect shows in the result's type.

    An op that sets any other, as `exp` may `accuracy` and `reshape` `dimensions`, stays with XLA.
    """
    serves: Callable[[Call], bool] = lambda _: True
