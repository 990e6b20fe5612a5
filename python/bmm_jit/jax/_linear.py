"""A linear function with a transpose of its own.

`custom_vjp` rules out forward mode, and `linear_call` rules out `vmap`. This op lasts only until
it is transposed or differentiated, or else lowered as a plain call.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive, jaxpr_as_fun
from jax.interpreters import ad, batching, mlir

from bmm_jit.jax._jaxpr import substitute

NAME = "bmm_jit_linear"

# From the saved values and the result's cotangent to the cotangents of the operands.
Transpose = Callable[[Sequence[Any], Any], Sequence[Any]]

_primitive = Primitive(NAME)
_primitive.multiple_results = True


def call(
    function: Callable[..., Any], transpose: Transpose, saved: Sequence[Any], xs: Sequence[Any]
) -> Any:
    """`function(*saved, *xs)`, which is linear in `xs` and closes over no tracer."""
    jaxpr = jax.make_jaxpr(function)(*saved, *xs)
    return _primitive.bind(*saved, *xs, jaxpr=jaxpr, transpose=transpose, count=len(saved))[0]


def _evaluate(*operands: Any, jaxpr: Any, **_: Any) -> Any:
    return jaxpr_as_fun(jaxpr)(*operands)


def _differentiate(primals: Sequence[Any], tangents: Sequence[Any], **params: Any) -> Any:
    places = [at for at, x in enumerate(tangents) if not isinstance(x, ad.Zero)]

    def function(*moving: Any) -> Any:
        return _evaluate(*substitute(primals, places, moving), **params)

    return jax.jvp(function, [primals[at] for at in places], [tangents[at] for at in places])


def _transpose(
    cotangents: Sequence[Any], *operands: Any, jaxpr: Any, transpose: Transpose, count: int
) -> list[Any]:
    if isinstance(cotangents[0], ad.Zero):
        return [None] * len(operands)
    pairs = zip(operands[count:], transpose(operands[:count], cotangents[0]), strict=True)
    return [None] * count + [grad if ad.is_undefined_primal(x) else None for x, grad in pairs]


def _batch(
    _axis: Any,
    operands: Sequence[Any],
    dims: Sequence[int | None],
    *,
    jaxpr: Any,
    transpose: Transpose,
    count: int,
) -> Any:
    if all(dim is None for dim in dims):
        return _primitive.bind(*operands, jaxpr=jaxpr, transpose=transpose, count=count), [None]

    def fit(grad: Any, dim: int | None) -> Any:
        if dim is None:
            return grad.sum(0, jnp.promote_types(grad.dtype, jnp.float32)).astype(grad.dtype)
        return jnp.moveaxis(grad, 0, dim)

    def transpose_each(saved: Sequence[Any], cotangent: Any) -> list[Any]:
        grads = jax.vmap(transpose, (list(dims[:count]), 0))(list(saved), cotangent)
        return list(map(fit, grads, dims[count:]))

    function = jax.vmap(lambda *xs: _evaluate(*xs, jaxpr=jaxpr)[0], tuple(dims))
    return [call(function, transpose_each, operands[:count], operands[count:])], [0]


_primitive.def_impl(_evaluate)
_primitive.def_abstract_eval(lambda *_, jaxpr, **__: jaxpr.out_avals)
mlir.register_lowering(_primitive, mlir.lower_fun(_evaluate))
ad.primitive_jvps[_primitive] = _differentiate
ad.primitive_transposes[_primitive] = _transpose
batching.fancy_primitive_batchers[_primitive] = _batch
