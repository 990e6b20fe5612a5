"""Tracing and evaluating jaxprs."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
from jax.extend.core import Jaxpr, JaxprEqn, Literal, Var

Atom = Var | Literal


class Traced(NamedTuple):
    jaxpr: Jaxpr
    operands: list[Any]
    tree: Any
    """How the jaxpr's results make up the function's."""


def trace(function: Callable[[], Any]) -> Traced:
    """Traces a function of no arguments. The arrays that it closes over become operands."""
    closed, shapes = jax.make_jaxpr(function, return_shape=True)()
    jaxpr = closed.jaxpr.replace(constvars=[], invars=list(closed.jaxpr.constvars))
    return Traced(jaxpr, list(closed.consts), jax.tree.structure(shapes))


def type_of(atom: Atom) -> Any:
    """Its abstract value, which for an array has a shape and a dtype."""
    return atom.aval


def variables(atoms: Iterable[Atom]) -> list[Var]:
    return [atom for atom in atoms if not isinstance(atom, Literal)]


def find_dependents(jaxpr: Jaxpr, chosen: Sequence[bool]) -> list[bool]:
    """For each result, whether it may depend on one of the `chosen` operands."""
    reached = {var for var, flag in zip(jaxpr.invars, chosen, strict=True) if flag}
    for eqn in jaxpr.eqns:
        if reached.intersection(variables(eqn.invars)):
            reached.update(eqn.outvars)
    return [not isinstance(atom, Literal) and atom in reached for atom in jaxpr.outvars]


class Values(dict[Var, Any]):
    """The values of a jaxpr's variables, as far as it has been evaluated."""

    def read(self, atoms: Iterable[Atom]) -> list[Any]:
        return [atom.val if isinstance(atom, Literal) else self[atom] for atom in atoms]

    def write(self, names: Iterable[Var], values: Iterable[Any]) -> None:
        self.update(zip(names, values, strict=True))

    def evaluate(self, eqn: JaxprEqn) -> None:
        with eqn.ctx.manager:
            params = eqn.primitive.get_bind_params(eqn.params)
            result = eqn.primitive.bind(*self.read(eqn.invars), **params)
        self.write(eqn.outvars, result if eqn.primitive.multiple_results else [result])

    @classmethod
    def start(cls, jaxpr: Jaxpr, operands: Iterable[Any]) -> "Values":
        return cls(zip([*jaxpr.constvars, *jaxpr.invars], operands, strict=True))
