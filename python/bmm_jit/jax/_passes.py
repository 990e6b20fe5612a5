"""Attention's two passes, between which only two numbers of each row are saved; see `_softmax`.

They are plain ops, from which the compiler forms a chain and braids. All between the products is
in f32, since the scores must cancel against the statistics whichever kernels compute them.
"""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn, Literal

from bmm_jit._scalars import HALF_TYPES
from bmm_jit.jax._attention import Attention, Product
from bmm_jit.jax._chains import list_dims
from bmm_jit.jax._jaxpr import Atom, Values, scope_of, substitute, type_of
from bmm_jit.jax._rule import element_of

_LOG2E = math.log2(math.e)
_LHS, _RHS, _RESULT = range(3)


def _multiply(lhs: Any, rhs: Any, left: int, right: int, dtype: Any = jnp.float32) -> Any:
    """Of two batches of matrices, whose dimensions `left` and `right` are summed."""
    batch = tuple(range(lhs.ndim - 2))
    numbers = ((left % lhs.ndim,), (right % rhs.ndim,)), (batch, batch)
    return lax.dot_general(lhs, rhs, numbers, lax.Precision.DEFAULT, dtype)


class _Matrices:
    """Lays out a product as (m x k) times (k x n), with all other dimensions in one batch."""

    def __init__(self, product: Product) -> None:
        eqn, names, free = product.eqn, list[list[Hashable]](), list[Hashable]()
        for side in 0, 1:
            batch, own, (summed,) = list_dims(eqn, side)
            named: dict[int, Hashable] = {dim: (side, dim) for dim in own}
            named |= {product.rows: "m"} if side == product.lhs else {product.columns: "n"}
            free += [named[dim] for dim in own]
            named |= {summed: "k"} | {dim: number for number, dim in enumerate(batch)}
            names.append([named[dim] for dim in sorted(named)])
        self._names = [names[product.lhs], names[1 - product.lhs], [*range(len(batch)), *free]]
        self._sizes = dict(zip(self._names[_RESULT], type_of(eqn.outvars[0]).shape, strict=True))
        self._sizes["k"] = type_of(eqn.invars[1]).shape[summed]
        shared = [name for name in self._names[_RESULT] if name not in ("m", "n")]
        self._orders = [[*shared, *last] for last in ("mk", "kn", "mn")]

    def get_shape(self, role: int) -> list[int]:
        return [self._sizes[name] for name in self._orders[role]]

    def spread(self, role: int, x: Any) -> Any:
        names, order = self._names[role], self._orders[role]
        places = [place for place, name in enumerate(order) if name in names]
        x = lax.transpose(x, [names.index(order[place]) for place in places])
        return lax.broadcast_in_dim(x, self.get_shape(role), places)

    def add_up(self, role: int, x: Any) -> Any:
        """Over the dimensions that `spread` adds."""
        added = [at for at, name in enumerate(self._orders[role]) if name not in self._names[role]]
        return x.sum(added) if added else x

    def gather(self, role: int, x: Any) -> Any:
        """From a batch of matrices without those dimensions to the layout that is written."""
        order = [name for name in self._orders[role] if name in self._names[role]]
        return lax.transpose(x, [order.index(name) for name in self._names[role]])


def _bind(eqn: JaxprEqn, *operands: Any) -> Any:
    with scope_of(eqn):
        return eqn.primitive.bind(*operands, **eqn.params)


def _restore(below: Any, shift: Any) -> Any:
    """The weights of scores that lie so far `below` their base."""
    return lax.exp((below * _LOG2E + shift) * math.log(2))


