"""Finds the gradients of attention in a jaxpr that JAX has differentiated.

JAX derives them again. Whatever the jaxpr computes by the same ops is then such a gradient.
"""

import functools
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, Literal, Var

from bmm_jit._scalars import is_float
from bmm_jit.jax._attention import Attention
from bmm_jit.jax._inlining import PLAIN_CALLS, inline
from bmm_jit.jax._jaxpr import Atom, open_jaxpr, type_of, variables
from bmm_jit.jax._rule import element_of


@dataclass(frozen=True)
class Gradients:
    cotangent: Var
    """That of the result."""
    inputs: dict[Var, int]
    """Values that come after it and the result, each with the input whose gradient it is."""


def _derive(attention: Attention, wanted: list[int]) -> Jaxpr:
    """From the inputs and the result's cotangent to the `wanted` gradients."""

    def pull(*operands: Any) -> Any:
        return jax.vjp(attention.restrict(operands[:-1], wanted), *(operands[i] for i in wanted))[
            1
        ](operands[-1])

    types = [var.aval for var in (*attention.inputs, attention.result)]
    nested = jax.make_jaxpr(pull)(*types)
    return open_jaxpr(jax.make_jaxpr(lambda *xs: inline(nested, xs, {}, PLAIN_CALLS))(*types))


class Matcher:
    """Values get the same number if the same ops compute them from the same values."""

    def __init__(self, jaxpr: Jaxpr) -> None:
        self._eqns = jaxpr.eqns
        self._known: dict[Hashable, int] = {}
        self._numbers: dict[Var, int] = {}
        self._count(jaxpr.eqns, self._numbers)
        self._places = {var: at for at, eqn in enumerate(jaxpr.eqns) for var in eqn.outvars}
        self._alike: dict[int, list[Var]] = {}
        for var in self._places:
            self._alike.setdefault(self._get_number(var, self._numbers), []).append(var)
        self._products = [eqn for eqn in jaxpr.eqns if eqn.primitive.name == "dot_general"]

    def _get_number(self, atom: Atom, numbers: dict[Var, int]) -> int:
        if isinstance(atom, Literal):
            dtype = type_of(atom).dtype
            return self._intern((dtype, np.asarray(atom.val, dtype).tobytes()))
        return numbers[atom] if atom in numbers else self._intern(atom)

    def _intern(self, key: Hashable) -> int:
        return self._known.setdefault(key, len(self._known))

    def _count(self, eqns: Iterable[JaxprEqn], numbers: dict[Var, int]) -> None:
        for eqn in eqns:
            if not eqn.primitive.multiple_results and not eqn.effects:
                operands = tuple(self._get_number(x, numbers) for x in eqn.invars)
                key = eqn.primitive, operands, frozenset(eqn.params.items())
                numbers[eqn.outvars[0]] = self._intern(key)

    def _list_cotangents(self, attention: Attention) -> Iterator[Var]:
        """A view of the result's is multiplied by the weights, or by the values."""
        second, result = attention.second.eqn, type_of(attention.result)
        factors = {attention.inputs.get(x, x) for x in variables(second.invars)}
        pending = [
            other
            for eqn in self._products
            if eqn.outvars[0] is not second.outvars[0]
            for factor, other in (eqn.invars, eqn.invars[::-1])
            if isinstance(factor, Var) and factor in factors
        ]
        for var in dict.fromkeys(variables(pending)):
            for _ in range(len(attention.after) + 1):
                if (type_of(var).shape, type_of(var).dtype) == (result.shape, result.dtype):
                    yield var
                sources = (
                    variables(self._eqns[self._places[var]].invars) if var in self._places else []
                )
                if len(sources) != 1:
                    break
                (var,) = sources

    def find(self, attention: Attention) -> Iterator[Gradients]:
        wanted = [at for at, var in enumerate(attention.inputs) if is_float(element_of(var))]
        derive = functools.cache(lambda: _derive(attention, wanted))
        for cotangent in self._list_cotangents(attention):
            derived, operands = derive(), [*attention.inputs.values(), cotangent]
            given = (self._get_number(x, self._numbers) for x in operands)
            numbers = dict(zip(derived.invars, given, strict=True))
            self._count(derived.eqns, numbers)
            start = max(self._places.get(x, 0) for x in (attention.result, cotangent))
            inputs = {
                var: at
                for at, gradient in zip(wanted, derived.outvars, strict=True)
                for var in self._alike.get(self._get_number(gradient, numbers), ())
                if self._places[var] > start
            }
            yield Gradients(cotangent, inputs)
