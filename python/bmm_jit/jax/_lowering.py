"""Cuts regions from the functions that are marked as ours, when JAX lowers them."""

import functools
from typing import Any

import jax
from jax.extend.core.primitives import jit_p
from jax.interpreters import mlir

from bmm_jit.jax import _mark, _partition

# JAX lets a rule be replaced, but has no public way to ask for the one that it has.
_lower_jit = mlir._lowerings[jit_p].rule


def _lower(context: Any, *operands: Any, name: str, jaxpr: Any, **params: Any) -> Any:
    if (options := _mark.read(name)) is not None:
        branches = {
            platform: functools.partial(_partition.evaluate, jaxpr, platform, options)
            for platform in context.platforms or context.module_context.platforms
        }
        first, *others = branches.values()
        function = functools.partial(jax.lax.platform_dependent, **branches) if others else first
        name, jaxpr = _mark.NAME, jax.make_jaxpr(function)(*jaxpr.in_avals)
    return _lower_jit(context, *operands, name=name, jaxpr=jaxpr, **params)


def install() -> None:
    mlir.register_lowering(jit_p, _lower, cacheable=False)  # JAX's rule has a cache of its own.