class Passes:
    def __init__(self, attention: Attention) -> None:
        self._attention = attention
        self._first, self._second = _Matrices(attention.first), _Matrices(attention.second)

    def _multiply_first(self, q: Any, k: Any) -> Any:
        first = self._first
        product = _multiply(first.spread(_LHS, q), first.spread(_RHS, k), -1, -2)
        return first.gather(_RESULT, product)

    def _pull_first(self, factors: tuple[Any, Any], grad: Any) -> tuple[Any, ...]:
        first, dtype = self._first, factors[0].dtype
        q, k = map(first.spread, (_LHS, _RHS), factors)
        slopes = first.spread(_RESULT, grad.astype(dtype))
        # The keys' gradient is a sum of rows, as that of the values is.
        grads = _multiply(slopes, k, -1, -1), _multiply(slopes, q, -2, -2)
        dq, dk = (first.add_up(*each).astype(dtype) for each in enumerate(grads))
        return first.gather(_LHS, dq), first.gather(_RHS, dk.mT)

    def _lay_out(self, x: Any) -> Any:
        """From the layout of the softmax to the second product's."""
        for view in self._attention.views:
            x = _bind(view, x)
        return self._second.spread(_LHS, x)

    def _finish(self, y: Any) -> Any:
        """From the second product's layout to the result's."""
        y = self._second.gather(_RESULT, y)
        for view in self._attention.after:
            y = _bind(view, y)
        return y

    def _score(self, inputs: Sequence[Any], multiply: Any) -> tuple[tuple[Any, Any], Any]:
        """The scores and the values, and which scores no finite mask hides."""
        attention = self._attention
        first, second = attention.first, attention.second
        values = Values(zip(attention.inputs, inputs, strict=True))

        def read_wide(atom: Atom) -> Any:
            (x,) = values.read([atom])
            if element_of(atom) not in HALF_TYPES:
                return x
            return np.float32(x) if isinstance(atom, Literal) else lax.convert_element_type(x, "f4")

        for eqn in attention.sources:
            values.evaluate(eqn)
        with scope_of(first.eqn):
            scores = multiply(*values.read(first.eqn.invars)[:: -1 if first.lhs else 1])
        values[first.eqn.outvars[0]] = scores
        for eqn in attention.scoring:
            scores = values[eqn.outvars[0]] = _bind(eqn, *map(read_wide, eqn.invars))

        shown = None
        for eqn, side in attention.hiding:
            if side:
                (which,) = values.read(eqn.invars[:1])
                own = jnp.broadcast_to(
                    which if side == 2 else jnp.invert(which), type_of(eqn.outvars[0]).shape
                )
                shown = own if shown is None else shown & own
            elif eqn.primitive.name != "convert_element_type":
                shown = _bind(eqn, shown)
        (v,) = values.read([second.eqn.invars[1 - second.lhs]])
        scores = self._lay_out(scores.astype(jnp.float32))
        return (scores, v), None if shown is None else self._lay_out(shown)

    def run_forward(self, inputs: Sequence[Any]) -> tuple[Any, Any, Any]:
        """The result, and each row's base and shift."""
        (scores, v), _ = self._score(inputs, self._multiply_first)
        second = self._second
        with scope_of(self._attention.second.eqn):
            base = lax.stop_gradient(scores).max(-1, keepdims=True)
            powers = lax.exp(scores - base)
            total = powers.sum(-1, keepdims=True)
            weights = (powers / total).astype(v.dtype)
            dtype = type_of(self._attention.result).dtype
            y = _multiply(weights, second.spread(_RHS, v), -1, -2, dtype)
            return self._finish(y), base, lax.log(total) * -_LOG2E

    def _pull_values(self, weights: Any, shown: Any, base: Any, shift: Any, grad: Any) -> Any:
        second, dtype = self._second, grad.dtype
        if shown is None:
            dv = second.add_up(_RHS, _multiply(weights.astype(dtype), grad, -2, -2))
            return second.gather(_RHS, dv.astype(dtype))
        # A finite mask leaves a weight to what it hides, if a row shows nothing higher. All keys
        # get that weight apart from the product, which can then skip the hidden tiles.
        least = _restore(jnp.minimum(self._attention.fill - base, 0), shift)
        common = second.add_up(_RHS, (least * grad.astype(jnp.float32)).sum(-2, keepdims=True))
        weights = lax.select(shown, weights - least, jnp.zeros_like(weights))
        dv = second.add_up(_RHS, _multiply(weights.astype(dtype), grad, -2, -2))
        return second.gather(_RHS, (dv + common).astype(dtype))

    def run_backward(
        self, inputs: Sequence[Any], saved: Sequence[Any], grad: Any, wanted: Sequence[int]
    ) -> Sequence[Any]:
        """The gradients of the inputs whose numbers are `wanted`, from what `run_forward` gave."""
        multiply = jax.custom_vjp(self._multiply_first)
        multiply.defvjp(lambda q, k: (self._multiply_first(q, k), (q, k)), self._pull_first)
        # Beside the forward pass, the compiler would compute the scores once, and store them.
        inputs, (y, base, shift) = lax.optimization_barrier((list(inputs), saved))

        def score(*moving: Any) -> Any:
            return self._score(substitute(inputs, wanted, moving), multiply)

        second = self._second
        like = lax.full_like(y, 0, shape=second.get_shape(_RESULT))
        (y,), (grad,) = map(jax.linear_transpose(self._finish, like), (y, grad))
        (scores, v), pull_back, shown = jax.vjp(score, *(inputs[i] for i in wanted), has_aux=True)
        with scope_of(self._attention.second.eqn):
            grad = grad.astype(v.dtype)
            # Each row's sum of weight x pull is that of the result times its gradient.
            mean = (y.astype(jnp.float32) * grad.astype(jnp.float32)).sum(-1, keepdims=True)
            pull = _multiply(grad, second.spread(_RHS, v), -1, -1)
            weights = _restore(scores - base, shift)
            dv = self._pull_values(weights, shown, base, shift, grad)
            grads: Sequence[Any] = pull_back((weights * (pull - mean), dv))
        return grads
