"""Tracing and evaluating jaxprs."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import source_info_util
from jax.extend.core import Jaxpr, JaxprEqn, Literal, Var

Atom = Var | Literal


def trace(function: Callable[[], Sequence[Any]]) -> tuple[Jaxpr, list[Any]]:
    """A function of no arguments as a jaxpr and its operands: the arrays that it closes over."""
    closed = jax.make_jaxpr(function)()
    operands = dict(zip(closed.jaxpr.constvars, closed.consts, strict=True))

    def lift(atom: Atom) -> Atom:
        """JAX can be set to keep whole arrays as literals."""
        if not isinstance(atom, Literal) or not np.ndim(atom.val):
            return atom
        operands[var := Var(atom.aval)] = atom.val
        return var

    eqns = [eqn.replace(invars=list(map(lift, eqn.invars))) for eqn in closed.jaxpr.eqns]
    jaxpr = closed.jaxpr.replace(constvars=[], invars=list(operands), eqns=eqns)
    return jaxpr, list(operands.values())


def open_jaxpr(jaxpr: Any) -> Jaxpr:
    """Up to JAX 0.10 some ops hold a `ClosedJaxpr`, which is a jaxpr with its constants."""
    return getattr(jaxpr, "jaxpr", jaxpr)  # type: ignore[no-any-return]


def scope_of(eqn: JaxprEqn) -> Any:
    """A context in which new ops get the source line and the `named_scope` of `eqn`."""
    names = source_info_util.current_name_stack() + eqn.source_info.name_stack
    return source_info_util.user_context(eqn.source_info.traceback, name_stack=names)


def instructs_xla(eqn: JaxprEqn) -> bool:
    """Whether it was traced under `set_xla_metadata` or `compute_on`."""
    return bool(eqn.ctx.xla_metadata or getattr(eqn.ctx, "compute_type", None))


def type_of(atom: Atom) -> Any:
    """Its abstract value, which for an array has a shape and a dtype."""
    return atom.aval


def variables(atoms: Iterable[Atom]) -> list[Var]:
    return [atom for atom in atoms if not isinstance(atom, Literal)]


def substitute(operands: Sequence[Any], places: Sequence[int], others: Sequence[Any]) -> list[Any]:
    given = dict(zip(places, others, strict=True))
    return [given.get(*each) for each in enumerate(operands)]


class Values(dict[Var, Any]):
    """The values of a jaxpr's variables, as far as it has been evaluated."""

    def read(self, atoms: Iterable[Atom]) -> list[Any]:
        return [atom.val if isinstance(atom, Literal) else self[atom] for atom in atoms]

    def write(self, names: Iterable[Var], values: Iterable[Any]) -> None:
        self.update(zip(names, values, strict=True))

    def evaluate(self, eqn: JaxprEqn) -> None:
        with scope_of(eqn), eqn.ctx.manager:
            params = eqn.primitive.get_bind_params(eqn.params)
            result = eqn.primitive.bind(*self.read(eqn.invars), **params)
        self.write(eqn.outvars, result if eqn.primitive.multiple_results else [result])

    @classmethod
    def start(cls, jaxpr: Any, operands: Iterable[Any]) -> "Values":
        """`jaxpr` may be closed."""
        consts, jaxpr = getattr(jaxpr, "consts", ()), open_jaxpr(jaxpr)
        return cls(zip([*jaxpr.constvars, *jaxpr.invars], [*consts, *operands], strict=True))
